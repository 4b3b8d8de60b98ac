"""Which parts of a value are needed, and how an operation passes that need on to its arguments."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, TypeAlias

ITEMS: Final = "[]"


@dataclass(frozen=True, slots=True, order=True)
class Read:
    """A place in a value. Unless `whole`, only its shape is used: null or not, and a list's length."""

    path: tuple[str, ...]
    whole: bool


# Paths are relative to the value in question. An optional has the same parts as the value in it.
Demand: TypeAlias = frozenset[Read]
Flow: TypeAlias = Callable[[Demand], Demand]

WHOLE: Final[Demand] = frozenset({Read((), True)})
SHAPE: Final[Demand] = frozenset({Read((), False)})


def under(demand: Demand, *steps: str) -> Demand:
    return frozenset(Read((*steps, *read.path), read.whole) for read in demand)


def whole(_: Demand) -> Demand:
    return WHOLE


def shape(_: Demand) -> Demand:
    return SHAPE


def same(demand: Demand) -> Demand:
    return demand


def from_item(demand: Demand) -> Demand:
    """The result is an item of the argument."""
    return SHAPE | under(demand, ITEMS)


def into_item(demand: Demand) -> Demand:
    """The argument becomes an item of the result."""
    if demand >= WHOLE:
        return WHOLE
    return frozenset(Read(read.path[1:], read.whole) for read in demand if read.path)


def into_optional_item(demand: Demand) -> Demand:
    return into_item(demand) or SHAPE
