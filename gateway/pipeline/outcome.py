"""What goes into a compiled contract, and what comes out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal, TypeAlias

Stage: TypeAlias = Literal["identify", "decode", "rules", "upgrade", "downgrade", "protect", "encode"]
Headers: TypeAlias = Sequence[tuple[str, bytes | None]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Violation:
    """Never holds a value or a map key: violations reach logs, metrics and headers."""

    stage: Stage
    rule: str
    field: str
    message: str
    # The topics that the record misses because of this.
    outputs: tuple[str, ...]
    # False for a rule that only warns, and for drift.
    blocks: bool = True

    def __hash__(self) -> int:
        # Taken for each bad record. Hashing every field would be four times slower.
        return hash(self.rule) ^ hash(self.field)

    def without(self, topic: str) -> "Violation | None":
        """Return what is left of this for a record that is not meant for `topic`."""
        outputs = tuple(each for each in self.outputs if each != topic)
        return replace(self, outputs=outputs) if outputs else None

    def describe(self) -> str:
        field = f" ({self.field})" if self.field.isprintable() and self.field else ""
        return f"{self.stage}: {self.rule}{field}: {self.message}"

    def summary(self) -> dict[str, str]:
        return {"stage": self.stage, "rule": self.rule, "field": self.field, "message": self.message}


# The violations, and then for each output its encoded value, or None if the record misses it.
# A flat tuple, because this is made for every record.
Outcome: TypeAlias = tuple[Any, ...]

# Compiled for one writer schema. Takes a record's value, where its payload starts, and its key,
# headers and timestamp in milliseconds.
Route: TypeAlias = Callable[[bytes, int, bytes | None, Headers | None, int], Any]


@lru_cache(256)
def rejection(stage: Stage, rule: str, message: str, field: str, topics: tuple[str, ...]) -> Outcome:
    """The outcome of a record that reaches no output."""
    violation = Violation(stage=stage, rule=rule, field=field, message=message, outputs=topics)
    return ((violation,), *[None] * len(topics))
