"""Processes dead letters again, for the outputs that they missed.

A partition's owner does this in its own transactions, and records each one's work in the same
transaction. So a redrive that is run twice, at once or after a crash delivers nothing twice.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass

from gateway.cluster import Cluster, Topic
from gateway.contract.model import Contract
from gateway.pipeline.dead_letter import DeadLetter, Envelope, UnreadableDeadLetter
from gateway.pipeline.framing import ORIGIN_HEADER, SOURCE_HEADER, lineage
from gateway.pipeline.keys import Keys
from gateway.stream.batch import Batch, Transformer
from gateway.stream.ledger import Ledger, Redrive, Redriven
from gateway.stream.letters import original_of, read_letters, selected_outputs
from gateway.stream.reader import Reader
from gateway.stream.rivals import Rivals
from gateway.stream.state import StateTopic, settled_offsets

_CHUNK_LETTERS = 2000
_CHUNK_BYTES = 8 * 2**20

STILL_FAILING = "still fails the contract"
NOT_WRITTEN = "its output is held, or no longer written"
STARTED_AGAIN = "its output or source was started again since"
MAYBE_SUPERSEDED = "the source no longer shows whether its key has a newer value"
TIED = "another partition or topic has a value for its key, with the same timestamp"


@dataclass(frozen=True, slots=True)
class _Candidate:
    """A dead letter, with the accessors of the source record that it was."""

    letter: DeadLetter
    original: Envelope
    outputs: tuple[str, ...]
    written_ms: int

    def key(self) -> bytes | None:
        return self.original.key

    def value(self) -> bytes | None:
        return self.original.value

    def headers(self) -> object:
        return self.original.headers

    def timestamp(self) -> tuple[int, int]:
        return 0, self.letter.timestamp

    def offset(self) -> int:
        return self.letter.offset


class Job:
    """One request, for one source partition. `fetch` may wait on Kafka; `apply` is quick."""

    def __init__(
        self, request: Redrive, partition: int, contract: Contract, cluster: Cluster, keys: Keys | None
    ) -> None:
        self.request, self.partition = request, partition
        self._contract, self._cluster, self._keys = contract, cluster, keys
        self._resources = ExitStack()
        self._source = self._resources.enter_context(closing(Reader(cluster, request.source)))
        self._letters = self._resources.enter_context(closing(Reader(cluster, contract.dead_letters)))
        self._left: Counter[str] = Counter()
        self._settled: Mapping[tuple[int, str], set[int]] = {}
        self._pending: Iterator[_Candidate] | None = None
        self._chunk: list[_Candidate] = []
        self._exhausted = False
        # The latest source offset of each key that a compacted output could get, as far as is scanned.
        self._latest: dict[bytes | None, int] = {}
        self._scanned = range(0)
        self._rivals: dict[str, Rivals] = {}

    def close(self) -> None:
        self._resources.close()

    def fetch(self, ledger: Ledger, topics: Mapping[str, Topic]) -> None:
        """Read the next dead letters, for `apply`."""
        if self._pending is None:
            state = StateTopic(self._cluster, self._contract.name)
            self._settled = settled_offsets(state.redrives(), self.request.source)
            self._find_keys({name for name, topic in topics.items() if topic.compacted})
            self._left.clear()
            self._pending = self._candidates()
        self._chunk, size = [], 0
        for candidate in self._pending:
            self._chunk.append(candidate)
            size += candidate.original.size
            if len(self._chunk) >= _CHUNK_LETTERS or size >= _CHUNK_BYTES:
                break
        else:
            self._exhausted = True
        self._scan_source(ledger)

    def _candidates(self) -> Iterator[_Candidate]:
        ends = self.request.ends[self.partition]
        for filed in read_letters(self._cluster, self._letters, ends):
            letter = filed.letter
            if letter is None or (letter.topic, letter.partition) != (self.request.source, self.partition):
                continue
            outputs = tuple(
                topic
                for topic in selected_outputs(letter, filed.written_ms, self.request.selection) or ()
                if letter.offset not in self._settled.get((self.partition, topic), ())
            )
            try:
                if outputs:
                    original = original_of(letter, self._keys, self._cluster, self._source)
                    yield _Candidate(letter, original, outputs, filed.written_ms)
            except UnreadableDeadLetter as problem:
                self._left[str(problem)] += len(outputs)

    def _find_keys(self, compacted: set[str]) -> None:
        earliest = None
        if compacted & {output.topic for output in self._contract.outputs}:
            for candidate in self._candidates():
                if compacted.intersection(candidate.outputs):
                    self._latest[candidate.key()] = -1
                    earliest = candidate.offset() if earliest is None else min(earliest, candidate.offset())
        if earliest is not None:
            first = self._cluster.first_offsets(self.request.source, [self.partition])[self.partition]
            self._scanned = range(max(first, earliest), max(first, earliest))
            self._rivals = {
                output.topic: Rivals(self._cluster, self._contract, output, self.partition, set(self._latest))
                for output in self._contract.outputs
                if output.topic in compacted
            }

    def _scan_source(self, ledger: Ledger) -> None:
        """Not the output: a tombstone there can be compacted away and leave no trace of its key."""
        end = max(ledger.cursors.values(), default=0)
        if self._latest and end > self._scanned.stop:
            for run in self._source.scan({self.partition: (self._scanned.stop, end)}):
                self._latest |= {key: r.offset() for r in run.records if (key := r.key()) in self._latest}
            self._scanned = range(self._scanned.start, end)
        for rivals in self._rivals.values():
            rivals.read_on()

    def apply(
        self,
        ledger: Ledger,
        topics: Mapping[str, Topic],
        transformer: Callable[[tuple[str, ...]], Transformer],
    ) -> tuple[Batch, Redriven]:
        """`topics` are the outputs that can be written now. Commit the result before anything else."""
        self._scan_source(ledger)
        batch, delivered, superseded = Batch(self.partition), {}, dict[str, list[int]]()
        for topic in dict.fromkeys(topic for candidate in self._chunk for topic in candidate.outputs):
            records = []
            for candidate in (each for each in self._chunk if topic in each.outputs):
                if cause := self._obstacle(candidate, ledger, topics.get(topic)):
                    self._left[cause] += 1
                elif topics[topic].compacted and self._is_superseded(candidate, topic):
                    superseded.setdefault(topic, []).append(candidate.offset())
                else:
                    records.append(candidate)
            if records:
                delivered[topic] = self._deliver(records, topic, ledger.cursors[topic], transformer, batch)
        return batch, Redriven(
            request=self.request.id,
            source=self.request.source,
            partition=self.partition,
            delivered=delivered,
            cursors={topic: ledger.cursors[topic] for topic in delivered},
            superseded=superseded,
            left=dict(+self._left) if self._exhausted else None,
        )

    def _obstacle(self, candidate: _Candidate, ledger: Ledger, topic: Topic | None) -> str | None:
        if topic is None:
            return NOT_WRITTEN
        setup = ledger.setup.outputs[topic.name]
        if candidate.written_ms < setup.restarted_ms or candidate.offset() >= ledger.cursors[topic.name]:
            return STARTED_AGAIN
        if not topic.compacted:
            return None
        key, rivals = candidate.key(), self._rivals.get(topic.name)
        if rivals is None or candidate.offset() not in self._scanned or key not in self._latest:
            return MAYBE_SUPERSEDED
        tied = rivals.latest_ms.get(key) == candidate.letter.timestamp
        return TIED if tied and not self._is_superseded(candidate, topic.name) else None

    def _is_superseded(self, candidate: _Candidate, topic: str) -> bool:
        key, own_ms = candidate.key(), candidate.letter.timestamp
        # A record that compaction removed from the source was superseded too.
        return (
            self._latest[key] != candidate.offset() or self._rivals[topic].latest_ms.get(key, own_ms) > own_ms
        )

    def _deliver(
        self,
        records: list[_Candidate],
        topic: str,
        cursor: int,
        transformer: Callable[[tuple[str, ...]], Transformer],
        batch: Batch,
    ) -> list[int]:
        scratch = Batch(self.partition)
        transformer((topic,)).transform(records, scratch)
        # Cutover searches on the lineage header, so it must never decrease within a partition.
        position = lineage(self.request.source, self.partition, cursor)
        offsets, writes = [], []
        for key, timestamp, (*headers, (_, origin)), value in scratch.writes[topic]:
            marked = [*headers, (ORIGIN_HEADER, origin), (SOURCE_HEADER, position)]
            writes.append((key, timestamp, marked, value))
            offsets.append(int((origin or b"").rpartition(b"/")[2]))
        batch.add(topic, writes)
        self._left[STILL_FAILING] += len(records) - len(offsets)
        return offsets
