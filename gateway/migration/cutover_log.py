"""Searches one partition by lineage.

Each record belongs to a *stream*, the source partition that its producer wrote, and has a *place*
there, its source offset. Within any partition, the places of one stream never decrease.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from gateway.migration.readiness import lineage_of
from gateway.pipeline.framing import ORIGIN_HEADER
from gateway.stream.reader import CHUNK_RECORDS, Reader

Stream: TypeAlias = tuple[str, int]
# A source record: its topic, partition and offset.
Identity: TypeAlias = tuple[str, int, int]


@dataclass(frozen=True, slots=True)
class Mark:
    """What a record's headers say of it."""

    offset: int
    # None for a record that neither a producer of a source nor the gateway wrote.
    stream: Stream | None
    place: int
    # For a redriven record, its true source. Its `place` is that of the live record that follows it.
    origin: Identity | None = None


class Log:
    """The committed records of a partition, from `first` up to `end`. `sources` are where streams begin."""

    def __init__(
        self, reader: Reader, partition: int, first: int, end: int, sources: Collection[str]
    ) -> None:
        self.topic, self.partition, self.first, self.end = reader.topic, partition, first, end
        self._reader = reader
        self._sources = sources
        # Ranges that were read whole, with their streams, so that each absent stream costs no new read.
        self._surveyed: dict[tuple[int, int], set[Stream | None]] = {}

    def marks(self, start: int, end: int | None = None) -> Iterator[Mark]:
        span = (max(start, self.first), self.end if end is None else min(end, self.end))
        for run in self._reader.scan({self.partition: span}):
            yield from map(self._mark, run.records)

    def _mark(self, record: Any) -> Mark:
        lineage, offset = lineage_of(record), record.offset()
        if lineage and lineage[0] != self.topic and lineage[0] in self._sources:
            return Mark(offset, lineage[:2], lineage[2], lineage_of(record, ORIGIN_HEADER))
        return Mark(offset, (self.topic, self.partition) if self.topic in self._sources else None, offset)

    def next_of(self, stream: Stream, start: int, end: int) -> Mark | None:
        if stream not in self._surveyed.get((start, end), {stream}):
            return None
        seen = set()
        for mark in self.marks(start, end):
            if mark.stream == stream:
                return mark
            seen.add(mark.stream)
        self._surveyed[start, end] = seen
        return None

    def find(self, stream: Stream, place: int) -> Mark | None:
        """Return the stream's first record at or after `place`, by bisection."""
        if stream[0] == self.topic:
            return self.next_of(stream, place, self.end)
        low, high, found = self.first, self.end, None
        while high - low > CHUNK_RECORDS:
            middle = (low + high) // 2
            mark = self.next_of(stream, middle, high)
            if mark and mark.place < place:
                low = mark.offset + 1
            else:
                high, found = middle, mark or found
        return next((m for m in self.marks(low, high) if m.stream == stream and m.place >= place), found)

    def before(self, offset: int) -> Mark | None:
        """Return the last record below `offset`. Each step back is twice the last, to cross long gaps."""
        step = 16
        while offset > self.first:
            if marks := list(self.marks(offset - step, offset)):
                return marks[-1]
            offset, step = offset - step, step * 2
        return None
