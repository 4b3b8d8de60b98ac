"""Builds CEL from other people's names and expressions, in which their text stays text."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from gateway import cel
from gateway.cel.lexer import tokenize
from gateway.cel.parser import Node, parse

_MACROS = (
    *("all", "exists", "exists_one", "existsOne", "filter", "map", "optMap", "optFlatMap"),
    *("transformList", "transformMap", "transformMapEntry", "bind"),
)
_ONE_VARIABLE = ("filter", "map", "bind")


class Untranslatable(Exception):
    """The text says why."""


def literal(value: object) -> str:
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    if not isinstance(value, str | int | float):
        raise Untranslatable(f"CEL has no literal for a {type(value).__name__}")
    # Python's escapes are CEL's too.
    return repr(value)


def grouped(source: str) -> str:
    """Return an expression that can be an operand of `||`, `&&` or `?`."""
    return f"({source})" if parse(source).kind in ("logic", "choice") else source


@dataclass(frozen=True, slots=True)
class Reach:
    """How a rule gets to a value: its expression, and the null tests and loops on the way."""

    value: str = "message"
    path: str = ""
    # What stands before and after a condition on the value.
    wrappers: tuple[tuple[str, str], ...] = ()

    def field(self, name: str) -> "Reach":
        if not re.fullmatch(r"(?!(?:in|true|false|null)$)[A-Za-z_][A-Za-z0-9_]*", name):
            if "`" in name or not name.isprintable() or not name:
                raise Untranslatable(f"CEL cannot name the field {name!r}")
            selector = f"`{name}`"
        else:
            selector = name
        return replace(self, value=f"{self.value}.{selector}", path=f"{self.path}.{name}".removeprefix("."))

    def unless_null(self) -> "Reach":
        return replace(self, wrappers=(*self.wrappers, (f"{self.value} == null || ", "")))

    def each(self, *, of_map: bool = False) -> "Reach":
        # Names that an imported expression is unlikely to bind; `substitute` refuses one that does.
        item = f"_{len(self.wrappers)}"
        start = f"{self.value}.all({item}k, {item}, " if of_map else f"{self.value}.all({item}, "
        return Reach(item, f"{self.path}[]", (*self.wrappers, (start, ")")))

    def rule(self, condition: str) -> str:
        if self.wrappers and not self.wrappers[-1][1]:
            condition = grouped(condition)
        for before, after in reversed(self.wrappers):
            condition = before + condition + after
        return condition


def free_variables(source: str) -> set[str]:
    return {node.name for node in _free(parse(source), frozenset())}


def substitute(source: str, values: Mapping[str, str]) -> str:
    """Return the expression on one line, with no comments, and with its variables replaced.

    Raises CelError unless it is one whole expression, so that it cannot close a bracket around it.
    """
    offsets = {node.offset for node in _free(parse(source), frozenset()) if node.name in values}
    text, end = "", 0
    for token in tokenize(source):
        if token.kind == "name" and values and re.fullmatch(r"_\d+k?", token.text):
            raise Untranslatable(f"the name {token.text} is taken")
        written = f"`{token.text}`" if token.kind == "quoted" else token.text
        text += " " * (token.offset > end) + (values[token.text] if token.offset in offsets else written)
        end = token.offset + len(written)
    return text.strip()


def decided(source: str) -> bool | None:
    """Return a condition's value if it is the same for every record. An error is a failure."""
    try:
        return cel.compile_expression(cel.check(source, {}, typed=False, condition=True))({}) is True
    except cel.EvaluationError:
        # An unknown variable is an error too, unless `&&`, `||` or `?` makes it irrelevant.
        return None if free_variables(source) else False


def _free(node: Node, bound: frozenset[str]) -> Iterator[Node]:
    if node.kind == "name" and node.name not in bound:
        yield node
    children = node.children
    if node.kind == "method" and node.name in _MACROS and len(children) > 2:
        count = 1 if node.name in _ONE_VARIABLE or len(children) == 3 else 2
        outside = [children[0], *children[2:3] * (node.name == "bind")]
        for child in outside:
            yield from _free(child, bound)
        bound |= {each.name for each in children[1 : 1 + count]}
        children = children[len(outside) + count :]
    for child in children:
        yield from _free(child, bound)
