"""The demo's props: a gateway process, a producer and consumers, all real."""

import json
import os
import secrets
import shutil
import sys
import time
import urllib.request
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing, redirect_stderr, redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from typing import Any, TypeVar

import click

from gateway.cluster import Cluster
from gateway.local.process import LOOPBACK, Child, free_port
from gateway.pipeline.compiler import compile_reader
from gateway.pipeline.framing import prefix, read_frame
from gateway.registry.documents import MEDIA_TYPE
from gateway.schema.avro.parse import parse_avro
from gateway.schema.avro.writer import compile_writer
from gateway.schema.fit import Fitters
from gateway.schema.plain import to_plain
from gateway.stream.reader import Reader

T = TypeVar("T")
_PATIENCE_S = 60


class DemoFailed(Exception):
    pass


def reference_contract() -> Path:
    """It is inside the package when installed, and beside it in a checkout."""
    packaged = Path(__file__).parent / "contracts" / "orders"
    return packaged if packaged.is_dir() else Path(__file__).parents[2] / "contracts" / "orders"


class Stage:
    def __init__(self, bootstrap: str, scratch: Path, resources: ExitStack) -> None:
        self.cluster = Cluster(bootstrap)
        self.folder = Path(shutil.copytree(reference_contract(), scratch / "orders"))
        self.listen = f"{LOOPBACK}:{free_port()}"
        self.settings = {
            "GATEWAY_BOOTSTRAP": bootstrap,
            "GATEWAY_REGISTRY": "embedded",
            "GATEWAY_SECRET": secrets.token_hex(32),
        }
        # The user's own settings are for their cluster, and must not reach this one.
        for name in [name for name in os.environ if name.startswith("GATEWAY_")]:
            del os.environ[name]
        os.environ.update(self.settings)
        self._log = scratch / "gateway.log"
        self._resources = resources
        self._gateway: Child | None = None
        self._producer = self.cluster.producer({"partitioner": "murmur2_random"})
        self._encoders: dict[str, Callable[[Any], bytes]] = {}

    def wait_for(self, what: str, condition: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + _PATIENCE_S
        while not (result := condition()):
            if time.monotonic() > deadline or (self._gateway and not self._gateway.running):
                raise DemoFailed(f"gave up waiting for {what}. The gateway's log:\n{self._log.read_text()}")
            time.sleep(0.03)
        return result

    def deploy(self) -> None:
        """Run the gateway on the contract as it now stands."""
        if self._gateway:
            self._gateway.stop()
        command = [sys.executable, "-m", "gateway", "run", str(self.folder), "--listen", self.listen]
        with self._log.open("ab") as log:
            self._gateway = self._resources.enter_context(Child(command, output=log))
        self.wait_for("the gateway", self._ready)

    def _ready(self) -> bool:
        with suppress(OSError):
            return bool(self.request("/readyz")["ready"])
        return False

    def request(self, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"http://{self.listen}{path}", data, {"Content-Type": MEDIA_TYPE})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=10) as reply:
            return json.load(reply)

    def command(self, *arguments: str) -> tuple[int, str]:
        """Run a `gateway` command on the contract, and return its exit code and all that it printed."""
        from gateway.cli import main

        printed, code = StringIO(), 0
        with redirect_stdout(printed), redirect_stderr(printed):
            try:
                main([*arguments[:2], str(self.folder), *arguments[2:]], prog_name="gateway")
            except SystemExit as end:
                code = int(end.code or 0)
        return code, printed.getvalue().replace(str(self.folder), "contracts/orders")

    def send(self, topic: str, records: Iterable[tuple[str, str, Mapping[str, Any]]]) -> None:
        """Produce records, each given as its schema file, key and value."""
        for schema_file, key, value in records:
            self._producer.produce(topic, self._encoder(schema_file)(value), key)
        self._producer.flush()

    def _encoder(self, schema_file: str) -> Callable[[Any], bytes]:
        if schema_file not in self._encoders:
            text = (self.folder / schema_file).read_text()
            schema_id = self.request(f"/subjects/shop-{Path(schema_file).stem}/versions", {"schema": text})[
                "id"
            ]
            type_ = parse_avro(text).type
            fit, write = Fitters(from_json=True).fitter(type_, ""), compile_writer(type_)
            self._encoders[schema_file] = lambda value: prefix(schema_id) + write(fit(value))
        return self._encoders[schema_file]

    def read(self, topic: str) -> list[Any]:
        """Return the topic's committed records."""
        described = self.cluster.topic(topic)
        ends = self.cluster.end_offsets(topic, range(described.partitions if described else 0), stable=True)
        with closing(Reader(self.cluster, topic)) as reader:
            runs = list(reader.scan({partition: (0, end) for partition, end in ends.items()}))
        return [record for run in runs for record in run.records]

    def decode(self, record: Any) -> Any:
        schema_id, start = read_frame(record.value(), record.headers())
        schema = parse_avro(self.request(f"/schemas/ids/{schema_id}")["schema"])
        return to_plain(compile_reader(schema)(record.value(), start), schema.type)


def heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def say(text: str) -> None:
    click.echo("\n".join(f"   {line}".rstrip() for line in text.rstrip().splitlines()))
