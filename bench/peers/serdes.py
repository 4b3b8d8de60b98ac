"""The reference job on confluent-kafka's serdes, with CEL conditions and a JSONata upgrade."""

from typing import Any

import attrs
from confluent_kafka.schema_registry import Rule, RuleKind, RuleMode, RuleSet, SchemaRegistryClient
from confluent_kafka.schema_registry.rule_registry import RuleRegistry
from confluent_kafka.schema_registry.rules.cel.cel_executor import CelExecutor
from confluent_kafka.schema_registry.rules.jsonata.jsonata_executor import JsonataExecutor
from confluent_kafka.schema_registry.serde import RuleExecutor
from confluent_kafka.serialization import MessageField, SerializationContext, SerializationError

from bench.peers.loop import BadRecord, read_job, run
from bench.peers.protection import Protection

UPGRADE = """{
  "id": order_id,
  "customer": {"id": customer_id, "name": customer_name, "email": email},
  "state": $lowercase(status),
  "total": {"cents": total_cents, "currency": currency},
  "items": items, "coupon": coupon, "created_at": created_at
}"""
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}
LATEST = {"auto.register.schemas": False, "use.latest.version": True, **BY_TOPIC}


class ProtectExecutor(RuleExecutor):
    """The built-in executors have no keyed hash. This one protects in place, once for both outputs."""

    def __init__(self, protection: Protection) -> None:
        self._protection = protection

    def type(self) -> str:
        return "PROTECT"

    def transform(self, ctx: Any, message: Any) -> Any:
        mask, hash_ = self._protection.mask, self._protection.hash
        if isinstance(message, dict):
            message["customer_name"], message["email"] = (
                mask(message["customer_name"]),
                hash_(message["email"]),
            )
        else:
            message.customer_name, message.email = mask(message.customer_name), hash_(message.email)
        return message


class RegistryWithRules(SchemaRegistryClient):
    """Adds the rules on this side, as only Confluent's commercial registry is sure to store them."""

    def __init__(self, url: str, rules_by_topic: dict[str, list[Rule]], fmt: str | None) -> None:
        super().__init__({"url": url})
        self._latest = {}
        for topic, rules in rules_by_topic.items():
            latest = super().get_latest_version(f"{topic}-value", fmt)
            schema = attrs.evolve(latest.schema, rule_set=RuleSet(migration_rules=None, domain_rules=rules))
            self._latest[f"{topic}-value"] = attrs.evolve(latest, schema=schema)

    def get_latest_version(self, subject_name: str, fmt: str | None = None) -> Any:
        return self._latest[subject_name]


def rule(name: str, kind: RuleKind, executor: str, expression: str | None = None) -> Rule:
    return Rule(name, None, kind, RuleMode.WRITE, executor, None, None, expression, None, None, False)


def avro_serdes(_job: dict[str, Any], registry: Any) -> tuple[Any, Any, Any]:
    from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer

    deserialize = AvroDeserializer(registry, conf=BY_TOPIC)

    def read(value: bytes, context: Any) -> Any:
        order: Any = deserialize(value, context)
        # JSONata has no datetime.
        order["created_at"] = round(order["created_at"].timestamp() * 1000)
        return order

    return read, AvroSerializer(registry, conf=LATEST), AvroSerializer(registry, conf=LATEST)


def json_serdes(_job: dict[str, Any], registry: Any) -> tuple[Any, Any, Any]:
    from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer

    read = JSONDeserializer(None, schema_registry_client=registry, conf=BY_TOPIC)
    return read, JSONSerializer(None, registry, conf=LATEST), JSONSerializer(None, registry, conf=LATEST)


def protobuf_serdes(job: dict[str, Any], registry: Any) -> tuple[Any, Any, Any]:
    from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
    from google.protobuf.json_format import MessageToDict, ParseDict
    from jsonata import Jsonata  # type: ignore[import-untyped]

    from bench.peers.messages import order_class

    v1, v2 = (order_class(each["schema"]) for each in job["outputs"].values())
    serialize, upgrade = ProtobufSerializer(v2, registry, LATEST), Jsonata(UPGRADE)

    def write_v2(order: Any, context: Any) -> Any:
        """Through a dict, as the deserializer runs a migration rule."""
        fields = MessageToDict(
            order, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
        )
        return serialize(ParseDict(upgrade.evaluate(fields), v2()), context)

    return ProtobufDeserializer(v1, BY_TOPIC, registry), ProtobufSerializer(v1, registry, LATEST), write_v2


SERDES = {"AVRO": avro_serdes, "JSON": json_serdes, "PROTOBUF": protobuf_serdes}


def main() -> None:
    job = read_job()
    CelExecutor.register()
    JsonataExecutor.register()
    RuleRegistry.register_rule_executor(ProtectExecutor(Protection(job["secret"])))
    v1_checks, v2_checks = (
        [rule(name, RuleKind.CONDITION, "CEL", check) for name, check in job[rules].items()]
        for rules in ("v1_rules", "v2_rules")
    )
    v1_topic, v2_topic = job["outputs"]
    # A Protobuf serializer takes only its own message, so there the upgrade comes before it.
    upgrade = [] if job["format"] == "PROTOBUF" else [rule("upgrade", RuleKind.TRANSFORM, "JSONATA", UPGRADE)]
    registry = RegistryWithRules(
        job["registry"],
        {
            v1_topic: [*v1_checks, rule("protect", RuleKind.TRANSFORM, "PROTECT")],
            v2_topic: [*upgrade, *v2_checks],
        },
        "serialized" if job["format"] == "PROTOBUF" else None,
    )
    read, write_v1, write_v2 = SERDES[job["format"]](job, registry)
    source, v1, v2 = (
        SerializationContext(topic, MessageField.VALUE) for topic in (job["source"], v1_topic, v2_topic)
    )

    def convert(value: bytes) -> tuple[Any, Any]:
        try:
            order = read(value, source)
            return write_v1(order, v1), write_v2(order, v2)
        except (SerializationError, EOFError, ValueError) as error:
            raise BadRecord(type(error).__name__) from None

    run(job, convert)


if __name__ == "__main__":
    main()
