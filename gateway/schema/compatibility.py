"""Whether a schema may follow its earlier revisions, under each of the seven compatibility levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, Literal, TypeAlias, TypeVar, get_args

from gateway.schema.formats import Verdict, support_for
from gateway.schema.model import Schema

Level: TypeAlias = Literal[
    "NONE", "BACKWARD", "BACKWARD_TRANSITIVE", "FORWARD", "FORWARD_TRANSITIVE", "FULL", "FULL_TRANSITIVE"
]
# Confluent's `compatibilityPolicy`. Only JSON Schema tells the two apart.
CompatibilityPolicy: TypeAlias = Literal["STRICT", "LENIENT"]
# Under STRICT, an open JSON object could never gain an optional property.
CONTRACT_POLICY: Final = "LENIENT"
# Backward: the new schema reads old data. Forward: an old schema reads new data.
Direction: TypeAlias = Literal["backward", "forward"]
T = TypeVar("T")

_DIRECTIONS: dict[str, tuple[Direction, ...]] = {
    "NONE": (),
    "BACKWARD": ("backward",),
    "FORWARD": ("forward",),
    "FULL": ("backward", "forward"),
}
LEVELS: tuple[Level, ...] = get_args(Level)


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    verdict: Verdict
    direction: Direction
    # A path such as `items[].sku`, in the reader's names. It is empty for the schema as a whole.
    field: str
    reason: str
    # The earlier revision, counting from 1.
    revision: int

    def __str__(self) -> str:
        old = f"revision {self.revision}"
        reading = (
            f"the new schema reads data of {old}"
            if self.direction == "backward"
            else f"{old} reads data of the new schema"
        )
        return f"{self.field or 'the schema'}: {self.reason} ({self.direction}: when {reading})"


def check_compatibility(
    new: Schema, history: Sequence[Schema], level: Level, policy: CompatibilityPolicy = "STRICT"
) -> list[Finding]:
    """Return what breaks if `new` follows `history`, which is oldest first."""
    return [
        finding
        for revision, old in revisions_to_compare(list(enumerate(history, 1)), level)
        for finding in compare(new=new, old=old, level=level, revision=revision, policy=policy)
    ]


def revisions_to_compare(history: Sequence[T], level: Level) -> Sequence[T]:
    """Return the part of a history that a level looks at, newest first."""
    if level == "NONE":
        return ()
    return history[::-1] if level.endswith("_TRANSITIVE") else history[-1:]


def compare(
    *, new: Schema, old: Schema, level: Level, revision: int, policy: CompatibilityPolicy = "STRICT"
) -> list[Finding]:
    findings = []
    for direction in _DIRECTIONS[level.removesuffix("_TRANSITIVE")]:
        reader, writer = (new, old) if direction == "backward" else (old, new)
        findings += [
            Finding(verdict=verdict, direction=direction, field=field, reason=reason, revision=revision)
            for verdict, field, reason in _differences(reader, writer, policy)
        ]
    return findings


def _differences(
    reader: Schema, writer: Schema, policy: CompatibilityPolicy
) -> list[tuple[Verdict, str, str]]:
    if reader.format != writer.format:
        return [("incompatible", "", f"{writer.format} cannot be read as {reader.format}")]
    support = support_for(reader.format)
    lenient = support.lenient_differences if policy == "LENIENT" else None
    return list((lenient or support.differences)(reader, writer))
