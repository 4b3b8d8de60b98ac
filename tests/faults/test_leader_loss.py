from contextlib import ExitStack, closing

from gateway.cluster import REQUEST_TIMEOUT_S, Cluster
from gateway.local.broker import Broker, seats
from tests.faults.world import start_together


def test_admin_requests_outlive_the_broker_that_they_went_to():
    with ExitStack() as stack:
        brokers = {seat.node_id: stack.enter_context(closing(Broker(seat=seat))) for seat in seats(3)}
        start_together(brokers.values())
        cluster = Cluster(",".join(broker.bootstrap for broker in brokers.values()))
        cluster.ensure_topic("kept", partitions=1, replication=3)

        brokers[cluster.admin.list_topics(timeout=REQUEST_TIMEOUT_S).controller_id].kill()

        assert cluster.topic("kept").replication == 3
