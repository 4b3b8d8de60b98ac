"""The answers to the API's GET requests. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar
from uuid import UUID

from multidict import MultiMapping

from gateway.registry.administration import own_config, own_mode
from gateway.registry.documents import MAX_INT32, Config
from gateway.registry.errors import ErrorCode, RegistryError
from gateway.registry.registration import parsed
from gateway.registry.state import GLOBAL, LATEST, State, StoredSchema, Version
from gateway.schema.formats import FORMATS
from gateway.schema.model import SchemaError

T = TypeVar("T")


@dataclass(slots=True)
class Parameters:
    """A request's path variables and query string."""

    path: Mapping[str, str]
    query: MultiMapping[str]

    @property
    def subject(self) -> str:
        return self.path.get("subject", GLOBAL)

    @property
    def version(self) -> int:
        stated = self.path["version"]
        if stated in ("latest", "-1"):
            return LATEST
        if number := _natural(stated):
            return number
        raise RegistryError(ErrorCode.INVALID_VERSION, f"A version is 1 to {MAX_INT32}, or 'latest'.")

    @property
    def identifier(self) -> int | UUID:
        try:
            return UUID(self.path["guid"]) if "guid" in self.path else int(self.path["id"])
        except ValueError:
            raise RegistryError(ErrorCode.NO_SCHEMA, "Schema not found") from None

    @property
    def deleted(self) -> bool:
        return self.flag("deleted") or self.deleted_only

    @property
    def deleted_only(self) -> bool:
        # The Python client sends the second spelling.
        return self.flag("deletedOnly") or self.flag("deleted_only")

    def flag(self, name: str) -> bool:
        return self.query.get(name, "").lower() == "true"

    def page(self, items: Sequence[T]) -> Sequence[T]:
        try:
            offset, limit = int(self.query.get("offset", 0)), int(self.query.get("limit", -1))
        except ValueError:
            raise RegistryError(ErrorCode.BAD_REQUEST, "offset and limit must be integers.") from None
        rest = items[max(offset, 0) :]
        return rest if limit < 0 else rest[:limit]


def _natural(text: str) -> int | None:
    valid = text.isascii() and text.isdigit() and len(text) <= 10 and int(text) <= MAX_INT32
    return int(text) if valid else None


def describe_schema(state: State, schema: StoredSchema, parameters: Parameters) -> dict[str, Any]:
    content = schema.content
    body: dict[str, Any] = {"guid": str(schema.guid), "schemaType": content.format, "schema": content.text}
    form, spell = parameters.query.get("format"), None
    if resolved := form == "resolved" and bool(content.references):
        spell = FORMATS[content.format].resolved_form
    elif form == "serialized":
        spell = FORMATS[content.format].serialized_form
    if spell:
        try:
            body["schema"] = spell(parsed(state, content))
        except SchemaError as error:
            raise RegistryError(ErrorCode.INVALID_SCHEMA, error.message) from None
    if content.references and not resolved:
        body["references"] = [reference.as_json() for reference in content.references]
    if content.metadata:
        body["metadata"] = content.metadata.as_json()
    if content.rule_set:
        body["ruleSet"] = content.rule_set.as_json()
    return body


def describe_version(state: State, version: Version, parameters: Parameters) -> dict[str, Any]:
    return {
        "subject": version.subject,
        "version": version.number,
        "id": version.id,
        **describe_schema(state, state.schemas[version.id], parameters),
        **({"deleted": True} if version.deleted else {}),
    }


def describe_config(config: Config) -> dict[str, Any]:
    """Confluent takes the level as `compatibility`, and gives it back as `compatibilityLevel`."""
    return {
        "compatibilityLevel" if key == "compatibility" else key: value
        for key, value in config.as_json().items()
    }


def schema(state: State, parameters: Parameters) -> dict[str, Any]:
    body = describe_schema(state, state.listed_schema(parameters.identifier), parameters)
    return {**body, "maxId": max(state.schemas.copy())} if parameters.flag("fetchMaxId") else body


def schema_text(state: State, parameters: Parameters) -> bytes:
    return str(schema(state, parameters)["schema"]).encode()


def schema_ids(state: State, parameters: Parameters) -> list[dict[str, Any]]:
    return [{"context": ".", "id": state.listed_schema(parameters.identifier).id}]


def _uses(state: State, parameters: Parameters) -> list[Version]:
    return state.uses(state.listed_schema(parameters.identifier).id, deleted=parameters.deleted)


def schema_subjects(state: State, parameters: Parameters) -> Sequence[str]:
    return parameters.page(sorted({use.subject for use in _uses(state, parameters)}))


def schema_versions(state: State, parameters: Parameters) -> Sequence[dict[str, Any]]:
    return parameters.page(
        [{"subject": use.subject, "version": use.number} for use in _uses(state, parameters)]
    )


def _subjects(state: State, parameters: Parameters) -> list[str]:
    prefix = parameters.query.get("subjectPrefix", "").removeprefix(":*:").removeprefix(":.:")
    names = [name for name in state.subjects(deleted=parameters.deleted) if name.startswith(prefix)]
    return [name for name in names if not state.versions(name)] if parameters.deleted_only else names


def subjects(state: State, parameters: Parameters) -> Sequence[str]:
    return parameters.page(_subjects(state, parameters))


def schemas(state: State, parameters: Parameters) -> list[dict[str, Any]]:
    first = -1 if parameters.flag("latestOnly") else 0
    found = [
        version
        for name in _subjects(state, parameters)
        for version in state.versions(name, deleted=parameters.deleted)[first:]
    ]
    if rule_type := parameters.query.get("ruleType"):
        found = [
            version
            for version in found
            if (rule_set := state.content(version).rule_set)
            and any(rule.type == rule_type for rule in rule_set.rules)
        ]
    return [describe_version(state, version, parameters) for version in parameters.page(found)]


def versions(state: State, parameters: Parameters) -> Sequence[int]:
    negative = parameters.flag("deletedAsNegative")
    return parameters.page(
        [
            -version.number if version.deleted and negative else version.number
            for version in state.existing_versions(parameters.subject, deleted=parameters.deleted)
            if version.deleted or not parameters.deleted_only
        ]
    )


def version(state: State, parameters: Parameters) -> dict[str, Any]:
    found = state.version(parameters.subject, parameters.version, deleted=parameters.deleted)
    return describe_version(state, found, parameters)


def version_text(state: State, parameters: Parameters) -> bytes:
    return str(version(state, parameters)["schema"]).encode()


def referenced_by(state: State, parameters: Parameters) -> Sequence[int]:
    target = state.version(parameters.subject, parameters.version, deleted=True)
    return parameters.page(sorted({use.id for use in state.referrers(target, deleted=parameters.deleted)}))


def latest_with_metadata(state: State, parameters: Parameters) -> dict[str, Any]:
    keys, values = parameters.query.getall("key", []), parameters.query.getall("value", [])
    if len(keys) != len(values):
        raise RegistryError(ErrorCode.BAD_REQUEST, "Give one value for each key.")
    for candidate in reversed(state.existing_versions(parameters.subject, deleted=parameters.deleted)):
        metadata = state.content(candidate).metadata
        properties = (metadata.properties if metadata else None) or {}
        if all(properties.get(key) == value for key, value in zip(keys, values, strict=True)):
            return describe_version(state, candidate, parameters)
    raise RegistryError(ErrorCode.NO_SCHEMA, "Schema not found")


def config(state: State, parameters: Parameters) -> dict[str, Any]:
    if parameters.flag("defaultToGlobal"):
        return describe_config(state.config(parameters.subject))
    return describe_config(own_config(state, parameters.subject))


def mode(state: State, parameters: Parameters) -> dict[str, str]:
    subject = parameters.subject
    return {"mode": state.mode(subject) if parameters.flag("defaultToGlobal") else own_mode(state, subject)}
