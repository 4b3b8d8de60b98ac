"""Says when so many of an output's records are bad that it should pause, not drain into the DLQ. Pure."""

from collections import Counter
from collections.abc import Sequence

from gateway.stream.batch import Batch

# The share is taken over a transaction's records and about this many before them.
_RECENT_RECORDS = 1000
# Fewer say too little: the first record could be the one bad one in a million.
_LEAST_RECORDS = 100


class Brake:
    def __init__(self, halt_above: float | None) -> None:
        self._halt_above = halt_above
        # For each output, how many recent records there were, and how many of them it missed.
        self._recent: dict[str, tuple[float, float]] = {}

    def halts(self, batches: Sequence[Batch]) -> dict[str, str]:
        """Return the outputs that these batches would take over the limit, each with the reason."""
        if self._halt_above is None:
            return {}
        written, missed = Counter[str](), Counter[str]()
        for batch in batches:
            written.update(batch.written)
            missed.update(batch.missed)
        recent, halts = {}, {}
        for topic in written:
            records, bad = self._recent.get(topic, (0, 0))
            records, bad = records + written[topic] + missed[topic], bad + missed[topic]
            if missed[topic] and bad > self._halt_above * max(records, _LEAST_RECORDS):
                halts[topic] = (
                    f"{bad / records:.0%} of its next records are bad, which is over halt_above: "
                    "see why with `gateway migrate rehearse`, then mend the contract or raise halt_above"
                )
            weight = _RECENT_RECORDS / max(records, _RECENT_RECORDS)
            recent[topic] = records * weight, bad * weight
        if not halts:
            self._recent |= recent
        return halts
