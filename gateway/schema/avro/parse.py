"""From an Avro schema's text to the type model."""

import json
import re
from collections.abc import Mapping
from difflib import get_close_matches
from types import MappingProxyType
from typing import Any, get_args

from gateway.schema.avro.binary import FLOAT
from gateway.schema.logical import MAX_DECIMAL_DIGITS, from_wire
from gateway.schema.model import Schema, SchemaError
from gateway.schema.types import (
    DURATION_UNITS,
    NO_DEFAULT,
    PROTECTED_MARK,
    TEXT_TIMESTAMP,
    TIMESTAMP_UNITS,
    WIDE_DURATION,
    WIDE_TIMESTAMP,
    Array,
    Enum,
    Field,
    Fixed,
    Kind,
    Logical,
    Map,
    Named,
    Record,
    Scalar,
    Type,
    Union,
    children,
)
from gateway.schema.values import Branch, ValueFault

MAX_SCHEMA_CHARACTERS = 2_000_000
MAX_SCHEMA_DEPTH = 100
MAX_REQUIRED_VALUES = 100_000

_PRIMITIVES: dict[str, Scalar] = {kind: Scalar(kind) for kind in get_args(Kind)}
_LOGICAL_BASES = {
    **dict.fromkeys(
        {*TIMESTAMP_UNITS, *DURATION_UNITS} - {WIDE_TIMESTAMP, WIDE_DURATION, TEXT_TIMESTAMP}, "long"
    ),
    "date": "int",
    "time-millis": "int",
    "uuid": "string",
    "decimal": "bytes",
    "big-decimal": "bytes",
}
_FIXED_LOGICAL_SIZES = {"uuid": 16, "duration": 12}
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*+"?|(//[^\n]*|/\*.*?(?:\*/|\Z))', re.DOTALL)


def load_json(text: str) -> Any:
    """Read a schema's JSON. Avro's Java parser allows comments, so real schemas have them."""
    if len(text) > MAX_SCHEMA_CHARACTERS:
        raise SchemaError(f"the schema has over {MAX_SCHEMA_CHARACTERS:,} characters")
    if "//" in text or "/*" in text:
        text = _STRING_OR_COMMENT.sub(lambda found: re.sub(r".", " ", found[1] or "") or found[0], text)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise SchemaError(f"not valid JSON: {error.msg}", line=error.lineno, column=error.colno) from None
    except (RecursionError, ValueError):
        raise SchemaError("the JSON is nested too deeply, or has too long a number") from None


def parse_avro(text: str, references: Mapping[str, str] = MappingProxyType({})) -> Schema:
    parser = _Parser()
    for name, referenced in references.items():
        try:
            parser.parse(referenced)
        except SchemaError as error:
            raise SchemaError(f"in the reference {name!r}: {error.message}") from None
    root = parser.parse(text)
    return Schema(
        format="AVRO", text=text, type=root, references=dict(references), warnings=tuple(parser.warnings)
    )


def full_name(node: Mapping[str, Any], enclosing_namespace: str) -> str:
    """Return the full name that a record, enum or fixed declares."""
    namespace = node.get("namespace")
    return _qualify(node["name"], enclosing_namespace if namespace is None else str(namespace))


def _qualify(name: str, namespace: str) -> str:
    return f"{namespace}.{name}" if namespace and "." not in name else name.lstrip(".")


class _Parser:
    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._named: dict[str, Named] = {}
        self._tags_of_named: dict[str, list[str]] = {}
        self._extents: dict[Record, tuple[int, int]] = {}
        self._defaults: list[tuple[Record, Field, Any]] = []
        self._text = ""

    def parse(self, text: str) -> Type:
        self._text, self._defaults = text, []
        root = self._type(load_json(text), "", 0)
        for record, member, stated in self._defaults:
            try:
                member.default = _default_value(stated, member.type)
            except (ValueFault, ValueError, OverflowError, RecursionError):
                self.warnings.append(f"the default of {record.name}.{member.name} does not fit its type")
        return root

    def _error(self, message: str, near: object = None) -> SchemaError:
        at = max(self._text.find(json.dumps(near, ensure_ascii=False)), 0) if isinstance(near, str) else 0
        line_start = self._text.rfind("\n", 0, at) + 1
        return SchemaError(message, line=self._text.count("\n", 0, at) + 1, column=at - line_start + 1)

    def _required(self, node: dict[str, Any], key: str, expected: type[Any] = object) -> Any:
        if key not in node or not isinstance(node[key], expected):
            owner = node.get("name", node.get("type"))
            subject = repr(owner) if isinstance(owner, str) else "a schema"
            raise self._error(f"{subject} needs a valid {key!r}", owner)
        return node[key]

    def _names(self, node: dict[str, Any], key: str) -> list[str]:
        names = node.get(key) or []
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise self._error(f"{key!r} must be a list of strings", key)
        return names

    def _identifier(self, name: str) -> str:
        # Like Java's parser, allow any letter, and leave namespaces alone.
        if not name.isidentifier():
            raise self._error(f"{name!r} is not a valid name: use letters, digits and underscores", name)
        return name

    def _type(self, node: Any, namespace: str, depth: int) -> Type:
        if depth > MAX_SCHEMA_DEPTH:
            raise self._error(f"types are nested over {MAX_SCHEMA_DEPTH} deep")
        if isinstance(node, str):
            return self._lookup(node, namespace)
        if isinstance(node, list):
            return self._union([self._type(branch, namespace, depth + 1) for branch in node])
        if not isinstance(node, dict):
            raise self._error("a type must be a name, a list or an object (write null in quotes)")
        kind = self._required(node, "type")
        if kind in ("record", "error"):
            return self._record(node, namespace, depth)
        if kind in ("enum", "fixed"):
            return self._enum(node, namespace) if kind == "enum" else self._fixed(node, namespace)
        if kind == "array":
            return Array(self._type(self._required(node, "items"), namespace, depth + 1))
        if kind == "map":
            return Map(self._type(self._required(node, "values"), namespace, depth + 1))
        base = self._type(kind, namespace, depth + 1)
        if isinstance(base, Scalar) and _LOGICAL_BASES.get(str(node.get("logicalType"))) == base.kind:
            return Scalar(base.kind, self._logical(node, MAX_DECIMAL_DIGITS))
        return base

    def _lookup(self, name: str, namespace: str) -> Type:
        found = _PRIMITIVES.get(name) or self._named.get(_qualify(name, namespace)) or self._named.get(name)
        if found is None:
            close = get_close_matches(name.lower(), _PRIMITIVES, n=1, cutoff=1)
            close = close or get_close_matches(name, [*_PRIMITIVES, *self._named], n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise self._error(f"unknown type {name!r}{hint}", name)
        return found

    def _union(self, branches: list[Type]) -> Union:
        if any(isinstance(branch, Union) for branch in branches):
            raise self._error("a union cannot hold another union")
        kinds = {getattr(b, "name", None) or getattr(b, "kind", type(b)) for b in branches}
        if len(kinds) < len(branches):
            raise self._error("a union holds the same type twice")
        return Union(tuple(branches))

    def _declaration(self, node: dict[str, Any], namespace: str) -> tuple[str, tuple[str, ...]]:
        self._identifier(self._required(node, "name", str).rpartition(".")[2])
        name = full_name(node, namespace)
        if name in self._named or name in _PRIMITIVES:
            raise self._error(f"the type {name!r} is defined twice", node["name"])
        self._tags_of_named[name] = self._names(node, "confluent:tags")
        own_namespace = name.rpartition(".")[0]
        return name, tuple(_qualify(alias, own_namespace) for alias in self._names(node, "aliases"))

    def _enum(self, node: dict[str, Any], namespace: str) -> Enum:
        name, aliases = self._declaration(node, namespace)
        self._required(node, "symbols", list)
        symbols = tuple(map(self._identifier, self._names(node, "symbols")))
        if len(set(symbols)) < len(symbols):
            raise self._error(f"the enum {name!r} repeats a symbol", node["name"])
        if (default := node.get("default")) is not None and default not in symbols:
            raise self._error(f"the default of the enum {name!r} is not one of its symbols", node["name"])
        enum = self._named[name] = Enum(name, symbols, default, aliases)
        return enum

    def _fixed(self, node: dict[str, Any], namespace: str) -> Fixed:
        name, aliases = self._declaration(node, namespace)
        size = self._required(node, "size", int)
        if not 0 <= size < 2**31:
            raise self._error(f"the size of {name!r} is out of range", node["name"])
        stated, logical = str(node.get("logicalType")), None
        if stated == "decimal" or _FIXED_LOGICAL_SIZES.get(stated) == size:
            digits = len(str(1 << max(8 * min(size, 500) - 1, 0))) - 1
            logical = self._logical(node, min(digits, MAX_DECIMAL_DIGITS))
        fixed = self._named[name] = Fixed(name, size, logical, aliases)
        return fixed

    def _logical(self, node: dict[str, Any], max_precision: int) -> Logical | None:
        if node["logicalType"] != "decimal":
            return Logical(node["logicalType"])
        precision, scale = node.get("precision"), node.get("scale", 0)
        if (
            type(precision) is type(scale) is int
            and max(scale, 1) <= precision <= max_precision
            and scale >= 0
        ):
            return Logical("decimal", precision, scale)
        # The specification says to fall back to the underlying type.
        self.warnings.append("a decimal has an invalid precision or scale, and is read as plain bytes")
        return None

    def _record(self, node: dict[str, Any], namespace: str, depth: int) -> Record:
        name, aliases = self._declaration(node, namespace)
        record = self._named[name] = Record(name, aliases=aliases)
        for entry in self._required(node, "fields", list):
            if not isinstance(entry, dict):
                raise self._error(f"each field of {name!r} must be an object", node["name"])
            field_name = self._identifier(self._required(entry, "name", str))
            if field_name in record.fields:
                raise self._error(f"the record {name!r} has two fields named {field_name!r}", field_name)
            declared = self._required(entry, "type")
            type_ = self._type(declared, name.rpartition(".")[0], depth + 1)
            tags = self._names(entry, "confluent:tags") + self._misplaced_tags(declared)
            # A named type's tags hold wherever it is used, and a root record's have no field to go on.
            for named in (record, *_named_within(type_)):
                tags += self._tags_of_named[named.name]
            member = record.fields[field_name] = Field(
                field_name,
                type_,
                aliases=tuple(self._names(entry, "aliases")),
                tags=frozenset(tags),
                protected_by=str(entry[PROTECTED_MARK]) if PROTECTED_MARK in entry else None,
            )
            if "default" in entry:
                self._defaults.append((record, member, entry["default"]))
        self._measure(record)
        return record

    def _misplaced_tags(self, node: Any) -> list[str]:
        """Tags written on a field's type instead of the field. Ignoring them would leak."""
        if isinstance(node, list):
            return [tag for branch in node for tag in self._misplaced_tags(branch)]
        if not isinstance(node, dict):
            return []
        inner = [node.get(key) for key in ("items", "values", "type")]
        return self._names(node, "confluent:tags") + self._misplaced_tags(inner)

    def _measure(self, record: Record) -> None:
        """Records that name each other can multiply a short text into a vast required value."""
        inner = [
            self._extents.get(member.type, (1, 0)) if isinstance(member.type, Record) else (1, 0)
            for member in record.fields.values()
        ]
        values, depth = 1 + sum(n for n, _ in inner), 1 + max((d for _, d in inner), default=0)
        if values > MAX_REQUIRED_VALUES or depth > MAX_SCHEMA_DEPTH:
            raise self._error(
                f"{record.name!r} needs over {MAX_REQUIRED_VALUES:,} values or {MAX_SCHEMA_DEPTH} levels"
            )
        self._extents[record] = values, depth


def _named_within(type_: Type) -> list[Named]:
    """Return the named types that a field holds itself, and not through another record."""
    if isinstance(type_, Named):
        return [type_]
    return [named for inner in children(type_) for named in _named_within(inner)]


def _default_value(stated: Any, type_: Type) -> Any:
    """Read a default, which Avro writes as JSON of the underlying type. Raises ValueError on a misfit."""
    match type_, stated:
        case Union(branches), _:
            for index, branch in enumerate(branches):
                try:
                    value = _default_value(stated, branch)
                except (ValueFault, ValueError, OverflowError):
                    continue
                return value if type_.optional_of else Branch(index, value)
        case Record(fields=fields), dict():
            values = {
                name: _default_value(stated[name], member.type) if name in stated else member.default
                for name, member in fields.items()
            }
            if not any(value is NO_DEFAULT for value in values.values()):
                return values
        case Array(items), list():
            return [_default_value(item, items) for item in stated]
        case Map(items), dict():
            return {_valid_text(key): _default_value(item, items) for key, item in stated.items()}
        case Enum(symbols=symbols), str() if stated in symbols:
            return stated
        case ((Scalar() | Fixed()) as leaf, _):
            stored, meaning = _stored_default(stated, leaf), from_wire(leaf)
            return meaning(stored) if meaning else stored
    raise ValueError


def _valid_text(text: str) -> str:
    return text.encode().decode()


def _stored_default(stated: Any, type_: Scalar | Fixed) -> Any:
    kind = type_.kind if isinstance(type_, Scalar) else "bytes"
    if (kind == "null" and stated is None) or (kind == "boolean" and type(stated) is bool):
        return stated
    if kind in ("int", "long") and type(stated) is int:
        bound = 2**31 if kind == "int" else 2**63
        if -bound <= stated < bound:
            return stated
    if kind in ("float", "double") and (type(stated) in (int, float) or stated in _NON_FINITE):
        return FLOAT.unpack(FLOAT.pack(float(stated)))[0] if kind == "float" else float(stated)
    if kind == "string" and type(stated) is str:
        return _valid_text(stated)
    if kind == "bytes" and type(stated) is str and len(stated) == getattr(type_, "size", len(stated)):
        return stated.encode("latin-1")
    raise ValueError


_NON_FINITE = ("NaN", "Infinity", "-Infinity")
