"""JSON Schema compatibility: the two policies, the third verdict, and that "compatible" is true."""

from itertools import product
from random import Random

import jsonschema
import pytest

from gateway.schema.compatibility import check_compatibility
from tests.schema.jsonschema.support import (
    CLOSED,
    LATEST,
    MOMENT,
    NUMBER,
    TEXT,
    WHOLE,
    array,
    connect_decimal,
    event,
    map_of,
    obj,
    parse,
    random_document,
    random_schema,
)

NO, UNSURE, MEANING = "incompatible", "cannot-tell", "changed-meaning"
A, AB = obj(a=TEXT), obj(a=TEXT, b=WHOLE)
SEALED = LATEST | {"unevaluatedProperties": False}


def conditional(most):
    return A | {"if": {"required": ["b"]}, "then": obj(a={"maxLength": most})}


def verdicts(old, new, policy="STRICT"):
    return {finding.verdict for finding in check_compatibility(new, [old], "BACKWARD", policy)}


@pytest.mark.parametrize(
    ("old", "new", "strict", "lenient"),
    [
        pytest.param(A, AB, NO, None, id="optional-added-to-open"),
        pytest.param(A | CLOSED, AB | CLOSED, None, None, id="optional-added-to-closed"),
        pytest.param(A, obj("b", a=TEXT, b=WHOLE), NO, NO, id="required-added"),
        pytest.param(A | CLOSED, obj("b", a=TEXT, b={"default": 1}), MEANING, MEANING, id="defaulted-added"),
        pytest.param(AB, A, None, None, id="removed-from-open"),
        pytest.param(AB | CLOSED, A | CLOSED, NO, None, id="removed-from-closed"),
        pytest.param(A, A | CLOSED, NO, None, id="closed"),
        pytest.param(A | map_of(TEXT), AB | map_of(TEXT), NO, NO, id="added-against-its-cover"),
        pytest.param(A | map_of(WHOLE), AB | map_of(WHOLE), None, None, id="added-under-its-cover"),
        pytest.param(map_of(TEXT), map_of(WHOLE), NO, NO, id="map-retyped"),
        pytest.param(A, obj(a=WHOLE), NO, NO, id="retyped"),
        pytest.param(A, obj(a={}), None, None, id="untyped"),
        pytest.param(A, {"allOf": [A, {"title": "x"}]}, None, None, id="respelled"),
        pytest.param(conditional(5), conditional(3), UNSURE, UNSURE, id="then-tightened"),
        pytest.param(conditional(3), conditional(5), None, None, id="then-loosened"),
        pytest.param(conditional(3), conditional(3) | {"maxProperties": 9}, NO, NO, id="beside-a-condition"),
        pytest.param({"anyOf": [WHOLE, NUMBER]}, {"oneOf": [WHOLE, NUMBER]}, UNSURE, UNSURE, id="any-to-one"),
        pytest.param(
            {"oneOf": [event("a"), event("b")]},
            {"oneOf": [event("c"), event("b"), event("a")]},
            *(None, None),
            id="event-added",
        ),
        pytest.param(
            {"oneOf": [event("a"), event("b")]}, {"oneOf": [event("a")]}, NO, NO, id="event-removed"
        ),
        pytest.param(SEALED | {"allOf": [A]}, SEALED | {"allOf": [AB]}, None, None, id="added-to-sealed"),
        pytest.param(
            SEALED | {"allOf": [AB]}, SEALED | {"allOf": [A]}, UNSURE, None, id="removed-from-sealed"
        ),
        pytest.param(NUMBER | {"multipleOf": 0.3}, NUMBER | {"multipleOf": 0.1}, None, None, id="finer-step"),
        pytest.param(TEXT, MOMENT, MEANING, MEANING, id="format-added"),
        pytest.param(connect_decimal(scale="2"), connect_decimal(scale="4"), MEANING, MEANING, id="rescaled"),
        pytest.param(
            obj(a={"$ref": "#"}, b=WHOLE), obj(a={"$ref": "#"}, b=NUMBER), None, None, id="recursive"
        ),
    ],
)
def test_verdicts(old, new, strict, lenient):
    found = [verdicts(parse(old), parse(new), policy) for policy in ("STRICT", "LENIENT")]

    assert found == [{strict} - {None}, {lenient} - {None}]


def test_a_change_in_a_reference_is_found_and_located():
    order = obj(lines=array({"$ref": "money.json"}))
    old, new = (parse(order, {"money.json": obj(units=units)}) for units in (WHOLE, TEXT))

    (finding,) = check_compatibility(new, [old], "BACKWARD")

    assert (finding.field, finding.reason) == ("lines[].units", "the reader does not accept the type integer")


def test_too_many_combinations_cannot_be_told():
    choices = [{"anyOf": [{"required": [f"a{n}"]}, {"required": [f"b{n}"]}]} for n in range(40)]

    assert verdicts(parse({"allOf": choices}), parse({"allOf": choices, "minProperties": 0})) == {UNSURE}


def test_what_is_strictly_compatible_accepts_all_that_the_writer_does():
    """Without oneOf, where Confluent's rule lets branches overlap."""
    random, compatible = Random(3), 0
    documents = [random_document(random) for _ in range(200)]
    stated = [random_schema(random, choices=("anyOf", "allOf")) for _ in range(120)]
    valid = [
        {n for n, each in enumerate(documents) if jsonschema.Draft7Validator(s).is_valid(each)}
        for s in stated
    ]
    schemas = [parse(each) for each in stated]
    for old, new in product(range(len(stated)), repeat=2):
        if not verdicts(schemas[old], schemas[new]):
            compatible += 1
            assert valid[old] <= valid[new], (
                stated[old],
                stated[new],
                documents[min(valid[old] - valid[new])],
            )
    assert compatible > 1000
