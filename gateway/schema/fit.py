"""Fits a value whose type is only known at run time to a type, or refuses. It never rounds."""

import math
from base64 import b64decode
from collections.abc import Callable, Container
from decimal import Decimal
from typing import Any

from gateway.schema.avro.binary import FLOAT
from gateway.schema.logical import Convert, from_wire, to_wire
from gateway.schema.plain import parse_decimal, parse_time
from gateway.schema.types import (
    BOOLEAN,
    DECIMALS,
    DURATION_UNITS,
    INT,
    JSON,
    LONG,
    NO_DEFAULT,
    STRING,
    TEXT_TIMES,
    TIMESTAMP_UNITS,
    WIDE_DURATION,
    WIDE_TIMESTAMP,
    Array,
    Enum,
    Fixed,
    Map,
    Named,
    Record,
    Scalar,
    Type,
    Union,
    describe,
    join_path,
    logical_name,
    short_name,
    without_null,
)
from gateway.schema.values import NULLS, UNDECLARED, Branch, Duration, Timestamp, ValueFault, only_fields

_KIND_OF_CLASS: dict[type, str] = {
    type(None): "null",
    bool: "bool",
    int: "int",
    float: "double",
    str: "string",
    bytes: "bytes",
    Decimal: "decimal",
    Timestamp: "timestamp",
    Duration: "duration",
    list: "list",
    dict: "map",
}
_KIND_OF_SCALAR = {"boolean": "bool", "long": "int", "float": "double"}
_JSON_KINDS = ("bool", "int", "double", "decimal", "string", "list", "map")
# What else, beside its own kind, each kind of leaf takes. An int is a count of a time's unit.
_ALSO_TAKES = {
    "int": ("decimal",),
    "double": ("int",),
    "decimal": ("int",),
    "timestamp": ("int",),
    "duration": ("int",),
    "string": ("bytes",),
    "bytes": ("string",),
}


def kind_of(type_: Type) -> str:
    """Return the kind of value that a type holds, by CEL's name for it."""
    logical = logical_name(type_)
    if logical == "json":
        return "dyn"
    if logical in DECIMALS:
        return "decimal"
    if logical in TIMESTAMP_UNITS or logical in DURATION_UNITS:
        return "timestamp" if logical in TIMESTAMP_UNITS else "duration"
    if logical == "uuid" or isinstance(type_, Enum):
        return "string"
    if isinstance(type_, Scalar):
        return _KIND_OF_SCALAR.get(type_.kind, type_.kind)
    return {Fixed: "bytes", Array: "list", Union: "dyn"}.get(type(type_), "map")


def has_no_unit(type_: Type) -> bool:
    """Whether this is a time of JSON or Protobuf, for which a bare number could count anything."""
    return type_ in TEXT_TIMES or logical_name(type_) in (WIDE_TIMESTAMP, WIDE_DURATION)


def takes(target: Type, kind: str) -> bool:
    """Whether some values of this kind fit a type that is not a union."""
    if target == JSON:
        return kind in _JSON_KINDS
    if kind == "int" and has_no_unit(target):
        return False
    return kind == kind_of(target) or kind in _ALSO_TAKES.get(kind_of(target), ())


def _kind_of_value(value: object) -> str:
    return _KIND_OF_CLASS.get(type(value)) or ("int" if isinstance(value, int) else "other")


def at_field(path: str, convert: Convert) -> Convert:
    """Put `path` before the field that the faults of `convert` name."""

    def located(value: Any) -> Any:
        try:
            return convert(value)
        except ValueFault as fault:
            raise ValueFault(fault.rule, fault.message, join_path(path, fault.field)) from None

    return located


class Fitters:
    """Makes a function for each target type.

    With `from_json`, values may also be spelled as JSON must spell them. A stray field is named only
    if it is in `nameable`, since it may be a map's key, which is data.
    """

    def __init__(self, *, from_json: bool = False, nameable: Container[str] | None = ()) -> None:
        self._from_json = from_json
        # Most fields are of these types, and most of their values need no call to be fitted.
        self._as_it_is: dict[Type, type] = {STRING: str, INT: int, LONG: int, BOOLEAN: bool}
        self._nameable = nameable
        self._tried: dict[tuple[Convert, int], Any] = {}
        self._records: dict[Record, Convert] = {}

    def fitter(self, target: Type, path: str) -> Convert:
        if isinstance(target, Union):
            return self._union(target, path)
        if target == JSON:
            return at_field(path, _json_value)
        if isinstance(target, Record):
            return at_field(path, self._records.get(target) or self._record(target))
        if not isinstance(target, Array | Map):
            return at_field(path, self._leaf(target))
        item = self.fitter(target.items, join_path(path, "[]"))
        key = self.fitter(Scalar("string"), path)

        def fit_collection(value: Any) -> Any:
            if type(value) is list and isinstance(target, Array):
                return [item(each) for each in value]
            if type(value) is dict and isinstance(target, Map):
                return {key(name): item(each) for name, each in only_fields(value).items()}
            raise _wrong_type(value, target, path)

        return fit_collection

    def _record(self, target: Record) -> Convert:
        """Made once, with paths from the record itself: the ways to reach a type can be exponential."""
        members: dict[str, tuple[Convert, Any, Any]] = {}
        either = [name for name, member in target.fields.items() if member.none_means == "either"]

        def fit_record(value: Any) -> Any:
            if type(value) is not dict:
                raise _wrong_type(value, target)
            for name in value:
                if name not in members and name not in (NULLS, UNDECLARED):
                    named = type(name) is str and (self._nameable is None or name in self._nameable)
                    raise ValueFault(
                        "undeclared-field", "the schema has no such field", name if named else ""
                    )
            fitted = {}
            for name, (fit, default, as_it_is) in members.items():
                if name in value:
                    given = value[name]
                    fits = type(given) is as_it_is and (as_it_is is not int or -(2**31) <= given < 2**31)
                    fitted[name] = given if fits else fit(given)
                elif default is NO_DEFAULT:
                    raise ValueFault("missing-field", "the field is required", name)
                else:
                    fitted[name] = default
            if self._from_json and (nulls := [name for name in either if value.get(name, 0) is None]):
                fitted[NULLS] = nulls
            elif either and NULLS in value:
                fitted[NULLS] = value[NULLS]
            if UNDECLARED in value and target.is_json:
                fitted[UNDECLARED] = keep_undeclared(value[UNDECLARED], target)
            return fitted

        self._records[target] = fit_record
        for name, member in target.fields.items():
            as_it_is = self._as_it_is.get(without_null(member.type))
            members[name] = self.fitter(member.type, name), member.default, as_it_is
        return fit_record

    def _union(self, target: Union, path: str) -> Convert:
        fitters = [self.fitter(branch, path) for branch in target.branches]
        kinds = [kind_of(branch) for branch in target.branches]
        labels = {label: i for i, branch in enumerate(target.branches) for label in _labels(branch)}

        # A float would round what a double keeps. A record's fault would name a map's key as a stray field.
        order = sorted(
            range(len(fitters)),
            key=lambda i: target.branches[i] == Scalar("float") or isinstance(target.branches[i], Record),
        )

        def fit_branch(value: Any) -> tuple[int, Any]:
            kind = _kind_of_value(value)
            if self._from_json and kind == "decimal" and "decimal" not in kinds:
                kind = "double"
            fitted, faults = [], []
            for own_kind in (True, False):
                for index in order:
                    if (kinds[index] == kind) is own_kind and (kind == "null" or kinds[index] != "null"):
                        try:
                            fitted.append((index, fitters[index](value)))
                        except ValueFault as fault:
                            faults.append(fault)
                if len(fitted) > 1 and kind == "map":
                    raise ValueFault("ambiguous-union", "the value fits several branches of the union", path)
                if fitted:
                    return fitted[0]
            if self._from_json and kind == "map" and len(value) == 1 and next(iter(value)) in labels:
                ((label, inner),) = value.items()
                return labels[label], fitters[labels[label]](inner)
            raise faults[0] if faults else _wrong_type(value, target, path)

        if target.optional_of is None:
            fit = self._remembering(fit_branch) if kinds.count("map") > 1 else fit_branch
            return lambda value: Branch(*fit(value))
        return lambda value: None if value is None else fit_branch(value)[1]

    def _remembering(self, fit: Convert) -> Convert:
        """Each branch that is tried fits the parts below it again, which would double at every level."""

        def fit_once(value: Any) -> Any:
            outermost, key = not self._tried, (fit, id(value))
            try:
                if key not in self._tried:
                    self._tried[key] = None
                    try:
                        self._tried[key] = fit(value)
                    except ValueFault as fault:
                        self._tried[key] = fault
                result = self._tried[key]
            finally:
                if outermost:
                    self._tried.clear()
            if isinstance(result, ValueFault):
                raise ValueFault(result.rule, result.message, result.field)
            return result

        return fit_once

    def _leaf(self, target: Scalar | Fixed | Enum) -> Convert:
        kind = kind_of(target)
        casts = _casts(target) | (_json_casts(target) if self._from_json else {})
        check = _check(target)

        def fit_leaf(value: Any) -> Any:
            found = _kind_of_value(value)
            if found in casts:
                value = casts[found](value)
            elif found != kind:
                raise _wrong_type(value, target)
            return check(value) if check else value

        return fit_leaf


def keep_undeclared(properties: dict[str, Any], target: Record) -> dict[str, Any]:
    """One that took the place of a declared field would get past that field's type, rules and protection."""
    if not target.open or not properties.keys().isdisjoint(target.fields):
        message = "the target has no place for an undeclared property; declare it, or use 'undeclared: drop'"
        raise ValueFault("undeclared-field", message)
    return properties


def _json_value(value: Any) -> Any:
    kind = _kind_of_value(value)
    if kind == "list":
        return [None if item is None else _json_value(item) for item in value]
    if kind == "map" and all(type(key) is str for key in value):
        value = only_fields(value)
        return dict(zip(value, _json_value(list(value.values())), strict=True))
    if kind == "double" and math.isfinite(value):
        return Decimal(repr(value))
    if kind not in ("bool", "int", "decimal", "string"):
        raise _wrong_type(value, JSON)
    return value


def _wrong_type(value: object, target: Type, path: str = "") -> ValueFault:
    return ValueFault("wrong-type", f"expected {describe(target)}, found {_kind_of_value(value)}", path)


def _labels(branch: Type) -> tuple[str, ...]:
    """The keys by which Avro's JSON encoding names a branch, as in {"string": "x"}."""
    if isinstance(branch, Named):
        return branch.name, short_name(branch)
    return (branch.kind if isinstance(branch, Scalar) else type(branch).__name__.lower(),)


def _casts(target: Scalar | Fixed | Enum) -> dict[str, Convert]:
    kind = kind_of(target)
    if kind == "int":
        return {"int": int, "double": _whole, "decimal": _whole}
    if kind in ("timestamp", "duration") and not isinstance(target, Enum) and (meaning := from_wire(target)):
        return (
            {"string": meaning} if target in TEXT_TIMES else {} if has_no_unit(target) else {"int": meaning}
        )
    casts: dict[str, dict[str, Convert]] = {
        "double": {"int": _exact_double},
        "decimal": {"int": Decimal},
        "string": {"bytes": _text},
        "bytes": {"string": str.encode},
    }
    return casts.get(kind, {})


def _json_casts(target: Scalar | Fixed | Enum) -> dict[str, Convert]:
    kind = kind_of(target)
    if kind == "double":
        nearest = _nearest_float if target == Scalar("float") else _nearest_double
        return {"decimal": nearest, "double": nearest, "string": _non_finite}
    if kind in ("timestamp", "duration") and target not in TEXT_TIMES:
        # A sample spells a Protobuf Duration as its nanoseconds.
        count: dict[str, Convert] = {"int": Duration} if logical_name(target) == WIDE_DURATION else {}
        return count | {"string": lambda text: parse_time(text, logical_name(target))}
    casts: dict[str, dict[str, Convert]] = {
        "decimal": {"string": parse_decimal},
        "bytes": {"string": _base64},
    }
    return casts.get(kind, {})


def _check(target: Scalar | Fixed | Enum) -> Convert | None:
    if isinstance(target, Enum):
        symbols = frozenset(target.symbols)
        return _require(symbols.__contains__, "unknown-symbol", f"not a symbol of {describe(target)}")
    if store := to_wire(target):
        return lambda value: (store(value), value)[1]
    if isinstance(target, Fixed):
        return _require(
            lambda value: len(value) == target.size, "wrong-size", f"not {target.size} bytes long"
        )
    if target.kind in ("int", "long"):
        bound = 2**31 if target.kind == "int" else 2**63
        return _require(lambda value: -bound <= value < bound, "out-of-range", f"too large for {target.kind}")
    if target.kind == "float":
        return _require(lambda x: x != x or _nearest_float(x) == x, "inexact", "a float would round it")
    return None


def _require(holds: Callable[[Any], bool], rule: str, message: str) -> Convert:
    def check(value: Any) -> Any:
        if not holds(value):
            raise ValueFault(rule, message)
        return value

    return check


def _whole(number: float | Decimal) -> int:
    if not (Decimal(number).is_finite() and -(2**64) < number < 2**64):
        raise ValueFault("out-of-range", "too large for an integer")
    if int(number) != number:
        raise ValueFault("inexact", "an integer cannot hold a fraction")
    return int(number)


def _exact_double(number: int) -> float:
    if number.bit_length() > 1000 or float(number) != number:
        raise ValueFault("inexact", "a double would round it")
    return float(number)


def _nearest_double(number: float | Decimal) -> float:
    if isinstance(number, Decimal) and number.is_finite() and math.isinf(number):
        raise ValueFault("out-of-range", "too large for a double")
    return float(number)


def _nearest_float(number: float | Decimal) -> float:
    try:
        return float(FLOAT.unpack(FLOAT.pack(_nearest_double(number)))[0])
    except OverflowError:
        raise ValueFault("out-of-range", "too large for a float") from None


def _non_finite(text: str) -> float:
    if text not in ("NaN", "Infinity", "-Infinity"):
        raise ValueFault("wrong-type", "expected a number, found string")
    return float(text)


def _text(content: bytes) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise ValueFault("bad-utf8", "the bytes are not valid UTF-8") from None


def _base64(text: str) -> bytes:
    try:
        return b64decode(text, validate=True)
    except ValueError:
        raise ValueFault("wrong-type", "bytes are written as base64") from None
