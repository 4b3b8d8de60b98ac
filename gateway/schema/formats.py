"""What each schema format provides. Supporting another is one more row."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Literal, TypeAlias

from gateway.schema.avro import canonical as avro_canonical
from gateway.schema.avro import compatibility as avro_compatibility
from gateway.schema.avro.parse import parse_avro
from gateway.schema.model import Format, Schema, SchemaError

# "changed-meaning": the bytes can be read, and stand for another value, as when a decimal's scale changes.
Verdict: TypeAlias = Literal["incompatible", "changed-meaning", "cannot-tell"]


@dataclass(frozen=True, slots=True, kw_only=True)
class FormatSupport:
    extension: str
    # From a text and the texts that it refers to. Raises SchemaError.
    parse: Callable[[str, Mapping[str, str]], Schema]
    # The text that a registry stores and serves.
    compact_form: Callable[[Schema], str]
    # Equal for two schemas that differ only in spelling.
    normal_form: Callable[[Schema], str]
    # A text that needs no references.
    resolved_form: Callable[[Schema], str]
    # From a reader and a writer, the verdict, field path and reason of each thing that breaks.
    differences: Callable[[Schema, Schema], Iterable[tuple[Verdict, str, str]]]
    # The same under the LENIENT policy, for a format that has one.
    lenient_differences: Callable[[Schema, Schema], Iterable[tuple[Verdict, str, str]]] | None = None
    # What a registry serves for `format=serialized`, if that is not the stored text.
    serialized_form: Callable[[Schema], str] | None = None


def _late(path: str) -> Callable[..., Any]:
    """Import a function of this package at its first call, so that only a format's users wait for it."""
    return lambda *arguments: resolve_name(f"gateway.schema.{path}")(*arguments)


FORMATS: Mapping[Format, FormatSupport] = {
    "AVRO": FormatSupport(
        extension=".avsc",
        parse=parse_avro,
        compact_form=avro_canonical.compact_form,
        normal_form=avro_canonical.normal_form,
        resolved_form=avro_canonical.resolved_form,
        differences=avro_compatibility.differences,
    ),
    "PROTOBUF": FormatSupport(
        extension=".proto",
        parse=_late("protobuf.parse:parse_protobuf"),
        compact_form=_late("protobuf.forms:compact_form"),
        normal_form=_late("protobuf.forms:normal_form"),
        resolved_form=_late("protobuf.forms:resolved_form"),
        differences=_late("protobuf.compatibility:differences"),
        serialized_form=_late("protobuf.forms:serialized_form"),
    ),
    "JSON": FormatSupport(
        extension=".json",
        parse=_late("jsonschema.parse:parse_json_schema"),
        compact_form=_late("jsonschema.parse:compact_form"),
        normal_form=_late("jsonschema.parse:normal_form"),
        resolved_form=_late("jsonschema.parse:resolved_form"),
        differences=_late("jsonschema.compatibility:differences"),
        lenient_differences=_late("jsonschema.compatibility:lenient_differences"),
    ),
}


def support_for(format: Format) -> FormatSupport:
    if format not in FORMATS:
        raise SchemaError(f"{format} schemas are not supported; use {' or '.join(FORMATS)}")
    return FORMATS[format]


def format_of_extension(extension: str) -> Format:
    for format, support in FORMATS.items():
        if support.extension == extension:
            return format
    known = " or ".join(support.extension for support in FORMATS.values())
    raise SchemaError(f"schema files ending in {extension!r} are not supported; use {known}")


def parse_schema(format: Format, text: str, references: Mapping[str, str] | None = None) -> Schema:
    return support_for(format).parse(text, references or {})


def normal_form(schema: Schema) -> str:
    return support_for(schema.format).normal_form(schema)
