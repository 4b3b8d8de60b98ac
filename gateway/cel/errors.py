"""What can go wrong with an expression: when it is checked, and when it runs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import wraps
from typing import NoReturn, ParamSpec, TypeVar

from gateway.schema.values import ValueFault

_P = ParamSpec("_P")
_R = TypeVar("_R")


@dataclass(frozen=True, slots=True, order=True)
class Problem:
    offset: int  # In characters from the start of the expression.
    code: str
    message: str
    fix: str


class CelError(Exception):
    """An expression was refused."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = tuple(sorted(set(problems)))

    def __str__(self) -> str:
        return "; ".join(f"{p.code} at {p.offset}: {p.message} ({p.fix})" for p in self.problems)


class Refusal(Exception):
    """A problem that the checker has yet to give an offset."""

    def __init__(self, code: str, message: str, fix: str) -> None:
        super().__init__(code, message, fix)
        self.code = code
        self.message = message
        self.fix = fix


def suggest(name: str, known: Iterable[str], what: str) -> str:
    """Word a fix for a name that is not among the known ones."""
    names = list(known)
    folded = {candidate.lower(): candidate for candidate in names}
    if close := get_close_matches(name.lower(), folded, n=1):
        return f"did you mean {folded[close[0]]!r}?"
    if not names:
        return f"there are no {what} here"
    return f"use one of the {what}: {', '.join(names[:12])}{', ...' if len(names) > 12 else ''}"


class EvaluationError(ValueFault):
    """An expression has no value for this record. The message is always fixed text."""

    def __init__(self, message: str) -> None:
        super().__init__("evaluation-error", message)
        self.args = (message,)


def fail(message: str) -> NoReturn:
    raise EvaluationError(message)


def failure(message: str) -> Callable[[], NoReturn]:
    """Return a function that lets a generated expression raise."""
    return lambda: fail(message)


def failing_as(message: str, *causes: type[Exception]) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Turn a library's exceptions, which may quote a value, into an EvaluationError."""

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        @wraps(function)
        def guarded(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            try:
                return function(*args, **kwargs)
            except causes:
                pass
            # Raised outside the handler: `from None` would still keep the cause in __context__.
            raise EvaluationError(message)

        return guarded

    return decorate
