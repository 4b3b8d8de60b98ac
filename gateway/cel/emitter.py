"""Writes a typed tree as Python statements and one final expression."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import dataclass
from typing import Any, Final, NoReturn

from gateway.cel.errors import EvaluationError, fail
from gateway.cel.runtime import containers
from gateway.cel.terms import (
    Apply,
    Bind,
    Binding,
    Choice,
    Constant,
    Field,
    Local,
    Logic,
    Loop,
    Operation,
    Term,
    Variable,
)
from gateway.cel.types import parameter
from gateway.codegen import Module

Resolve = Callable[[tuple[str, ...]], str]

_UNKNOWN: Final = object()
_INDENT: Final = "    "
# CPython allows 200 nested parentheses, 100 indents and 20 nested loops and `try`s. The rest of
# each allowance is left to the code around ours.
_MAX_EXPRESSION_LENGTH: Final = 240
_MAX_INDENTS: Final = 80
_MAX_BLOCKS: Final = 11
# Folding must not let a short expression build a huge value while it is being checked.
_MAX_FOLDED_SIZE: Final = 1024


@dataclass(frozen=True, slots=True)
class Code:
    """Run `lines`, then evaluate `expression`, which needs no parentheses around it."""

    expression: str
    lines: tuple[str, ...] = ()
    fails: bool = False
    value: Any = _UNKNOWN

    @property
    def is_constant(self) -> bool:
        return self.value is not _UNKNOWN

    def into(self, name: str) -> list[str]:
        return [*self.lines, f"{name} = {self.expression}"]

    def fits_python(self) -> bool:
        headers: list[str] = []
        for line in self.lines:
            text = line.lstrip()
            headers[(len(line) - len(text)) // len(_INDENT) :] = [text]
            blocks = sum(header.startswith(("for ", "try:")) for header in headers)
            if len(headers) > _MAX_INDENTS or blocks > _MAX_BLOCKS:
                return False
        return True


def _nest(header: str, body: Iterable[str]) -> list[str]:
    return [header, *(_INDENT + line for line in body)]


def _raise(error: EvaluationError) -> NoReturn:
    raise error


class Emitter:
    def __init__(self, module: Module, resolve: Resolve) -> None:
        self._module = module
        self._resolve = resolve
        self._locals: dict[Binding, Code] = {}

    def emit(self, term: Term) -> Code:
        match term:
            case Constant():
                code = self._constant(term.value)
            case Variable():
                text = self._resolve(term.path)
                code = Code(text if text.isidentifier() else f"({text})")
            case Local():
                code = self._locals[term.binding]
            case Field():
                record = self.emit(term.record)
                name = self._module.constant(term.name)
                code = Code(f"{record.expression}[{name}]", record.lines, record.fails)
            case Apply():
                code = self._apply(term.operation, [self.emit(argument) for argument in term.arguments])
            case Logic():
                code = self._logic(term)
            case Choice():
                code = self._choice(term)
            case Bind():
                code = self._bind(term)
            case Loop():
                code = self._loop(term)
        return self._named(code) if len(code.expression) > _MAX_EXPRESSION_LENGTH else code

    def _constant(self, value: object) -> Code:
        if value is None or type(value) is bool:
            return Code(repr(value), value=value)
        if type(value) is int or (type(value) is float and math.isfinite(value)):
            return Code(f"({value!r})", value=value)
        return Code(self._module.constant(value), value=value)

    def _named(self, code: Code) -> Code:
        """Make the expression free to repeat or to skip."""
        if code.is_constant or code.expression.isidentifier():
            return code
        name = self._module.name()
        return Code(name, tuple(code.into(name)), code.fails)

    def _catching(self, lines: Iterable[str], error: str) -> list[str]:
        caught = self._module.name("caught")
        handler = f"except {self._module.constant(EvaluationError)} as {caught}:"
        return [*_nest("try:", lines), *_nest(handler, [f"{error} = {caught}"])]

    def _apply(self, operation: Operation, arguments: Sequence[Code]) -> Code:
        if folded := self._fold(operation, arguments):
            return folded
        template = operation.template
        may_skip = " if " in template
        arguments = [
            self._named(code) if may_skip or template.count(f"{{{position}}}") != 1 else code
            for position, code in enumerate(arguments)
        ]
        expression = template.format(
            *(code.expression for code in arguments),
            f=self._module.constant(operation.helper) if "{f}" in template else "",
            t=self._module.name() if "{t}" in template else "",
        )
        lines = tuple(line for code in arguments for line in code.lines)
        return Code(f"({expression})", lines, operation.fails or any(code.fails for code in arguments))

    def _fold(self, operation: Operation, arguments: Sequence[Code]) -> Code | None:
        values = [code.value for code in arguments]
        if any(v is _UNKNOWN or (isinstance(v, Sized) and len(v) > _MAX_FOLDED_SIZE) for v in values):
            return None
        try:
            return self._constant(operation.as_function(len(values))(*values))
        except EvaluationError as error:
            constant = self._module.constant
            return Code(f"{constant(fail)}({constant(error.message)})", fails=True)

    def _logic(self, term: Logic) -> Code:
        operands: list[Code] = []
        for code in map(self.emit, term.operands):
            if code.value is term.decisive:
                return code
            if not code.is_constant:
                operands.append(code)
        if len(operands) < 2:
            return operands[0] if operands else self._constant(not term.decisive)
        fails = any(code.fails for code in operands)
        absorbs = any(code.fails for code in operands[:-1])
        if not absorbs and not any(code.lines for code in operands[1:]):
            joined = (" or " if term.decisive else " and ").join(code.expression for code in operands)
            return Code(f"({joined})", operands[0].lines, fails)
        result, error = self._module.name(), self._module.name("error")
        undecided = f"not {result}" if term.decisive else result
        lines = [f"{result} = {not term.decisive}", f"{error} = None"] if absorbs else []
        for position, code in enumerate(operands):
            step = code.into(result)
            if code.fails and position < len(operands) - 1:
                step = self._catching(step, error)
            lines += _nest(f"if {undecided}:", step) if position else step
        if absorbs:
            lines += _nest(f"if {error} is not None and {undecided}:", [f"raise {error}"])
        return Code(result, tuple(lines), fails)

    def _choice(self, term: Choice) -> Code:
        condition = self.emit(term.condition)
        if condition.is_constant:
            return self.emit(term.then if condition.value else term.otherwise)
        then, otherwise = self.emit(term.then), self.emit(term.otherwise)
        fails = condition.fails or then.fails or otherwise.fails
        if not then.lines and not otherwise.lines:
            expression = f"({then.expression} if {condition.expression} else {otherwise.expression})"
            return Code(expression, condition.lines, fails)
        result = self._module.name()
        taken = _nest(f"if {condition.expression}:", then.into(result))
        return Code(result, (*condition.lines, *taken, *_nest("else:", otherwise.into(result))), fails)

    def _bind(self, term: Bind) -> Code:
        value = self.emit(term.value)
        # Lists built from bound lists can double at each step, so only flat constants fold onward.
        is_flat = not any(inner.params or inner.kind == "dyn" for inner in term.value.type.params)
        if value.is_constant and is_flat and term.value.type.kind != "dyn":
            self._locals[term.binding] = value
            return self.emit(term.body)
        name = self._module.name()
        lines, use = value.into(name), Code(name)
        if term.lazy and value.fails:
            error = self._module.name("error")
            lines = [f"{error} = None", *self._catching(lines, error)]
            use = Code(
                f"({name} if {error} is None else {self._module.constant(_raise)}({error}))", fails=True
            )
        self._locals[term.binding] = use
        body = self.emit(term.body)
        if body.is_constant:
            # A literal that cannot be folded would draw CPython's warnings about `1 is None`.
            body = self._named(Code(f"({body.expression})"))
        return Code(body.expression, (*lines, *body.lines), body.fails or (value.fails and not term.lazy))

    def _loop(self, term: Loop) -> Code:
        over = self.emit(term.over)
        names = [self._module.name("item") for _ in term.bindings]
        self._locals.update(zip(term.bindings, map(Code, names), strict=True))
        source, has_plain_keys = self._iteration(term, over.expression)
        header = f"for {', '.join(names)} in {source}:"
        body, result = self.emit(term.body), self._module.name()
        fails = over.fails or body.fails or term.over.type.kind == "dyn"
        if term.kind in ("all", "exists"):
            return Code(
                result, (*over.lines, *self._search(term.kind == "exists", header, body, result)), fails
            )
        constant = self._module.constant
        start, final = "{}", result
        if term.kind == "exists_one":
            start, final, step = "0", f"({result} == 1)", f"{result} += {body.expression}"
        elif term.kind == "list":
            start, step = "[]", f"{result}.append({body.expression})"
        elif term.kind == "entries":
            entries = f"{constant(containers.pairs)}({body.expression})"
            fails, step = True, f"{constant(containers.add_entries)}({result}, {entries})"
        elif has_plain_keys:
            step = f"{result}[{names[0]}] = {body.expression}"
        else:
            step = f"{constant(containers.add_entries)}({result}, [({names[0]}, {body.expression})])"
        steps = [*body.lines, step]
        if term.condition:
            condition = self.emit(term.condition)
            steps = [*condition.lines, *_nest(f"if {condition.expression}:", steps)]
            fails = fails or condition.fails
        return Code(final, (*over.lines, f"{result} = {start}", *_nest(header, steps)), fails)

    def _iteration(self, term: Loop, container: str) -> tuple[str, bool]:
        """Return what to loop over, and whether the first variable can be a dict key as it is."""
        type_, is_paired = term.over.type, len(term.bindings) == 2
        if type_.kind == "list":
            return f"enumerate({container})" if is_paired else container, True
        if parameter(type_, 0).kind in ("string", "int", "uint"):
            return f"{container}.items()" if is_paired else container, True
        return (
            f"{self._module.constant(containers.pairs if is_paired else containers.members)}({container})",
            False,
        )

    def _search(self, decisive: bool, header: str, body: Code, result: str) -> list[str]:
        test = f"if {'' if decisive else 'not '}{body.expression}:"
        step = [*body.lines, *_nest(test, [f"{result} = {decisive}", "break"])]
        if not body.fails:
            return [f"{result} = {not decisive}", *_nest(header, step)]
        error = self._module.name("error")
        return [
            f"{result} = {not decisive}",
            f"{error} = None",
            *_nest(header, self._catching(step, error)),
            *_nest("else:", _nest(f"if {error} is not None:", [f"raise {error}"])),
        ]
