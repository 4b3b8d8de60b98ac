"""The REST API's shapes, refusals and guards."""

import hashlib
import json
from uuid import UUID

import pytest

from gateway.registry.interface import RegistryRefusal
from tests.registry.support import optional, record

ORDER = record(qty="int")
NOTED = record(qty="int", note=optional("string"))
RULE = {"name": "positive", "kind": "CONDITION", "mode": "WRITE", "type": "CEL", "expr": "message.qty > 0"}


@pytest.fixture
def register(http, unique):
    def post(text, subject=unique, query="", **extras):
        status, body = http("POST", f"/subjects/{subject}/versions{query}", {"schema": text, **extras})
        return body["id"] if status == 200 else body

    return post


@pytest.fixture
def publish(registry, unique):
    def call(text, compatibility="FULL_TRANSITIVE", owner="orders"):
        return registry.publish(unique, format="AVRO", text=text, compatibility=compatibility, owner=owner)

    return call


def link(name, subject, version=1):
    return [{"name": name, "subject": subject, "version": version}]


@pytest.mark.parametrize(
    ("method", "path", "body", "code"),
    [
        ("GET", "/subjects/nobody/versions", None, 40401),
        ("GET", "/subjects/{}/versions/2", None, 40402),
        ("GET", "/schemas/ids/7", None, 40403),
        ("GET", "/schemas/ids/seven", None, 40403),
        ("GET", "/schemas/guids/00000000-0000-0000-0000-000000000000", None, 40403),
        ("POST", "/subjects/{}", {"schema": NOTED}, 40403),
        ("GET", "/mode/{}", None, 40409),
        ("GET", "/subjects/{}/versions/0", None, 42202),
        ("GET", "/subjects/{}/versions/2147483648", None, 42202),
        ("GET", "/subjects?limit=many", None, 400),
        ("POST", "/subjects/{}/versions", b"{", 400),
        ("POST", "/subjects/{}/versions", b"[" * 5000, 400),
        ("POST", "/subjects/{}/versions", [], 42201),
        ("POST", "/subjects/{}/versions", {"schema": {"type": "int"}}, 42201),
        ("POST", "/subjects/{}/versions", {"schema": '"integer"'}, 42201),
        ("POST", "/subjects/{}/versions", {"schema": "[" * 5000}, 42201),
        ("POST", "/subjects/{}/versions", {"schema": "[]", "schemaType": "JSON"}, 42201),
        ("POST", "/subjects/{}/versions", {"schema": NOTED, "references": link("X", "nobody")}, 42201),
        ("POST", "/subjects/{}/versions", {"schema": NOTED, "version": 5}, 42201),
        ("POST", "/subjects/{}/versions", {"schema": NOTED, "schemaTagsToAdd": [{"tags": ["PII"]}]}, 42201),
        ("POST", "/subjects/{}/versions", {"schema": NOTED, "id": 5}, 42205),
        ("POST", "/subjects/{}/versions", {"ruleSet": {"domainRules": [RULE, RULE]}}, 42210),
        ("POST", "/subjects/{}/versions", {"ruleSet": {"migrationRules": [RULE]}}, 42210),
        ("POST", "/subjects/{}/versions", {"schema": " " * 5_000_000}, 42209),
        ("POST", "/subjects/a%0Ab/versions", {"schema": ORDER}, 42208),
        ("POST", "/subjects/:.staging:a/versions", {"schema": ORDER}, 42208),
        ("PUT", "/config/{}", {"compatibility": "SIDEWAYS"}, 42203),
        ("PUT", "/config/{}", {"alias": "other"}, 400),
        ("PUT", "/mode/{}", {"mode": "LOUD"}, 42204),
    ],
    ids=lambda value: str(value)[:40],
)
def test_errors_have_confluents_codes(http, register, unique, method, path, body, code):
    register(ORDER)

    status, answer = http(method, path.format(unique), body)

    assert (status, answer["error_code"]) == (int(str(code)[:3]), code)
    assert http("GET", f"/subjects/{unique}/versions") == (200, [1])


def test_the_shapes_of_answers(http, register, unique):
    text = record(qty="int", **{unique.replace("-", "_"): "int"})
    schema_id, guid = register(text), str(UUID(hashlib.md5(text.encode()).hexdigest()))
    schema = {"guid": guid, "schemaType": "AVRO", "schema": text}
    version = {"subject": unique, "version": 1, "id": schema_id, **schema}

    for path, expected in {
        f"/schemas/ids/{schema_id}": schema,
        f"/schemas/guids/{guid}": schema,
        f"/schemas/guids/{guid}/ids": [{"context": ".", "id": schema_id}],
        f"/schemas/ids/{schema_id}/schema": json.loads(text),
        f"/schemas/ids/{schema_id}/versions": [{"subject": unique, "version": 1}],
        f"/schemas?subjectPrefix={unique}&latestOnly=true": [version],
        f"/schemas?subjectPrefix={unique}&ruleType=CEL": [],
        f"/subjects/{unique}/versions/latest": version,
        f"/subjects/{unique}/versions/-1/schema": json.loads(text),
        f"/config/{unique}?defaultToGlobal=true": {"compatibilityLevel": "BACKWARD"},
        "/mode": {"mode": "READWRITE"},
        "/schemas/types": ["AVRO", "PROTOBUF", "JSON"],
        "/associations/resources/-/orders?resourceType=topic": [],
    }.items():
        assert http("GET", path) == (200, expected), path


def test_spelling_gives_one_id_and_a_new_scale_gives_another(http, register, unique):
    def total(scale):
        return record(total={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": scale})

    first = register(total(2))

    assert register(json.dumps(json.loads(total(2)), indent=2, sort_keys=True)) == first
    assert register(total(2), subject=f"{unique}-other") == first
    assert register(total(4)) == first + 1
    normalized = register('{"type": "long"}', subject=f"{unique}-long", query="?normalize=true")
    assert http("GET", f"/schemas/ids/{normalized}/schema") == (200, "long")


def test_an_incompatible_answer_always_has_messages(http, register, unique):
    register(ORDER)

    for path in ("versions", "versions/1", "versions/latest"):
        _, answer = http(
            "POST", f"/compatibility/subjects/{unique}/{path}?verbose=true", {"schema": record(qty="string")}
        )
        assert answer["is_compatible"] is False
        assert answer["messages"][0].startswith("qty: int cannot be read as string")


def test_a_change_inside_a_reference_is_compared(http, register, unique):
    money, order = f"{unique}-money", record(price="Money")
    http("PUT", f"/config/{money}", {"compatibility": "NONE"})
    register(record("Money", units="long"), money)
    register(record("Money", units="string"), money)
    order_id = register(order, references=link("Money", money))

    refusal = register(order, references=link("Money", money, -1))

    assert refusal["error_code"] == 409
    assert "price.units" in refusal["message"]
    resolved = http("GET", f"/schemas/ids/{order_id}/schema?format=resolved")[1]
    assert resolved["fields"][0]["type"]["fields"] == [{"name": "units", "type": "long"}]


def test_an_id_keeps_its_meaning_when_its_reference_is_deleted_and_made_again(
    http, register, registry, unique
):
    money, made = f"{unique}-money", {}
    for kind in ("long", "string"):
        register(record("Money", units=kind), money)
        schema_id = register(record(price="Money"), references=link("Money", money))
        made[kind] = schema_id, UUID(http("GET", f"/schemas/ids/{schema_id}")[1]["guid"])
        assert [http("DELETE", f"/subjects/{subject}")[0] for subject in (unique, money)] == [200, 200]
        assert http("DELETE", f"/subjects/{money}?permanent=true")[1]["error_code"] == 42206
        for subject in (unique, money):
            assert http("DELETE", f"/subjects/{subject}?permanent=true") == (200, [1])

    for kind, identifiers in made.items():
        for identifier in identifiers:
            assert registry.schema(identifier).references == {"Money": record("Money", units=kind)}


def test_metadata_and_rules_are_inherited_and_layered(http, register, unique):
    def latest():
        return http("GET", f"/subjects/{unique}/versions/latest")[1]

    layers = {
        "defaultMetadata": {"properties": {"a": "0", "b": "0"}},
        "overrideMetadata": {"properties": {"c": "2"}},
    }
    assert http("PUT", f"/config/{unique}", layers) == (200, layers)
    first = register(ORDER, metadata={"properties": {"b": "1", "c": "1"}}, ruleSet={"domainRules": [RULE]})
    register(NOTED)

    assert latest()["metadata"] == {"properties": {"a": "0", "b": "1", "c": "2"}}
    assert latest()["ruleSet"] == {"domainRules": [{**RULE, "disabled": False}]}
    register("", ruleSet={})
    assert (latest()["version"], latest()["schema"], "ruleSet" in latest()) == (3, NOTED, False)
    assert register(ORDER) == first


def test_import_mode_keeps_ids_and_never_changes_one(http, register, unique):
    http("PUT", f"/mode/{unique}", {"mode": "IMPORT"})

    assert register(ORDER, id=41, version=3) == 41
    assert register('"string"', id=42) == 42
    assert register(NOTED, id=41)["error_code"] == 42207
    assert register(NOTED, id=43, version=3)["error_code"] == 42205
    assert register(NOTED)["error_code"] == 42205
    assert http("GET", f"/subjects/{unique}/versions") == (200, [3, 4])


@pytest.mark.parametrize(
    "content_type",
    [
        None,
        "text/plain",
        "text/plain; application/json",
        "application/x-www-form-urlencoded",
        "multipart/form-data",
    ],
)
def test_a_request_that_needs_no_preflight_does_not_write(http, unique, content_type):
    headers = {"Content-Type": content_type} if content_type else {}

    assert http("POST", f"/subjects/{unique}/versions", {"schema": ORDER}, headers)[0] == 415
    assert http("GET", f"/subjects/{unique}/versions")[0] == 404


def test_a_body_that_is_not_in_its_encoding_is_a_bad_request(http, unique):
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}

    assert http("POST", f"/subjects/{unique}/versions", {"schema": ORDER}, headers)[0] == 400


def test_a_byte_order_mark_makes_no_other_schema(http, unique):
    path = f"/subjects/{unique}/versions"
    marked = json.dumps({"schema": "\ufeff" + ORDER}).encode("utf-8-sig")

    assert http("POST", path, marked) == (200, http("POST", path, {"schema": ORDER})[1])


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/subjects/{}/versions", {"schema": NOTED}),
        ("POST", "/subjects/{}/versions", {"schema": ORDER, "ruleSet": {"domainRules": [RULE]}}),
        ("DELETE", "/subjects/{}", None),
        ("DELETE", "/subjects/{}/versions/1", None),
        ("PUT", "/config/{}", {"compatibility": "NONE"}),
        ("DELETE", "/config/{}", None),
        ("PUT", "/mode/{}?force=true", {"mode": "IMPORT"}),
    ],
)
def test_a_contracts_subject_changes_only_through_git(http, register, publish, unique, method, path, body):
    schema_id = publish(ORDER)

    status, answer = http(method, path.format(unique), body)

    assert (status, answer["error_code"]) == (422, 42205)
    assert "contract 'orders'" in answer["message"]
    assert register(ORDER) == http("POST", f"/subjects/{unique}", {"schema": ORDER})[1]["id"] == schema_id


def test_clear_data_cannot_borrow_the_id_of_a_protected_schema(http, register, publish, unique):
    publish(record(email={"field": {"type": "string", "gateway:protected": "hash"}}))

    assert register(record(email="string"))["error_code"] == 42205
    assert http("POST", f"/subjects/{unique}", {"schema": record(email="string")})[0] == 404


def test_publishing_uses_the_contracts_level_and_repeats_harmlessly(registry, publish, unique):
    first, second = publish(ORDER), publish(NOTED)
    head = registry.state.head

    assert (publish(ORDER), registry.state.head) == (first, head)
    with pytest.raises(RegistryRefusal, match="qty: long cannot be read as int"):
        publish(record(qty="long"))
    with pytest.raises(RegistryRefusal, match="belongs to the contract 'orders'"):
        publish(ORDER, owner="refunds")
    third = publish(record(qty="long"), "BACKWARD")
    assert [schema.id for schema in registry.revisions(unique)] == [first, second, third]
    assert registry.revisions("nobody") == []


@pytest.mark.parametrize("setting", ["defaultRuleSet", "overrideRuleSet"])
def test_publishing_inherits_no_rules(http, register, publish, unique, setting):
    register(ORDER, ruleSet={"domainRules": [RULE]})
    assert http("PUT", f"/config/{unique}", {setting: {"domainRules": [RULE]}})[0] == 200

    assert "ruleSet" not in http("GET", f"/schemas/ids/{publish(ORDER)}")[1]


def test_a_read_only_registry_refuses_a_contract_aloud(http, publish, unique):
    http("PUT", f"/mode/{unique}", {"mode": "READONLY"})

    with pytest.raises(RegistryRefusal, match="READONLY"):
        publish(ORDER)
