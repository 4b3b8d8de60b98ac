"""The names that registries give to schemas."""

from typing import Literal, NamedTuple, TypeAlias
from uuid import UUID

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
