"""Struct and ListValue as untyped JSON, in the form of `shadow.py`."""

import math
from decimal import Decimal
from typing import Any

from gateway.schema.avro.binary import MAX_NESTING
from gateway.schema.values import NULLS, UNDECLARED, ValueFault

_MAX_WHOLE = 2**53


def too_deep() -> ValueFault:
    return ValueFault("too-deep", f"the record nests messages over {MAX_NESTING} deep")


def read_struct(message: Any) -> dict[str, Any]:
    return {entry.f1: _read_value(entry.f2) for entry in message.f1}


def read_list(message: Any) -> list[Any]:
    return [_read_value(item) for item in message.f1]


def _read_value(message: Any) -> Any:
    match message.WhichOneof("o0"):
        case "f1" if not message.f1:
            return None
        case "f2" if math.isfinite(number := message.f2):
            is_whole = number.is_integer() and abs(number) <= _MAX_WHOLE and str(number) != "-0.0"
            return int(number) if is_whole else Decimal(repr(number))
        case "f3":
            return message.f3
        case "f4" if message.f4 < 2:
            return bool(message.f4)
        case "f5":
            return read_struct(message.f5)
        case "f6":
            return read_list(message.f6)
    raise _not_json()


def write_struct(value: Any, depth: int) -> dict[str, Any]:
    """`depth` is how many messages hold this one."""
    if type(value) is not dict or NULLS in value or UNDECLARED in value:
        raise ValueFault("wrong-type", "expected a map")
    if not all(type(key) is str for key in value):
        raise ValueFault("bad-map-key", "a key is not text")
    return {"f1": [{"f1": key, "f2": _write_value(item, depth + 2)} for key, item in value.items()]}


def write_list(value: Any, depth: int) -> dict[str, Any]:
    if type(value) is not list:
        raise ValueFault("wrong-type", "expected a list")
    return {"f1": [_write_value(item, depth + 1) for item in value]}


def _write_value(value: Any, depth: int) -> dict[str, Any]:
    kind = type(value)
    if depth + (kind in (dict, list)) > MAX_NESTING:
        raise too_deep()
    if value is None:
        return {"f1": 0}
    if kind is str:
        return {"f3": value}
    if kind is bool:
        return {"f4": int(value)}
    if kind is dict:
        return {"f5": write_struct(value, depth + 1)}
    if kind is list:
        return {"f6": write_list(value, depth + 1)}
    if not isinstance(value, int | float | Decimal) or not (exact := Decimal(value)).is_finite():
        raise _not_json()
    number = float(exact)
    # 0.1 is no double, but it is the shortest text of one, and is read back as it was written.
    if exact not in (Decimal(number), Decimal(repr(number))):
        raise ValueFault("inexact", "a double would round it")
    return {"f2": number}


def _not_json() -> ValueFault:
    return ValueFault("wrong-type", "a Struct holds a value that JSON cannot")
