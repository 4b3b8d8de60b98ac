"""What a worker tells the rest of the process. The worker's thread writes it; others only read."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gateway.pipeline.outcome import Violation
from gateway.stream.ledger import Ledger


@dataclass(slots=True)
class Status:
    # Whether the first attempt to start is over, however it went.
    settled: bool = False
    # Why nothing can run, if so.
    problem: str | None = None
    # The source before a promotion, if there was one.
    promoted_from: str | None = None
    # Why a partition waits at a record.
    stalls: Mapping[int, str] = field(default_factory=dict)
    ledgers: Mapping[int, Ledger] = field(default_factory=dict)
    source_ends: Mapping[int, int] = field(default_factory=dict)
    kept_for: Mapping[str, list[str]] = field(default_factory=dict)
    # Committed since the process started, by topic.
    written: Counter[str] = field(default_factory=Counter)
    violations: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    # What shadow outputs would have got: by topic, and then passed or failed.
    shadow: Counter[tuple[str, str]] = field(default_factory=Counter)
    shadow_violations: Counter[tuple[str, str, str]] = field(default_factory=Counter)

    def report(self) -> dict[str, Any]:
        outputs: dict[str, dict[str, Any]] = {}
        for partition, ledger in self.ledgers.items():
            for topic in dict.fromkeys([*ledger.cursors, *ledger.setup.holds]):
                state = output_state(ledger, topic)
                entry = outputs.setdefault(topic, {"state": state, "lag": 0, "holds": {}})
                entry["state"] = max(entry["state"], state, key=OUTPUT_STATES.index)
                entry["lag"] += max(self.source_ends.get(partition, 0) - ledger.cursors.get(topic, 0), 0)
                if hold := ledger.setup.holds.get(topic):
                    entry["holds"][partition] = hold.model_dump()
        return {
            "problem": self.problem,
            "partitions": sorted(self.ledgers),
            "stalls": self.stalls,
            "outputs": outputs,
            "kept_for": self.kept_for,
            "written": dict(self.written),
            "violations": _rows(self.violations, "stage", "rule", "field"),
            "shadow": _rows(self.shadow, "topic", "outcome"),
            "shadow_violations": _rows(self.shadow_violations, "stage", "rule", "field"),
        }


# In the order in which they need attention.
OUTPUT_STATES = ("stopped", "live", "behind", "held")
_MAX_CAUSES = 1000


def output_state(ledger: Ledger, topic: str) -> str:
    if topic in ledger.setup.holds:
        return "held"
    if topic in ledger.setup.outputs and ledger.setup.outputs[topic].stopped:
        return "stopped"
    return (
        "behind" if ledger.progress and ledger.cursors.get(topic, -1) < ledger.progress.position else "live"
    )


def count_violations(totals: Counter[tuple[str, str, str]], found: Mapping[Violation, int]) -> None:
    for violation, count in found.items():
        cause = (violation.stage, violation.rule, violation.field)
        # Field names come from any producer's schema, so their number needs a bound.
        totals[cause if cause in totals or len(totals) < _MAX_CAUSES else (*cause[:2], "")] += count


def _rows(counts: Counter[Any], *names: str) -> list[dict[str, Any]]:
    return [{**dict(zip(names, key, strict=True)), "count": count} for key, count in dict(counts).items()]
