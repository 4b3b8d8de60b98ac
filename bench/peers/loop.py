"""The transactional loop that the Python peers share."""

import gc
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, KafkaException, Producer

from bench.peers.protection import Protection

# Few enough to stay in the processor's cache from reading to sending.
BATCH_RECORDS = 256

Convert = Callable[[bytes], tuple[bytes, bytes]]


class BadRecord(Exception):
    pass


def read_job() -> dict[str, Any]:
    job: dict[str, Any] = json.loads(Path(sys.argv[1]).read_text())
    return job


def frame_of(registered: dict[str, Any]) -> bytes:
    return b"\0" + int(registered["id"]).to_bytes(4)


def run(job: dict[str, Any], convert: Convert) -> None:
    """Write each record's two conversions, or a dead letter, exactly once. Any outage is fatal."""
    consumer = Consumer(
        {
            "bootstrap.servers": job["bootstrap"],
            "group.id": job["group"],
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "isolation.level": "read_committed",
            "fetch.wait.max.ms": 100,
            # The default pauses for a second whenever the local queue fills.
            "fetch.queue.backoff.ms": 10,
            "queued.min.messages": 10_000,
        }
    )
    producer = Producer(
        {
            "bootstrap.servers": job["bootstrap"],
            "transactional.id": job["group"],
            "compression.type": "lz4",
            "linger.ms": 100,
            "batch.size": 256 * 1024,
            "queue.buffering.max.messages": 1_000_000,
            "delivery.report.only.error": True,
        }
    )
    source, dead_letters = job["source"], job["dead_letters"]
    first_topic, second_topic = job["outputs"]
    seal = Protection(job["secret"]).seal
    # Called by position, which is quicker than by keyword.
    produce: Callable[..., None] = producer.produce

    def write(messages: list[Any]) -> None:
        for message in messages:
            if error := message.error():
                raise KafkaException(error)
            value, key, partition = message.value(), message.key(), message.partition()
            headers = message.headers() or []
            headers.append(("gateway.source", f"{source}/{partition}/{message.offset()}"))
            try:
                first, second = convert(value)
            except BadRecord as fault:
                reasons = [headers.pop(), ("gateway.violation", str(fault))]
                produce(dead_letters, seal(value), key, partition, headers=reasons)
                continue
            timestamp = message.timestamp()[1]
            produce(first_topic, first, key, partition, None, None, timestamp, headers)
            produce(second_topic, second, key, partition, None, None, timestamp, headers)
        producer.poll(0)

    producer.init_transactions()
    # Look the topics up now: librdkafka would otherwise do it up to a second after the first write.
    producer.list_topics()
    consumer.subscribe([source])
    gc.freeze()
    while True:
        if not (messages := consumer.consume(BATCH_RECORDS, 0.02)):
            continue
        producer.begin_transaction()
        commit_at = time.monotonic() + job["commit_interval_ms"] / 1000
        while messages:
            write(messages)
            messages = consumer.consume(BATCH_RECORDS, 0.005) if time.monotonic() < commit_at else []
        positions = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
        producer.commit_transaction()
