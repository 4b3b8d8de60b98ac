"""Every function and operator whose meaning follows from the kinds of its arguments."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Final

from gateway.cel import demand
from gateway.cel.errors import failure
from gateway.cel.runtime import containers, decimals, formatting, numbers, regex, strings, times, values
from gateway.cel.runtime.validators import VALIDATORS
from gateway.cel.runtime.values import INT_MAX, INT_MIN, UINT_MAX, UInt
from gateway.cel.terms import Operation
from gateway.cel.types import (
    BOOL,
    BYTES,
    DECIMAL,
    DOUBLE,
    DURATION,
    DYN,
    INT,
    NUMBERS,
    STRING,
    TIMESTAMP,
    TYPE,
    UINT,
    VACANT,
    CelType,
    common_type,
    list_of,
    non_null,
    optional_of,
    parameter,
)

ANY: Final = "any"
ORDERINGS: Final = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
PRESENT: Final = Operation("{f}({0})", values.present, flows=(demand.same,))


@dataclass(frozen=True, slots=True)
class Overload:
    kinds: tuple[str, ...]
    result: CelType | Callable[..., CelType]  # The function takes the types of the arguments.
    operation: Operation


# A method's name starts with a dot, and its receiver is its first argument.
OVERLOADS: Final[dict[str, list[Overload]]] = defaultdict(list)


def _define(
    names: str,
    signature: str,
    result: CelType | Callable[..., CelType],
    how: Operation | str | Callable[..., object],
    *,
    fails: bool = True,
) -> None:
    """`signature` lists kinds, with `|` between alternatives. `fails` applies when `how` is a function."""
    choices = [choice.split("|") for choice in signature.split()]
    if isinstance(how, str):
        how = Operation(how)
    elif not isinstance(how, Operation):
        how = Operation("{f}(" + ", ".join(f"{{{n}}}" for n in range(len(choices))) + ")", how, fails)
    for name in names.split():
        OVERLOADS[name] += [Overload(kinds, result, how) for kinds in product(*choices)]


def _then(check: Callable[[int], object], expression: str) -> Operation:
    return Operation(f"{{f}}({expression})", check, fails=True)


def _in_int_range(expression: str) -> Operation:
    template = f"{{t}} if {INT_MIN} <= ({{t}} := {expression}) <= {INT_MAX} else {{f}}()"
    return Operation(template, failure(numbers.OVERFLOW), fails=True)


def _define_arithmetic() -> None:
    for symbol, exact in (("+", decimals.add), ("-", decimals.subtract), ("*", decimals.multiply)):
        plain = f"{{0}} {symbol} {{1}}"
        _define(symbol, "int int", INT, _in_int_range(plain))
        _define(symbol, "uint uint", UINT, _then(numbers.checked_uint, plain))
        _define(symbol, "double double", DOUBLE, plain)
        _define(symbol, "decimal decimal|int|uint", DECIMAL, exact)
        _define(symbol, "int|uint decimal", DECIMAL, exact)
    for symbol, python, general in (("/", "//", numbers.divide_ints), ("%", "%", numbers.remainder)):
        template = f"{{0}} {python} {{1}} if {{0}} >= 0 and {{1}} > 0 else {{f}}({{0}}, {{1}})"
        _define(symbol, "int int", INT, Operation(template, general, fails=True))
    _define("/", "uint uint", UINT, numbers.divide_uints)
    _define("%", "uint uint", UINT, numbers.uint_remainder)
    by_double = Operation("{0} / {1} if {1} else {f}({0}, {1})", numbers.divide_by_zero)
    _define("/", "double double", DOUBLE, by_double)
    _define("/", "decimal decimal|int|uint", DECIMAL, decimals.divide)
    _define("/", "int|uint decimal", DECIMAL, decimals.divide)
    _define(".divide", "decimal decimal|int|uint int string", DECIMAL, decimals.divide_rounded)
    _define("-", "int", INT, _in_int_range("-{0}"))
    _define("-", "double", DOUBLE, "-{0}")
    _define("-", "decimal", DECIMAL, decimals.negate)
    _define("!", "bool", BOOL, "not {0}")


def _define_orderings() -> None:
    for symbol, compare in ORDERINGS.items():
        plain = f"{{0}} {symbol} {{1}}"
        for kind in ("bool", "double", "string", "bytes"):
            _define(symbol, f"{kind} {kind}", BOOL, plain)
        for kind in ("timestamp", "duration"):
            _define(symbol, f"{kind} {kind}", BOOL, f"{{0}}.nanos {symbol} {{1}}.nanos")
        _define(symbol, "int|uint|decimal int|uint|decimal", BOOL, plain)
        _define(symbol, "int|uint|decimal double", BOOL, numbers.ordering(compare), fails=False)
        _define(symbol, "double int|uint|decimal", BOOL, numbers.ordering(compare), fails=False)


def _define_conversions() -> None:
    for type_ in (BOOL, INT, UINT, DOUBLE, STRING, BYTES, TIMESTAMP, DURATION):
        _define(type_.kind, type_.kind, type_, "{0}")
    _define("dyn", ANY, DYN, "{0}")
    _define("type", ANY, TYPE, values.type_of, fails=False)
    _define("bool", "string", BOOL, strings.parse_bool)
    _define("bytes", "string", BYTES, strings.encode)
    _define("int", "uint", INT, numbers.checked_int)
    _define("int", "double", INT, numbers.double_to_int)
    _define("int", "decimal", INT, numbers.decimal_to_int)
    _define("int", "string", INT, numbers.parse_int)
    _define("int", "timestamp", INT, times.to_epoch(times.SECOND))
    _define("uint", "int", UINT, numbers.checked_uint)
    _define("uint", "double|decimal", UINT, numbers.truncate_to_uint)
    _define("uint", "string", UINT, numbers.parse_uint)
    _define("double", "int|uint", DOUBLE, numbers.widen, fails=False)
    _define("double", "decimal", DOUBLE, numbers.finite_double)
    _define("double", "string", DOUBLE, numbers.parse_double)
    _define("float", "|".join(NUMBERS), DOUBLE, numbers.nearest_single)
    for kind, to_text in formatting.TEXT_OF.items():
        if kind != "string":
            _define("string", kind, STRING, to_text, fails=kind in ("bytes", "decimal", "timestamp"))
    source = "|".join((*NUMBERS, "string"))
    _define("decimal", source, DECIMAL, decimals.to_decimal)
    _define("decimal", f"{source} int", DECIMAL, decimals.rescaled)
    _define("decimal", f"{source} int string", DECIMAL, decimals.rounded)


def _define_times() -> None:
    total, difference = "{0}.nanos + {1}.nanos", "{0}.nanos - {1}.nanos"
    _define("+", "timestamp duration", TIMESTAMP, _then(times.timestamp, total))
    _define("+", "duration timestamp", TIMESTAMP, _then(times.timestamp, total))
    _define("+", "duration duration", DURATION, _then(times.duration, total))
    _define("-", "timestamp duration", TIMESTAMP, _then(times.timestamp, difference))
    _define("-", "timestamp timestamp", DURATION, _then(times.duration, difference))
    _define("-", "duration duration", DURATION, _then(times.duration, difference))
    _define("-", "duration", DURATION, _then(times.duration, "-{0}.nanos"))
    _define("timestamp", "string", TIMESTAMP, times.parse_timestamp)
    _define("timestamp", "int", TIMESTAMP, _then(times.timestamp, f"{{0}} * {times.SECOND}"))
    _define("duration", "string", DURATION, times.parse_duration)
    for unit, nanos in times.EPOCH_UNITS.items():
        _define(f"fromEpoch{unit}", "int", TIMESTAMP, _then(times.timestamp, f"{{0}} * {nanos}"))
        _define(f".toEpoch{unit}", "timestamp", INT, times.to_epoch(nanos))
    for name, getter in times.TIMESTAMP_GETTERS.items():
        _define(f".{name}", "timestamp", INT, getter)
        _define(f".{name}", "timestamp string", INT, getter)
    for name, getter in times.DURATION_GETTERS.items():
        _define(f".{name}", "duration", INT, getter, fails=False)


def _define_strings() -> None:
    _define("+", "string string", STRING, "{0} + {1}")
    _define("+", "bytes bytes", BYTES, "{0} + {1}")
    _define(".contains", "string string", BOOL, "{1} in {0}")
    _define(".startsWith", "string string", BOOL, "{0}.startswith({1})")
    _define(".endsWith", "string string", BOOL, "{0}.endswith({1})")
    _define("matches .matches", "string string", BOOL, regex.matches)
    for case, general in (("lower", strings.lower_ascii), ("upper", strings.upper_ascii)):
        template = f"{{0}}.{case}() if {{0}}.isascii() else {{f}}({{0}})"
        _define(f".{case}Ascii", "string", STRING, Operation(template, general))
    _define(".charAt", "string int", STRING, strings.char_at)
    _define(".indexOf", "string string", INT, "{0}.find({1})")
    _define(".indexOf", "string string int", INT, strings.index_of)
    _define(".trim", "string", STRING, strings.trim, fails=False)
    _define(".reverse", "string", STRING, "{0}[::-1]")
    for extra in ("", " int"):
        _define(".lastIndexOf", f"string string{extra}", INT, strings.last_index_of)
        _define(".replace", f"string string string{extra}", STRING, strings.replace)
        _define(".split", f"string string{extra}", list_of(STRING), strings.split, fails=False)
        _define(".substring", f"string int{extra}", STRING, strings.substring)
    _define(".join", "list", STRING, strings.join)
    _define(".join", "list string", STRING, strings.join)
    _define(".format", "string list", STRING, formatting.format_text)
    _define("strings.quote", "string", STRING, strings.quote, fails=False)
    _define("base64.encode", "bytes", STRING, strings.to_base64, fails=False)
    _define("base64.decode", "string", BYTES, strings.from_base64)
    for name, validator in VALIDATORS.items():
        _define(f"{name} .{name}", "string", BOOL, validator, fails=False)


def _number_in(list_type: CelType) -> CelType:
    kind = parameter(list_type).kind
    return CelType(kind) if kind in NUMBERS else DYN


def _define_math() -> None:
    _define("math.greatest", "list", _number_in, numbers.extreme(operator.gt))
    _define("math.least", "list", _number_in, numbers.extreme(operator.lt))
    for name, rounding in numbers.ROUNDINGS.items():
        _define(f"math.{name}", "double", DOUBLE, rounding, fails=False)
    for name, test in (("isNaN", math.isnan), ("isInf", math.isinf), ("isFinite", math.isfinite)):
        _define(f"math.{name}", "double", BOOL, test, fails=False)
    _define("math.abs", "int", INT, _in_int_range("abs({0})"))
    _define("math.abs", "uint", UINT, "{0}")
    _define("math.abs", "double", DOUBLE, "abs({0})")
    _define("math.abs", "decimal", DECIMAL, decimals.absolute)
    _define("math.sqrt", "int|uint|double", DOUBLE, numbers.square_root, fails=False)
    for kind in NUMBERS:
        _define("math.sign", kind, CelType(kind), numbers.sign, fails=False)
        _define("math.greatest math.least", kind, CelType(kind), "{0}")
    for name, symbol in (("And", "&"), ("Or", "|"), ("Xor", "^")):
        _define(f"math.bit{name}", "int int", INT, f"{{0}} {symbol} {{1}}")
        _define(f"math.bit{name}", "uint uint", UINT, Operation(f"{{f}}({{0}} {symbol} {{1}})", UInt))
    _define("math.bitNot", "int", INT, "~{0}")
    _define("math.bitNot", "uint", UINT, Operation(f"{{f}}({{0}} ^ {UINT_MAX})", UInt))
    for type_ in (INT, UINT):
        _define("math.bitShiftLeft", f"{type_.kind} int", type_, numbers.shift_left)
        _define("math.bitShiftRight", f"{type_.kind} int", type_, numbers.shift_right)


def _concatenated(left: CelType, right: CelType) -> CelType:
    return list_of(common_type(parameter(left), parameter(right)))


def _unwrapped(list_type: CelType) -> CelType:
    item = parameter(list_type)
    return list_of(parameter(item) if item.kind == "optional" else DYN)


def _non_zero(type_: CelType) -> CelType:
    return optional_of(non_null(type_))


def _define_containers() -> None:
    _define("size .size", "string|bytes", INT, "len({0})")
    _define("size .size", "map", INT, containers.map_size, fails=False)
    _define("size .size", "list", INT, Operation("len({0})", flows=(demand.shape,)))
    _define("+", "list list", _concatenated, Operation("{0} + {1}", flows=(demand.same, demand.same)))
    _define("optional.of", ANY, optional_of, PRESENT)
    _define("optional.ofNonZeroValue", ANY, _non_zero, values.present_unless_zero, fails=False)
    _define("optional.none", "", optional_of(VACANT), Operation("{f}", values.ABSENT))
    _define("optional.unwrap .unwrapOpt", "list", _unwrapped, containers.unwrap_all)


_define_arithmetic()
_define_orderings()
_define_conversions()
_define_times()
_define_strings()
_define_math()
_define_containers()
