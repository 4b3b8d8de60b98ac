import json

import pytest

from gateway.schema.avro import compatibility as avro_compatibility
from gateway.schema.avro.canonical import compact_form, normal_form, resolved_form
from gateway.schema.avro.parse import parse_avro
from gateway.schema.compatibility import LEVELS, check_compatibility
from gateway.schema.formats import format_of_extension, parse_schema
from gateway.schema.model import Schema, SchemaError


def record(name="R", /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def with_field(**attributes):
    return {"type": "record", "name": "R", "fields": [{"name": "a", "type": "int", **attributes}]}


def logical(base, name, **attributes):
    return {"type": base, "logicalType": name, **attributes}


def decimal(precision, scale):
    return logical("bytes", "decimal", precision=precision, scale=scale)


def enum(*symbols, **attributes):
    return {"type": "enum", "name": "E", "symbols": symbols, **attributes}


def array(items):
    return {"type": "array", "items": items}


def parse(node, **references):
    return parse_avro(json.dumps(node), {name: json.dumps(each) for name, each in references.items()})


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        pytest.param(record(a="int"), record(a="long"), [("forward", "a")], id="widened"),
        pytest.param(record(), record(a="int", b="int"), [("backward", "a"), ("backward", "b")], id="added"),
        pytest.param(record(a="int"), record(), [("forward", "a")], id="removed"),
        pytest.param(record(), with_field(default=0), [], id="added-with-default"),
        pytest.param(record(), with_field(default="x"), [("backward", "a")], id="default-of-wrong-type"),
        pytest.param(record(b="int"), with_field(aliases=["b"]), [("forward", "b")], id="renamed"),
        pytest.param(record(a=enum("X")), record(a=enum("X", "Y")), [("forward", "a")], id="new-symbol"),
        pytest.param(enum("X", default="X"), enum("X", "Y"), [], id="new-symbol-with-fallback"),
        pytest.param(record(a="int"), record(a=["null", "int"]), [("forward", "a")], id="made-nullable"),
        pytest.param(
            record(items=array(record("Item", sku="int"))),
            record(items=array(record("Item", sku="string"))),
            [("backward", "items[].sku"), ("forward", "items[].sku")],
            id="nested",
        ),
        pytest.param(
            record(a="int", next=["null", "R"]),
            record(a="long", next=["null", "R"]),
            [("forward", "a")],
            id="recursive",
        ),
    ],
)
def test_findings_name_the_field_and_the_direction(old, new, expected):
    findings = check_compatibility(parse(new), [parse(old)], "FULL")

    assert [(f.verdict, f.direction, f.field) for f in findings] == [("incompatible", *e) for e in expected]


def test_a_finding_reads_as_a_sentence():
    (finding,) = check_compatibility(parse(record(qty="string")), [parse(record(qty="int"))], "BACKWARD")

    assert str(finding) == (
        "qty: int cannot be read as string (backward: when the new schema reads data of revision 1)"
    )


def test_each_level_looks_at_its_own_directions_and_revisions():
    history = [parse("string"), parse("boolean")]
    back, forth = "backward", "forward"

    assert {
        level: {(f.direction, f.revision) for f in check_compatibility(parse("int"), history, level)}
        for level in LEVELS
    } == {
        "NONE": set(),
        "BACKWARD": {(back, 2)},
        "BACKWARD_TRANSITIVE": {(back, 1), (back, 2)},
        "FORWARD": {(forth, 2)},
        "FORWARD_TRANSITIVE": {(forth, 1), (forth, 2)},
        "FULL": {(back, 2), (forth, 2)},
        "FULL_TRANSITIVE": {(back, 1), (back, 2), (forth, 1), (forth, 2)},
    }


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        pytest.param(decimal(9, 2), decimal(9, 4), True, id="scale"),
        pytest.param(decimal(9, 2), decimal(8, 2), True, id="less-precision"),
        pytest.param(decimal(8, 2), decimal(9, 2), False, id="more-precision"),
        pytest.param(decimal(9, 2), "string", True, id="decimal-as-text"),
        pytest.param(
            logical("long", "timestamp-millis"), logical("long", "timestamp-micros"), True, id="unit"
        ),
        pytest.param(
            logical("long", "timestamp-millis"), logical("long", "local-timestamp-millis"), True, id="zone"
        ),
        pytest.param(logical("int", "date"), logical("long", "timestamp-millis"), True, id="promoted"),
        pytest.param("long", ["null", logical("long", "timestamp-millis")], True, id="added-in-a-union"),
        pytest.param(logical("int", "date"), "int", True, id="removed"),
        pytest.param(logical("int", "date"), logical("int", "date"), False, id="same"),
        pytest.param(
            {**decimal(9, 2), "type": "fixed", "name": "F", "size": 8},
            {**decimal(9, 3), "type": "fixed", "name": "F", "size": 8},
            True,
            id="fixed-scale",
        ),
    ],
)
def test_a_change_of_meaning_has_its_own_verdict(old, new, changed):
    findings = check_compatibility(parse(record(a=new)), [parse(record(a=old))], "BACKWARD")

    assert [(f.verdict, f.field) for f in findings] == [("changed-meaning", "a")] * changed


def test_a_comparison_past_its_limit_is_not_called_compatible(monkeypatch):
    monkeypatch.setattr(avro_compatibility, "MAX_COMPARISONS", 3)
    schema = parse(record(a="int", b="int", c="int"))

    assert [f.verdict for f in check_compatibility(schema, [schema], "BACKWARD")] == ["cannot-tell"]


def test_a_long_chain_of_named_types_does_not_exhaust_the_stack():
    def chain(leaf):
        links = [record(f"T{n + 1}", a=["null", f"T{n}"], b=["null", f"T{n}"]) for n in range(1500)]
        return parse(record(root="T1500"), links=[record("T0", leaf=leaf), *links])

    (finding,) = check_compatibility(chain("int"), [chain("long")], "BACKWARD")

    assert finding.field.endswith("a.a.leaf")


def test_another_format_is_incompatible_and_an_unknown_one_is_refused():
    old = Schema(format="JSON", text="{}", type=parse("int").type)

    assert [f.reason for f in check_compatibility(parse("int"), [old], "BACKWARD")] == [
        "JSON cannot be read as AVRO"
    ]
    assert format_of_extension(".avsc") == "AVRO"
    with pytest.raises(SchemaError, match=r"'\.xsd' are not supported; use \.avsc"):
        format_of_extension(".xsd")
    with pytest.raises(SchemaError, match="XML schemas are not supported"):
        parse_schema("XML", "<schema/>")


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        pytest.param("int", {"type": "int"}, True, id="primitive"),
        pytest.param(
            {"namespace": "n", **record(a=enum("X"), b="E")},
            record("n.R", a=enum("X", name="n.E"), b="n.E"),
            True,
            id="names",
        ),
        pytest.param(with_field(x=1, y=2), with_field(y=2, x=1), True, id="attribute-order"),
        pytest.param(record(a="int", b="int"), record(b="int", a="int"), False, id="field-order"),
        pytest.param(decimal(9, 2), decimal(9, 4), False, id="scale"),
        pytest.param(with_field(default=1), with_field(default=2), False, id="default"),
        pytest.param(with_field(), with_field(**{"confluent:tags": ["PII"]}), False, id="tags"),
        pytest.param(with_field(), with_field(**{"gateway:protected": "hash"}), False, id="protection"),
        pytest.param(
            record("n.R", a=enum("X")), record("n.R", a=enum("X", namespace="")), False, id="no-namespace"
        ),
    ],
)
def test_the_normal_form_hides_spelling_and_nothing_else(one, other, same):
    normal = normal_form(parse(other))

    assert (normal_form(parse(one)) == normal) is same
    assert normal_form(parse_avro(normal)) == normal


def test_the_compact_form_is_strict_json_in_utf8():
    schema = parse_avro('{ "type": "int", /* why */ "doc": "é // \\ud800" }')

    assert compact_form(schema) == '{"type":"int","doc":"é // \\ud800"}'


def test_the_resolved_form_defines_each_referenced_type_once():
    money = record("n.Money", currency=enum("EUR"))
    schema = parse(record("n.R", first="E", price="Money", tax=["null", "Money"]), money=money)

    assert check_compatibility(parse_avro(resolved_form(schema)), [schema], "FULL") == []
