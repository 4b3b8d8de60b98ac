"""A redrive to a compacted output, when a key's newer value is not in its letter's source partition."""

import time

from tests.migration.readers import adopt, step
from tests.support.rig import order, order_v2


def latest(rig, topic):
    return {x.key(): x.value() and rig.decode(x)["customer"]["id"] for x in rig.read(topic)}


def test_a_redrive_keeps_a_newer_value_from_another_source_partition(rig):
    rig.versions[2] |= {"partition_by": "key", "rules": {"picky": "message.customer.id != 1"}}
    rig.create_source(2, cleanup_policy="compact")
    rig.start()
    rig.send(order(1), key="a", partition=0)
    rig.send(order(1), key="b", partition=0)
    rig.send(order(3), key="c", partition=1, timestamp=int(time.time() - 60) * 1000)
    rig.send(order(1), key="c", partition=0)
    rig.wait_for_records(rig.dlq, 3)
    rig.send(order(2), key="a", partition=1)
    rig.send(None, key="b", partition=1)
    rig.wait_for_records(rig.v2, 3)
    rig.versions[2]["rules"] = {}
    rig.restart()
    rig.command("dlq", "redrive", rig.folder)
    assert latest(rig, rig.v2) == {b"a": 2, b"b": None, b"c": 1}


def test_a_redrive_keeps_a_value_that_a_producer_wrote_after_a_promotion(rig):
    adopt(rig)
    rig.versions[2]["rules"] = {"picky": "message.customer.id != 1"}
    rig.create_source(1, cleanup_policy="compact")
    rig.start()
    rig.send(order(1), key="a")
    rig.wait_for_records(rig.dlq, 1)
    step(rig, "promote", "--version", 2)
    rig.contract["source"] = rig.v2
    rig.versions[2]["rules"] = {}
    rig.restart()
    rig.send(order_v2(2, total={"cents": 1, "currency": "GBP"}), key="a")
    rig.wait_for_records(rig.dlq, 2)
    rig.command("dlq", "redrive", rig.folder, "--output", rig.v2)
    assert latest(rig, rig.v2) == {b"a": 2}
