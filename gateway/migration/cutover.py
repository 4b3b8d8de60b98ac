"""Moves a reader from one topic of a contract to another, at the same source record."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from confluent_kafka import TopicPartition

from gateway.cluster import Cluster
from gateway.contract.diagnostics import Diagnostic
from gateway.contract.model import Contract
from gateway.contract.tags import tags_in_use
from gateway.migration.cutover_positions import Translation, Translator
from gateway.migration.readiness import Ledgers, not_caught_up, promotions, stored_ledgers
from gateway.migration.refusal import Refused, UnknownName, listed, refuse_if, spot_of, version_numbered
from gateway.stream.groups import MOVED_TO, GroupRunning, Reading, readings, set_offsets
from gateway.stream.membership import group_of


@dataclass(frozen=True, slots=True, kw_only=True)
class Move:
    old_topic: str
    new_topic: str
    translation: Translation


def readable_topics(contract: Contract) -> list[str]:
    return list(dict.fromkeys([contract.source, *(output.topic for output in contract.topics)]))


def topic_named(contract: Contract, name: str | None) -> str:
    """`name` is a topic or a version's number. With none, it is the newest version that is live."""
    if name is None:
        live = [version for version in contract.versions.values() if version.state == "live"]
        return (live or list(contract.versions.values()))[-1].topic
    if name in readable_topics(contract):
        return name
    if name.isdecimal() and len(name) < 10:
        return version_numbered(contract, int(name)).topic
    raise UnknownName(f"{contract.name} has no topic {name!r}: it has {listed(readable_topics(contract))}")


def reading_to_move(
    cluster: Cluster, contract: Contract, group: str, *, old: str | None, new: str
) -> Reading | None:
    """Return the offsets that the group leaves, or None if it is on `new` already."""
    spot = spot_of(contract, new)
    if group == group_of(contract.name):
        raise Refused(
            spot.diagnostic("own-group", f"{group!r} is the gateway's own", "name a consumer's group")
        )
    found = readings(cluster, readable_topics(contract), [group])
    current = {each.topic: each for each in found if each.assigned or not each.moved_to}
    leaving = [each for topic, each in current.items() if topic != new and old in (None, topic)]
    if not leaving and new in current:
        return None
    if not leaving:
        message = f"group {group!r} has no current offsets on {old or listed(readable_topics(contract))}"
        fix = "check the name; for a reader that keeps its own offsets, use --offsets"
        raise Refused(spot.diagnostic("no-offset", message, fix))
    if leaving[0].running:
        raise Refused(_running(contract, group, leaving[0].topic))
    if old is None and len(current) > 1:
        message = f"group {group!r} has offsets on each of {listed(current)}"
        fix = f"say with --from which it reads now; its offsets on {new} are replaced"
        raise Refused(spot.diagnostic("several-topics", message, fix))
    return leaving[0]


def _running(contract: Contract, group: str, topic: str) -> Diagnostic:
    fix = "stop its consumers, wait until they have left the group, then rerun"
    return spot_of(contract, topic).diagnostic("group-running", f"group {group!r} is running", fix)


def plan_move(
    cluster: Cluster,
    contract: Contract,
    offsets: Mapping[int, int],
    *,
    old: str,
    new: str,
    accept_protection: bool = False,
) -> Move:
    """Raises Refused. It writes nothing."""
    refuse_if(_unfit_target(contract, old, new, accept_protection))
    sources = list(_shared_sources(cluster, contract, old, new))
    for source in sources:
        refuse_if(not_caught_up(cluster, contract, source, new) if source != new else ())
    old_topic, new_topic = cluster.topic(old), cluster.topic(new)
    ledgers = {name: each for name, each in stored_ledgers(cluster, contract).items() if name in sources}
    if old_topic is None or new_topic is None or not ledgers:
        message = f"the gateway has not written both {old} and {new} from one source"
        raise Refused(spot_of(contract, new).diagnostic("no-lineage", message, "run the gateway first"))
    if extra := sorted(offsets.keys() - range(old_topic.partitions)):
        raise UnknownName(f"{old} has no partition {listed(extra)}")
    refuse_if(_recreated(cluster, contract, ledgers, old, old_topic.id))
    translation = Translator(cluster, contract, old_topic, new_topic, ledgers).translate(offsets)
    return Move(old_topic=old, new_topic=new, translation=translation)


def _unfit_target(contract: Contract, old: str, new: str, accept_protection: bool) -> Iterator[Diagnostic]:
    spot = spot_of(contract, new)
    for output in contract.outputs:
        if output.topic == new and output not in contract.written_outputs:
            message = f"{new} is not written: its state is {output.version.state}"
            yield spot.diagnostic("not-live", message, "set 'state: live', deploy, and let it catch up")
    tags = [
        {tag for each in output.version.by_event for tag in tags_in_use(each.type, each.envelope_tags)}
        for output in contract.topics
        if output.topic in (old, new)
    ]
    policies = {output.topic: output.policies for output in contract.outputs}
    changes = [
        f"{tag} from {before} to {after}"
        for tag in sorted(tag for tag in tags[0] if tag in tags[-1])
        # A source is never protected.
        if (before := policies.get(old, {}).get(tag, "keep"))
        != (after := policies.get(new, {}).get(tag, "keep"))
    ]
    if changes and not accept_protection:
        message = f"{old} and {new} are protected differently: {listed(changes)}"
        fix = "choose a topic with the same policies, or pass --accept-protection if the reader expects this"
        yield spot.diagnostic("protection-differs", message, fix)


def _shared_sources(cluster: Cluster, contract: Contract, old: str, new: str) -> Iterator[str]:
    """Yield the sources whose records are in both topics: one, or after a promotion the two themselves."""
    ledgers = stored_ledgers(cluster, contract)
    promoted = [{each.old_source, each.new_source} for each in promotions(cluster, contract)]
    if {old, new} in promoted:
        if not ledgers.keys() >= {old, new}:
            message = f"a promotion between {old} and {new} is recorded, and not running yet"
            raise Refused(
                spot_of(contract, new).diagnostic("not-caught-up", message, "deploy the new source")
            )
        yield from (old, new)
        return
    for topic in (old, new):
        if topic != contract.source and topic in ledgers:
            message = f"{topic} was the source once, so its records can only be matched with the present one"
            fix = f"cut over to {contract.source} first"
            raise Refused(spot_of(contract, topic).diagnostic("no-lineage", message, fix))
    yield contract.source


def _recreated(
    cluster: Cluster, contract: Contract, ledgers: Ledgers, topic: str, topic_id: str
) -> Iterator[Diagnostic]:
    """The old topic may be held or stopped, as long as its cursors are still about these topics."""
    for name in ledgers.keys() - {topic}:
        source = cluster.topic(name)
        setups = [ledger.setup.outputs.get(topic) for ledger in ledgers[name].values()]
        if any(
            each and (each.topic_id, each.source_id) != (topic_id, source and source.id) for each in setups
        ):
            message = f"{topic} or {name} was deleted and made again, so lineage cannot be trusted"
            yield spot_of(contract, topic).diagnostic("no-lineage", message, "set the offsets by hand")


def apply_move(cluster: Cluster, contract: Contract, reading: Reading, move: Move) -> None:
    """One request sets the new offsets and marks the old. Kafka refuses it if the group has members."""
    group = reading.group
    latest = readings(cluster, [move.old_topic], [group], stable=True)
    if [each.offsets for each in latest] != [reading.offsets]:
        raise Refused(_running(contract, group, move.old_topic))
    offsets = [TopicPartition(move.new_topic, p, offset) for p, offset in move.translation.offsets.items()]
    offsets += [
        TopicPartition(move.old_topic, partition, offset, MOVED_TO + move.new_topic)
        for partition, offset in reading.offsets.items()
    ]
    try:
        set_offsets(cluster, group, offsets)
    except GroupRunning:
        raise Refused(_running(contract, group, move.old_topic)) from None
