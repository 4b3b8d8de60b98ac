"""Infers a JSON Schema from sample records. No sample's value is kept."""

import json
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from gateway.contract.source import read_text
from gateway.scaffold.draft import CannotDraft
from gateway.schema.formats import parse_schema
from gateway.schema.jsonschema.text import BadJson, load
from gateway.schema.model import Schema, SchemaError

MAX_SAMPLE_BYTES = 64 * 2**20
_DRAFT = "http://json-schema.org/draft-07/schema#"
_NAME = re.compile(r"[@$]?[^\W\d][\w-]*")
# An object with more keys than this, and none that every sample has, is keyed by data such as user names.
_MANY_KEYS = 50
_KINDS = {
    dict: "object",
    list: "array",
    str: "string",
    bool: "boolean",
    int: "integer",
    Decimal: "number",
    type(None): "null",
}
_UNSEEN = "The samples hold no value here, so anything passes."


def read_samples(path: Path) -> list[dict[str, Any]]:
    samples = list(_values(path))
    for number, sample in enumerate(samples, 1):
        if not isinstance(sample, dict):
            raise CannotDraft(f"{path}: record {number} is not a JSON object")
    return samples


def _values(path: Path) -> Iterator[Any]:
    """Take one JSON document, which is a record or a list of them, or else JSON Lines."""
    if path.stat().st_size > MAX_SAMPLE_BYTES:
        raise CannotDraft(f"{path} is over {MAX_SAMPLE_BYTES // 2**20} MiB: give a part of it")
    content = read_text(path).encode()
    try:
        whole = load(content)
    except BadJson as as_whole:
        for number, line in enumerate(content.split(b"\n"), 1):
            try:
                yield from [load(line)] if line.strip() else []
            except BadJson as as_line:
                # A first line that only opens something starts one document, whose fault is the cause.
                is_document = (
                    number == 1 and as_line.rule == "truncated" and as_whole.rule != "trailing-bytes"
                )
                at, fault = (as_whole.line, as_whole) if is_document else (number, as_line)
                forms = "give one record on each line, or one array of records"
                raise CannotDraft(f"{path}:{at}: {fault.message}: {forms}") from None
    else:
        yield from whole if isinstance(whole, list) else [whole]


def infer_schema(name: str, samples: Sequence[dict[str, Any]], origin: str) -> Schema:
    """Every sample is valid under the result. Its objects are open, so that a new key is no dead letter."""
    if not any(samples):
        raise CannotDraft(f"{origin} holds no record with a field")
    try:
        document = {"$schema": _DRAFT, "title": name, "type": "object", **_properties(samples)}
        return parse_schema("JSON", json.dumps(document, indent=2, ensure_ascii=False) + "\n")
    except (SchemaError, RecursionError) as error:
        raise CannotDraft(f"{origin}: {getattr(error, 'message', 'the records nest too deeply')}") from None


def _schema_of(values: Sequence[Any]) -> dict[str, Any]:
    kinds = {_kind(value) for value in values}
    if kinds <= {"null"}:
        return {"description": _UNSEEN}
    kinds -= {"integer"} if "number" in kinds else set()
    names = [kind for kind in _KINDS.values() if kind in kinds]
    schema: dict[str, Any] = {"type": names if len(names) > 1 else names[0]}
    if "array" in kinds:
        schema["items"] = _schema_of([item for value in values if isinstance(value, list) for item in value])
    if objects := [value for value in values if isinstance(value, dict)]:
        if _has_field_names(objects):
            return schema | _properties(objects)
        schema["additionalProperties"] = _schema_of([value for each in objects for value in each.values()])
    return schema


def _kind(value: object) -> str:
    # A contract's integers have 64 bits.
    return "number" if type(value) is int and not -(2**63) <= value < 2**63 else _KINDS[type(value)]


def _has_field_names(objects: Sequence[dict[str, Any]]) -> bool:
    """Other keys are taken for data, and so stay out of the schema."""
    keys = {key for each in objects for key in each}
    varied = len(keys) > _MANY_KEYS and not set(objects[0]).intersection(*objects)
    return bool(keys) and not varied and all(map(_NAME.fullmatch, keys))


def _properties(objects: Sequence[dict[str, Any]]) -> dict[str, Any]:
    members: dict[str, list[Any]] = {}
    for each in objects:
        for key, value in each.items():
            members.setdefault(key, []).append(value)
    return {
        "properties": {key: _schema_of(values) for key, values in members.items()},
        "required": [key for key, values in members.items() if len(values) == len(objects)],
    }
