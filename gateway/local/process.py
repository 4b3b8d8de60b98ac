"""Child processes and temporary folders that never outlive this process, even if it gets SIGKILL.

Each has a guard: a shell that waits on a pipe from us. The kernel closes the pipe however we end.
Linux's parent-death signal would not do: it fires when the starting *thread* ends, and macOS lacks it.
"""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Self

LOOPBACK = "127.0.0.1"


def free_port() -> int:
    """A closed connection lingers on it for a minute, so that no other caller is given it meanwhile."""
    with socket.create_server((LOOPBACK, 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return int(probe.getsockname()[1])


def _guard(script: str, *arguments: str) -> "subprocess.Popen[bytes]":
    """Run `script` when our end of its input closes. Its own group keeps it clear of Ctrl-C."""
    return subprocess.Popen(
        ["/bin/sh", "-c", f"trap '' HUP INT TERM; read -r _; {script}", "gateway-guard", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )


class Child:
    """A running command. It and its descendants end when this process does."""

    def __init__(
        self,
        command: Sequence[str | Path],
        *,
        output: IO[bytes] | int | None = None,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        """Start `command`, with its stdout and stderr in `output` (ours, if None)."""
        # The guard comes first and leads the group, so the command is never unguarded.
        self._guard = _guard("kill -s KILL 0")
        try:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=env,
                cwd=cwd,
                pass_fds=pass_fds,
                process_group=self._guard.pid,
            )
        except BaseException:
            self._guard.communicate()
            raise

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def wait(self, timeout_s: float | None = None) -> int:
        return self.process.wait(timeout_s)

    def stop(self, timeout_s: float = 30) -> int:
        """Send SIGTERM, then SIGKILL if the time runs out. Return the exit code."""
        self.process.terminate()
        try:
            self.wait(timeout_s)
        except subprocess.TimeoutExpired:
            pass
        finally:
            code = self.kill()
        return code

    def kill(self) -> int:
        self.process.kill()
        if self._guard.returncode is None:
            os.killpg(self._guard.pid, signal.SIGKILL)
            self._guard.communicate()
        return self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class Scratch:
    """A temporary folder."""

    def __init__(self, parent: Path | None = None) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="gateway-", dir=parent))
        # The pause lets the other guards end whatever still writes here.
        self._guard = _guard('sleep 0.5; rm -rf -- "$1"', str(self.path))

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        if self._guard.returncode is None:
            self._guard.kill()
            self._guard.communicate()

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.remove()
