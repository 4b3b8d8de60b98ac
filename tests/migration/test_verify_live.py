"""`migrate verify` beside a running gateway, through the steps of a migration."""

import json
import time

from confluent_kafka import TopicPartition

from gateway.stream.ledger import Promotion
from gateway.stream.state import StateTopic
from tests.migration.readers import commit
from tests.support.load import load, wait_until_writing
from tests.support.rig import order, order_v2, wait_for


def verified(rig, *flags):
    done = rig.command("migrate", "verify", rig.folder, "--deep", "--format", "json", *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    return {(each["source"], each["topic"]): each for each in json.loads(done.stdout)["outputs"]}


def test_it_passes_under_load_with_an_output_partitioned_by_key(rig):
    rig.versions[2]["partition_by"] = "key"
    rig.create_source()
    rig.cluster.ensure_topic(rig.v2, partitions=3)
    rig.start()

    with load(rig, per_second=1000):
        wait_until_writing(rig)
        wait_for(lambda: rig.read(rig.dlq))
        outputs = verified(rig)

    assert len(outputs) == 2
    for output in outputs.values():
        assert output["values_matched"] == output["delivered"] > 0
        assert output["dead_letters"] > 0
        assert set(output["unchecked"]) <= {"not-reached"}


def test_it_follows_a_contract_change_a_redrive_and_source_retention(rig):
    rig.create_source(partitions=1)
    rig.start()
    rig.send(order(0), order(1), order(2, currency="CHF"), order(3))
    rig.assert_exactly_once()
    del rig.versions[1]["rules"]["known-currency"]
    rig.versions[2]["upgrade"]["state"] = "message.status.upperAscii()"
    rig.restart()
    rig.send(order(4))
    rig.wait_for_records(rig.v2, 4)
    assert rig.command("dlq", "redrive", rig.folder).returncode == 0
    rig.send(order(5))
    rig.wait_for_records(rig.v2, 6)
    for future in rig.cluster.admin.delete_records([TopicPartition(rig.raw, 0, 1)]).values():
        future.result()

    output = verified(rig)[rig.raw, rig.v2]

    assert (output["delivered"], output["redriven"], output["values_matched"]) == (4, 1, 3)
    assert output["unchecked"] == {"not-comparable": 2, "source-expired": 1}
    assert rig.command("migrate", "verify", rig.folder, "--strict").returncode == 3


def test_it_checks_both_directions_after_a_promotion(rig):
    rig.contract["source"] = rig.v1
    rig.create_source(partitions=1)
    rig.start()
    rig.send(order(0), order(1))
    rig.wait_for_records(rig.v2, 2)
    starts = rig.cluster.end_offsets(rig.v2, [0], stable=True)
    StateTopic(rig.cluster, rig.name).submit(Promotion(old_source=rig.v1, new_source=rig.v2, starts=starts))
    rig.contract["source"] = rig.v2
    rig.restart()
    rig.send(order_v2(2))
    rig.send(order(3), topic=rig.v1)
    rig.wait_for_records(rig.v1, 4)
    rig.wait_for_records(rig.v2, 4)

    outputs = verified(rig)

    assert {flow: each["values_matched"] for flow, each in outputs.items()} == {
        (rig.v1, rig.v2): 3,
        (rig.v2, rig.v1): 1,
    }

    def rehearsed(*flags):
        done = rig.command("migrate", "rehearse", rig.folder, "--format", "json", *flags)
        return json.loads(done.stdout)["records"] if done.stdout else done.stderr

    # Three of the source's four records are the gateway's own copies.
    assert rehearsed() == rehearsed("--sample", 1) == 1
    assert "no records in that range" in rehearsed("--to-offset", 1)

    # A group keeps the old topic written after the flow from it has ended.
    commit(rig, f"{rig.name}-group", rig.v1, {0: 0})
    rig.versions[1]["state"] = "retired"
    rig.restart()
    rig.send(order_v2(4))
    rig.wait_for_records(rig.v1, 5)
    assert verified(rig)[rig.v1, rig.v2]["unchecked"] == {}
    rig.send(order(5), topic=rig.v1)
    assert "not-reached" in verified(rig)[rig.v1, rig.v2]["unchecked"]

    # A further output gets the copies too.
    rig.versions[2]["also"] = {f"{rig.v2}.copy": {}}
    rig.save()
    assert rehearsed() == 5


def test_it_follows_kafkas_own_compaction_and_names_a_stale_key_by_position(rig):
    for version in rig.versions.values():
        version["tags"]["$key"] = ["PII"]
    eager = {"segment_ms": 1, "min_cleanable_dirty_ratio": 0}
    rig.create_source(partitions=1, cleanup_policy="compact", **eager)
    rig.start()
    wait_for(lambda: rig.cluster.topic(rig.v2))
    rig.configure(rig.v2, **eager)
    # The cleaner leaves the newest segment alone, so the last key only serves to close the one before.
    values = [order(0), order(0, coupon="X"), order(1), order(1, total_cents=0), order(2), order(3)]
    for value in values:
        rig.send(value)
        time.sleep(0.2)
    wait_for(lambda: [len(rig.read(topic)) for topic in (rig.raw, rig.v2)] == [4, 4], timeout_s=60)

    done = rig.command("migrate", "verify", rig.folder, "--deep", "--format", "json")

    assert done.returncode == 1
    assert "order-1" not in done.stdout
    outputs = json.loads(done.stdout)["outputs"]
    assert [each["unchecked"] for each in outputs] == [{"source-compacted": 2}, {"source-compacted": 1}]
    for output in outputs:
        assert output["problems"] == {}
        assert output["stale_keys"] == [{"source": rig.raw, "partition": 0, "offset": 3, "effect": "stale"}]


def test_a_retired_output_is_owed_nothing_once_it_has_stopped(rig):
    rig.create_source(partitions=1, cleanup_policy="compact")
    rig.start()
    rig.send(order(0), order(1, total_cents=0))
    rig.assert_exactly_once()
    rig.stop()
    rig.send(order(2))
    rig.versions[1]["state"] = "retired"
    rig.save()

    # Until a gateway has stopped it, it may still be written for a group that needs it.
    done = rig.command("migrate", "verify", rig.folder, "--format", "json")
    assert json.loads(done.stdout)["outputs"][0]["unchecked"] == {"not-reached": 1}

    rig.start()
    wait_for(lambda: rig.status()["outputs"].get(rig.v1, {}).get("state") == "stopped")
    rig.send(order(1), order(3))
    rig.assert_exactly_once(rig.v2)

    assert verified(rig, "--strict")[rig.raw, rig.v1]["not_owed"] >= 2
    assert "switched off" in rig.command("migrate", "verify", rig.folder).stdout

    rig.stop()
    rig.cluster.add_partitions(rig.raw, 2)
    wait_for(lambda: rig.cluster.topic(rig.raw).partitions == 2)
    assert [each["unchecked"] for each in verified(rig).values()] == [{}, {"not-started": 1}]
