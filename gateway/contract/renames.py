"""Where an earlier revision's field went in an edited schema. Checking and running must agree on it."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from gateway.contract.model import Contract, Version
from gateway.contract.places import MAP_KEY, Place
from gateway.contract.tags import split_path
from gateway.schema.convert import branches_of
from gateway.schema.types import JSON, Map, Record, Type, join_path


def field_numbers(root: Type) -> dict[str, tuple[int, ...]]:
    """Return, for each path in a Protobuf type, the numbers that lead to it, which no new name changes."""
    numbers: dict[str, tuple[int, ...]] = {"": ()}
    for place in Place(root).walk():
        if (above := numbers.get(place.path)) is None:
            continue
        if not isinstance(place.type, Record):
            numbers |= {inner.path: above for inner in place.inner()}
            continue
        for member in place.type.fields.values():
            if member.number is not None:
                numbers[join_path(place.path, member.name)] = (*above, member.number)
    return {path: each for path, each in numbers.items() if each}


class Renames:
    def __init__(self, version: Version) -> None:
        self._version = version
        places = list(Place(version.type).walk())
        self._present = {place.path for place in places}
        self._aliased = {
            join_path(place.path, alias): join_path(place.path, member.name)
            for place in places
            if isinstance(place.type, Record)
            for member in place.type.fields.values()
            for alias in member.aliases
            if alias not in place.type.fields
        }
        # A field comes before its items, which have the same numbers.
        self._numbered = {each: path for path, each in reversed(field_numbers(version.type).items())}

    def follow(self, path: str, numbers: Sequence[int]) -> str | None:
        """Return the path that carries this one's data now, if any does. `numbers` are those that it had."""
        # A key or a header is still forwarded when nothing names it.
        if path == "$key" or path.startswith("$headers."):
            return path
        after, depth = "", 0
        for step in split_path(path.replace(MAP_KEY, "")):
            after = self._aliased.get(join_path(after, step), join_path(after, step))
            if step != "[]" and (depth := depth + 1) <= len(numbers):
                after = self._numbered.get(tuple(numbers[:depth]), after)
        after += MAP_KEY * path.endswith(MAP_KEY)
        return after if after in self._present else None

    def passes_undeclared(self, path: str, contract: Contract) -> bool:
        """Taking a property out of a JSON schema does not stop producers from sending it."""
        if self._version.schema.format != "JSON" or self.follow(path, ()):
            return False
        places, steps = [Place(self._version.type)], list(split_path(path.replace(MAP_KEY, "")))
        while steps and (below := [each for place in places for each in place.follow(steps[:1])]):
            places, steps = below, steps[1:]
        guarded = any(fnmatchcase(step, pattern) for step in steps for pattern in contract.tagged_names)
        keeps = contract.undeclared == "keep" and not guarded
        # With no step left, a map became an object, whose names are its keys.
        return any(
            (keeps and each.open)
            if isinstance(each, Record)
            else (each == JSON or isinstance(each, Map)) and not (place.tags or place.item_tags)
            for place in places
            for each in branches_of(place.type)
        )
