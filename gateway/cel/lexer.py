"""Splits an expression into tokens."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Final

from gateway.cel.errors import CelError, Problem
from gateway.cel.runtime.values import UInt

_TOKEN: Final = re.compile(
    r"""(?P<space>[ \t\r\n\f]+|//[^\n]*)
    |(?P<prefix>[bB]?[rR]?|[rR][bB])(?P<quote>'{3}|"{3}|'|")
    |(?P<double>[0-9]*\.[0-9]+(?:[eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+)
    |(?P<integer>0[xX][0-9a-fA-F]+|[0-9]+)(?P<unsigned>[uU]?)
    |(?P<name>[A-Za-z_][A-Za-z0-9_]*)
    |`(?P<quoted>[^`\n]+)`
    |(?P<symbol>&&|\|\||[=!<>]=|[-+*/%!<>?:.,()\[\]{}])""",
    re.VERBOSE,
)
_ESCAPE: Final = re.compile(
    r"""\\(?:(?P<named>[abfnrtv\\?"'`])|(?P<octal>[0-3][0-7]{2})|[xX](?P<hex>[0-9a-fA-F]{2})"""
    r"|(?P<unicode>u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}))"
)
_NAMED_ESCAPES: Final = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_WORDS: Final = {"true": True, "false": False, "null": None}
_STRAY_FIXES: Final = {
    "=": "compare with ==",
    "&": "write && for 'and'",
    "|": "write || for 'or'",
    **dict.fromkeys("\u2018\u2019\u201c\u201d", "use straight quotes"),
}


@dataclass(frozen=True, slots=True)
class Token:
    kind: str  # literal, name, quoted, end, or the symbol itself
    offset: int
    text: str
    value: Any = None


def syntax_error(offset: int, message: str, fix: str) -> CelError:
    return CelError(Problem(offset, "cel-syntax", message, fix))


def tokenize(source: str) -> Iterator[Token]:
    position = 0
    while position < len(source):
        match = _TOKEN.match(source, position)
        if match is None:
            stray = source[position]
            fix = _STRAY_FIXES.get(stray, "remove it; a field with an unusual name goes in `backticks`")
            raise syntax_error(position, f"unexpected character {stray!r}", fix)
        start, position = match.span()
        if match["quote"]:
            value, position = _read_quoted(source, match)
            yield Token("literal", start, source[start:position], value)
        elif not match["space"]:
            yield _simple_token(match)
    yield Token("end", len(source), "")


def _simple_token(match: re.Match[str]) -> Token:
    offset, text = match.start(), match[0]
    if match["double"]:
        if math.isinf(float(text)):
            raise syntax_error(offset, "the number is too large for a double", "use decimal('...')")
        return Token("literal", offset, text, float(text))
    if digits := match["integer"]:
        if len(digits) > 64:
            raise syntax_error(offset, "the integer does not fit in 64 bits", "use decimal('...')")
        number = int(digits, 16 if digits[:2] in ("0x", "0X") else 10)
        return Token("literal", offset, text, UInt(number) if match["unsigned"] else number)
    if text in _WORDS:
        return Token("literal", offset, text, _WORDS[text])
    if match["quoted"]:
        return Token("quoted", offset, match["quoted"])
    return Token("name" if match["name"] and text != "in" else text, offset, text)


def _read_quoted(source: str, opening: re.Match[str]) -> tuple[str | bytes, int]:
    quote, prefix = opening["quote"], opening["prefix"].lower()
    is_bytes = "b" in prefix
    data = bytearray()
    position = opening.end()
    while not source.startswith(quote, position):
        character = source[position : position + 1]
        if not character or (len(quote) == 1 and character in "\r\n"):
            raise syntax_error(opening.start(), "the string is not closed", f"end it with {quote}")
        if character == "\\" and "r" not in prefix:
            escape = _ESCAPE.match(source, position)
            if escape is None or (is_bytes and escape["unicode"]):
                fix = r"double the backslash, or use a raw string such as r'\d+'"
                raise syntax_error(position, f"{source[position : position + 2]} is not an escape", fix)
            data += _unescape(escape, is_bytes)
            position = escape.end()
        else:
            data += _utf8(ord(character), position)
            position += 1
    return bytes(data) if is_bytes else data.decode(), position + len(quote)


def _unescape(escape: re.Match[str], is_bytes: bool) -> bytes:
    if named := escape["named"]:
        return _NAMED_ESCAPES.get(named, named).encode()
    code = int(escape["octal"], 8) if escape["octal"] else int(escape[0][2:], 16)
    return bytes([code]) if is_bytes else _utf8(code, escape.start())


def _utf8(code: int, offset: int) -> bytes:
    if code > 0x10FFFF or 0xD800 <= code <= 0xDFFF:
        raise syntax_error(offset, f"U+{code:X} is not a character", r"write one escape such as \U0001F600")
    return chr(code).encode()
