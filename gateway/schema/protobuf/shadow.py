"""A stand-in for a schema's messages, which the library parses without hiding anything.

With the real descriptor it would cut a long varint to 32 bits, let bad UTF-8 through in proto2, and hide
the unknown fields of a map's entry. Here numbers are 64 bits wide, enums are numbers, text is always
verified, and a map is a list of entries. Field 7 is called `f7`, so generated code holds no user's names.
"""

from collections.abc import Collection, Iterator
from typing import Any

from google.protobuf import descriptor_pb2
from google.protobuf.descriptor_pb2 import DescriptorProto, FeatureSet, FieldDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

from gateway.schema.model import SchemaError
from gateway.schema.protobuf.model import KINDS, is_map

_WIDENED = {
    "int32": FieldDescriptorProto.TYPE_INT64,
    "enum": FieldDescriptorProto.TYPE_INT64,
    "uint32": FieldDescriptorProto.TYPE_UINT64,
    "bool": FieldDescriptorProto.TYPE_UINT64,
    "sint32": FieldDescriptorProto.TYPE_SINT64,
    "group": FieldDescriptorProto.TYPE_MESSAGE,
}


def attribute(field: Any) -> str:
    return f"f{int(field.number)}"


def is_widened(field: Any) -> bool:
    return KINDS[field.type] in _WIDENED


def real_oneofs(message: Any) -> list[Any]:
    """Leave out those of one field, such as the ones that stand for proto3's `optional`."""
    return [oneof for oneof in message.oneofs if len(oneof.fields) > 1]


def reachable_messages(root: Any) -> Iterator[Any]:
    seen, pending = {root.full_name}, [root]
    while pending:
        message = pending.pop()
        yield message
        for field in message.fields:
            if field.message_type and field.message_type.full_name not in seen:
                seen.add(field.message_type.full_name)
                pending.append(field.message_type)


def can_be_exact(root: Any) -> bool:
    """A shadow keeps a map's repeated keys, and does not miss a required field."""
    return not any(
        is_map(field) or field.is_required for message in reachable_messages(root) for field in message.fields
    )


def shadow_class(root: Any, *, exact: bool = False, as_bytes: Collection[str] = ()) -> Any:
    """If `exact`, only enums are widened. The root's fields named in `as_bytes` hold encoded messages."""
    messages = list(reachable_messages(root))
    names = {message.full_name: f"M{index}" for index, message in enumerate(messages)}
    # Only an edition lets one file hold both proto2's groups and proto3's implicit presence.
    file = descriptor_pb2.FileDescriptorProto(
        name="shadow", syntax="editions", edition=descriptor_pb2.EDITION_2023
    )
    for message in messages:
        _fill(file.message_type.add(name=names[message.full_name]), message, names, exact=exact)
    for field, copy in zip(root.fields, file.message_type[0].field, strict=True):
        if field.name in as_bytes:
            copy.type = FieldDescriptorProto.TYPE_BYTES
            copy.ClearField("type_name")
    pool = DescriptorPool()
    try:
        pool.AddSerializedFile(file.SerializeToString())
        return GetMessageClass(pool.FindMessageTypeByName("M0"))
    except (TypeError, RecursionError):
        raise SchemaError(f"{root.full_name} has too many fields, or too long a chain of messages") from None


def _fill(shadow: DescriptorProto, message: Any, names: dict[str, str], *, exact: bool) -> None:
    oneof_of: dict[int, int] = {}
    for index, oneof in enumerate(real_oneofs(message)):
        shadow.oneof_decl.add(name=f"o{index}")
        oneof_of |= {field.number: index for field in oneof.fields}
    is_entry = message.GetOptions().map_entry
    for field in message.fields:
        kept = exact and KINDS[field.type] not in ("enum", "group")
        copy = shadow.field.add(
            name=attribute(field),
            number=field.number,
            type=field.type if kept else _WIDENED.get(KINDS[field.type], field.type),
            label=FieldDescriptorProto.LABEL_REPEATED if field.is_repeated else "LABEL_OPTIONAL",
            oneof_index=oneof_of.get(field.number),
        )
        features = copy.options.features
        if field.message_type:
            copy.type_name = f".{names[field.message_type.full_name]}"
            if KINDS[field.type] == "group":
                features.message_encoding = FeatureSet.DELIMITED
        elif field.is_repeated and not field.is_packed:
            features.repeated_field_encoding = FeatureSet.EXPANDED
        elif not (field.is_repeated or field.has_presence or is_entry):
            features.field_presence = FeatureSet.IMPLICIT
