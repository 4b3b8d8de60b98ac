"""Infers a schema from sample JSON. No sample's value is kept."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jiter

from gateway.contract.source import read_text
from gateway.scaffold.draft import CannotDraft
from gateway.schema.formats import parse_schema
from gateway.schema.model import Schema, SchemaError

MAX_SAMPLE_BYTES = 64 * 2**20
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_KINDS = {type(None): "null", bool: "boolean", int: "long", float: "double", str: "string"}
_UNSEEN = "The samples hold no value here, so its type is a guess."


@dataclass(slots=True)
class _Seen:
    """The values met at one place."""

    count: int = 0
    scalars: set[str] = field(default_factory=set)
    widest_integer: int = 0
    items: "_Seen | None" = None
    objects: list[dict[str, Any]] = field(default_factory=list)

    def add(self, value: Any) -> None:
        self.count += 1
        if isinstance(value, dict):
            self.objects.append(value)
        elif isinstance(value, list):
            self.items = self.items or _Seen()
            for item in value:
                self.items.add(item)
        else:
            self.scalars.add(_KINDS[type(value)])
            if type(value) is int:
                self.widest_integer = max(self.widest_integer, value if value > 0 else -value - 1)


def infer_schema(name: str, path: Path) -> Schema:
    root = _Seen()
    for number, sample in enumerate(_samples(path), 1):
        if not isinstance(sample, dict):
            raise CannotDraft(f"{path}: record {number} is not a JSON object")
        root.add(sample)
    if not any(root.objects):
        raise CannotDraft(f"{path} holds no record with a field")
    try:
        document = _Avro().type_of(root, name, "", top=True)
        return parse_schema("AVRO", json.dumps(document, indent=2, ensure_ascii=False) + "\n")
    except (SchemaError, RecursionError) as error:
        raise CannotDraft(f"{path}: {getattr(error, 'message', 'the records nest too deeply')}") from None


def _samples(path: Path) -> Iterator[Any]:
    """Take one JSON document, which is a record or a list of them, or else JSON Lines."""
    if path.stat().st_size > MAX_SAMPLE_BYTES:
        raise CannotDraft(f"{path} is over {MAX_SAMPLE_BYTES // 2**20} MiB: give a part of it")
    text = read_text(path)
    try:
        whole = jiter.from_json(text.encode(), catch_duplicate_keys=True)
    except ValueError:
        for number, line in enumerate(text.split("\n"), 1):
            try:
                yield from [jiter.from_json(line.encode(), catch_duplicate_keys=True)] if line.strip() else []
            except ValueError:
                # The parser's own text can quote a key.
                problem = "is not one JSON value with distinct keys, and neither is the whole file"
                raise CannotDraft(f"{path}:{number}: this line {problem}") from None
    else:
        yield from whole if isinstance(whole, list) else [whole]


class _Avro:
    def __init__(self) -> None:
        self._names: dict[str, int] = {}

    def type_of(self, seen: _Seen, name: str, path: str, *, top: bool = False) -> Any:
        if seen.widest_integer >= 2**63:
            raise CannotDraft(f"{path} has a whole number past 64 bits: write a schema with a decimal for it")
        # Whole numbers beside fractions are doubles, unless that would round one.
        merged = {"long"} if "double" in seen.scalars and seen.widest_integer <= 2**53 else set()
        branches: list[Any] = [kind for kind in _KINDS.values() if kind in seen.scalars - merged]
        if seen.items:
            branches.append({"type": "array", "items": self.type_of(seen.items, f"{name}_item", f"{path}[]")})
        if seen.objects:
            branches.append(self._object(seen.objects, name, path, top=top))
        if branches in ([], ["null"]):
            branches.append("string")
        return branches if len(branches) > 1 else branches[0]

    def _object(self, objects: list[dict[str, Any]], name: str, path: str, *, top: bool) -> dict[str, Any]:
        keys = dict.fromkeys(key for each in objects for key in each)
        odd = next((key for key in keys if not _NAME.fullmatch(key)), None)
        if top and odd is not None:
            raise CannotDraft(f"the key {odd!r} cannot name an Avro field: use letters, digits and '_'")
        # Keys that are not names are taken for data, and so stay out of the schema.
        is_map = odd is not None or not keys
        members = {key: _Seen() for key in ([""] if is_map else keys)}
        for each in objects:
            for key, value in each.items():
                members["" if is_map else key].add(value)
        if is_map:
            return {"type": "map", "values": self.type_of(members[""], f"{name}_value", f"{path}[]")}
        record = {"type": "record", "name": self._unique(name)}
        return record | {"fields": [self._field(k, seen, len(objects), path) for k, seen in members.items()]}

    def _field(self, name: str, seen: _Seen, records: int, parent: str) -> dict[str, Any]:
        if seen.count < records:
            seen.scalars.add("null")
        entry = {"name": name, "type": self.type_of(seen, name, f"{parent}.{name}".lstrip("."))}
        if "null" in seen.scalars:
            entry["default"] = None
        if not (seen.scalars - {"null"} or any(seen.objects) or (seen.items and seen.items.count)):
            entry["doc"] = _UNSEEN
        return entry

    def _unique(self, name: str) -> str:
        base = "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", name))
        base = base if base[:1].isalpha() else f"Record{base}"
        self._names[base] = self._names.get(base, 0) + 1
        return base if self._names[base] == 1 else f"{base}_{self._names[base]}"
