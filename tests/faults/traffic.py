"""A steady stream of orders, with bad ones and tombstones among them."""

import io
import json
import random
import threading
import time
from itertools import count

import fastavro
from confluent_kafka import Producer

from tests.faults.judge import SOURCE
from tests.support.rig import ORDERS, order

PARTITIONS = 6
SCHEMA = json.loads((ORDERS / "v1.avsc").read_text())
_PARSED = fastavro.parse_schema(SCHEMA)
_DISTINCT_VALUES = 5000
_FLAWS = ({"total_cents": 0}, {"currency": "XXX"}, {"items": []}, {"email": "CANARY without an at sign"})


def serialize(schema, value):
    body = io.BytesIO()
    fastavro.schemaless_writer(body, schema, value)
    return body.getvalue()


def encode(number, **changes):
    """Return an order, without the five bytes that frame it."""
    private = {"customer_name": f"CANARY {number}", "email": f"CANARY-{number}@example.com"}
    return serialize(_PARSED, order(number, **private | changes))


def _payload(number, rng):
    draw = rng.random()
    if draw < 0.01:
        return encode(number, **rng.choice(_FLAWS))
    if draw < 0.013:
        return encode(number)[:-3]
    return None if draw < 0.02 else encode(number)


class Traffic:
    """Sends on a fixed schedule, whatever the gateway does."""

    def __init__(self, bootstrap, schema_id, rate, seed):
        self.schema_id = schema_id
        self.sent = 0
        self._bootstrap, self._rate = bootstrap, rate
        self._rng = random.Random(seed)
        self._payloads = [_payload(number, self._rng) for number in range(_DISTINCT_VALUES)]
        self._numbers = count()
        self._producer = self.producer()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def producer(self, settings=None):
        usual = {
            "bootstrap.servers": self._bootstrap,
            "enable.idempotence": True,
            "compression.type": "lz4",
            "linger.ms": 50,
            "queue.buffering.max.messages": 0,
            "reconnect.backoff.max.ms": 1000,
            "log_level": 0,
        }
        return Producer(usual | (settings or {}))

    def send(self, records, *, producer=None, payload=None):
        produce, frame = (
            (self._producer if producer is None else producer).produce,
            self.schema_id.to_bytes(5),
        )
        for _ in range(records):
            number = next(self._numbers)
            body = payload or self._rng.choice(self._payloads)
            headers = [("trace-id", b"%x" % number)]
            produce(SOURCE, body and frame + body, b"%d" % number, number % PARTITIONS, headers=headers)

    def _run(self):
        started = time.monotonic()
        while not self._done.wait(0.02):
            due = int((time.monotonic() - started) * self._rate)
            self.send(due - self.sent)
            self.sent = due
            self._producer.poll(0)

    def finish(self, records):
        """Send what is missing of `records`, and end each partition with a good record."""
        self.stop()
        while self.sent < records:
            self.send(10_000)
            self.sent += 10_000
            self._producer.flush(60)
        self.send(PARTITIONS, payload=encode(0))
        assert self._producer.flush(120) == 0, "the source did not take every record"

    def stop(self):
        self._done.set()
        self._thread.join()
