"""Changes one value of a contract's file, and no other byte."""

from typing import Any

from ruamel.yaml import YAML, MappingNode
from ruamel.yaml.error import YAMLError

from gateway.contract.source import Spot
from gateway.migration.refusal import Refused

_BOM = "\ufeff"


def edited(parent: Spot, key: str, value: str) -> bytes:
    """Return the file with `key` set in the mapping at `parent`. `value` needs no escapes."""
    # Not the loaded text, whose line ends were translated.
    stored = parent.file.path.read_bytes().decode()
    text = stored.removeprefix(_BOM)
    expected = _plain(_yaml().load(text))
    inner, node = expected, _yaml().compose(text)
    for step in map(str, parent.keys):
        inner = inner.get(step, {})
        node = next((child for name, child in node.value if name.value == step), node)
    inner[key] = value
    for written in (value, f"'{value}'"):
        changed = _with_value(text, node, key, written)
        if _means(changed, expected):
            return (stored[: len(stored) - len(text)] + changed).encode()
    message = f"{key!r} is shared through an anchor or a merge, so it cannot be changed alone"
    raise Refused((parent / key).diagnostic("cannot-edit", message, "write it out in place, then rerun"))


def _with_value(text: str, mapping: MappingNode, key: str, value: str) -> str:
    for name, node in mapping.value:
        if name.value == key:
            quote = node.style if node.style in ("'", '"') else ""
            return f"{text[: node.start_mark.index]}{quote}{value}{quote}{text[node.end_mark.index :]}"
    first = mapping.value[0][0].start_mark
    line_end = "\r\n" if "\r\n" in text else "\n"
    separator = ", " if mapping.flow_style else line_end + " " * first.column
    return f"{text[: first.index]}{key}: {value}{separator}{text[first.index :]}"


def _means(text: str, expected: Any) -> bool:
    try:
        return bool(_plain(_yaml().load(text)) == expected)
    except YAMLError:
        return False


def _plain(data: Any) -> Any:
    """Copy mappings, so that aliases share nothing."""
    return {str(key): _plain(value) for key, value in data.items()} if isinstance(data, dict) else data


def _yaml() -> YAML:
    return YAML(typ="safe", pure=True)
