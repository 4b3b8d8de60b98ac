"""One contender at work, with a fresh Kafka and a registry to itself."""

import base64
import json
import os
import shutil
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil  # type: ignore[import-untyped]
from confluent_kafka import ConsumerGroupTopicPartitions, Producer
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from ruamel.yaml import YAML

from bench.contenders import GATEWAY, Contender, Launch
from bench.formats import Codec, switch_format
from bench.peers.protection import derive_key
from bench.workload import PARTITIONS, SECRET, Record, Workload
from gateway.cluster import Cluster
from gateway.local.broker import QUICK_START, Broker
from gateway.local.process import LOOPBACK, Child, Scratch, free_port
from gateway.local.toolchain import Progress, last_lines

ROOT = Path(__file__).parent.parent
PEER_COMMIT_INTERVAL_MS = 250
STALL_TIMEOUT_S = 90
POLL_INTERVAL_S = 0.02


class BenchError(Exception):
    """The run gives no figure that can be trusted."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    # Whether Kafka Streams is tuned for throughput, or left at its defaults.
    tuned: bool = True
    source_config: Mapping[str, str] | None = None
    broker_jvm_options: Sequence[str] = QUICK_START
    # Whether the gateway starts without its newest version's output, so that `expand` starts a backfill.
    unexpanded: bool = False


class Stage:
    def __init__(
        self, workload: Workload, contender: Contender, stack: ExitStack, progress: Progress, setup: Setup
    ) -> None:
        self._setup = setup
        self.workload = workload
        self.contender = contender
        self._stack = stack
        self._folder = stack.enter_context(Scratch())
        self._logs: dict[Child, Path] = {}
        self.cluster = Cluster(
            stack.enter_context(Broker(progress=progress, jvm_options=setup.broker_jvm_options)).bootstrap
        )
        self._group = f"gateway.{workload.name}"
        # How many records each partition was sent.
        self.sent = [0] * PARTITIONS
        # For each transaction of the feeder, how many each had been sent when it ended.
        self.commits: list[list[int]] = []
        self.peak_rss_bytes = 0

        self._launch = Launch(
            contract=shutil.copytree(workload.contract, self._folder / "contract"),
            bootstrap=self.cluster.bootstrap,
            listen=f"{LOOPBACK}:{free_port()}",
            job_file=self._folder / "job.json",
            progress=progress,
            format=workload.source_schema.format,
        )
        switch_format(self._launch.contract, workload.source_schema.format)
        self._url = f"http://{self._launch.listen}"
        self.registry = stack.enter_context(SchemaRegistryClient({"url": self._url}))
        self.cluster.ensure_topic(workload.source, partitions=PARTITIONS, config=setup.source_config)
        # The output that `expand` adds.
        self.newest_output = self._set_newest_state("retired" if setup.unexpanded else "live")
        self._child = self._start_gateway() if contender.is_gateway else self._start_peer()
        self._processes = [psutil.Process(self._child.pid)]
        self._frame = b"\0" + self._register(workload.source, workload.source_schema)["id"].to_bytes(4)

    def _start(self, command: Sequence[str | Path]) -> Child:
        log = self._folder / f"{time.monotonic_ns()}.log"
        with log.open("wb") as output:
            child = Child(command, output=output, env=environment(), cwd=ROOT)
        self._stack.callback(child.kill)
        self._logs[child] = log
        return child

    @contextmanager
    def _versions(self) -> Iterator[Any]:
        """Yield the contract's versions, and then save what was changed in them."""
        path = self._launch.contract / "contract.yaml"
        document = YAML().load(path)
        yield document["versions"]
        YAML().dump(document, path)

    def _set_newest_state(self, state: str) -> str:
        with self._versions() as versions:
            newest = versions[max(versions)]
            newest["state"] = state
        return str(newest["topic"])

    def set_rule(self, name: str, check: str) -> None:
        """Give the first version this rule, and return once the gateway runs with it."""

        def starts() -> int:
            return self._logs[self._child].read_text().count("contract_started")

        before = starts()
        with self._versions() as versions:
            versions[min(versions)]["rules"][name] = check
        self._await(starts, before + 1)

    def expand(self) -> None:
        """Switch the newest output on, and return as the gateway makes its topic."""
        self._set_newest_state("live")
        self._await(lambda: self.cluster.topic(self.newest_output) is not None, True)

    def _backfill_state(self) -> int | None:
        """Return 0 once the newest output is live in every partition, and otherwise how far it is."""
        status = self._get("/status")
        report = status["contracts"][0] if status else {"outputs": {}}
        output = report["outputs"].get(self.newest_output)
        if output is None or len(report["partitions"]) < PARTITIONS:
            return None
        return 0 if output["state"] == "live" else -1 - int(report["written"].get(self.newest_output, 0))

    def await_first_record(self, topic: str) -> None:
        self._await(lambda: any(self.cluster.end_offsets(topic, range(PARTITIONS)).values()), True)

    def await_backfill(self, interval_s: float = POLL_INTERVAL_S) -> None:
        await_reading(self._backfill_state, 0, self._logs, interval_s)

    def run_command(self, group: str, name: str, *flags: str, exit_code: int = 0) -> Any:
        """Run a `gateway` command on the contract, and return its report."""
        options = ["--bootstrap", self._launch.bootstrap, "--registry", "embedded", "--format", "json"]
        command = [*GATEWAY, group, name, str(self._launch.contract), *options, *flags]
        done = subprocess.run(command, env=environment(), cwd=ROOT, capture_output=True, text=True)
        if done.returncode != exit_code:
            raise BenchError(f"{name} ended with exit code {done.returncode}:\n{done.stdout}{done.stderr}")
        return json.loads(done.stdout)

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
            "format": launch.format,
            "group": self._group,
            "commit_interval_ms": PEER_COMMIT_INTERVAL_MS,
            "tuned": self._setup.tuned,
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

    def _register(self, topic: str, schema: Codec) -> dict[str, Any]:
        schema_id = self.registry.register_schema(f"{topic}-value", Schema(schema.text, schema.format))
        return {"id": schema_id, "schema": schema.for_peers}

    def _answers(self, path: str) -> bool:
        return self._get(path) is not None

    def _get(self, path: str) -> Any:
        return get_json(self._url + path)

    def _await(self, read: Callable[[], object], goal: object) -> None:
        await_reading(read, goal, self._logs)

    def send(self, producer: Producer, records: Iterable[Record], *, wait: bool = True) -> None:
        topic = self.workload.source
        for index, (partition, key, timestamp, headers, payload) in enumerate(records):
            producer.produce(
                topic, self._frame + payload, key, partition, timestamp=timestamp, headers=headers
            )
            self.sent[partition] += 1
            if index % 50_000 == 49_999:
                producer.flush()
        if wait:
            producer.flush()
        else:
            producer.poll(0)

    def offset_of(self, partition: int, index: int) -> int:
        """Return where a partition's nth record is: each transaction's marker takes an offset too."""
        return index + sum(sent[partition] <= index for sent in self.commits)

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
        ends = {p: self.offset_of(p, sent - 1) + 1 for p, sent in enumerate(self.sent)}
        return sum(max(end - committed.get(partition, 0), 0) for partition, end in ends.items())

    def cpu_seconds(self) -> float:
        """Return the contender's user and system time, over all its threads and child processes."""
        parent = self._processes[0]
        return sum(sum(each.cpu_times()[:4]) for each in (parent, *parent.children(recursive=True)))


def get_json(url: str) -> Any:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), direct.open(url, timeout=5) as reply:
        return json.load(reply)
    return None


def await_reading(
    read: Callable[[], object], goal: object, logs: Mapping[Child, Path], interval_s: float = POLL_INTERVAL_S
) -> None:
    """Wait for a reading to reach its goal, for as long as it keeps changing."""
    last, changed_at = None, time.monotonic()
    while (reading := read()) != goal:
        if reading != last:
            last, changed_at = reading, time.monotonic()
        for child, log in logs.items():
            if not child.running:
                raise BenchError(f"a process ended with exit code {child.wait()}:\n{last_lines(log)}")
        if time.monotonic() - changed_at > STALL_TIMEOUT_S:
            tails = "\n".join(map(last_lines, logs.values()))
            raise BenchError(f"no progress for {STALL_TIMEOUT_S} s:\n{tails}")
        time.sleep(interval_s)


def environment() -> dict[str, str]:
    # The user's own GATEWAY_* settings would change what is measured.
    kept = {name: value for name, value in os.environ.items() if not name.startswith("GATEWAY_")}
    return kept | {"GATEWAY_SECRET": SECRET}


@contextmanager
def staged(
    workload: Workload, contender: Contender, progress: Progress, setup: Setup | None = None
) -> Iterator[Stage]:
    with ExitStack() as stack:
        try:
            yield Stage(workload, contender, stack, progress, setup or Setup())
        except BenchError as error:
            raise BenchError(f"{contender.name}: {error}") from error
