"""`gateway registry`, with each server in a process of its own."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPException
from itertools import count

from aiohttp import web
from click.testing import CliRunner

from gateway.cli.registry import registry as registry_command
from tests.registry.support import call, eventually, optional, record, replica, serving_registry

COMMAND = [sys.executable, "-c", "from gateway.cli.registry import registry; registry()"]


def status_of(url, path):
    with suppress(OSError):
        return call(url, "GET", path)[0]
    return None


@contextmanager
def server(bootstrap, topic):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    flags = ["--bootstrap", bootstrap, "--registry-topic", topic, "--listen", address]
    with subprocess.Popen([*COMMAND, "serve", *flags]) as process:
        try:
            yield process, f"http://{address}"
        finally:
            process.kill()


def run(broker, topic, *arguments):
    flags = ["--bootstrap", broker.bootstrap, "--registry-topic", topic]
    return subprocess.run([*COMMAND, *arguments, *flags], capture_output=True, text=True, timeout=60)


def test_three_replicas_agree_on_a_thousand_registrations_though_one_is_killed(broker, unique):
    # Each subject is offered two schemas at once, through different replicas, and can take only one.
    offers = [(f"s{n}", record(f"R{n}", value=kind)) for n in range(500) for kind in ("int", "string")]
    with ExitStack() as stack:
        processes, urls = zip(
            *(stack.enter_context(server(broker.bootstrap, unique)) for _ in range(3)), strict=True
        )
        eventually(lambda: all(status_of(url, "/readyz") == 200 for url in urls))

        def register(index):
            if index == 400:
                processes[0].kill()
            subject, text = offers[index]
            for attempt in count(index):
                assert attempt < index + 10
                with suppress(OSError, HTTPException):
                    answer = call(
                        urls[attempt % 3], "POST", f"/subjects/{subject}/versions", {"schema": text}
                    )
                    if answer[0] != 503:
                        return answer
            return None

        with ThreadPoolExecutor(30) as pool:
            answers = list(pool.map(register, range(len(offers))))

        _, restarted = stack.enter_context(server(broker.bootstrap, unique))
        eventually(lambda: status_of(restarted, "/readyz") == 200)
        accepted = {
            body["id"]: offer for offer, (status, body) in zip(offers, answers, strict=True) if status == 200
        }
        assert sorted(status for status, _ in answers) == [200] * 500 + [409] * 500
        assert len(accepted) == len({subject for subject, _ in accepted.values()}) == 500
        for url in (restarted, *urls[1:]):
            listed = call(url, "GET", "/schemas")[1]
            assert {each["id"]: (each["subject"], each["schema"]) for each in listed} == accepted

        processes[1].terminate()
        assert processes[1].wait(10) == 0


def test_without_kafka_a_server_is_alive_and_unready_and_still_stops(unique):
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        server(f"127.0.0.1:{silent.getsockname()[1]}", unique) as (process, url),
    ):
        eventually(lambda: status_of(url, "/healthz") == 200)
        assert (status_of(url, "/readyz"), status_of(url, "/schemas/ids/1")) == (503, 503)
        process.terminate()
        assert process.wait(8) == 0


def test_import_keeps_ids_and_versions_and_reports_what_it_cannot_copy(
    broker, cluster, registry, http, unique
):
    to_money = [{"name": "Money", "subject": "z/money", "version": 1}]
    http("PUT", "/config", {"compatibility": "FULL"})
    http("POST", "/subjects/z%2Fmoney/versions", {"schema": record("Money", units="long")})
    for text in (record(price="Money"), record(price="Money", note=optional("string"))):
        extras = {"references": to_money, "metadata": {"properties": {"team": "shop"}}}
        http("POST", "/subjects/a-orders/versions", {"schema": text, **extras})
    http("DELETE", "/subjects/a-orders/versions/1")
    http("PUT", "/config/a-orders", {"compatibility": "NONE"})
    originals = http("GET", "/schemas?deleted=true")[1]
    http("POST", "/subjects/proto/versions", {"schema": '"int"'})

    @web.middleware
    async def with_a_protobuf_subject(request, handler):
        if request.path == "/subjects/proto/versions/1":
            return web.json_response({"id": 3, "schemaType": "PROTOBUF", "schema": "message M {"})
        return await handler(request)

    with serving_registry(registry, with_a_protobuf_subject) as source:
        first = run(broker, unique, "import", source)
        second = run(broker, unique, "import", source, "--format", "json")

    assert first.returncode == 1
    assert "proto version 1: Invalid schema: Reached end of input" in first.stdout
    assert "Versions copied: 3." in first.stdout
    assert (json.loads(second.stdout)["copied"], json.loads(second.stdout)["already_present"]) == (0, 3)
    with replica(cluster, unique) as copy, serving_registry(copy) as url:
        assert call(url, "GET", "/schemas?deleted=true")[1] == originals
        for path in ("/config", "/config/a-orders"):
            assert call(url, "GET", path) == http("GET", path)
    assert run(broker, unique, "import", source).returncode == 3


def test_release_lets_a_renamed_contract_publish(broker, cluster, unique):
    with replica(cluster, unique) as registry:
        first = registry.publish(
            "orders-value", format="AVRO", text='"int"', compatibility="FULL", owner="old"
        )

        assert run(broker, unique, "release", "orders-value").returncode == 0
        assert (
            registry.publish("orders-value", format="AVRO", text='"int"', compatibility="FULL", owner="new")
            == first
        )


def test_bad_addresses_are_misuse():
    for arguments in (["serve", "--listen", "8081"], ["import", "registry:8081"]):
        assert CliRunner().invoke(registry_command, [*arguments, "--bootstrap", "unused"]).exit_code == 2
