"""Cutover around redrives, compaction, retention and records that the gateway did not write."""

import random
from bisect import bisect_left
from types import SimpleNamespace

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from gateway.migration.cutover_log import Log
from gateway.stream.reader import CHUNK_RECORDS, Run
from tests.migration.readers import refusal, step
from tests.support.rig import header, order, source_of, wait_for


def true_source(record):
    return int((header(record, "gateway.origin") or header(record, "gateway.source")).rpartition("/")[2])


def from_offset(offset, old=1, new=2):
    return ["--offsets", f"0:{offset}", "--from", old, "--to", new]


def test_every_position_is_exact_or_lists_what_dead_letters_and_redrives_do(rig):
    rig.versions[2]["rules"]["picky"] = "message.customer.id != 1"
    rig.versions[1]["rules"]["picky"] = "message.customer_id != 3"
    rig.create_source(1)
    rig.start()
    rig.send(*map(order, range(5)))
    rig.wait_for_records(rig.v2, 3)
    assert "/0/1: it is unread" in refusal(rig, "cutover", *from_offset(0))["records-skipped"]
    assert "/0/1: it was read" in refusal(rig, "cutover", *from_offset(2))["records-twice"]
    del rig.versions[2]["rules"]["picky"]
    del rig.versions[1]["rules"]["picky"]
    rig.restart()
    assert rig.command("dlq", "redrive", rig.folder).returncode == 0
    rig.send(order(6))
    topics = {1: rig.wait_for_records(rig.v1, 6), 2: rig.wait_for_records(rig.v2, 6)}
    assert [true_source(record) for record in topics[2]] == [0, 2, 4, 1, 3, 5]

    listed = 0
    for old, new in ((1, 2), (2, 1)):
        for count in range(7):
            read = topics[old][:count]
            offset = read[-1].offset() + 1 if read else 0
            move = step(rig, "cutover", *from_offset(offset, old, new), "--accept-dead-letters")
            seen = [
                true_source(x) for x in read + [x for x in topics[new] if x.offset() >= move["offsets"]["0"]]
            ]
            wrong = {
                f"{rig.raw}/0/{n}": "twice" if n in seen else "skipped"
                for n in range(6)
                if seen.count(n) != 1
            }
            assert {each["record"]: each["effect"] for each in move["anomalies"]} == wrong, (old, count)
            listed += len(wrong)
    assert listed


def test_compaction_gaps(rig):
    backoff = ConfigEntry("log.cleaner.backoff.ms", "200", incremental_operation=AlterConfigOpType.SET)
    broker = str(next(iter(rig.cluster.admin.list_topics(timeout=10).brokers)))
    resource = ConfigResource("broker", broker, incremental_configs=[backoff])
    rig.cluster.admin.incremental_alter_configs([resource])[resource].result()
    rig.create_source(1, cleanup_policy="compact")
    rig.start()
    for number, key in enumerate("abbbcb"):
        rig.send(order(number), key=key)
    before = rig.wait_for_records(rig.v1, 6)
    rig.wait_for_records(rig.v2, 6)
    rig.configure(rig.v1, segment_ms=1, min_cleanable_dirty_ratio=0)

    def compacted():
        rig.send(order(9), key="z")
        return [source_of(x)[1] for x in rig.read(rig.v1)][:3] == [0, 4, 5]

    wait_for(compacted)
    on_v2 = {source_of(x)[1]: x.offset() for x in rig.read(rig.v2)}

    assert step(rig, "cutover", *from_offset(before[3].offset()))["offsets"] == {"0": on_v2[4]}
    assert step(rig, "cutover", *from_offset(on_v2[2], 2, 1))["offsets"] == {"0": before[4].offset()}


def test_refusals_that_keep_a_reader_from_losing_records(rig):
    second = rig.versions.pop(2)
    rig.create_source(1)
    rig.start()
    rig.send(*map(order, range(4)))
    rig.wait_for_records(rig.v1, 4)
    rig.stop()
    rig.versions[2] = second | {"start": "latest"}
    rig.save()
    assert "does not exist" in refusal(rig, "cutover", *from_offset(0))["not-caught-up"]
    rig.start()
    wait_for(lambda: rig.v2 in rig.status()["outputs"])
    rig.send(*map(order, range(4, 8)))
    old, new = rig.wait_for_records(rig.v1, 8), rig.wait_for_records(rig.v2, 4)

    assert "offsets 0 to 3" in refusal(rig, "cutover", *from_offset(old[3].offset()))["target-gap"]
    assert step(rig, "cutover", *from_offset(old[3].offset() + 1))["offsets"] == {"0": 0}

    for topic, record in ((rig.v1, old[2]), (rig.v2, new[2])):
        for future in rig.cluster.admin.delete_records([TopicPartition(topic, 0, record.offset())]).values():
            future.result()
    assert "retention removed" in refusal(rig, "cutover", *from_offset(0))["offset-expired"]
    assert "retention" in refusal(rig, "cutover", *from_offset(old[5].offset()))["target-gap"]
    assert step(rig, "cutover", *from_offset(old[6].offset()))["offsets"] == {"0": new[2].offset()}

    rig.send(b"written by someone else", topic=rig.v1)
    assert "no-lineage" in refusal(rig, "cutover", *from_offset(old[7].offset() + 1))

    rig.stop()
    rig.send(order(8))
    assert "1 offsets behind" in refusal(rig, "cutover", *from_offset(old[6].offset()))["not-caught-up"]


def test_an_output_that_was_started_over_is_refused(rig):
    rig.create_source(1)
    rig.start()
    value = rig.encode(order(1))
    rig.send(value, value)
    rig.wait_for_records(rig.v2, 2)
    rig.stop()
    rig.cluster.admin.delete_topics([rig.raw])[rig.raw].result()
    wait_for(lambda: rig.cluster.topic(rig.raw) is None)
    rig.create_source(1)
    rig.producer = Producer({"bootstrap.servers": rig.cluster.bootstrap})
    rig.send(value)
    rig.start()
    for topic in (rig.v1, rig.v2):
        rig.wait_for_hold(topic, "source-recreated")
        assert step(rig, "resume", "--output", topic, "--from", "earliest")["resumed"]

    assert "started over" in refusal(rig, "cutover", *from_offset(1))["no-lineage"]


class CountingReader:
    """A log whose record at each even offset n came from source offset 3n."""

    topic, fetches = "out", 0

    def scan(self, ranges):
        start, end = ranges[0]
        for first in range(start + start % 2, end, 2 * CHUNK_RECORDS):
            self.fetches += 1
            last = min(first + 2 * CHUNK_RECORDS, end)
            yield Run(0, [self.record(offset) for offset in range(first, last, 2)], last)

    def record(self, offset):
        return SimpleNamespace(
            offset=lambda: offset, headers=lambda: [("gateway.source", b"in/0/%d" % (3 * offset))]
        )


def test_a_search_of_a_billion_records_takes_about_twenty_fetches():
    end, generator = 2 * 10**9, random.Random(1)
    for place in (0, 3 * end, *(generator.randrange(3 * end) for _ in range(20))):
        reader = CountingReader()

        mark = Log(reader, 0, 0, end, ["in"]).find(("in", 0), place)

        assert (mark.offset if mark else end) == 2 * bisect_left(range(0, 3 * end, 6), place)
        assert reader.fetches <= 24
