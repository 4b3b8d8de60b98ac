"""Sends checked records to a contract's source, and waits for Kafka to confirm each."""

import pickle
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from tempfile import SpooledTemporaryFile
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException

from gateway.api.wire import Frame, source_frame
from gateway.cluster import Cluster, Topic, error_of
from gateway.contract.model import Contract
from gateway.pipeline.outcome import Headers
from gateway.registry.interface import Registry
from gateway.schema.model import Schema

_SPOOL_BYTES = 64 * 2**20
_SPOOL_RECORDS = 1000
_DELIVERY_TIMEOUT_MS = 30_000


class Outgoing(NamedTuple):
    writer: Schema
    payload: bytes
    key: bytes | None


class Spool:
    """Holds records until all of them are checked: in memory, and past 64 MiB in a file with no name."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_SPOOL_BYTES)  # noqa: SIM115
        self._writers: dict[Schema, int] = {}
        self._last: list[tuple[int, bytes, bytes | None]] = []
        self._chunks = self._last_bytes = 0

    def add(self, record: Outgoing) -> None:
        self._last.append((self._writers.setdefault(record.writer, len(self._writers)), *record[1:]))
        self._last_bytes += len(record.payload)
        if len(self._last) == _SPOOL_RECORDS or self._last_bytes > 2**20:
            pickle.dump(self._last, self._file)
            self._last, self._last_bytes, self._chunks = [], 0, self._chunks + 1

    @property
    def writers(self) -> list[Schema]:
        return list(self._writers)

    def __iter__(self) -> Iterator[Outgoing]:
        writers = self.writers
        self._file.seek(0)
        for chunk in range(self._chunks + 1):
            for writer, payload, key in pickle.load(self._file) if chunk < self._chunks else self._last:
                yield Outgoing(writers[writer], payload, key)

    def close(self) -> None:
        self._file.close()


class Sender:
    def __init__(
        self, cluster: Cluster, contract: Contract, source: Topic, registry: Registry, headers: Headers
    ) -> None:
        self._topic, self._headers = source.name, list(headers)
        self.frame_for: Callable[[Schema], Frame] = cache(partial(source_frame, contract, registry))
        self._frame_key = contract.key and source_frame(contract, registry, contract.key.schema, "key")
        self.delivered = self.sent = 0
        self.failures: Counter[str] = Counter()
        self._producer = cluster.producer(
            {
                # Java's. The default would put the same key in another partition.
                "partitioner": "murmur2_random",
                "message.max.bytes": min(max(source.max_record_bytes, 1000), 10**9),
                "delivery.timeout.ms": _DELIVERY_TIMEOUT_MS,
                "queue.buffering.max.kbytes": max(32 * 1024, source.max_record_bytes // 1024 + 1),
                "batch.size": min(source.max_record_bytes, 10**6),
                "linger.ms": 20,
                "on_delivery": self._note,
            }
        )

    def _note(self, error: KafkaError | None, _record: Any) -> None:
        if error:
            self.failures[f"{error.name()}: {error.str()}"] += 1
        else:
            self.delivered += 1

    def send(self, records: Iterable[Outgoing], rate: float | None, *, tombstones: bool = False) -> None:
        """Stops at the first failure. However it ends, each record that was sent is accounted for."""
        producer, started = self._producer, None
        try:
            for writer, payload, key in records:
                value, headers = (None, ()) if tombstones else self.frame_for(writer)(payload)
                if self._frame_key and key is not None:
                    key, about_key = self._frame_key(key)
                    headers = [*about_key, *headers]
                if rate:
                    started = started or time.monotonic()
                    while (wait_s := started + self.sent / rate - time.monotonic()) > 0:
                        producer.poll(0)
                        time.sleep(min(wait_s, 0.1))
                if self.failures:
                    return
                self._produce(value, key, [*self._headers, *headers])
        finally:
            while producer.flush(0.2):
                if self.failures:
                    # What is still queued would only wait out its own time.
                    producer.purge(in_flight=False)

    def _produce(self, value: bytes | None, key: bytes | None, headers: Any) -> None:
        while True:
            try:
                self._producer.produce(self._topic, value, key, headers=headers)
                break
            except BufferError:
                self._producer.poll(0.1)
            except KafkaException as exception:
                self._note(error_of(exception), None)
                break
        self.sent += 1
        if not self.sent % 256:
            self._producer.poll(0)
