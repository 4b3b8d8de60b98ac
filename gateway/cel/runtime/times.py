"""Timestamps and durations."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from typing import Final

from gateway.cel.errors import fail, failing_as
from gateway.cel.runtime.numbers import checked_int, quotient
from gateway.cel.runtime.values import INT_MAX, INT_MIN
from gateway.schema.values import Duration, Timestamp

SECOND: Final = 10**9
EPOCH_UNITS: Final = {"Millis": 10**6, "Micros": 10**3, "Nanos": 1}

_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_YEAR_1: Final = -62_135_596_800 * SECOND
_YEAR_10000: Final = 253_402_300_800 * SECOND
_OUT_OF_RANGE: Final = "the timestamp is outside the years 1 to 9999"
_NOT_RFC_3339: Final = "the string is not an RFC 3339 timestamp"
_UNITS: Final = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": SECOND,
    "m": 60 * SECOND,
    "h": 3600 * SECOND,
}
_OFFSET: Final = r"([01]\d|2[0-3]):([0-5]\d)"
_ZONE_OFFSET: Final = re.compile(rf"([+-]?){_OFFSET}", re.ASCII)
_TIMESTAMP: Final = re.compile(
    rf"(\d{{4}}-\d\d-\d\d[Tt](?:[01]\d|2[0-3]):\d\d:\d\d)(?:\.(\d{{1,9}})0*+)?([Zz]|[+-]{_OFFSET})", re.ASCII
)
_SPAN: Final = re.compile(rf"(?=\.?\d)(\d{{0,30}}+)(?:\.(\d{{0,30}}+))?({'|'.join(_UNITS)})", re.ASCII)
_DURATION: Final = re.compile(rf"[+-]?(?:(?:{_SPAN.pattern})+|0)", re.ASCII)


def timestamp(nanos: int) -> Timestamp:
    return Timestamp(nanos) if _YEAR_1 <= nanos < _YEAR_10000 else fail(_OUT_OF_RANGE)


def duration(nanos: int) -> Duration:
    return Duration(nanos) if INT_MIN <= nanos <= INT_MAX else fail("the duration is over 292 years long")


@failing_as(_NOT_RFC_3339, ValueError)
def parse_timestamp(text: str) -> Timestamp:
    match = _TIMESTAMP.fullmatch(text) or fail(_NOT_RFC_3339)
    moment = datetime.fromisoformat((match[1] + match[3]).upper())
    seconds = (moment - _EPOCH) // timedelta(seconds=1)
    return timestamp(seconds * SECOND + int((match[2] or "").ljust(9, "0")))


def parse_duration(text: str) -> Duration:
    if len(text) > 200 or not _DURATION.fullmatch(text):
        fail("the string is not a duration such as '1h30m' or '1.5s'")
    nanos = sum(
        int(whole + fraction) * _UNITS[unit] // 10 ** len(fraction)
        for whole, fraction, unit in _SPAN.findall(text)
    )
    return duration(-nanos if text[0] == "-" else nanos)


def _fraction(nanos: int) -> str:
    return f".{nanos % SECOND:09d}".rstrip("0").rstrip(".")


@failing_as(_OUT_OF_RANGE, OverflowError)
def _civil(value: Timestamp, where: tzinfo) -> datetime:
    return (_EPOCH + timedelta(seconds=value.nanos // SECOND)).astimezone(where)


def timestamp_text(value: Timestamp) -> str:
    return f"{_civil(value, UTC).isoformat().removesuffix('+00:00')}{_fraction(value.nanos)}Z"


def duration_text(value: Duration) -> str:
    nanos = abs(value.nanos)
    return f"{'-' if value.nanos < 0 else ''}{nanos // SECOND}{_fraction(nanos)}s"


@cache
def _zone_names() -> frozenset[str]:
    from importlib.resources import files

    return frozenset(files("tzdata").joinpath("zones").read_text(encoding="utf-8").split())


@lru_cache(maxsize=1024)
def zone(name: str) -> tzinfo:
    if name == "UTC":
        return UTC
    if match := _ZONE_OFFSET.fullmatch(name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3]))
        return timezone(-offset if match[1] == "-" else offset)
    if name not in _zone_names():
        fail("the time zone is neither an IANA name nor an offset such as '+09:00'")
    from importlib.resources import files
    from zoneinfo import ZoneInfo

    # The tzdata package, never the host's files, so that every replica gives the same answer.
    with files("tzdata").joinpath(f"zoneinfo/{name}").open("rb") as file:
        return ZoneInfo.from_file(file, key=name)


def _getter(part: Callable[[datetime], int]) -> Callable[..., int]:
    return lambda value, where="UTC": part(_civil(value, zone(where)))


def _milliseconds(value: Timestamp, where: str = "UTC") -> int:
    zone(where)
    return value.nanos % SECOND // 10**6


TIMESTAMP_GETTERS: Final[dict[str, Callable[..., int]]] = {
    "getFullYear": _getter(lambda civil: civil.year),
    "getMonth": _getter(lambda civil: civil.month - 1),
    "getDate": _getter(lambda civil: civil.day),
    "getDayOfMonth": _getter(lambda civil: civil.day - 1),
    "getDayOfWeek": _getter(lambda civil: civil.isoweekday() % 7),
    "getDayOfYear": _getter(lambda civil: civil.timetuple().tm_yday - 1),
    "getHours": _getter(lambda civil: civil.hour),
    "getMinutes": _getter(lambda civil: civil.minute),
    "getSeconds": _getter(lambda civil: civil.second),
    "getMilliseconds": _milliseconds,
}
DURATION_GETTERS: Final[dict[str, Callable[[Duration], int]]] = {
    "getHours": lambda value: quotient(value.nanos, _UNITS["h"]),
    "getMinutes": lambda value: quotient(value.nanos, _UNITS["m"]),
    "getSeconds": lambda value: quotient(value.nanos, SECOND),
    "getMilliseconds": lambda value: quotient(value.nanos, 10**6) - quotient(value.nanos, SECOND) * 1000,
}


def to_epoch(unit_nanos: int) -> Callable[[Timestamp], int]:
    return lambda value: checked_int(value.nanos // unit_nanos)
