"""JSON to values and back: nothing changes, and any bytes give a value or a fault that quotes nothing."""

import json
import time
from decimal import Decimal
from random import Random

import jsonschema
import pytest

from gateway import cel
from gateway.schema.avro.parse import parse_avro
from gateway.schema.convert import Converters, Mismatch
from gateway.schema.generate import generate
from gateway.schema.jsonschema.codec import decoder, encoder
from gateway.schema.jsonschema.protected import protected_form
from gateway.schema.plain import to_plain
from gateway.schema.values import Branch, Timestamp, ValueFault, bare
from tests.schema.jsonschema.support import (
    CLOSED,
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

NULLABLE = {"type": ["string", "null"]}
ORDER = obj(
    "id",
    id=WHOLE,
    total=NUMBER,
    note=NULLABLE,
    at=MOMENT,
    day=TEXT | {"format": "date"},
    state={"enum": ["NEW", "PAID"]},
    items=array(obj("sku", sku=TEXT | {"maxLength": 3}, qty=WHOLE) | CLOSED),
    stock=map_of(obj(count=WHOLE)),
    ref={"type": ["string", "integer", "null"]},
    event={"oneOf": [event("charge", cents=WHOLE), event("refund", cents=WHOLE)]},
    shape={"oneOf": [obj("r", r=NUMBER), obj("w", w=NUMBER)]},
    fee=connect_decimal(scale="2", **{"connect.decimal.precision": "4"}),
    free={},
    parent={"$ref": "#"},
)
SCHEMA = parse(ORDER)
decode, encode = decoder(SCHEMA), encoder(SCHEMA, validate=True)


def order(members):
    return b'{"id":1,%s}' % (members if isinstance(members, bytes) else members.encode())


def fault_of(action, *arguments):
    with pytest.raises(ValueFault) as raised:
        action(*arguments)
    assert "CANARY" not in repr(raised.value)
    return raised.value.rule, raised.value.field


SAME = [
    '"total":12.50',
    '"total":0.1000000000000000000000000000000000001',
    '"total":123456789012345678901234567890',
    '"total":-0.0',
    '"note":null',
    '"ref":null',
    '"ref":9007199254740993',
    '"at":"2026-03-01T09:00:00.120+09:00"',
    '"at":"2016-12-31t23:59:60z"',
    '"at":"9999-12-31T23:59:59.999999999000Z"',
    '"day":"0001-01-01"',
    '"items":[{"sku":"A"},{"sku":"é","qty":0}]',
    '"stock":{"a":{"count":1,"more":null}}',
    '"event":{"kind":"refund","cents":500}',
    '"shape":{"w":1.0}',
    '"fee":"BOI="',
    '"free":null',
    '"free":{"a":[1.10,null,18446744073709551616,"1e99999,"]}',
    '"parent":{"id":2,"note":null},"undeclared":[null]',
]


@pytest.mark.parametrize("members", SAME)
def test_a_record_comes_back_as_it_came(members):
    assert encode(decode(b"12345" + order(members), 5)) == order(members)


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("total", "3", Decimal(3)),
        ("at", '"1970-01-01T09:00:00.000000001+09:00"', Timestamp(1)),
        ("day", '"1970-01-02"', Timestamp(86_400 * 10**9)),
        ("fee", '"BOI="', Decimal("12.50")),
        ("items", '[{"sku":"A","qty":2.0}]', [{"sku": "A", "qty": 2}]),
        ("event", '{"kind":"refund","cents":5}', Branch(2, {"kind": "refund", "cents": 5})),
    ],
)
def test_values_are_those_of_the_other_formats(name, text, value):
    assert repr(decode(order(f'"{name}":{text}'), 0)[name]) == repr(value)


def test_base64_is_never_guessed_to_be_a_decimal():
    assert decoder(parse(obj(total=TEXT)))(b'{"total":"1234"}', 0) == {"total": "1234"}


@pytest.mark.parametrize(
    ("content", "rule", "field"),
    [
        (order('"CANARY":1,"\\u0043ANARY":2'), "duplicate-key", ""),
        (order('"total":NaN'), "bad-json", ""),
        (order('"note":"CANARY\\ud800"'), "bad-utf8", ""),
        (order('"\\udc00nulls":[]'), "bad-utf8", ""),
        (order(b'"note":"CANARY\xff"'), "bad-utf8", ""),
        (order('"note":""') + b"CANARY", "trailing-bytes", ""),
        (b'{"note":"CANARY', "truncated", ""),
        (b"", "truncated", ""),
        (b"null", "wrong-type", ""),
        (order('"total":1e-1000'), "out-of-range", ""),
        (order('"free":[0.' + "1" * 1_000_000 + "]"), "out-of-range", ""),
        (order('"free":' + "[" * 100_000), "too-deep", ""),
        (b'{"id":1,"parent":' * 150 + b'{"id":1}' + b"}" * 150, "too-deep", ""),
        (b"{}", "missing-field", "id"),
        (order('"at":"next week"'), "format", "at"),
        (order('"at":"2026-03-01T09:00:00"'), "format", "at"),
        (order('"at":"2026-03-01T09:00:00.0000000001Z"'), "inexact", "at"),
        (order('"day":"0000-01-01"'), "out-of-range", "day"),
        (order('"state":"CANARY"'), "enum", "state"),
        (order('"total":null'), "wrong-type", "total"),
        (order('"items":[{"sku":"CANARY"}]'), "maxLength", "items[].sku"),
        (order('"items":[{"sku":"A","CANARY":1}]'), "undeclared-field", "items[]"),
        (order('"items":[{"sku":"A","qty":9223372036854775808}]'), "out-of-range", "items[].qty"),
        (order('"stock":{"CANARY":{"count":"CANARY"}}'), "wrong-type", "stock[].count"),
        (order('"stock":{"count":{"count":0.5}}'), "wrong-type", "stock[].count"),
        (
            order('"parent":{"id":1,"event":{"kind":"refund","cents":"CANARY"}}'),
            "wrong-type",
            "parent.event.cents",
        ),
        (order('"event":{"kind":"CANARY"}'), "oneOf", "event"),
        (order('"shape":{"r":1,"w":1}'), "oneOf", "shape"),
        (order('"fee":"CANARY!"'), "bad-decimal", "fee"),
        (order('"fee":"AeJA"'), "excess-precision", "fee"),
    ],
    ids=lambda each: repr(each)[:40],
)
def test_a_fault_names_the_field_and_quotes_nothing(content, rule, field):
    assert fault_of(decode, content, 0) == (rule, field)


def test_undeclared_properties_are_dropped_rejected_or_kept():
    content, seen = order('"stock":{"a":{"CANARY":1}}'), []

    assert encode(decoder(SCHEMA, undeclared="drop", on_undeclared=seen.append)(content, 0)) == order(
        '"stock":{"a":{}}'
    )
    assert encode(decoder(SCHEMA, undeclared="keep", on_undeclared=seen.append)(content, 0)) == content
    assert fault_of(decoder(SCHEMA, undeclared="reject"), content, 0) == ("undeclared-field", "stock[]")
    assert seen == ["stock[]", "stock[]"]


def test_what_a_migration_built_is_held_to_the_target():
    built = decode(b'{"id":1}', 0) | {"items": [{"sku": "CANARY", "qty": None}]}

    assert fault_of(encode, built) == ("maxLength", "items[].sku")
    assert b"CANARY" in encoder(SCHEMA)(built)
    assert fault_of(encode, built | {"at": Timestamp(10**30)}) == ("out-of-range", "at")


def test_a_protected_value_is_held_to_the_outputs_schema():
    schema = parse(obj(a=TEXT | {"format": "email"}, b=TEXT | {"maxLength": 1}))
    output = parse(json.loads(protected_form(schema, {("message", "a"): "mask"})))
    write = encoder(schema, validate=True, output=output)

    assert write({"a": "***", "b": None}) == b'{"a":"***"}'
    assert fault_of(write, {"a": "***", "b": "CANARY"}) == ("maxLength", "b")


def test_a_fault_under_hundreds_of_choices_is_still_a_fault():
    tree = parse({"anyOf": [{"oneOf": [{"anyOf": [obj(a={"$ref": "#"})]}]}]})

    assert fault_of(decoder(tree), b'{"a":' * 190 + b"1" + b"}" * 190, 0) == ("not-allowed", "")


def test_names_are_never_source_code():
    name = "'\"\n{x}); raise SystemExit #"
    schema, content = parse(obj(**{name: MOMENT})), json.dumps({name: "2026-01-01T00:00:00Z"})

    assert json.loads(encoder(schema)(decoder(schema)(content.encode(), 0))) == json.loads(content)


@pytest.mark.parametrize(
    ("items", "unique"),
    [
        ("[1,1.0]", False),
        ("[0,-0.0]", False),
        ('[1,true,"1",[1],null]', True),
        ('[{"a":1,"b":2},{"b":2,"a":1}]', False),
    ],
)
def test_unique_items(items, unique):
    read = decoder(parse({"uniqueItems": True}))

    assert read(items.encode(), 0) if unique else fault_of(read, items.encode(), 0) == ("uniqueItems", "")


def test_awkward_records_take_little_time():
    close = f"[{','.join(f'1.{10**30 + n}' for n in range(5000))}]".encode()
    tree = parse({"oneOf": [obj("x", a={"$ref": "#"}), obj("y", a={"$ref": "#"})]})
    started = time.process_time()

    assert len(decoder(parse({"uniqueItems": True}))(close, 0)) == 5000
    assert fault_of(decoder(tree), b'{"x":1,"a":' * 60 + b"{}" + b"}" * 60, 0)[0] == "oneOf"
    assert decoder(tree)(b'{"x":1,"a":' * 60 + b'{"y":1}' + b"}" * 60, 0).index == 0
    assert time.process_time() - started < 3


def migrate(source, target, content):
    source, target = parse(source), parse(target)
    convert = Converters(narrowing=True).converter(source.type, target.type, "") or (lambda value: value)
    return encoder(target, validate=True)(convert(decoder(source)(content, 0)))


@pytest.mark.parametrize(
    ("source", "target", "content"),
    [
        (obj(a=NULLABLE, b=NULLABLE), obj(c=TEXT, a=NULLABLE, b=NULLABLE), b'{"a":null,"kept":1}'),
        (obj("a", a=NULLABLE), obj(a=NULLABLE), b'{"a":null}'),
        (obj(a=TEXT), obj(a=NULLABLE), b"{}"),
        (obj(a=MOMENT), obj(a=TEXT), b'{"a":"2026-03-01T09:00:00.10+09:00"}'),
        (obj(a=TEXT), obj(a=MOMENT), b'{"a":"2026-03-01T09:00:00.10+09:00"}'),
        (obj(a={}), obj(a=WHOLE), b'{"a":9007199254740993}'),
        (obj(a=array(NUMBER)), obj(a={}), b'{"a":[1.10]}'),
    ],
)
def test_a_migrations_copy_changes_nothing(source, target, content):
    assert migrate(source, target, content) == content


@pytest.mark.parametrize("target", [obj(a=TEXT, b=TEXT), obj(a=TEXT) | CLOSED])
def test_a_kept_property_is_not_lost_and_takes_no_fields_place(target):
    assert fault_of(migrate, obj(a=TEXT), target, b'{"b":"CANARY"}')[0] == "undeclared-field"


def test_a_record_does_not_become_untyped():
    with pytest.raises(Mismatch):
        migrate(obj(a=obj(b=TEXT)), obj(a={}), b"{}")


def test_avro_and_json_convert_exactly_or_refuse():
    fields = [{"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}}]
    fields += [{"name": "note", "type": ["null", "string"]}]
    avro = parse_avro(json.dumps({"type": "record", "name": "R", "fields": fields})).type
    schema = parse(obj("at", at=MOMENT, note=NULLABLE))
    there, back = (
        Converters(narrowing=True).converter(*pair, "") for pair in ((avro, schema.type), (schema.type, avro))
    )

    written = encoder(schema)(there({"at": Timestamp(10**6), "note": None}))

    assert written == b'{"at":"1970-01-01T00:00:00.001Z","note":null}'
    assert back(decoder(schema)(written, 0)) == {"at": Timestamp(10**6), "note": None}
    assert fault_of(back, decoder(schema)(b'{"at":"1970-01-01T00:00:00.0001Z"}', 0)) == ("inexact", "at")


def test_plain_values_leave_out_what_was_absent():
    content = order('"note":null,"at":"2026-03-01T09:00:00+09:00","more":[1.5]')

    assert to_plain(decode(content, 0), SCHEMA.type) == json.loads(content) | {"more": ["1.5"]}


def test_generated_values_come_back_equal():
    schema = parse(obj(**{name: each for name, each in ORDER["properties"].items() if name != "items"}))
    read, write = decoder(schema), encoder(schema, validate=True)
    for seed in range(200):
        value = generate(schema.type, Random(seed))
        assert read(write(value), 0) == value


def test_any_bytes_give_a_value_or_a_fault():
    random, passed = Random(1), 0
    for _ in range(20_000):
        content = bytearray(order(random.choice(SAME)))
        for _ in range(random.randint(1, 2)):
            at = random.randrange(len(content))
            content[at : at + random.randrange(3)] = random.choice(
                [random.randbytes(1), *(bytes([c]) for c in b'019e.-"[{,')]
            )
        try:
            value = decode(bytes(content), 0)
        except ValueFault:
            continue
        passed += 1
        assert decode(encode(value), 0) == value
    assert passed > 500


def test_random_schemas_agree_with_another_validator_and_lose_nothing():
    random, valid = Random(2), 0
    for _ in range(400):
        stated = random_schema(random)
        schema, oracle = parse(stated), jsonschema.Draft7Validator(stated)
        read, write = decoder(schema), encoder(schema, validate=True)
        for _ in range(40):
            document = random_document(random)
            try:
                value = read(json.dumps(document).encode(), 0)
            except ValueFault as fault:
                assert not oracle.is_valid(document) or fault.message == "expected an object", (
                    stated,
                    document,
                )
                continue
            valid += 1
            assert oracle.is_valid(document), (stated, document)
            assert json.loads(write(value)) == document, (stated, document)
    assert valid > 2000


@pytest.mark.parametrize(
    ("members", "rule"),
    [
        ('"total":0.30', "message.total == 0.1 * decimal(3) && message.id + 1 == 2"),
        ('"at":"2026-03-01T09:00:00+09:00"', "message.at == timestamp('2026-03-01T00:00:00Z')"),
        ('"note":null', "!has(message.note) && !has(message.total) && message.note == null"),
        ('"event":{"kind":"refund","cents":5}', "message.event.kind == 'refund' && message.event.cents == 5"),
        ('"free":{"a":[1.5,"x"]}', "message.free.a[0] > 1 && message.free.a[1] == 'x'"),
    ],
)
def test_rules_are_typed_by_the_schema(members, rule):
    holds = cel.compile_expression(cel.check(rule, {"message": cel.cel_type(SCHEMA.type)}))

    assert holds({"message": bare(decode(order(members), 0))}) is True
