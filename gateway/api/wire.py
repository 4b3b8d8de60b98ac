"""Between payloads and the bytes on a contract's topics."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from gateway.contract.framings import LAYOUTS, Framing
from gateway.contract.model import Contract, Output, Version
from gateway.contract.schema_files import self_contained
from gateway.pipeline.compiler import compile_reader, output_reader
from gateway.pipeline.decoding import Decode
from gateway.pipeline.frames import FindSchema
from gateway.pipeline.framing import VERSION_HEADER, Part
from gateway.pipeline.outcome import Headers
from gateway.pipeline.pipeline import MAX_COMPILED_SCHEMAS, Pipeline
from gateway.pipeline.reframing import framer
from gateway.registry.interface import Registry
from gateway.schema.avro.binary import too_deep
from gateway.schema.codecs import is_meant_for, require_readable, with_message_of
from gateway.schema.convert import Converters, Mismatch
from gateway.schema.formats import normal_form, parse_schema
from gateway.schema.identifiers import kind_of
from gateway.schema.logical import Convert
from gateway.schema.model import Schema, SchemaError
from gateway.schema.types import Type
from gateway.schema.values import ValueFault

Frame = Callable[[bytes], tuple[bytes, Headers]]


def output_named(contract: Contract, topic: str) -> Output | None:
    return next((each for each in contract.outputs if each.topic == topic), None)


def reading(contract: Contract, output: Output) -> Contract:
    """Return the contract as it would be with one of its outputs for a source."""
    return replace(contract, source=output.topic, raw_framing=output.version.framing, key=None)


def misleads_readers(contract: Contract, writer: Schema) -> str | None:
    """An adopted source has consumers of its own, which no gateway shields from another version."""
    if contract.adopted is None or _is_readable(contract.adopted, writer):
        return None
    return f"consumers read {contract.source} as version {contract.adopted.number}, and could not read this"


@lru_cache(MAX_COMPILED_SCHEMAS)
def _is_readable(version: Version, writer: Schema) -> bool:
    return any(
        writer is each.schema or is_meant_for(reader=each.schema, writer=writer) for each in version.by_event
    )


def source_frame(contract: Contract, registry: Registry, schema: Schema, part: Part = "value") -> Frame:
    """Register a schema if need be, and return what frames its payloads for the source.

    Raises RegistryUnavailable or RegistryRefusal.
    """
    framing: Framing = contract.key.framing if part == "key" and contract.key else contract.source_framing
    kind = LAYOUTS[framing].kind
    if kind is None:
        return framer(framing, schema, 0, part)
    whole = with_message_of(schema, self_contained(schema))
    # A key's ID is part of its bytes, so it must be the one that the topic's producers use.
    for known in registry.revisions(f"{contract.source}-{part}"):
        with suppress(SchemaError):
            theirs = parse_schema(known.format, known.text, known.references)
            if kind_of(known.id) == kind and normal_form(theirs) == normal_form(schema):
                return framer(framing, with_message_of(schema, theirs), known.id, part)
    # Not under the topic's own subject: its history and its compatibility level are its producers'.
    identifier = registry.publish(
        f"{contract.source}-gateway-{schema.format.lower()}-{part}",
        format=schema.format,
        text=whole.text,
        compatibility="NONE",
        owner=contract.name,
        kind=kind,
    )
    return framer(framing, whole, identifier, part)


class TopicDecoder:
    """Decodes the values of a contract's source, or of one output. Use it from one thread.

    With `resolve`, a value has the shape of its version in the contract, and not of its writer's schema.
    """

    def __init__(
        self,
        contract: Contract,
        output: Output | None,
        find_schema: FindSchema,
        speller: Callable[[Type], Convert],
        *,
        resolve: bool,
    ) -> None:
        self._output, self._speller, self._resolve = output, speller, resolve
        self._stated = [(VERSION_HEADER, b"%d" % output.version.number)] if output else []
        self.pipeline = Pipeline(
            reading(contract, output) if output else contract,
            (),
            schema_ids={},
            find_schema=find_schema,
            keys=None,
        )
        self._reader = lru_cache(MAX_COMPILED_SCHEMAS)(self._compile)

    def decode(
        self, value: bytes, key: bytes | None, headers: Headers, timestamp: int
    ) -> tuple[Version | None, Any]:
        """Raises ValueFault, and whatever `find_schema` raises for an outage."""
        try:
            choice, writer, payload, start = self.pipeline.sent(
                value, key, [*headers, *self._stated], timestamp
            )
            version = choice.version if choice else None
            return version, self._reader(writer, version)(payload, start)
        except SchemaError as error:
            raise ValueFault("unusable-schema", f"the writer's schema: {error.message}") from None
        except Mismatch as mismatch:
            raise ValueFault(mismatch.rule, mismatch.message, mismatch.field) from None
        except RecursionError:
            raise too_deep() from None

    def _compile(self, writer: Schema, version: Version | None) -> Decode:
        schema, convert = writer, None
        if version and self._resolve:
            require_readable(reader=version.schema, writer=writer)
            if writer.format == "AVRO":
                convert = Converters(narrowing=False).converter(writer.type, version.type, "")
            # JSON is held to its writer's schema: the version's would refuse protected values.
            schema = writer if writer.format == "JSON" else version.schema
        if self._output and version and writer is version.schema:
            read = output_reader(next(o for o in self._output.by_event if o.version.event == version.event))
        else:
            read = compile_reader(writer if writer.format == "AVRO" else schema)
        spell = self._speller(schema.type)
        if convert is None:
            return lambda data, start: spell(read(data, start))
        return lambda data, start: spell(convert(read(data, start)))
