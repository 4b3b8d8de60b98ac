"""The gateway's memory under long, wide and slow loads, and its CPU when idle."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from bench import report
from bench.fleet import Fleet, fleet
from bench.workload import Workload
from gateway.local.toolchain import Progress

_CONTRACTS = 50
_PARTITIONS = 256
_SLOW_BYTES_PER_SECOND = 500_000
_COLUMNS = (
    ("records", "records", "{:,}"),
    ("peak RSS MB", "peak_rss_mb", "{:,.0f}"),
    ("CPU µs/record", "cpu_us_per_record", "{:,.1f}"),
    ("idle, % of a core", "idle_percent", "{:.1f}"),
)

Row = dict[str, Any]


def _cpu_seconds(gateways: Fleet) -> float:
    return float(sum(gateways.process().cpu_times()[:2]))


def _cost(gateways: Fleet, case: str, records: int, work: Callable[[], None]) -> Row:
    cpu_before, process, peak_bytes = _cpu_seconds(gateways), gateways.process(), 0
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        while not wait([working], 0.02).done or not peak_bytes:
            peak_bytes = max(peak_bytes, process.memory_info().rss)
        working.result()
    return {
        "case": case,
        "records": records,
        "peak_rss_mb": peak_bytes / 1e6,
        "cpu_us_per_record": (_cpu_seconds(gateways) - cpu_before) / max(records, 1) * 1e6,
        "idle_percent": None,
    }


def _idle(gateways: Fleet, seconds: int) -> Row:
    time.sleep(2)
    cpu_before = _cpu_seconds(gateways)
    time.sleep(seconds)
    return {"idle_percent": (_cpu_seconds(gateways) - cpu_before) / seconds * 100}


def _drain(gateways: Fleet, case: str, records: int) -> Row:
    """Start the gateway on a backlog, which is when its queues are fullest. The start is counted too."""
    gateways.send(records // len(gateways.names))
    gateways.start()
    return _cost(gateways, case, records, lambda: gateways.wait_for(gateways.unwritten, 0))


def _long(workload: Workload, seed: int, records: int, seconds: int) -> Iterator[Row]:
    with fleet(workload, seed) as gateways:
        gateways.start()

        def tenth() -> None:
            gateways.send(records // 10)
            gateways.wait_for(gateways.unwritten, 0)

        for number in range(1, 11):
            row = _cost(gateways, f"one contract, part {number} of 10", records // 10, tenth)
            yield row | (_idle(gateways, seconds) if number == 10 else {})


def _contracts(workload: Workload, seed: int, records: int, seconds: int) -> Iterator[Row]:
    with fleet(workload, seed, contracts=_CONTRACTS) as gateways:
        yield _drain(gateways, f"{_CONTRACTS} contracts", records) | _idle(gateways, seconds)


def _backfills(workload: Workload, seed: int, records: int, seconds: int) -> Iterator[Row]:
    """Each contract has a backlog and a backfill, so both of its readers are full."""
    with fleet(workload, seed, contracts=_CONTRACTS) as gateways:
        gateways.send(records // 2 // _CONTRACTS)
        gateways.start(newest_state="retired")
        gateways.wait_for(gateways.unwritten, 0)
        gateways.stop()
        gateways.send(records // 2 // _CONTRACTS)
        gateways.start()

        def catch_up() -> None:
            gateways.wait_for(gateways.unwritten, 0)
            gateways.wait_for(
                lambda: sum(o["lag"] for s in gateways.statuses() for o in s["outputs"].values()), 0
            )

        yield _cost(gateways, f"{_CONTRACTS} contracts, backfilling", records, catch_up) | _idle(
            gateways, seconds
        )


def _partitions(workload: Workload, seed: int, records: int, seconds: int) -> Iterator[Row]:
    with fleet(workload, seed, partitions=_PARTITIONS) as gateways:
        yield _drain(gateways, f"{_PARTITIONS} partitions", records) | _idle(gateways, seconds)


def _slow(workload: Workload, seed: int, records: int, seconds: int) -> Iterator[Row]:
    with fleet(workload, seed) as gateways:
        gateways.slow_writes(_SLOW_BYTES_PER_SECOND)
        gateways.send(records)
        gateways.start()
        gateways.wait_for(lambda: gateways.unwritten() < records, True)
        before = gateways.unwritten()
        row = _cost(gateways, f"writes at {_SLOW_BYTES_PER_SECOND:,} bytes/s", 0, lambda: time.sleep(seconds))
        yield row | {"records": before - gateways.unwritten(), "cpu_us_per_record": None}


CASES = {
    "long": _long,
    "contracts": _contracts,
    "backfills": _backfills,
    "partitions": _partitions,
    "slow": _slow,
}


def run(
    workload: Workload, cases: Sequence[str], *, records: int, seconds: int, seed: int, progress: Progress
) -> dict[str, Any]:
    rows: list[Row] = []
    for case in cases or CASES:
        progress(f"Measuring the case '{case}'")
        rows += CASES[case](workload, seed, records, seconds)
    return report.heading("scale", workload.name, seed) | {"results": rows}


def as_text(summary: dict[str, Any]) -> str:
    return "\n".join(report.table(summary, "case", _COLUMNS))
