"""What a worker tells the rest of the process. The worker's thread writes it; others only read."""

import time
import uuid
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeAlias

from gateway.pipeline.outcome import Violation
from gateway.stream.ledger import Ledger

if TYPE_CHECKING:
    from gateway.stream.lanes import Stretch

# A violation's stage, rule and field, and what it does to the record.
Cause: TypeAlias = tuple[str, str, str, Literal["dlq", "warn"]]

BUCKETS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0)


@dataclass(slots=True)
class Durations:
    # One for each of BUCKETS_S, and one for what is longer.
    counts: list[int] = field(default_factory=lambda: [0] * (len(BUCKETS_S) + 1))
    sum_s: float = 0.0

    def add(self, seconds: float, times: int = 1) -> None:
        self.counts[bisect_left(BUCKETS_S, seconds)] += times
        self.sum_s += seconds * times


@dataclass(slots=True)
class Status:
    # Tells these counts from those of an earlier worker, which started from zero too.
    epoch: str = field(default_factory=lambda: uuid.uuid4().hex)
    started_ms: int = field(default_factory=lambda: time.time_ns() // 10**6)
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
    # By partition and output, when a survey last found that it had all of the source.
    complete_ms: dict[tuple[int, str], int] = field(default_factory=dict)
    kept_for: Mapping[str, list[str]] = field(default_factory=dict)
    # Committed since the process started, by topic.
    written: Counter[str] = field(default_factory=Counter)
    dead_lettered: Counter[str] = field(default_factory=Counter)
    # Source records of the live lanes: valid or invalid.
    read: Counter[str] = field(default_factory=Counter)
    latency: Durations = field(default_factory=Durations)
    commits: Durations = field(default_factory=Durations)
    aborted: int = 0
    violations: Counter[Cause] = field(default_factory=Counter)
    # What shadow outputs would have got: by topic, and then passed or failed.
    shadow: Counter[tuple[str, str]] = field(default_factory=Counter)
    shadow_violations: Counter[Cause] = field(default_factory=Counter)

    def count(self, committed: "Stretch", dead_letters: str) -> None:
        batch, now = committed.batch, time.time()
        if committed.lane.live and committed.samples:
            self.read["invalid"] += batch.invalid
            self.read["valid"] += sum(records for _, records in committed.samples) - batch.invalid
            for timestamp_ms, records in committed.samples:
                if timestamp_ms > 0:
                    self.latency.add(max(now - timestamp_ms / 1000, 0), records)
        self.dead_lettered.update(batch.missed)
        self.written.update(batch.written)
        self.written[dead_letters] += batch.invalid
        self.shadow.update(committed.shadow)
        count_violations(self.violations, batch.violations)
        count_violations(self.shadow_violations, committed.shadow_violations)

    def note_complete(self, surveyed_ms: int) -> None:
        """An idle source moves no cursor, so only a survey shows that its outputs are still current."""
        for partition, ledger in self.ledgers.items():
            for topic, cursor in ledger.cursors.items():
                if cursor >= self.source_ends.get(partition, 0):
                    self.complete_ms[partition, topic] = surveyed_ms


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


def count_violations(totals: Counter[Cause], found: Mapping[Violation, int]) -> None:
    for violation, count in found.items():
        cause: Cause = (
            violation.stage,
            violation.rule,
            violation.field,
            "dlq" if violation.blocks else "warn",
        )
        # Field names come from any producer's schema, so their number needs a bound.
        fits = cause in totals or len(totals) < _MAX_CAUSES
        totals[cause if fits else (cause[0], cause[1], "", cause[3])] += count
