"""What running a folder of contracts would do. It is the gateway's own start-up, with no write made."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from gateway.cluster import Cluster
from gateway.contract.diagnostics import Diagnostic
from gateway.contract.model import Contract
from gateway.migration.plan_dry_run import DryCluster, DryRegistry
from gateway.migration.readiness import former_source
from gateway.migration.refusal import listed, spot_of
from gateway.migration.resume import hold_fix
from gateway.migration.retire import what_remains
from gateway.migration.status_groups import GroupStatus, group_statuses
from gateway.pipeline.keys import Keys
from gateway.registry.interface import Registry, RegistryUnavailable
from gateway.stream.admission import admit
from gateway.stream.ledger import Hold, Ledger
from gateway.stream.schemas import ContractSchemas
from gateway.stream.survey import ContractHeld, Survey, Surveyor

_FIXES = {
    "partition-count": "give it as many partitions as the source, or set 'partition_by: key'",
    "adding-partitions": "keys now map to other partitions: check that consumers can bear it; "
    "a running gateway adds the partitions itself",
    "schema-refused": "make the edit compatible, or make it a new version",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class OutputPlan:
    topic: str
    # start, continue, restart or stop.
    action: str
    # The source offsets that it has still to go through.
    backfill: int


@dataclass(slots=True, kw_only=True)
class Plan:
    contract: str
    source: str
    # Each new topic's partition count, and what happens to each subject.
    new_topics: dict[str, int] = field(default_factory=dict)
    subjects: dict[str, str] = field(default_factory=dict)
    outputs: list[OutputPlan] = field(default_factory=list)
    groups: list[GroupStatus] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    blockers: list[Diagnostic] = field(default_factory=list)
    next_step: str = "put right what stops the plan, then rerun it"


def plan_folder(
    cluster: Cluster, contracts: Sequence[Contract], registry: Registry | None, keys: Keys | None
) -> list[Plan]:
    writers = {output.topic: contract for contract in contracts for output in contract.outputs}

    def depth(contract: Contract) -> int:
        return depth(writers[contract.source]) + 1 if contract.source in writers else 0

    # Upstream first: a chained contract's source may be a topic that this plan creates.
    dry = DryCluster(cluster)
    return [_plan(dry, contract, DryRegistry(registry), keys) for contract in sorted(contracts, key=depth)]


def _plan(cluster: DryCluster, contract: Contract, registry: DryRegistry, keys: Keys | None) -> Plan:
    plan = Plan(contract=contract.name, source=contract.source, subjects=registry.actions)
    known, source = set(cluster.created), cluster.topic(contract.source)
    surveyor = Surveyor(contract, cluster, ContractSchemas(contract, registry, keys), keys)
    try:
        survey = surveyor.survey({}, range(source.partitions if source else 0))
    except ContractHeld as held:
        fix = "the gateway would run nothing of this contract until that is put right"
        plan.blockers.append((contract.spot / "source").diagnostic("contract-held", str(held), fix))
        return plan
    admitted = {p: admit(p, ledger, survey.facts, ledger) for p, ledger in survey.ledgers.items()}
    plan.new_topics = {name: topic.partitions for name, topic in cluster.created.items() if name not in known}
    plan.outputs = list(_outputs(survey, admitted))
    plan.groups = group_statuses(cluster, contract)
    plan.warnings = list(_warnings(contract, survey, plan, keys))
    holds = {
        (topic, hold.code): hold for each in admitted.values() for topic, hold in each.setup.holds.items()
    }
    for (topic, code), hold in holds.items():
        if code == "registry-unavailable":
            raise RegistryUnavailable(hold.message)
        if code == "unwritable":
            # Whoever plans may have fewer rights than the gateway.
            plan.warnings.append(f"with these credentials {topic} would be held: {hold.message}")
        else:
            plan.blockers.append(_blocker(contract, topic, hold))
    if not plan.blockers:
        plan.next_step = _next_step(contract, plan, former_source(cluster, contract))
    return plan


def _blocker(contract: Contract, topic: str, hold: Hold) -> Diagnostic:
    fix = _FIXES.get(hold.code) or f"avoid it, or deploy and then: {hold_fix(topic, hold)}"
    return spot_of(contract, topic).diagnostic(hold.code, f"{topic} would be held: {hold.message}", fix)


def _outputs(survey: Survey, admitted: Mapping[int, Ledger]) -> Iterator[OutputPlan]:
    ends = survey.facts.source.stable_end
    for topic in (*survey.facts.outputs, *sorted(survey.facts.stopped)):
        setups = [
            each.setup.outputs[topic] for each in survey.ledgers.values() if topic in each.setup.outputs
        ]
        written = any(not setup.stopped for setup in setups)
        if topic not in survey.facts.stopped:
            left = sum(max(ends[p] - ledger.cursors.get(topic, ends[p]), 0) for p, ledger in admitted.items())
            action = "continue" if written else "restart" if setups else "start"
            yield OutputPlan(topic=topic, action=action, backfill=left)
        elif written:
            yield OutputPlan(topic=topic, action="stop", backfill=0)


def _warnings(contract: Contract, survey: Survey, plan: Plan, keys: Keys | None) -> Iterator[str]:
    if survey.facts.outputs:
        yield (
            f"readers of {listed(survey.facts.outputs)} need isolation.level=read_committed to see each "
            "record exactly once; it is not Java's default"
        )
        yield "librdkafka readers should set enable.auto.offset.store=false, or closing one can skip records"
    for output in contract.outputs:
        topic = survey.topics.get(output.topic)
        if topic and topic.name in plan.new_topics:
            yield f"offsets start anew on {topic.name}: a sink must not compare them with another topic's"
        if topic and output.version.partition_by == "key":
            yield f"{topic.name} is partitioned by key, so a cutover repeats some records"
    for name, groups in survey.kept_for.items():
        yield f"{name} would still be written, for {listed(groups)}"
    if contract.protects and keys is None:
        yield "no secret is set, so a change of secret was not checked; the gateway needs one"


def _next_step(contract: Contract, plan: Plan, former: str | None) -> str:
    if (
        plan.new_topics
        or {*plan.subjects.values()} - {"keep"}
        or {o.action for o in plan.outputs} - {"continue"}
    ):
        return "`gateway migrate rehearse`, then deploy, and follow it with `gateway migrate status`"
    if contract.shadow_outputs:
        return "`gateway migrate rehearse`, then set 'state: live' on the shadow version"
    live = [each for each in contract.versions.values() if each.state in ("live", "deprecated")]
    if len(live) < 2:
        retired = [each for each in contract.versions.values() if each.state == "retired"]
        return "none. " + (what_remains(contract, retired[0]) if retired else "No migration is under way.")
    old, new = live[0], live[-1]
    if readers := [each.group for each in plan.groups if each.topic == old.topic and not each.moved_to]:
        move = f"`gateway migrate cutover --to {new.number}` for {listed(readers)}"
        return f"`gateway migrate verify`, then {move}"
    if old.topic == contract.source:
        return f"`gateway migrate promote --version {new.number}`"
    first = f"move the producers to {contract.source}" if former == old.topic else "`gateway migrate verify`"
    return f"{first}, then `gateway migrate retire --version {old.number}`"
