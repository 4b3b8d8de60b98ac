"""Reads the source for each partition's live and catch-up lanes, and fills batches."""

import random
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import structlog
from confluent_kafka import KafkaException

from gateway.cluster import Topic
from gateway.contract.model import Contract
from gateway.logs import describe_exception
from gateway.pipeline.keys import Keys
from gateway.pipeline.outcome import Violation
from gateway.pipeline.pipeline import Pipeline
from gateway.registry.interface import RegistryUnavailable
from gateway.stream.batch import Batch, Stalled, Transformer
from gateway.stream.cursors import Lane
from gateway.stream.pace import LONGEST_TURN_S, MAX_CHUNK, Budget
from gateway.stream.reader import Reader, Run, clip
from gateway.stream.schemas import ContractSchemas, Postponed

_STALL_RETRY_S = 1.0

log = structlog.get_logger()


@dataclass(slots=True)
class Stretch:
    """How far one lane of one partition got in this transaction, and what it will write."""

    lane: Lane
    batch: Batch
    end: int
    # A time before which every source record is now read, where that is known.
    current_ms: int = 0
    # Whether it ended at a record whose schema could not be looked up with the transaction open.
    postponed: bool = False
    # For each run, one record's timestamp and how many records it stands for.
    samples: list[tuple[int, int]] = field(default_factory=list)
    shadow: Counter[tuple[str, str]] = field(default_factory=Counter)
    shadow_violations: Counter[Violation] = field(default_factory=Counter)

    def sample(self, records: list[Any]) -> None:
        if records:
            self.samples.append((random.choice(records).timestamp()[1], len(records)))


@dataclass(slots=True)
class Turn:
    """What one reader gave to a transaction."""

    stretches: list[Stretch] = field(default_factory=list)
    records: int = 0
    # Why reading ended early. What was read before it stands, and may have been sent.
    failure: KafkaException | None = None

    @property
    def batches(self) -> list[Batch]:
        return [each.batch for each in self.stretches]


class Lanes:
    def __init__(self, contract: Contract, schemas: ContractSchemas, keys: Keys | None) -> None:
        self._contract = contract
        self._schemas = schemas
        self._keys = keys
        self._outputs = {output.topic: output for output in contract.outputs}
        self._transformers: dict[tuple[str, ...], Transformer] = {}
        self._shadow: Pipeline | None = None
        self._retry_at: dict[tuple[int, bool], float] = {}
        self.topics: dict[str, Topic] = {}
        self.stalls: dict[int, str] = {}

    def transformer(self, outputs: tuple[str, ...]) -> Transformer:
        if outputs not in self._transformers:
            pipeline = self._schemas.pipeline([self._outputs[topic] for topic in outputs])
            self._transformers[outputs] = Transformer(pipeline, self.topics, self._keys)
        return self._transformers[outputs]

    def fill(
        self,
        reader: Reader,
        lanes: Mapping[int, Lane],
        budget: Budget,
        send: Callable[[Iterable[Batch]], None] | None,
    ) -> Turn:
        """With a backlog, batches go to `send` as they fill, and the turn must then be committed."""
        now = time.monotonic()
        open_ = {p: lane for p, lane in lanes.items() if self._retry_at.get((p, lane.live), 0) <= now}
        turn, stretches, unsent = Turn(), dict[int, Stretch](), dict[int, Batch]()
        runs = _read(turn, reader, budget.wait_s, budget.chunk, {p: lane.start for p, lane in open_.items()})
        # By the wall clock, a busy machine would get small transactions, which cost it the most.
        began, size, send_at = time.thread_time(), 0, MAX_CHUNK
        end_by = time.monotonic() + LONGEST_TURN_S
        while runs:
            for run in runs:
                if lane := open_.get(partition := run.partition):
                    if not (stretch := stretches.get(partition)):
                        stretch = stretches[partition] = Stretch(lane, Batch(partition), lane.start)
                        turn.stretches.append(stretch)
                    unsent[partition], size = stretch.batch, size - stretch.batch.size
                    if not self._extend(stretch, clip(run, lane.until)) or stretch.end == lane.until:
                        del open_[partition]
                    turn.records, size = turn.records + len(run.records), size + stretch.batch.size
            if budget.is_spent(turn.records, size, time.thread_time() - began) or time.monotonic() > end_by:
                break
            # Without a write, a cursor may not have moved, and nothing would commit the transaction.
            if send and turn.records >= send_at and any(each.has_writes for each in unsent.values()):
                send(unsent.values())
                unsent, send_at = {}, turn.records + MAX_CHUNK
            runs = _read(turn, reader, 0, budget.chunk)
        return turn

    def _extend(self, stretch: Stretch, run: Run) -> bool:
        """Return whether the whole run was processed."""
        lane, now_ms = stretch.lane, time.time_ns() // 10**6
        try:
            if run.records and (lane.outputs or self._contract.monitors_source):
                self.transformer(lane.outputs).transform(run.records, stretch.batch)
        except Stalled as stalled:
            stretch.end = stalled.offset
            stretch.sample(clip(run, stalled.offset).records)
            stretch.postponed = isinstance(stalled.__cause__, Postponed)
            if not stretch.postponed:
                self._stall(run.partition, lane, stalled.offset, stalled.__cause__ or stalled)
            return False
        except RegistryUnavailable as error:
            self._stall(run.partition, lane, stretch.end, error)
            return False
        if lane.live and self._contract.shadow_outputs:
            self._watch(stretch, run.records)
        stretch.end = run.end
        stretch.sample(run.records)
        if run.at_end_of_log or run.records:
            stretch.current_ms = now_ms if run.at_end_of_log else min(run.records[-1].timestamp()[1], now_ms)
        if run.partition in self.stalls and self._retry_at.pop((run.partition, lane.live), 0):
            del self.stalls[run.partition]
            log.info("partition_resumed", contract=self._contract.name, partition=run.partition)
        return True

    def _stall(self, partition: int, lane: Lane, offset: int, error: BaseException) -> None:
        """An outage, or a bug of ours, is not the record's fault: it waits, and nothing is skipped."""
        outage = isinstance(error, RegistryUnavailable)
        cause = (
            f"the registry is unavailable: {error}" if outage else f"internal error: {type(error).__name__}"
        )
        if self.stalls.get(partition) != cause:
            details = {} if outage else describe_exception(error)
            log.error(
                "partition_stalled",
                contract=self._contract.name,
                partition=partition,
                offset=offset,
                cause=cause,
                **details,
            )
        self.stalls[partition] = cause
        self._retry_at[partition, lane.live] = time.monotonic() + _STALL_RETRY_S

    def _watch(self, stretch: Stretch, records: list[Any]) -> None:
        """Count what shadow outputs would get. Nothing that goes wrong here may touch the live ones."""
        outputs = self._contract.shadow_outputs
        for record in records:
            try:
                self._shadow = self._shadow or self._schemas.pipeline(outputs)
                if (value := record.value()) is None:
                    continue
                found, *values = self._shadow.process(
                    value, record.key(), record.headers(), record.timestamp()[1]
                )
            except Exception as error:
                unchecked = (
                    len(records) - records.index(record) if isinstance(error, RegistryUnavailable) else 1
                )
                stretch.shadow.update({(output.topic, "unchecked"): unchecked for output in outputs})
                if unchecked > 1:
                    break
                continue
            stretch.shadow_violations.update(found)
            for output, each in zip(outputs, values, strict=True):
                stretch.shadow[output.topic, "failed" if each is None else "passed"] += 1
        if self._shadow:
            self._shadow.forget_unknown_schemas()


def _read(
    turn: Turn, reader: Reader, wait_s: float, most: int, starts: Mapping[int, int] | None = None
) -> list[Run]:
    try:
        if starts is not None:
            reader.aim(starts)
        return reader.read(wait_s, most)
    except KafkaException as exception:
        turn.failure = exception
        return []
