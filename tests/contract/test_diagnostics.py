import json

import pytest

from gateway.contract.diagnostics import ContractError
from gateway.contract.load import load_contracts
from tests.support.offline import array, decimal, load, logical, map_of, record, tagged, write_contract

HEAD = "name: c\nsource: raw\ntopic: out\nschema: a.avsc\n"
PERSON = record("Person", mail="string")
SCHEMA = record(n="int", before=["null", PERSON], after="Person")


def errors(action):
    with pytest.raises(ContractError) as failure:
        action()
    return [each for each in failure.value.diagnostics if each.severity == "error"]


@pytest.mark.parametrize(
    ("text", "code", "line"),
    [
        ("", "not-a-contract", 1),
        ("name: c\nsource: raw\nschema: a.avsc\n", "missing-key", 1),
        (HEAD + "rule: {}\n", "unknown-key", 5),
        (HEAD + "topic: again\n", "duplicate-key", 5),
        (HEAD + "rules:\n  a: true ? true : false\n", "unquoted-expression", 6),
        (HEAD + "rules:\n\ta: true\n", "yaml-syntax", 6),
        (HEAD + 'owner: "\\ud800"\n', "yaml-syntax", 5),
        (HEAD + "state: asleep\n", "invalid-value", 5),
        (HEAD + "start: 2027-01-01T00:00:00\n", "invalid-value", 5),
        (HEAD + "undeclared: keep\n", "invalid-value", 5),
        (HEAD + "compatibility: NONE\n", "compatibility-reason", 5),
        (HEAD + "default_version: 2\n", "unknown-version", 5),
        (HEAD + "dead_letters: out\n", "topic-clash", 5),
        (HEAD + "also:\n  raw: {}\n", "topic-clash", 6),
        (HEAD.replace("a.avsc", "b.avsc"), "missing-schema", 4),
        (HEAD.replace("a.avsc", "a.xsd"), "unknown-format", 4),
        (HEAD + "rules:\n  a: >-\n    message.n > 0 &&\n    message.m > 0\n", "unknown-field", 8),
        (HEAD + "rules:\n  a: message.n\n", "type-mismatch", 6),
        (HEAD + "tags:\n  mail: PII\n", "unmatched-tag-path", 6),
        (HEAD + "tags:\n  '**.mail': PII\n", "tag-without-policy", 5),
        (HEAD + "protect: {PII: hash}\ntags:\n  after.mail: PII\n", "partly-tagged-type", 6),
        (HEAD + "protect: {PII: mask}\ntags:\n  n: PII\n", "policy-misfit", 6),
        (HEAD + "protect: {PII: mask}\ntags:\n  $key: PII\n", "policy-misfit", 7),
    ],
)
def test_a_mistake_is_reported_once_at_its_line(tmp_path, text, code, line):
    (tmp_path / "contract.yaml").write_text(text)
    (tmp_path / "a.avsc").write_text(json.dumps(SCHEMA))

    assert [(each.code, each.line) for each in errors(lambda: load_contracts(tmp_path))] == [(code, line)]


SECRET = record(a=tagged("string"))
LINES = record(a=array(record("L", s=tagged("string"))))


@pytest.mark.parametrize(
    ("old", "new", "upgrade", "code"),
    [
        (record(a="int"), record(a="int"), {}, "indistinct-versions"),
        (record(a="int", b="int"), record(a="int"), {}, "undeclared-drop"),
        (record(a="int"), record(a="int", b="int"), {}, "unmapped-field"),
        (record(a="int"), record(a="long"), {"cuopon": "1"}, "unknown-field"),
        (record(a="int"), record(a="long"), {"$drops": ["z"]}, "unknown-field"),
        (record(a="int"), record(a="long"), {"a.b": "1"}, "invalid-target"),
        (record(a="int"), record(a="string"), {}, "type-mismatch"),
        (record(a="double"), record(a="long"), {"a": "message.a * 100.0"}, "type-mismatch"),
        (record(a="string"), record(a=decimal(4, 2)), {}, "type-mismatch"),
        (record(a=decimal(4, 2)), record(a="string"), {}, "type-mismatch"),
        (
            record(a=logical("long", "local-timestamp-millis")),
            record(a=logical("long", "timestamp-millis")),
            {},
            "type-mismatch",
        ),
        (SECRET, record(memo="string"), {"memo": "message.a"}, "tag-lost"),
        (SECRET, record(memo="bytes"), {"memo": "bytes(message.a + '!')"}, "tag-lost"),
        (SECRET, record(memo="string"), {"memo": "dyn(message).a"}, "tag-lost"),
        (SECRET, record(memo="string"), {"memo": "[message][0].a"}, "tag-lost"),
        (SECRET, record(memo=["null", "string"]), {"memo": "message.?a"}, "tag-lost"),
        (SECRET, record(memo=map_of("long")), {"memo": "{message.a: 1}"}, "tag-lost"),
        (LINES, record(a=array(record("L", t="string"))), {"a[].t": "item.s"}, "tag-lost"),
        (LINES, record(a=array("string")), {"a": "message.a.map(l, l.s)"}, "tag-lost"),
        (LINES, record(b=array(record("L", s="string"))), {"b": "message.a.filter(l, true)"}, "tag-lost"),
        (
            record(a=tagged(map_of("string"))),
            record(b=array("string")),
            {"b": "message.a.map(k, k)"},
            "tag-lost",
        ),
        (record(a=tagged(map_of("string"))), record(b="string"), {"b": "message.a.x"}, "tag-lost"),
        (record(a=tagged(["long", "string"])), record(b="string"), {"b": "string(message.a)"}, "tag-lost"),
    ],
)
def test_an_unsound_migration_is_refused(tmp_path, old, new, upgrade, code):
    found = errors(lambda: load(tmp_path, old, (new, {"upgrade": upgrade})))

    assert {each.code for each in found} == {code}


def test_a_description_may_be_left_empty(tmp_path):
    assert load(tmp_path, SCHEMA, description=None).description == ""


def test_contracts_that_feed_each_other_in_a_ring_are_refused(tmp_path):
    write_contract(tmp_path / "a", (SCHEMA, {"topic": "x"}), name="a", source="y")
    write_contract(tmp_path / "b", (SCHEMA, {"topic": "y"}), name="b", source="x")

    assert {each.code for each in errors(lambda: load_contracts(tmp_path))} == {"topic-loop"}


def test_a_schema_with_countless_paths_is_refused(tmp_path):
    schema = record("T0", x="int")
    for level in range(1, 30):
        schema = record(f"T{level}", left=["null", schema], right=["null", f"T{level - 1}"])

    assert [each.code for each in errors(lambda: load(tmp_path, schema))] == ["schema-too-large"]
