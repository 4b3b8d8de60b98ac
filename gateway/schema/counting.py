"""Counts a large record's values before any is built: one byte on the wire can take 200 in memory."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

from gateway.schema.avro.binary import MAX_ITEMS, read_unsigned, too_many_items
from gateway.schema.avro.reader import compile_skipper
from gateway.schema.model import Schema
from gateway.schema.values import ValueFault

_VARINT, _FIXED_64, _SIZED, _FIXED_32 = 0, 1, 2, 5
_CONTINUING_BYTES = bytes(range(128, 256))
_skipper = lru_cache(16)(compile_skipper)


def require_few_items(schema: Schema, data: bytes, start: int) -> None:
    """Raises ValueFault past the limit. Any other fault is left for the decoder to name."""
    if schema.format == "AVRO":
        try:
            _skipper(schema.type)(data, start)
        except ValueFault as fault:
            if fault.rule == too_many_items().rule:
                raise
    elif (
        _in_json(data[start:]) if schema.format == "JSON" else _in_protobuf(schema, data, start)
    ) > MAX_ITEMS:
        raise too_many_items()


def _in_json(content: bytes) -> int:
    from gateway.schema.jsonschema.text import without_strings

    # The second count is exact, and slower.
    return (
        content.count(b",") if content.count(b",") < MAX_ITEMS else without_strings(content).count(b",") + 1
    )


def _in_protobuf(schema: Schema, data: bytes, start: int) -> int:
    from gateway.schema.protobuf.model import root_of

    count, pending = 0, [(root_of(schema), start, len(data))]
    with suppress(IndexError, ValueFault):
        while pending and count <= MAX_ITEMS:
            message, at, end = pending.pop()
            while at < end and count <= MAX_ITEMS:
                tag, at = read_unsigned(data, at)
                field, kind, count = message.fields_by_number.get(tag >> 3), tag & 7, count + 1
                length = {_FIXED_64: 8, _FIXED_32: 4}.get(kind, 0)
                if kind in (_VARINT, _SIZED):
                    number, at = read_unsigned(data, at)
                    length = number if kind == _SIZED else 0
                if field and kind == _SIZED and field.message_type:
                    pending.append((field.message_type, at, at + length))
                elif field and kind == _SIZED and field.is_repeated:
                    count += max(_packed(field, data[at : at + length]) - 1, 0)
                at += length
    return count


def _packed(field: Any, content: bytes) -> int:
    from gateway.schema.protobuf.model import KINDS

    kind = KINDS[field.type]
    if kind in ("string", "bytes"):
        return 1
    if kind == "double" or kind.endswith("fixed64"):
        return len(content) // 8
    if kind == "float" or kind.endswith("fixed32"):
        return len(content) // 4
    return len(content.translate(None, _CONTINUING_BYTES))
