"""Finds the keys of a compacted output whose latest source record is an unsettled dead letter."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from gateway.cluster import Cluster
from gateway.contract.model import Contract, Output
from gateway.migration.verify_cut import Cut, scan, scan_log, take_cut
from gateway.pipeline.dead_letter import DeadLetter, UnreadableDeadLetter, read_dead_letter
from gateway.pipeline.framing import ORIGIN_HEADER, SOURCE_HEADER, last_header, parse_lineage
from gateway.pipeline.keys import Keys
from gateway.pipeline.protection import Protection
from gateway.stream.reader import envelope_of, headers_of
from gateway.stream.state import settled_offsets

# "stale": the output has an older value. "missing": it has none. "unknown": the key could not be looked up.
Effect: TypeAlias = Literal["stale", "missing", "unknown"]


@dataclass(frozen=True, slots=True, kw_only=True, order=True)
class StaleKey:
    """Names the dead-lettered source record, and never its key, which may be protected."""

    source: str
    partition: int
    offset: int
    effect: Effect = "unknown"

    def __str__(self) -> str:
        return f"{self.source}/{self.partition}/{self.offset}"


def stale_keys(cluster: Cluster, contract: Contract, topic: str, keys: Keys | None) -> list[StaleKey]:
    """An output that is not compacted has none. Raises KafkaException on an outage."""
    described = cluster.topic(topic)
    cut = take_cut(cluster, contract) if described and described.compacted else None
    return stale_keys_at(cut, cluster, contract, topic, keys) if cut else []


def stale_keys_at(
    cut: Cut, cluster: Cluster, contract: Contract, topic: str, keys: Keys | None
) -> list[StaleKey]:
    output = next(each for each in contract.topics if each.topic == topic)
    found: list[StaleKey] = []
    for source, ledgers in cut.ledgers.items():
        cursors = {p: ledger.cursors[topic] for p, ledger in ledgers.items() if topic in ledger.cursors}
        if cursors and source in cut.logs and contract.dead_letters in cut.logs:
            search = _Search(cut, cluster, source, output, keys, cursors)
            found += search.run(contract.dead_letters)
    return sorted(found)


@dataclass(frozen=True, slots=True)
class _Search:
    cut: Cut
    cluster: Cluster
    source: str
    output: Output
    keys: Keys | None
    cursors: Mapping[int, int]

    def run(self, dead_letters: str) -> list[StaleKey]:
        first = self.cut.logs[self.source].first
        latest: dict[tuple[int, bytes], StaleKey] = {}
        in_source: dict[int, set[int]] = defaultdict(set)
        unknown = []
        for letter in self._unsettled(dead_letters):
            if letter.offset >= first.get(letter.partition, 0):
                in_source[letter.partition].add(letter.offset)
                continue
            # Retention took the source record, so only the dead letter still has its key.
            place = StaleKey(source=self.source, partition=letter.partition, offset=letter.offset)
            try:
                key = letter.original([self.keys] if self.keys else []).key
            except UnreadableDeadLetter:
                unknown.append(place)
            else:
                if key is not None:
                    latest[letter.partition, key] = place
        starts = {p: min(offsets) for p, offsets in in_source.items()} | {p: first[p] for p, _ in latest}
        for run in scan(self.cluster, self.source, {p: (at, self.cursors[p]) for p, at in starts.items()}):
            partition = run.partition
            for record in run.records:
                key, offset = record.key(), record.offset()
                if key is not None and offset in in_source[partition]:
                    latest[partition, key] = StaleKey(source=self.source, partition=partition, offset=offset)
                else:
                    latest.pop((partition, key), None)
        return unknown + (self._look_up(latest) if latest else [])

    def _unsettled(self, dead_letters: str) -> Iterator[DeadLetter]:
        settled, topic = settled_offsets(self.cut.redrives, self.source), self.output.topic
        ledgers = self.cut.ledgers[self.source]
        for run in scan_log(self.cluster, self.cut.logs[dead_letters]):
            for record in run.records:
                try:
                    letter = read_dead_letter(envelope_of(record))
                except UnreadableDeadLetter:
                    # It is no record of ours. Verification reports it.
                    continue
                if (
                    letter.topic == self.source
                    and topic in letter.outputs
                    and letter.offset < self.cursors.get(letter.partition, 0)
                    and letter.offset not in settled.get((letter.partition, topic), ())
                    and record.timestamp()[1] >= ledgers[letter.partition].setup.outputs[topic].restarted_ms
                ):
                    yield letter

    def _look_up(self, latest: Mapping[tuple[int, bytes], StaleKey]) -> list[StaleKey]:
        """Return the keys with what the output holds for them, but for those that it has a later value of."""
        output = self.output
        protected = output.policy(output.version.envelope_tags.key) != "keep"
        if protected and self.keys is None:
            return list(latest.values())
        protect = Protection(output, self.keys).envelope() if protected else None
        keyed = output.version.partition_by == "key"
        wanted = {
            (None if keyed else partition, protect(key, ())[0] if protect else key): replace(
                place, effect="missing"
            )
            for (partition, key), place in latest.items()
        }
        for run in scan_log(self.cluster, self.cut.logs[output.topic]):
            for record in run.records:
                slot = (None if keyed else run.partition, record.key())
                if place := wanted.get(slot):
                    headers = headers_of(record)
                    origin = parse_lineage(
                        last_header(headers, ORIGIN_HEADER) or last_header(headers, SOURCE_HEADER)
                    )
                    if origin and origin[:2] == (self.source, place.partition) and origin[2] >= place.offset:
                        del wanted[slot]
                    else:
                        wanted[slot] = replace(place, effect="missing" if record.value() is None else "stale")
        return list(wanted.values())
