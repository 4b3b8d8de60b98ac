"""The order in which to deploy a change."""

from collections.abc import Iterator, Sequence

from gateway.impact.model import ConsumerImpact, ContractImpact, Step


def deploy_order(
    contracts: Sequence[ContractImpact], consumers: Sequence[ConsumerImpact]
) -> tuple[Step, ...]:
    """`contracts` are upstream first."""
    if redesigns := tuple(step for each in contracts for step in _redesigns(each)):
        return redesigns
    edited = [each for each in contracts if each.status != "downstream"]
    early = [each for each in edited if not each.read_before]
    stopped = {t.topic for each in contracts for t in each.topics for c in t.changes if c.kind == "stopped"}
    steps = [_before(each, each.topic in stopped) for each in consumers if each.effect == "breaks"]
    for contract in edited:
        for topic in contract.topics:
            if any(each.breaks_old_readers for each in topic.changes):
                why = "every reader needs the new schema first, declared or not"
                steps.append(Step(action="readers", who=(topic.topic,), why=why))
        if not contract.upstream and any(c.breaks_old_records for t in contract.topics for c in t.changes):
            why = f"{contract.name} will refuse the old schema, so it must have read the last such record"
            steps.append(Step(action="producers", who=(contract.source,), why=why))
    for contract in reversed(early):
        why = f"as deployed, it cannot read what {contract.upstream} will write"
        steps.append(Step(action="gateway", who=(contract.name,), why=why))
    if rest := tuple(each.name for each in edited if each.read_before):
        steps.append(Step(action="gateway", who=rest, why="it publishes the schemas, and applies the change"))
    return (*steps, *(step for each in edited for step in _afterwards(each)))


def _before(consumer: ConsumerImpact, topic_stops: bool) -> Step:
    if topic_stops:
        why = f"it must leave {consumer.topic}, as by gateway migrate cutover, and declare its new topic"
    else:
        why = f"it must stop relying on what changes in {consumer.topic}"
    return Step(action="consumer", who=(consumer.group,), why=why)


def _redesigns(contract: ContractImpact) -> Iterator[Step]:
    if not contract.reads_now:
        why = f"it cannot go on reading {contract.source} after this change: change it too"
        yield Step(action="redesign", who=(contract.name,), why=why)
    for topic in contract.topics:
        if any(c.breaks_old_readers for c in topic.changes) and any(
            c.breaks_old_records for c in topic.changes
        ):
            why = f"no order is safe: use gateway init {contract.name} --next-version NEW_SCHEMA"
            yield Step(action="redesign", who=(topic.topic,), why=why)


def _afterwards(contract: ContractImpact) -> Iterator[Step]:
    added = [c for topic in contract.topics for c in topic.changes if c.kind == "added"]
    if not contract.upstream and any(not each.breaks_old_records for each in added):
        yield Step(action="producers", who=(contract.source,), why="they may now send the new fields")
    for topic in contract.topics:
        kinds = {each.kind for each in topic.changes}
        if any(each.breaks_old_records for each in topic.changes):
            why = "they may take the new schema only when no older record is left for them"
        elif "started" in kinds:
            why = "they may move to it once it has caught up"
        elif "added" in kinds:
            why = "they may now use the new fields"
        else:
            continue
        yield Step(action="readers", who=(topic.topic,), why=why)
