"""A cluster and a registry that read the real ones, and only note what they are asked to write."""

from collections.abc import Iterable, Mapping

from confluent_kafka import IsolationLevel
from confluent_kafka.admin import OffsetSpec

from gateway.cluster import Cluster, Topic
from gateway.registry.embedded import EmbeddedRegistry
from gateway.registry.interface import RegisteredSchema, Registry, RegistryRefusal
from gateway.schema.compatibility import LEVELS, check_compatibility
from gateway.schema.formats import parse_schema
from gateway.schema.identifiers import IdKind, SchemaId
from gateway.schema.model import Format


class DryCluster(Cluster):
    def __init__(self, real: Cluster) -> None:
        # The same settings and admin client.
        vars(self).update(vars(real))
        self.created: dict[str, Topic] = {}

    def topic(self, name: str) -> Topic | None:
        return self.created.get(name) or super().topic(name)

    def ensure_topic(
        self, name: str, *, partitions: int, replication: int = -1, config: Mapping[str, str] | None = None
    ) -> Topic:
        if topic := self.topic(name):
            return topic
        topic = Topic(name=name, id="", partitions=partitions, replication=replication, config=config or {})
        return self.created.setdefault(name, topic)

    def add_partitions(self, name: str, total: int) -> None:
        """The survey reports this as a hold."""

    def _offsets(
        self, topic: str, partitions: Iterable[int], spec: OffsetSpec, isolation: IsolationLevel
    ) -> dict[int, int]:
        if topic in self.created:
            return dict.fromkeys(partitions, 0)
        return super()._offsets(topic, partitions, spec, isolation)


class DryRegistry:
    """`real` is None for an embedded registry that has never run."""

    def __init__(self, real: Registry | None) -> None:
        self._real = real
        self.actions: dict[str, str] = {}

    def schema(self, identifier: SchemaId) -> RegisteredSchema | None:
        return self._real.schema(identifier) if self._real else None

    def revisions(self, subject: str) -> list[RegisteredSchema]:
        return self._real.revisions(subject) if self._real else []

    def publish(
        self,
        subject: str,
        *,
        format: Format,
        text: str,
        compatibility: str,
        owner: str,
        kind: IdKind = "Confluent ID",
    ) -> SchemaId:
        history = self.revisions(subject)
        if isinstance(self._real, EmbeddedRegistry):
            holder = self._real.state.settings(subject).owner
            if holder not in (None, owner):
                raise RegistryRefusal(f"{subject} belongs to the contract {holder!r}")
        if any("".join(each.text.split()) == "".join(text.split()) for each in history):
            self.actions[subject] = "keep"
            return 0
        earlier = [parse_schema(each.format, each.text, dict(each.references)) for each in history]
        level = next(each for each in LEVELS if each == compatibility)
        if findings := check_compatibility(parse_schema(format, text, {}), earlier, level):
            raise RegistryRefusal(f"{subject} is not {level}: {'; '.join(map(str, findings[:5]))}")
        self.actions[subject] = "revise" if history else "create"
        return 0
