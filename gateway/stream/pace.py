"""How much one turn of the loop takes on."""

import math
import time
from dataclasses import dataclass, replace

_MAX_RECORDS = 30_000
_MAX_BYTES = 24 * 2**20
_MIN_BYTES = 64 * 1024
# Well inside the time that a write has, so that a slow output still gets through.
_LONGEST_COMMIT_S = 2.0
# Only a backlog fills a turn. A commit takes some 10 ms, in which nothing is processed.
_LIVE_WORK_S = 0.25
# A live record that comes meanwhile waits for this.
_CATCH_UP_WORK_S = 0.1
_SEND_LATE_S = 30.0
_SHARED_WORK_S = 0.002
# Up to this many contracts in a process each have full buffers. More of them divide the same memory.
_FULL_SHARES = 2
# So many records and their writes stay in the processor's cache from reading to sending.
MAX_CHUNK = 256
_CHUNK_PER_SECOND = 50_000
# Well inside a transaction's timeout, however little of the processor a contract gets.
LONGEST_TURN_S = 1.0


def memory_share(contracts: int) -> float:
    return _FULL_SHARES / max(contracts, _FULL_SHARES)


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    # How long to wait for the first record, and how much CPU time to spend after it.
    wait_s: float
    work_s: float
    records: float
    size: float
    # The clock is read only after so many records.
    chunk: int
    # A short turn goes on until it has so many.
    least_records: int = 0

    def is_spent(self, records: int, size: int, work_s: float) -> bool:
        longest_s = self.work_s if records >= self.least_records else _CATCH_UP_WORK_S
        return records >= self.records or size > self.size or work_s > longest_s


class Pace:
    """It outlives a session, or a transaction that is too large to commit would be tried for ever."""

    def __init__(self) -> None:
        self.share = 1.0
        self._size: float = _MAX_BYTES
        self._commit_s = self._last_commit_s = 0.0
        self._late_until = 0.0
        self._chunk = MAX_CHUNK

    @property
    def sends_early(self) -> bool:
        """Whether a transaction may begin while records are still being processed for it."""
        return time.monotonic() >= self._late_until

    def send_late(self) -> None:
        """For a while: whatever went wrong in an open transaction would do so again."""
        self._late_until = time.monotonic() + _SEND_LATE_S

    def note_turn(self, seconds: float) -> None:
        """Slow records must not keep a worker from its group for so long that it loses their partition."""
        if seconds > 2 * LONGEST_TURN_S:
            self._chunk = max(int(self._chunk * LONGEST_TURN_S / seconds), 1)
        else:
            self._chunk = min(self._chunk + 1, MAX_CHUNK)

    def note_commit(self, size: int, seconds: float) -> None:
        """One that failed counts too."""
        # One slow commit is a pause of the broker's, and live records have waited enough for it.
        self._commit_s, self._last_commit_s = min(seconds, self._last_commit_s, _LONGEST_COMMIT_S), seconds
        fitting = size * _LONGEST_COMMIT_S / seconds if seconds > _LONGEST_COMMIT_S else self._size * 1.1
        self._size = min(max(fitting, _MIN_BYTES), _MAX_BYTES)

    def live(self, wait_s: float) -> Budget:
        return self._budget(wait_s, _LIVE_WORK_S, _MAX_RECORDS)

    def catch_up(self, allowance: float, *, live_records: int | None) -> Budget:
        """While live records are coming, it takes short turns, so that they hardly wait.

        `live_records` is how many the last turn had, or None if the source has been quiet.
        """
        if live_records is None:
            return self._budget(0.005, _CATCH_UP_WORK_S, allowance)
        # Where commits are slow, the shortest turns would save little.
        short_s = min(max(_SHARED_WORK_S, self._commit_s / 5), _CATCH_UP_WORK_S)
        # It must outrun the live records, or it would never reach them.
        return replace(self._budget(0.001, short_s, allowance), least_records=2 * live_records)

    def _budget(self, wait_s: float, work_s: float, records: float) -> Budget:
        return Budget(
            wait_s=wait_s,
            work_s=work_s,
            records=min(records, _MAX_RECORDS * self.share),
            size=min(self._size, _MAX_BYTES * self.share),
            chunk=min(math.ceil(work_s * _CHUNK_PER_SECOND), self._chunk),
        )
