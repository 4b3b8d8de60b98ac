"""What a benchmark feeds to its contenders, and what it expects back."""

import pickle
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from bench.formats import Codec

PARTITIONS = 6
SECRET = "a-secret-for-benchmarks-and-nothing-else"
SOURCE_HEADER = "gateway.source"

Headers = list[tuple[str, str | bytes | None]]


class Record(NamedTuple):
    partition: int
    key: bytes
    timestamp_ms: int
    headers: Headers
    # Without the five bytes that frame it.
    payload: bytes


@dataclass(frozen=True, slots=True, kw_only=True)
class Workload:
    name: str
    contract: Path
    source: str
    dead_letters: str
    source_schema: Codec
    output_schemas: Mapping[str, Codec]
    # From a seed and a first timestamp: records, each with its payload for every output, or None if bad.
    generate: Callable[[int, int], Iterator[tuple[Record, Mapping[str, bytes] | None]]]


def digest(record: Record, payload: bytes) -> int:
    """Sum up a record with another payload. Digests compare within one process only."""
    return hash((record.key, record.timestamp_ms, tuple(record.headers), payload))


class Dataset:
    """A workload's first records, in a file, and digests of the right outputs by partition and offset."""

    def __init__(self, workload: Workload, path: Path, *, count: int, seed: int, start_ms: int) -> None:
        self.workload = workload
        self._path = path
        self.digests: dict[tuple[str, int], array[int]] = defaultdict(lambda: array("q"))
        self.bad: set[tuple[int, int]] = set()
        with path.open("wb") as file:
            for record, outputs in islice(workload.generate(seed, start_ms), count):
                pickle.dump(tuple(record), file)
                inputs = self.digests[workload.source, record.partition]
                if outputs is None:
                    self.bad.add((record.partition, len(inputs)))
                inputs.append(digest(record, record.payload))
                for topic in workload.output_schemas:
                    expected = digest(record, outputs[topic]) if outputs else 0
                    self.digests[topic, record.partition].append(expected)

    def records(self) -> Iterator[Record]:
        with self._path.open("rb") as file:
            while file.peek(1):
                yield Record(*pickle.load(file))
