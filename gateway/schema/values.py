"""The values that rules and mappings work on, whatever the wire format.

null, booleans, numbers, text, bytes, lists and maps are the Python built-ins. A record is a dict,
an enum symbol or a UUID is a str, and a decimal is a `decimal.Decimal`. The rest is defined here.
Values are never changed in place, so they can be shared.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True, order=True)
class Timestamp:
    """Nanoseconds since 1970 UTC. A date is its midnight; a local timestamp reads as if in UTC."""

    nanos: int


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


class ValueFault(Exception):
    """A record's own fault. Its text reaches logs and headers, so it never quotes the record."""

    def __init__(self, rule: str, message: str, field: str = "") -> None:
        super().__init__(rule, message, field)
        self.rule = rule
        self.message = message
        self.field = field
