"""The groups that read a changed topic, and that no contract declares."""

from collections.abc import Sequence

from gateway.cluster import Cluster
from gateway.contract.load import Reading
from gateway.impact.model import Impact, UndeclaredGroup
from gateway.stream.groups import readings
from gateway.stream.membership import group_of


def undeclared_groups(
    cluster: Cluster, impact: Impact, known: Sequence[Reading]
) -> tuple[UndeclaredGroup, ...]:
    """`known` are the contracts before and after. Raises KafkaException rather than miss a group."""
    documents = [each.document for each in known if each.document]
    declared = {(consumer.group, consumer.topic) for each in documents for consumer in each.consumers}
    gateways = {group_of(each.name) for each in documents}
    topics = sorted({topic.topic for contract in impact.contracts for topic in contract.topics})
    return tuple(
        UndeclaredGroup(group=each.group, topic=each.topic, running=each.assigned)
        for each in readings(cluster, topics)
        if each.group not in gateways
        and (each.group, each.topic) not in declared
        and (each.assigned or not each.moved_to)
    )
