"""A position in a type, with the tags that hold there. A tag covers everything below its field."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

from gateway.schema.convert import branches_of
from gateway.schema.types import NULL, Array, Field, Map, Record, Scalar, Type, Union, join_path

MAP_KEY = "{key}"
# Ends a mark that is true of items only: not of a map's keys, nor of a union's other branches.
VALUES_ONLY = "[]"
# Tags and mappings are checked place by place, and records that name each other multiply the places.
MAX_PLACES = 200_000
# A leaf's path and owner: the records of a union can share a path.
Leaf: TypeAlias = tuple[str, tuple[str, str]]


@dataclass(frozen=True, slots=True)
class Place:
    type: Type
    path: str = ""
    tags: frozenset[str] = frozenset()
    # Tags that start at the items of this list or map.
    item_tags: frozenset[str] = frozenset()
    # The policy that a schema says was already applied here.
    protected_by: str | None = None
    # The record and field that this place is in.
    owner: tuple[str, str] = ("", "")

    def field(self, record: Record, member: Field) -> Place:
        inherited = None if (self.protected_by or "").endswith(VALUES_ONLY) else self.protected_by
        return Place(
            member.type,
            join_path(self.path, member.name),
            self.tags | member.tags,
            member.item_tags,
            member.protected_by or inherited,
            (record.name, member.name),
        )

    def items(self, collection: Array | Map) -> Place:
        path, tags = join_path(self.path, "[]"), self.tags | self.item_tags
        mark = self.protected_by and self.protected_by.removesuffix(VALUES_ONLY)
        return Place(collection.items, path, tags, frozenset(), mark, self.owner)

    def keys(self) -> Place:
        return replace(self, type=Scalar("string"), path=self.path + MAP_KEY, item_tags=frozenset())

    def as_type(self, type_: Type) -> Place:
        return Place(type_, self.path, self.tags, self.item_tags, self.protected_by, self.owner)

    def inner(self) -> Iterator[Place]:
        """Yield the places one level down."""
        type_ = self.type
        if isinstance(type_, Union):
            yield from map(self.as_type, type_.branches)
        elif isinstance(type_, Record):
            yield from (self.field(type_, member) for member in type_.fields.values())
        elif isinstance(type_, Array | Map):
            if isinstance(type_, Map):
                yield self.keys()
            yield self.items(type_)

    def follow(self, steps: Iterable[str]) -> list[Place]:
        """Return where field names and `[]` lead, through any branch of a union."""
        places = [self]
        for step in steps:
            following = []
            for place in places:
                for branch in branches_of(place.type):
                    if isinstance(branch, Record) and step in branch.fields:
                        following.append(place.field(branch, branch.fields[step]))
                    elif isinstance(branch, Array | Map) and step == "[]":
                        following.append(place.items(branch))
            places = following
        return places

    def walk(self) -> Iterator[Place]:
        """Yield this place and all below it. A record inside itself is entered again only for new tags."""
        pending: list[tuple[Place, frozenset[object]]] = [(self, frozenset())]
        while pending:
            place, within = pending.pop()
            yield place
            if isinstance(place.type, Record):
                if (place.type, place.tags) in within:
                    continue
                within |= {(place.type, place.tags)}
            pending += [(inner, within) for inner in place.inner()][::-1]

    def leaves(self) -> Iterator[Place]:
        """Yield the places that hold data of their own."""
        return (
            p for p in self.walk() if p.type != NULL and not isinstance(p.type, Record | Array | Map | Union)
        )
