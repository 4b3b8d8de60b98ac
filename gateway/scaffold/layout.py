"""Adds a version to a contract's text, and keeps its comments and layout."""

from collections.abc import Sequence
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node
from ruamel.yaml.error import YAMLError

from gateway.contract.document import VersionDocument
from gateway.scaffold.draft import CannotDraft

_BOM = "\ufeff"
_VERSION_KEYS = {field.alias or name for name, field in VersionDocument.model_fields.items()}


def with_version(stored: str, number: int, body: Sequence[str], policies: Sequence[str]) -> str:
    """`body` is the version's lines, and `policies` are more lines for `protect`. Both are unindented."""
    text = stored.removeprefix(_BOM).replace("\r\n", "\n")
    lines, expected = text.rstrip("\n").split("\n"), _load(text)
    if "versions" not in expected:
        lines = _in_long_form(lines)
        own = {key: expected.pop(key) for key in _VERSION_KEYS & expected.keys()}
        expected["versions"] = {1: own}
    lines = _extended(lines, "versions", [f"{number}:", *(f"  {line}" for line in body)], gap=True)
    expected["versions"] = {**expected["versions"], number: _load("\n".join(body))}
    if policies:
        lines = _extended(lines, "protect", policies, gap=False)
        expected["protect"] = (expected.get("protect") or {}) | _load("\n".join(policies))
    changed = "\n".join(lines) + "\n"
    if _load(changed) != expected:
        raise _unusual_layout()
    return _BOM * stored.startswith(_BOM) + changed.replace("\n", "\r\n" if "\r\n" in stored else "\n")


def _unusual_layout() -> CannotDraft:
    return CannotDraft(
        "the contract cannot be extended as it is laid out: "
        "write its top level, 'versions' and 'protect' with one key on a line, and without { }"
    )


def _load(text: str) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(text)
    except YAMLError:
        raise _unusual_layout() from None


def _entries(lines: list[str]) -> dict[str, tuple[range, Node]]:
    """Return the lines and the value of each top key. The comments just above a key are its own."""
    try:
        root = YAML(typ="safe", pure=True).compose("\n".join(lines) + "\n")
    except YAMLError:
        raise _unusual_layout() from None
    if root.flow_style:
        raise _unusual_layout()
    starts: list[int] = []
    for key, _ in root.value:
        start = key.start_mark.line
        while starts and (lines[start - 1].startswith("#") or not lines[start - 1].strip()):
            start -= 1
        starts.append(start)
    ends = [*starts[1:], min(root.end_mark.line, len(lines))]
    return {
        key.value: (range(start, end), value)
        for (key, value), start, end in zip(root.value, starts, ends, strict=True)
    }


def _in_long_form(lines: list[str]) -> list[str]:
    entries = _entries(lines)
    moved = dict.fromkeys(i for key, (span, _) in entries.items() if key in _VERSION_KEYS for i in span)
    end = max(span.stop for span, _ in entries.values())
    kept = [line for index, line in enumerate(lines[:end]) if index not in moved]
    version = "\n".join(lines[index] and f"    {lines[index]}" for index in moved).strip("\n").split("\n")
    return [*kept, "", "versions:", "  1:", *version, *lines[end:]]


def _extended(lines: list[str], key: str, added: Sequence[str], *, gap: bool) -> list[str]:
    entries = _entries(lines)
    if key not in entries:
        at = entries["source"][0].stop
        return [*lines[:at], "", f"{key}:", *(f"  {line}" for line in added), *lines[at:]]
    span, value = entries[key]
    indent = " " * (
        value.value[0][0].start_mark.column if isinstance(value, MappingNode) and value.value else 2
    )
    return [*lines[: span.stop], *[""] * gap, *(indent + line for line in added), *lines[span.stop :]]
