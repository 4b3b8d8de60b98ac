"""The gateway as a Faust app: a service for each contract, and Faust's web server.

Records do not pass through Faust agents. An agent costs far more than all of a contract's work, and
Faust's exactly-once mode picks a transaction by destination partition but commits by source partition.
"""

import asyncio
import os
import signal
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import faust
import structlog
from faust.app.base import BootStrategy
from mode import ServiceT

from gateway.registry.api import add_routes
from gateway.registry.embedded import EmbeddedRegistry
from gateway.registry.server import why_unready
from gateway.stream.reload import WatchedFolder
from gateway.stream.services import RunningContracts
from gateway.stream.session import Settings
from gateway.stream.supervisor import Assignment, Reporter, Supervisor
from gateway.web.access import Access
from gateway.web.api import Api
from gateway.web.fleet import Fleet
from gateway.web.health import add_health_routes
from gateway.web.model import GatewayStatus, Report
from gateway.web.snapshot import flow_of, now_ms

# Under Kubernetes' default grace period. Leaving early is safe: an open transaction times out.
STOP_TIMEOUT_S = 15.0

log = structlog.get_logger()


@dataclass(frozen=True, slots=True, kw_only=True)
class Serving:
    """What the process that was started does. The workers that it starts serve nothing."""

    host: str
    port: int
    access: Access
    # With more than one, it only supervises them.
    workers: int


class _Boot(BootStrategy):
    enable_kafka = False

    def server(self) -> Iterable[ServiceT]:
        assert isinstance(self.app, GatewayApp)
        return self.app.parts


class GatewayApp(faust.App):
    BootStrategy = _Boot

    def __init__(self, folder: WatchedFolder, settings: Settings, role: Serving | Assignment) -> None:
        address: dict[str, Any] = (
            {"web_bind": role.host, "web_port": role.port} if isinstance(role, Serving) else {}
        )
        super().__init__("gateway", web_in_thread=False, **address)
        self._folder, self._settings = folder, settings
        self._contracts: RunningContracts | None = None
        self.parts: list[ServiceT]
        if isinstance(role, Assignment):
            self._contracts = RunningContracts(folder, settings)
            self.parts = [Reporter(role.socket_fd, self._report), self._contracts]
        elif role.workers > 1:
            self._fleet = Fleet([f"{settings.worker_id}-{number}" for number in range(role.workers)])
            self.parts = [self._endpoints(role.access), Supervisor(folder, self._fleet, settings.keys)]
        else:
            self._contracts = RunningContracts(folder, settings)
            self._fleet = Fleet([settings.worker_id])
            self._fleet.members[0].pid = os.getpid()
            self.parts = [self._endpoints(role.access), self._contracts]

    def _endpoints(self, access: Access) -> ServiceT:
        # Faust's own pages are about agents and tables, and would shadow the registry's paths.
        self.web.blueprints.applied = True
        routes, registry = self.web.web_app, self._settings.registry  # type: ignore[attr-defined]
        access.guard(routes)
        add_health_routes(routes, self._why_unready)
        Api(
            status=self._status,
            contracts=lambda: self._folder.contracts,
            cluster=self._settings.cluster,
            registry=registry,
        ).add_routes(routes)
        if isinstance(registry, EmbeddedRegistry):
            add_routes(routes, registry)
        return self.web

    def _why_unready(self) -> str | None:
        """This is about the process: a held contract must not make the pod beside it unready."""
        registry = self._settings.registry
        if isinstance(registry, EmbeddedRegistry) and (problem := why_unready(registry)):
            return problem
        if self._contracts is None:
            return self._fleet.why_unready()
        starting = self._contracts.starting()
        return f"starting {', '.join(starting)}" if starting else None

    def _report(self) -> Report:
        assert self._contracts is not None
        flows = {each.status.epoch: flow_of(each.contract, each.status) for each in self._contracts.workers}
        return Report(unready=self._why_unready(), reload_problem=self._folder.problem, flows=flows)

    def _status(self) -> GatewayStatus:
        if self._contracts is not None:
            self._fleet.members[0].hear(self._report(), now_ms())
        return self._fleet.status(
            self._folder.contracts,
            now_ms=now_ms(),
            unready=self._why_unready(),
            reload_problem=self._folder.problem,
        )

    async def on_first_start(self) -> None:
        """Faust would make folders for tables. A sidecar's disk may be read-only."""

    async def on_start(self) -> None:
        """Faust would build its own Kafka consumer here."""
        self.finalize()

    async def on_started(self) -> None:
        """Faust would wait for tables to recover, and there are none."""


async def serve(folder: WatchedFolder, settings: Settings, role: Serving | Assignment) -> None:
    """Run until SIGTERM or SIGINT."""
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    app = GatewayApp(folder, settings, role)
    await app.start()
    listen = f"{role.host}:{role.port}" if isinstance(role, Serving) else None
    log.info("gateway_started", listen=listen, contracts=list(folder.contracts))
    await stopping.wait()
    done, _ = await asyncio.wait([asyncio.create_task(app.stop())], timeout=STOP_TIMEOUT_S)
    log.info("gateway_stopped", clean=bool(done))
    if not done:
        # Threads that wait on an unreachable Kafka cannot be interrupted.
        os._exit(0)
