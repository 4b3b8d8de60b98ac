"""The gateway as a Faust app: a service for each contract, and Faust's web server.

Records do not pass through Faust agents. An agent costs far more than all of a contract's work, and
Faust's exactly-once mode picks a transaction by destination partition but commits by source partition.
"""

import asyncio
import os
import signal
from collections.abc import Iterable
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
from gateway.web.health import add_health_routes, add_status_route

# Under Kubernetes' default grace period. Leaving early is safe: an open transaction times out.
STOP_TIMEOUT_S = 15.0

log = structlog.get_logger()


class _Boot(BootStrategy):
    enable_kafka = False

    def server(self) -> Iterable[ServiceT]:
        assert isinstance(self.app, GatewayApp)
        return [self.app.web, self.app.contracts]


class GatewayApp(faust.App):
    BootStrategy = _Boot

    def __init__(self, folder: WatchedFolder, settings: Settings, *, host: str, port: int) -> None:
        super().__init__("gateway", web_bind=host, web_port=port, web_in_thread=False)
        self.contracts = RunningContracts(folder, settings)
        self._registry = settings.registry
        # Faust's own pages are about agents and tables, and would shadow the registry's paths.
        self.web.blueprints.applied = True
        routes = self.web.web_app  # type: ignore[attr-defined]
        add_health_routes(routes, self._why_unready)
        add_status_route(routes, self.status)
        if isinstance(self._registry, EmbeddedRegistry):
            add_routes(routes, self._registry)

    def _why_unready(self) -> str | None:
        """This is about the process: a held contract must not make the pod beside it unready."""
        if isinstance(self._registry, EmbeddedRegistry) and (problem := why_unready(self._registry)):
            return problem
        starting = self.contracts.starting()
        return f"starting {', '.join(starting)}" if starting else None

    def status(self) -> dict[str, Any]:
        workers = self.contracts.workers
        return {
            "reload_problem": self.contracts.folder.problem,
            "contracts": [
                {"name": w.contract.name, "source": w.contract.source, **w.status.report()} for w in workers
            ],
        }

    async def on_first_start(self) -> None:
        """Faust would make folders for tables. A sidecar's disk may be read-only."""

    async def on_start(self) -> None:
        """Faust would build its own Kafka consumer here."""
        self.finalize()

    async def on_started(self) -> None:
        """Faust would wait for tables to recover, and there are none."""


async def serve(folder: WatchedFolder, settings: Settings, *, host: str, port: int) -> None:
    """Run until SIGTERM or SIGINT."""
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    app = GatewayApp(folder, settings, host=host, port=port)
    await app.start()
    log.info("gateway_started", listen=f"{host}:{port}", contracts=list(folder.contracts))
    await stopping.wait()
    done, _ = await asyncio.wait([asyncio.create_task(app.stop())], timeout=STOP_TIMEOUT_S)
    log.info("gateway_stopped", clean=bool(done))
    if not done:
        # Threads that wait on an unreachable Kafka cannot be interrupted.
        os._exit(0)
