"""Reads sample records from a JSON Lines file or an Avro container."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import fastavro
import jiter

from gateway.pipeline.offline import OfflineContract, Verdict
from gateway.schema.avro.binary import MAX_ITEMS, read_long
from gateway.schema.avro.parse import parse_avro
from gateway.schema.avro.reader import compile_skipper
from gateway.schema.avro.writer import is_bare_bytes
from gateway.schema.model import SchemaError
from gateway.schema.values import ValueFault

_CONTAINER_MAGIC = b"Obj\1"


class UnreadableSamples(Exception):
    """The file as a whole cannot be read."""


def check_samples(
    file: io.BufferedReader, contract: OfflineContract, *, version: int | None, timestamp: int
) -> Iterator[Verdict]:
    if file.peek(len(_CONTAINER_MAGIC)).startswith(_CONTAINER_MAGIC):
        return _container(file, contract, version, timestamp)
    return _json_lines(file, contract, version, timestamp)


def _json_lines(
    file: BinaryIO, contract: OfflineContract, version: int | None, timestamp: int
) -> Iterator[Verdict]:
    try:
        for number, line in enumerate(io.TextIOWrapper(file, encoding="utf-8-sig"), 1):
            if not line.strip():
                continue
            if number == 1 and line.strip() in ("[", "{", "[{"):
                raise UnreadableSamples("put each record on one line, as `jq -c .` or `jq -c '.[]'` does")
            try:
                value = jiter.from_json(line.encode(), float_mode="decimal", catch_duplicate_keys=True)
            except (ValueError, ArithmeticError) as error:
                # The parser's own text can quote a key.
                problem = "repeats a key" if "duplicate" in str(error) else "is not one complete JSON value"
                yield contract.refuse(ValueFault("bad-json", f"line {number} {problem}"))
            else:
                yield contract.check_value(value, version=version, timestamp=timestamp)
    except UnicodeDecodeError:
        raise UnreadableSamples("it is neither UTF-8 JSON Lines nor an Avro container") from None


def _container(
    file: BinaryIO, contract: OfflineContract, version: int | None, timestamp: int
) -> Iterator[Verdict]:
    with _container_errors():
        # fastavro takes every metadata value for text, though Avro allows any bytes.
        header: Any = fastavro.schemaless_reader(file, _HEADER, None)
        schema_text = header["meta"]["avro.schema"].decode()
        codec = header["meta"].get("avro.codec", b"null")
        blocks: Iterator[Any] = fastavro.block_reader(_with_header(file, codec, header["sync"]))
        writer = parse_avro(schema_text)
        skip = compile_skipper(writer.type)
    while True:
        with _container_errors():
            block = next(blocks, None)
        if block is None:
            return
        data, position = block.bytes_.getvalue(), 0
        if not 0 <= block.num_records <= max(len(data), MAX_ITEMS):
            raise UnreadableSamples("a block of the Avro container states an impossible number of records")
        for _ in range(block.num_records):
            try:
                start, position = position, skip(data, position)
            except ValueFault as fault:
                yield contract.refuse(fault)
                raise UnreadableSamples("the records after a damaged one cannot be found") from None
            if is_bare_bytes(writer.type):
                start = read_long(data, start)[1]
            yield contract.check_bytes(data[start:position], writer, version=version, timestamp=timestamp)
        if position != len(data):
            raise UnreadableSamples("a block of the Avro container has bytes left over after its records")


@contextmanager
def _container_errors() -> Iterator[None]:
    try:
        yield
    except SchemaError as error:
        raise UnreadableSamples(f"the container's schema is invalid: {error.message}") from None
    except Exception as error:  # Each codec's library has errors of its own.
        raise UnreadableSamples(
            f"the Avro container is damaged or cut short ({type(error).__name__})"
        ) from None


_HEADER = fastavro.parse_schema(
    {
        "type": "record",
        "name": "Header",
        "fields": [
            {"name": "magic", "type": {"type": "fixed", "name": "Magic", "size": 4}},
            {"name": "meta", "type": {"type": "map", "values": "bytes"}},
            {"name": "sync", "type": {"type": "fixed", "name": "Sync", "size": 16}},
        ],
    }
)


def _with_header(rest: BinaryIO, codec: bytes, sync: bytes) -> Any:
    """Return the container's blocks behind a header with only what is needed to decompress them."""
    head = io.BytesIO()
    meta = {"avro.schema": b'"null"', "avro.codec": codec}
    fastavro.schemaless_writer(head, _HEADER, {"magic": _CONTAINER_MAGIC, "meta": meta, "sync": sync})
    head.seek(0)

    class Joined:
        def read(self, size: int) -> bytes:
            return head.read(size) or rest.read(size)

        def tell(self) -> int:
            return 0

    return Joined()
