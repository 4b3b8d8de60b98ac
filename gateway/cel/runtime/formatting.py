"""`string(x)` and `'...'.format([...])`."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, Final

from gateway.cel.errors import fail, failing_as
from gateway.cel.runtime import decimals, numbers, strings, times
from gateway.cel.runtime.containers import pairs
from gateway.cel.runtime.values import KINDS, TypeValue, UInt

TEXT_OF: Final[dict[str, Callable[[Any], str]]] = {
    "bool": lambda value: "true" if value else "false",
    "int": str,
    "uint": str,
    "double": numbers.double_text,
    "decimal": decimals.text,
    "string": str,
    "bytes": strings.decode,
    "timestamp": times.timestamp_text,
    "duration": times.duration_text,
}
_CLAUSE: Final = re.compile(r"%(?:%|(?:\.([0-9]{1,3}))?([sdfeboxX])|)")
_MISFIT: Final = "a format clause does not fit the type of its argument"


def _show(value: Any) -> str:
    match value:
        case None:
            return "null"
        case TypeValue(name):
            return name
        case list():
            return f"[{', '.join(map(_show, value))}]"
        case dict():
            entries = sorted((_show(key), _show(member)) for key, member in pairs(value))
            return "{" + ", ".join(f"{key}: {member}" for key, member in entries) + "}"
    return (TEXT_OF.get(KINDS[type(value)]) or fail(_MISFIT))(value)


def _convert(value: Any, verb: str, precision: int) -> str:
    class_ = type(value)
    if verb == "s" or (verb == "d" and class_ in numbers.NUMBER_CLASSES):
        return _show(value)
    if verb in "fe" and class_ is float:
        return format(value, f".{precision}{verb}") if math.isfinite(value) else _show(value)
    if verb == "f" and class_ in (int, UInt, Decimal):
        return decimals.text(decimals.rounded(value, precision, "half_even"))
    if verb == "e" and class_ in (int, UInt, Decimal):
        return decimals.scientific(decimals.to_decimal(value), precision)
    if (verb in "boxX" and class_ in (int, UInt)) or (verb == "b" and class_ is bool):
        return format(int(value), verb)
    if verb in "xX" and class_ in (str, bytes):
        digits: str = (strings.encode(value) if class_ is str else value).hex()
        return digits.upper() if verb == "X" else digits
    return fail(_MISFIT)


def count_clauses(template: str) -> int:
    clauses = [match for match in _CLAUSE.finditer(template) if match[0] != "%%"]
    if not all(match[2] for match in clauses):
        fail("a format clause is not one of %s %d %f %e %b %o %x %X %%")
    return len(clauses)


@failing_as("the value is nested too deeply to format", RecursionError)
def format_text(template: str, arguments: list[Any]) -> str:
    if count_clauses(template) > len(arguments):
        fail("the format has more clauses than arguments")
    remaining = iter(arguments)
    return _CLAUSE.sub(
        lambda match: _convert(next(remaining), match[2], int(match[1] or 6)) if match[2] else "%", template
    )
