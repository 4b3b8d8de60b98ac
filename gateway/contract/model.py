"""A checked contract."""

from __future__ import annotations

from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any, TypeAlias, get_args

from gateway.cel import Expression
from gateway.contract.diagnostics import Diagnostic
from gateway.contract.document import Compatibility, Objectives, PartitionBy, Policy, Start, State, Undeclared
from gateway.contract.framings import Framing, Subjects
from gateway.contract.places import Leaf, Place
from gateway.contract.source import Spot
from gateway.jsonata.values import Mapper
from gateway.schema.identifiers import record_name
from gateway.schema.model import Schema
from gateway.schema.types import Field, Record, Type

ENCRYPTING = ("encrypt", "encrypt-deterministic")


@dataclass(frozen=True, slots=True)
class Copy:
    """The value at a path that starts with `message` or `item`."""

    path: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Compute:
    expression: Expression
    # Where the result is made of the source's records, their type. Otherwise it is fitted at run time.
    known_type: Type | None


@dataclass(frozen=True, slots=True)
class Default:
    value: Any


@dataclass(frozen=True, slots=True)
class Build:
    record: Record
    fields: Mapping[str, Step]
    # For JSON. The object whose undeclared properties this one takes over.
    undeclared_from: Copy | None = None
    # The fields that are null, and not left out, where the field that they copy is: its object, and itself.
    nulls_from: tuple[tuple[str, Copy, Field], ...] = ()


@dataclass(frozen=True, slots=True)
class ForEach:
    """Maps each `item` of a list, or each value of a map."""

    collection: Copy | Compute
    item: Step


@dataclass(frozen=True, slots=True)
class IfPresent:
    """Null where the source is null."""

    source: Copy
    step: Step


@dataclass(frozen=True, slots=True)
class Jsonata:
    """Builds the whole target from the whole message."""

    mapper: Mapper
    # Each source path, with a target path that it can reach.
    feeds: tuple[tuple[str, str], ...]
    source: str


Step: TypeAlias = Copy | Compute | Default | Build | ForEach | IfPresent | Jsonata


@dataclass(frozen=True, slots=True, kw_only=True)
class Migration:
    step: Step
    # For each target leaf that is only ever a copy, the source paths that it can be a copy of.
    copies: Mapping[str, frozenset[str]]
    # For each target leaf, the untagged source leaves whose values it takes over.
    carried: Mapping[Leaf, Set[Leaf]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    name: str
    expression: Expression
    doc: str
    blocks: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class EnvelopeTags:
    key: frozenset[str]
    headers: Mapping[str, frozenset[str]]


@dataclass(frozen=True, eq=False, kw_only=True)
class KeySchema:
    schema: Schema
    files: tuple[str, ...]
    framing: Framing

    @property
    def tags(self) -> set[str]:
        return {tag for leaf in Place(self.schema.type).leaves() for tag in leaf.tags}


@dataclass(frozen=True, eq=False, kw_only=True)
class Version:
    """With `events`, the schema, type, rules and migrations are only the first's: go through `by_event`."""

    number: int
    topic: str
    state: State
    sunset: date | None
    start: Start
    partition_by: PartitionBy
    schema: Schema
    # The schema's own file, and then the shared ones, as paths from the contract's folder.
    files: tuple[str, ...]
    # The schema's type, with the contract's tags added.
    type: Type
    envelope_tags: EnvelopeTags
    when: Expression | None
    rules: tuple[Rule, ...]
    # From and to the version before this one.
    upgrade: Migration | None
    downgrade: Migration | None
    spot: Spot
    framing: Framing = "confluent"
    subjects: Subjects = "topic"
    # The version as each event type has it, if there are several. Each of those has its name in `event`.
    events: Mapping[str, Version] = field(default_factory=dict)
    event: str = ""

    @property
    def by_event(self) -> tuple[Version, ...]:
        return tuple(self.events.values()) or (self,)

    def without_rules(self) -> Version:
        events = {name: each.without_rules() for name, each in self.events.items()}
        return replace(self, rules=(), events=events)


@dataclass(frozen=True, eq=False, kw_only=True)
class Output:
    topic: str
    version: Version
    policies: Mapping[str, Policy]

    @cached_property
    def by_event(self) -> tuple[Output, ...]:
        return tuple(replace(self, version=each) for each in self.version.events.values()) or (self,)

    @property
    def name(self) -> str:
        """Tells apart the event types of one topic."""
        return f"{self.topic}/{self.version.event}" if self.version.event else self.topic

    @property
    def subject(self) -> str:
        return self.subject_for(self.version.schema, "value")

    def subject_for(self, schema: Schema, part: str) -> str:
        if self.version.subjects == "topic":
            return f"{self.topic}-{part}"
        return f"{self.topic}-" * (self.version.subjects == "topic-record") + record_name(schema)

    def policy(self, tags: frozenset[str]) -> Policy:
        """Where tags disagree, the policy that shows least wins."""
        return max((self.policies[tag] for tag in tags), key=get_args(Policy).index, default="keep")

    def key_tags(self, tags: frozenset[str]) -> tuple[str, ...]:
        """Return the tags whose keys it takes to decrypt a value: every tag that hides it, in any way."""
        encrypted = self.policy(tags) in ENCRYPTING
        return tuple(sorted(tag for tag in tags if encrypted and self.policies[tag] != "keep"))


@dataclass(frozen=True, eq=False, kw_only=True)
class Contract:
    name: str
    owner: str
    description: str
    source: str
    dead_letters: str
    compatibility: Compatibility
    default_version: int
    undeclared: Undeclared
    # Patterns for the names of protected fields. An undeclared property of such a name is never kept.
    tagged_names: frozenset[str] = frozenset()
    policies: Mapping[str, Policy]
    objectives: Objectives
    # The share of dead letters above which an output pauses.
    halt_above: float | None
    # In ascending order.
    versions: Mapping[int, Version]
    # One for each topic of each version, in any state.
    topics: tuple[Output, ...]
    # Whether any value is protected, so that a secret is needed and dead letters are sealed.
    protects: bool
    # Changes with the schemas, rules and mappings, and not with states, topics or comments.
    digest: str
    # Whether the source is the output of another contract in the same folder.
    chained: bool = False
    warnings: tuple[Diagnostic, ...]
    spot: Spot
    # The framing of a source that is no version's topic.
    raw_framing: Framing = "confluent"
    key: KeySchema | None = None

    @property
    def adopted(self) -> Version | None:
        return next((each for each in self.versions.values() if each.topic == self.source), None)

    @property
    def source_framing(self) -> Framing:
        return self.adopted.framing if self.adopted else self.raw_framing

    @property
    def event_names(self) -> tuple[str, ...]:
        return tuple(next(iter(self.versions.values())).events)

    @property
    def event(self) -> str:
        """In one of `by_event`, its name."""
        return next(iter(self.versions.values())).event

    @cached_property
    def by_event(self) -> tuple[Contract, ...]:
        """Return the contract as each event type sees it."""
        return tuple(
            replace(
                self,
                versions={number: version.events[name] for number, version in self.versions.items()},
                topics=tuple(replace(each, version=each.version.events[name]) for each in self.topics),
            )
            for name in self.event_names
        ) or (self,)

    @property
    def outputs(self) -> tuple[Output, ...]:
        """A version whose topic is the source is read, and not written."""
        return tuple(output for output in self.topics if output.topic != self.source)

    def published_key(self, output: Output) -> KeySchema | None:
        """Return the keys' schema, if the output has a subject for it. A protected key is only text."""
        is_kept = all(output.policies.get(tag) == "keep" for tag in output.version.envelope_tags.key)
        return self.key if self.key and self.key.framing != "none" and is_kept else None

    @property
    def monitors_source(self) -> bool:
        return len(self.outputs) < len(self.topics)

    @property
    def written_outputs(self) -> tuple[Output, ...]:
        return tuple(output for output in self.outputs if output.version.state in ("live", "deprecated"))

    @property
    def readable_outputs(self) -> tuple[Output, ...]:
        """What consumers can read: the written outputs, and a source that is monitored."""
        return tuple(output for output in self.topics if output.version.state in ("live", "deprecated"))

    @property
    def shadow_outputs(self) -> tuple[Output, ...]:
        return tuple(output for output in self.outputs if output.version.state == "shadow")
