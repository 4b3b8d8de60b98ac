"""Exact decimal arithmetic. Every operation names its context, so the thread's own never matters."""

import decimal
from collections.abc import Callable
from decimal import Context, Decimal, DecimalException
from typing import Final

from gateway.cel.errors import fail, failing_as
from gateway.cel.runtime.numbers import NUMBER_TEXT

MAX_DIGITS: Final = 1000
ROUNDING_MODES: Final = {
    "half_up": decimal.ROUND_HALF_UP,
    "half_even": decimal.ROUND_HALF_EVEN,
    "half_down": decimal.ROUND_HALF_DOWN,
    "up": decimal.ROUND_UP,
    "down": decimal.ROUND_DOWN,
    "floor": decimal.ROUND_FLOOR,
    "ceiling": decimal.ROUND_CEILING,
}


def _context(digits: int, rounding: str, *traps: type[DecimalException]) -> Context:
    always = [decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow]
    return Context(digits, rounding, -MAX_DIGITS, MAX_DIGITS, 1, 0, [], [*always, *traps])


_EXACT: Final = _context(MAX_DIGITS, decimal.ROUND_HALF_EVEN, decimal.Inexact)
_ROUNDING: Final = _context(MAX_DIGITS, decimal.ROUND_HALF_EVEN)
# ROUND_05UP with spare digits leaves a result that a second rounding cannot get wrong.
_INTERMEDIATE: Final = _context(MAX_DIGITS + 2, decimal.ROUND_05UP)
_bounded: Final = failing_as(f"the decimal needs more than {MAX_DIGITS} digits", DecimalException)


def _exactly(operation: Callable[..., Decimal]) -> Callable[..., Decimal]:
    # `plus` turns -0 into 0.
    return _bounded(lambda *operands: _EXACT.plus(operation(*operands)))


add: Final = _exactly(_EXACT.add)
subtract: Final = _exactly(_EXACT.subtract)
multiply: Final = _exactly(_EXACT.multiply)
negate: Final = _exactly(_EXACT.minus)
absolute: Final = _exactly(_EXACT.abs)
_create: Final = _exactly(_EXACT.create_decimal)


def to_decimal(value: Decimal | int | float | str) -> Decimal:
    if isinstance(value, float):
        value = repr(value).removesuffix(".0")
    if isinstance(value, str) and not NUMBER_TEXT.fullmatch(value):
        fail("the value is not a finite decimal number")
    return _create(value)


def text(value: Decimal) -> str:
    return format(_create(value), "f")


def _divisor(value: Decimal | int) -> Decimal | int:
    return value or fail("division by zero")


@failing_as("the decimal quotient is not exact; use divide(divisor, scale, mode)", DecimalException)
def divide(left: Decimal | int, right: Decimal | int) -> Decimal:
    return _EXACT.plus(_EXACT.divide(left, _divisor(right)))


def quantum(scale: int) -> Decimal:
    if not 0 <= scale <= MAX_DIGITS:
        fail(f"a decimal's scale must be from 0 to {MAX_DIGITS}")
    return Decimal((0, (1,), -scale))


@_bounded
def _quantize(value: Decimal, scale: int, mode: str) -> Decimal:
    rounding = ROUNDING_MODES.get(mode) or fail("the rounding mode is unknown")
    return _EXACT.plus(value.quantize(quantum(scale), rounding, _ROUNDING))


def rounded(value: Decimal | int | float | str, scale: int, mode: str) -> Decimal:
    return _quantize(to_decimal(value), scale, mode)


def rescaled(value: Decimal | int | float | str, scale: int) -> Decimal:
    exact = to_decimal(value)
    result = _quantize(exact, scale, "down")
    return result if result == exact else fail("the decimal does not fit the scale without rounding")


@_bounded
def divide_rounded(left: Decimal, right: Decimal | int, scale: int, mode: str) -> Decimal:
    return _quantize(_INTERMEDIATE.divide(left, _divisor(right)), scale, mode)


def scientific(value: Decimal, precision: int) -> str:
    digits = _context(precision + 1, decimal.ROUND_HALF_EVEN)
    mantissa, _, exponent = format(_bounded(digits.plus)(value), f".{precision}e").partition("e")
    return f"{mantissa}e{int(exponent) if value else 0:+03d}"
