"""Recovery that must not wait for a timeout."""

from gateway.stream.state import LEDGERS, StateTopic
from tests.support.rig import order


def test_a_restart_ends_the_transaction_that_its_predecessor_left_open(rig):
    rig.create_source(1)
    state = StateTopic(rig.cluster, rig.name)
    state.ensure(1)
    settings = {"transactional.id": f"gateway.{rig.name}.{rig.raw}.same", "transaction.timeout.ms": 600_000}
    predecessor = rig.cluster.producer(settings)
    predecessor.init_transactions(30)
    predecessor.begin_transaction()
    predecessor.produce(state.name, b"{}", b"unfinished", LEDGERS)
    predecessor.flush(30)

    rig.start("--worker-id", "same")
    rig.send(order(1))

    rig.wait_for_records(rig.v2, 1)
