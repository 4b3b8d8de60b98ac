import random
import re
from datetime import UTC, datetime
from pathlib import Path

import jsonschema_rs
import pytest

from gateway.contract.diagnostics import ContractError
from gateway.pipeline.outcome import Violation
from gateway.stream.ledger import Hold
from gateway.stream.status import Status, count_violations
from gateway.web import consumers
from gateway.web.description import describe_contract
from gateway.web.fleet import SILENT_MS, Fleet
from gateway.web.metrics import FAMILIES, exposition
from gateway.web.model import Report
from tests.support.offline import array, load, record, tagged
from tests.web.support import Site, ledger, orders, report, samples

GROUP = consumers.GroupStatus(group="billing", topic="orders", running=True, lag=3, moved_to=None)


def metrics(fleet, contract, now_ms):
    status = fleet.status({contract.name: contract}, now_ms=now_ms, unready=None, reload_problem=None)
    return samples(exposition(status).decode())


def test_workers_are_merged():
    contract, fleet = orders(), Fleet(["a", "b"])
    first = Status(
        ledgers={0: ledger({"orders": 100, "orders.v2": 20})}, source_ends={0: 100}, started_ms=500
    )
    hold = {"orders": Hold(code="gap", message="retention passed it", choices=("earliest",))}
    second = Status(ledgers={1: ledger({"orders": 90, "orders.v2": 100}, hold)}, source_ends={1: 100})
    second.note_complete(9000)
    first.note_complete(8000)
    for member, status in zip(fleet.members, (first, second), strict=True):
        status.written["orders"] = 7
        status.latency.add(0.02, 3)
        member.hear(Report.model_validate_json(report(contract, status).model_dump_json()), 10_000)

    found = metrics(fleet, contract, 10_000)

    def of(name, output, *state):
        return found[f"gateway_output_{name}", "orders", output, "orders.raw", *state]

    assert found["gateway_output_records_total", "orders", "written", "orders", "orders.raw"] == 14
    assert [
        found["gateway_latency_seconds_bucket", "orders", le, "orders.raw"] for le in ("0.01", "0.025")
    ] == [0, 6]
    assert (of("lag", "orders"), of("state", "orders", "held"), of("held_partitions", "orders")) == (10, 1, 1)
    assert (of("backfill_ratio", "orders.v2"), of("state", "orders.v2", "behind")) == (0.6, 1)
    assert (of("staleness_seconds", "orders"), of("staleness_seconds", "orders.v2")) == (2, 9.5)
    silent = metrics(fleet, contract, 10_000 + SILENT_MS)
    assert silent["gateway_worker_up", "0"] == silent["gateway_partitions", "orders", "orders.raw"] == 0
    assert silent["gateway_contract_held", "orders", "orders.raw"] == 1


@pytest.mark.parametrize("seed", range(3))
def test_counters_never_fall_whatever_happens_to_workers(seed):
    rng, contract, fleet = random.Random(seed), orders(), Fleet(["a", "b", "c"])
    statuses, before, total = [Status() for _ in fleet.members], {}, 0
    for step in range(100):
        index, event = rng.randrange(3), rng.choice(["work"] * 4 + ["death", "new flow", "no flow"])
        member, status, now_ms = fleet.members[index], statuses[index], step * 1000
        if event == "work":
            total += 5
            status.read["valid"] += 5
            status.commits.add(rng.random())
            status.violations["rules", rng.choice("xyz"), "", "dlq"] += 1
            member.hear(report(contract, status), now_ms)
        elif event == "no flow":
            member.hear(Report(unready=None, reload_problem=None, flows={}), now_ms)
        else:
            statuses[index] = Status()
            if event == "death":
                fleet.bury(member)

        found = metrics(fleet, contract, now_ms)

        assert found["gateway_source_records_total", "orders", "valid", "orders.raw"] == total
        assert all(found[series] >= value for series, value in before.items())
        before = {k: v for k, v in found.items() if re.fullmatch("gateway_.*_(total|bucket|count|sum)", k[0])}


def test_producers_cannot_add_series():
    site = Site(orders())

    def drift(*fields):
        stated = {
            "stage": "decode",
            "rule": "undeclared-field",
            "message": "",
            "outputs": (),
            "blocks": False,
        }
        count_violations(site.worker.violations, {Violation(field=each, **stated): 2 for each in fields})
        return samples(exposition(site.status()).decode())

    few, many = drift("a"), drift(*map(str, range(5000)))

    assert few.keys() == many.keys()
    assert many["gateway_drift_total", "orders", "orders.raw"] == 10_002
    assert len(site.status().contracts[0].violations) == 1001


def test_what_a_contract_states_is_exported(tmp_path):
    version = record(n="int"), {"state": "deprecated", "sunset": "2027-03-01"}
    objectives, owner = {"invalid_share": 0, "freshness_seconds": 60}, 'a "b"\\\n} 1'
    contract = load(tmp_path, version, objectives=objectives, owner=owner)

    found = samples(exposition(Site(contract).status()).decode())

    assert found["gateway_objective_invalid_share", "c"] == 0
    assert found["gateway_objective_freshness_seconds", "c"] == 60
    assert (
        found["gateway_sunset_timestamp_seconds", "c", "v1"] == datetime(2027, 3, 1, tzinfo=UTC).timestamp()
    )
    assert found["gateway_contract_info", "c", contract.digest[:12], owner] == 1


@pytest.mark.parametrize("stated", [{"invalid_share": 5}, {"freshness_seconds": "1m"}, {"freshness": 60}])
def test_a_bad_objective_is_refused(tmp_path, stated):
    with pytest.raises(ContractError, match=next(iter(stated))):
        load(tmp_path, record(n="int"), objectives=stated)


def test_every_metric_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text()

    documented = set(re.findall(r"^\| `gateway_(\w+)` \| (\w+)", page, re.MULTILINE))

    assert documented == {
        (name + "_total" * (kind == "counter"), kind) for name, (kind, _) in FAMILIES.items()
    }


def test_a_field_tells_its_origin_and_protection(tmp_path):
    old = record(mail=tagged("string"), lines=array(record("A", sku="string", n="int")))
    lines = array(record("B", code="string", n="int"))
    new = record(contact=tagged("string"), lines=lines, size="long", note=("string", {"default": ""}))
    upgrade = {"contact": "message.mail", "lines[].code": "item.sku + '!'", "size": "size(message.lines)"}
    also = {"clear": {"protect": {"H": "keep"}}}
    contract = load(tmp_path, old, (new, {"upgrade": upgrade, "also": also}))

    fields = describe_contract(contract).versions[1].fields

    assert [(each.path, each.origin.kind, each.origin.paths) for each in fields] == [
        ("contact", "copy", ["mail"]),
        ("lines[].code", "expression", ["lines[].sku"]),
        ("lines[].n", "copy", ["lines[].n"]),
        ("size", "expression", ["lines"]),
        ("note", "default", []),
    ]
    assert (fields[0].tags, fields[0].policies) == (["H"], {"v2": "hash", "clear": "keep"})


async def test_viewers_share_one_look_at_kafka(connect, monkeypatch):
    asked = []
    monkeypatch.setattr(consumers, "group_statuses", lambda *_: asked.append(1) or [GROUP])
    client = await connect(Site(orders()))

    answers = [await (await client.get("/contracts/orders/consumers")).json() for _ in range(3)]
    monkeypatch.setattr(consumers, "FRESH_MS", -1)
    await client.get("/contracts/orders/consumers")

    assert ([each["groups"][0]["group"] for each in answers], len(asked)) == (["billing"] * 3, 2)


async def test_replies_fit_the_openapi_document(connect, monkeypatch):
    monkeypatch.setattr(consumers, "group_statuses", lambda *_: [GROUP])
    site = Site(orders())
    site.worker.ledgers = {0: ledger({"orders": 1}, {"orders.v2": Hold(code="gap", message="a gap")})}
    site.worker.shadow["orders.v3", "passed"] = 1
    client = await connect(site)
    document = await (await client.get("/openapi.json")).json()

    for path, operations in document["paths"].items():
        [(method, operation)] = operations.items()
        body = {"value": {}} if method == "post" else None
        reply = await client.request(method, path.format(name="orders"), json=body)
        assert reply.status == 200
        if content := operation["responses"]["200"].get("content"):
            schema = content["application/json"]["schema"] | {"components": document["components"]}
            jsonschema_rs.validate(schema, await reply.json())
    routes = {each.canonical for each in site.app.router.resources() if "dashboard" not in each.canonical}
    assert routes - document["paths"].keys() == {"/", "/openapi.json"}
