"""Follows data through a migration: no tagged value may lose its tag, and no field vanish unlisted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gateway.cel import Expression
from gateway.contract.diagnostics import suggest
from gateway.contract.model import EnvelopeTags
from gateway.contract.places import MAP_KEY, Place
from gateway.contract.source import Spot
from gateway.contract.tags import split_path
from gateway.schema.convert import Converters, branches_of
from gateway.schema.types import NULL, STRING, Array, Map, Record, Type, Union, without_null


class Flows:
    def __init__(self, message: Place, envelope: EnvelopeTags) -> None:
        self.message = message
        self.copies: dict[str, str] = {}
        self._envelope = {
            "key": Place(STRING, "$key", envelope.key),
            "headers": Place(STRING, "$headers", frozenset().union(*envelope.headers.values())),
        }
        self._converters = Converters(narrowing=True)
        self._used: set[str] = set()

    def copy(
        self,
        source: Place,
        target: Place,
        spot: Spot,
        *,
        verbatim: bool = True,
        within: frozenset[object] = frozenset(),
    ) -> None:
        old, new = source.type, target.type
        pairs: list[tuple[Place, Place]] = []
        if isinstance(old, Union) or isinstance(new, Union):
            for branch, index in self._converters.routes(old, new):
                if index is None:
                    # Records with this branch are dead letters, so nothing of it is lost unseen.
                    self._used.update(leaf.path for leaf in source.as_type(branch).leaves())
                else:
                    pairs.append((source.as_type(branch), target.as_type(branches_of(new)[index])))
        elif isinstance(old, Record) and isinstance(new, Record):
            visit = (old, new, source.tags, target.tags)
            if visit in within:
                self._used.update(leaf.path for leaf in source.leaves())
                return
            within |= {visit}
            fields = self._converters.fields(old, new, target.path)
            pairs = [(source.field(old, origin), target.field(new, to)) for origin, to in fields if origin]
        elif isinstance(old, Array | Map):
            pairs = list(zip(source.inner(), target.inner(), strict=True))
        elif old != NULL:
            self._flow(source, target, spot)
            if verbatim:
                self.copies[target.path] = source.path
        for inner_source, inner_target in pairs:
            self.copy(inner_source, inner_target, spot, verbatim=verbatim, within=within)

    def compute(self, expression: Expression, item: Place | None, target: Place, spot: Spot) -> None:
        """Whatever the expression reads may end up anywhere in the target."""
        # An untagged leaf stands for all: one finding for each source is enough.
        exposed = next((leaf for leaf in target.leaves() if not leaf.tags), None)
        for place in self._reads(expression, item):
            for leaf in place.leaves():
                self._flow(leaf, exposed or replace(target, tags=leaf.tags), spot)

    def records_read(self, expression: Expression, item: Place | None, result: Type) -> list[Place]:
        """Return where the records of an expression's result can come from."""
        outer = without_null(result)
        record = without_null(outer.items) if isinstance(outer, Array) else outer
        name = record.name if isinstance(record, Record) else ""
        places = []
        for read in self._reads(expression, item):
            found = [p for p in read.walk() if isinstance(p.type, Record) and p.type.name == name]
            if not found:
                self._used.update(leaf.path for leaf in read.leaves())
            places += found
        return places

    def check_drops(self, listed: Sequence[str], spot: Spot) -> None:
        for path in listed:
            places = self.message.follow(split_path(path))
            if not places:
                known = (place.path for place in self.message.walk())
                message = f"the source has no field {path!r}"
                (spot / "$drops").report("unknown-field", message, suggest(path, known, "remove it"))
            self._used.update(leaf.path for place in places for leaf in place.leaves())
        reported: list[str] = []
        for place in self.message.walk():
            paths = [leaf.path for leaf in place.leaves() if not leaf.path.endswith(MAP_KEY)]
            inside_reported = any(place.path.startswith((done + ".", done + "[")) for done in reported)
            if place.path and paths and self._used.isdisjoint(paths) and not inside_reported:
                reported.append(place.path)
                message = f"the source's {place.path} goes nowhere"
                spot.report("undeclared-drop", message, f"map it, or add '$drops: [{place.path}]'")

    def _reads(self, expression: Expression, item: Place | None) -> Iterator[Place]:
        for read in expression.reads:
            variable, steps = read.path[0], read.path[1:]
            root = {"message": self.message, "item": item}.get(variable)
            if root and read.whole:
                yield from root.follow(steps)
            elif read.whole and variable in self._envelope:
                yield self._envelope[variable]

    def _flow(self, source: Place, target: Place, spot: Spot) -> None:
        self._used.add(source.path)
        if source.tags and not target.tags:
            tags = ", ".join(sorted(source.tags))
            path = target.path.removesuffix(MAP_KEY)
            spot.report(
                "tag-lost",
                f"{source.path} is tagged {tags}, and flows into the untagged {path}",
                f"add '{path}: [{tags}]' to that version's tags",
            )
