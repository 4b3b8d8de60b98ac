"""String conversions, the string extension and base64."""

import base64
from string import ascii_lowercase, ascii_uppercase
from typing import Any, Final

from gateway.cel.errors import fail, failing_as

# `replace` and `join` multiply the sizes of their arguments, so a small record could ask for terabytes.
MAX_BUILT_LENGTH: Final = 2**26

_TO_LOWER: Final = str.maketrans(ascii_uppercase, ascii_lowercase)
_TO_UPPER: Final = str.maketrans(ascii_lowercase, ascii_uppercase)
_QUOTED: Final = {ord(raw): f"\\{name}" for raw, name in zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True)}
# Unicode's White_Space. Python's own list adds four control characters.
_SPACES: Final = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_BOOLS: Final = {
    **dict.fromkeys(("1", "t", "T", "true", "TRUE", "True"), True),
    **dict.fromkeys(("0", "f", "F", "false", "FALSE", "False"), False),
}

encode: Final = failing_as("the string is not valid Unicode", UnicodeError)(str.encode)
decode: Final = failing_as("the bytes are not valid UTF-8", UnicodeError)(bytes.decode)


def parse_bool(text: str) -> bool:
    return _BOOLS[text] if text in _BOOLS else fail("the string is not a bool")


def lower_ascii(text: str) -> str:
    return text.translate(_TO_LOWER)


def upper_ascii(text: str) -> str:
    return text.translate(_TO_UPPER)


def trim(text: str) -> str:
    return text.strip(_SPACES)


def quote(text: str) -> str:
    return f'"{text.translate(_QUOTED)}"'


def _position(text: str, index: int) -> int:
    return index if 0 <= index <= len(text) else fail("the string index is out of range")


def char_at(text: str, index: int) -> str:
    return text[_position(text, index) : index + 1]


def index_of(text: str, sought: str, start: int) -> int:
    return text.find(sought, _position(text, start))


def last_index_of(text: str, sought: str, start: int | None = None) -> int:
    end = len(text) if start is None else _position(text, start) + len(sought)
    # `rfind` is quadratic at worst, and `find` is not.
    head = text[:end]
    found = head[::-1].find(sought[::-1])
    return found if found < 0 else len(head) - found - len(sought)


def substring(text: str, start: int, end: int | None = None) -> str:
    end = len(text) if end is None else _position(text, end)
    return text[start:end] if _position(text, start) <= end else fail("the substring ends before it starts")


def _check_length(length: int) -> None:
    if length > MAX_BUILT_LENGTH:
        fail(f"the result would be longer than {MAX_BUILT_LENGTH} characters")


def replace(text: str, old: str, new: str, limit: int = -1) -> str:
    count = text.count(old) if limit < 0 else min(limit, text.count(old))
    _check_length(len(text) + count * (len(new) - len(old)))
    return text.replace(old, new, count)


def split(text: str, separator: str, limit: int = -1) -> list[str]:
    if limit == 0:
        return []
    cuts = limit - 1 if 0 < limit <= len(text) else -1
    if separator:
        return text.split(separator, cuts)
    return list(text) if cuts < 0 else [*text[:cuts], text[cuts:]]


@failing_as("only a list of strings can be joined", TypeError)
def join(items: list[Any], separator: str = "") -> str:
    _check_length(len(items) * len(separator))
    return separator.join(items)


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


@failing_as("the string is not base64", ValueError)
def from_base64(text: str) -> bytes:
    return base64.b64decode(text if "=" in text else text + "=" * (-len(text) % 4), validate=True)
