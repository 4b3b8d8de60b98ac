"""Makes up records that satisfy a contract: guesses from its hints, and redoes what a rule refuses."""

import math
import string
from collections.abc import Callable, Container, Iterable
from dataclasses import replace
from decimal import Decimal
from functools import cache, partial
from random import Random
from typing import Any

from gateway.contract.model import Contract, Version
from gateway.pipeline.compiler import compile_reader
from gateway.pipeline.offline import OfflineContract, Verdict
from gateway.pipeline.outcome import Violation
from gateway.schema.codecs import compile_encoder
from gateway.schema.fit import Fitters, kind_of
from gateway.schema.generate import Generator, generate
from gateway.schema.types import (
    DURATION_UNITS,
    TIMESTAMP_UNITS,
    Array,
    Enum,
    Field,
    Fixed,
    Map,
    Record,
    Scalar,
    Type,
    Union,
    logical_name,
    without_null,
)
from gateway.schema.values import NULLS, UNDECLARED, Timestamp, ValueFault
from gateway.traffic.hints import Bounds, ContractHints, Hints, name_of
from gateway.traffic.patterns import sampler

Maker = Callable[[], Any]

_FIRST_TRIES = 3000
# Once there is a sound record to fall back on.
_LATER_TRIES = 12
_HARD_TRIES = 200
_KEPT_RECORDS = 50
_REPAIRS = 30
# Rules and migrations take turns along the versions, so they count as one stage.
_STAGES_LEFT = {"identify": 2, "decode": 2, "protect": 0, "encode": 0}
_SHALLOW = 4
_LETTERS = (string.ascii_lowercase * 10)[:256].encode()
_MAX_SIZE = 10_000
# Times fall in 2025, and not around now, so that a seed always gives the same records.
_YEAR_START_NS, _YEAR_NS = 1_735_689_600 * 10**9, 365 * 86_400 * 10**9


class CannotGenerate(Exception):
    """Names what the nearest guess still broke."""


class Records:
    """Sound records of one version and event type. `check` judges a payload, and `examples` are sound."""

    def __init__(
        self,
        contract: Contract,
        version: Version,
        random: Random,
        *,
        judge: OfflineContract,
        check: Callable[[bytes], Verdict],
        examples: Iterable[Any],
    ) -> None:
        self._version, self._random, self._judge, self._check = version, random, judge, check
        self._hints = ContractHints(contract, version)
        self._values = _Values(version.type, random, self._hints)
        if self._values.height(version.type) == math.inf:
            raise CannotGenerate("its schema has no finite value")
        self._write = compile_encoder(version.schema)
        self._sound = list(examples)
        self._unruled = self._values.names - self._hints.ruled
        # Whether guessing has ever taken long, so that it is not tried at length again.
        self._is_hard = False

    def next(self) -> Verdict:
        values = self._values
        values.trust = 1.0
        value = values.fresh()
        first = verdict = self._verdict(value)
        for attempt in range(_LATER_TRIES if self._sound and self._is_hard else _FIRST_TRIES):
            if not verdict.violations:
                break
            self._is_hard |= attempt > _HARD_TRIES
            # A hint can be the wrong way round, as under a negation.
            values.trust = 0.7
            blamed = self._blamed(verdict.violations) if attempt % 10 < 9 else values.names
            other = values.redo(value, self._version.type, blamed)
            if _distance(judged := self._verdict(other)) <= _distance(verdict):
                value, verdict = other, judged
        if not verdict.violations:
            self._sound = [*self._sound[-_KEPT_RECORDS:], value]
            return verdict
        if not self._sound:
            # A schema shows one fault at a time, and later guesses break what the first had right.
            nearest = min(first, verdict, key=_distance)
            raise CannotGenerate("\n".join(f"  {each.describe()}" for each in nearest.violations))
        return self._variation(self._random.choice(self._sound))

    def _variation(self, sound: Any) -> Verdict:
        """Keep what the rules read. Something else, such as a mapping, may want the rest kept too."""
        self._values.trust = 1.0
        for _ in range(_LATER_TRIES):
            verdict = self._verdict(self._values.redo(sound, self._version.type, self._unruled))
            if not verdict.violations:
                return verdict
        verdict = self._verdict(sound)
        if verdict.violations:
            raise CannotGenerate(f"  {verdict.violations[0].describe()}")
        return verdict

    def _blamed(self, violations: Iterable[Violation]) -> set[str]:
        named = {name_of(path) for each in violations for path in each.field.split(", ")}
        sources = {source for name in named for source in self._hints.sources.get(name) or {name}}
        return sources & self._values.names or self._values.names

    def _verdict(self, value: Any) -> Verdict:
        try:
            return self._check(self._write(value))
        except ValueFault as fault:
            return self._judge.refuse(fault)


class SchemaRecords:
    """Extreme records of a version, with everyday values only where its schema refuses those."""

    def __init__(self, contract: Contract, version: Version, random: Random) -> None:
        self._type, self._random = version.type, random
        self._write, self._read = compile_encoder(version.schema), compile_reader(version.schema)
        # Only JSON Schema has limits that its types do not show.
        self._values = None
        if version.schema.format == "JSON":
            alone = version.without_rules()
            hints = ContractHints(replace(contract, versions={alone.number: alone}, topics=()), alone)
            self._values = _Values(version.type, random, hints)

    def payload(self) -> bytes:
        """Raises ValueFault if the schema refuses every guess, or ValueError if it has no finite value."""
        values, value = self._values, generate(self._type, self._random)
        for attempt in range(_REPAIRS if values else 0):
            try:
                return self.encoded(value)
            except ValueFault as fault:
                assert values
                # One fault shows at a time, so a record with many is made afresh.
                is_stuck = attempt % 10 == 9
                value = values.fresh() if is_stuck else values.redo(value, self._type, {name_of(fault.field)})
        return self.encoded(value)

    def encoded(self, value: Any) -> bytes:
        self._read(data := self._write(value), 0)
        return data


def _distance(verdict: Verdict) -> tuple[int, int]:
    """A record that fails early has not yet met the checks that it would fail later."""
    stages_left = (_STAGES_LEFT.get(each.stage, 1) for each in verdict.violations)
    return max(stages_left, default=0), len(verdict.violations)


class _Values(Generator):
    """Everyday values, where its parent gives extreme ones."""

    def __init__(self, root: Type, random: Random, hints: ContractHints) -> None:
        super().__init__(root, random)
        self._root, self._hints = root, hints.by_name
        self.names = {name for record in self._heights for name in record.fields}
        # How often a hint is followed.
        self.trust = 1.0
        self._maker = cache(self._compile)
        self._plan = cache(self._compile_record)

    def fresh(self) -> Any:
        self._made = 0
        return self.value(self._root, 0)

    def redo(self, value: Any, type_: Type, names: Container[str]) -> Any:
        """Return the value with new values for the fields of these names."""
        self._made = 0
        return self._redone(value, type_, names) if isinstance(type_, Record) else self.fresh()

    def _redone(self, value: Any, type_: Type, names: Container[str]) -> Any:
        shape = without_null(type_)
        if isinstance(shape, Array) and value:
            return [self._redone(each, shape.items, names) for each in value]
        if not isinstance(shape, Record) or value is None:
            return value
        redone = {name: value[name] for name in (NULLS, UNDECLARED) if name in value}
        for name, member in shape.fields.items():
            inner = without_null(member.type)
            holds_fields = isinstance(inner.items if isinstance(inner, Array) else inner, Record)
            # What holds fields is mostly entered, so that those of them that are right stay so.
            keeps = holds_fields and (
                (names is not self.names and self.trust == 1) or self._random.random() < 0.5
            )
            is_new = name in names and not keeps and not (member.oneof and value[name] is None)
            redone[name] = (
                self.value(member.type, 1, member) if is_new else self._redone(value[name], inner, names)
            )
        return redone

    def value(self, type_: Type, depth: int, member: Field | None = None) -> Any:
        if isinstance(type_, Scalar | Fixed | Enum):
            return self._maker(type_, member)()
        if isinstance(type_, Record) and depth <= _SHALLOW and (plan := self._plan(type_, depth)):
            self._made += len(plan)
            return {name: make() for name, make in plan}
        if depth > _SHALLOW or isinstance(type_, Record):
            return super().value(type_, depth, member)
        hints = self._hints.get(member.name) if member else None
        if isinstance(type_, Union):
            # Null passes few rules.
            present = type_.optional_of and self.height(type_.optional_of) < math.inf
            wanted = present and self._random.random() < (0.75 if self.trust < 1 or not hints else 1)
            return (
                self.value(without_null(type_), depth + 1, member)
                if wanted
                else super().value(type_, depth, member)
            )
        if self.height(type_.items) == math.inf or (
            isinstance(type_, Map) and member and member.key_kind != "string"
        ):
            return super().value(type_, depth, member)
        follows = self._random.random() < self.trust
        count = self._size(hints.size if hints and follows else Bounds(), 1 if follows else 0, 3)
        items = [self.value(type_.items, depth + 1, member) for _ in range(count)]
        return items if isinstance(type_, Array) else {self._word(): each for each in items}

    def _compile_record(self, record: Record, depth: int) -> list[tuple[str, Maker]]:
        """The parent makes a record that has a oneof."""
        if any(member.oneof for member in record.fields.values()):
            return []
        return [
            (name, self._maker(member.type, member))
            if isinstance(member.type, Scalar | Fixed | Enum)
            else (name, partial(self.value, member.type, depth + 1, member))
            for name, member in record.fields.items()
        ]

    def _compile(self, type_: Scalar | Fixed | Enum, member: Field | None) -> Maker:
        random, hints = self._random, self._hints.get(member.name) if member else None
        usual = self._usual(type_, member)
        if hints and member and isinstance(without_null(member.type), Array | Map):
            hints = replace(hints, size=Bounds())
        hinted = self._hinted(type_, hints) if hints else []
        if not hinted:
            return usual
        fit = Fitters(from_json=True).fitter(type_, "")

        def make() -> Any:
            if random.random() < self.trust:
                try:
                    return fit(random.choice(hinted)())
                except ValueFault:
                    pass
            return usual()

        return make

    def _usual(self, type_: Scalar | Fixed | Enum, member: Field | None) -> Maker:
        random, kind, extreme = self._random, kind_of(type_), super().value
        if type_ == Scalar("string"):
            return self._word
        if isinstance(type_, Enum):
            return partial(random.choice, type_.symbols)
        if kind == "int":
            return lambda: 1 + int(random.random() * 1000)
        if kind == "timestamp":
            return lambda: self._time(type_, Bounds())
        if kind not in ("double", "decimal") or (member and member.bounds):
            return lambda: extreme(type_, 0, member)
        fit = Fitters(from_json=True).fitter(type_, "")

        def make_number() -> Any:
            try:
                return fit(self._number(type_, Bounds()))
            except ValueFault:
                return extreme(type_, 0, member)

        return make_number

    def _hinted(self, type_: Scalar | Fixed | Enum, hints: Hints) -> list[Maker]:
        random, kind = self._random, kind_of(type_)
        makers: list[Maker] = []
        if choices := [Timestamp(c) if kind == "timestamp" and type(c) is int else c for c in hints.choices]:
            makers.append(lambda: random.choice(choices))
        if kind == "string":
            # The widest of the bounds, since they may be alternatives.
            sizes = int(min(hints.size.lows, default=0)), int(max(hints.size.highs, default=_MAX_SIZE))
            if samplers := list(filter(None, (sampler(each, *sizes) for each in hints.patterns))):
                makers.append(lambda: random.choice(samplers)(random))
            elif hints.patterns and hints.examples:
                makers.append(lambda: random.choice(hints.examples))
            elif hints.parts or hints.size.lows or hints.size.highs:
                makers.append(lambda: self._text(hints))
        elif (hints.value.lows or hints.value.highs) and logical_name(type_) not in DURATION_UNITS:
            make = self._time if kind == "timestamp" else self._number
            makers.append(lambda: make(type_, hints.value))
        return makers

    def _word(self, length: int = 8) -> str:
        return self._random.randbytes(length).translate(_LETTERS).decode()

    def _text(self, hints: Hints) -> str:
        start, inner, end = (
            self._random.choice(hints.parts.get(name, [""]))
            for name in ("startsWith", "contains", "endsWith")
        )
        fixed = len(start + inner + end)
        filler = self._word(max(self._size(hints.size, fixed + 4, fixed + 10) - fixed, 0))
        return start + filler[: len(filler) // 2] + inner + filler[len(filler) // 2 :] + end

    def _size(self, bounds: Bounds, least: int, most: int) -> int:
        return min(max(self._between(bounds, least, most), 0), _MAX_SIZE)

    def _between(self, bounds: Bounds, least: int, most: int, scale: int = 1) -> int:
        """Return a count of 1/scale within the bounds, and within the usual range where they allow."""
        if not (bounds.lows or bounds.highs):
            return least + int(self._random.random() * (most - least + 1))
        lows, highs = bounds.lows, bounds.highs
        if self._random.random() > self.trust:
            return int(self._random.choice(lows + highs) * scale) + self._random.randint(-2, 2)
        if self.trust < 1 or (lows and highs and max(lows) > min(highs)):
            # They may be alternatives, and not all meant at once.
            lows, highs = (
                self._random.sample(each, self._random.randint(0, len(each))) for each in (lows, highs)
            )
        low = math.ceil(max(lows) * scale) if lows else None
        high = math.floor(min(highs) * scale) if highs else None
        if low is None:
            low = least if high is None or high >= least else high - (most - least)
        if high is None or high < low:
            high = max(most, low + (most - least) * (low > least))
        return self._random.randrange(low, high + 1)

    def _number(self, type_: Scalar | Fixed | Enum, bounds: Bounds) -> Decimal | int:
        if kind_of(type_) == "int":
            return self._between(bounds, 1, 1000)
        places = 2
        if not isinstance(type_, Enum) and type_.logical and type_.logical.name == "decimal":
            places = max(type_.logical.scale, 0)
        return Decimal(f"{self._between(bounds, 1, 1000 * 10**places, 10**places)}E-{places}")

    def _time(self, type_: Type, bounds: Bounds) -> Timestamp:
        nanos = self._between(bounds, _YEAR_START_NS, _YEAR_START_NS + _YEAR_NS)
        return Timestamp(nanos - nanos % max(TIMESTAMP_UNITS[logical_name(type_)], 10**6))
