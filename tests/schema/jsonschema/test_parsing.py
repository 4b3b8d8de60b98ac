"""A JSON Schema's text, references, forms and type."""

import json
from itertools import pairwise

import pytest

from gateway.schema.formats import FORMATS, parse_schema
from gateway.schema.jsonschema.codec import decoder
from gateway.schema.jsonschema.linking import MissingReference
from gateway.schema.jsonschema.protected import protected_form
from gateway.schema.jsonschema.validation import require_enforceable
from gateway.schema.model import SchemaError
from gateway.schema.types import describe
from gateway.schema.values import ValueFault
from tests.schema.jsonschema.support import (
    CLOSED,
    DRAFT_4,
    LATEST,
    MOMENT,
    NUMBER,
    PII,
    TEXT,
    WHOLE,
    array,
    connect_decimal,
    event,
    map_of,
    obj,
    parse,
)

JSON = FORMATS["JSON"]


def accepts(schema, value):
    try:
        decoder(schema)(json.dumps(value).encode(), 0)
    except ValueFault:
        return False
    return True


@pytest.mark.parametrize(
    ("text", "message", "line", "column"),
    [
        ('{\n "type": "object",\n "properties": {"a": {"type": "strin"}}}', "/properties/a/type", 3, 31),
        ('{\r\n "type": "string",\r\n}', "not valid JSON", 3, 1),
        ('{"type": "string",\n "type": "null"}', "same key twice", 2, 9),
        ('{"allOf": [true,\n  {"$ref": "#/nowhere"}]}', "leads to nothing", 2, 12),
        ('{"$ref": "https://example.com/a.json"}', "never fetched", 1, 10),
        ('{"$ref": "a.json"}', "never fetched", 1, 10),
        ('{"$schema": "http://json-schema.org/draft-03/schema#"}', "names no draft", 1, 13),
        ('{"allOf": [{"$ref": "#"}]}', "refers to itself", 1, 1),
        ('{"confluent:tags": "PII"}', "list of names", 1, 20),
        ('{"$ref": "#/$defs/a", "$defs": {"a": {"type": 5}}}', "/$defs/a/type", 1, 47),
        ('{"maximum": 1e99999}', "exponent", 1, 1),
        ("[" * 5000, "nested", 1, 202),
        ('{"items":' * 190 + "{}" + "}" * 190, "nested over 100", 1, 910),
        ("[]", "an object, true or false", 1, 1),
    ],
)
def test_an_error_says_where(text, message, line, column):
    with pytest.raises(SchemaError) as raised:
        parse_schema("JSON", text)

    assert message in raised.value.message
    assert (raised.value.line, raised.value.column) == (line, column)


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (obj(a=TEXT | {"format": "phone"}), "has no checker"),
        (obj(a=TEXT | {"pattern": "^(?!x)"}), "linear time"),
        ({"patternProperties": {r"(a)\1": {}}}, "linear time"),
        (obj(a=TEXT) | {"additionalProperties": TEXT | PII}, "unnamed properties"),
        (map_of(TEXT | PII), "covers no property"),
        (obj(a={"$ref": "#/definitions/b"} | obj(c=PII)) | {"definitions": {"b": {}}}, "the tags there"),
    ],
)
def test_what_cannot_be_enforced_can_be_stored_and_not_used(schema, message):
    stored = parse(schema)

    for use in (require_enforceable, decoder):
        with pytest.raises(SchemaError, match=message):
            use(stored)


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (DRAFT_4 | NUMBER | {"minimum": 1, "exclusiveMinimum": True}, 1.5, 1),
        (DRAFT_4 | NUMBER | {"minimum": 1, "exclusiveMinimum": False}, 1, 0),
        (DRAFT_4 | TEXT | {"const": "a"}, "b", 1),
        (DRAFT_4 | array({"$ref": "#n"}) | {"definitions": {"a": {"id": "#n"} | WHOLE}}, [1], ["a"]),
        (TEXT | {"format": "uuid"}, "123e4567-e89b-12d3-a456-426614174000", "123"),
        (array([WHOLE]) | {"additionalItems": TEXT}, [1, "a"], [1, 2]),
        ({"dependencies": {"a": ["b"], "c": {"required": ["d"]}}}, {"a": 1, "b": 1}, {"c": 1}),
        ({"$ref": "#/definitions/a", "maxLength": 1, "definitions": {"a": TEXT}}, "long", 1),
        (LATEST | {"$ref": "#a", "maxLength": 1, "$defs": {"a": TEXT | {"$anchor": "a"}}}, "a", "long"),
        (LATEST | {"prefixItems": [WHOLE], "items": False}, [1], [1, 2]),
        (LATEST | {"allOf": [obj(a=TEXT)], "unevaluatedProperties": False}, {"a": ""}, {"b": ""}),
        (LATEST | {"$dynamicAnchor": "n"} | array({"$dynamicRef": "#n"}), [[]], [[1]]),
        ({"$ref": "#/x/a~1b%20c", "x": {"a/b c": WHOLE}}, 1, "a"),
        (TEXT | {"pattern": "^(a+)+$"}, "aa", "a" * 100_000 + "!"),
    ],
    ids=lambda each: json.dumps(each)[-40:],
)
def test_each_draft_keeps_its_meaning(schema, good, bad):
    assert (accepts(parse(schema), good), accepts(parse(schema), bad)) == (True, False)


def test_a_keyword_that_the_draft_ignores_is_a_warning():
    assert parse({"prefixItems": [TEXT]}).warnings == ("draft 7 ignores prefixItems, at #/",)


@pytest.mark.parametrize("draft", [{}, LATEST, DRAFT_4])
@pytest.mark.parametrize("identity", [{}, {"$id": "https://example.com/orders/order.json"}])
def test_references_resolve_and_the_resolved_form_needs_none(draft, identity):
    references = {
        "../common/units.json": {"definitions": {"cents": WHOLE | {"minimum": 0}}},
        "../common/money.json": draft | obj("cents", cents={"$ref": "units.json#/definitions/cents"}),
    }
    schema = parse(identity | obj(total={"$ref": "../common/money.json"}, next={"$ref": "#"}), references)

    for each in (schema, parse_schema("JSON", JSON.resolved_form(schema))):
        assert accepts(each, {"next": {"total": {"cents": 1}}})
        assert not accepts(each, {"next": {"total": {"cents": -1}}})


def test_a_missing_reference_is_named_from_the_schemas_folder():
    with pytest.raises(MissingReference) as raised:
        parse({"$ref": "lib/a.json"}, {"lib/a.json": {"$ref": "b.json#/x"}})

    assert raised.value.name == "lib/b.json"


def test_one_name_for_two_schemas_is_refused():
    with pytest.raises(SchemaError, match="two different schemas"):
        parse({"$ref": "a.json"}, {"a.json": TEXT, "a.json (1)": WHOLE})


def test_forms_keep_digits_and_ignore_spelling():
    schema = parse_schema("JSON", '\ufeff{ "type": "number",\r\n "maximum": 0.10000000000000000001 }')

    assert JSON.compact_form(schema) == '{"type":"number","maximum":0.10000000000000000001}'
    assert JSON.normal_form(schema) == '{"maximum":0.10000000000000000001,"type":"number"}'


@pytest.mark.parametrize(
    ("schema", "described"),
    [
        (WHOLE, "long"),
        (WHOLE | {"maximum": 2**64 - 1}, "number"),
        ({"type": ["integer", "number"]}, "number"),
        (MOMENT, "date-time"),
        ({"oneOf": [{"type": "null"}, TEXT | {"format": "date"}]}, "null | date string"),
        ({"oneOf": [{"const": "A"}, {"const": "B"}]}, "enum a"),
        ({"anyOf": [{"const": "A"}, TEXT]}, "string"),
        ({"anyOf": [MOMENT, TEXT]}, "string"),
        ({"type": ["string", "integer"]}, "long | string"),
        ({"allOf": [NUMBER, WHOLE]}, "long"),
        (map_of(array(TEXT)), "map<array<string>>"),
        ({"type": "object"}, "map<null | json>"),
        (array([TEXT, WHOLE]), "array<null | json>"),
        ({}, "null | json"),
        ({"oneOf": [event("charge"), event("refund")]}, "record charge | record refund"),
        ({"anyOf": [obj(b=TEXT), obj(c=TEXT)]}, "record a"),
        ({"$ref": "#"}, "record message"),
        (connect_decimal(scale="2"), "decimal(1000,2)"),
        (connect_decimal(), "string"),
    ],
)
def test_types(schema, described):
    assert describe(parse(obj("a", a=schema)).type.fields["a"].type) == described


@pytest.mark.parametrize(
    "schema",
    [
        obj(a=TEXT | PII),
        obj(a={"$ref": "#/definitions/t"}) | {"definitions": {"t": TEXT | PII}},
        obj(a={"$ref": "#/definitions/t"} | PII) | {"definitions": {"t": TEXT}},
        obj(a={"oneOf": [{"type": "null"}, TEXT | PII]}),
        obj(a=array(TEXT | PII)),
        obj(a=array([WHOLE, obj(b=PII)])),
        obj(a={"type": "object", "patternProperties": {"^x": TEXT | PII}}),
        obj(a=TEXT) | PII,
        obj(a=TEXT) | {"if": {"required": ["b"]}, "then": obj(a=PII)},
        obj(b=TEXT) | {"anyOf": [obj(a=obj(c=PII)), {}]},
    ],
)
def test_no_tag_is_lost(schema):
    member = parse(schema).type.fields["a"]

    assert member.tags | member.item_tags == {"PII"}


def test_definitions_that_multiply_are_typed_once():
    names = [f"d{n}" for n in range(1500)]
    link = {
        a: obj(x={"$ref": f"#/definitions/{b}"}, y={"$ref": f"#/definitions/{b}"}) for a, b in pairwise(names)
    }

    assert accepts(
        parse({"$ref": "#/definitions/d0", "definitions": link | {names[-1]: TEXT}}), {"x": {"y": {}}}
    )


EMAIL = TEXT | {"format": "email", "maxLength": 20, "pattern": "@"}


@pytest.mark.parametrize(
    ("schema", "protected"),
    [
        (obj(a=EMAIL), {"a": "f" * 64}),
        (obj(a={"enum": ["x", "y"]}), {"a": "***"}),
        (obj(a=True), {"a": 1}),
        (obj(a=array(EMAIL) | {"uniqueItems": True, "minItems": 3}), {"a": ["***", "***"]}),
        (obj(a={"oneOf": [EMAIL, TEXT | {"pattern": "^[0-9]+$"}]}), {"a": "***"}),
        (obj(a=obj("b", b=WHOLE | {"minimum": 18})), {"a": {"b": 0}}),
        (obj(a=map_of(TEXT) | {"propertyNames": EMAIL}), {"a": {"f00d": ""}}),
        (obj(a=TEXT) | {"if": obj(a=EMAIL), "else": {"required": ["b"]}}, {"a": "***"}),
        (obj(a=TEXT, b=TEXT) | {"dependencies": {"b": ["a"]}}, {"b": ""}),
        (obj(a=TEXT, b=TEXT) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}, {}),
        (obj(a=EMAIL, b=array({"$ref": "#"}) | {"uniqueItems": True}), {"b": [{"a": "*"}, {"a": "*"}]}),
    ],
)
def test_the_output_schema_marks_a_field_and_takes_its_protected_value(schema, protected):
    output = parse_schema("JSON", protected_form(parse(schema), {("message", "a"): "mask"}))

    assert output.type.fields["a"].protected_by == "mask"
    assert accepts(output, protected)


def test_the_output_schema_relaxes_only_what_is_protected():
    shared = {"$ref": "email.json"}
    schema = parse(obj("a", a=shared, b=shared) | CLOSED, {"email.json": EMAIL})

    output = parse_schema("JSON", protected_form(schema, {("message", "a"): "hash"}))

    assert output.type.fields["b"].protected_by is None
    verdicts = [
        accepts(output, each) for each in ({"a": "x"}, {"a": "x", "b": "x"}, {"a": 1}, {}, {"a": "", "c": 1})
    ]
    assert verdicts == [True, False, False, False, False]
