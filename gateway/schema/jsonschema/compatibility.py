"""Whether a reader's JSON Schema accepts what a writer's does, by Confluent's strict or lenient policy."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any, TypeAlias

from gateway.schema.jsonschema.graph import (
    ALL_KINDS,
    ASSERTIONS,
    CHOICES,
    IN_PLACE,
    NUMBERS,
    Kinds,
    Node,
    closure,
    common_kinds,
    conjuncts,
    declarations,
    declared_names,
    is_sealed,
    kind_of_json,
    map_subschemas,
    required_names,
    stated_in,
)
from gateway.schema.jsonschema.limits import Difference, limit_differences
from gateway.schema.jsonschema.parse import as_json_schema
from gateway.schema.jsonschema.shapes import connect_decimal
from gateway.schema.jsonschema.text import dump
from gateway.schema.jsonschema.validation import Validator
from gateway.schema.model import Schema, SchemaError
from gateway.schema.types import join_path

MAX_STEPS = 1_000_000
_STEPS_FOR_A_PART = 4
_MAX_DIFFERENCES = 100
_CONDITION = ("if", "then", "else")
_ADDED = (
    "the writer is open, so its data may hold anything under this name; "
    "close it with additionalProperties: false, or use the LENIENT policy"
)
_Question: TypeAlias = tuple[Node, tuple[Node, ...], Kinds]


def differences(reader: Schema, writer: Schema, *, lenient: bool = False) -> list[Difference]:
    read, written = as_json_schema(reader).root, as_json_schema(writer).root
    try:
        if _is_retyped(read, written):
            return [("incompatible", "", "the whole schema changed to or from a bare true or false")]
        return _Checker(lenient).check(read, [written])
    except SchemaError as error:
        return [("cannot-tell", "", error.message)]
    except RecursionError:
        return [("cannot-tell", "", "the schemas are nested too deeply to compare")]


def lenient_differences(reader: Schema, writer: Schema) -> list[Difference]:
    return differences(reader, writer, lenient=True)


def _is_retyped(reader: Node, writer: Node) -> bool:
    """Other registries take a bare `true` or `false` for an object, and refuse any other type beside it."""
    if writer.boolean is False:
        return reader.boolean is None
    if reader.boolean is None or writer.boolean is not None:
        return False
    return writer.get("type", "object") != "object" or any(each in writer for each in (*CHOICES, "not"))


def _under(step: str, found: Sequence[Difference]) -> list[Difference]:
    return [(verdict, join_path(step, path), reason) for verdict, path, reason in found]


def _breaks(found: Sequence[Difference]) -> bool:
    return any(verdict != "changed-meaning" for verdict, _, _ in found)


class _Checker:
    """The reader is one subschema at a time. The writer is all the subschemas that hold of its value."""

    def __init__(self, lenient: bool) -> None:
        self._lenient = lenient
        self._answers: dict[_Question, list[Difference]] = {}
        self._equal: set[tuple[Node, Node]] = set()
        self._unequal: set[tuple[Node, Node]] = set()
        self._validator = cache(lambda node: Validator(node).is_valid)
        self._matcher = cache(
            lambda node, pattern: Validator(node.with_keywords({"pattern": pattern})).is_valid
        )
        self._outline = cache(_outline)
        self._steps = 0

    def check(self, reader: Node, writer: Sequence[Node], kinds: Kinds = ALL_KINDS) -> list[Difference]:
        parts = conjuncts(writer)
        self._spend(_STEPS_FOR_A_PART * (1 + len(parts)))
        question = reader, tuple(parts), kinds & common_kinds(parts)
        if question not in self._answers:
            # A question that leads back to itself is assumed to end well, until it turns out otherwise.
            asked = len(self._answers)
            self._answers[question] = []
            found = list(islice(dict.fromkeys(self._answer(reader, parts, question[2])), _MAX_DIFFERENCES))
            if found:
                later = list(islice(reversed(self._answers), len(self._answers) - asked))
                for assuming in later:
                    if not self._answers[assuming]:
                        del self._answers[assuming]
                self._answers[question] = found
        return self._answers[question]

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise SchemaError("the schemas have too many combinations to compare")

    def _same(self, one: Node, other: Node, keywords: Sequence[str] | None = None) -> bool:
        """Whether two subschemas assert the same, by their spelling. `keywords` limits the top level."""
        if keywords:
            one, other = (n.with_keywords({k: n[k] for k in keywords if k in n}) for n in (one, other))
        pending = [(one, other)]
        seen = set(pending)
        while pending:
            left, right = pair = pending.pop()
            self._spend(1)
            if pair in self._equal:
                continue
            (outline, below), (other_outline, other_below) = self._outline(left), self._outline(right)
            if pair in self._unequal or outline != other_outline:
                self._unequal.add((one, other))
                return False
            following = {(child, other_below[steps]) for steps, child in below.items()} - seen
            seen |= following
            pending += following
        self._equal |= seen
        return True

    def _answer(self, reader: Node, writer: list[Node], kinds: Kinds) -> Iterator[Difference]:
        if not kinds or any(self._same(reader, part) for part in writer):
            return
        if listing := next((part for part in writer if part.values is not None), None):
            values = (each for each in listing.values or () if kind_of_json(each) in kinds)
            for value in values:
                if not self._validator(reader)(value) and all(
                    self._validator(part)(value) for part in writer
                ):
                    yield "incompatible", "", f"the reader does not accept {dump(value).decode()[:60]}"
            return
        for branches in (each for part in writer for each in part.choices):
            if not any(branch in writer for branch in branches):
                for branch in branches:
                    yield from self.check(reader, [*writer, branch], kinds)
                return
        if refused := kinds - reader.kinds:
            names = sorted({"number" if kind == "fraction" else kind for kind in refused})
            yield "incompatible", "", f"the reader does not accept the type {', '.join(names)}"
            return
        for part in reader.children(("$ref", "allOf")):
            yield from self.check(part, writer, kinds)
        few = _all_values(kinds)
        if reader.values is not None and (few is None or not all(map(self._validator(reader), few))):
            yield "incompatible", "", "the reader accepts only the values that it lists"
        yield from limit_differences(reader, writer, kinds)
        yield from self._combinators(reader, writer, kinds)
        if "object" in kinds:
            yield from self._properties(reader, writer)
            yield from self._presence(reader, writer)
        if "array" in kinds:
            yield from self._items(reader, writer)

    def _combinators(self, reader: Node, writer: list[Node], kinds: Kinds) -> Iterator[Difference]:
        for keyword in CHOICES:
            for group in (NUMBERS, *(frozenset({kind}) for kind in sorted(ALL_KINDS - NUMBERS))):
                if keyword not in reader or not (some := group & kinds):
                    continue
                fitting = [branch for branch in reader[keyword] if branch.kinds & some]
                answers = [self.check(branch, writer, some) for branch in fitting]
                yield from min(answers, key=lambda found: (_breaks(found), len(found)), default=())
                overlapping = sum(not _breaks(found) for found in answers) > 1
                was_any = len(fitting) > 1 and any("anyOf" in part for part in writer)
                if keyword == "oneOf" and (overlapping or was_any) and not any("oneOf" in p for p in writer):
                    yield "cannot-tell", "", "a value may match several branches of the reader's oneOf"
        if "not" in reader and reader["not"].kinds & kinds:
            refused = [part["not"] for part in writer if "not" in part]
            if all(_breaks(self.check(each, [reader["not"]], kinds)) for each in refused):
                yield "incompatible", "", "the reader's `not` refuses more than the writer's"
        if "if" in reader and not any(self._same(reader, part, _CONDITION) for part in writer):
            alike = [part for part in writer if "if" in part and self._same(reader["if"], part["if"])]
            for keyword in ("then", "else"):
                known = [part[keyword] for part in alike if keyword in part]
                if keyword in reader and _breaks(self.check(reader[keyword], [*writer, *known], kinds)):
                    yield "cannot-tell", "", f"the reader's if/{keyword} may refuse what the writer allows"

    def _covering(self, node: Node, name: str) -> list[Node]:
        """Return the subschemas that one object schema holds a property to."""
        patterns = node.get("patternProperties", {})
        found = [each for pattern, each in patterns.items() if self._matcher(node, pattern)(name)]
        return declarations([node], name) + found or _rest(
            node, "additionalProperties", "unevaluatedProperties"
        )

    def _properties(self, reader: Node, writer: list[Node]) -> Iterator[Difference]:
        written = declared_names(writer)
        for name in dict.fromkeys([*declared_names([reader]), *written]):
            is_read = name in reader.get("properties", ())
            old = [each for part in writer for each in self._covering(part, name)]
            if name not in written and is_sealed(writer, name):
                continue
            # Lenient: a writer is trusted to send only what it declares, and a reader to skip the rest.
            if self._lenient and not (is_read and name in written) and (not is_read or _is_free(old)):
                continue
            for new in self._covering(reader, name):
                found = self.check(new, old)
                if found and name not in written and _is_free(old):
                    found = [("incompatible", "", _ADDED)]
                elif found and not is_read and not new.kinds:
                    found = [("incompatible", "", "the reader is closed, and does not declare this property")]
                yield from _under(name, found)
        yield from self._other_properties(reader, writer)

    def _other_properties(self, reader: Node, writer: list[Node]) -> Iterator[Difference]:
        patterns = reader.get("patternProperties", {})
        old_patterns = {
            key: each for part in writer for key, each in part.get("patternProperties", {}).items()
        }
        old = [
            each for part in writer for each in _rest(part, "additionalProperties", "unevaluatedProperties")
        ]
        sealed = is_sealed(writer)
        for pattern, new in patterns.items():
            if pattern in old_patterns:
                yield from _under("[]", self.check(new, [old_patterns[pattern]]))
            elif not self._lenient:
                for others in ([] if sealed else [old]) + [[each] for each in old_patterns.values()]:
                    if _breaks(self.check(new, others)):
                        yield (
                            "cannot-tell",
                            "",
                            f"the writer may have other values under the pattern {pattern}",
                        )
        for new in _rest(reader, "additionalProperties", "unevaluatedProperties"):
            is_map = not declared_names([reader, *writer]) and new.kinds and not _is_free(old)
            if self._lenient and not is_map:
                continue
            uncovered = [[each] for pattern, each in old_patterns.items() if pattern not in patterns]
            for others in uncovered + ([] if sealed else [old]):
                found = self.check(new, others)
                closed: Difference = (
                    "incompatible",
                    "",
                    "the reader is closed to properties that the writer allows",
                )
                yield from [closed] if found and not new.kinds else _under("[]", found)
        if "propertyNames" in reader:
            names = reader["propertyNames"]
            if not old_patterns and not common_kinds(old):
                fits = all(map(self._validator(names), declared_names(writer)))
            else:
                fits = not _breaks(
                    self.check(names, stated_in(writer, "propertyNames"), frozenset({"string"}))
                )
            if not fits:
                yield "incompatible", "", "the reader's propertyNames refuses names that the writer allows"
        if "unevaluatedProperties" in reader and reader.children(IN_PLACE) and not self._lenient:
            known = set(declared_names(conjuncts([reader])))
            kept = any(self._same(reader, part, ["unevaluatedProperties"]) for part in writer)
            lost = set(declared_names(closure(writer, IN_PLACE))) - known
            if not (kept or not common_kinds(old)) or lost or old_patterns.keys() - patterns.keys():
                yield (
                    "cannot-tell",
                    "",
                    "the reader's unevaluatedProperties may refuse what the writer allows",
                )

    def _presence(self, reader: Node, writer: list[Node]) -> Iterator[Difference]:
        required = required_names(writer)
        for name in reader.get("required", ()):
            if name in required:
                continue
            if any("default" in each for each in conjuncts(declarations([reader], name))):
                yield "changed-meaning", name, "it is now required, and no validator fills in its default"
            else:
                yield "incompatible", name, "the reader requires this property, and the writer does not"
        for name, needs in reader.get("dependentRequired", {}).items():
            known = (
                each for stated in stated_in(writer, "dependentRequired") for each in stated.get(name, ())
            )
            if set(needs) - {*required, *known}:
                yield "incompatible", name, "the reader requires more properties beside this one"
        for name, new in reader.get("dependentSchemas", {}).items():
            old = [stated[name] for stated in stated_in(writer, "dependentSchemas") if name in stated]
            yield from self.check(new, [*writer, *old], frozenset({"object"}))

    def _items(self, reader: Node, writer: list[Node]) -> Iterator[Difference]:
        def at(node: Node, index: int) -> list[Node]:
            return list(node.get("prefixItems", ())[index : index + 1]) or _rest(
                node, "items", "unevaluatedItems"
            )

        if "prefixItems" in reader and stated_in(writer, "items") and not stated_in(writer, "prefixItems"):
            yield "incompatible", "", "a list became a tuple"
        for index in range(1 + max(len(node.get("prefixItems", ())) for node in (reader, *writer))):
            for new in at(reader, index):
                yield from _under(
                    "[]", self.check(new, [each for part in writer for each in at(part, index)])
                )
        if "contains" in reader and not any(
            "contains" in part
            and not _breaks(self.check(reader["contains"], [part["contains"]]))
            and ("maxContains" not in reader or self._same(reader["contains"], part["contains"]))
            and reader.get("minContains", 1) <= part.get("minContains", 1)
            and reader.get("maxContains", math.inf) >= part.get("maxContains", math.inf)
            for part in writer
        ):
            yield "cannot-tell", "", "the reader's contains may refuse what the writer allows"
        if "unevaluatedItems" in reader and reader.children((*IN_PLACE, "contains")):
            yield "cannot-tell", "", "the reader's unevaluatedItems may refuse what the writer allows"


def _rest(node: Node, additional: str, unevaluated: str) -> list[Node]:
    """Return the subschema for what a node does not name. With no parts, the two keywords mean the same."""
    if additional in node:
        return [node[additional]]
    return [node[unevaluated]] if unevaluated in node and not node.children((*IN_PLACE, "contains")) else []


def _is_free(nodes: Sequence[Node]) -> bool:
    return not any(keyword in ASSERTIONS for node in nodes for keyword in node.keywords)


def _all_values(kinds: Kinds) -> list[Any] | None:
    """Return every value of these kinds, if they are few."""
    if kinds - {"null", "boolean"}:
        return None
    return [value for value in (None, True, False) if kind_of_json(value) in kinds]


def _outline(node: Node) -> tuple[object, dict[Any, Node]]:
    """Return what a node asserts with its subschemas left out, and those subschemas."""
    below: dict[Any, Node] = {}
    stated = {keyword: value for keyword, value in sorted(node.keywords.items()) if keyword in ASSERTIONS}
    # As text, because Python takes true for 1.
    return (dump(map_subschemas(stated, below.__setitem__)), connect_decimal(node)), below
