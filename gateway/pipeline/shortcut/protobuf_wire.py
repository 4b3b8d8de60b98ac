"""Protobuf's shortcut. A copied field keeps its bytes, under another tag where its number has changed."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

from gateway.codegen import Block, Module
from gateway.pipeline.frames import varint
from gateway.pipeline.outcome import Route
from gateway.pipeline.protobuf_splice import is_plain, stored_alike
from gateway.pipeline.shortcut.pieces import NoShortcut, Piece, Shortcut
from gateway.pipeline.shortcut.protobuf_reader import FieldPiece, WireReader, in_order, is_simple, tag_of
from gateway.pipeline.symbols import Mark, Part, Symbol, concatenation, joined
from gateway.schema.convert import Converters
from gateway.schema.demand import WHOLE
from gateway.schema.model import Schema
from gateway.schema.protobuf.model import KINDS, as_protobuf, root_of
from gateway.schema.protobuf.shadow import attribute, shadow_class
from gateway.schema.protobuf.well_known import meaning_of
from gateway.schema.types import Record, accepts_null

# The library is quicker for more: it reads faster, and is slow only to build another message.
_MAX_BYTES, _MAX_BYTES_TO_MIGRATE = 100, 400
_MAX_LENGTH = 1024


@cache
def _heads(tag: bytes, *, zero: bool) -> tuple[bytes, ...]:
    """Return what goes before a value, by its length. Without `zero`, an empty one is not written."""
    return tuple(tag + varint(length) if length or zero else b"" for length in range(_MAX_LENGTH))


class ProtobufShortcut(Shortcut):
    def __init__(self, module: Module, otherwise: Route, *, schema: Schema, writer: Schema) -> None:
        super().__init__(module, otherwise)
        record, root = schema.type, root_of(schema)
        if not isinstance(record, Record) or not record.fields or meaning_of(root) or not is_simple(root):
            raise NoShortcut
        # Most of such a producer's records would be read twice.
        if any(Converters(narrowing=False).undeclared(writer.type, record)):
            raise NoShortcut
        self._schema, self._max_bytes = schema, _MAX_BYTES
        self._reader = WireReader(module, as_protobuf(schema).records)
        marks = [Mark(module, "start"), *(Mark(module) for _ in root.fields[1:]), Mark(module, "p")]
        self._pieces = [
            FieldPiece(module, record.fields[field.name].type, field, *span)
            for field, span in zip(in_order(root), pairwise(marks), strict=True)
        ]
        self.input = Piece(module, record, ())
        self.input.fields = {piece.descriptor.name: piece for piece in self._pieces}

    def read(self, block: Block) -> None:
        block.line(f"if len(data) > {self._max_bytes}: {self._leave}")
        self._reader.read(block, self._pieces)

    def writes(self, schema: Schema) -> bool:
        return schema.format == "PROTOBUF"

    def write(self, block: Block, value: Symbol, schema: Schema, prefix: bytes) -> str:
        if not is_simple(root_of(schema)):
            raise NoShortcut
        if schema is not self._schema:
            self._max_bytes = _MAX_BYTES_TO_MIGRATE
        return self._message(block, value, root_of(schema), prefix)

    def _message(self, block: Block, value: Symbol, message: Any, prefix: bytes = b"") -> str:
        if not value.has_own_fields or meaning_of(message):
            raise NoShortcut
        parts = [
            part for field in in_order(message) for part in self._field(block, value.field(field.name), field)
        ]
        return concatenation(joined(self._module, [prefix, *parts]))

    def _field(self, block: Block, value: Symbol, field: Any) -> Iterator[Part]:
        piece, constant, tag = value.unviewed, self._module.constant, tag_of(field)
        if isinstance(piece, FieldPiece) and stored_alike(piece.descriptor, field):
            yield self._copy(piece, tag)
            return
        kind, value = KINDS[field.type], value.if_never_null
        if field.is_repeated:
            raise NoShortcut
        if kind == "message" or (kind == "string" and not accepts_null(value.type)):
            code = self._message(block, value, field.message_type) if field.message_type else ""
            content = block.assign(code or f"{value.code(WHOLE)}.encode()")
            yield from (f"{constant(_heads(tag, zero=field.has_presence))}[len({content})]", content)
        elif enum := field.enum_type:
            spelled = {
                each.name: tag + varint(each.number % 2**64) if each.number or field.has_presence else b""
                for each in enum.values
            }
            yield f"{constant({**spelled, None: b''})}[{value.code(WHOLE)}]"
        elif is_plain(field):
            holder = constant(shadow_class(field.containing_type, exact=True))
            yield f"{holder}({attribute(field)}={value.code(WHOLE)}).SerializeToString()"
        else:
            raise NoShortcut

    def _copy(self, piece: FieldPiece, tag: bytes) -> Part:
        old, new = tag_of(piece.descriptor), self._module.constant(tag)
        if old == tag:
            return piece.start, piece.end
        if piece.descriptor.is_repeated:
            return f"{new}.join({piece.bodies()})"
        start, end = piece.start.code(), piece.end.code()
        return f"({new} + data[{start} + {len(old)}:{end}] if {start} < {end} else b'')"
