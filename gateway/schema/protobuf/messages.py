"""Choosing one of a file's messages: by name, or by the indexes that Confluent's wire format puts first."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

from gateway.schema.avro.binary import encode_long, read_int, truncated
from gateway.schema.model import Schema, SchemaError
from gateway.schema.protobuf.files import messages_of, qualified
from gateway.schema.protobuf.model import ProtobufSchema, as_protobuf, root_of
from gateway.schema.types import Record, reachable
from gateway.schema.values import ValueFault

MAX_INDEXES = 100


def message_names(schema: Schema) -> list[str]:
    """Return the full names of the file's own messages, nested ones included."""
    return [name for name, each in messages_of(as_protobuf(schema).file) if not each.options.map_entry]


def main_messages(schema: Schema) -> list[str]:
    """Return the top-level messages that no other message holds, or else all the top-level ones."""
    schema = as_protobuf(schema)
    tops = [qualified(schema.file.package, each.name) for each in schema.file.message_type]
    held = {
        inner.name
        for name in tops
        for inner in reachable(schema.records[name])
        if isinstance(inner, Record) and inner.name != name
    }
    return [name for name in tops if name not in held] or tops


def select_message(schema: Schema, name: str) -> ProtobufSchema:
    """Return the schema with this message as its type. The name may leave out the package."""
    schema, names = as_protobuf(schema), message_names(schema)
    for candidate in (name.removeprefix("."), qualified(schema.file.package, name)):
        if candidate in names:
            return replace(schema, type=schema.records[candidate])
    choices = get_close_matches(qualified(schema.file.package, name), names, n=5, cutoff=0)
    raise SchemaError(f"the file declares no message {name!r}; it has {', '.join(choices) or 'none'}")


def read_indexes(data: bytes, start: int) -> tuple[tuple[int, ...], int]:
    """Return the message indexes at `start`, and where they end."""
    try:
        count, position = read_int(data, start)
        if not 0 <= count <= MAX_INDEXES:
            raise _bad_index(f"the count of message indexes is negative or over {MAX_INDEXES}")
        indexes = []
        for _ in range(count):
            index, position = read_int(data, position)
            indexes.append(index)
    except IndexError:
        raise truncated() from None
    return tuple(indexes) or (0,), position


def message_at(schema: Schema, indexes: Sequence[int]) -> str:
    """Return the full name of the message that the indexes lead to."""
    file = as_protobuf(schema).file
    name, choices = file.package, file.message_type
    for index in indexes or (0,):
        if not 0 <= index < len(choices) or choices[index].options.map_entry:
            raise _bad_index("the message indexes name no message of the schema")
        name, choices = qualified(name, choices[index].name), choices[index].nested_type
    return name


def index_bytes(schema: Schema) -> bytes:
    """Return the indexes of the schema's chosen message, as they follow the schema ID."""
    file = as_protobuf(schema).file
    indexes, choices = [], file.message_type
    for step in chosen_message(schema).removeprefix(qualified(file.package, "")).split("."):
        indexes.append([each.name for each in choices].index(step))
        choices = choices[indexes[-1]].nested_type
    return b"\0" if indexes == [0] else b"".join(map(encode_long, (len(indexes), *indexes)))


def chosen_message(schema: Schema) -> str:
    return str(root_of(schema).full_name)


def _bad_index(message: str) -> ValueFault:
    return ValueFault("bad-message-index", message)
