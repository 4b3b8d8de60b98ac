import asyncio
import base64
import gzip
import io
import json

import pytest

from gateway.contract.load import load_contracts
from gateway.pipeline.offline import OfflineContract
from gateway.web.bodies import MAX_BODY_BYTES
from tests.support.offline import KEYS, encode, load, map_of, record, tagged
from tests.support.rig import ORDERS
from tests.web.support import Site, orders

SAMPLES = [json.loads(line) for line in (ORDERS / "samples.jsonl").read_text().splitlines()]
PATH, SMALL = "/contracts/orders/validate", "/contracts/c/validate"
JSON, BYTES = {"Content-Type": "application/json"}, {"Content-Type": "application/octet-stream"}
SCHEMA = record(n="int")


async def verdict(client, path=SMALL, **body):
    reply = await client.post(path, json=body)
    assert reply.status == 200, await reply.text()
    return await reply.json()


def rules(answer, kind="violations"):
    return [each["rule"] for each in answer[kind]]


async def test_it_agrees_with_try(connect):
    client, offline = await connect(Site(orders())), OfflineContract(orders(), KEYS)

    answers = await asyncio.gather(*(verdict(client, PATH, value=value) for value in SAMPLES * 20))

    assert [each["valid"] for each in answers[:6]] == [True, True, True, False, False, False]
    assert rules(answers[4]) == ["known-currency", "email-shape"]
    for value, answer in zip(SAMPLES * 20, answers, strict=True):
        expected = offline.check_value(value)
        assert answer["outputs"] == list(expected.values)
        assert answer["violations"] == [v.summary() | {"outputs": [*v.outputs]} for v in expected.violations]


async def test_rules_see_the_key_headers_and_timestamp(connect, tmp_path):
    checks = {"k": "key == 'K'", "h": "'h' in headers", "t": "timestamp == timestamp(5)"}
    checks["w"] = {"check": "message.n > 1", "on_failure": "warn"}
    client = await connect(Site(load(tmp_path, (SCHEMA, {"rules": checks}))))

    assert rules(await verdict(client, value={"n": 1})) == ["k", "h", "t"]
    for key in ({"key": "K"}, {"key_base64": "Sw=="}):
        answer = await verdict(client, value={"n": 1}, headers={"h": "x"}, timestamp=5000, **key)
        assert (answer["valid"], rules(answer, "warnings")) == (True, ["w"])
    assert await verdict(client, value=None) == {
        "valid": True,
        "outputs": ["v1"],
        "violations": [],
        "warnings": [],
    }


@pytest.mark.parametrize(("state", "valid"), [("live", False), ("shadow", True), ("retired", True)])
async def test_only_written_outputs_decide(connect, tmp_path, state, valid):
    second = (
        record(m="int"),
        {"state": state, "upgrade": {"m": "message.n"}, "rules": {"big": "message.m > 5"}},
    )
    client = await connect(Site(load(tmp_path, SCHEMA, second)))

    answer = await verdict(client, value={"n": 1}, version=1)

    assert (answer["valid"], answer["outputs"]) == (valid, ["v1"])


async def test_wire_bytes(connect, tmp_path):
    site = Site(load(tmp_path, (SCHEMA, {"rules": {"positive": "message.n > 0"}})))
    client = await connect(site)

    async def send(data, query=""):
        return await client.post(SMALL + query, data=data, headers=BYTES)

    assert rules(await (await send(encode(SCHEMA, {"n": 1}))).json()) == ["unknown-schema-id"]
    site.registry.texts.append(json.dumps(SCHEMA))
    assert (await (await send(encode(SCHEMA, {"n": 1}), "?version=1")).json())["outputs"] == ["v1"]
    assert rules(await (await send(b"")).json()) == ["truncated"]
    assert (await send(encode(SCHEMA, {"n": 1}), "?version=x")).status == 400
    wrapped = base64.encodebytes(encode(SCHEMA, {"n": 0})).decode()
    assert rules(await verdict(client, value_base64=wrapped)) == ["positive"]
    framing = {"headers_base64": {"__value_schema_id": "AAAAAAA="}}
    assert (await verdict(client, value_base64="Ag==", **framing))["valid"]
    assert (await verdict(client, value={"n": 1}, headers={"__value_schema_id": "\0abcd"}))["valid"]
    site.registry.down = True
    assert (await send(encode(SCHEMA, {"n": 1}, schema_id=1))).status == 503
    assert (await verdict(client, value={"n": 1}))["valid"]


@pytest.mark.parametrize(
    ("file", "schema"),
    [
        ("s.proto", 'syntax = "proto3"; message R { int32 n = 1; }'),
        ("s.json", '{"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}'),
    ],
    ids=["protobuf", "json"],
)
async def test_other_formats(connect, tmp_path, file, schema):
    (tmp_path / file).write_text(schema)
    document = {"name": "c", "source": "raw", "topic": "t", "schema": file, "rules": {"big": "message.n > 5"}}
    (tmp_path / "contract.yaml").write_text(json.dumps(document))
    client = await connect(Site(load_contracts(tmp_path)[0]))

    assert (await verdict(client, value={"n": 6}))["outputs"] == ["t"]
    assert rules(await verdict(client, value={"n": 1})) == ["big"]
    refused = await verdict(client, value={"n": "CANARY"})
    assert not refused["valid"]
    assert "CANARY" not in str(refused)
    described = await (await client.get("/contracts/c")).json()
    assert [each["path"] for each in described["versions"][0]["fields"]] == ["n"]


async def test_a_reload_changes_the_verdict(connect, tmp_path):
    site = Site(load(tmp_path, SCHEMA))
    client = await connect(site)
    assert (await verdict(client, value={"n": 1}))["valid"]

    site.contracts = {"c": load(tmp_path, (SCHEMA, {"rules": {"big": "message.n > 5"}}))}
    assert rules(await verdict(client, value={"n": 1})) == ["big"]
    site.contracts = {}
    assert (await client.post(SMALL, json={"value": {"n": 1}})).status == 404


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ('{"value": {"secret": "CANARY", "notes": {"CANARY": 1}}, "key": "CANARY"}', 200),
        ('\ufeff{"value": {"secret": "CANARY", "notes": {}},\r\n"headers": {"CANARY": "CANARY"}}', 200),
        ('{"value": {"secret": ["CANARY"], "notes": {}}}', 200),
        ('{"value": {"secret": "x", "notes": {"CANARY": "CANARY"}}}', 200),
        ('{"value": {"secret": "x", "notes": {}, "stray": "CANARY"}}', 200),
        ('{"value": "CANARY"}', 200),
        ('{"value": {"CANARY": 1, "CANARY": 2}}', 400),
        ('{"value": {"secret": "CANARY', 400),
        ('{"value": CANARY}', 400),
        ('{"value": 1e999999999}', 400),
        ('{"value": ' + "[" * 100_000, 400),
        ('{"CANARY": "CANARY"}', 400),
        ('["CANARY"]', 400),
        ('{"value": 1, "headers": {"CANARY": ["CANARY"]}}', 400),
        ('{"value": 1, "version": "CANARY"}', 400),
        ('{"value": 1, "version": 7}', 400),
        ('{"value": 1, "key": "\\ud800"}', 400),
        ('{"value_base64": "CANARY é"}', 400),
        ('{"value": 1, "value_base64": ""}', 400),
        ("{}", 400),
        ("", 400),
    ],
    ids=lambda value: str(value)[:50],
)
async def test_no_reply_holds_a_value_or_a_hash(connect, tmp_path, body, status):
    contract = load(tmp_path, record(secret=tagged("string"), notes=map_of("int")))
    first, second = await connect(Site(contract)), await connect(Site(contract))

    replies = [await client.post(SMALL, data=body.encode(), headers=JSON) for client in (first, second)]

    text = await replies[0].text()
    assert replies[0].status == status
    assert "CANARY" not in text
    # The two have different keys, so nothing in the reply depends on one.
    assert text == await replies[1].text()


@pytest.mark.parametrize(
    "kind", [None, "text/plain", "application/x-www-form-urlencoded", "multipart/form-data"]
)
async def test_what_a_form_can_send_is_refused(connect, kind):
    client = await connect(Site(orders()))
    headers = {"Content-Type": kind} if kind else {}

    reply = await client.post(PATH, data=b"{}", headers=headers, skip_auto_headers=["Content-Type"])

    assert reply.status == 415


async def test_the_body_has_a_limit(connect):
    client = await connect(Site(orders()))
    largest = b'{"value": null}'.ljust(MAX_BODY_BYTES)

    async def chunks():
        yield largest + b" "

    assert (await client.post(PATH, data=io.BytesIO(largest), headers=JSON)).status == 200
    assert (await client.post(PATH, data=chunks(), headers=JSON)).status == 413
    packed = gzip.compress(largest * 10)
    assert (await client.post(PATH, data=packed, headers=JSON | {"Content-Encoding": "gzip"})).status == 413
    reader, writer = await asyncio.open_connection("127.0.0.1", client.port)
    head = [f"POST {PATH} HTTP/1.1", "Host: localhost", "Content-Type: application/json"]
    writer.write("\r\n".join([*head, f"Content-Length: {2**40}", "", ""]).encode())
    assert b" 413 " in await asyncio.wait_for(reader.readline(), 5)
    writer.close()
