"""The benchmark's check of outputs passes right results and refuses wrong ones."""

import copy
import hmac
import time

import pytest

from bench.contenders import CONTENDERS
from bench.orders import ORDERS
from bench.peers.protection import Protection, derive_key
from bench.stage import BenchError, staged
from bench.verify import verify
from bench.workload import SECRET, Dataset
from gateway.local.toolchain import quiet


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    path = tmp_path_factory.mktemp("bench") / "records"
    return Dataset(ORDERS, path, count=1000, seed=1, start_ms=int(time.time() * 1000))


def test_the_peers_hash_is_hmac_sha256():
    expected = hmac.new(derive_key(SECRET, "hash"), "zoë@example.com".encode(), "sha256").hexdigest()

    assert Protection(SECRET).hash("zoë@example.com") == expected


def test_only_the_right_result_passes(dataset):
    with staged(ORDERS, CONTENDERS["handwritten"], quiet) as stage:
        producer = stage.cluster.producer()
        stage.send(producer, dataset.records())
        stage.await_processed()
        assert verify(stage, dataset) == len(dataset.bad) > 0

        other_value = copy.deepcopy(dataset)
        other_value.digests["orders.v2", 0][0] ^= 1
        with pytest.raises(BenchError, match=r"orders\.v2 has a wrong value"):
            verify(stage, other_value)

        stage.sent[0] += 1
        with pytest.raises(BenchError, match=r"orders lacks orders\.raw/0/"):
            verify(stage, dataset)
        stage.sent[0] -= 1

        for topic, complaint in [("orders.dlq", "these differ"), ("orders", "where nothing is due")]:
            producer.produce(topic, b"", partition=0, headers={"gateway.source": "orders.raw/0/0"})
            producer.flush()
            with pytest.raises(BenchError, match=complaint):
                verify(stage, dataset)
