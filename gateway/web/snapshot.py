"""Copies what a worker's thread is writing into the status model."""

import time
from collections import Counter
from collections.abc import Mapping

from gateway.contract.model import Contract
from gateway.migration.resume import hold_fix
from gateway.stream.ledger import Ledger
from gateway.stream.status import OUTPUT_STATES, Cause, Durations, Status, output_state
from gateway.web.model import (
    CauseRow,
    Declared,
    DeclaredTopic,
    Flow,
    Histogram,
    HoldStatus,
    OutputStatus,
    ShadowRow,
)


def now_ms() -> int:
    return time.time_ns() // 10**6


def flow_of(contract: Contract, status: Status) -> Flow:
    # Each mapping is copied by one call, in which the worker's thread cannot change its size.
    ledgers = status.ledgers
    topics = {topic: None for each in ledgers.values() for topic in (*each.cursors, *each.setup.holds)}
    return Flow(
        name=contract.name,
        source=contract.source,
        problem=status.problem,
        partitions=sorted(ledgers),
        stalls=dict(status.stalls),
        outputs={topic: _output(topic, ledgers, status) for topic in topics},
        kept_for=dict(status.kept_for),
        read=dict(status.read),
        written=dict(status.written),
        dead_lettered=dict(status.dead_lettered),
        violations=_causes(status.violations),
        shadow=[
            ShadowRow(topic=topic, outcome=outcome, count=count)
            for (topic, outcome), count in dict(status.shadow).items()
        ],
        shadow_violations=_causes(status.shadow_violations),
        aborted=status.aborted,
        latency=_histogram(status.latency),
        commits=_histogram(status.commits),
    )


def _output(topic: str, ledgers: Mapping[int, Ledger], status: Status) -> OutputStatus:
    states, lag, span, complete_ms, holds = set(), 0, 0, [], {}
    for partition, ledger in ledgers.items():
        if hold := ledger.setup.holds.get(topic):
            holds[partition] = HoldStatus.model_validate(hold.model_dump() | {"fix": hold_fix(topic, hold)})
        elif topic not in ledger.cursors:
            continue
        end, setup = status.source_ends.get(partition, 0), ledger.setup.outputs.get(topic)
        states.add(output_state(ledger, topic))
        lag += max(end - ledger.cursors.get(topic, 0), 0)
        span += max(end - (setup.start if setup else 0), 0)
        stored_ms = ledger.progress.current_ms.get(topic, 0) if ledger.progress else 0
        complete_ms.append(max(stored_ms, status.complete_ms.get((partition, topic), 0)) or status.started_ms)
    return OutputStatus(
        state=max(states, key=OUTPUT_STATES.index),
        lag=lag,
        span=span,
        complete_ms=min(complete_ms),
        holds=holds,
    )


def _causes(counts: Counter[Cause]) -> list[CauseRow]:
    return [
        CauseRow(stage=stage, rule=rule, field=field, action=action, count=count)
        for (stage, rule, field, action), count in dict(counts).items()
    ]


def _histogram(durations: Durations) -> Histogram:
    return Histogram(counts=list(durations.counts), sum_s=durations.sum_s)


def declared_by(contract: Contract) -> Declared:
    return Declared(
        owner=contract.owner,
        description=contract.description,
        digest=contract.digest[:12],
        dead_letters=contract.dead_letters,
        topics=[
            DeclaredTopic(
                topic=each.topic,
                version=each.version.number,
                state=each.version.state,
                sunset=each.version.sunset,
            )
            for each in contract.topics
        ],
        objectives=contract.objectives,
    )
