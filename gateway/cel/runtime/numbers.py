"""Integers and doubles: arithmetic, conversions and the math extension."""

import math
import re
import struct
from collections.abc import Callable
from decimal import Decimal
from typing import Any, Final

from gateway.cel.errors import fail, failing_as
from gateway.cel.runtime.values import INT_MAX, INT_MIN, UINT_MAX, UInt

NUMBER_CLASSES: Final = frozenset({int, UInt, float, Decimal})
OVERFLOW: Final = "integer overflow"
NUMBER_TEXT: Final = re.compile(r"[+-]?(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")

_INTEGER_TEXT: Final = re.compile(r"([+-]?)(?=[0-9])0*+([0-9]{0,20})")
_NON_FINITE_TEXT: Final = re.compile(r"[+-]?inf(?:inity)?|nan", re.IGNORECASE | re.ASCII)
_SINGLE: Final = struct.Struct("<f")


def checked_int(value: int) -> int:
    return int(value) if INT_MIN <= value <= INT_MAX else fail(OVERFLOW)


def checked_uint(value: int) -> UInt:
    return UInt(value) if 0 <= value <= UINT_MAX else fail("unsigned integer overflow")


def quotient(left: int, right: int) -> int:
    """Divide, rounding toward zero where Python rounds down."""
    if not right:
        fail("division by zero")
    magnitude = abs(left) // abs(right)
    return magnitude if (left < 0) == (right < 0) else -magnitude


def divide_ints(left: int, right: int) -> int:
    return checked_int(quotient(left, right))


def remainder(left: int, right: int) -> int:
    return left - right * divide_ints(left, right)


def divide_uints(left: int, right: int) -> UInt:
    return UInt(quotient(left, right))


def uint_remainder(left: int, right: int) -> UInt:
    return UInt(left - right * quotient(left, right))


def divide_by_zero(left: float, zero: float) -> float:
    return left * math.copysign(math.inf, zero)


def widen(value: int) -> float:
    try:
        return float(value)
    except OverflowError:  # JSON puts no bound on an integer.
        return math.inf if value > 0 else -math.inf


def aligned(left: Any, right: Any) -> tuple[Any, Any]:
    """Convert two numbers so that Python compares them as CEL does."""
    if type(left) is type(right) or float not in (type(left), type(right)):
        return left, right
    if type(right) is not float:
        return aligned(right, left)[::-1]
    if type(left) is not Decimal:
        return widen(left), right
    # Ordering a Decimal against NaN would signal; any double gives the right answer.
    return (0.0, right) if math.isnan(right) else (left, Decimal(repr(right)))


def ordering(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    return lambda left, right: compare(*aligned(left, right))


def _parse_integer(text: str) -> int:
    match = _INTEGER_TEXT.fullmatch(text) or fail("the string is not a 64-bit integer")
    return int(match[1] + (match[2] or "0"))


def parse_int(text: str) -> int:
    return checked_int(_parse_integer(text))


def parse_uint(text: str) -> UInt:
    return checked_uint(_parse_integer(text))


def parse_double(text: str) -> float:
    if _NON_FINITE_TEXT.fullmatch(text):
        return float(text)
    return finite_double(text) if NUMBER_TEXT.fullmatch(text) else fail("the string is not a number")


def finite_double(value: str | Decimal) -> float:
    double = float(value)
    return double if math.isfinite(double) else fail("the number is too large for a double")


def double_to_int(value: float) -> int:
    return int(value) if INT_MIN < value <= INT_MAX else fail(OVERFLOW)


def decimal_to_int(value: Decimal) -> int:
    return int(value) if INT_MIN - 1 < value < INT_MAX + 1 else fail(OVERFLOW)


def truncate_to_uint(value: float | Decimal) -> UInt:
    return UInt(int(value)) if 0 <= value < UINT_MAX + 1 else fail("unsigned integer overflow")


def double_text(value: float) -> str:
    if math.isfinite(value):
        return repr(value).removesuffix(".0")
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


@failing_as("the number is too large for a float", OverflowError)
def nearest_single(value: float | int | Decimal) -> float:
    double = finite_double(value) if isinstance(value, Decimal) else float(value)
    if not isinstance(value, float) and (rounded := Decimal.from_float(double)) != value:
        # Rounding twice can land on a tie that the exact value is not on. An odd last bit is no tie.
        is_even = not struct.pack("<d", double)[0] & 1
        if is_even:
            double = math.nextafter(double, math.inf if value > rounded else -math.inf)
    single: float = _SINGLE.unpack(_SINGLE.pack(double))[0]
    return single


def shortest_single(value: float) -> float:
    """Return the number that a 32-bit float prints as: 19.99 for 19.989999771118164."""
    for digits in range(9):
        candidate = float(f"{value:.{digits}e}")
        if abs(candidate) < 3.4028235677973366e38 and _SINGLE.unpack(_SINGLE.pack(candidate))[0] == value:
            return candidate
    return value


def _round_half_away(value: float) -> int:
    whole = math.trunc(value)
    return whole + (1 if value > 0 else -1) if abs(value - whole) >= 0.5 else whole


def _keeping_double(to_whole: Callable[[float], int]) -> Callable[[float], float]:
    return lambda value: math.copysign(to_whole(value), value) if math.isfinite(value) else value


ROUNDINGS: Final = {
    "ceil": _keeping_double(math.ceil),
    "floor": _keeping_double(math.floor),
    "trunc": _keeping_double(math.trunc),
    "round": _keeping_double(_round_half_away),
}


def sign(value: Any) -> Any:
    return value if value != value else type(value)((value > 0) - (value < 0))


def square_root(value: float | int) -> float:
    return math.sqrt(widen(value) if isinstance(value, int) else value) if value >= 0 else math.nan


def _from_bits(bits: int, like: int) -> int:
    bits &= UINT_MAX
    return UInt(bits) if type(like) is UInt else bits - (bits >> 63 << 64)


def _shift_count(count: int) -> int:
    return min(count, 64) if count >= 0 else fail("the shift count is negative")


def shift_left(value: int, count: int) -> int:
    return _from_bits(value << _shift_count(count), value)


def shift_right(value: int, count: int) -> int:
    return _from_bits((value & UINT_MAX) >> _shift_count(count), value)


def extreme(beats: Callable[[Any, Any], bool]) -> Callable[[list[Any]], Any]:
    def choose(values: list[Any]) -> Any:
        best = values[0] if values else fail("an empty list has no greatest or least item")
        for value in values:
            if type(value) not in NUMBER_CLASSES or value != value:
                fail("only numbers other than NaN have a greatest or least")
            if beats(*aligned(value, best)):
                best = value
        return best

    return choose
