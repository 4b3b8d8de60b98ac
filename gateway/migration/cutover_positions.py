"""Translates a reader's offsets on one topic into offsets on another. It writes nothing."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

from gateway.cluster import Cluster, Topic
from gateway.contract.diagnostics import Diagnostic
from gateway.contract.model import Contract
from gateway.migration.cutover_letters import Anomaly, Letters
from gateway.migration.cutover_log import Identity, Log, Mark, Stream
from gateway.migration.readiness import Ledgers
from gateway.migration.refusal import Refused, spot_of
from gateway.stream.ledger import Ledger
from gateway.stream.reader import Reader

T = TypeVar("T")
_PARALLEL_PARTITIONS = 8


@dataclass(frozen=True, slots=True, kw_only=True)
class Translation:
    old_offsets: Mapping[int, int]
    offsets: Mapping[int, int]
    # Where partitions mix streams, no offset is exact. This many records are then read again.
    repeats: int
    anomalies: list[Anomaly]


@dataclass(frozen=True, slots=True)
class _Position:
    """How far a reader is in one stream. Its topic has no record from `resume` up to `unread`."""

    resume: int
    unread: int
    # Whether its topic has a record at `unread`.
    pending: bool


class _Side:
    """One of the two topics, as it is now."""

    def __init__(self, cluster: Cluster, contract: Contract, topic: Topic, ledgers: Ledgers) -> None:
        self._cluster, self._ledgers = cluster, ledgers
        self.topic, self.name = topic, topic.name
        self.spot = spot_of(contract, topic.name)
        self.keyed = any(o.topic == topic.name and o.version.partition_by == "key" for o in contract.outputs)
        self.mixed = self.keyed or len(ledgers) > 1
        self.first = cluster.first_offsets(topic.name, range(topic.partitions))
        # Not the stable end: a cursor can be seen a moment before the records that committed with it.
        self.end = cluster.end_offsets(topic.name, range(topic.partitions))

    def streams(self, partition: int) -> list[Stream]:
        return [
            (source, each)
            for source, ledgers in self._ledgers.items()
            for each in ledgers
            if each == partition or (self.keyed and source != self.name)
        ]

    def ledger(self, stream: Stream) -> Ledger:
        return self._ledgers[stream[0]][stream[1]]

    def cursor(self, stream: Stream) -> int:
        """Return the place below which the topic has all that it will get of the stream."""
        return (
            self.end[stream[1]] if stream[0] == self.name else self.ledger(stream).cursors.get(self.name, 0)
        )

    def left_out(self, stream: Stream) -> list[tuple[int, int]]:
        setup = self.ledger(stream).setup.outputs.get(self.name)
        return [(0, setup.start), *setup.skipped] if setup else []

    def started_over(self) -> bool:
        setups = [each.setup.outputs for ledgers in self._ledgers.values() for each in ledgers.values()]
        return any(self.name in outputs and outputs[self.name].restarted_ms for outputs in setups)

    def each(self, work: Callable[[Log], T]) -> dict[int, T]:
        def run(partition: int) -> T:
            with closing(Reader(self._cluster, self.name)) as reader:
                return work(Log(reader, partition, self.first[partition], self.end[partition], self._ledgers))

        with ThreadPoolExecutor(_PARALLEL_PARTITIONS) as pool:
            return dict(zip(self.first, pool.map(run, self.first), strict=True))


class Translator:
    """`ledgers` are those of the sources that both topics draw on, read after `new` had caught up."""

    def __init__(
        self, cluster: Cluster, contract: Contract, old: Topic, new: Topic, ledgers: Ledgers
    ) -> None:
        # In this order, so that the old topic's end covers whatever the new one has from it.
        self._new = _Side(cluster, contract, new, ledgers)
        self._old = _Side(cluster, contract, old, ledgers)
        self._letters = Letters(cluster, contract, old.name, new.name, ledgers)
        self._offsets: dict[int, int] = {}
        self._positions: dict[Stream, _Position] = {}
        self._redriven_unread: set[Identity] = set()

    def translate(self, offsets: Mapping[int, int]) -> Translation:
        """Raises Refused where the answer would be a guess, or would lose records."""
        old, new = self._old, self._new
        for side in filter(_Side.started_over, (old, new)):
            side.each(self._require_order)
        self._offsets = old.each(lambda log: self._checked(log, offsets.get(log.partition)))
        for positions in old.each(self._locate).values():
            for stream, position in positions.items():
                known = self._positions.get(stream, position)
                self._positions[stream] = min(known, position, key=lambda each: each.unread)
        self._redriven_unread = self._redriven_from(old, self._offsets)
        read_ahead = old.each(self._compare)
        landed = new.each(self._land)
        new_offsets = {partition: offset for partition, (offset, _) in landed.items()}
        redriven_ahead = self._redriven_from(new, new_offsets)
        anomalies = [
            anomaly
            for record in self._letters.records()
            if record[:2] in self._positions
            and (
                anomaly := self._letters.anomaly(
                    record,
                    passed=self._passed(record),
                    unread_on_old=record in self._redriven_unread,
                    ahead_on_new=record in redriven_ahead,
                )
            )
        ]
        repeats = sum(read_ahead.values()) + sum(count for _, count in landed.values())
        return Translation(
            old_offsets=self._offsets, offsets=new_offsets, repeats=repeats, anomalies=anomalies
        )

    def _refusal(self, log: Log, code: str, message: str, fix: str) -> Refused:
        side = self._old if log.topic == self._old.name else self._new
        return Refused(side.spot.diagnostic(code, f"{log.topic}/{log.partition}: {message}", fix))

    def _require_order(self, log: Log) -> None:
        """An output that was started over may still have earlier records, which would mislead a search."""
        expected: dict[Stream, int] = {}
        for mark in log.marks(log.first):
            if mark.stream:
                if mark.place < expected.get(mark.stream, 0):
                    message = f"it was started over at offset {mark.offset}, so its lineage is out of order"
                    fix = "delete its records before that offset, or set the offsets by hand"
                    raise self._refusal(log, "no-lineage", message, fix)
                expected[mark.stream] = mark.place + (mark.origin is None)

    def _checked(self, log: Log, offset: int | None) -> int:
        choose = "choose an offset with `kafka-consumer-groups --reset-offsets`, or correct --offsets"
        if offset is None:
            if next(log.marks(log.first), None):
                raise self._refusal(log, "no-offset", "it has records, and no offset is committed", choose)
            # Nobody commits on a partition that gave no record.
            return log.first
        if offset < log.first:
            gap = f"{log.first - offset:,} offsets, {offset} to {log.first - 1}"
            raise self._refusal(log, "offset-expired", f"retention removed {gap}, unread", choose)
        if offset > log.end:
            message = f"the offset {offset} is past its end, {log.end}"
            raise self._refusal(log, "offset-past-end", message, choose)
        return offset

    def _locate(self, log: Log) -> dict[Stream, _Position]:
        old, offset = self._old, self._offsets[log.partition]
        streams = old.streams(log.partition)
        upcoming: dict[Stream, int] = {}
        for mark in log.marks(offset):
            upcoming.setdefault(self._stream_of(log, mark), mark.place)
            if upcoming.keys() >= set(streams):
                break
        positions = {}
        for stream in streams:
            unread = upcoming.get(stream, old.cursor(stream))
            resume = (
                offset if stream[0] == old.name else self._resume(log, stream, unread, stream in upcoming)
            )
            positions[stream] = _Position(resume, unread, stream in upcoming)
        return positions

    def _resume(self, log: Log, stream: Stream, unread: int, pending: bool) -> int:
        """Go on just after the last record read: the new topic may have some that the old one missed."""
        if self._old.mixed or self._old.topic.compacted:
            # The record before the offset need not be the last of the stream that was read.
            return unread
        last = log.before(self._offsets[log.partition])
        if last is None:
            setup = self._old.ledger(stream).setup.outputs.get(log.topic)
            return min(setup.start, unread) if setup and log.first == 0 else unread
        if last.stream is None and pending:
            return unread
        self._stream_of(log, last)
        return min(last.place + (last.origin is None), unread)

    def _stream_of(self, log: Log, mark: Mark) -> Stream:
        if mark.stream is None:
            message = f"the record at offset {mark.offset} has no lineage header of this contract"
            fix = "let the reader go past the records that the gateway did not write, then rerun"
            raise self._refusal(log, "no-lineage", message, fix)
        return mark.stream

    def _compare(self, log: Log) -> int:
        """Refuse unread records that the new topic left out, and count those read beyond a position."""
        offset, read_ahead = self._offsets[log.partition], 0
        for stream in self._old.streams(log.partition):
            position = self._positions[stream]
            for start, end in self._new.left_out(stream):
                mark = log.find(stream, max(start, position.unread)) if end > position.unread else None
                if mark and mark.place < end:
                    raise Refused(self._gap(f"leaves out offsets {start} to {end - 1} of {_named(stream)}"))
            if self._old.keyed and (mark := log.find(stream, position.resume)):
                read_ahead += sum(m.stream == stream and not m.origin for m in log.marks(mark.offset, offset))
        return read_ahead

    def _gap(self, message: str) -> Diagnostic:
        fix = f"let the reader go past them on {self._old.name}, then rerun"
        return self._new.spot.diagnostic("target-gap", f"{self._new.name} {message}, still unread", fix)

    def _land(self, log: Log) -> tuple[int, int]:
        """Return the offset of the first unread record, and how many after it were read already."""
        found = [self._first_unread(log, stream) for stream in self._new.streams(log.partition)]
        landing = min(filter(None, found), key=lambda mark: mark.offset, default=None)
        offset = landing.offset if landing else log.end
        if log.first > 0 and not self._retained(log, landing) and log.before(offset) is None:
            raise Refused(self._gap(f"lost records of partition {log.partition} to retention that may be"))
        if landing and landing.origin:
            unread = (m.offset for m in log.marks(offset) if not (m.origin and self._read(m.origin)))
            offset = next(unread, log.end)
        last = max((mark.offset if mark else log.end for mark in found), default=offset)
        return offset, sum(1 for _ in self._repeated(log, offset, last))

    def _first_unread(self, log: Log, stream: Stream) -> Mark | None:
        position = self._positions.get(stream, _Position(0, 0, True))
        if stream[0] == self._old.name and not position.pending and self._new.mixed:
            # There is none, and a search for it would read all that producers wrote to the new topic.
            return None
        return log.find(stream, position.resume)

    def _retained(self, log: Log, landing: Mark | None) -> bool:
        """Whether the places alone show that retention took nothing unread."""
        unread = {stream: self._positions[stream].unread for stream in self._new.streams(log.partition)}
        if list(unread) == [(log.topic, log.partition)]:
            return log.first <= unread[log.topic, log.partition]
        if landing and landing.stream:
            return landing.place <= unread[landing.stream]
        return all(self._new.cursor(stream) <= place for stream, place in unread.items())

    def _repeated(self, log: Log, start: int, end: int) -> Iterator[Mark]:
        for mark in log.marks(start, end):
            if mark.stream and not mark.origin and self._read((*mark.stream, mark.place)):
                yield mark

    def _passed(self, record: Identity) -> bool:
        position = self._positions.get(record[:2])
        return position is not None and record[2] < position.resume

    def _read(self, record: Identity) -> bool:
        return self._letters.was_read(
            record, passed=self._passed(record), unread_on_old=record in self._redriven_unread
        )

    def _redriven_from(self, side: _Side, offsets: Mapping[int, int]) -> set[Identity]:
        """Return the redriven records at or after the offsets."""
        places = self._letters.redriven(side.name)

        def ahead(log: Log) -> set[Identity]:
            found = set()
            for mark in log.marks(offsets[log.partition]):
                if mark.origin:
                    found.add(mark.origin)
                elif mark.stream and not side.mixed:
                    # From the first live record on, places tell.
                    return found | {r for r, at in places.items() if r[:2] == mark.stream and at > mark.place}
            return found

        return set().union(*side.each(ahead).values()) if places else set()


def _named(stream: Stream) -> str:
    return f"{stream[0]}/{stream[1]}"
