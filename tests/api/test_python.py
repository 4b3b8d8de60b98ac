import enum as enums
import shutil
import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from random import Random
from uuid import UUID

import pytest

import gateway
from gateway.schema.codecs import compile_encoder
from gateway.schema.generate import generate
from gateway.schema.natural import NaturalFitters, natural_speller, plain_speller
from gateway.schema.plain import to_plain
from tests.support.docs import ROOT, snippets
from tests.support.offline import (
    KEYS,
    array,
    decimal,
    enum,
    faults,
    logical,
    map_of,
    obj,
    offline,
    parse,
    proto,
    record,
    tagged,
    write_contract,
)
from tests.support.rig import ORDERS, order, order_v2

MOMENT = datetime(2027, 1, 31, 9, 0, 0, 123000, UTC)
MILLIS = logical("long", "timestamp-millis")
PAYMENTS = [record("Charge", cents="long"), record("Refund", cents="long")]
TIMES = ("google/protobuf/timestamp.proto", "google/protobuf/duration.proto")
MESSAGE = proto(
    "message M { google.protobuf.Timestamp at = 1; google.protobuf.Duration took = 2; bytes raw = 3;"
    " oneof pay { string card = 4; int64 cash = 5; } }",
    *TIMES,
)
DOCUMENT = obj(
    closed=False,
    optional=["note", "gone"],
    at={"type": "string", "format": "date-time"},
    price="number",
    note=["string", "null"],
    gone="string",
)


def contract_of(folder, *versions, **top):
    return gateway.load_contract(write_contract(folder, *versions, **top))


def test_the_manual_s_unit_tests_pass(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec(snippets("python.md", "python")[0], names)

    tests = [test for name, test in names.items() if name.startswith("test_")]
    assert len(tests) == 3
    for test in tests:
        test()


def test_the_manual_s_consumer_decrypts(tmp_path, monkeypatch):
    contract = offline(tmp_path / "c", record(email=tagged("string", "PII")), protect={"PII": "encrypt"})
    written = contract.check_value({"email": "a@example.com"}).values["v1"]
    (tmp_path / "pii-keys.json").write_text(KEYS.keyring(["PII"]).to_json())
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(snippets("python.md", "python")[1], names)

    assert written != names["readable"](written) == {"email": names["email_of"](written)}
    assert names["email_of"](written) == "a@example.com"
    with pytest.raises(gateway.Undecryptable):
        names["email_of"]({"email": "clear"})


def test_the_command_line_does_not_import_the_api():
    code = "import sys, gateway.cli; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())

    assert not loaded & {"gateway.api", "faust", "pydantic", "confluent_kafka", "cryptography"}
    assert all(getattr(gateway, name).__name__ == name for name in gateway.__all__)
    assert not hasattr(gateway, "nothing")


@pytest.mark.parametrize(
    ("type_", "value"),
    [
        (MILLIS, MOMENT),
        (MILLIS, 2**62),
        (logical("long", "timestamp-nanos"), 1_798_000_000_000_000_001),
        (logical("long", "local-timestamp-micros"), datetime(1969, 1, 1, 1, 1, 1, 1)),
        (logical("int", "date"), date(1, 1, 1)),
        (logical("long", "time-micros"), time(23, 59, 59, 999999)),
        (logical("string", "uuid"), UUID(int=7)),
        (decimal(6, 2), Decimal("12.50")),
        ("bytes", b"\xff"),
        (["null", MILLIS], MOMENT),
        (["string", "bytes"], b"abcd"),
        (["bytes", "string"], "abcd"),
        (map_of(array(MILLIS)), {"a": [MOMENT]}),
    ],
)
def test_a_python_value_comes_back_as_it_went_in(tmp_path, type_, value):
    converted = contract_of(tmp_path, record(f=type_)).convert({"f": value}, to=1)

    assert (converted["f"], type(converted["f"])) == (value, type(value))


@pytest.mark.parametrize(
    ("type_", "value", "rule"),
    [
        (MILLIS, datetime(2027, 1, 1), "time-zone"),
        (MILLIS, MOMENT.replace(microsecond=1), "inexact"),
        (MILLIS, date(2027, 1, 1), "wrong-type"),
        (logical("long", "local-timestamp-millis"), MOMENT, "time-zone"),
        (logical("int", "date"), MOMENT, "wrong-type"),
        (decimal(6, 2), Decimal("1.005"), "inexact"),
        (decimal(6, 2), 4.35, "wrong-type"),
        ("string", MOMENT, "wrong-type"),
        ("string", b"abcd", "wrong-type"),
        ("string", "\ud800", "bad-utf8"),
        ("bytes", "abcd", "wrong-type"),
        ("long", True, "wrong-type"),
        ("long", 1.5, "inexact"),
        (PAYMENTS, {"cents": 5}, "ambiguous-union"),
    ],
)
def test_a_value_that_would_change_is_refused(tmp_path, type_, value, rule):
    result = contract_of(tmp_path, record(f=type_)).validate({"f": value})

    assert [each.rule for each in result.violations] == [rule]


def test_zones_enums_and_union_branches_keep_their_meaning(tmp_path):
    contract = contract_of(tmp_path, record(at=MILLIS, state=enum("NEW"), pay=PAYMENTS))
    seoul = MOMENT.astimezone(timezone(timedelta(hours=9)))
    state = enums.Enum("State", {"FRESH": "NEW"}).FRESH

    once = contract.convert(
        {"at": seoul, "state": state, "pay": gateway.Variant("Refund", {"cents": 5})}, to=1
    )
    twice = contract.convert(once, to=1)

    assert twice == {"at": MOMENT, "state": "NEW", "pay": {"cents": 5}}
    assert twice["pay"].name == "Refund"


def test_protobuf_and_json_take_the_same_values(tmp_path):
    message = {"at": MOMENT, "took": timedelta(seconds=-1.5), "raw": b"\0", "card": None, "cash": 5}
    document = {"at": MOMENT, "price": Decimal("4.350"), "note": None, "extra": [1]}
    as_json = contract_of(tmp_path / "json", DOCUMENT, undeclared="keep", protect={})

    assert contract_of(tmp_path / "proto", MESSAGE).convert(message, to=1) == message
    assert as_json.convert(document, to=1) == document
    assert as_json.convert({"at": MOMENT, "price": 4.35}, to=1) == {"at": MOMENT, "price": Decimal("4.35")}


EVERYTHING = record(
    at=logical("long", "timestamp-nanos"),
    day=["null", logical("int", "date")],
    pay=[*PAYMENTS, map_of("bytes"), "string", decimal(9, 2), "double", "null"],
    ids=array(logical("string", "uuid")),
    next=["null", "R"],
)


@pytest.mark.parametrize("schema", [EVERYTHING, MESSAGE, DOCUMENT], ids=["avro", "protobuf", "json"])
def test_spellings_lose_nothing(schema):
    parsed, random = parse(schema), Random(1)
    natural, plain, write = natural_speller(parsed.type), plain_speller(parsed.type), compile_encoder(parsed)
    fit = NaturalFitters().fitter(parsed.type, "")

    for _ in range(300):
        value = generate(parsed.type, random)
        assert plain(value) == to_plain(value, parsed.type)
        assert write(fit(natural(value))) == write(value)


def test_every_fault_of_shape_is_named_and_no_value():
    broken = order(1, customer_id="CANARY", status="CANARY", items=[{"sku": 1}, {"sku": 2}], colour="CANARY")
    del broken["email"]

    result = gateway.load_contract(ORDERS).validate(broken)

    assert faults(result.violations) == [
        ("undeclared-field", "colour"),
        ("wrong-type", "customer_id"),
        ("missing-field", "email"),
        ("unknown-symbol", "status"),
        ("wrong-type", "items[].sku"),
        ("missing-field", "items[].quantity"),
        ("missing-field", "items[].price_cents"),
    ]
    with pytest.raises(gateway.InvalidRecord) as raised:
        result.raise_if_invalid()
    assert "missing-field (email)" in str(raised.value)
    assert "CANARY" not in f"{raised.value} {raised.value!r} {result}"


def test_the_envelope_and_the_other_versions_count():
    orders = gateway.load_contract(str(ORDERS))

    assert orders.validate(None).outputs == orders.validate(order(1)).outputs == ("orders", "orders.v2")
    assert orders.validate(order(1), key=order(1)["email"]).violations[0].rule == "exposed-in-key"
    assert orders.validate(order_v2(1, state="lost")).outputs == ("orders.v2",)
    assert not orders.validate(order_v2(1), version=1)
    assert orders.convert(order(1), to=2) == order_v2(1)
    with pytest.raises(gateway.InvalidRecord, match="positive-total"):
        orders.convert(order(1, total_cents=0), to=2)


@pytest.mark.parametrize("first", [{"topic": "raw"}, {"state": "retired"}, {"state": "shadow"}])
def test_a_version_that_is_not_written_can_be_converted_to(tmp_path, first):
    second = {"upgrade": {"b": "message.a"}, "downgrade": {"a": "message.b"}}
    contract = contract_of(tmp_path, (record(a="long"), first), (record(b="long"), second))

    assert contract.convert({"b": 1}, to=1) == {"a": 1}


def test_misuse_is_named(tmp_path):
    shutil.copytree(ORDERS, tmp_path / "orders")
    write_contract(tmp_path / "c", record(a="long"))
    orders = gateway.load_contract(tmp_path, "orders")

    with pytest.raises(LookupError, match="c, orders"):
        gateway.load_contract(tmp_path)
    with pytest.raises(LookupError, match="no version 3"):
        orders.convert(order(1), to=3)
    with pytest.raises(ValueError, match="time zone"):
        orders.validate(order(1), timestamp=datetime(2027, 1, 1))
    with pytest.raises(gateway.ContractError, match="no-contract"):
        gateway.load_contract(ROOT / "docs")


def test_headers_and_timestamps_as_kafka_clients_give_them(tmp_path):
    contract = contract_of(tmp_path, (record(id="long"), {"rules": {"web": "headers.via == 'web'"}}))

    assert contract.validate({"id": 1}, headers=[("via", b"web")])
    assert not contract.validate({"id": 1}, headers=[("via", b"app")])
    with pytest.raises(TypeError, match="is a datetime, not int"):
        contract.validate({"id": 1}, timestamp=1_700_000_000_000)
