import pytest

from tests.support.offline import array, decimal, enum, faults, logical, map_of, offline, record

LINE = record("Line", sku="string", n="int")
LINES, ROWS = record(a=array(LINE)), record(a=array(record("Row", id="string", n="long")))
ONE, TWO = {"sku": "A", "n": 1}, {"sku": "B", "n": 2}
MAYBE = record(a=["null", LINE])
EVENTS = [record("Charge", cents="long"), record("Refund", cents="long")]
UUID_BYTES = {"type": "fixed", "name": "U", "size": 16}
MILLIS, MICROS = logical("long", "timestamp-millis"), logical("long", "timestamp-micros")


def a(type_):
    return record(a=type_)


def migrate(tmp_path, old, new, upgrade, value):
    return offline(tmp_path, old, (new, {"upgrade": upgrade})).check_value({"a": value}, version=1)


@pytest.mark.parametrize(
    ("old", "new", "upgrade", "value", "expected"),
    [
        (LINES, ROWS, {"a[].id": "item.sku"}, [ONE, TWO], [{"id": "A", "n": 1}, {"id": "B", "n": 2}]),
        (LINES, ROWS, {"a[].id": "item.sku"}, [], []),
        (
            LINES,
            ROWS,
            {"a": "message.a.filter(l, l.n > 1)", "a[].id": "item.sku"},
            [ONE, TWO],
            [{"id": "B", "n": 2}],
        ),
        (LINES, a(array("string")), {"a": "message.a.map(l, l.sku)", "$drops": ["a[].n"]}, [ONE], ["A"]),
        (LINES, a(array("string")), {"a[]": "item.sku", "$drops": ["a[].n"]}, [ONE, TWO], ["A", "B"]),
        (LINES, a(LINE), {"a": "message.a[0]"}, [TWO], TWO),
        (
            a(array(record("Box", line=LINE))),
            LINES,
            {"a": "message.a.map(b, b.line)"},
            [{"line": ONE}],
            [ONE],
        ),
        (a(map_of("int")), a(map_of("string")), {"a[]": "string(item)"}, {"k": 1}, {"k": "1"}),
        (a(array(array("int"))), a(array(array("long"))), {"a[][]": "item + 1"}, [[1], []], [[2], []]),
        (
            a(array(["null", LINE])),
            a(array(["null", record("L", n="long")])),
            {"a[].n": "item.n + 1", "$drops": "a[].sku"},
            [None, ONE],
            [None, {"n": 2}],
        ),
        (a("int"), a(record("O", i=record("I", n="int"))), {"a.i.n": "message.a"}, 5, {"i": {"n": 5}}),
        (
            a("int"),
            a(record("O", n="int", d=("int", {"default": 3}))),
            {"a.n": "message.a"},
            5,
            {"n": 5, "d": 3},
        ),
        (MAYBE, a(["null", record("L", id="string", n="int")]), {"a.id": "message.a.sku"}, None, None),
        (
            MAYBE,
            a(["null", record("L", id="string", n="int")]),
            {"a.id": "message.a.sku"},
            ONE,
            {"id": "A", "n": 1},
        ),
        (MAYBE, a(["null", "string"]), {"a": "message.?a.sku", "$drops": ["a.n"]}, None, None),
        (a(["null", "long"]), a("long"), {}, 4, 4),
        (a("long"), a("int"), {}, 2**31 - 1, 2**31 - 1),
        (a("string"), a(enum("X", "Y")), {}, "Y", "Y"),
        (a(enum("X", "Y")), a(enum("Y", "X")), {}, "Y", "Y"),
        (a("long"), a("string"), {"a": "string(message.a)"}, 2**53 + 1, "9007199254740993"),
        (a("double"), a(decimal(6, 2)), {"a": "decimal(message.a, 2, 'half_up')"}, 4.345, "4.35"),
        (a("float"), a(decimal(6, 2)), {"a": "decimal(message.a, 2, 'half_up')"}, 4.345, "4.35"),
        (a("double"), a("long"), {"a": "decimal(message.a, 2, 'half_up') * decimal(100)"}, 4.35, 435),
        (a(decimal(4, 2)), a(decimal(8, 4)), {}, "12.50", "12.5000"),
        (a(MILLIS), a(MICROS), {}, 7, 7000),
        (
            a(UUID_BYTES),
            a(UUID_BYTES | {"logicalType": "uuid"}),
            {},
            "A" * 22 + "==",
            "00000000-0000-0000-0000-000000000000",
        ),
    ],
)
def test_a_mapping_gives_the_value(tmp_path, old, new, upgrade, value, expected):
    verdict = migrate(tmp_path, old, new, upgrade, value)

    assert (verdict.violations, verdict.values.get("v2")) == ((), {"a": expected})


@pytest.mark.parametrize(
    ("old", "new", "value", "fault"),
    [
        (a("long"), a("int"), 2**31, ("out-of-range", "a")),
        (a("long"), a("double"), 2**53 + 1, ("inexact", "a")),
        (a("double"), a("float"), 0.1, ("inexact", "a")),
        (a("string"), a(enum("X", default="X")), "Z", ("unknown-symbol", "a")),
        (a(decimal(8, 4)), a(decimal(4, 2)), "1.2345", ("inexact", "a")),
        (a(decimal(8, 2)), a(decimal(4, 2)), "123.45", ("excess-precision", "a")),
        (a(MICROS), a(MILLIS), 1500, ("inexact", "a")),
        (a(["null", "long"]), a("long"), None, ("schema-mismatch", "a")),
        (a(EVENTS), a(EVENTS[0]), {"Refund": {"cents": 5}}, ("schema-mismatch", "a")),
        (
            ROWS,
            a(array(record("Row", id="string", n="int"))),
            [{"id": "", "n": 2**40}],
            ("out-of-range", "a[].n"),
        ),
    ],
)
def test_a_value_that_would_change_misses_only_the_new_output(tmp_path, old, new, value, fault):
    verdict = migrate(tmp_path, old, new, {}, value)

    assert faults(verdict.violations) == [fault]
    assert list(verdict.values) == ["v1"]
    assert verdict.violations[0].outputs == ("v2",)


def test_versions_chain_and_stop_where_there_is_no_downgrade(tmp_path):
    contract = offline(
        tmp_path,
        record(a="long"),
        (record(b="long"), {"upgrade": {"b": "message.a + 1"}, "rules": {"small": "message.b < 100"}}),
        (record(c="long"), {"upgrade": {"c": "message.b * 2"}, "downgrade": {"b": "message.c / 2"}}),
    )

    assert contract.check_value({"a": 1}).values == {"v1": {"a": 1}, "v2": {"b": 2}, "v3": {"c": 4}}
    stopped, newer = contract.check_value({"a": 99}), contract.check_value({"c": 4})
    assert [(each.rule, each.outputs) for each in stopped.violations] == [("small", ("v2", "v3"))]
    assert newer.values == {"v2": {"b": 2}, "v3": {"c": 4}}
    assert [(each.rule, each.outputs) for each in newer.violations] == [("no-downgrade", ("v1",))]


def test_an_expression_that_fails_names_the_field_that_it_maps(tmp_path):
    new = a(array(record("Row", id="string", n="int")))
    verdict = migrate(tmp_path, ROWS, new, {"a[].n": "1 / item.n"}, [{"id": "", "n": 0}])

    assert faults(verdict.violations) == [("evaluation-error", "a[].n")]
