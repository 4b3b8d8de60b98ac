"""Any format in and any format out, with each format's own library as the producer and the consumer."""

import io
import json
from datetime import UTC, datetime
from decimal import Decimal
from itertools import product

import fastavro
import jsonschema_rs
import pytest
from google.protobuf.json_format import MessageToDict, ParseDict

from gateway.pipeline.ciphertext import PREFIX
from gateway.pipeline.framing import full_prefix
from gateway.pipeline.outputs import published_schema
from tests.support.offline import (
    KEYS,
    array,
    decimal,
    enum,
    errors,
    faults,
    load,
    logical,
    obj,
    offline,
    parse,
    pipeline,
    proto,
    record,
)
from tests.support.protobuf import library_class

FORMATS = ("AVRO", "JSON", "PROTOBUF")
AT = "2027-01-02T03:04:05.678Z"
_MILLIS, _TIME = logical("long", "timestamp-millis"), {"type": "string", "format": "date-time"}
_ITEMS = {"type": "array", "items": obj(sku="string", quantity="integer")}
_AVRO_ITEMS = array(record("Item", sku="string", quantity="int"))
_SHARED = "repeated Item items = 5; optional string note = 6; google.protobuf.Timestamp at = 7; "
_SHARED += "message Item { string sku = 1; int32 quantity = 2; }"
_EMAIL = {"type": "string", "format": "email"}
V1 = {
    "AVRO": record(
        id="long",
        email="string",
        name="string",
        status=enum("NEW", "PAID"),
        items=_AVRO_ITEMS,
        note=["null", "string"],
        at=_MILLIS,
    ),
    "JSON": obj(
        id="integer",
        email=_EMAIL,
        name="string",
        status={"enum": ["NEW", "PAID"]},
        items=_ITEMS,
        note="string",
        at=_TIME,
        optional=["note"],
    ),
    "PROTOBUF": proto(
        "message Order { int64 id = 1; string email = 2; string name = 3; Status status = 4; "
        f"enum Status {{ NEW = 0; PAID = 1; }} {_SHARED} }}",
        "google/protobuf/timestamp.proto",
    ),
}
V2 = {
    "AVRO": record(
        id="long",
        customer=record("Customer", email="string", name="string"),
        state="string",
        items=_AVRO_ITEMS,
        note=(["null", "string"], {"default": None}),
        at=_MILLIS,
    ),
    "JSON": obj(
        id="integer",
        customer=obj(email=_EMAIL, name="string"),
        state="string",
        items=_ITEMS,
        note="string",
        at=_TIME,
        optional=["note"],
    ),
    "PROTOBUF": proto(
        "message Customer { string email = 1; string name = 2; } "
        f"message Order {{ int64 id = 1; Customer customer = 8; string state = 9; {_SHARED} }}",
        "google/protobuf/timestamp.proto",
    ),
}
# The ID is the first whole number that a double rounds.
_BOTH = {"id": 2**53 + 1, "items": [{"sku": "A", "quantity": 2}], "at": AT}
OLD = _BOTH | {"email": "zoe@example.com", "name": "Zoë Kim", "status": "PAID"}
NEW = _BOTH | {"customer": {"email": "zoe@example.com", "name": "Zoë Kim"}, "state": "paid"}
CEL = {
    "upgrade": {
        "customer.email": "message.email",
        "customer.name": "message.name",
        "state": "message.status.lowerAscii()",
    },
    "downgrade": {
        "email": "message.customer.email",
        "name": "message.customer.name",
        "status": "message.state.upperAscii()",
    },
}
_COPIED = '"id": id, "items": [items], "note": note, "at": at'
_UP = '"customer": {"email": email, "name": name}, "state": $lowercase(status)'
_DOWN = '"email": customer.email, "name": customer.name, "status": $uppercase(state)'
JSONATA = {
    "upgrade": {"$jsonata": f"{{{_UP}, {_COPIED}}}"},
    "downgrade": {"$jsonata": f"{{{_DOWN}, {_COPIED}}}"},
}


def produce(schema, value):
    if schema.format == "JSON":
        return json.dumps(value).encode()
    if schema.format == "PROTOBUF":
        return ParseDict(value, library_class(schema)()).SerializeToString()
    stored, buffer = {"note": None} | value | {"at": datetime.fromisoformat(value["at"])}, io.BytesIO()
    fastavro.schemaless_writer(buffer, json.loads(schema.text), stored)
    return buffer.getvalue()


def consume(output, data):
    """Read as a consumer does, with the schema that the output publishes."""
    schema = published_schema(output)
    frame = full_prefix(99, schema)
    assert data.startswith(frame)
    payload = data.removeprefix(frame)
    if schema.format == "JSON":
        jsonschema_rs.validate(json.loads(schema.text), json.loads(payload), validate_formats=True)
        return json.loads(payload)
    if schema.format == "PROTOBUF":
        value = MessageToDict(library_class(schema).FromString(payload))
        return value | {"id": int(value["id"])}
    value = fastavro.schemaless_reader(io.BytesIO(payload), json.loads(schema.text), None)
    at = value["at"].astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return {name: each for name, each in (value | {"at": at}).items() if each is not None}


class Orders:
    def __init__(self, folder, first, second, mappings=CEL, policy="hash"):
        rules = {"has-items": "size(message.items) > 0 && message.items.all(i, i.quantity > 0)"}
        rules["recent"] = "message.at > timestamp('2020-01-01T00:00:00Z')"
        self.contract = load(
            folder,
            (V1[first], {"tags": {"email": "PII", "name": "NAME"}, "rules": rules}),
            (V2[second], {"tags": {"customer.email": "PII", "customer.name": "NAME"}, **mappings}),
            protect={"PII": policy, "NAME": "mask"},
        )
        self._pipeline = pipeline(self.contract, V1[first], V2[second])

    def send(self, value, key=None):
        number = 2 if "customer" in value else 1
        schema = self.contract.versions[number].schema
        data = full_prefix(number - 1, schema) + produce(schema, value)
        found, *written = self._pipeline.process(data, key, None, 0)
        outputs = zip(self.contract.outputs, written, strict=True)
        return faults(found), *(each and consume(output, each) for output, each in outputs)


@pytest.mark.parametrize("mappings", [CEL, JSONATA], ids=["cel", "jsonata"])
@pytest.mark.parametrize(("first", "second"), list(product(FORMATS, repeat=2)))
def test_each_pair_of_formats_gives_the_same_values(tmp_path, first, second, mappings):
    orders = Orders(tmp_path, first, second, mappings)
    hidden = {"email": KEYS.hmac(b"zoe@example.com").hex(), "name": "Z***"}

    for more in ({}, {"note": "ring twice"}, {"note": ""}):
        expected = [], OLD | hidden | more, NEW | {"customer": hidden} | more
        assert orders.send(OLD | more) == expected
        assert orders.send(NEW | more) == expected
    assert orders.send(OLD | {"items": []}) == ([("has-items", "items[].quantity")], None, None)
    assert orders.send(NEW | {"state": "lost"})[:2] == ([("unknown-symbol", "status")], None)
    assert orders.send(OLD, key=b"zoe@example.com")[1:] == (None, None)


@pytest.mark.parametrize("policy", ["keep", "mask", "redact", "hash", "encrypt", "encrypt-deterministic"])
@pytest.mark.parametrize(("first", "second"), [("JSON", "PROTOBUF"), ("PROTOBUF", "JSON")])
def test_each_policy_works_in_each_format(tmp_path, first, second, policy):
    orders, clear = Orders(tmp_path, first, second, policy=policy), OLD["email"]
    expected = {
        "keep": clear,
        "mask": "z***",
        "redact": "[redacted]",
        "hash": KEYS.hmac(clear.encode()).hex(),
    }

    for value in (OLD, NEW):
        found, old, new = orders.send(value)
        assert found == []
        for email in (old["email"], new["customer"]["email"]):
            if policy in expected:
                assert email == expected[policy]
            else:
                assert email.startswith(PREFIX.decode())
                assert KEYS.keyring(["PII"]).comparable(email)[-1] == clear.encode()


@pytest.mark.parametrize(("first", "second"), list(product(FORMATS, repeat=2)))
def test_samples_run_offline_in_any_version(tmp_path, first, second):
    checker = offline(tmp_path, V1[first], (V2[second], CEL))

    for value in (OLD | {"note": "x"}, NEW | {"note": "x"}):
        verdict = checker.check_value(value)
        assert (verdict.violations, verdict.values["v2"]["state"]) == ((), "paid")
    assert faults(checker.check_value(OLD | {"note": "x", "id": "one"}).violations) == [("wrong-type", "id")]


def test_a_writer_in_a_format_that_no_version_has_is_a_dead_letter(tmp_path):
    contract = load(tmp_path, V1["AVRO"])
    data = full_prefix(0, parse(V1["JSON"])) + json.dumps(OLD).encode()

    found, written = pipeline(contract, V1["JSON"]).process(data, None, None, 0)

    assert (faults(found), written) == ([("schema-mismatch", "")], None)


ONLY_POSITIVE = {"when": "false", "upgrade": {"$jsonata": '{"v": v > 0 ? v : null}'}}


def holding(known_type):
    return proto(
        f"message M {{ google.protobuf.{known_type} v = 1; }}", f"google/protobuf/{known_type.lower()}.proto"
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (obj(v="integer"), holding("Timestamp")),
        (record(v=["null", "long"]), holding("Duration")),
        (record(v="long"), (holding("Timestamp"), {"upgrade": {"v": "message.v * 1000"}})),
        (holding("Timestamp"), record(v=["null", "long"])),
        (obj(v="integer"), (holding("Duration"), {"upgrade": {"$jsonata": '{"v": v}'}})),
        (holding("Duration"), (holding("Duration"), ONLY_POSITIVE)),
        (holding("Timestamp"), record(v=["null", "double"])),
        (holding("Duration"), record(v=["null", "float"])),
        (record(v="bytes"), obj(v={"type": "string", "format": "date-time"})),
        (record(v="bytes"), proto("message M { uint64 v = 1; }")),
        (proto("message M { fixed64 v = 1; }"), record(v="bytes")),
        (obj(v="number"), record(v="bytes")),
        (record(v="bytes"), obj(v="number")),
    ],
)
def test_a_copy_that_would_invent_a_unit_or_an_encoding_is_refused(tmp_path, old, new):
    assert errors(tmp_path, old, new) == ["type-mismatch"]


@pytest.mark.parametrize(
    ("upgrade", "written"),
    [
        ({"v": "fromEpochMillis(message.v)"}, {"v": "2023-11-14T22:13:20Z"}),
        ({"$jsonata": '{"v": $fromMillis(v)}'}, {"v": "2023-11-14T22:13:20Z"}),
        ({"$jsonata": '{"v": v + 1}'}, None),
    ],
)
def test_a_number_becomes_a_protobuf_timestamp_only_with_its_unit(tmp_path, upgrade, written):
    subject = offline(tmp_path, obj(v="integer"), (holding("Timestamp"), {"upgrade": upgrade}))

    assert subject.check_value({"v": 1_700_000_000_000}, version=1).values.get("v2") == written


@pytest.mark.parametrize(
    ("expression", "nanoseconds"),
    [("v * 60", None), ('v & "s"', 90 * 10**9), ('-v / 60 & "s"', -15 * 10**8), ("$string(v)", None)],
)
def test_jsonata_gives_a_protobuf_duration_only_with_its_unit(tmp_path, expression, nanoseconds):
    upgrade = {"upgrade": {"$jsonata": f'{{"v": {expression}}}'}}
    subject = offline(tmp_path, obj(v="integer"), (holding("Duration"), upgrade))

    assert subject.check_value({"v": 90}, version=1).values.get("v2", {}).get("v") == nanoseconds


@pytest.mark.parametrize(
    ("target", "kept", "refused"),
    [
        (record(v="long"), 2**53 + 1, Decimal("0.5")),
        (record(v=decimal(5, 2)), Decimal("1.5"), Decimal("1.005")),
        (proto("message M { uint32 v = 1; }"), Decimal("1E+2"), -1),
        (proto("message M { uint64 v = 1; }"), 2**64 - 1, 2**64),
    ],
)
def test_a_json_number_arrives_exactly_or_not_at_all(tmp_path, target, kept, refused):
    subject = offline(tmp_path, obj(v="number"), target)

    assert Decimal(subject.check_value({"v": kept}, version=1).values["v2"]["v"]) == kept
    assert list(subject.check_value({"v": refused}, version=1).values) == ["v1"]


@pytest.mark.parametrize("upgrade", [{}, {"$jsonata": "$"}])
@pytest.mark.parametrize("member", [{"mail": "CANARY"}, {"who": {"name": "CANARY"}}])
def test_encryption_reaches_into_oneofs_and_packed_messages(tmp_path, upgrade, member):
    body = "oneof to { string mail = 1; Who who = 2; } "
    body += "google.protobuf.Any any = 3; google.protobuf.Struct s = 4;"
    imports = "google/protobuf/any.proto", "google/protobuf/struct.proto"
    old, new = (proto(f"message {n} {{ {body} }} message Who {{ string name = 1; }}", *imports) for n in "AB")
    tags = {"tags": {"mail": "E", "who": "E", "any": "E", "s": "R"}}
    contract = load(
        tmp_path, (old, tags), (new, tags | {"upgrade": upgrade}), protect={"E": "encrypt", "R": "redact"}
    )
    sent = member | {"any": {"type_url": "t", "value": b"CANARY"}, "s": {"CANARY": "CANARY"}}
    payload = library_class(parse(old))(**sent).SerializeToString()

    found, *written = pipeline(contract, old).process(full_prefix(0, parse(old)) + payload, None, None, 0)

    assert found == ()
    assert [(b"CANARY" in each, each.count(PREFIX)) for each in written] == [(False, 3)] * 2
