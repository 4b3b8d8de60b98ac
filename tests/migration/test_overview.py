"""`plan`, `status` and `resume`."""

import json

from confluent_kafka import TopicPartition

from tests.migration.readers import commit, refusal, run, step
from tests.support.rig import SECRET, order, order_v2, source_of, wait_for


def planned(rig, code=0):
    rig.save()
    return step(rig, "plan", code=code)["contracts"][0]


def stops(rig):
    return {each["code"]: each["message"] for each in planned(rig, 1)["blockers"]}


def status(rig):
    return step(rig, "status")["contracts"][0]


def test_plan_and_status_write_nothing_before_the_first_run(rig):
    rig.environment["GATEWAY_REGISTRY_TOPIC"] = f"{rig.name}.schemas"
    assert "does not exist" in stops(rig)["contract-held"]
    rig.create_source(6)
    rig.send(b"1", b"2", b"3")

    plan = planned(rig)

    assert plan["new_topics"] == {f"_gateway_state.{rig.name}": 3, rig.dlq: 6, rig.v1: 6, rig.v2: 6}
    assert plan["subjects"] == {f"{rig.v1}-value": "create", f"{rig.v2}-value": "create"}
    assert [(each["action"], each["backfill"]) for each in plan["outputs"]] == [("start", 3)] * 2
    text = run(rig, "plan").stdout
    assert "read_committed" in text
    assert f"offsets start anew on {rig.v2}" in text
    assert [each["state"] for each in status(rig)["outputs"]] == ["not started"] * 2
    assert [name for name in rig.cluster.admin.list_topics(timeout=10).topics if rig.name in name] == [
        rig.raw
    ]

    rig.cluster.ensure_topic(rig.v2, partitions=12)
    assert "it has 12 partitions" in stops(rig)["partition-count"]
    rig.versions[2]["partition_by"] = "key"
    assert planned(rig)["blockers"] == []


def test_plan_stops_on_what_would_hold_an_output(rig, unique):
    rig.create_source(1)
    rig.start()
    rig.send(order(1))
    rig.wait_for_records(rig.v1, 1)
    rig.stop()
    commit(rig, unique, rig.v1, {0: 0})
    plan = planned(rig)
    assert set(plan["subjects"].values()) == {"keep"}
    assert plan["next_step"].endswith(f"cutover --to 2` for {unique}")

    rig.versions[1]["state"] = "retired"
    assert f"{rig.v1} would still be written, for {unique}" in planned(rig)["warnings"]
    rig.versions[1]["state"] = "live"

    rig.environment["GATEWAY_SECRET"] = SECRET + "!"
    assert list(stops(rig)) == ["secret-changed"]
    rig.environment["GATEWAY_SECRET"] = SECRET

    path = rig.folder / "v2.avsc"
    original = path.read_text()
    schema = json.loads(original)
    schema["fields"] = [each for each in schema["fields"] if each["name"] != "created_at"]
    path.write_text(json.dumps(schema))
    rig.versions[2]["upgrade"]["$drops"] = ["created_at"]
    downgrade = rig.versions[2].pop("downgrade")
    assert "created_at" in stops(rig)["schema-refused"]
    path.write_text(original)
    del rig.versions[2]["upgrade"]["$drops"]
    rig.versions[2]["downgrade"] = downgrade

    rig.cluster.add_partitions(rig.raw, 2)
    wait_for(lambda: rig.cluster.topic(rig.raw).partitions == 2)
    assert "gained partitions" in stops(rig)["adding-partitions"]
    assert rig.cluster.topic(rig.v1).partitions == 1

    rig.contract["source"] = f"{rig.name}.other"
    rig.create_source(1)
    assert f"the source was {rig.raw}" in stops(rig)["contract-held"]


def test_status_shows_a_backfill_producers_groups_and_a_sunset(rig, unique):
    rig.create_source(1)
    rig.versions[1] |= {"state": "deprecated", "sunset": "2020-01-01"}
    rig.versions[2]["state"] = "shadow"
    rig.start()
    rig.send(*[rig.encode(order(1))] * 30_000)
    rig.send(order_v2(2), b"garbage")
    last = rig.wait_for_records(rig.v1, 30_001)[-1].offset()
    commit(rig, f"{unique}-drained", rig.v1, {0: last + 1})
    commit(rig, f"{unique}-slow", rig.raw, {0: 30_000})
    rig.versions[2]["state"] = "live"
    rig.restart("--backfill-rate", "500")
    wait_for(lambda: rig.status()["written"].get(rig.v2))

    found = status(rig)

    live, behind = found["outputs"]
    assert (live["state"], live["lag"], behind["state"]) == ("live", 0, "behind")
    assert 0 < behind["progress"] < 1
    assert 10 < behind["seconds_left"] < 300
    assert {each["version"]: each["records"] for each in found["producers"]} == {None: 1, 1: 998, 2: 1}
    assert [(each["topic"], each["lag"]) for each in found["groups"]] == [(rig.v1, 0), (rig.raw, 2)]
    assert found["warnings"] == ["version 1 passed its sunset date, 2020-01-01"]
    rig.stop()
    assert "no gateway is running" in run(rig, "status").stdout


def test_resume_says_what_it_skips_and_ends_the_hold(rig):
    rig.create_source(1)
    rig.start()
    rig.send(order(1), order(2))
    rig.wait_for_records(rig.v1, 2)
    rig.stop()
    rig.send(*[rig.encode(order(3))] * 10)
    for future in rig.cluster.admin.delete_records([TopicPartition(rig.raw, 0, 9)]).values():
        future.result()
    rig.start()
    rig.wait_for_hold(rig.v1, "retention-gap")
    output = ["--output", rig.v1, "--from"]

    assert (
        f"fix: gateway migrate resume --output {rig.v1} --from earliest|latest" in run(rig, "status").stdout
    )
    assert "wrong-choice" in refusal(rig, "resume", *output, "cursor")
    assert "skips 10 offsets, 2 to 11" in run(rig, "resume", *output, "latest", "--dry-run").stdout
    done = step(rig, "resume", *output, "earliest")

    assert (done["resumed"], done["partitions"][0]["effect"]) == (True, "skips 7 offsets, 2 to 8")
    assert [source_of(record)[1] for record in rig.wait_for_records(rig.v1, 5)] == [0, 1, 9, 10, 11]
    assert not step(rig, "resume", *output, "latest")["changed"]
