"""Prints a file's descriptor as .proto text that compiles to the same messages, at the same indexes."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from google.protobuf import text_encoding, text_format
from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
    ServiceDescriptorProto,
)

from gateway.schema.model import SchemaError
from gateway.schema.protobuf.files import qualified
from gateway.schema.protobuf.model import KINDS, unknown_numbers, with_extensions

_MAX_FIELD_NUMBER = 2**29 - 1


def print_file(file: FileDescriptorProto, pool: Any, *, normalize: bool = False) -> str:
    """`pool` holds the custom options. `normalize` sorts imports, fields and reservations."""
    return "".join(f"{line}\n" for line in _Printer(file, pool, normalize).file())


def _quoted(text: Any) -> str:
    """Takes str or bytes."""
    return f'"{text_encoding.CEscape(text, as_utf8=isinstance(text, str))}"'


def _block(header: str, lines: Iterable[str]) -> Iterator[str]:
    yield f"{header} {{"
    yield from (f"  {line}" for line in lines)
    yield "}"


def _span(first: int, last: int) -> str:
    return str(first) if first == last else f"{first} to {'max' if last == _MAX_FIELD_NUMBER else last}"


def _default_json_name(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word[:1].upper() + word[1:] for word in rest)


class _Scope:
    """The messages declared in one file or message. A map or a group declares one where it stands."""

    def __init__(
        self, name: str, messages: Sequence[DescriptorProto], fields: Iterable[FieldDescriptorProto]
    ) -> None:
        self.name = name
        self._messages = messages
        self._indexes = {f".{qualified(name, each.name)}": index for index, each in enumerate(messages)}
        implied = set(self.implied_indexes(fields))
        self._unprinted = deque(index for index in range(len(messages)) if index not in implied)

    def implied(self, field: FieldDescriptorProto) -> DescriptorProto | None:
        if field.type_name not in self._indexes:
            return None
        message = self._messages[self._indexes[field.type_name]]
        return message if message.options.map_entry or field.type == field.TYPE_GROUP else None

    def implied_indexes(self, fields: Iterable[FieldDescriptorProto]) -> list[int]:
        return [self._indexes[each.type_name] for each in fields if self.implied(each) is not None]

    def take_before(self, index: int) -> Iterator[DescriptorProto]:
        while self._unprinted and self._unprinted[0] < index:
            yield self._messages[self._unprinted.popleft()]


class _Printer:
    def __init__(self, file: FileDescriptorProto, pool: Any, normalize: bool) -> None:
        self._file = file
        self._pool = pool
        self._normalize = normalize

    def file(self) -> Iterator[str]:
        file = self._file
        yield f"syntax = {_quoted(file.syntax or 'proto2')};"
        if file.package:
            yield f"package {file.package};"
        kinds = dict.fromkeys(file.weak_dependency, "weak ") | dict.fromkeys(
            file.public_dependency, "public "
        )
        imports = (f"import {kinds.get(i, '')}{_quoted(name)};" for i, name in enumerate(file.dependency))
        yield from self._ordered(imports)
        yield from self._option_lines(file)
        yield from self._members(_Scope(file.package, file.message_type, file.extension), file, ())
        for service in file.service:
            yield from _block(f"service {service.name}", self._service(service))

    def _ordered(self, lines: Iterable[str]) -> Iterable[str]:
        return sorted(lines) if self._normalize else lines

    def _message(self, message: DescriptorProto, outer: str) -> Iterator[str]:
        fields = list(message.field)
        scope = _Scope(qualified(outer, message.name), message.nested_type, [*fields, *message.extension])
        yield from self._option_lines(message)
        yield from self._reserved(message, end_offset=1)
        for span in message.extension_range:
            yield f"extensions {_span(span.start, span.end - 1)}{self._brackets(span)};"
        by_number = _grouped(sorted(fields, key=lambda field: field.number))
        # Sorting must not move the message of a map or a group, for that would change message indexes.
        moved = scope.implied_indexes(field for group in by_number for field in group)
        sortable = self._normalize and all(a < b for a, b in pairwise(moved))
        yield from self._members(scope, message, by_number if sortable else _grouped(fields))

    def _members(
        self, scope: _Scope, owner: Any, groups: Iterable[list[FieldDescriptorProto]]
    ) -> Iterator[str]:
        for group in (*groups, *([extension] for extension in owner.extension)):
            yield from self._messages(scope, before=min(scope.implied_indexes(group), default=0))
            lines = (line for field in group for line in self._field(field, scope))
            if group[0].extendee:
                yield from _block(f"extend {group[0].extendee}", lines)
            elif _in_oneof(group[0]):
                oneof = owner.oneof_decl[group[0].oneof_index]
                yield from _block(f"oneof {oneof.name}", (*self._option_lines(oneof), *lines))
            else:
                yield from lines
        yield from self._messages(scope, before=2**31)
        for enum in owner.enum_type:
            yield from _block(f"enum {enum.name}", self._enum(enum))

    def _messages(self, scope: _Scope, *, before: int) -> Iterator[str]:
        for message in scope.take_before(before):
            yield from _block(f"message {message.name}", self._message(message, scope.name))

    def _field(self, field: FieldDescriptorProto, scope: _Scope) -> Iterator[str]:
        settings = []
        if field.HasField("default_value"):
            # A descriptor holds the default of bytes already escaped.
            spell = {"string": _quoted, "bytes": '"{}"'.format}.get(KINDS[field.type], str)
            settings.append(f"default = {spell(field.default_value)}")
        if field.HasField("json_name") and field.json_name != _default_json_name(str(field.name)):
            settings.append(f"json_name = {_quoted(field.json_name)}")
        end = f"= {field.number}{self._brackets(field, settings)}"
        implied = scope.implied(field)
        if implied is None:
            yield f"{self._label(field)}{_type_name(field)} {field.name} {end};"
        elif implied.options.map_entry:
            yield f"map<{', '.join(map(_type_name, implied.field))}> {field.name} {end};"
        else:
            header = f"{self._label(field)}group {implied.name} {end}"
            yield from _block(header, self._message(implied, scope.name))

    def _label(self, field: FieldDescriptorProto) -> str:
        if field.label != field.LABEL_OPTIONAL:
            return "repeated " if field.label == field.LABEL_REPEATED else "required "
        stated = field.proto3_optional if self._file.syntax == "proto3" else not _in_oneof(field)
        return "optional " if stated else ""

    def _enum(self, enum: EnumDescriptorProto) -> Iterator[str]:
        yield from self._option_lines(enum)
        yield from self._reserved(enum, end_offset=0)
        for value in enum.value:
            yield f"{value.name} = {value.number}{self._brackets(value)};"

    def _reserved(self, owner: DescriptorProto | EnumDescriptorProto, *, end_offset: int) -> Iterator[str]:
        spell = _span if end_offset else "{} to {}".format
        spans = (spell(span.start, span.end - end_offset) for span in owner.reserved_range)
        for parts in (spans, map(_quoted, owner.reserved_name)):
            yield from self._ordered(f"reserved {part};" for part in parts)

    def _service(self, service: ServiceDescriptorProto) -> Iterator[str]:
        yield from self._option_lines(service)
        for method in service.method:
            takes = "stream " * method.client_streaming + method.input_type
            gives = "stream " * method.server_streaming + method.output_type
            header, options = f"rpc {method.name}({takes}) returns ({gives})", self._option_lines(method)
            yield from _block(header, options) if options else [f"{header};"]

    def _option_lines(self, owner: Any) -> list[str]:
        return [f"option {option};" for option in self._options(owner)]

    def _brackets(self, owner: Any, settings: Iterable[str] = ()) -> str:
        options = [*settings, *self._options(owner)]
        return f" [{', '.join(options)}]" if options else ""

    def _options(self, owner: Any) -> Iterator[str]:
        if not owner.HasField("options"):
            return
        options = with_extensions(owner.options, self._pool)
        if unknown := unknown_numbers(options):
            raise SchemaError(f"none of the imports declares the option numbered {min(unknown)}")
        for option, value in sorted(options.ListFields(), key=lambda pair: pair[0].number):
            name = f"({option.full_name})" if option.is_extension else option.name
            for each in value if option.is_repeated else [value]:
                yield f"{name} = {_option_value(option, each)}"


def _option_value(option: Any, value: Any) -> str:
    if option.message_type:
        return f"{{ {text_format.MessageToString(value, as_one_line=True, as_utf8=True)} }}"
    if option.enum_type and value in option.enum_type.values_by_number:
        return str(option.enum_type.values_by_number[value].name)
    return _quoted(value) if isinstance(value, str | bytes) else repr(value).lower()


def _type_name(field: FieldDescriptorProto) -> str:
    return field.type_name or KINDS[field.type]


def _in_oneof(field: FieldDescriptorProto) -> bool:
    return field.HasField("oneof_index") and not field.proto3_optional


def _grouped(fields: Iterable[FieldDescriptorProto]) -> list[list[FieldDescriptorProto]]:
    """Gather the fields of each oneof, at the place of its first."""
    groups: dict[tuple[bool, int], list[FieldDescriptorProto]] = {}
    for field in fields:
        key = (True, field.oneof_index) if _in_oneof(field) else (False, field.number)
        groups.setdefault(key, []).append(field)
    return list(groups.values())
