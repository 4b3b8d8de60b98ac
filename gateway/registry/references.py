"""Following the references between schemas."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from gateway.registry.documents import MAX_REFERENCES
from gateway.registry.interface import RegistryUnavailable

Key = TypeVar("Key", bound=Hashable)
T = TypeVar("T")


def limited(fetch: Callable[[Key], T], schema_id: object) -> Callable[[Key], T]:
    """Another registry could lead from reference to reference for ever."""
    budget = iter(range(MAX_REFERENCES))

    def counted(key: Key) -> T:
        if next(budget, None) is None:
            raise RegistryUnavailable(f"schema {schema_id} has over {MAX_REFERENCES:,} references")
        return fetch(key)

    return counted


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
