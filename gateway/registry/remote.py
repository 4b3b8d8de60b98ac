"""A client for any registry that speaks Confluent's API."""

from pathlib import Path
from typing import Any, TypeVar
from uuid import UUID

import structlog
from pydantic import Field

from gateway.registry.documents import Document, Reference
from gateway.registry.errors import ErrorCode
from gateway.registry.external import ExternalRegistry
from gateway.registry.interface import RegisteredSchema, RegistryRefusal, RegistryUnavailable
from gateway.registry.references import flatten_references, limited
from gateway.registry.transport import Credentials, Rejection, Transport, subject_path
from gateway.schema.compatibility import CONTRACT_POLICY
from gateway.schema.identifiers import IdKind, SchemaId
from gateway.schema.model import Format

_REFUSING_STATUSES = (409, 413, 422)

log = structlog.get_logger()
T = TypeVar("T")


class _Schema(Document):
    text: str = Field(alias="schema")
    format: Format = Field(default="AVRO", alias="schemaType")
    references: tuple[Reference, ...] = ()
    guid: UUID | None = None
    rule_set: dict[str, Any] | None = None

    @property
    def has_rules(self) -> bool:
        return any(isinstance(rules, list) and rules for rules in (self.rule_set or {}).values())


class _Version(_Schema):
    id: int
    version: int


class _Identified(Document):
    id: int


class _Level(Document):
    compatibility_level: str | None = None
    compatibility_policy: str | None = None


def _request(format: Format, text: str) -> dict[str, Any]:
    return {"schema": text} if format == "AVRO" else {"schema": text, "schemaType": format}


class RemoteRegistry(ExternalRegistry):
    kinds: tuple[IdKind, ...] = ("Confluent ID", "Confluent GUID")

    def __init__(
        self,
        url: str,
        *,
        credentials: Credentials | None = None,
        cache_folder: Path | None = None,
        timeout_s: float = 10.0,
    ) -> None:
        self._transport = Transport(url, credentials or Credentials(), timeout_s=timeout_s)
        super().__init__(self._transport.url, cache_folder)

    def _find(self, path: str, expected: type[T], *absent: ErrorCode, body: Any = None) -> T | None:
        """Return None only for these codes. Any other 404 may be a proxy's, or a wrong URL's."""
        try:
            return self._transport.request("POST" if body else "GET", path, expected, body)
        except Rejection as rejection:
            if rejection.status == 404 and rejection.code in absent:
                return None
            raise

    def _fetch(self, identifier: SchemaId) -> RegisteredSchema | None:
        if isinstance(identifier, int) and identifier < 0:
            return None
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
        def links(schema: _Schema) -> list[tuple[str, tuple[str, int]]]:
            return [(link.name, (link.subject, link.version)) for link in schema.references]

        def fetch(target: tuple[str, int]) -> tuple[str, list[tuple[str, tuple[str, int]]]]:
            version = self._version(*target)
            return version.text, links(version)

        references = flatten_references(links(found), limited(fetch, schema_id))
        return RegisteredSchema(id=schema_id, format=found.format, text=found.text, references=references)

    def _history(self, subject: str) -> list[RegisteredSchema]:
        numbers = self._find(f"{subject_path('subjects', subject)}/versions", list[int], ErrorCode.NO_SUBJECT)
        versions = [self._version(subject, number) for number in sorted(numbers or ())]
        return [self._resolve(version.id, version) for version in versions]

    def _publish(self, subject: str, format: Format, text: str, level: str, kind: IdKind) -> SchemaId:
        schema_id = self._register(subject, _request(format, text), level)
        if kind == "Confluent ID":
            return schema_id
        if guid := self._transport.request("GET", f"/schemas/ids/{schema_id}", _Schema).guid:
            return guid
        raise RegistryRefusal(f"{self._transport.url} gives no GUIDs, which the topic's framing needs")

    def _version_number(self, subject: str, format: Format, text: str) -> int:
        path = subject_path("subjects", subject)
        return self._transport.request("POST", path, _Version, _request(format, text)).version

    def _register(self, subject: str, request: dict[str, Any], compatibility: str) -> int:
        path, absent = subject_path("subjects", subject), (ErrorCode.NO_SUBJECT, ErrorCode.NO_SCHEMA)
        try:
            known = self._find(path, _Version, *absent, body=request)
            if known and not known.has_rules:
                self._try_to_set_level(subject, compatibility)
                return known.id
            self._set_level(subject, compatibility)
            if request.get("schemaType") == "JSON":
                self._try_to_set_policy(subject, compatibility)
            latest = self._find(
                f"{path}/versions/latest", _Version, ErrorCode.NO_SUBJECT, ErrorCode.NO_VERSION
            )
            if known or (latest and latest.has_rules):
                # Left out, the rules would be inherited, and clients would run them on protected values.
                request = {**request, "ruleSet": {}}
            schema_id = self._transport.request("POST", f"{path}/versions", _Identified, request).id
            if self._transport.request("GET", f"/schemas/ids/{schema_id}", _Schema).has_rules:
                raise RegistryRefusal(
                    f"the registry adds rules to {subject}, which clients would run on protected values: "
                    "remove the default and override rule sets that apply to it"
                )
            return schema_id
        except Rejection as rejection:
            if rejection.status in _REFUSING_STATUSES:
                raise RegistryRefusal(f"{rejection}: {rejection.message}") from None
            raise

    def _set_level(self, subject: str, level: str) -> None:
        path = subject_path("config", subject)
        current = self._find(path, _Level, ErrorCode.NO_SUBJECT, ErrorCode.NO_SUBJECT_CONFIG)
        if current is None or current.compatibility_level != level:
            self._transport.request("PUT", path, dict[str, Any], {"compatibility": level})

    def _try_to_set_policy(self, subject: str, level: str) -> None:
        """A registry that has no policies may refuse this, and then judges by its own rules."""
        path = subject_path("config", subject)
        current = self._find(path, _Level, ErrorCode.NO_SUBJECT, ErrorCode.NO_SUBJECT_CONFIG)
        if current is None or current.compatibility_policy != CONTRACT_POLICY:
            try:
                settings = {"compatibility": level, "compatibilityPolicy": CONTRACT_POLICY}
                self._transport.request("PUT", path, dict[str, Any], settings)
            except Rejection as error:
                log.warning("registry_policy_not_set", subject=subject, reason=str(error))

    def _try_to_set_level(self, subject: str, level: str) -> None:
        """Where others register the schemas, the gateway may have only the right to read them."""
        try:
            self._set_level(subject, level)
        except RegistryUnavailable as error:
            log.warning("registry_level_not_set", subject=subject, compatibility=level, reason=str(error))
