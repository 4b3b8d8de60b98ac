"""A contract, a real gateway process and real clients, on a real broker."""

import json
import os
import shutil
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from ruamel.yaml import YAML

from bench.formats import switch_format
from gateway.local.process import Child, free_port
from tests.support.serdes import Serdes

ORDERS = Path(__file__).parents[2] / "contracts" / "orders"
SECRET = "a secret for tests, long enough to be accepted"
# For tests that crash brokers. 4.3 and 4.4.0 can then lose a commit's markers: KAFKA-20734.
CRASH_SAFE_KAFKA = "4.2.2"


def wait_for(condition, timeout_s=40, what=None):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, what() if what else f"timed out waiting for {condition}"
        time.sleep(0.05)
    return result


def order(number, **changes):
    return {
        "order_id": f"order-{number}",
        "customer_id": number,
        "customer_name": f"Customer {number}",
        "email": f"customer{number}@example.com",
        "status": "PAID",
        "total_cents": 100 + number,
        "currency": "EUR",
        "items": [{"sku": "SKU-1", "quantity": 1, "price_cents": 100 + number}],
        "coupon": None,
        "created_at": datetime(2027, 1, 1, tzinfo=UTC),
    } | changes


def order_v2(number, **changes):
    old = order(number)
    return {
        "id": old["order_id"],
        "customer": {"id": number, "name": old["customer_name"], "email": old["email"]},
        "state": "paid",
        "total": {"cents": old["total_cents"], "currency": "EUR"},
        **{name: old[name] for name in ("items", "coupon", "created_at")},
    } | changes


def header(record, name):
    value = dict(record.headers() or ()).get(name)
    return None if value is None else value.decode()


def source_of(record):
    """Return the partition and offset that a record's lineage header names."""
    return tuple(map(int, header(record, "gateway.source").split("/")[1:]))


def rules_of(letter):
    return [violation["rule"] for violation in json.loads(header(letter, "gateway.dlq.violations"))]


def configure(cluster, topic, **config):
    entries = [
        ConfigEntry(key.replace("_", "."), str(value), incremental_operation=AlterConfigOpType.SET)
        for key, value in config.items()
    ]
    resource = ConfigResource("topic", topic, incremental_configs=entries)
    cluster.admin.incremental_alter_configs([resource])[resource].result()


class Rig:
    """The reference contract under topic names of its own. Change `contract`, then `start`."""

    def __init__(self, cluster, name, folder):
        self.cluster, self.name, self.folder = cluster, name, folder / "orders"
        self.raw, self.v1, self.v2, self.dlq = f"{name}.raw", name, f"{name}.v2", f"{name}.dlq"
        shutil.copytree(ORDERS, self.folder)
        self.contract = YAML(typ="safe").load(self.folder / "contract.yaml")
        self.contract |= {"name": name, "source": self.raw, "dead_letters": self.dlq}
        self.versions = self.contract["versions"]
        self.versions[1]["topic"], self.versions[2]["topic"] = self.v1, self.v2
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = os.environ | {
            "GATEWAY_SECRET": SECRET,
            "GATEWAY_BOOTSTRAP": cluster.bootstrap,
            "GATEWAY_REGISTRY": "embedded",
        }
        self.resources = ExitStack()
        self.gateway = None
        self._log = folder / "gateway.log"
        self._serializers = {}
        self._serdes = {}
        self._deliveries = set()
        self.producer = Producer(
            {
                "bootstrap.servers": cluster.bootstrap,
                "enable.idempotence": True,
                "log_level": 0,
                "on_delivery": lambda error, _record: self._deliveries.add(error and error.name()),
            }
        )
        self.registry = self.resources.enter_context(SchemaRegistryClient({"url": self.url}))

    def use_format(self, format_):
        """Switch both versions, and the clients, to JSON Schema or Protobuf."""
        self.save()
        switch_format(self.folder, format_)
        self.versions.update(YAML(typ="safe").load(self.folder / "contract.yaml")["versions"])
        self._serdes = {n: Serdes(self.registry, format_, n, f"{self.name}-producer-{n}") for n in (1, 2)}

    def create_source(self, partitions=2, **config):
        config = {key.replace("_", "."): str(value) for key, value in config.items()}
        self.cluster.ensure_topic(self.contract["source"], partitions=partitions, config=config)

    def configure(self, topic, **config):
        configure(self.cluster, topic, **config)

    def save(self):
        YAML().dump(self.contract, self.folder / "contract.yaml")

    def start(self, *arguments, port=None, save=True, **environment):
        """Start a gateway and wait until it is ready. With `port`, it is one more beside `gateway`."""
        if save:
            self.save()
        command = [
            sys.executable,
            "-m",
            "gateway",
            "run",
            self.folder,
            "--listen",
            f"127.0.0.1:{port or self.port}",
        ]
        with self._log.open("ab") as log:
            child = Child([*command, *arguments], output=log, env=self.environment | environment)
        self.resources.callback(child.kill)
        wait_for(lambda: not child.running or self.get("/readyz", port), what=self.log)
        assert child.running, self.log()
        if port is None:
            self.gateway = child
        return child

    def stop(self):
        assert self.gateway.stop() == 0, self.log()

    def restart(self, *arguments, **options):
        self.stop()
        self.start(*arguments, **options)

    def command(self, *arguments, **environment):
        """Run a `gateway` command against this rig's broker, registry and secret."""
        return subprocess.run(
            [sys.executable, "-m", "gateway", *map(str, arguments)],
            env=self.environment | environment,
            capture_output=True,
            text=True,
            timeout=180,
        )

    def log(self):
        return self._log.read_text()

    def get(self, path, port=None):
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{port or self.port}{path}", timeout=5) as reply:
                return json.load(reply)
        except (urllib.error.URLError, ConnectionError):
            return None

    def status(self, port=None):
        return self.get("/status", port)["contracts"][0]

    def wait_for_hold(self, topic, code):
        def held():
            holds = self.status()["outputs"].get(topic, {}).get("holds", {})
            return next((hold for hold in holds.values() if code in hold["code"]), None)

        return wait_for(held, what=lambda: f"{self.status()}\n{self.log()}")

    def encode(self, value, schema=None):
        """Serialize as a producer does. The value's shape picks the version, unless a schema is given."""
        if self._serdes:
            return self._serdes[2 if "id" in value else 1].encode(self.raw, value)
        schema = schema or ("v2.avsc" if "id" in value else "v1.avsc")
        if schema not in self._serializers:
            text = (self.folder / schema).read_text() if schema.endswith(".avsc") else schema
            # A subject for each schema, since the versions are not compatible with each other.
            subject = f"{self.name}-producer-{len(self._serializers)}"
            settings = {"subject.name.strategy": lambda *_: subject}
            self._serializers[schema] = AvroSerializer(self.registry, text, conf=settings)
        return self._serializers[schema](value, SerializationContext(self.raw, MessageField.VALUE))

    def send(self, *values, topic=None, **options):
        """Send orders, raw bytes or None. An order's key is its ID, unless one is given."""
        for value in values:
            key = value.get("order_id", value.get("id")) if isinstance(value, dict) else None
            data = self.encode(value) if isinstance(value, dict) else value
            self.producer.produce(topic or self.contract["source"], data, **({"key": key} | options))
            self.producer.poll(0)
        assert self.producer.flush(30) == 0
        assert self._deliveries <= {None}

    def decode(self, record):
        if self._serdes:
            return self._serdes[2 if record.topic() == self.v2 else 1].decode(record.topic(), record.value())
        if "decode" not in self._serializers:
            self._serializers["decode"] = AvroDeserializer(self.registry)
        return self._serializers["decode"](
            record.value(), SerializationContext(record.topic(), MessageField.VALUE)
        )

    def read(self, topic):
        """Return what a `read_committed` consumer finds now, by partition and then offset."""
        described = self.cluster.topic(topic)
        pending, records = set(range(described.partitions if described else 0)), []
        settings = {
            "bootstrap.servers": self.cluster.bootstrap,
            "group.id": "test-reader",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "isolation.level": "read_committed",
            "fetch.wait.max.ms": 10,
            "fetch.queue.backoff.ms": 10,
        }
        with closing(Consumer(settings)) as consumer:
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in pending])
            deadline = time.monotonic() + 60
            while pending:
                assert time.monotonic() < deadline, f"could not read {topic}"
                for record in consumer.consume(1000, 0.02):
                    if not record.error():
                        records.append(record)
                    elif record.error().code() == KafkaError._PARTITION_EOF:
                        pending.discard(record.partition())
        return sorted(records, key=lambda record: (record.partition(), record.offset()))

    def wait_for_records(self, topic, count, timeout_s=40):
        """Return the topic's records once there are `count`, and fail if there are more."""
        found = []

        def enough():
            found[:] = self.read(topic)
            return len(found) >= count

        wait_for(enough, timeout_s, lambda: f"{topic} has {len(found)} of {count}\n{self.log()}")
        assert len(found) == count
        return found

    def assert_exactly_once(self, *outputs, timeout_s=60):
        """Each source record must be in each output or its dead letters, once and in order."""
        expected = [(record.partition(), record.offset()) for record in self.read(self.contract["source"])]
        for topic in outputs or (self.v1, self.v2):
            found = {}

            def complete(topic=topic, found=found):
                found["records"] = self.read(topic)
                letters = [
                    x for x in self.read(self.dlq) if topic in header(x, "gateway.dlq.outputs").split(",")
                ]
                found["all"] = sorted(map(source_of, found["records"] + letters))
                return len(found["all"]) >= len(expected)

            wait_for(complete, timeout_s, self.log)
            assert found["all"] == expected
            sources = list(map(source_of, found["records"]))
            assert sources == sorted(sources)
            assert [record.partition() for record in found["records"]] == [
                partition for partition, _ in sources
            ]
