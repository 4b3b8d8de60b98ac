"""Where each field of a version comes from: in the version beside it, or in any that a producer sends."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise
from typing import Literal, TypeAlias

from gateway.cel import Expression
from gateway.contract.model import (
    Build,
    Compute,
    Contract,
    Copy,
    Default,
    ForEach,
    IfPresent,
    Jsonata,
    Migration,
    Step,
    Version,
)
from gateway.contract.places import MAP_KEY, Place
from gateway.contract.tags import split_path
from gateway.schema.types import Type, join_path

OriginKind: TypeAlias = Literal["copy", "expression", "default", "jsonata"]


@dataclass(frozen=True, slots=True)
class Origin:
    kind: OriginKind
    # What it reads of the source. The empty path is all of the message; `$key` and the like are not in it.
    paths: tuple[str, ...] = ()
    expression: str | None = None


@dataclass(frozen=True, slots=True)
class Derivation:
    """A leaf of one version, in terms of another's."""

    sources: frozenset[str]
    # What computes it, in order. A copy has none.
    expressions: tuple[str, ...] = ()


def path_and_above(path: str) -> list[str]:
    """`a[].b` gives the empty path, `a`, `a[]` and `a[].b`."""
    above = [*accumulate(split_path(path.removesuffix(MAP_KEY)), join_path, initial="")]
    return above if above[-1] == path else [*above, path]


class Paths:
    def __init__(self, paths: Iterable[str]) -> None:
        self._own = dict.fromkeys(paths)
        self._below = _by_path(self._own)

    def overlapping(self, path: str) -> list[str]:
        """Return those that hold this path, are it, or are inside it."""
        return [each for each in path_and_above(path)[:-1] if each in self._own] + self._below.get(path, [])


def leaf_paths(type_: Type) -> list[str]:
    return list(dict.fromkeys(leaf.path for leaf in Place(type_).leaves()))


def paths_read(expression: Expression, item: str = "") -> set[str]:
    """`item` is the path of the element that is being mapped."""
    # Going through a list reads its shape, which says less than the fields that are read below it.
    passed = {read.path[:length] for read in expression.reads for length in range(len(read.path))}
    return {_source(read.path, item) for read in expression.reads if read.whole or read.path not in passed}


class Origins:
    def __init__(self, migration: Migration) -> None:
        self._copies = migration.copies
        self._stated = dict(_origins(migration.step, "", ""))

    def of(self, leaf: str) -> Origin:
        if leaf in self._copies:
            return Origin("copy", tuple(sorted(self._copies[leaf])))
        stated = (self._stated[each] for each in reversed(path_and_above(leaf)) if each in self._stated)
        return next(stated, Origin("default"))


class Lineage:
    """Follows one contract's fields along its chain of versions."""

    def __init__(self, contract: Contract) -> None:
        self._versions = contract.versions
        self._steps: dict[tuple[Version, Version], dict[str, Derivation]] = {}

    def routes_to(self, target: Version) -> dict[int, list[Version]]:
        """Return, for each version whose records can become the target's, those that they go through."""
        earlier = [each for each in self._versions.values() if each.number <= target.number]
        routes = {each.number: earlier[index:] for index, each in enumerate(earlier)}
        route = [target]
        for later in (each for each in self._versions.values() if each.number > target.number):
            if later.downgrade is None:
                break
            route = routes[later.number] = [later, *route]
        return routes

    def along(self, route: list[Version]) -> dict[str, Derivation]:
        """Return each leaf of the last version, in terms of the first."""
        known = {path: Derivation(frozenset({path})) for path in leaf_paths(route[0].type)}
        for pair in pairwise(route):
            if pair not in self._steps:
                self._steps[pair] = _step(*pair)
            known = {path: _through(each, known) for path, each in self._steps[pair].items()}
        return known

    def ruled(self, route: list[Version]) -> Iterator[tuple[str, str]]:
        """Yield each leaf of the first version that can make a dead letter on the way, with the rule."""
        for length, version in enumerate(route, 1):
            known = self.along(route[:length])
            below = _by_path(known)
            for rule in (each for each in version.rules if each.blocks):
                for read in sorted(paths_read(rule.expression)):
                    sources = {source for leaf in below.get(read, ()) for source in known[leaf].sources}
                    yield from ((source, rule.name) for source in sorted(sources))


def _through(derivation: Derivation, known: dict[str, Derivation]) -> Derivation:
    inputs = [known.get(path) or Derivation(frozenset({path})) for path in sorted(derivation.sources)]
    earlier = (expression for each in inputs for expression in each.expressions)
    return Derivation(
        frozenset(path for each in inputs for path in each.sources),
        tuple(dict.fromkeys([*earlier, *derivation.expressions])),
    )


def _by_path(leaves: Iterable[str]) -> dict[str, list[str]]:
    """Return, for each path, those at or below it."""
    below: dict[str, list[str]] = {}
    for leaf in leaves:
        for path in path_and_above(leaf):
            below.setdefault(path, []).append(leaf)
    return below


def _step(source: Version, target: Version) -> dict[str, Derivation]:
    migration = target.upgrade if target.number > source.number else source.downgrade
    assert migration is not None
    origins, below = Origins(migration), _by_path(leaf_paths(source.type))
    program = migration.step.source if isinstance(migration.step, Jsonata) else None
    derivations = {}
    for path in leaf_paths(target.type):
        origin = origins.of(path)
        sources = frozenset(leaf for read in origin.paths for leaf in below.get(read, [read]))
        expression = program if origin.kind == "jsonata" else origin.expression
        derivations[path] = Derivation(sources, (expression,) if expression else ())
    return derivations


def _origins(step: Step, target: str, item: str) -> Iterator[tuple[str, Origin]]:
    match step:
        case Copy(path):
            yield target, Origin("copy", (_source(path, item),))
        case Compute(expression):
            yield (
                target,
                Origin("expression", tuple(sorted(paths_read(expression, item))), expression.source),
            )
        case Default():
            yield target, Origin("default")
        case Build(fields=fields):
            for name, inner in fields.items():
                yield from _origins(inner, join_path(target, name), item)
        case ForEach(Copy(path) as collection, inner):
            yield from _origins(collection, target, item)
            yield from _origins(inner, join_path(target, "[]"), join_path(_source(path, item), "[]"))
        case ForEach(Compute(expression) as collection, inner):
            yield from _origins(collection, target, item)
            # An element of a computed list can come from anything that the list's expression reads.
            gathered = paths_read(expression, item)
            for path_, origin in _origins(inner, join_path(target, "[]"), "$item"):
                named = {each for each in origin.paths if not each.startswith("$item")}
                paths = named | gathered if len(named) < len(origin.paths) else named
                yield path_, Origin(origin.kind, tuple(sorted(paths)), origin.expression)
        case IfPresent(step=inner):
            yield from _origins(inner, target, item)
        case Jsonata(feeds=feeds):
            fed: dict[str, set[str]] = {target: set()}
            for source, reached in feeds:
                fed.setdefault(reached, set()).add(source)
            yield from ((each, Origin("jsonata", tuple(sorted(fed[each])))) for each in fed)


def _source(path: tuple[str, ...], item: str) -> str:
    return reduce(join_path, path[1:], {"message": "", "item": item}.get(path[0], f"${path[0]}"))
