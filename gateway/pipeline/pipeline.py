"""Finds each record's writer schema and version, and runs the function compiled for them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from gateway.contract.framings import LAYOUTS, Framing
from gateway.contract.model import Contract, Output, Version
from gateway.pipeline import frames, framing
from gateway.pipeline.compiler import Target, compile_condition, compile_route
from gateway.pipeline.key_check import KeyCheck
from gateway.pipeline.keys import Keys
from gateway.pipeline.outcome import Headers, Outcome, Route, Stage, rejection
from gateway.pipeline.versions import Choice, choices_for
from gateway.schema.avro.binary import MAX_ITEMS, too_deep
from gateway.schema.convert import Mismatch
from gateway.schema.counting import require_few_items
from gateway.schema.identifiers import SchemaId
from gateway.schema.model import Schema, SchemaError
from gateway.schema.values import ValueFault

# Far above what brokers take unless it is compressed.
MAX_VALUE_BYTES = 32 * 2**20
# Past this many writer schemas, the oldest are compiled again when they next come.
MAX_COMPILED_SCHEMAS = 1000
_FRAMING_HEADERS = frozenset([framing.SCHEMA_ID_HEADER, framing.VERSION_HEADER])


class Pipeline:
    """A contract, ready to process records for some of its outputs. Use it from one thread.

    `schema_ids` goes by each output's `name`, and lacks those that are not published. Whatever a topic's
    framing, its values come with Confluent's prefix: `reframing` does the rest.

    `revisions` gives each version's earlier schemas. With `splice` off, every value is decoded and
    encoded again: the general form, which the optimised one must agree with. A caller that makes up
    records says in `made_up_as` how it frames them, and their keys are not checked.
    """

    def __init__(
        self,
        contract: Contract,
        outputs: Sequence[Output],
        *,
        schema_ids: Mapping[str, SchemaId],
        find_schema: frames.FindSchema,
        keys: Keys | None,
        revisions: Mapping[int, Sequence[Schema]] | None = None,
        splice: bool = True,
        made_up_as: Framing | None = None,
    ) -> None:
        self.contract = contract
        self.outputs = tuple(outputs)
        self.topics = tuple(output.topic for output in outputs)
        self.schema_ids = schema_ids
        self._framing = made_up_as or contract.source_framing
        self._layout = LAYOUTS[self._framing]
        self._inflates_keys = "glue" in (
            self._layout.family,
            contract.key and LAYOUTS[contract.key.framing].family,
        )
        self._prefixes = {output.topic: self._prefixes_of(output) for output in outputs}
        self._find_schema = find_schema
        self._keys = keys
        self._revisions = revisions or {}
        self._splice = splice
        self._key_check = KeyCheck(contract.key, self._find) if contract.key and not made_up_as else None
        # What `process` goes on with, for a value of up to MAX_ITEMS bytes whose headers are only passed on.
        self.by_prefix: dict[bytes, Route] = {}
        self._unknown: set[SchemaId] = set()
        self._route = lru_cache(MAX_COMPILED_SCHEMAS)(self._compile)
        self._found = lru_cache(MAX_COMPILED_SCHEMAS)(self._find_or_fail)
        self._choices = lru_cache(MAX_COMPILED_SCHEMAS)(self._conditional_choices)

    def process(self, value: bytes, key: bytes | None, headers: Headers | None, timestamp: int) -> Outcome:
        """Any bytes give an outcome. Only an outage of `find_schema` raises."""
        route = self.by_prefix.get(value[:5]) if len(value) <= MAX_ITEMS else None
        for name, _ in headers or ():
            if name in _FRAMING_HEADERS:
                route = None
        try:
            if route is None:
                return self._identify(value, key, headers, timestamp)
            outcome: Outcome = route(value, 5, key, headers, timestamp)
        except RecursionError:
            return self._rejected("decode", too_deep())
        return outcome

    def forget_unknown_schemas(self) -> None:
        """Call after each fetch: "no such schema" only holds for records that were written by then."""
        self._unknown.clear()

    def prefixes(self, output: Output) -> list[tuple[Output, bytes]]:
        """Return the output as each event type has it, with what goes before its payloads."""
        return self._prefixes[output.topic]

    def written(self, output: Output, value: bytes) -> tuple[Output, int]:
        """Return the output as the value's event type has it, and where the payload starts."""
        return next((each, len(start)) for each, start in self.prefixes(output) if value.startswith(start))

    def sent(
        self, value: bytes, key: bytes | None, headers: Headers | None, timestamp: int
    ) -> tuple[Choice | None, Schema, bytes, int]:
        """Return what `process` takes a record for, its writer's schema, and its payload's bytes and start.

        Raises ValueFault or SchemaError.
        """
        if len(value) > MAX_VALUE_BYTES:
            raise _too_large()
        writer, value, start = self._opened(value, headers)
        for holds, choice in self._choices(writer, self._stated_version(headers)):
            if holds is None or holds(value, start, key, headers, timestamp):
                return choice, choice.writer, value, start
        if writer is None:
            raise _unknown_event()
        return None, writer, value, start

    def _opened(self, value: bytes, headers: Headers | None) -> tuple[Schema | None, bytes, int]:
        """Return the writer's schema, and the payload's bytes and start, unless it holds too many values."""
        writer, start = None, 0
        if self._layout.kind:
            writer, value, start = frames.read_writer(self._framing, value, headers, self._find)
        # Fewer bytes cannot hold that many.
        if len(value) > MAX_ITEMS:
            for _, choice in self._choices(writer, self._stated_version(headers)):
                is_avro = choice.writer.format == "AVRO"
                require_few_items(choice.writer if is_avro else choice.version.schema, value, start)
        return writer, value, start

    def identify(
        self, value: bytes, key: bytes | None, headers: Headers | None, timestamp: int
    ) -> Version | None:
        """Return the version that `process` takes a record for, or None if that cannot be told."""
        try:
            choice = self.sent(value, key, headers, timestamp)[0]
        except (ValueFault, SchemaError, RecursionError):
            return None
        return choice.version if choice else None

    def _prefixes_of(self, output: Output) -> list[tuple[Output, bytes]]:
        """Where the real ID is not for this prefix, the event type's position stands in for it."""
        prefixes = []
        for position, each in enumerate(output.by_event):
            published = self.schema_ids.get(each.name)
            number = published if isinstance(published, int) else position
            prefixes.append((each, framing.full_prefix(number, each.version.schema)))
        return prefixes

    def _rejected(self, stage: Stage, fault: ValueFault) -> Outcome:
        return rejection(stage, fault.rule, fault.message, fault.field, self.topics)

    def _identify(self, value: bytes, key: bytes | None, headers: Headers | None, timestamp: int) -> Outcome:
        if len(value) > MAX_VALUE_BYTES:
            return self._rejected("decode", _too_large())
        identifier, framed, start = None, value, 0
        try:
            if self._layout.kind:
                identifier, value, start = frames.unwrap(self._framing, framed, headers)
            stated = self._stated_version(headers)
            route = self._route(identifier, stated)
        except ValueFault as fault:
            return self._rejected("identify", fault)
        if len(value) > MAX_ITEMS:
            try:
                self._opened(framed, headers)
            except ValueFault as fault:
                return self._rejected("decode", fault)
            except SchemaError:
                pass  # The route says why.
        if key and self._inflates_keys:
            # Compression would hide a protected value in the key from the check for that.
            with suppress(ValueFault):
                key = frames.inflated(key)
        if start == framing.PREFIX_BYTES and stated is None:
            if len(self.by_prefix) >= MAX_COMPILED_SCHEMAS:
                self.by_prefix.clear()
            self.by_prefix[value[:start]] = route
        outcome: Outcome = route(value, start, key, headers, timestamp)
        return outcome

    def _stated_version(self, headers: Headers | None) -> int | None:
        stated = framing.last_header(headers, framing.VERSION_HEADER) if headers else None
        if stated is None:
            return None
        for number in self.contract.versions:
            if stated.strip() == b"%d" % number:
                return number
        raise ValueFault(
            "unknown-version", f"the {framing.VERSION_HEADER} header names no version of the contract"
        )

    def _find(self, identifier: SchemaId) -> Schema:
        if identifier in self._unknown:
            raise framing.unknown_schema()
        found = self._found(identifier)
        if isinstance(found, str):
            raise SchemaError(found)
        return found

    def _find_or_fail(self, identifier: SchemaId) -> Schema | str:
        """What is returned is kept: a schema, or why it cannot be used. "No such schema" is not."""
        try:
            schema = self._find_schema(identifier)
        except SchemaError as error:
            return error.message
        if schema is None:
            self._unknown.add(identifier)
            raise framing.unknown_schema()
        return schema

    def _compile(self, identifier: SchemaId | None, stated: int | None) -> Route:
        try:
            schema = None if identifier is None else self._find(identifier)
        except SchemaError as error:
            return self._refusing(ValueFault("unusable-schema", f"the writer's schema: {error.message}"))
        if schema and schema.format == "PROTOBUF":
            route = self._by_message(schema, stated)
        else:
            route = self._for(schema, stated)
        if (key_check := self._key_check) is None:
            return route

        def keyed(
            value: bytes, start: int, key: bytes | None, headers: Headers | None, timestamp: int
        ) -> Any:
            if fault := key_check.fault(key, headers):
                return self._rejected("decode", fault)
            return route(value, start, key, headers, timestamp)

        return keyed

    def _by_message(self, schema: Schema, stated: int | None) -> Route:
        """Return a route that reads which message the record is, and goes on with that message's route."""
        route_at = lru_cache(MAX_COMPILED_SCHEMAS)(
            lambda message: self._for(frames.with_message(schema, message), stated)
        )
        has_indexes = self._layout.family == "confluent"
        first: Route | None = None

        def route(
            value: bytes, start: int, key: bytes | None, headers: Headers | None, timestamp: int
        ) -> Any:
            nonlocal first
            try:
                if has_indexes and 0 < start < len(value) and not value[start]:
                    chosen = first = first or route_at((0,))
                    start += 1
                else:
                    message, start = frames.read_message(self._framing, value, start, headers)
                    chosen = route_at(message)
            except ValueFault as fault:
                return self._rejected("identify", fault)
            return chosen(value, start, key, headers, timestamp)

        return route

    def _for(self, writer: Schema | None, stated: int | None) -> Route:
        try:
            routes = [(holds, self._route_as(choice)) for holds, choice in self._choices(writer, stated)]
        except RecursionError:
            # Kept like any route, or each record would pay for the attempt again.
            return self._refusing(ValueFault("unusable-schema", "the writer's schema nests too deeply"))
        conditional = [(holds, route) for holds, route in routes if holds]
        otherwise = routes[-1][1] if len(conditional) < len(routes) else self._refusing(_unknown_event())

        def choose(*record: Any) -> Any:
            return next((route for holds, route in conditional if holds(*record)), otherwise)(*record)

        return choose if conditional else otherwise

    def _conditional_choices(
        self, writer: Schema | None, stated: int | None
    ) -> list[tuple[Route | None, Choice]]:
        return [
            (compile_condition(each.when, each.version, each.writer) if each.when else None, each)
            for each in choices_for(self.contract, writer, stated, self._revisions)
        ]

    def _route_as(self, choice: Choice) -> Route:
        version = choice.version
        targets = [
            Target(output=each, prefix=prefix)
            for output in self.outputs
            for each, prefix in self.prefixes(output)
            if each.version.event == version.event
        ]
        try:
            return compile_route(
                choice.contract, version, choice.writer, targets, self._keys, splice=self._splice
            )
        except Mismatch as mismatch:
            message = f"the writer's schema cannot be read as version {version.number}: {mismatch.message}"
            return self._refusing(ValueFault(mismatch.rule, message, mismatch.field))

    def _refusing(self, fault: ValueFault) -> Route:
        outcome = self._rejected("identify", fault)
        return lambda *_record: outcome


def _too_large() -> ValueFault:
    return ValueFault("too-large", f"the value is over {MAX_VALUE_BYTES:,} bytes")


def _unknown_event() -> ValueFault:
    return ValueFault("unknown-event", "the record is of none of the contract's event types")
