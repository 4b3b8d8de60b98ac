"""JSON text to values and back, with every digit kept. What has no one meaning is refused."""

import re
from typing import Any

from jiter import from_json, to_json

from gateway.schema.logical import MAX_DECIMAL_DIGITS
from gateway.schema.values import ValueFault

MAX_NESTING = 200  # jiter's own limit.
_BOM = b"\xef\xbb\xbf"
# A number's outline is 0s, or 0s, an e and 0s, and then a comma.
# The first look is quick and errs toward yes: it takes in strings, and counts signs and points as digits.
_OUTLINE = bytes.maketrans(b"123456789+-.E]} \t\r\n", b"000000000000e,,,,,,")
_LONG_DIGITS = b"0" * (MAX_DECIMAL_DIGITS + 1)
_has_long_exponent = re.compile(rb"e0000+(?![^,])").search
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_POSITION = re.compile(r" at line (\d+) column (\d+)\Z")
_CAUSES = {
    "Detected duplicate key": ("duplicate-key", "an object has the same key twice"),
    "recursion limit": ("too-deep", f"the JSON is nested over {MAX_NESTING} deep"),
    "trailing characters": ("trailing-bytes", "more follows the JSON value"),
    "EOF while": ("truncated", "the JSON ends early"),
    "invalid unicode": ("bad-utf8", "a string is not valid UTF-8"),
    "lone leading surrogate": ("bad-utf8", "a string has a lone surrogate"),
    "unexpected end of hex escape": ("bad-utf8", "a string has a lone surrogate"),
}


class BadJson(ValueFault):
    def __init__(self, rule: str, message: str, line: int = 1, column: int = 1) -> None:
        super().__init__(rule, message)
        self.line = line
        self.column = column


def load(content: bytes) -> Any:
    """Numbers with a fraction or an exponent are Decimals. Raises BadJson."""
    # Checked before parsing, because arithmetic on such numbers can take minutes.
    suspect = _is_huge(content.translate(_OUTLINE))
    if suspect and _is_huge(without_strings(content).translate(_OUTLINE, b"+-.")):
        limits = f"over {MAX_DECIMAL_DIGITS:,} digits, or over 3 in its exponent"
        raise BadJson("out-of-range", f"a number has {limits}")
    try:
        return parse(content.removeprefix(_BOM))
    except ValueError as error:
        # jiter's text quotes a duplicate key.
        said = str(error)
    causes = (cause for start, cause in _CAUSES.items() if said.startswith(start))
    rule, message = next(causes, ("bad-json", "the text is not valid JSON"))
    position = _POSITION.search(said)
    raise BadJson(rule, message, *(max(int(n), 1) for n in (position.groups() if position else ())))


def parse(content: bytes) -> Any:
    """For text that is known to have no huge number. Raises ValueError, which may quote it."""
    # Only keys are cached: values would keep personal data in memory.
    return from_json(
        content, allow_inf_nan=False, cache_mode="keys", catch_duplicate_keys=True, float_mode="decimal"
    )


def without_strings(content: bytes) -> bytes:
    return _STRING.sub(b"", content)


def _is_huge(outline: bytes) -> bool:
    too_long = len(outline) > MAX_DECIMAL_DIGITS and _LONG_DIGITS in outline
    return too_long or _has_long_exponent(outline) is not None


def dump(document: Any) -> bytes:
    try:
        return to_json(document, allow_inf_nan=False)
    except RecursionError:
        cause = _CAUSES["recursion limit"]
    except (TypeError, ValueError):
        cause = "wrong-type", "the value has no spelling in JSON"
    raise ValueFault(*cause)
