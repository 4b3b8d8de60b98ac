"""The embedded registry with many subjects: how soon it is ready, and how fast it answers by ID."""

import asyncio
import json
import random
import re
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import Any

import psutil  # type: ignore[import-untyped]

from bench import report
from bench.contenders import GATEWAY
from bench.stage import ROOT, BenchError, await_reading, environment
from gateway.cluster import Cluster
from gateway.local.broker import Broker
from gateway.local.process import LOOPBACK, Child, Scratch, free_port
from gateway.local.toolchain import Progress
from gateway.registry import registration
from gateway.registry.documents import SchemaRequest
from gateway.registry.embedded import DEFAULT_TOPIC
from gateway.registry.state import Entry, State, encode_entry

SUBJECTS = 10_000
_START_TARGET_S = 5
_RATE_TARGET = 0.7
_CONNECTIONS = 16
_ROUNDS = 5
_LENGTH = re.compile(rb"Content-Length: (\d+)")


def run(seconds: int, seed: int, progress: Progress) -> dict[str, Any]:
    with ExitStack() as stack:
        folder = stack.enter_context(Scratch())
        bootstrap = stack.enter_context(Broker(progress=progress)).bootstrap
        progress(f"Registering {SUBJECTS:,} subjects")
        paths = [f"/schemas/ids/{each}" for each in _fill(Cluster(bootstrap))]
        random.Random(seed).shuffle(paths)

        def start(command: Sequence[str | Path], port: int) -> Child:
            log = folder / f"{port}.log"
            with log.open("wb") as output:
                child = stack.enter_context(Child(command, output=output, env=environment(), cwd=ROOT))
            await_reading(lambda: _get(port, paths[0]) is not None, True, {child: log})
            return child

        port, started = free_port(), time.perf_counter()
        flags = ["--bootstrap", bootstrap, "--listen", f"{LOOPBACK}:{port}"]
        registry = start([*GATEWAY, "registry", "serve", *flags], port)
        start_s, start_cpu_s = time.perf_counter() - started, _cpu_s(registry)
        if len(json.loads(_get(port, "/subjects") or "[]")) != SUBJECTS:
            raise BenchError("the registry answered before it had every subject")
        bare_port, body = free_port(), _get(port, paths[0]) or ""
        bare = start(
            [sys.executable, "-m", "bench.peers.bare_http", LOOPBACK, str(bare_port), body], bare_port
        )

        progress("Looking schemas up")
        # In turns, so that a change in the machine's load falls on both.
        servers = {"registry": (registry, port), "bare aiohttp": (bare, bare_port)}
        rounds: dict[str, list[tuple[float, float]]] = {name: [] for name in servers}
        for _ in range(_ROUNDS):
            for name, server in servers.items():
                rounds[name].append(_measure(*server, paths, seconds / _ROUNDS / len(servers)))
    results: list[dict[str, Any]] = [
        {
            "server": name,
            "look_ups_per_second": median(rate for rate, _ in measured),
            "cpu_us_per_look_up": median(cpu_us for _, cpu_us in measured),
        }
        for name, measured in rounds.items()
    ]
    ours, theirs = results
    return report.heading("registry", f"{SUBJECTS:,} subjects", seed) | {
        "start_seconds": start_s,
        "start_cpu_seconds": start_cpu_s,
        "rate_ratio": ours["look_ups_per_second"] / theirs["look_ups_per_second"],
        "cpu_rate_ratio": theirs["cpu_us_per_look_up"] / ours["cpu_us_per_look_up"],
        "results": results,
    }


def _fill(cluster: Cluster) -> list[int]:
    """Write the log that registering each subject would leave, and return the schemas' IDs."""
    cluster.ensure_topic(DEFAULT_TOPIC, partitions=1, config={"retention.ms": "-1"})
    producer, state = cluster.producer(), State()
    fields = [{"name": f"field_{number}", "type": "string"} for number in range(10)]
    for name in (f"Event{number}" for number in range(SUBJECTS)):
        request = SchemaRequest(schema=json.dumps({"type": "record", "name": name, "fields": fields}))
        decision = registration.register(state, name, request, normalize=False, id_base=1_000_000_000)
        state.apply(entry := Entry(token=name, after=state.head, changes=decision.changes))
        producer.produce(DEFAULT_TOPIC, encode_entry(entry))
    if producer.flush(60):
        raise BenchError("Kafka did not take the registry's log")
    return list(state.schemas)


def _get(port: int, path: str) -> str | None:
    with suppress(OSError), closing(HTTPConnection(LOOPBACK, port, timeout=30)) as connection:
        connection.request("GET", path)
        if (response := connection.getresponse()).status == 200:
            return response.read().decode()
    return None


def _cpu_s(child: Child) -> float:
    return float(sum(psutil.Process(child.pid).cpu_times()[:2]))


def _measure(child: Child, port: int, paths: Sequence[str], seconds: float) -> tuple[float, float]:
    """Return look-ups a second, and the server's CPU time for each. An HTTP library would be the limit."""
    requests = [f"GET {path} HTTP/1.1\r\nHost: {LOOPBACK}:{port}\r\n\r\n".encode() for path in paths]
    done = 0

    async def ask() -> None:
        nonlocal done
        reader, writer = await asyncio.open_connection(LOOPBACK, port)
        with closing(writer):
            while time.perf_counter() < started + seconds:
                done += 1
                writer.write(requests[done % len(requests)])
                head = await reader.readuntil(b"\r\n\r\n")
                if not (head.startswith(b"HTTP/1.1 200") and (length := _LENGTH.search(head))):
                    raise BenchError(f"a look-up failed: {head.splitlines()[0].decode()}")
                await reader.readexactly(int(length[1]))

    async def ask_together() -> None:
        await asyncio.gather(*(ask() for _ in range(_CONNECTIONS)))

    used, started = _cpu_s(child), time.perf_counter()
    asyncio.run(ask_together())
    return done / (time.perf_counter() - started), (_cpu_s(child) - used) / done * 1e6


def as_text(summary: dict[str, Any]) -> str:
    row = "{server:<14} {look_ups_per_second:>10,.0f} {cpu_us_per_look_up:>14,.1f}"
    return "\n".join(
        [
            "The registry with {workload}, on Kafka {kafka}; Python {python}; {machine}".format_map(summary),
            "",
            f"{'server':<14} {'look-ups/s':>10} {'CPU µs/look-up':>14}",
            *map(row.format_map, summary["results"]),
            "",
            f"Ready after {summary['start_seconds']:.2f} s, with {summary['start_cpu_seconds']:.2f} s of CPU."
            f" The target is {_START_TARGET_S} s.",
            f"Look-ups reach {summary['rate_ratio']:.0%} of the bare handler's rate,"
            f" and {summary['cpu_rate_ratio']:.0%} by CPU time. The target is {_RATE_TARGET:.0%}.",
        ]
    )
