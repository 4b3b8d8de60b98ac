"""Commits outputs, dead letters, state and group offsets as one."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from gateway.cluster import Cluster, Topic, describe_error, error_of
from gateway.stream.batch import Batch
from gateway.stream.pace import Pace
from gateway.stream.state import StateWrite

TRANSACTION_TIMEOUT_S = 10
MAX_BATCH_BYTES = 512 * 1024
_DELIVERY_TIMEOUT_S = 5
_KEY_DECIDES = -1
# These records were only dropped because another one failed.
_PURGED = (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT)
_REBALANCED = (KafkaError.ILLEGAL_GENERATION, KafkaError.REBALANCE_IN_PROGRESS)


class Aborted(Exception):
    """Nothing was committed, and the producer can go on. `topics` gives the cause for each that failed."""

    def __init__(self, cause: str, topics: Mapping[str, str], *, rebalanced: bool) -> None:
        super().__init__(cause)
        self.topics = topics
        self.rebalanced = rebalanced


class Committer:
    """A KafkaException from it leaves the outcome unknown: only the state topic can tell."""

    def __init__(self, cluster: Cluster, transactional_id: str, batch_bytes: int, pace: Pace) -> None:
        self.batch_bytes = batch_bytes
        self._pace = pace
        self._failed: dict[str, str] = {}
        failed = self._failed

        def note_failure(error: KafkaError, message: Message) -> None:
            if error.code() not in _PURGED:
                failed[message.topic() or ""] = f"{error.name()}: {error.str()}"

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
                "retry.backoff.ms": 5,
                "topic.metadata.propagation.max.ms": 1000,
                "delivery.report.only.error": True,
                "on_delivery": note_failure,
            },
        )
        self._connect()

    def _connect(self) -> None:
        self._producer = self._new_producer()
        self._producer.init_transactions(TRANSACTION_TIMEOUT_S)

    def commit(
        self,
        batches: Sequence[Batch],
        state: Iterable[StateWrite],
        *,
        state_topic: str,
        dead_letters: Topic,
        keyed: Collection[str],
        offsets: list[TopicPartition],
        group: Any,
    ) -> None:
        producer = self._producer
        self._failed.clear()
        topic, began = "", time.monotonic()
        try:
            producer.begin_transaction()
            # Called by position, which is a good deal quicker than by keyword.
            produce: Callable[..., None] = producer.produce
            for batch in batches:
                for topic, writes in batch.writes.items():
                    partition = _KEY_DECIDES if topic in keyed else batch.partition
                    for key, timestamp, headers, value in writes:
                        produce(topic, value, key, partition, None, None, timestamp, headers)
                topic, partition = dead_letters.name, batch.partition % dead_letters.partitions
                for letter in batch.letters:
                    produce(topic, letter.value, letter.key, partition, headers=letter.headers)
            topic = state_topic
            for write in state:
                produce(topic, write.entry.model_dump_json(), write.key, write.partition)
            topic = ""
            # The group's coordinator refuses this from a worker that no longer owns the partitions.
            _retrying(partial(_abandoning, partial(producer.send_offsets_to_transaction, offsets, group)))
            _retrying(producer.commit_transaction)
        except KafkaException as exception:
            error = error_of(exception)
            if error.fatal() or not (topic or error.txn_requires_abort()):
                raise
            if topic and error.code() != KafkaError._STATE:
                self._failed[topic] = describe_error(exception)
            _retrying(producer.abort_transaction)
            failed, rebalanced = dict(self._failed), error.code() in _REBALANCED and not self._failed
            if not rebalanced:
                # A refused write leaves a gap in the producer's sequence numbers, which would fail
                # a later transaction once it had waited out its time.
                self.close()
                self._connect()
            raise Aborted(describe_error(exception), failed, rebalanced=rebalanced) from None
        finally:
            self._pace.note_commit(sum(batch.size for batch in batches), time.monotonic() - began)

    def close(self) -> None:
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
