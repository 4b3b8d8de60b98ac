"""A contract's fields: their tags, and where each comes from in the version before."""

from collections.abc import Iterator
from functools import reduce
from itertools import accumulate, islice
from typing import Literal

from gateway.contract.document import Policy
from gateway.contract.model import (
    Build,
    Compute,
    Contract,
    Copy,
    Default,
    ForEach,
    IfPresent,
    Jsonata,
    Step,
    Version,
)
from gateway.contract.places import MAP_KEY, Place
from gateway.contract.tags import split_path
from gateway.schema.types import describe, join_path
from gateway.web.model import Model

MAX_FIELDS = 2000


class Origin(Model):
    kind: Literal["copy", "expression", "default", "jsonata"]
    paths: list[str] = []
    """What it reads of the version before."""
    expression: str | None = None


class FieldDescription(Model):
    path: str
    type: str
    tags: list[str]
    policies: dict[str, Policy]
    """For a tagged field, what happens to it in each of the version's outputs."""
    origin: Origin | None


class VersionDescription(Model):
    number: int
    topic: str
    fields: list[FieldDescription]
    truncated: bool
    """Whether it has more fields than are listed."""


class Description(Model):
    name: str
    versions: list[VersionDescription]


def describe_contract(contract: Contract) -> Description:
    return Description(
        name=contract.name, versions=[_version(contract, v) for v in contract.versions.values()]
    )


def _version(contract: Contract, version: Version) -> VersionDescription:
    envelope = {"$key": version.envelope_tags.key}
    envelope |= {f"$headers.{name}": tags for name, tags in version.envelope_tags.headers.items()}
    leaves = list(islice(Place(version.type).leaves(), MAX_FIELDS + 1))
    origins = dict(_origins(version.upgrade.step, "", "")) if version.upgrade else {}
    outputs = [output for output in contract.outputs if output.version is version]

    def field(path: str, type_: str, tags: frozenset[str], origin: Origin | None) -> FieldDescription:
        policies = {output.topic: output.policy(tags) for output in outputs if tags}
        return FieldDescription(path=path, type=type_, tags=sorted(tags), policies=policies, origin=origin)

    def origin_of(path: str) -> Origin | None:
        if version.upgrade and path in version.upgrade.copies:
            return Origin(kind="copy", paths=sorted(version.upgrade.copies[path]))
        above = [*accumulate(split_path(path.removesuffix(MAP_KEY)), join_path, initial="")]
        return next((origins[each] for each in reversed(above) if each in origins), None)

    fields = [field(p.path, describe(p.type), p.tags, origin_of(p.path)) for p in leaves[:MAX_FIELDS]]
    fields += [field(path, "bytes", tags, None) for path, tags in envelope.items() if tags]
    return VersionDescription(
        number=version.number, topic=version.topic, fields=fields, truncated=len(leaves) > MAX_FIELDS
    )


def _origins(step: Step, target: str, item: str) -> Iterator[tuple[str, Origin]]:
    """`item` is the source path of the element that is being mapped."""
    match step:
        case Copy(path):
            yield target, Origin(kind="copy", paths=[_source(path, item)])
        case Compute(expression):
            paths = sorted({_source(read.path, item) for read in expression.reads} - {""})
            yield target, Origin(kind="expression", paths=paths, expression=expression.source)
        case Default():
            yield target, Origin(kind="default")
        case Build(fields=fields):
            for name, inner in fields.items():
                yield from _origins(inner, join_path(target, name), item)
        case ForEach(collection, inner):
            yield from _origins(collection, target, item)
            listed = _source(collection.path, item) if isinstance(collection, Copy) else "item"
            yield from _origins(inner, join_path(target, "[]"), join_path(listed, "[]"))
        case IfPresent(step=inner):
            yield from _origins(inner, target, item)
        case Jsonata(feeds=feeds):
            fed: dict[str, set[str]] = {target: set()}
            for source, path in feeds:
                fed.setdefault(path, set()).add(source)
            yield from ((path, Origin(kind="jsonata", paths=sorted(fed[path]))) for path in fed)


def _source(path: tuple[str, ...], item: str) -> str:
    return reduce(join_path, path[1:], {"message": "", "item": item}.get(path[0], f"${path[0]}"))
