"""A worker's place in its contract's consumer group.

This consumer never fetches: it only learns which partitions are ours. Records come through a
Reader, so a rebalance can only be seen between transactions, never in the middle of a batch.
"""

import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from gateway.cluster import Cluster, error_of
from gateway.stream.reader import HANGING_ADVICE, STALL_TIMEOUT_S

# A member that is alive and does not take part in a rebalance holds up all the others for this long.
_REBALANCE_TIMEOUT_S = 60
_JOIN_TIMEOUT_S = 30.0
_CLOSE_TIMEOUT_S = 10


def group_of(contract_name: str) -> str:
    return f"gateway.{contract_name}"


class Membership:
    def __init__(self, cluster: Cluster, contract_name: str, source: str) -> None:
        self._source, self._group = source, group_of(contract_name)
        # Each owned partition's tenure: one that is lost and won again must be loaded again.
        self.owned: dict[int, int] = {}
        self._tenures = count()
        # Partitions that the group has taken back, and the proof of the generation in which it did.
        self._leaving: list[TopicPartition] = []
        self._leaving_proof: Any = None
        self._joining_since: float | None = time.monotonic()
        self._consumer = cluster.consumer(
            {
                "group.id": self._group,
                "partition.assignment.strategy": "cooperative-sticky",
                "session.timeout.ms": 6000,
                "heartbeat.interval.ms": 500,
                "max.poll.interval.ms": _REBALANCE_TIMEOUT_S * 1000,
                # New source partitions are assigned when the group's leader learns of them.
                "topic.metadata.refresh.interval.ms": 5000,
            }
        )
        self._consumer.subscribe([source], on_assign=self._gain, on_revoke=self._give_up, on_lost=self._lose)

    def _gain(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._joining_since = None
        self._let_go_if_fenced(consumer)
        # Given the partitions, the client would start fetchers, whose brokers a rebalance must wait for.
        consumer.incremental_assign([])
        self.owned |= {each.partition: next(self._tenures) for each in partitions}

    def _give_up(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """No one else gets them before the next generation, which fences us, so they go on until then."""
        self._let_go_if_fenced(consumer)
        self._leaving += partitions
        self._leaving_proof = consumer.consumer_group_metadata()
        consumer.incremental_unassign([])

    def _lose(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._joining_since = time.monotonic()
        self._leaving += partitions
        self._let_go()
        consumer.incremental_unassign([])

    def _let_go_if_fenced(self, consumer: Consumer) -> None:
        if self._leaving and consumer.consumer_group_metadata() != self._leaving_proof:
            self._let_go()

    def _let_go(self) -> None:
        while self._leaving:
            self.owned.pop(self._leaving.pop().partition, None)

    def poll(self) -> Any:
        """Update `owned`, and return the proof of it that a transaction needs, or None if there is none."""
        # Taken first: the client rejoins by itself, and a later proof might not be for these partitions.
        proof = self._consumer.consumer_group_metadata()
        is_member = bool(self._consumer.memberid())
        before = dict(self.owned)
        while (event := self._consumer.poll(0)) is not None:
            if (error := event.error()) and (error.fatal() or error.code() in _DENIED):
                raise KafkaException(error)
        self._let_go_if_fenced(self._consumer)
        if self._joining_since and time.monotonic() - self._joining_since > _JOIN_TIMEOUT_S:
            # The client would wait in silence. A new one asks for the coordinator again.
            problem = f"the group {self._group} gave no assignment in {_JOIN_TIMEOUT_S:g} s"
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, problem))
        # A broker does not check a proof that names no member.
        return proof if is_member and self.owned == before else None

    def await_earlier_owner(self, partitions: Iterable[int]) -> None:
        """Return once no earlier owner's transaction can still commit: offsets are only given then."""
        wanted = [TopicPartition(self._source, partition) for partition in partitions]
        try:
            for answer in self._consumer.committed(wanted, STALL_TIMEOUT_S) if wanted else ():
                if answer.error:
                    raise KafkaException(answer.error)
        except KafkaException as exception:
            if (code := error_of(exception).code()) not in _UNSETTLED:
                raise
            problem = f"the offsets of the group {self._group} did not come; {HANGING_ADVICE}"
            raise KafkaException(KafkaError(code, problem)) from None

    def close(self) -> None:
        """The client's own call has no timeout. The group drops a member that fails to leave."""

        def leave() -> None:
            with suppress(KafkaException):
                self._consumer.close()

        closing = threading.Thread(target=leave, name="leave-group", daemon=True)
        closing.start()
        closing.join(_CLOSE_TIMEOUT_S)


_UNSETTLED = (KafkaError._TIMED_OUT, KafkaError.UNSTABLE_OFFSET_COMMIT)
_DENIED = (KafkaError.GROUP_AUTHORIZATION_FAILED, KafkaError.INVALID_SESSION_TIMEOUT)
