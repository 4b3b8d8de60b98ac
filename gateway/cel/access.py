"""Builds terms that make lists and maps, and that reach into them and into records."""

from collections.abc import Sequence
from typing import Final

from gateway.cel import demand, optionals
from gateway.cel.errors import Refusal, failure, suggest
from gateway.cel.guards import NOT_NULL, is_null, mismatch, negated, not_null, regardless, require
from gateway.cel.runtime import containers
from gateway.cel.terms import Apply, Constant, Field, Operation, Term, Variable
from gateway.cel.types import (
    BOOL,
    DYN,
    NUMBERS,
    STRING,
    CelType,
    cel_type,
    common_type,
    comparable,
    list_of,
    map_of,
    nullable,
    optional_of,
    parameter,
)
from gateway.schema import types as model

_FLOWS: Final = (demand.from_item,)
_LIST_ITEM: Final = Operation(
    "{0}[{1}] if 0 <= {1} < len({0}) else {f}()", failure(containers.NO_INDEX), True, _FLOWS
)
_MAP_VALUE: Final = Operation("{0}[{1}] if {1} in {0} else {f}()", failure(containers.NO_KEY), True, _FLOWS)
_INDEX: Final = Operation("{f}({0}, {1})", containers.index, True, _FLOWS)
_FIND: Final = Operation("{f}({0}, {1})", containers.find, True, _FLOWS)
_GET: Final = Operation("{0}.get({1})", flows=_FLOWS)
_BRANCH_FIELD: Final = Operation(
    "{0}[{1}] if type({0}) is dict and {1} in {0} else {f}()",
    failure("this branch of the union has no such field"),
    fails=True,
)
_BRANCH_FIELD_OR_NULL: Final = Operation("{0}.get({1}) if type({0}) is dict else None")


def _unknown_field(name: str, owner: CelType, known: Sequence[str]) -> Refusal:
    return Refusal("unknown-field", f"{owner} has no field {name!r}", suggest(name, known, "fields"))


def _record_field(record: Term, schema: model.Record, name: str) -> Term:
    if name not in schema.fields:
        raise _unknown_field(name, record.type, list(schema.fields))
    type_ = cel_type(schema.fields[name].type)
    return (
        Variable(type_, (*record.path, name)) if isinstance(record, Variable) else Field(type_, record, name)
    )


def _union_field_type(union: CelType, name: str) -> CelType | None:
    """Return the field's type, if `union` is one whose only branches with fields are records."""
    if not isinstance(union.schema, model.Union):
        return None
    branches = union.schema.branches
    records = [branch for branch in branches if isinstance(branch, model.Record)]
    if not records or any(isinstance(branch, model.Map) for branch in branches):
        return None
    found = [record.fields[name].type for record in records if name in record.fields]
    if not found:
        raise _unknown_field(name, union, [known for record in records for known in record.fields])
    common = common_type(*map(cel_type, found))
    if common.kind != "dyn":
        return common
    flat = (b for type_ in found for b in (type_.branches if isinstance(type_, model.Union) else (type_,)))
    return cel_type(model.Union(tuple(dict.fromkeys(flat))))


def select(operand: Term, name: str, *, optional: bool = False) -> Term:
    type_, key = operand.type, Constant(STRING, name)
    if type_.kind == "optional":
        opened = optionals.open_optional(operand)
        return opened.flat_map(select(opened.content, name, optional=True))
    if type_.record:
        field = _record_field(not_null(operand), type_.record, name)
        if not optional:
            return field
        return optionals.unless_null(field) if field.type.nullable else optionals.present(field)
    if type_.kind == "dyn" and (field_type := _union_field_type(type_, name)):
        if optional:
            return optionals.unless_null(Apply(nullable(field_type), _BRANCH_FIELD_OR_NULL, (operand, key)))
        return Apply(field_type, _BRANCH_FIELD, (operand, key))
    if type_.kind in ("map", "dyn"):
        return index(operand, key, optional=optional)
    fix = f"reach its items with a macro, as in .all(x, x.{name} ...)" if type_.kind == "list" else ""
    raise mismatch(
        f"{type_} has no fields", fix or f"remove .{name}, or call it if it is a method: .{name}()"
    )


def has(operand: Term, name: str) -> Term:
    type_ = operand.type
    if type_.record:
        record = not_null(operand)
        field = _record_field(record, type_.record, name)
        return negated(is_null(field)) if field.type.nullable else regardless(record, True)
    found = select(operand, name, optional=True)
    if type_.kind == "map":
        return Apply(BOOL, Operation("{1} in {0}"), (not_null(operand), Constant(STRING, name)))
    return optionals.has_value(found)


def index(operand: Term, key: Term, *, optional: bool = False) -> Term:
    type_ = operand.type
    if type_.kind == "optional":
        opened = optionals.open_optional(operand)
        return opened.flat_map(index(opened.content, key, optional=True))
    if type_.record and isinstance(key, Constant) and key.type.kind == "string":
        return select(operand, key.value, optional=optional)
    if type_.kind not in ("list", "map", "dyn"):
        fix = "select a field by name, as in a.b" if type_.record else "only a list or a map takes [...]"
        raise mismatch(f"{type_} cannot be indexed", fix)
    if type_.kind == "list" and key.type.kind not in ("int", "uint", "dyn"):
        raise mismatch(f"a list index must be int, not {key.type}", "count items from 0, as in a[0]")
    if type_.kind == "map":
        check_key(key.type, type_)
    item, arguments = parameter(type_), (not_null(operand), not_null(key))
    is_direct = type_.kind == "map" and key.type.kind == "string"
    if optional and is_direct and not item.may_be_null:
        return optionals.unless_null(Apply(nullable(item), _GET, arguments))
    if optional:
        return Apply(optional_of(item), _FIND, arguments)
    if type_.kind == "list" and key.type.kind != "dyn":
        return Apply(item, _LIST_ITEM, arguments)
    return Apply(item, _MAP_VALUE if is_direct else _INDEX, arguments)


def check_key(key: CelType, map_type: CelType) -> None:
    expected = parameter(map_type, 0)
    if key.kind not in (*NUMBERS, "string", "bool", "dyn") or not comparable(key, expected):
        raise mismatch(f"{map_type} has no keys of type {key}", f"look it up by a {expected} key")


def make_list(items: Sequence[tuple[Term, bool]]) -> Term:
    """Each item comes with whether it was written `?item`."""
    terms = [optionals.as_optional(term) if optional else term for term, optional in items]
    types, pieces, flows = [], [], []
    for position, (term, (_, optional)) in enumerate(zip(terms, items, strict=True)):
        types.append(parameter(term.type) if optional else term.type)
        pieces.append(f"*{{f}}([{{{position}}}])" if optional else f"{{{position}}}")
        flows.append(demand.into_optional_item if optional else demand.into_item)
    operation = Operation(f"[{', '.join(pieces)}]", containers.unwrap_all, flows=tuple(flows))
    return Apply(list_of(common_type(*types)), operation, tuple(terms))


def make_map(entries: Sequence[tuple[Term, Term, bool]]) -> Term:
    """Each key and value comes with whether it was written `?key: value`."""
    keys = [not_null(key) for key, _, _ in entries]
    for key in keys:
        if key.type.kind not in ("string", "int", "uint", "bool", "dyn"):
            raise mismatch(f"a map key cannot be {key.type}", "use a string, int, uint or bool")
    names = {key.value for key in keys if isinstance(key, Constant) and key.type.kind == "string"}
    is_plain = len(names) == len(entries) and not any(optional for _, _, optional in entries)
    slots = [(f"{{{2 * n}}}", f"{{{2 * n + 1}}}") for n in range(len(entries))]
    if is_plain:
        values = [value for _, value, _ in entries]
        value_type = common_type(*(value.type for value in values))
        template = "{{" + ", ".join(f"{key}: {value}" for key, value in slots) + "}}"
    else:
        values = [
            optionals.as_optional(v) if optional else optionals.present(v) for _, v, optional in entries
        ]
        value_type = common_type(*(parameter(value.type) for value in values))
        template = "{f}(" + ", ".join(f"({key}, {value})" for key, value in slots) + ")"
    flows = (demand.whole, demand.into_item if is_plain else demand.into_optional_item) * len(entries)
    return Apply(
        map_of(common_type(*(key.type for key in keys)), value_type),
        Operation(template, containers.build_map, not is_plain, flows),
        tuple(term for pair in zip(keys, values, strict=True) for term in pair),
    )


def as_map(term: Term) -> Term:
    return require(term, map_of(DYN, DYN), "an entry", "write {key: value}")


def plain_path(term: Term) -> tuple[str, ...] | None:
    """Return the path, if `term` is only a variable and selections of record fields."""
    match term:
        case Variable(path=path):
            return path
        case Field(record=record, name=name):
            parent = plain_path(record)
            return parent and (*parent, name)
        case Apply(operation=operation) if operation is NOT_NULL:
            return plain_path(term.arguments[0])
    return None
