"""Carries a topic's changes through the contract that reads it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gateway.contract.lineage import Lineage, Paths, leaf_paths
from gateway.contract.model import Contract, Output, Version
from gateway.impact.model import Change
from gateway.schema.compatibility import CONTRACT_POLICY, compare

# These leave every record and value as it was.
_QUIET = ("added", "renamed", "default", "started", "deprecated")


def can_read(contract: Contract, written: Output | None, changes: Sequence[Change]) -> bool:
    """Whether some version takes the records. `changes` say what is new in them."""
    versions = [each for version in contract.versions.values() for each in version.by_event]

    def reads(version: Version, sent: Version) -> bool:
        added = [each.field for each in changes if each.kind == "added" and each.event == sent.event]
        if contract.undeclared == "reject" and not all(
            map(Paths(leaf_paths(version.type)).overlapping, added)
        ):
            return False
        return not compare(
            new=sent.schema, old=version.schema, level="FORWARD", revision=0, policy=CONTRACT_POLICY
        )

    return written is not None and all(
        any(reads(version, sent) for version in versions) for sent in written.version.by_event
    )


def passed_on(contract: Contract, changes: Sequence[Change]) -> dict[str, list[Change]]:
    """Return what changes to the contract's source do to each of its topics."""
    felt = [each for each in changes if each.kind not in _QUIET]
    found: dict[str, dict[Change, None]] = {}
    for event in contract.by_event if felt else ():
        lineage = Lineage(event)
        for output in event.readable_outputs:
            for change in _through(contract.source, lineage, output, felt):
                found.setdefault(output.topic, {})[replace(change, event=event.event)] = None
    return {topic: list(each) for topic, each in found.items()}


def _through(source: str, lineage: Lineage, output: Output, changes: Sequence[Change]) -> Iterator[Change]:
    for change in changes:
        if change.kind == "stopped":
            yield Change(kind="stopped", detail=f"gets no more records from {source}")
        elif not change.field:
            yield Change(kind="upstream", detail=f"other records can arrive from {source}")
        elif change.field.startswith("$"):
            yield Change(kind="upstream", field=change.field, detail=f"changes in {source}")
    fields = Paths(each.field for each in changes if each.field)
    for route in lineage.routes_to(output.version).values():
        for path, derivation in lineage.along(route).items():
            for field in (each for read in sorted(derivation.sources) for each in fields.overlapping(read)):
                yield Change(kind="upstream", field=path, detail=f"comes from {field} in {source}")
        for read, rule in lineage.ruled(route):
            for field in fields.overlapping(read):
                yield Change(kind="upstream", detail=f"rule {rule} reads {field} in {source}")
