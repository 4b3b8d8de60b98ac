"""Framing, versions, damaged bytes and schema resolution."""

import json
from uuid import UUID

import pytest

from gateway.pipeline.framing import prefix
from gateway.pipeline.pipeline import Pipeline
from gateway.schema.avro.binary import encode_long
from gateway.schema.avro.parse import parse_avro
from gateway.schema.values import Branch
from tests.support.offline import (
    array,
    decimal,
    decoded,
    encode,
    enum,
    faults,
    load,
    logical,
    offline,
    parse,
    pipeline,
    record,
)

NUMBER = record(a="long")
NODE = record("Node", left=["null", "Node"], right=["null", "Node"])


@pytest.mark.parametrize("splice", [True, False])
@pytest.mark.parametrize(
    ("type_", "payload", "rule", "field"),
    [
        ("string", b"\x0cab", "truncated", "a"),
        ("double", b"\0\0", "truncated", "a"),
        ("int", b"\x0e\x06\0", "trailing-bytes", ""),
        ("string", b"\x02\xff\0", "bad-utf8", "a"),
        ("string", b"\x01\0", "bad-length", "a"),
        ("boolean", b"\x02\0", "bad-boolean", "a"),
        ("int", encode_long(2**31) + b"\0", "out-of-range", "a"),
        ("long", b"\xff" * 10 + b"\1\0", "out-of-range", "a"),
        (enum("X"), b"\x02\0", "bad-enum-index", "a"),
        (["null", "int"], b"\x01\0", "bad-union-index", "a"),
        (decimal(4, 2), b"\x06\x01\xe2\x40\0", "excess-precision", "a"),
        (logical("string", "uuid"), b"\x02x\0", "bad-uuid", "a"),
        (array("int"), encode_long(2**60), "truncated", "a"),
        (array("int"), b"\x01\x04\0\0\0", "bad-length", "a"),
        (array("null"), encode_long(2**60) + b"\0\0", "too-many-items", "a"),
        (NODE, b"\x02" * 5000, "too-deep", "a" + ".left" * 7),
    ],
)
def test_damaged_bytes_name_their_cause(tmp_path, splice, type_, payload, rule, field):
    schema = record(a=type_, z="int")
    found, output = pipeline(load(tmp_path, schema), schema, splice=splice).process(
        prefix(0) + payload, None, None, 0
    )

    assert (faults(found), output) == ([(rule, field)], None)


@pytest.mark.parametrize(
    ("value", "headers", "rule"),
    [
        (b"", None, "truncated"),
        (b"null", None, "bad-magic-byte"),
        (prefix(7) + b"\0", None, "unknown-schema-id"),
        (prefix(1) + b"\0", None, "schema-mismatch"),
        (prefix(2) + b"\0", None, "schema-mismatch"),
        (prefix(0) + b"\0", [("gateway.version", b"9")], "unknown-version"),
    ],
)
def test_a_record_that_cannot_be_identified(tmp_path, value, headers, rule):
    contract = load(tmp_path, record(a=decimal(4, 2)))
    found, output = pipeline(contract, record(a="bytes"), record(b="int"), record(a="string")).process(
        value, None, headers, 0
    )

    assert ([(each.stage, each.rule) for each in found], output) == ([("identify", rule)], None)


def test_a_schema_guid_in_a_header_is_read_and_an_outage_is_not_a_dead_letter(tmp_path):
    contract, guid = load(tmp_path, NUMBER), UUID(int=5)
    known = {}
    subject = Pipeline(
        contract, contract.outputs, schema_ids={"v1": 3}, find_schema=known.__getitem__, keys=None
    )
    arguments = b"\x0e", None, [("__value_schema_id", b"\1" + guid.bytes)], 0

    with pytest.raises(KeyError):
        subject.process(*arguments)
    known[guid] = parse(NUMBER)
    assert subject.process(*arguments) == ((), prefix(3) + b"\x0e")


EXTRA = ("int", {"default": 0})
CENTS, UNITS, EARLIER = record(a="long", unit="string"), record(a="long", b=EXTRA), record(a="int")


@pytest.mark.parametrize(
    ("writer", "value", "headers", "top", "version"),
    [
        pytest.param(CENTS, {"unit": "cent"}, [("gateway.version", b"1")], {}, 1, id="header"),
        pytest.param(CENTS, {"unit": "cent"}, None, {}, 2, id="when"),
        pytest.param(CENTS, {"unit": "euro"}, None, {}, 1, id="when-is-false"),
        pytest.param(UNITS, {"b": 1}, None, {}, 3, id="schema"),
        pytest.param(EARLIER, {}, None, {}, 3, id="revision"),
        pytest.param(record(a="int", unit="string"), {"unit": ""}, None, {}, 1, id="lowest"),
        pytest.param(
            record(a="int", unit="string"), {"unit": ""}, None, {"default_version": 3}, 3, id="default"
        ),
        pytest.param(record(a="long", c="int"), {"c": 1}, None, {}, 3, id="only-reader"),
    ],
)
def test_a_records_version(tmp_path, writer, value, headers, top, version):
    def telling(number, **more):
        return {"rules": {f"v{number}": "false"}, **more}

    contract = load(
        tmp_path,
        (CENTS, telling(1)),
        (CENTS, telling(2, when="message.unit == 'cent'")),
        (UNITS, telling(3, upgrade={"$drops": "unit"})),
        **top,
    )
    subject = pipeline(contract, writer, revisions={3: [parse(EARLIER)]})
    found = subject.process(encode(writer, {"a": 1, **value}), None, headers, 0)[0]

    assert [each.rule for each in found if each.blocks] == [f"v{version}"]


@pytest.mark.parametrize(("undeclared", "output"), [("drop", {"a": 1}), ("reject", None)])
def test_undeclared_fields(tmp_path, undeclared, output):
    contract, writer = load(tmp_path, NUMBER, undeclared=undeclared), record(extra="string", a="long")
    outcome = pipeline(contract, writer).process(encode(writer, {"extra": "x", "a": 1}), None, None, 0)

    assert faults(outcome[0]) == [("undeclared-field", "extra")]
    assert decoded(contract.outputs, outcome) == [output]


def test_every_broken_rule_is_reported_and_a_warning_blocks_nothing(tmp_path):
    rules = {
        "odd": {"check": "message.a % 2 == 1", "on_failure": "warn"},
        "big": "message.a > 1",
        "div": "4 / message.a > 0",
    }
    contract = offline(tmp_path, (NUMBER, {"rules": rules}))
    warned, refused = contract.check_value({"a": 2}), contract.check_value({"a": 0})

    assert (warned.values, faults(warned.warnings)) == ({"v1": {"a": 2}}, [("odd", "a")])
    assert (refused.values, faults(refused.violations)) == ({}, [("big", "a"), ("div", "a")])


def test_a_refund_stays_a_refund(tmp_path):
    events = [record("Charge", cents="long"), record("Refund", cents="long")]
    contract = load(tmp_path, record(a=events), record(a=events[::-1]))
    data = encode(record(a=events), {"a": Branch(1, {"cents": 500})})
    outcome = pipeline(contract, record(a=events)).process(data, None, None, 0)

    assert [value["a"].index for value in decoded(contract.outputs, outcome)] == [1, 0]


def test_a_writer_schema_with_countless_paths_compiles(tmp_path):
    writer = record("n0.Node", left="null", right="null")
    for level in range(1, 40):
        writer = record(f"n{level}.Node", left=["null", writer], right=["null", f"n{level - 1}.Node"])
    outcome = pipeline(load(tmp_path, NODE), writer).process(prefix(0) + b"\2\0\0\0", None, None, 0)

    assert outcome == ((), prefix(99) + b"\2\0\0\0")


def test_a_writer_schema_that_chains_thousands_of_types_is_refused(tmp_path):
    links = {
        f"f{i}": ["null", record(f"T{i}", to=["null", f"T{i + 1}" if i < 3000 else "int"])]
        for i in range(3000, 0, -1)
    }
    contract = load(tmp_path, record(f1=["null", record("T1", to=["null", "T1"])]))
    writer = parse_avro(json.dumps(record(**links)))
    subject = Pipeline(
        contract, contract.outputs, schema_ids={"v1": 1}, find_schema=lambda _: writer, keys=None
    )

    assert faults(subject.process(prefix(0) + bytes(3000), None, None, 0)[0]) == [("unusable-schema", "")]
