"""Learns how producers lay out their JSON, as patterns that match only valid records.

A layout holds the schema's names in some order, and nothing of any record.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, TypeAlias

from gateway.schema.cycles import Cycles
from gateway.schema.jsonschema.shapes import NUMBER
from gateway.schema.jsonschema.text import BadJson, load
from gateway.schema.types import (
    BOOLEAN,
    DATE,
    DATE_TIME,
    LONG,
    STRING,
    Array,
    Enum,
    Field,
    Record,
    Type,
    accepts_null,
    without_null,
)

# Names, and positions in a list. The position FIRST_ITEMS stands for all that follows those.
Path: TypeAlias = tuple[str | int, ...]
# A field's text, or with True its explicit null.
Capture: TypeAlias = tuple[Path, bool]

FIRST_ITEMS = 8
MAX_LAYOUTS = 3
MAX_DEPTH = 8
_MAX_MEMBERS = 500
_MAX_SYMBOLS = 50
_MAX_ITEMS = 1000
# For a producer that keeps no order: `re` caches what it compiles.
_MAX_PATTERNS = 32
# A prime, so that no rhythm in the records hides a layout.
_LEARN_EVERY = 4093

# The parser is quicker for a longer string, and for a record that is mostly long ones.
_MAX_TEXT, _TEXT_PER_VALUE = 500, 100

# No group is possessive: Python 3.11.4 and earlier get that wrong.
_TEXT = rf'[^"\\\x00-\x1f]{{0,{_MAX_TEXT}}}+'
_WHOLE = "-?+[1-9][0-9]{0,17}+"
_DAY = (
    "[12][0-9][0-9][0-9]-(?:(?:0[1-9]|1[012])-(?:[01][1-9]|10|2[0-8])|(?:0[13-9]|1[012])-(?:29|30)"
    "|(?:0[13578]|1[02])-31|(?<=(?:[02468][48]|[2468]0|[13579][26])-)02-29)"
)
_HOUR = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_BARE: Mapping[Type, str] = {
    BOOLEAN: "true|false",
    LONG: f"{_WHOLE}|0",
    NUMBER: rf"(?:{_WHOLE}|0|-0(?=\.))(?:\.[0-9]{{1,30}}+|)",
}
_QUOTED: Mapping[Type, str] = {
    STRING: _TEXT,
    DATE: _DAY,
    DATE_TIME: rf"{_DAY}T{_HOUR}:[0-5][0-9](?:\.[0-9]{{1,9}}+|)(?:Z|[+-]{_HOUR})",
}
_needs_no_escape = re.compile(_TEXT).fullmatch


def is_quoted(type_: Type) -> bool:
    """Whether the text that is captured for such a value is what stands between quotes."""
    return isinstance(type_, Enum) or type_ in _QUOTED


@dataclass(frozen=True, slots=True)
class _Layout:
    orders: Mapping[Record, Sequence[str]]
    # After each comma and colon, as Python's json module has it.
    space: str


class Layouts:
    """`matchers` has, for each layout, its `fullmatch` and what puts its groups in the order of `captures`.

    A field in `never_null` is matched where it is left out, and not where it is null.
    """

    def __init__(self, root: Record, captures: Sequence[Capture], never_null: Collection[Path]) -> None:
        self.matchers: list[tuple[Callable[[str], re.Match[str] | None], Callable[..., Any]]] = []
        self._root = root
        self._captures = captures
        self._never_null = never_null
        self._known: list[_Layout] = []
        self._patterns: set[str] = set()
        self._misses = 0

    def learn(self, text: str) -> bool:
        """Take a text that nothing matched, and return whether something does now. It tries ever less."""
        self._misses += 1
        if self._misses.bit_count() > 1 and self._misses % _LEARN_EVERY:
            return False
        if len(text) > _MAX_TEXT + _TEXT_PER_VALUE * text.count(","):
            return False
        orders = dict(self._known[0].orders) if self._known else {}
        try:
            _note_orders(load(text.encode()), self._root, orders, MAX_DEPTH)
        except BadJson:
            return False
        layout = _Layout(orders, " " * text[text.find('":') :].startswith('": '))
        if layout in self._known:
            return False
        writer = _PatternWriter(layout, self._captures, self._never_null)
        pattern = writer.record(self._root, (), MAX_DEPTH)
        if not pattern or len(self._patterns | {pattern}) > _MAX_PATTERNS:
            return False
        self._patterns.add(pattern)
        # A group that never matches stands for each capture that the pattern lacks.
        compiled = re.compile(rf"{pattern}\n?+(?P<none>){{0}}")
        if not compiled.fullmatch(text):
            return False
        none = compiled.groupindex["none"]
        groups = [compiled.groupindex.get(f"g{index}", none) - 1 for index in range(len(self._captures))]
        # With fewer than two, it would give no tuple.
        arrange = itemgetter(*groups, 0, 0)
        self.matchers[:] = [(compiled.fullmatch, arrange), *self.matchers[: MAX_LAYOUTS - 1]]
        self._known = [layout, *self._known[: MAX_LAYOUTS - 1]]
        return True


def _note_orders(value: Any, type_: Type, orders: dict[Record, Sequence[str]], depth: int) -> None:
    type_ = without_null(type_)
    if depth and isinstance(type_, Array) and isinstance(value, list):
        for item in value:
            _note_orders(item, type_.items, orders, depth - 1)
    elif depth and isinstance(type_, Record) and isinstance(value, dict):
        seen = [name for name in value if name in type_.fields]
        orders[type_] = _full_order(seen, orders.get(type_, list(type_.fields)), type_)
        for name in seen:
            _note_orders(value[name], type_.fields[name].type, orders, depth - 1)


def _full_order(seen: list[str], known: Sequence[str], record: Record) -> Sequence[str]:
    """Return an order of all the fields that has those seen as they were."""
    present = set(seen)
    for order in (known, list(record.fields), sorted(record.fields)):
        if [name for name in order if name in present] == seen:
            return order
    merged = seen.copy()
    for at, name in enumerate(known):
        if name not in present:
            merged.insert(merged.index(known[at - 1]) + 1 if at else 0, name)
    return merged


def _repeated(pattern: str) -> str:
    """Inside a repeat, `re` keeps a copy of all groups for each choice, until an atomic group ends."""
    return f"(?>(?:(?>{pattern})){{0,{_MAX_ITEMS}}})"


class _PatternWriter:
    """Each method returns "" for what it has no pattern for. A path is None where nothing is captured."""

    def __init__(self, layout: _Layout, captures: Sequence[Capture], never_null: Collection[Path]) -> None:
        self._orders = layout.orders
        self._colon, self._comma = f":{layout.space}", f",{layout.space}"
        self._groups = {capture: f"?P<g{index}>" for index, capture in enumerate(captures)}
        self._never_null = never_null
        self._cycles = Cycles()
        self._members = 0

    def record(self, record: Record, path: Path | None, depth: int) -> str:
        members, comma = [], self._comma
        for name in self._orders.get(record, record.fields):
            member = record.fields[name]
            if pattern := self._member(member, None if path is None else (*path, name), depth):
                members.append((pattern, member.none_means == "null"))
            elif member.none_means == "null":
                return ""
        first = next((at for at, (_, required) in enumerate(members) if required), None)
        if first is None:
            return rf"\{{{''.join(f'(?:{each}(?:{comma}(?![}}])|(?=[}}]))|)' for each, _ in members)}\}}"
        before = (f"(?:{each}{comma}|)" for each, _ in members[:first])
        after = (
            comma + each if required else f"(?:{comma}{each}|)" for each, required in members[first + 1 :]
        )
        return rf"\{{{''.join((*before, members[first][0], *after))}\}}"

    def _member(self, member: Field, path: Path | None, depth: int) -> str:
        self._members += 1
        if self._members > _MAX_MEMBERS or not _needs_no_escape(member.name):
            return ""
        nullable = (
            accepts_null(member.type) and member.none_means != "absent" and path not in self._never_null
        )
        value = self._value(without_null(member.type), path, depth, nullable=nullable)
        return value and f'"{re.escape(member.name)}"{self._colon}{value}'

    def _value(self, type_: Type, path: Path | None, depth: int, *, nullable: bool) -> str:
        if isinstance(type_, Record) and depth and not self._cycles.holds_itself(type_):
            content = self.record(type_, path, depth - 1)
        elif isinstance(type_, Array) and depth:
            content = self._list(type_.items, path, depth - 1)
        elif isinstance(type_, Enum) and len(type_.symbols) <= _MAX_SYMBOLS:
            content = "|".join(re.escape(each) for each in type_.symbols if _needs_no_escape(each))
        else:
            content = _QUOTED.get(type_) or _BARE.get(type_, "")
        if not content:
            return ""
        quote = '"' * is_quoted(type_)
        pattern = f"{quote}({self._group(path, null=False)}{content}){quote}"
        return f"(?:{pattern}|({self._group(path, null=True)}null))" if nullable else pattern

    def _list(self, items: Type, path: Path | None, depth: int) -> str:
        item = partial(self._value, without_null(items), depth=depth, nullable=accepts_null(items))
        if not (any_item := item(None)):
            return ""
        if path is None or not (rest := self._groups.get(((*path, FIRST_ITEMS), False))):
            return rf"\[{_repeated(f'{any_item}(?:{self._comma}(?![]])|(?=]))')}\]"
        # A group that repeats keeps only its last match.
        first = [item((*path, position)) for position in range(FIRST_ITEMS)]
        opened = f"(?:{self._comma}".join(first)
        return rf"\[(?:{opened}({rest}{_repeated(self._comma + any_item)}){'|)' * FIRST_ITEMS}\]" * all(first)

    def _group(self, path: Path | None, *, null: bool) -> str:
        return "?:" if path is None else self._groups.get((path, null), "?:")
