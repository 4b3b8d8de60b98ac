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
from gateway.schema.avro.binary import too_deep
from gateway.schema.convert import Converters, Mismatch, same_encoding
from gateway.schema.model import Schema, SchemaError
from gateway.schema.types import Type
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
        revisions: Mapping[int, Sequence[Type]] | None = None,
        splice: bool = True,
    ) -> None:
        self.contract = contract
        self.outputs = tuple(outputs)
        self.topics = tuple(output.topic for output in outputs)
        self._targets = [
            Target(output=each, prefix=framing.prefix(schema_ids[each.topic])) for each in outputs
        ]
        self._find_schema = find_schema
        self._keys = keys
        self._revisions = revisions or {}
        self._splice = splice
        self._by_prefix: dict[bytes, Route] = {}
        self._unknown: set[int | UUID] = set()
        self._route = lru_cache(MAX_COMPILED_SCHEMAS)(self._compile)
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
                raise _unknown_schema()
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
            raise _unknown_schema()
        try:
            return self._compile_for(schema.type, stated)
        except RecursionError:
            # Kept like any route, or each record would pay for the attempt again.
            return self._refusing(ValueFault("unusable-schema", "the writer's schema nests too deeply"))

    def _compile_for(self, writer: Type, stated: Version | None) -> Route:
        if stated:
            return self._route_as(stated, writer)
        otherwise = self._route_as(self.version_of(writer), writer)
        choices = [(holds, self._route_as(version, writer)) for holds, version in self._conditions(writer)]

        def choose(*record: Any) -> Any:
            return next((route for holds, route in choices if holds(*record)), otherwise)(*record)

        return choose if choices else otherwise

    def _conditions(self, writer: Type) -> list[tuple[Route, Version]]:
        return [
            (compile_condition(version.when, version, writer), version)
            for version in self.contract.versions.values()
            if version.when and _reads(version, writer)
        ]

    def identify(
        self, value: bytes, key: bytes | None, headers: Headers | None, timestamp: int
    ) -> Version | None:
        """Return the version that `process` takes a record for, or None if its schema is not known."""
        try:
            identifier, start = framing.read_frame(value, headers)
            conditions, otherwise = self._candidates(identifier)
            chosen = (
                version for holds, version in conditions if holds(value, start, key, headers, timestamp)
            )
            return otherwise and (self._stated_version(headers) or next(chosen, otherwise))
        except (ValueFault, SchemaError, RecursionError):
            return None

    def _versions_for(self, identifier: int | UUID) -> tuple[list[tuple[Route, Version]], Version | None]:
        schema = self._find_schema(identifier)
        return (self._conditions(schema.type), self.version_of(schema.type)) if schema else ([], None)

    def version_of(self, writer: Type) -> Version:
        """Return the version of a record that has no version header, and for which no `when:` holds."""
        default = self.contract.versions[self.contract.default_version]
        versions = sorted(
            self.contract.versions.values(), key=lambda v: (v.when is not None, v is not default)
        )
        known = [(v, v.type) for v in versions]
        known += [(v, earlier) for v in versions for earlier in self._revisions.get(v.number, ())]
        for version, type_ in known:
            if same_encoding(writer, type_, names=True) and same_encoding(type_, writer, names=True):
                return version
        # A producer's own compatible edit of a newer version would otherwise be a dead letter.
        readers = [version for version in versions if _reads(version, writer)]
        return readers[0] if len(readers) == 1 else default

    def _route_as(self, version: Version, writer: Type) -> Route:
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


def _unknown_schema() -> ValueFault:
    # The ID is not quoted: in a record with no frame, those bytes are the payload's.
    return ValueFault("unknown-schema-id", "the registry has no schema with the record's ID")


def _reads(version: Version, writer: Type) -> bool:
    try:
        Converters(narrowing=False).converter(writer, version.type, "")
    except Mismatch:
        return False
    return True
