"""Reads a subject with its metadata and rules, from any registry with Confluent's API."""

from dataclasses import dataclass

from pydantic import ValidationError

from gateway.registry.documents import Metadata, RuleSet
from gateway.registry.remote import DescribedVersion, RemoteRegistry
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


def read_subject(registry: RemoteRegistry, name: str) -> Subject:
    """Raises CannotDraft or RegistryUnavailable."""
    versions = registry.describe(name)
    if not versions:
        raise CannotDraft(f"the registry has no subject {name!r}; a topic's is usually TOPIC-value")
    config = registry.config(name, inherited=True)
    return Subject(
        name=name,
        revisions=list(map(_revision, versions)),
        compatibility=config.compatibility_level,
        compatibility_group=config.compatibility_group,
    )


def _revision(found: DescribedVersion) -> Revision:
    messages: list[str] = []
    try:
        schema = parse_schema(found.schema.format, found.schema.text, found.schema.references)
        if schema.format == "PROTOBUF":
            from gateway.schema.protobuf.messages import main_messages, select_message

            messages = main_messages(schema)
            schema = select_message(schema, messages[0] if messages else "")
        rule_set = RuleSet.model_validate(found.rule_set)
    except SchemaError as error:
        raise CannotDraft(f"the schema of version {found.number} cannot be used: {error.message}") from None
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        where = ".".join(map(str, ("ruleSet", *problem["loc"])))
        raise CannotDraft(f"version {found.number}: {where}: {problem['msg']}") from None
    return Revision(
        number=found.number,
        schema=schema,
        metadata=found.metadata,
        rule_set=rule_set,
        other_messages=tuple(messages[1:]),
    )
