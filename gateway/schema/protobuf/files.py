"""From a schema's text and its references to the descriptors of all the files that it needs."""

import re
from base64 import b64decode
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto
from google.protobuf.message import DecodeError

from gateway.schema.avro.parse import MAX_SCHEMA_CHARACTERS
from gateway.schema.model import SchemaError
from gateway.schema.protobuf.builtin import BUILTIN, builtin_file
from gateway.schema.protobuf.protoc import compile_texts

_BASE64 = re.compile(r"[A-Za-z0-9+/\r\n]++={0,2}")
_TOKEN = re.compile(
    r"""//[^\n]*+|/\*.*?(?:\*/|\Z)|("(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|\w++|\S)""", re.DOTALL
)
_PLAIN_PATH = re.compile(r"(?!.{500})(?:(?!\.\.?(?:/|\Z))[\w.@+~ -]{1,200}(?:/(?!\Z)|\Z))+", re.ASCII)
# How `flatten_references` keeps a second schema that has the same name.
_SECOND_OF_A_NAME = re.compile(r"(.*) \(\d+\)")
# Confluent's Java client spells out each map's entry message, which the compiler forbids. So the option is
# swapped for a harmless one that nobody uses, and swapped back in the descriptor.
_MAP_ENTRY_STAND_IN = "no_standard_descriptor_accessor"


def load_files(text: str, references: Mapping[str, str]) -> list[FileDescriptorProto]:
    """Return every file that `text` needs, dependencies first, and its own last."""
    for name in references:
        second = _SECOND_OF_A_NAME.fullmatch(name)
        if second and second[1] in references and second[1] not in BUILTIN:
            raise SchemaError(f"the import {second[1]!r} stands for two different schemas")
    root = "default"
    while root in references:
        root += "_"
    texts: dict[str, str] = {}
    files: dict[str, FileDescriptorProto] = {}
    graph: dict[str, list[str]] = {}
    pending = [root]
    while pending:
        if (name := pending.pop()) in graph:
            continue
        try:
            source = builtin_file(name) if name in BUILTIN else _read(references.get(name, text), name)
            graph[name] = _available_imports(source, references)
        except SchemaError as error:
            raise error if name == root else SchemaError(f"in the import {name!r}: {error.message}") from None
        pending += graph[name]
        if isinstance(source, str):
            texts[name] = _disguise_map_entries(source)
        else:
            files[name] = source
    try:
        order = list(TopologicalSorter(graph).static_order())
    except CycleError as cycle:
        raise SchemaError(f"the imports form a cycle: {' <- '.join(cycle.args[1])}") from None
    if texts:
        files |= {
            name: _restore_map_entries(each) for name, each in compile_texts(root, texts, files).items()
        }
    for name in order:
        if files[name].syntax not in ("", "proto2", "proto3"):
            where = "" if name == root else f"in the import {name!r}: "
            raise SchemaError(f'{where}editions are not supported; use syntax = "proto2" or "proto3"')
    return [files[name] for name in order]


def imports_of(text: str) -> list[str]:
    """Return the names that a text needs references for. Each is a relative path that never leads up."""
    source = _read(text, "")
    return [name for name, _ in _imports(source) if name not in BUILTIN and _PLAIN_PATH.fullmatch(name)]


def messages_of(file: FileDescriptorProto) -> Iterator[tuple[str, DescriptorProto]]:
    """Yield each message with its full name, parents first, in the order of their message indexes."""
    pending = [(file.package, message) for message in reversed(file.message_type)]
    while pending:
        scope, message = pending.pop()
        name = qualified(scope, message.name)
        yield name, message
        pending += [(name, nested) for nested in reversed(message.nested_type)]


def qualified(scope: str, name: str) -> str:
    return f"{scope}.{name}" if scope else name


def _read(text: str, name: str) -> str | FileDescriptorProto:
    if len(text) > MAX_SCHEMA_CHARACTERS:
        raise SchemaError(f"the schema has over {MAX_SCHEMA_CHARACTERS:,} characters")
    try:
        text = text.encode().decode("utf-8-sig")
    except UnicodeError:
        raise SchemaError("the schema is not valid Unicode") from None
    if not text.strip():
        raise SchemaError("the schema is empty")
    if not _BASE64.fullmatch(text.strip()):
        return text
    try:
        file = FileDescriptorProto.FromString(b64decode(text))
    except (ValueError, DecodeError):
        raise SchemaError("this is neither .proto text nor a FileDescriptorProto in base64") from None
    file.name = name
    file.ClearField("source_code_info")
    return file


def _available_imports(source: str | FileDescriptorProto, references: Mapping[str, str]) -> list[str]:
    """Imports are checked before the compiler runs, so that it never looks for a file by itself."""
    names = []
    for name, offset in _imports(source):
        if not _PLAIN_PATH.fullmatch(name):
            problem = "is not a plain relative path"
        elif name not in BUILTIN and name not in references:
            problem = "is neither a reference nor a built-in file"
        else:
            names.append(name)
            continue
        before = source[:offset] if isinstance(source, str) else ""
        line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
        raise SchemaError(f"the import {name[:200]!r} {problem}", line=line, column=column)
    return names


def _tokens(text: str) -> Iterator[re.Match[str]]:
    return (token for token in _TOKEN.finditer(text) if token[1])


def _imports(source: str | FileDescriptorProto) -> Iterator[tuple[str, int]]:
    if not isinstance(source, str):
        # A name that is not UTF-8 comes as bytes.
        yield from ((str(name), 0) for name in source.dependency)
        return
    depth, start = 0, None
    parts: list[str] = []
    for token in _tokens(source):
        word = token[0]
        if start is not None and word[0] in "\"'":
            parts.append(word[1:-1])
        elif start is not None and parts:
            yield "".join(parts), start
            start, parts = None, []
        elif word == "import" and depth <= 0:
            start = token.start()
        elif word not in ("public", "weak", "option"):
            start = None
        depth += (word == "{") - (word == "}")


def _disguise_map_entries(text: str) -> str:
    if "map_entry" not in text:
        return text
    pieces, end, previous = [], 0, ""
    for token in _tokens(text):
        if (previous, token[0]) == ("option", "map_entry"):
            pieces += [text[end : token.start()], _MAP_ENTRY_STAND_IN]
            end = token.end()
        previous = token[0]
    return "".join(pieces) + text[end:]


def _restore_map_entries(file: FileDescriptorProto) -> FileDescriptorProto:
    for _, message in messages_of(file):
        if message.options.no_standard_descriptor_accessor and message.name.endswith("Entry"):
            message.ClearField("options")
            message.ClearField("oneof_decl")
            message.options.map_entry = True
            for member in message.field:
                member.ClearField("oneof_index")
                member.ClearField("proto3_optional")
    return file
