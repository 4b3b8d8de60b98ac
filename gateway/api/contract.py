"""A contract, for a producer's own code and tests."""

import os
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeAlias

from gateway.api.checking import Converter, NaturalJudge
from gateway.contract.load import load_contracts
from gateway.contract.model import Contract
from gateway.pipeline.offline import Verdict
from gateway.pipeline.outcome import Violation

# Kafka clients give pairs, because a name can repeat.
_Headers: TypeAlias = Mapping[str, str | bytes | None] | Sequence[tuple[str, str | bytes | None]]


class InvalidRecord(ValueError):
    """A record breaks its contract. Its text quotes no value."""

    def __init__(self, violations: Sequence[Violation]) -> None:
        super().__init__(tuple(violations))
        self.violations = tuple(violations)

    def __str__(self) -> str:
        return "\n".join(each.describe() for each in self.violations)


@dataclass(frozen=True, slots=True, kw_only=True)
class Validation:
    """True if the record would not become a dead letter."""

    violations: tuple[Violation, ...]
    # From rules that only warn, and from undeclared fields.
    warnings: tuple[Violation, ...]
    # The topics that the record would reach.
    outputs: tuple[str, ...]

    def __bool__(self) -> bool:
        return not self.violations

    def raise_if_invalid(self) -> None:
        if self.violations:
            raise InvalidRecord(self.violations)


def load_contract(folder: str | os.PathLike[str], name: str | None = None) -> "DataContract":
    """Load the contract in a folder, or the one called `name` in a folder of them.

    Raises ContractError with every finding, FileNotFoundError, or LookupError for a wrong or missing name.
    """
    contracts = load_contracts(Path(folder))
    named = [each for each in contracts if name in (None, each.name)]
    if len(named) != 1:
        raise LookupError(f"name one of the contracts in {folder}: {', '.join(c.name for c in contracts)}")
    return DataContract(named[0])


class DataContract:
    """Runs the code that the gateway runs. It needs no broker and no secret, and is safe from any thread."""

    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self._lock = threading.Lock()
        self._converter = cache(lambda number: Converter(contract, contract.versions[number]))
        self.name: str = contract.name
        self.source: str = contract.source
        self.versions: tuple[int, ...] = tuple(contract.versions)

    def __repr__(self) -> str:
        return f"<DataContract {self.name}, versions {', '.join(map(str, self.versions))}>"

    @cached_property
    def _judge(self) -> NaturalJudge:
        return NaturalJudge(self._contract)

    def validate(
        self,
        record: Any,
        *,
        version: int | None = None,
        event: str | None = None,
        key: str | bytes | None = None,
        headers: _Headers | None = None,
        timestamp: datetime | None = None,
    ) -> Validation:
        """Say what the gateway would do with a record, or with None, a tombstone."""
        if record is None:
            written = tuple(output.topic for output in self._contract.written_outputs)
            return Validation(violations=(), warnings=(), outputs=written)
        verdict = self._check(self._judge, record, version, event, key, headers, timestamp)
        return Validation(
            violations=verdict.violations, warnings=verdict.warnings, outputs=tuple(verdict.values)
        )

    def convert(
        self,
        record: Any,
        *,
        to: int,
        version: int | None = None,
        event: str | None = None,
        key: str | bytes | None = None,
        headers: _Headers | None = None,
        timestamp: datetime | None = None,
    ) -> Any:
        """Return the record in version `to`, with nothing protected. Raises InvalidRecord."""
        require_known(self._contract, to)
        if record is None:
            return None
        verdict = self._check(self._converter(to), record, version, event, key, headers, timestamp)
        if verdict.violations:
            raise InvalidRecord(verdict.violations)
        (converted,) = verdict.values.values()
        return converted

    def _check(
        self,
        judge: NaturalJudge,
        record: Any,
        version: int | None,
        event: str | None,
        key: str | bytes | None,
        headers: _Headers | None,
        timestamp: datetime | None,
    ) -> Verdict:
        require_known(self._contract, version, event)
        if not isinstance(timestamp, datetime | None):
            raise TypeError(f"the timestamp is a datetime, not {type(timestamp).__name__}")
        if timestamp and timestamp.utcoffset() is None:
            raise ValueError("the timestamp needs a time zone")
        pairs = headers.items() if isinstance(headers, Mapping) else headers or ()
        with self._lock:
            return judge.check_record(
                record,
                version=version,
                event=event,
                key=_encoded(key),
                headers=[(name, _encoded(value)) for name, value in pairs],
                timestamp=round((timestamp.timestamp() if timestamp else time.time()) * 1000),
            )


def require_known(contract: Contract, version: int | None, event: str | None = None) -> None:
    if version is not None and version not in contract.versions:
        known = ", ".join(map(str, contract.versions))
        raise LookupError(f"{contract.name} has no version {version!r}, only {known}")
    if event is not None and event not in contract.event_names:
        raise LookupError(f"{contract.name} has no event type {event!r}")


def _encoded(text: str | bytes | None) -> bytes | None:
    if not isinstance(text, str | bytes | None):
        raise TypeError(f"a key or header is text or bytes, not {type(text).__name__}")
    return text.encode() if isinstance(text, str) else text
