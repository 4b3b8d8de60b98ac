"""The last step of a migration: stop writing a version that nobody needs."""

from collections.abc import Iterator

from gateway.cluster import Cluster
from gateway.contract.diagnostics import Diagnostic
from gateway.contract.model import Contract, Version
from gateway.migration.dead_letters import Queue
from gateway.migration.readiness import former_source, not_caught_up
from gateway.migration.refusal import listed, refuse_if
from gateway.migration.stale import stale_keys
from gateway.migration.yaml_edit import edited
from gateway.pipeline.keys import Keys
from gateway.stream.groups import dependent_groups
from gateway.stream.ledger import Selection

_MAX_NAMED = 10


def retire(
    cluster: Cluster, contract: Contract, version: Version, keys: Keys | None, *, dry_run: bool
) -> None:
    """Raises Refused. Otherwise it sets the version's state in the contract's file."""
    refuse_if(_blockers(cluster, contract, version, keys))
    text = edited(version.spot, "state", "retired")
    if not dry_run:
        contract.spot.file.path.write_bytes(text)


def _blockers(
    cluster: Cluster, contract: Contract, version: Version, keys: Keys | None
) -> Iterator[Diagnostic]:
    spot = version.spot / "state"
    if version.topic == contract.source:
        message = f"{version.topic} is the source, which producers write"
        yield spot.diagnostic("version-is-source", message, "run `gateway migrate promote` first")
        return
    remaining = [
        each
        for each in contract.versions.values()
        if each is not version and each.state in ("live", "deprecated")
    ]
    if not remaining:
        message = f"no other version of {contract.name} is live"
        yield spot.diagnostic("last-version", message, "add its successor, and let it catch up")
        return
    successor = next((each for each in remaining if each.number > version.number), remaining[-1])
    for output in contract.outputs:
        for reading in dependent_groups(cluster, contract, output.topic) if output.version is version else ():
            use = "is running on" if reading.assigned or reading.rebalancing else "has unread records on"
            fix = f"stop it, and move it with `gateway migrate cutover --to {successor.number}`"
            yield spot.diagnostic("version-in-use", f"group {reading.group!r} {use} {output.topic}", fix)
    flows = [(contract.source, output.topic) for output in contract.outputs if output.version is successor]
    if former_source(cluster, contract) == version.topic:
        # Retiring it also ends the flow that carries its late producers' records.
        flows.append((version.topic, contract.source))
    for source, topic in flows:
        yield from not_caught_up(cluster, contract, source, topic) or _stale(cluster, contract, topic, keys)


def _stale(cluster: Cluster, contract: Contract, topic: str, keys: Keys | None) -> Iterator[Diagnostic]:
    if stale := stale_keys(cluster, contract, topic, keys):
        message = f"{topic} has {len(stale):,} stale keys: the latest record of each is a dead letter"
        named = listed(stale[:_MAX_NAMED])
        fix = "correct the contract and run `gateway dlq redrive`, or have the producers send them again"
        yield contract.spot.diagnostic("stale-keys", f"{message} ({named})", fix)


def open_letters_from(cluster: Cluster, contract: Contract, source: str) -> int:
    found = Queue(cluster, contract).find(Selection())
    return sum(each.letter.topic == source and bool(each.open_outputs) for each in found)


def what_remains(contract: Contract, retired: Version) -> str:
    """Say whether the gateway is still needed once this version is retired."""
    written = [output.topic for output in contract.written_outputs if output.version is not retired]
    if written:
        return f"The gateway is still needed: it writes {listed(written)} from {contract.source}."
    return (
        f"Nothing is left to write: once every producer writes {contract.source}, {contract.name} no longer "
        "needs the gateway, and it can be removed. Keep the registry while its schema IDs are in use."
    )
