"""Commits outputs, dead letters, state and group offsets as one."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from gateway.cluster import Cluster, Topic, describe_error, error_of
from gateway.stream.batch import Batch
from gateway.stream.pace import Pace
from gateway.stream.state import StateWrite

TRANSACTION_TIMEOUT_S = 10
# Larger ones save no time, and take more memory while they fill.
MAX_BATCH_BYTES = 256 * 1024
_DELIVERY_TIMEOUT_S = 5
# A transaction that is still being filled after this long could time out before its commit.
_OVERDUE_S = TRANSACTION_TIMEOUT_S - 2
_KEY_DECIDES = -1
# These records were only dropped because another one failed.
_PURGED = (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT)
# A fenced producer raises the first, or the second if it has delivery reports to give too.
_FATAL = (KafkaException, SystemError)
_REBALANCED = (KafkaError.ILLEGAL_GENERATION, KafkaError.REBALANCE_IN_PROGRESS)


class Aborted(Exception):
    """Nothing was committed, and the producer can go on. `topics` gives the cause for each that failed."""

    def __init__(self, cause: str, topics: Mapping[str, str], *, rebalanced: bool) -> None:
        super().__init__(cause)
        self.topics = topics
        self.rebalanced = rebalanced


@dataclass(frozen=True, slots=True, kw_only=True)
class Destinations:
    state_topic: str
    dead_letters: Topic
    # The outputs in which a record's key picks its partition.
    keyed: Collection[str]


class Committer:
    """A KafkaException from it leaves the outcome unknown: only the state topic can tell."""

    def __init__(self, cluster: Cluster, transactional_id: str, batch_bytes: int, pace: Pace) -> None:
        self.batch_bytes = batch_bytes
        self._pace = pace
        self._opened_at: float | None = None
        self._failed: dict[str, str] = {}
        failed = self._failed

        def note_failure(error: KafkaError | None, message: Message) -> None:
            if error and error.code() not in _PURGED:
                failed[message.topic() or ""] = f"{error.name()}: {error.str()}"

        self._report = note_failure
        self._new_producer = partial(
            cluster.producer,
            {
                "transactional.id": transactional_id,
                "transaction.timeout.ms": TRANSACTION_TIMEOUT_S * 1000,
                "message.timeout.ms": _DELIVERY_TIMEOUT_S * 1000,
                "compression.type": "lz4",
                # The commit's flush sends at once, so lingering only makes batches fuller.
                "linger.ms": 100,
                "batch.size": batch_bytes,
                "message.max.bytes": 1_000_000_000,
                "queue.buffering.max.messages": 0,
                "partitioner": "murmur2_random",
                # A transaction is refused until the last one's markers are written, and retried after this.
                "retry.backoff.ms": 1,
                "topic.metadata.propagation.max.ms": 1000,
                "delivery.report.only.error": True,
            },
        )
        self._connect()

    @property
    def is_open(self) -> bool:
        return self._opened_at is not None

    def _connect(self) -> None:
        self._producer = self._new_producer()
        self._producer.init_transactions(TRANSACTION_TIMEOUT_S)

    def _reconnect(self) -> None:
        self._abandon()
        self._connect()

    def send(self, batches: Iterable[Batch], to: Destinations) -> None:
        """Move what the batches hold into the transaction, which begins if need be."""
        if self._opened_at is not None and time.monotonic() - self._opened_at > _OVERDUE_S:
            # The broker would refuse its writes, as if the outputs were at fault, or fence the producer.
            self._pace.send_late()
            self._reconnect()
            raise Aborted(f"the transaction took over {_OVERDUE_S} s to fill", {}, rebalanced=False)
        # Called by position, which is a good deal quicker than by keyword.
        produce: Callable[..., None] = self._producer.produce
        topic, report = "", self._report
        try:
            if not self.is_open:
                self._failed.clear()
                self._producer.begin_transaction()
                self._opened_at = time.monotonic()
            for batch in batches:
                for topic, writes in batch.writes.items():
                    partition = _KEY_DECIDES if topic in to.keyed else batch.partition
                    # A report is costly, and only names the topic: any failure stops the commit. Records
                    # of one partition mostly fail together, and after a failure each one is reported.
                    later = None if partition >= 0 and self._pace.sends_early else report
                    this: object = report
                    for key, timestamp, headers, value in writes:
                        produce(topic, value, key, partition, this, None, timestamp, headers)
                        this = later
                topic, partition = to.dead_letters.name, batch.partition % to.dead_letters.partitions
                for letter in batch.letters:
                    produce(topic, letter.value, letter.key, partition, report, None, 0, letter.headers)
                batch.writes, batch.letters = {}, []
            topic = ""
            # Frees the records that have been delivered.
            self._producer.poll(0)
        except KafkaException as exception:
            raise self._aborted(exception, topic) from None

    def commit(
        self,
        batches: Sequence[Batch],
        state: Iterable[StateWrite],
        to: Destinations,
        *,
        offsets: list[TopicPartition],
        group: Any,
    ) -> None:
        """`batches` are all of the transaction's, also those that were sent."""
        began = time.monotonic()
        try:
            self.send(batches, to)
            self._end(state, to.state_topic, offsets, group)
        finally:
            self._opened_at = None
            self._pace.note_commit(sum(batch.size for batch in batches), time.monotonic() - began)

    def _end(
        self, state: Iterable[StateWrite], topic: str, offsets: list[TopicPartition], group: Any
    ) -> None:
        producer = self._producer
        try:
            for write in state:
                producer.produce(
                    topic, write.entry.model_dump_json(), write.key, write.partition, self._report
                )
            topic = ""
            # The group's coordinator refuses this from a worker that no longer owns the partitions.
            _retrying(partial(_abandoning, partial(producer.send_offsets_to_transaction, offsets, group)))
            _retrying(producer.commit_transaction)
        except KafkaException as exception:
            raise self._aborted(exception, topic) from None

    def _aborted(self, exception: KafkaException, topic: str) -> Exception:
        """Abort if the failure allows it, and return what to raise. `topic` was being written, if any was."""
        error, self._opened_at = error_of(exception), None
        rebalanced = error.code() in _REBALANCED
        if not rebalanced:
            self._pace.send_late()
        if error.fatal() or not (topic or error.txn_requires_abort()):
            return exception
        if topic and error.code() != KafkaError._STATE:
            self._failed[topic] = describe_error(exception)
        _retrying(self._producer.abort_transaction)
        failed, rebalanced = dict(self._failed), rebalanced and not self._failed
        if not rebalanced:
            # A refused write leaves a gap in the producer's sequence numbers, which would fail
            # a later transaction once it had waited out its time.
            self._reconnect()
        return Aborted(describe_error(exception), failed, rebalanced=rebalanced)

    def close(self) -> None:
        self._abandon()
        # Its threads and connections would last until a full garbage collection, which is rare.
        del self._producer

    def _abandon(self) -> None:
        if self.is_open:
            self._opened_at = None
            # Readers of the outputs would wait for it to time out.
            with suppress(*_FATAL):
                self._producer.abort_transaction(1)
        with suppress(*_FATAL):
            self._producer.purge()
            self._producer.flush(1)


def end_earlier_transaction(cluster: Cluster, transactional_id: str) -> None:
    """Abort what this ID left open. That only saves time: it would time out by itself."""
    with suppress(KafkaException):
        settings = {"transactional.id": transactional_id, "retry.backoff.ms": 5}
        cluster.producer(settings).init_transactions(2)


def _retrying(call: Callable[[float], None]) -> None:
    deadline = time.monotonic() + TRANSACTION_TIMEOUT_S
    while True:
        try:
            return call(max(deadline - time.monotonic(), 0.1))
        except KafkaException as exception:
            if not error_of(exception).retriable() or time.monotonic() > deadline:
                raise


def _abandoning(call: Callable[[float], None], timeout_s: float) -> None:
    """librdkafka ignores this call's timeout, and can wait for ever once a coordinator has restarted."""
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            call(timeout_s)
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="send-offsets", daemon=True).start()
    try:
        outcome.result(timeout_s + 1)
    except TimeoutError:
        raise KafkaException(
            KafkaError(KafkaError._TIMED_OUT, "the group's coordinator did not answer")
        ) from None
