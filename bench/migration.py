"""How fast each step of a migration runs, beside the live rate of the same gateway in the same run.

Each is compared with the live rate for as many outputs: a backfill writes one, and verification reads all.
A backfill is timed from the making of its topic until it is live. A command's time includes its start.
"""

import time
from collections import Counter
from itertools import islice
from typing import Any

from bench import report
from bench.contenders import CONTENDERS
from bench.stage import BenchError, Setup, Stage, staged
from bench.throughput import drain, feed, recent_dataset
from bench.verify import verify
from bench.workload import Dataset, Workload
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
                if (proved := stage.run_command("migrate", "verify", *flags)["source_records"]) != total:
                    raise BenchError(f"{name} covered {proved:,} of {total:,} records")
                rows.append(_row(name, total, time.perf_counter() - started, wide))
            progress("Checking the outputs")
            verify(stage, dataset)

            progress("Measuring a rehearsal")
            started = time.perf_counter()
            rehearsed = stage.run_command(
                "migrate", "rehearse", "--partition=0", "--from-offset=0", "--max-failure-percent=5"
            )
            rows.append(_row("rehearse", rehearsed["records"], time.perf_counter() - started, wide))
            progress("Measuring dead letters and their redrive")
            rows += _redriven(stage, dataset, records, wide)
    return report.heading("migration", workload.name, seed) | {"results": rows}


def _redriven(stage: Stage, dataset: Dataset, records: int, live: dict[str, Any]) -> list[dict[str, Any]]:
    stage.set_rule("bench", "message.total_cents < 0")
    refused = _row("live, all bad", records, drain(stage, islice(dataset.records(), records))[0], live)
    stage.set_rule("bench", "true")
    started = time.perf_counter()
    # Those that break other rules too are left.
    delivered = stage.run_command("dlq", "redrive", "--rule=bench", exit_code=1)["delivered"][
        stage.newest_output
    ]
    seconds = time.perf_counter() - started
    sent = Counter(record.partition for record in islice(dataset.records(), records))
    if delivered != (good := records - sum(index < sent[partition] for partition, index in dataset.bad)):
        raise BenchError(f"the redrive delivered {delivered:,} of {good:,} records")
    return [refused, _row("redrive", delivered, seconds, live)]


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
