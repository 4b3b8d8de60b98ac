"""The CPU time of each feature, with no broker: through what `gateway run` calls, and `gateway try`."""

import gc
import json
import time
from collections.abc import Callable, Iterator, Sequence
from io import BytesIO
from itertools import islice
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import fastavro
from confluent_kafka import Message

from bench import report
from bench.check import time_command
from bench.feature_cases import Case, cases, plain_schema, write_contract
from bench.formats import CONTRACT, Codec, as_json
from bench.orders import ORDERS
from bench.peers.loop import BadRecord
from bench.peers.protection import Protection
from bench.stage import BenchError
from bench.workload import SECRET, SOURCE_HEADER
from gateway.cluster import Topic
from gateway.contract.load import load_contracts
from gateway.pipeline.framing import prefix
from gateway.pipeline.keys import Keys
from gateway.pipeline.pipeline import Pipeline
from gateway.schema.formats import parse_schema
from gateway.stream.batch import Batch, Transformer

_RUNS = 7
_BATCH_RECORDS, _BATCH_BYTES = 1000, 300_000
_TRY_RECORDS = (2000, 20_000)
_FRAME = prefix(1)
_LARGE_BYTES = 10_000
_COLUMNS = (
    ("bytes", "bytes", "{:,}"),
    ("CPU µs", "cpu_us", "{:,.1f}"),
    ("by hand", "by_hand_us", "{:,.1f}"),
    ("ratio", "ratio", "{:,.2f}x"),
    ("target", "target", "{}x"),
)


def run(real_schemas: Path | None, only: str, seed: int, progress: Callable[[str], None]) -> dict[str, Any]:
    """`only` is text that a case's name must hold."""
    results = []
    for case in cases(real_schemas):
        if only in case.name:
            progress(f"Timing {case.name}")
            results.append(_measure(case, seed))
    for count in _TRY_RECORDS:
        if only in (name := f"try, {count:,} orders"):
            progress(f"Timing {name}")
            results.append(_measure_try(name, count, seed))
    if not results:
        raise BenchError(f"no case has {only!r} in its name")
    return report.heading("features", "one feature at a time", seed) | {"results": results}


def _row(name: str, size: int, cpu_us: float, by_hand_us: float | None = None) -> dict[str, Any]:
    return {
        "case": name,
        "bytes": size,
        "cpu_us": cpu_us,
        "by_hand_us": by_hand_us,
        "ratio": by_hand_us and by_hand_us / cpu_us,
        "target": by_hand_us and (2 if size < _LARGE_BYTES else 1),
    }


def _records(case: Case, seed: int) -> Iterator[Any]:
    rng, size = Random(seed), 0
    for offset, payload in enumerate(islice(case.payloads(rng), _BATCH_RECORDS)):
        key, trace = rng.randbytes(18).hex().encode(), rng.randbytes(8).hex().encode()
        yield Message(
            offset=offset, key=key, value=_FRAME + payload, headers=[("trace-id", trace)], timestamp=(1, 1)
        )
        if (size := size + len(payload)) > _BATCH_BYTES:
            return


def _gateway(case: Case) -> Callable[[Sequence[Any]], Batch]:
    with TemporaryDirectory() as folder:
        write_contract(case, Path(folder))
        (contract,) = load_contracts(Path(folder))
    writer = parse_schema(case.formats.get(1, "AVRO"), case.writer or case.contract["versions"][1]["schema"])
    keys, ids = Keys(SECRET), {output.name: 1 for output in contract.outputs}
    pipeline = Pipeline(contract, contract.outputs, schema_ids=ids, find_schema=lambda _id: writer, keys=keys)
    topics = {
        name: Topic(name=name, id="", partitions=1, replication=1, config={"max.message.bytes": "1048588"})
        for name in (*pipeline.topics, contract.dead_letters)
    }
    transformer = Transformer(pipeline, topics, keys)

    def transform(records: Sequence[Any]) -> Batch:
        transformer.transform(records, batch := Batch(0))
        return batch

    return transform


def _by_hand(case: Case) -> Callable[[Sequence[Any]], tuple[list[list[Any]], list[Any]]]:
    """The loop of the hand-written peer, up to where it would produce."""
    work, read, write = case.by_hand, fastavro.schemaless_reader, fastavro.schemaless_writer
    assert work
    schemas = [plain_schema(version["schema"]) for version in case.contract["versions"].values()]
    source = plain_schema(case.writer) if case.writer else schemas[0]
    seal = Protection(SECRET).seal if "protect" in case.contract else bytes

    def transform(records: Sequence[Any]) -> tuple[list[list[Any]], list[Any]]:
        letters: list[Any] = []
        outputs: list[list[Any]] = [[] for _ in schemas]
        targets = list(zip(schemas, outputs, strict=True))
        for record in records:
            key, timestamp, reader = record.key(), record.timestamp()[1], BytesIO(record.value())
            headers = [*record.headers(), (SOURCE_HEADER, b"case.raw/0/%d" % record.offset())]
            try:
                if reader.read(5) != _FRAME:
                    raise BadRecord("unknown-schema")
                decoded: Any = read(reader, source, None)
                if reader.read(1):
                    raise BadRecord("trailing-bytes")
                values = work(decoded)
            except (BadRecord, EOFError, ValueError, IndexError) as error:
                letters.append((seal(record.value()), [*headers, ("error", str(error).encode())]))
                continue
            for (schema, writes), value in zip(targets, values):  # noqa: B905 - strict would slow the peer.
                buffer = BytesIO()
                write(buffer, schema, value)
                writes.append((key, timestamp, headers, _FRAME + buffer.getvalue()))
        return outputs, letters

    return transform


def _comparable(case: Case, writes: list[Any]) -> list[Any]:
    if case.repeatable:
        return writes
    schema, keyring = plain_schema(case.contract["versions"][1]["schema"]), Keys(SECRET).keyring(["PII"])
    return [
        (*envelope, keyring.comparable(fastavro.schemaless_reader(BytesIO(value[5:]), schema, None)))
        for *envelope, value in writes
    ]


def _measure(case: Case, seed: int) -> dict[str, Any]:
    records, gateway = list(_records(case, seed)), _gateway(case)
    batch = gateway(records)
    contenders: list[Callable[[Sequence[Any]], object]] = [gateway]
    if (len(batch.letters) > len(records) // 20) != case.all_bad:
        raise BenchError(f"{case.name}: {len(batch.letters)} dead letters: {list(batch.violations)[:3]}")
    if case.by_hand:
        contenders.append(by_hand := _by_hand(case))
        outputs, letters = by_hand(records)
        ours, theirs = ([_comparable(case, w) for w in each] for each in (batch.writes.values(), outputs))
        if ours != theirs or len(letters) != len(batch.letters):
            raise BenchError(f"{case.name}: the gateway's outputs are not those of the loop by hand")
    runs = [[_cpu_us(each, records) for each in contenders] for _ in range(_RUNS)]
    size = sum(len(record.value()) for record in records) // len(records)
    return _row(case.name, size, *map(min, zip(*runs, strict=True)))


def _cpu_us(transform: Callable[[Sequence[Any]], object], records: Sequence[Any]) -> float:
    # The gateway and its peers all put off the cycle collector.
    gc.disable()
    try:
        started = time.thread_time()
        transform(records)
        return (time.thread_time() - started) / len(records) * 1e6
    finally:
        gc.enable()


def _measure_try(name: str, count: int, seed: int) -> dict[str, Any]:
    schema = fastavro.parse_schema(Codec(1).for_peers)
    good = (record.payload for record, outputs in ORDERS.generate(seed, 0) if outputs)
    orders: Iterator[Any] = (fastavro.schemaless_reader(BytesIO(each), schema, None) for each in good)
    with TemporaryDirectory() as folder:
        samples = Path(folder, "orders.jsonl")
        samples.write_text("".join(json.dumps(as_json(order)) + "\n" for order in islice(orders, count)))
        cpu_s = min(time_command(["try", CONTRACT, samples, "--format", "json"])[1] for _ in range(2))
        return _row(name, samples.stat().st_size // count, cpu_s / count * 1e6)


def as_text(summary: dict[str, Any]) -> str:
    misses = [row["case"] for row in summary["results"] if row["ratio"] and row["ratio"] < row["target"]]
    return "\n".join(
        [
            "CPU time for one record, the least of several runs; Python {python}; {machine}".format_map(
                summary
            ),
            *report.table(summary, "case", _COLUMNS)[1:],
            "By hand is a loop on fastavro, whose outputs matched. Above 1, it costs more than the gateway.",
            "`try` is the whole process, with its start.",
            f"Under target: {'; '.join(misses) or 'none'}.",
        ]
    )
