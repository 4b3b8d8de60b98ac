"""Confluent's framing, and the headers that the gateway reads and writes."""

from typing import Literal, TypeAlias
from uuid import UUID

from gateway.pipeline.outcome import Headers
from gateway.schema.codecs import index_bytes
from gateway.schema.model import Schema
from gateway.schema.values import ValueFault

SOURCE_HEADER = "gateway.source"
ORIGIN_HEADER = "gateway.origin"
VERSION_HEADER = "gateway.version"
SCHEMA_ID_HEADER = "__value_schema_id"
APICURIO_MESSAGE_HEADER = "apicurio.protobuf.type"
PREFIX_BYTES = 5
_GUID_PREFIX_BYTES = 17
_VALUE_SCHEMA_HEADERS = (SCHEMA_ID_HEADER, APICURIO_MESSAGE_HEADER, "apicurio.value.")
_NOT_FORWARDED = ("gateway.", *_VALUE_SCHEMA_HEADERS)

Part: TypeAlias = Literal["key", "value"]


def prefix(schema_id: int) -> bytes:
    return b"\0" + schema_id.to_bytes(4, "big", signed=True)


def full_prefix(schema_id: int, schema: Schema) -> bytes:
    """All that goes before a payload: the ID, and for Protobuf the message's indexes."""
    return prefix(schema_id) + index_bytes(schema)


def read_frame(data: bytes, headers: Headers | None, part: Part = "value") -> tuple[int | UUID, int]:
    """Return Confluent's ID or GUID, and where the payload starts. A header wins over a prefix."""
    header = last_header(headers, f"__{part}_schema_id")
    if header is not None:
        return _identifier(header)[0], 0
    return _identifier(data)


def read_indexes(data: bytes, start: int, headers: Headers | None, part: Part) -> tuple[tuple[int, ...], int]:
    """Return Protobuf's message indexes, which follow the schema's ID, and where the payload starts."""
    from gateway.schema.protobuf import messages

    header = last_header(headers, f"__{part}_schema_id")
    if header is not None:
        return messages.read_indexes(header, _identifier(header)[1])[0], start
    return messages.read_indexes(data, start)


def unknown_schema() -> ValueFault:
    # The ID is not quoted: in a record with no frame, those bytes are the payload's.
    return ValueFault("unknown-schema-id", "the registry has no schema with the record's ID")


def _identifier(frame: bytes) -> tuple[int | UUID, int]:
    if frame[:1] not in (b"", b"\0", b"\1"):
        raise ValueFault("bad-magic-byte", "the first byte is not that of Confluent's wire format")
    length = _GUID_PREFIX_BYTES if frame[:1] == b"\1" else PREFIX_BYTES
    if len(frame) < length:
        raise ValueFault("truncated", "the data is too short to hold a schema ID")
    stated = frame[1:length]
    return UUID(bytes=stated) if frame[0] else int.from_bytes(stated, "big", signed=True), length


def last_header(headers: Headers | None, name: str) -> bytes | None:
    return next((value for key, value in reversed(headers or ()) if key == name), None)


def forwarded_headers(headers: Headers) -> list[tuple[str, bytes | None]]:
    """Leave out those about the incoming bytes: a stale schema ID would override the new prefix."""
    return [each for each in headers if not each[0].startswith(_NOT_FORWARDED)]


def names_value_schema(header: str) -> bool:
    return header.startswith(_VALUE_SCHEMA_HEADERS)


def names_key_schema(header: str) -> bool:
    return header == "__key_schema_id" or header.startswith("apicurio.key.")


def original_headers(headers: Headers | None) -> list[tuple[str, bytes | None]]:
    """Leave out only another gateway's notes, so that they do not pile up."""
    return [each for each in headers or () if each[0] == VERSION_HEADER or not each[0].startswith("gateway.")]


def lineage(topic: str, partition: int, offset: int) -> bytes:
    return f"{topic}/{partition}/{offset}".encode()


def parse_lineage(header: bytes | None) -> tuple[str, int, int] | None:
    try:
        topic, partition, offset = (header or b"").decode().split("/")
        return topic, int(partition), int(offset)
    except ValueError:
        return None
