"""`halt_above`."""

import time
from collections import Counter

import pytest

from gateway.stream.batch import Batch
from gateway.stream.brake import Brake
from gateway.stream.ledger import Hold, Ledger, Progress, Setup
from gateway.stream.retries import Retries
from tests.support.rig import order, wait_for


def batch(good, bad):
    return [Batch(0, written=Counter(out=good), missed=Counter(out=bad))]


@pytest.mark.parametrize(
    ("share", "history", "halted"),
    [
        pytest.param(0.1, [(0, 1)], False, id="one-bad-record-says-nothing"),
        pytest.param(0.1, [(0, 1)] * 11, True, id="a-trickle-of-bad-records"),
        pytest.param(0.1, [(900, 100)], False, id="at-the-limit"),
        pytest.param(0.1, [(10**6, 0), (0, 200)], True, id="old-good-records-do-not-hide-a-flood"),
        pytest.param(0.1, [(0, 500), (10, 0)], False, id="a-halted-batch-is-not-counted"),
        pytest.param(0, [(5000, 1)], True, id="zero-allows-none"),
        pytest.param(None, [(0, 5000)], False, id="off"),
    ],
)
def test_when_it_halts(share, history, halted):
    brake = Brake(share)

    verdicts = [brake.halts(batch(good, bad)) for good, bad in history]

    assert bool(verdicts[-1]) == halted


@pytest.mark.parametrize(
    ("code", "cursor", "committed", "still_held"),
    [
        pytest.param("halted", 5, (0, 0), True, id="nothing-committed"),
        pytest.param("halted", 5, (0, 9), False, id="the-share-was-raised"),
        pytest.param("halted", 10, (0, 0), False, id="nothing-left-to-try"),
        pytest.param("unwritable", 5, (0, 9), True, id="dead-letters-prove-nothing"),
        pytest.param("unwritable", 5, (1, 0), False, id="written"),
    ],
)
def test_what_ends_an_earlier_owners_hold(code, cursor, committed, still_held):
    setup = Setup(holds={"out": Hold(code=code, message="")})
    ledger = Ledger(progress=Progress(position=10, cursors={"out": cursor}), setup=setup)
    retries = Retries()

    retries.inherit([ledger])
    retries.end_for(batch(*committed)[0])

    assert bool(retries.on_trial({0: ledger}, {0: 10})) == still_held


def test_only_the_failing_output_pauses_and_a_commit_ends_it(rig):
    rig.contract["halt_above"] = 0.1
    rig.versions[2]["rules"]["mistake"] = "message.total.currency != 'EUR'"
    rig.create_source()
    rig.start()

    rig.send(*map(order, range(500)))
    rig.wait_for_records(rig.v1, 500)
    assert "over halt_above" in rig.wait_for_hold(rig.v2, "halted")["message"]
    assert len(rig.read(rig.dlq)) <= 10

    # Neither a retry nor a reload that mends nothing lifts the hold.
    time.sleep(3)
    rig.contract["description"] = "Edited."
    rig.save()
    wait_for(lambda: rig.log().count("contract_started") > 1, what=rig.log)
    time.sleep(3)
    assert "output_resumed" not in rig.log()

    del rig.versions[2]["rules"]["mistake"]
    rig.save()
    rig.assert_exactly_once()
    assert len(rig.read(rig.v2)) >= 490
    wait_for(lambda: rig.status()["outputs"][rig.v2]["state"] == "live", what=rig.log)
