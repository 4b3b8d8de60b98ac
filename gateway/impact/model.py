"""What an impact report holds. Its JSON form is these classes' fields."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Status: TypeAlias = Literal["added", "removed", "changed", "downstream"]
ChangeKind: TypeAlias = Literal[
    "added", "removed", "renamed", "type", "default", "schema", "protection", "mapping", "upstream",
    "rule", "setting", "started", "stopped", "deprecated",
]  # fmt: skip


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    kind: ChangeKind
    # Empty if it concerns the topic as a whole.
    field: str = ""
    # Empty unless the topic has several event types.
    event: str = ""
    detail: str
    # Whether the schema before cannot read the records after, and the other way round.
    breaks_old_readers: bool = False
    breaks_old_records: bool = False

    @property
    def place(self) -> str:
        return "/".join(filter(None, (self.event, self.field)))


@dataclass(frozen=True, slots=True, kw_only=True)
class TopicImpact:
    topic: str
    changes: tuple[Change, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class ContractImpact:
    name: str
    owner: str
    source: str
    status: Status
    # The changed shared files that it uses.
    references: tuple[str, ...]
    # The contract that writes its source, if a change there reaches it.
    upstream: str | None
    # Whether, as it was and as it is now, it can read what that contract will write.
    read_before: bool = True
    reads_now: bool = True
    topics: tuple[TopicImpact, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class ConsumerImpact:
    team: str
    group: str
    contract: str
    topic: str
    effect: Literal["breaks", "affected"]
    changes: tuple[Change, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class UndeclaredGroup:
    group: str
    topic: str
    running: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    action: Literal["redesign", "consumer", "readers", "producers", "gateway"]
    # A group, a topic or contracts.
    who: tuple[str, ...]
    why: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Impact:
    against: str
    # Each after the one that writes its source.
    contracts: tuple[ContractImpact, ...]
    consumers: tuple[ConsumerImpact, ...]
    # None if Kafka was not asked.
    undeclared_groups: tuple[UndeclaredGroup, ...] | None
    order: tuple[Step, ...]

    @property
    def breaking(self) -> bool:
        changes = (change for each in self.contracts for topic in each.topics for change in topic.changes)
        return (
            any(each.breaks_old_readers or each.breaks_old_records for each in changes)
            or any(each.effect == "breaks" for each in self.consumers)
            or not all(each.read_before and each.reads_now for each in self.contracts)
        )
