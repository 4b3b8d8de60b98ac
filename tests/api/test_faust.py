import asyncio
import sys
import threading
from types import SimpleNamespace

import faust
import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from faust.exceptions import ValueDecodeError

import gateway
from gateway.api import codec
from gateway.api.codec import ContractCodec, ContractTopic
from gateway.api.wire import output_named
from gateway.contract.framings import LAYOUTS
from gateway.faust import Contracts
from gateway.local.process import Child
from gateway.pipeline.framing import prefix
from gateway.registry.interface import RegistryUnavailable
from tests.support.docs import snippets
from tests.support.envelope import Shelf
from tests.support.offline import encode, load, obj, proto, record
from tests.support.rig import ORDERS, order, wait_for


def test_the_manual_s_app_reads_and_writes_with_the_gateway_as_its_service(rig, tmp_path):
    rig.create_source(partitions=1)
    rig.save()
    source = snippets("python.md", "python")[2]
    for manual, ours in {
        '"gifts"': f'"{rig.name}"',
        "localhost:9092": rig.cluster.bootstrap,
        "contracts/orders": str(rig.folder),
        "8081": str(rig.port),
        "orders.v2": rig.v2,
        "orders.raw": rig.raw,
    }.items():
        source = source.replace(manual, ours)
    (tmp_path / "gifts.py").write_text(source)
    log = tmp_path / "gateway.log"
    command = [sys.executable, "-m", "faust", "--workdir", tmp_path, "-A", "gifts", "worker"]
    with log.open("ab") as output:
        worker = Child(command, output=output, env=rig.environment | {"PYTHONPATH": str(tmp_path)})
    rig.resources.callback(worker.kill)

    def seen():
        lines = (line.partition("[WARNING] ")[2].strip() for line in rig.log().splitlines())
        return [line.partition(" of ")[0] for line in lines if line.startswith(("saw ", "deleted "))]

    wait_for(lambda: not worker.running or rig.get("/readyz"), 60, rig.log)
    rig.send(order(1, coupon="GIFT"))
    first, gift = rig.wait_for_records(rig.v2, 2)
    aborting = rig.cluster.producer({"transactional.id": rig.name})
    aborting.init_transactions(30)
    aborting.begin_transaction()
    aborting.produce(rig.v2, first.value(), first.key())
    aborting.flush()
    aborting.abort_transaction(30)
    rig.send(None, key="order-1")
    rig.send(order(2))
    wait_for(lambda: "saw order-2" in seen(), what=rig.log)

    assert seen() == ["saw order-1", "saw gift-order-1", "deleted order-1", "saw order-2"]
    assert "saw order-1 of 2027" in rig.log()
    # Confluent's own deserializer reads what the agent wrote.
    assert rig.decode(rig.read(rig.raw)[1])["customer"]["name"] == "Gift desk"
    assert (gift.key(), rig.decode(gift)["customer"]["name"]) == (b"gift-order-1", "G***")
    assert worker.stop() == 0, rig.log()
    request = ConsumerGroupTopicPartitions(rig.name, [TopicPartition(rig.v2, 0)])
    (committed,) = (
        rig.cluster.admin.list_consumer_group_offsets([request])[rig.name].result().topic_partitions
    )
    assert committed.offset > rig.read(rig.v2)[-1].offset()
    rig.assert_exactly_once(rig.v1)


def topic_of(contract, registry, name="raw"):
    schema = ContractCodec(contract, output_named(contract, name), lambda: registry, None)
    return ContractTopic(faust.App("offline"), topics=[name], schema=schema)


async def read(topic, value, headers=()):
    message = SimpleNamespace(
        topic="t", partition=0, offset=7, timestamp=0, key=b"k", value=value, headers=headers
    )
    return (await topic.decode(message, propagate=True)).value


@pytest.mark.parametrize("framing", LAYOUTS)
@pytest.mark.parametrize(
    "schema",
    [record(a="long"), obj(a="integer"), proto("message Other {} message M { int64 a = 1; }")],
    ids=["avro", "json", "protobuf"],
)
async def test_what_is_written_is_read_in_every_format_and_framing(tmp_path, schema, framing):
    more = {"message": "shop.M"} if isinstance(schema, str) else {}
    topic = topic_of(load(tmp_path, (schema, more | {"framing": framing}), source_framing=framing), Shelf())
    await topic.schema.prepare()

    for value in ({"a": 5}, {"a": 0}, None):
        sent = topic.as_future_message("k", value, headers={"trace": b"1"}).message
        assert (sent.key, sent.value is None, dict(sent.headers)["trace"]) == (b"k", value is None, b"1")
        assert await read(topic, sent.value, sent.headers) == value


async def test_an_outage_neither_blocks_the_loop_nor_skips_a_record(tmp_path, monkeypatch):
    monkeypatch.setattr(codec, "_RETRY_S", 0.01)
    earlier = record(a="long")
    registry, threads = Shelf(earlier), []
    topic = topic_of(load(tmp_path, record(a="long", b=("string", {"default": "new"}))), registry, "v1")
    value = encode(earlier, {"a": 1}, 1)
    answer = registry.schema

    def flaky(identifier):
        threads.append(threading.current_thread())
        if len(threads) < 3:
            raise RegistryUnavailable("down")
        return answer(identifier)

    registry.schema = flaky

    assert await read(topic, value) == await read(topic, value) == {"a": 1, "b": "new"}
    assert len(threads) == 3
    assert threading.current_thread() not in threads
    with pytest.raises(ValueDecodeError, match="t/0/7: unknown-schema-id"):
        await read(topic, prefix(99))
    # The gateway wrote this one, so it is the registry that is wrong.
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(read(topic, prefix(99), [("gateway.source", b"raw/0/0")]), 0.1)


async def test_what_must_not_be_sent_is_refused(tmp_path):
    contract = load(tmp_path, (record(a="long"), {"rules": {"positive": "message.a > 0"}}))

    with pytest.raises(gateway.InvalidRecord, match="positive"):
        await topic_of(contract, Shelf()).send(value={"a": 0})
    with pytest.raises(TypeError, match="only the gateway writes v1"):
        await topic_of(contract, Shelf(), "v1").send(value={"a": 1})


def test_bad_settings_are_named(cluster, monkeypatch):
    monkeypatch.delenv("GATEWAY_SECRET", raising=False)
    app = faust.App("settings", broker=f"kafka://{cluster.bootstrap}")
    contracts = Contracts(app, ORDERS, registry="embedded")

    with pytest.raises(LookupError, match="no contract in"):
        contracts.topic("orders.dlq")
    with pytest.raises(ValueError, match="GATEWAY_SECRET"):
        contracts.add_gateway()


async def test_an_adopted_source_takes_only_what_its_consumers_can_read(tmp_path):
    second = record(b="long"), {"upgrade": {"b": "message.a"}, "downgrade": {"a": "message.b"}}
    topic = topic_of(load(tmp_path, (record(a="long"), {"topic": "raw"}), second), Shelf())
    await topic.schema.prepare()

    assert await read(topic, topic.as_future_message(value={"a": 1}).message.value) == {"a": 1}
    with pytest.raises(gateway.InvalidRecord, match="consumers read raw as version 1"):
        topic.as_future_message(value={"b": 1})
