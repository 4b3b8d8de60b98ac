"""Takes real records through each upgrade and its downgrade."""

from collections.abc import Iterator
from itertools import pairwise

from gateway.contract.model import Contract
from gateway.migration.round_trip import RoundTrip, clear_output
from gateway.pipeline.outcome import Headers
from gateway.stream.schemas import ContractSchemas


class RoundTrips:
    def __init__(self, contract: Contract, schemas: ContractSchemas) -> None:
        steps = [(old, new) for old, new in pairwise(contract.versions.values()) if new.state != "retired"]
        pairs = [(old.number, new.number) for old, new in steps]
        self._trips = {
            (old, versions[new].event): RoundTrip(event, versions[old], versions[new])
            for event in contract.by_event
            for versions in [event.versions]
            for old, new in pairs
            if versions[new].downgrade
        }
        self.one_way = [new.number for _, new in steps if not all(each.downgrade for each in new.by_event)]
        starts = dict.fromkeys(old for old, _ in self._trips)
        self._entry = schemas.pipeline([clear_output(contract, contract.versions[old]) for old in starts])

    def losses(
        self, value: bytes, key: bytes | None, headers: Headers, timestamp: int
    ) -> Iterator[tuple[tuple[int, int], list[str]]]:
        """Yield each pair of versions that the record could be upgraded between, with the fields lost."""
        if not self._trips:
            return
        _, *values = self._entry.process(value, key, headers, timestamp)
        for output, data in zip(self._entry.outputs, values, strict=True):
            if data is None:
                continue
            written, start = self._entry.written(output, data)
            trip = self._trips.get((written.version.number, written.version.event))
            if trip and (lost := trip.run(data[start:], key, headers, timestamp).lost) is not None:
                yield (trip.old.number, trip.new.number), lost
