"""The embedded registry: pure decisions, made durable in a log that any replica may write."""

import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from gateway.cluster import Cluster
from gateway.registry import registration
from gateway.registry.administration import Decision
from gateway.registry.documents import SchemaRequest
from gateway.registry.errors import RegistryError
from gateway.registry.identity import ID_BASES
from gateway.registry.interface import RegisteredSchema, RegistryRefusal, RegistryUnavailable, wrong_registry
from gateway.registry.log import SchemaLog
from gateway.registry.state import State, Version
from gateway.schema.compatibility import LEVELS
from gateway.schema.identifiers import IdKind, NativeId, SchemaId
from gateway.schema.model import Format

DEFAULT_TOPIC = "_gateway_schemas"
WRITE_TIMEOUT_S = 15.0

T = TypeVar("T")


class EmbeddedRegistry:
    def __init__(self, cluster: Cluster, topic: str = DEFAULT_TOPIC) -> None:
        self._log = SchemaLog(cluster, topic)
        self._writing = threading.Lock()
        self._id_base = secrets.choice(ID_BASES)

    def start(self) -> None:
        """Return at once. A thread creates the topic, replays it and follows it, through outages."""
        self._log.start()

    def close(self) -> None:
        self._log.close()

    @property
    def ready(self) -> bool:
        """Whether the log has been replayed. An outage does not undo it: reads go on."""
        return self._log.replayed

    @property
    def problem(self) -> str | None:
        """Why the log is not being followed, when it is not."""
        return self._log.problem

    def wait_until_ready(self, timeout_s: float) -> None:
        if not self._log.wait_until_replayed(timeout_s):
            raise RegistryUnavailable(self.problem)

    @property
    def state(self) -> State:
        """What this replica has read so far. It never blocks."""
        if not self._log.replayed:
            raise RegistryUnavailable(self.problem)
        return self._log.state

    def read(self, query: Callable[[State], T]) -> T:
        """Answer from memory, but reach the log's end before believing a RegistryError."""
        with suppress(RegistryError):
            return query(self.state)
        self._log.catch_up()
        return query(self.state)

    def write(self, decide: Callable[[State], Decision[T]]) -> T:
        """Decide on the latest state and append, again for as long as another replica gets in first."""
        deadline = time.monotonic() + WRITE_TIMEOUT_S
        self._log.catch_up()
        if not self._writing.acquire(timeout=max(deadline - time.monotonic(), 0)):
            raise RegistryUnavailable("timed out behind other writes")
        try:
            while True:
                head = self.state.head
                decision = decide(self.state)
                if not decision.changes or self._log.append(decision.changes, after=head):
                    return decision.result
                if time.monotonic() > deadline:
                    raise RegistryUnavailable("timed out behind the writes of other replicas")
        finally:
            self._writing.release()

    def register(self, subject: str, request: SchemaRequest, *, normalize: bool = False) -> Version:
        def decide(state: State) -> Decision[Version]:
            return registration.register(state, subject, request, normalize=normalize, id_base=self._id_base)

        # Serializers register their schema at every start, and that must work while Kafka is down.
        with suppress(RegistryError):
            if not (decision := decide(self.state)).changes:
                return decision.result
        return self.write(decide)

    def schema(self, identifier: SchemaId) -> RegisteredSchema | None:
        if isinstance(identifier, NativeId):
            raise RegistryUnavailable(wrong_registry(identifier.kind))
        # Even a deleted schema is returned: records written with it may still be on a topic.
        try:
            return self.read(lambda state: state.registered(state.schema(identifier)))
        except RegistryError:
            return None

    def revisions(self, subject: str) -> list[RegisteredSchema]:
        try:
            versions = self.read(lambda state: state.existing_versions(subject))
        except RegistryError:
            return []
        return [self.state.registered(self.state.schema(version.id)) for version in versions]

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
        if kind not in ("Confluent ID", "Confluent GUID"):
            raise RegistryRefusal(wrong_registry(kind))
        if compatibility not in LEVELS:
            raise RegistryRefusal(f"{compatibility!r} is not a compatibility level")
        request = SchemaRequest(schema=text, schemaType=format)
        try:
            schema_id = self.write(
                lambda state: registration.publish(
                    state, subject, request, level=compatibility, owner=owner, id_base=self._id_base
                )
            ).id
        except RegistryError as refusal:
            raise RegistryRefusal(str(refusal)) from None
        except OSError as outage:  # The Protobuf compiler's.
            raise RegistryUnavailable(str(outage)) from None
        return self.state.schema(schema_id).guid if kind == "Confluent GUID" else schema_id
