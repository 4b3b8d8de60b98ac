"""Outputs that failed a transaction: each rests, is tried again, and stays held until a try commits."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from gateway.stream.batch import Batch
from gateway.stream.ledger import RETRIED_CODES, Hold, Ledger

_FIRST_REST_S = 1.0
_MAX_REST_S = 30.0


@dataclass(slots=True)
class _Failure:
    hold: Hold
    rest_s: float = 0.0
    until: float = 0.0


class Retries:
    def __init__(self) -> None:
        self._failures: dict[str, _Failure] = {}

    def rest(self, code: str, causes: Mapping[str, str]) -> None:
        for topic, cause in causes.items():
            earlier = self._failures.get(topic)
            rest_s = min(max(earlier.rest_s * 2 if earlier else 0, _FIRST_REST_S), _MAX_REST_S)
            hold = Hold(code=code, message=cause)
            self._failures[topic] = _Failure(hold, rest_s, time.monotonic() + rest_s)

    def resting(self) -> dict[str, Hold]:
        return {topic: each.hold for topic, each in self._failures.items() if each.until > time.monotonic()}

    def inherit(self, ledgers: Iterable[Ledger]) -> None:
        """A restart, a reload or a new owner does not show that the cause is gone."""
        for ledger in ledgers:
            for topic, hold in ledger.setup.holds.items():
                if hold.code in RETRIED_CODES:
                    self._failures.setdefault(topic, _Failure(hold))

    def on_trial(self, ledgers: Mapping[int, Ledger], source_ends: Mapping[int, int]) -> frozenset[str]:
        """One that has rested and has nothing left to try is forgotten, or it would stay held."""
        for topic in self._failures.keys() - self.resting().keys():
            if all(ledger.cursors.get(topic, 0) >= source_ends[p] for p, ledger in ledgers.items()):
                del self._failures[topic]
        return frozenset(self._failures)

    def end_for(self, committed: Batch) -> bool:
        """Return whether any ended. Dead letters alone do not show that a topic can be written."""
        ended = [
            topic
            for topic, each in self._failures.items()
            if committed.written[topic] or (each.hold.code == "halted" and committed.missed[topic])
        ]
        for topic in ended:
            del self._failures[topic]
        return bool(ended)
