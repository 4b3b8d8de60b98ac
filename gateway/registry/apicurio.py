"""Apicurio Registry: subjects through its Confluent-compatible API, and its own IDs through its own."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gateway.registry.documents import Document
from gateway.registry.interface import RegisteredSchema, RegistryUnavailable
from gateway.registry.references import flatten_references, limited
from gateway.registry.remote import RemoteRegistry
from gateway.registry.transport import Credentials, Rejection, Transport
from gateway.schema.formats import FORMATS
from gateway.schema.identifiers import IdKind, NativeId, SchemaId
from gateway.schema.model import Format

COMPATIBLE_API = re.compile(r"/apis/ccompat/v\d+/*$")
# Releases 2 and 3 both serve this one.
_OWN_API = "/apis/registry/v2"
# An unknown route is a 404 too, named NotFoundException.
_ABSENT = ("ArtifactNotFoundException", "ContentNotFoundException", "VersionNotFoundException")


class _Reference(Document):
    name: str
    group_id: str | None = None
    artifact_id: str
    version: str


class _Artifact(Document):
    type: str


class _Search(Document):
    artifacts: tuple[_Artifact, ...] = ()


class _Ids(Document):
    global_id: int
    content_id: int


class ApicurioRegistry(RemoteRegistry):
    kinds = ("Confluent ID", "Apicurio global ID", "Apicurio content ID")

    def __init__(
        self,
        url: str,
        *,
        credentials: Credentials | None = None,
        cache_folder: Path | None = None,
        timeout_s: float = 10.0,
    ) -> None:
        super().__init__(url, credentials=credentials, cache_folder=cache_folder, timeout_s=timeout_s)
        own_url = COMPATIBLE_API.sub(_OWN_API, url)
        self._own = Transport(own_url, credentials or Credentials(), timeout_s=timeout_s)

    def _fetch(self, identifier: SchemaId) -> RegisteredSchema | None:
        if not isinstance(identifier, NativeId):
            return super()._fetch(identifier)
        name = "globalId" if identifier.kind == "Apicurio global ID" else "contentId"
        path = f"/ids/{name}s/{identifier.value}"
        try:
            text = self._own.request("GET", path, str)
        except Rejection as rejection:
            if rejection.status == 404 and rejection.name in _ABSENT:
                return None
            raise
        # The text alone does not say: {"type": "string"} is both Avro and JSON Schema.
        found = self._own.request("GET", f"/search/artifacts?{name}={identifier.value}&limit=1", _Search)
        if not found.artifacts:
            raise RegistryUnavailable(f"{self._own.url} lists no artifact, so no format, for {identifier}")
        format = next((each for each in FORMATS if each == found.artifacts[0].type), None)
        if format is None:
            return None
        references = flatten_references(self._links(path), limited(self._linked, identifier))
        return RegisteredSchema(id=identifier, format=format, text=text, references=references)

    def _links(self, path: str) -> list[tuple[str, str]]:
        listed = self._own.request("GET", f"{path}/references", list[_Reference])
        return [(each.name, _version_path(each.group_id, each.artifact_id, each.version)) for each in listed]

    def _linked(self, path: str) -> tuple[str, list[tuple[str, str]]]:
        return self._own.request("GET", path, str), self._links(path)

    def _publish(self, subject: str, format: Format, text: str, level: str, kind: IdKind) -> SchemaId:
        schema_id = super()._publish(subject, format, text, level, "Confluent ID")
        if kind != "Apicurio global ID" and kind != "Apicurio content ID":
            return schema_id
        number = self._version_number(subject, format, text)
        ids = self._own.request("GET", f"{_version_path(None, subject, number)}/meta", _Ids)
        return NativeId(kind, ids.global_id if kind == "Apicurio global ID" else ids.content_id)


def _version_path(group: str | None, artifact: str, version: Any) -> str:
    steps = ("groups", group or "default", "artifacts", artifact, "versions", str(version))
    return "".join(f"/{quote(step, safe='')}" for step in steps)
