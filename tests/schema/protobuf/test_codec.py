import math
from decimal import Decimal
from random import Random
from struct import pack, unpack

import pytest

from gateway import cel
from gateway.schema.convert import Converters
from gateway.schema.demand import Demand
from gateway.schema.fit import Fitters
from gateway.schema.model import SchemaError
from gateway.schema.protobuf.decode import decoder
from gateway.schema.protobuf.encode import encoder
from gateway.schema.protobuf.model import INTEGER_RANGES, KINDS, is_map
from gateway.schema.protobuf.parse import parse_protobuf
from gateway.schema.types import LONG, Logical, Scalar
from gateway.schema.values import Duration, Timestamp, ValueFault
from tests.support.protobuf import EVERYTHING, LEGACY, library_class, message

BOTH = pytest.mark.parametrize("text", [EVERYTHING, LEGACY], ids=["proto3", "proto2"])


@pytest.fixture(scope="module")
def order():
    return parse_protobuf(EVERYTHING)


def fault_of(action, *arguments):
    with pytest.raises(ValueFault) as raised:
        action(*arguments)
    assert "CANARY" not in repr(raised.value)
    return raised.value.rule, raised.value.field


def random_scalar(field, random):
    """Return what the library takes, and the value that it means."""
    kind = KINDS[field.type]
    if kind == "enum":
        number = random.choice(field.enum_type.values).number
        return number, next(each.name for each in field.enum_type.values if each.number == number)
    if valid := INTEGER_RANGES.get(kind):
        value = random.choice((valid.start, valid.stop - 1, 0, random.randrange(valid.start, valid.stop)))
    else:
        real = random.choice((0.0, -0.0, math.inf, random.uniform(-9, 9)))
        value = {
            "bool": random.random() < 0.5,
            "string": random.choice(("", "a", "é\0\U0001f600")),
            "bytes": random.randbytes(random.randrange(3)),
            "float": unpack("f", pack("f", real))[0],
            "double": real,
        }[kind]
    return value, value


def fill_message(target, random, depth):
    """Fill one of the library's messages through its own interface, and return the value that it means."""
    target.SetInParent()
    name = target.DESCRIPTOR.full_name
    if name in ("google.protobuf.Timestamp", "google.protobuf.Duration"):
        nanos = random.choice((0, -1, -62135596800 * 10**9, random.randrange(253402300800 * 10**9)))
        target.FromNanoseconds(nanos)
        return (Timestamp if name.endswith("Timestamp") else Duration)(nanos)
    if name == "google.protobuf.Struct":
        value = {"a": [None, True, "é", {"b": {}}, [], random.randrange(9)], "": random.random()}
        target.update(value)
        return {**value, "": Decimal(repr(value[""]))}
    if name == "confluent.type.Decimal":
        number = random.randint(-127, 127)
        target.value, target.scale = number.to_bytes(1, signed=True), 2
        target.precision = 4 if depth < 0 else len(str(abs(number)))
        return Decimal(number).scaleb(-2)
    value = {}
    chosen = [random.choice(oneof.fields) for oneof in target.DESCRIPTOR.oneofs]
    for field in target.DESCRIPTOR.fields:
        wanted = random.random() < 0.7 and depth < 3 and (not field.containing_oneof or field in chosen)
        value[field.name] = fill_field(target, field, random, depth + 1, wanted or field.is_required)
    return value["value"] if target.DESCRIPTOR.file.name.endswith("wrappers.proto") else value


def fill_field(target, field, random, depth, wanted):
    stored = getattr(target, field.name)
    if is_map(field):
        key_field, item_field = field.message_type.fields
        items = {}
        for key in dict.fromkeys(random_scalar(key_field, random)[0] for _ in range(2 * wanted)):
            text = str(key).lower() if isinstance(key, bool) else str(key)
            if item_field.message_type:
                items[text] = fill_message(stored[key], random, depth)
            else:
                stored[key], items[text] = random_scalar(item_field, random)
        return items
    if field.is_repeated and field.message_type:
        return [fill_message(stored.add(), random, depth) for _ in range(2 * wanted)]
    if field.is_repeated:
        pairs = [random_scalar(field, random) for _ in range(2 * wanted)]
        stored.extend(raw for raw, _ in pairs)
        return [value for _, value in pairs]
    if field.has_presence and not wanted:
        return None
    if field.message_type:
        return fill_message(stored, random, -1 if field.name == "price" else depth)
    raw, value = random_scalar(field, random)
    setattr(target, field.name, raw)
    return value


@BOTH
def test_the_codec_agrees_with_the_library(text):
    schema, random = parse_protobuf(text), Random(1)
    decode, encode, kind = decoder(schema), encoder(schema), library_class(schema)
    fit = Fitters().fitter(schema.type, "")
    for _ in range(150):
        original = kind()
        value = fill_message(original, random, 0)

        decoded = decode(b"\0\1" + original.SerializeToString(), 2)

        assert decoded == value == fit(decoded)
        for each in (value, decoded):
            again = kind.FromString(encode(each))
            assert again.SerializeToString(deterministic=True) == original.SerializeToString(
                deterministic=True
            )


@BOTH
def test_any_bytes_give_a_value_or_a_fault(text):
    schema, random, read = parse_protobuf(text), Random(2), 0
    decode, encode, kind = decoder(schema), encoder(schema), library_class(schema)
    for _ in range(60):
        original = kind()
        fill_message(original, random, 2)
        for _ in range(50):
            data = bytearray(original.SerializeToString())
            at = random.randrange(len(data))
            data[at : at + random.choice((0, 1, 1, 9999))] = random.randbytes(random.choice((0, 1, 1, 3)))
            try:
                value = decode(bytes(data), 0)
            except ValueFault:
                continue
            read += 1
            kind.FromString(bytes(data))
            assert encode(decode(encode(value), 0)) == encode(value)

    assert 100 < read < 2900


@pytest.mark.parametrize(
    ("data", "rule", "field"),
    [
        ("", "missing-field", "id"),
        ("0a00 2b2c", "missing-field", "part[].size"),
        ("0a01ff", "bad-utf8", ""),
        ("0a00 4a030a01ff", "bad-utf8", ""),
        ("0a06 4142", "malformed", ""),
        ("0801", "wrong-wire-type", "id"),
        ("0a00 4a020801", "wrong-wire-type", "names[]"),
        ("0a00 2003", "unknown-symbol", "kind"),
        ("0a00 32020109", "unknown-symbol", "kinds[]"),
        ("0a00 2b 088080808010 2c", "out-of-range", "part[].size"),
        ("0a00 43080244", "out-of-range", "other.flag"),
        ("0a00 a20600", "undeclared-field", "#100"),
    ],
)
def test_damaged_data_is_a_fault_that_names_the_field(data, rule, field):
    assert fault_of(decoder(parse_protobuf(LEGACY)), bytes.fromhex(data), 0) == (rule, field)


@pytest.mark.parametrize(
    ("fields", "rule", "field"),
    [
        ({"color": 5}, "unknown-symbol", "color"),
        ({"by_id": {1: 5}}, "unknown-symbol", "by_id[]"),
        ({"at": {"nanos": -1}}, "out-of-range", "at"),
        ({"at": {"seconds": 2**40}}, "out-of-range", "at"),
        ({"took": {"seconds": 1, "nanos": -1}}, "out-of-range", "took"),
        ({"total": {"value": (123456).to_bytes(3), "precision": 4, "scale": 2}}, "excess-precision", "total"),
        ({"price": {"value": (123456).to_bytes(3), "scale": 2}}, "excess-precision", "price"),
        ({"extra": {"a": math.nan}}, "wrong-type", "extra"),
        ({"total": {"scale": 2**30}}, "bad-decimal", "total"),
    ],
)
def test_a_value_that_its_type_forbids_is_a_fault(order, fields, rule, field):
    data = library_class(order)(**fields).SerializeToString()

    assert fault_of(decoder(order), data, 0) == (rule, field)
    assert fault_of(decoder(order, demand=Demand()), data, 0) == (rule, field)


def test_unknown_fields_are_reported_and_never_written_again():
    wide = "message N { int32 a = 1; string b = 2; } message E { string key = 1; N value = 2; string c = 3; }"
    new = message(f"{wide} repeated N list = 1; repeated E map = 2; string d = 3;")
    old = message("message N { int32 a = 1; } repeated N list = 1; map<string, N> map = 2;")
    inner = {"a": 1, "b": "CANARY"}
    data = encoder(new)(
        {"list": [inner], "map": [{"key": "k", "value": inner, "c": "CANARY"}], "d": "CANARY"}
    )
    found = []

    value = decoder(old, on_unknown=found.extend)(data, 0)

    assert value == {"list": [{"a": 1}], "map": {"k": {"a": 1}}}
    assert found == ["#3", "list[].#2", "map[].#2", "map[].#3"]
    assert b"CANARY" not in encoder(old)(value)
    assert fault_of(decoder(old), data, 0) == ("undeclared-field", "#3")


def test_an_unusual_encoding_neither_hides_an_unknown_field_nor_looks_like_one():
    decode = decoder(message("repeated int32 a = 1 [packed = false]; int32 b = 2;"))

    assert decode(bytes.fromhex("1000 0a020102"), 0) == {"a": [1, 2], "b": 0}
    # Unpacking the list adds as many bytes as the unknown field has.
    assert fault_of(decode, bytes.fromhex("0a0401020304 1801"), 0) == ("undeclared-field", "#3")


def test_a_demand_leaves_fields_out(order):
    demand = Demand()
    demand.add(["one_string"], whole=True)

    value = decoder(order, demand=demand)(encoder(order)({"one_string": "a", "one_bytes": b"b"}), 0)

    assert (value["one_string"], "one_bytes" in value) == ("a", False)


@pytest.mark.parametrize(
    ("value", "rule", "field"),
    [
        ({"one_int32": 2**31}, "out-of-range", "one_int32"),
        ({"one_uint32": -1}, "out-of-range", "one_uint32"),
        ({"one_int64": 2**63}, "out-of-range", "one_int64"),
        ({"one_uint64": Decimal(2**64)}, "out-of-range", "one_uint64"),
        ({"one_fixed64": Decimal(-1)}, "out-of-range", "one_fixed64"),
        ({"one_uint64": Decimal("1.5")}, "inexact", "one_uint64"),
        ({"one_uint64": Decimal("sNaN")}, "out-of-range", "one_uint64"),
        ({"one_int32": 1998.9999}, "inexact", "one_int32"),
        ({"one_int32": True}, "wrong-type", "one_int32"),
        ({"one_bool": "false"}, "wrong-type", "one_bool"),
        ({"one_float": 0.1}, "inexact", "one_float"),
        ({"one_double": 2**53 + 1}, "inexact", "one_double"),
        ({"one_string": None}, "wrong-type", "one_string"),
        ({"one_string": "CANARY\ud800"}, "bad-utf8", ""),
        ({"many_string": "CANARY"}, "wrong-type", "many_string[]"),
        ({"color": "CANARY"}, "unknown-symbol", "color"),
        ({"card": "", "points": 0}, "oneof-conflict", ""),
        ({"by_id": {"CANARY": "RED"}}, "bad-map-key", "by_id[]"),
        ({"by_id": {"01": "RED"}}, "bad-map-key", "by_id[]"),
        ({"counts": {"-1": 1}}, "bad-map-key", "counts[]"),
        ({"lines": {"CANARY": {"sku": 1}}}, "wrong-type", "lines[].sku"),
        ({"history": [{"sku": "", "CANARY": 1}]}, "undeclared-field", "history[]"),
        ({"CANARY": 1}, "undeclared-field", ""),
        ({"at": Timestamp(10**21)}, "out-of-range", "at"),
        ({"price": Decimal("1.234")}, "inexact", "price"),
        ({"total": Decimal("NaN")}, "out-of-range", "total"),
        ({"extra": {"CANARY": 2**53 + 1}}, "inexact", "extra"),
        ({"extra": {"CANARY": Decimal("1e999")}}, "inexact", "extra"),
        ({"extra": {"CANARY": b"CANARY"}}, "wrong-type", "extra"),
        ([], "wrong-type", ""),
    ],
)
def test_a_value_that_does_not_fit_is_never_written(order, value, rule, field):
    assert fault_of(encoder(order), value) == (rule, field)


@pytest.mark.parametrize(
    "rule",
    [
        "message.one_uint64 > 9223372036854775807 && string(message.one_uint64) == '18446744073709551615'",
        "message.at < timestamp('0001-01-02T00:00:00Z') && message.took == duration('-1.5s')",
        "message.extra.a[0] == 1 && message.by_id['-7'] == 'RED'",
        "has(message.points) && !has(message.card)",
    ],
)
def test_rules_read_the_values(order, rule):
    value = {"one_uint64": 2**64 - 1, "extra": {"a": [1]}, "by_id": {"-7": "CRIMSON"}, "points": 0}
    value |= {"at": Timestamp(-62135596800 * 10**9), "took": Duration(-1_500_000_000)}
    holds = cel.compile_expression(cel.check(rule, {"message": cel.cel_type(order.type)}))

    assert holds({"message": decoder(order)(encoder(order)(value), 0)}) is True


def test_a_oneof_keeps_its_branch_even_when_empty():
    schema = message("message Sum { int32 cents = 1; } oneof event { Sum charge = 1; Sum refund = 2; }")

    assert encoder(schema)(decoder(schema)(b"\x12\x00", 0)) == b"\x12\x00"


def test_what_is_written_can_be_read_at_every_depth():
    schema, value = message("M next = 1;"), {"next": None}
    decode, encode = decoder(schema), encoder(schema)
    for _ in range(100):
        value = {"next": value}
    deepest = encode(value)
    deeper = encoder(message("bytes next = 1;"))({"next": deepest})

    assert decode(deepest, 0) == value
    assert fault_of(encode, {"next": value})[0] == fault_of(decode, deeper, 0)[0] == "too-deep"


def test_a_struct_is_written_only_as_deep_as_it_can_be_read(order):
    decode, encode, inner = decoder(order), encoder(order), []
    for _ in range(48):
        assert decode(encode({"extra": {"a": inner}}), 0)["extra"] == {"a": inner}
        inner = [inner]

    assert fault_of(encode, {"extra": {"a": [inner]}}) == ("too-deep", "extra")


def test_a_chain_of_messages_that_the_library_cannot_hold_is_refused():
    chain = message(
        "".join(f"message N{n} {{ N{(n + 1) % 2000} a = 1; }}" for n in range(2000)) + "N0 a = 1;"
    )

    with pytest.raises(SchemaError, match="too long a chain"):
        decoder(chain)


@pytest.mark.parametrize(
    ("name", "value", "target"),
    [
        ("one_uint64", Decimal(2**63), LONG),
        ("at", Timestamp(253402300799 * 10**9), Scalar("long", Logical("timestamp-nanos"))),
        ("took", Duration(-1000), Scalar("long", Logical("time-micros"))),
    ],
)
def test_a_wide_value_is_checked_on_its_way_to_a_narrower_type(order, name, value, target):
    convert = Converters(narrowing=True).converter(order.type.fields[name].type, target, name)

    assert fault_of(convert, value) == ("out-of-range", name)
