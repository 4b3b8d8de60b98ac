"""Logical types: between the number or bytes on the wire and the value that it means."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeAlias
from uuid import UUID

from gateway.schema.avro.binary import encode_bytes, encode_long, read_extent, read_int
from gateway.schema.rfc3339 import read_date, read_date_time, write_date, write_date_time
from gateway.schema.types import (
    DURATION_UNITS,
    NANOS_PER_DAY,
    TEXT_DATE,
    TEXT_TIMESTAMP,
    TIMESTAMP_UNITS,
    WIDE_DURATION,
    WIDE_TIMESTAMP,
    Fixed,
    Logical,
    Scalar,
    logical_name,
)
from gateway.schema.values import Duration, Timestamp, ValueFault

Convert: TypeAlias = Callable[[Any], Any]

MAX_DECIMAL_DIGITS = 1000
_MAX_UNSCALED = 10**MAX_DECIMAL_DIGITS
_is_uuid = re.compile(r"[0-9a-fA-F]{8}(?:-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}").fullmatch


def from_wire(type_: Scalar | Fixed) -> Convert | None:
    """Return the function that checks a stored value and gives its meaning, if the two differ."""
    name = logical_name(type_)
    if name == TEXT_TIMESTAMP:
        return read_date_time
    if name == TEXT_DATE:
        return read_date
    if name == WIDE_DURATION:
        return Duration
    if name in TIMESTAMP_UNITS:
        unit = TIMESTAMP_UNITS[name]
        return lambda count: Timestamp(count * unit)
    if name in DURATION_UNITS:
        unit = DURATION_UNITS[name]
        return lambda count: Duration(_time_of_day(count * unit))
    if name == "uuid":
        return _uuid_text if isinstance(type_, Scalar) else lambda stored: str(UUID(bytes=stored))
    if name == "big-decimal":
        return _read_big_decimal
    if type_.logical and name == "decimal":
        limit, scale = 10**type_.logical.precision, type_.logical.scale
        return lambda stored: read_decimal(stored, limit, scale)
    return None


def to_wire(type_: Scalar | Fixed) -> Convert | None:
    """Return the inverse of `from_wire`. It raises ValueFault rather than change a value."""
    name, logical = logical_name(type_), type_.logical
    if name == TEXT_TIMESTAMP:
        return write_date_time
    if name == TEXT_DATE:
        return write_date
    if name in (WIDE_TIMESTAMP, WIDE_DURATION):
        return lambda value: _count(value.nanos, 1, 69, name)
    if name in TIMESTAMP_UNITS:
        bits = 31 if name == "date" else 63
        return lambda value: _count(value.nanos, TIMESTAMP_UNITS[name], bits, name)
    if name in DURATION_UNITS:
        return lambda value: _count(_time_of_day(value.nanos), DURATION_UNITS[name], 63, name)
    if name == "uuid":
        return _uuid_text if isinstance(type_, Scalar) else lambda text: UUID(_uuid_text(text)).bytes
    if name == "big-decimal":
        return lambda value: _write_big_decimal(_finite(value))
    if logical and name == "decimal":
        size = type_.size if isinstance(type_, Fixed) else None
        return lambda value: signed_bytes(_unscaled(_finite(value), logical), size)
    return None


def needs_check(type_: Scalar | Fixed) -> bool:
    """Whether some stored values are not valid under the logical type."""
    name = logical_name(type_)
    return name in ("decimal", "big-decimal", *DURATION_UNITS) or (name == "uuid" and type(type_) is Scalar)


def safe_decimal_bytes(type_: Scalar | Fixed) -> int:
    """Return how many bytes a decimal can take and still be sure to fit its precision. Otherwise 0."""
    if not type_.logical or logical_name(type_) != "decimal":
        return 0
    return int(10**type_.logical.precision - 1).bit_length() // 8


def _count(nanos: int, unit: int, bits: int, name: str) -> int:
    count, remainder = divmod(nanos, unit)
    if remainder:
        raise ValueFault("inexact", f"the value is finer than a {name}")
    if not -(1 << bits) <= count < 1 << bits:
        raise ValueFault("out-of-range", f"the value does not fit in a {name}")
    return count


def _time_of_day(nanos: int) -> int:
    if not 0 <= nanos < NANOS_PER_DAY:
        raise ValueFault("out-of-range", "the time is not within a day")
    return nanos


def _uuid_text(text: str) -> str:
    if not _is_uuid(text):
        raise ValueFault("bad-uuid", "the text is not a UUID")
    return text


def _excess_precision() -> ValueFault:
    return ValueFault("excess-precision", "the decimal has more digits than its type allows")


def _finite(value: Decimal) -> Decimal:
    if not value.is_finite():
        raise ValueFault("out-of-range", "a decimal must be finite")
    return value


def read_decimal(stored: bytes, limit: int, scale: int) -> Decimal:
    if not stored:
        raise ValueFault("bad-decimal", "the decimal has no bytes")
    unscaled = int.from_bytes(stored, "big", signed=True)
    if not -limit < unscaled < limit:
        raise _excess_precision()
    # From text, because arithmetic would round to the thread's decimal context.
    return Decimal(f"{unscaled}E{-scale}")


def _unscaled(value: Decimal, logical: Logical) -> int:
    if not value:
        return 0
    if value.adjusted() >= logical.precision - logical.scale:
        raise _excess_precision()
    if value.adjusted() >= -logical.scale:
        numerator, denominator = value.as_integer_ratio()
        unscaled, remainder = divmod(numerator * 10**logical.scale, denominator)
        if not remainder:
            return int(unscaled)
    raise ValueFault("inexact", f"the decimal has more than {logical.scale} places")


def signed_bytes(number: int, size: int | None = None) -> bytes:
    return number.to_bytes(size or (number + (number < 0)).bit_length() // 8 + 1, "big", signed=True)


def _read_big_decimal(stored: bytes) -> Decimal:
    try:
        length_end, digits_end = read_extent(stored, 0)
        scale, end = read_int(stored, digits_end)
    except IndexError:
        scale = end = -1
    if end != len(stored) or abs(scale) > MAX_DECIMAL_DIGITS:
        raise ValueFault("bad-decimal", "the bytes are not a big-decimal within the limits")
    return read_decimal(stored[length_end + 1 : digits_end], _MAX_UNSCALED, scale)


def _write_big_decimal(value: Decimal) -> bytes:
    sign, digits, exponent = value.as_tuple()
    if len(digits) > MAX_DECIMAL_DIGITS or abs(int(exponent)) > MAX_DECIMAL_DIGITS:
        raise _excess_precision()
    return encode_bytes(signed_bytes(int(Decimal((sign, digits, 0))))) + encode_long(-int(exponent))
