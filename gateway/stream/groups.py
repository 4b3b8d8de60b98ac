"""The consumer groups that read a contract's topics."""

from collections.abc import Collection, Mapping
from concurrent.futures import wait
from contextlib import closing
from dataclasses import dataclass
from uuid import uuid4

from confluent_kafka import (
    ConsumerGroupState,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    TopicPartition,
)

from gateway.cluster import REQUEST_TIMEOUT_S, Cluster, error_of
from gateway.contract.model import Contract
from gateway.stream.membership import group_of
from gateway.stream.reader import Reader

# A cutover leaves this, and the new topic's name, as the metadata of the offsets that the group left.
# The group's next commit there, if it comes back, overwrites it.
MOVED_TO = "gateway: moved to "
_HAS_MEMBERS = (KafkaError.UNKNOWN_MEMBER_ID, KafkaError.REBALANCE_IN_PROGRESS, KafkaError.STALE_MEMBER_EPOCH)


class GroupRunning(Exception):
    """Kafka lets only its members set the offsets of a group that has any."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Reading:
    """One group's use of one topic."""

    group: str
    topic: str
    # Whether the group has members, and whether one of them holds a partition of this topic.
    running: bool
    assigned: bool
    # While a running group rebalances, Kafka does not say which topics its members want.
    rebalancing: bool
    offsets: Mapping[int, int]
    moved_to: str | None


def readings(
    cluster: Cluster, topics: Collection[str], groups: Collection[str] | None = None, *, stable: bool = False
) -> list[Reading]:
    """Return how `groups`, or all groups, use the topics. Raises KafkaException rather than miss one.

    With `stable`, offsets in an open transaction raise it too.
    """
    admin = cluster.new_admin()
    if groups is None:
        _require_sight_of_all(cluster)
        listed = cluster.result(admin.list_consumer_groups(request_timeout=REQUEST_TIMEOUT_S))
        if listed.errors:
            raise KafkaException(listed.errors[0])
        groups = [group.group_id for group in listed.valid]
    if not groups:
        return []
    described = admin.describe_consumer_groups(list(groups), request_timeout=REQUEST_TIMEOUT_S)
    committed = {
        group: admin.list_consumer_group_offsets(
            [ConsumerGroupTopicPartitions(group)], require_stable=stable, request_timeout=REQUEST_TIMEOUT_S
        )[group]
        for group in groups
    }
    # The client must outlive its requests, even if the first one fails.
    wait([*described.values(), *committed.values()])
    found = []
    for group in sorted(groups):
        try:
            description = cluster.result(described[group])
            positions = cluster.result(committed[group]).topic_partitions
        except KafkaException as exception:
            if exception.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND:
                continue
            raise
        for position in positions:
            if position.error and position.topic in topics:
                raise KafkaException(position.error)
        members = description.members
        assigned = {
            each.topic
            for member in members
            for assignment in filter(None, (member.assignment, member.target_assignment))
            for each in assignment.topic_partitions
        }
        for topic in topics:
            own = [each for each in positions if each.topic == topic and each.offset >= 0]
            notes = {each.metadata or "" for each in own}
            note = notes.pop() if len(notes) == 1 else ""
            if own or topic in assigned:
                found.append(
                    Reading(
                        group=group,
                        topic=topic,
                        running=bool(members),
                        assigned=topic in assigned,
                        rebalancing=bool(members) and description.state != ConsumerGroupState.STABLE,
                        offsets={each.partition: each.offset for each in own},
                        moved_to=note.removeprefix(MOVED_TO) if note.startswith(MOVED_TO) else None,
                    )
                )
    return found


def set_offsets(cluster: Cluster, group: str, offsets: list[TopicPartition]) -> None:
    """In one request. Raises GroupRunning."""
    request = [ConsumerGroupTopicPartitions(group, offsets)]
    try:
        answer = cluster.admin.alter_consumer_group_offsets(request, request_timeout=REQUEST_TIMEOUT_S)[group]
        for each in cluster.result(answer).topic_partitions:
            if each.error:
                raise KafkaException(each.error)
    except KafkaException as exception:
        if error_of(exception).code() in _HAS_MEMBERS:
            raise GroupRunning(group) from None
        raise


def has_unread(cluster: Cluster, reading: Reading) -> bool:
    """Whether a committed record waits for the group. Transaction markers alone also show as lag."""
    topic = cluster.topic(reading.topic)
    partitions = range(topic.partitions if topic else 0)
    first = cluster.first_offsets(reading.topic, partitions)
    ends = cluster.end_offsets(reading.topic, partitions, stable=True)
    ranges = {p: (max(reading.offsets.get(p, 0), first[p]), ends[p]) for p in partitions}
    with closing(Reader(cluster, reading.topic)) as reader:
        return any(run.records for run in reader.scan(ranges))


def dependent_groups(cluster: Cluster, contract: Contract, topic: str) -> list[Reading]:
    """Return the groups that would go without records if `topic` were no longer written."""
    found = readings(cluster, [output.topic for output in contract.topics])
    elsewhere = {each.group for each in found if each.topic != topic and each.assigned}

    def depends(reading: Reading) -> bool:
        if reading.assigned:
            return True
        if reading.moved_to:
            return False
        # One that runs on another version has moved by its own means.
        return reading.rebalancing or (reading.group not in elsewhere and has_unread(cluster, reading))

    own = group_of(contract.name)
    return [each for each in found if each.topic == topic and each.group != own and depends(each)]


def _require_sight_of_all(cluster: Cluster) -> None:
    """Kafka lists only the groups that may be described, and does not say that there are others."""
    anyone = uuid4().hex
    try:
        cluster.result(
            cluster.admin.describe_consumer_groups([anyone], request_timeout=REQUEST_TIMEOUT_S)[anyone]
        )
    except KafkaException as exception:
        if (code := exception.args[0].code()) == KafkaError.GROUP_AUTHORIZATION_FAILED:
            raise KafkaException(
                KafkaError(code, "finding a topic's readers takes Describe on every group")
            ) from None
        if code != KafkaError.GROUP_ID_NOT_FOUND:
            raise
