"""Java, Maven and jars: taken from the machine, or fetched once into the user's cache folder."""

import asyncio
import fcntl
import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import platformdirs

from gateway.local.process import Child, Scratch

OLDEST_JAVA = 17
_CONDA_JAVA = "openjdk 21.*"
_CONDA_MAVEN = "maven 3.*"
_COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"

Progress: TypeAlias = Callable[[str], object]


class SetupError(Exception):
    """Something local could not be fetched or started. The message says why."""


def quiet(_message: str) -> None:
    """Show no progress."""


def cache_folder() -> Path:
    chosen = os.environ.get("GATEWAY_CACHE") or platformdirs.user_cache_dir("kafka-contract-gateway")
    return Path(chosen).expanduser().resolve()


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


@contextmanager
def _locked(path: Path, progress: Progress) -> Iterator[None]:
    with path.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress(f"Waiting for another process to prepare {path.stem}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, build: Callable[[Path], object], progress: Progress = quiet) -> Path:
    """Return a folder in the cache, which `build` fills once however many processes ask.

    A marker file commits it, not a rename: conda packages and class archives hold their own paths.
    """
    folder = cache_folder() / name
    complete = folder / ".complete"
    if complete.exists():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with _locked(folder.parent / f"{name}.lock", progress):
            if not complete.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                build(folder)
                complete.touch()
    except OSError as error:
        raise SetupError(
            f"could not prepare {folder}: {error}\n  fix: set GATEWAY_CACHE to a folder that you can write"
        ) from error
    return folder


def last_lines(log: Path, count: int = 15) -> str:
    """Return the end of a Java program's output, without the stack frames."""
    lines = log.read_text(errors="replace").splitlines()
    return "\n".join([f"  {line}" for line in lines if line.strip() and line[0] != "\t"][-count:])


def run_tool(purpose: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> None:
    with Scratch() as scratch:
        log = scratch / "output.log"
        with log.open("wb") as output, Child(command, output=output, env=env, cwd=scratch) as child:
            if child.wait() != 0:
                raise SetupError(f"could not {purpose}:\n{last_lines(log)}")


@dataclass(frozen=True, slots=True, kw_only=True)
class Java:
    home: Path
    # The exact build, which a class archive is tied to.
    build: str

    @property
    def executable(self) -> Path:
        return self.home / "bin" / "java"


def inspect_java(executable: str | Path) -> Java | None:
    """Return the Java that `executable` starts, if it runs and is new enough."""
    try:
        answer = subprocess.run(
            [executable, "-XshowSettings:properties", "-version"], capture_output=True, text=True, timeout=30
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    settings = dict(re.findall(r"^\s*(java\.[\w.]+) = (.*)$", answer.stderr, re.MULTILINE))
    major = settings.get("java.specification.version", "")
    if not major.isdigit() or int(major) < OLDEST_JAVA:
        return None
    return Java(home=Path(settings["java.home"]), build=settings["java.runtime.version"])


def find_java(progress: Progress = quiet, *, compiler: bool = False) -> Java:
    home = os.environ.get("JAVA_HOME")
    for candidate in (Path(home, "bin", "java"), "java") if home else ("java",):
        java = inspect_java(candidate)
        if java and (not compiler or (java.home / "bin" / "javac").exists()):
            return java
    prefix = _conda_prefix(progress)
    if java := inspect_java(prefix / "bin" / "java"):
        return java
    raise SetupError(f"the Java in {prefix} does not run\n  fix: install Java {OLDEST_JAVA} or newer")


def _conda_prefix(progress: Progress) -> Path:
    remedy = f"install Java {OLDEST_JAVA} or newer and Maven yourself"
    return conda_packages("java", [_CONDA_JAVA, _CONDA_MAVEN], "Java and Maven", progress, remedy=remedy)


def conda_packages(
    name: str, specs: Sequence[str], label: str, progress: Progress = quiet, *, remedy: str = "try again"
) -> Path:
    """Return a prefix in the cache with these packages from conda-forge. Its programs are in `bin`."""

    def install(prefix: Path) -> None:
        import rattler  # Slow to import, and seldom needed.

        async def solve_and_install(downloads: Path) -> None:
            records = await rattler.solve(
                ["conda-forge"],
                specs,
                gateway=rattler.Gateway(cache_dir=downloads / "index"),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
            await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)

        progress(f"Installing {label} from conda-forge into {prefix} (once)")
        with Scratch(prefix.parent) as downloads:
            try:
                asyncio.run(solve_and_install(downloads))
            except Exception as error:  # rattler's errors share no narrower base.
                raise SetupError(
                    f"could not install {label} from conda-forge: {error}\n"
                    f"  fix: check the network, or {remedy}"
                ) from error

    return cached(f"{name}-{fingerprint(*specs)}", install, progress)


def fetch_jars(label: str, coordinates: Sequence[str], java: Java, progress: Progress = quiet) -> Path:
    """Return a folder with the jars `group:artifact:version` and all that they need at run time."""

    def fetch(folder: Path) -> None:
        maven = shutil.which("mvn") or _conda_prefix(progress) / "bin" / "mvn"
        progress(f"Fetching {label} with Maven into {folder} (once)")
        pom = folder / "pom.xml"
        pom.write_text(_pom(coordinates))
        options = ["--batch-mode", "--quiet", "-DincludeScope=runtime", f"-DoutputDirectory={folder}"]
        run_tool(
            f"fetch {label} with Maven",
            [maven, "--file", pom, *options, _COPY_DEPENDENCIES],
            env={**os.environ, "JAVA_HOME": str(java.home)},
        )

    return cached(f"{label}-{fingerprint(*coordinates)}", fetch, progress)


def classpath(jars: Path) -> str:
    # Sorted, because a class archive is valid for one order only.
    return os.pathsep.join(map(str, sorted(jars.glob("*.jar"))))


def _pom(coordinates: Sequence[str]) -> str:
    def identify(coordinate: str) -> str:
        group, artifact, version = coordinate.split(":")
        return f"<groupId>{group}</groupId><artifactId>{artifact}</artifactId><version>{version}</version>"

    dependencies = "".join(f"<dependency>{identify(each)}</dependency>" for each in coordinates)
    return (
        f"<project><modelVersion>4.0.0</modelVersion>{identify('local:jars:1')}"
        f"<dependencies>{dependencies}</dependencies></project>"
    )
