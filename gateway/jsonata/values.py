"""Carries a record into JSONata's few types and back, with no value changed on the way.

A value that JSON cannot hold, and that the expression only moves, travels as a token. One that the
expression looks at must be exact as a double, or the record is refused.
"""

import math
import secrets
from collections.abc import Container
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import Any, TypeAlias

from gateway.jsonata.program import INEXACT_FROM, Program
from gateway.jsonata.shapes import BRANCH, names_branches
from gateway.schema.convert import Converters, branches_of
from gateway.schema.fit import Fitters, at_field, kind_of
from gateway.schema.logical import Convert, to_wire
from gateway.schema.plain import parse_decimal, parse_time, to_plain
from gateway.schema.types import (
    INT,
    JSON,
    NO_DEFAULT,
    NULL,
    STRING,
    TEXT_DATE,
    TEXT_TIMES,
    TEXT_TIMESTAMP,
    WIDE_TIMESTAMP,
    Array,
    Enum,
    Fixed,
    Logical,
    Map,
    Record,
    Scalar,
    Type,
    Union,
    accepts_null,
    join_path,
    logical_name,
    reachable,
    short_name,
)
from gateway.schema.values import NULLS, Branch, ValueFault, is_absent, is_null

# A record's name and one of its fields. Unlike paths, these are finite in a type that holds itself.
Owner: TypeAlias = tuple[str, str]
_Tokens: TypeAlias = dict[str, tuple[Any, Type]]

TIMES = ("timestamp", "duration")
# The kinds that JSON holds as they are.
PLAIN = ("null", "bool", "string")
# The times that an expression sees as RFC 3339 text.
AS_TEXT = (TEXT_TIMESTAMP, TEXT_DATE, WIDE_TIMESTAMP)
_NUMBERS = ("int", "double", "decimal", *TIMES)
_KINDS: dict[type, tuple[str, ...]] = {
    type(None): ("null",),
    bool: ("bool",),
    int: _NUMBERS,
    float: _NUMBERS,
    str: ("string",),
    list: ("list",),
    dict: ("map",),
}
_ANY_NUMBER = Scalar("bytes", Logical("big-decimal"))
# Every decimal number of this many digits comes back from a double unchanged.
_EXACT_DIGITS = 15


@dataclass(frozen=True, slots=True, kw_only=True)
class Mapper:
    program: Program
    source: Type
    target: Type
    # The source's fields whose values the expression looks at.
    inspected: frozenset[Owner]
    # The target's fields that the expression can write.
    written: frozenset[Owner]
    # Text that may be named as a stray field, because it is no record's data.
    nameable: frozenset[str]

    def compile(self) -> Convert:
        """Return the function from a source value to a target value, for one thread. It raises ValueFault."""
        tokens: _Tokens = {}
        # No record can guess this, and so pass for another field's token.
        mark = f"<{secrets.token_hex(16)}>"
        export = _Exporter(self.inspected, tokens, mark).exporter(self.source, "", ("", ""))
        omits = any(isinstance(each, Record) and each.is_json for each in reachable(self.source))
        restore, fit = (
            _Restorer(self.written, self.nameable, tokens, each, omits=omits).fitter(self.target, "")
            for each in (mark, "")
        )
        evaluate = self.program.evaluate

        def migrate(value: Any) -> Any:
            try:
                result = evaluate(export(value))
                return restore(result) if tokens else fit(result)
            finally:
                tokens.clear()

        return migrate


def _inexact(path: str = "") -> ValueFault:
    return ValueFault("inexact", "JSONata computes with doubles, which would round this value", path)


def _is_exact(number: int | float | Decimal) -> bool:
    if isinstance(number, Decimal):
        digits = "".join(map(str, number.as_tuple().digits)).strip("0")
        return len(digits) <= _EXACT_DIGITS and abs(number) < INEXACT_FROM and number.adjusted() > -300
    return math.isfinite(number) if isinstance(number, float) else -INEXACT_FROM < number < INEXACT_FROM


class _Exporter:
    def __init__(self, inspected: Container[Owner], tokens: _Tokens, mark: str) -> None:
        self._inspected, self._tokens, self._mark = inspected, tokens, mark
        self._records: dict[Record, Convert] = {}

    def exporter(self, type_: Type, path: str, owner: Owner) -> Convert:
        match type_:
            case Record():
                return at_field(path, self._records.get(type_) or self._record(type_))
            case Array(items) | Map(items):
                item = self.exporter(items, join_path(path, "[]"), owner)
                if isinstance(type_, Array):
                    return lambda value: [item(each) for each in value]
                return lambda value: {_key(key, path): item(each) for key, each in value.items()}
            case Union(branches):
                if type_.optional_of:
                    present = self.exporter(type_.optional_of, path, owner)
                    return lambda value: None if value is None else present(value)
                exporters = [self._branch(each, type_, path, owner) for each in branches]
                return lambda value: exporters[value.index](value.value)
        if type_ == JSON:
            return self._untyped(path, owner)
        return _as_json(type_, path) if owner in self._inspected else self._moved(type_, only_if_needed=True)

    def _untyped(self, path: str, owner: Owner) -> Convert:
        number = self.exporter(_ANY_NUMBER, path, owner)

        def export(value: Any) -> Any:
            if type(value) is dict:
                return {_key(key, path): export(each) for key, each in value.items()}
            if type(value) is list:
                return [export(each) for each in value]
            inexact = type(value) is Decimal or (type(value) is int and not _is_exact(value))
            return number(Decimal(value)) if inexact else value

        return export

    def _record(self, record: Record) -> Convert:
        members: list[tuple[str, Convert]] = []
        in_order = dict.fromkeys(record.fields)
        # A list that is left out would look like one that JSONata lost.
        omissible = [f for f in record.fields.values() if f.none_means != "null" and not _has_list(f.type)]

        def export_record(value: Any) -> Any:
            exported = in_order | value
            if len(exported) > len(in_order):
                exported = {name: value[name] for name in in_order}
            for name, export in members:
                exported[name] = export(value[name])
            for member in omissible:
                if is_absent(value, member):
                    del exported[member.name]
            return exported

        self._records[record] = export_record
        exporters = [(n, self.exporter(f.type, n, (record.name, n))) for n, f in record.fields.items()]
        members += [(name, export) for name, export in exporters if export is not _as_it_is]
        return self._records[record]

    def _branch(self, branch: Type, union: Union, path: str, owner: Owner) -> Convert:
        if isinstance(branch, Scalar | Fixed | Enum) and branch != NULL and owner not in self._inspected:
            return self._moved(branch, only_if_needed=False)
        export = self.exporter(branch, path, owner)
        if isinstance(branch, Record) and names_branches(union):
            label = {BRANCH: _label(branch, union)}
            return lambda value: export(value) | label
        return export

    def _moved(self, type_: Scalar | Fixed | Enum, *, only_if_needed: bool) -> Convert:
        tokens, mark, kind = self._tokens, self._mark, kind_of(type_)

        def token(value: Any) -> str:
            text = f"{mark}{len(tokens)}"
            tokens[text] = value, type_
            return text

        if only_if_needed and (kind in PLAIN or type_ == INT):
            return _as_it_is
        if only_if_needed and kind == "int":
            return lambda value: value if -INEXACT_FROM < value < INEXACT_FROM else token(value)
        return token


def _as_it_is(value: Any) -> Any:
    return value


def _key(key: str, path: str) -> str:
    if key == BRANCH:
        raise ValueFault("ambiguous-union", f"a map's key {BRANCH} would pass for a branch's name", path)
    return key


def _label(branch: Record, union: Union) -> str:
    alike = [
        each for each in union.branches if isinstance(each, Record) and short_name(each) == short_name(branch)
    ]
    return short_name(branch) if len(alike) == 1 else branch.name


def _as_json(type_: Scalar | Fixed | Enum, path: str) -> Convert:
    """A time is the number that Avro stores."""
    kind = kind_of(type_)
    if kind in PLAIN or type_ == INT:
        return _as_it_is
    if logical_name(type_) in AS_TEXT:
        return lambda value: to_plain(value, type_)
    stored = to_wire(type_) if kind in TIMES and not isinstance(type_, Enum) else None

    def number(value: Any) -> Any:
        value = stored(value) if stored else value
        if kind == "bytes":
            raise ValueFault("wrong-type", "JSONata can move bytes, and not look at them", path)
        if not _is_exact(value):
            raise _inexact(path)
        return float(value) if kind == "decimal" else value

    return number


class _Restorer(Fitters):
    """Adds to the usual checks those for what JSONata does to numbers, lists and unions."""

    def __init__(
        self, written: Container[Owner], nameable: Container[str], tokens: _Tokens, mark: str, *, omits: bool
    ) -> None:
        """If the source `omits` absent fields, nothing stands for null where a target must have one.

        With no `mark`, this serves only the records that needed no token.
        """
        super().__init__(nameable=nameable)
        if mark:
            # Any text may be a token.
            del self._as_it_is[STRING]
        self._omits = omits
        self._written, self._tokens, self._mark = written, tokens, mark
        self._converter = cache(Converters(narrowing=True).converter)

    def fitter(self, target: Type, path: str) -> Convert:
        fit, tokens, mark = super().fitter(target, path), self._tokens, self._mark
        if isinstance(target, Record):
            fit = self._checked_record(target, path, fit)
        elif target == JSON:
            return self._untyped(path, fit)

        if not mark:
            return fit

        def restore(value: Any) -> Any:
            if type(value) is not str or mark not in value:
                return fit(value)
            if value not in tokens:
                raise _inexact(path)
            moved, type_ = tokens[value]
            convert = self._converter(type_, target, path)
            return convert(moved) if convert else moved

        return restore

    def _untyped(self, path: str, fit: Convert) -> Convert:
        """Tokens can lie at any depth."""

        def restore(value: Any) -> Any:
            if type(value) is dict and not any(map(self._is_marked, value)):
                return {key: restore(each) for key, each in value.items()}
            if type(value) is list:
                return [restore(each) for each in value]
            if type(value) is str and value in self._tokens:
                return self._tokens[value][0]
            if type(value) is dict or (type(value) is str and self._is_marked(value)):
                raise _inexact(path)
            if type(value) in (int, float) and not _is_exact(value):
                raise _inexact(path)
            return value

        return lambda value: fit(restore(value))

    def _is_marked(self, text: str) -> bool:
        return bool(self._mark) and self._mark in text

    def _checked_record(self, record: Record, path: str, fit: Convert) -> Convert:
        lists = [
            name
            for name, member in record.fields.items()
            if (record.name, name) in self._written and _has_list(member.type)
        ]
        either = [
            f.name for f in record.fields.values() if f.none_means == "either" and not _has_list(f.type)
        ]

        nulls = {
            f.name: None for f in record.fields.values() if f.default is NO_DEFAULT and accepts_null(f.type)
        }

        def fit_record(value: Any) -> Any:
            if type(value) is dict:
                if BRANCH in value:
                    if not _answers_to(record, value[BRANCH]):
                        raise ValueFault("wrong-type", "the record is of another branch of its union", path)
                    value = {name: member for name, member in value.items() if name != BRANCH}
                for name in lists:
                    if name not in value:
                        message = "JSONata gave nothing for this list: put its expression in [ ]"
                        raise ValueFault("missing-field", message, join_path(path, name))
                value = nulls | value if self._omits else value
            fitted = fit(value)
            if either and (stated := [name for name in either if name in value and is_null(fitted[name])]):
                fitted[NULLS] = stated
            return fitted

        return fit_record

    def _union(self, target: Union, path: str) -> Convert:
        fitters = [self.fitter(branch, path) for branch in target.branches]
        if target.optional_of:
            present = fitters[target.branches.index(target.optional_of)]
            return lambda value: None if value is None else present(value)

        def fit_branch(value: Any) -> Branch:
            fitted, faults = [], []
            for index in _candidates(value, target, path):
                try:
                    fitted.append(Branch(index, fitters[index](value)))
                except ValueFault as fault:
                    faults.append(fault)
            if len(fitted) > 1:
                raise ValueFault("ambiguous-union", "the value fits several branches of the union", path)
            if not fitted:
                raise (
                    faults[0] if faults else ValueFault("wrong-type", "it fits no branch of the union", path)
                )
            return fitted[0]

        return fit_branch

    def _leaf(self, target: Scalar | Fixed | Enum) -> Convert:
        fit, kind = super()._leaf(target), kind_of(target)
        if kind in (*PLAIN, "bytes") or target in TEXT_TIMES:
            return fit

        def fit_number(value: Any) -> Any:
            if type(value) is str and kind in ("decimal", *TIMES):
                value = parse_decimal(value) if kind == "decimal" else parse_time(value, logical_name(target))
            elif type(value) in (int, float):
                value = float(value) if kind == "double" else value
                value = Decimal(repr(value)) if kind == "decimal" and type(value) is float else value
                if not _is_exact(value):
                    raise _inexact()
            return fit(value)

        return fit_number


def _has_list(type_: Type) -> bool:
    return any(isinstance(branch, Array) for branch in branches_of(type_))


def _answers_to(record: Record, label: object) -> bool:
    names = (record.name, *record.aliases)
    return label in names or label in [name.rpartition(".")[2] for name in names]


def _candidates(value: Any, union: Union, path: str) -> list[int]:
    """Return the branches that a value may be meant for. An object's fields never decide that."""
    branches = list(enumerate(union.branches))
    if type(value) is dict and BRANCH in value:
        return [i for i, each in branches if isinstance(each, Record) and _answers_to(each, value[BRANCH])]
    if type(value) is dict and names_branches(union):
        if maps := [i for i, each in branches if isinstance(each, Map)]:
            return maps
        raise ValueFault("ambiguous-union", f"the object needs a {BRANCH} key that names its branch", path)
    kinds = _KINDS.get(type(value), ())
    return [
        i for i, each in branches if kind_of(each) in kinds or (type(value) is str and each in TEXT_TIMES)
    ]
