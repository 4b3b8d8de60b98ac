"""A client for any registry that speaks Confluent's API."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar
from uuid import UUID

import structlog
from pydantic import Field

from gateway.local import toolchain
from gateway.registry.cache import DiskCache
from gateway.registry.documents import MAX_REFERENCES, Document, Reference
from gateway.registry.errors import ErrorCode
from gateway.registry.interface import RegisteredSchema, RegistryRefusal, RegistryUnavailable
from gateway.registry.references import flatten_references
from gateway.registry.transport import Credentials, Rejection, Transport, subject_path
from gateway.schema.model import Format

# After a failure, cached answers are given for this long without waiting for another time-out.
OUTAGE_MEMORY_S = 5.0
_REFUSING_STATUSES = (409, 413, 422)

log = structlog.get_logger()
T = TypeVar("T")


class _Schema(Document):
    text: str = Field(alias="schema")
    format: Format = Field(default="AVRO", alias="schemaType")
    references: tuple[Reference, ...] = ()
    rule_set: dict[str, Any] | None = None

    @property
    def has_rules(self) -> bool:
        return any(isinstance(rules, list) and rules for rules in (self.rule_set or {}).values())


class _Version(_Schema):
    id: int


class _Identified(Document):
    id: int


class _Level(Document):
    compatibility_level: str | None = None


class RemoteRegistry:
    """The registry is asked first, since one that was reset gives old IDs to new schemas."""

    def __init__(
        self,
        url: str,
        *,
        credentials: Credentials | None = None,
        cache_folder: Path | None = None,
        timeout_s: float = 10.0,
    ) -> None:
        self._transport = Transport(url, credentials or Credentials(), timeout_s=timeout_s)
        folder = cache_folder or toolchain.cache_folder() / "registry"
        self._disk = DiskCache(folder, self._transport.url)
        self._known: dict[int | UUID, RegisteredSchema] = {}
        self._failed_at = float("-inf")
        self.ready = False

    def start(self) -> None:
        """Ask nothing: the gateway must be able to start, from its cache, while the registry is down."""
        self.ready = True

    def close(self) -> None:
        self.ready = False

    def schema(self, identifier: int | UUID) -> RegisteredSchema | None:
        if isinstance(identifier, int) and identifier < 0:
            return None
        if identifier not in self._known:
            found = self._cached(
                ["schema", str(identifier)], RegisteredSchema, lambda: self._fetch(identifier)
            )
            if found is None:
                return None
            self._known[identifier] = found
        return self._known[identifier]

    def revisions(self, subject: str) -> list[RegisteredSchema]:
        return (
            self._cached(["revisions", subject], list[RegisteredSchema], lambda: self._history(subject)) or []
        )

    def publish(self, subject: str, *, format: Format, text: str, compatibility: str, owner: str) -> int:
        """Confluent's API has no owners, so `owner` is not recorded."""
        request = {"schema": text} if format == "AVRO" else {"schema": text, "schemaType": format}
        key = ["publish", subject, format, text]
        try:
            schema_id = self._cached(key, int, lambda: self._publish(subject, request, compatibility))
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

    def _find(self, path: str, expected: type[T], *absent: ErrorCode, body: Any = None) -> T | None:
        """Return None only for these codes. Any other 404 may be a proxy's, or a wrong URL's."""
        try:
            return self._transport.request("POST" if body else "GET", path, expected, body)
        except Rejection as rejection:
            if rejection.status == 404 and rejection.code in absent:
                return None
            raise

    def _fetch(self, identifier: int | UUID) -> RegisteredSchema | None:
        path = f"/schemas/{'guids' if isinstance(identifier, UUID) else 'ids'}/{identifier}"
        found = self._find(path, _Schema, ErrorCode.NO_SCHEMA)
        if found is None:
            return None
        if isinstance(identifier, int):
            return self._resolve(identifier, found)
        ids = self._transport.request("GET", f"{path}/ids", list[_Identified])
        if not ids:
            raise RegistryUnavailable(f"{self._transport.url} gives no ID for the GUID {identifier}")
        return self._resolve(ids[0].id, found)

    def _version(self, subject: str, number: int) -> _Version:
        path = f"{subject_path('subjects', subject)}/versions/{number}?deleted=true"
        return self._transport.request("GET", path, _Version)

    def _resolve(self, schema_id: int, found: _Schema) -> RegisteredSchema:
        budget = iter(range(MAX_REFERENCES))

        def links(schema: _Schema) -> list[tuple[str, tuple[str, int]]]:
            return [(link.name, (link.subject, link.version)) for link in schema.references]

        def fetch(target: tuple[str, int]) -> tuple[str, list[tuple[str, tuple[str, int]]]]:
            if next(budget, None) is None:
                raise RegistryUnavailable(f"schema {schema_id} has over {MAX_REFERENCES:,} references")
            version = self._version(*target)
            return version.text, links(version)

        references = flatten_references(links(found), fetch)
        return RegisteredSchema(id=schema_id, format=found.format, text=found.text, references=references)

    def _history(self, subject: str) -> list[RegisteredSchema]:
        numbers = self._find(f"{subject_path('subjects', subject)}/versions", list[int], ErrorCode.NO_SUBJECT)
        versions = [self._version(subject, number) for number in sorted(numbers or ())]
        history = [self._resolve(version.id, version) for version in versions]
        for schema in history:
            self._disk.store(["schema", str(schema.id)], schema)
        return history

    def _publish(self, subject: str, request: dict[str, Any], compatibility: str) -> int:
        path, absent = subject_path("subjects", subject), (ErrorCode.NO_SUBJECT, ErrorCode.NO_SCHEMA)
        try:
            known = self._find(path, _Version, *absent, body=request)
            if known and not known.has_rules:
                self._try_to_set_level(subject, compatibility)
                return known.id
            self._set_level(subject, compatibility)
            latest = self._find(
                f"{path}/versions/latest", _Version, ErrorCode.NO_SUBJECT, ErrorCode.NO_VERSION
            )
            if known or (latest and latest.has_rules):
                # Left out, the rules would be inherited, and clients would run them on protected values.
                request = {**request, "ruleSet": {}}
            return self._transport.request("POST", f"{path}/versions", _Identified, request).id
        except Rejection as rejection:
            if rejection.status in _REFUSING_STATUSES:
                raise RegistryRefusal(f"{rejection}: {rejection.message}") from None
            raise

    def _set_level(self, subject: str, level: str) -> None:
        path = subject_path("config", subject)
        current = self._find(path, _Level, ErrorCode.NO_SUBJECT, ErrorCode.NO_SUBJECT_CONFIG)
        if current is None or current.compatibility_level != level:
            self._transport.request("PUT", path, dict[str, Any], {"compatibility": level})

    def _try_to_set_level(self, subject: str, level: str) -> None:
        """Where others register the schemas, the gateway may have only the right to read them."""
        try:
            self._set_level(subject, level)
        except RegistryUnavailable as error:
            log.warning("registry_level_not_set", subject=subject, compatibility=level, reason=str(error))
