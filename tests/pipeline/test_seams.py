"""Ways around a tag, between a key, a mapping and the shapes of JSON and Protobuf."""

import json
import time

import pytest

from gateway.pipeline.framing import prefix
from gateway.pipeline.output_schema import output_schema
from tests.pipeline.test_keys import keyed
from tests.support.offline import (
    Json,
    array,
    errors,
    faults,
    load,
    obj,
    offline,
    pipeline,
    proto,
    record,
    tagged,
)

MAIL = "canary@example.com"
HIDDEN = {"type": "string", "confluent:tags": ["H"]}
ROW = obj(id="integer", email="string")


def list_of(items):
    return {"type": "array", "items": items}


@pytest.mark.parametrize(
    ("full", "value"),
    [
        (obj(id="string", who=HIDDEN), MAIL),
        (obj(id="string", who=list_of(obj(mail=HIDDEN))), [{"mail": MAIL}]),
        (record(id="string", who=tagged(["null", "string"], "R")), MAIL),
        (record(id="string", who=record("Who", mail=tagged("string"))), {"mail": MAIL}),
        (
            proto(
                'message M { string id = 1; string who = 2 [(confluent.field_meta).tags = "M"]; }',
                "confluent/meta.proto",
            ),
            MAIL,
        ),
    ],
)
@pytest.mark.parametrize("mapping", [{"$drops": ["who"]}, {"$jsonata": "{'id': id}", "$drops": ["who"]}])
@pytest.mark.parametrize("sent_as", [1, 3])
def test_a_key_cannot_give_away_what_a_mapping_drops(tmp_path, full, value, mapping, sent_as):
    small, other = obj(id="string"), Json(obj(id="string", n="integer", optional=["n"]))
    if sent_as == 1:
        versions = full, (small, {"upgrade": mapping}), other
    else:
        made = {"who": json.dumps(value)}
        middle = small, {"upgrade": {"$drops": ["n"]}, "downgrade": {"id": "message.id"}}
        versions = other, middle, (full, {"upgrade": made, "downgrade": mapping})
    contract = offline(tmp_path, *versions)

    def sent(**envelope):
        verdict = contract.check_value({"id": "1", "who": value}, version=sent_as, **envelope)
        return set(verdict.values), {each.rule for each in verdict.violations}

    assert sent(key=b"1") == ({"v1", "v2", "v3"}, set())
    assert sent(key=MAIL.encode()) == (set(), {"exposed-in-key"})
    assert sent(headers=[("from", MAIL.encode())]) == (set(), {"exposed-in-header"})


@pytest.mark.parametrize(
    "upgrade",
    [
        {"all": "message.all.filter(each, each.shown)"},
        {"all": "message.all.filter(each, each.shown)", "all[].mail": "item.mail"},
        {"$jsonata": "{'all': [all[shown]]}"},
    ],
)
def test_a_key_cannot_give_away_what_a_mapping_filters_out(tmp_path, upgrade):
    people = array(record("Person", mail=tagged("string"), shown="boolean"))
    contract = offline(tmp_path, record(all=people), (record("New", all=people), {"upgrade": upgrade}))

    assert not contract.check_value({"all": [{"mail": MAIL, "shown": False}]}, key=MAIL.encode()).values


@pytest.mark.parametrize(
    ("new", "settings", "reached"),
    [
        (obj(who="string"), {"tags": {"who": "K"}}, {"v2"}),
        (Json(obj(), title="New"), {"upgrade": {"$drops": ["who"]}, "tags": {"$key": "H"}}, {"v2"}),
        (obj(), {"upgrade": {"$drops": ["who"]}, "also": {"clear": {"protect": {"H": "keep"}}}}, {"clear"}),
    ],
)
def test_a_key_may_hold_an_earlier_versions_value_where_the_contract_says_so(
    tmp_path, new, settings, reached
):
    contract = offline(tmp_path, record(who=tagged("string")), (new, settings))

    assert set(contract.check_value({"who": MAIL}, version=1, key=MAIL.encode()).values) == reached


@pytest.mark.parametrize(
    ("type_", "spell"),
    [
        ("int64", lambda n: prefix(1) + b"%d" % n),
        ("int64", lambda n: b'\xef\xbb\xbf{"id": %d}' % n),
        ("int64", lambda n: b'\n {"id": %d}' % n),
        ("uint64", lambda n: prefix(1) + b"\0\x08" + bytes([n % 128 + 128, n // 128])),
        ("fixed64", lambda n: prefix(1) + b"\0\x09" + n.to_bytes(8, "little")),
        ("fixed32", lambda n: prefix(1) + b"\0\x0d" + n.to_bytes(4, "little")),
    ],
)
def test_no_serializer_hides_a_protected_number_in_the_key(tmp_path, type_, spell):
    contract = offline(tmp_path, (proto(f"message M {{ {type_} id = 1; }}"), {"tags": {"id": "R"}}))

    def found(number):
        return faults(contract.check_value({"id": 300}, key=spell(number)).violations)

    assert (found(300), found(301)) == ([("exposed-in-key", "id")], [])


@pytest.mark.parametrize("spell", [lambda n: 10**15 + n, lambda n: f"customer-number-{n:05}"])
def test_a_long_key_and_many_protected_values_take_time_by_their_sum(tmp_path, spell):
    values = [spell(n) for n in range(20_000)]
    contract = offline(tmp_path, record(all=tagged(array(["long", "string"]), "R")))
    others = [spell(n) for n in range(20_000, 50_000)]
    avro = contract.check_value({"all": [*others, values[-1]]}).sent[1]

    def found(key):
        return faults(contract.check_value({"all": values}, key=key).violations)

    start = time.process_time()
    assert found(json.dumps(others).encode()) == []
    assert found(json.dumps([*others, values[-1]]).encode()) == found(avro) == [("exposed-in-key", "all")]
    assert time.process_time() - start < 5


@pytest.mark.parametrize(
    ("value", "path", "refused"),
    [
        (ROW, "email", True),
        (obj(before=ROW, after=ROW), "*.email", True),
        (obj(who=ROW), "**.email", True),
        (obj(who=ROW), "who.id", False),
    ],
)
def test_a_key_schema_cannot_hold_a_protected_field_since_tombstones_pass(tmp_path, value, path, refused):
    key = keyed(tmp_path, ROW)

    assert errors(tmp_path, (value, {"tags": {path: "H"}}), **key) == ["tag-lost"] * refused
    assert errors(tmp_path, (value, {"tags": {path: "H", "$key": "H"}}), **key) == []
    assert errors(tmp_path, (value, {"tags": {path: "H"}, "not_personal": ["$key"]}), **key) == []
    assert errors(tmp_path, (value, {"tags": {path: "K"}}), **key) == []


REFERRED = {"$ref": "#/definitions/row"}


@pytest.mark.parametrize(
    ("schema", "path", "refused"),
    [
        (obj(old=ROW | {"title": "Row"}, new=ROW | {"title": "Row"}), "new.email", True),
        (obj(before=ROW, after=ROW), "after.email", True),
        (obj(old=REFERRED, new={"allOf": [REFERRED, {"required": ["id"]}]}), "new.email", True),
        (obj(to={"oneOf": [ROW, list_of(ROW)]}), "to.email", True),
        (obj(buyer=ROW, shop=ROW), "buyer.email", False),
        (obj(a=ROW | {"title": "Item"}, b=obj(email="string") | {"title": "Item"}), "a.email", False),
    ],
)
def test_a_json_type_that_is_spelled_out_twice_is_tagged_at_both(tmp_path, schema, path, refused):
    schema = Json(schema, definitions={"row": ROW})

    assert errors(tmp_path, (schema, {"tags": {path: "H"}})) == ["partly-tagged-type"] * refused
    assert errors(tmp_path, (schema, {"tags": {"**.email": "H"}})) == []


@pytest.mark.parametrize("content", [obj(mail=HIDDEN), {"$ref": "#/definitions/content"}])
def test_a_tag_inside_encoded_content_covers_its_text(tmp_path, content):
    text = {"type": "string", "contentMediaType": "application/json", "contentSchema": content}
    contract = offline(tmp_path, Json(obj(payload=text), definitions={"content": obj(mail=HIDDEN)}))

    assert MAIL not in contract.check_value({"payload": json.dumps({"mail": MAIL})}).values["v1"]["payload"]


@pytest.mark.parametrize("keyword", ["extends", "item"])
def test_a_tag_under_an_unknown_keyword_is_refused_unless_it_is_among_definitions(tmp_path, keyword):
    more = {keyword: {"used": HIDDEN, "unused": HIDDEN}}

    assert errors(tmp_path, Json(obj(a="string"), **more)) == ["invalid-schema"]
    assert errors(tmp_path, Json(obj(a={"$ref": f"#/{keyword}/used"}), **more)) == []


def test_a_kept_property_cannot_have_the_name_of_a_field_below_a_tag(tmp_path):
    schema = obj(closed=False, who=obj(email="string")), {"tags": {"who": "H"}}
    contract = offline(tmp_path, schema, undeclared="keep")

    verdict = contract.check_value({"who": {"email": MAIL}, "was": {"email": MAIL}})
    assert faults(verdict.violations) == [("undeclared-protected", "")]


@pytest.mark.parametrize(("more", "written"), [("", True), ("string a = 3;", False)])
def test_a_protobuf_field_is_not_read_as_another_versions_untagged_one(tmp_path, more, written):
    old = proto("message M { string id = 1; string note = 2; }")
    new = proto("message M { string id = 1; string mail = 2; int64 a = 3; int64 b = 4; int64 c = 5; }")
    contract = load(tmp_path, old, (new, {"tags": {"mail": "H"}, "upgrade": {"$drops": ["note"]}}))
    running = pipeline(contract, proto(f"message M {{ string id = 1; string mail = 2; {more} }}"))

    outcome = running.process(prefix(0) + b"\0\x12\x06canary", None, [], 0)

    assert "canary" not in repr(outcome)
    assert bool(outcome[2]) == written


PAIR = {"type": "array", "prefixItems": [{"type": "string"}, {"type": "integer"}]}
LATEST = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
EITHER = {"anyOf": [{"properties": {"x": {"type": kind}}} for kind in ("string", "integer")]}


@pytest.mark.parametrize(
    ("schema", "path", "sent", "written", "widened"),
    [
        (obj(x=PAIR), "x[]", ["a", 1], {"x": [None, None]}, True),
        (obj(x=PAIR), "x", ["a", 1], {"x": []}, False),
        (obj(closed=False) | EITHER | {"required": ["x"]}, "x", "a", {"x": None}, True),
        (obj(closed=False) | EITHER, "x", "a", {}, False),
    ],
)
def test_a_redacted_untyped_value_fits_the_published_schema(tmp_path, schema, path, sent, written, widened):
    contract = offline(tmp_path, (Json(LATEST | schema), {"tags": {path: ["R"]}}), undeclared="drop")

    assert contract.check_value({"x": sent}).values == {"v1": written}
    # A schema that was right must stay as it was published, or its registry would refuse it.
    assert ('"null"' in output_schema(contract.contract.outputs[0])) == widened
