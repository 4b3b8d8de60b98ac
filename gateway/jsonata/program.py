"""Checks an expression, and runs it on the library with guards against rounding and runaway work."""

import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gateway.contract.diagnostics import suggest
from gateway.jsonata.functions import BUILT_IN, UNREPEATABLE
from gateway.jsonata.syntax import JsonataError, Node, parse
from gateway.schema.values import ValueFault

# From here on, a double cannot tell neighbouring whole numbers apart.
INEXACT_FROM = 2**53

_LIMITS = {"timeout": 5000, "max_stack_depth": 200, "max_sequence_length": 1_000_000}
_MAX_LENGTH = 10_000_000
_RESERVED = "gateway_"
# Each guard passes its argument on, unless the condition holds. Then the record gets the rule and message.
_GUARDS = {
    "exact": (
        f"$type($x) = 'number' and $abs($x) >= {INEXACT_FROM}",
        ("inexact", "JSONata would round a result of 2^53 or more"),
    ),
    "short": (
        f"($type($x) = 'string' ? $length($x) : $count($x)) > {_MAX_LENGTH}",
        ("evaluation-limit", f"a text or list grew past {_MAX_LENGTH:,}"),
    ),
    "narrow": (
        f"$type($x) = 'number' and $abs($x) > {_MAX_LENGTH}",
        ("evaluation-limit", f"$pad was given a width over {_MAX_LENGTH:,}"),
    ),
    "zoned": (
        "$type($x) = 'string' and $contains($x, /:/) and $not($contains($x, /([Zz]|[-+][0-9:]{2,5})$/))",
        ("time-zone", "$toMillis needs a time zone, such as Z or +09:00"),
    ),
}
_CAN_ROUND = frozenset(["+", "-", "*", "/", "$number", "$sum", "$average", "$power", "$parseInteger"])
# In a function, these can double a value at each step, and fill memory before the time limit is reached.
_CAN_GROW = frozenset(["&", "$join", "$replace", "$append", "$string"])
_LIMIT_CODES = ("D1011", "D1012", "D2014", "D2015", "U1001")
_ERROR_CODE = re.compile(r"[DSTU][0-9]{4}(?=:)")

# The library's objects may only be used, and freed, by the thread that made them.
_compiled = threading.local()


@dataclass(frozen=True, slots=True)
class Program:
    tree: Node
    guarded_source: str

    def evaluate(self, data: Any) -> Any:
        """Raises ValueFault. The library's messages quote values, so only their codes are kept."""
        by_source = vars(_compiled)
        if self.guarded_source not in by_source:
            by_source[self.guarded_source] = _compile(self.guarded_source)
        try:
            return by_source[self.guarded_source].evaluate(data)
        except (ValueError, TypeError, OverflowError) as error:
            fault = _fault(str(error))
        except BaseException as error:
            # A Rust panic has no class that can be imported. The same record would cause it for ever.
            if type(error).__name__ != "PanicException":
                raise
            fault = _fault("")
        raise fault


def _compile(source: str) -> Any:
    import jsonatapy

    return jsonatapy.compile(source, **_LIMITS)


def _fault(text: str) -> ValueFault:
    if guard := _GUARDS.get(text.removeprefix(f"D3137: {_RESERVED}")):
        return ValueFault(*guard[1])
    code = found[0] if (found := _ERROR_CODE.match(text)) else ""
    if code in _LIMIT_CODES:
        return ValueFault("evaluation-limit", f"JSONata passed its limit on time, depth or length ({code})")
    return ValueFault("evaluation-error", "JSONata failed" + (f" with error {code}" if code else ""))


def check(source: str) -> Program:
    """Raises JsonataError."""
    try:
        tree = parse(source)
        _compile(source)
    except ValueError as error:
        raise JsonataError("jsonata-syntax", str(error), "correct the JSONata") from None
    _check_names(tree)
    edits = [
        edit
        for node, guard in _guarded(tree, looping=False)
        for edit in ((node.start, 1, -node.end, f"${_RESERVED}{guard}("), (node.end, 0, 0, ")"))
    ]
    if not edits:
        return Program(tree, source)
    pieces, done = [], 0
    for at, _, _, text in sorted(edits):
        pieces += [source[done:at], text]
        done = at
    guarded = "".join(pieces) + source[done:]
    definitions = [
        f"${_RESERVED}{name} := function($x) {{ {condition} ? $error('{_RESERVED}{name}') : $x }}; "
        for name, (condition, _) in _GUARDS.items()
        if f"${_RESERVED}{name}(" in guarded
    ]
    # The inner block keeps the expression's own variables from the guards.
    return Program(tree, f"({''.join(definitions)}({guarded}))")


def _check_names(tree: Node) -> None:
    nodes = list(tree.walk())
    bound = {node.parts[0].value for node in nodes if node.kind == ":="}
    bound |= {node.parts[1].value for node in nodes if node.kind in ("@", "#")}
    bound |= {name for node in nodes if node.kind == "function" for name in node.value}
    called = {node.parts[0] for node in nodes if node.kind == "call"}
    for node in nodes:
        name, at = node.value, node.start
        if node.kind == "literal" and type(name) is int and name >= INEXACT_FROM:
            raise JsonataError("inexact", "JSONata would round this number", "map the field with CEL", at)
        if node.kind != "variable" or name in ("", "$"):
            continue
        if name in UNREPEATABLE:
            message = f"${name} can give a backfill another result than the live run"
            raise JsonataError("unrepeatable", message, "compute the value from the record", at)
        if name.startswith(_RESERVED) or name not in BUILT_IN | bound:
            fix = suggest(f"${name}", [f"${each}" for each in BUILT_IN], "define it with :=")
            raise JsonataError("unknown-name", f"${name} is not defined, or is reserved", fix, at)
        if name in ("pad", "toMillis") and node not in called:
            raise JsonataError("unsupported", f"${name} can only be called", f"write ${name}(...)", at)


def _operation(node: Node) -> str:
    """Return a node's operator, or the function that it calls."""
    callee = {"call": node.parts[:1], "~>": node.parts[1:]}.get(node.kind)
    if not callee:
        return node.kind
    return f"${callee[0].value}" if callee[0].kind == "variable" else _operation(callee[0])


def _guarded(node: Node, *, looping: bool, piped: bool = False) -> Iterator[tuple[Node, str]]:
    """Yield each node that needs a guard. A `piped` call is not complete: `~>` gives it an argument."""
    operation = _operation(node)
    if not piped and operation in _CAN_ROUND:
        yield node, "exact"
    elif not piped and looping and operation in _CAN_GROW:
        yield node, "short"
    elif node.kind == "call" and operation == "$pad":
        yield from ((argument, "narrow") for argument in node.parts[1:] if argument.kind != "placeholder")
    elif node.kind == "call" and operation == "$toMillis":
        _check_time_arguments(node, piped=piped)
        yield from [(node.parts[1], "zoned")] if len(node.parts) == 2 else []
    for index, part in enumerate(node.parts):
        inner_loop = looping or node.kind == "function"
        yield from _guarded(part, looping=inner_loop, piped=node.kind == "~>" and index == 1)


def _check_time_arguments(call: Node, *, piped: bool) -> None:
    if piped or len(call.parts) == 1:
        message, fix = "$toMillis needs its text as an argument", "write $toMillis(text)"
        raise JsonataError("unsupported", message, fix, call.start)
    for node in call.parts[2:3]:
        picture = str(node.value) if node.kind == "literal" else ""
        if "[Y" not in picture or (re.search(r"\[[Hh]", picture) and not re.search(r"\[[Zz]", picture)):
            message = "$toMillis would take a missing year from the clock, and guess a missing zone"
            fix = "write the picture in place, with [Y], and with [Z] if it has a time of day"
            raise JsonataError("unrepeatable", message, fix, node.start)
