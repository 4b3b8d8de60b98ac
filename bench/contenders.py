"""Who takes part, and how each is started."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gateway.local import toolchain
from gateway.local.broker import KAFKA_VERSION
from gateway.local.toolchain import Progress
from gateway.schema.model import Format

GATEWAY = (sys.executable, "-m", "gateway")

_JAVA_SOURCES = sorted((Path(__file__).parent / "peers" / "streams").glob("*.java"))
_JARS = (
    f"org.apache.kafka:kafka-streams:{KAFKA_VERSION}",
    "org.apache.avro:avro:1.12.1",
    "dev.cel:cel:0.15.0",
    "org.slf4j:slf4j-simple:1.7.36",
)
# The serial collector spends the least CPU. The heap is small but not tight, so peak memory is fair.
_JVM_OPTIONS = ("-Xms256m", "-Xmx256m", "-Xmn128m", "-XX:+UseSerialGC", "-XX:-UsePerfData")


@dataclass(frozen=True, slots=True, kw_only=True)
class Launch:
    contract: Path
    bootstrap: str
    # Where the registry listens.
    listen: str
    job_file: Path
    progress: Progress
    format: Format = "AVRO"


@dataclass(frozen=True, slots=True, kw_only=True)
class Contender:
    name: str
    command: Callable[[Launch], Sequence[str | Path]]
    # The gateway serves the registry and makes its own outputs. For peers, the benchmark does.
    is_gateway: bool = False
    only_copies: bool = False
    needs_java: bool = False
    most_records: int = sys.maxsize


def _gateway(launch: Launch) -> Sequence[str | Path]:
    options = ["--bootstrap", launch.bootstrap, "--registry", "embedded", "--listen", launch.listen]
    return [*GATEWAY, "run", launch.contract, *options]


def _python_peer(module: str, launch: Launch) -> Sequence[str | Path]:
    return [sys.executable, "-m", f"bench.peers.{module}", launch.job_file]


def _handwritten(launch: Launch) -> Sequence[str | Path]:
    return _python_peer(
        "handwritten" if launch.format == "AVRO" else f"handwritten_{launch.format.lower()}", launch
    )


def _streams(form: str, launch: Launch) -> Sequence[str | Path]:
    java = toolchain.find_java(launch.progress, compiler=True)
    jars = toolchain.classpath(toolchain.fetch_jars("kafka-streams", _JARS, java, launch.progress))

    def compile_into(folder: Path) -> None:
        javac = java.home / "bin" / "javac"
        toolchain.run_tool(
            "compile the Kafka Streams peer", [javac, "-cp", jars, "-d", folder, *_JAVA_SOURCES]
        )

    version = toolchain.fingerprint(java, jars, [path.read_bytes() for path in _JAVA_SOURCES])
    classes = toolchain.cached(f"streams-peer-{version}", compile_into, launch.progress)
    return [
        java.executable,
        *_JVM_OPTIONS,
        f"-Djava.io.tmpdir={launch.job_file.parent}",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        *("-cp", f"{classes}{os.pathsep}{jars}", "OrdersApp", launch.job_file, form),
    ]


CONTENDERS = {
    contender.name: contender
    for contender in (
        Contender(name="gateway", command=_gateway, is_gateway=True),
        Contender(name="floor", command=partial(_python_peer, "floor"), only_copies=True),
        Contender(name="handwritten", command=_handwritten),
        Contender(name="serdes", command=partial(_python_peer, "serdes"), most_records=5000),
        Contender(name="streams-cel", command=partial(_streams, "cel"), needs_java=True),
        Contender(name="streams-java", command=partial(_streams, "java"), needs_java=True),
    )
}
