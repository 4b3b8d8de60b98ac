"""The Common Expression Language: parsed, type-checked against a schema, and emitted as Python."""

from gateway.cel.demand import Read
from gateway.cel.errors import CelError, EvaluationError, Problem
from gateway.cel.expression import Expression, check, compile_expression, emit
from gateway.cel.runtime.values import BoolKey, OptionalValue, TypeValue, UInt
from gateway.cel.types import (
    BOOL,
    BYTES,
    DECIMAL,
    DOUBLE,
    DURATION,
    DYN,
    INT,
    NULL,
    STRING,
    TIMESTAMP,
    UINT,
    CelType,
    cel_type,
    list_of,
    map_of,
    non_null,
    nullable,
)

__all__ = [
    "BOOL",
    "BYTES",
    "DECIMAL",
    "DOUBLE",
    "DURATION",
    "DYN",
    "INT",
    "NULL",
    "STRING",
    "TIMESTAMP",
    "UINT",
    "BoolKey",
    "CelError",
    "CelType",
    "EvaluationError",
    "Expression",
    "OptionalValue",
    "Problem",
    "Read",
    "TypeValue",
    "UInt",
    "cel_type",
    "check",
    "compile_expression",
    "emit",
    "list_of",
    "map_of",
    "non_null",
    "nullable",
]
