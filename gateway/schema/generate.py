"""Random values of a type, rich in edge cases. The same seed gives the same values."""

import math
from decimal import Decimal
from random import Random
from typing import Any
from uuid import UUID

from gateway.schema.avro.binary import DOUBLE, FLOAT
from gateway.schema.logical import from_wire
from gateway.schema.types import (
    DECIMALS,
    DURATION_UNITS,
    JSON,
    NANOS_PER_DAY,
    NULL,
    TEXT_TIMES,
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
    describe,
    logical_name,
    reachable,
)
from gateway.schema.values import Branch, Timestamp

# Past either, a value ends as soon as its type lets it.
_MAX_DEPTH = 12
_MAX_VALUES = 20_000
_TEXTS = ("", " ", "null", "0", "a@example.com", "Zoë", "주문", "🙂", 'a"b\\c\n', "x" * 64)
_REALS = (0.0, -0.0, 1.0, -1.0, 0.1, 4.35, 1e-40, 3e38, math.inf, -math.inf, math.nan)
# From the second day of the year 1 to the last of 9999, which every client's date type holds.
_FIRST_DAY, _LAST_DAY = -719_161, 2_932_896


def generate(type_: Type, random: Random) -> Any:
    """Return a value in the form that `values` describes. Raises ValueError if the type has none."""
    generator = Generator(type_, random)
    if generator.height(type_) == math.inf:
        raise ValueError(f"{describe(type_)} has no finite value")
    return generator.value(type_, 0)


class Generator:
    def __init__(self, root: Type, random: Random) -> None:
        self._random = random
        self._made = 0
        self._heights: dict[Record, float] = {}
        records = [type_ for type_ in reachable(root) if isinstance(type_, Record)][::-1]
        before = None
        while before != self._heights:
            before = dict(self._heights)
            for record in records:
                members = record.fields.values()
                self._heights[record] = 1 + max((self.height(each.type) for each in members), default=0)

    def height(self, type_: Type) -> float:
        """How many records deep the shallowest value is."""
        if isinstance(type_, Union):
            return min(map(self.height, type_.branches), default=math.inf)
        if isinstance(type_, Record):
            return self._heights.get(type_, math.inf)
        return math.inf if isinstance(type_, Enum) and not type_.symbols else 0

    def _record(self, record: Record, depth: int) -> dict[str, Any]:
        oneofs: dict[str, list[Field]] = {}
        for member in record.fields.values():
            if member.oneof:
                oneofs.setdefault(member.oneof, []).append(member)
        chosen = [self._random.choice(members) for members in oneofs.values()]
        return {
            name: None if member.oneof and member not in chosen else self.value(member.type, depth, member)
            for name, member in record.fields.items()
        }

    def value(self, type_: Type, depth: int, member: Field | None = None) -> Any:
        """`member` is the field that holds the value, which may narrow it."""
        self._made += 1
        random, ending = self._random, depth > _MAX_DEPTH or self._made > _MAX_VALUES
        match type_:
            case Record():
                return self._record(type_, depth + 1)
            case Array(items) | Map(items):
                count = 0 if ending or self.height(items) == math.inf else random.randrange(3)
                values = [self.value(items, depth + 1, member) for _ in range(count)]
                return values if isinstance(type_, Array) else {_key(member, random): each for each in values}
            case Union(branches):
                ceiling = self.height(type_) + 1 if ending else math.inf
                index = random.choice([i for i, each in enumerate(branches) if self.height(each) < ceiling])
                value = self.value(branches[index], depth + 1, member)
                return value if type_.optional_of else Branch(index, value)
            case Enum(symbols=symbols):
                return random.choice(symbols)
        if member and member.bounds and type_ != NULL:
            number = _between(0, member.bounds.stop - 1, random)
            return Decimal(number) if logical_name(type_) else number
        return _leaf(type_, random)


def _key(member: Field | None, random: Random) -> str:
    kind = member.key_kind if member else "string"
    if kind == "string":
        return _text(random)
    return random.choice(("true", "false")) if kind == "bool" else str(_between(0, 2**31 - 1, random))


def _leaf(type_: Scalar | Fixed, random: Random) -> Any:
    name = logical_name(type_)
    if type_ == JSON:
        return random.choice((_text(random), 1, Decimal("4.35"), True, [None, "a"], {"a": 1}))
    if name == "uuid":
        return str(UUID(int=random.getrandbits(128), version=4))
    if name in DECIMALS and type_.logical:
        largest = 10 ** (type_.logical.precision or 30) - 1
        scale = type_.logical.scale if name == "decimal" else random.randrange(7)
        return Decimal(f"{_between(-largest, largest, random)}E{-scale}")
    if meaning := from_wire(type_):
        if name in DURATION_UNITS:
            return meaning(_between(0, NANOS_PER_DAY // DURATION_UNITS[name] - 1, random))
        per_day = NANOS_PER_DAY // TIMESTAMP_UNITS[name]
        first, last = max(_FIRST_DAY * per_day, -(2**63)), min(_LAST_DAY * per_day, 2**63 - 1)
        count = _between(first, last, random)
        return Timestamp(count * TIMESTAMP_UNITS[name]) if type_ in TEXT_TIMES else meaning(count)
    if isinstance(type_, Fixed):
        return random.randbytes(type_.size)
    match type_.kind:
        case "boolean":
            return random.random() < 0.5
        case "int" | "long":
            bound = 2**31 if type_.kind == "int" else 2**63
            return _between(-bound, bound - 1, random)
        case "float" | "double":
            form = FLOAT if type_.kind == "float" else DOUBLE
            number = random.choice(_REALS) if random.random() < 0.4 else round(random.uniform(-1e3, 1e4), 2)
            return form.unpack(form.pack(number))[0]
        case "bytes":
            return random.randbytes(random.choice((0, 1, 8, 64)))
        case "string":
            return _text(random)
    return None


def _between(low: int, high: int, random: Random) -> int:
    # 64 takes a second byte in Avro, and 2**53 + 1 is the first whole number that a double rounds.
    edge = random.choice((low, high, 0, 1, -1, 63, 64, 2**53 + 1))
    number = random.choice((edge, random.randint(1, 1000), random.randint(low, high)))
    return min(max(number, low), high)


def _text(random: Random) -> str:
    if random.random() < 0.4:
        return random.choice(_TEXTS)
    return "".join(random.choices("abcdefghijklmnopqrstuvwxyz", k=random.randint(3, 12)))
