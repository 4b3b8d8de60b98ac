"""The names that registries give to schemas."""

import json
from typing import Literal, NamedTuple, TypeAlias
from uuid import UUID

from gateway.schema.model import Schema

NativeKind: TypeAlias = Literal["Apicurio global ID", "Apicurio content ID", "Glue version ID"]
IdKind: TypeAlias = Literal["Confluent ID", "Confluent GUID"] | NativeKind


class NativeId(NamedTuple):
    """Carries its kind, since the same number is another schema as another kind of ID."""

    kind: NativeKind
    value: int | UUID

    def __str__(self) -> str:
        return f"{self.kind} {self.value}"


# A bare number is Confluent's ID, and a bare UUID its GUID.
SchemaId: TypeAlias = int | UUID | NativeId


def kind_of(identifier: SchemaId) -> IdKind:
    if isinstance(identifier, NativeId):
        return identifier.kind
    return "Confluent GUID" if isinstance(identifier, UUID) else "Confluent ID"


def record_name(schema: Schema) -> str:
    """Return the name that serializers give subjects by, or "" for a schema that has none."""
    if schema.format != "JSON":
        return getattr(schema.type, "name", "")
    document = json.loads(schema.text, parse_int=float)
    title = document.get("title") if isinstance(document, dict) else None
    return title if isinstance(title, str) else ""
