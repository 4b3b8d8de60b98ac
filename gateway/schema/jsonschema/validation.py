"""Validates with jsonschema-rs, and says what failed without quoting the record."""

from __future__ import annotations

from collections.abc import Callable
from decimal import MAX_PREC, Context, Decimal
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any

from gateway.schema.jsonschema.graph import (
    CHOICES,
    OF_ITEMS,
    OF_OTHER_PROPERTIES,
    Node,
    closure,
    conjuncts,
    declarations,
    kind_of_json,
    map_subschemas,
    rewrite,
    stated_in,
    to_document,
)
from gateway.schema.jsonschema.parse import as_json_schema
from gateway.schema.jsonschema.text import dump
from gateway.schema.model import Schema, SchemaError
from gateway.schema.types import join_path
from gateway.schema.values import ValueFault

if TYPE_CHECKING:
    import jsonschema_rs

_EXACT = Context(prec=MAX_PREC)
_MAX_STATED_CHARACTERS = 100
# Keywords that fail as a whole, whatever their subschema found.
_OPAQUE = ("not", "contains", "propertyNames", "unevaluatedProperties", "unevaluatedItems")
_INVALID = "not-allowed", "the value is not valid under the schema"
_UNDECLARED = "undeclared-field", "the schema allows no other properties here"
_FAULTS = {
    "required": ("missing-field", "the field is required"),
    "additionalProperties": _UNDECLARED,
    "unevaluatedProperties": _UNDECLARED,
}


def require_enforceable(schema: Schema) -> None:
    """Raise SchemaError if some part of the schema would go unchecked. A registry stores it all the same."""
    import jsonschema_rs

    parsed = as_json_schema(schema)
    if parsed.obstacles:
        raise parsed.obstacles[0]
    formats = jsonschema_rs.known_formats(jsonschema_rs.Draft202012)
    for node in closure([parsed.root]):
        if "format" in node and node["format"] not in formats:
            message = f"the format {node['format']!r} has no checker; remove it, or use {', '.join(formats)}"
            raise node.error(message, "format")
        for keyword in ("pattern", "patternProperties"):
            stated = node.get(keyword, ())
            for pattern in [stated] if isinstance(stated, str) else stated:
                try:
                    _compile(node.with_keywords({"pattern": pattern}))
                except SchemaError:
                    message = "cannot be matched in linear time: it may have no lookaround or backreference"
                    raise node.error(f"the pattern {pattern!r} is invalid, or {message}", keyword) from None


class Validator:
    """Raises SchemaError for a pattern that cannot be compiled."""

    def __init__(self, root: Node) -> None:
        self._root = root
        self.is_valid: Callable[[Any], bool] = _compile(root).is_valid

    def fault(self, document: Any) -> ValueFault:
        """Say why a document is not valid."""
        try:
            return self._explainer.fault(document, "")
        except RecursionError:
            return ValueFault(*_INVALID)

    @cached_property
    def _explainer(self) -> _Explainer:
        return _Explainer(self._root, {})


class _Explainer:
    """The library explains each branch of each choice, which doubles the work at every level of a record.

    So it is shown a choice as a condition that holds or not, and we go on into the one branch that was meant.
    """

    def __init__(self, root: Node, others: dict[Node, _Explainer]) -> None:
        self._others = others
        self._choices: dict[Node, tuple[str, list[Node]]] = {}
        self._root = rewrite(root, None, self._with_conditions)
        self._moved = {node["$ref"] for node in closure([self._root]) if "$ref" in node} - {self._root}
        self._validator = _compile(self._root)

    def _with_conditions(self, node: Node, _: None, copy: Callable[[Node, None], Node]) -> dict[str, Any]:
        keywords = map_subschemas(node.keywords, lambda _steps, child: copy(child, None))
        for keyword in CHOICES:
            if keyword in node:
                never = Node({"enum": []}, node.source, node.steps, boolean=False)
                test = node.with_keywords({keyword: keywords.pop(keyword)})
                condition = node.with_keywords({"if": test, "else": never})
                keywords["allOf"] = [*keywords.get("allOf", ()), condition]
                self._choices[condition] = keyword, node[keyword]
        return keywords

    def fault(self, document: Any, path: str) -> ValueFault:
        import jsonschema_rs

        try:
            self._validator.validate(document)
        except jsonschema_rs.ValidationError as error:
            return self._explained(error, document, path)
        return ValueFault(*_INVALID, path)

    def _explained(self, error: jsonschema_rs.ValidationError, value: Any, path: str) -> ValueFault:
        node, keyword = self._root, ""
        entered: Node | None = node
        steps = iter(error.evaluation_path)
        for step in steps:
            if step == "$ref" and node in self._moved and node is not entered:
                # The document has this subschema among its definitions, and a $ref in its place.
                entered = node
                continue
            keyword, inner = str(step), node.get(str(step))
            if isinstance(inner, list | dict) and node.children((keyword,)):
                key = next(steps, None)
                inner = None if key is None else _part(inner, key)
                # The path is made of the schema's names alone: any other key is data.
                path = join_path(path, str(key)) if keyword == "properties" else path
            if not isinstance(inner, Node) or inner.boolean is not None or keyword in _OPAQUE:
                break
            path = join_path(path, "[]") if keyword in (*OF_ITEMS, *OF_OTHER_PROPERTIES) else path
            node, entered = inner, inner if keyword == "$ref" else None
        if node in self._choices:
            return self._in_choice(*self._choices[node], reduce(_part, error.instance_path, value), path)
        if error.kind.name == "required":
            return ValueFault(*_FAULTS["required"], join_path(path, error.kind.as_dict()["property"]))
        if keyword in _FAULTS:
            return ValueFault(*_FAULTS[keyword], path)
        stated = "" if node.children((keyword,)) else dump(node.get(keyword)).decode()
        if not keyword or (error.kind.name == "falseSchema" and not stated):
            return ValueFault("not-allowed", "the schema allows no value here", path)
        stated = f": {stated}" if 0 < len(stated) <= _MAX_STATED_CHARACTERS else ""
        rule = "wrong-type" if keyword == "type" else keyword
        return ValueFault(rule, f"the value breaks the schema's {keyword}{stated}", path)

    def _in_choice(self, keyword: str, branches: list[Node], value: Any, path: str) -> ValueFault:
        meant = [branch for branch in branches if _could_mean(branch, value)]
        if len(meant) != 1:
            count = "exactly one" if keyword == "oneOf" else "any"
            return ValueFault(keyword, f"the value does not match {count} of the schema's {keyword}", path)
        origin = meant[0]
        if origin not in self._others:
            self._others[origin] = _Explainer(origin, self._others)
        return self._others[origin].fault(value, path)


def _part(container: Any, step: str | int) -> Any:
    return container[str(step) if isinstance(container, dict) else int(step)]


def _could_mean(branch: Node, value: Any) -> bool:
    """Whether the value has the branch's kind, and those of its constant properties that it has at all."""
    if kind_of_json(value) not in branch.kinds:
        return False
    parts = conjuncts([branch])
    return not isinstance(value, dict) or all(
        len(node.values or ()) != 1 or node.values == [member]
        for name, member in value.items()
        for node in declarations(parts, name)
    )


def _compile(root: Node) -> jsonschema_rs.Validator:
    import jsonschema_rs

    try:
        return jsonschema_rs.Draft202012Validator(
            to_document(root),
            validate_formats=True,
            pattern_options=jsonschema_rs.RegexOptions(),
            keywords={"uniqueItems": _UniqueItems} if stated_in(closure([root]), "uniqueItems") else None,
            offline=True,
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise SchemaError(str(error).partition("\n")[0]) from None


class _UniqueItems:
    """The library's own compares in pairs all numbers that round to one double: 3,000 took 24 s."""

    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: list[str | int]) -> None:
        self._asserted = value

    def validate(self, instance: Any) -> None:
        if self._asserted and type(instance) is list and len(set(map(_identity, instance))) < len(instance):
            raise ValueError("an item is repeated")


def _identity(value: Any) -> object:
    kind = type(value)
    if kind is str or kind is bool or value is None:
        return value
    if kind is list:
        return tuple(map(_identity, value))
    if kind is dict:
        return frozenset(zip(value, map(_identity, value.values()), strict=True))
    # As bytes, since numbers with one hash are easy to make.
    return str(Decimal(str(value)).normalize(_EXACT) or 0).encode()
