"""A contract's fields: their tags, and where each comes from in the version before."""

from itertools import islice

from gateway.contract.document import Policy
from gateway.contract.lineage import OriginKind, Origins
from gateway.contract.model import Contract, Version
from gateway.contract.places import Place
from gateway.schema.types import describe
from gateway.web.model import Model

MAX_FIELDS = 2000


class Origin(Model):
    kind: OriginKind
    paths: list[str]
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
    every = ((each, leaf) for each in version.by_event for leaf in Place(each.type).leaves())
    leaves = list(islice(every, MAX_FIELDS + 1))
    origins = {each: Origins(each.upgrade) for each in version.by_event if each.upgrade}
    outputs = [output for output in contract.outputs if output.version is version]

    def field(path: str, type_: str, tags: frozenset[str], origin: Origin | None) -> FieldDescription:
        policies = {output.topic: output.policy(tags) for output in outputs if tags}
        return FieldDescription(path=path, type=type_, tags=sorted(tags), policies=policies, origin=origin)

    def origin_of(event: Version, path: str) -> Origin | None:
        if event not in origins:
            return None
        found = origins[event].of(path)
        return Origin(kind=found.kind, paths=list(filter(None, found.paths)), expression=found.expression)

    fields = [
        field(f"{v.event}/{p.path}" if v.event else p.path, describe(p.type), p.tags, origin_of(v, p.path))
        for v, p in leaves[:MAX_FIELDS]
    ]
    fields += [field(path, "bytes", tags, None) for path, tags in envelope.items() if tags]
    return VersionDescription(
        number=version.number, topic=version.topic, fields=fields, truncated=len(leaves) > MAX_FIELDS
    )
