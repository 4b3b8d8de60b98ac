"""Time from a record's append to the source until a `read_committed` consumer has it from the first output.

The broker stamps the append, and every contender keeps that timestamp. Records are sent on a fixed
schedule, whatever the contender does, so a stall counts against every record that it delays.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from confluent_kafka import KafkaException, TopicPartition

from bench import report
from bench.contenders import Contender
from bench.stage import STALL_TIMEOUT_S, BenchError, Setup, Stage, staged
from bench.throughput import feed, recent_dataset
from bench.workload import PARTITIONS, SOURCE_HEADER, Dataset, Record, Workload
from gateway.local.process import Scratch
from gateway.local.toolchain import Progress

_STAMPED = {"message.timestamp.type": "LogAppendTime"}
# As kafka-server-start.sh has them. The local broker's own, for quick starts, pause it more often.
_KAFKAS_JVM = ("-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20")
_SETUP = Setup(source_config=_STAMPED, broker_jvm_options=_KAFKAS_JVM)
_TICK_S = 0.002
# A broker compiles its transaction code for about this long, and meanwhile stalls for 50 ms at a time.
_SETTLE_S = 15
_COLUMNS = (
    ("records/s", "rate", "{:,}"),
    ("records", "records", "{:,}"),
    ("p50 ms", "p50_ms", "{:,.0f}"),
    ("p99 ms", "p99_ms", "{:,.0f}"),
    ("max ms", "max_ms", "{:,.0f}"),
    ("p99 ratio", "p99_ratio", "{:,.2f}x"),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    rates: Sequence[int]
    seconds: int
    warm_up: int
    # The records that a backfill has to catch up on.
    backlog: int


def run(
    workload: Workload, contenders: Sequence[Contender], plan: Plan, seed: int, progress: Progress
) -> dict[str, Any]:
    count = max(plan.warm_up, plan.backlog) + sum(plan.rates) * (_SETTLE_S + 2 * plan.seconds)
    progress(f"Generating {count:,} records")
    rows = []
    with Scratch() as folder:
        dataset = recent_dataset(workload, folder, count=count, seed=seed)
        for contender in contenders:
            rows += _steady(dataset, contender, plan, progress)
        rows = [_over(row, next(each for each in rows if each["rate"] == row["rate"])) for row in rows]
        for contender in (each for each in contenders if each.is_gateway):
            for rate in plan.rates:
                rows += _around_backfill(dataset, contender, plan, rate, progress)
    return report.heading("latency", workload.name, seed) | {"baseline": contenders[0].name, "results": rows}


def _over(row: dict[str, Any], base: dict[str, Any]) -> dict[str, Any]:
    return row | {"p99_ratio": row["p99_ms"] / base["p99_ms"]}


def _settled(
    stage: Stage, dataset: Dataset, pending: Iterator[Record], rate: int, seconds: int
) -> dict[str, Any]:
    _measure(stage, dataset, islice(pending, rate * min(_SETTLE_S, seconds)), rate, lambda: False)
    return _measure(stage, dataset, islice(pending, rate * seconds), rate, lambda: False)


def _steady(dataset: Dataset, contender: Contender, plan: Plan, progress: Progress) -> list[dict[str, Any]]:
    with staged(dataset.workload, contender, progress, replace(_SETUP, tuned=False)) as stage:
        pending, rows = dataset.records(), []
        progress(f"{contender.name}: warming up")
        feed(stage, islice(pending, min(plan.warm_up, contender.most_records)))
        for rate in plan.rates:
            progress(f"{contender.name}: {rate:,} records a second")
            rows.append({"contender": contender.name} | _settled(stage, dataset, pending, rate, plan.seconds))
        return rows


def _around_backfill(
    dataset: Dataset, contender: Contender, plan: Plan, rate: int, progress: Progress
) -> list[dict[str, Any]]:
    """Sending stops when the backfill ends, so that no record from calmer times is counted."""
    setup = replace(_SETUP, unexpanded=True)
    with staged(dataset.workload, contender, progress, setup) as stage, ThreadPoolExecutor(1) as pool:
        pending = dataset.records()
        progress(f"{contender.name}: {rate:,} records a second, during a backfill of {plan.backlog:,}")
        feed(stage, islice(pending, plan.backlog))
        before = _settled(stage, dataset, pending, rate, plan.seconds)
        stage.expand()
        # The reload is over once the new output has its first record.
        stage.await_first_record(stage.newest_output)
        # Each question takes the gateway's time, and the steady runs ask none.
        backfill = pool.submit(stage.await_backfill, 0.25)
        figures = _measure(stage, dataset, islice(pending, rate * plan.seconds), rate, backfill.done)
        backfill.result()
        return [
            {"contender": f"{contender.name}, {when} a backfill"} | _over(each, before)
            for when, each in (("before", before), ("during", figures))
        ]


def _measure(
    stage: Stage, dataset: Dataset, records: Iterator[Record], rate: int, stop: Callable[[], bool]
) -> dict[str, Any]:
    workload, before = stage.workload, list(stage.sent)
    topic = next(iter(workload.output_schemas))
    arrivals: list[tuple[bytes, float]] = []
    ends = stage.cluster.end_offsets(topic, range(PARTITIONS))
    reading = threading.Event()

    def send() -> float:
        reading.wait()
        return _send_steadily(stage, records, rate, stop)

    with closing(stage.cluster.consumer()) as consumer, ThreadPoolExecutor(1) as pool:
        sender = pool.submit(send)
        consumer.assign([TopicPartition(topic, partition, end) for partition, end in ends.items()])
        # Connecting is not the contender's delay.
        consumer.poll(0.3)
        reading.set()
        due: list[bytes] | None = None
        heard_at = time.monotonic()
        while due is None or len(arrivals) < len(due):
            first = consumer.poll(0.05)
            messages: list[Any] = [] if first is None else [first, *consumer.consume(1000, 0)]
            now_ms = time.time() * 1000
            for message in messages:
                if message.error():
                    raise KafkaException(message.error())
                arrivals.append((dict(message.headers())[SOURCE_HEADER], now_ms - message.timestamp()[1]))
                heard_at = time.monotonic()
            if due is None and sender.done():
                due = [
                    f"{workload.source}/{partition}/{offset}".encode()
                    for partition, start in enumerate(before)
                    for offset in range(start, stage.sent[partition])
                    if stage.contender.only_copies or (partition, offset) not in dataset.bad
                ]
            if time.monotonic() - heard_at > STALL_TIMEOUT_S:
                raise BenchError(f"{topic} got nothing for {STALL_TIMEOUT_S} s")
        seconds = sender.result()
    if sorted(source for source, _ in arrivals) != sorted(due):
        raise BenchError(f"{topic} does not have each good record exactly once")
    if not due:
        raise BenchError("the backfill ended before a record was sent: raise --records")
    delays = sorted(delay for _, delay in arrivals)
    return {
        "rate": rate,
        "records": len(delays),
        "seconds": seconds,
        "sent_per_second": (sum(stage.sent) - sum(before)) / seconds,
        "p50_ms": percentile(delays, 50),
        "p99_ms": percentile(delays, 99),
        "max_ms": delays[-1],
    }


def _send_steadily(stage: Stage, records: Iterator[Record], rate: int, stop: Callable[[], bool]) -> float:
    """Return how long it took."""
    # Without idempotence, the first record does not wait for a producer ID.
    producer = stage.cluster.producer({"linger.ms": 0, "enable.idempotence": False, "max.in.flight": 1})
    producer.list_topics(stage.workload.source, timeout=STALL_TIMEOUT_S)
    started, sent = time.perf_counter(), 0
    while not stop():
        if owed := int((time.perf_counter() - started) * rate) + 1 - sent:
            if not (batch := list(islice(records, owed))):
                break
            stage.send(producer, batch, wait=False)
            sent += len(batch)
        time.sleep(_TICK_S)
    producer.flush()
    return time.perf_counter() - started


def percentile(ordered: Sequence[float], percent: int) -> float:
    """By nearest rank."""
    return ordered[math.ceil(len(ordered) * percent / 100) - 1]


def as_text(summary: dict[str, Any]) -> str:
    lines = [
        *report.table(summary, "contender", _COLUMNS),
        f"A ratio is the p99 over that of {summary['baseline']} at the same rate.",
        "During a backfill, it is over that of the same gateway just before.",
        "The gateway and Kafka Streams have their default settings. Every good record arrived exactly once.",
        *report.too_brief(summary, "contender"),
    ]
    lines += [
        f"The sender managed only {each['sent_per_second']:,.0f} a second for {each['contender']}."
        for each in summary["results"]
        if each["sent_per_second"] < 0.95 * each["rate"]
    ]
    return "\n".join(lines)
