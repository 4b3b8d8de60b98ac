"""A real Apache Kafka on loopback, for the demo, tests and benchmarks."""

import base64
import re
import secrets
import shutil
import socket
import struct
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gateway.local import toolchain
from gateway.local.process import LOOPBACK, Child, Scratch, free_port
from gateway.local.toolchain import Progress, SetupError, quiet

__all__ = ["KAFKA_VERSION", "Broker", "Child", "SetupError", "free_port", "seats"]

KAFKA_VERSION = "4.4.0"
START_TIMEOUT_S = 120

_LOGGING_JARS = (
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
    # A start after a kill waits for the dead broker's session to end: 9 s by default.
    "broker.session.timeout.ms": 3000,
    "broker.heartbeat.interval.ms": 500,
    # The default, 128 MB, is allocated at start.
    "log.cleaner.dedupe.buffer.size": 16 * 1024 * 1024,
}

_BLANK_STORAGE = "storage"
_CLASS_ARCHIVE = "classes.jsa"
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
    "logger.groups.name": "org.apache.kafka.coordinator.group.GroupMetadataManager",
    "logger.groups.level": "INFO",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Seat:
    """A node's place in its cluster."""

    cluster_id: str
    node_id: int
    # Each node's address as a controller, by its ID.
    voters: Mapping[int, str]


def seats(count: int) -> list[Seat]:
    """Return the places in a new cluster. Start its nodes together: each waits for a majority."""
    cluster_id, voters = _new_id(), {node: f"{LOOPBACK}:{free_port()}" for node in range(1, count + 1)}
    return [Seat(cluster_id=cluster_id, node_id=node, voters=voters) for node in voters]


class Broker:
    """Kafka in a child process. `stop` and `kill` keep the data and port for another `start`.

    `close`, which ends a `with` block, deletes the data unless it is in a folder given as `data`.
    `listeners` among the properties are added to its own. Without a `seat`, it is a cluster of one.
    """

    def __init__(
        self,
        port: int = 0,
        data: Path | str | None = None,
        properties: Mapping[str, object] | None = None,
        progress: Progress = quiet,
        jvm_options: Sequence[str] = QUICK_START,
        seat: Seat | None = None,
        version: str = KAFKA_VERSION,
    ) -> None:
        self._version = version
        self.port = port or free_port()
        self._data = None if data is None else Path(data).resolve()
        self._properties = dict(properties or {})
        self._progress = progress
        self._jvm_options = jvm_options
        self._seat = seat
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
        """Kafka's warnings, errors and rebalances since the last start."""
        return self._folder / "kafka.log"

    @property
    def _folder(self) -> Path:
        self._scratch = self._scratch or Scratch()
        return self._scratch.path

    @property
    def _storage(self) -> Path:
        return self._data or self._folder / "data"

    def start(self) -> Self:
        """Return once Kafka serves clients, or raise SetupError."""
        if self.running:
            return self
        self.kill()
        _require_free(self.port)
        java = toolchain.find_java(self._progress)
        wanted = (f"org.apache.kafka:kafka_2.13:{self._version}", *_LOGGING_JARS)
        jars = toolchain.fetch_jars(f"kafka-{self._version}", wanted, java, self._progress)
        launcher = [str(java.executable), "-cp", toolchain.classpath(jars)]
        prepared = toolchain.cached(
            f"quick-start-{toolchain.fingerprint(java, jars, QUICK_START)}",
            lambda folder: self._prepare_quick_start(folder, launcher),
            self._progress,
        )
        self._progress(f"Starting Apache Kafka {self._version} on {self.bootstrap}")
        _copy_blank_storage(prepared / _BLANK_STORAGE, self._storage, self._seat or seats(1)[0])
        # Java passes over an archive that it cannot use, so at worst the start is slower.
        self._launch([*launcher, f"-XX:SharedArchiveFile={prepared / _CLASS_ARCHIVE}"])
        return self

    def _prepare_quick_start(self, folder: Path, launcher: Sequence[str]) -> None:
        """Format storage, and record the classes that a start loads, for every later start to reuse."""
        self._progress("Preparing Kafka for quick starts (once)")
        with closing(Broker()) as trial:
            settings = trial._write_settings()
            toolchain.run_tool(
                "format Kafka's storage",
                [
                    *trial._java(launcher),
                    "kafka.tools.StorageTool",
                    "format",
                    "-t",
                    _new_id(),
                    "-c",
                    settings,
                ],
            )
            shutil.copytree(trial._storage, folder / _BLANK_STORAGE)
            archive = trial._folder / _CLASS_ARCHIVE
            trial._launch([*launcher, f"-XX:ArchiveClassesAtExit={archive}"])
            trial.stop()
            # Java crashes on half an archive. 143 is its own exit after SIGTERM, with the archive written.
            if trial.wait() == 143 and archive.exists():
                shutil.move(archive, folder / _CLASS_ARCHIVE)

    def _java(self, launcher: Sequence[str]) -> list[str]:
        logging = _write_properties(self._folder / "log4j2.properties", _LOGGING)
        return [
            *launcher,
            *self._jvm_options,
            # Without these two, a kill would leave files in the system's temporary folder.
            "-XX:-UsePerfData",
            f"-Djava.io.tmpdir={self._folder}",
            "-Dlog4j2.disableJmx=true",
            f"-Dlog4j2.configurationFile={logging.as_uri()}",
        ]

    def _launch(self, launcher: Sequence[str]) -> None:
        command = [*self._java(launcher), "kafka.Kafka", str(self._write_settings())]
        with self.log.open("wb") as output:
            self._child = Child(command, output=output, cwd=self._folder)
        try:
            self._await_ready()
            _wake_coordinators(self.port)
        except BaseException:
            self.kill()
            raise

    def _write_settings(self) -> Path:
        seat = self._seat
        while seat is None or (not self._seat and self.bootstrap in seat.voters.values()):
            seat = seats(1)[0]
        own_listeners = f"PLAINTEXT://{self.bootstrap},CONTROLLER://{seat.voters[seat.node_id]}"
        settings = {
            "process.roles": "broker,controller",
            "node.id": seat.node_id,
            "listeners": own_listeners,
            "controller.listener.names": "CONTROLLER",
            # Static voters are not stored with the data, so the port may differ at each start.
            "controller.quorum.voters": ",".join(f"{node}@{at}" for node, at in seat.voters.items()),
            "log.dirs": self._storage,
            **_DEFAULTS,
            **self._properties,
        }
        if "listeners" in self._properties:
            settings["listeners"] = f"{own_listeners},{self._properties['listeners']}"
        return _write_properties(self._folder / "server.properties", settings)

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


def _wake_coordinators(port: int) -> None:
    """Ask for the group and transaction coordinators, which makes Kafka create their topics.

    A client that is the first to ask is told to try again, and backs off for up to a second.
    """
    # This only saves time, so a listener that wants TLS or a login may refuse it.
    with suppress(OSError), socket.create_connection((LOOPBACK, port), timeout=5) as connection:
        for key_type in (0, 1):
            # FindCoordinator (10) version 1, correlation ID 0, no client ID, and the key "-".
            request = struct.pack(">hhihhcb", 10, 1, 0, -1, 1, b"-", key_type)
            connection.sendall(struct.pack(">i", len(request)) + request)
            connection.recv(1024)


def _copy_blank_storage(blank: Path, data: Path, seat: Seat) -> None:
    """Make `data` a new cluster's storage, unless it is some cluster's already."""
    if (data / "meta.properties").exists():
        return
    if data.exists() and (not data.is_dir() or any(data.iterdir())):
        raise SetupError(
            f"{data} holds something other than Kafka's data\n  fix: name an empty or new folder"
        )
    identity = (blank / "meta.properties").read_text()
    ids = {"cluster": seat.cluster_id, "node": seat.node_id, "directory": _new_id()}
    try:
        shutil.copytree(blank, data, dirs_exist_ok=True, ignore=shutil.ignore_patterns("meta.properties"))
        (data / "meta.properties").write_text(
            re.sub(r"(?m)^(cluster|node|directory)\.id=.*", lambda at: f"{at[1]}.id={ids[at[1]]}", identity)
        )
    except OSError as error:
        raise SetupError(f"cannot keep Kafka's data in {data}: {error}") from error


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
