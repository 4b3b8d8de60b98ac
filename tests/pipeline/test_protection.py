import json

import pytest

from gateway.contract.load import load_contracts
from gateway.pipeline.offline import OfflineContract
from gateway.pipeline.output_schema import output_schema
from gateway.pipeline.protection import Protection
from gateway.schema.avro.writer import compile_writer
from tests.support.offline import (
    KEYS,
    array,
    enum,
    faults,
    load,
    logical,
    map_of,
    offline,
    parse,
    record,
    tagged,
    write_contract,
)

MAIL = "ann@example.com"
# Consumers join on these, so no release may change them.
HASHED = "1951fef290dee9c50a74283037779203665aae4c2922885afb5f84018ec7299b"
HASHED_LONG = 1958720886403993232
HASHED_UUID = "c4f42e1a-f5d2-481d-b1a9-19c61a1be81a"
ON_TYPE = {"confluent:tags": ["R"]}


@pytest.mark.parametrize(
    ("type_", "tag", "value", "expected"),
    [
        ("string", "K", MAIL, MAIL),
        ("string", "H", MAIL, HASHED),
        ("long", "H", 42, HASHED_LONG),
        (logical("string", "uuid"), "H", "C9E9C616-612E-7696-A6CE-CC1B78E51061", HASHED_UUID),
        ("string", "M", MAIL, "a***"),
        ("string", "M", "Ann", "***"),
        ("string", "R", MAIL, "[redacted]"),
        (["null", "string"], "H", None, None),
        (["null", "string"], "R", MAIL, None),
        (array("string"), "H", [MAIL], [HASHED]),
        (map_of("string"), "M", {MAIL: MAIL}, {HASHED: "a***"}),
        (record("I", n="int", s="string"), "R", {"n": 4, "s": MAIL}, {"n": 0, "s": "[redacted]"}),
    ],
)
def test_a_policy_hides_a_value(tmp_path, type_, tag, value, expected):
    contract = offline(tmp_path, record(a=tagged(type_, tag)))

    assert contract.check_value({"a": value}).values == {"v1": {"a": expected}}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        pytest.param(record(a="string") | ON_TYPE, {"a": "CANARY"}, id="root"),
        pytest.param(record(a={"type": {"type": "string"} | ON_TYPE}), {"a": "CANARY"}, id="wrapped"),
        pytest.param(
            record(a=enum("X", "CANARY", default="X") | ON_TYPE, b="E"),
            {"a": "X", "b": "CANARY"},
            id="reused",
        ),
    ],
)
def test_a_tag_written_on_a_type_holds_at_every_use(tmp_path, schema, value):
    assert "CANARY" not in str(offline(tmp_path, schema).check_value(value).values["v1"])


def test_each_further_output_has_its_own_policies(tmp_path):
    contract = offline(
        tmp_path, (record(a=tagged("string")), {"also": {"billing": {"protect": {"H": "keep"}}}})
    )

    assert contract.check_value({"a": MAIL}).values == {"v1": {"a": HASHED}, "billing": {"a": MAIL}}


@pytest.mark.parametrize("type_", ["string", ["null", "string"]])
@pytest.mark.parametrize(
    ("key", "headers", "rule"),
    [
        ("zoë@example.com".encode(), [], "exposed-in-key"),
        (b"\0\0\0\0\1\x20" + "zoë@example.com".encode(), [], "exposed-in-key"),
        (json.dumps({"id": "zoë@example.com"}).encode(), [], "exposed-in-key"),
        (None, [("from", "zoë@example.com".encode())], "exposed-in-header"),
        (b"\\other", [("from", b"other")], None),
    ],
)
def test_an_untagged_key_or_header_must_not_give_a_value_away(tmp_path, type_, key, headers, rule):
    contract = offline(tmp_path, record(a=tagged(type_)))
    verdict = contract.check_value({"a": "zoë@example.com"}, key=key, headers=headers)

    assert faults(verdict.violations) == ([(rule, "a")] if rule else [])


def test_a_tagged_key_hashes_as_the_field_does(tmp_path):
    contract = load(tmp_path, (record(a="int"), {"tags": {"$key": "H", "$headers.from": "M"}}))
    protect = Protection(contract.outputs[0], KEYS).envelope()

    protected = protect(MAIL.encode(), [("from", MAIL.encode()), ("trace", b"1")])
    assert protected == (HASHED.encode(), [("from", b"a***"), ("trace", b"1")])


def chain(tmp_path, schema, first_tags, second_tags, value):
    write_contract(tmp_path / "a", (schema, {"tags": first_tags}), name="a")
    write_contract(tmp_path / "b", (schema, {"tags": second_tags, "topic": "end"}), name="b", source="v1")
    first, second = load_contracts(tmp_path)
    middle = OfflineContract(first, KEYS).check_value(value).values["v1"]
    writer = parse(json.loads(output_schema(first.outputs[0])))
    return (
        OfflineContract(second, KEYS).check_bytes(compile_writer(writer.type)(middle), writer).values["end"]
    )


def test_a_chained_contract_does_not_hash_a_hash_at_any_depth(tmp_path):
    def nested(text):
        return {"a": text, "next": {"a": text, "next": {"a": text, "next": None}}}

    schema, tags = record(a="string", next=["null", "R"]), {"**.a": "H"}
    assert chain(tmp_path, schema, tags, tags, nested(MAIL)) == nested(HASHED)


def test_a_mark_on_a_maps_values_does_not_excuse_its_keys(tmp_path):
    result = chain(tmp_path, record(a=map_of("string")), {"a[]": "H"}, {"a": "H"}, {"a": {MAIL: MAIL}})

    assert result == {"a": {HASHED: HASHED}}


def test_a_producers_own_mark_switches_nothing_off(tmp_path):
    writer = parse(record(a=("string", {"gateway:protected": "hash"})))
    verdict = offline(tmp_path, record(a=tagged("string"))).check_bytes(b"\x1e" + MAIL.encode(), writer)

    assert verdict.values == {"v1": {"a": HASHED}}
