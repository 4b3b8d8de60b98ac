"""Whether data written with one Protobuf schema can be read with another, by Confluent's rules.

Messages match by name and fields by number. Imported messages are compared wherever a field leads to one.
"""

from collections import deque
from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

from google.protobuf.descriptor_pb2 import DescriptorProto

from gateway.schema.model import Schema
from gateway.schema.protobuf.files import messages_of, qualified
from gateway.schema.protobuf.messages import message_names
from gateway.schema.protobuf.model import INTEGER_RANGES, KINDS, ProtobufSchema, as_protobuf, is_map
from gateway.schema.types import join_path

_Difference: TypeAlias = tuple[Literal["incompatible", "changed-meaning"], str, str]

_INTERCHANGEABLE = (
    {"int32", "int64", "uint32", "uint64", "bool", "enum"},
    {"sint32", "sint64"},
    {"string", "bytes"},
    {"fixed32", "sfixed32"},
    {"fixed64", "sfixed64"},
)
_RANGES = {**INTEGER_RANGES, "bool": range(2), "enum": INTEGER_RANGES["int32"]}
_LENGTH_DELIMITED = ("string", "bytes", "message", "group")


def differences(reader: Schema, writer: Schema) -> Iterator[_Difference]:
    """Yield a verdict, a path such as `Order.items[].sku`, and a reason. A message is reported once."""
    return _Comparison(as_protobuf(reader), as_protobuf(writer)).differences()


def declarations(schema: ProtobufSchema) -> dict[str, DescriptorProto]:
    return {name: message for file in schema.files for name, message in messages_of(file)}


def is_reserved(message: DescriptorProto, number: int) -> bool:
    return any(span.start <= number < span.end for span in message.reserved_range)


def describe_field(field: Any) -> str:
    if is_map(field):
        return f"map<{', '.join(map(describe_field, field.message_type.fields))}>"
    named = field.message_type or field.enum_type
    return f"{KINDS[field.type]} {named.full_name}" if named else KINDS[field.type]


class _Comparison:
    def __init__(self, reader: ProtobufSchema, writer: ProtobufSchema) -> None:
        self._reader, self._writer = reader, writer
        self._read_declarations, self._written_declarations = declarations(reader), declarations(writer)
        self._pending: deque[tuple[Any, Any, str]] = deque()
        self._seen: set[str] = set()

    def differences(self) -> Iterator[_Difference]:
        package, written_package = self._reader.file.package, self._writer.file.package
        if package != written_package:
            yield "incompatible", "", f"the package {written_package!r} cannot be read as {package!r}"
            return
        kept = set(message_names(self._reader))
        for name in message_names(self._writer):
            path = name.removeprefix(qualified(package, ""))
            if name in kept:
                self._enter(name, path)
            else:
                yield "incompatible", path, "the reader lacks this message"
        while self._pending:
            yield from self._messages(*self._pending.popleft())

    def _enter(self, name: str, path: str) -> None:
        if name not in self._seen:
            self._seen.add(name)
            read, written = (side.pool.FindMessageTypeByName(name) for side in (self._reader, self._writer))
            self._pending.append((read, written, path))

    def _messages(self, reader: Any, writer: Any, path: str) -> Iterator[_Difference]:
        read, written = (
            self._read_declarations[reader.full_name],
            self._written_declarations[writer.full_name],
        )
        read_labels, written_labels = _labelled(read, reader), _labelled(written, writer)
        for field in reader.fields:
            where, source = join_path(path, field.name), writer.fields_by_number.get(field.number)
            if field.is_required and not (source and source.is_required):
                yield "incompatible", where, "the reader requires it, and the writer does not"
            elif source:
                yield from _labels(
                    field,
                    source,
                    where,
                    stated=field.number in read_labels and field.number in written_labels,
                )
            if source:
                yield from self._types(field, source, where + "[]" * field.is_repeated)
        for source in writer.fields:
            where, namesake = join_path(path, source.name), reader.fields_by_name.get(source.name)
            oneof = source.containing_oneof
            if source.number in reader.fields_by_number:
                if namesake and namesake.number != source.number:
                    yield (
                        "changed-meaning",
                        where,
                        f"its number {source.number} is another field's in the reader",
                    )
            elif source.is_required:
                yield "incompatible", where, "the writer requires it, and the reader lacks it"
            elif oneof and source.number not in written_labels and oneof.name in reader.oneofs_by_name:
                yield "incompatible", where, f"the reader's oneof {oneof.name} lacks it"
            elif namesake and not (is_reserved(read, source.number) or is_reserved(written, namesake.number)):
                reason = (
                    f"it is written as number {source.number} and read as {namesake.number}, so it is lost"
                )
                yield "incompatible", where, reason
        for oneof in reader.oneofs:
            sources = filter(None, (writer.fields_by_number.get(field.number) for field in oneof.fields))
            if len({(source.containing_oneof or source).name for source in sources}) > 1:
                reason = "the writer can set several of this oneof's fields at once"
                yield "incompatible", join_path(path, oneof.name), reason

    def _types(self, reader: Any, writer: Any, path: str) -> Iterator[_Difference]:
        read, written = KINDS[reader.type], KINDS[writer.type]
        if is_map(reader) and is_map(writer):
            for number in (1, 2):
                inner = (field.message_type.fields_by_number[number] for field in (reader, writer))
                yield from self._types(next(inner), next(inner), path)
        elif describe_field(reader) == describe_field(writer):
            if reader.message_type:
                self._enter(reader.message_type.full_name, path)
        elif not any({read, written} <= family for family in _INTERCHANGEABLE):
            yield "incompatible", path, f"{describe_field(writer)} cannot be read as {describe_field(reader)}"
        elif not _holds(read, written):
            yield "changed-meaning", path, f"{describe_field(writer)} may not fit {describe_field(reader)}"


def widens(read: str, written: str) -> bool:
    """Whether every value of one scalar kind is the same value when it is read as another."""
    related = any({read, written} <= family for family in _INTERCHANGEABLE)
    return read == written or (related and _holds(read, written))


def _holds(read: str, written: str) -> bool:
    if read not in _RANGES or read == "enum":
        return read in ("bytes", written)
    return _RANGES[read].start <= _RANGES[written].start and _RANGES[written].stop <= _RANGES[read].stop


def _labelled(declared: DescriptorProto, message: Any) -> set[int]:
    """Return the numbers of the fields whose text says optional, required or repeated."""
    return {
        field.number
        for field in declared.field
        if field.proto3_optional
        or field.label != field.LABEL_OPTIONAL
        or (message.fields_by_number[field.number].has_presence and not field.HasField("oneof_index"))
    }


def _labels(reader: Any, writer: Any, path: str, *, stated: bool) -> Iterator[_Difference]:
    read, written = (
        "repeated" if field.is_repeated else "required" if field.is_required else "optional"
        for field in (reader, writer)
    )
    if read != written and stated and KINDS[writer.type] not in _LENGTH_DELIMITED:
        yield "incompatible", path, f"a number that is {written} cannot be read as {read}"
    elif writer.is_repeated and not reader.is_repeated:
        yield "changed-meaning", path, "the writer has a list, and the reader keeps one value at most"
