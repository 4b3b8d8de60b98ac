"""Consumer groups, and the `migrate` commands run in this process."""

import json
from contextlib import closing, contextmanager

from click.testing import CliRunner
from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, TopicPartition

from gateway.cli.migrate import migrate
from gateway.stream.groups import readings
from tests.support.rig import wait_for


def run(rig, command, *arguments):
    line = [command, str(rig.folder), *map(str, arguments)]
    return CliRunner().invoke(migrate, line, env=rig.environment, catch_exceptions=False)


def step(rig, command, *arguments, code=0):
    result = run(rig, command, *arguments, "--format", "json")
    assert result.exit_code == code, result.output
    return json.loads(result.stdout)


def refusal(rig, command, *arguments):
    """Return each blocker's message by its code."""
    return {each["code"]: each["message"] for each in step(rig, command, *arguments, code=1)["blockers"]}


def commit(rig, group, topic, offsets):
    request = ConsumerGroupTopicPartitions(group, [TopicPartition(topic, *each) for each in offsets.items()])

    def accepted():
        # The coordinator of a new broker takes a moment to load.
        return rig.cluster.admin.alter_consumer_group_offsets([request])[group].exception() is None

    wait_for(accepted)


def committed(rig, group, topic):
    return next((each.offsets for each in readings(rig.cluster, [topic], [group])), {})


@contextmanager
def member(rig, group, topic, protocol="classic"):
    """A consumer that has joined its group. It commits what it was given when it leaves."""
    settings = {
        "bootstrap.servers": rig.cluster.bootstrap,
        "group.id": group,
        "group.protocol": protocol,
        # Left to itself, librdkafka can store a marker's offset ahead of records that it has not given.
        "enable.auto.offset.store": False,
        "auto.offset.reset": "earliest",
        "isolation.level": "read_committed",
        "fetch.wait.max.ms": 10,
    }
    with closing(Consumer(settings)) as consumer:
        consumer.subscribe([topic])
        yield consumer


def take(consumer, count):
    records = []

    def enough():
        while len(records) < count and (record := consumer.poll(0.1)) is not None:
            records.append(record)
            consumer.store_offsets(record)
        return len(records) == count

    wait_for(enough, what=lambda: f"got {len(records)} of {count}")
    return records


def adopt(rig):
    """Make version 1's topic the source. A source cannot be protected."""
    rig.contract["source"] = rig.v1
    rig.contract["protect"] = dict.fromkeys(rig.contract["protect"], "keep")
