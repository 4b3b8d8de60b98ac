"""A value that a later version tags must not reach it untagged too, by a copy made anywhere on the way."""

from collections.abc import Sequence
from dataclasses import dataclass

from gateway.contract.document import MappingDocument
from gateway.contract.flows import Flows, Sensitive
from gateway.contract.migration import follow_mapping
from gateway.contract.model import EnvelopeTags, Migration, Version
from gateway.contract.places import Leaf, Place
from gateway.contract.source import Spot


@dataclass(frozen=True, slots=True, kw_only=True)
class Link:
    """A sound migration between two neighbours."""

    source: Version
    target: Version
    document: MappingDocument
    spot: Spot
    migration: Migration


def shared_envelope(*versions: Version) -> EnvelopeTags:
    """Keys and headers are the same in every version, so the tags of any hold."""
    tags = [each.envelope_tags for each in versions]
    return EnvelopeTags(
        key=next((each.key for each in tags if each.key), frozenset()),
        headers={name: names for each in reversed(tags) for name, names in each.headers.items()},
    )


def check_chains(links: Sequence[Link]) -> None:
    """`links` go one way, in the order in which a record passes them."""
    route: list[Link] = []
    for link in links:
        route = [*route, link] if route and route[-1].target.number == link.source.number else [link]
        _check_route(route)


def _check_route(route: Sequence[Link]) -> None:
    last = route[-1].target
    wanted = {(leaf.path, leaf.owner): Sensitive(leaf.tags, leaf.path) for leaf in Place(last.type).leaves()}
    wanted = {leaf: each for leaf, each in wanted.items() if each.tags}
    # Backwards, the untagged leaves that end up tagged. Then forwards, all else that those reach.
    origins: list[dict[Leaf, Sensitive]] = []
    for link in reversed(route):
        carried = link.migration.carried
        wanted = {source: each for leaf, each in wanted.items() for source in sorted(carried.get(leaf, ()))}
        origins.append(wanted)
    reached: dict[Leaf, Sensitive] = {}
    for link, own in zip(route, reversed(origins), strict=True):
        envelope = shared_envelope(link.source, link.target, last)
        if not (sensitive := reached | own) and envelope == shared_envelope(link.source, link.target):
            continue
        flows = Flows(Place(link.source.type), envelope, sensitive, reports=link is route[-1])
        follow_mapping(link.document, link.spot, flows, link.target.type)
        reached = flows.reached
