"""Builds the term for a call: picks the overload, or leaves the choice to run time for a dyn."""

from collections.abc import Callable, Sequence
from typing import Any, Final

from gateway.cel import access, comparisons, optionals
from gateway.cel.errors import EvaluationError, Refusal, fail, suggest
from gateway.cel.guards import mismatch, not_null
from gateway.cel.library import ANY, ORDERINGS, OVERLOADS, Overload
from gateway.cel.runtime import decimals, formatting, numbers, regex, times
from gateway.cel.runtime.values import KINDS
from gateway.cel.terms import Apply, Constant, Operation, Term
from gateway.cel.types import BOOL, DOUBLE, NUMBERS, CelType, common_type, parameter
from gateway.schema.types import FLOAT

MACRO_NAMES: Final = (
    *("has", "cel.bind", ".all", ".exists", ".exists_one", ".existsOne", ".map", ".filter"),
    *(".transformList", ".transformMap", ".transformMapEntry", ".optMap", ".optFlatMap"),
)
_SPECIAL: Final[dict[tuple[str, int], Callable[..., Term]]] = {
    ("==", 2): comparisons.equals,
    ("!=", 2): comparisons.differs,
    ("in", 2): comparisons.is_in,
    **optionals.METHODS,
}
_FOREIGN_NAMES: Final = {
    **dict.fromkeys(("len", ".length", ".isEmpty"), "size"),
    **dict.fromkeys((".lower", ".toLowerCase"), ".lowerAscii"),
    **dict.fromkeys((".upper", ".toUpperCase"), ".upperAscii"),
    **dict.fromkeys(("str", ".toString"), "string"),
    **{"max": "math.greatest", "min": "math.least", "abs": "math.abs", "round": "math.round"},
    **{".any": ".exists", ".strip": ".trim"},
}
_PARSERS: Final[dict[str, Callable[[str], object]]] = {
    "timestamp": times.parse_timestamp,
    "duration": times.parse_duration,
    "decimal": decimals.to_decimal,
    ".format": formatting.count_clauses,
}


def no_clock() -> Refusal:
    message = "there is no 'now': a backfill must give the same result as the live run"
    return Refusal("no-clock", message, "compare with the record's own time, the variable 'timestamp'")


def is_known(name: str) -> bool:
    return name in OVERLOADS or any(name == known for known, _ in _SPECIAL)


def call(name: str, arguments: Sequence[Term]) -> Term:
    if special := _SPECIAL.get((name, len(arguments))):
        return special(*arguments)
    if name not in OVERLOADS:
        raise _unknown_function(name)
    arguments = _adapt(name, arguments)
    types = [argument.type for argument in arguments]
    fitting = [overload for overload in OVERLOADS[name] if _fits(overload, [t.kind for t in types], "dyn")]
    if not fitting:
        raise _no_overload(name, types)
    _check_literals(name, arguments)
    first = fitting[0]
    if ANY not in first.kinds:
        arguments = [not_null(argument) for argument in arguments]
    results = [o.result if isinstance(o.result, CelType) else o.result(*types) for o in fitting]
    if not _fits(first, [type_.kind for type_ in types]):
        return Apply(common_type(*results), _dispatch(name, fitting), tuple(arguments))
    if name in ("matches", ".matches") and isinstance(arguments[1], Constant):
        return Apply(BOOL, Operation("{f}({0})", _matcher(arguments[1].value)), (arguments[0],))
    return Apply(results[0], first.operation, tuple(arguments))


def _fits(overload: Overload, kinds: Sequence[str], wildcard: str = "") -> bool:
    return len(kinds) == len(overload.kinds) and all(
        wanted in (kind, ANY) or kind == wildcard for kind, wanted in zip(kinds, overload.kinds, strict=True)
    )


def _adapt(name: str, arguments: Sequence[Term]) -> Sequence[Term]:
    match arguments:
        case [_, _, *_] if name in ("math.greatest", "math.least"):
            for argument in arguments:
                if argument.type.kind not in (*NUMBERS, "dyn"):
                    raise mismatch(f"{name} takes numbers, not {argument.type}", "convert it to a number")
            return [access.make_list([(argument, False) for argument in arguments])]
        case [left, right] if name in ORDERINGS or name in ("+", "-", "*", "/"):
            return [
                comparisons.adapt_literal(one, other.type, comparing=name in ORDERINGS)
                for one, other in ((left, right), (right, left))
            ]
        case [left, right, *rest] if name == ".divide":
            return [left, comparisons.adapt_literal(right, left.type, comparing=False), *rest]
        case [Constant(type=CelType("double")) as literal, *rest] if name == "decimal":
            return [comparisons.adapt_literal(literal, CelType("decimal"), comparing=False), *rest]
        case [first, *rest] if name == "decimal" and not_null(first).type.schema == FLOAT:
            return [Apply(DOUBLE, Operation("{f}({0})", numbers.shortest_single), (not_null(first),)), *rest]
        case [items, *_] if name == ".join" and parameter(items.type).kind not in ("string", "dyn"):
            raise mismatch(f"{items.type} cannot be joined", "convert the items with .map(x, string(x))")
    return arguments


def _dispatch(name: str, overloads: Sequence[Overload]) -> Operation:
    arity = len(overloads[0].kinds)
    chosen: dict[tuple[type, ...], Callable[..., Any]] = {}
    message = f"{name.removeprefix('.')} does not apply to values of these types"

    def choose(classes: tuple[type, ...]) -> Callable[..., Any]:
        for overload in overloads:
            if _fits(overload, [KINDS[class_] for class_ in classes]):
                return chosen.setdefault(classes, overload.operation.as_function(arity))
        return fail(message)

    def dispatch(*values: object) -> object:
        classes = tuple(map(type, values))
        return (chosen.get(classes) or choose(classes))(*values)

    return Operation("{f}(" + ", ".join(f"{{{n}}}" for n in range(arity)) + ")", dispatch, fails=True)


def _matcher(pattern: str) -> regex.Matcher:
    matcher = regex.compile_constant(pattern)
    if isinstance(matcher, str):
        fix = "use RE2 syntax, which has no lookaround and no backreferences"
        raise Refusal("invalid-regex", f"the regular expression is not valid: {matcher}", fix)
    return matcher


def _check_literals(name: str, arguments: Sequence[Term]) -> None:
    """Refuse a literal argument that would fail on every record."""
    for position, argument in enumerate(arguments):
        if not isinstance(argument, Constant) or argument.type.kind not in ("string", "int"):
            continue
        value, is_text = argument.value, argument.type.kind == "string"
        try:
            if position == 0 and is_text and name in _PARSERS:
                _PARSERS[name](value)
            elif position == 1 and name[1:] in times.TIMESTAMP_GETTERS:
                times.zone(value)
            elif position == 1 and name in ("matches", ".matches"):
                _matcher(value)
            elif (name, position) in (("decimal", 1), (".divide", 2)):
                decimals.quantum(value)
            elif (name, position) in (("decimal", 2), (".divide", 3)):
                _check_rounding_mode(value)
        except EvaluationError as error:
            raise Refusal("invalid-literal", error.message, f"correct {argument.text}") from None


def _check_rounding_mode(mode: str) -> None:
    if mode not in decimals.ROUNDING_MODES:
        fix = suggest(mode, decimals.ROUNDING_MODES, "modes")
        raise Refusal("invalid-literal", f"{mode!r} is not a rounding mode", fix)


def _spell(name: str, kinds: Sequence[object]) -> str:
    words = list(map(str, kinds))
    if name.startswith("."):
        return f"{words[0]}{name}({', '.join(words[1:])})"
    if name[0].isalpha():
        return f"{name}({', '.join(words)})"
    return f" {name} ".join(words) if len(words) == 2 else name + words[0]


def _no_overload(name: str, types: Sequence[CelType]) -> Refusal:
    kinds = {type_.kind for type_ in types}
    if "optional" in kinds:
        fix = "take the value out of the optional with .orValue(...)"
    elif len(types) == 2 and name[0] in "+-*/%<>":
        fix = "give both sides one type that has this operator, as with double(x), int(x) or string(x)"
    else:
        forms = [_spell(name, overload.kinds) for overload in OVERLOADS[name]]
        fix = f"use {' or '.join(forms[:8])}{' ...' if len(forms) > 8 else ''}"
    return mismatch(f"{_spell(name, types)} is not defined", fix)


def _unknown_function(name: str) -> Refusal:
    bare = name.removeprefix(".")
    if bare == "now":
        return no_clock()
    if is_known(name):
        fix = "write a.hasValue(), a.value(), a.orValue(b) or a.or(b)"
        return mismatch(f"{bare} has the wrong number of arguments", fix)
    names = [known for known in (*OVERLOADS, *MACRO_NAMES, *(n for n, _ in optionals.METHODS)) if known[1:]]
    meant = _FOREIGN_NAMES.get(name) or next((known for known in (bare, f".{bare}") if known in names), None)
    if meant:
        fix = f"write x{meant}(...)" if meant.startswith(".") else f"write {meant}(x)"
    else:
        spellings = dict.fromkeys(known.removeprefix(".") for known in names if known[-1].isalnum())
        fix = suggest(bare, spellings, "functions")
    return Refusal(
        "unknown-function", f"there is no {'function' if name == bare else 'method'} {bare!r}", fix
    )
