"""Merges the reports of worker processes into one status, whose counts never fall.

Prometheus takes any fall for a restart from zero, and would count the surviving workers' totals again.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from gateway.contract.model import Contract
from gateway.stream.status import OUTPUT_STATES
from gateway.web.model import (
    ContractStatus,
    Counts,
    Flow,
    GatewayStatus,
    Histogram,
    OutputStatus,
    Report,
    Row,
    WorkerStatus,
)
from gateway.web.snapshot import declared_by

# A worker that is silent for this long may have lost its partitions to another.
SILENT_MS = 5000

R = TypeVar("R", bound=Row)


@dataclass(slots=True)
class Member:
    """A place for one worker process, and for those that follow it."""

    id: str
    pid: int | None = None
    restarts: int = 0
    # Only the first start counts towards readiness.
    was_ready: bool = False
    report: Report | None = None
    reported_ms: int = 0
    # The last that was heard of each of the process's flows, stopped ones included, by epoch.
    flows: dict[str, Flow] = field(default_factory=dict)

    def hear(self, report: Report, now_ms: int) -> None:
        self.report, self.reported_ms = report, now_ms
        self.flows |= report.flows
        self.was_ready |= report.unready is None

    def current(self, now_ms: int) -> Report | None:
        return self.report if now_ms - self.reported_ms < SILENT_MS else None


class Fleet:
    def __init__(self, worker_ids: Sequence[str]) -> None:
        self.members = [Member(each) for each in worker_ids]
        # What ended processes had counted, by contract and source.
        self._inherited: dict[tuple[str, str], Counts] = {}

    def bury(self, member: Member) -> None:
        for flow in member.flows.values():
            key = flow.name, flow.source
            self._inherited[key] = _total([self._inherited.get(key, Counts()), flow])
        member.pid, member.report, member.flows = None, None, {}

    def why_unready(self) -> str | None:
        for member in self.members:
            if not member.was_ready:
                return member.report.unready if member.report else f"starting worker {member.id}"
        return None

    def status(
        self,
        contracts: Mapping[str, Contract],
        *,
        now_ms: int,
        unready: str | None,
        reload_problem: str | None,
    ) -> GatewayStatus:
        reports = [report for member in self.members if (report := member.current(now_ms))]
        running: dict[tuple[str, str], list[Flow]] = {(c.name, c.source): [] for c in contracts.values()}
        for flow in (flow for report in reports for flow in report.flows.values()):
            running.setdefault((flow.name, flow.source), []).append(flow)
        counted: defaultdict[tuple[str, str], list[Counts]] = defaultdict(list)
        for key, counts in self._inherited.items():
            counted[key].append(counts)
        for flow in (flow for member in self.members for flow in member.flows.values()):
            counted[flow.name, flow.source].append(flow)
        return GatewayStatus(
            time_ms=now_ms,
            unready=unready,
            reload_problem=reload_problem or _first(report.reload_problem for report in reports),
            workers=[
                WorkerStatus(
                    number=number, id=m.id, pid=m.pid, up=m.current(now_ms) is not None, restarts=m.restarts
                )
                for number, m in enumerate(self.members)
            ],
            contracts=[
                _merged(contracts[name], source, flows, _total(counted[name, source]))
                for (name, source), flows in running.items()
                if name in contracts
            ],
        )


def _first(problems: Iterable[str | None]) -> str | None:
    return next(filter(None, problems), None)


def _merged(contract: Contract, source: str, flows: Sequence[Flow], counts: Counts) -> ContractStatus:
    outputs = defaultdict(list)
    for flow in flows:
        for topic, output in flow.outputs.items():
            outputs[topic].append(output)
    return ContractStatus(
        name=contract.name,
        source=source,
        problem=_first(flow.problem for flow in flows) if flows else "no worker is running it",
        partitions=sorted({partition for flow in flows for partition in flow.partitions}),
        stalls={partition: cause for flow in flows for partition, cause in flow.stalls.items()},
        outputs={topic: _output(parts) for topic, parts in outputs.items()},
        kept_for={topic: groups for flow in flows for topic, groups in flow.kept_for.items()},
        declared=declared_by(contract),
        **dict(counts),
    )


def _output(parts: Sequence[OutputStatus]) -> OutputStatus:
    return OutputStatus(
        state=max((each.state for each in parts), key=OUTPUT_STATES.index),
        lag=sum(each.lag for each in parts),
        span=sum(each.span for each in parts),
        complete_ms=min(each.complete_ms for each in parts),
        holds={partition: hold for each in parts for partition, hold in each.holds.items()},
    )


def _total(parts: Sequence[Counts]) -> Counts:
    if not parts:
        return Counts()
    return Counts(
        read=_sums(each.read for each in parts),
        written=_sums(each.written for each in parts),
        dead_lettered=_sums(each.dead_lettered for each in parts),
        violations=_rows(row for each in parts for row in each.violations),
        shadow=_rows(row for each in parts for row in each.shadow),
        shadow_violations=_rows(row for each in parts for row in each.shadow_violations),
        aborted=sum(each.aborted for each in parts),
        latency=_histogram([each.latency for each in parts]),
        commits=_histogram([each.commits for each in parts]),
    )


def _sums(parts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for part in parts:
        total.update(part)
    return dict(total)


def _rows(rows: Iterable[R]) -> list[R]:
    merged: dict[tuple[str, ...], R] = {}
    for row in rows:
        key = tuple(value for name, value in vars(row).items() if name != "count")
        earlier = merged.get(key)
        merged[key] = row.model_copy(update={"count": earlier.count + row.count}) if earlier else row
    return list(merged.values())


def _histogram(parts: Sequence[Histogram]) -> Histogram:
    columns = zip(*(each.counts for each in parts), strict=True)
    return Histogram(counts=[sum(column) for column in columns], sum_s=math.fsum(p.sum_s for p in parts))
