"""Reads a subject with its metadata and rules, from any registry with Confluent's API."""

from dataclasses import dataclass

from pydantic import ValidationError

from gateway.registry.documents import Document, Metadata, RuleSet
from gateway.registry.errors import ErrorCode
from gateway.registry.remote import RemoteRegistry, _Version
from gateway.registry.transport import subject_path
from gateway.scaffold.draft import CannotDraft
from gateway.schema.formats import parse_schema
from gateway.schema.model import Schema, SchemaError


@dataclass(frozen=True, slots=True, kw_only=True)
class Revision:
    # Its version in the subject.
    number: int
    schema: Schema
    metadata: Metadata
    rule_set: RuleSet
    # The messages of a .proto file that records may be, beside the schema's type.
    other_messages: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Subject:
    name: str
    # Oldest first.
    revisions: list[Revision]
    compatibility: str | None = None
    # The metadata property whose value tells breaking generations apart.
    compatibility_group: str | None = None


class _Described(_Version):
    metadata: Metadata = Metadata()


class _Config(Document):
    compatibility_level: str | None = None
    compatibility_group: str | None = None


class SubjectReader(RemoteRegistry):
    """It only reads, and never from a cache."""

    def subject(self, name: str) -> Subject:
        """Raises CannotDraft or RegistryUnavailable."""
        path = f"{subject_path('subjects', name)}/versions"
        numbers = self._find(path, list[int], ErrorCode.NO_SUBJECT)
        if not numbers:
            raise CannotDraft(f"the registry has no subject {name!r}; a topic's is usually TOPIC-value")
        absent = (ErrorCode.NO_SUBJECT, ErrorCode.NO_SUBJECT_CONFIG)
        config = self._find(f"{subject_path('config', name)}?defaultToGlobal=true", _Config, *absent)
        found = [self._transport.request("GET", f"{path}/{number}", _Described) for number in sorted(numbers)]
        return Subject(
            name=name,
            revisions=list(map(self._revision, found)),
            compatibility=config.compatibility_level if config else None,
            compatibility_group=config.compatibility_group if config else None,
        )

    def _revision(self, found: _Described) -> Revision:
        resolved = self._resolve(found.id, found)
        messages: list[str] = []
        try:
            schema = parse_schema(resolved.format, resolved.text, resolved.references)
            if schema.format == "PROTOBUF":
                from gateway.schema.protobuf.messages import main_messages, select_message

                messages = main_messages(schema)
                schema = select_message(schema, messages[0] if messages else "")
            rule_set = RuleSet.model_validate(found.rule_set or {})
        except SchemaError as error:
            raise CannotDraft(
                f"the schema of version {found.version} cannot be used: {error.message}"
            ) from None
        except ValidationError as error:
            problem = error.errors(include_input=False)[0]
            where = ".".join(map(str, ("ruleSet", *problem["loc"])))
            raise CannotDraft(f"version {found.version}: {where}: {problem['msg']}") from None
        return Revision(
            number=found.version,
            schema=schema,
            metadata=found.metadata,
            rule_set=rule_set,
            other_messages=tuple(messages[1:]),
        )
