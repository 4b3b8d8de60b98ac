"""Gateways that run copies of one contract, for the scenarios that measure the gateway alone."""

import shutil
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle, islice
from typing import Any

import psutil  # type: ignore[import-untyped]
from confluent_kafka import ConsumerGroupTopicPartitions
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from ruamel.yaml import YAML

from bench.contenders import GATEWAY
from bench.stage import ROOT, await_reading, environment, get_json
from bench.workload import PARTITIONS, Workload
from gateway.cluster import Cluster
from gateway.local.broker import Broker
from gateway.local.process import LOOPBACK, Child, Scratch, free_port

# More than a Kafka batch holds, so that repeats do not help compression.
_DISTINCT_RECORDS = 20_000


class Fleet:
    def __init__(
        self, workload: Workload, stack: ExitStack, *, contracts: int, partitions: int, seed: int
    ) -> None:
        self._workload, self._stack, self._partitions = workload, stack, partitions
        self._folder = stack.enter_context(Scratch())
        self._log = self._folder / "gateway.log"
        # The broker's second listener is reached through a relay, which can be made slow.
        self._relay = stack.enter_context(socket.create_server((LOOPBACK, 0)))
        self._relay_address = f"{LOOPBACK}:{self._relay.getsockname()[1]}"
        port, self._relayed = free_port(), free_port()
        properties = {
            "listeners": f"RELAYED://{LOOPBACK}:{self._relayed}",
            "advertised.listeners": f"PLAINTEXT://{LOOPBACK}:{port},RELAYED://{self._relay_address}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,RELAYED:PLAINTEXT",
        }
        self.cluster = Cluster(stack.enter_context(Broker(port, properties=properties)).bootstrap)
        self._bootstrap = self.cluster.bootstrap
        self.names = [f"{workload.name}-{number}" for number in range(contracts)]
        for name in self.names:
            self.cluster.ensure_topic(f"{name}.raw", partitions=partitions)
        self.sent = 0
        self._gateways: dict[int, Child] = {}
        self._listens: dict[int, str] = {}
        self._records = cycle([each for each, _ in islice(workload.generate(seed, 0), _DISTINCT_RECORDS)])
        self._producer = self.cluster.producer({"compression.type": "lz4", "linger.ms": 100})
        self._frame = self._register()

    def _register(self) -> bytes:
        listen = f"{LOOPBACK}:{free_port()}"
        with self._child("registry", "serve", "--listen", listen):
            self.wait_for(lambda: get_json(f"http://{listen}/readyz") is not None, True)
            with SchemaRegistryClient({"url": f"http://{listen}"}) as registry:
                schema = Schema(self._workload.source_schema.text, "AVRO")
                return int(registry.register_schema("producer", schema)).to_bytes(5)

    def _child(self, *arguments: str) -> Child:
        with self._log.open("ab") as log:
            command = [*GATEWAY, *arguments, "--bootstrap", self._bootstrap]
            child = Child(command, output=log, env=environment(), cwd=ROOT)
        self._stack.callback(child.kill)
        return child

    def write_contracts(self, worker: int = 0, *, newest_state: str = "live", note: str = "") -> None:
        for name in self.names:
            folder = self._folder / str(worker) / name
            if not folder.exists():
                shutil.copytree(self._workload.contract, folder)
            document = YAML(typ="safe").load(self._workload.contract / "contract.yaml")
            document |= {"name": name, "source": f"{name}.raw", "dead_letters": f"{name}.dlq"}
            document["description"] += note
            for number, version in document["versions"].items():
                version["topic"] = f"{name}.v{number}"
            document["versions"][max(document["versions"])]["state"] = newest_state
            YAML().dump(document, folder / "contract.yaml")

    def start(self, worker: int = 0, *, newest_state: str = "live") -> None:
        self.write_contracts(worker, newest_state=newest_state)
        listen = self._listens.setdefault(worker, f"{LOOPBACK}:{free_port()}")
        child = self._child(
            "run", str(self._folder / str(worker)), "--registry", "embedded", "--listen", listen
        )
        self._gateways[worker] = child

    def stop(self, worker: int = 0) -> None:
        self._gateways.pop(worker).stop()

    def process(self) -> psutil.Process:
        return psutil.Process(self._gateways[0].pid)

    def statuses(self, worker: int = 0) -> list[dict[str, Any]]:
        page = get_json(f"http://{self._listens[worker]}/status")
        return list(page["contracts"]) if page else []

    def send(self, records: int) -> None:
        """Send this many to each contract."""
        for name in self.names:
            for index, (_, key, _, headers, payload) in enumerate(islice(self._records, records), self.sent):
                partition = index % self._partitions
                self._producer.produce(f"{name}.raw", self._frame + payload, key, partition, headers=headers)
                if index % 50_000 == 49_999:
                    self._producer.flush()
            self._producer.flush()
        self.sent += records

    def unwritten(self) -> int:
        """Return how many records the live outputs still lack."""
        admin = self.cluster.admin
        requests = [
            admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(f"gateway.{name}")])
            for name in self.names
        ]
        answers = [self.cluster.result(future) for request in requests for future in request.values()]
        committed = sum(max(each.offset, 0) for answer in answers for each in answer.topic_partitions)
        return self.sent * len(self.names) - committed

    def wait_for(self, read: Callable[[], object], goal: object) -> None:
        await_reading(read, goal, dict.fromkeys(self._gateways.values(), self._log), interval_s=0.2)

    def slow_writes(self, bytes_per_second: int) -> None:
        """Gateways started from now on send no faster than this on a connection."""
        self._bootstrap = self._relay_address

        def accept() -> None:
            with suppress(OSError):
                while True:
                    client, _ = self._relay.accept()
                    broker = socket.create_connection((LOOPBACK, self._relayed))
                    for pump in ((client, broker, 1 / bytes_per_second), (broker, client, 0)):
                        threading.Thread(target=_pump, args=pump, daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()


def _pump(source: socket.socket, target: socket.socket, seconds_per_byte: float) -> None:
    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError), target:
        while data := source.recv(16_384):
            time.sleep(len(data) * seconds_per_byte)
            target.sendall(data)
        target.shutdown(socket.SHUT_RDWR)


@contextmanager
def fleet(
    workload: Workload, seed: int, *, contracts: int = 1, partitions: int = PARTITIONS
) -> Iterator[Fleet]:
    with ExitStack() as stack:
        yield Fleet(workload, stack, contracts=contracts, partitions=partitions, seed=seed)
