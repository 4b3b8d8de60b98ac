"""Recognises CEL that YAML refuses or reads as something else."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ruamel.yaml import MappingNode, Node, ScalarNode

from gateway.cel import CelError
from gateway.cel.parser import parse

_ENTRY = re.compile(r"""( *)((?:'[^']*'|"[^"]*"|[^\s:#?]+):)[ \t]*(.*)""")
_COMMENT = re.compile(r"\s#")
_MEANT_AS_YAML = re.compile(r"\{\s*[\w$.\[\]]+:")
_MAX_LINES = 20
_LEADING = {
    "!": "a leading '!' as a tag",
    "'": "a leading quote as its own",
    '"': "a leading quote as its own",
    "[": "a leading '[' as its own list",
    "{": "a leading '{' as its own mapping",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Trap:
    # Both count from 0.
    line: int
    column: int
    message: str
    fix: str
    # The file with the expression quoted and every line in its place, so that checking can go on.
    repaired: str


def trap_around(text: str, line: int) -> Trap | None:
    """Return the trap in the entry that holds this line, if the entry's text is CEL."""
    lines = text.split("\n")
    for first in range(min(line, len(lines) - 1), max(line - _MAX_LINES, -1), -1):
        if not (entry := _ENTRY.fullmatch(lines[first])):
            continue
        indent, key, start = entry.groups()
        end = first + 1
        while end < min(len(lines), first + _MAX_LINES) and lines[end].startswith(indent + " "):
            end += 1
        expression = _cel_in(" ".join([start, *map(str.strip, lines[first + 1 : end])]).strip())
        if line < end and expression and (reading := _misreading(expression)):
            quoted = f"{indent}{key} {json.dumps(expression, ensure_ascii=False)}"
            return Trap(
                line=first,
                column=entry.start(3),
                message=f"YAML reads {reading}, so this expression does not reach CEL as written",
                fix=f"write it as a block:\n    {key} >-\n      {expression}",
                repaired="\n".join([*lines[:first], quoted, *[""] * (end - first - 1), *lines[end:]]),
            )
    return None


def _cel_in(value: str) -> str | None:
    """The value may end in a real comment."""
    for end in [*(found.start() for found in _COMMENT.finditer(value)), len(value)][:_MAX_LINES]:
        try:
            parse(value[:end])
        except CelError:
            continue
        return value[:end].strip()
    return None


def _misreading(expression: str) -> str | None:
    if expression[0] in "'\"" and expression.find(expression[0], 1) == len(expression) - 1:
        return None
    if _MEANT_AS_YAML.match(expression):
        return None
    if expression[0] in _LEADING:
        return _LEADING[expression[0]]
    if ": " in expression:
        return "': ' as the end of a key"
    return "' #' as the start of a comment" if " #" in expression else None


def suspect_expressions(root: Node | None, text: str) -> Iterator[Node]:
    """Yield the expressions that are valid YAML, and may mean something else than was written."""
    for node in _expressions(root):
        start, end = node.start_mark.index, node.end_mark.index
        if isinstance(node, ScalarNode):
            cut_short = not node.style and text[end : end + 200].lstrip(" \t").startswith("#")
            if has_tag(node, text) or cut_short:
                yield node
        elif node.value and text[start] in "[{!":
            yield node


def has_tag(node: Node, text: str) -> bool:
    """YAML would drop the '!' of `! message.paid`, and so turn the rule round."""
    return text.startswith("!", node.start_mark.index) and not text.startswith(
        "!!str ", node.start_mark.index
    )


def _expressions(root: Node | None) -> Iterator[Node]:
    for version in [root, *_entries(_entries(root).get("versions")).values()]:
        keys = _entries(version)
        if "when" in keys:
            yield keys["when"]
        for rule in _entries(keys.get("rules")).values():
            if not isinstance(rule, MappingNode):
                yield rule
            elif check := _entries(rule).get("check"):
                yield check
        for mapping in ("upgrade", "downgrade"):
            yield from (node for key, node in _entries(keys.get(mapping)).items() if key[:1] not in "$<")


def _entries(node: Node | None) -> dict[str, Node]:
    pairs = node.value if isinstance(node, MappingNode) else ()
    return {key.value: value for key, value in pairs if isinstance(key, ScalarNode)}
