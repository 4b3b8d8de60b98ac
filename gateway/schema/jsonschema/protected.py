"""The schema that an output's consumers get: protected properties are marked, and freed of their limits."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from gateway.schema.convert import branches_of
from gateway.schema.jsonschema.drafts import without_ignored
from gateway.schema.jsonschema.graph import (
    IN_PLACE,
    LIMITS,
    OF_ITEMS,
    Node,
    kind_of_json,
    map_subschemas,
    rewrite,
)
from gateway.schema.jsonschema.parse import (
    JsonSchema,
    as_json_schema,
    resolved_form,
    single_draft,
    standalone_text,
)
from gateway.schema.jsonschema.source import LATEST, Source, Steps
from gateway.schema.model import Schema
from gateway.schema.types import JSON, PROTECTED_MARK, Array, Field, Map, Record, Type, holders

# A record's name and a field's.
Owner: TypeAlias = tuple[str, str]

# Keywords about a whole object or list, which a change to any part of it can break.
_OF_THE_WHOLE = (
    *("enum", "const", "uniqueItems", "contains", "minContains", "maxContains"),
    *("minProperties", "dependentRequired"),
)
_OF_THE_VALUE = (
    *_OF_THE_WHOLE,
    *(keyword for keywords in LIMITS.values() for keyword in keywords),
    *("format", "pattern", "multipleOf", "contentEncoding", "contentMediaType", "propertyNames"),
    *("default", "examples"),
)
# These give a string its type, and protection keeps a value's type.
_KEPT_FORMATS = ("date-time", "date", "uuid")


def protected_form(
    schema: Schema,
    marks: Mapping[Owner, str],
    changed: Collection[Owner] = (),
    by_item: Collection[Owner] = (),
) -> str:
    """Return a text that needs no references, and that every protected record is valid under.

    `marks` gives each protected field's mark. `changed` adds fields that are protected at only some uses.
    In those of `by_item`, each item is protected, and not the list as a whole.
    """
    if not marks and not changed:
        return resolved_form(schema)
    parsed, draft = as_json_schema(schema), single_draft(schema)
    root = without_ignored(parsed.written) if draft else parsed.root
    relaxer = _Relaxer(parsed, marks, {*marks, *changed}, by_item)
    types = frozenset(branches_of(schema.type))
    relaxed = rewrite(root, _Use(types, possible=types), relaxer.relax)
    return standalone_text(relaxed, draft or LATEST)


class _Use(NamedTuple):
    """What a subschema describes in one place. One definition can serve a protected field and a clear one."""

    types: frozenset[Type] = frozenset()
    protected: bool = False
    mark: str | None = None
    # What a mark must be true of: the types that can be here, with those that nothing protects.
    possible: frozenset[Type] = frozenset()
    # Whether an untyped value here cannot be left out, so that redacting it writes null.
    stays: bool = False


class _Relaxer:
    def __init__(
        self, schema: JsonSchema, marks: Mapping[Owner, str], changed: set[Owner], by_item: Collection[Owner]
    ) -> None:
        self._by_item = by_item
        self._branches: dict[tuple[Source, Steps], list[tuple[tuple[Record, ...], int]]] = {}
        for records, choice in schema.choices.items():
            for position, branch in enumerate(choice.branches):
                self._branches.setdefault((branch.source, branch.steps), []).append((records, position))
        self._marks = marks
        self._changed = changed
        # The types with a protected field somewhere inside.
        self._affected = holders(
            schema.type,
            lambda each: isinstance(each, Record) and any((each.name, n) in changed for n in each.fields),
        )

    def relax(self, node: Node, use: _Use, copy: Callable[[Node, _Use], Node]) -> dict[str, Any]:
        keywords = dict(node.keywords)
        if use.protected or use.types & self._affected:
            self._loosen(node, use, keywords)

        def child(steps: Steps, inner: Node) -> Node:
            inner_use = self._in_branch(self._below(use, steps), inner)
            if inner.boolean and inner_use.mark:
                inner = inner.with_keywords({})
            return copy(inner, inner_use)

        keywords = map_subschemas(keywords, child)
        if "oneOf" in node and self._tests_protected(node, use, "oneOf"):
            # Without their limits, several branches may hold at once.
            either = node.with_keywords({"anyOf": keywords.pop("oneOf")})
            keywords |= (
                {"allOf": [*keywords.get("allOf", ()), either]} if "anyOf" in node else either.keywords
            )
        return keywords | {PROTECTED_MARK: use.mark} if use.mark else keywords

    def _in_branch(self, use: _Use, node: Node) -> _Use:
        """Inside one branch of a choice, the other branches' records cannot be."""
        for records, position in self._branches.get((node.source, node.steps), ()):
            if records[position] in use.possible:
                use = use._replace(possible=use.possible - {*records[:position], *records[position + 1 :]})
        return use

    def _loosen(self, node: Node, use: _Use, keywords: dict[str, Any]) -> None:
        dropped = set(_OF_THE_VALUE if use.protected else _OF_THE_WHOLE)
        if node.get("format") in _KEPT_FORMATS:
            dropped.discard("format")
        if use.protected and "patternProperties" in node:
            dropped |= {"patternProperties", "additionalProperties"}
        if self._tests_protected(node, use, "not"):
            dropped.add("not")
        if self._tests_protected(node, use, "if"):
            dropped |= {"if", "then", "else"}
        if dropped & node.keywords.keys() & {"if", "patternProperties"} or "allOf" in node or "$ref" in node:
            # What was dropped, here or in a part, may have been all that evaluated some property.
            dropped |= {"unevaluatedProperties", "unevaluatedItems"}
        for keyword in dropped:
            keywords.pop(keyword, None)
        if node.values and "type" not in node:
            kinds = (kind_of_json(value).replace("fraction", "number") for value in node.values)
            names = list(dict.fromkeys(kinds))
            keywords["type"] = names[0] if len(names) == 1 else names
        if use.protected and use.stays and JSON in use.types and "type" in keywords:
            names = [keywords["type"]] if isinstance(keywords["type"], str) else keywords["type"]
            keywords["type"] = keywords["type"] if "null" in names else [*names, "null"]
        if "dependencies" in node:
            keywords["dependencies"] = {k: v for k, v in node["dependencies"].items() if isinstance(v, Node)}
        # Redaction leaves an optional property out, even where a condition asks for it.
        if required := [name for name in keywords.pop("required", ()) if not self._may_vanish(use, name)]:
            keywords["required"] = required

    def _may_vanish(self, use: _Use, name: str) -> bool:
        return any(
            member.none_means != "null" and (use.protected or owner in self._changed)
            for owner, member in _members(use.types, name)
        )

    def _below(self, use: _Use, steps: Steps) -> _Use:
        protected, mark, types = use.protected, None, _types_below(use.types, steps)
        stays = use.stays
        if steps[0] == "properties":
            stays = any(
                owner in self._by_item or (member.none_means == "null" and JSON in branches_of(member.type))
                for owner, member in _members(use.types, steps[1])
            )
            protected = protected or any(owner in self._changed for owner, _ in _members(use.types, steps[1]))
            marks = {self._marks.get(owner) for owner, _ in _members(use.possible, steps[1])}
            mark = marks.pop() if len(marks) == 1 else None
        # With nothing protected below, all uses of a definition share one copy.
        types = types if protected else types & self._affected
        possible = _types_below(use.possible, steps) if types else frozenset()
        return _Use(types, protected, mark, possible, stays and protected)

    def _tests_protected(self, node: Node, use: _Use, keyword: str) -> bool:
        """Whether protection can change the verdict of the subschemas under this keyword."""
        pending = [(child, use) for child in node.children((keyword,))]
        seen = set(pending)
        while pending:
            inner, at = pending.pop()
            if at.protected or (at.types & self._affected and any(each in inner for each in _OF_THE_WHOLE)):
                return True
            if any(self._may_vanish(at, name) for name in inner.get("required", ())):
                return True
            following = {
                (child, self._below(at, steps)) for steps, child in inner.subschemas().items()
            } - seen
            seen |= following
            pending += following
        return False


def _members(types: frozenset[Type], name: object) -> Iterator[tuple[Owner, Field]]:
    for record in types:
        if isinstance(record, Record) and (member := record.fields.get(str(name))):
            yield (record.name, member.name), member


def _types_below(types: frozenset[Type], steps: Steps) -> frozenset[Type]:
    if steps[0] in (*IN_PLACE, "not"):
        return types
    if steps[0] == "properties":
        inner = [member.type for _, member in _members(types, steps[1])]
    else:
        kind = Array if steps[0] in OF_ITEMS else Map
        inner = [each.items for each in types if isinstance(each, Array | Map) and type(each) is kind]
    return frozenset(branch for each in inner for branch in branches_of(each))
