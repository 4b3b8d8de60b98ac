"""`migrate rehearse` on real records."""

import json
import uuid
from datetime import UTC, datetime

import pytest

from gateway.contract.load import load_contracts
from gateway.migration.rehearse_examples import hidden_names
from tests.support.rig import Rig, order

START_S = int(datetime.now(UTC).timestamp()) - 1000


@pytest.fixture(scope="module")
def source(cluster, tmp_path_factory):
    """200 records, a second apart: every 20th has no total, and the last three are odd."""
    rig = Rig(cluster, f"rehearse-{uuid.uuid4().hex[:8]}", tmp_path_factory.mktemp("rehearse"))
    with rig.resources:
        rig.create_source(partitions=1)
        rig.start()
        wider = json.loads((rig.folder / "v1.avsc").read_text())
        wider["fields"].append({"name": "card", "type": "string"})
        values = [rig.encode(order(n, total_cents=n % 20)) for n in range(197)]
        values += [rig.encode(order(197, card="4111-1111"), json.dumps(wider)), values[1][:-3], None]
        rig.stop()
        for number, value in enumerate(values):
            rig.producer.produce(rig.raw, value, f"key-{number}", timestamp=(START_S + number) * 1000)
        rig.send()
        yield rig


@pytest.fixture
def draft(rig, source):
    """A contract that has never run, over the same source."""
    rig.contract["source"] = source.raw
    rig.versions[2]["state"] = "shadow"
    return rig


def rehearse(rig, *flags):
    rig.save()
    return rig.command("migrate", "rehearse", rig.folder, *flags, GATEWAY_SECRET="")


def moment(number):
    return datetime.fromtimestamp(START_S + number, UTC).isoformat()


def test_it_reports_failures_drift_and_losses_and_writes_nothing(draft):
    draft.versions[2]["downgrade"]["currency"] = "message.total.currency == 'EUR' ? 'USD' : 'EUR'"
    topics = set(draft.cluster.admin.list_topics(timeout=10).topics)
    schemas = draft.cluster.end_offsets("_gateway_schemas", [0])

    done = rehearse(draft, "--format", "json")

    assert done.returncode == 1, done.stderr
    report = json.loads(done.stdout)
    assert (report["records"], report["failed"], report["tombstones"]) == (200, 11, 1)
    assert report["outputs"] == {topic: {"written": 189, "failed": 11} for topic in (draft.v1, draft.v2)}
    rule, undecodable = report["failures"]
    assert (rule["rule"], rule["field"], rule["percent"]) == ("positive-total", "total_cents", 5)
    shown = rule["examples"][0]["value"]
    assert (shown["total_cents"], shown["email"], shown["customer_name"]) == (0, "<protected>", "<protected>")
    assert undecodable["examples"] == [{"record": f"{draft.contract['source']}/0/198"}]
    assert [(each["field"], each["records"]) for each in report["drift"]] == [("card", 1)]
    assert report["round_trips"] == [{"from": 1, "to": 2, "records": 188, "lost": {"currency": 188}}]
    assert not any(clear in done.stdout for clear in ("example.com", "Customer", "4111"))
    assert set(draft.cluster.admin.list_topics(timeout=10).topics) == topics
    assert draft.cluster.end_offsets("_gateway_schemas", [0]) == schemas

    gated = rehearse(draft, "--max-failure-percent", "5.5", "--fail-on-loss")
    assert gated.returncode == 1
    assert "Failed: a round trip loses fields." in gated.stdout


@pytest.mark.parametrize(
    ("flags", "code", "said"),
    [
        (["--max-failure-percent", "5.5"], 0, "200 records"),
        (["--from-offset", "1", "--to-offset", "19"], 0, "19 records"),
        (["--since", moment(15), "--until", moment(25)], 1, "10 records"),
        (["--sample", "20"], 1, "20 records of"),
        (["--from-offset", "500"], 3, "no records in that range"),
        (["--since", "2027-01-01"], 2, "with its zone"),
        (["--partition", "1"], 2, "only partitions 0 to 0"),
    ],
)
def test_ranges_and_exit_codes(draft, flags, code, said):
    done = rehearse(draft, *flags)

    assert done.returncode == code, done.stdout + done.stderr
    assert said in done.stdout + done.stderr


def test_an_adopted_topic_is_rehearsed_with_a_downgrade_that_refuses(draft):
    draft.versions[1]["topic"] = draft.contract["source"]
    draft.versions[2]["downgrade"]["status"] = "message.state"

    report = json.loads(rehearse(draft, "--to-offset", "9", "--format", "json").stdout)

    assert report["outputs"] == {draft.v2: {"written": 9, "failed": 1}}
    assert report["round_trips"][0]["lost"] == {"(the whole record)": 9}


def test_a_field_is_hidden_if_it_feeds_one_that_another_version_tags(rig):
    rig.versions[2]["tags"]["state"] = ["PII"]
    del rig.versions[2]["downgrade"]
    rig.save()

    (contract,) = load_contracts(rig.folder)

    assert hidden_names(contract) == {"status", "state", "email", "name", "customer_name"}
