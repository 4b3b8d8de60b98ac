import json

import pytest

from gateway.api.wire import output_named
from gateway.cli.tail import printable
from gateway.contract.load import load_contracts
from gateway.pipeline.dead_letter import Envelope
from gateway.pipeline.framing import prefix
from gateway.schema.codecs import compile_encoder
from gateway.schema.natural import NaturalFitters
from gateway.traffic.tailing import RecordView
from tests.support.envelope import Shelf
from tests.support.offline import KEYS, load, obj, offline, parse, record, tagged, text_of
from tests.support.rig import ORDERS, order, order_v2

PERSON = record(email=tagged("string"), name=tagged("string", "M"), note="string")
ENVELOPE = {"tags": {"$key": ["H"], "$headers.user": ["M"]}}
CANARY = {"email": "CANARY@example.com", "name": "CANARY", "note": "fine"}


def shown(contract, schema, value, *, key=None, headers=(), keys=KEYS, topic=None, reveal=False, cut=None):
    registry = Shelf()
    if value is not None:
        payload = compile_encoder(schema)(NaturalFitters().fitter(schema.type, "")(value))
        value = (
            prefix(registry.publish("s", format=schema.format, text=schema.text, kind="Confluent ID"))
            + payload
        )[:cut]
    view = RecordView(contract, output_named(contract, topic), registry, keys, reveal=reveal)
    return view.show(Envelope(key=key, value=value, headers=headers), 0)


@pytest.mark.parametrize("keys", [KEYS, None], ids=["secret", "no-secret"])
@pytest.mark.parametrize("topic", [None, "v1"], ids=["source", "not-the-gateway-s-record"])
@pytest.mark.parametrize(
    "value", [CANARY, CANARY | {"stray": "CANARY"}, None], ids=["own", "drift", "tombstone"]
)
def test_tagged_values_keys_and_headers_are_protected(tmp_path, keys, topic, value):
    contract = load(tmp_path, (PERSON, ENVELOPE))
    writer = parse(record(**dict.fromkeys(value or CANARY, "string")))
    headers = [("user", b"CANARY"), ("trace", b"1")]

    seen = shown(contract, writer, value, key=b"CANARY", headers=headers, keys=keys, topic=topic)

    assert "CANARY" not in str(seen)
    assert seen["headers"] == [["user", "C***"], ["trace", "1"]]
    assert (seen["key"] == KEYS.hmac(b"CANARY").hex()) == bool(keys)
    assert (seen["value"] and seen["value"]["note"]) == (value and "fine")


def test_a_record_is_shown_in_its_own_version_whatever_the_rules_say():
    (orders,) = load_contracts(ORDERS)
    old, new = (each.schema for each in orders.versions.values())

    assert shown(orders, old, order(1, total_cents=0))["value"]["total_cents"] == 0
    assert shown(orders, new, order_v2(1))["value"]["customer"]["name"] == "C***"
    assert shown(orders, new, order_v2(1), reveal=True)["value"]["customer"]["name"] == "Customer 1"
    assert (
        shown(orders, old, order(1), key=order(1)["email"].encode())["withheld"]["rule"] == "exposed-in-key"
    )


def test_a_field_that_only_the_next_version_tags_is_hidden(tmp_path):
    old = record(mail="string", n="long")
    new = record(email=tagged("string"), n="int"), {"upgrade": {"email": "message.mail"}}
    contract = load(tmp_path, (old, {"topic": "raw"}), new)

    migrated, stuck = (shown(contract, parse(old), {"mail": "CANARY", "n": n}) for n in (1, 2**40))

    assert (migrated["version"], migrated["value"]["email"]) == (2, KEYS.hmac(b"CANARY").hex())
    assert stuck["value"] == {"mail": "<protected>", "n": 2**40}


@pytest.mark.parametrize("reveal", [False, True])
@pytest.mark.parametrize("topic", [None, "v1"])
@pytest.mark.parametrize("cut", [0, 3, -2])
def test_a_record_that_cannot_be_decoded_shows_only_the_cause(tmp_path, reveal, topic, cut):
    contract, headers = load(tmp_path, PERSON), [("gateway.source", b"raw/0/0"), ("h", b"CANARY")]

    seen = shown(
        contract, parse(PERSON), CANARY, key=b"CANARY", headers=headers, topic=topic, reveal=reveal, cut=cut
    )

    assert (list(seen), seen["withheld"]["rule"]) == (["withheld"], "truncated")
    assert "CANARY" not in str(seen)


def test_an_output_is_shown_as_written_and_reveal_decrypts_it(tmp_path):
    schema = obj(email={"type": "string", "format": "email", "confluent:tags": ["PII"]})
    judge = offline(tmp_path, (schema, {"framing": "none"}), protect={"PII": "encrypt"})
    written = judge.check_value({"email": "a@example.com"}).values["v1"]
    stored = Envelope(key=None, value=text_of(written).encode(), headers=[("gateway.source", b"raw/0/0")])
    output = output_named(judge.contract, "v1")

    hidden, clear = (
        RecordView(judge.contract, output, Shelf(), KEYS, reveal=reveal).show(stored, 0)["value"]
        for reveal in (False, True)
    )

    assert (hidden, clear) == (written, {"email": "a@example.com"})


def test_escape_sequences_stay_text():
    text = "\x1b[2J \x9b2J \x7f \u202e \u2028 \U000e0041 Zoë 🙂"

    line = printable(json.dumps(text, ensure_ascii=False))

    assert line.isprintable()
    assert "Zoë 🙂" in line
    assert json.loads(line) == text
