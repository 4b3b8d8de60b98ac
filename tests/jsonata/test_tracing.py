import random

import jsonatapy
import pytest

from gateway.contract.diagnostics import ContractError
from gateway.contract.places import Place
from gateway.jsonata.program import check
from gateway.jsonata.syntax import JsonataError
from gateway.jsonata.trace import trace
from gateway.schema.values import ValueFault
from tests.support.offline import array, load, map_of, parse, record, tagged

LINE = record("L", sku="string", note=tagged("string"))
OLD = record(id="string", mail=tagged("string"), lines=array(LINE), attrs=tagged(map_of("string")))
DROPS = ["id", "mail", "lines", "attrs"]


def codes(tmp_path, new, expression, old=OLD, drops=DROPS):
    try:
        load(tmp_path, old, (new, {"upgrade": {"$jsonata": expression, "$drops": drops}}))
    except ContractError as error:
        return {each.code for each in error.diagnostics if each.severity == "error"}
    return set()


@pytest.mark.parametrize(
    "expression",
    [
        "mail",
        "$$.'mail'",
        "lines[0].note",
        "lines.$$.mail",
        "mail.$uppercase()",
        "mail.$substring(1, 2)",
        "mail ~> $trim",
        "$string($)",
        "$string()",
        "*[0]",
        "**[0]",
        "attrs.colour",
        "$keys(attrs)[0]",
        '$lookup($, "mail")',
        "$lookup($, id)",
        'mail = "x" ? "a" : "b"',
        'lines[note = "x"].sku',
        "lines^(note)[0].sku",
        '$string($count(lines[note = "x"]))',
        '($m := mail; {"k": $m}.k)',
        "($f := function() {mail}; lines.$f())",
        "$map(lines, function($l) {$l.note})",
        '$filter(lines, function($l) {$l.note = "x"}).sku',
        "$reduce(lines.sku, function($a, $b) {mail})",
        "$replace(id, /x/, function($m) {mail})",
        "$keys({mail: 1})",
        '$sift($, function($v) {$v = "x"}).id & $sift($, function($v, $k) {$k != "id"}).mail',
        '($ ~> |lines|{"sku": note}|).lines.sku',
        "id ?? mail",
        '$string($exists($sift($, function($v) {mail = "x"})))',
    ],
)
def test_a_tagged_value_cannot_reach_an_untagged_field(tmp_path, expression):
    assert codes(tmp_path, record(memo="string"), f'{{"memo": {expression}}}') == {"tag-lost"}
    assert codes(tmp_path, record(memo=tagged("string")), f'{{"memo": {expression}}}') == set()


@pytest.mark.parametrize(
    "expression",
    [
        "lines.%.id",
        "lines@$l.id",
        "lines#$i.sku",
        "($f := function($n) {$n ? $f($n) : id}; $f(0))",
        "($x := id; $x := id; $x)",
        "$substring(?, 1)(id)",
    ],
)
def test_what_cannot_be_traced_is_refused_only_beside_tags(tmp_path, expression):
    untagged = record(id="string", lines=array(record("L", sku="string")))
    whole = f'{{"memo": {expression}}}'

    assert codes(tmp_path, record(memo="string"), whole) == {"untraceable"}
    assert codes(tmp_path, record(memo="string"), whole, untagged, []) == set()


@pytest.mark.parametrize(
    "expression",
    [
        '{"ref": $trim(id), "to": {"mail": $trim(mail)}, "lines": [lines.{"sku": sku, "note": note}]}',
        '{"ref": $exists(mail) and mail != null ? id : "none", "to": {"mail": mail}, "lines": lines}',
        """$merge([$sift($, function($v, $k) {$not($k in ["id", "mail", "attrs"])}),
                   {"ref": $.'id', "to": {"mail": $.'mail'}}])""",
        '$ ~> |$|{"ref": id, "to": {"mail": mail}}, ["id", "mail", "attrs"]|',
        """($line := function($l) {{"sku": $trim($l.sku), "note": $l.note}};
            {"ref": id, "to": {"mail": mail}, "lines": [$map(lines[sku != ""], $line)]})""",
    ],
)
def test_the_usual_shapes_are_traced_field_by_field(tmp_path, expression):
    new = record(ref="string", to=record("T", mail=tagged("string")), lines=array(LINE))
    leaky = record(ref="string", to=record("T", mail="string"), lines=array(LINE))

    assert codes(tmp_path, new, expression) == set()
    assert codes(tmp_path, leaky, expression) == {"tag-lost"}


LEAVES = [
    "id",
    "id",
    "mail",
    "lines",
    "lines",
    "sku",
    "note",
    "$",
    "$$",
    "$v",
    "$v",
    "$k",
    '"mail"',
    '"id"',
    "0",
    "1",
]
FORMS = [
    *("@.@", "@.@", "@[@]", "@[]", "(@)", "[@, @]", '{"id": @, "sku": @}', '@{"id": @}', "@^(@)", "{@: @}"),
    *("@ & @", "@ = @", "@ != @", "@ in @", "@ and @", "@ or @", "@ + @", "@ * @", "-@", "@ < @"),
    *("@ ? @ : @", "@ ? @", "@ ?: @", "@ ?? @", "($v := @; @)", "@ ~> $string", "@ ~> $append(@)"),
    *("$string(@)", "$string()", "$length(@)", "$count(@)", "$exists(@)", "$merge([@, @])", "$lookup(@, @)"),
    *("$keys(@)", "$substring(@, @)", "$substringAfter(@)", "$contains(@)", "$spread(@)", "$reverse(@)"),
    *(f"${name}(@, function($v, $k) {{@}})" for name in ("map", "filter", "sift", "each", "reduce", "sort")),
    *("($f := function($v) {@}; @.$f(@))", '@ ~> |$|{"id": @}|', '@ ~> |lines|{"sku": @}, "note"|'),
]


def random_expression(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(LEAVES)
    first, *rest = rng.choice(FORMS).split("@")
    return first + "".join(random_expression(rng, depth - 1) + piece for piece in rest)


def sample(first, second):
    lines = [{"sku": "id", "note": first}, {"sku": "b", "note": second}]
    return {"id": "mail", "mail": first, "lines": lines, "attrs": {first: second}}


def test_a_result_that_is_traced_as_untagged_never_depends_on_a_tagged_value():
    rng, message, compared = random.Random(4), Place(parse(OLD).type), 0
    samples = [sample("id", "mail"), sample("zz", "b"), sample("", "id")]
    for _ in range(6000):
        source = random_expression(rng, rng.randint(1, 3))
        try:
            program = check(source)
            results = [program.evaluate(each) for each in samples]
        except (JsonataError, ValueFault):
            continue
        # In a function, the library's two evaluators disagree on the context that `$string()` takes.
        if not ("function" in source and "()" in source):
            assert results[0] == jsonatapy.evaluate(source, samples[0]), f"a guard changed {source}"
        shape = trace(program.tree, message).result
        if not any(
            leaf.tags for place in (*shape.sources(), *shape.all_influences()) for leaf in place.leaves()
        ):
            compared += 1
            assert results[0] == results[1] == results[2], source

    assert compared > 500
