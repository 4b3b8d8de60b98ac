"""What a contract's rules and schemas suggest about each field's values. Fields go by their names alone."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from typing import Any

from gateway.cel.parser import Node, parse
from gateway.contract.lineage import Lineage
from gateway.contract.model import Contract, Version
from gateway.contract.places import MAP_KEY, Place
from gateway.contract.tags import split_path
from gateway.schema.plain import parse_time
from gateway.schema.types import Enum
from gateway.schema.values import ValueFault

_HOST = r"[a-z]{3,8}\.example\.com"
_UUID = "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-8[0-9a-f]{3}-[0-9a-f]{12}"
# By JSON Schema's name. CEL's `isEmail` and the like are the same, but for case and hyphens.
_FORMATS = {
    "email": r"[a-z]{3,10}@example\.com",
    "hostname": _HOST,
    "ipv4": r"192\.0\.2\.[1-9][0-9]",
    "ipv6": "2001:db8::[1-9a-f]{1,4}",
    **dict.fromkeys(("uri", "uriref", "urireference"), f"https://{_HOST}/[a-z]+"),
    "uuid": _UUID,
    "time": "1[0-9]:[0-5][0-9]:00Z",
    "duration": "PT[1-9]M",
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "=="}
_BINDING = ("all", "exists", "exists_one", "existsOne", "filter", "map")


@dataclass(slots=True)
class Bounds:
    """Constants that a number was compared with. A time is in nanoseconds."""

    lows: list[Decimal] = field(default_factory=list)
    highs: list[Decimal] = field(default_factory=list)

    def add(self, operator: str, number: Decimal | int, step: int = 0) -> None:
        if operator in (">", ">=", "=="):
            self.lows.append(Decimal(number) + step * (operator == ">"))
        if operator in ("<", "<=", "=="):
            self.highs.append(Decimal(number) - step * (operator == "<"))


@dataclass(slots=True)
class Hints:
    choices: list[Any] = field(default_factory=list)
    patterns: list[str] = field(default_factory=list)
    # A JSON Schema's `examples` and `default`.
    examples: list[Any] = field(default_factory=list)
    # By the function that asks for it: startsWith, contains or endsWith.
    parts: dict[str, list[str]] = field(default_factory=dict)
    value: Bounds = field(default_factory=Bounds)
    size: Bounds = field(default_factory=Bounds)


def name_of(path: str) -> str:
    return next((step for step in reversed(split_path(path.removesuffix(MAP_KEY))) if step != "[]"), "")


class ContractHints:
    """For the records of one version, which must pass the rules of each version that they become."""

    def __init__(self, contract: Contract, version: Version) -> None:
        self.by_name: defaultdict[str, Hints] = defaultdict(Hints)
        # For a field of any version, the fields of this one that it is made from.
        self.sources: defaultdict[str, set[str]] = defaultdict(set)
        # The fields of this version that a rule reads.
        self.ruled: set[str] = set()
        lineage = Lineage(contract)
        for target in contract.versions.values():
            if route := lineage.routes_to(target).get(version.number):
                self._made_from = {
                    name_of(path): {name_of(each) for each in derivation.sources}
                    for path, derivation in lineage.along(route).items()
                }
                for name, sources in self._made_from.items():
                    self.sources[name] |= sources
                self.ruled.update(name_of(path) for path, _ in lineage.ruled(route))
                self._take(target, is_own=target is version)

    def _take(self, version: Version, *, is_own: bool) -> None:
        for expression in filter(
            None, [version.when if is_own else None, *(r.expression for r in version.rules)]
        ):
            self._walk(parse(expression.source), {})
        if version.schema.format == "JSON":
            for text in (version.schema.text, *version.schema.references.values()):
                self._keywords(json.loads(text), "")
        for leaf in () if is_own else Place(version.type).leaves():
            if isinstance(leaf.type, Enum):
                for hints in self._about(name_of(leaf.path)):
                    hints.choices += [*leaf.type.symbols, *map(str.lower, leaf.type.symbols)]

    def _about(self, name: str) -> list[Hints]:
        return [self.by_name[each] for each in sorted(self._made_from.get(name, {name}))]

    def _walk(self, node: Node, bound: dict[str, str]) -> None:
        """`bound` gives the collection that each variable of a comprehension goes through."""
        children = node.children
        if node.kind == "method" and node.name in _BINDING and len(children) > 2:
            bound = bound | {children[-2].name: _subject(children[0], bound)}
        elif node.kind == "call" and node.name in _MIRRORED:
            self._compared(children[0], node.name, children[1], bound)
            self._compared(children[1], _MIRRORED[node.name], children[0], bound)
        elif node.kind == "call" and node.name == "in":
            for entry in children[1].children if children[1].kind in ("list", "map") else ():
                self._compared(children[0], "==", entry.children[0], bound)
            self._compared(children[1], "==", children[0], bound)
        elif node.kind in ("call", "method") and children:
            text = _constant(children[-1])
            for hints in self._about(_subject(children[0], bound)):
                if node.name == "matches" and isinstance(text, str):
                    hints.patterns.append(text)
                elif node.name in ("startsWith", "contains", "endsWith") and isinstance(text, str):
                    hints.parts.setdefault(node.name, []).append(text)
                elif pattern := _FORMATS.get(node.name.removeprefix("is").lower()):
                    hints.patterns.append(pattern)
        for child in children:
            self._walk(child, bound)

    def _compared(self, subject: Node, operator: str, other: Node, bound: dict[str, str]) -> None:
        constant = _constant(other)
        is_number = isinstance(constant, int | Decimal) and not isinstance(constant, bool)
        for hints in () if constant is None else self._about(_subject(subject, bound)):
            if subject.name == "size" and subject.kind != "select" and is_number:
                hints.size.add(operator, constant, step=1)
            elif operator == "==":
                hints.choices.append(constant)
            elif is_number:
                hints.value.add(operator, constant, step=isinstance(constant, int))

    def _keywords(self, schema: Any, name: str) -> None:
        if isinstance(schema, list):
            for each in schema:
                self._keywords(each, name)
        for keyword, stated in schema.items() if isinstance(schema, dict) else ():
            if keyword == "properties" and isinstance(stated, dict):
                for inner, each in stated.items():
                    self._keywords(each, inner)
                continue
            self._keywords(stated, name)
            for hints in self._about(name):
                _take_keyword(hints, keyword, stated)


def _take_keyword(hints: Hints, keyword: str, stated: Any) -> None:
    if keyword in ("enum", "const"):
        hints.choices += stated if keyword == "enum" and isinstance(stated, list) else [stated]
    elif keyword in ("examples", "default"):
        hints.examples += stated if keyword == "examples" and isinstance(stated, list) else [stated]
    elif keyword in ("pattern", "format") and isinstance(stated, str):
        pattern = stated if keyword == "pattern" else _FORMATS.get(stated.replace("-", ""))
        hints.patterns += [pattern] if pattern else []
    elif type(stated) in (int, float) and (side := keyword.removeprefix("exclusive").lower()[:3]) in (
        "min",
        "max",
    ):
        operator = {"min": ">", "max": "<"}[side] + "=" * (not keyword.startswith("exclusive"))
        bounds = hints.value if keyword.endswith("imum") else hints.size
        bounds.add(operator, Decimal(repr(stated)))


def _subject(node: Node, bound: dict[str, str]) -> str:
    """Return the name of the first field that an expression reads."""
    if node.kind == "select":
        return node.name
    if node.kind == "name":
        return bound.get(node.name, "")
    return next(filter(None, (_subject(child, bound) for child in node.children)), "")


def _constant(node: Node) -> Any:
    if node.kind == "literal":
        return Decimal(repr(node.value)) if isinstance(node.value, float) else node.value
    if node.kind == "call" and len(node.children) == 1 and (text := _constant(node.children[0])) is not None:
        try:
            if node.name == "timestamp" and isinstance(text, str):
                return parse_time(text, "timestamp").nanos
            return Decimal(text) if node.name == "decimal" else None
        except (ValueFault, InvalidOperation, TypeError):
            return None
    return None
