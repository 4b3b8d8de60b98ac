import pytest

from gateway.stream.pace import Pace, memory_share


def test_transactions_shrink_to_what_a_slow_output_takes_and_grow_again():
    pace, bytes_per_second, write_timeout_s = Pace(), 100_000, 5
    full, seconds = pace.live(0).size, []
    for _ in range(50):
        size = pace.live(0).size
        seconds.append(min(size / bytes_per_second, write_timeout_s))
        pace.note_commit(size, seconds[-1])
    assert all(1.5 < each < 2.5 for each in seconds[6:])

    for _ in range(60):
        pace.note_commit(1000, 0.01)
    assert pace.live(0).size == full


def test_slow_records_are_taken_a_few_at_a_time_and_quick_ones_in_full_chunks_again():
    pace, record_s = Pace(), 0.5
    full = pace.live(0).chunk

    pace.note_turn(full * record_s)
    assert pace.live(0).chunk * record_s == 1

    for _ in range(full):
        pace.note_turn(0.01)
    assert pace.live(0).chunk == full


def test_many_contracts_together_take_no_more_than_a_few():
    def total(contracts):
        pace = Pace()
        pace.share = memory_share(contracts)
        return round(pace.live(0).size * contracts), round(pace.live(0).records * contracts)

    assert total(1) < total(2) == total(50) == total(500)


def test_a_catch_up_takes_short_turns_beside_live_records_unless_commits_are_slow():
    pace = Pace()
    short = pace.catch_up(10**6, live_records=10).work_s
    pace.note_commit(1000, 0.2)
    assert pace.catch_up(10**6, live_records=10).work_s == short
    pace.note_commit(1000, 0.2)

    assert (
        short < pace.catch_up(10**6, live_records=10).work_s < pace.catch_up(10**6, live_records=None).work_s
    )


@pytest.mark.parametrize("live_per_second", [100, 10_000, 40_000, 80_000])
@pytest.mark.parametrize("catch_up_cost_s", [5e-6, 2e-5])
def test_a_catch_up_outruns_the_live_records_whenever_there_is_time_for_both(
    live_per_second, catch_up_cost_s
):
    pace, live_cost_s, commit_s = Pace(), 2e-6, 0.01
    live, gained = 0, 0
    for _ in range(100):
        budget, caught = pace.catch_up(10**6, live_records=live), 0
        while not budget.is_spent(caught, 0, caught * catch_up_cost_s):
            caught += 50
        live = round(live_per_second * (caught * catch_up_cost_s + live * live_cost_s + commit_s))
        gained += caught - live
    assert (gained > 0) == (live_per_second * (live_cost_s + catch_up_cost_s) < 1)
