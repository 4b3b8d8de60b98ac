"""What verification found, and what it could not check. It names positions, and never a key or value."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias

from gateway.migration.stale import StaleKey

MAX_EXAMPLES = 10

Problem: TypeAlias = Literal["missing", "duplicated", "reordered", "planted", "altered", "recreated"]

# For each reason, what its count is of.
UNCHECKED = {
    "not-started": "source partitions for which it has no cursor",
    "not-reached": "source offsets past its cursor",
    "before-start": "source offsets before its start",
    "before-restart": "records that it held before the operator started it over",
    "skipped": "source offsets that the operator chose to skip",
    "source-expired": "source offsets that retention has removed",
    "source-compacted": "records whose source record is gone from the compacted source",
    "source-gone": "source partitions that were deleted since",
    "output-expired": "source records older than what retention has left of it",
    "output-compacted": "source records that compaction can have removed from it",
    "output-gone": "source partitions, as the topic was deleted or is not in the contract",
    "dead-letters-expired": "source records whose dead letter retention can have removed",
    "not-comparable": "records that differ, and were written under another contract or secret",
    "unknown-schema": "records whose writer schema this registry does not have",
    "letter-unreadable": "dead letters whose original is sealed with another secret, or was left out",
    "letter-passes-now": "dead letters that today's contract accepts, and that a redrive would deliver",
}


@dataclass(frozen=True, slots=True)
class Example:
    problem: Problem
    # As topic/partition/offset.
    record: str
    detail: str


@dataclass(slots=True)
class Findings:
    problems: Counter[Problem] = field(default_factory=Counter)
    examples: list[Example] = field(default_factory=list)

    def fail(self, problem: Problem, record: str, detail: str) -> None:
        self.problems[problem] += 1
        if self.problems[problem] <= MAX_EXAMPLES:
            self.examples.append(Example(problem, record, detail))


@dataclass(slots=True, kw_only=True)
class OutputReport(Findings):
    source: str
    topic: str
    # Source partitions that were compared.
    partitions: int = 0
    delivered: int = 0
    dead_letters: int = 0
    redriven: int = 0
    superseded: int = 0
    values_matched: int = 0
    # Source offsets past the cursor of an output that is switched off.
    not_owed: int = 0
    unchecked: Counter[str] = field(default_factory=Counter)
    stale: list[StaleKey] = field(default_factory=list)

    def skip(self, reason: str, count: int = 1) -> None:
        if count > 0:
            self.unchecked[reason] += count


@dataclass(slots=True, kw_only=True)
class Report:
    contract: str
    deep: bool
    dead_letters: str
    source_records: int = 0
    outputs: list[OutputReport] = field(default_factory=list)
    # Records of the DLQ that are no dead letters.
    strays: Findings = field(default_factory=Findings)

    @property
    def failed(self) -> bool:
        return bool(self.strays.problems) or any(each.problems or each.stale for each in self.outputs)

    @property
    def complete(self) -> bool:
        return not any(each.unchecked for each in self.outputs)

    @property
    def result(self) -> Literal["failed", "unchecked", "partial", "verified"]:
        if self.failed:
            return "failed"
        if not any(each.partitions for each in self.outputs):
            return "unchecked"
        return "verified" if self.complete else "partial"

    def as_json(self) -> dict[str, Any]:
        counts = ("delivered", "dead_letters", "redriven", "superseded", "values_matched", "not_owed")
        return {
            "contract": self.contract,
            "result": self.result,
            "deep": self.deep,
            "source_records": self.source_records,
            "outputs": [
                {name: getattr(each, name) for name in ("source", "topic", *counts, "unchecked")}
                | _findings_json(each)
                | {"stale_keys": [asdict(key) for key in each.stale]}
                for each in self.outputs
            ],
            "dead_letters": {"topic": self.dead_letters} | _findings_json(self.strays),
        }

    def as_text(self) -> str:
        lines = [line for each in self.outputs for line in self._output_lines(each)]
        if self.strays.problems:
            lines += [self.dead_letters, *_findings_lines(self.strays)]
        claim = "in each output or the DLQ exactly once, in order"
        if any(each.not_owed for each in self.outputs):
            claim += ", up to where an output was switched off"
        values = "" if self.deep else " Keys, headers and values were not compared: add --deep."
        verdict = {
            "failed": f"Verification of {self.contract} failed.",
            "unchecked": f"Nothing of {self.contract} could be checked.",
            "partial": f"Verified in part: each record that could be checked is {claim}.{values}",
            "verified": f"Verified: each of {self.source_records:,} source records is {claim}.{values}",
        }
        return "\n".join([*lines, verdict[self.result]])

    def _output_lines(self, output: OutputReport) -> list[str]:
        counts = f"{output.delivered:,} delivered, {output.dead_letters:,} dead-lettered"
        if output.redriven or output.superseded:
            counts += f" ({output.redriven:,} redriven, {output.superseded:,} superseded)"
        if self.deep:
            counts += f", {output.values_matched:,} values match"
        lines = [f"{output.source} -> {output.topic}: {counts}", *_findings_lines(output)]
        if output.not_owed:
            lines.append(f"  switched off: not owed the {output.not_owed:,} source offsets past its cursor")
        if output.stale:
            lines.append(f"  FAILED: {len(output.stale):,} keys whose latest record is a dead letter")
            lines += [f"    {key}: {key.effect}" for key in output.stale[:MAX_EXAMPLES]]
            lines.append(
                "    fix: correct the contract and run `gateway dlq redrive`, or send the keys again"
            )
        return lines + [
            f"  not checked ({reason}): {count:,} {UNCHECKED[reason]}"
            for reason, count in output.unchecked.items()
        ]


def _findings_json(findings: Findings) -> dict[str, Any]:
    return {"problems": findings.problems, "examples": [asdict(each) for each in findings.examples]}


def _findings_lines(findings: Findings) -> list[str]:
    lines = []
    for problem, count in findings.problems.items():
        lines.append(f"  FAILED: {count:,} {problem}")
        lines += [
            f"    {each.record}: {each.detail}" for each in findings.examples if each.problem == problem
        ]
    return lines
