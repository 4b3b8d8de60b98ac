from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.contract.diagnostics import ContractError
from gateway.jsonata import program
from gateway.migration.rehearse_examples import hidden_names
from gateway.schema.fit import Fitters
from tests.support.offline import array, decimal, faults, load, logical, map_of, offline, record, tagged

BIG = 9007199254740993
MILLIS, MICROS = logical("long", "timestamp-millis"), logical("long", "timestamp-micros")
LINES = array(record("L", sku="string"))
ROWS = array(array(["null", "long"]))
EVENT = [record("Charge", cents="long"), record("Refund", cents="long")]
REFUND = {"Refund": {"cents": 5}}
RENAME = '$merge([$sift($, function($v, $k) {$k != "a"}), {"b": $.a}])'


def versions(old, new, expression, **more):
    return old, (new, {"upgrade": {"$jsonata": expression, **more}})


def migrated(tmp_path, old, new, expression, value):
    """Take field `a` to field `b`, and return its value or the faults."""
    contract = offline(tmp_path, *versions(record(a=old), record(b=new), f'{{"b": {expression}}}'))
    verdict = contract.check_value({"a": value}, version=1)
    assert "v1" in verdict.values
    assert "CANARY" not in str(verdict.violations)
    return verdict.values["v2"]["b"] if "v2" in verdict.values else tuple(faults(verdict.violations)[0])


@pytest.mark.parametrize(
    ("old", "new", "expression", "value", "expected"),
    [
        (LINES, array("string"), "[a.sku]", [], []),
        (LINES, array("string"), "[a.sku]", [{"sku": "A"}], ["A"]),
        (LINES, array("string"), "a.sku", [{"sku": "A"}, {"sku": "B"}], ["A", "B"]),
        (ROWS, array(["null", "long"]), "[$map(a, function($r) {$r[1]})]", [[1, None], [2, 9]], [None, 9]),
        (LINES, map_of(array("string")), '{"all": [a.sku]}', [], {"all": []}),
        ("long", "long", "a", BIG, BIG),
        ("long", "long", "$exists(a) ? a : 0", -(2**63), -(2**63)),
        ("long", "string", "$string(a)", 2**53 - 1, "9007199254740991"),
        ("double", "long", "$round(a * 100)", 4.35, 435),
        ("double", "long", "$round(a)", 4.5, 4),
        ("double", "double", "a * 2", 1.0, 2.0),
        ("double", "double", "a", "NaN", "NaN"),
        ("bytes", ["null", "bytes"], "a", "/wA=", "/wA="),
        (decimal(30, 2), decimal(32, 4), "a", "1234567890123456789012.25", "1234567890123456789012.2500"),
        (decimal(6, 2), "long", "$round(a * 100)", "4.35", 435),
        ("long", decimal(6, 2), "a / 100", 435, "4.35"),
        (MILLIS, MICROS, "a", 1500, 1_500_000),
        (MILLIS, MICROS, "a * 1000", 1500, 1_500_000),
        (MILLIS, "string", "$fromMillis(a)", 0, "1970-01-01T00:00:00.000Z"),
        ("string", MILLIS, "$toMillis(a)", "1970-01-01T09:00:01+09:00", 1000),
        ("string", "long", "a ~> $number() ~> $abs", "-7", 7),
        (map_of("long"), map_of("long"), "a", {"x": BIG}, {"x": BIG}),
        (EVENT, "string", "a.`$branch` & a.cents", REFUND, "Refund5"),
        (["long", "string"], ["string", "long"], "a", 5, 5),
        (["long", "string"], "string", "a", "text", "text"),
    ],
)
def test_a_value_comes_through_exactly(tmp_path, old, new, expression, value, expected):
    assert migrated(tmp_path, old, new, expression, value) == expected


@pytest.mark.parametrize(
    ("old", "new", "expression", "value", "rule", "field"),
    [
        (LINES, array("string"), "a.sku", [{"sku": "A"}], "wrong-type", "b"),
        (LINES, (array("string"), {"default": []}), "a.sku", [], "missing-field", "b"),
        (LINES, (["null", array("string")], {"default": None}), "a.sku", [], "missing-field", "b"),
        ("long", "string", "$string(a)", BIG, "inexact", "a"),
        ("long", "long", "a + 0", BIG, "inexact", "a"),
        ("long", "long", "(a * a) % 10", 94906267, "inexact", ""),
        ("string", "string", "$string($number(a))", str(BIG), "inexact", ""),
        (array("long"), "string", "$string(a ~> $sum)", [2**53 - 1, 2], "inexact", ""),
        ("double", "long", "a * 100", 4.35, "inexact", "b"),
        ("double", decimal(30, 20), "a + 0.2", 0.1, "inexact", "b"),
        ("double", "float", "a + 0", 0.1, "inexact", "b"),
        ("long", "double", "1 / a", 0, "inexact", ""),
        (decimal(30, 2), "string", "$string(a)", "12345678901234.56", "inexact", "a"),
        ("string", "boolean", "a", "false", "wrong-type", "b"),
        ("string", MILLIS, "$toMillis(a)", "2026-03-01T09:00:00", "time-zone", ""),
        ("string", MILLIS, "a", "2026-03-01T09:00:00", "time-zone", "b"),
        ("string", "long", "$number(a)", "CANARY", "evaluation-error", ""),
        ("string", "string", "$error(a)", "CANARY", "evaluation-error", ""),
        (
            map_of("long"),
            record("I", x=("long", {"default": 0})),
            "a",
            {"CANARY": 1},
            "undeclared-field",
            "b",
        ),
        (
            "string",
            record("I", x="long"),
            '{"x": 1, (a ? "cuopon" : "y"): 2}',
            "x",
            "undeclared-field",
            "b.cuopon",
        ),
        (EVENT, EVENT, '{"cents": a.cents}', REFUND, "ambiguous-union", "b"),
        (EVENT, ["null", EVENT[0]], "a", REFUND, "wrong-type", "b"),
        (["int", "long"], ["int", "long"], "a > 0 ? a : 0", 5, "ambiguous-union", "b"),
        ("long", "long", "($f := function($n) {1 + $f($n)}; $f(a))", 1, "evaluation-limit", ""),
        ("long", "long", "$count([1..a])", 5_000_000, "evaluation-limit", ""),
        ("long", "string", '$pad("", a)', 10**12, "evaluation-limit", ""),
        ("string", "string", "$reduce([1..60], function($s, $n) {$s & $s}, a)", "x", "evaluation-limit", ""),
    ],
)
def test_a_value_that_would_change_is_a_dead_letter(tmp_path, old, new, expression, value, rule, field):
    assert migrated(tmp_path, old, new, expression, value) == (rule, field)


def test_an_endless_loop_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setitem(program._LIMITS, "timeout", 50)

    assert (
        migrated(tmp_path, "long", "long", "($f := function($n) {$f($n)}; $f(a))", 1)[0] == "evaluation-limit"
    )


@pytest.mark.parametrize(
    ("old", "new", "expression", "value", "branch"),
    [
        (EVENT, EVENT[::-1], "a", REFUND, 0),
        (EVENT, EVENT, '$merge([a, {"cents": a.cents * 2}])', REFUND, 1),
        (EVENT, EVENT, '{"$branch": a.`$branch`, "cents": a.cents}', REFUND, 1),
        (["int", "long"], ["int", "long"], "a", {"long": 5}, 1),
    ],
)
def test_a_union_keeps_its_branch(tmp_path, old, new, expression, value, branch):
    contract = load(tmp_path, *versions(record(a=old), record(b=new), f'{{"b": {expression}}}'))
    source = Fitters(from_json=True).fitter(contract.versions[1].type, "")({"a": value})

    assert contract.versions[2].upgrade.step.mapper.compile()(source)["b"].index == branch


@pytest.mark.parametrize(
    ("expression", "code", "named"),
    [
        *[(f'{{"b": a & ${name}()}}', "unrepeatable", name) for name in sorted(program.UNREPEATABLE)],
        ('($f := $now; {"b": a & $f()})', "unrepeatable", "$now"),
        ('{"b": $string($toMillis(a, "[H]:[m]"))}', "unrepeatable", "clock"),
        ('{"b": a', "jsonata-syntax", "ends"),
        ('{"b": $uppercas(a)}', "unknown-name", "$uppercase"),
        ('{"b": a, "cuopon": a}', "unknown-field", "cuopon"),
        ('{"b": a, "coupon": cuopon}', "unknown-field", "cuopon"),
        ('$merge([$, {"coupon": a}])', "unmapped-field", "b is required"),
        ('{"b": "x"}', "undeclared-drop", "$drops: [a]"),
        (f'{{"b": a & {BIG}}}', "inexact", "round"),
        ("(" * 200 + "a" + ")" * 200, "too-deep", "100"),
    ],
)
def test_a_mistake_is_refused_at_load(tmp_path, expression, code, named):
    new = record(b="string", coupon=(["null", "string"], {"default": None}))
    with pytest.raises(ContractError) as refusal:
        load(tmp_path, *versions(record(a="string"), new, expression))

    assert {each.code for each in refusal.value.diagnostics if each.severity == "error"} == {code}
    assert named in str(refusal.value)


@pytest.mark.parametrize(
    ("old", "new", "expression"),
    [
        ("bytes", "string", "$string(a)"),
        (decimal(4, 2), "double", "a"),
        (MILLIS, MICROS, "a > 0 ? a"),
        (array(MILLIS), array(MICROS), "$sort(a)"),
        (LINES, map_of(array("string")), '{"all": a.sku}'),
        (LINES, ["string", array("string")], "a.sku"),
    ],
)
def test_a_mapping_that_would_change_meaning_is_refused(tmp_path, old, new, expression):
    with pytest.raises(ContractError, match="type-mismatch"):
        load(tmp_path, *versions(record(a=old), record(b=new), f'{{"b": {expression}}}'))


def test_cel_mappings_cannot_stand_beside_it(tmp_path):
    with pytest.raises(ContractError, match="invalid-target"):
        load(tmp_path, *versions(record(a="int"), record(b="int"), RENAME, b="message.a"))


def test_a_rename_goes_both_ways_with_tags_defaults_and_any_thread(tmp_path):
    kept = {"id": "long", "note": tagged("string", "R"), "next": ["null", record("N", next=["null", "N"])]}
    new = record(b=tagged("string", "M"), added=(array("int"), {"default": []}), **kept)
    down = {"$jsonata": '$ ~> |$|{"a": b}, ["b", "added"]|', "$drops": ["added"]}
    contract = offline(
        tmp_path,
        record(a=tagged("string", "M"), **kept),
        (new, {"upgrade": {"$jsonata": f"/* rename */\r\n{RENAME}"}, "downgrade": down}),
    )
    sent = {"id": BIG, "note": "CANARY", "next": {"next": {"next": None}}}
    shown = sent | {"note": "[redacted]"}
    expected = {"v1": {"a": "A***", **shown}, "v2": {"b": "A***", "added": [], **shown}}

    assert contract.check_value({"a": "Annie", **sent}).values == expected
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(contract.check_value, {"a": "Annie", **sent}).result().values == expected
    assert contract.check_value({"b": "Annie", "added": [], **sent}).values == expected


def test_rehearsal_hides_a_field_that_feeds_a_tagged_one(tmp_path):
    old, new = record(a="string", n="int"), record(b=tagged("string"), n="int")

    assert hidden_names(load(tmp_path, *versions(old, new, RENAME))) == {"a", "b"}
