"""The typed tree that the checker builds and the emitter writes out.

Emitted code trusts these types, so a term's type must hold for every value that it can have.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import CodeType
from typing import Any, Literal, TypeAlias

from gateway.cel.demand import Flow
from gateway.cel.types import CelType


@dataclass(frozen=True, slots=True)
class Operation:
    """A Python expression over `{0}`, `{1}`, ..., where `{f}` is `helper` and `{t}` is a spare local.

    A template is always our own text: whatever a user wrote arrives as an argument.
    """

    template: str
    helper: object = None
    fails: bool = False
    flows: tuple[Flow, ...] = ()  # One for each argument; any beyond these is read whole.

    def as_function(self, arity: int) -> Callable[..., Any]:
        function: Callable[..., Any] = eval(_lambda(self.template, arity), {"helper": self.helper})
        return function


@cache
def _lambda(template: str, arity: int) -> CodeType:
    names = [f"a{position}" for position in range(arity)]
    body = template.format(*names, f="helper", t="spare")
    return compile(f"lambda {', '.join(names)}: ({body})", "<cel operation>", "eval")


@dataclass(frozen=True, slots=True)
class Constant:
    type: CelType
    value: Any
    text: str = ""  # As written, which for a double may say more than its value does.


@dataclass(frozen=True, slots=True)
class Variable:
    """A variable, and the fields selected from it through records that cannot be null."""

    type: CelType
    path: tuple[str, ...]


class Binding:
    """The identity of a name that a macro declares."""


@dataclass(frozen=True, slots=True)
class Local:
    type: CelType
    binding: Binding


@dataclass(frozen=True, slots=True)
class Field:
    type: CelType
    record: Term
    name: str


@dataclass(frozen=True, slots=True)
class Apply:
    type: CelType
    operation: Operation
    arguments: tuple[Term, ...]


@dataclass(frozen=True, slots=True)
class Logic:
    """`||` if `decisive` is true, else `&&`. A decisive operand outweighs an error in any other."""

    type: CelType
    decisive: bool
    operands: tuple[Term, ...]


@dataclass(frozen=True, slots=True)
class Choice:
    type: CelType
    condition: Term
    then: Term
    otherwise: Term


@dataclass(frozen=True, slots=True)
class Bind:
    type: CelType
    binding: Binding
    value: Term
    body: Term
    lazy: bool = False  # An error in the value counts only where the body uses it.


LoopKind: TypeAlias = Literal["all", "exists", "exists_one", "list", "map", "entries"]


@dataclass(frozen=True, slots=True)
class Loop:
    type: CelType
    kind: LoopKind
    over: Term
    bindings: tuple[Binding, ...]
    condition: Term | None
    body: Term


Term: TypeAlias = Constant | Variable | Local | Field | Apply | Logic | Choice | Bind | Loop
