"""One contender at work, with a fresh Kafka and a registry to itself."""

import base64
import json
import os
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil  # type: ignore[import-untyped]
from confluent_kafka import ConsumerGroupTopicPartitions, Producer
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from ruamel.yaml import YAML

from bench.contenders import GATEWAY, Contender, Launch
from bench.peers.protection import derive_key
from bench.workload import PARTITIONS, SECRET, Record, Workload
from gateway.cluster import Cluster
from gateway.local.broker import Broker
from gateway.local.process import LOOPBACK, Child, Scratch, free_port
from gateway.local.toolchain import Progress, last_lines

ROOT = Path(__file__).parent.parent
PEER_COMMIT_INTERVAL_MS = 250
STALL_TIMEOUT_S = 90
POLL_INTERVAL_S = 0.02


class BenchError(Exception):
    """The run gives no figure that can be trusted."""


class Stage:
    def __init__(
        self, workload: Workload, contender: Contender, stack: ExitStack, progress: Progress
    ) -> None:
        self.workload = workload
        self.contender = contender
        self._stack = stack
        self._folder = stack.enter_context(Scratch())
        self._logs: dict[Child, Path] = {}
        self.cluster = Cluster(stack.enter_context(Broker(progress=progress)).bootstrap)
        self._group = f"gateway.{workload.name}"
        # How many records each partition was sent.
        self.sent = [0] * PARTITIONS
        self.peak_rss_bytes = 0

        self._launch = Launch(
            contract=workload.contract,
            bootstrap=self.cluster.bootstrap,
            listen=f"{LOOPBACK}:{free_port()}",
            job_file=self._folder / "job.json",
            progress=progress,
        )
        self._url = f"http://{self._launch.listen}"
        self.registry = stack.enter_context(SchemaRegistryClient({"url": self._url}))
        self.cluster.ensure_topic(workload.source, partitions=PARTITIONS)
        child = self._start_gateway() if contender.is_gateway else self._start_peer()
        self._processes = [psutil.Process(child.pid)]
        self._frame = b"\0" + self._register(workload.source, workload.source_schema)["id"].to_bytes(4)

    def _start(self, command: Sequence[str | Path]) -> Child:
        log = self._folder / f"{len(self._logs)}.log"
        # The user's own GATEWAY_* settings would change what is measured.
        env = {name: value for name, value in os.environ.items() if not name.startswith("GATEWAY_")}
        with log.open("wb") as output:
            child = Child(command, output=output, env=env | {"GATEWAY_SECRET": SECRET}, cwd=ROOT)
        self._stack.callback(child.kill)
        self._logs[child] = log
        return child

    def _start_gateway(self) -> Child:
        child = self._start(self.contender.command(self._launch))
        self._await(lambda: self._answers("/readyz"), True)
        return child

    def _start_peer(self) -> Child:
        workload, launch = self.workload, self._launch
        self._start(
            [*GATEWAY, "registry", "serve", "--bootstrap", launch.bootstrap, "--listen", launch.listen]
        )
        for topic in (*workload.output_schemas, workload.dead_letters):
            self.cluster.ensure_topic(topic, partitions=PARTITIONS)
        self._await(lambda: self._answers("/subjects"), True)
        versions = YAML(typ="safe").load(workload.contract / "contract.yaml")["versions"]
        job = {
            "bootstrap": launch.bootstrap,
            "registry": self._url,
            "group": self._group,
            "commit_interval_ms": PEER_COMMIT_INTERVAL_MS,
            "source": workload.source,
            "dead_letters": workload.dead_letters,
            "input": self._register(workload.source, workload.source_schema),
            "outputs": {
                topic: self._register(topic, each) for topic, each in workload.output_schemas.items()
            },
            "v1_rules": versions[1]["rules"],
            "v2_rules": versions[2]["rules"],
            "upgrade": versions[2]["upgrade"],
            "secret": SECRET,
            # Java 17 has no HKDF.
            "keys": {use: base64.b64encode(derive_key(SECRET, use)).decode() for use in ("hash", "seal")},
        }
        launch.job_file.write_text(json.dumps(job))
        return self._start(self.contender.command(launch))

    def _register(self, topic: str, schema: Mapping[str, Any]) -> dict[str, Any]:
        schema_id = self.registry.register_schema(f"{topic}-value", Schema(json.dumps(schema), "AVRO"))
        return {"id": schema_id, "schema": schema}

    def _answers(self, path: str) -> bool:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError), direct.open(self._url + path, timeout=5):
            return True
        return False

    def _await(self, read: Callable[[], object], goal: object) -> None:
        """Wait for a reading to reach its goal, for as long as it keeps changing."""
        last, changed_at = None, time.monotonic()
        while (reading := read()) != goal:
            if reading != last:
                last, changed_at = reading, time.monotonic()
            for child, log in self._logs.items():
                if not child.running:
                    raise BenchError(f"a process ended with exit code {child.wait()}:\n{last_lines(log)}")
            if time.monotonic() - changed_at > STALL_TIMEOUT_S:
                logs = "\n".join(map(last_lines, self._logs.values()))
                raise BenchError(f"no progress for {STALL_TIMEOUT_S} s:\n{logs}")
            time.sleep(POLL_INTERVAL_S)

    def send(self, producer: Producer, records: Iterable[Record]) -> None:
        topic = self.workload.source
        for index, (partition, key, timestamp, headers, payload) in enumerate(records):
            producer.produce(
                topic, self._frame + payload, key, partition, timestamp=timestamp, headers=headers
            )
            self.sent[partition] += 1
            if index % 50_000 == 49_999:
                producer.flush()
        producer.flush()

    def await_processed(self) -> None:
        """Return once the contender has committed every record that was sent."""
        parent = self._processes[0]
        with suppress(psutil.NoSuchProcess):
            self._processes = [parent, *parent.children(recursive=True)]
        self._await(self._sample_backlog, 0)

    def _sample_backlog(self) -> int:
        with suppress(psutil.NoSuchProcess):
            resident = sum(process.memory_info().rss for process in self._processes)
            self.peak_rss_bytes = max(self.peak_rss_bytes, resident)
        request = self.cluster.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(self._group)])
        committed = {
            position.partition: max(position.offset, 0)
            for position in self.cluster.result(request[self._group]).topic_partitions
            if position.topic == self.workload.source
        }
        return sum(max(sent - committed.get(partition, 0), 0) for partition, sent in enumerate(self.sent))

    def cpu_seconds(self) -> float:
        """Return the contender's user and system time, over all its threads and child processes."""
        parent = self._processes[0]
        return sum(sum(each.cpu_times()[:4]) for each in (parent, *parent.children(recursive=True)))


@contextmanager
def staged(workload: Workload, contender: Contender, progress: Progress) -> Iterator[Stage]:
    with ExitStack() as stack:
        try:
            yield Stage(workload, contender, stack, progress)
        except BenchError as error:
            raise BenchError(f"{contender.name}: {error}") from error
