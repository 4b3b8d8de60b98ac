"""What differs between formats when records are read and written. Each is imported at its first use."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from gateway.schema.avro.writer import compile_writer
from gateway.schema.convert import Converters, Mismatch, same_encoding
from gateway.schema.formats import support_for
from gateway.schema.model import Schema, SchemaError


def compile_encoder(schema: Schema) -> Callable[[Any], bytes]:
    """Return a function from a value of the schema's type to its bytes, with no framing or indexes."""
    if schema.format == "PROTOBUF":
        from gateway.schema.protobuf import encode

        return encode.encoder(schema)
    if schema.format == "JSON":
        from gateway.schema.jsonschema import codec

        return codec.encoder(schema)
    return compile_writer(schema.type)


def index_bytes(schema: Schema) -> bytes:
    """Return what follows the schema ID in Confluent's wire format. Only Protobuf has anything."""
    if schema.format != "PROTOBUF":
        return b""
    from gateway.schema.protobuf import messages

    return messages.index_bytes(schema)


@lru_cache(1000)
def at_indexes(schema: Schema, indexes: tuple[int, ...]) -> Schema:
    """Return a Protobuf schema with the message at these indexes chosen. Raises ValueFault."""
    from gateway.schema.protobuf import messages

    return messages.select_message(schema, messages.message_at(schema, indexes))


def with_message_of(chosen: Schema, other: Schema) -> Schema:
    """Return `other` with the same message chosen, if both are Protobuf and it has that message."""
    if not chosen.format == other.format == "PROTOBUF":
        return other
    from gateway.schema.protobuf import messages

    try:
        return messages.select_message(other, messages.chosen_message(chosen))
    except SchemaError:
        return other


def require_readable(*, reader: Schema, writer: Schema) -> None:
    """Raise Mismatch unless the writer's records can be read. JSON is judged one record at a time."""
    if reader.format != writer.format:
        raise Mismatch(f"{writer.format} cannot be read as {reader.format}", "")
    if reader.format == "AVRO":
        Converters(narrowing=False).converter(writer.type, reader.type, "")
    elif reader.format == "PROTOBUF":
        from gateway.schema.protobuf import resolution

        resolution.require_readable(reader=reader, writer=writer)


def can_read(*, reader: Schema, writer: Schema) -> bool:
    try:
        require_readable(reader=reader, writer=writer)
    except Mismatch:
        return False
    return True


def is_meant_for(*, reader: Schema, writer: Schema) -> bool:
    """Whether the writer's schema could be a compatible revision of the reader's."""
    lenient = support_for(reader.format).lenient_differences
    return can_read(reader=reader, writer=writer) and not (
        lenient and any(verdict == "incompatible" for verdict, _, _ in lenient(reader, writer))
    )


def same_shape(one: Schema, other: Schema) -> bool:
    """Whether two schemas have the same format, fields and types, so that a record could be of either."""
    return all(
        a.format == b.format and same_encoding(a.type, b.type, names=True) and can_read(reader=a, writer=b)
        for a, b in ((one, other), (other, one))
    )
