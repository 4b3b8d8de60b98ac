"""`verify --deep`: compares what was written with what today's contract makes of the source record."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from gateway.cluster import Topic
from gateway.contract.model import ENCRYPTING, Contract, Output
from gateway.migration.differences import differing_fields
from gateway.pipeline import frames, framing
from gateway.pipeline.compiler import compile_reader, output_reader
from gateway.pipeline.dead_letter import DeadLetter
from gateway.pipeline.keys import Keys
from gateway.pipeline.outcome import Headers
from gateway.pipeline.pipeline import MAX_COMPILED_SCHEMAS, Pipeline
from gateway.registry.interface import Registry
from gateway.schema.codecs import require_readable
from gateway.schema.convert import Converters, same_encoding
from gateway.schema.model import Schema, SchemaError
from gateway.schema.values import ValueFault
from gateway.stream.batch import Batch, Stalled, Transformer, Write
from gateway.stream.reader import envelope_of, headers_of
from gateway.stream.schemas import ContractSchemas, fingerprint

# By source offset. A record that the contract refuses has no entry.
Expected: TypeAlias = Mapping[int, Write]


class Recomputer:
    """Runs source records through the code that the gateway runs, and writes nothing."""

    def __init__(
        self,
        contract: Contract,
        outputs: Sequence[Output],
        topics: Mapping[str, Topic],
        registry: Registry,
        keys: Keys | None,
    ) -> None:
        schemas = ContractSchemas(contract, registry, keys)
        self._keys = keys
        pipeline = schemas.pipeline(outputs)
        self._transformer = Transformer(pipeline, topics, keys, reframe=False)
        self.comparers = {
            each.topic: Comparer(each, pipeline, schemas, fingerprint(contract, each, keys), keys)
            for each in outputs
        }

    def expected(self, partition: int, records: Sequence[Any]) -> dict[str, Expected]:
        batch = Batch(partition)
        transform(self._transformer, records, batch)
        at = len(framing.lineage(self._transformer.pipeline.contract.source, partition, 0)) - 1
        return {
            topic: {int((write[2][-1][1] or b"")[at:]): write for write in writes}
            for topic, writes in batch.writes.items()
        }

    def lacks_schema(self, record: Any) -> bool:
        if record.value() is None:
            return False
        process = self._transformer.pipeline.process
        found = process(record.value(), record.key(), headers_of(record), record.timestamp()[1])[0]
        return any(each.rule == "unknown-schema-id" for each in found)

    def holds_original(self, letter: DeadLetter, record: Any) -> bool:
        """Raises UnreadableDeadLetter."""
        kept, sent = letter.original([self._keys] if self._keys else []), envelope_of(record)
        return (kept.key, kept.value, list(kept.headers), letter.timestamp) == (
            sent.key,
            sent.value,
            framing.original_headers(sent.headers),
            record.timestamp()[1],
        )


def transform(transformer: Transformer, records: Sequence[Any], batch: Batch) -> None:
    """A command does not wait for an outage to end, so it needs the cause itself."""
    try:
        transformer.transform(records, batch)
    except Stalled as stalled:
        raise stalled.__cause__ or stalled from None


class Comparer:
    def __init__(
        self,
        output: Output,
        pipeline: Pipeline,
        schemas: ContractSchemas,
        fingerprint: str,
        keys: Keys | None,
    ) -> None:
        self.fingerprint = fingerprint
        self._pipeline = pipeline
        self._find = lru_cache(MAX_COMPILED_SCHEMAS)(schemas.find)
        # Ciphertext is compared by what it holds and who can open it: random nonces make its bytes differ.
        encrypts = any(policy in ENCRYPTING for policy in output.policies.values())
        self._opened = keys.keyring(output.policies).comparable if keys and encrypts else lambda value: value
        self._read_expected = {each: output_reader(each) for each in output.by_event}
        self._output = output
        # The last two frames, expected and found, that named the same schema with no help from headers.
        self._alike = b"", b""
        self._reader = lru_cache(MAX_COMPILED_SCHEMAS)(self._compile)

    def differences(self, expected: Write, found: Write) -> list[str]:
        wanted, value = expected[3], found[3]
        ours, theirs = self._alike
        same_envelope = expected[:3] == found[:3]
        if (
            same_envelope
            and ours
            and wanted
            and wanted.startswith(ours)
            and value == theirs + wanted[len(ours) :]
        ):
            return []
        parts = []
        if expected[0] != found[0]:
            parts.append("key")
        if expected[1] != found[1]:
            parts.append("timestamp")
        if expected[2] != found[2] and self._headers(expected[2]) != self._headers(found[2]):
            parts.append("headers")
        if wanted is None or value is None:
            return parts if wanted is value else [*parts, "value"]
        output, wanted_start = self._pipeline.written(self._output, wanted)
        version = output.version
        try:
            writer, start = version.schema, 0
            if version.framing != "none":
                writer, value, start = frames.read_writer(version.framing, value, found[2], self._find)
            read, same_schema = self._reader(output, writer)
        except (ValueFault, SchemaError):
            return [*parts, "schema"]
        if same_schema and wanted[wanted_start:] == value[start:]:
            if same_envelope and value is found[3]:
                self._alike = wanted[:wanted_start], value[:start]
            return parts
        try:
            left = self._opened(self._read_expected[output](wanted, wanted_start))
            right = self._opened(read(value, start))
            fields = differing_fields(left, right, version.type)
        except (ValueFault, RecursionError):
            return [*parts, "value"]
        return [*parts, f"value ({', '.join(fields)})"] if fields else parts

    def _headers(self, headers: Headers) -> Headers:
        lineage = (framing.SOURCE_HEADER, framing.ORIGIN_HEADER)
        return [
            (name, self._opened(value))
            for name, value in headers
            if name not in lineage and not framing.names_value_schema(name)
        ]

    def _compile(self, output: Output, writer: Schema) -> tuple[Callable[[bytes, int], Any], bool]:
        """Return a reader into today's type, and whether equal bytes are equal values. Raises Mismatch."""
        schema, type_ = output.version.schema, output.version.type
        require_readable(reader=schema, writer=writer)
        if writer.format != "AVRO":
            return self._read_expected[output], True
        convert, read = (
            Converters(narrowing=False).converter(writer.type, type_, ""),
            compile_reader(writer),
        )
        return (
            (lambda value, start: convert(read(value, start))) if convert else read,
            same_encoding(writer.type, type_, names=True),
        )
