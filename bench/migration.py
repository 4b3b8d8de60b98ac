"""How fast a backfill and a verification run, beside the live rate of the same gateway in the same run.

Each is compared with the live rate for as many outputs: a backfill writes one, and verification reads all.
A backfill is timed from the making of its topic until it is live, in a process that has just started.
Verification is timed as a whole command, start-up included.
"""

import time
from itertools import islice
from typing import Any

from bench import report
from bench.contenders import CONTENDERS
from bench.stage import BenchError, Setup, staged
from bench.throughput import drain, feed, recent_dataset
from bench.verify import verify
from bench.workload import Workload
from gateway.local.process import Scratch
from gateway.local.toolchain import Progress

_COLUMNS = (
    ("records", "records", "{:,}"),
    ("seconds", "seconds", "{:,.1f}"),
    ("records/s", "records_per_second", "{:,.0f}"),
    ("of live rate", "share_of_live", "{:.0%}"),
)


def run(workload: Workload, *, records: int, warm_up: int, seed: int, progress: Progress) -> dict[str, Any]:
    total = warm_up + 2 * records
    progress(f"Generating {total:,} records")
    with Scratch() as folder:
        dataset = recent_dataset(workload, folder, count=total, seed=seed)
        with staged(workload, CONTENDERS["gateway"], progress, Setup(unexpanded=True)) as stage:
            pending = dataset.records()
            progress("Measuring the live rate with one output")
            feed(stage, islice(pending, warm_up))
            narrow = _row("live, one output", records, drain(stage, islice(pending, records))[0])

            progress("Measuring a backfill")
            stage.expand()
            started = time.perf_counter()
            stage.await_backfill()
            backfill = _row("backfill", warm_up + records, time.perf_counter() - started, narrow)

            progress("Measuring the live rate with all outputs")
            wide = _row("live, all outputs", records, drain(stage, pending)[0])
            rows = [narrow, backfill, wide]
            for flags in ((), ("--deep",)):
                name = " ".join(["verify", *flags])
                progress(f"Measuring {name}")
                started = time.perf_counter()
                if (proved := stage.run_verify(*flags)) != total:
                    raise BenchError(f"{name} covered {proved:,} of {total:,} records")
                rows.append(_row(name, total, time.perf_counter() - started, wide))
            progress("Checking the outputs")
            verify(stage, dataset)
    return report.heading("migration", workload.name, seed) | {"results": rows}


def _row(step: str, records: int, seconds: float, live: dict[str, Any] | None = None) -> dict[str, Any]:
    rate = records / seconds
    share = rate / live["records_per_second"] if live else None
    return {
        "step": step,
        "records": records,
        "seconds": seconds,
        "records_per_second": rate,
        "share_of_live": share,
    }


def as_text(summary: dict[str, Any]) -> str:
    return "\n".join(
        [
            *report.table(summary, "step", _COLUMNS),
            "A share is of the nearest live rate above it.",
            "Every output record and the set of dead letters matched the expected result.",
            *report.too_brief(summary, "step"),
        ]
    )
