"""Whether every datum written with one Avro schema can be read, unchanged, with another."""

from collections import deque
from collections.abc import Iterator
from typing import Literal, TypeAlias

from gateway.schema.matching import PROMOTIONS, matching_branch, matching_field, names_match
from gateway.schema.model import Schema
from gateway.schema.types import (
    NO_DEFAULT,
    Array,
    Enum,
    Fixed,
    Logical,
    Map,
    Record,
    Scalar,
    Type,
    Union,
    children,
    describe,
    join_path,
)

MAX_COMPARISONS = 1_000_000

_Difference: TypeAlias = tuple[Literal["incompatible", "changed-meaning", "cannot-tell"], str, str]
_Pair: TypeAlias = tuple[Type, Type, str]


def differences(reader: Schema, writer: Schema) -> Iterator[_Difference]:
    """Yield a verdict, a field path and a reason for each. A named type is reported at its first use."""
    pending: deque[_Pair] = deque([(reader.type, writer.type, "")])
    seen: set[tuple[int, int]] = set()
    comparisons = 0
    while pending:
        read, written, path = pending.popleft()
        if isinstance(read, Record | Enum) and isinstance(written, Record | Enum):
            if (id(read), id(written)) in seen:
                continue
            seen.add((id(read), id(written)))
        comparisons += 1 + len(children(read))
        if comparisons > MAX_COMPARISONS:
            yield "cannot-tell", "", f"the schemas need over {MAX_COMPARISONS:,} comparisons"
            return
        yield from _compare(read, written, path, pending)


def _compare(reader: Type, writer: Type, path: str, pending: deque[_Pair]) -> Iterator[_Difference]:
    match reader, writer:
        case _, Union(branches):
            pending.extend((reader, branch, path) for branch in branches)
        case Union(branches), _:
            if (index := matching_branch(writer, reader)) is None:
                yield "incompatible", path, f"the reader's union has no branch for {describe(writer)}"
            else:
                pending.append((branches[index], writer, path))
        case (Array(read), Array(written)) | (Map(read), Map(written)):
            pending.append((read, written, join_path(path, "[]")))
        case Scalar(read_kind), Scalar(kind) if read_kind in (kind, *PROMOTIONS.get(kind, ())):
            yield from _compare_meaning(reader, writer, path)
        case Fixed(), Fixed() if names_match(writer=writer, reader=reader):
            if reader.size == writer.size:
                yield from _compare_meaning(reader, writer, path)
            else:
                yield "incompatible", path, f"{writer.size} fixed bytes cannot be read as {reader.size}"
        case Enum(), Enum() if names_match(writer=writer, reader=reader):
            if reader.default is None and (missing := sorted({*writer.symbols} - {*reader.symbols})):
                yield "incompatible", path, f"the reader's enum lacks {', '.join(missing)} and has no default"
        case Record(), Record() if names_match(writer=writer, reader=reader):
            for field in reader.fields.values():
                field_path = join_path(path, field.name)
                if source := matching_field(writer, field):
                    pending.append((field.type, source.type, field_path))
                elif field.default is NO_DEFAULT:
                    yield "incompatible", field_path, "the writer lacks it, and it has no valid default"
        case _:
            yield "incompatible", path, f"{describe(writer)} cannot be read as {describe(reader)}"


def _compare_meaning(reader: Scalar | Fixed, writer: Scalar | Fixed, path: str) -> Iterator[_Difference]:
    match reader.logical, writer.logical:
        case read, written if read == written:
            return
        case Logical("decimal") as read, Logical("decimal") as written if read.scale == written.scale:
            if read.precision < written.precision:
                yield "changed-meaning", path, f"{describe(writer)} may not fit {describe(reader)}"
        case _:
            yield "changed-meaning", path, f"{_meaning(writer)} would be misread as {_meaning(reader)}"


def _meaning(type_: Scalar | Fixed) -> str:
    if type_.logical is None:
        return f"plain {describe(type_)}"
    return describe(type_) if type_.logical.name == "decimal" else type_.logical.name
