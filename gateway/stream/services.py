"""The Faust service that keeps a worker running for each contract in the folder."""

import asyncio
import threading
from dataclasses import replace

import structlog
from mode import Service

from gateway.contract.model import Contract
from gateway.logs import describe_exception
from gateway.registry.embedded import EmbeddedRegistry
from gateway.stream.reload import WatchedFolder
from gateway.stream.session import Settings
from gateway.stream.worker import Worker

_LOOK_EVERY_S = 0.5

log = structlog.get_logger()


class _Flow:
    """A worker on a thread of its own, off the event loop, so that no contract waits for another."""

    def __init__(self, stated: Contract, contract: Contract, settings: Settings) -> None:
        # The folder's contract, which `contract` is or was derived from.
        self.stated = stated
        self.worker = Worker(contract, settings)
        self.thread = threading.Thread(target=self.worker.run, name=f"contract-{contract.name}")
        self.stopping = False

    def stop(self) -> None:
        self.stopping = True
        self.worker.stop()


class RunningContracts(Service):
    def __init__(self, folder: WatchedFolder, settings: Settings) -> None:
        super().__init__()
        self.folder = folder
        self._settings = replace(settings, count_contracts=lambda: len(folder.contracts))
        # By contract name and source. After a promotion a contract reads two.
        self._flows: dict[tuple[str, str], _Flow] = {}
        self._at_start = set(folder.contracts)
        self._reconcile()

    @property
    def workers(self) -> list[Worker]:
        """Each contract's own source comes before the one that it was promoted from."""
        flows = [flow for flow in self._flows.values() if not flow.stopping]
        return [
            flow.worker for flow in sorted(flows, key=lambda flow: flow.worker.contract is not flow.stated)
        ]

    def starting(self) -> list[str]:
        """Only the first start counts: a reload must not make the process unready."""
        self._at_start &= {each.contract.name for each in self.workers if not each.status.settled}
        return sorted(self._at_start)

    async def on_start(self) -> None:
        self.add_future(self._supervise())

    async def _supervise(self) -> None:
        registry = self._settings.registry
        while isinstance(registry, EmbeddedRegistry) and not registry.ready and not self.should_stop:
            await asyncio.sleep(0.02)
        while not self.should_stop:
            self._reconcile()
            for flow in self._flows.values():
                if flow.thread.ident is None:
                    flow.thread.start()
            await follow(self, self.folder)

    def _reconcile(self) -> None:
        wanted = {}
        for name, stated in self.folder.contracts.items():
            wanted[name, stated.source] = stated, stated
            own = self._flows.get((name, stated.source))
            if late := _late_producers(stated, own.worker.status.promoted_from if own else None):
                wanted[name, late.source] = stated, late
        for key, flow in list(self._flows.items()):
            if key not in wanted:
                flow.stop()
            # Until its thread ends, a successor would share its transactional ID.
            if flow.stopping and not flow.thread.is_alive():
                del self._flows[key]
                log.info("contract_stopped", contract=key[0], source=key[1])
        for key, (stated, contract) in wanted.items():
            if key not in self._flows:
                self._flows[key] = _Flow(stated, contract, self._settings)
            elif (flow := self._flows[key]).stated is not stated:
                flow.stated = stated
                flow.worker.replace(contract)
                log.info("contract_reloaded", contract=contract.name, source=contract.source)

    async def on_stop(self) -> None:
        flows = list(self._flows.values())
        for flow in flows:
            flow.stop()
        while any(flow.thread.is_alive() for flow in flows):
            await asyncio.sleep(0.01)


async def follow(service: Service, folder: WatchedFolder) -> None:
    """Wait a little, then look for a change in the folder."""
    await service.sleep(_LOOK_EVERY_S)
    try:
        await asyncio.to_thread(folder.refresh)
    except Exception as error:
        folder.problem = f"internal error: {type(error).__name__}"
        log.error("reload_refused", cause=folder.problem, **describe_exception(error))


def _late_producers(contract: Contract, old_source: str | None) -> Contract | None:
    """After a promotion the old flow goes on until its version is retired, so no late record is lost."""
    topics = tuple(output for output in contract.topics if output.topic in (old_source, contract.source))
    if old_source and any(
        output.topic == old_source and output.version.state != "retired" for output in topics
    ):
        return replace(contract, source=old_source, topics=topics)
    return None
