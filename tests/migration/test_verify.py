"""`migrate verify` on a real gateway's topics, and on copies of them that were tampered with."""

import json
import os
import pty
import subprocess
import sys
import time
import uuid
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition

from gateway.contract.load import load_contracts
from gateway.migration.stale import StaleKey, stale_keys
from gateway.migration.verify import verify
from gateway.pipeline.keys import Keys
from gateway.registry.embedded import EmbeddedRegistry
from gateway.stream.ledger import Ledger, Redriven
from gateway.stream.state import REDRIVES, StateTopic, StateWrite, ledger_writes
from tests.support.rig import SECRET, Rig, order, order_v2

BAD, ABORTED = 3, 6


@pytest.fixture(scope="module")
def real(cluster, tmp_path_factory):
    """One partition: six orders, one bad, then an aborted order and its marker, an order and its delete."""
    rig = Rig(cluster, f"verify-{uuid.uuid4().hex[:8]}", tmp_path_factory.mktemp("verify"))
    with rig.resources:
        rig.create_source(partitions=1)
        rig.start()
        orders = [order(0), order(1), order_v2(2), order(1, total_cents=0), order(4), order(0, coupon="X")]
        rig.send(*orders, headers=[("trace", b"t")])
        aborting = cluster.producer({"transactional.id": rig.name})
        aborting.init_transactions()
        aborting.begin_transaction()
        aborting.produce(rig.raw, rig.encode(order(6)), "order-6")
        aborting.flush()
        aborting.abort_transaction()
        while cluster.end_offsets(rig.raw, [0])[0] < 8:
            time.sleep(0.01)
        rig.send(order(8))
        rig.send(None, key="order-8")
        rig.assert_exactly_once()
        rig.stop()
        rig.records = {topic: rig.read(topic) for topic in (rig.v2, rig.dlq)}
        yield rig


@pytest.fixture(scope="module")
def registry(cluster, real):
    with closing(EmbeddedRegistry(cluster)) as embedded:
        embedded.start()
        embedded.wait_until_ready(30)
        yield embedded


class Forgery:
    """A copy of the second output, the DLQ and the ledger, which a test changes before they are written."""

    def __init__(self, real, name, folder, registry):
        self.real, self.registry, self.cluster = real, registry, real.cluster
        self.rig = rig = Rig(real.cluster, name, folder)
        rig.contract["source"] = real.raw
        rig.versions[1]["state"] = "retired"
        # The output's rows are those of source offsets 0, 1, 2, 4, 5, 8 and 9.
        self.rows, self.letters = (
            [
                {"key": r.key(), "value": r.value(), "headers": r.headers(), "timestamp": r.timestamp()[1]}
                for r in real.records[topic]
            ]
            for topic in (real.v2, real.dlq)
        )
        for letter in self.letters:
            self.set_header(letter, "gateway.dlq.outputs", rig.v2)
        self.config, self.setup, self.redriven, self.trimmed = {}, {}, [], {}

    @staticmethod
    def set_header(row, name, value):
        row["headers"] = [*(each for each in row["headers"] if each[0] != name), (name, value)]

    def claiming(self, offset, origin=None):
        row = dict(self.rows[0])
        if origin is not None:
            self.set_header(row, "gateway.origin", f"{self.real.raw}/0/{origin}")
        self.set_header(row, "gateway.source", f"{self.real.raw}/0/{offset}")
        return row

    def verify(self, deep=False):
        rig, real, cluster = self.rig, self.real, self.cluster
        output = cluster.ensure_topic(rig.v2, partitions=1, config=self.config)
        cluster.ensure_topic(rig.dlq, partitions=1, config=self.config if rig.dlq in self.trimmed else {})
        state = StateTopic(cluster, rig.name)
        state.ensure(1)
        ledger = StateTopic(cluster, real.name).ledgers()[real.raw][0]
        setup = ledger.setup.outputs[real.v2].model_copy(update={"topic_id": output.id} | self.setup)
        ledger = Ledger(
            progress=ledger.progress.model_copy(update={"cursors": {rig.v2: ledger.cursors[real.v2]}}),
            setup=ledger.setup.model_copy(update={"outputs": {rig.v2: setup}}),
        )
        redriven = Redriven(request="r", source=real.raw, partition=0, delivered={rig.v2: self.redriven})
        for write in (*ledger_writes(real.raw, 0, Ledger(), ledger), StateWrite(REDRIVES, "r", redriven)):
            rig.producer.produce(state.name, write.entry.model_dump_json(), write.key, write.partition)
        for topic, rows in ((rig.v2, self.rows), (rig.dlq, self.letters)):
            for row in rows:
                rig.producer.produce(topic, **row)
        rig.send()
        for topic, offset in self.trimmed.items():
            for future in cluster.admin.delete_records([TopicPartition(topic, 0, offset)]).values():
                future.result()
        rig.save()
        (self.contract,) = load_contracts(rig.folder)
        self.report = verify(
            cluster, self.contract, registry=self.registry if deep else None, keys=Keys(SECRET)
        )
        return self.report.outputs[0]


@pytest.fixture
def forgery(real, unique, tmp_path, registry):
    return Forgery(real, unique, tmp_path, registry)


def test_the_command_passes_untouched_topics(real):
    done = real.command("migrate", "verify", real.folder, "--deep", "--strict", "--format", "json")

    assert (done.returncode, done.stderr) == (0, "")
    report = json.loads(done.stdout)
    assert (report["result"], report["source_records"]) == ("verified", 8)
    counts = [(each["delivered"], each["dead_letters"], each["values_matched"]) for each in report["outputs"]]
    assert counts == [(7, 1, 7)] * 2


def test_it_needs_no_secret_or_registry_and_draws_a_bar_on_a_terminal(real):
    ours, theirs = pty.openpty()
    done = subprocess.run(
        [sys.executable, "-m", "gateway", "migrate", "verify", real.folder],
        env=real.environment | {"GATEWAY_SECRET": "", "GATEWAY_REGISTRY": ""},
        stdout=subprocess.PIPE,
        stderr=theirs,
        text=True,
    )
    os.close(theirs)
    drawn = os.read(ours, 65536)
    os.close(ours)

    assert done.returncode == 0
    assert "Verified: each of 8 source records" in done.stdout
    assert b"100%" in drawn


def test_a_contract_that_never_ran_is_not_passed(rig):
    rig.save()

    assert rig.command("migrate", "verify", rig.folder).returncode == 3
    assert not StateTopic(rig.cluster, rig.name).exists()


TAMPERING = {
    "no-header": (lambda f: f.rows.insert(1, f.rows[0] | {"headers": []}), "planted"),
    "forged-future": (lambda f: f.rows.insert(1, f.claiming(500)), "planted"),
    "forged-aborted": (lambda f: f.rows.insert(5, f.claiming(ABORTED)), "planted"),
    "forged-redrive": (lambda f: f.rows.append(f.claiming(10, origin=BAD)), "planted"),
    "also-a-dead-letter": (lambda f: f.rows.insert(3, f.claiming(BAD)), "duplicated"),
    "repeated": (lambda f: f.rows.insert(1, f.rows[1]), "duplicated"),
    "repeated-later": (lambda f: f.rows.append(f.rows[1]), "duplicated"),
    "letter-repeated": (lambda f: f.letters.append(f.letters[0]), "duplicated"),
    "swapped": (lambda f: f.rows.insert(0, f.rows.pop(1)), "reordered"),
    "removed": (lambda f: f.rows.pop(2), "missing"),
    "tombstone-removed": (lambda f: f.rows.pop(), "missing"),
    "letter-removed": (lambda f: f.letters.pop(), "missing"),
    "redriven-removed": (lambda f: f.redriven.append(BAD), "missing"),
    "trimmed-before-its-time": (lambda f: f.trimmed.update({f.rig.v2: 1}), "missing"),
}


@pytest.mark.parametrize("case", TAMPERING)
def test_tampering_fails(forgery, case):
    tamper, problem = TAMPERING[case]
    tamper(forgery)

    assert forgery.verify().problems == {problem: 1}


@pytest.mark.parametrize("case", ["no-header", "repeated", "swapped", "removed"])
def test_tampering_fails_on_an_output_that_is_partitioned_by_key(forgery, case):
    forgery.rig.versions[2]["partition_by"] = "key"
    tamper, problem = TAMPERING[case]
    tamper(forgery)

    assert forgery.verify().problems == {problem: 1}


def alter(forgery):
    rows = forgery.rows
    rows[0]["key"] = b"another"
    rows[1]["timestamp"] += 1
    rows[2]["headers"] = rows[2]["headers"][1:]
    rows[3]["value"] = rows[3]["value"].replace(b"EUR", b"USD")
    # The same list, in a block that states its size: other bytes for an equal value.
    item = b"\x0aSKU-1\x02\xd8\x01"
    assert b"\x02" + item in rows[5]["value"]
    rows[5]["value"] = rows[5]["value"].replace(b"\x02" + item, b"\x01\x12" + item)
    rows[6]["value"] = rows[0]["value"]


def test_deep_names_what_was_altered_and_no_value(forgery):
    alter(forgery)

    output = forgery.verify(deep=True)

    parts = [each.detail.partition(" in ")[2] for each in output.examples]
    assert parts == ["key", "timestamp", "headers", "value (total.currency)", "value"]
    assert output.values_matched == 2
    assert "USD" not in forgery.report.as_text()


def test_differences_under_an_older_contract_are_not_comparable(forgery):
    alter(forgery)
    forgery.setup["revisions"] = ((0, "older"),)

    output = forgery.verify(deep=True)

    assert (output.problems, output.unchecked) == ({"altered": 1}, {"not-comparable": 4})


def test_a_skipped_range_and_a_late_start_are_stated(forgery):
    forgery.setup |= {"start": 1, "skipped": ((2, 5),)}
    forgery.rows, forgery.letters = [forgery.rows[1], *forgery.rows[4:]], []

    output = forgery.verify()

    assert (output.problems, output.unchecked) == ({}, {"before-start": 1, "skipped": 3})
    assert forgery.report.result == "partial"


def test_records_from_before_a_restart_are_stated(forgery):
    forgery.setup["restarted_ms"] = forgery.letters[0]["timestamp"]
    forgery.letters.insert(0, forgery.letters[0] | {"timestamp": forgery.setup["restarted_ms"] - 1})
    forgery.rows = forgery.rows[:3] + forgery.rows

    output = forgery.verify()

    assert (output.problems, output.unchecked) == ({}, {"before-restart": 3})


@pytest.mark.parametrize(("topic", "reason"), [("v2", "output-expired"), ("dlq", "dead-letters-expired")])
def test_retention_is_stated(forgery, topic, reason):
    forgery.config["retention.bytes"] = "1000000"
    forgery.trimmed[getattr(forgery.rig, topic)] = 1

    output = forgery.verify()

    assert (output.problems, output.unchecked) == ({}, {reason: 1})


@pytest.mark.parametrize(
    ("gone", "missing", "effect"),
    [
        pytest.param([0, 5], 0, "stale", id="replaced-by-later-records"),
        pytest.param([5, 6], 0, "stale", id="deleted-key-cleaned"),
        pytest.param([6], 1, "stale", id="only-the-tombstone-gone"),
        pytest.param([1], 1, "missing", id="replaced-only-by-a-dead-letter"),
    ],
)
def test_compaction_excuses_only_what_it_can_remove(forgery, gone, missing, effect):
    forgery.config |= {"cleanup.policy": "compact", "delete.retention.ms": "0"}
    forgery.rows = [row for index, row in enumerate(forgery.rows) if index not in gone]

    output = forgery.verify()

    assert (output.problems["missing"], output.unchecked["output-compacted"]) == (
        missing,
        len(gone) - missing,
    )
    stale = [StaleKey(source=forgery.real.raw, partition=0, offset=BAD, effect=effect)]
    assert output.stale == stale == stale_keys(forgery.cluster, forgery.contract, forgery.rig.v2, None)
    assert forgery.report.failed
    assert "order-1" not in forgery.report.as_text()
