"""Builds terms for `==`, `!=` and `in`, with Python's own operators wherever they mean the same."""

from contextlib import suppress
from typing import Final

from gateway.cel.access import check_key
from gateway.cel.errors import EvaluationError, Refusal, suggest
from gateway.cel.guards import is_null, mismatch, negated, not_null
from gateway.cel.runtime import containers, decimals
from gateway.cel.terms import Apply, Constant, Operation, Term
from gateway.cel.types import BOOL, DECIMAL, DOUBLE, DYN, CelType, comparable, non_null, parameter
from gateway.schema.types import Enum

_EXACT_NUMBERS: Final = frozenset({"int", "uint", "decimal"})
_PLAIN: Final = frozenset({"bool", "string", "bytes", "timestamp", "duration", "type"})
_IN: Final = Operation("{0} in {1}")


def adapt_literal(term: Term, other: CelType, *, comparing: bool) -> Term:
    """Give a number literal the type of the operand beside it, where that keeps its meaning."""
    if isinstance(term, Constant):
        if term.type.kind == "double" and other.kind == "decimal":
            with suppress(EvaluationError):
                return Constant(DECIMAL, decimals.to_decimal(term.text))
        if comparing and term.type.kind in ("int", "uint") and other.kind == "double":
            return Constant(DOUBLE, float(term.value))
    return term


def _python_agrees(left: CelType, right: CelType) -> bool:
    """Python takes True for 1, compares ints with doubles exactly, and finds a NaN in a list."""
    kinds = {left.kind, right.kind}
    if kinds in ({"list"}, {"map"}):
        return _python_agrees(parameter(left), parameter(right))
    if "dyn" in kinds:
        return bool(kinds & {"string", "bytes"})
    return kinds <= _EXACT_NUMBERS or (len(kinds) == 1 and kinds <= _PLAIN)


def _check_comparable(left: CelType, right: CelType) -> None:
    if not comparable(left, right):
        fix = "convert one side, as with string(x), int(x) or timestamp(x)"
        if "optional" in (left.kind, right.kind):
            fix = "take the value out of the optional with .orValue(...)"
        raise mismatch(f"{left} cannot be compared with {right}", fix)


def _check_symbol(type_: CelType, other: Term) -> None:
    enum = non_null(type_).schema
    if isinstance(enum, Enum) and isinstance(other, Constant) and other.value not in (None, *enum.symbols):
        message = f"enum {enum.name} has no symbol {other.value!r}"
        raise Refusal("unknown-symbol", message, suggest(str(other.value), enum.symbols, "symbols"))


def equals(left: Term, right: Term) -> Term:
    _check_comparable(left.type, right.type)
    for one, other in ((left, right), (right, left)):
        if isinstance(other, Constant) and other.value is None:
            return is_null(one)
        _check_symbol(one.type, other)
    left = adapt_literal(left, right.type, comparing=True)
    right = adapt_literal(right, left.type, comparing=True)
    kinds = {left.type.kind, right.type.kind}
    if kinds <= {"timestamp", "duration"} and not (left.type.nullable or right.type.nullable):
        operation = Operation("{0}.nanos == {1}.nanos")
    elif kinds == {"double"} or _python_agrees(left.type, right.type):
        operation = Operation("{0} == {1}")
    else:
        operation = Operation("{f}({0}, {1})", containers.equal, fails=True)
    return Apply(BOOL, operation, (left, right))


def differs(left: Term, right: Term) -> Term:
    return negated(equals(left, right))


def _written_items(container: Term) -> list[Constant] | None:
    """Return the items of a list that is written out as literals."""
    if isinstance(container, Apply) and container.operation.template.startswith("["):
        items = [item for item in container.arguments if isinstance(item, Constant)]
        if len(items) == len(container.arguments):
            return items
    return None


def is_in(item: Term, container: Term) -> Term:
    type_ = container.type
    if type_.kind == "map":
        check_key(item.type, type_)
        item = not_null(item)
        is_direct = item.type.kind == "string"
    elif type_.kind == "list":
        _check_comparable(item.type, parameter(type_))
        _check_symbol(parameter(type_), item)
        is_direct = _python_agrees(item.type, parameter(type_))
        if (written := _written_items(container)) is not None:
            for member in written:
                _check_symbol(item.type, member)
            if is_direct and item.type.kind not in ("dyn", "list", "map"):
                return Apply(BOOL, _IN, (item, Constant(DYN, frozenset(m.value for m in written))))
    elif type_.kind == "dyn":
        is_direct = False
    else:
        fixes = {"string": "look for a substring with a.contains(b)", "record": "test a field with has(a.b)"}
        raise mismatch(f"'in' needs a list or a map, not {type_}", fixes.get(type_.kind, "write x in [a, b]"))
    operation = _IN if is_direct else Operation("{f}({0}, {1})", containers.contains, fails=True)
    return Apply(BOOL, operation, (item, not_null(container)))
