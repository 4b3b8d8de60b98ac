import pytest

from gateway.schema.compatibility import check_compatibility
from gateway.schema.protobuf.numbers import number_problems
from gateway.schema.protobuf.parse import parse_protobuf
from tests.support.protobuf import PROTO2, PROTO3, message

BREAKS, CHANGES = "incompatible", "changed-meaning"


def findings(old, new):
    return [(each.verdict, each.field) for each in check_compatibility(new, [old], "BACKWARD")]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("int32 a = 1;", "int64 renamed = 1; string b = 2; message N {}", []),
        ("int32 a = 1; map<string, M> b = 2;", "", []),
        ("map<string, M> a = 1;", "map<string, M> b = 1;", []),
        ("string a = 1;", "repeated bytes a = 1;", []),
        ("E a = 1; enum E { X = 0; Y = 1; }", "int32 a = 1;", []),
        ("int32 a = 1;", "oneof o { int32 a = 1; int32 b = 2; }", []),
        ("oneof o { int32 a = 1; int32 b = 2; }", "int32 a = 1; oneof o { int32 b = 2; }", []),
        ("optional int32 a = 1;", "", []),
        ("int32 a = 1;", "reserved 1; string a = 2;", []),
        ("int64 a = 1;", "int32 a = 1;", [(CHANGES, "M.a")]),
        ("bytes a = 1;", "string a = 1;", [(CHANGES, "M.a")]),
        ("repeated int32 a = 1;", "int32 a = 1;", [(CHANGES, "M.a")]),
        ("bool a = 1; bool b = 2;", "bool b = 1; bool a = 2;", [(CHANGES, "M.a"), (CHANGES, "M.b")]),
        ("int32 a = 1;", "int32 a = 2;", [(BREAKS, "M.a")]),
        ("int32 a = 1;", "sint32 a = 1;", [(BREAKS, "M.a")]),
        ("float a = 1;", "double a = 1;", [(BREAKS, "M.a")]),
        ("bytes a = 1;", "M a = 1;", [(BREAKS, "M.a")]),
        ("M a = 1; message N {}", "N a = 1; message N {}", [(BREAKS, "M.a")]),
        ("repeated M a = 1;", "map<string, M> a = 1;", [(BREAKS, "M.a[]")]),
        ("map<int32, M> a = 1;", "map<string, M> a = 1;", [(BREAKS, "M.a[]")]),
        ("optional int32 a = 1;", "repeated int32 a = 1;", [(BREAKS, "M.a")]),
        ("message N {}", "", [(BREAKS, "M.N")]),
        ("oneof o { bool a = 1; bool b = 2; }", "oneof o { bool a = 1; }", [(BREAKS, "M.b")]),
        ("bool a = 1; bool b = 2;", "oneof o { bool a = 1; bool b = 2; }", [(BREAKS, "M.o")]),
        ("bool a = 1; oneof o { bool b = 2; }", "oneof o { bool a = 1; bool b = 2; }", [(BREAKS, "M.o")]),
    ],
)
def test_each_change_has_its_verdict(old, new, expected):
    assert findings(message(old), message(new)) == expected


def test_a_required_field_can_be_neither_added_nor_removed():
    without, required = message("", syntax=PROTO2), message("required string a = 1;", syntax=PROTO2)

    assert findings(without, required) == findings(required, without) == [(BREAKS, "M.a")]


def test_a_package_cannot_change():
    old, new = (parse_protobuf(f"{PROTO3}package {name}; message M {{}}") for name in "ab")

    assert findings(old, new) == [(BREAKS, "")]


def test_imports_are_compared():
    order = PROTO3 + 'import "money.proto"; message Order { repeated Money prices = 1; }'
    old, new = (
        parse_protobuf(order, {"money.proto": f"{PROTO3}message Money {{ {kind} units = 1; }}"})
        for kind in ("int64", "string")
    )

    assert findings(old, new) == [(BREAKS, "Order.prices[].units")]


@pytest.mark.parametrize(
    ("revisions", "expected"),
    [
        (["int32 a = 1;"], []),
        (["int32 a = 1;", "reserved 1; int32 b = 2;"], []),
        (["int32 a = 1;", "int32 renamed = 1;"], []),
        (["int32 a = 1;", "", "int32 a = 1;"], []),
        (["reserved 1 to 2;", "reserved 1, 2 to max;"], []),
        (["int32 a = 1;", ""], ["field-number-not-reserved"]),
        (["int32 a = 1;", "reserved 1;", ""], ["field-number-not-reserved"]),
        (["reserved 5 to max;", ""], ["field-number-not-reserved"]),
        (["int32 a = 1;", "", "int32 b = 1;"], ["field-number-reused"]),
        (["reserved 1;", "int32 b = 1;"], ["field-number-reused"]),
    ],
)
def test_a_removed_number_must_be_reserved_and_stay_unused(revisions, expected):
    *history, new = map(message, revisions)
    problems = list(number_problems(new, history))

    assert [problem.code for problem in problems] == expected
    assert all("`reserved " in problem.fix for problem in problems)
