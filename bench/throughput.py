"""Steady-state cost: how fast a warm contender drains a backlog.

The measured records are written in one open transaction, which hides them. Its commit shows them all at
once and starts the clock, so neither start-up nor the feeding is counted. The clock stops when the
contender's group has committed the last offset.
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from bench.contenders import Contender
from bench.stage import Stage, staged
from bench.verify import verify
from bench.workload import Dataset, Record, Workload
from gateway.local.process import Scratch
from gateway.local.toolchain import Progress

_FEEDING = {"compression.type": "lz4", "linger.ms": 100}
# The longest that a broker allows by default.
_HIDING = {"transactional.id": "bench", "transaction.timeout.ms": 900_000}


@dataclass(frozen=True, slots=True, kw_only=True)
class Throughput:
    contender: str
    records: int
    warm_up_records: int
    # Among all records, the warm-up included.
    dead_letters: int
    seconds: float
    records_per_second: float
    cpu_us_per_record: float
    peak_rss_mb: float


def run(
    workload: Workload,
    contenders: Sequence[Contender],
    *,
    records: int,
    warm_up: int,
    rounds: int,
    seed: int,
    progress: Progress,
) -> list[list[Throughput]]:
    """Return each round's results. Contenders take turns, so that a slow minute falls on them alike."""

    def sizes(contender: Contender) -> tuple[int, int]:
        measured = min(records, contender.most_records)
        return max(warm_up * measured // records, 1), measured

    count = max(sum(sizes(contender)) for contender in contenders)
    progress(f"Generating {count:,} records")
    with Scratch() as folder:
        dataset = recent_dataset(workload, folder, count=count, seed=seed)
        return [
            [_measure(dataset, each, *sizes(each), progress) for each in contenders] for _ in range(rounds)
        ]


def recent_dataset(workload: Workload, folder: Path, *, count: int, seed: int) -> Dataset:
    # Recent timestamps, or the broker's retention would delete the records.
    start_ms = time.time_ns() // 1_000_000 - count
    return Dataset(workload, folder / "records", count=count, seed=seed, start_ms=start_ms)


def feed(stage: Stage, records: Iterable[Record]) -> None:
    stage.send(stage.cluster.producer(_FEEDING), records)
    stage.await_processed()


def drain(stage: Stage, records: Iterable[Record]) -> tuple[float, float]:
    """Return the seconds, and the CPU seconds, that the contender takes over these records."""
    producer = stage.cluster.producer(_FEEDING | _HIDING)
    producer.init_transactions()
    producer.begin_transaction()
    stage.send(producer, records)
    cpu_before, started = stage.cpu_seconds(), time.perf_counter()
    producer.commit_transaction()
    stage.commits.append(list(stage.sent))
    stage.await_processed()
    return time.perf_counter() - started, stage.cpu_seconds() - cpu_before


def _measure(
    dataset: Dataset, contender: Contender, warm_up: int, records: int, progress: Progress
) -> Throughput:
    with staged(dataset.workload, contender, progress) as stage:
        pending = dataset.records()
        progress(f"{contender.name}: warming up on {warm_up:,} records")
        feed(stage, islice(pending, warm_up))

        progress(f"{contender.name}: measuring {records:,} records")
        seconds, cpu_seconds = drain(stage, islice(pending, records))

        progress(f"{contender.name}: took {seconds:.1f} s; checking its outputs")
        return Throughput(
            contender=contender.name,
            records=records,
            warm_up_records=warm_up,
            dead_letters=verify(stage, dataset),
            seconds=seconds,
            records_per_second=records / seconds,
            cpu_us_per_record=cpu_seconds / records * 1e6,
            peak_rss_mb=stage.peak_rss_bytes / 1e6,
        )
