"""Reads committed records from chosen offsets, outside any consumer group."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from gateway.cluster import Cluster
from gateway.pipeline.dead_letter import Envelope
from gateway.pipeline.outcome import Headers

CHUNK_RECORDS = 500
# A scan gives up after this long with no progress. It outlasts an abandoned transaction of ours.
STALL_TIMEOUT_S = 30.0
HANGING_ADVICE = "if this lasts, look for a transaction that never ended: kafka-transactions.sh find-hanging"


@dataclass(frozen=True, slots=True)
class Run:
    """Consecutive records of one partition."""

    partition: int
    records: list[Any]
    # Every committed record below this offset has now been read. Markers and aborted records count.
    end: int
    at_end_of_log: bool = False


class OffsetGone(KafkaException):
    """The offset to read from is not in the log."""


class Reader:
    def __init__(self, cluster: Cluster, topic: str, share: float = 1.0, *, brief: bool = False) -> None:
        """`share` scales what it fetches ahead. A larger batch of records still arrives, alone."""
        self.topic = topic
        fetch_bytes = max(int(2**20 * share), 2**16)
        self._consumer = cluster.consumer(
            {
                "enable.partition.eof": True,
                "queued.min.messages": max(int(10_000 * share), CHUNK_RECORDS),
                "queued.max.messages.kbytes": max(int(16_384 * share), 256),
                # Compressed bytes, which grow many times over in memory.
                "fetch.max.bytes": fetch_bytes,
                # Only because the client wants it no higher than that.
                "message.max.bytes": fetch_bytes,
                "max.partition.fetch.bytes": fetch_bytes // 4,
            },
            brief=brief,
        )
        self._next: dict[int, int] = {}
        self._looked_up = False

    def aim(self, offsets: Mapping[int, int]) -> None:
        """Read exactly these partitions, each from its offset. Those already there keep their buffers."""
        stale = [partition for partition, offset in self._next.items() if offsets.get(partition) != offset]
        if stale:
            self._consumer.incremental_unassign([TopicPartition(self.topic, each) for each in stale])
        fresh = [
            TopicPartition(self.topic, p, offset)
            for p, offset in offsets.items()
            if self._next.get(p) != offset
        ]
        if fresh and not self._looked_up:
            # Left to itself, librdkafka can take a second to find the topic. It still will, if this fails.
            self._looked_up = True
            with suppress(KafkaException):
                self._consumer.list_topics(self.topic, timeout=1)
        if fresh:
            self._consumer.incremental_assign(fresh)
        self._next = dict(offsets)

    def read(self, timeout_s: float, most: int = CHUNK_RECORDS) -> list[Run]:
        """Wait for the first record only. Raises KafkaException, after which nothing is aimed at."""
        messages = self._consumer.consume(most, 0)
        if not messages and timeout_s > 0 and (first := self._consumer.poll(timeout_s)) is not None:
            messages = [first, *self._consumer.consume(most, 0)]
        runs = []
        for partition, grouped in groupby(messages, Message.partition):
            records: list[Any] = list(grouped)
            end, at_end = records[-1].offset() + 1, False
            if any(map(Message.error, records)):
                events = [each for each in records if each.error()]
                self._raise_for(events)
                at_end = records[-1] is events[-1]
                end -= at_end
                records = [each for each in records if not each.error()]
            if partition in self._next and end >= self._next[partition]:
                self._next[partition] = end
                runs.append(Run(partition, records, end, at_end))
        return runs

    def _raise_for(self, events: list[Any]) -> None:
        for error in map(Message.error, events):
            if error and error.code() != KafkaError._PARTITION_EOF:
                self.aim({})
                gone = error.code() == KafkaError._AUTO_OFFSET_RESET
                raise OffsetGone(error) if gone else KafkaException(error)

    def scan(self, ranges: Mapping[int, tuple[int, int]]) -> Iterator[Run]:
        """Yield each partition's records from its start up to its end, waiting for open transactions."""
        pending = {partition: start for partition, (start, end) in ranges.items() if start < end}
        self.aim(pending)
        deadline = time.monotonic() + STALL_TIMEOUT_S
        while pending:
            for run in self.read(0.1):
                if run.partition in pending and run.end > pending[run.partition]:
                    end = ranges[run.partition][1]
                    pending[run.partition] = run.end
                    if run.end >= end:
                        del pending[run.partition]
                    yield clip(run, end)
                    deadline = time.monotonic() + STALL_TIMEOUT_S
            self.aim(pending)
            if time.monotonic() > deadline:
                problem = f"reading {self.topic} made no progress; {HANGING_ADVICE}"
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, problem))

    def close(self) -> None:
        self._consumer.close()


def clip(run: Run, end: int) -> Run:
    """Return the part of a run that is below `end`."""
    if run.end <= end:
        return run
    return Run(run.partition, [record for record in run.records if record.offset() < end], end)


def read_partition(cluster: Cluster, topic: str, partition: int, start: int | None = None) -> Iterator[Run]:
    """Yield all that the partition holds now, from `start` or its first record."""
    first = cluster.first_offsets(topic, [partition])[partition]
    end = cluster.end_offsets(topic, [partition])[partition]
    if max(first, start or 0) < end:
        with closing(Reader(cluster, topic, brief=True)) as reader:
            yield from reader.scan({partition: (max(first, start or 0), end)})


def headers_of(record: Any) -> Headers:
    try:
        return record.headers() or ()
    except (UnicodeDecodeError, SystemError):
        # The client cannot give headers whose names are not UTF-8.
        return ()


def envelope_of(record: Any) -> Envelope:
    return Envelope(key=record.key(), value=record.value(), headers=headers_of(record))
