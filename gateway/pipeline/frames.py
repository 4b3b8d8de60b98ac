"""Reads a record's frame, in the one framing that the contract states. Every fault is a ValueFault."""

import zlib
from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias
from uuid import UUID

from gateway.contract.framings import LAYOUTS, Framing, Layout
from gateway.pipeline import framing as confluent
from gateway.pipeline.framing import APICURIO_MESSAGE_HEADER, Part, last_header
from gateway.pipeline.outcome import Headers
from gateway.schema.avro.binary import encode_long, read_unsigned
from gateway.schema.codecs import at_indexes
from gateway.schema.identifiers import NativeId, NativeKind, SchemaId
from gateway.schema.model import Schema, SchemaError
from gateway.schema.values import ValueFault

# Returns None for "no such schema", and raises SchemaError for one that cannot be used.
# Any other exception is an outage, and passes through to the caller.
FindSchema: TypeAlias = Callable[[SchemaId], Schema | None]
# Which message of a .proto file: Confluent's indexes, Glue's rank, or Apicurio's name.
MessageChoice: TypeAlias = tuple[int, ...] | int | bytes

GLUE_PLAIN, GLUE_ZLIB = b"\3\0", b"\3\5"
GLUE_PREFIX_BYTES = 18
MAX_INFLATED_BYTES = 8 * 2**20
# A batch is bounded by its compressed size, so the ratio needs a limit too, but not for small records.
MAX_INFLATION = 100
ALWAYS_INFLATED_BYTES = 16 * 2**10

_PREFIX_LENGTHS = {b"\0": (5, 9), b"\1": (17,), b"\3": (GLUE_PREFIX_BYTES,)}

APICURIO_ID_HEADERS: dict[NativeKind, str] = {
    "Apicurio global ID": "globalId",
    "Apicurio content ID": "contentId",
}


def unwrap(
    framing: Framing, data: bytes, headers: Headers | None, part: Part = "value"
) -> tuple[SchemaId, bytes, int]:
    """Return the writer schema's ID, the bytes that hold the payload, and where it starts in them."""
    layout = LAYOUTS[framing]
    if layout.family == "confluent":
        identifier, start = confluent.read_frame(data, headers, part)
        return identifier, data, start
    if layout.family == "glue":
        _require_prefix(data, (GLUE_PLAIN, GLUE_ZLIB), GLUE_PREFIX_BYTES, framing)
        version_id = NativeId("Glue version ID", UUID(bytes=data[2:GLUE_PREFIX_BYTES]))
        return version_id, inflated(data), GLUE_PREFIX_BYTES
    if not layout.id_bytes:
        return _apicurio_header(layout, headers, part), data, 0
    start = 1 + layout.id_bytes
    _require_prefix(data, (b"\0",), start, framing)
    kind = next(each for each in APICURIO_ID_HEADERS if each == layout.kind)
    return NativeId(kind, int.from_bytes(data[1:start], signed=True)), data, start


def _require_prefix(data: bytes, magic: tuple[bytes, ...], length: int, framing: Framing) -> None:
    if len(data) >= len(magic[0]) and not data.startswith(magic):
        raise ValueFault("bad-magic-byte", f"the data does not start as the framing {framing} does")
    if len(data) < length:
        raise ValueFault("truncated", "the data is too short to hold a schema ID")


def _apicurio_header(layout: Layout, headers: Headers | None, part: Part) -> NativeId:
    if last_header(headers, f"apicurio.{part}.encoding") not in (None, b"BINARY"):
        raise ValueFault("unsupported-encoding", "only Avro's binary encoding is read, not its JSON encoding")
    # A header says which kind of ID it holds, so either will do.
    for kind in sorted(APICURIO_ID_HEADERS, key=lambda each: each != layout.kind):
        stated = last_header(headers, f"apicurio.{part}.{APICURIO_ID_HEADERS[kind]}")
        if stated is not None:
            if len(stated) != 8:
                raise ValueFault("bad-schema-header", "an Apicurio ID header must have 8 bytes")
            return NativeId(kind, int.from_bytes(stated, signed=True))
    raise ValueFault("missing-schema-header", f"there is no apicurio.{part}.globalId or contentId header")


def inflation_limit(data: bytes) -> int:
    return min(max(len(data) * MAX_INFLATION, ALWAYS_INFLATED_BYTES), MAX_INFLATED_BYTES)


def inflated(data: bytes) -> bytes:
    """Return a Glue record as it would be without compression. Anything else is returned as it is."""
    if not data.startswith(GLUE_ZLIB):
        return data
    limit, stream = inflation_limit(data), zlib.decompressobj()
    try:
        payload = stream.decompress(data[GLUE_PREFIX_BYTES:], limit + 1)
    except zlib.error:
        raise ValueFault("bad-compression", "the payload is not zlib data") from None
    if len(payload) > limit:
        message = f"the payload inflates past {MAX_INFLATED_BYTES:,} bytes, or {MAX_INFLATION} times its size"
        raise ValueFault("too-large", message)
    if not stream.eof or stream.unused_data:
        raise ValueFault("bad-compression", "the zlib data is cut short, or has bytes after its end")
    return GLUE_PLAIN + data[2:GLUE_PREFIX_BYTES] + payload


def read_message(
    framing: Framing, data: bytes, start: int, headers: Headers | None, part: Part = "value"
) -> tuple[MessageChoice, int]:
    """Return which Protobuf message the record says that it is, and where its fields start."""
    layout = LAYOUTS[framing]
    if layout.family == "confluent":
        return confluent.read_indexes(data, start, headers, part)
    if layout.family == "glue":
        return _read_varint(data, start)
    if not layout.id_bytes:
        # Keys and values share this header, and a key is serialized first.
        names = [name or b"" for header, name in headers or () if header == APICURIO_MESSAGE_HEADER] or [b""]
        return names[-1 if part == "value" else 0], start
    length, at = _read_varint(data, start)
    name_length, name_at = _read_varint(data, at + 1)
    if data[at] != 0x0A or not name_at + name_length == at + length <= len(data):
        raise _bad_message("the data does not start with Apicurio's name of a message")
    return data[name_at : at + length], at + length


@lru_cache(1000)
def with_message(schema: Schema, choice: MessageChoice) -> Schema:
    from gateway.schema.protobuf import messages

    if isinstance(choice, tuple):
        return at_indexes(schema, choice)
    if isinstance(choice, int):
        names = glue_order(schema)[choice : choice + 1]
    else:
        names = [choice.decode(errors="replace")] if choice else messages.message_names(schema)
    try:
        if len(names) == 1:
            return messages.select_message(schema, names[0])
    except SchemaError:
        pass
    raise _bad_message("the record names no message of its schema")


def glue_order(schema: Schema) -> list[str]:
    """Glue counts every message of the file, by full name: nested ones too, and the entries of maps."""
    from gateway.schema.protobuf.files import messages_of
    from gateway.schema.protobuf.model import as_protobuf

    return sorted(name for name, _ in messages_of(as_protobuf(schema).file))


def read_writer(
    framing: Framing, data: bytes, headers: Headers | None, find_schema: FindSchema, part: Part = "value"
) -> tuple[Schema, bytes, int]:
    """Return the writer's schema, with its message chosen, the bytes of the payload, and its start."""
    identifier, data, start = unwrap(framing, data, headers, part)
    schema = find_schema(identifier)
    if schema is None:
        raise confluent.unknown_schema()
    if schema.format != "PROTOBUF":
        return schema, data, start
    choice, start = read_message(framing, data, start, headers, part)
    return with_message(schema, choice), data, start


def possible_payloads(key: bytes) -> list[bytes]:
    """Return a key whose framing nobody stated as it is, and without each prefix that it may have."""
    return [key, *(key[length:] for length in _PREFIX_LENGTHS.get(key[:1], ()))]


def _read_varint(data: bytes, start: int) -> tuple[int, int]:
    try:
        return read_unsigned(data, start)
    except IndexError:
        raise ValueFault("truncated", "the data is too short to name a message") from None


def varint(number: int) -> bytes:
    return encode_long((number >> 1) ^ -(number & 1))


def _bad_message(message: str) -> ValueFault:
    return ValueFault("bad-message-index", message)
