"""Checks a key against the contract's key schema. It only reads: a key's bytes choose its partition."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from gateway.contract.model import KeySchema
from gateway.pipeline import frames
from gateway.pipeline.compiler import compile_reader
from gateway.pipeline.outcome import Headers
from gateway.schema.codecs import require_readable
from gateway.schema.convert import Converters
from gateway.schema.model import Schema, SchemaError
from gateway.schema.types import join_path
from gateway.schema.values import ValueFault


class KeyCheck:
    def __init__(self, key: KeySchema, find_schema: frames.FindSchema) -> None:
        self._key = key
        self._find_schema = find_schema
        self._reader = lru_cache(1000)(self._compile)

    def fault(self, key: bytes | None, headers: Headers | None) -> ValueFault | None:
        if key is None:
            return ValueFault("missing-key", "the contract has a key schema, and the record no key", "$key")
        try:
            if self._key.framing == "none":
                writer, start = self._key.schema, 0
            else:
                writer, key, start = frames.read_writer(
                    self._key.framing, key, headers, self._find_schema, "key"
                )
            self._reader(writer)(key, start)
        except ValueFault as fault:
            return ValueFault(fault.rule, fault.message, join_path("$key", fault.field))
        except SchemaError as error:
            return ValueFault("unusable-schema", f"the key's schema: {error.message}", "$key")
        return None

    def _compile(self, writer: Schema) -> Callable[[bytes, int], Any]:
        schema = self._key.schema
        require_readable(reader=schema, writer=writer)
        if writer.format != "AVRO":
            return compile_reader(schema)
        read, convert = (
            compile_reader(writer),
            Converters(narrowing=False).converter(writer.type, schema.type, ""),
        )
        return (lambda data, start: convert(read(data, start))) if convert else read
