"""Looks into a contract's DLQ, and asks for redrives."""

import time
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from gateway.cluster import Cluster
from gateway.contract.model import Contract
from gateway.migration.protected_view import ProtectedView, envelope_text
from gateway.migration.readiness import stored_ledgers
from gateway.pipeline.compiler import compile_reader
from gateway.pipeline.dead_letter import DeadLetter, Envelope, UnreadableDeadLetter
from gateway.pipeline.keys import Keys
from gateway.registry.interface import Registry
from gateway.schema.model import SchemaError
from gateway.schema.plain import to_plain
from gateway.schema.values import ValueFault
from gateway.stream.batch import Stalled
from gateway.stream.lanes import Lanes
from gateway.stream.ledger import Redrive, Redriven, Selection
from gateway.stream.letters import Filed, original_of, read_letters, selected_outputs
from gateway.stream.reader import Reader
from gateway.stream.redrive import Job
from gateway.stream.schemas import ContractSchemas
from gateway.stream.state import StateTopic, UnreadableState, settled_offsets


@dataclass(frozen=True, slots=True)
class Found:
    filed: Filed
    letter: DeadLetter
    # The selected outputs that it missed, and that no redrive has settled.
    open_outputs: tuple[str, ...]

    @property
    def settled(self) -> bool:
        return bool(self.letter.outputs) and not self.open_outputs


class Queue:
    """The DLQ as it stands when this is made."""

    def __init__(self, cluster: Cluster, contract: Contract) -> None:
        self._cluster, self._contract = cluster, contract
        self.state = StateTopic(cluster, contract.name)
        topic = cluster.topic(contract.dead_letters)
        self.ends = cluster.end_offsets(topic.name, range(topic.partitions)) if topic else {}
        self.unreadable = 0

    def find(self, selection: Selection) -> Iterator[Found]:
        redrives = self.state.redrives() if self.state.exists() else []
        settled = {source: settled_offsets(redrives, source) for source in {each.source for each in redrives}}
        with closing(Reader(self._cluster, self._contract.dead_letters)) as reader:
            for filed in read_letters(self._cluster, reader, self.ends):
                if (letter := filed.letter) is None:
                    self.unreadable += 1
                elif (outputs := selected_outputs(letter, filed.written_ms, selection)) is not None:
                    done = settled.get(letter.topic, {})
                    still = (
                        topic
                        for topic in outputs
                        if letter.offset not in done.get((letter.partition, topic), ())
                    )
                    yield Found(filed, letter, tuple(still))

    def requests(self, selection: Selection) -> list[Redrive]:
        """Return a request for each source that has open dead letters: after a promotion there are two."""
        ends: dict[str, dict[int, dict[int, int]]] = {}
        for found in self.find(selection):
            if found.open_outputs:
                places = ends.setdefault(found.letter.topic, {}).setdefault(found.letter.partition, {})
                places[found.filed.partition] = self.ends[found.filed.partition]
        if ends and not self.state.exists():
            raise UnreadableState(f"{self.state.name} does not exist, so what was redriven cannot be told")
        return [
            Redrive(id=uuid4().hex, source=source, ends=each, selection=selection)
            for source, each in ends.items()
        ]


def summarize(found: Iterable[Found]) -> dict[str, Any]:
    """Group the open dead letters by cause. One with several violations counts under each."""
    causes: dict[tuple[str, str, str, tuple[str, ...]], dict[str, Any]] = {}
    totals = Counter(open=0, settled=0)
    for each in found:
        totals["settled" if each.settled else "open"] += 1
        for violation in () if each.settled else each.letter.violations:
            outputs = tuple(topic for topic in violation.outputs if topic in each.open_outputs)
            if outputs or not violation.outputs:
                example = f"{each.letter.partition}/{each.letter.offset}"
                cause = causes.setdefault(
                    (violation.stage, violation.rule, violation.field, outputs),
                    {**violation.summary(), "outputs": outputs, "count": 0, "example": example, "last_ms": 0},
                )
                cause["count"] += 1
                cause["last_ms"] = max(cause["last_ms"], each.filed.written_ms)
    return {**totals, "causes": sorted(causes.values(), key=lambda cause: -cause["count"])}


class Viewer:
    def __init__(self, cluster: Cluster, contract: Contract, registry: Registry, keys: Keys | None) -> None:
        self._cluster, self._contract, self._keys = cluster, contract, keys
        self._view = ProtectedView(contract, registry, keys)
        self._source = Reader(cluster, contract.source)

    def close(self) -> None:
        self._source.close()

    def show(self, found: Found, *, reveal: bool) -> dict[str, Any]:
        letter = found.letter
        shown = {
            "source": f"{letter.topic}/{letter.partition}/{letter.offset}",
            "timestamp": letter.timestamp,
            "missed": letter.outputs,
            "open": found.open_outputs,
            "violations": [violation.summary() for violation in letter.violations],
        }
        if self._contract.protects and self._keys is None:
            return shown | {"withheld": "it is sealed, and no secret is set"}
        try:
            original = original_of(letter, self._keys, self._cluster, self._source)
        except UnreadableDeadLetter as problem:
            return shown | {"withheld": str(problem)}
        # A sealed letter is from a contract that protected something, whatever today's does.
        clear = reveal or not (self._contract.protects or letter.payload == "sealed")
        return shown | (self._clear if clear else self._protected)(original, letter.timestamp)

    def _clear(self, original: Envelope, timestamp: int) -> dict[str, Any]:
        value, key, headers = original.value or b"", original.key, original.headers
        try:
            _, writer, payload, start = self._view.pipeline.sent(value, key, headers, timestamp)
            content = {"value": to_plain(compile_reader(writer)(payload, start), writer.type)}
        except (ValueFault, SchemaError):
            content = {"bytes": b64encode(value).decode()}
        return envelope_text(key, headers) | content

    def _protected(self, original: Envelope, timestamp: int) -> dict[str, Any]:
        if self._contract.protects and isinstance(shown := self._view.show(original, timestamp), dict):
            return shown
        return {"withheld": "its tagged values cannot be protected; --reveal shows it as it was sent"}


@dataclass(slots=True)
class Tally:
    """What redrives did, counted for each dead letter and output."""

    delivered: Counter[str] = field(default_factory=Counter)
    superseded: Counter[str] = field(default_factory=Counter)
    left: Counter[str] = field(default_factory=Counter)
    unfinished_partitions: int = 0

    def add(self, entry: Redriven) -> None:
        self.delivered += Counter({topic: len(offsets) for topic, offsets in entry.delivered.items()})
        self.superseded += Counter({topic: len(offsets) for topic, offsets in entry.superseded.items()})
        self.left += Counter(entry.left)


def await_redrives(state: StateTopic, requests: list[Redrive], patience_s: float) -> Tally:
    """Wait until the owners are done, or have shown no progress for `patience_s`."""
    wanted = {(request.id, partition) for request in requests for partition in request.ends}
    seen, deadline = 0, time.monotonic() + patience_s
    while True:
        entries = [x for x in (state.redrives() if wanted else ()) if (x.request, x.partition) in wanted]
        unfinished = wanted - {(each.request, each.partition) for each in entries if each.left is not None}
        if len(entries) > seen:
            seen, deadline = len(entries), time.monotonic() + patience_s
        if not unfinished or time.monotonic() > deadline:
            tally = Tally(unfinished_partitions=len(unfinished))
            for entry in entries:
                tally.add(entry)
            return tally
        time.sleep(0.1)


def rehearse_redrives(
    cluster: Cluster, contract: Contract, registry: Registry, keys: Keys | None, requests: list[Redrive]
) -> Tally:
    """Do what the owners would do if they ran this contract, and write nothing."""
    tally, stored = Tally(), stored_ledgers(cluster, contract)
    names = [contract.dead_letters, *(output.topic for output in contract.topics)]
    topics = {name: topic for name in names if (topic := cluster.topic(name))}
    for request in requests:
        flow = replace(contract, source=request.source)
        lanes = Lanes(flow, ContractSchemas(flow, registry, keys), keys)
        lanes.topics.update(topics)
        for partition in request.ends:
            ledger = stored[request.source][partition]
            names = [each.topic for each in flow.written_outputs if each.topic not in ledger.setup.holds]
            writable = {name: topics[name] for name in names if name in topics and name in ledger.cursors}
            with closing(Job(request, partition, flow, cluster, keys)) as job:
                entry = None
                while entry is None or entry.left is None:
                    job.fetch(ledger, topics)
                    try:
                        _, entry = job.apply(ledger, writable, lanes.transformer)
                    except Stalled as stalled:
                        raise stalled.__cause__ or stalled from None
                    tally.add(entry)
    return tally
