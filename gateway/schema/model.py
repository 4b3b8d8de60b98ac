"""A parsed schema, in any format."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from gateway.schema.types import Type

# Spelled as Confluent's `schemaType`.
Format: TypeAlias = Literal["AVRO", "PROTOBUF", "JSON"]


class SchemaError(Exception):
    """The text is not a valid schema. `line` and `column` count from 1."""

    def __init__(self, message: str, *, line: int = 1, column: int = 1) -> None:
        super().__init__(message)
        self.message = message
        self.line = line
        self.column = column


@dataclass(frozen=True, eq=False, kw_only=True)
class Schema:
    format: Format
    text: str
    type: Type
    # The texts that this schema refers to, by reference name, dependencies first.
    references: Mapping[str, str] = field(default_factory=dict)
    # Flaws that other parsers let through, such as a default of the wrong type.
    warnings: tuple[str, ...] = ()
