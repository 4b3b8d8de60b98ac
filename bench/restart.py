"""How long partitions pause when one of two workers restarts, or reloads its contract.

A pause is the longest time in which a `read_committed` consumer got nothing from a partition.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import median
from typing import Any

from confluent_kafka import OFFSET_END, TopicPartition

from bench import report
from bench.fleet import Fleet, fleet
from bench.workload import PARTITIONS, Workload
from gateway.local.toolchain import Progress

_ROUNDS = 5
_RATE = 1200
_TICK_S = 0.01
_SETTLE_S = 3
_SUMMARIES: dict[str, Callable[[list[float]], float]] = {"median": median, "worst": max}
_COLUMNS = (
    ("own: median ms", "own_median_ms", "{:,.0f}"),
    ("worst", "own_worst_ms", "{:,.0f}"),
    ("kept: median ms", "kept_median_ms", "{:,.0f}"),
    ("worst", "kept_worst_ms", "{:,.0f}"),
    ("taken: partitions", "taken_partitions", "{}"),
    ("worst ms", "taken_worst_ms", "{:,.0f}"),
)


class _Pauses:
    def __init__(self, gateways: Fleet) -> None:
        self.done = threading.Event()
        self.longest_s = [0.0] * PARTITIONS
        self._gateways = gateways

    def send(self) -> None:
        while not self.done.wait(_TICK_S):
            self._gateways.send(int(_RATE * _TICK_S))

    def watch(self) -> None:
        heard_at, topic = [time.monotonic()] * PARTITIONS, f"{self._gateways.names[0]}.v1"
        with closing(self._gateways.cluster.consumer()) as consumer:
            consumer.assign([TopicPartition(topic, partition, OFFSET_END) for partition in range(PARTITIONS)])
            while not self.done.is_set():
                heard = {record.partition() for record in consumer.consume(1000, _TICK_S)}
                now = time.monotonic()
                for partition in range(PARTITIONS):
                    self.longest_s[partition] = max(self.longest_s[partition], now - heard_at[partition])
                    heard_at[partition] = now if partition in heard else heard_at[partition]


def _shares(gateways: Fleet) -> list[set[int]]:
    return [{p for each in gateways.statuses(worker) for p in each["partitions"]} for worker in (0, 1)]


def _settle(gateways: Fleet) -> None:
    for pause_s in (_SETTLE_S, 1):
        gateways.wait_for(lambda: [len(each) for each in _shares(gateways)], [PARTITIONS // 2] * 2)
        time.sleep(pause_s)


def _measure(gateways: Fleet, pauses: _Pauses, event: str, act: Callable[[], None]) -> dict[str, Any]:
    found: dict[str, list[float]] = {"own": [], "kept": [], "taken": []}
    for _ in range(_ROUNDS):
        (others, own), pauses.longest_s = _shares(gateways), [0.0] * PARTITIONS
        act()
        _settle(gateways)
        kept = others & _shares(gateways)[0]
        for longest, share in zip(found.values(), (own, kept, others - kept), strict=True):
            longest += [pauses.longest_s[partition] * 1000 for partition in share]
    return {"event": event, "taken_partitions": len(found["taken"])} | {
        f"{whose}_{name}_ms": summarize(longest) if longest else None
        for whose, longest in found.items()
        for name, summarize in _SUMMARIES.items()
    }


def run(workload: Workload, seed: int, progress: Progress) -> dict[str, Any]:
    with fleet(workload, seed) as gateways, ThreadPoolExecutor(2) as pool:

        def restart() -> None:
            gateways.stop(1)
            gateways.start(1)

        events = {
            "nothing": lambda: None,
            "restart": restart,
            "reload": lambda: gateways.write_contracts(1, note=str(time.time())),
        }
        for worker in (0, 1):
            gateways.start(worker)
        _settle(gateways)
        pauses, rows = _Pauses(gateways), []
        tasks = [pool.submit(pauses.send), pool.submit(pauses.watch)]
        try:
            _settle(gateways)
            for event, act in events.items():
                progress(f"Measuring {_ROUNDS} times: {event}")
                rows.append(_measure(gateways, pauses, event, act))
        finally:
            pauses.done.set()
        for task in tasks:
            task.result()
    return report.heading("restart", workload.name, seed) | {"results": rows}


def as_text(summary: dict[str, Any]) -> str:
    note = (
        f"Each partition's longest pause, in {_ROUNDS} rounds. Own: the affected worker's.\n"
        "Kept: those that stayed with the other. Taken: the other's that Kafka's assignor then moved."
    )
    return "\n".join([*report.table(summary, "event", _COLUMNS), note])
