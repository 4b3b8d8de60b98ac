"""Kafka, a registry, workers and traffic: what faults are done to."""

import json
import os
import shutil
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count

from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient

from gateway.cluster import Cluster
from gateway.local.broker import Broker, seats
from gateway.local.process import LOOPBACK, Child, free_port
from tests.faults.judge import OUTPUTS, SOURCE, consumer, source_offset
from tests.faults.traffic import PARTITIONS, SCHEMA, Traffic
from tests.support.rig import CRASH_SAFE_KAFKA, ORDERS, wait_for

SECRET = "CANARY: a secret for the fault suite alone"
PATIENCE_S = 120
_PASSWORD = "CANARY-password"


class Service:
    """A `gateway` process that can be started again."""

    def __init__(self, name, world, *arguments):
        self.name, self.listen = name, f"{LOOPBACK}:{free_port()}"
        self.log = world.logs / f"{name}.log"
        self._world = world
        self._command = [sys.executable, "-m", "gateway", *arguments, "--listen", self.listen]

    def start(self, secret=SECRET):
        with self.log.open("ab") as log:
            self.child = Child(
                self._command, output=log, env=self._world.environment | {"GATEWAY_SECRET": secret}
            )
        self._world.resources.callback(self.child.kill)

    def stop(self):
        self.keep_pages()
        assert self.child.stop() == 0, f"{self.name} did not stop cleanly"

    def get(self, path):
        with suppress(OSError), urllib.request.urlopen(f"http://{self.listen}{path}", timeout=5) as reply:
            return reply.read()
        return b""

    def status(self):
        assert self.child.running, f"{self.name} ended by itself"
        return json.loads(page)["contracts"][0] if (page := self.get("/status")) else {}

    def keep_pages(self):
        """For the judge to search."""
        with self.log.with_suffix(".pages").open("ab") as pages:
            pages.write(self.get("/status") + self.get("/metrics"))


class LoggedBroker(Broker):
    """What each of its lives logged is added to a file."""

    def __init__(self, kept_log, **options):
        super().__init__(**options)
        self._kept_log = kept_log

    def start(self):
        if not self.running:
            self._keep_log()
        return super().start()

    def close(self):
        self._keep_log()
        super().close()

    def _keep_log(self):
        with suppress(FileNotFoundError), self._kept_log.open("ab") as kept:
            kept.write(self.log.read_bytes())


class World:
    def __init__(self, resources, folder, logs, *, brokers, rate, seed):
        self.resources, self.logs, self._folder = resources, logs, folder
        logins = [f"{LOOPBACK}:{free_port()}" for _ in range(brokers)]
        self.brokers = self._start_kafka(logins)
        self.bootstrap = ",".join(broker.bootstrap for broker in self.brokers.values())
        self.cluster = Cluster(self.bootstrap)
        self.cluster.ensure_topic(SOURCE, partitions=PARTITIONS)
        self.environment = {name: value for name, value in os.environ.items() if "GATEWAY_" not in name}
        self.environment |= {
            "GATEWAY_BOOTSTRAP": ",".join(logins),
            "GATEWAY_CACHE": str(folder / "cache"),
            "GATEWAY_KAFKA_SECURITY_PROTOCOL": "SASL_PLAINTEXT",
            "GATEWAY_KAFKA_SASL_MECHANISM": "PLAIN",
            "GATEWAY_KAFKA_SASL_USERNAME": "gateway",
            "GATEWAY_KAFKA_SASL_PASSWORD": _PASSWORD,
        }
        self.serials = count()
        self.registry = Service("registry", self, "registry", "serve")
        self.start_registry()
        self.schemas = resources.enter_context(
            SchemaRegistryClient({"url": f"http://{self.registry.listen}"})
        )
        self.workers = []
        for _ in range(2):
            self.add_worker()
        self.traffic = Traffic(self.bootstrap, self.new_schema_id(), rate, seed)
        resources.callback(self.traffic.stop)
        self.await_shared_work()

    def _start_kafka(self, logins):
        """The gateway logs in, so that ACLs bind it. The brokers and the suite are anonymous."""
        size, in_sync = len(logins), min(len(logins), 2)
        properties = {
            "default.replication.factor": size,
            "offsets.topic.replication.factor": size,
            "transaction.state.log.replication.factor": size,
            "min.insync.replicas": in_sync,
            "transaction.state.log.min.isr": in_sync,
            "offsets.topic.num.partitions": size,
            "transaction.state.log.num.partitions": size,
            "auto.create.topics.enable": "false",
            # Leaders go back to a broker that has returned, so that its next loss matters too.
            "leader.imbalance.check.interval.seconds": 15,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "super.users": "User:ANONYMOUS",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,LOGIN:SASL_PLAINTEXT",
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.login.plain.sasl.jaas.config": "org.apache.kafka.common.security.plain."
            f'PlainLoginModule required user_gateway="{_PASSWORD}";',
        }
        brokers = {
            seat.node_id: LoggedBroker(
                self.logs / f"kafka-{seat.node_id}.txt",
                properties=properties | {"listeners": f"LOGIN://{login}"},
                seat=seat,
                version=CRASH_SAFE_KAFKA,
            )
            for seat, login in zip(seats(size), logins, strict=True)
        }
        for broker in brokers.values():
            self.resources.callback(broker.close)
        start_together(brokers.values())
        return brokers

    def start_registry(self):
        self.registry.start()
        wait_for(lambda: self.registry.get("/readyz"), PATIENCE_S, lambda: "the registry did not start")

    def new_schema_id(self):
        """Register a writer schema that no worker has seen."""
        serial = next(self.serials)
        return self.schemas.register_schema(
            f"producer-{serial}", Schema(json.dumps(SCHEMA | {"doc": f"{serial}"}))
        )

    def add_worker(self):
        name = f"worker-{next(self.serials)}"
        self.publish(name)
        worker = Service(
            name, self, "run", self._folder / name, "--registry", f"http://{self.registry.listen}"
        )
        worker.start()
        self.workers.append(worker)

    def publish(self, name):
        """Give a worker a new commit, as git-sync does. Its extra rule always holds."""
        serial = next(self.serials)
        commit = shutil.copytree(ORDERS, self._folder / f"commit-{serial}")
        text = (commit / "contract.yaml").read_text()
        rule = f"    rules:\n      harmless: message.coupon != 'unused-{serial}'\n"
        (commit / "contract.yaml").write_text(text.replace("    rules:\n", rule, 1))
        (link := self._folder / "link").symlink_to(commit)
        link.replace(self._folder / name)

    def await_shared_work(self):
        def shared():
            shares = [worker.status().get("partitions", []) for worker in self.workers]
            return all(shares) and sorted(p for share in shares for p in share) == list(range(PARTITIONS))

        wait_for(shared, PATIENCE_S, lambda: f"the workers do not share the work: {self.statuses()}")

    def statuses(self):
        return {worker.name: worker.status() for worker in self.workers}

    def await_replicas(self):
        def in_sync():
            topics = self.cluster.admin.list_topics(timeout=10).topics.values()
            return all(len(p.isrs) == len(p.replicas) for topic in topics for p in topic.partitions.values())

        wait_for(lambda: patiently(in_sync), PATIENCE_S, lambda: "Kafka's replicas did not catch up")

    def ends(self, topic):
        return patiently(lambda: self.cluster.end_offsets(topic, range(PARTITIONS)))

    def watch_recovery(self, output_starts=None):
        """Return the seconds until every output partition moves, and until it has all sent so far."""
        began, sent = time.monotonic(), self.ends(SOURCE)
        starts = output_starts or {topic: self.ends(topic) for topic in OUTPUTS}
        places = [TopicPartition(topic, p, start) for topic in starts for p, start in starts[topic].items()]
        moved, behind = {}, {(each.topic, each.partition) for each in places}
        with closing(consumer(self.bootstrap)) as client:
            client.assign(places)
            while behind:
                waited = time.monotonic() - began
                assert waited < PATIENCE_S, f"{sorted(behind)} did not catch up: {self.statuses()}"
                latest = {
                    (r.topic(), r.partition()): r for r in client.consume(10_000, 0.05) if not r.error()
                }
                for place, record in latest.items():
                    moved.setdefault(place, time.monotonic() - began)
                    if source_offset(record.headers()) >= sent[record.partition()] - 1:
                        behind.discard(place)
        return max(moved.values()), time.monotonic() - began


def start_together(brokers):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda broker: broker.start(), brokers))


def patiently(request):
    """The suite's own requests meet the faults too."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            return request()
        except KafkaException:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
