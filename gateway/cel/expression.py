"""A checked expression, and the ways to turn it into Python."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from gateway.cel import guards
from gateway.cel.access import plain_path
from gateway.cel.checker import Checker
from gateway.cel.demand import Read
from gateway.cel.emitter import Emitter, Resolve
from gateway.cel.errors import CelError
from gateway.cel.parser import parse, too_deep
from gateway.cel.reads import find_reads
from gateway.cel.terms import Term
from gateway.cel.types import CelType
from gateway.codegen import Block, Module


@dataclass(frozen=True, slots=True, eq=False)
class Expression:
    source: str
    type: CelType
    path: tuple[str, ...] | None  # Set if it is only a variable and selections of record fields.
    reads: frozenset[Read]
    term: Term = field(repr=False)


def check(
    source: str,
    variables: Mapping[str, CelType],
    *,
    condition: bool = False,
    typed: bool = True,
    container: str = "",
) -> Expression:
    """Parse and type-check `source`, or raise CelError with every problem.

    With `condition`, the result is always a bool: a null, or a dyn of another kind, is an evaluation error.
    `typed=False` is CEL's unchecked mode: only syntax is refused, and other problems become
    evaluation errors. `container` is the namespace in which variables are looked up first.
    """
    checker = Checker(variables, typed=typed, container=container)
    term = checker.visit(parse(source), {}, guards.condition if condition else None)
    if checker.problems:
        raise CelError(*checker.problems)
    if not Emitter(Module(), lambda _: "variable[0]").emit(term).fits_python():
        raise too_deep(0)
    return Expression(source, term.type, plain_path(term), find_reads(term), term)


def emit(expression: Expression, block: Block, resolve: Resolve) -> str:
    """Write statements to `block`, and return a Python expression to evaluate once, right after them.

    Both can raise EvaluationError. `resolve` gives a side-effect-free Python expression for a
    variable followed by fields of records that cannot be null.
    """
    code = Emitter(block.module, resolve).emit(expression.term)
    for line in code.lines:
        block.line(line)
    return code.expression


def compile_expression(expression: Expression) -> Callable[[Mapping[str, object]], object]:
    """Return a function from the variables' values to the expression's."""
    module = Module()
    body = module.function("evaluate", "variables")

    def resolve(path: tuple[str, ...]) -> str:
        return "variables" + "".join(f"[{module.constant(step)}]" for step in path)

    body.line(f"return {emit(expression, body, resolve)}")
    return module.build("evaluate")
