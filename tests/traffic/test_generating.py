import json
import re
from itertools import islice
from random import Random

import pytest

from gateway.contract.load import sound_readings
from gateway.pipeline.compiler import compile_reader
from gateway.schema.plain import to_plain
from gateway.traffic.generating import CannotGenerate
from gateway.traffic.patterns import sampler
from gateway.traffic.preparing import Preparer
from tests.support.offline import array, decimal, logical, map_of, obj, offline, proto, record, write_contract
from tests.support.rig import ORDERS

FIELDS = record(
    n="long",
    m="long",
    text="string",
    maybe=["null", "string"],
    price=decimal(8, 2),
    ratio="double",
    at=logical("long", "timestamp-millis"),
    tags=array("string"),
    lines=array(record("Line", sku="string", count="int")),
    labels=map_of("string"),
    flag="boolean",
)


def generated(folder, count=30, version=None, seed=0):
    (reading,) = sound_readings(folder)
    made = Preparer(reading.contract, (), (), 0).generated(reading.document.examples, version, seed)
    sent = [each.verdict.sent for each in islice(made, count)]
    read = {writer: compile_reader(writer) for writer in {writer for writer, _ in sent}}
    return [to_plain(read[writer](payload, 0), writer.type) for writer, payload in sent]


def test_orders_are_sound_varied_and_seeded():
    orders = generated(ORDERS, 200)

    assert {each["currency"] for each in orders} == {"EUR", "USD", "KRW"}
    assert all(each["email"].count("@") == 1 and each["total_cents"] > 0 for each in orders)
    assert all(each["items"] and min(item["quantity"] for item in each["items"]) > 0 for each in orders)
    assert len({each["order_id"] for each in orders}) == 200
    assert orders == generated(ORDERS, 200) != generated(ORDERS, 200, seed=1)


def test_a_newer_version_passes_the_older_one_s_rules_too():
    orders = generated(ORDERS, 100, version=2)

    assert {each["state"].upper() for each in orders} == {"NEW", "PAID", "SHIPPED", "CANCELLED"}
    assert {each["total"]["currency"] for each in orders} == {"EUR", "USD", "KRW"}


@pytest.mark.parametrize(
    "rule",
    [
        "message.n >= 5000000 && message.n < 5000003",
        "message.n < -10 || message.n > 100000",
        "!(message.n > 3)",
        "message.n > message.m && message.flag",
        r"message.text.matches('^[A-Z]{2}-\\d{6}(x|yz)?$')",
        "message.text.startsWith('ord_') && size(message.text) == 20",
        "message.text.isEmail() && message.maybe.isUuid()",
        "!(message.text in ['a', 'b']) && message.maybe == null",
        "message.price > decimal('99999.50') && message.ratio > 0.0 && message.ratio < 0.5",
        "message.at > timestamp('2030-01-01T00:00:00Z')",
        "size(message.tags) == 5 && message.tags.all(t, t in ['x', 'y'])",
        "size(message.lines) > 8 && message.lines.all(l, l.sku.endsWith('-EU') && l.count <= 2)",
        "size(message.labels) == 0",
    ],
)
def test_a_rule_is_met(tmp_path, rule):
    judge = offline(tmp_path, (FIELDS, {"rules": {"rule": rule}}))

    assert all(not judge.check_value(each).violations for each in generated(tmp_path))


@pytest.mark.parametrize(
    "schema",
    [
        obj(
            id={"type": "string", "pattern": "^c-[0-9]{4}$"},
            mail={"type": "string", "format": "email"},
            at={"type": "string", "format": "date-time"},
            age={"type": "integer", "minimum": 2000, "exclusiveMaximum": 2005},
            name={"type": "string", "pattern": r"^\p{Lu}{9}$", "examples": ["ABCDEFGHI"]},
            hex={"type": "string", "pattern": "^[a-f0-9]+$", "minLength": 32, "maxLength": 32},
            code={"type": "string", "maxLength": 2},
            list={"type": "array", "items": {"type": "number"}, "minItems": 6},
        ),
        proto("message M { uint32 a = 1; map<int32, string> b = 2; oneof c { string d = 3; M e = 4; } }"),
    ],
    ids=["json", "protobuf"],
)
def test_other_formats_keep_their_own_limits(tmp_path, schema):
    judge = offline(tmp_path, schema)
    records = generated(tmp_path)

    assert len(set(map(str, records))) == 30
    if isinstance(schema, dict):
        for each in records:
            each["list"] = list(map(float, each["list"]))
    assert all(not judge.check_value(each).violations for each in records)


def test_a_rule_that_guessing_cannot_meet_needs_an_example(tmp_path):
    version = (
        record(a="long", b="long", note="string"),
        {"rules": {"tied": "message.a == message.b * 7919 + 1"}},
    )
    write_contract(tmp_path, version)
    with pytest.raises(CannotGenerate, match="tied"):
        generated(tmp_path)

    write_contract(tmp_path, version, examples={"one": {"input": {"a": 7920, "b": 1, "note": ""}}})
    records = generated(tmp_path)

    assert {(each["a"], each["b"]) for each in records} == {(7920, 1)}
    assert len({each["note"] for each in records}) == 30


@pytest.mark.parametrize("pattern", [r"^[^@]+@[^@]+$", r"^\+?\d{7,9}$", r"^(a|bc)*\W.\S[^a-z]\z", "^$"])
def test_text_matches_its_pattern(pattern):
    sample, random = sampler(pattern), Random(0)

    assert all(re.search(pattern.replace(r"\z", "$"), sample(random)) for _ in range(50))


@pytest.mark.parametrize("pattern", [r"\p{Greek}", "((a{100}){100}){100}"])
def test_a_pattern_out_of_reach_gives_no_hint(pattern):
    assert sampler(pattern) is None


def test_every_event_type_is_made_and_its_key_follows_the_key_schema(tmp_path):
    for name, schema in {
        "paid": record("Paid", id="long", cents="long"),
        "lost": record("Lost", id="long"),
        "key": record("Key", id="long"),
    }.items():
        (tmp_path / f"{name}.avsc").write_text(json.dumps(schema))
    (tmp_path / "contract.yaml").write_text(
        "{name: c, source: raw, key: key.avsc, versions: {1: {topic: out, subjects: topic-record, events: "
        "{paid: {schema: paid.avsc, rules: {large: message.cents > 5000}}, lost: {schema: lost.avsc}}}}}"
    )
    (reading,) = sound_readings(tmp_path)
    read_key = compile_reader(reading.contract.key.schema)

    made = list(islice(Preparer(reading.contract, (), (), 0).generated({}, None, 0), 20))

    values = [compile_reader(verdict.sent[0])(verdict.sent[1], 0) for verdict, _ in made]
    assert {each.get("cents", 0) > 5000 for each in values} == {True, False}
    assert [read_key(key, 0) for _, key in made] == [{"id": each["id"]} for each in values]


def test_a_pattern_out_of_reach_is_named(tmp_path):
    age = {"type": "integer", "minimum": 2000, "maximum": 2005}
    write_contract(tmp_path, obj(age=age, name={"type": "string", "pattern": r"^\p{Greek}$"}))

    with pytest.raises(CannotGenerate, match=r"pattern \(name\)"):
        generated(tmp_path)


def test_a_key_is_judged_as_it_will_be_sent(tmp_path):
    (tmp_path / "key.json").write_text(json.dumps(obj(id={"type": "string", "pattern": "^o-"})))
    write_contract(
        tmp_path, (record(id="string"), {"rules": {"bare": "key.startsWith('{')"}}), key="key.json"
    )
    (reading,) = sound_readings(tmp_path)
    preparer = Preparer(reading.contract, (), (), 0)

    verdicts = [preparer.check_value({"id": each}) for each in ("x", "o-1")]

    assert [each.violations[0].rule for each in verdicts] == ["pattern", "bare"]


@pytest.mark.parametrize(("path", "cause"), [("email", "exposed-in-key"), ("id", "missing-key")])
def test_a_failure_names_only_the_real_obstacle(path, cause):
    (reading,) = sound_readings(ORDERS)

    with pytest.raises(CannotGenerate, match=cause) as raised:
        next(Preparer(reading.contract, [path], (), 0).generated({}, None, 0))

    assert all(cause in line for line in str(raised.value).splitlines())
