"""The client for AWS Glue, against moto in this process."""

import json
import sys
from uuid import UUID

import boto3
import pytest
from aws_schema_registry import KafkaDeserializer, KafkaSerializer, SchemaRegistryClient, codec
from aws_schema_registry.avro import AvroSchema
from botocore.awsrequest import AWSResponse
from botocore.exceptions import ReadTimeoutError

from gateway.registry.connect import open_external
from gateway.registry.interface import RegistryRefusal, RegistryUnavailable
from gateway.schema.identifiers import NativeId
from tests.registry.support import optional, record
from tests.support.envelope import Worker
from tests.support.glue import aws  # noqa: F401
from tests.support.offline import load

pytestmark = pytest.mark.usefixtures("aws")

ORDER = record(qty="int")
NOTED = record(qty="int", note=optional("string"))
SUBJECT = {"RegistryName": "shop", "SchemaName": "orders-value"}


@pytest.fixture
def connect(tmp_path):
    return lambda name="shop": open_external(f"glue://{name}", tmp_path)


def publish(glue, text, **changes):
    settings = {"format": "AVRO", "compatibility": "FULL_TRANSITIVE", "kind": "Glue version ID"} | changes
    return glue.publish("orders-value", text=text, owner="orders", **settings)


def answer(glue, operation, status, body):
    """Give this answer in place of moto's. Nothing is sent."""

    def reply(**_):
        if isinstance(body, Exception):
            raise body
        return AWSResponse("", status, {}, None), body

    glue._client.meta.events.register(f"before-call.glue.{operation}", reply)


def test_publishing_makes_versions_that_are_found_again(connect):
    glue = connect()
    first, second = publish(glue, ORDER, compatibility="FULL"), publish(glue, NOTED)

    assert publish(connect(), ORDER) == first != second
    assert [(each.id, each.text) for each in glue.revisions("orders-value")] == [
        (first, ORDER),
        (second, NOTED),
    ]
    assert connect().schema(second).text == NOTED
    assert boto3.client("glue").get_schema(SchemaId=SUBJECT)["Compatibility"] == "FULL_ALL"
    assert glue.schema(NativeId("Glue version ID", UUID(int=1))) is None
    assert glue.revisions("nobody") == []


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, {"Error": {"Code": "AccessDeniedException"}}),
        (400, {"Error": {"Code": "ThrottlingException"}}),
        (500, {"Error": {"Code": "InternalServiceException"}}),
        (404, {"Error": {"Code": "404"}}),
        (200, {}),
        (0, ReadTimeoutError(endpoint_url="")),
    ],
)
def test_an_outage_is_answered_from_the_disk_or_not_at_all(connect, status, body):
    schema_id = publish(connect(), ORDER)
    history = connect().revisions("orders-value")
    restarted = connect()
    answer(restarted, "*", status, body)

    assert publish(restarted, ORDER) == schema_id
    assert restarted.revisions("orders-value") == history == [restarted.schema(schema_id)]
    with pytest.raises(RegistryUnavailable):
        restarted.schema(NativeId("Glue version ID", UUID(int=1)))
    with pytest.raises(RegistryUnavailable):
        publish(restarted, NOTED)


@pytest.mark.parametrize(
    ("status", "error"), [("PENDING", RegistryUnavailable), ("FAILURE", RegistryRefusal)]
)
def test_a_version_is_used_only_once_glue_has_checked_it(connect, status, error):
    publish(glue := connect(), ORDER)
    answer(glue, "RegisterSchemaVersion", 200, {"SchemaVersionId": str(UUID(int=2)), "Status": status})

    with pytest.raises(error):
        publish(glue, NOTED)


def test_a_schema_that_others_registered_needs_no_right_to_write(connect):
    schema_id = publish(connect(), ORDER, compatibility="BACKWARD")
    answer(glue := connect(), "UpdateSchema", 400, {"Error": {"Code": "AccessDeniedException"}})

    assert publish(glue, ORDER) == schema_id


def test_what_glue_cannot_do_is_refused(connect):
    publish(connect(), ORDER)

    with pytest.raises(RegistryRefusal, match="Registry is not found"):
        publish(connect("absent"), ORDER)
    with pytest.raises(RegistryRefusal, match="cannot be JSON"):
        publish(connect(), "{}", format="JSON")
    with pytest.raises(RegistryRefusal, match="names schemas by Confluent ID"):
        publish(connect(), ORDER, kind="Confluent ID")
    with pytest.raises(RegistryUnavailable, match="names schemas by Confluent ID"):
        connect().schema(7)


def test_bad_settings_are_named(connect, monkeypatch):
    with pytest.raises(ValueError, match="by its name"):
        connect("")
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    with pytest.raises(ValueError, match="AWS_DEFAULT_REGION"):
        connect()
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(ValueError, match="`glue` extra"):
        connect()


@pytest.mark.parametrize("framing", ["glue", "glue-zlib"])
def test_glues_own_serializers_talk_through_a_contract(connect, tmp_path, framing):
    schema = json.loads(record(qty="int", email={"field": {"type": "string", "confluent:tags": ["R"]}}))
    running = Worker(load(tmp_path / "c", (schema, {"framing": framing}), source_framing="glue"), connect())
    client = SchemaRegistryClient(boto3.client("glue"), registry_name="shop")
    sent = KafkaSerializer(client).serialize("raw", ({"qty": 2, "email": "CANARY"}, AvroSchema(schema)))

    for value in (sent, codec.encode(*codec.decode(sent), compression=True)):
        written = running.sent(value)[2]

        assert written[1] == (5 if framing == "glue-zlib" else 0)
        assert KafkaDeserializer(client).deserialize("v1", written).data == {"qty": 2, "email": "[redacted]"}
