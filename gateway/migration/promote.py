"""Makes a derived topic the source of an adopted contract, so that producers can move to it."""

from collections.abc import Iterator
from contextlib import closing

from gateway.cluster import Cluster
from gateway.contract.diagnostics import Diagnostic
from gateway.contract.model import Contract, Version
from gateway.migration.readiness import derived_from, not_caught_up, promotions
from gateway.migration.refusal import listed, refuse_if
from gateway.migration.yaml_edit import edited
from gateway.stream.ledger import Promotion
from gateway.stream.reader import Reader
from gateway.stream.state import StateTopic


def promote(cluster: Cluster, contract: Contract, version: Version, *, dry_run: bool) -> Promotion:
    """Raises Refused. Otherwise it records the handover, and then sets `source` in the contract's file."""
    old, new = contract.source, version.topic
    refuse_if(contract_blockers(contract, version))
    source, topic = cluster.topic(old), cluster.topic(new)
    if source and topic and source.partitions != topic.partitions:
        message = f"{old} has {source.partitions} partitions and {new} has {topic.partitions}"
        refuse_if([version.spot.diagnostic("partition-count", message, "make them equal")])
    refuse_if(not_caught_up(cluster, contract, old, new))
    assert topic is not None
    text = edited(contract.spot, "source", new)
    recorded = promotions(cluster, contract)[-1:]
    if recorded and (recorded[0].old_source, recorded[0].new_source) == (old, new):
        promotion = recorded[0]
    else:
        promotion = Promotion(
            old_source=old, new_source=new, starts=_starts(cluster, old, new, topic.partitions)
        )
        if not dry_run:
            StateTopic(cluster, contract.name).submit(promotion)
    if not dry_run:
        contract.spot.file.path.write_bytes(text)
    return promotion


def contract_blockers(contract: Contract, version: Version) -> Iterator[Diagnostic]:
    """Yield what, in the contract alone, keeps this version's topic from becoming the source."""
    spot = version.spot
    adopted = contract.adopted
    if adopted is None:
        message = f"the source, {contract.source}, is no version's topic, so there is no flow to reverse"
        fix = "producers can send any version to the source; finish with `gateway migrate retire`"
        yield (contract.spot / "source").diagnostic("not-adopted", message, fix)
        return
    for each in (adopted, version):
        if each.state not in ("live", "deprecated"):
            message = f"version {each.number} is {each.state}, and both topics must be written"
            yield (each.spot / "state").diagnostic("not-live", message, "set 'state: live', and deploy")
        if each.partition_by == "key":
            message = f"version {each.number} is partitioned by key, and both directions must keep partitions"
            fix = "give the topics equal partition counts, and remove 'partition_by'"
            yield (each.spot / "partition_by").diagnostic("partition-count", message, fix)
    for each in contract.versions.values():
        if adopted.number < each.number <= version.number and not all(e.downgrade for e in each.by_event):
            message = f"version {each.number} has no downgrade, so {adopted.topic} could not be derived"
            yield each.spot.diagnostic("no-downgrade", message, "add 'downgrade:'")
    if contract.protects:
        message = (
            f"the contract protects values, and a source cannot be protected: producers write {version.topic}"
        )
        fix = "keep the present source, or set every policy to 'keep'"
        yield (contract.spot / "protect").diagnostic("protected", message, fix)
    if others := [output.topic for output in contract.written_outputs if output.topic != version.topic]:
        message = f"the contract also writes {listed(others)}, whose cursors are offsets of {contract.source}"
        yield spot.diagnostic("other-outputs", message, "retire or remove them first")


def _starts(cluster: Cluster, old: str, new: str, partitions: int) -> dict[int, int]:
    """Return each partition's first record that a producer wrote, or its end. Some may have moved early."""
    first = cluster.first_offsets(new, range(partitions))
    starts = cluster.end_offsets(new, range(partitions), stable=True)
    with closing(Reader(cluster, new)) as reader:
        for partition, end in starts.items():
            runs = reader.scan({partition: (first[partition], end)})
            own = (record.offset() for run in runs for record in run.records if not derived_from(record, old))
            starts[partition] = next(own, end)
    return starts
