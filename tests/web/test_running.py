"""The endpoints of real gateway processes, on real Kafka."""

import json
import os
import shutil
import signal
import sys
import urllib.request

import psutil
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, SchemaRegistryError

from gateway.local.process import Child
from gateway.pipeline.keys import Keys
from tests.registry.support import call
from tests.support.rig import SECRET, header, order, wait_for
from tests.web.support import TOKEN, samples

BYTES = {"Content-Type": "application/octet-stream"}


def scrape(rig):
    with urllib.request.urlopen(f"{rig.url}/metrics", timeout=5) as reply:
        return samples(reply.read().decode())


def pids(rig):
    return [worker["pid"] for worker in rig.get("/status")["workers"] if worker["up"]]


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_metrics_and_verdicts_agree_with_what_is_written(rig):
    rig.versions[2]["rules"]["small"] = "message.total.cents < 1000"
    rig.create_source()
    rig.start()
    wide = json.loads((rig.folder / "v1.avsc").read_text())
    wide["fields"].append({"name": "card", "type": "string"})
    values = [rig.encode(order(n)) for n in range(40)]
    values += [rig.encode(order(40, total_cents=0)), rig.encode(order(41, total_cents=5000)), b"junk"]
    values.append(rig.encode(order(42, card="CANARY"), json.dumps(wide)))

    verdicts = [call(rig.url, "POST", f"/contracts/{rig.name}/validate", v, BYTES)[1] for v in values]
    rig.send(*values)
    wait_for(lambda: sum(rig.status()["read"].values()) == 44, what=rig.log)

    found, flow = scrape(rig), (rig.name, rig.raw)
    for topic, written in ((rig.v1, 42), (rig.v2, 41)):
        assert len(rig.read(topic)) == sum(topic in each["outputs"] for each in verdicts) == written
        assert found["gateway_output_records_total", rig.name, "written", topic, rig.raw] == written
        assert (
            found["gateway_output_records_total", rig.name, "dead_lettered", topic, rig.raw] == 44 - written
        )
    assert len(rig.read(rig.dlq)) == sum(not each["valid"] for each in verdicts) == 3
    assert found["gateway_source_records_total", rig.name, "invalid", rig.raw] == 3
    assert found["gateway_violations_total", "dlq", rig.name, "small", rig.raw, "rules"] == 1
    assert (found["gateway_drift_total", *flow], found["gateway_latency_seconds_count", *flow]) == (1, 44)
    assert 0 < found["gateway_latency_seconds_sum", *flow] / 44 < 30
    assert found["gateway_commit_seconds_count", *flow] > 0
    # With no more records, it must go on being fresh.
    complete_ms = rig.status()["outputs"][rig.v1]["complete_ms"]
    wait_for(lambda: rig.status()["outputs"][rig.v1]["complete_ms"] > complete_ms + 1000)


def test_workers_share_the_work_and_a_dead_one_is_replaced(rig):
    rig.create_source(partitions=4)
    rig.start("--workers", "2", "--worker-id", "pod")
    first = pids(rig)
    assert len(set(first) - {rig.gateway.pid}) == 2
    for partition in range(4):
        rig.send(*map(order, range(25)), partition=partition)
    written = "gateway_output_records_total", rig.name, "written", rig.v1, rig.raw
    wait_for(lambda: scrape(rig)[written] == 100 and len(rig.status()["partitions"]) == 4, what=rig.log)

    os.kill(first[0], signal.SIGKILL)
    for partition in range(4):
        rig.send(*map(order, range(25)), partition=partition)
    rig.versions[1]["rules"]["small"] = "message.total_cents < 1000"
    rig.save()
    seen = [100]
    wait_for(
        lambda: seen.append(scrape(rig)[written]) or (seen[-1] == 200 and len(pids(rig)) == 2), what=rig.log
    )

    assert seen == sorted(seen)
    workers = rig.get("/status")["workers"]
    assert [(each["id"], each["restarts"]) for each in workers] == [("pod-0", 1), ("pod-1", 0)]
    assert rig.get("/readyz")
    large = {"value": order(1, total_cents=5000, created_at=0)}
    wait_for(lambda: not call(rig.url, "POST", f"/contracts/{rig.name}/validate", large)[1]["valid"])
    rig.assert_exactly_once()
    processes = list(map(psutil.Process, pids(rig)))
    rig.gateway.process.terminate()
    assert rig.gateway.wait(20) == 0
    assert all(map(ended, processes))
    assert rig.log().count('"clean": true') == 3


def test_a_worker_starts_again_with_the_last_good_contracts_and_the_same_secret(rig, tmp_path):
    rig.create_source()
    (secret := tmp_path / "secret").write_text(rig.environment.pop("GATEWAY_SECRET"))
    rig.start("--workers", "2", GATEWAY_SECRET_FILE=str(secret))
    first = pids(rig)
    shutil.rmtree(rig.folder)
    secret.write_text("another secret, which only a whole restart may take up")
    wait_for(lambda: rig.get("/status")["reload_problem"])

    for pid in first:
        os.kill(pid, signal.SIGKILL)
    rig.send(b"junk")

    (letter,) = rig.wait_for_records(rig.dlq, 1, timeout_s=60)
    assert header(letter, "gateway.dlq.key_id") == Keys(SECRET).id
    assert [each["restarts"] for each in rig.get("/status")["workers"]] == [1, 1]


def test_no_worker_outlives_a_killed_supervisor(rig):
    rig.start("--workers", "2")
    processes = psutil.Process(rig.gateway.pid).children(recursive=True)
    assert set(pids(rig)) < {each.pid for each in processes}

    os.kill(rig.gateway.pid, signal.SIGKILL)

    wait_for(lambda: all(map(ended, processes)), 5)


@pytest.mark.parametrize("command", [["run", "contracts"], ["registry", "serve"]], ids=["run", "registry"])
def test_a_registry_client_gets_in_with_the_token(rig, command):
    rig.save()
    arguments = [rig.folder if each == "contracts" else each for each in command]
    started = [sys.executable, "-m", "gateway", *arguments, "--listen", f"127.0.0.1:{rig.port}"]
    with Child(started, env=rig.environment | {"GATEWAY_HTTP_TOKEN": TOKEN}):
        wait_for(lambda: rig.get("/readyz"))

        with pytest.raises(SchemaRegistryError, match="Send the HTTP token"):
            rig.registry.get_subjects()
        rig.registry = rig.resources.enter_context(
            SchemaRegistryClient({"url": rig.url, "basic.auth.user.info": f"shop:{TOKEN}"})
        )
        assert rig.encode(order(1))
        assert f"{rig.name}-producer-0" in rig.registry.get_subjects()
