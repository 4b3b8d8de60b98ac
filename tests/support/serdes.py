"""confluent-kafka's serializers for JSON Schema and Protobuf, taking and giving the rig's orders."""

from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.json_format import MessageToDict

from bench.formats import CODECS, as_json


class Serdes:
    def __init__(self, registry, format_, version, subject):
        codec, settings = CODECS[format_](version), {"subject.name.strategy": lambda *_: subject}
        if format_ == "JSON":
            self._write = JSONSerializer(codec.text, registry, conf=settings)
            self._read = JSONDeserializer(None, schema_registry_client=registry)
            self._from_order, self._to_order = as_json, dict
        else:
            self._write = ProtobufSerializer(codec.message_class, registry, settings)
            self._read = ProtobufDeserializer(codec.message_class, schema_registry_client=registry)
            self._from_order = codec.message
            self._to_order = lambda message: MessageToDict(message, preserving_proto_field_name=True)

    def encode(self, topic, order):
        return self._write(self._from_order(order), SerializationContext(topic, MessageField.VALUE))

    def decode(self, topic, value):
        return self._to_order(self._read(value, SerializationContext(topic, MessageField.VALUE)))
