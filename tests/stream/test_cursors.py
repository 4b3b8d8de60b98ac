import random

import pytest

from gateway.stream.cursors import Lane, advance, catch_up_lane, lanes_of, live_lane

OUTPUTS = ("a", "b", "c", "d")


def serve(lane, position, cursors, written, end):
    """Write the lane's records up to `end`, as a transaction would."""
    end = max(min(end, lane.until), lane.start)
    for topic in lane.outputs:
        written[topic] += range(lane.start, end)
    return advance(position, cursors, lane, end)


@pytest.mark.parametrize("seed", range(200))
def test_no_order_of_holds_and_reads_skips_or_repeats_a_record(seed):
    chance = random.Random(seed)
    starts = {topic: chance.choice([0, 0, chance.randrange(50)]) for topic in OUTPUTS}
    position, cursors, log_end = min(starts.values()), dict(starts), 50
    written = {topic: [] for topic in OUTPUTS}
    backfill_ends = {topic: chance.randrange(50) for topic in OUTPUTS if seed % 2}

    for _ in range(100):
        log_end += chance.randrange(5)
        writable = [topic for topic in OUTPUTS if chance.random() < 0.7]
        for reader in (1, 0):
            if lane := lanes_of(position, cursors, writable, backfill_ends)[reader]:
                assert set(lane.outputs) <= set(writable)
                end = min(lane.start + chance.randrange(10), log_end)
                position, cursors = serve(lane, position, cursors, written, end)
    for _ in OUTPUTS * 2:
        for reader in (1, 0):
            if lane := lanes_of(position, cursors, OUTPUTS, backfill_ends)[reader]:
                position, cursors = serve(lane, position, cursors, written, log_end)

    assert written == {topic: list(range(starts[topic], log_end)) for topic in OUTPUTS}
    assert live_lane(position, cursors, OUTPUTS).outputs == OUTPUTS


@pytest.mark.parametrize("new_cursor", [0, 900], ids=["behind", "ahead"])
def test_a_new_output_never_takes_the_live_lane_from_an_existing_one(new_cursor):
    lane = live_lane(500, {"old": 500, "new": new_cursor}, ["new", "old"])

    assert (lane.outputs, lane.start) == (("old",), 500)


def test_a_briefly_held_output_does_not_wait_for_a_backfill():
    lane = catch_up_lane(500, {"live": 500, "held": 490, "new": 0}, ["live", "held", "new"])

    assert (lane.outputs, lane.start, lane.until) == (("held",), 490, 500)


def test_a_stale_lane_cannot_move_a_cursor():
    with pytest.raises(AssertionError):
        advance(10, {"a": 10}, Lane(outputs=("a",), start=5, until=20, live=True), 15)
