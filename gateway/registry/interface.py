"""What the gateway needs from a schema registry, embedded or not."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from gateway.schema.identifiers import IdKind, SchemaId
from gateway.schema.model import Format


class RegistryUnavailable(Exception):
    """The registry gave no answer that can be trusted. The caller holds its work and retries."""


class RegistryRefusal(Exception):
    """The registry will not take a schema, as when it is incompatible or read-only."""


def wrong_registry(kind: IdKind) -> str:
    return f"the contract's framing names schemas by {kind}, and --registry is of a kind that gives none"


@dataclass(frozen=True, slots=True, kw_only=True)
class RegisteredSchema:
    id: SchemaId
    format: Format
    text: str
    # Every text that it refers to, directly or not, by reference name, dependencies first.
    references: Mapping[str, str] = field(default_factory=dict)


class Registry(Protocol):
    """Calls block, are safe from any thread, and raise RegistryUnavailable on an outage."""

    def schema(self, identifier: SchemaId) -> RegisteredSchema | None:
        """Return the schema with this ID. None is a definite "no such schema"."""

    def revisions(self, subject: str) -> list[RegisteredSchema]:
        """Return the subject's live versions, oldest first. An unknown subject has none."""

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
        """Register an output's schema under this compatibility level, for the contract `owner`.

        Returns its ID of this `kind`, or raises RegistryRefusal. Repeating the call changes nothing.
        """
