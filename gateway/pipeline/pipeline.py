"""Finds each record's writer schema and version, and runs the function compiled for them."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias
from uuid import UUID

from gateway.contract.model import Contract, Output, Version
from gateway.pipeline import framing
from gateway.pipeline.compiler import Target, compile_condition, compile_route
from gateway.pipeline.keys import Keys
from gateway.pipeline.outcome import Headers, Outcome, Route, Stage, rejection
from gateway.pipeline.versions import version_of
from gateway.schema.avro.binary import too_deep
from gateway.schema.codecs import at_indexes, can_read
from gateway.schema.convert import Mismatch
from gateway.schema.model import Schema, SchemaError
from gateway.schema.values import ValueFault

# Returns None for "no such schema", and raises SchemaError for one that cannot be used.
# Any other exception is an outage, and passes through to the caller.
FindSchema: TypeAlias = Callable[[int | UUID], Schema | None]

# Past this many writer schemas, the oldest are compiled again when they next come.
MAX_COMPILED_SCHEMAS = 1000
_FRAMING_HEADERS = frozenset([framing.SCHEMA_ID_HEADER, framing.VERSION_HEADER])


class Pipeline:
    """A contract, ready to process records for some of its outputs. Use it from one thread.

    `revisions` gives each version's earlier schemas. With `splice` off, every value is decoded and
    encoded again: the general form, which the optimised one must agree with.
    """

    def __init__(
        self,
        contract: Contract,
        outputs: Sequence[Output],
        *,
        schema_ids: Mapping[str, int],
        find_schema: FindSchema,
        keys: Keys | None,
        revisions: Mapping[int, Sequence[Schema]] | None = None,
        splice: bool = True,
    ) -> None:
        self.contract = contract
        self.outputs = tuple(outputs)
        self.topics = tuple(output.topic for output in outputs)
        self._targets = [
            Target(output=each, prefix=framing.full_prefix(schema_ids[each.topic], each.version.schema))
            for each in outputs
        ]
        self._find_schema = find_schema
        self._keys = keys
        self._revisions = revisions or {}
        self._splice = splice
        self._by_prefix: dict[bytes, Route] = {}
        self._unknown: set[int | UUID] = set()
        self._route = lru_cache(MAX_COMPILED_SCHEMAS)(self._compile)
        self._found = lru_cache(MAX_COMPILED_SCHEMAS)(find_schema)
        self._candidates = lru_cache(MAX_COMPILED_SCHEMAS)(self._versions_for)

    def process(self, value: bytes, key: bytes | None, headers: Headers | None, timestamp: int) -> Outcome:
        """Any bytes give an outcome. Only an outage of `find_schema` raises."""
        route = self._by_prefix.get(value[:5])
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

    def _rejected(self, stage: Stage, fault: ValueFault) -> Outcome:
        return rejection(stage, fault.rule, fault.message, fault.field, self.topics)

    def _identify(self, value: bytes, key: bytes | None, headers: Headers | None, timestamp: int) -> Outcome:
        try:
            identifier, start = framing.read_frame(value, headers)
            stated = self._stated_version(headers)
            if identifier in self._unknown:
                raise framing.unknown_schema()
            route = self._route(identifier, stated)
        except ValueFault as fault:
            return self._rejected("identify", fault)
        if start == framing.PREFIX_BYTES and stated is None:
            if len(self._by_prefix) >= MAX_COMPILED_SCHEMAS:
                self._by_prefix.clear()
            self._by_prefix[value[:start]] = route
        outcome: Outcome = route(value, start, key, headers, timestamp)
        return outcome

    def _stated_version(self, headers: Headers | None) -> Version | None:
        stated = framing.last_header(headers, framing.VERSION_HEADER)
        if stated is None:
            return None
        for number, version in self.contract.versions.items():
            if stated.strip() == b"%d" % number:
                return version
        raise ValueFault(
            "unknown-version", f"the {framing.VERSION_HEADER} header names no version of the contract"
        )

    def _compile(self, identifier: int | UUID, stated: Version | None) -> Route:
        try:
            schema = self._find_schema(identifier)
        except SchemaError as error:
            return self._refusing(ValueFault("unusable-schema", f"the writer's schema: {error.message}"))
        if schema is None:
            self._unknown.add(identifier)
            raise framing.unknown_schema()
        return self._by_message(schema, stated) if schema.format == "PROTOBUF" else self._for(schema, stated)

    def _by_message(self, schema: Schema, stated: Version | None) -> Route:
        """Return a route that reads the message indexes, and goes on with that message's route."""
        route_at = lru_cache(MAX_COMPILED_SCHEMAS)(lambda at: self._for(at_indexes(schema, at), stated))

        def route(
            value: bytes, start: int, key: bytes | None, headers: Headers | None, timestamp: int
        ) -> Any:
            try:
                if start and value[start : start + 1] == b"\0":
                    chosen, start = route_at((0,)), start + 1
                else:
                    indexes, start = framing.read_indexes(value, start, headers)
                    chosen = route_at(indexes)
            except ValueFault as fault:
                return self._rejected("identify", fault)
            return chosen(value, start, key, headers, timestamp)

        return route

    def _for(self, writer: Schema, stated: Version | None) -> Route:
        try:
            return self._compile_for(writer, stated)
        except RecursionError:
            # Kept like any route, or each record would pay for the attempt again.
            return self._refusing(ValueFault("unusable-schema", "the writer's schema nests too deeply"))

    def _compile_for(self, writer: Schema, stated: Version | None) -> Route:
        if stated:
            return self._route_as(stated, writer)
        otherwise = self._route_as(self.version_of(writer), writer)
        choices = [(holds, self._route_as(version, writer)) for holds, version in self._conditions(writer)]

        def choose(*record: Any) -> Any:
            return next((route for holds, route in choices if holds(*record)), otherwise)(*record)

        return choose if choices else otherwise

    def _conditions(self, writer: Schema) -> list[tuple[Route, Version]]:
        return [
            (compile_condition(version.when, version, writer), version)
            for version in self.contract.versions.values()
            if version.when and can_read(reader=version.schema, writer=writer)
        ]

    def identify(
        self, value: bytes, key: bytes | None, headers: Headers | None, timestamp: int
    ) -> Version | None:
        """Return the version that `process` takes a record for, or None if its schema is not known."""
        try:
            identifier, start = framing.read_frame(value, headers)
            schema, indexes = self._found(identifier), None
            if schema is None:
                return None
            if schema.format == "PROTOBUF":
                indexes, start = framing.read_indexes(value, start, headers)
            conditions, otherwise = self._candidates(schema, indexes)
            chosen = (
                version for holds, version in conditions if holds(value, start, key, headers, timestamp)
            )
            return self._stated_version(headers) or next(chosen, otherwise)
        except (ValueFault, SchemaError, RecursionError):
            return None

    def _versions_for(
        self, schema: Schema, indexes: tuple[int, ...] | None
    ) -> tuple[list[tuple[Route, Version]], Version]:
        writer = at_indexes(schema, indexes) if indexes else schema
        return self._conditions(writer), self.version_of(writer)

    def version_of(self, writer: Schema) -> Version:
        """Return the version of a record that has no version header, and for which no `when:` holds."""
        return version_of(self.contract, writer, self._revisions)

    def _route_as(self, version: Version, writer: Schema) -> Route:
        try:
            return compile_route(
                self.contract, version, writer, self._targets, self._keys, splice=self._splice
            )
        except Mismatch as mismatch:
            message = f"the writer's schema cannot be read as version {version.number}: {mismatch.message}"
            return self._refusing(ValueFault(mismatch.rule, message, mismatch.field))

    def _refusing(self, fault: ValueFault) -> Route:
        outcome = self._rejected("identify", fault)
        return lambda *_record: outcome
