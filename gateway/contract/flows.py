"""Follows data through a migration: no tagged value may lose its tag, and no field vanish unlisted."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, product
from typing import NamedTuple

from gateway.cel import Expression
from gateway.cel.demand import WHOLE, Read, under
from gateway.cel.reads import find_reads
from gateway.contract.diagnostics import suggest
from gateway.contract.model import EnvelopeTags
from gateway.contract.places import MAP_KEY, Leaf, Place
from gateway.contract.source import Spot
from gateway.contract.tags import split_path
from gateway.schema.convert import Converters, branches_of
from gateway.schema.cycles import Cycles
from gateway.schema.types import (
    JSON,
    NULL,
    STRING,
    Array,
    Map,
    Record,
    Type,
    Union,
    join_path,
    reachable,
    without_null,
)


class Sensitive(NamedTuple):
    """The tags that a value has or will get, and the path at which it has them."""

    tags: frozenset[str]
    path: str


def _path_and_parents(path: str) -> list[str]:
    return list(accumulate(split_path(path), join_path))


def _reached(place: Place, steps: Sequence[str]) -> Iterator[Place]:
    """Like `follow`, but a map can serve as a record and a record as a map, and then all of it counts."""
    if not steps:
        yield place
        return
    for branch in map(place.as_type, branches_of(place.type)):
        if branch.type == JSON or isinstance(branch.type, Record if steps[0] == "[]" else Map):
            yield branch
        for below in branch.follow(steps[:1]):
            yield from _reached(below, steps[1:])


class Flows:
    def __init__(
        self,
        message: Place,
        envelope: EnvelopeTags,
        sensitive: Mapping[Leaf, Sensitive] | None = None,
        *,
        reports: bool = True,
    ) -> None:
        """`sensitive` has the source's untagged leaves that hold a value which a version further on tags."""
        self.message = message
        self.carried: dict[Leaf, set[Leaf]] = {}
        # The target's untagged leaves that a tagged or sensitive value flows into.
        self.reached: dict[Leaf, Sensitive] = {}
        self._sensitive = sensitive or {}
        self._reports = reports
        self._copied: dict[str, set[str]] = {}
        self._overwritten: set[str] = set()
        self._envelope = {
            "key": Place(STRING, "$key", envelope.key),
            "headers": Place(STRING, "$headers", frozenset().union(*envelope.headers.values())),
        }
        self._converters = Converters(narrowing=True)
        self._used: set[str] = set()

    @property
    def copies(self) -> dict[str, frozenset[str]]:
        return {to: frozenset(paths) for to, paths in self._copied.items() if to not in self._overwritten}

    def has_tags(self, places: Iterable[Place]) -> bool:
        return any(self._tagged(leaf).tags for place in places for leaf in place.leaves())

    def derive(self, sources: Iterable[Place], target: Place, *, is_part: bool = False) -> None:
        """What is computed from one field alone, as by trimming it, is given away by that field.

        A part of a computed list, map or record can be a copy of any field that was read.
        """
        leaves = {leaf for place in sources for leaf in place.leaves()}
        for leaf in target.leaves():
            for source in leaves if is_part or leaf.path != target.path or len(leaves) == 1 else ():
                self._carry(source, leaf)

    def use(self, places: Iterable[Place]) -> None:
        self._used.update(leaf.path for place in places for leaf in place.leaves())

    def overwrite(self, target: Place) -> None:
        """Note that the target can hold something other than a copy, which no mark speaks for."""
        self._overwritten.update(leaf.path for leaf in target.leaves())

    def move(self, source: Place, target: Place, spot: Spot, *, verbatim: bool) -> None:
        """One leaf's value becomes another's."""
        self._flow(source, target, spot)
        self._carry(source, target)
        if verbatim:
            self._copied.setdefault(target.path, set()).add(source.path)
        else:
            self.overwrite(target)

    def mix(self, sources: Iterable[Place], target: Place, spot: Spot) -> None:
        """Whatever is in the sources may end up anywhere in the target."""
        leaves = [leaf for place in sources for leaf in place.leaves()]
        self.use(leaves)
        exposed = [leaf for leaf in target.leaves() if not leaf.tags]
        tagged = [leaf for leaf in leaves if self._tagged(leaf).tags]
        # An untagged leaf stands for all: one finding for each source is enough.
        for source, leaf in product(tagged, exposed[:1]) if self._reports else product(tagged[:1], exposed):
            self._flow(source, leaf, spot)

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
        if (without_null(old) == JSON) != (without_null(new) == JSON):
            # Untyped JSON has no parts that tags could follow.
            self.mix([source], target, spot)
            self.overwrite(target)
        elif isinstance(old, Union) or isinstance(new, Union):
            for branch, index in self._converters.routes(old, new):
                if index is None:
                    # Records with this branch are dead letters, so nothing of it is lost unseen.
                    self.use([source.as_type(branch)])
                else:
                    pairs.append((source.as_type(branch), target.as_type(branches_of(new)[index])))
        elif isinstance(old, Record) and isinstance(new, Record):
            visit = (old, new, source.tags, target.tags)
            if visit in within:
                self.use([source])
                return
            within |= {visit}
            fields = self._converters.fields(old, new, target.path)
            pairs = [(source.field(old, origin), target.field(new, to)) for origin, to in fields if origin]
        elif isinstance(old, Array | Map):
            pairs = list(zip(source.inner(), target.inner(), strict=True))
        elif old != NULL:
            self.move(source, target, spot, verbatim=verbatim)
        for inner_source, inner_target in pairs:
            self.copy(inner_source, inner_target, spot, verbatim=verbatim, within=within)

    def compute(self, expression: Expression, item: Place | None, target: Place, spot: Spot) -> None:
        """Each part of the target gets whatever it takes to compute that part."""
        sources = list(self._reads(expression.reads, item))
        self.use(sources)
        has_tags, cycles = self.has_tags(sources), Cycles()
        if any(isinstance(each, Record) and cycles.holds_itself(each) for each in reachable(target.type)):
            self.derive(sources, target)
            self.mix(sources, target, spot)
            return
        reported: set[Place] = set()
        for leaf in target.leaves():
            steps = split_path(leaf.path.removeprefix(target.path).removesuffix(MAP_KEY))
            reads = find_reads(expression.term, under(WHOLE, *steps)) if steps else expression.reads
            found = set(self._reads(reads, item))
            self.derive(found, leaf, is_part=leaf.path != target.path)
            if has_tags and not leaf.tags:
                self.mix(found - reported, leaf, spot)
                reported |= found if self._reports else set()

    def records_read(
        self, expression: Expression, item: Place | None, result: Type, target: Place, spot: Spot
    ) -> list[Place]:
        """Return where the records of an expression's result can come from. Its other reads choose them."""
        outer = without_null(result)
        record = without_null(outer.items) if isinstance(outer, Array) else outer
        name = record.name if isinstance(record, Record) else ""
        places = []
        for read in self._reads(expression.reads, item):
            found = [p for p in read.walk() if isinstance(p.type, Record) and p.type.name == name]
            if not found:
                self.mix([read], target, spot)
            places += found
        return places

    def check_drops(self, listed: Sequence[str], spot: Spot) -> None:
        for path in listed:
            places = self.message.follow(split_path(path))
            if not places:
                known = (place.path for place in self.message.walk())
                message = f"the source has no field {path!r}"
                (spot / "$drops").report("unknown-field", message, suggest(path, known, "remove it"))
            self.use(places)
        # Each leaf tells the paths above it, so that no place has to search what is below it.
        holding, kept = set[str](), set[str]()
        for leaf in self.message.leaves():
            if not leaf.path.endswith(MAP_KEY):
                holding.update(above := _path_and_parents(leaf.path))
                kept.update(above if leaf.path in self._used else ())
        for path in sorted(dropped := holding - kept):
            if dropped.isdisjoint(_path_and_parents(path)[:-1]):
                message = f"the source's {path} goes nowhere"
                spot.report("undeclared-drop", message, f"map it, or add '$drops: [{path}]'")

    def _reads(self, reads: Iterable[Read], item: Place | None) -> Iterator[Place]:
        for read in reads:
            variable, steps = read.path[0], read.path[1:]
            root = {"message": self.message, "item": item}.get(variable)
            if root and read.whole:
                yield from _reached(root, steps)
            elif read.whole and variable in self._envelope:
                yield self._envelope[variable]

    def _tagged(self, leaf: Place) -> Sensitive:
        """A value that the target protects in one field would be given away by another."""
        return self._sensitive.get((leaf.path, leaf.owner)) or Sensitive(leaf.tags, leaf.path)

    def _carry(self, source: Place, target: Place) -> None:
        if not source.tags:
            self.carried.setdefault((target.path, target.owner), set()).add((source.path, source.owner))

    def _flow(self, source: Place, target: Place, spot: Spot) -> None:
        self._used.add(source.path)
        if not (tagged := self._tagged(source)).tags or target.tags:
            return
        self.reached[target.path, target.owner] = tagged
        if self._reports:
            tags = ", ".join(sorted(tagged.tags))
            where = "" if source.tags else f" in the target, as {tagged.path}"
            path = target.path.removesuffix(MAP_KEY)
            spot.report(
                "tag-lost",
                f"{source.path} is tagged {tags}{where}, and flows into the untagged {path}",
                f"add '{path}: [{tags}]' to that version's tags",
            )
