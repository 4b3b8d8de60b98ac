"""A schema as a graph, in which a `$ref` holds the subschema that it stands for."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeAlias, TypeVar

from gateway.schema.jsonschema.source import LATEST, Source, Steps
from gateway.schema.model import SchemaError

TAGS = "confluent:tags"
CHOICES = ("oneOf", "anyOf")
# Keywords whose subschemas describe the value itself, and those that describe its items.
IN_PLACE = ("$ref", "allOf", *CHOICES, "if", "then", "else", "dependentSchemas", "dependencies")
OF_ITEMS = ("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains")
OF_OTHER_PROPERTIES = ("patternProperties", "additionalProperties", "unevaluatedProperties")
DEFINITIONS = ("definitions", "$defs")
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "dependencies", *DEFINITIONS)
_APPLICATORS = frozenset((*IN_PLACE, *OF_ITEMS, *OF_OTHER_PROPERTIES, *_BY_NAME, "not", "propertyNames"))
LIMITS = {
    "string": ("minLength", "maxLength"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    "array": ("minItems", "maxItems"),
    "object": ("minProperties", "maxProperties"),
}
# Every keyword that can make a value invalid.
ASSERTIONS = (_APPLICATORS - set(DEFINITIONS)).union(
    *LIMITS.values(),
    ("type", "enum", "const", "format", "pattern", "multipleOf", "uniqueItems"),
    ("required", "dependentRequired", "minContains", "maxContains"),
)

# The kinds of JSON value. A `number` is an integer or a fraction.
Kinds: TypeAlias = frozenset[str]
NUMBERS: Kinds = frozenset({"integer", "fraction"})
ALL_KINDS: Kinds = NUMBERS | {"null", "boolean", "string", "array", "object"}
_KIND_OF_CLASS = {type(None): "null", bool: "boolean", str: "string", list: "array", dict: "object"}

State = TypeVar("State", bound=Hashable)


@dataclass(eq=False, slots=True)
class Node:
    """A subschema, compared by identity. `true` has no keywords, and `false` has an empty `enum`."""

    keywords: dict[str, Any]
    source: Source
    steps: Steps
    # What stood here, if it was `true` or `false`.
    boolean: bool | None = None
    _kinds: Kinds | None = None

    def __contains__(self, keyword: str) -> bool:
        return keyword in self.keywords

    def __getitem__(self, keyword: str) -> Any:
        return self.keywords[keyword]

    def get(self, keyword: str, default: Any = None) -> Any:
        return self.keywords.get(keyword, default)

    def with_keywords(self, keywords: dict[str, Any]) -> Node:
        return Node(keywords, self.source, self.steps)

    def error(self, message: str, *steps: str) -> SchemaError:
        return self.source.error(message, (*self.steps, *steps))

    def subschemas(self, keywords: Iterable[str] = ASSERTIONS) -> dict[Steps, Node]:
        found: dict[Steps, Node] = {}
        chosen = {keyword: value for keyword, value in self.keywords.items() if keyword in keywords}
        map_subschemas(chosen, found.__setitem__)
        return found

    def children(self, keywords: Iterable[str] = ASSERTIONS) -> list[Node]:
        return list(self.subschemas(keywords).values())

    @property
    def kinds(self) -> Kinds:
        """The kinds of value that may be valid here."""
        if self._kinds is None:
            stated = self.get("type", ALL_KINDS)
            kinds = frozenset([stated] if isinstance(stated, str) else stated)
            kinds = kinds - {"number"} | NUMBERS if "number" in kinds else kinds
            if (values := self.values) is not None:
                kinds &= set(map(kind_of_json, values))
            for part in self.children(("$ref", "allOf")):
                kinds &= part.kinds
            for branches in self.choices:
                kinds &= set().union(*(branch.kinds for branch in branches))
            self._kinds = kinds
        return self._kinds

    @property
    def values(self) -> list[Any] | None:
        return [self["const"]] if "const" in self else self.get("enum")

    @property
    def choices(self) -> list[list[Node]]:
        return [self[keyword] for keyword in CHOICES if keyword in self]


def kind_of_json(value: Any) -> str:
    if isinstance(value, Decimal):
        return "integer" if value == value.to_integral_value() else "fraction"
    return _KIND_OF_CLASS.get(type(value), "integer")


def common_kinds(nodes: Iterable[Node]) -> Kinds:
    return ALL_KINDS.intersection(*(node.kinds for node in nodes))


def map_subschemas(keywords: Mapping[str, Any], change: Callable[[Steps, Any], Any]) -> dict[str, Any]:
    """Copy the keywords, with `change(steps, subschema)` in place of each subschema."""

    def visit(value: Any, *steps: str | int) -> Any:
        return change(steps, value) if isinstance(value, Node | dict | bool) else value

    copy = dict(keywords)
    for keyword, value in keywords.items():
        if keyword in _BY_NAME:
            if isinstance(value, dict):
                copy[keyword] = {name: visit(each, keyword, name) for name, each in value.items()}
        elif keyword in _APPLICATORS and isinstance(value, list):
            copy[keyword] = [visit(each, keyword, index) for index, each in enumerate(value)]
        elif keyword in _APPLICATORS:
            copy[keyword] = visit(value, keyword)
    return copy


def closure(roots: Iterable[Node], keywords: Iterable[str] = ASSERTIONS) -> list[Node]:
    """Return the roots and all that the keywords lead to from them, each once, nearest first."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for node in found:
        for child in node.children(keywords):
            if child not in seen:
                seen.add(child)
                found.append(child)
    return found


def conjuncts(roots: Iterable[Node]) -> list[Node]:
    """Return the subschemas that all hold wherever the roots do."""
    return closure(roots, ("$ref", "allOf"))


def stated_in(nodes: Iterable[Node], keyword: str) -> list[Any]:
    return [node[keyword] for node in nodes if keyword in node]


def declared_names(nodes: Iterable[Node]) -> list[str]:
    return list(dict.fromkeys(name for node in nodes for name in node.get("properties", ())))


def declarations(nodes: Iterable[Node], name: str) -> list[Node]:
    return [node["properties"][name] for node in nodes if name in node.get("properties", ())]


def required_names(nodes: Iterable[Node]) -> dict[str, None]:
    return dict.fromkeys(name for node in nodes for name in node.get("required", ()))


def is_sealed(nodes: Iterable[Node], name: str | None = None) -> bool:
    """Whether `unevaluatedProperties: false` keeps out this name, or else all that are not declared."""
    for part in nodes:
        if "unevaluatedProperties" in part and not part["unevaluatedProperties"].kinds:
            inside = closure([part], IN_PLACE)
            takes_more = stated_in(inside, "patternProperties") or stated_in(inside, "additionalProperties")
            if not takes_more and len(stated_in(inside, "unevaluatedProperties")) == 1:
                return name not in declared_names(inside)
    return False


def rewrite(
    root: Node, state: State, change: Callable[[Node, State, Callable[[Node, State], Node]], dict[str, Any]]
) -> Node:
    """Copy a graph. `change` gives a node's new keywords, and calls its last argument for each child."""
    copies: dict[tuple[Node, State], Node] = {}
    pending: list[tuple[Node, State]] = []

    def copy(node: Node, inner: State) -> Node:
        if node.boolean is None and (node, inner) not in copies:
            copies[node, inner] = node.with_keywords({})
            pending.append((node, inner))
        return copies.get((node, inner), node)

    result = copy(root, state)
    while pending:
        entry = pending.pop()
        copies[entry].keywords = change(*entry, copy)
    return result


def to_document(root: Node, draft: int = LATEST) -> Any:
    """Return one JSON document, with all that a `$ref` leads to among its definitions."""
    section = "definitions" if draft <= 7 else "$defs"
    targets = list(dict.fromkeys(node["$ref"] for node in closure([root]) if "$ref" in node))
    names: dict[Node, str] = {}
    taken: set[str] = set()
    for target in targets:
        if target is not root:
            stated = str(target.steps[-1]) if target.steps else target.source.name.rpartition("/")[2]
            names[target] = unique_name(re.sub(r"[^A-Za-z0-9_.-]", "_", stated) or "root", taken)

    def spell(steps: Steps, node: Node) -> Any:
        if steps == ("$ref",):
            return "#" if node is root else f"#/{section}/{names[node]}"
        # Spelled in place too, definitions that lie inside one another would be repeated at every level.
        if steps and node in names and node.boolean is None:
            return {"$ref": spell(("$ref",), node)}
        return map_subschemas(node.keywords, spell) if node.boolean is None else node.boolean

    document = spell((), root)
    return (
        document | {section: {name: spell((), node) for node, name in names.items()}} if names else document
    )


def unique_name(wanted: str, taken: set[str]) -> str:
    name = wanted
    while name in taken:
        name = f"{name}_{len(taken)}"
    taken.add(name)
    return name


def tags_on(nodes: Iterable[Node]) -> frozenset[str]:
    return frozenset(tag for node in nodes for tag in node.get(TAGS, ()))
