"""Both commands, on real Kafka."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from aiokafka.partitioner import DefaultPartitioner
from click.testing import CliRunner
from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext
from structlog.testing import capture_logs

from gateway.cli import main
from tests.support.docs import snippets
from tests.support.offline import record, write_contract
from tests.support.rig import ORDERS, order, order_v2, wait_for


def lines(*records):
    return "".join(json.dumps(each, default=str) + "\n" for each in records)


@pytest.fixture
def run(rig, monkeypatch, tmp_path):
    # The commands would point this process's logs at a stream that is then closed.
    monkeypatch.setattr("gateway.cli.connecting.configure_logging", lambda *_: None)

    def invoke(command, *arguments, folder=rig.folder, text=None, **environment):
        if text is not None:
            (file := tmp_path / "records.jsonl").write_bytes(text.encode())
            arguments = (file, *arguments)
        words = list(map(str, [command, folder, *arguments]))
        with capture_logs():
            return CliRunner().invoke(main, words, env=rig.environment | environment, catch_exceptions=False)

    return invoke


def test_the_manual_s_commands_and_the_ends_of_a_tail(rig, run, tmp_path):
    rig.create_source(partitions=6)
    rig.start()
    theirs = rig.registry.register_schema(f"{rig.raw}-value", Schema((rig.folder / "v1.avsc").read_text()))
    script = snippets("produce-and-tail.md", "sh")[0].replace("contracts/orders", "orders")
    environment = rig.environment | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-ec", script.replace("orders.v2", rig.v2)],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        timeout=180,
    )

    assert done.returncode == 0, done.stderr
    printed, sent = done.stdout.splitlines(), rig.read(rig.raw)
    assert printed[:2] == [f"Delivered {count} records to {rig.raw}." for count in (20, 3)]
    assert len(printed) == 2 + 23 + 5
    assert all(json.loads(line)["version"] == 2 for line in printed[-5:])
    assert not any(rig.decode(each)["email"] in done.stdout for each in sent)
    assert {int.from_bytes(each.value()[:5]) for each in sent} == {theirs}
    assert [each for each in rig.registry.get_subjects() if rig.raw in each] == [f"{rig.raw}-value"]
    as_java = DefaultPartitioner()
    assert [each.partition() for each in sent] == [as_java(each.key(), range(6), ()) for each in sent]
    assert all(each.key().decode() == rig.decode(each)["order_id"] for each in sent)
    rig.wait_for_records(rig.v2, 23)
    assert rig.read(rig.dlq) == []

    def tail():
        command = [sys.executable, "-m", "gateway", "tail", rig.folder]
        process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        rig.resources.enter_context(process)
        rig.resources.callback(process.kill)
        return process

    interrupted, piped = tails = tail(), tail()
    assert all(b"from its end" in each.stderr.readline() for each in tails)
    piped.stdout.close()
    aborting = rig.cluster.producer({"transactional.id": rig.name})
    aborting.init_transactions(30)
    aborting.begin_transaction()
    aborting.produce(rig.raw, rig.encode(order(0)), partition=0)
    aborting.flush()
    aborting.abort_transaction(30)
    rig.send(order(1, coupon="\x1b[2J\x9b"), partition=0)
    line = interrupted.stdout.readline().decode()
    interrupted.send_signal(signal.SIGINT)

    assert ' v1 key="order-1" ' in line
    assert r'"\u001b[2J\u009b"' in line
    assert [(each.wait(30), each.stderr.read()) for each in tails] == [(0, b""), (0, b"")]
    assert "gateway.reader" not in [
        g.group_id for g in rig.cluster.admin.list_consumer_groups().result().valid
    ]
    assert "customer1@example.com" in run("tail", "--until-end", "--reveal").stdout
    assert run("tail", "--until-end", "--reveal", GATEWAY_SECRET="").exit_code == 1

    # A key schema. Confluent's own deserializer reads the key.
    keyed = write_contract(
        tmp_path / "keyed", record(id="long", note="string"), source=f"{rig.name}.k", key="k.avsc"
    )
    (keyed / "k.avsc").write_text(json.dumps(record("Key", id="long")))
    rig.cluster.ensure_topic(f"{rig.name}.k", partitions=1)
    assert run("produce", folder=keyed, text=lines({"id": 7, "note": ""})).exit_code == 0
    (with_key,) = rig.read(f"{rig.name}.k")
    context = SerializationContext(with_key.topic(), MessageField.KEY)
    assert AvroDeserializer(rig.registry)(with_key.key(), context) == {"id": 7}


def test_nothing_is_sent_unless_all_can_be(rig, run):
    rig.save()
    assert "does not exist" in run("produce", "--generate", 1).stderr
    rig.create_source(partitions=1, max_message_bytes=2000)
    sound, free = order(1), order(2, total_cents=0, email="CANARY")

    for arguments, records, cause in [
        ((), [sound, free], "record 2: rules: positive-total"),
        (("--allow-invalid",), [sound, order(2, status="CANARY")], "record 2: decode: unknown-symbol"),
        (("--allow-invalid",), [sound, order(2, coupon="x" * 2000)], "record 2: it is too large"),
        (("--allow-invalid", "--key", "order_id"), [sound, order_v2(2)], "record 2: encode: missing-key"),
        (("--key", "email"), [sound], "exposed-in-key"),
    ]:
        refused = run("produce", *arguments, text=lines(*records))
        assert (refused.exit_code, refused.stdout) == (1, "")
        assert cause in refused.stderr
        assert "CANARY" not in refused.stderr
    assert rig.read(rig.raw) == []

    flags = "--allow-invalid --key order_id --key id --header a=b=c --rate 10 --format json".split()  # noqa: SIM905
    started = time.time()
    allowed = run("produce", *flags, text="\ufeff" + lines(sound, free, order_v2(3)).replace("\n", "\r\n"))

    assert json.loads(allowed.stdout) == {"topic": rig.raw, "delivered": 3, "failed": 0, "invalid": 1}
    sent = rig.read(rig.raw)
    assert [(each.key(), each.headers()) for each in sent] == [
        (b"order-%d" % n, [("a", b"b=c")]) for n in (1, 2, 3)
    ]
    assert sent[2].timestamp()[1] - started * 1000 >= 200

    unconfirmed = run("produce", "--generate", 30, "--header", "big=" + "x" * 2000)

    assert (unconfirmed.exit_code, unconfirmed.stdout) == (3, f"Delivered 0 records to {rig.raw}.\n")
    assert "MSG_SIZE_TOO_LARGE" in unconfirmed.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["produce"], "give a FILE"),
        (["produce", "-", "--generate", "1"], "give a FILE"),
        (["produce", "-", "--version", "3"], "no version 3"),
        (["produce", "-", "--key", "items[].sku"], "outside a list"),
        (["produce", "-", "--tombstones"], "--key"),
        (["produce", "-", "--header", "a"], "NAME=VALUE"),
        (["tail", "--topic", "orders.dlq"], "gateway dlq show"),
        (["tail", "--topic", "other"], "only orders.raw, orders, orders.v2"),
    ],
)
def test_misuse_is_named(run, arguments, cause):
    result = run(*arguments, folder=ORDERS)

    assert result.exit_code == 2
    assert cause in result.stderr


def test_tombstones_delete_the_keys_of_the_records(rig, run):
    rig.save()
    rig.create_source(partitions=1)

    done = run("produce", "--key", "order_id", "--tombstones", text=lines(order(1), order(2, total_cents=0)))

    assert (done.exit_code, done.stdout) == (0, f"Delivered 2 tombstones to {rig.raw}.\n")
    assert [(each.key(), each.value()) for each in rig.read(rig.raw)] == [
        (b"order-1", None),
        (b"order-2", None),
    ]


def test_a_tail_that_commits_goes_on_where_it_stopped(rig, run):
    rig.save()
    assert run("produce", "--generate", 9, "--key", "order_id", "--create-source", 3).exit_code == 0
    assert run("produce", "--generate", 1, "--create-source", 5).exit_code == 0
    assert rig.cluster.topic(rig.raw).partitions == 3

    def tail(*arguments):
        return run("tail", "--commit-as", rig.name, *arguments)

    parts = [tail(*flags).stdout.splitlines() for flags in (["--limit", 2], ["--until-end"], ["--until-end"])]
    assert list(map(len, parts)) == [2, 8, 0]
    assert sorted(parts[0] + parts[1]) == sorted(run("tail", "--until-end").stdout.splitlines())
    assert tail("--from-beginning").exit_code == 2

    with closing(rig.cluster.consumer({"group.id": rig.name})) as member:
        member.subscribe([rig.raw])
        wait_for(lambda: member.poll(0.1) or member.assignment())
        refused = tail("--until-end")
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert "has members" in refused.stderr
