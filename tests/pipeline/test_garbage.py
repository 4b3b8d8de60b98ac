"""A bad record must not leave a reference cycle: it would hold its batch, and pause the loop to be freed."""

import gc

import pytest

from gateway.pipeline.framing import prefix
from tests.support.offline import array, encode, enum, load, obj, pipeline, proto, record, tagged

SCHEMA = record(who=tagged("string"), kind=enum("A"), counts=array("long"))
GOOD = encode(SCHEMA, {"who": "someone", "kind": "A", "counts": [1]})


@pytest.mark.parametrize(
    "value",
    [
        pytest.param(GOOD[:-2], id="truncated"),
        pytest.param(GOOD + b"\0", id="trailing"),
        pytest.param(GOOD.replace(b"some", b"\xffome"), id="bad-utf8"),
        pytest.param(GOOD.replace(b"one\0", b"one\x08"), id="bad-enum"),
        pytest.param(b"\7" + GOOD, id="bad-magic"),
        pytest.param(b"\0\0\0\0\7" + GOOD[5:], id="unknown-schema"),
        pytest.param(encode(SCHEMA, {"who": "someone", "kind": "A", "counts": []}), id="rule-error"),
    ],
)
def test_a_bad_record_leaves_nothing_for_the_collector(tmp_path, value):
    contract = load(tmp_path, (SCHEMA, {"rules": {"first": "message.counts[0] > 0"}}))

    assert_refused_with_no_garbage(pipeline(contract, SCHEMA).process, value)


def assert_refused_with_no_garbage(process, value):
    process(value, None, None, 0)
    gc.collect()
    gc.disable()
    try:
        violations, *_, output = process(value, None, None, 0)
        garbage = gc.collect()
    finally:
        gc.enable()

    assert violations and output is None
    assert garbage == 0


JSON = obj(who="string", count="integer", at={"type": "string", "format": "date-time"}, closed=False)
PROTOBUF = proto("message M { string who = 1; int32 count = 2; M next = 3; }")
_AT = b'"at":"2027-01-01T00:00:00Z"'


@pytest.mark.parametrize(
    ("schema", "payload"),
    [
        pytest.param(JSON, b'{"who":', id="json-truncated"),
        pytest.param(JSON, b'{"who":1,"count":1,%s}' % _AT, id="json-invalid"),
        pytest.param(JSON, b'{"who":"a","count":1e30,%s}' % _AT, id="json-out-of-range"),
        pytest.param(JSON, b'{"who":"a","count":1,"x":1,%s}' % _AT, id="json-undeclared"),
        pytest.param(JSON, b'{"who":"a","count":-1,%s}' % _AT, id="json-to-unsigned"),
        pytest.param(PROTOBUF, b"\x02\x01", id="protobuf-index"),
        pytest.param(PROTOBUF, b"\0\x0a\x05", id="protobuf-malformed"),
        pytest.param(PROTOBUF, b"\0\x1a\x06\x10\x80\x80\x80\x80\x10", id="protobuf-out-of-range"),
        pytest.param(PROTOBUF, b"\0\x08\x01", id="protobuf-wire-type"),
        pytest.param(PROTOBUF, b"\0\x48\x01", id="protobuf-unknown"),
        pytest.param(PROTOBUF, b"\0", id="protobuf-to-limited"),
    ],
)
def test_nor_does_a_bad_record_of_another_format(tmp_path, schema, payload):
    narrower = obj(count={"type": "integer", "minimum": 1})
    narrower = proto("message N { uint32 count = 1; }") if schema is JSON else narrower
    drops = ["who", "at" if schema is JSON else "next"]
    contract = load(tmp_path, schema, (narrower, {"upgrade": {"$drops": drops}}), undeclared="reject")

    assert_refused_with_no_garbage(pipeline(contract, schema).process, prefix(0) + payload)
