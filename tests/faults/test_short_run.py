from tests.faults import suite
from tests.faults.judge import DLQ, SOURCE

# As many as fit in a minute.
KINDS = ("kill", "join-and-leave", "registry-outage", "oversized-record", "denied-output", "reload")


def test_a_short_run_on_one_broker_finds_nothing(tmp_path):
    plan = suite.Plan(kinds=KINDS, faults=len(KINDS), records=0, rate=1000, brokers=1, seed=1)

    judge, times = suite.run(plan, tmp_path, print)

    assert not judge.findings, judge.examples
    assert times.keys() == set(KINDS)
    assert judge.counts[SOURCE] > 5000 and judge.counts[DLQ] > 50
