"""JSON's shortcut. One pattern checks a record and finds its fields, whose text is copied as it is."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby
from json.encoder import encode_basestring
from typing import Any, TypeAlias

from gateway.codegen import Block, Module
from gateway.pipeline.outcome import Route
from gateway.pipeline.shortcut.json_layouts import MAX_DEPTH, Capture, Layouts, Path, is_quoted
from gateway.pipeline.shortcut.pieces import ROUTE_ARGUMENTS, NoShortcut, Piece, Shortcut
from gateway.pipeline.symbols import Symbol
from gateway.schema.demand import WHOLE, Demand
from gateway.schema.jsonschema.codec import part_reader, part_writer
from gateway.schema.jsonschema.parse import as_json_schema
from gateway.schema.jsonschema.shapes import NUMBER, says_only_types
from gateway.schema.jsonschema.text import dump
from gateway.schema.model import Schema
from gateway.schema.rfc3339 import read_date, read_valid_date_time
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
    children,
    without_null,
)

# A match keeps some memory for each item of a list.
_MAX_BYTES = 2**16
_MAX_PIECES = 200
# What makes a value of a field's text. Strings and symbols are their text.
_FROM_TEXT: dict[Type, Callable[[str], Any]] = {
    BOOLEAN: "true".__eq__,
    LONG: int,
    NUMBER: Decimal,
    DATE: read_date,
    DATE_TIME: read_valid_date_time,
}


@dataclass(frozen=True, slots=True)
class _Variable:
    name: str


# Some of an output: the text itself, or a variable that holds it.
_Part: TypeAlias = str | _Variable


class _JsonPiece(Piece):
    def __init__(self, module: Module, type_: Type, path: Path, every: list[_JsonPiece]) -> None:
        super().__init__(module, type_, path)
        self.path = path
        # The variables for its text and its explicit null. Each is None where the record has none.
        self.variables: dict[bool, str] = {}
        every.append(self)
        if len(every) > _MAX_PIECES or len(path) > MAX_DEPTH:
            raise NoShortcut
        if isinstance(type_, Record):
            members = type_.fields.values()
            self.fields = {m.name: _JsonPiece(module, m.type, (*path, m.name), every) for m in members}
            self.nulls = frozenset(each.name for each in members if each.none_means == "either")

    def text(self, *, null: bool = False) -> str:
        if null not in self.variables:
            self.variables[null] = self.module.name("text")
        return self.variables[null]


def _has_only_types(schema: Schema) -> bool:
    return schema.format == "JSON" and says_only_types(as_json_schema(schema).root)


class JsonShortcut(Shortcut):
    def __init__(self, module: Module, otherwise: Route, *, schema: Schema) -> None:
        super().__init__(module, otherwise)
        if not isinstance(schema.type, Record) or not schema.type.fields or not _has_only_types(schema):
            raise NoShortcut
        self._schema, self._root = schema, schema.type
        self._pieces: list[_JsonPiece] = []
        self.input = _JsonPiece(module, schema.type, (), self._pieces)

    def read(self, block: Block) -> None:
        constant, matching = self._module.constant, block.fork()
        for piece in self._pieces:
            if piece.demand:
                self._build(block, piece, piece.demand)
        captures: dict[Capture, str] = {
            (piece.path, null): name for piece in self._pieces for null, name in piece.variables.items()
        }
        # A value that is built has no note of whether its null was stated.
        never_null = {
            (*holder.path, name)
            for holder in self._pieces
            for name in holder.nulls
            if holder.fields[name].demand
        }
        layouts = Layouts(self._root, list(captures), never_null)
        matching.line(f"if len(data) > {_MAX_BYTES}: {self._leave}")
        matching.line("text = data[start:].decode()")
        matching.line(rf"if '\\' in text: {self._leave}")
        with matching.nest(f"for fits, arrange in {constant(layouts.matchers)}:"):
            matching.line("if match := fits(text): break")
        chosen = f"route if {constant(layouts.learn)}(text) else {self._otherwise}"
        matching.line(f"else: return ({chosen})({ROUTE_ARGUMENTS})")
        matching.line(f"{', '.join([*captures.values(), '_', '_'])} = arrange(match.groups())")

    def _build(self, block: Block, piece: _JsonPiece, demand: Demand) -> None:
        type_, text = without_null(piece.type), piece.text()
        if accepts_null(piece.type):
            block.line(f"{piece.name} = None")
        with block.nest(f"if {text} is not None:" if accepts_null(piece.type) else "if True:"):
            if columns := _columns(type_, demand):
                self._gather(block, piece.name, text, columns)
            else:
                block.line(f"{piece.name} = {self._value(type_, text)}")

    def _value(self, type_: Type, text: str) -> str:
        if type_ == STRING or isinstance(type_, Enum):
            return text
        return f"{self._module.constant(_FROM_TEXT.get(type_) or part_reader(self._schema, type_))}({text})"

    def _gather(self, block: Block, result: str, text: str, columns: Sequence[Field]) -> None:
        """In valid text with no escapes, a name in quotes before a colon can only be that key."""
        constant, names, found, entries = self._module.constant, [], [], []
        for member in columns:
            value = '"([^"]*+)' if is_quoted(member.type) else "([^,}]++)"
            search = re.compile(f'"{member.name}": ?+{value}').findall
            names.append(name := self._module.name())
            found.append(f"{constant(search)}({text})")
            entries.append(f"{constant(member.name)}: {self._value(member.type, name)}")
        rows = found[0] if len(found) == 1 else f"zip({', '.join(found)})"
        block.line(f"{result} = []")
        block.line(f"for {', '.join(names)} in {rows}: {result}.append({{{', '.join(entries)}}})")

    def writes(self, schema: Schema) -> bool:
        return _has_only_types(schema)

    def write(self, block: Block, value: Symbol, schema: Schema, prefix: bytes) -> str:
        text = self._joined(list(self._present(block, value, schema.type)))
        return f"{self._module.constant(prefix)} + {text}.encode()"

    def _joined(self, parts: Sequence[_Part]) -> str:
        names: list[str] = []
        for is_text, run in groupby(parts, lambda part: isinstance(part, str)):
            if is_text:
                names.append(self._module.constant("".join(map(str, run))))
            else:
                names += [part.name for part in run if isinstance(part, _Variable)]
        return f"f'{''.join(f'{{{name}}}' for name in names)}'"

    def _present(self, block: Block, value: Symbol, type_: Type) -> Iterator[_Part]:
        """Yield the text of a value that is not null, unless `type_` takes that."""
        constant = self._module.constant
        if isinstance(type_, Record) and value.has_own_fields:
            yield from self._object(block, value, type_)
        elif piece := _copied(value, type_):
            quote = '"' * is_quoted(without_null(piece.type))
            yield from (quote, _Variable(piece.text()), quote)
        else:
            code = value.code(WHOLE)
            if type_ == STRING or isinstance(type_, Enum):
                code = f"{constant(encode_basestring)}({code})"
            elif type_ != LONG:
                code = f"{constant(part_writer(type_))}({code}).decode()"
            yield _Variable(block.assign(code))

    def _object(self, block: Block, value: Symbol, record: Record) -> Iterator[_Part]:
        members = [part for member in record.fields.values() for part in self._member(block, value, member)]
        if members and isinstance(members[0], _Variable):
            yield from ("{", _Variable(block.assign(f"{self._joined(members)}[1:]")), "}")
        else:
            yield from ("{", *(str(first)[1:] for first in members[:1]), *members[1:], "}")

    def _member(self, block: Block, holder: Symbol, member: Field) -> Iterator[_Part]:
        """Yield a comma, the name and the value, or a variable that holds these or nothing."""
        value, type_ = holder.field(member.name).if_never_null, without_null(member.type)
        key, constant = f",{dump(member.name).decode()}:", self._module.constant
        if not accepts_null(value.type):
            yield from (key, *self._present(block, value, type_))
            return
        if accepts_null(type_):
            raise NoShortcut
        piece, result = _copied(value, type_), self._module.name()
        with block.nest(f"if {piece.text() if piece else value.code(WHOLE)} is not None:"):
            block.line(f"{result} = {self._joined([key, *self._present(block, value, type_)])}")
        if member.none_means == "null":
            block.line(f"else: {result} = {constant(key + 'null')}")
        elif piece and member.name in holder.nulls:
            block.line(f"else: {result} = {constant(key + 'null')} if {piece.text(null=True)} else ''")
        else:
            block.line(f"else: {result} = ''")
        yield _Variable(result)


def _columns(type_: Type, demand: Demand) -> list[Field]:
    """Return what is wanted of a list's flat objects, if each can be found by its name alone."""
    item = demand.part("[]")
    if not (isinstance(type_, Array) and isinstance(type_.items, Record) and item and not item.whole):
        return []
    members = type_.items.fields.values()
    wanted = [member for member in members if item.part(member.name)]
    is_flat = not any(children(without_null(member.type)) for member in members)
    findable = (m.name.isidentifier() and (m.type in _FROM_TEXT or is_quoted(m.type)) for m in wanted)
    return wanted if is_flat and all(findable) else []


def _copied(value: Symbol, target: Type) -> _JsonPiece | None:
    """Return the piece whose text is how the target spells this value."""
    piece = value.unviewed
    if not isinstance(piece, _JsonPiece) or piece.fields:
        return None
    pending, seen = [(without_null(piece.type), target)], set()
    while pending:
        old, new = pair = pending.pop()
        if pair in seen:
            continue
        seen.add(pair)
        if isinstance(old, Record) and _presence(old) != _presence(new):
            return None
        pending += zip(children(old), children(new), strict=False)
    return piece


def _presence(type_: Type) -> list[tuple[str, str]]:
    return [(m.name, m.none_means) for m in type_.fields.values()] if isinstance(type_, Record) else []
