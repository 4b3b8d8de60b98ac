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
        self.one_way = [new.number for _, new in steps if new.downgrade is None]
        self._trips = [RoundTrip(contract, old, new) for old, new in steps if new.downgrade]
        self._entry = schemas.pipeline([clear_output(contract, trip.old) for trip in self._trips])

    def losses(
        self, value: bytes, key: bytes | None, headers: Headers, timestamp: int
    ) -> Iterator[tuple[tuple[int, int], list[str]]]:
        """Yield each pair of versions that the record could be upgraded between, with the fields lost."""
        if not self._trips:
            return
        _, *starts = self._entry.process(value, key, headers, timestamp)
        for trip, start in zip(self._trips, starts, strict=True):
            if start is not None:
                lost = trip.run(trip.payload(start, trip.old), key, headers, timestamp).lost
                if lost is not None:
                    yield (trip.old.number, trip.new.number), lost
