"""Encodes the outputs that are not Avro, whose writers are not part of the generated route."""

from collections.abc import Callable
from typing import Any

from gateway.contract.model import Contract, Output
from gateway.pipeline.output_schema import output_schema
from gateway.schema.codecs import compile_encoder, with_message_of
from gateway.schema.formats import parse_schema
from gateway.schema.model import Schema
from gateway.schema.types import Record, reachable


def published_schema(output: Output) -> Schema:
    """Return the schema that the output's consumers get."""
    schema = output.version.schema
    return with_message_of(schema, parse_schema(schema.format, output_schema(output)))


def output_encoder(contract: Contract, output: Output) -> Callable[[Any], bytes]:
    schema = output.version.schema
    is_open = any(isinstance(each, Record) and each.open for each in reachable(schema.type))
    if is_open and contract.undeclared == "drop":
        from gateway.schema.jsonschema.codec import encoder

        # What was dropped may be what made the record valid, as under `minProperties`.
        return encoder(schema, validate=True, output=published_schema(output))
    return compile_encoder(schema)


def json_checker(schema: Schema) -> Callable[[Any], None] | None:
    if schema.format != "JSON":
        return None
    from gateway.schema.jsonschema.codec import checker

    return checker(schema)
