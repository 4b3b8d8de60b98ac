"""Each framing's bytes, in and out. Apicurio's layouts are those that its Java serializers 2.3.1 wrote."""

import zlib
from random import Random
from uuid import UUID

import pytest

from gateway.contract.framings import LAYOUTS
from gateway.migration.verify_values import Recomputer
from gateway.pipeline.frames import MAX_INFLATED_BYTES
from tests.support.envelope import Message, Shelf, Worker
from tests.support.offline import KEYS, errors, load, obj, offline, proto, record

AVRO, JSON = record("Order", id="string"), obj(id="string")
# Order is second as Confluent counts, and third as Glue does: after Audit and its map's entry.
PROTO = proto("message Refund {} message Order { string id = 1; } message Audit { map<int32, int32> m = 1; }")
SCHEMAS = {"avro": AVRO, "json": JSON, "proto": PROTO}
PAYLOADS = {"avro": b"\x06o-1", "json": b'{"id":"o-1"}', "proto": b"\x0a\x03o-1"}


def framed(framing, format, number, payload=None):
    """Return the headers and the value."""
    payload, is_proto = PAYLOADS[format] if payload is None else payload, format == "proto"
    indexes, rank, name = (b"\2\2", b"\2", b"\x07\x0a\x05Order") if is_proto else (b"", b"", b"")
    about = {
        "avro": [("apicurio.value.encoding", b"BINARY")],
        "proto": [("apicurio.protobuf.type", b"Order")],
    }
    match framing.split("-"):
        case ["confluent"]:
            return [], b"\0" + number.to_bytes(4) + indexes + payload
        case ["confluent", "header"]:
            return [("__value_schema_id", b"\1" + UUID(int=number).bytes + indexes)], payload
        case ["apicurio", kind, "header"]:
            return [(f"apicurio.value.{kind}Id", number.to_bytes(8)), *about.get(format, ())], payload
        case ["apicurio", _, bits]:
            return [], b"\0" + number.to_bytes(int(bits) // 8) + name + payload
        case ["glue"]:
            return [], b"\3\0" + UUID(int=number).bytes + rank + payload
        case ["glue", "zlib"]:
            return [], b"\3\5" + UUID(int=number).bytes + zlib.compress(rank + payload)
    return [], payload


def contract_for(folder, format, source, output=None):
    version = {"framing": output or source} | ({"message": "Order"} if format == "proto" else {})
    return load(folder, (SCHEMAS[format], version), source_framing=source)


def worker(folder, format, source, output=None):
    return Worker(contract_for(folder, format, source, output), Shelf(SCHEMAS[format]))


@pytest.mark.parametrize("format", SCHEMAS)
@pytest.mark.parametrize("framing", LAYOUTS)
def test_each_framing_is_read_written_and_verified(tmp_path, framing, format):
    contract, shelf = contract_for(tmp_path, format, framing), Shelf(SCHEMAS[format])
    running = Worker(contract, shelf)
    headers, value = framed(framing, format, 1)
    message = Message(value, b"k", [("trace", b"t"), *headers])

    # Twice, since the second record takes the cached path.
    first, written = running.batch(message, message).writes["v1"]

    expected_headers, expected = framed(framing, format, 2)
    assert first == written
    assert (written[2][:-1], written[3]) == ([("trace", b"t"), *expected_headers], expected)
    assert running.sent(None, b"k", headers) == (b"k", [], None)
    assert running.pipeline.identify(value, None, headers, 0).number == 1

    recomputer = Recomputer(contract, contract.outputs, running.topics, shelf, KEYS)
    wanted, compare = recomputer.expected(0, [message])["v1"][0], recomputer.comparers["v1"].differences
    assert compare(wanted, written) == []
    other = framed(framing, format, 2, PAYLOADS[format].replace(b"o-1", b"o-2"))[1]
    assert compare(wanted, (*written[:3], other)) == ["value (id)"]


@pytest.mark.parametrize("framing", LAYOUTS)
def test_an_empty_message_does_not_become_a_tombstone(tmp_path, framing):
    headers, value = framed(framing, "proto", 1, b"")

    assert (
        worker(tmp_path, "proto", framing).sent(value, None, headers)[2]
        == framed(framing, "proto", 2, b"")[1]
    )


@pytest.mark.parametrize("framing", LAYOUTS)
def test_damaged_frames_never_raise(tmp_path, framing):
    running, random = worker(tmp_path, "proto", framing), Random(1)
    headers, value = framed(framing, "proto", 1)

    def damaged(data):
        at = random.randrange(len(data) + 1)
        return data[:at] + random.randbytes(random.randrange(3)) + data[at + random.choice([0, 1, 99]) :]

    messages = [Message(damaged(value), None, [(n, damaged(v)) for n, v in headers]) for _ in range(500)]
    batch = running.batch(*messages)

    assert len(batch.letters) + len(batch.writes["v1"]) == 500


def test_stale_headers_of_every_framing_are_stripped_and_kept_in_a_dead_letter(tmp_path):
    running = worker(tmp_path, "json", "none", "confluent")
    stale = [each for framing in LAYOUTS for format in SCHEMAS for each in framed(framing, format, 1)[0]]
    of_the_key = [("__key_schema_id", b"\1"), ("apicurio.key.globalId", b"\1")]

    assert running.sent(PAYLOADS["json"], b"k", stale + of_the_key)[1] == of_the_key
    (letter,) = running.batch(Message(b"{", b"k", stale)).letters
    assert list(letter.headers[: len(stale)]) == stale


@pytest.mark.parametrize(
    ("stated", "sent", "rule"),
    [
        ("confluent", "glue", "bad-magic-byte"),
        ("confluent", "apicurio-global-64", "unknown-schema-id"),
        ("glue", "confluent", "bad-magic-byte"),
        ("apicurio-global-64", "apicurio-global-32", "unknown-schema-id"),
        ("apicurio-global-32", "apicurio-global-header", "bad-magic-byte"),
        ("apicurio-global-header", "apicurio-global-64", "missing-schema-header"),
        ("none", "confluent", "trailing-bytes"),
    ],
)
def test_another_framing_is_a_dead_letter(tmp_path, stated, sent, rule):
    headers, value = framed(sent, "avro", 1)

    assert worker(tmp_path, "avro", stated).refused(value, None, headers) == [(rule, "")]


def test_apicurios_headers_say_their_kind_and_encoding(tmp_path):
    running = Worker(contract_for(tmp_path, "avro", "apicurio-global-header"), shelf := Shelf(AVRO))
    headers, value = framed("apicurio-content-header", "avro", 1)

    running.sent(value, None, headers)

    assert shelf.asked[-1] == ("Apicurio content ID", 1)
    as_json = [*headers, ("apicurio.value.encoding", b"JSON")]
    assert running.refused(value, None, as_json) == [("unsupported-encoding", "")]


@pytest.mark.parametrize(
    ("framing", "headers", "start"),
    [
        ("glue", [], b"\3\0" + UUID(int=1).bytes + b"\1"),
        ("glue", [], b"\3\0" + UUID(int=1).bytes + b"\x09"),
        ("apicurio-content-32", [], b"\0\0\0\0\1\x08\x0a\x06CANARY"),
        ("apicurio-content-32", [], b"\0\0\0\0\1\2\2"),
        ("apicurio-content-header", [("apicurio.value.contentId", (1).to_bytes(8))], b""),
    ],
)
def test_a_message_is_never_guessed(tmp_path, framing, headers, start):
    batch = worker(tmp_path, "proto", framing).batch(Message(start + PAYLOADS["proto"], None, headers))

    assert [each.rule for each in batch.violations] == ["bad-message-index"]
    assert "CANARY" not in str(batch.violations)


@pytest.mark.parametrize(
    ("compressed", "rule"),
    [
        pytest.param(lambda: zlib.compress(bytes(2**20)), "too-large", id="ratio"),
        pytest.param(lambda: zlib.compress(bytes(MAX_INFLATED_BYTES + 1), 0), "too-large", id="size"),
        pytest.param(lambda: zlib.compress(PAYLOADS["avro"])[:-1], "bad-compression", id="cut"),
        pytest.param(lambda: zlib.compress(PAYLOADS["avro"]) + b"x", "bad-compression", id="longer"),
        pytest.param(lambda: PAYLOADS["avro"], "bad-compression", id="plain"),
    ],
)
def test_bad_compression_is_refused(tmp_path, compressed, rule):
    assert worker(tmp_path, "avro", "glue").refused(b"\3\5" + UUID(int=1).bytes + compressed()) == [
        (rule, "")
    ]


def test_what_is_written_with_zlib_can_be_read_by_the_next_contract(tmp_path):
    running = worker(tmp_path, "json", "glue", "glue-zlib")
    value = framed("glue", "json", 1, b'{"id":"%s"}' % (b"a" * 100_000))[1]

    assert running.sent(running.sent(value)[2])


def test_unframed_versions_go_by_header_then_when_then_default(tmp_path):
    old, new = obj(v="integer", n="integer"), obj(v="integer", count="integer")
    second = {"when": "message.v == 2", "upgrade": {"v": "message.v + 1", "count": "message.n"}}
    bare = {"framing": "none"}
    contract = load(tmp_path, (old, bare | {"state": "retired"}), (new, bare | second), source_framing="none")
    running = Worker(contract, shelf := Shelf())

    assert running.sent(b'{"v":1,"n":5}')[2] == running.sent(b'{"v":2,"count":5}')[2] == b'{"v":2,"count":5}'
    assert running.sent(b'{"v":3,"count":5}', None, [("gateway.version", b"2")])[2] == b'{"v":3,"count":5}'
    assert running.refused(b'{"v":3,"count":5}')
    assert (shelf.asked, shelf.subjects) == ([], {})


def test_try_takes_an_unframed_record_as_the_gateway_would(tmp_path):
    new = (record("R", count="long"), {"upgrade": {"count": "message.n"}})
    contract = offline(tmp_path, obj(n="integer"), new, source_framing="none")

    assert contract.check_value({"n": 5}).values["v2"] == {"count": 5}
    assert contract.check_value({"count": 5}).values == {}
    assert contract.check_value({"count": 5}, version=2).values == {"v2": {"count": 5}}


def test_an_adopted_topic_has_its_versions_framing_and_schema(tmp_path):
    mappings = {"upgrade": {"b": "message.a"}, "downgrade": {"a": "message.b"}}
    contract = load(
        tmp_path, record(a="int"), (obj(b="integer"), {"framing": "none"} | mappings), source="v2"
    )

    assert Worker(contract, Shelf()).sent(b'{"b":1}')[2] == b"\0\0\0\0\1\2"


@pytest.mark.parametrize(
    ("schema", "strategy", "subject"),
    [
        (AVRO | {"namespace": "shop"}, "topic", "v1-value"),
        (AVRO | {"namespace": "shop"}, "record", "shop.Order"),
        (proto("message Order {}"), "topic-record", "v1-shop.Order"),
        (type(JSON)(JSON, title="An order"), "record", "An order"),
    ],
)
def test_subjects_follow_the_strategy(tmp_path, schema, strategy, subject):
    Worker(load(tmp_path, (schema, {"subjects": strategy})), shelf := Shelf())

    assert list(shelf.subjects) == shelf.asked == [subject]


@pytest.mark.parametrize(
    ("version", "top", "code"),
    [
        ((AVRO, {"framing": "glue"}), {}, "two-registries"),
        (AVRO, {"source": "v1", "source_framing": "none"}, "invalid-value"),
        ((AVRO, {"framing": "apicurio"}), {}, "invalid-value"),
        ((JSON, {"subjects": "record"}), {}, "nameless-record"),
        ((AVRO, {"subjects": "record", "also": {"other": {}}}), {}, "subject-clash"),
        (
            (proto("message A { message B {} }"), {"message": "A.B", "framing": "apicurio-global-64"}),
            {},
            "invalid-value",
        ),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, version, top, code):
    assert errors(tmp_path, version, **top) == [code]


@pytest.mark.parametrize(
    ("header", "rule"),
    [(("gateway.version", b"9"), "unknown-version"), (("__value_schema_id", b"\7"), "bad-magic-byte")],
)
def test_a_header_counts_each_time_though_the_prefix_is_known(tmp_path, header, rule):
    running, (_, value) = worker(tmp_path, "avro", "confluent"), framed("confluent", "avro", 1)
    running.sent(value)

    assert [running.refused(value, headers=[header]) for _ in range(2)] == [[(rule, "")]] * 2
