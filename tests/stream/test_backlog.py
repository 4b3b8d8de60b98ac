"""With a backlog, records are sent while their transaction is still being filled."""

import threading
import time
from pathlib import Path

import pytest
from confluent_kafka import KafkaError, KafkaException

from gateway.contract.load import load_contracts
from gateway.pipeline.framing import prefix
from gateway.pipeline.keys import Keys
from gateway.registry.interface import RegisteredSchema, RegistryUnavailable
from gateway.stream.batch import Transformer
from gateway.stream.reader import Reader
from gateway.stream.session import Settings
from gateway.stream.transaction import Committer
from gateway.stream.worker import Worker
from tests.faults.traffic import encode
from tests.support.rig import ORDERS, SECRET, order, wait_for

RECORDS = 5000
GOOD, BAD = prefix(1) + encode(1), prefix(1) + encode(1, total_cents=0)


class WatchedRegistry:
    """Every ID is version 1's schema. `on_look_up` runs on the worker's thread."""

    def __init__(self, on_look_up=lambda _identifier: None):
        self._on_look_up = on_look_up

    def schema(self, identifier):
        self._on_look_up(identifier)
        return RegisteredSchema(id=identifier, format="AVRO", text=(ORDERS / "v1.avsc").read_text())

    def revisions(self, _subject):
        return []

    def publish(self, _subject, **_schema):
        return 9


@pytest.fixture
def start(rig):
    """Runs the rig's contract in this process."""

    def start_worker(registry=None):
        rig.save()
        settings = Settings(
            cluster=rig.cluster, registry=registry or WatchedRegistry(), keys=Keys(SECRET), worker_id="a"
        )
        worker = Worker(load_contracts(rig.folder)[0], settings)
        (thread := threading.Thread(target=worker.run)).start()
        rig.resources.callback(thread.join)
        rig.resources.callback(worker.stop)
        return worker

    rig.create_source(1)
    rig.log = lambda: "see the captured output"
    return start_worker


@pytest.fixture
def committers(monkeypatch):
    made, connect = [], Committer._connect
    monkeypatch.setattr(Committer, "_connect", lambda self: (made.append(self), connect(self)))
    return made


def test_an_output_that_joins_in_the_middle_of_a_backlog_keeps_its_order(rig):
    rig.versions[2]["state"] = "retired"
    rig.create_source(1)
    rig.start()
    encoded = rig.encode(order(1))
    rig.send(*[encoded] * 20)
    rig.wait_for_records(rig.v1, 20)
    rig.stop()

    rig.send(*[encoded] * 10 * RECORDS)
    rig.versions[2]["state"] = "live"
    rig.start()

    rig.assert_exactly_once()


def test_no_transaction_is_open_while_a_schema_is_looked_up(rig, start, committers):
    open_at = {}
    rig.send(*[prefix(1 + number // 1500) + encode(1) for number in range(RECORDS)])

    worker = start(WatchedRegistry(lambda identifier: open_at.update({identifier: committers[-1].is_open})))

    rig.assert_exactly_once()
    assert open_at == {1: False, 2: False, 3: False, 4: False}
    assert worker.status.aborted == 0


def test_a_read_that_fails_after_records_were_sent_repeats_none(rig, start, committers, monkeypatch):
    failures, read = [], Reader.read

    def fail_thrice(reader, *arguments):
        if reader.topic == rig.raw and committers[-1].is_open and len(failures) < 3:
            failures.append(reader.aim({}))
            raise KafkaException(KafkaError(KafkaError._TRANSPORT))
        return read(reader, *arguments)

    monkeypatch.setattr(Reader, "read", fail_thrice)
    rig.send(*[GOOD, BAD] * (RECORDS // 2))
    start()

    rig.assert_exactly_once()
    assert len(failures) == 3


def test_a_halt_leaves_not_even_an_aborted_record(rig, start):
    rig.contract["halt_above"] = 0.1
    rig.send(*[GOOD, BAD] * (RECORDS // 2))

    worker = start()

    wait_for(lambda: any(ledger.setup.holds for ledger in worker.status.ledgers.values()))
    assert [rig.cluster.end_offsets(topic, [0]) for topic in (rig.v1, rig.v2, rig.dlq)] == [{0: 0}] * 3


def test_a_registry_outage_at_the_head_of_a_backlog_only_stalls_its_partition(rig, start, committers):
    attempts = []

    def fail_twice(identifier):
        attempts.append(identifier)
        if len(attempts) <= 2:
            raise RegistryUnavailable("it is down")

    rig.send(*[GOOD] * RECORDS)
    start(WatchedRegistry(fail_twice))

    rig.assert_exactly_once()
    assert (len(attempts), len(committers)) == (3, 1)


def test_a_trickle_after_a_backlog_does_not_keep_a_transaction_open(rig, start, committers, monkeypatch):
    open_reads, read = [], Reader.read

    def read_as_on_a_busy_machine(reader, wait_s, most=500):
        if reader.topic == rig.raw and committers[-1].is_open and not worker.status.written:
            open_reads.append(time.sleep(0.1))
            most = 1
        return read(reader, wait_s, most)

    monkeypatch.setattr(Reader, "read", read_as_on_a_busy_machine)
    rig.send(*[GOOD] * RECORDS)
    worker = start()

    rig.assert_exactly_once()
    assert 0 < len(open_reads) < 15
    assert (worker.status.aborted, len(committers)) == (0, 1)


def test_records_that_outlast_their_transaction_cost_no_session_and_hold_no_output(
    rig, start, committers, monkeypatch, capsys
):
    slow, transform = [], Transformer.transform

    def transform_slowly(transformer, records, batch):
        if committers[-1].is_open and not slow:
            slow.append(time.sleep(13))
        transform(transformer, records, batch)

    monkeypatch.setattr(Transformer, "transform", transform_slowly)
    rig.send(*[GOOD] * RECORDS)
    start()

    rig.assert_exactly_once()
    log = "".join(capsys.readouterr())
    assert slow
    assert "_held" not in log, log


def test_a_reload_leaves_no_producer_behind(rig, start, committers):
    def threads():
        return len(list(Path("/proc/self/task").iterdir()))

    def reload():
        sessions, written = len(committers), worker.status.written[rig.v1]
        worker.replace(load_contracts(rig.folder)[0])
        wait_for(lambda: len(committers) > sessions)
        rig.send(GOOD)
        wait_for(lambda: worker.status.written[rig.v1] > written)

    worker = start()
    wait_for(lambda: committers)
    reload()
    before = threads()
    for _ in range(5):
        reload()

    assert threads() < before + 5
