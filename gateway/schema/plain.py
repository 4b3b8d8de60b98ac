"""Values as JSON spells them: bare unions, decimals as strings, bytes as base64, times as stored."""

import math
import re
from base64 import b64encode
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from gateway.schema.logical import to_wire
from gateway.schema.rfc3339 import write_date_time
from gateway.schema.types import (
    DURATION_UNITS,
    JSON,
    WIDE_DURATION,
    WIDE_TIMESTAMP,
    Array,
    Fixed,
    Map,
    Record,
    Scalar,
    Type,
    Union,
    logical_name,
)
from gateway.schema.values import UNDECLARED, Duration, Timestamp, ValueFault, is_absent

_DECIMAL = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]{1,4})?")
_FRACTION = re.compile(r"(?<=:[0-9]{2})[.,]([0-9]{1,9})(?![0-9])")
_SECONDS = re.compile(r"(-?)([0-9]{1,12})(?:\.([0-9]{1,9}))?s")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_plain(value: Any, type_: Type) -> Any:
    match type_:
        case Record(fields=fields):
            present = (each for each in fields.values() if not is_absent(value, each))
            plain = {member.name: to_plain(value[member.name], member.type) for member in present}
            return plain | to_plain(value[UNDECLARED], JSON) if UNDECLARED in value else plain
        case Scalar() if type_ == JSON and type(value) in (list, dict):
            return to_plain(value, Array(JSON) if type(value) is list else Map(JSON))
        case Array(items):
            return [to_plain(item, items) for item in value]
        case Map(items):
            return {key: to_plain(item, items) for key, item in value.items()}
        case Union(branches) if value is not None:
            inner = type_.optional_of
            return to_plain(value, inner) if inner else to_plain(value.value, branches[value.index])
        case Scalar() if logical_name(type_) == WIDE_TIMESTAMP:
            return write_date_time(value)
        case Scalar() | Fixed() if isinstance(value, Timestamp | Duration) and (store := to_wire(type_)):
            return store(value)
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if isinstance(value, float) and not math.isfinite(value):
        return str(Decimal(value))
    return value


def parse_decimal(text: str) -> Decimal:
    if not _DECIMAL.fullmatch(text):
        raise ValueFault("wrong-type", "the text is not a decimal number such as 12.50")
    return Decimal(text)


def _parse_seconds(text: str) -> Duration:
    if not (found := _SECONDS.fullmatch(text)):
        raise ValueFault("wrong-type", "expected a Duration as seconds, such as 1.5s")
    sign, seconds, fraction = found.groups("")
    return Duration(int(sign + seconds + fraction.ljust(9, "0")))


def parse_time(text: str, logical: str) -> Timestamp | Duration:
    """Read ISO 8601 text. An instant must state its zone: the host's must never enter the data."""
    if logical == WIDE_DURATION:
        return _parse_seconds(text)
    # datetime would cut nanoseconds off.
    fraction = _FRACTION.search(text)
    nanos = int(fraction[1].ljust(9, "0")) if fraction else 0
    text = _FRACTION.sub("", text)
    try:
        if logical == "date":
            moment = datetime.combine(date.fromisoformat(text), time())
        elif logical in DURATION_UNITS:
            moment = datetime.combine(_EPOCH, time.fromisoformat(text))
        else:
            moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueFault("wrong-type", f"expected {logical} as a whole number or ISO 8601 text") from None
    if moment.microsecond:
        raise ValueFault("inexact", f"the value is finer than a {logical}")
    if (moment.tzinfo is not None) != logical.startswith("timestamp"):
        problem = "takes no time zone" if moment.tzinfo else "needs a time zone, such as Z or +09:00"
        raise ValueFault("time-zone", f"a {logical} {problem}")
    nanos += (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000
    return Duration(nanos) if logical in DURATION_UNITS else Timestamp(nanos)
