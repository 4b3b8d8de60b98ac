"""Standard spellings of an Avro schema's text."""

import json
from typing import Any, get_args

from gateway.schema.avro.parse import full_name, load_json
from gateway.schema.model import Schema, SchemaError
from gateway.schema.types import Kind

_PRIMITIVES = frozenset(get_args(Kind))
_DECLARATIONS = ("record", "error", "enum", "fixed")
_CONTENTS = {"array": "items", "map": "values"}


def compact_form(schema: Schema) -> str:
    """Return the schema as written, without whitespace or the comments that most clients refuse."""
    return _dump(load_json(schema.text))


def normal_form(schema: Schema) -> str:
    """Return one text for all spellings of a schema: full names, sorted attributes, bare primitives.

    This is not Avro's Parsing Canonical Form, which drops logical types, defaults and tags,
    and so gives decimals of different scales the same text.
    """
    return _dump(_Speller(schema).spell(load_json(schema.text), ""), sort_keys=True)


def resolved_form(schema: Schema) -> str:
    """Return the normal form, with each referenced type defined where it is first used."""
    speller = _Speller(schema)
    try:
        whole = speller.inline(speller.spell(load_json(schema.text), ""), set())
    except RecursionError:
        raise SchemaError("the references are nested too deeply to write in one text") from None
    return _dump(whole, sort_keys=True)


def _dump(node: Any, *, sort_keys: bool = False) -> str:
    try:
        text = json.dumps(node, separators=(",", ":"), ensure_ascii=False, sort_keys=sort_keys)
    except RecursionError:
        raise SchemaError("the JSON is nested too deeply") from None
    # A lone surrogate has no UTF-8 form, so it stays an escape.
    return text.encode(errors="backslashreplace").decode()


class _Speller:
    """Walks JSON that the parser has already accepted."""

    def __init__(self, schema: Schema) -> None:
        self._declared: dict[str, dict[str, Any]] = {}
        for text in schema.references.values():
            self.spell(load_json(text), "")

    def spell(self, node: Any, namespace: str) -> Any:
        if isinstance(node, list):
            return [self.spell(branch, namespace) for branch in node]
        if isinstance(node, str):
            qualified = full_name({"name": node}, namespace)
            return qualified if node not in _PRIMITIVES and qualified in self._declared else node
        kind = node["type"]
        if kind in _DECLARATIONS:
            return self._declaration(node, namespace)
        key = _CONTENTS.get(kind, "type") if isinstance(kind, str) else "type"
        inner = self.spell(node[key], namespace)
        return inner if len(node) == 1 else {**node, key: inner}

    def _declaration(self, node: dict[str, Any], enclosing_namespace: str) -> dict[str, Any]:
        name = full_name(node, enclosing_namespace)
        namespace = name.rpartition(".")[0]
        spelled = {key: value for key, value in node.items() if key not in ("namespace", "aliases")}
        self._declared[name] = spelled
        spelled["name"] = name
        if not namespace:
            # Without this, the name would take the namespace of whatever encloses it.
            spelled["namespace"] = ""
        if aliases := node.get("aliases"):
            spelled["aliases"] = sorted(
                alias if "." in alias else full_name({"name": alias}, namespace) for alias in aliases
            )
        if node["type"] in ("record", "error"):
            spelled["fields"] = [
                {**field, "type": self.spell(field["type"], namespace)} for field in node["fields"]
            ]
        return spelled

    def inline(self, node: Any, defined: set[str]) -> Any:
        if isinstance(node, list):
            return [self.inline(branch, defined) for branch in node]
        if isinstance(node, str):
            missing = node in self._declared and node not in defined
            return self.inline(self._declared[node], defined) if missing else node
        kind = node["type"]
        if kind not in _DECLARATIONS:
            key = _CONTENTS.get(kind, "type") if isinstance(kind, str) else "type"
            return {**node, key: self.inline(node[key], defined)}
        if node["name"] in defined:
            return node["name"]
        defined.add(node["name"])
        if kind in ("enum", "fixed"):
            return node
        fields = [{**field, "type": self.inline(field["type"], defined)} for field in node["fields"]]
        return {**node, "fields": fields}
