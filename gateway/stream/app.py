"""The gateway as a Faust app: a service for each contract, and Faust's web server.

Records do not pass through Faust agents. An agent costs far more than all of a contract's work, and
Faust's exactly-once mode picks a transaction by destination partition but commits by source partition.
"""

import asyncio
import os
import signal
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import faust
import structlog
from faust.app.base import BootStrategy
from mode import Service, ServiceT

from gateway.contract.model import Contract
from gateway.registry.api import add_routes
from gateway.registry.embedded import EmbeddedRegistry
from gateway.registry.server import why_unready
from gateway.stream.session import Settings
from gateway.stream.worker import Worker
from gateway.web.health import add_health_routes, add_status_route

# Under Kubernetes' default grace period. Leaving early is safe: an open transaction times out.
STOP_TIMEOUT_S = 15.0

log = structlog.get_logger()


class ContractService(Service):
    """Runs one contract's loop on a thread of its own, off the event loop."""

    def __init__(self, contract: Contract, settings: Settings) -> None:
        super().__init__()
        self.worker = Worker(contract, settings)
        self.workers = [self.worker]
        self._settings = settings
        self._threads = ThreadPoolExecutor(2, f"contract-{contract.name}")
        self._running: list[asyncio.Future[None]] = []

    async def on_start(self) -> None:
        self.add_future(self._supervise())

    async def _supervise(self) -> None:
        registry = self._settings.registry
        while isinstance(registry, EmbeddedRegistry) and not registry.ready and not self.should_stop:
            await asyncio.sleep(0.02)
        self._launch(self.worker)
        while not self.should_stop and not self.worker.status.promoted_from:
            await self.sleep(0.5)
        if not self.should_stop and (
            late := _late_producers(self.worker.contract, self.worker.status.promoted_from)
        ):
            self.workers.append(Worker(late, self._settings))
            self._launch(self.workers[-1])

    def _launch(self, worker: Worker) -> None:
        self._running.append(asyncio.get_running_loop().run_in_executor(self._threads, worker.run))

    def ask_to_stop(self) -> None:
        for worker in self.workers:
            worker.stop()

    async def on_stop(self) -> None:
        self.ask_to_stop()
        await asyncio.gather(*self._running)
        self._threads.shutdown()


def _late_producers(contract: Contract, old_source: str | None) -> Contract | None:
    """After a promotion the old flow goes on until its version is retired, so no late record is lost."""
    topics = tuple(output for output in contract.topics if output.topic in (old_source, contract.source))
    if old_source and any(
        output.topic == old_source and output.version.state != "retired" for output in topics
    ):
        return replace(contract, source=old_source, topics=topics)
    return None


class _Boot(BootStrategy):
    enable_kafka = False

    def server(self) -> Iterable[ServiceT]:
        assert isinstance(self.app, GatewayApp)
        return [self.app.web, *self.app.contracts]


class GatewayApp(faust.App):
    BootStrategy = _Boot

    def __init__(self, contracts: Sequence[Contract], settings: Settings, *, host: str, port: int) -> None:
        super().__init__("gateway", web_bind=host, web_port=port, web_in_thread=False)
        self.contracts = [ContractService(contract, settings) for contract in contracts]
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
        starting = [each.worker.contract.name for each in self.contracts if not each.worker.status.settled]
        return f"starting {', '.join(starting)}" if starting else None

    def status(self) -> dict[str, Any]:
        workers = [worker for service in self.contracts for worker in service.workers]
        return {
            "contracts": [
                {"name": w.contract.name, "source": w.contract.source, **w.status.report()} for w in workers
            ]
        }

    async def on_first_start(self) -> None:
        """Faust would make folders for tables. A sidecar's disk may be read-only."""

    async def on_start(self) -> None:
        """Faust would build its own Kafka consumer here."""
        self.finalize()

    async def on_started(self) -> None:
        """Faust would wait for tables to recover, and there are none."""

    async def on_stop(self) -> None:
        # Faust stops services one by one. Asked together, they finish together.
        for service in self.contracts:
            service.ask_to_stop()
        await super().on_stop()


async def serve(contracts: Sequence[Contract], settings: Settings, *, host: str, port: int) -> None:
    """Run until SIGTERM or SIGINT."""
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    app = GatewayApp(contracts, settings, host=host, port=port)
    await app.start()
    log.info("gateway_started", listen=f"{host}:{port}", contracts=[contract.name for contract in contracts])
    await stopping.wait()
    done, _ = await asyncio.wait([asyncio.create_task(app.stop())], timeout=STOP_TIMEOUT_S)
    log.info("gateway_stopped", clean=bool(done))
    if not done:
        # Threads that wait on an unreachable Kafka cannot be interrupted.
        os._exit(0)
