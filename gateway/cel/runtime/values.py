"""The values that CEL has and records do not."""

from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from typing import Any, Final

from gateway.schema.values import Duration, Timestamp

INT_MIN: Final = -(2**63)
INT_MAX: Final = 2**63 - 1
UINT_MAX: Final = 2**64 - 1


class UInt(int):
    """An unsigned 64-bit integer. It hashes as the int does, so either finds a map key."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class OptionalValue:
    present: bool
    value: Any = None


ABSENT: Final = OptionalValue(False)


@dataclass(frozen=True, slots=True)
class TypeValue:
    name: str


class BoolKey(Enum):
    """Stands for a bool among a map's keys, where Python would take True for 1."""

    FALSE = False
    TRUE = True


KINDS: Final[dict[type, str]] = {
    type(None): "null",
    bool: "bool",
    int: "int",
    UInt: "uint",
    float: "double",
    str: "string",
    bytes: "bytes",
    Decimal: "decimal",
    Timestamp: "timestamp",
    Duration: "duration",
    list: "list",
    dict: "map",
    OptionalValue: "optional",
    TypeValue: "type",
}
_LONG_NAMES: Final = {
    "null": "null_type",
    "timestamp": "google.protobuf.Timestamp",
    "duration": "google.protobuf.Duration",
    "optional": "optional_type",
}
TYPE_VALUES: Final = {class_: TypeValue(_LONG_NAMES.get(kind, kind)) for class_, kind in KINDS.items()}


def type_of(value: object) -> TypeValue:
    return TYPE_VALUES[type(value)]


def present(value: object) -> OptionalValue:
    return OptionalValue(True, value)


def present_unless_null(value: object) -> OptionalValue:
    return ABSENT if value is None else OptionalValue(True, value)


def present_unless_zero(value: Any) -> OptionalValue:
    if isinstance(value, Timestamp | Duration):
        return present(value) if value.nanos else ABSENT
    return present(value) if value else ABSENT
