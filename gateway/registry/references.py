"""Following the references between schemas."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)


def flatten_references(
    references: Iterable[tuple[str, Key]], fetch: Callable[[Key], tuple[str, Iterable[tuple[str, Key]]]]
) -> dict[str, str]:
    """Return every text that the named references lead to, each once, dependencies first.

    `fetch` gives a schema's text and its own references. Where one name leads to two schemas, both are
    kept, so that the parser reports the clash and does not read data with the wrong one.
    """
    texts: dict[str, str] = {}
    seen: set[Key] = set()
    stack = [("", "", iter(references))]
    while stack:
        name, text, unvisited = stack[-1]
        if step := next(unvisited, None):
            inner_name, key = step
            if key not in seen:
                seen.add(key)
                inner_text, inner_references = fetch(key)
                stack.append((inner_name, inner_text, iter(inner_references)))
            continue
        stack.pop()
        if stack:
            texts[name if texts.get(name, text) == text else f"{name} ({len(texts)})"] = text
    return texts
