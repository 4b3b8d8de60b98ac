"""An adopted topic, from the first derived record to the gateway's removal."""

import threading
import time
from contextlib import contextmanager
from itertools import count

import pytest

from tests.migration.readers import adopt, commit, committed, refusal, run, step
from tests.support.rig import header, order, order_v2, wait_for


@contextmanager
def producers(rig, topics):
    """Write to each of `topics`, which may grow, without a pause. Yields the keys sent."""
    values = {rig.v1: rig.encode(order(1)), rig.v2: rig.encode(order_v2(1))}
    sent, done = [], threading.Event()

    def send():
        numbers = count()
        while not done.wait(0.02):
            for topic in list(topics):
                number = next(numbers)
                sent.append(f"{topic}:{number}".encode())
                rig.producer.produce(topic, None if number % 11 == 0 else values[topic], sent[-1])

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield sent
    finally:
        done.set()
        thread.join()
        rig.send()


def keys(records, offsets=None):
    return sorted(x.key() for x in records if offsets is None or x.offset() >= offsets[x.partition()])


def status(rig):
    return step(rig, "status")["contracts"][0]


def next_step(rig):
    return step(rig, "plan")["contracts"][0]["next_step"]


def test_a_promotion_under_load_loses_and_repeats_nothing(rig, unique):
    adopt(rig)
    rig.create_source(2)
    rig.start()
    topics = [rig.v1]
    with producers(rig, topics) as sent:
        wait_for(lambda: len(rig.read(rig.v2)) > 20)
        commit(rig, unique, rig.v1, {0: 3, 1: 3})
        unread = keys(rig.read(rig.v1), {0: 3, 1: 3})
        step(rig, "cutover", "--group", unique)
        ahead = keys(rig.read(rig.v2), committed(rig, unique, rig.v2))
        assert set(ahead) & set(keys(rig.read(rig.v1))) >= set(unread)
        assert len([x for x in rig.read(rig.v2) if x.key() not in ahead and x.offset() < 20]) == 6
        assert "version-is-source" in refusal(rig, "retire", "--version", 1)
        assert "promote --version 2" in next_step(rig)

        # One producer moves before the promotion.
        topics.append(rig.v2)
        wait_for(lambda: any(not header(x, "gateway.source") for x in rig.read(rig.v2)))
        assert step(rig, "promote", "--version", 2)["changed"]
        assert not step(rig, "promote", "--version", 2)["changed"]
        assert "not-caught-up" in refusal(rig, "cutover", "--group", unique, "--to", 1)
        rig.restart(save=False)
        wait_for(lambda: [each["state"] for each in status(rig)["outputs"]] == ["live", "live"], what=rig.log)
        rig.gateway.kill()
        rig.start(save=False)

    old, new = rig.wait_for_records(rig.v1, len(sent)), rig.wait_for_records(rig.v2, len(sent))
    assert keys(old) == keys(new) == sorted(sent)
    assert rig.read(rig.dlq) == []
    assert rig.decode(next(x for x in old if x.value() and header(x, "gateway.source"))) == order(1)
    assert {(each["topic"], each["version"]) for each in status(rig)["producers"]} == {
        (rig.v1, 1),
        (rig.v2, 2),
    }

    for records, others, version in ((old, new, 2), (new, old, 1)):
        middle = {p: [x.offset() for x in records if x.partition() == p][-30] for p in (0, 1)}
        stated = ",".join(f"{p}:{offset}" for p, offset in middle.items())
        move = step(rig, "cutover", "--offsets", stated, "--from", 3 - version, "--to", version)
        ahead = set(keys(others, {int(p): offset for p, offset in move["offsets"].items()}))
        assert ahead >= set(keys(records, middle))
        assert len(ahead) - 60 == move["repeats"]

    assert step(rig, "verify")["source_records"] == len(sent)

    path = rig.folder / "contract.yaml"
    promoted = path.read_bytes()
    rig.restart()
    before = len(rig.read(rig.v1))
    rig.send(order_v2(7), topic=rig.v2)
    rig.wait_for_records(rig.v1, before + 1)
    path.write_bytes(promoted)
    rig.restart(save=False)

    assert "retire --version 1" in next_step(rig)
    rig.send(order(2, currency="GBP"))
    rig.wait_for_records(rig.dlq, 1)
    notes = run(rig, "retire", "--version", 1).stdout
    assert "no longer needs the gateway" in notes
    assert f"Open dead letters from {rig.v1}: 1." in notes
    rig.restart(save=False)
    wait_for(lambda: [each["state"] for each in status(rig)["outputs"]] == ["stopped"], what=rig.log)
    assert "can be removed" in next_step(rig)
    assert "it is retired" in rig.command("dlq", "redrive", rig.folder, "--wait", 0).stderr


@pytest.mark.parametrize(
    "code", ["not-adopted", "no-downgrade", "protected", "other-outputs", "partition-count", "not-caught-up"]
)
def test_promote_refuses(rig, code):
    adopt(rig)
    rig.create_source(2)
    if code == "not-adopted":
        rig.contract["source"] = rig.raw
    elif code == "no-downgrade":
        del rig.versions[2]["downgrade"]
    elif code == "protected":
        rig.contract["protect"]["PII"] = "hash"
    elif code == "other-outputs":
        rig.versions[2]["also"] = {f"{rig.v2}.copy": {}}
    elif code == "partition-count":
        rig.cluster.ensure_topic(rig.v2, partitions=3)
    rig.save()
    before = (rig.folder / "contract.yaml").read_bytes()

    assert list(refusal(rig, "promote", "--version", 2)) == [code]
    assert (rig.folder / "contract.yaml").read_bytes() == before


def test_the_backfill_cap_holds_for_an_adopted_topic(rig):
    adopt(rig)
    rig.versions[2]["state"] = "shadow"
    rig.create_source(1)
    rig.start()
    rig.send(*[rig.encode(order(1))] * 5000)
    rig.versions[2]["state"] = "live"
    rig.restart("--backfill-rate", "10")
    wait_for(lambda: rig.status()["written"].get(rig.v2))
    time.sleep(1)
    assert len(rig.read(rig.v2)) < 1500
    rig.restart()
    rig.assert_exactly_once(rig.v2)
