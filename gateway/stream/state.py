"""A contract's state topic.

Each contract has its own, so that one contract's open transaction never blocks another's reads.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, TypeVar
from uuid import uuid4

from confluent_kafka import KafkaError, KafkaException
from pydantic import Field, TypeAdapter, ValidationError

from gateway.cluster import REQUEST_TIMEOUT_S, Cluster, Topic
from gateway.stream.ledger import Entry, Ledger, Progress, Redriven, Request, Setup
from gateway.stream.reader import read_partition

LEDGERS, REQUESTS, REDRIVES = range(3)

T = TypeVar("T")
_REQUEST: TypeAdapter[Request] = TypeAdapter(Annotated[Request, Field(discriminator="kind")])
_PROGRESS, _SETUP, _REDRIVEN = TypeAdapter(Progress), TypeAdapter(Setup), TypeAdapter(Redriven)
_CONFIG = {
    "cleanup.policy": "compact",
    # Only closed segments are compacted, and a worker reads the rest whenever it takes a partition.
    "segment.bytes": str(4 * 2**20),
    "min.compaction.lag.ms": "0",
    "min.cleanable.dirty.ratio": "0.1",
}


class UnreadableState(Exception):
    """The state topic holds, or is set up as, something that this release cannot rely on."""


@dataclass(frozen=True, slots=True)
class StateWrite:
    partition: int
    key: str
    entry: Entry


def ledger_writes(source: str, partition: int, old: Ledger, new: Ledger) -> Iterator[StateWrite]:
    if new.progress and new.progress != old.progress:
        yield StateWrite(LEDGERS, f"progress/{source}/{partition}", new.progress)
    if new.setup is not old.setup and new.setup != old.setup:
        yield StateWrite(LEDGERS, f"setup/{source}/{partition}", new.setup)
        restarted = tuple(
            topic
            for topic, setup in old.setup.outputs.items()
            if new.setup.outputs[topic].restarted_ms != setup.restarted_ms
        )
        if restarted:
            yield redrive_write(Redriven(request="", source=source, partition=partition, restarted=restarted))


def redrive_write(entry: Redriven) -> StateWrite:
    return StateWrite(REDRIVES, f"redriven/{uuid4()}", entry)


def _after(restart: Redriven, entry: Redriven) -> Redriven:
    """Return what still holds of an earlier entry."""
    if (entry.source, entry.partition) != (restart.source, restart.partition):
        return entry
    kept = {
        name: {
            topic: value for topic, value in getattr(entry, name).items() if topic not in restart.restarted
        }
        for name in ("delivered", "superseded", "cursors")
    }
    return entry.model_copy(update=kept)


def settled_offsets(redrives: Iterable[Redriven], source: str) -> dict[tuple[int, str], set[int]]:
    """Return, by partition and output, the source offsets whose dead letters a redrive has dealt with."""
    settled: dict[tuple[int, str], set[int]] = defaultdict(set)
    for entry in redrives:
        if entry.source == source:
            for topic, offsets in (*entry.delivered.items(), *entry.superseded.items()):
                settled[entry.partition, topic].update(offsets)
    return settled


def _undeleted(entries: dict[str, bytes | None]) -> dict[str, bytes]:
    return {key: value for key, value in entries.items() if value is not None}


class StateTopic:
    def __init__(self, cluster: Cluster, contract_name: str) -> None:
        self._cluster = cluster
        self.name = f"_gateway_state.{contract_name}"
        self._ledger_entries: dict[str, bytes | None] = {}
        self._requests: dict[str, Request] = {}
        self._redrives: dict[str, Redriven] = {}
        self._ledgers_read = self._requests_read = self._redrives_read = 0

    def ensure(self, replication: int) -> Topic:
        topic = self._cluster.ensure_topic(self.name, partitions=3, replication=replication, config=_CONFIG)
        if topic.partitions < 3 or topic.config["cleanup.policy"] != "compact":
            raise UnreadableState(f"{self.name} must have 3 partitions and cleanup.policy=compact")
        return topic

    def exists(self) -> bool:
        return self._cluster.topic(self.name) is not None

    def has_open_transaction(self) -> bool:
        ends = partial(self._cluster.end_offsets, self.name, [LEDGERS])
        return self.exists() and ends(stable=True) != ends()

    def _latest(self, partition: int, start: int) -> tuple[dict[str, bytes | None], int]:
        """Return the latest value of each key from `start` on, and the offset to go on from."""
        latest, end = {}, start
        for run in read_partition(self._cluster, self.name, partition, start):
            latest.update({record.key(): record.value() for record in run.records})
            end = run.end
        return {key.decode(): value for key, value in latest.items()}, end

    def parse(self, adapter: TypeAdapter[T], key: str, value: bytes) -> T:
        try:
            return adapter.validate_json(value)
        except ValidationError:
            message = f"the entry {key!r} of {self.name} is damaged, or from a later release"
            raise UnreadableState(message) from None

    def ledgers(self) -> dict[str, dict[int, Ledger]]:
        """Return the ledger of each source and partition. Later calls read only what is new."""
        latest, self._ledgers_read = self._latest(LEDGERS, self._ledgers_read)
        self._ledger_entries |= latest
        entries = _undeleted(self._ledger_entries)
        ledgers: dict[str, dict[int, Ledger]] = {}
        for key, value in entries.items():
            kind, _, place = key.partition("/")
            if kind == "progress":
                source, _, partition = place.partition("/")
                setup = entries.get(f"setup/{place}", b"{}")
                ledgers.setdefault(source, {})[int(partition)] = Ledger(
                    progress=self.parse(_PROGRESS, key, value), setup=self.parse(_SETUP, key, setup)
                )
        return ledgers

    def requests(self) -> list[Request]:
        """Return every request, oldest first. Later calls read only what is new."""
        entries, end = self._latest(REQUESTS, self._requests_read)
        self._requests |= {
            key: self.parse(_REQUEST, key, value) for key, value in _undeleted(entries).items()
        }
        self._requests_read = end
        return list(self._requests.values())

    def redrives(self) -> list[Redriven]:
        """Return what redrives have done so far. Later calls read only what is new."""
        entries, end = self._latest(REDRIVES, self._redrives_read)
        for key, value in _undeleted(entries).items():
            entry = self.parse(_REDRIVEN, key, value)
            if entry.restarted:
                self._redrives = {name: _after(entry, earlier) for name, earlier in self._redrives.items()}
            else:
                self._redrives[key] = entry
        self._redrives_read = end
        return list(self._redrives.values())

    def submit(self, request: Request) -> None:
        errors: list[KafkaError | None] = []
        producer = self._cluster.producer({"message.timeout.ms": int(REQUEST_TIMEOUT_S * 1000)})
        producer.produce(
            self.name,
            request.model_dump_json(),
            f"{request.kind}/{uuid4()}",
            REQUESTS,
            on_delivery=lambda error, _message: errors.append(error),
        )
        producer.flush()
        if errors[0]:
            raise KafkaException(errors[0])
