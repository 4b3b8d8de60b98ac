"""Runs every check on a folder of contracts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gateway.check.baseline import NO_BASELINE, Baseline
from gateway.check.consumers import check_consumers
from gateway.check.examples import check_examples
from gateway.check.migrations import check_migrations
from gateway.check.personal import check_personal_data
from gateway.contract.diagnostics import Diagnostic
from gateway.contract.load import read_contracts
from gateway.contract.model import Contract
from gateway.contract.source import Read


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    # How many contract files were found.
    checked: int
    # In file order.
    findings: tuple[Diagnostic, ...]
    # Ready to run. Empty if there is any error.
    contracts: tuple[Contract, ...]

    @property
    def errors(self) -> list[Diagnostic]:
        return [each for each in self.findings if each.severity == "error"]

    @property
    def undecided(self) -> bool:
        """Whether all that is wrong is that a comparison could not be made."""
        return {each.code for each in self.errors} == {NO_BASELINE}


def check_folder(
    folder: Path,
    baseline: Baseline | None = None,
    read: Read = Path.read_bytes,
    paths: Sequence[Path] | None = None,
) -> Report:
    """Without the contracts' `paths`, it lists the folder, and raises OSError if it cannot."""
    readings, findings = read_contracts(folder, read, paths)
    for reading in readings:
        if reading.contract and reading.document:
            events = reading.by_event().values()
            findings += [found for each in events for found in check_personal_data(each)]
            findings += check_consumers(reading)
            if not reading.errors:
                findings += check_examples(reading.contract, reading.document.examples)
                for event in reading.contract.by_event:
                    findings += check_migrations(event, reading.document.examples)
    if baseline and readings:
        findings += baseline.compare(readings)
    sound = all(each.severity != "error" for each in findings)
    return Report(
        checked=len(readings),
        findings=tuple(sorted(set(findings))),
        contracts=tuple(each.contract for each in readings if each.contract and sound),
    )
