"""Drafts the mapping from one schema to another. What is a guess, or unknown, is marked."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from gateway.check.personal import words_of
from gateway.contract.expressions import UNFINISHED
from gateway.contract.places import Place
from gateway.scaffold.draft import listed, scalar
from gateway.schema.convert import Converters, Mismatch
from gateway.schema.matching import matching_field
from gateway.schema.types import NO_DEFAULT, Array, Field, Map, Record, Type, describe, without_null


@dataclass(frozen=True, slots=True)
class _Source:
    place: Place
    expression: str

    def field(self, record: Record, member: Field) -> "_Source":
        name = member.name if member.name.isascii() and member.name.isidentifier() else f"`{member.name}`"
        return _Source(self.place.field(record, member), f"{self.expression}.{name}")


@dataclass(slots=True)
class _Unpaired:
    """The fields of a record, or of a list's element, that have no namesake."""

    sources: list[_Source] = field(default_factory=list)
    # Each with whether it has a default.
    targets: list[tuple[Place, bool]] = field(default_factory=list)


class MappingDraft:
    def __init__(self, source: Type, target: Type) -> None:
        # Each source with the target that it goes to, or is likely to.
        self.flows: list[tuple[Place, Place]] = []
        self._entries: dict[str, str] = {}
        self._unused: list[str] = []
        self._defaulted: list[str] = []
        self._open: set[tuple[Type, Type]] = set()
        self._pair(_Source(Place(source), "message"), Place(target))
        self._order = {place.path: index for index, place in enumerate(Place(target).walk())}

    def lines(self) -> Iterator[str]:
        for path in sorted(self._entries, key=self._order.__getitem__):
            yield f"{scalar(path)}: {self._entries[path]}"
        if self._unused:
            # One of them may be where an unused field was meant to go. In proto3 every field has a default.
            if self._defaulted:
                yield f"# These have no source, and take their defaults: {listed(self._defaulted)}"
            yield f"# {UNFINISHED}: these go nowhere. Map them, or drop them with the next line."
            yield f"# $drops: {listed(self._unused)}"

    def _pair(self, source: _Source, target: Place) -> None:
        old, new = without_null(source.place.type), without_null(target.type)
        if (old, new) in self._open:
            return
        self._open.add((old, new))
        if isinstance(old, Record) and isinstance(new, Record):
            unpaired = _Unpaired()
            self._by_name(source, target, unpaired)
            self._by_likeness(unpaired)
        elif isinstance(old, Array | Map) and isinstance(new, Array | Map) and type(old) is type(new):
            self._pair(_Source(source.place.items(old), "item"), target.items(new))
            if isinstance(old, Map):
                self.flows.append((source.place.keys(), target))
        else:
            self.flows.append((source.place, target))
            if target.path and not _convertible(old, new):
                self._to_convert(source, target)
        self._open.remove((old, new))

    def _to_convert(self, source: _Source, target: Place) -> None:
        old, new = describe(source.place.type), describe(target.type)
        self._entries[target.path] = f"{UNFINISHED}  # convert {source.expression} from {old} to {new}"

    def _by_name(self, source: _Source, target: Place, unpaired: _Unpaired) -> None:
        old, new = without_null(source.place.type), without_null(target.type)
        assert isinstance(old, Record) and isinstance(new, Record)
        left = dict(old.fields)
        for member in new.fields.values():
            place = target.field(new, member)
            if not (namesake := matching_field(old, member)):
                unpaired.targets += _targets_in(place, optional=member.default is not NO_DEFAULT)
                continue
            left.pop(namesake.name, None)
            inner = source.field(old, namesake)
            if isinstance(namesake.type, Record) and isinstance(member.type, Record):
                # A field may have moved into this record, or out of it.
                self._by_name(inner, place, unpaired)
            else:
                self._pair(inner, place)
        for member in left.values():
            unpaired.sources += _sources_in(source.field(old, member))

    def _by_likeness(self, unpaired: _Unpaired) -> None:
        """Pair the fields that are each other's only best match, for as long as there are any."""
        sources, targets = dict(enumerate(unpaired.sources)), dict(enumerate(unpaired.targets))
        by_word: dict[str, list[int]] = {}
        for index, source in sources.items():
            by_word.setdefault("".join(words_of(source.place.path)[-1:]), []).append(index)
        scores = {
            (s, t): score
            for t, (target, _) in targets.items()
            for s in by_word.get("".join(words_of(target.path)[-1:]), ())
            if (score := _likeness(sources[s].place.path, target.path))
        }
        while best := _mutually_best(scores):
            for s, t in best:
                source, (target, _) = sources.pop(s), targets.pop(t)
                note = "" if scores[s, t] == 1 else "  # a guess, from the names"
                self._entries[target.path] = scalar(source.expression) + note
                self._pair(source, target)
            scores = {(s, t): score for (s, t), score in scores.items() if s in sources and t in targets}
        for target, optional in targets.values():
            if optional:
                self._defaulted.append(target.path)
            else:
                self._entries[target.path] = f"{UNFINISHED}  # {describe(target.type)}, with no likely source"
        self._unused += [source.place.path for source in sources.values()]


def _targets_in(place: Place, *, optional: bool) -> list[tuple[Place, bool]]:
    if optional or not isinstance(place.type, Record):
        return [(place, optional)]
    return [
        each
        for member in place.type.fields.values()
        for each in _targets_in(place.field(place.type, member), optional=member.default is not NO_DEFAULT)
    ]


def _sources_in(source: _Source) -> list[_Source]:
    """A path through a record that may be null would make dead letters, so such a record stays whole."""
    record = source.place.type
    if not isinstance(record, Record):
        return [source]
    return [each for member in record.fields.values() for each in _sources_in(source.field(record, member))]


def _likeness(source: str, target: str) -> float:
    """1 for `customer_id` and `customer.id`, less for `order_id` and `id`, 0 for `order_id` and `user_id`."""
    old, new = (words_of(path.rpartition("[]")[2]) for path in (source, target))
    if old == new:
        return 1
    shorter, longer = sorted((set(old), set(new)), key=len)
    return len(shorter) / (len(longer) + 1) if shorter <= longer else 0


def _mutually_best(scores: dict[tuple[int, int], float]) -> list[tuple[int, int]]:
    rivals: dict[tuple[int, int], list[float]] = {}
    for pair, score in scores.items():
        for end in enumerate(pair):
            rivals.setdefault(end, []).append(score)
    sole_best = {end: max(each) for end, each in rivals.items() if each.count(max(each)) == 1}
    return [pair for pair, score in scores.items() if all(sole_best.get(e) == score for e in enumerate(pair))]


def _convertible(source: Type, target: Type) -> bool:
    try:
        Converters(narrowing=True).converter(source, target, "")
    except Mismatch:
        return False
    return True
