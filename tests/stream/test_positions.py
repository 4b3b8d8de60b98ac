"""Where an output starts and resumes. The gateway never guesses."""

import time
from datetime import UTC, datetime

import pytest
from confluent_kafka import Producer, TopicPartition

from gateway.stream.ledger import Resume
from gateway.stream.state import StateTopic
from tests.support.load import load, wait_until_writing
from tests.support.rig import SECRET, order, source_of, wait_for


def resume(rig, topic, choice):
    state = StateTopic(rig.cluster, rig.name)
    ledgers = state.ledgers()[rig.raw]
    holds = {
        p: ledger.setup.holds[topic].since_ms for p, ledger in ledgers.items() if topic in ledger.setup.holds
    }
    state.submit(Resume(source=rig.raw, output=topic, choice=choice, holds=holds))


def start_with_one_version(rig, records=10, partitions=1, **config):
    second = rig.versions.pop(2)
    rig.create_source(partitions, **config)
    rig.start()
    rig.send(*map(order, range(records)))
    rig.wait_for_records(rig.v1, records)
    rig.stop()
    rig.versions[2] = second


def test_a_new_output_backfills_at_its_cap_beside_the_live_one_and_joins_it(rig):
    start_with_one_version(rig, 3000, partitions=2)
    rig.start("--backfill-rate", "1500")

    with load(rig, 200):
        wait_until_writing(rig)
        assert rig.status()["outputs"][rig.v2]["state"] == "behind"
        wait_for(lambda: rig.status()["outputs"][rig.v2]["state"] == "live", what=rig.log)
        wait_until_writing(rig)

    rig.assert_exactly_once()


@pytest.mark.parametrize(("start", "first"), [("latest", 12), ("2100-01-01T00:00:00Z", 12), ("now", 10)])
def test_a_new_output_can_start_later(rig, start, first):
    start_with_one_version(rig)
    now = datetime.now(UTC).isoformat()
    rig.send(rig.encode(order(0)), rig.encode(order(0)))
    rig.versions[2]["start"] = now if start == "now" else start
    rig.start()
    wait_for(lambda: rig.v2 in rig.status()["outputs"])

    rig.send(order(1))

    assert source_of(rig.wait_for_records(rig.v2, 13 - first)[0]) == (0, first)
    rig.assert_exactly_once(rig.v1)


def test_a_retired_output_resumes_from_its_cursor(rig):
    rig.create_source(1)
    rig.start()
    rig.send(order(1))
    rig.wait_for_records(rig.v1, 1)
    rig.versions[1]["state"] = "retired"
    rig.restart()
    rig.send(order(2))
    rig.wait_for_records(rig.v2, 2)
    assert len(rig.read(rig.v1)) == 1

    rig.versions[1]["state"] = "live"
    rig.restart()

    rig.assert_exactly_once()


def test_an_output_with_records_and_no_cursor_waits_for_a_choice(rig):
    rig.create_source(1)
    rig.cluster.ensure_topic(rig.v2, partitions=1)
    rig.send(b"written by someone else", topic=rig.v2)
    rig.start()
    rig.send(order(1))

    rig.wait_for_records(rig.v1, 1)
    assert rig.wait_for_hold(rig.v2, "no-cursor")["choices"] == ["earliest", "latest"]
    assert len(rig.read(rig.v2)) == 1
    resume(rig, rig.v2, "earliest")
    assert source_of(rig.wait_for_records(rig.v2, 2)[1]) == (0, 0)


def test_a_cursor_that_retention_passed_reports_the_gap(rig):
    rig.create_source(1)
    rig.start()
    rig.send(order(1), order(2))
    rig.wait_for_records(rig.v1, 2)
    rig.stop()
    rig.send(*[rig.encode(order(3))] * 10)
    for future in rig.cluster.admin.delete_records([TopicPartition(rig.raw, 0, 9)]).values():
        future.result()
    rig.start()

    assert "7 offsets, 2 to 8" in rig.wait_for_hold(rig.v1, "retention-gap")["message"]
    resume(rig, rig.v1, "earliest")
    assert [source_of(record)[1] for record in rig.wait_for_records(rig.v1, 5)] == [0, 1, 9, 10, 11]
    assert len(rig.read(rig.v2)) == 2


@pytest.mark.parametrize("which", ["source", "output"])
def test_a_recreated_topic_holds(rig, which):
    rig.create_source(1)
    rig.start()
    rig.send(order(1))
    rig.wait_for_records(rig.v2, 1)
    topic = rig.raw if which == "source" else rig.v2

    rig.cluster.admin.delete_topics([topic])[topic].result()
    rig.cluster.ensure_topic(topic, partitions=1)
    rig.producer = Producer({"bootstrap.servers": rig.cluster.bootstrap})
    rig.send(order(2), order(3), order(4))

    rig.wait_for_hold(rig.v2, f"{which}-recreated")
    assert len(rig.read(rig.v2)) == (which == "source")
    resume(rig, rig.v2, "earliest")
    assert [rig.decode(record)["id"] for record in rig.wait_for_records(rig.v2, 4)] == [
        f"order-{number}" for number in (1, 2, 3, 4)
    ]


@pytest.mark.parametrize("code", ["secret-changed", "weaker-protection", "missed-tombstones"])
def test_a_risky_change_holds_until_it_is_acknowledged(rig, code):
    rig.create_source(
        1, cleanup_policy="compact", delete_retention_ms=500 if code == "missed-tombstones" else 10**9
    )
    rig.start()
    rig.send(order(1))
    rig.wait_for_records(rig.v1, 1)
    rig.stop()
    rig.send(order(2))
    rig.contract["protect"]["NAME"] = "keep" if code == "weaker-protection" else "redact"
    time.sleep(0.5)

    rig.start(GATEWAY_SECRET=SECRET + "!" * (code == "secret-changed"))

    assert rig.wait_for_hold(rig.v1, code)["code"] == code
    assert len(rig.read(rig.v1)) == 1
    resume(rig, rig.v1, "cursor")
    rig.assert_exactly_once(rig.v1)


def test_lost_group_offsets_change_nothing(rig):
    start_with_one_version(rig)
    group = f"gateway.{rig.name}"
    rig.cluster.admin.delete_consumer_groups([group])[group].result()

    rig.start()
    rig.send(order(11))

    rig.assert_exactly_once()


def test_another_source_is_refused(rig):
    start_with_one_version(rig)
    rig.contract["source"] = f"{rig.name}.other"
    rig.create_source(1)

    rig.start()

    assert f"the source was {rig.raw}" in rig.status()["problem"]


def test_outputs_follow_a_source_that_gains_partitions(rig):
    rig.versions[2]["start"] = "latest"
    rig.create_source(1)
    rig.start()
    wait_for(lambda: rig.v2 in rig.status()["outputs"])
    rig.send(order(1))

    rig.cluster.add_partitions(rig.raw, 3)
    wait_for(lambda: len(rig.producer.list_topics(rig.raw).topics[rig.raw].partitions) == 3)
    rig.send(order(2), partition=2)

    rig.assert_exactly_once()


def test_unequal_partition_counts_need_partition_by_key(rig):
    rig.create_source(2)
    rig.cluster.ensure_topic(rig.v2, partitions=6)
    rig.start()
    rig.send(order(1), key="ord-1002")
    assert "partition_by: key" in rig.wait_for_hold(rig.v2, "partition-count")["message"]

    rig.versions[2]["partition_by"] = "key"
    rig.restart()

    # Java's murmur2 gives 2; librdkafka's default, CRC32, would give 4.
    assert rig.wait_for_records(rig.v2, 1)[0].partition() == 2
