"""A real single-node Apache Kafka on loopback, for the demo, tests and benchmarks."""

import base64
import re
import secrets
import socket
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from gateway.local import toolchain
from gateway.local.process import LOOPBACK, Child, Scratch, free_port
from gateway.local.toolchain import Progress, SetupError, quiet

__all__ = ["KAFKA_VERSION", "Broker", "Child", "SetupError", "free_port"]

KAFKA_VERSION = "4.4.0"
START_TIMEOUT_S = 120

_JARS = (
    f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}",
    "org.apache.logging.log4j:log4j-core:2.25.5",
    "org.apache.logging.log4j:log4j-slf4j-impl:2.25.5",
)
# The quick compiler alone and the simplest collector: a short life matters more than peak speed.
QUICK_START = ("-Xms256m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")

_DEFAULTS = {
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "share.coordinator.state.topic.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    # The default, 128 MB, is allocated at start.
    "log.cleaner.dedupe.buffer.size": 16 * 1024 * 1024,
}

_READY = b"Kafka Server started"
_LOGGING = {
    "appender.out.type": "Console",
    "appender.out.name": "out",
    "appender.out.layout.type": "PatternLayout",
    "appender.out.layout.pattern": "%d %p %m%n",
    "rootLogger.level": "WARN",
    "rootLogger.appenderRef.out.ref": "out",
    "logger.ready.name": "kafka.server.KafkaRaftServer",
    "logger.ready.level": "INFO",
}


class Broker:
    """Kafka in a child process. `stop` and `kill` keep the data and port for another `start`.

    `close`, which ends a `with` block, deletes the data unless it is in a folder given as `data`.
    """

    def __init__(
        self,
        port: int = 0,
        data: Path | str | None = None,
        properties: Mapping[str, object] | None = None,
        progress: Progress = quiet,
        jvm_options: Sequence[str] = QUICK_START,
    ) -> None:
        self.port = port or free_port()
        self._data = None if data is None else Path(data).resolve()
        self._properties = dict(properties or {})
        self._progress = progress
        self._jvm_options = jvm_options
        self._scratch: Scratch | None = None
        self._child: Child | None = None

    @property
    def bootstrap(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.running

    @property
    def log(self) -> Path:
        """Kafka's warnings and errors since the last start."""
        return self._folder / "kafka.log"

    @property
    def _folder(self) -> Path:
        self._scratch = self._scratch or Scratch()
        return self._scratch.path

    def start(self) -> Self:
        """Return once Kafka serves clients, or raise SetupError."""
        if self.running:
            return self
        self.kill()
        _require_free(self.port)
        java = toolchain.find_java(self._progress)
        jars = toolchain.fetch_jars(f"kafka-{KAFKA_VERSION}", _JARS, java, self._progress)
        self._progress(f"Starting Apache Kafka {KAFKA_VERSION} on {self.bootstrap}")
        self._launch([str(java.executable), "-cp", toolchain.classpath(jars)])
        return self

    def _launch(self, java: Sequence[str]) -> None:
        data = self._data or self._folder / "data"
        settings = _write_properties(self._folder / "server.properties", self._settings(data))
        logging = _write_properties(self._folder / "log4j2.properties", _LOGGING)
        command = [
            *java,
            *self._jvm_options,
            # These three would leave files in the system's temporary folder, or slow the start.
            "-XX:-UsePerfData",
            f"-Djava.io.tmpdir={self._folder}",
            "-Dlog4j2.disableJmx=true",
            f"-Dlog4j2.configurationFile={logging.as_uri()}",
        ]
        _format(data, command, settings)
        with self.log.open("wb") as output:
            self._child = Child([*command, "kafka.Kafka", settings], output=output, cwd=self._folder)
        try:
            self._await_ready()
        except BaseException:
            self.kill()
            raise

    def _settings(self, data: Path) -> dict[str, object]:
        while (controller_port := free_port()) == self.port:
            pass
        controller = f"{LOOPBACK}:{controller_port}"
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"PLAINTEXT://{self.bootstrap},CONTROLLER://{controller}",
            "controller.listener.names": "CONTROLLER",
            # Static voters are not stored with the data, so the port may differ at each start.
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": data,
            **_DEFAULTS,
            **self._properties,
        }

    def _await_ready(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while _READY not in self.log.read_bytes():
            if not self.running:
                raise SetupError(f"Kafka stopped as it started:\n{toolchain.last_lines(self.log)}")
            if time.monotonic() > deadline:
                raise SetupError(
                    f"Kafka did not start in {START_TIMEOUT_S} s:\n{toolchain.last_lines(self.log)}"
                )
            time.sleep(0.02)

    def wait(self) -> int:
        """Block until Kafka ends, and return its exit code."""
        return self._child.wait() if self._child else 0

    def stop(self) -> None:
        """Shut down cleanly."""
        if self._child:
            self._child.stop()

    def kill(self) -> None:
        """End at once, as a crash would."""
        if self._child:
            self._child.kill()

    def close(self) -> None:
        try:
            if self._data:
                self.stop()
        finally:
            self.kill()
            if self._scratch:
                self._scratch.remove()
                self._scratch = None

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()


def _require_free(port: int) -> None:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0].lower()
        raise SetupError(
            f"cannot listen on {LOOPBACK}:{port}: {reason}\n  fix: free that port, or choose another"
        ) from error


def _format(data: Path, java: Sequence[str], settings: Path) -> None:
    """Make `data` a new cluster's storage, unless it is some cluster's already."""
    if (data / "meta.properties").exists():
        return
    if data.exists() and (not data.is_dir() or any(data.iterdir())):
        raise SetupError(
            f"{data} holds something other than Kafka's data\n  fix: name an empty or new folder"
        )
    toolchain.run_tool(
        "format Kafka's storage",
        [*java, "kafka.tools.StorageTool", "format", "-t", _new_id(), "-c", settings],
    )


def _new_id() -> str:
    # The first byte keeps the text from starting with a dash.
    return base64.urlsafe_b64encode(b"\x04" + secrets.token_bytes(15)).decode().rstrip("=")


def _write_properties(path: Path, properties: Mapping[str, object]) -> Path:
    def escape(value: object) -> str:
        # Java reads these files as Latin-1, and gives backslashes and line ends a meaning.
        return re.sub(
            r"[^ -~]|\\",
            lambda found: "\\u" + found[0].encode("utf-16-be").hex(" ", 2).replace(" ", "\\u"),
            str(value),
        )

    path.write_text("".join(f"{key}={escape(value)}\n" for key, value in properties.items()))
    return path
