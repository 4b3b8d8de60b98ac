"""Where a migration stands, read from Kafka. It needs no running gateway, and writes nothing."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

from gateway.cluster import Cluster
from gateway.contract.model import Contract, Output
from gateway.migration.readiness import Ledgers, former_source, stored_ledgers
from gateway.migration.resume import hold_fix
from gateway.migration.status_groups import GroupStatus, group_statuses
from gateway.migration.status_producers import Sent, versions_sent
from gateway.registry.interface import Registry
from gateway.stream.groups import readings
from gateway.stream.ledger import Ledger
from gateway.stream.membership import group_of
from gateway.stream.schemas import ContractSchemas
from gateway.stream.status import OUTPUT_STATES, output_state

# An output's speed is measured over this long.
SAMPLE_S = 1.5


@dataclass(frozen=True, slots=True, kw_only=True)
class HoldStatus:
    partitions: list[int]
    code: str
    message: str
    fix: str


@dataclass(frozen=True, slots=True, kw_only=True)
class OutputStatus:
    topic: str
    source: str
    version: int
    # What the contract asks for, and what the gateway's ledgers show.
    declared: str
    state: str
    # In source offsets. None unless it is being written.
    lag: int | None = None
    progress: float | None = None
    # None unless it is behind and gaining.
    seconds_left: int | None = None
    holds: tuple[HoldStatus, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class ContractStatus:
    contract: str
    source: str
    running: bool
    outputs: list[OutputStatus]
    # None without a registry.
    producers: list[Sent] | None
    groups: list[GroupStatus]
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class _Sample:
    at: float
    ends: Mapping[str, Mapping[int, int]]
    ledgers: Ledgers

    def lag(self, source: str, topic: str, ends: Mapping[int, int] | None = None) -> int:
        ledgers = self.ledgers.get(source, {})
        return sum(
            max(end - ledgers.get(p, Ledger()).cursors.get(topic, 0), 0)
            for p, end in (ends or self.ends[source]).items()
        )


def contract_status(
    cluster: Cluster, contract: Contract, registry: Registry | None, today: date
) -> ContractStatus:
    former = former_source(cluster, contract)
    flows = [(contract.source, output) for output in contract.outputs]
    if former and any(
        each.topic == former and each.state != "retired" for each in contract.versions.values()
    ):
        flows += [(former, output) for output in contract.topics if output.topic == contract.source]
    sources = [contract.source, former] if former else [contract.source]
    earlier = later = _sample(cluster, contract, sources)
    groups = group_statuses(cluster, contract)
    producers = None
    if registry:
        pipeline = ContractSchemas(contract, registry, None).pipeline([])
        producers = versions_sent(cluster, pipeline, contract.source, former)
        producers += versions_sent(cluster, pipeline, former, contract.source) if former else []
    running = any(each.running for each in readings(cluster, sources, [group_of(contract.name)]))
    if running and any(_status(earlier, earlier, *flow).lag for flow in flows):
        time.sleep(max(earlier.at + SAMPLE_S - time.monotonic(), 0))
        later = _sample(cluster, contract, sources)
    outputs = [_status(earlier, later, *flow) for flow in flows]
    warnings = [] if running else ["no gateway is running this contract"]
    warnings += [f"the source topic {name} does not exist" for name in sources[:1] if not later.ends[name]]
    warnings += [
        f"version {version.number} passed its sunset date, {version.sunset}"
        for version in contract.versions.values()
        if version.sunset and version.sunset < today and version.state != "retired"
    ]
    warnings += [
        f"{each.topic} is {each.declared} here, and still written: this is not deployed, or a group needs it"
        for each in outputs
        if each.declared in ("retired", "shadow") and each.state in ("live", "behind")
    ]
    warnings += [
        f"{each.topic} was deleted, and its figures are from before then"
        for each in outputs
        if each.state in ("live", "behind") and cluster.topic(each.topic) is None
    ]
    stopped = {each.topic for each in outputs if each.state == "stopped"}
    warnings += [
        f"group {each.group!r} is running on {each.topic}, which is no longer written: cut it over"
        for each in groups
        if each.running and each.topic in stopped
    ]
    return ContractStatus(
        contract=contract.name,
        source=contract.source,
        running=running,
        outputs=outputs,
        producers=producers,
        groups=groups,
        warnings=warnings,
    )


def _sample(cluster: Cluster, contract: Contract, sources: list[str]) -> _Sample:
    ends = {}
    for name in sources:
        topic = cluster.topic(name)
        ends[name] = cluster.end_offsets(name, range(topic.partitions if topic else 0), stable=True)
    return _Sample(time.monotonic(), ends, stored_ledgers(cluster, contract))


def _status(earlier: _Sample, later: _Sample, source: str, output: Output) -> OutputStatus:
    topic = output.topic
    ledgers = {
        partition: ledger
        for partition, ledger in sorted(later.ledgers.get(source, {}).items())
        if topic in ledger.cursors or topic in ledger.setup.holds
    }
    states = [output_state(ledger, topic) for ledger in ledgers.values()]
    state = max(states, key=OUTPUT_STATES.index, default="not started")
    lag, progress, seconds_left = None, None, None
    if state not in ("not started", "stopped"):
        lag = later.lag(source, topic)
        setups = [ledger.setup.outputs[topic] for ledger in ledgers.values() if topic in ledger.setup.outputs]
        total = sum(later.ends[source].values()) - sum(setup.start for setup in setups)
        progress = round(1 - lag / max(total, lag, 1), 4)
    # A contract's only output leads even while it backfills, so the ledger alone would call it live.
    if state == "live" and later.lag(source, topic, earlier.ends[source]):
        state = "behind"
    if state == "behind" and lag and (gained := earlier.lag(source, topic) - lag) > 0:
        seconds_left = math.ceil(lag * (later.at - earlier.at) / gained)
    holds: dict[tuple[str, str], HoldStatus] = {}
    for partition, ledger in ledgers.items():
        if hold := ledger.setup.holds.get(topic):
            first = HoldStatus(partitions=[], code=hold.code, message=hold.message, fix=hold_fix(topic, hold))
            holds.setdefault((hold.code, hold.message), first).partitions.append(partition)
    return OutputStatus(
        topic=topic,
        source=source,
        version=output.version.number,
        declared=output.version.state,
        state=state,
        lag=lag,
        progress=progress,
        seconds_left=seconds_left,
        holds=tuple(holds.values()),
    )
