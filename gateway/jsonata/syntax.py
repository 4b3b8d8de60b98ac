"""Parses JSONata. The library evaluates it, but shows no syntax tree to follow tags through."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

_SYMBOLS = r"""\s.\[\]{}(),@#;:?+\-*/%|=<>^&!~"'`"""
_SPACE = re.compile(r"(?:\s+|/\*.*?\*/)*", re.DOTALL)
_REGEX = re.compile(r"/(?:\\.|\[(?:\\.|[^\]\\])*\]|\((?:\\.|[^)\\])*\)|[^/\\])+/[im]*")
_TOKEN = re.compile(
    r"""(?P<string>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|(?P<quoted>`[^`]*`)"""
    r"|(?P<number>[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)"
    rf"|(?P<variable>\$[^{_SYMBOLS}]*)|(?P<name>[^{_SYMBOLS}]+)"
    r"|(?P<symbol>\.\.|:=|!=|<=|>=|\*\*|~>|\?\?|\?:|.)",
    re.DOTALL,
)
_WORDS = {"true": True, "false": False, "null": None}
_POWERS = {
    **dict.fromkeys(("[", "(", "@", "#"), 80),
    **{".": 75, "{": 70},
    **dict.fromkeys(("*", "/", "%"), 60),
    **dict.fromkeys(("+", "-", "&"), 50),
    **dict.fromkeys(("=", "!=", "<", "<=", ">", ">=", "in", "^", "~>", "??", "?:"), 40),
    **{"and": 30, "or": 25, "?": 20, "..": 20, ":=": 10},
}
_MAX_DEPTH = 100


class JsonataError(Exception):
    """A fault of the expression, at `offset` in its text."""

    def __init__(self, code: str, message: str, fix: str, offset: int = 0) -> None:
        super().__init__(message)
        self.code, self.message, self.fix, self.offset = code, message, fix, offset


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """`kind` is an operator, or a word such as `name`, `call` or `object`."""

    kind: str
    start: int
    end: int
    parts: tuple[Node, ...] = ()
    value: Any = None

    def walk(self) -> Iterator[Node]:
        yield self
        for part in self.parts:
            yield from part.walk()


def parse(source: str) -> Node:
    parser = _Parser(source)
    tree = parser.expression(0)
    parser.expect("")
    return tree


def _as_step(node: Node) -> Node:
    """In a path, quoted text names a field."""
    if node.kind == "filter":
        return replace(node, parts=(_as_step(node.parts[0]), *node.parts[1:]))
    return replace(node, kind="name") if node.kind == "literal" and isinstance(node.value, str) else node


def _unquoted(text: str) -> str:
    inner = re.sub(r'\\.|"', lambda found: {'"': '\\"', "\\'": "'"}.get(found[0], found[0]), text[1:-1])
    return str(json.loads(f'"{inner}"', strict=False))


class _Parser:
    def __init__(self, source: str) -> None:
        self._source = source
        self._end = self._depth = 0

    def _peek(self) -> tuple[str, str, int]:
        """Return the next token's kind, text and start."""
        space = _SPACE.match(self._source, self._end)
        start = space.end() if space else self._end
        token = _TOKEN.match(self._source, start)
        return (token.lastgroup or "", token[0], start) if token else ("", "", start)

    def _take(self, text: str) -> bool:
        _, found, start = self._peek()
        if found == text:
            self._end = start + len(text)
        return found == text

    def expect(self, text: str) -> None:
        if not self._take(text):
            raise self._unexpected()

    def _unexpected(self) -> JsonataError:
        _, text, start = self._peek()
        message = f"unexpected {text!r}" if text else "the expression ends too soon"
        return JsonataError("jsonata-syntax", message, "correct the JSONata", start)

    def _list(self, close: str, separator: str = ",", *, pairs: bool = False) -> list[Node]:
        nodes = []
        while not self._take(close):
            nodes.append(self.expression(0))
            if pairs:
                self.expect(":")
                nodes.append(self.expression(0))
            if self._peek()[1] != close:
                self.expect(separator)
        return nodes

    def _node(self, kind: str, start: int, *parts: Node, value: Any = None) -> Node:
        return Node(kind, start, self._end, parts, value)

    def expression(self, power: int) -> Node:
        outer = self._depth
        self._deepen()
        left = self._operand()
        while power < _POWERS.get(operator := self._peek()[1], 0):
            self._deepen()
            self.expect(operator)
            left = self._operation(operator, left)
        self._depth = outer
        return left

    def _deepen(self) -> None:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            message = f"the expression nests or chains more than {_MAX_DEPTH} operations"
            raise JsonataError("too-deep", message, "name its parts with :=", self._end)

    def _operand(self) -> Node:
        kind, text, start = self._peek()
        if regex := text == "/" and _REGEX.match(self._source, start):
            self._end = regex.end()
            return self._node("regex", start)
        if not kind or (kind == "symbol" and text not in ("(", "[", "{", "-", "|", "*", "**", "%", "?")):
            raise self._unexpected()
        self.expect(text)
        match kind, text:
            case "string", _:
                return self._node("literal", start, value=_unquoted(text))
            case "number", _:
                return self._node("literal", start, value=int(text) if text.isdecimal() else float(text))
            case "variable", _:
                return self._node("variable", start, value=text[1:])
            case "name", "function" | "λ" if self._take("("):
                return self._function(start)
            case "name", _ if text in _WORDS:
                return self._node("literal", start, value=_WORDS[text])
            case "name" | "quoted", _:
                return self._node("name", start, value=text.strip("`"))
            case _, "(":
                return self._node("block", start, *self._list(")", ";"))
            case _, "[":
                return self._node("array", start, *self._list("]"))
            case _, "{":
                return self._node("object", start, *self._list("}", pairs=True))
            case _, "-":
                return self._node("negate", start, self.expression(70))
            case _, "|":
                location = self.expression(0)
                self.expect("|")
                return self._node("transform", start, location, *self._list("|"))
        return self._node({"%": "parent", "?": "placeholder"}.get(text, "wildcard"), start)

    def _function(self, start: int) -> Node:
        parameters = tuple(each.value for each in self._list(")"))
        if self._take("<"):
            # A signature only adds checks.
            self._end = max(self._source.find("{", self._end), self._end)
            parameters = (*parameters, "<signature>")
        self.expect("{")
        body = self.expression(0)
        self.expect("}")
        return self._node("function", start, body, value=parameters)

    def _operation(self, operator: str, left: Node) -> Node:
        start = left.start
        match operator:
            case "(":
                return self._node("call", start, left, *self._list(")"))
            case "[":
                return self._node("filter", start, left, *self._list("]"))
            case "{":
                return self._node("group", start, left, *self._list("}", pairs=True))
            case ".":
                return self._node(".", start, _as_step(left), _as_step(self.expression(_POWERS["."])))
            case "^":
                self.expect("(")
                terms: list[Node] = []
                while not terms or self._take(","):
                    _ = self._take("<") or self._take(">")
                    terms.append(self.expression(0))
                self.expect(")")
                return self._node("sort", start, _as_step(left), *terms)
            case "?":
                choices = [self.expression(0)]
                choices += [self.expression(0)] if self._take(":") else []
                return self._node("?", start, left, *choices)
        power = 0 if operator in (":=", "??", "?:") else _POWERS[operator]
        return self._node(operator, start, left, self.expression(power))
