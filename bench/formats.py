"""The reference contract's schemas in each format, and that format's own library as the codec."""

import io
import json
import shutil
from base64 import b64encode
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import fastavro
from google.protobuf.message import DecodeError
from ruamel.yaml import YAML

from bench.peers.messages import FIRST_MESSAGE, order_class
from gateway.schema.formats import parse_schema, support_for
from gateway.schema.model import Format
from gateway.schema.protobuf.model import as_protobuf

CONTRACT = Path(__file__).parent.parent / "contracts" / "orders"
_SCHEMAS = Path(__file__).parent / "schemas"


def schema_file(format_: Format, version: int) -> Path:
    return (CONTRACT if format_ == "AVRO" else _SCHEMAS) / f"v{version}{support_for(format_).extension}"


def switch_format(folder: Path, format_: Format) -> None:
    """Give a copy of the reference contract another format's schemas. Its rules and mappings stay."""
    if format_ == "AVRO":
        return
    document = YAML().load(folder / "contract.yaml")
    for number, version in document["versions"].items():
        (folder / version["schema"]).unlink()
        version["schema"] = Path(shutil.copy(schema_file(format_, number), folder)).name
    document["versions"][1]["tags"]["email"] = ["PII"]
    YAML().dump(document, folder / "contract.yaml")


class Codec:
    """Writes orders as Avro. An order's `created_at` is a datetime."""

    format: Format = "AVRO"

    def __init__(self, version: int) -> None:
        self.text = schema_file(self.format, version).read_text()

    @cached_property
    def _avro(self) -> Any:
        return fastavro.parse_schema(json.loads(self.text))

    @property
    def for_peers(self) -> Any:
        return json.loads(self.text)

    def encode(self, order: dict[str, Any]) -> bytes:
        """Return all that follows the schema's ID."""
        buffer = io.BytesIO()
        fastavro.schemaless_writer(buffer, self._avro, order)
        return buffer.getvalue()

    def rewrite(self, payload: bytes) -> bytes:
        """Return the payload as `encode` would write its value, or nothing if it holds no one value."""
        reader = io.BytesIO(payload)
        try:
            value: Any = fastavro.schemaless_reader(reader, self._avro, None)
        except (EOFError, ValueError, IndexError, OverflowError):
            return b""
        return b"" if reader.read(1) else self.encode(value)


class JsonCodec(Codec):
    format = "JSON"

    def encode(self, order: dict[str, Any]) -> bytes:
        return _compact(as_json({name: order[name] for name in self._names}))

    @cached_property
    def _names(self) -> list[str]:
        return list(self.for_peers["properties"])

    def rewrite(self, payload: bytes) -> bytes:
        try:
            return _compact(json.loads(payload))
        except ValueError:
            return b""


class ProtobufCodec(Codec):
    format = "PROTOBUF"

    @cached_property
    def for_peers(self) -> list[str]:
        """The descriptors of the schema's files."""
        files = as_protobuf(parse_schema("PROTOBUF", self.text)).files
        return [b64encode(file.SerializeToString()).decode() for file in files]

    @cached_property
    def message_class(self) -> Any:
        return order_class(self.for_peers)

    def message(self, order: dict[str, Any]) -> Any:
        return self.message_class(
            **{name: order[name] for name in self.message_class.DESCRIPTOR.fields_by_name}
        )

    def encode(self, order: dict[str, Any]) -> bytes:
        return FIRST_MESSAGE + bytes(self.message(order).SerializeToString())

    def rewrite(self, payload: bytes) -> bytes:
        try:
            return payload[:1] + bytes(self.message_class.FromString(payload[1:]).SerializeToString())
        except DecodeError:
            return b""


CODECS = {codec.format: codec for codec in (Codec, JsonCodec, ProtobufCodec)}


def as_json(order: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value.isoformat(timespec="milliseconds") if isinstance(value, datetime) else value
        for name, value in order.items()
        if value is not None
    }


def _compact(document: Any) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()
