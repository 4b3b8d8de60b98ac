"""What the gateway needs from a schema registry, embedded or not."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol
from uuid import UUID

from gateway.schema.model import Format


class RegistryUnavailable(Exception):
    """The registry gave no answer that can be trusted. The caller holds its work and retries."""


class RegistryRefusal(Exception):
    """The registry will not take a schema, as when it is incompatible or read-only."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RegisteredSchema:
    id: int
    format: Format
    text: str
    # Every text that it refers to, directly or not, by reference name, dependencies first.
    references: Mapping[str, str] = field(default_factory=dict)


class Registry(Protocol):
    """Calls block, are safe from any thread, and raise RegistryUnavailable on an outage."""

    def schema(self, identifier: int | UUID) -> RegisteredSchema | None:
        """Return the schema with this ID or GUID. None is a definite "no such schema"."""

    def revisions(self, subject: str) -> list[RegisteredSchema]:
        """Return the subject's live versions, oldest first. An unknown subject has none."""

    def publish(self, subject: str, *, format: Format, text: str, compatibility: str, owner: str) -> int:
        """Register an output's schema under this compatibility level, for the contract `owner`.

        Returns the schema's ID, or raises RegistryRefusal. Repeating the call changes nothing.
        """
