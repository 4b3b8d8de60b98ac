"""confluent-kafka's own client and serializers, unchanged, against the embedded registry."""

from uuid import UUID

import pytest
from confluent_kafka.schema_registry import (
    Metadata,
    MetadataProperties,
    Rule,
    RuleKind,
    RuleMode,
    RuleSet,
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    ServerConfig,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.rules.cel.cel_executor import CelExecutor
from confluent_kafka.serialization import MessageField, SerializationContext, SerializationError

from tests.registry.support import optional, record

ORDER = record(id="string", qty="int")
NOTED = record(id="string", qty="int", note=optional("string"))
VALUE = {"id": "order-1", "qty": 2}


@pytest.fixture
def deserialize(url):
    """Reads through a second client, whose cache has not seen the schema."""
    with SchemaRegistryClient({"url": url}) as other:
        yield AvroDeserializer(other)


@pytest.fixture
def context(unique):
    return SerializationContext(unique, MessageField.VALUE, [])


def error_code(action, *arguments, **keywords):
    with pytest.raises(SchemaRegistryError) as raised:
        action(*arguments, **keywords)
    return raised.value.error_code


def test_default_serializers_round_trip(client, deserialize, registry, context):
    framed = AvroSerializer(client, ORDER)(VALUE, context)

    assert deserialize(framed, context) == VALUE
    assert registry.schema(int.from_bytes(framed[1:5])).text == ORDER
    assert int.from_bytes(framed[1:5]) >= 10**9
    assert client.get_versions(f"{context.topic}-value") == [1]


@pytest.mark.parametrize("settings", [{}, {"auto.register.schemas": False, "use.latest.version": True}])
def test_guid_header_framing(client, deserialize, registry, context, settings):
    registry.publish(f"{context.topic}-value", format="AVRO", text=ORDER, compatibility="FULL", owner="o")
    conf = {"schema.id.serializer": header_schema_id_serializer, **settings}

    bare = AvroSerializer(client, ORDER, conf=conf)(VALUE, context)

    assert deserialize(bare, context) == VALUE
    assert registry.schema(UUID(bytes=dict(context.headers)["__value_schema_id"][1:])).text == ORDER


def test_nested_references(client, deserialize, registry, context, unique):
    money, line = record("Money", units="long"), record("Line", price="Money")
    to_money, to_line = (
        SchemaReference("Money", f"{unique}/money", 1),
        SchemaReference("Line", f"{unique}-line", 1),
    )
    client.register_schema(to_money.subject, Schema(money))
    line_id = client.register_schema(to_line.subject, Schema(line, references=[to_money]))
    value = {"line": {"price": {"units": 5}}}

    framed = AvroSerializer(client, Schema(record(line="Line"), references=[to_line]))(value, context)

    assert deserialize(framed, context) == value
    references = registry.schema(int.from_bytes(framed[1:5])).references
    assert list(references.items()) == [("Money", money), ("Line", line)]
    assert client.get_referenced_by(to_money.subject, 1) == [line_id]
    assert error_code(client.delete_subject, to_money.subject) == 42206


def test_a_client_runs_the_cel_rule_that_it_is_served(client, url, context):
    CelExecutor.register()
    rule = Rule(
        "positive",
        "",
        RuleKind.CONDITION,
        RuleMode.WRITE,
        "CEL",
        None,
        None,
        "message.qty > 0",
        None,
        None,
        False,
    )
    client.register_schema(f"{context.topic}-value", Schema(ORDER, rule_set=RuleSet(None, [rule])))

    with SchemaRegistryClient({"url": url}) as other:
        serialize = AvroSerializer(other, conf={"auto.register.schemas": False, "use.latest.version": True})
        assert serialize(VALUE, context)
        with pytest.raises(SerializationError) as raised:
            serialize({"id": "o-2", "qty": 0}, context)
    assert "message.qty > 0" in str(raised.value.__cause__)


def test_versions_and_deletion(client, unique):
    text = record(unique.replace("-", "_"), id="string")
    later = record(unique.replace("-", "_"), id="string", note=optional("string"))
    first, second = (client.register_schema(unique, Schema(each)) for each in (text, later))
    client.clear_caches()

    assert client.lookup_schema(unique, Schema(text)).schema_id == first
    assert client.get_latest_version(unique).schema_id == second
    assert client.get_subjects_by_schema_id(first) == [unique]
    assert client.get_versions(unique, offset=1, limit=1) == [2]
    assert error_code(client.delete_version, unique, 1, permanent=True) == 40407
    assert client.delete_version(unique, 1) == 1
    assert error_code(client.delete_version, unique, 1) == 40406
    assert client.get_versions(unique, deleted_only=True) == [1]
    client.clear_caches()
    assert client.get_schema(first).schema_str == text

    assert client.register_schema(unique, Schema(text)) == first
    assert client.get_versions(unique) == [2, 3]
    assert error_code(client.delete_subject, unique, permanent=True) == 40405
    assert client.delete_subject(unique) == [2, 3]
    assert error_code(client.delete_subject, unique) == 40404
    assert client.get_subjects(unique) == []
    assert client.get_subjects(unique, deleted=True) == [unique]
    assert client.delete_subject(unique, permanent=True) == [1, 2, 3]
    client.clear_caches()
    assert error_code(client.get_schema, second) == 40403
    assert client.register_schema(unique, Schema(record(**{f"n{first}": "int"}))) > second


def test_config_and_modes(client, unique):
    client.register_schema(unique, Schema(ORDER))
    breaking = Schema(record(id="long"))

    assert error_code(client.get_compatibility, unique) == 40408
    assert not client.test_compatibility(unique, breaking)
    assert client.test_compatibility_all_versions(unique, Schema(NOTED))
    assert error_code(client.register_schema, unique, breaking) == 409
    assert client.set_compatibility(unique, "NONE") == {"compatibility": "NONE"}
    assert client.get_compatibility(unique) == "NONE"

    assert client.update_mode(unique, "READONLY") == "READONLY"
    assert error_code(client.register_schema, unique, breaking) == 42205
    assert error_code(client.delete_subject, unique) == 42205
    assert error_code(client.update_mode, unique, "IMPORT") == 42205
    assert client.delete_mode(unique) == "READONLY"
    assert client.register_schema(unique, breaking)
    assert client.delete_config(unique).compatibility_level == "NONE"


def test_a_compatibility_group_lets_breaking_versions_share_a_subject(client, unique):
    def major(text, number):
        return Schema(text, metadata=Metadata(None, MetadataProperties({"major": number}), None))

    client.set_config(unique, ServerConfig(compatibility_group="major"))
    client.register_schema(unique, major(ORDER, "1"))
    client.register_schema(unique, major(record(id="long"), "2"))

    assert error_code(client.register_schema, unique, major(record(id="long"), "1")) == 409
    assert client.register_schema(unique, major(NOTED, "1"))
    assert client.get_latest_with_metadata(unique, {"major": "2"}).version == 2
