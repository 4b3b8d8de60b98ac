"""confluent-kafka's JSON serializers, unchanged, against the embedded registry."""

import json

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext, SerializationError

from gateway.schema.formats import parse_schema
from gateway.schema.jsonschema.codec import decoder, encoder
from tests.schema.jsonschema.support import TEXT, WHOLE, obj


def schema(document, *references):
    return Schema(json.dumps(document, indent=2), "JSON", list(references))


@pytest.mark.parametrize("settings", [{}, {"auto.register.schemas": False}, {"normalize.schemas": True}])
def test_serializers_and_our_codec_read_each_other_through_references(
    client, url, registry, unique, settings
):
    client.register_schema(f"{unique}-cents", schema(WHOLE | {"minimum": 0}))
    money = schema(
        obj("cents", cents={"$ref": "cents.json"}), SchemaReference("cents.json", f"{unique}-cents", 1)
    )
    client.register_schema(f"{unique}-money", money)
    order = schema(
        {"title": "Order"} | obj(id=TEXT, total={"$ref": "money.json"}),
        SchemaReference("money.json", f"{unique}-money", 1),
    )
    if "auto.register.schemas" in settings:
        client.register_schema(f"{unique}-value", order)
    context, value = SerializationContext(unique, MessageField.VALUE, []), {"id": "a", "total": {"cents": 5}}

    framed = JSONSerializer(order, client, conf=settings)(value, context)

    stored = registry.schema(int.from_bytes(framed[1:5]))
    ours = parse_schema(stored.format, stored.text, stored.references)
    rewritten = framed[:5] + encoder(ours)(decoder(ours)(framed, 5))
    with SchemaRegistryClient({"url": url}) as other:
        deserialize = JSONDeserializer(None, schema_registry_client=other)
        assert deserialize(framed, context) == deserialize(rewritten, context) == value
        with pytest.raises(SerializationError, match="minimum"):
            deserialize(framed[:5] + b'{"total":{"cents":-1}}', context)


def test_the_policy_decides_whether_an_open_object_may_grow(client, http, unique):
    grown = schema(obj(id=TEXT, note=TEXT))
    client.register_schema(unique, schema(obj(id=TEXT)))
    assert not client.test_compatibility(unique, grown)
    with pytest.raises(SchemaRegistryError, match="LENIENT"):
        client.register_schema(unique, grown)

    assert http("PUT", f"/config/{unique}", {"compatibilityPolicy": "LOOSE"})[0] == 400
    assert http("PUT", f"/config/{unique}", {"compatibilityPolicy": "LENIENT"})[0] == 200

    assert http("GET", f"/config/{unique}")[1]["compatibilityPolicy"] == "LENIENT"
    assert client.test_compatibility(unique, grown)
    client.register_schema(unique, grown)
    assert client.get_versions(unique) == [1, 2]


def test_a_format_with_no_checker_is_stored_and_a_missing_reference_is_not(client, unique):
    assert client.register_schema(unique, schema(TEXT | {"format": "phone"}))
    with pytest.raises(SchemaRegistryError, match="never fetched"):
        client.register_schema(unique, schema({"$ref": "other.json"}))


def test_what_cannot_be_compared_is_not_called_compatible(http, unique):
    def request(least):
        schema = {"if": {"required": ["a"]}, "then": {"minProperties": least}}
        return {"schemaType": "JSON", "schema": json.dumps(schema)}

    http("POST", f"/subjects/{unique}/versions", request(1))
    answer = http("POST", f"/compatibility/subjects/{unique}/versions?verbose=true", request(2))[1]

    assert not answer["is_compatible"] and answer["messages"]
    assert http("POST", f"/subjects/{unique}/versions", request(2))[0] == 409
