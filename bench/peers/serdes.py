"""The reference job on confluent-kafka's Avro serdes, with CEL conditions and a JSONata upgrade."""

from typing import Any

import attrs
from confluent_kafka.schema_registry import Rule, RuleKind, RuleMode, RuleSet, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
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


class ProtectExecutor(RuleExecutor):
    """The built-in executors have no keyed hash. This one protects in place, once for both outputs."""

    def __init__(self, protection: Protection) -> None:
        self._protection = protection

    def type(self) -> str:
        return "PROTECT"

    def transform(self, ctx: Any, message: Any) -> Any:
        message["customer_name"] = self._protection.mask(message["customer_name"])
        message["email"] = self._protection.hash(message["email"])
        return message


class RegistryWithRules(SchemaRegistryClient):
    """Adds the rules on this side, as only Confluent's commercial registry is sure to store them."""

    def __init__(self, url: str, rules_by_topic: dict[str, list[Rule]]) -> None:
        super().__init__({"url": url})
        self._latest = {}
        for topic, rules in rules_by_topic.items():
            latest = super().get_latest_version(f"{topic}-value")
            schema = attrs.evolve(latest.schema, rule_set=RuleSet(migration_rules=None, domain_rules=rules))
            self._latest[f"{topic}-value"] = attrs.evolve(latest, schema=schema)

    def get_latest_version(self, subject_name: str, fmt: str | None = None) -> Any:
        return self._latest[subject_name]


def rule(name: str, kind: RuleKind, executor: str, expression: str | None = None) -> Rule:
    return Rule(name, None, kind, RuleMode.WRITE, executor, None, None, expression, None, None, False)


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
    registry = RegistryWithRules(
        job["registry"],
        {
            v1_topic: [*v1_checks, rule("protect", RuleKind.TRANSFORM, "PROTECT")],
            v2_topic: [rule("upgrade", RuleKind.TRANSFORM, "JSONATA", UPGRADE), *v2_checks],
        },
    )
    by_topic = {"subject.name.strategy.type": "TOPIC"}
    latest = {"auto.register.schemas": False, "use.latest.version": True, **by_topic}
    read = AvroDeserializer(registry, conf=by_topic)
    write_v1, write_v2 = AvroSerializer(registry, conf=latest), AvroSerializer(registry, conf=latest)
    source, v1, v2 = (
        SerializationContext(topic, MessageField.VALUE) for topic in (job["source"], v1_topic, v2_topic)
    )

    def convert(value: bytes) -> tuple[Any, Any]:
        try:
            order: Any = read(value, source)
            # JSONata has no datetime.
            order["created_at"] = round(order["created_at"].timestamp() * 1000)
            return write_v1(order, v1), write_v2(order, v2)
        except (SerializationError, EOFError) as error:
            raise BadRecord(type(error).__name__) from None

    run(job, convert)


if __name__ == "__main__":
    main()
