"""Builds terms for optionals.

`message.?a.b.orValue(0)` never makes an OptionalValue: an optional that is made and taken apart in
one chain becomes tests for null.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

from gateway.cel import demand
from gateway.cel.errors import failure
from gateway.cel.guards import is_null, mismatch, negated, require
from gateway.cel.library import PRESENT
from gateway.cel.runtime.containers import NO_VALUE
from gateway.cel.runtime.values import ABSENT, present_unless_null
from gateway.cel.terms import Apply, Bind, Binding, Choice, Constant, Local, Operation, Term
from gateway.cel.types import (
    BOOL,
    DYN,
    NULL,
    VACANT,
    CelType,
    join,
    non_null,
    nullable,
    optional_of,
    parameter,
)

_UNLESS_NULL: Final = Operation("{f}({0})", present_unless_null, flows=(demand.same,))
_IS_PRESENT: Final = Operation("{0}.present", flows=(demand.shape,))
_CONTENT: Final = Operation("{0}.value", flows=(demand.same,))
_NO_VALUE: Final = Apply(VACANT, Operation("{f}()", failure(NO_VALUE), fails=True), ())


def present(term: Term) -> Term:
    return Apply(optional_of(term.type), PRESENT, (term,))


def unless_null(term: Term) -> Term:
    return Apply(optional_of(non_null(term.type)), _UNLESS_NULL, (term,))


def as_optional(term: Term) -> Term:
    return require(term, optional_of(DYN), "this value", "make one with a.?b, a[?b] or optional.of(a)")


def _nullable_source(term: Term) -> Term | None:
    """Return a term that is null exactly where the optional `term` is empty, and else is its value."""
    if not isinstance(term, Apply):
        return None
    if term.operation is _UNLESS_NULL or (
        term.operation is PRESENT and not term.arguments[0].type.may_be_null
    ):
        return term.arguments[0]
    return None


@dataclass(frozen=True, slots=True)
class Opened:
    """An optional, evaluated once. `has_value` and `content` are valid only inside `choose`."""

    binding: Binding
    subject: Term
    has_value: Term
    content: Term

    def choose(self, type_: CelType, then: Term, otherwise: Term) -> Term:
        return Bind(type_, self.binding, self.subject, Choice(type_, self.has_value, then, otherwise))

    def flat_map(self, result: Term) -> Term:
        if source := _nullable_source(result):
            return unless_null(self.choose(nullable(source.type), source, Constant(NULL, None)))
        return self.choose(result.type, result, Constant(result.type, ABSENT))


def open_optional(term: Term) -> Opened:
    term, binding = as_optional(term), Binding()
    inner = parameter(term.type)
    if source := _nullable_source(term):
        return Opened(binding, source, negated(is_null(Local(source.type, binding))), Local(inner, binding))
    local = (Local(term.type, binding),)
    return Opened(binding, term, Apply(BOOL, _IS_PRESENT, local), Apply(inner, _CONTENT, local))


def has_value(term: Term) -> Term:
    source = _nullable_source(term)
    return negated(is_null(source)) if source else Apply(BOOL, _IS_PRESENT, (as_optional(term),))


def _value(term: Term) -> Term:
    opened = open_optional(term)
    return opened.choose(opened.content.type, opened.content, _NO_VALUE)


def _either(opened: Opened, kept: Term, fallback: Term) -> Term:
    type_ = join(kept.type, fallback.type)
    if type_ is None:
        raise mismatch(f"the fallback is {fallback.type}, not {kept.type}", f"give a {kept.type} fallback")
    return opened.choose(type_, kept, fallback)


def _or_value(term: Term, fallback: Term) -> Term:
    opened = open_optional(term)
    return _either(opened, opened.content, fallback)


def _or(term: Term, fallback: Term) -> Term:
    opened = open_optional(term)
    return _either(opened, present(opened.content), as_optional(fallback))


METHODS: Final[dict[tuple[str, int], Callable[..., Term]]] = {
    (".hasValue", 1): has_value,
    (".value", 1): _value,
    (".orValue", 2): _or_value,
    (".or", 2): _or,
}
