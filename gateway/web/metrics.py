"""The status as Prometheus metrics. docs/metrics.md describes each."""

import calendar
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import TypeAlias

from prometheus_client import PROCESS_COLLECTOR, Metric, generate_latest
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from gateway.stream.status import OUTPUT_STATES
from gateway.web.model import ContractStatus, Declared, GatewayStatus, Histogram

FAMILIES = {
    "source_records": ("counter", "Source records read for the live outputs."),
    "output_records": ("counter", "Records that reached or missed an output."),
    "dead_letters": ("counter", "Records written to the DLQ."),
    "violations": ("counter", "Violations of a rule."),
    "shadow_records": ("counter", "What a shadow output would have got."),
    "drift": ("counter", "Values of undeclared fields."),
    "drift_fields": ("gauge", "Distinct undeclared fields seen."),
    "latency_seconds": ("histogram", "From a live record's timestamp to its commit, sampled."),
    "commit_seconds": ("histogram", "From the start of a transaction to its commit."),
    "aborted_transactions": ("counter", "Transactions that were aborted."),
    "contract_held": ("gauge", "Whether the contract as a whole cannot go on."),
    "partitions": ("gauge", "Source partitions owned."),
    "stalled_partitions": ("gauge", "Partitions that wait at a record."),
    "output_state": ("gauge", "The state of an output's worst partition."),
    "output_held_partitions": ("gauge", "Partitions in which an output is held."),
    "output_lag": ("gauge", "Source offsets that an output has still to go through."),
    "output_backfill_ratio": ("gauge", "The share of the source that an output has gone through."),
    "output_staleness_seconds": ("gauge", "The time since an output last had all of the source."),
    "contract_info": ("gauge", "A contract's owner and digest."),
    "objective_invalid_share": ("gauge", "The share of invalid records that the contract tolerates."),
    "objective_freshness_seconds": ("gauge", "The staleness that the contract tolerates."),
    "sunset_timestamp_seconds": ("gauge", "When an output is meant to end."),
    "ready": ("gauge", "Whether the process is ready."),
    "reload_failed": ("gauge", "Whether the folder holds contracts that were refused."),
    "worker_up": ("gauge", "Whether a worker runs and reports."),
    "worker_restarts": ("counter", "Times that a worker was started again."),
}

# A family, its labels and its value.
_Sample: TypeAlias = tuple[str, dict[str, str], float | Histogram]


def exposition(status: GatewayStatus) -> bytes:
    return generate_latest(_StatusCollector(status))


class _StatusCollector(Collector):
    def __init__(self, status: GatewayStatus) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        metrics = {name: Metric(f"gateway_{name}", text, kind) for name, (kind, text) in FAMILIES.items()}
        for family, labels, value in _samples(self._status):
            metric = metrics[family]
            if isinstance(value, Histogram):
                bounds = [*map(floatToGoString, value.bounds_s), "+Inf"]
                for bound, count in zip(bounds, accumulate(value.counts), strict=True):
                    metric.add_sample(f"{metric.name}_bucket", labels | {"le": bound}, count)
                metric.add_sample(f"{metric.name}_count", labels, sum(value.counts))
                metric.add_sample(f"{metric.name}_sum", labels, value.sum_s)
            else:
                metric.add_sample(metric.name + "_total" * (metric.type == "counter"), labels, value)
        yield from metrics.values()
        yield from PROCESS_COLLECTOR.collect()


def _samples(status: GatewayStatus) -> Iterator[_Sample]:
    yield "ready", {}, status.unready is None
    yield "reload_failed", {}, status.reload_problem is not None
    for worker in status.workers:
        yield "worker_up", {"worker": str(worker.number)}, worker.up
        yield "worker_restarts", {"worker": str(worker.number)}, worker.restarts
    for name, declared in {each.name: each.declared for each in status.contracts}.items():
        for family, labels, value in _stated(declared):
            yield family, {"contract": name} | labels, value
    for flow in status.contracts:
        for family, labels, value in (*_records(flow), *_state(flow, status.time_ms)):
            yield family, {"contract": flow.name, "source": flow.source} | labels, value


def _stated(declared: Declared) -> Iterator[_Sample]:
    yield "contract_info", {"owner": declared.owner, "digest": declared.digest}, 1
    for name, objective in declared.objectives:
        if objective is not None:
            yield f"objective_{name}", {}, objective
    for each in declared.topics:
        if each.sunset and each.state != "retired":
            yield "sunset_timestamp_seconds", {"output": each.topic}, calendar.timegm(each.sunset.timetuple())


def _records(flow: ContractStatus) -> Iterator[_Sample]:
    # A series that starts above zero hides its first increase, so the known ones are always there.
    for outcome in ("valid", "invalid"):
        yield "source_records", {"outcome": outcome}, flow.read.get(outcome, 0)
    for topic in (each.topic for each in flow.declared.topics if each.topic != flow.source):
        for outcome, counts in (("written", flow.written), ("dead_lettered", flow.dead_lettered)):
            yield "output_records", {"output": topic, "outcome": outcome}, counts.get(topic, 0)
    yield "dead_letters", {}, flow.written.get(flow.declared.dead_letters, 0)
    # Producers choose field names, so they are no label.
    by_rule: Counter[tuple[str, str, str]] = Counter()
    for cause in flow.violations:
        by_rule[cause.stage, cause.rule, cause.action] += cause.count
    for (stage, rule, action), count in by_rule.items():
        yield "violations", {"stage": stage, "rule": rule, "action": action}, count
    for row in flow.shadow:
        yield "shadow_records", {"output": row.topic, "outcome": row.outcome}, row.count
    drift = [cause for cause in flow.violations if cause.is_drift]
    yield "drift", {}, sum(cause.count for cause in drift)
    yield "drift_fields", {}, len({cause.field for cause in drift})
    yield "latency_seconds", {}, flow.latency
    yield "commit_seconds", {}, flow.commits
    yield "aborted_transactions", {}, flow.aborted


def _state(flow: ContractStatus, now_ms: int) -> Iterator[_Sample]:
    yield "contract_held", {}, flow.problem is not None
    yield "partitions", {}, len(flow.partitions)
    yield "stalled_partitions", {}, len(flow.stalls)
    for topic, output in flow.outputs.items():
        labels = {"output": topic}
        for state in OUTPUT_STATES:
            yield "output_state", labels | {"state": state}, state == output.state
        if output.state != "stopped":
            yield "output_held_partitions", labels, len(output.holds)
            yield "output_lag", labels, output.lag
            yield "output_backfill_ratio", labels, output.progress
            yield "output_staleness_seconds", labels, max(now_ms - output.complete_ms, 0) / 1000
