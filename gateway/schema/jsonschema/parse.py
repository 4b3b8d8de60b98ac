"""From a JSON Schema's text to its graph and type, and back to text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from gateway.schema.jsonschema.drafts import to_latest
from gateway.schema.jsonschema.graph import Node, closure, to_document
from gateway.schema.jsonschema.linking import MissingReference, link
from gateway.schema.jsonschema.shapes import Choice, Shapes
from gateway.schema.jsonschema.source import DRAFT_URIS, LATEST, read_source
from gateway.schema.jsonschema.text import dump
from gateway.schema.model import Schema, SchemaError
from gateway.schema.types import ANY, Record, Type
from gateway.schema.values import ValueFault


@dataclass(frozen=True, eq=False, kw_only=True)
class JsonSchema(Schema):
    # The graph in the drafts of its files, and restated in 2020-12.
    written: Node
    root: Node
    choices: Mapping[tuple[Record, ...], Choice]
    # What lets a registry store the schema, and keeps a contract from using it.
    obstacles: tuple[SchemaError, ...]


def parse_json_schema(text: str, references: Mapping[str, str] = MappingProxyType({})) -> JsonSchema:
    for name in references:
        # How a registry passes on a second schema of one name.
        if (clash := re.fullmatch(r"(.*) \(\d+\)", name)) and clash[1] in references:
            raise SchemaError(f"the reference {clash[1]!r} stands for two different schemas")
    written = _linked(text, references)
    warnings: list[str] = []
    obstacles: list[SchemaError] = []
    root, shapes = to_latest(written, warnings, obstacles), Shapes(obstacles)
    type_: Type = ANY
    try:
        type_ = shapes.type_of(root)
    except SchemaError as error:
        obstacles.append(error)
    except RecursionError:
        raise SchemaError("the schema's references are nested too deeply") from None
    return JsonSchema(
        format="JSON",
        text=text,
        type=type_,
        references=dict(references),
        warnings=tuple(warnings),
        written=written,
        root=root,
        choices=shapes.choices,
        obstacles=tuple(obstacles),
    )


def _linked(text: str, references: Mapping[str, str]) -> Node:
    source = read_source("", text)
    return link(source, [read_source(name, each, source.draft) for name, each in references.items()])


def missing_file(text: str, references: Mapping[str, str]) -> str | None:
    """Return the first relative path that a `$ref` asks for and `references` lacks."""
    try:
        _linked(text, references)
    except MissingReference as missing:
        return None if ":" in missing.name or missing.name.startswith("/") else missing.name
    return None


def as_json_schema(schema: Schema) -> JsonSchema:
    assert isinstance(schema, JsonSchema)
    return schema


def compact_form(schema: Schema) -> str:
    return _text(as_json_schema(schema).written.source.document)


def normal_form(schema: Schema) -> str:
    return _text(_sorted(as_json_schema(schema).written.source.document))


def resolved_form(schema: Schema) -> str:
    if not schema.references:
        return compact_form(schema)
    parsed, draft = as_json_schema(schema), single_draft(schema)
    return standalone_text(parsed.written if draft else parsed.root, draft or LATEST)


def single_draft(schema: Schema) -> int | None:
    """Return the draft of all the schema's files, unless they differ."""
    drafts = {node.source.draft for node in closure([as_json_schema(schema).written])}
    return drafts.pop() if len(drafts) == 1 else None


def standalone_text(root: Node, draft: int) -> str:
    document, stated = to_document(root, draft), root.source.document
    if isinstance(document, bool):
        return _text(document)
    heading = {"$schema": DRAFT_URIS[draft]}
    if identifier := stated.get("id" if root.source.draft == 4 else "$id"):
        heading["id" if draft == 4 else "$id"] = identifier
    return _text(heading | document)


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return list(map(_sorted, value)) if isinstance(value, list) else value


def _text(document: Any) -> str:
    try:
        return dump(document).decode()
    except ValueFault as fault:
        raise SchemaError(fault.message) from None
