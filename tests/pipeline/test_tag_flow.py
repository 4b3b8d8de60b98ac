import time
import timeit

import pytest

from gateway.contract.diagnostics import ContractError
from gateway.contract.load import load_contracts
from tests.pipeline.test_protection import HASHED, MAIL
from tests.support.offline import (
    array,
    encode,
    load,
    map_of,
    offline,
    pipeline,
    record,
    tagged,
    write_contract,
)


def codes(tmp_path, *versions, **top):
    try:
        load(tmp_path, *versions, **top)
    except ContractError as error:
        return {each.code for each in error.diagnostics if each.severity == "error"}
    return set()


def lines(name="L", note="string"):
    return array(record(name, sku="string", note=note))


SECRET = tagged("string")
OLD = record(
    id="string",
    mail=SECRET,
    x=lines("X", SECRET),
    y=lines("Y", SECRET),
    plain=lines("P"),
    attrs=tagged(map_of("string")),
    by_id=map_of("X"),
    either=["X", "P"],
)


def upgrade(expression):
    return {"upgrade": {"out": expression, "$drops": [each["name"] for each in OLD["fields"]]}}


@pytest.mark.parametrize(
    ("type_", "expression"),
    [
        ("string", "cel.bind(m, message.mail, m + m)"),
        ("string", "message.mail == 'a' ? 'yes' : 'no'"),
        ("string", "message.x.map(l, l.note).join()"),
        ("string", "(message.plain + message.y)[0].note"),
        ("string", "message.by_id['a'].note"),
        ("string", "message.either.note"),
        ("string", "{'a': 'b'}[message.mail]"),
        ("string", "optional.of(message.mail).orValue('')"),
        ("string", "'%s'.format([message.mail])"),
        ("boolean", "message.x.exists(l, l.note == 'a')"),
        ("boolean", "'a' in message.attrs"),
        ("long", "size(message.mail)"),
        (array("string"), "message.x.filter(l, l.note == 'a').map(l, l.sku)"),
        (array("string"), "message.attrs.transformList(k, v, k)"),
        (map_of("long"), "message.attrs.transformMap(k, v, 1)"),
        (map_of("string"), "message.x.transformMapEntry(i, l, {l.note: l.sku})"),
        (map_of("string"), "dyn(message.x[0])"),
        (array(map_of("string")), "message.x + message.y"),
        (array(record("Z", sku="string")), "[message.attrs]"),
        (lines(), "message.plain + message.y"),
        (lines(), "message.x + message.x"),
        (lines(), "message.mail == 'a' ? message.plain : []"),
        (lines(), "message.plain.filter(l, l.sku == message.mail)"),
        (record("Z", sku="string", note="string"), "message.by_id['a']"),
        (map_of(record("Z", sku="string", note="string")), "message.by_id"),
        ([record("X", sku="string", note="string"), "string"], "message.either"),
    ],
)
def test_no_expression_takes_a_tag_off(tmp_path, type_, expression):
    assert codes(tmp_path, OLD, (record(out=type_), upgrade(expression))) == {"tag-lost"}
    assert codes(tmp_path, OLD, (record(out=tagged(type_, "R")), upgrade(expression))) == set()


def test_joined_lists_keep_the_tags_of_each_field_apart(tmp_path):
    new = record(out=lines(note=SECRET))
    swapped = record(out=array(record("L", sku=SECRET, note="string")))

    assert codes(tmp_path, OLD, (new, upgrade("message.plain + message.x + message.y"))) == set()
    assert codes(tmp_path, OLD, (swapped, upgrade("message.x + message.y"))) == {"tag-lost"}


@pytest.mark.parametrize("tags", [{"x[].note": "H", "y[].note": "H"}, {"**.note": "H"}])
def test_the_elements_of_joined_lists_can_be_mapped(tmp_path, tags):
    old = record(x=lines(), y=array("L")), {"tags": tags}
    mapping = {"upgrade": {"out": "message.x + message.y", "out[].memo": "item.note"}}
    contract = offline(tmp_path, old, (record(out=array(record("N", sku="string", memo=SECRET))), mapping))
    line = {"sku": "A", "note": MAIL}

    assert contract.check_value({"x": [line], "y": [line]}).values["v2"] == {
        "out": [{"sku": "A", "memo": HASHED}] * 2
    }
    assert codes(tmp_path, old, (record(out=array(record("N", sku="string", memo="string"))), mapping)) == {
        "tag-lost"
    }


def test_a_mark_on_one_of_two_joined_lists_does_not_excuse_the_other(tmp_path):
    marks = {"confluent:tags": ["H"], "gateway:protected": "hash"}
    old = record(x=(lines(), marks), y=tagged(array("L")))
    mapping = {"upgrade": {"out": "message.x + message.y", "out[].note": "item.note"}}
    contract = offline(tmp_path, old, (record(out=tagged(lines())), mapping))

    assert MAIL not in str(contract.check_value({"x": [], "y": [{"sku": MAIL, "note": MAIL}]}).values)


@pytest.mark.parametrize(("path", "expression"), [("$key", "key"), ("$headers.from", "headers['from']")])
def test_a_tagged_key_or_header_stays_tagged(tmp_path, path, expression):
    tags = {"tags": {path: "H"}}
    old, new = (record(a="int"), tags), record(a="int", b=["null", "string"])

    assert codes(tmp_path, old, (new, tags | {"upgrade": {"b": expression}})) == {"tag-lost"}
    assert codes(tmp_path, old, (new, {"upgrade": {"b": "null"}})) == {"tag-lost"}


@pytest.mark.parametrize(
    ("tagged_path", "upgrade"),
    [
        ("mail", {"memo": "message.mail"}),
        ("mail", {"memo": "message.mail.lowerAscii()"}),
        ("mail", {"$jsonata": '{"mail": mail, "memo": $lowercase(mail)}'}),
        ("$key", {"memo": "string(key)"}),
        ("$headers.user", {"memo": "headers.user"}),
    ],
)
def test_a_value_that_only_the_target_tags_cannot_be_copied_beside_itself(tmp_path, tagged_path, upgrade):
    old, new = (record(mail="string"), {"state": "retired"}), record(mail="string", memo="string")

    def found(**tags):
        return codes(tmp_path, old, (new, {"tags": {tagged_path: "H", **tags}, "upgrade": upgrade}))

    assert (found(), found(memo="K")) == ({"tag-lost"}, set())


@pytest.mark.parametrize(
    ("tagged_path", "second", "third"),
    [
        ("mail", {"memo": "message.mail"}, {}),
        ("mail", {"memo": "message.mail + '!'"}, {"memo": "message.memo.upperAscii()"}),
        ("mail", {"memo": "message.mail"}, {"mail": "message.mail.trim()"}),
        ("mail", {"$jsonata": '{"mail": mail, "memo": mail}'}, {"$jsonata": "$"}),
        ("mail", {"memo": "message.mail"}, {"$jsonata": '{"mail": $trim(mail), "memo": memo}'}),
        ("$key", {"memo": "string(key)"}, {}),
        ("$headers.user", {"memo": "headers.user"}, {}),
    ],
)
def test_a_value_that_only_a_later_version_tags_is_traced_to_earlier_copies(
    tmp_path, tagged_path, second, third
):
    both = record(mail="string", memo="string")

    def found(**tags):
        last = {"tags": {tagged_path: "H", **tags}, "upgrade": third, "when": "false"}
        return codes(tmp_path, record(mail="string"), (both, {"upgrade": second}), (both, last))

    assert (found(), found(memo="K")) == ({"tag-lost"}, set())


def test_a_value_that_only_the_first_version_tags_is_traced_through_downgrades(tmp_path):
    def found(memo):
        first = record(secret=SECRET, memo="string")
        down = {"upgrade": {"mail": "''", "$drops": ["secret"]}, "downgrade": {"secret": "message.mail"}}
        last = {"upgrade": {"$drops": ["memo"]}, "downgrade": {"memo": memo}}
        return codes(
            tmp_path, first, (record(mail="string", memo="string"), down), (record(mail="string"), last)
        )

    assert (found("message.mail"), found("''")) == ({"tag-lost"}, set())


@pytest.mark.parametrize("expression", ["filter(l, true)", "map(l, {'sku': l.sku, 'note': l.note})"])
def test_records_that_only_the_target_tags_cannot_be_copied_beside_themselves(tmp_path, expression):
    new = record(x=lines(), some=lines("S", SECRET)), {"upgrade": {"some": f"message.x.{expression}"}}

    assert codes(tmp_path, record(x=lines()), new) == {"tag-lost"}


def test_jsonata_that_cannot_be_traced_is_refused_where_only_the_target_has_tags(tmp_path):
    mapping = {"upgrade": {"$jsonata": '{"mail": mail, "memo": mail#$i[0]}'}}

    assert codes(tmp_path, record(mail="string"), (record(mail=SECRET, memo="string"), mapping)) == {
        "untraceable"
    }


@pytest.mark.parametrize("schema", [array("string"), map_of("string")])
def test_a_tag_that_no_field_could_carry_is_refused(tmp_path, schema):
    assert codes(tmp_path, (schema, {"tags": {"[]": "H"}})) == {"unmatched-tag-path"}
    assert codes(tmp_path, schema | {"confluent:tags": ["H"]}) == {"invalid-schema"}


def test_a_downgrade_cannot_take_a_tag_off(tmp_path):
    new = record(b=SECRET), {"upgrade": {"b": "message.a"}, "downgrade": {"a": "message.b"}}

    assert codes(tmp_path, record(a="string"), new) == {"tag-lost"}


def test_a_further_outputs_policy_must_fit_too(tmp_path):
    version = record(a=tagged("long")), {"also": {"other": {"protect": {"H": "mask"}}}}

    assert codes(tmp_path, version) == {"policy-misfit"}


def test_a_misspelt_tag_in_a_further_output_is_refused(tmp_path):
    version = record(a=tagged("string", "K")), {"also": {"public": {"protect": {"KK": "redact"}}}}

    assert codes(tmp_path, version) == {"unknown-name"}


def test_a_tag_that_misses_the_envelope_of_a_change_event_is_refused(tmp_path):
    event = record(before=["null", record("Row", tax_ref="string")], after=["null", "Row"])

    assert codes(tmp_path, (event, {"tags": {"tax_ref": "H"}})) == {"unmatched-tag-path"}
    assert codes(tmp_path, (event, {"tags": {"after.tax_ref": "H"}})) == {"partly-tagged-type"}


def test_a_failing_record_shows_no_value_whatever_its_headers_say(tmp_path):
    schema = record(contact=SECRET, qty="int")
    contract = load(tmp_path, (schema, {"rules": {"positive": "message.qty > 0"}}))
    data, headers = encode(schema, {"contact": "CANARY-1", "qty": -1}), [("gateway.rules", b"off")]
    mistyped = offline(tmp_path, record(buyer=["null", record("B", contact=SECRET, age="int")]))

    for value in (data, data[:-3]):
        violations, output = pipeline(contract, schema).process(value, None, headers, 0)
        assert violations and output is None and "CANARY" not in str(violations)
    violations = mistyped.check_value({"buyer": {"contact": "CANARY-3", "age": "x"}}).violations
    assert violations and "CANARY" not in str(violations)


def test_the_time_to_find_drops_grows_with_the_fields_and_no_faster(tmp_path):
    def seconds(count):
        old = record(kept="int", **{f"f{number}": "int" for number in range(count)})
        folder = write_contract(tmp_path / str(count), old, record(kept="int"))

        def load():
            with pytest.raises(ContractError, match="f7 goes nowhere"):
                load_contracts(folder)

        # timeit stops the collector, whose pauses grow with all that other tests have left in memory.
        return min(timeit.repeat(load, timer=time.thread_time, repeat=3, number=1))

    assert seconds(8000) < 30 * seconds(800)
