"""Which versions producers still send, judged from each source's latest records."""

from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass

from gateway.cluster import Cluster
from gateway.migration.readiness import derived_from
from gateway.pipeline.pipeline import Pipeline
from gateway.stream.reader import Reader

SAMPLE_OFFSETS = 1000


@dataclass(frozen=True, slots=True, kw_only=True)
class Sent:
    topic: str
    # None for records whose version cannot be told.
    version: int | None
    records: int
    # The latest of their timestamps.
    last_ms: int


def versions_sent(cluster: Cluster, pipeline: Pipeline, source: str, partner: str | None) -> list[Sent]:
    """Records derived from `partner`, the other topic of a promotion, are no producer's."""
    topic = cluster.topic(source)
    first = cluster.first_offsets(source, range(topic.partitions if topic else 0))
    ends = cluster.end_offsets(source, first, stable=True)
    counts: Counter[int | None] = Counter()
    latest: dict[int | None, int] = {}
    with closing(Reader(cluster, source)) as reader:
        for run in reader.scan({p: (max(first[p], end - SAMPLE_OFFSETS), end) for p, end in ends.items()}):
            for record in run.records:
                if record.value() is None or (partner and derived_from(record, partner)):
                    continue
                number, timestamp = None, record.timestamp()[1]
                # The client cannot give a header whose name is not UTF-8.
                with suppress(UnicodeDecodeError, SystemError):
                    version = pipeline.identify(record.value(), record.key(), record.headers(), timestamp)
                    number = version.number if version else None
                counts[number] += 1
                latest[number] = max(latest.get(number, 0), timestamp)
    return [
        Sent(topic=source, version=number, records=counts[number], last_ms=latest[number])
        for number in sorted(counts, key=lambda each: each or 0)
    ]
