"""The messages that are not records: times, decimals, wrappers and untyped JSON."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from gateway.schema.logical import MAX_DECIMAL_DIGITS, read_decimal, signed_bytes, to_wire
from gateway.schema.protobuf.builtin import BUILTIN
from gateway.schema.protobuf.structs import read_list, read_struct
from gateway.schema.types import Logical, Scalar, Type
from gateway.schema.values import Duration, Timestamp, ValueFault

TIMESTAMP = "google.protobuf.Timestamp"
DURATION = "google.protobuf.Duration"
DECIMAL = "confluent.type.Decimal"
STRUCT = "google.protobuf.Struct"
LIST = "google.protobuf.ListValue"
WRAPPER = "wrapper"

_BILLION = 10**9
_YEARS_1_TO_9999 = range(-62_135_596_800, 253_402_300_800)
# Of its seconds and its nanoseconds.
TIMESTAMP_RANGES = _YEARS_1_TO_9999, range(_BILLION)
_MAX_DURATION_SECONDS = 315_576_000_000
_MAX_UNSCALED = 10**MAX_DECIMAL_DIGITS


def meaning_of(message: Any) -> str | None:
    """Return one of the names above, or None for a message that is a record."""
    if message.file.name not in BUILTIN:
        return None
    if message.file.name == "google/protobuf/wrappers.proto":
        return WRAPPER
    return message.full_name if message.full_name in (TIMESTAMP, DURATION, DECIMAL, STRUCT, LIST) else None


def decimal_type(precision: str, scale: str) -> Scalar:
    """From the `params` of a field's `confluent.field_meta`, as Kafka Connect writes them."""
    stated = all(text.isascii() and text.isdigit() and len(text) < 5 for text in (precision, scale))
    if stated and max(int(scale), 1) <= int(precision) <= MAX_DECIMAL_DIGITS:
        return Scalar("bytes", Logical("decimal", int(precision), int(scale)))
    return Scalar("bytes", Logical("big-decimal", known_as="Decimal"))


# A reader takes, and a writer gives, the message in the form of `shadow.py`.


def reader(meaning: str, type_: Type) -> Callable[[Any], Any]:
    if not isinstance(type_, Scalar):
        return read_struct if meaning == STRUCT else read_list
    if meaning != DECIMAL:
        return _read_timestamp if meaning == TIMESTAMP else _read_duration
    check = to_wire(type_)

    def read(message: Any) -> Decimal:
        precision, scale = message.f2, message.f3
        if abs(scale) > MAX_DECIMAL_DIGITS:
            raise ValueFault("bad-decimal", f"the decimal's scale is over {MAX_DECIMAL_DIGITS:,}")
        limit = 10**precision if 0 < precision < MAX_DECIMAL_DIGITS else _MAX_UNSCALED
        value = read_decimal(message.f1 or b"\0", limit, scale)
        if check and type_.logical and type_.logical.precision:
            check(value)
        return value

    return read


def writer(meaning: str, type_: Scalar) -> Callable[[Any], dict[str, Any]]:
    """The function takes a value that has been fitted to `type_`."""
    if meaning != DECIMAL:
        return _write_timestamp if meaning == TIMESTAMP else _write_duration
    store, logical = to_wire(type_), type_.logical
    if store and logical and logical.precision:
        return lambda value: {"f1": store(value), "f2": logical.precision, "f3": logical.scale}
    return _write_decimal


def _bad_timestamp() -> ValueFault:
    return ValueFault("out-of-range", "the value is not a Timestamp in the years 1 to 9999")


def _bad_duration() -> ValueFault:
    return ValueFault("out-of-range", "the value is not a Duration within 10,000 years")


def timestamp_nanos(message: Any) -> int:
    seconds, nanos = message.f1, message.f2
    if seconds not in _YEARS_1_TO_9999 or not 0 <= nanos < _BILLION:
        raise _bad_timestamp()
    total: int = seconds * _BILLION + nanos
    return total


def _read_timestamp(message: Any) -> Timestamp:
    return Timestamp(timestamp_nanos(message))


def _write_timestamp(value: Timestamp) -> dict[str, Any]:
    seconds, nanos = divmod(value.nanos, _BILLION)
    if seconds not in _YEARS_1_TO_9999:
        raise _bad_timestamp()
    return {"f1": seconds, "f2": nanos}


def _read_duration(message: Any) -> Duration:
    seconds, nanos = message.f1, message.f2
    if abs(seconds) > _MAX_DURATION_SECONDS or abs(nanos) >= _BILLION or seconds * nanos < 0:
        raise _bad_duration()
    return Duration(seconds * _BILLION + nanos)


def _write_duration(value: Duration) -> dict[str, Any]:
    seconds, nanos = divmod(abs(value.nanos), _BILLION)
    if seconds > _MAX_DURATION_SECONDS:
        raise _bad_duration()
    sign = -1 if value.nanos < 0 else 1
    return {"f1": sign * seconds, "f2": sign * nanos}


def _write_decimal(value: Decimal) -> dict[str, Any]:
    sign, digits, exponent = value.as_tuple()
    return {"f1": signed_bytes(int(Decimal((sign, digits, 0)))), "f2": len(digits), "f3": -int(exponent)}
