"""What the two formats' shortcuts share.

A shortcut cuts a record into its fields, builds only the values that are asked for, and joins the
outputs from the pieces. It never says why a record cannot be read: any record that it is not sure of
goes to the route that parses with a library.
"""

from __future__ import annotations

import struct
from abc import ABC, abstractmethod
from collections.abc import Mapping

from gateway.codegen import Block, Module
from gateway.pipeline.outcome import Route
from gateway.pipeline.symbols import Symbol, record_code
from gateway.schema.demand import Demand
from gateway.schema.model import Schema
from gateway.schema.types import Type
from gateway.schema.values import ValueFault

ROUTE_ARGUMENTS = "data, start, key, headers, timestamp"


class Unusual(Exception):
    """This record is not for the shortcut."""


class NoShortcut(Exception):
    """This contract has nothing to gain from one."""


_DOUBTS = (Unusual, LookupError, UnicodeError, struct.error, ValueFault)


class Piece(Symbol):
    """A part of the input. One with `fields` exists only as those."""

    def __init__(self, module: Module, type_: Type, origin: tuple[str, ...]) -> None:
        super().__init__(module, type_)
        self.origin = origin
        self.name = module.name()
        self.demand: Demand | None = None
        self.fields: Mapping[str, Piece] = {}

    @property
    def has_own_fields(self) -> bool:
        return bool(self.fields)

    def field(self, name: str) -> Symbol:
        return self.fields[name] if self.fields else super().field(name)

    def code(self, demand: Demand) -> str:
        if self.fields:
            return record_code(self, demand)
        self.demand = self.demand or Demand()
        self.demand.include(demand)
        return self.name


class Shortcut(ABC):
    """Serves one generated function. Making one, or writing with it, may raise NoShortcut."""

    input: Piece

    def __init__(self, module: Module, otherwise: Route) -> None:
        self._module = module
        self._otherwise = module.constant(otherwise)
        self._leave = f"return {self._otherwise}({ROUTE_ARGUMENTS})"

    def leave_in_doubt(self, block: Block) -> None:
        """End a `try` that reads or writes."""
        block.line(f"except {self._module.constant(_DOUBTS)}: {self._leave}")

    @abstractmethod
    def read(self, block: Block) -> None:
        """Call this last: only then is it known what must be read."""

    @abstractmethod
    def writes(self, schema: Schema) -> bool: ...

    @abstractmethod
    def write(self, block: Block, value: Symbol, schema: Schema, prefix: bytes) -> str:
        """Return an expression for the framed bytes."""
