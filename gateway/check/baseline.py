"""What contracts are compared with."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from gateway.contract.diagnostics import Diagnostic
from gateway.contract.load import Reading

NO_BASELINE = "no-baseline"


class BaselineUnavailable(Exception):
    """The baseline, or a part of it, cannot be read. That is never taken for "nothing breaks"."""

    def __init__(self, message: str, fix: str) -> None:
        super().__init__(message, fix)
        self.message = message
        self.fix = fix

    def finding(self, path: object) -> Diagnostic:
        return Diagnostic(path=str(path), code=NO_BASELINE, message=self.message, fix=self.fix)


class Baseline(Protocol):
    def compare(self, readings: Sequence[Reading]) -> Iterable[Diagnostic]:
        """Yield what is wrong with going from the baseline to these contracts."""
