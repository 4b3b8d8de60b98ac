"""Which outputs of one source partition are served by which reader. Pure.

An output's cursor is the next source offset that it needs. Outputs at the partition's `position`
are live. One that is behind is served by the catch-up reader until its cursor meets another's, and
one that is ahead waits until the live ones reach it. Only equal cursors move together, so no output
can skip or repeat a record.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Final

UNBOUNDED: Final = 2**63


@dataclass(frozen=True, slots=True, kw_only=True)
class Lane:
    """Outputs that all need the source from `start`, and go on together up to `until`."""

    outputs: tuple[str, ...]
    start: int
    until: int
    live: bool


def live_lane(position: int, cursors: Mapping[str, int], writable: Collection[str]) -> Lane | None:
    offsets = [cursors[topic] for topic in writable]
    if not offsets:
        return None
    # If the live outputs are held, the nearest of the others takes their place.
    start = max((offset for offset in offsets if offset <= position), default=min(offsets))
    return _lane(start, cursors, writable, live=True)


def catch_up_lane(position: int, cursors: Mapping[str, int], writable: Collection[str]) -> Lane | None:
    """The nearest outputs go first, so that one that was briefly held does not wait for a backfill."""
    live = live_lane(position, cursors, writable)
    behind = [cursors[topic] for topic in writable if live and cursors[topic] < live.start]
    return _lane(max(behind), cursors, writable, live=False) if behind else None


def lanes_of(
    position: int, cursors: Mapping[str, int], writable: Collection[str], backfill_ends: Mapping[str, int]
) -> tuple[Lane | None, Lane | None]:
    """Return what the live reader serves, and what the catch-up reader does.

    Where no output is past its backfill, the foremost are a backfill too, and a rate cap is for them.
    """
    live = live_lane(position, cursors, writable)
    if live and live.start < (end := min(backfill_ends.get(topic, 0) for topic in live.outputs)):
        return None, replace(live, until=min(live.until, end))
    return live, catch_up_lane(position, cursors, writable)


def _lane(start: int, cursors: Mapping[str, int], writable: Collection[str], *, live: bool) -> Lane:
    return Lane(
        outputs=tuple(topic for topic in writable if cursors[topic] == start),
        start=start,
        until=min((cursors[topic] for topic in writable if cursors[topic] > start), default=UNBOUNDED),
        live=live,
    )


def advance(position: int, cursors: Mapping[str, int], lane: Lane, end: int) -> tuple[int, dict[str, int]]:
    """Return the position and cursors once the lane's outputs have every record below `end`."""
    if not lane.start <= end <= lane.until or any(cursors[topic] != lane.start for topic in lane.outputs):
        raise AssertionError("a lane moved that does not match its cursors")
    return end if lane.live else position, {**cursors, **dict.fromkeys(lane.outputs, end)}
