"""Regular expressions with RE2's meaning, in linear time.

RE2 decides what is valid and can run any pattern, but its binding costs microseconds a call. Rust's
engine, reached through pydantic-core, is far quicker to call and reads the same text differently.
So a pattern goes there only if it can be respelt in pieces that mean the same to both: code points,
ranges of them, groups, alternation, repetition, the ends of the text and the ASCII word boundary.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Final

from gateway.cel.errors import fail

Matcher = Callable[[str], bool]

_PERL_CLASSES: Final = {"d": "0-9", "w": "0-9A-Za-z_", "s": r"\t\n\f\r\x20"}
_CONTROLS: Final = dict(zip("afnrtv", "\a\f\n\r\t\v", strict=True))
_ESCAPE: Final = r"\\(?:[afnrtv!-/:-@\[-`{-~]|x[0-9A-Fa-f]{2})"
_MEMBER: Final = rf"(?:{_ESCAPE}|[^\\\[\]-])"
_CLASS_ITEM: Final = re.compile(rf"\\(?P<perl>[dwsDWS])|(?P<low>{_MEMBER})(?:-(?P<high>{_MEMBER}))?")
_COUNT: Final = r"(?:0|[1-9][0-9]{0,3})"
_TOKEN: Final = re.compile(
    rf"(?P<same>[|)*+?]|\{{{_COUNT}(?:,{_COUNT}?)?\}})"
    r"|(?P<fixed>\(\?:|\((?!\?)|[.^$]|\\[Azb])"
    r"|\\(?P<perl>[dwsDWS])"
    rf"|\[(?P<negated>\^?+)(?P<lead>-?+)(?P<items>(?:\\[dwsDWS]|{_MEMBER}(?:-{_MEMBER})?)*+)(?P<trail>-?)\]"
    rf"|(?P<literal>{_ESCAPE}|[^\\\[({{])"
)
_RESPELT: Final = {
    "(": "(?:",
    "(?:": "(?:",
    ".": r"[^\n]",
    "^": r"\A",
    "$": r"\z",
    r"\A": r"\A",
    r"\z": r"\z",
    r"\b": r"(?-u:\b)",
}


def _code_point(spelling: str) -> str:
    if spelling.startswith(r"\x"):
        return rf"\x{{{spelling[2:]}}}"
    character = _CONTROLS.get(spelling[1], spelling[1]) if len(spelling) == 2 else spelling
    return rf"\x{{{ord(character):x}}}"


def _perl_class(letter: str) -> str:
    return f"[{'^' if letter.isupper() else ''}{_PERL_CLASSES[letter.lower()]}]"


def _class_item(item: re.Match[str]) -> str:
    if item["perl"]:
        return _perl_class(item["perl"])
    return "-".join(_code_point(end) for end in (item["low"], item["high"]) if end)


def _respell_token(token: re.Match[str]) -> str | None:
    if token["same"]:
        return token["same"]
    if token["fixed"]:
        return _RESPELT[token["fixed"]]
    if token["perl"]:
        return _perl_class(token["perl"])
    if token["literal"]:
        return _code_point(token["literal"])
    # In `[]a]` the bracket is a member, and in `[--a]` the dash starts a range.
    if not token["items"]:
        return None
    dash = r"\x2d" if token["lead"] or token["trail"] else ""
    return f"[{token['negated']}{dash}{_CLASS_ITEM.sub(_class_item, token['items'])}]"


def respell(pattern: str) -> str | None:
    """Spell a valid RE2 pattern for Rust's engine, or return None if it uses anything else."""
    pieces, position = [], 0
    while position < len(pattern):
        token = _TOKEN.match(pattern, position)
        if token is None or (piece := _respell_token(token)) is None:
            return None
        pieces.append(piece)
        position = token.end()
    return "".join(pieces)


def compile_re2(pattern: str) -> Matcher | str:
    """Return a matcher, or RE2's objection, which quotes the pattern."""
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    try:
        search = re2.compile(pattern.encode(errors="surrogatepass"), options).search
    except re2.error as error:
        reason = error.args[0]
        return reason.decode(errors="replace") if isinstance(reason, bytes) else str(reason)

    def matches(text: str) -> bool:
        try:
            return search(text.encode()) is not None
        except UnicodeEncodeError:  # A lone surrogate matches nothing, as in the other engine.
            return False

    return matches


def compile_rust(pattern: str) -> Matcher | None:
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    if (respelt := respell(pattern)) is None:
        return None
    try:
        schema = core_schema.str_schema(pattern=respelt, regex_engine="rust-regex", strict=True)
        return SchemaValidator(schema).isinstance_python
    except SchemaError:  # Its limits on size and nesting are not RE2's.
        return None


@lru_cache(maxsize=1024)
def compile_constant(pattern: str) -> Matcher | str:
    general = compile_re2(pattern)
    return general if isinstance(general, str) else compile_rust(pattern) or general


def matches(text: str, pattern: str) -> bool:
    matcher = compile_re2(pattern)
    return fail("the regular expression is not valid") if isinstance(matcher, str) else matcher(text)
