"""A parsed Protobuf schema, and how each message is laid out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.unknown_fields import UnknownFieldSet

from gateway.schema.model import Schema, SchemaError
from gateway.schema.protobuf.builtin import META
from gateway.schema.types import Record

# The name that a .proto file gives each of a descriptor's type numbers.
KINDS: Mapping[int, str] = {
    getattr(FieldDescriptor, name): name.removeprefix("TYPE_").lower()
    for name in dir(FieldDescriptor)
    if name.startswith("TYPE_")
}
INTEGER_RANGES: Mapping[str, range] = {
    **dict.fromkeys(("int32", "sint32", "sfixed32"), range(-(2**31), 2**31)),
    **dict.fromkeys(("int64", "sint64", "sfixed64"), range(-(2**63), 2**63)),
    **dict.fromkeys(("uint32", "fixed32"), range(2**32)),
    **dict.fromkeys(("uint64", "fixed64"), range(2**64)),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class ProtobufSchema(Schema):
    """`type` is the chosen message: at first the file's first, or null if it declares none."""

    # Dependencies first, and the schema's own file last. They are shared, so copy one to change it.
    files: tuple[FileDescriptorProto, ...]
    # Any, because the library's stubs tell apart two implementations that behave alike.
    pool: Any
    # By full name: the file's own messages, and those that they use.
    records: Mapping[str, Record]

    @property
    def file(self) -> FileDescriptorProto:
        return self.files[-1]


def as_protobuf(schema: Schema) -> ProtobufSchema:
    if not isinstance(schema, ProtobufSchema):
        raise TypeError(f"expected a Protobuf schema, and got {schema.format}")
    return schema


def root_of(schema: Schema) -> Any:
    """Return the descriptor of the chosen message."""
    if name := getattr(schema.type, "name", ""):
        return as_protobuf(schema).pool.FindMessageTypeByName(name)
    raise SchemaError("the file declares no message")


def is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def element_of(field: Any) -> Any:
    """Return the field that holds one value: for a map its entry's, and otherwise the field itself."""
    return field.message_type.fields_by_number[2] if is_map(field) else field


def symbols_by_number(field: Any) -> dict[int, str | bool]:
    """For an enum or a bool. Of several names for one number, the first is the one that Protobuf uses."""
    if not field.enum_type:
        return {0: False, 1: True}
    return {value.number: value.name for value in reversed(field.enum_type.values)}


def unknown_numbers(message: Any) -> set[int]:
    unknown: Any = UnknownFieldSet(message)
    return {each.field_number for each in unknown}


def with_extensions(message: Any, pool: DescriptorPool) -> Any:
    """Return a copy of one of descriptor.proto's messages that knows the pool's custom options."""
    try:
        kind = GetMessageClass(pool.FindMessageTypeByName(message.DESCRIPTOR.full_name))
    except KeyError:
        kind = type(message)
    return kind.FromString(message.SerializeToString())


def confluent_meta(options: Any, pool: Any, name: str) -> Any:
    """Return an option such as `field_meta`, from options that came from `with_extensions`."""
    return options.Extensions[pool.FindFileByName(META).extensions_by_name[name]]
