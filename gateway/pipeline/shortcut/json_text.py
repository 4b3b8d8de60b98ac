"""JSON's shortcut. One pattern checks a record and finds its fields, whose text is copied as it is."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby
from json.encoder import encode_basestring
from typing import Any, TypeAlias

from gateway.codegen import Block, Module
from gateway.pipeline.outcome import Route
from gateway.pipeline.shortcut.json_layouts import FIRST_ITEMS, MAX_DEPTH, Capture, Layouts, Path, is_quoted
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
    Union,
    accepts_null,
    children,
    without_null,
)

# A larger record seldom fits, and would be read twice.
_MAX_BYTES = 2**16
_MAX_PIECES = 200
_MAX_COLUMNS = 4
# What makes a value of a field's text. Strings and symbols are their text.
_FROM_TEXT: dict[Type, Callable[[str], Any]] = {
    BOOLEAN: "true".__eq__,
    LONG: int,
    NUMBER: Decimal,
    DATE: read_date,
    DATE_TIME: read_valid_date_time,
}
# A look-up takes a quarter of the time of `int`.
_SMALL_NUMBERS = {str(number): number for number in range(1000)}


@dataclass(frozen=True, slots=True)
class _Variable:
    name: str


# Some of an output: the text itself, or a variable that holds it.
_Part: TypeAlias = str | _Variable


class _JsonPiece(Piece):
    def __init__(self, module: Module, type_: Type, path: tuple[str, ...], every: list[_JsonPiece]) -> None:
        super().__init__(module, type_, path)
        self.path = path
        self.needs_no_escape = type_ == STRING
        every.append(self)
        if len(every) > _MAX_PIECES or len(path) > MAX_DEPTH:
            raise NoShortcut
        if isinstance(type_, Record):
            members = type_.fields.values()
            self.fields = {m.name: _JsonPiece(module, m.type, (*path, m.name), every) for m in members}
            self.nulls = frozenset(each.name for each in members if each.none_means == "either")


def _has_only_types(schema: Schema) -> bool:
    return schema.format == "JSON" and says_only_types(as_json_schema(schema).root)


class JsonShortcut(Shortcut):
    def __init__(self, module: Module, otherwise: Route, *, schema: Schema) -> None:
        super().__init__(module, otherwise)
        if not isinstance(schema.type, Record) or not schema.type.fields or not _has_only_types(schema):
            raise NoShortcut
        self._schema, self._root = schema, schema.type
        self._pieces: list[_JsonPiece] = []
        self._captures: dict[Capture, str] = {}
        self.input = _JsonPiece(module, schema.type, (), self._pieces)

    def read(self, block: Block) -> None:
        constant, matching = self._module.constant, block.fork()
        for piece in self._pieces:
            if piece.demand:
                self._build(block, piece, piece.demand)
        # A value that is built has no note of whether its null was stated.
        never_null = {
            (*holder.path, name)
            for holder in self._pieces
            for name in holder.nulls
            if holder.fields[name].demand
        }
        layouts = Layouts(self._root, list(self._captures), never_null)
        matching.line(f"if len(data) > {_MAX_BYTES}: {self._leave}")
        matching.line("text = data[start:].decode()")
        matching.line(rf"if '\\' in text: {self._leave}")
        with matching.nest(f"for fits, arrange in {constant(layouts.matchers)}:"):
            matching.line("if match := fits(text): break")
        chosen = f"route if {constant(layouts.learn)}(text) else {self._otherwise}"
        matching.line(f"else: return ({chosen})({ROUTE_ARGUMENTS})")
        matching.line(f"{', '.join([*self._captures.values(), '_', '_'])} = arrange(match.groups())")

    def _build(self, block: Block, piece: _JsonPiece, demand: Demand) -> None:
        type_, text = without_null(piece.type), self._text(piece.path)
        if isinstance(type_, Union):
            raise NoShortcut
        with ExitStack() as nests:
            if accepts_null(piece.type):
                block.line(f"{piece.name} = None")
                nests.enter_context(block.nest(f"if {text} is not None:"))
            if columns := _columns(type_, demand):
                with block.nest(f"if not {self._text((*piece.path, FIRST_ITEMS))}:"):
                    self._gather(block, piece, columns)
                nests.enter_context(block.nest("else:"))
            block.line(f"{piece.name} = {self._value(type_, text)}")

    def _value(self, type_: Type, text: str) -> str:
        if type_ == STRING or isinstance(type_, Enum):
            return text
        if type_ == LONG:
            return f"({self._module.constant(_SMALL_NUMBERS.get)}({text}) or int({text}))"
        return f"{self._module.constant(_FROM_TEXT.get(type_) or part_reader(self._schema, type_))}({text})"

    def _gather(self, block: Block, piece: _JsonPiece, columns: Sequence[Field]) -> None:
        """Build a short list from what the pattern has captured of its items."""
        block.line(f"{piece.name} = []")
        with ExitStack() as nests:
            for position in range(FIRST_ITEMS):
                texts = [self._text((*piece.path, position, member.name)) for member in columns]
                entries = (
                    f"{self._module.constant(member.name)}: {self._value(member.type, text)}"
                    for member, text in zip(columns, texts, strict=True)
                )
                nests.enter_context(block.nest(f"if {texts[0]} is not None:"))
                block.line(f"{piece.name}.append({{{', '.join(entries)}}})")

    def _text(self, path: Path, *, null: bool = False) -> str:
        """Return the variable for a field's text, or its explicit null. It is None if there is no such."""
        if (path, null) not in self._captures:
            self._captures[path, null] = self._module.name("text")
        return self._captures[path, null]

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
            yield from (quote, _Variable(self._text(piece.path)), quote)
        elif value.unviewed.needs_no_escape:
            yield from ('"', _Variable(block.assign(value.code(WHOLE))), '"')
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
        with block.nest(f"if {self._text(piece.path) if piece else value.code(WHOLE)} is not None:"):
            block.line(f"{result} = {self._joined([key, *self._present(block, value, type_)])}")
        if member.none_means == "null":
            block.line(f"else: {result} = {constant(key + 'null')}")
        elif piece and member.name in holder.nulls:
            block.line(
                f"else: {result} = {constant(key + 'null')} if {self._text(piece.path, null=True)} else ''"
            )
        else:
            block.line(f"else: {result} = ''")
        yield _Variable(result)


def _columns(type_: Type, demand: Demand) -> list[Field]:
    """Return what is wanted of a list's objects, if that is a few plain values which each must have."""
    item = demand.part("[]")
    if not (isinstance(type_, Array) and isinstance(type_.items, Record) and item and not item.whole):
        return []
    wanted = [member for member in type_.items.fields.values() if item.part(member.name)]
    are_plain = all(member.type in _FROM_TEXT or is_quoted(member.type) for member in wanted)
    return wanted if are_plain and len(wanted) <= _MAX_COLUMNS else []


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
