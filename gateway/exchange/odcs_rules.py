"""ODCS's limits and quality checks as CEL conditions on one value."""

from datetime import UTC, datetime, time
from typing import Any
from zoneinfo import ZoneInfo

from gateway.exchange.cel_text import Untranslatable, literal
from gateway.exchange.odcs_document import Property, Quality
from gateway.exchange.odcs_schema import json_time_format, logical_type

_BOUNDS = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}
_SIZES = {
    f"{end}{what}": sign
    for end, sign in (("min", ">="), ("max", "<="))
    for what in ("Length", "Items", "Properties")
}
_FORMATS = {
    "email": "isEmail",
    "uuid": "isUuid",
    "uri": "isUri",
    "hostname": "isHostname",
    "ipv4": "isIpv4",
    "ipv6": "isIpv6",
}
_RANGES = {
    **{f"i{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32)},
    **{f"u{bits}": (0, 2**bits - 1) for bits in (8, 16, 32)},
}
_TIMES = ("date", "timestamp", "time")
# Comparing each item with every other is only quick for a short list.
_MAX_UNIQUE = 100


def limit(stated_as: Property, option: str, value: str, *, in_json: bool) -> str | None:
    """Return None for an option that the schema already holds. Raises Untranslatable."""
    kind, options = logical_type(stated_as), stated_as.logical_type_options
    setting = options[option]
    if setting is False and option != "timezone":
        return None
    if option in _BOUNDS:
        if setting is True:
            return None
        # In v3.0 the exclusive options were flags on the other two.
        sign = _BOUNDS[option].rstrip("=" * (options.get(f"exclusive{option.capitalize()}") is True))
        if kind in _TIMES and in_json and not json_time_format(stated_as):
            raise Untranslatable("in JSON this time is only text")
        return f"{value} {sign} {_moment(stated_as, setting) if kind in _TIMES else _number(setting)}"
    if option in _SIZES and not stated_as.properties:
        return f"size({value}) {_SIZES[option]} {_number(setting)}"
    if option == "pattern":
        return f"{value}.matches({literal(str(setting))})"
    if option == "multipleOf" and kind == "integer" and type(setting) is int:
        return f"{value} % {setting} == 0"
    if option == "uniqueItems" and options.get("maxItems") in range(_MAX_UNIQUE + 1):
        return f"size({value}) > {_MAX_UNIQUE} || {value}.all(a, {value}.exists_one(b, a == b))"
    if option == "required" and isinstance(setting, list):
        return None if stated_as.properties else f"{literal(setting)}.all(name, name in {value})"
    if option == "format" and kind == "string" and str(setting) in _FORMATS:
        return f"{value}.{_FORMATS[setting]}()"
    if option == "format" and kind == "integer" and str(setting) in _RANGES:
        return f"{value} >= {_RANGES[setting][0]} && {value} <= {_RANGES[setting][1]}"
    if option == "format" and setting in ("i64", "f32", "f64"):
        return None
    if option in ("format", "timezone", "defaultTimezone") and kind in _TIMES:
        if not in_json or json_time_format(stated_as):
            return None
        raise Untranslatable("in JSON this time is only text")
    raise Untranslatable("no rule is made for it")


def _number(setting: Any) -> str:
    if type(setting) not in (int, float) or not abs(setting) < float("inf"):
        raise Untranslatable("it is not a number")
    return literal(setting) if abs(setting) < 2**63 else f"decimal({literal(str(setting))})"


def _moment(stated_as: Property, setting: Any) -> str:
    try:
        if logical_type(stated_as) == "time":
            clock = time.fromisoformat(str(setting))
            return f"duration('{clock.hour}h{clock.minute}m{clock.second}s{clock.microsecond}us')"
        moment = datetime.fromisoformat(str(setting))
        zone = stated_as.logical_type_options.get("defaultTimezone")
        local = not zone or stated_as.logical_type_options.get("timezone") is False
        moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC if local else ZoneInfo(str(zone)))
    except (ValueError, KeyError, OSError):
        raise Untranslatable("it is not an ISO 8601 time in a known zone") from None
    return f"timestamp('{moment.isoformat()}')"


def library_check(quality: Quality, value: str, *, nullable: bool) -> str | None:
    """Return None for a check that the schema already holds. Raises Untranslatable."""
    if quality.metric not in ("nullValues", "missingValues", "invalidValues") or quality.must_be != 0:
        raise Untranslatable("it measures many records, and a rule judges one")
    arguments, tests = quality.arguments, []
    if quality.metric == "nullValues":
        return f"{value} != null" if nullable else None
    if quality.metric == "missingValues":
        missing = _values(arguments.get("missingValues", [None, ""]))
        tests = [f"{value} != null"] * (nullable and None in missing)
        return (
            " && ".join(tests + [f"{value} != {literal(each)}" for each in missing if each is not None])
            or None
        )
    if "validValues" in arguments:
        tests.append(
            f"{value} in {literal([each for each in _values(arguments['validValues']) if each is not None])}"
        )
    if "pattern" in arguments:
        tests.append(f"{value}.matches({literal(str(arguments['pattern']))})")
    if not tests:
        raise Untranslatable("it has neither validValues nor a pattern")
    return f"{value} == null || " * nullable + " && ".join(tests)


def _values(listed: Any) -> list[Any]:
    if not isinstance(listed, list):
        raise Untranslatable("its values are not a list")
    return listed
