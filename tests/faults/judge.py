"""Says what is wrong with the outputs of the reference contract.

It imports nothing of the gateway: what is right comes from the source topic and the manual.
"""

import hmac
import io
import json
import re
import time
import zlib
from collections import Counter, defaultdict
from contextlib import closing
from functools import cache
from typing import NamedTuple

import fastavro
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

SOURCE, V1, V2, DLQ, STATE = "orders.raw", "orders", "orders.v2", "orders.dlq", "_gateway_state.orders"
OUTPUTS = (V1, V2)
# Every protected value and every secret holds this.
CANARY = b"CANARY"
# Only a record over this size may miss an output for being too large.
LOWERED_LIMIT = 100_000
KINDS = ("lost", "duplicated", "reordered", "leaked", "wrong", "invented")

_BYTES = ["null", "bytes"]
_PAIR = {
    "type": "record",
    "name": "Pair",
    "fields": [{"name": "name", "type": "string"}, {"name": "value", "type": _BYTES}],
}
_SEALED = fastavro.parse_schema(
    {
        "type": "record",
        "name": "Sealed",
        "fields": [
            *({"name": name, "type": _BYTES} for name in ("key", "value")),
            {"name": "headers", "type": {"type": "array", "items": _PAIR}},
        ],
    }
)


class Record(NamedTuple):
    offset: int
    key: bytes | None
    value: bytes | None
    timestamp: int
    headers: list


def source_offset(headers):
    return int(dict(headers)["gateway.source"].rpartition(b"/")[2])


def consumer(bootstrap, isolation="read_committed"):
    return Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": "judge",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "isolation.level": isolation,
            "fetch.wait.max.ms": 50,
            "fetch.queue.backoff.ms": 10,
            "log_level": 0,
        }
    )


def read(client, topic, partition):
    client.assign([TopicPartition(topic, partition, OFFSET_BEGINNING)])
    heard_at = time.monotonic()
    while time.monotonic() - heard_at < 60:
        for each in client.consume(2000, 0.02):
            if not (error := each.error()):
                yield Record(
                    each.offset(), each.key(), each.value(), each.timestamp()[1], each.headers() or []
                )
            elif error.code() == KafkaError._PARTITION_EOF:
                return
            heard_at = time.monotonic()
    raise TimeoutError(f"{topic} could not be read to its end")


def derive(secret, purpose):
    """HKDF-SHA-256, with no salt."""
    extracted = hmac.digest(bytes(32), secret.encode(), "sha256")
    return hmac.digest(extracted, f"gateway/v1/{purpose}\1".encode(), "sha256")


def broken_rules(order):
    holds = {
        "positive-total": order["total_cents"] > 0,
        "known-currency": order["currency"] in ("EUR", "USD", "KRW"),
        "has-items": order["items"] and all(item["quantity"] > 0 for item in order["items"]),
        "email-shape": re.fullmatch("[^@]+@[^@]+", order["email"]),
    }
    return {rule for rule, held in holds.items() if not held}


class Judge:
    def __init__(self, secret, schema_text):
        """`schema_text` gives the schema of an ID."""
        self.counts = Counter()
        self.findings = Counter()
        self.examples = []
        self._hash_key, self._seal = derive(secret, "hash"), AESGCM(derive(secret, "dead-letter"))
        self._schema = cache(lambda schema_id: fastavro.parse_schema(json.loads(schema_text(schema_id))))
        # Values repeat, though keys never do, so each pair of values is decoded once.
        self._due, self._is_right = cache(self._work_out), cache(self._compare)

    def _find(self, kind, place):
        self.findings[kind] += 1
        if self.findings[kind] <= 5:
            self.examples.append(f"{kind}: {place}")

    def _decode(self, value):
        body = io.BytesIO(value[5:])
        try:
            decoded = fastavro.schemaless_reader(body, self._schema(int.from_bytes(value[1:5])))
        except (EOFError, IndexError, ValueError):
            return None
        return None if value[0] or body.read() else decoded

    def _work_out(self, value):
        """Return what each output should get, or None for a bad record."""
        if value is None:
            return dict.fromkeys(OUTPUTS)
        order = self._decode(value)
        if order is None or broken_rules(order):
            return None
        name = order["customer_name"][0] + "***"
        email = hmac.digest(self._hash_key, order["email"].encode(), "sha256").hex()
        upgraded = {
            "id": order["order_id"],
            "customer": {"id": order["customer_id"], "name": name, "email": email},
            "state": order["status"].lower(),
            "total": {"cents": order["total_cents"], "currency": order["currency"]},
            **{field: order[field] for field in ("items", "coupon", "created_at")},
        }
        return {V1: order | {"customer_name": name, "email": email}, V2: upgraded}

    def _compare(self, topic, sent, got):
        due = self._due(sent)
        if due is None or (sent is None) != (got is None):
            return False
        return got is None or self._decode(got) == due[topic]

    def _letter_is_right(self, letter, topic, sent):
        notes = dict(letter.headers)
        rules = {each["rule"] for each in json.loads(notes["gateway.dlq.violations"])}
        if self._due(sent.value) is None:
            order = self._decode(sent.value)
            deserved = order is None or rules == broken_rules(order)
        else:
            deserved = topic == V2 and rules == {"too-large"} and len(sent.value or b"") > LOWERED_LIMIT
        try:
            content = self._seal.decrypt(letter.value[:12], letter.value[12:], notes["gateway.source"])
        except (InvalidTag, ValueError):
            return False
        packed = zlib.decompress(content[1:]) if content[0] else content[1:]
        original = fastavro.schemaless_reader(io.BytesIO(packed), _SEALED)
        headers = [(each["name"], each["value"]) for each in original["headers"]]
        return deserved and (original["key"], original["value"], headers) == (
            sent.key,
            sent.value,
            sent.headers,
        )

    def check_partition(self, partition, records_of):
        """`records_of` gives a topic's committed records in this partition."""
        values = {}
        source = {
            offset: Record(offset, key, values.setdefault(value, value), timestamp, headers)
            for offset, key, value, timestamp, headers in records_of(SOURCE)
        }
        letters = defaultdict(list)
        for letter in records_of(DLQ):
            self.counts[DLQ] += 1
            for topic in dict(letter.headers)["gateway.dlq.outputs"].decode().split(","):
                letters[topic].append(letter)
        self.counts[SOURCE] += len(source)
        for topic in OUTPUTS:
            owed = set(source)
            for letter, sent in self._match(letters[topic], source, owed, f"{DLQ} for {topic}", partition):
                if not self._letter_is_right(letter, topic, sent):
                    self._find("wrong", f"{DLQ}/{partition}/{letter.offset}")
            for got, sent in self._match(records_of(topic), source, owed, topic, partition):
                self.counts[topic] += 1
                headers = [*sent.headers, ("gateway.source", f"{SOURCE}/{partition}/{sent.offset}".encode())]
                kept = (got.key, got.timestamp, got.headers) == (sent.key, sent.timestamp, headers)
                if not (kept and self._is_right(topic, sent.value, got.value)):
                    self._find("wrong", f"{topic}/{partition}/{got.offset}")
            for offset in sorted(owed):
                self._find("lost", f"{SOURCE}/{partition}/{offset}, for {topic}")

    def _match(self, records, source, owed, where, partition):
        """Yield each record with its source, and strike that from what is `owed`."""
        latest = -1
        for record in records:
            offset = source_offset(record.headers)
            if offset not in owed:
                kind = "duplicated" if offset in source else "invented"
                self._find(kind, f"{SOURCE}/{partition}/{offset}, in {where}")
                continue
            if offset < latest:
                self._find("reordered", f"{SOURCE}/{partition}/{offset}, in {where}")
            latest = max(latest, offset)
            owed.remove(offset)
            yield record, source[offset]

    def search_records(self, where, records):
        for offset, key, value, _, headers in records:
            if CANARY in (value or b"") or CANARY in (key or b"") or "CANARY" in repr(headers):
                self._find("leaked", f"{where}/{offset}")

    def search_file(self, path):
        if CANARY in path.read_bytes():
            self._find("leaked", path.name)

    def check_cluster(self, bootstrap):
        # Some consumers see aborted records too, so leaks are looked for in those as well.
        with (
            closing(consumer(bootstrap)) as committed,
            closing(consumer(bootstrap, "read_uncommitted")) as raw,
        ):
            topics = committed.list_topics(timeout=30).topics
            for partition in topics[SOURCE].partitions:
                self.check_partition(partition, lambda topic, p=partition: read(committed, topic, p))
            for topic in (*OUTPUTS, DLQ, STATE):
                for partition in topics[topic].partitions:
                    self.search_records(f"{topic}/{partition}", read(raw, topic, partition))
