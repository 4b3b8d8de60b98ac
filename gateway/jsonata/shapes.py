"""What a JSONata value can be made of. It may say too much, and never too little.

Lists are left out: JSONata flattens them, so a list has the shape of its items.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Final

from gateway.contract.places import Place
from gateway.schema.convert import branches_of
from gateway.schema.types import JSON, NULL, Array, Map, Record, Type, Union

# The key that names a record's branch, in a union where its fields could not.
BRANCH: Final = "$branch"
UNKNOWN: Final = object()
# The `constant` of a list in [ ] whose items are not all known.
SOME_LIST: Final = object()


@dataclass(frozen=True, slots=True, eq=False)
class Shape:
    # It can be the source's value at any of these places.
    places: frozenset[Place] = frozenset()
    # It can be an object that the expression built, with these fields.
    fields: Mapping[str, Shape] = field(default_factory=dict)
    # Any part of it can be computed from, or chosen by, anything at or below these places.
    influences: frozenset[Place] = frozenset()
    # It can be a scalar that the expression computed.
    computed: bool = False
    # It can have parts other than those listed.
    opaque: bool = False
    constant: Any = UNKNOWN

    def influenced(self, influences: frozenset[Place]) -> Shape:
        return (
            replace(self, influences=self.influences | influences, constant=UNKNOWN) if influences else self
        )

    def atoms(self) -> list[Place]:
        """Return the places, with unions and lists resolved into what they hold."""
        return [atom for place in self.places for atom in atoms_of(place)]

    def names(self) -> set[str]:
        records = (atom.type for atom in self.atoms() if isinstance(atom.type, Record))
        return set(self.fields).union(*(record.fields for record in records))

    @property
    def has_any_keys(self) -> bool:
        return self.opaque or any(atom.type == JSON or isinstance(atom.type, Map) for atom in self.atoms())

    def select(self, name: str) -> Shape:
        places, influences = set(), set(self.influences)
        for atom in self.atoms():
            if isinstance(atom.type, Record) and name in atom.type.fields:
                places.add(atom.field(atom.type, atom.type.fields[name]))
            elif isinstance(atom.type, Map):
                places.add(atom.items(atom.type))
                influences.add(atom.keys())
            elif atom.type == JSON:
                places.add(atom)
        selected = Shape(frozenset(places), influences=frozenset(influences), opaque=self.opaque)
        return either([selected, self.fields[name]]) if name in self.fields else selected

    def sources(self) -> Iterator[Place]:
        """Yield the places whose values are in it as they are."""
        return (place for part in self._parts() for place in part.places)

    def all_influences(self) -> frozenset[Place]:
        return frozenset(place for part in self._parts() for place in part.influences)

    def _parts(self) -> set[Shape]:
        found, pending = {self}, [self]
        while pending:
            new = set(pending.pop().fields.values()) - found
            found |= new
            pending += new
        return found


def either(shapes: Iterable[Shape]) -> Shape:
    """Return the shape of a value that can be any of these, or a list of them."""
    distinct = list(dict.fromkeys(shapes))
    if len(distinct) == 1:
        return distinct[0]
    fields: dict[str, list[Shape]] = {}
    for shape in distinct:
        for name, member in shape.fields.items():
            fields.setdefault(name, []).append(member)
    return Shape(
        places=frozenset(place for shape in distinct for place in shape.places),
        fields={name: either(members) for name, members in fields.items()},
        influences=frozenset(place for shape in distinct for place in shape.influences),
        computed=any(shape.computed for shape in distinct),
        opaque=any(shape.opaque for shape in distinct),
    )


def atoms_of(place: Place) -> Iterator[Place]:
    if isinstance(place.type, Union | Array):
        for inner in place.inner():
            yield from atoms_of(inner)
    elif place.type != NULL:
        yield place


def names_branches(type_: Type) -> bool:
    """Whether objects of this type need the BRANCH key, because several branches are objects."""
    return sum(isinstance(branch, Record | Map) for branch in branches_of(type_)) > 1
