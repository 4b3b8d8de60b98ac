import hashlib
import hmac
import json
import socket
import struct

import pytest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.util import calc_crc32c
from confluent_kafka import Producer
from confluent_kafka.schema_registry import header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from gateway.pipeline.dead_letter import Envelope, read_dead_letter
from gateway.pipeline.keys import Keys
from tests.support.rig import SECRET, header, order, order_v2, rules_of, source_of, wait_for


def hashed(text):
    key = HKDF(SHA256(), 32, salt=None, info=b"gateway/v1/hash").derive(SECRET.encode())
    return hmac.new(key, text.encode(), hashlib.sha256).hexdigest()


def opened(letter):
    return read_dead_letter(Envelope(key=letter.key(), value=letter.value(), headers=letter.headers()))


def test_both_versions_reach_both_outputs_with_their_envelopes(rig):
    rig.create_source(3, retention_ms=123_456_789)
    rig.start()
    headers = [
        ("trace", b"\xff\x00"),
        ("trace", b"again"),
        ("empty", None),
        ("gateway.source", b"forged/0/0"),
    ]

    rig.send(order(1), order_v2(2), partition=2, timestamp=1234, headers=headers)

    old, new = rig.wait_for_records(rig.v1, 2), rig.wait_for_records(rig.v2, 2)
    emails = {number: hashed(f"customer{number}@example.com") for number in (1, 2)}
    assert list(map(rig.decode, old)) == [order(n, customer_name="C***", email=emails[n]) for n in (1, 2)]
    assert list(map(rig.decode, new)) == [
        order_v2(n, customer={"id": n, "name": "C***", "email": emails[n]}) for n in (1, 2)
    ]
    for records in (old, new):
        for offset, record in enumerate(records):
            assert (record.key(), record.partition()) == (f"order-{offset + 1}".encode(), 2)
            assert record.timestamp()[1] == 1234
            assert record.headers() == [*headers[:3], ("gateway.source", f"{rig.raw}/2/{offset}".encode())]
    made = {name: rig.cluster.topic(name) for name in (rig.v1, rig.v2, rig.dlq)}
    assert [topic.partitions for topic in made.values()] == [3, 3, 3]
    assert [topic.config["retention.ms"] for topic in made.values()] == ["123456789", "123456789", "-1"]
    schema = json.loads(rig.registry.get_latest_version(f"{rig.v1}-value").schema.schema_str)
    marks = {
        field["name"]: field["gateway:protected"]
        for field in schema["fields"]
        if "gateway:protected" in field
    }
    assert marks == {"customer_name": "mask", "email": "hash"}
    assert rig.get("/healthz") == {"status": "ok"}
    rig.stop()
    assert [json.loads(line)["event"] for line in rig.log().splitlines()][-1] == "gateway_stopped"
    assert '"clean": true' in rig.log()


def test_default_serializers_and_a_schema_id_in_a_header(rig):
    rig.create_source(1)
    rig.start()
    text = (rig.folder / "v1.avsc").read_text()
    headers = []
    in_header = AvroSerializer(rig.registry, text, conf={"schema.id.serializer": header_schema_id_serializer})

    rig.send(AvroSerializer(rig.registry, text)(order(1), SerializationContext(rig.raw, MessageField.VALUE)))
    rig.send(in_header(order(2), SerializationContext(rig.raw, MessageField.VALUE, headers)), headers=headers)

    records = rig.wait_for_records(rig.v2, 2)
    assert [rig.decode(record)["id"] for record in records] == ["order-1", "order-2"]
    assert headers[0][0] == "__value_schema_id"
    assert [name for name, _ in records[1].headers()] == ["gateway.source"]


def test_bad_records_are_sealed_dead_letters_and_leak_nothing(rig):
    rig.create_source(1)
    rig.start("--log-level", "debug")
    canary = order(1, email="CANARY@example.com", customer_name="CANARY Name")
    whole = rig.encode(canary)
    cases = [
        (rig.encode(canary | {"total_cents": 0, "currency": "XXX"}), ["positive-total", "known-currency"]),
        (whole[:40], ["truncated"]),
        (whole + b"CANARY", ["trailing-bytes"]),
        (whole.replace(b"Name", b"\xff\xfe\xfd\xfc"), ["bad-utf8"]),
        (b"CANARY", ["bad-magic-byte"]),
        (b"\0\0\x0f\x42\x3f" + whole[5:], ["unknown-schema-id"]),
        (b"", ["truncated"]),
        (b"null", ["bad-magic-byte"]),
    ]

    rig.send(
        *[value for value, _ in cases], key="CANARY-key", headers=[("note", b"CANARY-note")], timestamp=5
    )
    rig.send(whole, key="CANARY@example.com")
    rig.send(whole)

    letters = rig.wait_for_records(rig.dlq, len(cases) + 1)
    assert list(map(rules_of, letters)) == [rules for _, rules in cases] + [["exposed-in-key"] * 2]
    for letter, (value, _) in zip(letters, cases, strict=False):
        assert opened(letter).original([Keys(SECRET)]) == Envelope(
            key=b"CANARY-key", value=value, headers=[("note", b"CANARY-note")]
        )
        assert (opened(letter).timestamp, opened(letter).outputs) == (5, (rig.v1, rig.v2))
        assert letter.timestamp()[1] > 10**12
    written = letters + rig.wait_for_records(rig.v1, 1) + rig.wait_for_records(rig.v2, 1)
    written += rig.read(f"_gateway_state.{rig.name}")
    visible = [(record.key(), record.value(), record.headers()) for record in written]
    assert "CANARY" not in f"{visible} {rig.log()} {rig.status()}"


def test_a_record_that_fails_only_the_new_version_reaches_the_old(rig):
    rig.versions[2]["rules"]["small"] = "message.total.cents < 1000"
    rig.create_source(1)
    rig.start()

    rig.send(order(1, total_cents=5000), order(2))

    assert list(map(source_of, rig.wait_for_records(rig.v1, 2))) == [(0, 0), (0, 1)]
    assert list(map(source_of, rig.wait_for_records(rig.v2, 1))) == [(0, 1)]
    (letter,) = rig.read(rig.dlq)
    assert (rules_of(letter), header(letter, "gateway.dlq.outputs")) == (["small"], rig.v2)


def test_tombstones_reach_every_output_in_order(rig):
    rig.create_source(1, cleanup_policy="compact")
    rig.start()

    rig.send(order(1), None, key="order-1")

    for topic in (rig.v1, rig.v2):
        assert [(r.key(), r.value() is None) for r in rig.wait_for_records(topic, 2)] == [
            (b"order-1", False),
            (b"order-1", True),
        ]
        assert rig.cluster.topic(topic).compacted
    assert not rig.cluster.topic(rig.dlq).compacted
    assert rig.read(rig.dlq) == []


def test_tagged_keys_and_headers_are_protected_on_tombstones_too(rig):
    for version in rig.versions.values():
        version["tags"] |= {"$key": ["PII"], "$headers.who": ["NAME"]}
    rig.create_source(1)
    rig.start()

    rig.send(order(1), None, key="customer1@example.com", headers=[("who", b"Customer 1")])

    first, tombstone = rig.wait_for_records(rig.v2, 2)
    assert first.key() == tombstone.key() == rig.decode(first)["customer"]["email"].encode()
    assert header(first, "who") == header(tombstone, "who") == "C***"


def test_aborted_upstream_records_go_nowhere(rig):
    rig.create_source(1)
    rig.start()
    producer = Producer({"bootstrap.servers": rig.cluster.bootstrap, "transactional.id": rig.name})
    producer.init_transactions(30)

    for number, end in enumerate([producer.commit_transaction, producer.abort_transaction] * 2):
        producer.begin_transaction()
        producer.produce(rig.raw, rig.encode(order(number)))
        producer.flush()
        end(30)

    assert [rig.decode(record)["order_id"] for record in rig.wait_for_records(rig.v1, 2)] == [
        "order-0",
        "order-2",
    ]
    end = rig.cluster.end_offsets(rig.raw, [0])[0]
    state = f"_gateway_state.{rig.name}"
    wait_for(lambda: any(json.loads(r.value()).get("position") == end for r in rig.read(state)))


def test_oversized_records_never_block_a_partition(rig):
    rig.create_source(1, max_message_bytes=200_000)
    rig.cluster.ensure_topic(rig.v2, partitions=1, config={"max.message.bytes": "20000"})
    rig.start()
    noise = hashlib.shake_256().digest(199_850)

    rig.send(order(1, coupon=noise[:30_000].hex()), order(2, coupon="x" * 60_000))
    rig.send(noise)
    first, full_size = rig.wait_for_records(rig.dlq, 2)
    rig.configure(rig.dlq, max_message_bytes=10_000)
    wait_for(lambda: "size limit was lowered" in rig.log())
    rig.send(noise)
    rig.send(order(3))

    assert [rig.decode(record)["id"] for record in rig.wait_for_records(rig.v2, 2)] == ["order-2", "order-3"]
    assert len(rig.read(rig.v1)) == 3
    assert (rules_of(first), opened(first).outputs) == (["too-large"], (rig.v2,))
    assert opened(full_size).original([Keys(SECRET)]).value == noise
    assert (opened(rig.read(rig.dlq)[2]).payload, source_of(rig.read(rig.dlq)[2])) == ("pointer", (0, 3))


def send_with_binary_header_name(rig, value):
    """C and Go clients can send one. Python's cannot, so this is a Produce request made by hand."""
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 10_000)
    builder.append(0, timestamp=1, key=None, value=value, headers=[("????", b"x")])
    batch = bytearray(builder.build().replace(b"????", b"\xff\xfe\xfd\xfc"))
    batch[17:21] = struct.pack(">I", calc_crc32c(bytes(batch[21:])))
    topic = rig.raw.encode()
    request = struct.pack(
        f">hhihhhiih{len(topic)}siii", 0, 3, 1, -1, -1, 1, 5000, 1, len(topic), topic, 1, 0, len(batch)
    )
    host, port = rig.cluster.bootstrap.split(":")
    with socket.create_connection((host, int(port))) as connection:
        connection.sendall(struct.pack(">i", len(request + batch)) + request + batch)
        assert connection.recv(1000)


def test_a_header_name_that_is_not_text_does_not_block_a_partition(rig):
    rig.create_source(1)
    rig.start()

    send_with_binary_header_name(rig, rig.encode(order(1)))
    rig.send(order(2))

    assert source_of(rig.wait_for_records(rig.v1, 1)[0]) == (0, 1)
    assert list(map(rules_of, rig.read(rig.dlq))) == [["bad-header"]]

    # Delivered, it would lack its headers.
    redrive = rig.command("dlq", "redrive", rig.folder, "--dry-run")
    assert "a header's name is not UTF-8" in redrive.stdout


def test_a_shadow_output_is_counted_and_not_written(rig):
    rig.versions[2] |= {"state": "shadow", "rules": {"small": "message.total.cents < 1000"}}
    rig.create_source(1)
    rig.start()

    rig.send(order(1, total_cents=5000), order(2), order(3))

    rig.wait_for_records(rig.v1, 3)
    wait_for(lambda: sum(row["count"] for row in rig.status()["shadow"]) == 3)
    assert {row["outcome"]: row["count"] for row in rig.status()["shadow"]} == {"failed": 1, "passed": 2}
    assert [row["rule"] for row in rig.status()["shadow_violations"]] == ["small"]
    assert (rig.cluster.topic(rig.v2), rig.read(rig.dlq)) == (None, [])


@pytest.mark.parametrize(
    ("secret", "code", "text"), [("", 1, "needs a secret"), ("short", 2, "32 characters")]
)
def test_it_does_not_start_without_a_good_secret(rig, secret, code, text):
    rig.save()

    result = rig.command("run", rig.folder, GATEWAY_SECRET=secret)

    assert (result.returncode, text in result.stderr) == (code, True)


def test_a_busy_port_is_named(rig):
    rig.start()

    result = rig.command("run", rig.folder, "--listen", f"127.0.0.1:{rig.port}")

    assert result.returncode == 1
    assert f"cannot listen on 127.0.0.1:{rig.port}" in result.stderr
