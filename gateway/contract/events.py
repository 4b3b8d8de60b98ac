"""Several event types on one topic. Each is loaded as a contract of its own, and then they are joined."""

from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from itertools import combinations
from typing import TypeVar

from gateway.contract.document import ContractDocument, EventDocument, ShortDocument, VersionDocument
from gateway.contract.model import Contract
from gateway.contract.source import Spot
from gateway.contract.tags import tags_in_use
from gateway.schema.identifiers import record_name

V = TypeVar("V", bound=VersionDocument)


def version_spot(document: ContractDocument | ShortDocument, top: Spot, number: int) -> Spot:
    return top if isinstance(document, ShortDocument) else top / "versions" / number


def event_names(document: ContractDocument | ShortDocument, top: Spot) -> list[str] | None:
    """Return the names, which are [""] for a contract of one event type, or None after a fault."""
    before = len(top.file.diagnostics)
    names = list(dict.fromkeys(name for stated in document.versions.values() for name in stated.events))
    for number, stated in document.versions.items():
        spot = version_spot(document, top, number)
        if missing := [name for name in names if name not in stated.events]:
            message = f"version {number} has no event type {missing[0]!r}, so its topic would miss those"
            (spot / "events").report("missing-event", message, "list every event type in every version")
        elif names:
            _check_placement(stated, spot)
        elif not stated.schema_file:
            (spot / "schema").report("missing-key", "'schema' is required", "add 'schema:'")
    return (names or [""]) if len(top.file.diagnostics) == before else None


def _check_placement(stated: VersionDocument, spot: Spot) -> None:
    fix = "move it under each event type that it is meant for"
    for name in (stated.model_fields_set & EventDocument.model_fields.keys()) - {"tags"}:
        key = EventDocument.model_fields[name].alias or name
        (spot / key).report("unknown-key", f"{key!r} cannot stand beside 'events'", fix)
    for path in (path for path in stated.tags if not path.startswith("$")):
        (spot / "tags" / path).report("unknown-key", "only $key and $headers are tagged beside 'events'", fix)
    for name, event in stated.events.items():
        for path in (path for path in event.tags if path.startswith("$")):
            message = "keys and headers are tagged for the whole topic: a tombstone has no event type"
            (spot / "events" / name / "tags" / path).report("unknown-key", message, "move it beside 'events'")
    if stated.subjects == "topic":
        message = "one subject cannot hold several event types"
        (spot / "subjects").report("invalid-value", message, "use topic-record or record")


def event_document(document: ContractDocument | ShortDocument, name: str) -> ContractDocument | ShortDocument:
    """Return the document as it would be with only this event type."""
    if not name:
        return document
    if isinstance(document, ShortDocument):
        return _overlaid(document, name)
    versions = {number: _overlaid(stated, name) for number, stated in document.versions.items()}
    return document.model_copy(update={"versions": versions})


def _overlaid(stated: V, name: str) -> V:
    event = stated.events[name]
    shared = {"tags": stated.tags | event.tags, "subjects": stated.subjects or "topic-record", "events": {}}
    return stated.model_copy(update=dict(event) | shared)


def joined(contracts: Mapping[str, Contract], document: ContractDocument | ShortDocument) -> Contract:
    first, *_ = every = list(contracts.values())
    if "" in contracts:
        return first
    versions = {
        number: replace(
            version,
            event="",
            events={name: each.versions[number] for name, each in contracts.items()},
            spot=version_spot(document, first.spot, number),
        )
        for number, version in first.versions.items()
    }
    return replace(
        first,
        versions=versions,
        topics=tuple(replace(each, version=versions[each.version.number]) for each in first.topics),
        protects=any(each.protects for each in every),
        undeclared="keep" if any(each.undeclared == "keep" for each in every) else first.undeclared,
        tagged_names=frozenset().union(*(each.tagged_names for each in every)),
        digest=sha256(repr([(name, each.digest) for name, each in contracts.items()]).encode()).hexdigest(),
    )


def names_of(event: Contract) -> set[str]:
    """Return the record names by which a writer's schema says that it is of this event type."""
    return {name for version in event.versions.values() if (name := record_name(version.schema))}


def check_events(contract: Contract) -> None:
    events = contract.by_event if contract.event_names else ()
    shared = {name for a, b in combinations(events, 2) for name in names_of(a) & names_of(b)}
    for event in events:
        versions = list(event.versions.values())
        named = contract.source_framing != "none" and names_of(event) - shared
        if not named and not any(version.when for version in versions):
            message = f"nothing in a record says that it is of the event type {versions[0].event!r}"
            fix = "add a 'when:' expression, such as message.type == 'placed'"
            versions[0].spot.report("indistinct-events", message, fix)
    for output in contract.topics if events else ():
        used = {
            tag
            for each in output.by_event
            for tag in tags_in_use(each.version.type, each.version.envelope_tags)
        }
        for tag in output.policies.keys() - contract.policies.keys() - used:
            spot = output.version.spot / "also" / output.topic / "protect" / tag
            spot.report("unknown-name", f"no field is tagged {tag!r}", "correct the tag, or remove it")
