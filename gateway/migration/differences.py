"""Names the fields in which two values of one type differ."""

from collections.abc import Iterator
from typing import Any

from gateway.schema.types import Array, Map, Record, Type, Union, join_path
from gateway.schema.values import UNDECLARED, is_absent, is_null


def differing_fields(left: Any, right: Any, type_: Type) -> list[str]:
    """Paths hold no map key or index, so they are safe to show. The value itself is `message`."""
    return sorted({path or "message" for path in _differences(left, right, type_, "")})


def _differences(left: Any, right: Any, type_: Type, path: str) -> Iterator[str]:
    if isinstance(type_, Record):
        for name, member in type_.fields.items():
            yield from _differences(left[name], right[name], member.type, join_path(path, name))
            if is_null(left[name]) and is_absent(left, member) != is_absent(right, member):
                yield join_path(path, name)
        if left.get(UNDECLARED) != right.get(UNDECLARED):
            yield join_path(path, "*")
    elif isinstance(type_, Array) and len(left) == len(right):
        for pair in zip(left, right, strict=True):
            yield from _differences(pair[0], pair[1], type_.items, join_path(path, "[]"))
    elif isinstance(type_, Map) and left.keys() == right.keys():
        for key in left:
            yield from _differences(left[key], right[key], type_.items, join_path(path, "[]"))
    elif isinstance(type_, Union) and left is not None and right is not None:
        if type_.optional_of:
            yield from _differences(left, right, type_.optional_of, path)
        elif left.index == right.index:
            yield from _differences(left.value, right.value, type_.branches[left.index], path)
        else:
            yield path
    # As text, NaN equals itself and the two zeros differ.
    elif repr(left) != repr(right) if isinstance(left, float) else left != right:
        yield path
