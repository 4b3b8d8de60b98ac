"""Chooses and reads the source records of a rehearsal."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

from gateway.cluster import Cluster, Topic
from gateway.contract.model import Contract
from gateway.migration.readiness import derived_from, promotions
from gateway.stream.reader import Reader, Run

# A sample takes this many stretches of each partition, from its oldest records to its newest.
_STRETCHES = 10


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection:
    # None reads the whole range.
    sample: int | None = None
    partitions: tuple[int, ...] = ()
    from_offset: int | None = None
    to_offset: int | None = None
    since_ms: int | None = None
    until_ms: int | None = None
    # Topics whose copies in the source are left out, and the offsets below which it holds nothing else.
    copied_from: tuple[str, ...] = ()
    copies_end: Mapping[int, int] = field(default_factory=dict)

    def takes(self, record: Any) -> bool:
        """Timestamps need not be in order, so offsets alone do not keep to a range of times."""
        timestamp = record.timestamp()[1]
        early = self.since_ms is not None and timestamp < self.since_ms
        late = self.until_ms is not None and timestamp >= self.until_ms
        return not (early or late or any(derived_from(record, topic) for topic in self.copied_from))


def without_copies(selection: Selection, cluster: Cluster, contract: Contract) -> Selection:
    """A copy never goes back to the topic that it came from, so it counts only if another output gets it."""
    if not contract.monitors_source:
        return selection
    rehearsed = {each.topic for each in contract.outputs if each.version.state != "retired"}
    topics = tuple(each.topic for each in contract.outputs if rehearsed <= {each.topic})
    # After a promotion back, producers' earlier records lie below the later start.
    handovers = [
        each
        for each in promotions(cluster, contract)
        if contract.source in (each.old_source, each.new_source)
    ]
    known = len(handovers) == 1 and handovers[0].old_source in topics
    return replace(selection, copied_from=topics, copies_end=handovers[0].starts if known else {})


def select(
    cluster: Cluster, source: Topic, selection: Selection, on_progress: Callable[[int, int], None]
) -> Iterator[Run]:
    ranges = _ranges(cluster, source, selection)
    total = sum(end - start for start, end in ranges.values())
    with closing(Reader(cluster, source.name)) as reader:
        if selection.sample is None or selection.sample >= total:
            reached = {partition: start for partition, (start, _) in ranges.items()}
            done = 0
            for run in reader.scan(ranges):
                yield _taken(run, selection)
                done += run.end - reached[run.partition]
                reached[run.partition] = run.end
                on_progress(done, total)
            return
        count = max(min(_STRETCHES, selection.sample // len(ranges)), 1)
        quotas = {
            p: math.ceil(selection.sample * (end - start) / total / count)
            for p, (start, end) in ranges.items()
        }
        for index in range(count):
            stretches = {p: _stretch(ranges[p], quota, index, count) for p, quota in quotas.items()}
            yield from _first_records(reader, stretches, dict(quotas), selection)
            on_progress(index + 1, count)


def _ranges(cluster: Cluster, source: Topic, selection: Selection) -> dict[int, tuple[int, int]]:
    name, partitions = source.name, selection.partitions or range(source.partitions)
    starts = cluster.first_offsets(name, partitions)
    ends = cluster.end_offsets(name, partitions, stable=True)
    if selection.since_ms is not None:
        starts = cluster.offsets_at(name, partitions, selection.since_ms)
    if selection.until_ms is not None:
        ends = cluster.offsets_at(name, partitions, selection.until_ms)
    if selection.from_offset is not None:
        starts = {p: max(start, selection.from_offset) for p, start in starts.items()}
    if selection.to_offset is not None:
        ends = {p: min(end, selection.to_offset + 1) for p, end in ends.items()}
    starts = {p: max(start, selection.copies_end.get(p, 0)) for p, start in starts.items()}
    return {p: (start, ends[p]) for p, start in starts.items() if start < ends[p]}


def _stretch(bounds: tuple[int, int], quota: int, index: int, count: int) -> tuple[int, int]:
    """The last stretch ends at the newest record, since that is where producers' changes show."""
    start, end = bounds
    if count == 1:
        return start, end
    room = max(end - start - quota, 0)
    begins, following = (start + room * each // (count - 1) for each in (index, index + 1))
    return begins, end if index == count - 1 else following


def _first_records(
    reader: Reader, stretches: Mapping[int, tuple[int, int]], wanted: dict[int, int], selection: Selection
) -> Iterator[Run]:
    """Offsets can be empty, through compaction or transactions, so each round looks twice as far."""
    left, reach = dict(stretches), 1
    while left := {p: (start, end) for p, (start, end) in left.items() if start < end and wanted[p]}:
        windows = {p: (start, min(start + wanted[p] * reach, end)) for p, (start, end) in left.items()}
        for run in reader.scan(windows):
            records = _taken(run, selection).records[: wanted[run.partition]]
            wanted[run.partition] -= len(records)
            yield Run(run.partition, records, run.end)
        left, reach = {p: (windows[p][1], end) for p, (_, end) in left.items()}, reach * 2


def _taken(run: Run, selection: Selection) -> Run:
    return Run(run.partition, list(filter(selection.takes, run.records)), run.end)
