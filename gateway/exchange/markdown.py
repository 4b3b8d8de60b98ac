"""Markdown in which a user's text stays text: no markup, link, mention or line break."""

import re
from collections.abc import Iterable, Sequence

_SPECIAL = re.compile(r"[\\`*_\[\]<>&|~$!#]|^[-+=]|(?<=\d)[.)](?= )|:(?=//)|(?<=www)\.")


def one_line(text: str) -> str:
    spaced = re.sub(r"\s*[\r\n]\s*", " ", text).strip()
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in spaced)


def prose(text: str) -> str:
    # No backslash stops GitHub from making a mention of an @.
    return _SPECIAL.sub(r"\\\g<0>", one_line(text)).replace("@", "@&#8203;")


def code(text: str) -> str:
    line = one_line(text)
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    padding = " " * ("`" in line)
    return f"{fence}{padding}{line}{padding}{fence}" if line else ""


def codes(texts: Iterable[str]) -> str:
    return ", ".join(map(code, texts))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """Cells are Markdown already. With no row there is no table."""
    body = [_row(row) for row in rows]
    return [_row(header), "|" + "---|" * len(header), *body, ""] if body else []


def _row(cells: Sequence[str]) -> str:
    # A bar ends a cell even inside a code span.
    return "| " + " | ".join(re.sub(r"\\?\|", r"\\|", cell) for cell in cells) + " |"
