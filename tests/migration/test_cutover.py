"""Cutover behind a real gateway. One run of it serves every case."""

import uuid

import pytest
from confluent_kafka import Producer

from gateway.migration.cutover_offsets import parse_offsets
from gateway.stream.groups import readings
from tests.migration.readers import commit, committed, member, refusal, run, step, take
from tests.support.rig import Rig, order, source_of

TIMES = [500, 500, 490, 510]


@pytest.fixture(scope="module")
def shop(cluster, tmp_path_factory):
    """Partition 0 has a dead letter at offset 11, 1 has markers and an aborted transaction, 2 is empty."""
    rig = Rig(cluster, f"cutover-{uuid.uuid4().hex[:8]}", tmp_path_factory.mktemp("cutover"))
    rig.keyed = f"{rig.name}.v3"
    rig.versions[3] = {
        "topic": rig.keyed,
        "schema": "v2.avsc",
        "state": "deprecated",
        "sunset": "2100-01-01",
        "when": "message.id == 'never'",
        "partition_by": "key",
        "tags": {name: list(tags) for name, tags in rig.versions[2]["tags"].items()},
        "upgrade": {},
    }
    with rig.resources:
        rig.create_source(3, retention_ms=-1)
        cluster.ensure_topic(rig.keyed, partitions=5, config={"retention.ms": "-1"})
        rig.start()
        for number in range(14):
            value = order(number, total_cents=0) if number == 11 else order(number)
            rig.send(value, partition=0, timestamp=TIMES[(number + 2) % 4])
        producer = Producer({"bootstrap.servers": cluster.bootstrap, "transactional.id": rig.name})
        producer.init_transactions()
        for first, end in ((100, producer.commit_transaction), (900, producer.abort_transaction)) * 2:
            producer.begin_transaction()
            for _ in range(3):
                producer.produce(rig.raw, rig.encode(order(first)), uuid.uuid4().hex, 1)
            producer.flush()
            end()
        for topic in (rig.v1, rig.v2, rig.keyed):
            rig.wait_for_records(topic, 19)
        yield rig


def sources_from(rig, topic, offsets):
    return sorted(source_of(x) for x in rig.read(topic) if x.offset() >= offsets[str(x.partition())])


def after(rig, topic, *sources):
    """Return the offsets of a reader that has finished these source records."""
    return {x.partition(): x.offset() + 1 for x in rig.read(topic) if source_of(x) in sources}


@pytest.mark.parametrize(("protocol", "count"), [("classic", 7), ("consumer", 15)])
def test_a_group_moves_there_and_back_and_sees_each_record_once(shop, unique, protocol, count):
    commit(shop, unique, shop.v1, {0: 0, 1: 0})
    with member(shop, unique, shop.v1, protocol) as consumer:
        seen = take(consumer, count)
        assert "group-running" in refusal(shop, "cutover", "--group", unique)

    assert step(shop, "cutover", "--group", unique)["changed"]
    with member(shop, unique, shop.v2, protocol) as consumer:
        seen += take(consumer, 2)
    offsets = committed(shop, unique, shop.v2)
    assert not step(shop, "cutover", "--group", unique)["changed"]
    assert committed(shop, unique, shop.v2) == offsets

    step(shop, "cutover", "--group", unique, "--to", 1)
    with member(shop, unique, shop.v1, protocol) as consumer:
        seen += take(consumer, 17 - count)
        assert consumer.poll(0.3) is None
    assert sorted(map(source_of, seen)) == list(map(source_of, shop.read(shop.v1)))
    moved = {each.topic: each.moved_to for each in readings(shop.cluster, [shop.v1, shop.v2], [unique])}
    assert moved == {shop.v1: None, shop.v2: shop.v1}


def test_timestamps_and_a_dead_letter_do_not_mislead(shop, unique):
    commit(shop, unique, shop.v1, after(shop, shop.v1, (0, 10), (1, 2)))

    move = step(shop, "cutover", "--group", unique, "--dry-run")

    assert sources_from(shop, shop.v2, move["offsets"]) == [(0, 12), (0, 13), (1, 8), (1, 9), (1, 10)]
    assert (move["repeats"], move["anomalies"], committed(shop, unique, shop.v2)) == (0, [], {})


def test_a_group_moves_from_the_source_once_it_accepts_the_protection(shop, unique):
    commit(shop, unique, shop.raw, {0: 13, 1: 5})

    assert "PII from keep to hash" in refusal(shop, "cutover", "--group", unique)["protection-differs"]
    assert (
        f"{shop.raw}/0/11"
        in refusal(shop, "cutover", "--group", unique, "--accept-protection")["records-twice"]
    )
    move = step(shop, "cutover", "--group", unique, "--accept-protection", "--accept-dead-letters")

    assert sources_from(shop, shop.v2, move["offsets"]) == [(0, 13), (1, 8), (1, 9), (1, 10)]


def test_a_reader_with_its_own_offsets_gets_them_printed(shop):
    old = after(shop, shop.v1, (0, 3), (1, 9))
    new = step(shop, "cutover", "--offsets", f"0:{old[0]},1:{old[1]}", "--from", 1)
    text = run(shop, "cutover", "--offsets", new["spark"], "--to", 1, "--print-offsets").stdout

    back = parse_offsets(text.splitlines()[-1].partition(": ")[2])[1]
    unread = [(0, n) for n in range(4, 14) if n != 11] + [(1, 10)]
    assert sources_from(shop, shop.v2, new["offsets"]) == unread
    assert sources_from(shop, shop.v1, {str(p): offset for p, offset in back.items()}) == unread


def test_partition_by_key_never_skips_and_counts_its_repeats(shop, unique):
    commit(shop, unique, shop.v2, after(shop, shop.v2, (0, 3), (1, 9)))
    unread = {(0, n) for n in range(4, 14) if n != 11} | {(1, 10)}

    there = step(shop, "cutover", "--group", unique, "--to", 3)
    ahead = set(sources_from(shop, shop.keyed, there["offsets"]))
    back = step(shop, "cutover", "--group", unique, "--to", 2)
    again = set(sources_from(shop, shop.v2, back["offsets"]))

    assert unread <= ahead <= again
    assert there["repeats"] == len(ahead - unread) > 0
    assert back["repeats"] == len(again - ahead)


@pytest.mark.parametrize(
    ("offsets", "code"),
    [
        pytest.param({}, "no-offset", id="unknown-group"),
        pytest.param({0: 1}, "no-offset", id="one-partition-uncommitted"),
        pytest.param({0: 1, 1: 999}, "offset-past-end", id="past-the-end"),
    ],
)
def test_an_unknown_position_is_not_guessed(shop, unique, offsets, code):
    if offsets:
        commit(shop, unique, shop.v1, offsets)

    assert list(refusal(shop, "cutover", "--group", unique)) == [code]
    assert committed(shop, unique, shop.v2) == {}


def test_offsets_on_both_topics_need_from(shop, unique):
    commit(shop, unique, shop.v1, {0: 0, 1: 0})
    commit(shop, unique, shop.v2, {0: 5})

    assert "several-topics" in refusal(shop, "cutover", "--group", unique)
    assert step(shop, "cutover", "--group", unique, "--from", 1)["changed"]


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["--group", "g", "--to", "9"],
        ["--group", "g", "--to", "elsewhere"],
        ["--group", "g", "--from", "2"],
        ["--offsets", "0:1"],
        ["--offsets", "0:-2", "--from", "1"],
        ["--offsets", "0:1,0:2", "--from", "1"],
        ["--offsets", "7:1", "--from", "1"],
        ["--offsets", '{"a":{},"b":{}}'],
    ],
)
def test_misuse(shop, arguments):
    assert run(shop, "cutover", *arguments).exit_code == 2
