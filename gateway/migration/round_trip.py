"""Finds what an upgrade followed by its downgrade does not give back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from gateway.contract.model import Contract, Output, Version
from gateway.migration.differences import differing_fields
from gateway.pipeline.compiler import compile_reader
from gateway.pipeline.framing import VERSION_HEADER, forwarded_headers, full_prefix
from gateway.pipeline.outcome import Headers, Outcome, Violation
from gateway.pipeline.pipeline import Pipeline
from gateway.schema.model import Schema

# Stands for every field, when the downgrade refuses the record.
WHOLE_RECORD = "(the whole record)"


@dataclass(frozen=True, slots=True)
class Trip:
    # Those of the upgrade, and then of the downgrade.
    violations: tuple[Violation, ...]
    # None if the record made no round trip: the upgrade refused it, or there is no downgrade.
    lost: list[str] | None


class RoundTrip:
    """Works on clear values, since a mask would hide a loss. They never leave it: it gives only paths."""

    def __init__(self, contract: Contract, old: Version, new: Version) -> None:
        self.old, self.new = old, new
        self._prefixes = {each.number: full_prefix(each.number, each.schema) for each in (old, new)}
        schemas: dict[object, Schema] = {each.number: each.schema for each in (old, new)}
        self._into = {
            output.version.number: Pipeline(
                contract,
                [output],
                schema_ids={},
                find_schema=lambda identifier: schemas[identifier],
                keys=None,
                made_up_as="confluent",
            )
            for output in (clear_output(contract, old), clear_output(contract, new))
        }

    @cached_property
    def _read(self) -> Callable[[bytes, int], Any]:
        return compile_reader(self.old.schema)

    def payload(self, value: bytes, version: Version) -> bytes:
        """Take the frame off a value that a pipeline wrote."""
        return value[len(self._prefixes[version.number]) :]

    def run(self, payload: bytes, key: bytes | None, headers: Headers, timestamp: int) -> Trip:
        """`payload` is a record of the old version, with no frame."""

        def migrate(data: bytes, source: Version, target: Version) -> Outcome:
            stated = [*forwarded_headers(headers), (VERSION_HEADER, b"%d" % source.number)]
            framed = self._prefixes[source.number] + data
            found, value = self._into[target.number].process(framed, key, stated, timestamp)
            return found, value and self.payload(value, target)

        violations, upgraded = migrate(payload, self.old, self.new)
        if upgraded is None or self.new.downgrade is None:
            return Trip(tuple(violations), None)
        more, back = migrate(upgraded, self.new, self.old)
        if back is None:
            lost = [WHOLE_RECORD]
        elif back == payload:
            lost = []
        else:
            lost = differing_fields(self._read(payload, 0), self._read(back, 0), self.old.type)
        return Trip((*violations, *more), lost)


def clear_output(contract: Contract, version: Version) -> Output:
    output = next(each for each in contract.topics if each.version.number == version.number)
    return replace(output, policies=dict.fromkeys(output.policies, "keep"))
