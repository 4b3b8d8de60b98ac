"""Holds that a single broker cannot be made to show."""

from gateway.cluster import Topic
from gateway.stream.admission import Facts, OutputFacts, SourceFacts, admit
from gateway.stream.ledger import Ledger


def facts(source_end):
    def topic(name):
        return Topic(name=name, id=name, partitions=1, replication=1, config={})

    ends = {0: source_end}
    output = OutputFacts(topic=topic("out"), fingerprint="", key_id=(), policies={}, starts={0: 100})
    source = SourceFacts(topic=topic("raw"), first={0: 0}, end=ends, stable_end=ends)
    return Facts(now_ms=1, source=source, outputs={"out": output})


def test_a_source_that_lost_its_tail_holds_the_output():
    running = admit(0, Ledger(), facts(100), Ledger())

    after_an_unclean_election = admit(0, running, facts(90), running)

    assert running.setup.holds == {}
    assert after_an_unclean_election.setup.holds["out"].code == "source-truncated"
    assert after_an_unclean_election.cursors == {"out": 100}
