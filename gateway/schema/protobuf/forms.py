"""The texts of a schema: as a registry stores, compares and serves it, and as an output publishes it."""

from base64 import b64encode
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError

from gateway.schema.model import Schema, SchemaError
from gateway.schema.protobuf.builtin import BUILTIN, META
from gateway.schema.protobuf.files import messages_of, qualified
from gateway.schema.protobuf.model import ProtobufSchema, as_protobuf, confluent_meta, with_extensions
from gateway.schema.protobuf.parse import parse_protobuf
from gateway.schema.protobuf.printer import print_file
from gateway.schema.types import PROTECTED_MARK


def compact_form(schema: Schema) -> str:
    """Text with no comments. It is compiled again, since a descriptor can hold what no text can say."""
    schema = as_protobuf(schema)
    text = _printed(schema.file, schema.pool)
    try:
        again = parse_protobuf(text, schema.references)
    except SchemaError as error:
        raise SchemaError(f"the schema cannot be written as .proto text: {error.message}") from None
    if _layout(again.file) != _layout(schema.file):
        raise SchemaError("the schema cannot be written as .proto text with its messages in the same order")
    return text


def normal_form(schema: Schema) -> str:
    schema = as_protobuf(schema)
    return _printed(schema.file, schema.pool, normalize=True)


def serialized_form(schema: Schema) -> str:
    return b64encode(as_protobuf(schema).file.SerializeToString(deterministic=True)).decode()


def resolved_form(schema: Schema) -> str:
    """A text that imports only built-in files, and reads the same bytes at the same message indexes."""
    return marked_form(schema, {})


def marked_form(schema: Schema, marks: Mapping[tuple[str, str], str]) -> str:
    """The resolved form, with the protected mark on each field that `marks` names by record and field."""
    schema = as_protobuf(schema)
    if marks and all(file.name != META for file in schema.files):
        file = deepcopy(schema.file)
        file.dependency.append(META)
        schema = parse_protobuf(b64encode(file.SerializeToString()).decode(), schema.references)
    files = [deepcopy(file) for file in schema.files if file.name not in BUILTIN]
    for name, message in (each for file in files for each in messages_of(file)):
        for field in message.field:
            if mark := marks.get((name, field.name)):
                options = with_extensions(field.options, schema.pool)
                confluent_meta(options, schema.pool, "field_meta").params[PROTECTED_MARK] = mark
                field.options.ParseFromString(options.SerializeToString())
    *imported, own = files
    if imported:
        _inline(own, imported, schema)
    text = _printed(own, schema.pool)
    # A name that is moved here can clash with one of the file's own.
    parse_protobuf(text)
    return text


def _printed(file: FileDescriptorProto, pool: Any, *, normalize: bool = False) -> str:
    try:
        return print_file(file, pool, normalize=normalize)
    except (DecodeError, TypeError, RecursionError) as error:
        raise SchemaError(f"the descriptor is not valid: {error}") from None


def _layout(file: FileDescriptorProto) -> list[tuple[str, list[tuple[int, str]]]]:
    return [(name, sorted((f.number, f.name) for f in each.field)) for name, each in messages_of(file)]


def _inline(own: FileDescriptorProto, imported: list[FileDescriptorProto], schema: ProtobufSchema) -> None:
    """Move the imported types that `own` uses to its end. Those of another package go inside a message."""
    tops: dict[str, tuple[FileDescriptorProto, Any]] = {
        f".{qualified(file.package, each.name)}": (file, each)
        for file in imported
        for declarations in (file.message_type, file.enum_type)
        for each in declarations
    }
    used = _used_names(own, tops)
    holders: dict[str, Any] = {}
    renamed = {}
    for name in sorted(used):
        file, declared = tops[name]
        if (file.syntax == "proto3") != (own.syntax == "proto3"):
            raise SchemaError(f"{file.name!r} cannot be inlined: one file cannot mix proto2 and proto3")
        messages, enums = own.message_type, own.enum_type
        if file.package != own.package:
            holder = f"{file.package.replace('.', '_')}_types".lstrip("_")
            if holder not in holders:
                holders[holder] = own.message_type.add(name=holder)
            messages, enums = holders[holder].nested_type, holders[holder].enum_type
            renamed[name] = f".{qualified(own.package, holder)}.{declared.name}"
        (messages if hasattr(declared, "field") else enums).append(declared)
    own.ClearField("service")
    for part in list(_parts(own)):
        if hasattr(part, "extension"):
            part.ClearField("extension")
        if top := _top_name(getattr(part, "type_name", ""), renamed):
            part.type_name = renamed[top] + part.type_name.removeprefix(top)
        if part.HasField("options"):
            _drop_foreign_options(part, schema.pool)
    direct = {name for file in (own, *imported) for name in file.dependency}
    for field in ("dependency", "public_dependency", "weak_dependency"):
        own.ClearField(field)
    own.dependency.extend(sorted(direct & BUILTIN))


def _used_names(own: FileDescriptorProto, tops: Mapping[str, tuple[Any, Any]]) -> set[str]:
    used, pending = set(), list(own.message_type)
    while pending:
        for part in _parts(pending.pop()):
            if (top := _top_name(getattr(part, "type_name", ""), tops)) and top not in used:
                used.add(top)
                pending.append(tops[top][1])
    return used


def _top_name(name: str, tops: Mapping[str, Any]) -> str:
    while name and name not in tops:
        name = name.rpartition(".")[0]
    return name


def _parts(declared: Any) -> Iterator[Any]:
    """Yield a declaration, and all those inside it that can have options."""
    yield declared
    for kind in (
        "message_type",
        "nested_type",
        "enum_type",
        "field",
        "oneof_decl",
        "extension_range",
        "value",
    ):
        for inner in getattr(declared, kind, ()):
            yield from _parts(inner)


def _drop_foreign_options(part: Any, pool: Any) -> None:
    options = with_extensions(part.options, pool)
    for option, _ in options.ListFields():
        if option.is_extension and option.file.name not in BUILTIN:
            options.ClearExtension(option)
    part.options.ParseFromString(options.SerializeToString())
