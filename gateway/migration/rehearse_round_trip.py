"""Finds what an upgrade followed by its downgrade does not give back."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from gateway.contract.model import Contract, Output, Version
from gateway.migration.differences import differing_fields
from gateway.pipeline.compiler import compile_reader
from gateway.pipeline.framing import PREFIX_BYTES, VERSION_HEADER, forwarded_headers, prefix
from gateway.pipeline.outcome import Headers, Outcome
from gateway.pipeline.pipeline import Pipeline
from gateway.stream.schemas import ContractSchemas

# Stands for every field, when the downgrade refuses the record.
WHOLE_RECORD = "(the whole record)"


class RoundTrips:
    """Works on clear values, since a mask would hide a loss. They never leave it: it gives only paths."""

    def __init__(self, contract: Contract, schemas: ContractSchemas) -> None:
        steps = [(old, new) for old, new in pairwise(contract.versions.values()) if new.state != "retired"]
        self.one_way = [new.number for _, new in steps if new.downgrade is None]
        self._steps = [(old, new) for old, new in steps if new.downgrade]
        clear = {each.version.number: _in_the_clear(each) for each in contract.topics}
        self._entry = schemas.pipeline([clear[old.number] for old, _ in self._steps])
        self._readers = {old.number: compile_reader(old.type) for old, _ in self._steps}
        self._into = {
            number: Pipeline(
                contract,
                [output],
                schema_ids={output.topic: number},
                find_schema=lambda identifier: contract.versions[int(identifier)].schema,
                keys=None,
            )
            for number, output in clear.items()
        }

    def losses(
        self, value: bytes, key: bytes | None, headers: Headers, timestamp: int
    ) -> Iterator[tuple[tuple[int, int], list[str]]]:
        """Yield each pair of versions that the record could be upgraded between, with the fields lost."""
        if not self._steps:
            return

        def migrate(data: bytes, old: Version, new: Version) -> Outcome:
            stated = [*forwarded_headers(headers), (VERSION_HEADER, b"%d" % old.number)]
            return self._into[new.number].process(
                prefix(old.number) + data[PREFIX_BYTES:], key, stated, timestamp
            )

        _, *starts = self._entry.process(value, key, headers, timestamp)
        for (old, new), start in zip(self._steps, starts, strict=True):
            if start is None or (upgraded := migrate(start, old, new)[1]) is None:
                continue
            back, read = migrate(upgraded, new, old)[1], self._readers[old.number]
            if back is None:
                lost = [WHOLE_RECORD]
            elif back[PREFIX_BYTES:] == start[PREFIX_BYTES:]:
                lost = []
            else:
                lost = differing_fields(read(start, PREFIX_BYTES), read(back, PREFIX_BYTES), old.type)
            yield (old.number, new.number), lost


def _in_the_clear(output: Output) -> Output:
    return replace(output, policies=dict.fromkeys(output.policies, "keep"))
