"""Values as the compiler sees them: each knows how generated code can get at it.

Asking for a value's code is what makes the reader build it, so the reader is generated last, and
builds only what was asked for. A value that is only copied is never built: its bytes are spliced.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from gateway.codegen import Block, Module
from gateway.schema.avro.reader import ReaderEmitter
from gateway.schema.cycles import Cycles
from gateway.schema.demand import WHOLE, Demand
from gateway.schema.types import Record, Type, accepts_null, join_path, without_null


class Symbol(ABC):
    # The part of the input that this is the unchanged value of.
    wire: Wire | None = None
    # A name for its Avro bytes, where they are already computed.
    encoded: str | None = None
    # The same for input that is not Avro, as a path that leads past no null.
    origin: tuple[str, ...] | None = None
    # Whether this is text that JSON spells as it is.
    needs_no_escape = False
    # Of a record with its own fields, those that are null, and not left out, where JSON input says so.
    nulls: frozenset[str] = frozenset()

    def __init__(self, module: Module, type_: Type) -> None:
        self.module = module
        self.type = type_

    @abstractmethod
    def code(self, demand: Demand) -> str:
        """Return a Python expression, free of side effects, for at least the demanded parts."""

    def field(self, name: str) -> Symbol:
        return _Member(self, name)

    @property
    def has_own_fields(self) -> bool:
        """Whether this is a record whose fields are cheaper to get at one by one."""
        return False

    @property
    def if_never_null(self) -> Symbol:
        """The same value under a type that is not nullable, if it is known to have one."""
        return self

    @property
    def unviewed(self) -> Symbol:
        """The same value under the type that it was made with."""
        return self


def _field_type(record: Type, name: str) -> Type:
    assert isinstance(record, Record)
    return record.fields[name].type


class Local(Symbol):
    def __init__(self, module: Module, type_: Type, name: str, encoded: str | None = None) -> None:
        super().__init__(module, type_)
        self._name = name
        self.encoded = encoded

    def code(self, demand: Demand) -> str:
        return self._name


class Constant(Local):
    def __init__(self, module: Module, type_: Type, value: object) -> None:
        super().__init__(module, type_, module.constant(value))
        self.value = value


class Decoded(Symbol):
    """Input that is not Avro. It notes what is asked of it, for a decoder that can build less."""

    origin = ()

    def __init__(self, module: Module, type_: Type) -> None:
        super().__init__(module, type_)
        self.demand = Demand()

    def code(self, demand: Demand) -> str:
        self.demand.include(demand)
        return "message"


class _Member(Symbol):
    def __init__(self, parent: Symbol, name: str) -> None:
        super().__init__(parent.module, _field_type(parent.type, name))
        self._parent = parent
        self.origin = None if parent.origin is None else (*parent.origin, name)
        self._name = name

    def code(self, demand: Demand) -> str:
        return f"{self._parent.code(Demand(parts={self._name: demand}))}[{self.module.constant(self._name)}]"


class View(Symbol):
    """Another symbol's value, under a type that it also has."""

    def __init__(self, inner: Symbol, type_: Type) -> None:
        super().__init__(inner.module, type_)
        self._inner = inner
        self.wire, self.nulls = inner.wire, inner.nulls
        self.origin = None if accepts_null(inner.type) and not accepts_null(type_) else inner.origin

    def code(self, demand: Demand) -> str:
        return self._inner.code(demand)

    def field(self, name: str) -> Symbol:
        if not self.has_own_fields:
            return super().field(name)
        return View(self._inner.field(name), _field_type(self.type, name))

    @property
    def has_own_fields(self) -> bool:
        return self._inner.has_own_fields and isinstance(self.type, Record)

    @property
    def if_never_null(self) -> Symbol:
        inner = self._inner.if_never_null
        return self if accepts_null(inner.type) else View(inner, without_null(self.type))

    @property
    def unviewed(self) -> Symbol:
        return self._inner.unviewed


class Patched(Symbol):
    """A record with some fields replaced. All else stays, JSON's undeclared properties too."""

    def __init__(self, base: Symbol, changed: Mapping[str, Symbol]) -> None:
        super().__init__(base.module, base.type)
        self.base = base
        self.changed = changed

    def code(self, demand: Demand) -> str:
        entries = [f"{self.module.constant(name)}: {each.code(WHOLE)}" for name, each in self.changed.items()]
        return f"{{**{self.base.code(WHOLE)}, {', '.join(entries)}}}"


class Composite(Symbol):
    """A record that exists only as its fields."""

    def __init__(
        self, module: Module, record: Record, fields: Mapping[str, Symbol], nulls: Iterable[str] = ()
    ) -> None:
        super().__init__(module, record)
        self._fields = fields
        self.nulls = frozenset(nulls)

    def code(self, demand: Demand) -> str:
        return record_code(self, demand)

    def field(self, name: str) -> Symbol:
        return self._fields[name]

    @property
    def has_own_fields(self) -> bool:
        return True


def record_code(record: Symbol, demand: Demand) -> str:
    """The value needs no note of `nulls`: JSON's shortcut takes no stated null in a field that is built."""
    assert isinstance(record.type, Record)
    entries = [
        f"{record.module.constant(name)}: {record.field(name).code(part)}"
        for name in record.type.fields
        if (part := demand.part(name))
    ]
    return "{" + ", ".join(entries) + "}"


class Mark:
    """A boundary between two values of the input. Its position is kept only if a splice needs it."""

    def __init__(self, module: Module, name: str | None = None) -> None:
        self._module = module
        self.name = name

    def code(self) -> str:
        if self.name is None:
            self.name = self._module.name("at")
        return self.name


# Some of an output's bytes: an expression for them, the bytes themselves, or a span of the input.
Part: TypeAlias = str | bytes | tuple[Mark, Mark]


def joined(module: Module, parts: Iterable[Part]) -> list[str]:
    """Return expressions for the parts, with neighbouring spans and neighbouring bytes made one."""
    merged: list[Part] = [b""]
    for part in parts:
        last = merged[-1]
        if isinstance(part, tuple) and isinstance(last, tuple) and last[1] is part[0]:
            merged[-1] = last[0], part[1]
        elif isinstance(part, bytes) and isinstance(last, bytes):
            merged[-1] = last + part
        else:
            merged.append(part)

    def code(part: Part) -> str:
        if isinstance(part, tuple):
            return f"data[{part[0].code()}:{part[1].code()}]"
        return part if isinstance(part, str) else module.constant(part)

    return [code(part) for part in merged if part]


def concatenation(parts: Sequence[str]) -> str:
    return " + ".join(parts) if 0 < len(parts) <= 2 else f"b''.join(({', '.join(parts)}))"


class Wire(Symbol):
    """A part of the input. With `lazy` off, all of it is built, as the general form does."""

    def __init__(
        self, module: Module, type_: Type, path: str, start: Mark, end: Mark, *, lazy: bool, cycles: Cycles
    ) -> None:
        super().__init__(module, type_)
        self.wire = self if lazy else None
        self.start, self.end = start, end
        self.path = path
        self._lazy = lazy
        self._name = module.name()
        self._demand = None if lazy else WHOLE
        self._fields: dict[str, Wire] = {}
        self._splits = isinstance(type_, Record) and (not path or not cycles.holds_itself(type_))
        self._cycles = cycles

    @property
    def has_own_fields(self) -> bool:
        return self._splits

    def code(self, demand: Demand) -> str:
        if self._splits:
            return record_code(self, demand)
        if self._lazy:
            self._demand = self._demand or Demand()
            self._demand.include(demand)
        return self._name

    def field(self, name: str) -> Symbol:
        if not (self._splits and isinstance(self.type, Record)):
            return super().field(name)
        if not self._fields:
            marks = [self.start, *(Mark(self.module) for _ in range(len(self.type.fields) - 1)), self.end]
            for member, start, end in zip(self.type.fields.values(), marks, marks[1:], strict=False):
                path = join_path(self.path, member.name)
                self._fields[member.name] = Wire(
                    self.module, member.type, path, start, end, lazy=self._lazy, cycles=self._cycles
                )
        return self._fields[name]

    def read(self, block: Block, reader: ReaderEmitter) -> None:
        if not self.path and isinstance(self.type, Record) and self.type.fields:
            # Split or not, the root must count alike towards the limit on nesting.
            self.field(next(iter(self.type.fields)))
        if not self._fields:
            value = reader.read(block, self.type, self._demand, self.path)
            if self._demand:
                block.line(f"{self._name} = {value}")
        for part in self._fields.values():
            if part.start.name and part.start is not self.start:
                block.line(f"{part.start.name} = p")
            part.read(block, reader)
