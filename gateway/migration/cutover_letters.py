"""The records that dead letters and redrives would make a reader skip, or see twice, when it moves."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

from gateway.cluster import Cluster
from gateway.contract.model import Contract
from gateway.migration.cutover_log import Identity
from gateway.migration.readiness import Ledgers
from gateway.stream.letters import read_letters
from gateway.stream.reader import Reader
from gateway.stream.state import StateTopic


@dataclass(frozen=True, slots=True, kw_only=True)
class Anomaly:
    # The source record, as topic/partition/offset.
    record: str
    effect: Literal["skipped", "twice"]
    reason: str


class Letters:
    """What became of the source records that missed the old topic or the new one."""

    def __init__(self, cluster: Cluster, contract: Contract, old: str, new: str, ledgers: Ledgers) -> None:
        self._old, self._new = old, new
        self._missed: dict[str, set[Identity]] = {old: set(), new: set()}
        self._superseded: dict[str, set[Identity]] = {old: set(), new: set()}
        self._delivered: dict[str, dict[Identity, int]] = {old: {}, new: {}}
        self._read_letters(cluster, contract.dead_letters, ledgers)
        for entry in StateTopic(cluster, contract.name).redrives():
            for topic, missed in self._missed.items():
                for offset in entry.delivered.get(topic, ()):
                    self._delivered[topic][entry.source, entry.partition, offset] = entry.cursors[topic]
                    # Its dead letter may have expired since.
                    missed.add((entry.source, entry.partition, offset))
                for offset in entry.superseded.get(topic, ()):
                    self._superseded[topic].add((entry.source, entry.partition, offset))

    def _read_letters(self, cluster: Cluster, name: str, ledgers: Ledgers) -> None:
        topic = cluster.topic(name)
        ends = cluster.end_offsets(name, range(topic.partitions if topic else 0))
        with closing(Reader(cluster, name)) as reader:
            for filed in read_letters(cluster, reader, ends):
                letter = filed.letter
                if letter and (ledger := ledgers.get(letter.topic, {}).get(letter.partition)):
                    for output in self._missed.keys() & letter.outputs & ledger.setup.outputs.keys():
                        if filed.written_ms >= ledger.setup.outputs[output].restarted_ms:
                            self._missed[output].add((letter.topic, letter.partition, letter.offset))

    def records(self) -> list[Identity]:
        return sorted(self._missed[self._old] | self._missed[self._new])

    def redriven(self, topic: str) -> Mapping[Identity, int]:
        """Return the place at which each redriven record stands in the topic."""
        return self._delivered[topic]

    def was_read(self, record: Identity, *, passed: bool, unread_on_old: bool) -> bool:
        """`passed`: the reader is past the record's place. `unread_on_old`: its redriven copy is ahead."""
        if record in self._missed[self._old]:
            return record in self._delivered[self._old] and not unread_on_old
        return passed

    def anomaly(
        self, record: Identity, *, passed: bool, unread_on_old: bool, ahead_on_new: bool
    ) -> Anomaly | None:
        old, new, name = self._old, self._new, "/".join(map(str, record))
        if record in self._superseded[new]:
            return None
        read = self.was_read(record, passed=passed, unread_on_old=unread_on_old)
        missed_new = record in self._missed[new]
        waiting = missed_new and record not in self._delivered[new]
        coming = ahead_on_new if missed_new else not passed
        if read and coming:
            return Anomaly(record=name, effect="twice", reason=f"it was read on {old}, and is ahead on {new}")
        if read and waiting:
            reason = f"it was read on {old}, and a redrive would bring it to {new}"
            return Anomaly(record=name, effect="twice", reason=reason)
        if read or coming or record in self._superseded[old]:
            return None
        if not waiting:
            reason = f"it was not read on {old}, and is before the new offset on {new}"
            return Anomaly(record=name, effect="skipped", reason=reason)
        if record not in self._missed[old] or unread_on_old:
            reason = f"it is unread on {old}, and a dead letter for {new} until it is redriven"
            return Anomaly(record=name, effect="skipped", reason=reason)
        # Neither topic has it, so the move changes nothing.
        return None
