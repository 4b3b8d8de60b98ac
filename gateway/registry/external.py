"""What the clients of all other registries share: how they get through an outage."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import structlog

from gateway.local import toolchain
from gateway.registry.cache import DiskCache
from gateway.registry.interface import RegisteredSchema, RegistryRefusal, RegistryUnavailable, wrong_registry
from gateway.schema.identifiers import IdKind, SchemaId, kind_of
from gateway.schema.model import Format

# After a failure, cached answers are given for this long without waiting for another time-out.
OUTAGE_MEMORY_S = 5.0

_SCHEMA_ID: Any = SchemaId

log = structlog.get_logger()
T = TypeVar("T")


class ExternalRegistry(ABC):
    """The registry is asked first, since one that was reset gives old IDs to new schemas."""

    # The kinds of ID that it gives.
    kinds: tuple[IdKind, ...]

    def __init__(self, address: str, cache_folder: Path | None) -> None:
        self._disk = DiskCache(cache_folder or toolchain.cache_folder() / "registry", address)
        self._known: dict[SchemaId, RegisteredSchema] = {}
        self._failed_at = float("-inf")
        self.ready = False

    @abstractmethod
    def _fetch(self, identifier: SchemaId) -> RegisteredSchema | None: ...

    @abstractmethod
    def _history(self, subject: str) -> list[RegisteredSchema]: ...

    @abstractmethod
    def _publish(self, subject: str, format: Format, text: str, level: str, kind: IdKind) -> SchemaId: ...

    def start(self) -> None:
        """Ask nothing: the gateway must be able to start, from its cache, while the registry is down."""
        self.ready = True

    def close(self) -> None:
        self.ready = False

    def schema(self, identifier: SchemaId) -> RegisteredSchema | None:
        if kind_of(identifier) not in self.kinds:
            raise RegistryUnavailable(wrong_registry(kind_of(identifier)))
        if identifier not in self._known:
            key = ["schema", str(identifier)]
            if (found := self._cached(key, RegisteredSchema, lambda: self._fetch(identifier))) is None:
                return None
            self._known[identifier] = found
        return self._known[identifier]

    def revisions(self, subject: str) -> list[RegisteredSchema]:
        def ask() -> list[RegisteredSchema]:
            history = self._history(subject)
            for schema in history:
                self._disk.store(["schema", str(schema.id)], schema)
            return history

        return self._cached(["revisions", subject], list[RegisteredSchema], ask) or []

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
        """Other registries have no owners, so `owner` is not recorded."""
        if kind not in self.kinds:
            raise RegistryRefusal(wrong_registry(kind))
        key = ["publish", subject, format, text, *([] if kind == "Confluent ID" else [kind])]
        try:
            schema_id: SchemaId | None = self._cached(
                key, _SCHEMA_ID, lambda: self._publish(subject, format, text, compatibility, kind)
            )
        except RegistryRefusal:
            self._disk.store(key, None)
            raise
        assert schema_id is not None
        return schema_id

    def _cached(self, key: list[str], expected: type[T], ask: Callable[[], T | None]) -> T | None:
        in_outage = time.monotonic() - self._failed_at < OUTAGE_MEMORY_S
        if in_outage and (kept := self._disk.load(key, expected)) is not None:
            return kept
        try:
            answer = ask()
        except RegistryUnavailable as outage:
            self._failed_at = time.monotonic()
            if (kept := self._disk.load(key, expected)) is None:
                raise
            log.warning("registry_answered_from_cache", reason=str(outage))
            return kept
        self._failed_at = float("-inf")
        self._disk.store(key, answer)
        return answer
