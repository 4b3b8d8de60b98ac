"""The transactional loop, for as long as its clients can be trusted."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import structlog
from confluent_kafka import KafkaException, TopicPartition

from gateway.cluster import Cluster, describe_error
from gateway.contract.model import Contract
from gateway.pipeline.keys import Keys
from gateway.registry.interface import Registry, RegistryUnavailable
from gateway.stream.admission import admit
from gateway.stream.batch import Batch, Stalled
from gateway.stream.brake import Brake
from gateway.stream.cursors import UNBOUNDED, Lane, advance, lanes_of
from gateway.stream.errands import Errands
from gateway.stream.lanes import Lanes, Stretch, Turn
from gateway.stream.ledger import RETRIED_CODES, Hold, Ledger
from gateway.stream.membership import Membership
from gateway.stream.pace import Budget, Pace, memory_share
from gateway.stream.reader import Reader
from gateway.stream.redrive import Job
from gateway.stream.retries import Retries
from gateway.stream.schemas import ContractSchemas
from gateway.stream.state import StateWrite, ledger_writes, redrive_write
from gateway.stream.status import Status
from gateway.stream.survey import Survey, Surveyor
from gateway.stream.transaction import MAX_BATCH_BYTES, Aborted, Committer, Destinations

_SURVEY_EVERY_S = 2.0
_IDLE_WAIT_S = 0.1
_UNASSIGNED_WAIT_S = 0.025
# Less than it takes to delete a topic, make it again and have a client find it.
_IDENTIFY_EVERY_S = 0.05
_LIVE_LATELY_S = 1.0

_LanePair = tuple[Lane | None, Lane | None]

log = structlog.get_logger()


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    cluster: Cluster
    registry: Registry
    keys: Keys | None
    # Stable across restarts and unique among workers, so that a restart ends its own open transaction.
    worker_id: str
    # Records a second for each contract, or None for no cap.
    backfill_rate: float | None = None
    # How many contracts divide the process's memory.
    count_contracts: Callable[[], int] = lambda: 1


class Restart(Exception):
    """The session's clients must be made again."""


class Session:
    """Memory holds only what is committed. After any doubt, a new session reads the state topic again."""

    def __init__(
        self, contract: Contract, settings: Settings, status: Status, pace: Pace, resources: ExitStack
    ) -> None:
        self._contract = contract
        self._settings = settings
        self._status = status
        self._pace = pace
        pace.share = memory_share(settings.count_contracts())
        self._resources = resources
        self._log = log.bind(contract=contract.name)
        schemas = ContractSchemas(
            contract, settings.registry, settings.keys, lambda: not self._committer.is_open
        )
        self._surveyor = Surveyor(contract, settings.cluster, schemas, settings.keys)
        self._lanes = Lanes(contract, schemas, settings.keys)
        self._brake = Brake(contract.halt_above)
        self._keyed = {output.topic for output in contract.outputs if output.version.partition_by == "key"}
        self._survey = self._surveyor.survey({}, ())
        self._pending: tuple[Future[Survey], dict[int, int]] | None = None
        self._survey_at = 0.0
        self._ledgers: dict[int, Ledger] = {}
        self._tenures: dict[int, int] = {}
        self._known_lanes: dict[int, tuple[Ledger, object, _LanePair]] = {}
        self._retries, self._on_trial = Retries(), set[str]()
        self._shapes: dict[str, tuple[str, int]] = {}
        self._live_at, self._live_records = 0.0, 0
        self._identified_at = 0.0
        self._allowance, self._allowance_at = 0.0, time.monotonic()
        self.wrote_state = False
        status.promoted_from = self._surveyor.former_source

    def connect(self, transactional_id: str, join: Callable[[], Membership]) -> None:
        cluster, contract, enter = self._settings.cluster, self._contract, self._resources.enter_context
        self._committer = enter(
            closing(Committer(cluster, transactional_id, self._batch_bytes(), self._pace))
        )
        self._membership = join()
        self._live = self._reader()
        self._pool = enter(ThreadPoolExecutor(1, f"survey-{contract.name}"))
        make_job = partial(Job, contract=contract, cluster=cluster, keys=self._settings.keys)
        self._errands = enter(closing(Errands(make_job)))
        self._check_clients_fit(self._survey)

    @cached_property
    def _catch_up(self) -> Reader:
        return self._reader()

    def _reader(self) -> Reader:
        reader = Reader(self._settings.cluster, self._contract.source, self._pace.share)
        return self._resources.enter_context(closing(reader))

    def _batch_bytes(self) -> int:
        return min(MAX_BATCH_BYTES, *(topic.max_record_bytes for topic in self._survey.topics.values()))

    def step(self) -> None:
        """Run at most one transaction."""
        proof = self._membership.poll()
        owned = self._membership.owned
        for partition in [p for p in self._ledgers if owned.get(p) != self._tenures[p]]:
            del self._ledgers[partition]
            self._lanes.stalls.pop(partition, None)
        if proof is None:
            time.sleep(0.01)
            return
        try:
            self._review(proof)
            self._move(proof)
            self._redrive(proof)
        except Aborted as aborted:
            self._recover(aborted)
        self._status.ledgers, self._status.stalls = dict(self._ledgers), dict(self._lanes.stalls)

    def _review(self, proof: Any) -> None:
        """Start a survey when one is due, and act on one that has ended."""
        owned = self._membership.owned
        if self._pending is None:
            wanted = owned.keys() - self._ledgers.keys()
            if wanted or time.monotonic() >= self._survey_at:
                self._pending = self._pool.submit(self._gather, dict(self._ledgers), wanted), dict(owned)
            return
        future, tenures = self._pending
        if not wait([future], 0 if self._ledgers else _IDLE_WAIT_S).done:
            return
        self._pending, self._survey_at = None, time.monotonic() + _SURVEY_EVERY_S
        self._survey = survey = self._with_failures(future.result())
        self._lanes.topics.update(survey.topics)
        self._check_clients_fit(survey)
        for topic in survey.kept_for.keys() - self._status.kept_for.keys():
            self._log.warning("output_still_needed", output=topic, groups=survey.kept_for[topic])
        self._status.source_ends, self._status.kept_for = survey.facts.source.stable_end, survey.kept_for
        self._status.note_complete(survey.facts.now_ms)
        surveyed = {p: ledger for p, ledger in survey.ledgers.items() if owned.get(p) == tenures[p]}
        stored = surveyed | self._ledgers
        self._retries.inherit(ledger for p, ledger in surveyed.items() if p not in self._ledgers)
        known = {p: stored[p] for p in surveyed}
        facts = replace(survey.facts, on_trial=self._retries.on_trial(known, survey.facts.source.stable_end))
        admitted = {p: admit(p, stored[p], facts, ledger) for p, ledger in surveyed.items()}
        # Cursors are committed before any record, so an output with records always has one.
        self._commit(stored, admitted, [], proof)
        self._on_trial = {name for name in facts.on_trial if not isinstance(facts.outputs.get(name), Hold)}
        if tenures != self._tenures:
            # Until a new owner has seen the source be quiet, it takes it for busy.
            self._live_at = time.monotonic()
        self._tenures = tenures

    def _check_clients_fit(self, survey: Survey) -> None:
        """Clients keep what they learned about a topic for minutes."""
        if self._batch_bytes() < self._committer.batch_bytes:
            raise Restart("a topic's size limit was lowered")
        for topic in (survey.facts.source.topic, *survey.topics.values()):
            if self._shapes.setdefault(topic.name, (topic.id, topic.partitions)) != (
                topic.id,
                topic.partitions,
            ):
                raise Restart(f"{topic.name} gained partitions, or was made again")

    def _gather(self, known: Mapping[int, Ledger], wanted: set[int]) -> Survey:
        self._membership.await_earlier_owner(wanted)
        return self._surveyor.survey(known, wanted)

    def _with_failures(self, survey: Survey) -> Survey:
        resting = self._retries.resting()
        outputs = {topic: resting.get(topic, facts) for topic, facts in survey.facts.outputs.items()}
        return replace(survey, facts=replace(survey.facts, outputs=outputs))

    def _writable(self, ledger: Ledger) -> list[str]:
        holds = ledger.setup.holds
        held = {name for name in holds if name not in self._on_trial or holds[name].code not in RETRIED_CODES}
        return [
            topic
            for topic, facts in self._survey.facts.outputs.items()
            if topic in ledger.cursors and topic not in held and not isinstance(facts, Hold)
        ]

    def _lanes_of(self, ledgers: Mapping[int, Ledger], *, live: bool) -> dict[int, Lane]:
        found = ((p, self._lane_pair(p, ledger)[0 if live else 1]) for p, ledger in ledgers.items())
        return {partition: lane for partition, lane in found if lane}

    def _lane_pair(self, partition: int, ledger: Ledger) -> _LanePair:
        """It is remembered, or an idle loop over many partitions would spend its time here."""
        known = self._known_lanes.get(partition)
        if known and known[0] is ledger and known[1] is self._survey.facts.outputs:
            return known[2]
        position = ledger.progress.position if ledger.progress else 0
        ends = {topic: each.backfill_end for topic, each in ledger.setup.outputs.items()}
        capped = ends if self._settings.backfill_rate else {}
        pair: _LanePair = Lane(outputs=(), start=position, until=UNBOUNDED, live=True), None
        if self._survey.facts.outputs:
            pair = lanes_of(position, ledger.cursors, self._writable(ledger), capped)
        self._known_lanes[partition] = ledger, self._survey.facts.outputs, pair
        return pair

    def _move(self, proof: Any) -> None:
        if not self._ledgers:
            # Partitions that come are paused until they are loaded, so look for them often.
            time.sleep(0 if self._pending else _UNASSIGNED_WAIT_S)
            self._live.aim({})
            return
        # The catch-up goes first, so that a live record waits for one of its turns at most.
        behind = bool(self._lanes_of(self._ledgers, live=False)) and self._catch_up_allowance() >= 1
        caught = self._catch_up_turn() if behind else Turn()
        moved = self._advanced(self._ledgers, caught.stretches)
        if behind and not self._lanes_of(moved, live=False):
            self._catch_up.aim({})
        budget = self._pace.live(0 if behind else 0.005 if self._errands.busy else _IDLE_WAIT_S)
        live = self._fill(self._live, self._lanes_of(moved, live=True), budget, caught.batches)
        self._live_records = live.records
        if live.records:
            self._live_at = time.monotonic()
        batches = caught.batches + live.batches
        if halts := self._brake.halts(batches):
            self._rest("halted", halts)
            return
        self._commit(self._ledgers, self._advanced(moved, live.stretches), batches, proof)
        for stretch in caught.stretches + live.stretches:
            self._status.count(stretch, self._contract.dead_letters)
            if self._retries.end_for(stretch.batch):
                self._survey_at = 0
        if caught.failure or live.failure:
            time.sleep(_IDLE_WAIT_S)

    def _catch_up_turn(self) -> Turn:
        lately = time.monotonic() - self._live_at < _LIVE_LATELY_S
        budget = self._pace.catch_up(self._allowance, live_records=self._live_records if lately else None)
        caught = self._fill(self._catch_up, self._lanes_of(self._ledgers, live=False), budget, [])
        self._allowance -= caught.records
        return caught

    def _redrive(self, proof: Any) -> None:
        topics = self._survey.topics
        job = self._errands.ready(self._survey.redrives, self._ledgers, self._tenures, topics)
        if job is None:
            return
        ledger = self._ledgers[job.partition]
        try:
            writable = {topic: topics[topic] for topic in self._writable(ledger)}
            batch, entry = job.apply(ledger, writable, self._lanes.transformer)
        except (Stalled, RegistryUnavailable, KafkaException) as error:
            self._errands.drop(error)
            return
        try:
            self._commit(self._ledgers, self._ledgers, [batch], proof, [redrive_write(entry)])
        except Aborted as aborted:
            self._errands.drop(aborted)
            raise
        self._status.written.update(batch.written)
        self._errands.go_on(ledger, topics, finished=entry.left is not None)

    def _fill(self, reader: Reader, lanes: Mapping[int, Lane], budget: Budget, earlier: list[Batch]) -> Turn:
        def send(batches: Iterable[Batch]) -> None:
            # An output that has just caught up has records in both, which must keep their order.
            self._committer.send([*earlier, *batches], self._destinations())
            earlier.clear()

        # A halt is decided on a whole transaction, and a shadow's look-ups cannot be postponed.
        whole = self._contract.halt_above is not None or self._contract.shadow_outputs
        began = time.monotonic()
        turn = self._lanes.fill(reader, lanes, budget, send if self._pace.sends_early and not whole else None)
        self._pace.note_turn(time.monotonic() - began)
        if any(stretch.postponed for stretch in turn.stretches):
            self._pace.send_late()
        if turn.failure:
            # Retention or a deleted topic: the next survey finds which outputs that holds.
            self._log.warning("read_failed", cause=describe_error(turn.failure))
            self._survey_at = 0
        return turn

    def _destinations(self) -> Destinations:
        dead_letters = self._survey.topics[self._contract.dead_letters]
        return Destinations(
            state_topic=self._surveyor.state.name, dead_letters=dead_letters, keyed=self._keyed
        )

    def _catch_up_allowance(self) -> float:
        rate, now = self._settings.backfill_rate, time.monotonic()
        earned = self._allowance + (now - self._allowance_at) * rate if rate else math.inf
        self._allowance, self._allowance_at = min(earned, max(rate / 5, 1) if rate else math.inf), now
        return self._allowance

    def _advanced(self, ledgers: Mapping[int, Ledger], stretches: Sequence[Stretch]) -> dict[int, Ledger]:
        moved = dict(ledgers)
        for stretch in stretches:
            ledger = moved[stretch.batch.partition]
            progress = ledger.progress
            if progress is None or stretch.end == stretch.lane.start:
                continue
            position, cursors = advance(progress.position, progress.cursors, stretch.lane, stretch.end)
            current_ms = progress.current_ms | {
                topic: max(progress.current_ms.get(topic, 0), stretch.current_ms)
                for topic in stretch.lane.outputs
            }
            changes = {"position": position, "cursors": cursors, "current_ms": current_ms}
            moved[stretch.batch.partition] = ledger.model_copy(
                update={"progress": progress.model_copy(update=changes)}
            )
        return moved

    def _commit(
        self,
        old: Mapping[int, Ledger],
        new: Mapping[int, Ledger],
        batches: Sequence[Batch],
        proof: Any,
        extra: Sequence[StateWrite] = (),
    ) -> None:
        source, state, offsets = self._contract.source, list(extra), []
        touched = {batch.partition for batch in batches} if extra else set()
        for partition, ledger in new.items():
            writes = (
                []
                if ledger is old[partition]
                else list(ledger_writes(source, partition, old[partition], ledger))
            )
            if ledger.progress and (writes or partition in touched):
                state += writes
                offsets.append(TopicPartition(source, partition, ledger.progress.position))
        if batches and offsets:
            self._check_identities(batches)
        if offsets:
            began = time.monotonic()
            self._committer.commit(
                batches,
                state,
                self._destinations(),
                offsets=offsets,
                group=proof,
            )
            self._status.commits.add(time.monotonic() - began)
            self.wrote_state, self._status.problem = True, None
        if self._committer.is_open:
            raise AssertionError("records were sent that no cursor accounts for")
        for partition, ledger in new.items():
            if ledger.setup is not old[partition].setup:
                known = self._ledgers[partition].setup.holds if partition in self._ledgers else {}
                self._log_holds(partition, known, ledger.setup.holds)
        self._ledgers |= new

    def _check_identities(self, batches: Sequence[Batch]) -> None:
        """Clients go on by name when a topic is made again, at offsets that now mean other records."""
        if time.monotonic() - self._identified_at > _IDENTIFY_EVERY_S:
            written = {topic for batch in batches for topic in batch.written}
            topics = [self._survey.facts.source.topic, *(self._survey.topics[name] for name in written)]
            if not self._settings.cluster.still_exist(topics):
                raise Restart("a topic was deleted, or can no longer be seen")
            self._identified_at = time.monotonic()

    def _log_holds(self, partition: int, old: Mapping[str, Hold], new: Mapping[str, Hold]) -> None:
        for topic in old.keys() - new.keys():
            self._log.info("output_resumed", output=topic, partition=partition)
        for topic, hold in new.items():
            if topic not in old or old[topic].code != hold.code:
                fix = f"gateway migrate resume --output {topic} --from {'|'.join(hold.choices)}"
                advice = {"fix": fix} if hold.choices else {}
                self._log.error(
                    "output_held",
                    output=topic,
                    partition=partition,
                    code=hold.code,
                    cause=hold.message,
                    **advice,
                )

    def _recover(self, aborted: Aborted) -> None:
        """Nothing needs rewinding: the readers are aimed at the committed cursors before each read."""
        self._status.aborted += 1
        if aborted.rebalanced:
            # Any worker's coming or going does this, and the next try has the group's new generation.
            self._log.debug("transaction_overtaken")
            time.sleep(0.01)
            return
        self._log.warning("transaction_aborted", cause=str(aborted), topics=aborted.topics)
        self._survey_at = 0
        outputs = aborted.topics.keys() & self._survey.facts.outputs.keys()
        if not outputs or self._surveyor.state.name in aborted.topics:
            self._status.problem = f"transactions fail: {aborted}"
            time.sleep(_IDLE_WAIT_S)
            return
        self._rest("unwritable", {topic: aborted.topics[topic] for topic in outputs})

    def _rest(self, code: str, causes: Mapping[str, str]) -> None:
        self._retries.rest(code, causes)
        self._survey, self._survey_at = self._with_failures(self._survey), 0
