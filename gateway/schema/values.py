"""The values that rules and mappings work on, whatever the wire format.

null, booleans, numbers, text, bytes, lists and maps are the Python built-ins. A record is a dict,
an enum symbol or a UUID is a str, and a decimal is a `decimal.Decimal`. The rest is defined here.
Values are never changed in place, so they can be shared.
"""

from dataclasses import dataclass, field
from typing import Any, Final

from gateway.schema.types import Field

# A record that came as JSON may have these two keys as well. No field's name has a lone surrogate.
# The names of the fields that were written as null, among those that could also have been left out.
NULLS: Final = "\udc00nulls"
# The properties that the schema does not declare, where they are kept.
UNDECLARED: Final = "\udc00undeclared"


@dataclass(frozen=True, slots=True, order=True)
class Timestamp:
    """Nanoseconds since 1970 UTC. A date is its midnight; a local timestamp reads as if in UTC."""

    nanos: int
    # How JSON spelled it, with its offset and digits.
    text: str = field(default="", compare=False, repr=False)


@dataclass(frozen=True, slots=True, order=True)
class Duration:
    """A signed span in nanoseconds. A time of day is the span since midnight."""

    nanos: int


@dataclass(frozen=True, slots=True)
class Branch:
    """A union's value with its branch, which the value alone cannot always tell.

    A union of null and one other type needs no tag, and holds None or the bare value.
    """

    index: int
    value: Any


def bare(value: Any) -> Any:
    """Return `value` as CEL sees it: with no branch tags, at any depth."""
    kind = type(value)
    if kind is Branch:
        return bare(value.value)
    if kind is dict:
        return {name: bare(member) for name, member in value.items()}
    if kind is list:
        return [bare(item) for item in value]
    return value


def only_fields(value: dict[Any, Any]) -> dict[Any, Any]:
    """Return a record, where it serves as a map, without JSON's two further keys."""
    if NULLS not in value and UNDECLARED not in value:
        return value
    return {name: member for name, member in value.items() if name not in (NULLS, UNDECLARED)}


def is_absent(record: dict[str, Any], member: Field) -> bool:
    """Whether JSON leaves this field out."""
    if member.none_means == "null" or not is_null(record[member.name]):
        return False
    return member.none_means == "absent" or member.name not in record.get(NULLS, ())


def is_null(value: Any) -> bool:
    return value is None or (type(value) is Branch and value.value is None)


class ValueFault(Exception):
    """A record's own fault. Its text reaches logs and headers, so it never quotes the record."""

    def __init__(self, rule: str, message: str, field: str = "") -> None:
        super().__init__(rule, message, field)
        self.rule = rule
        self.message = message
        self.field = field
