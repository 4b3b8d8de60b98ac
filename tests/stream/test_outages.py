"""An outage holds the work and never dead-letters it."""

import asyncio
import socket
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager

import aiohttp
import pytest
from aiohttp import web
from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient

from gateway.cluster import Cluster
from gateway.local.broker import Broker
from gateway.local.process import Child, free_port
from gateway.stream.membership import Membership, group_of
from gateway.stream.reader import Reader, read_partition
from tests.support.load import load, wait_until_writing
from tests.support.rig import CRASH_SAFE_KAFKA, Rig, order, rules_of, source_of, wait_for


def test_a_broker_restart_loses_and_repeats_nothing(unique, tmp_path):
    with (
        Broker(version=CRASH_SAFE_KAFKA) as broker,
        (rig := Rig(Cluster(broker.bootstrap), unique, tmp_path)).resources,
    ):
        rig.create_source(2)
        rig.start()

        with load(rig, 500):
            wait_until_writing(rig)
            broker.kill()
            assert rig.get("/readyz")["ready"]
            broker.start()
            wait_until_writing(rig, timeout_s=60)

        rig.assert_exactly_once()


def test_it_waits_for_a_source_that_does_not_exist_yet(rig):
    rig.start()
    assert "does not exist" in rig.status()["problem"]

    rig.create_source(1)
    rig.send(order(1))

    rig.wait_for_records(rig.v2, 1)
    assert rig.status()["problem"] is None


def test_an_output_that_refuses_writes_does_not_stall_the_other_and_catches_up(rig):
    rig.create_source(2)
    rig.start()
    rig.send(order(1))
    rig.wait_for_records(rig.v2, 1)

    rig.configure(rig.v2, message_timestamp_before_max_ms=1000)
    rig.send(*map(order, range(2, 200)), order(200, total_cents=0), timestamp=5)
    rig.wait_for_records(rig.v1, 199)
    assert "INVALID_" in rig.wait_for_hold(rig.v2, "unwritable")["message"]
    assert len(rig.read(rig.v2)) == 1
    rig.configure(rig.v2, message_timestamp_before_max_ms=2**63 - 1)

    rig.assert_exactly_once()
    assert {rule for letter in rig.read(rig.dlq) for rule in rules_of(letter)} == {"positive-total"}


def test_nothing_is_committed_past_a_dead_letter_that_cannot_be_written(rig):
    rig.create_source(1)
    rig.cluster.ensure_topic(rig.dlq, partitions=1, config={"cleanup.policy": "compact"})
    rig.start()
    rig.send(order(1, total_cents=0), order(2))

    assert "is compacted" in rig.status()["problem"]
    assert rig.read(rig.v1) == []
    rig.configure(rig.dlq, cleanup_policy="delete")
    rig.assert_exactly_once()


def test_a_schema_that_the_registry_refuses_holds_only_its_output(rig):
    rig.start()
    rig.registry.register_schema(f"{rig.v2}-value", Schema('"string"'))
    rig.create_source(1)
    rig.send(order(1))

    rig.wait_for_records(rig.v1, 1)
    assert rig.wait_for_hold(rig.v2, "schema-refused")
    assert (rig.read(rig.v2), rig.read(rig.dlq)) == ([], [])
    rig.registry.delete_subject(f"{rig.v2}-value")
    rig.assert_exactly_once()


@contextmanager
def faulty_proxy(target, faults):
    """Forward to a registry, but answer each path in `faults` with its status."""

    async def forward(request):
        if request.path in faults:
            return web.json_response({"error_code": 50001, "message": "no"}, status=faults[request.path])
        headers = {"Content-Type": request.content_type}
        async with aiohttp.request(
            request.method, target + request.path_qs, data=await request.read(), headers=headers
        ) as reply:
            return web.Response(body=await reply.read(), status=reply.status, content_type="application/json")

    loop, port = asyncio.new_event_loop(), free_port()
    runner = web.ServerRunner(web.Server(forward, loop=loop))
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", port).start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@pytest.mark.parametrize("status", [401, 503])
def test_a_registry_outage_holds_a_partition_and_an_unknown_id_does_not(rig, status, tmp_path):
    port, faults = free_port(), {}
    command = [sys.executable, "-m", "gateway", "registry", "serve", "--listen", f"127.0.0.1:{port}"]
    rig.resources.enter_context(Child(command, env=rig.environment))
    wait_for(lambda: rig.get("/readyz", port))
    rig.registry = rig.resources.enter_context(SchemaRegistryClient({"url": f"http://127.0.0.1:{port}"}))
    rig.create_source(2)
    known = rig.encode(order(1))
    unreachable = rig.encode(
        order(2), (rig.folder / "v1.avsc").read_text().replace('"name"', '"doc": "x", "name"', 1)
    )
    faults[f"/schemas/ids/{int.from_bytes(unreachable[1:5], 'big')}"] = status

    with faulty_proxy(f"http://127.0.0.1:{port}", faults) as url:
        rig.start(GATEWAY_REGISTRY=url, GATEWAY_CACHE=str(tmp_path / "cache"))
        rig.send(known, unreachable, known, partition=0)
        rig.send(b"\0\0\x0f\x42\x3f" + known[5:], known, partition=1)

        wait_for(lambda: "registry is unavailable" in rig.status()["stalls"].get("0", ""), what=rig.log)
        assert list(map(source_of, rig.wait_for_records(rig.v1, 2))) == [(0, 0), (1, 1)]
        faults.clear()
        rig.assert_exactly_once()

    assert list(map(rules_of, rig.read(rig.dlq))) == [["unknown-schema-id"]]
    assert rig.status()["stalls"] == {}


def test_the_loop_s_consumers_do_not_flood_a_broker_that_drops_their_connections():
    with socket.create_server(("127.0.0.1", 0)) as server, ExitStack() as stack:
        cluster = Cluster(f"127.0.0.1:{server.getsockname()[1]}")
        stack.enter_context(closing(Membership(cluster, "orders", "orders.raw")))
        stack.enter_context(closing(Reader(cluster, "orders.raw")))
        connections, until = 0, time.monotonic() + 1
        while time.monotonic() < until:
            server.accept()[0].close()
            connections += 1

    assert connections < 60


def test_a_transaction_that_never_ends_is_named_with_its_remedy(cluster, unique, monkeypatch):
    monkeypatch.setattr("gateway.stream.reader.STALL_TIMEOUT_S", 1)
    monkeypatch.setattr("gateway.stream.membership.STALL_TIMEOUT_S", 1)
    cluster.ensure_topic(unique, partitions=1)
    producer = cluster.producer({"transactional.id": unique})
    producer.init_transactions(10)
    producer.begin_transaction()
    producer.produce(unique, b"open")
    with closing(cluster.consumer({"group.id": group_of(unique)})) as outsider:
        offsets = [TopicPartition(unique, 0, 1)]
        producer.send_offsets_to_transaction(offsets, outsider.consumer_group_metadata())
    producer.flush()

    with pytest.raises(KafkaException, match=f"{unique} made no progress.*find-hanging"):
        list(read_partition(cluster, unique, 0))
    with (
        closing(Membership(cluster, unique, unique)) as membership,
        pytest.raises(KafkaException, match=f"{group_of(unique)}.*find-hanging"),
    ):
        membership.await_earlier_owner([0])
    producer.abort_transaction(10)
