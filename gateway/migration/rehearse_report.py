"""The figures of a rehearsal, as text and as JSON."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Cause(NamedTuple):
    stage: str
    rule: str
    field: str


@dataclass(slots=True)
class Tally:
    message: str
    records: int = 0
    outputs: set[str] = field(default_factory=set)
    examples: list[dict[str, Any]] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class RehearsalReport:
    contract: str
    source: str
    # For each output, the records that it would get, and those that it would miss.
    written: dict[str, int]
    missed: Counter[str] = field(default_factory=Counter)
    # Versions with no downgrade, and so no round trip.
    one_way: list[int]
    records: int = 0
    tombstones: int = 0
    failed: int = 0
    failures: dict[Cause, Tally] = field(default_factory=dict)
    warnings: dict[Cause, Tally] = field(default_factory=dict)
    drift: dict[Cause, Tally] = field(default_factory=dict)
    # By the older and the newer version.
    trips: Counter[tuple[int, int]] = field(default_factory=Counter)
    lost: dict[tuple[int, int], Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def refusals(self, max_failure_percent: float, *, fail_on_loss: bool) -> list[str]:
        found = []
        if self.failed * 100 > max_failure_percent * self.records:
            found.append(
                f"{_share(self.failed, self.records)} would be dead letters, "
                f"and --max-failure-percent is {max_failure_percent:g}"
            )
        if fail_on_loss and any(self.lost.values()):
            found.append("a round trip loses fields")
        return found

    def as_json(self, refusals: list[str]) -> dict[str, Any]:
        def listed(tallies: dict[Cause, Tally]) -> list[dict[str, Any]]:
            return [
                cause._asdict()
                | {
                    "message": tally.message,
                    "records": tally.records,
                    "percent": tally.records * 100 / self.records,
                    "outputs": sorted(tally.outputs),
                    "examples": tally.examples,
                }
                for cause, tally in _commonest_first(tallies)
            ]

        return {
            "contract": self.contract,
            "source": self.source,
            "passed": not refusals,
            "refusals": refusals,
            "records": self.records,
            "tombstones": self.tombstones,
            "failed": self.failed,
            "failed_percent": self.failed * 100 / self.records,
            "outputs": {t: {"written": count, "failed": self.missed[t]} for t, count in self.written.items()},
            "failures": listed(self.failures),
            "warnings": listed(self.warnings),
            "drift": listed(self.drift),
            "round_trips": [
                {"from": old, "to": new, "records": count, "lost": self.lost[old, new]}
                for (old, new), count in sorted(self.trips.items())
            ],
            "no_downgrade": self.one_way,
        }

    def as_text(self, refusals: list[str]) -> str:
        lines = [
            f"{self.contract}: {self.records:,} records of {self.source} ({self.tombstones:,} tombstones)"
        ]
        for topic, count in self.written.items():
            lines.append(
                f"  {topic}: {count:,} would pass, {_share(self.missed[topic], self.records)} would fail"
            )
        for title, tallies in (
            ("Failures", self.failures),
            ("Warnings", self.warnings),
            ("Drift", self.drift),
        ):
            lines += ["", title] if tallies else []
            for cause, tally in _commonest_first(tallies):
                where = f" ({_printable(cause.field)})" if cause.field else ""
                share = _share(tally.records, self.records)
                lines.append(f"  {share}  {cause.stage}: {cause.rule}{where}: {_printable(tally.message)}")
                for example in tally.examples:
                    shown = json.dumps(example["value"]) if "value" in example else "(not shown)"
                    lines.append(f"      {example['record']}: {shown}")
        for (old, new), count in sorted(self.trips.items()):
            lost = self.lost[old, new]
            lines += [
                "",
                f"Round trip {old} -> {new} -> {old} of {count:,} records loses"
                + ("" if lost else " nothing"),
            ]
            lines += [f"  {_share(records, count)}  {path}" for path, records in lost.most_common()]
        for number in self.one_way:
            lines += ["", f"Version {number} has no downgrade, so it has no round trip"]
        verdict = f"Failed: {'; '.join(refusals)}." if refusals else "Passed."
        return "\n".join([*lines, "", f"{verdict} Nothing was written."])


def _commonest_first(tallies: dict[Cause, Tally]) -> list[tuple[Cause, Tally]]:
    return sorted(tallies.items(), key=lambda item: (-item[1].records, item[0]))


def _share(count: int, total: int) -> str:
    return f"{count:,} ({count * 100 / total:.3g}%)"


def _printable(text: str) -> str:
    """A producer's schema names these fields, and must not get to drive the terminal."""
    return text if text.isprintable() else ascii(text)
