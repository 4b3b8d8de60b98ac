"""confluent-kafka's Protobuf serializers, unchanged, and the forms that the registry serves."""

import pytest
from confluent_kafka.schema_registry import (
    Rule,
    RuleKind,
    RuleMode,
    RuleSet,
    Schema,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.schema_registry.rules.cel.cel_executor import CelExecutor
from confluent_kafka.serialization import MessageField, SerializationContext, SerializationError

from gateway.schema.formats import parse_schema
from gateway.schema.protobuf import forms, protoc
from gateway.schema.protobuf.decode import decoder
from gateway.schema.protobuf.encode import encoder
from gateway.schema.protobuf.messages import index_bytes, message_at, read_indexes, select_message
from gateway.schema.protobuf.parse import parse_protobuf
from gateway.schema.values import Timestamp
from tests.support.protobuf import PROTO3, library_class

MONEY = PROTO3 + "package common; message Money { int64 units = 1; }"
FIELDS = {"email": "a@example.com", "price": {"units": 5}, "at": {"seconds": 1}}


@pytest.fixture
def context(unique):
    return SerializationContext(unique, MessageField.VALUE, [])


@pytest.fixture
def schema(unique):
    text = f"""{PROTO3} package shop;
        import "{unique}/money.proto"; import "google/protobuf/timestamp.proto";
        import "confluent/meta.proto";
        message Refund {{}}
        message Batch {{
          map<string, string> labels = 1;
          message Order {{
            string email = 1 [(confluent.field_meta).tags = "PII"];
            common.Money price = 2; google.protobuf.Timestamp at = 3;
          }}
        }}"""
    return select_message(parse_protobuf(text, {f"{unique}/money.proto": MONEY}), "Batch.Order")


def deserialize(url, kind, data, context):
    with SchemaRegistryClient({"url": url}) as other:
        return ProtobufDeserializer(kind, {}, other)(data, context)


def register(http, subject, text, **extras):
    return http("POST", f"/subjects/{subject}/versions", {"schemaType": "PROTOBUF", "schema": text, **extras})


@pytest.mark.parametrize("conf", [{}, {"skip.known.types": False}, {"normalize.schemas": True}])
def test_serializers_round_trip_with_references(client, url, registry, schema, context, conf):
    kind = library_class(schema)

    framed = ProtobufSerializer(kind, client, conf)(kind(**FIELDS), context)

    assert deserialize(url, kind, framed, context) == kind(**FIELDS)
    stored = registry.schema(int.from_bytes(framed[1:5]))
    assert stored.text.startswith(PROTO3)
    written = parse_schema(stored.format, stored.text, stored.references)
    indexes, start = read_indexes(framed, 5)
    written = select_message(written, message_at(written, indexes))
    assert written.type.fields["email"].tags == {"PII"}
    assert decoder(written)(framed, start) == {**FIELDS, "at": Timestamp(10**9)}


@pytest.mark.parametrize("registers", [True, False], ids=["registering", "looking-up"])
def test_a_serializer_and_a_deserializer_share_a_client(client, url, schema, context, registers):
    kind = library_class(schema)
    with SchemaRegistryClient({"url": url}) as other:
        ProtobufSerializer(kind, other)(kind(**FIELDS), context)

    framed = ProtobufSerializer(kind, client, {"auto.register.schemas": registers})(kind(**FIELDS), context)

    assert ProtobufDeserializer(kind, {}, client)(framed, context) == kind(**FIELDS)


def test_a_client_reads_what_a_contract_publishes(url, registry, schema, context):
    text = forms.marked_form(schema, {("shop.Batch.Order", "email"): "hash"})
    published = registry.publish(
        f"{context.topic}-value", format="PROTOBUF", text=text, compatibility="FULL", owner="orders"
    )
    payload = encoder(schema)({**FIELDS, "at": Timestamp(10**9)})
    framed, kind = b"\0" + published.to_bytes(4) + index_bytes(schema) + payload, library_class(schema)

    assert deserialize(url, kind, framed, context) == kind(**FIELDS)


def test_a_client_finds_text_by_its_descriptor_and_runs_the_rule(client, url, context):
    CelExecutor.register()
    rule = Rule(
        "paid",
        "",
        RuleKind.CONDITION,
        RuleMode.WRITE,
        "CEL",
        None,
        None,
        "message.units > 0",
        None,
        None,
        False,
    )
    client.register_schema(
        f"{context.topic}-value", Schema(MONEY, "PROTOBUF", rule_set=RuleSet(None, [rule]))
    )
    kind = library_class(parse_protobuf(MONEY))

    with SchemaRegistryClient({"url": url}) as other:
        conf = {"auto.register.schemas": False, "schema.id.serializer": header_schema_id_serializer}
        bare = ProtobufSerializer(kind, other, conf)(kind(units=1), context)
        assert deserialize(url, kind, bare, context).units == 1
        latest = ProtobufSerializer(kind, other, {"auto.register.schemas": False, "use.latest.version": True})
        assert latest(kind(units=1), context)
        with pytest.raises(SerializationError) as raised:
            latest(kind(units=0), context)
    assert "message.units > 0" in str(raised.value.__cause__)


def test_text_and_descriptor_are_one_schema_served_either_way(http, unique):
    serialized = forms.serialized_form(parse_protobuf(MONEY))
    _, first = register(http, unique, serialized)

    assert register(http, unique, f"// A comment.\n{MONEY}") == (200, first)
    assert "  int64 units = 1;\n" in http("GET", f"/schemas/ids/{first['id']}")[1]["schema"]
    assert http("GET", f"/subjects/{unique}/versions/1?format=serialized")[1]["schema"] == serialized
    status, refusal = register(http, unique, "message {")
    assert (status, refusal["error_code"]) == (422, 42201)


def test_an_imported_descriptor_is_served_as_text(http, unique):
    text = f"{PROTO3}message Imported {{}}"
    http("PUT", f"/mode/{unique}", {"mode": "IMPORT"})

    assert register(http, unique, forms.serialized_form(parse_protobuf(text)), id=7) == (200, {"id": 7})
    assert "message Imported" in http("GET", "/schemas/ids/7")[1]["schema"]


def test_a_change_in_an_import_is_refused(http, unique):
    order = PROTO3 + 'import "money.proto"; message Order { common.Money price = 1; }'
    http("PUT", f"/config/{unique}-money", {"compatibility": "NONE"})
    answers = []
    for version, text in enumerate((MONEY, MONEY.replace("int64", "string")), 1):
        register(http, f"{unique}-money", text)
        reference = {"name": "money.proto", "subject": f"{unique}-money", "version": version}
        answers.append(register(http, unique, order, references=[reference]))

    assert [status for status, _ in answers] == [200, 409]
    assert "Order.price.units: int64 cannot be read as string" in answers[1][1]["message"]
    resolved = http("GET", f"/subjects/{unique}/versions/1?format=resolved")[1]
    assert "references" not in resolved
    assert "int64 units" in resolved["schema"]


def test_a_compiler_that_cannot_finish_is_an_outage(http, unique, monkeypatch):
    monkeypatch.setattr(protoc, "TIMEOUT_S", 0)

    assert register(http, unique, f"// {unique}\n{MONEY}")[0] == 503
