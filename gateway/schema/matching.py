"""Which field, and which union branch, of one type stands for that of another."""

from gateway.schema.types import (
    Field,
    Named,
    Record,
    Scalar,
    Type,
    Union,
    short_name,
)

# Avro's promotions, nearest first.
PROMOTIONS = {
    "int": ("long", "double", "float"),
    "long": ("double", "float"),
    "float": ("double",),
    "string": ("bytes",),
    "bytes": ("string",),
}


def names_match(*, writer: Named, reader: Named) -> bool:
    return short_name(writer) == short_name(reader) or writer.name in reader.aliases


def matching_field(writer: Record, reader_field: Field) -> Field | None:
    names = (reader_field.name, *reader_field.aliases)
    return next((writer.fields[name] for name in names if name in writer.fields), None)


def matching_branch(writer: Type, reader: Union) -> int | None:
    """Return the branch that reads `writer`: one of its own type before one it is promoted to."""
    ranked = [
        (rank, index)
        for index, branch in enumerate(reader.branches)
        if (rank := _distance(writer, branch)) is not None
    ]
    return min(ranked)[1] if ranked else None


def _distance(writer: Type, reader: Type) -> int | None:
    if type(writer) is not type(reader):
        return None
    if isinstance(writer, Scalar) and isinstance(reader, Scalar):
        kinds = (writer.kind, *PROMOTIONS.get(writer.kind, ()))
        return kinds.index(reader.kind) if reader.kind in kinds else None
    if isinstance(writer, Named) and isinstance(reader, Named):
        if not names_match(writer=writer, reader=reader):
            return None
        return 0 if writer.name == reader.name else 1
    return 0
