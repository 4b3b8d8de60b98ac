"""`--workers N`: keeps worker processes running, and hears their reports.

A worker is this same command again, told by a variable to serve nothing and to report on a socket. On
that socket it is first given the running contracts' files and the keys: the folder may hold refused
contracts by now, and the secret's file another secret.
"""

import asyncio
import os
import pickle
import socket
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import structlog
from mode import Service

from gateway.local.process import Child
from gateway.pipeline.keys import Keys
from gateway.stream.reload import Files, WatchedFolder
from gateway.stream.services import follow
from gateway.web.fleet import Fleet, Member
from gateway.web.model import Report
from gateway.web.snapshot import now_ms

_VARIABLE = "GATEWAY_SUPERVISED_AS"
_REPORT_EVERY_S = 0.5
_MAX_REPORT_BYTES = 2**28
# A worker that says nothing for this long is hung.
_HUNG_S = 120.0
_FIRST_REST_S = 0.25
_MAX_REST_S = 10.0

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Assignment:
    """What a supervisor tells a worker."""

    worker_id: str
    socket_fd: int
    files: Files
    keys: Keys | None


def assignment() -> Assignment | None:
    """Return this process's, if it is a supervisor's worker. Call it once."""
    descriptor, _, worker_id = os.environ.get(_VARIABLE, "").partition(":")
    if not worker_id:
        return None
    with open(int(descriptor), "rb", closefd=False) as channel:
        return Assignment(worker_id, int(descriptor), *pickle.load(channel))


class Reporter(Service):
    def __init__(self, socket_fd: int, report: Callable[[], Report]) -> None:
        super().__init__()
        self._socket_fd = socket_fd
        self._report = report

    async def on_start(self) -> None:
        self.add_future(self._send_reports())

    async def _send_reports(self) -> None:
        # A copy: the descriptor itself closes when the process ends, which is how the supervisor knows.
        with socket.socket(fileno=os.dup(self._socket_fd)) as channel:
            channel.setblocking(False)
            while not self.should_stop:
                line = self._report().model_dump_json().encode() + b"\n"
                await asyncio.get_running_loop().sock_sendall(channel, line)
                await self.sleep(_REPORT_EVERY_S)


class Supervisor(Service):
    def __init__(self, folder: WatchedFolder, fleet: Fleet, keys: Keys | None) -> None:
        super().__init__()
        self._keys = keys
        self._folder = folder
        self._fleet = fleet
        self._processes: set[Child] = set()
        self._keepers: list[asyncio.Future[None]] = []

    async def on_start(self) -> None:
        self._keepers = [self.add_future(self._keep(member)) for member in self._fleet.members]
        self.add_future(self._follow_folder())

    async def _follow_folder(self) -> None:
        """Each worker reloads by itself. This copy is for validation, the dashboard and new workers."""
        while not self.should_stop:
            await follow(self, self._folder)

    async def _keep(self, member: Member) -> None:
        rest_s = _FIRST_REST_S
        while not self.should_stop:
            began = time.monotonic()
            try:
                ending: dict[str, object] = {"exit_code": await self._run(member)}
            except OSError as error:
                ending = {"cause": error.strerror}
            self._fleet.bury(member)
            if self.should_stop:
                return
            rest_s = _FIRST_REST_S if time.monotonic() - began > _MAX_REST_S else min(rest_s * 2, _MAX_REST_S)
            log.error("worker_ended", worker=member.id, restart_in_s=rest_s, **ending)
            await self.sleep(rest_s)
            member.restarts += 1

    async def _run(self, member: Member) -> int:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            child = Child(
                [sys.executable, *sys.orig_argv[1:]],
                env=os.environ | {_VARIABLE: f"{theirs.fileno()}:{member.id}"},
                pass_fds=[theirs.fileno()],
            )
            theirs.close()
            self._processes.add(child)
            member.pid = child.pid
            log.info("worker_started", worker=member.id, pid=child.pid)
            try:
                await _hear(member, ours, pickle.dumps((self._folder.adopted, self._keys)))
            except TimeoutError:
                log.error("worker_hung", worker=member.id, pid=child.pid)
            finally:
                self._processes.remove(child)
                code = child.kill()
        return code

    async def on_stop(self) -> None:
        for child in self._processes:
            child.process.terminate()
        await asyncio.gather(*self._keepers)


async def _hear(member: Member, channel: socket.socket, given: bytes) -> None:
    """Return when the worker's process ends."""
    reader, writer = await asyncio.open_connection(sock=channel, limit=_MAX_REPORT_BYTES)
    try:
        writer.write(given)
        # A line with no end is what a killed worker leaves.
        while (line := await asyncio.wait_for(reader.readline(), _HUNG_S)).endswith(b"\n"):
            member.hear(Report.model_validate_json(line), now_ms())
    except ConnectionError:
        pass  # It ended with the files unread. Its exit code says more.
    finally:
        writer.close()
