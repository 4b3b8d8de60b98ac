"""Confluent's tags and its CEL and CEL_FIELD conditions, as a contract's."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import re2

from gateway.contract.places import Place
from gateway.exchange.cel_text import (
    Reach,
    Untranslatable,
    decided,
    free_variables,
    grouped,
    literal,
    substitute,
)
from gateway.exchange.confluent_subject import Revision
from gateway.registry.documents import Rule
from gateway.schema.cycles import Cycles
from gateway.schema.types import (
    JSON,
    NULL,
    Array,
    Field,
    Map,
    Record,
    Scalar,
    Type,
    Union,
    accepts_null,
    children,
    logical_name,
    reachable,
    without_null,
)

_GLOB = {"**": ".*", "*": "[^.]*", "?": "[^.]"}


@cache
def _pattern(glob: str) -> "re2._Regexp":
    parts = re.findall(r"\*\*|.", glob.replace("**.*", "**"), flags=re.DOTALL)
    return re2.compile("".join(_GLOB.get(part) or re2.escape(part) for part in parts))


class FieldNames:
    """Confluent knows a field by a full name, which `metadata.tags` matches with globs."""

    def __init__(self, revision: Revision) -> None:
        self.format = revision.schema.format
        self.root = revision.schema.type
        self.globs: Mapping[str, Sequence[str]] = revision.metadata.tags or {}

    def full_name(self, record: Record, member: Field, path: str) -> str:
        return f"$.{path.replace('[]', '')}" if self.format == "JSON" else f"{record.name}.{member.name}"

    def matching(self, full_name: str) -> list[str]:
        return [glob for glob in self.globs if _pattern(glob).fullmatch(full_name)]

    def tags(self, member: Field, full_name: str) -> frozenset[str]:
        return member.tags.union(member.item_tags, *(self.globs[each] for each in self.matching(full_name)))

    def matches(self) -> Iterator[tuple[str, str]]:
        """Yield each glob with a contract's path to a field that it matches."""
        cycles = Cycles()
        recursive = [
            each for each in reachable(self.root) if isinstance(each, Record) and cycles.holds_itself(each)
        ]
        # Below a record that holds itself, no finite list of paths reaches every use.
        endless = set(reachable(*recursive))
        for place in Place(self.root).walk():
            if isinstance(record := place.type, Record):
                for member in record.fields.values():
                    path = place.field(record, member).path
                    for glob in self.matching(self.full_name(record, member, path)):
                        yield glob, f"**.{member.name}" if record in endless else path


def _parts(rule: Rule) -> tuple[str, str]:
    """Return the guard and the expression. The first semicolon parts them, even in a string."""
    source = rule.expr or ""
    whole = (rule.params or {}).get("cel.ignore.guard.separator", "").lower() == "true"
    guard, separator, body = source.partition(";")
    return (guard.strip() or "true", body) if separator and not whole else ("true", source)


def condition(rule: Rule, values: Mapping[str, str]) -> str:
    """Raises CelError or Untranslatable. A guard that fails is a failure, as in Confluent's Python client."""
    guard, body = (substitute(each, values) for each in _parts(rule))
    applies = decided(guard)
    if applies is False and not free_variables(guard) and decided(f"!({guard})") is False:
        return "false"  # The guard ends in an error.
    verdict = decided(body) if applies is not False else True
    body = body if verdict is None else literal(verdict)
    return body if applies is not None else f"{grouped(guard)} ? {grouped(body)} : true"


class FieldRule:
    """Spells out a CEL_FIELD condition for each field that it visits."""

    def __init__(self, rule: Rule, names: FieldNames) -> None:
        self._rule, self._names = rule, names
        # Each by the field's path.
        self.conditions: dict[str, str] = {}
        self.unenforced: list[str] = []
        self.unreachable: dict[str, str] = {}
        self._inside(names.root, Reach(), frozenset())

    def _inside(self, type_: Type, reach: Reach, within: frozenset[Record]) -> None:
        if accepts_null(type_):
            type_, reach = without_null(type_), reach.unless_null()
        if isinstance(type_, Array | Map):
            self._inside(type_.items, reach.each(of_map=isinstance(type_, Map)), within)
        elif isinstance(type_, Union) or type_ in within:
            if self._visits(type_, reach.path):
                self.unreachable[reach.path] = (
                    "is a union" if isinstance(type_, Union) else "holds its own type"
                )
        elif isinstance(type_, Record):
            for member in type_.fields.values():
                try:
                    self._field(type_, member, reach, within | {type_})
                except Untranslatable as why:
                    if self._visits(Record(type_.name, {member.name: member}), reach.path):
                        self.unreachable[member.name] = f"is out of reach: {why}"

    def _field(self, record: Record, member: Field, parent: Reach, within: frozenset[Record]) -> None:
        reach, inner = parent.field(member.name), without_null(member.type)
        self._inside(member.type, reach, within)
        if not self._applies(record, member, reach.path):
            return
        if isinstance(inner, Array | Map):
            self.unenforced.append(reach.path)
        elif isinstance(inner, Union) or inner == JSON:
            self.unreachable[reach.path] = "has several types"
        else:
            known = self._known(record, member, reach.path) | {"message": parent.value}
            text = "true"
            if isinstance(inner, Scalar) and inner != NULL:
                text = condition(
                    self._rule, known | {"value": reach.value, "typeName": self._type_name(inner)}
                )
            if accepts_null(member.type):
                text = _or_null(reach.value, text, self._on_null(known))
            if text != "true":
                self.conditions[reach.path] = parent.rule(text)

    def _on_null(self, known: dict[str, str]) -> str:
        """Only the Avro serializers show a null to a rule."""
        if self._names.format != "AVRO":
            return "true"
        return condition(self._rule, known | {"value": "dyn(null)", "typeName": "'NULL'"})

    def _known(self, record: Record, member: Field, path: str) -> dict[str, str]:
        full_name = self._names.full_name(record, member, path)
        tags = sorted(self._names.tags(member, full_name))
        return {"name": literal(member.name), "fullName": literal(full_name), "tags": literal(tags)}

    def _type_name(self, type_: Scalar) -> str:
        if self._names.format == "JSON" and (type_.kind == "long" or "decimal" in logical_name(type_)):
            return "'INT'" if type_.kind == "long" else "'DOUBLE'"
        return literal(type_.kind.upper())

    def _applies(self, record: Record, member: Field, path: str) -> bool:
        """Whether the field has the rule's tag and a primitive value, and the rule can fail for it."""
        tags = self._names.tags(member, self._names.full_name(record, member, path))
        if self._rule.tags and tags.isdisjoint(self._rule.tags):
            return False
        known, pending = self._known(record, member, path), [member.type]
        for type_ in pending:
            if isinstance(type_, Array | Map | Union):
                pending += children(type_)
        scalars = [each for each in pending if isinstance(each, Scalar) and each != NULL]
        cases = [condition(self._rule, known | {"typeName": self._type_name(each)}) for each in scalars]
        return any(each != "true" for each in [*cases, *[self._on_null(known)] * (NULL in pending)])

    def _visits(self, type_: Type, path: str) -> bool:
        return any(
            self._applies(place.type, member, place.field(place.type, member).path)
            for place in Place(type_, path).walk()
            if isinstance(place.type, Record)
            for member in place.type.fields.values()
        )


def _or_null(value: str, present: str, absent: str) -> str:
    if absent == "true":
        return present if present == "true" else f"{value} == null || {grouped(present)}"
    if absent == "false":
        return f"{value} != null" + f" && {grouped(present)}" * (present != "true")
    return f"{value} == null ? {grouped(absent)} : {grouped(present)}"
