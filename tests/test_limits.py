"""The main limits, at the figures that docs/limits.md states."""

import io
import json
import zlib
from uuid import UUID

import pytest
from aiohttp.test_utils import TestClient, TestServer

from gateway.pipeline.frames import varint
from gateway.schema.formats import parse_schema
from gateway.schema.model import SchemaError
from tests.support.envelope import Shelf, Worker
from tests.support.offline import array, encode, faults, load, obj, pipeline, proto, record, text_of
from tests.web.support import Site, orders

MIB = 2**20
NUMBER = record(n="long")
SCHEMAS = {"AVRO": NUMBER, "JSON": obj(n="integer"), "PROTOBUF": proto("message R { int64 n = 1; }")}


def verdicts(folder, schema, *values):
    running = pipeline(load(folder, schema), schema)
    return [[rule for rule, _ in faults(running.process(each, None, None, 0)[0])] for each in values]


def test_record_size(tmp_path):
    schema = record(data="bytes")
    largest, larger = (encode(schema, {"data": bytes(32 * MIB - 9 + more)}) for more in (0, 1))

    assert len(largest) == 32 * MIB
    assert verdicts(tmp_path, schema, largest, larger) == [[], ["too-large"]]


@pytest.mark.parametrize("format", SCHEMAS)
def test_an_oversized_record_is_a_dead_letter_and_is_not_read(tmp_path, format):
    shelf = Shelf(SCHEMAS[format])
    running = Worker(load(tmp_path, SCHEMAS[format]), shelf)

    assert running.refused(b"\0\0\0\0\1" + bytes(32 * MIB)) == [("too-large", "")]
    assert 1 not in shelf.asked


def test_nesting(tmp_path):
    chains = (bytes(5) + b"\2" * inside + b"\0" for inside in (99, 101))

    assert verdicts(tmp_path, record(next=["null", "R"]), *chains) == [[], ["too-deep"]]


@pytest.mark.parametrize(
    ("items", "count", "rules"),
    [("null", 10**6, []), ("null", 10**6 + 1, ["too-many-items"]), ("long", 2**60, ["truncated"])],
)
def test_collection_length(tmp_path, items, count, rules):
    value = encode(NUMBER, {"n": count}) + b"\0"

    assert verdicts(tmp_path, record(items=array(items)), value) == [rules]


def avro_items(count):
    return encode(NUMBER, {"n": count}) + b"\2" * count + b"\0"


def protobuf_items(count):
    return bytes(6) + b"\x0a" + varint(count) + b"\1" * count


@pytest.mark.parametrize(
    ("schema", "value_of"),
    [
        (record(items=array(record("Item", n="long"))), avro_items),
        (obj(items={"type": "array"}), lambda n: bytes(5) + json.dumps({"items": [1] * n}).encode()),
        (proto("message R { repeated int64 items = 1; }"), protobuf_items),
        (proto("message R { repeated R items = 1; }"), lambda n: bytes(6) + b"\x0a\0" * n),
    ],
)
def test_a_long_collection_is_refused_before_it_is_built(tmp_path, schema, value_of):
    running = pipeline(load(tmp_path, schema, protect={}), schema)

    found = [faults(running.process(value_of(n), None, None, 0)[0]) for n in (10**6, 10**6 + 1)]

    assert [[rule for rule, _ in each] for each in found] == [[], ["too-many-items"]]


def test_commas_in_text_are_not_items(tmp_path):
    value = bytes(5) + json.dumps({"text": "," * 2 * 10**6}).encode()

    assert verdicts(tmp_path, obj(text="string"), value) == [[]]


def test_decompressed_size(tmp_path):
    running = Worker(load(tmp_path, (NUMBER, {"framing": "glue"}), source_framing="glue"), Shelf(NUMBER))
    rules = [
        running.refused(b"\3\5" + UUID(int=1).bytes + zlib.compress(bytes(size), 0))[0][0]
        for size in (8 * MIB, 8 * MIB + 1)
    ]

    assert rules == ["trailing-bytes", "too-large"]


@pytest.mark.parametrize("format", SCHEMAS)
def test_schema_size(format):
    largest = text_of(SCHEMAS[format]).ljust(2_000_000)

    assert parse_schema(format, largest).format == format
    with pytest.raises(SchemaError, match="over 2,000,000 characters"):
        parse_schema(format, largest + " ")


async def test_http_body():
    async with TestClient(TestServer(Site(orders()).app, host="127.0.0.1")) as client:
        for size, status in ((4 * MIB, 200), (4 * MIB + 1, 413)):
            body = io.BytesIO(json.dumps({"value": None}).encode().ljust(size))
            headers = {"Content-Type": "application/json"}
            reply = await client.post("/contracts/orders/validate", data=body, headers=headers)

            assert reply.status == status


def test_distinct_writer_schemas(tmp_path):
    writers = [NUMBER | {"doc": str(number)} for number in range(1001)]
    running = pipeline(load(tmp_path, NUMBER), *writers)

    outcomes = [running.process(b"\0%b\2" % n.to_bytes(4), None, None, 0) for n in (*range(1001), 0)]

    assert set(outcomes) == {((), encode(NUMBER, {"n": 1}, 99))}
    compiled = running._route.cache_info()
    assert (compiled.currsize, compiled.misses) == (1000, 1002)
