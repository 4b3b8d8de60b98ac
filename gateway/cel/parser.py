"""Parses an expression into a syntax tree."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final, Literal, TypeAlias

from gateway.cel.errors import CelError, Problem
from gateway.cel.lexer import Token, syntax_error, tokenize
from gateway.cel.runtime.values import INT_MAX, INT_MIN, UINT_MAX, UInt

MAX_LENGTH: Final = 20_000
MAX_DEPTH: Final = 64

_PRECEDENCE: Final = {
    "||": 1,
    "&&": 2,
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">=", "in"), 3),
    **dict.fromkeys("+-", 4),
    **dict.fromkeys("*/%", 5),
}
_RESERVED: Final = frozenset(
    {"as", "break", "const", "continue", "else", "for", "function", "if", "import"}
    | {"let", "loop", "package", "namespace", "return", "var", "void", "while"}
)
_FOREIGN_FIXES: Final = {
    "and": "write && for 'and'",
    "or": "write || for 'or'",
    "not": "write !(a in b) for 'not in'",
    "is": "compare with == or !=",
    "if": "write condition ? a : b",
    "{": "CEL here cannot build a message; write a map such as {'id': 1}",
}

NodeKind: TypeAlias = Literal[
    "literal", "name", "select", "index", "call", "method", "logic", "choice", "list", "map", "entry"
]


@dataclass(frozen=True, slots=True)
class Node:
    """An operator is a `call` named by its symbol. A method's receiver is its first child."""

    kind: NodeKind
    offset: int
    name: str
    children: tuple[Node, ...]
    value: Any
    optional: bool  # Written with `?`: a.?b, a[?b], [?a], {?a: b}
    depth: int


def too_deep(offset: int) -> CelError:
    message = "the expression is nested too deeply"
    return CelError(Problem(offset, "cel-too-deep", message, "split it into several smaller ones"))


def _node(kind: NodeKind, token: Token, *children: Node, value: Any = None, optional: bool = False) -> Node:
    depth = max((child.depth for child in children), default=0) + (kind != "entry")
    if depth > MAX_DEPTH:
        raise too_deep(token.offset)
    return Node(kind, token.offset, token.text, children, value, optional, depth)


def parse(source: str) -> Node:
    if len(source) > MAX_LENGTH:
        message = f"the expression is longer than {MAX_LENGTH} characters"
        raise CelError(Problem(0, "cel-too-long", message, "split it into several smaller ones"))
    parser = _Parser(source)
    tree = parser.expression()
    parser.expect("end", "an operator or the end of the expression")
    return tree


class _Parser:
    def __init__(self, source: str) -> None:
        self._tokens = list(tokenize(source))[::-1]
        self._nesting = 0

    @property
    def _next(self) -> Token:
        return self._tokens[-1]

    def _accept(self, *kinds: str) -> Token | None:
        return self._tokens.pop() if self._next.kind in kinds else None

    def expect(self, kind: str, wanted: str = "") -> Token:
        if token := self._accept(kind):
            return token
        raise self._unexpected(wanted or repr(kind))

    def _unexpected(self, wanted: str) -> CelError:
        token = self._next
        found = "the end of the expression" if token.kind == "end" else repr(token.text)
        fix = _FOREIGN_FIXES.get(token.text, f"put {wanted} here")
        return syntax_error(token.offset, f"expected {wanted}, found {found}", fix)

    def expression(self) -> Node:
        self._nesting += 1
        if self._nesting > MAX_DEPTH:
            raise too_deep(self._next.offset)
        node = self._binary()
        if question := self._accept("?"):
            then = self._binary()
            self.expect(":")
            node = _node("choice", question, node, then, self.expression())
        self._nesting -= 1
        return node

    def _binary(self) -> Node:
        # Explicit stacks keep Python's own to a few frames for each level of nesting.
        operands = [self._unary()]
        operators: list[Token] = []
        while True:
            precedence = _PRECEDENCE.get(self._next.kind, 0)
            while operators and _PRECEDENCE[operators[-1].kind] >= precedence:
                right = operands.pop()
                operands.append(_combine(operators.pop(), operands.pop(), right))
            if not precedence:
                return operands[0]
            operators.append(self._tokens.pop())
            operands.append(self._unary())

    def _unary(self) -> Node:
        signs = []
        while sign := self._accept("!", "-"):
            signs.append(sign)
        if signs and signs[-1].kind == "-" and type(self._next.value) in (int, float):
            # The sign is part of the literal, or the lowest int could not be written.
            number = self._tokens.pop()
            self._tokens.append(Token("literal", signs.pop().offset, f"-{number.text}", -number.value))
        node = self._members(self._primary())
        for sign in reversed(signs):
            node = _node("call", sign, node)
        return node

    def _members(self, node: Node) -> Node:
        while opening := self._accept(".", "["):
            optional = self._accept("?") is not None
            if opening.kind == "[":
                node = _node("index", opening, node, self.expression(), optional=optional)
                self.expect("]")
                continue
            name = self._accept("quoted") or self.expect("name", "a field name")
            if name.kind == "name" and not optional and self._accept("("):
                node = _node("method", name, node, *self._sequence(self.expression, ")"))
            else:
                node = _node("select", name, node, optional=optional)
        return node

    def _primary(self) -> Node:
        if token := self._accept("literal"):
            highest = {int: INT_MAX, UInt: UINT_MAX}.get(type(token.value))
            if highest and not INT_MIN <= token.value <= highest:
                raise syntax_error(token.offset, "the integer does not fit in 64 bits", "use decimal('...')")
            return _node("literal", token, value=token.value)
        if self._accept("("):
            node = self.expression()
            self.expect(")")
            return node
        if token := self._accept("["):
            return _node("list", token, *self._sequence(self._item, "]"))
        if token := self._accept("{"):
            return _node("map", token, *self._sequence(self._entry, "}"))
        root = self._accept(".")
        if self._next.text in _RESERVED:
            raise self._unexpected("a value")
        token = self.expect("name", "a value")
        if self._accept("("):
            return _node("call", token, *self._sequence(self.expression, ")"))
        return _node("name", Token("name", root.offset, f".{token.text}") if root else token)

    def _item(self) -> Node:
        start = self._next
        optional = self._accept("?") is not None
        return _node("entry", start, self.expression(), optional=optional)

    def _entry(self) -> Node:
        start = self._next
        optional = self._accept("?") is not None
        key = self.expression()
        self.expect(":")
        return _node("entry", start, key, self.expression(), optional=optional)

    def _sequence(self, element: Callable[[], Node], closing: str) -> list[Node]:
        elements = []
        while not self._accept(closing):
            elements.append(element())
            if not self._accept(","):
                self.expect(closing, f"',' or {closing!r}")
                break
            if closing == ")" and self._next.kind == ")":
                raise self._unexpected("an argument")
        return elements


def _combine(operator: Token, left: Node, right: Node) -> Node:
    if operator.kind not in ("&&", "||"):
        return _node("call", operator, left, right)
    continues = left.kind == "logic" and left.name == operator.kind
    return _node("logic", operator, *(left.children if continues else (left,)), right)
