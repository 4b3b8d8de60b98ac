"""Equality, lists, maps and optionals, where static types do not settle what to do."""

from collections.abc import Iterable
from typing import Any, Final

from gateway.cel.errors import fail, failing_as
from gateway.cel.runtime.numbers import NUMBER_CLASSES, aligned
from gateway.cel.runtime.values import ABSENT, BoolKey, OptionalValue, UInt, present
from gateway.schema.values import only_fields

NO_KEY: Final = "the map has no such key"
NO_INDEX: Final = "the list index is out of range"
NO_VALUE: Final = "the optional has no value"


def _equal(left: Any, right: Any) -> bool:
    class_ = type(left)
    if class_ is not type(right):
        if class_ not in NUMBER_CLASSES or type(right) not in NUMBER_CLASSES:
            return False
        left, right = aligned(left, right)
    elif class_ is list:
        return len(left) == len(right) and all(map(_equal, left, right))
    elif class_ is dict:
        left, right = only_fields(left), only_fields(right)
        return left.keys() == right.keys() and all(_equal(left[key], right[key]) for key in left)
    elif class_ is OptionalValue:
        return left.present == right.present and _equal(left.value, right.value)
    return bool(left == right)


equal: Final = failing_as("the values are nested too deeply to compare", RecursionError)(_equal)


def _stored_key(key: object) -> object:
    if type(key) is bool:
        return BoolKey(key)
    if type(key) not in (str, int, UInt):
        fail("a map key must be a string, int, uint or bool")
    return key


def _sought_key(key: Any) -> object:
    return key if type(key) in NUMBER_CLASSES else _stored_key(key)


def plain_key(key: object) -> object:
    return key.value if isinstance(key, BoolKey) else key


def add_entries(target: dict[object, object], entries: Iterable[tuple[object, object]]) -> None:
    for key, value in entries:
        stored = _stored_key(key)
        if stored in target:
            fail("a map key is repeated")
        target[stored] = value


def build_map(*entries: tuple[object, OptionalValue]) -> dict[object, object]:
    built: dict[object, object] = {}
    add_entries(built, ((key, entry.value) for key, entry in entries if entry.present))
    return built


def contains(item: object, container: object) -> bool:
    if type(container) is dict:
        return _sought_key(item) in container
    if type(container) is not list:
        fail("'in' needs a list or a map")
    return any(equal(item, member) for member in container)


def find(container: Any, key: Any) -> OptionalValue:
    """Evaluate `container[?key]`."""
    if type(container) is OptionalValue:
        return find(container.value, key) if container.present else ABSENT
    if type(container) is dict:
        key = _sought_key(key)
        return present(container[key]) if key in container else ABSENT
    if type(container) is not list:
        fail("only a list, map or record has members")
    if type(key) not in (int, UInt) and not (type(key) is float and key.is_integer()):
        fail("a list index must be a whole number")
    return present(container[int(key)]) if 0 <= key < len(container) else ABSENT


def index(container: object, key: object) -> object:
    found = find(container, key)
    if type(container) is OptionalValue:
        return found
    return found.value if found.present else fail(NO_INDEX if type(container) is list else NO_KEY)


def map_size(container: dict[object, object]) -> int:
    return len(only_fields(container))


def members(container: object) -> Iterable[object]:
    """Return what a macro with one variable ranges over."""
    if type(container) is dict:
        return map(plain_key, only_fields(container))
    return container if type(container) is list else fail("a macro needs a list or a map")


def pairs(container: object) -> Iterable[tuple[object, object]]:
    """Return what a macro with two variables ranges over."""
    if type(container) is dict:
        return zip(members(container), only_fields(container).values(), strict=True)
    return enumerate(members(container))


def unwrap_all(optionals: list[object]) -> list[object]:
    values = []
    for optional in optionals:
        if type(optional) is not OptionalValue:
            fail("the list has an item that is not an optional")
        if optional.present:
            values.append(optional.value)
    return values
