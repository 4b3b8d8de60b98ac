"""Values as Python programs have them: datetime, Decimal, bytes and UUID, and bare unions."""

import enum
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, TypeAlias
from uuid import UUID

from gateway.schema.fit import Fitters, kind_of
from gateway.schema.logical import Convert
from gateway.schema.plain import to_plain
from gateway.schema.types import (
    DURATION_UNITS,
    JSON,
    NO_DEFAULT,
    TEXT_DATE,
    TEXT_TIMES,
    WIDE_DURATION,
    Array,
    Enum,
    Fixed,
    Map,
    Record,
    Scalar,
    Type,
    Union,
    describe,
    join_path,
    logical_name,
    without_null,
)
from gateway.schema.values import NULLS, UNDECLARED, Branch, Duration, Timestamp, ValueFault, is_absent

# Gives the function that respells one kind of leaf, or None for a leaf that stays as it is.
Leaves: TypeAlias = Callable[[Scalar | Fixed], Convert | None]

_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Variant(dict[str, Any]):
    """A record in a union of several, with its type's full name: the fields alone may fit another too."""

    def __init__(self, name: str, fields: Mapping[str, Any]) -> None:
        super().__init__(fields)
        self.name = name


def natural_speller(type_: Type) -> Convert:
    return _Spellers(_natural_leaf).speller(type_) or _same


def plain_speller(type_: Type) -> Convert:
    """Return `to_plain` for one type. It passes over all that JSON spells as Python does."""
    return _Spellers(_plain_leaf).speller(type_) or _same


def _same(value: Any) -> Any:
    return value


class _Spellers:
    def __init__(self, leaves: Leaves) -> None:
        self._leaves = leaves
        self._records: dict[Record, Convert | None] = {}

    def speller(self, type_: Type) -> Convert | None:
        if isinstance(type_, Record):
            return self._records[type_] if type_ in self._records else self._record(type_)
        if isinstance(type_, Union):
            return self._union(type_)
        if not isinstance(type_, Array | Map):
            return None if isinstance(type_, Enum) else self._leaves(type_)
        if (item := self.speller(type_.items)) is None:
            return None
        if isinstance(type_, Array):
            return lambda items: [item(each) for each in items]
        return lambda items: {key: item(each) for key, each in items.items()}

    def _union(self, union: Union) -> Convert | None:
        if union.optional_of:
            present = self.speller(union.optional_of)
            return present and (lambda value: None if value is None else present(value))
        spellers = [self.speller(branch) or _same for branch in union.branches]
        shapes = sum(kind_of(branch) == "map" for branch in union.branches)
        names = [each.name if shapes > 1 and isinstance(each, Record) else None for each in union.branches]

        def spell_branch(value: Branch | None) -> Any:
            if value is None:
                return None
            spelled, name = spellers[value.index](value.value), names[value.index]
            return spelled if name is None else Variant(name, spelled)

        return spell_branch

    def _record(self, record: Record) -> Convert | None:
        members: list[tuple[str, Convert]] = []
        omissible = [each for each in record.fields.values() if each.none_means != "null"]
        spell_json = self._leaves(JSON) or _same

        def spell_record(value: dict[str, Any]) -> Any:
            spelled = value.copy()
            for name, spell in members:
                spelled[name] = spell(value[name])
            if record.is_json:
                for member in omissible:
                    if is_absent(value, member):
                        del spelled[member.name]
                spelled.pop(NULLS, None)
                spelled.update(spell_json(spelled.pop(UNDECLARED, {})))
            return spelled

        self._records[record] = spell_record
        members += [
            (name, spell) for name, each in record.fields.items() if (spell := self.speller(each.type))
        ]
        if not (members or record.is_json):
            self._records[record] = None
        return self._records[record]


def _plain_leaf(type_: Scalar | Fixed) -> Convert | None:
    if kind_of(type_) in ("null", "bool", "int", "string"):
        return None
    return lambda value: to_plain(value, type_)


def _natural_leaf(type_: Scalar | Fixed) -> Convert | None:
    name = logical_name(type_)
    if name == "uuid":
        return UUID
    if kind_of(type_) not in ("timestamp", "duration"):
        return None
    meaning: Callable[[timedelta], Any]
    if name == WIDE_DURATION:
        meaning = _same
    elif name in DURATION_UNITS:
        meaning = lambda span: (_EPOCH + span).time()  # noqa: E731
    elif name in ("date", TEXT_DATE):
        meaning = _EPOCH.date().__add__
    else:
        meaning = (_EPOCH if name.startswith("local") else _UTC_EPOCH).__add__

    def spell_time(value: Timestamp | Duration) -> Any:
        micros, finer = divmod(value.nanos, 1000)
        try:
            # What Python's classes would round or refuse stays as it is stored.
            return to_plain(value, type_) if finer else meaning(timedelta(0, 0, micros))
        except OverflowError:
            return to_plain(value, type_)

    return spell_time


class NaturalFitters(Fitters):
    """Takes JSON's spellings too, except base64: text is never taken for bytes, nor bytes for text."""

    def __init__(self) -> None:
        super().__init__(from_json=True, nameable=None)

    def faults(self, value: Any, type_: Type, path: str = "") -> Iterator[ValueFault]:
        """Yield every fault of a value, where a fitter stops at the first."""
        shape = without_null(type_)
        if isinstance(shape, Record) and isinstance(value, dict):
            for name in () if shape.open else value:
                if name not in shape.fields:
                    stray = join_path(path, name) if isinstance(name, str) else path
                    yield ValueFault("undeclared-field", "the schema has no such field", stray)
            for name, member in shape.fields.items():
                if name in value:
                    yield from self.faults(value[name], member.type, join_path(path, name))
                elif member.default is NO_DEFAULT:
                    yield ValueFault("missing-field", "the field is required", join_path(path, name))
        elif isinstance(shape, Array) and type(value) is list:
            for item in value:
                yield from self.faults(item, shape.items, join_path(path, "[]"))
        else:
            try:
                self.fitter(type_, path)(value)
            except ValueFault as fault:
                yield fault

    def _record(self, target: Record) -> Convert:
        fit = super()._record(target)

        def fit_any_dict(value: Any) -> Any:
            if target.open and isinstance(value, dict) and (stray := value.keys() - target.fields.keys()):
                kept = self.fitter(JSON, "")({name: each for name, each in value.items() if name in stray})
                return fit({name: value[name] for name in value.keys() - stray} | {UNDECLARED: kept})
            return fit(dict(value) if type(value) is not dict and isinstance(value, dict) else value)

        self._records[target] = fit_any_dict
        return fit_any_dict

    def _union(self, target: Union, path: str) -> Convert:
        fit = super()._union(target, path)
        if target.optional_of:
            return fit
        named = {
            branch.name: (index, self.fitter(branch, path))
            for index, branch in enumerate(target.branches)
            if isinstance(branch, Record)
        }

        def fit_variant(value: Any) -> Any:
            if type(value) is Variant and value.name in named:
                index, fit_record = named[value.name]
                return Branch(index, fit_record(value))
            if type(value) is not dict and isinstance(value, dict):
                raise ValueFault(
                    "wrong-type", "expected a plain dict, or a Variant that names a branch", path
                )
            return fit(value)

        return fit_variant

    def _leaf(self, target: Scalar | Fixed | Enum) -> Convert:
        fit, kind = super()._leaf(target), kind_of(target)
        casts = _natural_casts(target)
        refused = {"bytes": str, "string": bytes}.get(kind)

        def fit_natural(value: Any) -> Any:
            if isinstance(value, enum.Enum):
                value = value.value
            if type(value) is refused:
                raise ValueFault("wrong-type", f"expected {describe(target)}, found {type(value).__name__}")
            cast = casts.get(type(value))
            if cast is None and isinstance(value, datetime):
                cast = casts.get(datetime)
            return fit(cast(value) if cast else value)

        return fit_natural


def _natural_casts(target: Scalar | Fixed | Enum) -> dict[type, Convert]:
    name, kind = logical_name(target), kind_of(target)
    if name == "big-decimal":
        return {float: lambda number: Decimal(repr(number))}
    if name == WIDE_DURATION:
        return {timedelta: lambda span: Duration(span // _MICROSECOND * 1000)}
    if name in ("date", TEXT_DATE):
        return {date: date.isoformat}
    if kind == "timestamp":
        return {datetime: lambda moment: _instant(moment, target)}
    return {"duration": {time: time.isoformat}, "string": {UUID: str}}.get(kind, {})  # type: ignore[return-value]


def _instant(moment: datetime, target: Type) -> Timestamp | str:
    """The host's time zone must never enter the data."""
    is_local = logical_name(target).startswith("local")
    if (moment.utcoffset() is None) != is_local:
        problem = "takes no time zone" if is_local else "needs a datetime with a time zone"
        raise ValueFault("time-zone", f"a {describe(target)} {problem}")
    if target in TEXT_TIMES and moment.utcoffset():
        return moment.isoformat()
    return Timestamp((moment - (_EPOCH if is_local else _UTC_EPOCH)) // _MICROSECOND * 1000)
