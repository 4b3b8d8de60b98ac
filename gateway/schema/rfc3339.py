"""Timestamps and dates as JSON spells them."""

import re
from datetime import UTC, date, datetime, timedelta

from gateway.schema.types import NANOS_PER_DAY
from gateway.schema.values import Timestamp, ValueFault

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_DAY = _EPOCH.toordinal()
_SECOND = 10**9
_from_text, _new = datetime.fromisoformat, object.__new__
_set_nanos, _set_text = (vars(Timestamp)[slot].__set__ for slot in ("nanos", "text"))
_match = re.compile(
    r"\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(?:\.(\d++))?(?:[Zz]|[+-]\d\d:[0-5]\d)", re.ASCII
).fullmatch


def read_date_time(text: str) -> Timestamp:
    """The result keeps its text, so that a copy is spelled as it came."""
    if match := _match(text):
        fraction = match[1] or ""
        if fraction[9:].strip("0"):
            raise ValueFault("inexact", "the date-time is finer than a nanosecond")
        # As in POSIX time, a leap second counts as the second after it.
        leap = text[17:19] == "60"
        try:
            span = _from_text((f"{text[:17]}59{text[19:]}" if leap else text).upper()) - _EPOCH
        except ValueError:
            pass
        else:
            seconds = span.days * 86_400 + span.seconds + leap
            if not leap or seconds % 86_400 == 0:
                return Timestamp(seconds * _SECOND + int(fraction[:9].ljust(9, "0")), text)
    raise ValueFault("wrong-type", "expected an RFC 3339 date-time with a zone, in the years 1 to 9999")


def read_valid_date_time(text: str) -> Timestamp:
    """A quicker `read_date_time`, for text that is known to be RFC 3339."""
    # datetime would cut a seventh digit off.
    if len(text) > 27 and text[20:27].isdigit():
        return read_date_time(text)
    try:
        span = _from_text(text) - _EPOCH
    except ValueError:
        return read_date_time(text)
    # A frozen dataclass's __init__ would take as long as all the rest.
    value = _new(Timestamp)
    _set_nanos(value, (span.days * 86_400 + span.seconds) * _SECOND + span.microseconds * 1000)
    _set_text(value, text)
    return value


def write_date_time(value: Timestamp) -> str:
    if value.text:
        return value.text
    seconds, nanos = divmod(value.nanos, _SECOND)
    try:
        moment = _EPOCH + timedelta(seconds=seconds)
    except OverflowError:
        raise _out_of_range() from None
    fraction = f".{nanos:09d}".removesuffix("000").removesuffix("000") if nanos else ""
    return f"{moment.isoformat()[:19]}{fraction}Z"


def read_date(text: str) -> Timestamp:
    # `fromisoformat` takes other spellings too, such as a week's number.
    if len(text) != 10 or text[4] != "-" or text[7] != "-":
        raise ValueFault("wrong-type", "expected a date such as 2027-01-31")
    try:
        return Timestamp((date.fromisoformat(text).toordinal() - _EPOCH_DAY) * NANOS_PER_DAY)
    except ValueError:
        raise _out_of_range() from None


def write_date(value: Timestamp) -> str:
    days, rest = divmod(value.nanos, NANOS_PER_DAY)
    if rest:
        raise ValueFault("inexact", "the value is finer than a date")
    try:
        return date.fromordinal(days + _EPOCH_DAY).isoformat()
    except (OverflowError, ValueError):
        raise _out_of_range() from None


def _out_of_range() -> ValueFault:
    return ValueFault("out-of-range", "the time is outside the years 1 to 9999")
