import math
from contextlib import ExitStack, closing, nullcontext
from itertools import count

import pytest
from confluent_kafka import KafkaError, KafkaException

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


@pytest.mark.parametrize("lost_answers", [2, math.inf])
def test_a_request_whose_broker_has_left_is_made_again_for_a_while(
    cluster, unique, monkeypatch, lost_answers
):
    # The shared client, since one that is collected with requests in flight can abort the process.
    topic, losses = cluster.ensure_topic(unique, partitions=1), count()

    def result(future):
        if next(losses) % (lost_answers + 2) < lost_answers:
            raise KafkaException(KafkaError(KafkaError._DESTROY_BROKER))
        return future.result()

    monkeypatch.setattr(cluster, "result", result)
    monkeypatch.setattr("gateway.cluster.REQUEST_TIMEOUT_S", 2)

    with (
        pytest.raises(KafkaException, match="_DESTROY_BROKER") if lost_answers == math.inf else nullcontext()
    ):
        answers = cluster.topic(unique), cluster.still_exist([topic]), cluster.end_offsets(unique, [0])
        assert answers == (topic, True, {0: 0})
