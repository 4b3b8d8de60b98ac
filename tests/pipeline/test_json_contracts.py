"""What JSON adds to a contract: open objects, untyped values, absent against null, and limits."""

import json
from decimal import Decimal

import pytest

from gateway.pipeline.framing import prefix
from tests.support.offline import Json, errors, faults, load, obj, offline, pipeline, proto, record

NULLABLE = ["string", "null"]
OPEN = obj(id="integer", email="string", closed=False)
TIME = {"type": "string", "format": "date-time"}
TAGGED = {"tags": {"email": "H"}}
CONNECT_DECIMAL = {
    "type": "string",
    "title": "org.apache.kafka.connect.data.Decimal",
    "connect.parameters": {"scale": "2"},
}


def run(folder, text, *versions, writer=None, key=None, **top):
    """Return the faults and each output's payload, for a record that names the first version's schema."""
    first = versions[0][0] if isinstance(versions[0], tuple) else versions[0]
    subject = pipeline(load(folder, *versions, **top), writer or first)
    found, *written = subject.process(prefix(0) + text.encode(), key, None, 0)
    assert "CANARY" not in repr(found)
    return faults(found), *(each and each[5:] for each in written)


@pytest.mark.parametrize(
    ("stated", "text", "fault"),
    [
        pytest.param(TIME, '"CANARY week"', ("format", "v"), id="format"),
        pytest.param(TIME, '"2026-03-01T09:00:00"', ("format", "v"), id="no-zone"),
        pytest.param("integer", '1, "v": -1', ("duplicate-key", ""), id="duplicate-key"),
        pytest.param("integer", "1998.9999", ("wrong-type", "v"), id="fraction"),
        pytest.param("boolean", '"false"', ("wrong-type", "v"), id="text-for-bool"),
        pytest.param("string", '"CANARY', ("truncated", ""), id="cut-short"),
        pytest.param("integer", '1} {"v": 2', ("trailing-bytes", ""), id="trailing"),
        pytest.param("string", '"a", "CANARY": 1', ("undeclared-field", ""), id="closed"),
        pytest.param(
            obj(contact="string", age="integer"),
            '{"contact": "CANARY", "age": "x"}',
            ("wrong-type", "v.age"),
            id="sibling",
        ),
    ],
)
def test_a_bad_record_is_a_dead_letter_that_quotes_nothing(tmp_path, stated, text, fault):
    assert run(tmp_path, f'{{"v": {text}}}', obj(v=stated)) == ([fault], None)


@pytest.mark.parametrize("text", ["null", ""])
def test_the_text_null_and_no_bytes_are_payloads(tmp_path, text):
    found, written = run(tmp_path, text, obj(v="string"))

    assert found and written is None


def test_a_format_with_no_checker_does_not_load(tmp_path):
    assert errors(tmp_path, obj(v={"type": "string", "format": "phone"})) == ["invalid-schema"]


def test_numbers_and_times_keep_their_spelling(tmp_path):
    schema = obj(n="number", id="integer", at={"type": "string", "format": "date-time"})
    text = '{"n":0.10000000000000000000000010,"id":9007199254740993,"at":"2027-01-01T09:00:00.50+09:00"}'
    second = Json(schema | {"title": "Second"}), {"upgrade": {"$jsonata": '{"n": n, "id": id, "at": at}'}}

    assert run(tmp_path, text, schema, second) == ([], text.encode(), text.encode())


def test_a_base64_decimal_is_one_only_where_the_schema_says_so(tmp_path):
    rules = {"rules": {"total": "message.total == decimal('12.50')", "text": "message.code == '1234'"}}
    text = '{"total":"BOI=","code":"1234"}'

    assert run(tmp_path, text, (obj(total=CONNECT_DECIMAL, code="string"), rules)) == ([], text.encode())


def test_a_date_stays_text_and_becomes_an_avro_date(tmp_path):
    avro = record(day={"type": "int", "logicalType": "date"})
    checker = offline(tmp_path, obj(day={"type": "string", "format": "date"}), (avro, {"downgrade": {}}))

    for value in ({"day": "1970-01-03"}, {"day": 2}):
        assert checker.check_value(value).values == {"v1": {"day": "1970-01-03"}, "v2": {"day": 2}}


@pytest.mark.parametrize(
    "upgrade",
    [
        {"b": "message.a", "inner.y": "message.inner.x", "list[].y": "item.x"},
        {"$jsonata": '{"b": a, "same": same, "inner": {"y": inner.x}, "list": [list.{"y": x}]}'},
    ],
    ids=["cel", "jsonata"],
)
@pytest.mark.parametrize("value", ["null", '"text"', None], ids=["null", "text", "absent"])
def test_null_and_absent_stay_apart_through_a_migration(tmp_path, upgrade, value):
    def schema(top, below):
        inner = obj(**{below: NULLABLE}, optional=[below])
        fields = {top: NULLABLE, "same": NULLABLE, "inner": inner, "list": {"type": "array", "items": inner}}
        return obj(**fields, optional=[top, "same"])

    def document(top, below):
        inner = f'{{"{below}":{value}}}' if value else "{}"
        tops = f'"{top}":{value},"same":{value},' if value else ""
        return f'{{{tops}"inner":{inner},"list":[{inner}]}}'

    found = run(tmp_path, document("a", "x"), schema("a", "x"), (schema("b", "y"), {"upgrade": upgrade}))

    assert found == ([], document("a", "x").encode(), document("b", "y").encode())


def test_an_explicit_null_reaches_protobuf_as_absent(tmp_path):
    old, new = obj(a=NULLABLE, optional=["a"]), proto("message M { optional string a = 1; }")

    assert run(tmp_path, '{"a":null}', old, new) == ([], b'{"a":null}', b"\0")


@pytest.mark.parametrize(
    ("undeclared", "kept"), [(None, True), ("keep", True), ("drop", False), ("reject", None)]
)
def test_undeclared_properties(tmp_path, undeclared, kept):
    second = obj(key="integer", email="string", closed=False), {"upgrade": {"key": "message.id"}}
    top = {"undeclared": undeclared} if undeclared else {}
    more = ',"CANARY":[1.50]'

    found, *written = run(
        tmp_path, f'{{"id":1,"email":"a"{more}}}', OPEN, second, record(key="long", email="string"), **top
    )

    if kept is None:
        assert (found, written) == ([("undeclared-field", "")], [None] * 3)
    else:
        texts = [f'{{"{name}":1,"email":"a"{more * kept}}}'.encode() for name in ("id", "key")]
        assert (found, written) == ([("undeclared-field", "*")], [*texts, b"\2\2a"])


def test_a_drop_that_would_break_the_schema_is_a_dead_letter(tmp_path):
    schema = Json(obj(id="integer", closed=False) | {"minProperties": 2})

    found, written = run(tmp_path, '{"id":1,"x":2}', schema, undeclared="drop")

    assert (found[-1], written) == (("minProperties", ""), None)


def test_a_migrated_value_must_meet_the_targets_limits_before_it_is_protected(tmp_path):
    second = obj(email={"type": "string", "format": "email"}, id="integer"), TAGGED

    found, first, missed = run(
        tmp_path, '{"id":1,"email":"CANARY"}', (obj(id="integer", email="string"), TAGGED), second
    )

    assert (found, bool(first), missed) == ([("format", "email")], True, None)


@pytest.mark.parametrize(
    ("versions", "top", "expected"),
    [
        pytest.param([(OPEN, TAGGED)], {}, ["undeclared-unstated"], id="open-beside-protect"),
        pytest.param([(OPEN, TAGGED)], {"undeclared": "keep"}, [], id="stated"),
        pytest.param(
            [(obj(who=OPEN), {"tags": {"who": "R"}})],
            {"undeclared": "keep"},
            ["undeclared-tagged"],
            id="tagged-open-object",
        ),
        pytest.param(
            [(obj(email="string", extra={}), TAGGED)], {}, ["untagged-opaque-field"], id="any-value"
        ),
        pytest.param(
            [(obj(email="string", extra="object"), TAGGED)], {}, ["untagged-opaque-field"], id="any-object"
        ),
        pytest.param(
            [(obj(email="string", extra={}), TAGGED | {"not_personal": "extra"})], {}, [], id="cleared"
        ),
        pytest.param([(obj(extra={}), {"tags": {"extra": "H"}})], {}, ["policy-misfit"], id="hash-of-any"),
        pytest.param(
            [(obj(extra={}), {"tags": {"extra.email": "H"}})], {}, ["unmatched-tag-path"], id="path-into-any"
        ),
        pytest.param([(obj(extra={}), {"tags": {"extra": "R"}})], {}, [], id="redacted-any"),
        pytest.param([record(a="long")], {"undeclared": "keep"}, ["invalid-value"], id="keep-without-json"),
    ],
)
def test_what_tags_cannot_reach_must_be_accounted_for(tmp_path, versions, top, expected):
    assert errors(tmp_path, *versions, **top) == expected


_ANY = obj(extra={}), {"tags": {"extra": "R"}}
_PERSON = obj(who=obj(email="string"), emails={"type": "array", "items": {"type": "string"}})
_TYPED = _PERSON, {"tags": {"who.email": "R", "emails": "R"}}


@pytest.mark.parametrize(
    ("source", "target", "upgrade"),
    [
        (_ANY, "string", {"out": "message.extra"}),
        (_ANY, "string", {"out": "message.extra.email"}),
        (_ANY, "string", {"out": "string(message.extra['a'][0])"}),
        (_ANY, obj(email="string"), {"out": "message.extra"}),
        (_ANY, "string", {"$jsonata": '{"out": extra.email}'}),
        (_ANY, obj(email="string"), {"$jsonata": '{"out": extra}'}),
        (_TYPED, {}, {"out": "message.emails"}),
        (_TYPED, {}, {"out": "{'a': [message.who.email]}"}),
        (_TYPED, {}, {"$jsonata": '{"out": who}'}),
        (_TYPED, {}, {"$jsonata": '{"out": {"deep": {"er": who.email}}}'}),
    ],
)
def test_a_tag_cannot_be_lost_through_untyped_json(tmp_path, source, target, upgrade):
    second = obj(out=target), {"upgrade": upgrade, "not_personal": "out"}

    assert "tag-lost" in errors(tmp_path, source, second)


@pytest.mark.parametrize(
    "more", ['"Email":"CANARY"', '"x":[{"email":"CANARY"}]', '"x":{"home_phone":"CANARY"}']
)
def test_an_undeclared_property_with_a_protected_name_is_never_kept(tmp_path, more):
    schema = (
        obj(email="string", work_phone="string", closed=False),
        {"tags": {"email": "H", "**.*_phone": "H"}},
    )

    found = run(tmp_path, f'{{"email":"a","work_phone":"b",{more}}}', schema, undeclared="keep")

    assert found == ([("undeclared-protected", "")], None)


def test_a_json_key_that_holds_a_protected_value_is_a_dead_letter(tmp_path):
    for key in (b'{"who":"zo\\u00eb"}', prefix(7) + b'{"who":"zo\\u00eb"}', prefix(7) + b"\0\n\4zo\xc3\xab"):
        found = run(tmp_path, '{"email":"zoë"}', (obj(email="string"), TAGGED), key=key)

        assert found == ([("exposed-in-key", "email")], None)


def test_jsonata_moves_and_reads_untyped_json(tmp_path):
    upgrade = {"$jsonata": '{"all": {"of": extra}, "price": extra.price, "year": $substring(at, 0, 4)}'}
    old = obj(extra={}, at={"type": "string", "format": "date-time"})
    extra = '{"price":1.50,"ids":[12345678901234567890,null]}'

    found, _, new = run(
        tmp_path,
        f'{{"extra":{extra},"at":"2027-01-01T00:00:00Z"}}',
        old,
        (obj(all={}, price="number", year="string"), {"upgrade": upgrade}),
    )

    assert (found, new.decode()) == ([], f'{{"all":{{"of":{extra}}},"price":1.50,"year":"2027"}}')


def test_a_protected_branch_of_a_one_of_is_shown_as_that_branch(tmp_path):
    contact = {"oneOf": [obj(email={"type": "string", "format": "email"}), obj(phone="integer")]}
    checker = offline(tmp_path, (obj(contact=contact), {"tags": {"contact.email": "M"}}))

    assert checker.check_value({"contact": {"email": "zoe@example.com"}}).values == {
        "v1": {"contact": {"email": "z***"}}
    }


def test_when_chooses_the_version_even_of_an_invalid_record(tmp_path):
    def schema(count):
        return obj(**{"$schema": "string"}, count=count)

    second = schema({"type": "integer", "minimum": 1}), {"when": "message.`$schema` == '2'", "downgrade": {}}

    assert run(tmp_path, '{"$schema":"1","count":0}', schema("integer"), second)[1]
    assert run(tmp_path, '{"$schema":"2","count":0}', schema("integer"), second) == (
        [("minimum", "count")],
        None,
        None,
    )


def test_a_producers_own_edit_of_the_newer_version_is_read_as_that_version(tmp_path):
    old = obj(id="integer", total="number", optional=["total"], closed=False)
    new = obj(id="integer", cents="integer", optional=["cents"], closed=False)
    writer = obj(id="integer", cents="integer", more="string", optional=["cents", "more"], closed=False)
    mappings = {
        "upgrade": {"cents": "int(message.total * 100)"},
        "downgrade": {"total": "decimal(message.cents) / 100"},
    }

    found, first, _ = run(tmp_path, '{"id":1,"cents":435}', old, (new, mappings), writer=writer)

    assert (found, json.loads(first, parse_float=Decimal)) == ([], {"id": 1, "total": Decimal("4.35")})


def test_a_ref_finds_the_file_beside_the_schema(tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared" / "who.json").write_text(json.dumps(obj(email={"$ref": "email.json"})))
    (tmp_path / "shared" / "email.json").write_text('{"type": "string", "confluent:tags": ["M"]}')

    found = run(tmp_path, '{"who":{"email":"CANARY"}}', obj(who={"$ref": "shared/who.json"}), writer=OPEN)

    assert found == ([], b'{"who":{"email":"C***"}}')
    assert errors(tmp_path, obj(who={"$ref": "nowhere.json"})) == ["invalid-schema"]


@pytest.mark.parametrize(
    "version",
    [
        pytest.param(Json(OPEN | {"confluent:tags": ["R"]}), id="top-of-the-schema"),
        pytest.param((OPEN, {"tags": {"*": "R"}}), id="every-property"),
        pytest.param((obj(all={"type": "array", "items": OPEN}), {"tags": {"all[].*": "R"}}), id="in-a-list"),
    ],
)
def test_an_object_that_is_tagged_throughout_keeps_nothing_undeclared(tmp_path, version):
    assert errors(tmp_path, version, undeclared="keep") == ["undeclared-tagged"]
    assert errors(tmp_path, version, undeclared="drop") == []


def test_an_undeclared_property_that_a_tags_pattern_matches_is_never_kept(tmp_path):
    version = obj(last_name="string", closed=False), {"tags": {"*_name": "H"}}
    found, written = run(tmp_path, '{"last_name":"a","maiden_name":"CANARY"}', version, undeclared="keep")

    assert (found, written) == ([("undeclared-protected", "")], None)


@pytest.mark.parametrize(
    ("type_", "expression", "expected"),
    [
        ({}, "dyn(message.x).map(name, name)", ["a", "n"]),
        ({}, "dyn(message.x).transformMap(name, value, 1)", {"a": 1, "n": 1}),
        ({}, "size(dyn(message.x))", 2),
        ({}, "'%s'.format([dyn(message.x)])", "{a: 1, n: null}"),
        ({}, "dyn(message.x) == dyn(message.y)", True),
        ({}, "dyn(message.x)", {"a": 1, "n": None}),
        ({"type": "object"}, "dyn(message.x)", {"a": 1, "n": None}),
    ],
)
def test_an_expression_sees_only_an_objects_declared_properties(tmp_path, type_, expression, expected):
    inner = obj(a="integer", n=NULLABLE, optional=["n"], closed=False)
    second = obj(r=type_), {"upgrade": {"r": expression, "$drops": ["y"]}}
    text = '{"x":{"a":1,"n":null,"other":"CANARY"},"y":{"a":1}}'

    assert json.loads(run(tmp_path, text, obj(x=inner, y=inner), second)[2]) == {"r": expected}


def test_redact_leaves_nothing_of_untyped_json(tmp_path):
    schema = obj(a={}, b={}, c={"type": "object"}, d={"type": "array"}, optional=["b"])
    text = '{"a":{"CANARY":1},"b":"CANARY","c":{"CANARY":1},"d":["CANARY"]}'

    assert run(tmp_path, text, (schema, {"tags": {"*": "R"}})) == ([], b'{"a":null,"c":{},"d":[]}')


def test_a_property_with_dots_in_its_name_is_tagged_or_cleared_by_that_name(tmp_path):
    schema = obj(**{"user.email": "string", "user.extra": {}})
    version = schema, {"tags": {"user.email": "M"}, "not_personal": ["user.extra"]}

    found, written = run(tmp_path, '{"user.email":"CANARY","user.extra":1}', version)

    assert (found, written) == ([], b'{"user.email":"C***","user.extra":1}')
