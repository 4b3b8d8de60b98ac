"""Which consumer groups read which of a contract's topics."""

from dataclasses import dataclass

from gateway.cluster import Cluster
from gateway.contract.model import Contract
from gateway.migration.cutover import readable_topics
from gateway.stream.groups import Reading, has_unread, readings
from gateway.stream.membership import group_of


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupStatus:
    group: str
    topic: str
    running: bool
    # In offsets. It is 0 when only transaction markers are left, and None once the group has moved.
    lag: int | None
    moved_to: str | None


def group_statuses(cluster: Cluster, contract: Contract) -> list[GroupStatus]:
    statuses = []
    for reading in readings(cluster, readable_topics(contract)):
        if reading.group != group_of(contract.name):
            moved_to = None if reading.assigned else reading.moved_to
            statuses.append(
                GroupStatus(
                    group=reading.group,
                    topic=reading.topic,
                    running=reading.assigned,
                    lag=None if moved_to else _lag(cluster, reading),
                    moved_to=moved_to,
                )
            )
    return statuses


def _lag(cluster: Cluster, reading: Reading) -> int:
    topic = cluster.topic(reading.topic)
    if topic is None or not has_unread(cluster, reading):
        return 0
    first = cluster.first_offsets(topic.name, range(topic.partitions))
    ends = cluster.end_offsets(topic.name, first, stable=True)
    return sum(max(end - max(reading.offsets.get(p, 0), first[p]), 0) for p, end in ends.items())
