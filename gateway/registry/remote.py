"""A client for any registry that speaks Confluent's API."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from uuid import UUID

import structlog
from pydantic import Field

from gateway.registry.documents import Document, Metadata, Reference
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


class _Described(_Version):
    metadata: Metadata = Metadata()


class SubjectConfig(Document):
    compatibility_level: str | None = None
    compatibility_policy: str | None = None
    compatibility_group: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class DescribedVersion:
    number: int
    schema: RegisteredSchema
    metadata: Metadata
    # As the registry gives it, which may have more than `RuleSet` takes.
    rule_set: dict[str, Any]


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

    def describe(self, subject: str) -> list[DescribedVersion]:
        """Return its versions, oldest first, and never from the cache. Raises RegistryUnavailable."""
        path = f"{subject_path('subjects', subject)}/versions"
        return [
            DescribedVersion(
                number=found.version,
                schema=self._resolve(found.id, found),
                metadata=found.metadata,
                rule_set=found.rule_set or {},
            )
            for number in self._numbers(subject)
            for found in [self._transport.request("GET", f"{path}/{number}", _Described)]
        ]

    def config(self, subject: str, *, inherited: bool = False) -> SubjectConfig:
        """Never from the cache. Raises RegistryUnavailable."""
        path = subject_path("config", subject) + "?defaultToGlobal=true" * inherited
        absent = ErrorCode.NO_SUBJECT, ErrorCode.NO_SUBJECT_CONFIG
        return self._find(path, SubjectConfig, *absent) or SubjectConfig()

    def _numbers(self, subject: str) -> list[int]:
        path = f"{subject_path('subjects', subject)}/versions"
        return sorted(self._find(path, list[int], ErrorCode.NO_SUBJECT) or ())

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
        versions = [self._version(subject, number) for number in self._numbers(subject)]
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
        if self.config(subject).compatibility_level != level:
            self._transport.request("PUT", path, dict[str, Any], {"compatibility": level})

    def _try_to_set_policy(self, subject: str, level: str) -> None:
        """A registry that has no policies may refuse this, and then judges by its own rules."""
        path = subject_path("config", subject)
        if self.config(subject).compatibility_policy != CONTRACT_POLICY:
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
