"""One type model for every schema format."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Final, Literal, TypeAlias

Kind: TypeAlias = Literal["null", "boolean", "int", "long", "float", "double", "bytes", "string"]

NO_DEFAULT: Final = object()
PROTECTED_MARK: Final = "gateway:protected"

NANOS_PER_DAY: Final = 86_400 * 10**9
# Protobuf's Timestamp and Duration, as counts of nanoseconds that can pass 64 bits. The second is signed.
WIDE_TIMESTAMP: Final = "timestamp-wide"
WIDE_DURATION: Final = "duration-wide"
# JSON's date-time and date, which are stored as text.
TEXT_TIMESTAMP: Final = "timestamp-text"
TEXT_DATE: Final = "date-text"
# Nanoseconds in one unit of each logical type whose value is a Timestamp or a Duration.
TIMESTAMP_UNITS: Final = {
    "date": NANOS_PER_DAY,
    "timestamp-millis": 10**6,
    "timestamp-micros": 10**3,
    "timestamp-nanos": 1,
    "local-timestamp-millis": 10**6,
    "local-timestamp-micros": 10**3,
    "local-timestamp-nanos": 1,
    WIDE_TIMESTAMP: 1,
    TEXT_TIMESTAMP: 1,
    TEXT_DATE: NANOS_PER_DAY,
}
DURATION_UNITS: Final = {"time-millis": 10**6, "time-micros": 10**3, WIDE_DURATION: 1}
DECIMALS: Final = ("decimal", "big-decimal")
_KNOWN_AS: Final = {
    WIDE_TIMESTAMP: "Timestamp",
    WIDE_DURATION: "Duration",
    TEXT_TIMESTAMP: "date-time",
    TEXT_DATE: "date string",
}


@dataclass(frozen=True, slots=True)
class Logical:
    """What a scalar means: a name from the tables above, `uuid` or `duration` (which stays bytes)."""

    name: str
    precision: int = 0
    scale: int = 0
    # What its format calls it, if not that.
    known_as: str = field(default="", compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Scalar:
    kind: Kind
    logical: Logical | None = None


@dataclass(frozen=True, slots=True)
class Fixed:
    name: str
    size: int
    logical: Logical | None = None
    aliases: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Enum:
    name: str
    symbols: tuple[str, ...]
    default: str | None = None
    aliases: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Array:
    items: Type


@dataclass(frozen=True, slots=True)
class Map:
    items: Type


@dataclass(frozen=True, slots=True)
class Union:
    branches: tuple[Type, ...]

    @property
    def optional_of(self) -> Type | None:
        """The other branch, if this is a union of null and one type."""
        if len(self.branches) == 2 and NULL in self.branches:
            return self.branches[1 - self.branches.index(NULL)]
        return None


@dataclass(eq=False, slots=True)
class Field:
    """Compared by identity. `default` is a value of the type, or NO_DEFAULT."""

    name: str
    type: Type
    default: Any = NO_DEFAULT
    aliases: tuple[str, ...] = ()
    tags: frozenset[str] = frozenset()
    # Tags on the values of a map, and not on its keys.
    item_tags: frozenset[str] = frozenset()
    protected_by: str | None = None
    # In JSON a property can be left out. Where None stands for either, `values.NULLS` says which.
    none_means: Literal["null", "absent", "either"] = "null"
    # In Protobuf, what identifies the field across revisions, whatever its name.
    number: int | None = None
    # Protobuf's limits that the type does not show. At most one field of a oneof is set.
    oneof: str | None = None
    # The numbers that an unsigned field holds, and those that a map's keys spell.
    bounds: range | None = None
    key_kind: str = "string"


@dataclass(eq=False, slots=True)
class Record:
    """Compared by identity, and filled after it is made, because a record can contain itself."""

    name: str
    fields: dict[str, Field] = field(default_factory=dict, repr=False)
    aliases: tuple[str, ...] = ()
    # Whether a value may hold `values.UNDECLARED`.
    open: bool = False
    # A closed JSON object refuses undeclared properties. Other formats' records drop them.
    is_json: bool = False
    # What a JSON schema calls it, if anything. Unlike names, titles can repeat.
    title: str | None = None


Named: TypeAlias = Fixed | Enum | Record
Type: TypeAlias = Scalar | Fixed | Enum | Array | Map | Union | Record

NULL: Final = Scalar("null")
BOOLEAN: Final = Scalar("boolean")
INT: Final = Scalar("int")
LONG: Final = Scalar("long")
FLOAT: Final = Scalar("float")
DOUBLE: Final = Scalar("double")
BYTES: Final = Scalar("bytes")
STRING: Final = Scalar("string")
DATE_TIME: Final = Scalar("string", Logical(TEXT_TIMESTAMP))
DATE: Final = Scalar("string", Logical(TEXT_DATE))
TEXT_TIMES: Final = (DATE_TIME, DATE)
# Any JSON value but null: a bool, int, Decimal, str, or a list or dict of such values and None.
JSON: Final = Scalar("string", Logical("json"))
ANY: Final = Union((NULL, JSON))


def logical_name(type_: Type) -> str:
    return type_.logical.name if isinstance(type_, Scalar | Fixed) and type_.logical else ""


def short_name(type_: Named) -> str:
    return type_.name.rpartition(".")[2]


def without_null(type_: Type) -> Type:
    return (type_.optional_of or type_) if isinstance(type_, Union) else type_


def accepts_null(type_: Type) -> bool:
    return type_ == NULL or (isinstance(type_, Union) and NULL in type_.branches)


def children(type_: Type) -> tuple[Type, ...]:
    match type_:
        case Array(items) | Map(items):
            return (items,)
        case Union(branches):
            return branches
        case Record():
            return tuple(member.type for member in type_.fields.values())
    return ()


def reachable(*roots: Type) -> Iterator[Type]:
    """Yield the roots and every type inside them, each once."""
    seen: set[Type] = set()
    pending = list(reversed(roots))
    while pending:
        type_ = pending.pop()
        if type_ not in seen:
            seen.add(type_)
            yield type_
            pending.extend(reversed(children(type_)))


def holders(root: Type, is_sought: Callable[[Type], bool]) -> set[Type]:
    """Return the sought types inside `root`, and all that hold one at any depth."""
    parents: dict[Type, list[Type]] = {each: [] for each in reachable(root)}
    for parent in parents:
        for child in children(parent):
            parents[child].append(parent)
    found: set[Type] = set()
    pending = list(filter(is_sought, parents))
    while pending:
        if (type_ := pending.pop()) not in found:
            found.add(type_)
            pending += parents[type_]
    return found


def has_branch_tags(type_: Type) -> bool:
    return any(isinstance(inner, Union) and inner.optional_of is None for inner in reachable(type_))


def describe(type_: Type) -> str:
    """Name a type for a message."""
    match type_:
        case Scalar(logical=Logical(known_as=name)) if name:
            return name
        case (
            Scalar(logical=Logical("decimal", precision, scale))
            | Fixed(logical=Logical("decimal", precision, scale))
        ):
            return f"decimal({precision},{scale})"
        case Scalar(kind, logical):
            return _KNOWN_AS.get(logical.name, logical.name) if logical else kind
        case Array(items):
            return f"array<{describe(items)}>"
        case Map(items):
            return f"map<{describe(items)}>"
        case Union(branches):
            return " | ".join(map(describe, branches)) or "empty union"
    return f"{type(type_).__name__.lower()} {type_.name}"


def join_path(parent: str, step: str) -> str:
    """Extend a field path such as `items[].sku` by a field name, by `[]`, or by another path."""
    return f"{parent}.{step}" if parent and step and not step.startswith("[]") else parent + step
