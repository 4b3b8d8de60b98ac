"""The registry's log entries, and the state that replaying them gives. Pure."""

import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Annotated, Final, Literal, TypeAlias
from uuid import UUID

import jiter
from pydantic import Field, TypeAdapter

from gateway.registry.documents import Config, Metadata, Mode, Reference, RuleSet
from gateway.registry.errors import ErrorCode, RegistryError
from gateway.registry.interface import RegisteredSchema
from gateway.registry.references import flatten_references
from gateway.schema.model import Format

ENTRY_FORMAT: Final = 1
LATEST: Final = -1
# The subject name under which the global settings are kept.
GLOBAL: Final = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Content:
    format: Format
    text: str
    references: tuple[Reference, ...] = ()
    # What the references stood for. After a permanent deletion a version's number can be used again.
    reference_ids: tuple[int, ...] = ()
    # A digest of the normal form and the references. It is stored so that replay parses no schema.
    shape: str
    metadata: Metadata | None = None
    rule_set: RuleSet | None = None

    @property
    def identity(self) -> str:
        if self.metadata is None and self.rule_set is None:
            return self.shape
        extras = [extra.as_json() if extra else None for extra in (self.metadata, self.rule_set)]
        return self.shape + json.dumps(extras, sort_keys=True)


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredSchema:
    kind: Literal["schema"] = "schema"
    id: int
    guid: UUID
    content: Content
    imported: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Version:
    kind: Literal["version"] = "version"
    subject: str
    number: int
    id: int
    deleted: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Removal:
    kind: Literal["removal"] = "removal"
    subject: str
    number: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    kind: Literal["settings"] = "settings"
    subject: str
    config: Config | None = None
    mode: Mode | None = None
    # The contract that publishes the subject.
    owner: str | None = None


Change: TypeAlias = StoredSchema | Version | Removal | Settings


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """Takes effect only if `after` names the last entry that did, so racing writers need no leader."""

    registry_format: int = ENTRY_FORMAT
    token: str
    after: str
    changes: tuple[Annotated[Change, Field(discriminator="kind")], ...]


_ENTRY = TypeAdapter(Entry)


class NewerEntry(Exception):
    """The entry is in a later format. Skipping it would make this replica disagree with the others."""


def encode_entry(entry: Entry) -> bytes:
    return _ENTRY.dump_json(entry, exclude_none=True)


def decode_entry(value: bytes) -> Entry | None:
    """Return None for a record that is no entry, which every replica skips alike."""
    try:
        stated = jiter.from_json(value)
        version = stated.get("registry_format") if isinstance(stated, dict) else None
        if isinstance(version, int) and version > ENTRY_FORMAT:
            raise NewerEntry
        return _ENTRY.validate_python(stated) if version == ENTRY_FORMAT else None
    except ValueError:
        return None


class State:
    """One thread applies entries while others read, without a lock.

    So values are immutable, a reader copies a collection before it walks it, and `head` moves last:
    a write that was decided on a half-applied entry names the old head, and loses.
    """

    def __init__(self) -> None:
        self.head = ""
        self.last_allocated_id: int | None = None
        # A schema outlives its versions, so that its ID is never given to another.
        self.schemas: dict[int, StoredSchema] = {}
        self.by_guid: dict[UUID, StoredSchema] = {}
        self.by_identity: dict[str, StoredSchema] = {}
        self._subjects: defaultdict[str, dict[int, Version]] = defaultdict(dict)
        self._uses: defaultdict[int, dict[tuple[str, int], Version]] = defaultdict(dict)
        self._referrers: defaultdict[tuple[str, int, int], list[int]] = defaultdict(list)
        self._settings: dict[str, Settings] = {}

    def apply(self, entry: Entry) -> bool:
        """Return whether the entry took effect."""
        if entry.after != self.head:
            return False
        for change in entry.changes:
            match change:
                case StoredSchema():
                    self._add_schema(change)
                case Version(subject=subject, number=number):
                    self._uses[change.id][subject, number] = self._subjects[subject][number] = change
                case Removal(subject=subject, number=number):
                    del self._uses[self._subjects[subject].pop(number).id][subject, number]
                case Settings():
                    self._settings[change.subject] = change
        self.head = entry.token
        return True

    def _add_schema(self, schema: StoredSchema) -> None:
        self.schemas[schema.id] = schema
        self.by_guid.setdefault(schema.guid, schema)
        self.by_identity.setdefault(schema.content.identity, schema)
        for reference, target in zip(schema.content.references, schema.content.reference_ids, strict=True):
            self._referrers[reference.subject, reference.version, target].append(schema.id)
        if not schema.imported:
            self.last_allocated_id = schema.id

    def subjects(self, *, deleted: bool = False) -> list[str]:
        return [name for name in sorted(self._subjects) if self.versions(name, deleted=deleted)]

    def versions(self, subject: str, *, deleted: bool = False) -> list[Version]:
        stored = self._subjects.get(subject, {}).copy()
        return [version for _, version in sorted(stored.items()) if deleted or not version.deleted]

    def existing_versions(self, subject: str, *, deleted: bool = False) -> list[Version]:
        if versions := self.versions(subject, deleted=deleted):
            return versions
        raise RegistryError(ErrorCode.NO_SUBJECT, f"Subject '{subject}' not found.")

    def version(self, subject: str, number: int, *, deleted: bool = False) -> Version:
        versions = self.existing_versions(subject, deleted=deleted)
        for version in reversed(versions):
            if number in (LATEST, version.number):
                return version
        raise RegistryError(ErrorCode.NO_VERSION, f"Version {number} not found.")

    def content(self, version: Version) -> Content:
        return self.schemas[version.id].content

    def schema(self, identifier: int | UUID) -> StoredSchema:
        """Return a schema, whether or not a version still has it."""
        found = self.by_guid.get(identifier) if isinstance(identifier, UUID) else self.schemas.get(identifier)
        if found is None:
            raise RegistryError(ErrorCode.NO_SCHEMA, f"Schema {identifier} not found")
        return found

    def listed_schema(self, identifier: int | UUID) -> StoredSchema:
        """Return a schema unless all its versions were permanently deleted."""
        found = self.schema(identifier)
        if not self._uses.get(found.id):
            raise RegistryError(ErrorCode.NO_SCHEMA, f"Schema {identifier} not found")
        return found

    def uses(self, schema_id: int, *, deleted: bool = False) -> list[Version]:
        stored = self._uses.get(schema_id, {}).copy()
        return [version for _, version in sorted(stored.items()) if deleted or not version.deleted]

    def referrers(self, version: Version, *, deleted: bool = False) -> list[Version]:
        schema_ids = set(self._referrers.get((version.subject, version.number, version.id), ()))
        return [use for schema_id in sorted(schema_ids) for use in self.uses(schema_id, deleted=deleted)]

    def settings(self, subject: str) -> Settings:
        return self._settings.get(subject) or Settings(subject=subject)

    def config(self, subject: str) -> Config:
        config = Config(compatibility="BACKWARD")
        for scope in (GLOBAL, subject):
            config = config.overlaid(self.settings(scope).config or Config())
        return config

    def mode(self, subject: str) -> Mode:
        return self.settings(subject).mode or self.settings(GLOBAL).mode or "READWRITE"

    def referenced_texts(self, references: tuple[Reference, ...], ids: tuple[int, ...]) -> dict[str, str]:
        return flatten_references(
            zip([reference.name for reference in references], ids, strict=True), self._text_and_references
        )

    def _text_and_references(self, schema_id: int) -> tuple[str, list[tuple[str, int]]]:
        content = self.schemas[schema_id].content
        names = [reference.name for reference in content.references]
        return content.text, list(zip(names, content.reference_ids, strict=True))

    def registered(self, schema: StoredSchema) -> RegisteredSchema:
        content = schema.content
        references = self.referenced_texts(content.references, content.reference_ids)
        return RegisteredSchema(id=schema.id, format=content.format, text=content.text, references=references)
