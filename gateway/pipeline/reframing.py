"""Puts an output's values into its topic's framing.

A compiled route always writes Confluent's prefix. So the usual case pays nothing for the others, and an
empty payload, which a Protobuf message of defaults is, can never be taken for a tombstone.
"""

import zlib
from collections.abc import Callable
from typing import TypeAlias
from uuid import UUID

from gateway.contract.framings import LAYOUTS, Framing
from gateway.contract.model import Output
from gateway.pipeline import frames
from gateway.pipeline.framing import (
    APICURIO_MESSAGE_HEADER,
    PREFIX_BYTES,
    SCHEMA_ID_HEADER,
    Part,
    full_prefix,
)
from gateway.pipeline.outcome import Headers
from gateway.pipeline.pipeline import Pipeline
from gateway.schema.codecs import index_bytes
from gateway.schema.identifiers import NativeId, SchemaId, record_name
from gateway.schema.model import Schema

# From a record's headers and its value as a route wrote it, to both as they are sent.
Reframe: TypeAlias = Callable[[Headers, bytes], tuple[Headers, bytes]]


def reframer(pipeline: Pipeline, output: Output) -> Reframe | None:
    if output.version.framing == "confluent":
        return None
    by_prefix = {
        written[:PREFIX_BYTES]: (
            len(written),
            *_frame(each.version.framing, each.version.schema, pipeline.schema_ids.get(each.name, 0)),
        )
        for each, written in pipeline.prefixes(output)
    }
    compresses = output.version.framing == "glue-zlib"

    def reframe(headers: Headers, value: bytes) -> tuple[Headers, bytes]:
        start, prefix, added = by_prefix[value[:PREFIX_BYTES]]
        value = prefix + value[start:]
        # The lineage header stays last.
        return [*headers[:-1], *added, *headers[-1:]] if added else headers, (
            _deflated(value) if compresses else value
        )

    return reframe


def framer(
    framing: Framing, schema: Schema, schema_id: SchemaId, part: Part
) -> Callable[[bytes], tuple[bytes, Headers]]:
    """Return a function from a bare payload to what a producer sends, and the headers that go with it."""
    if framing == "confluent" and isinstance(schema_id, int):
        prefix, headers = full_prefix(schema_id, schema), list[tuple[str, bytes | None]]()
    else:
        prefix, about_value = _frame(framing, schema, schema_id)
        headers = [(name.replace("value", part), content) for name, content in about_value]
    if framing == "glue-zlib":
        return lambda payload: (_deflated(prefix + payload), headers)
    return lambda payload: (prefix + payload, headers)


def _deflated(plain: bytes) -> bytes:
    """Each record says whether it is compressed. One that a chained contract would not inflate is not."""
    version_id, payload = plain[2 : frames.GLUE_PREFIX_BYTES], plain[frames.GLUE_PREFIX_BYTES :]
    packed = frames.GLUE_ZLIB + version_id + zlib.compress(payload)
    return packed if len(payload) <= frames.inflation_limit(packed) else plain


def _frame(framing: Framing, schema: Schema, schema_id: SchemaId) -> tuple[bytes, Headers]:
    """Return what goes before each payload, and the headers that go with it."""
    layout = LAYOUTS[framing]
    value = schema_id.value if isinstance(schema_id, NativeId) else schema_id
    number = value.int if isinstance(value, UUID) else value
    is_protobuf = schema.format == "PROTOBUF"
    if layout.family == "none":
        return b"", ()
    if layout.family == "confluent":
        return b"", [(SCHEMA_ID_HEADER, b"\1" + number.to_bytes(16) + index_bytes(schema))]
    if layout.family == "glue":
        rank = frames.varint(frames.glue_order(schema).index(record_name(schema))) if is_protobuf else b""
        return frames.GLUE_PLAIN + number.to_bytes(16) + rank, ()
    name = record_name(schema).rpartition(".")[2].encode()
    if layout.id_bytes:
        reference = b"\n" + frames.varint(len(name)) + name
        named = frames.varint(len(reference)) + reference if is_protobuf else b""
        return b"\0" + number.to_bytes(layout.id_bytes) + named, ()
    id_header = next(header for kind, header in frames.APICURIO_ID_HEADERS.items() if kind == layout.kind)
    about = {"AVRO": [("apicurio.value.encoding", b"BINARY")], "PROTOBUF": [(APICURIO_MESSAGE_HEADER, name)]}
    return b"", [(f"apicurio.value.{id_header}", number.to_bytes(8)), *about.get(schema.format, ())]
