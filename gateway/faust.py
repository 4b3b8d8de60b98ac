"""Contract topics, and the gateway itself, in a Faust app of your own. docs/python.md describes it."""

import asyncio
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import faust
import structlog
from confluent_kafka import KafkaException
from mode import Service

from gateway.api.codec import ContractCodec, ContractTopic
from gateway.api.committed import read_committed
from gateway.api.wire import output_named
from gateway.cli.common import Failure
from gateway.cli.connecting import open_cluster
from gateway.cli.loading import configured_keys, require_secret
from gateway.cli.serving import http_access
from gateway.cluster import Cluster, describe_error
from gateway.contract.load import load_contracts
from gateway.pipeline.ciphertext import Keyring
from gateway.registry.connect import open_registry
from gateway.registry.embedded import EmbeddedRegistry
from gateway.registry.external import ExternalRegistry
from gateway.registry.interface import Registry
from gateway.stream.app import GatewayApp, Serving
from gateway.stream.reload import WatchedFolder
from gateway.stream.session import Settings

__all__ = ["ContractCodec", "Contracts"]

_REPLAY_TIMEOUT_S = 10.0
_LOOK_EVERY_S = 0.25

log = structlog.get_logger()


class Contracts:
    """The contracts in `folder`, for one app. Nothing starts until the app does.

    `registry` is as `--registry`. Kafka is the app's own, unless `bootstrap` is given. The GATEWAY_*
    variables for secrets, Kafka's security and the registry's apply. Bad settings raise ValueError.
    """

    def __init__(
        self, app: faust.App, folder: str | os.PathLike[str], *, registry: str, bootstrap: str | None = None
    ) -> None:
        self._app, self._folder = app, Path(folder)
        self._contracts = load_contracts(self._folder)
        with _as_value_errors():
            self._cluster = open_cluster(bootstrap or _brokers_of(app))
        self._service = _ContractsService(app, self._cluster, open_registry(registry, self._cluster))
        # Unlike an `@app.service`, this starts before the app's consumer, and stops after its agents.
        app.add_dependency(self._service)
        self._codecs: dict[str, ContractCodec] = {}

    def topic(self, name: str, *, keyring: Keyring | None = None) -> faust.TopicT:
        """Return a contract's source, to read and write, or an output, to read. `keyring` decrypts.

        This makes the app read only committed records, from all its topics.
        """
        if name not in self._codecs:
            places = [(each, output_named(each, name)) for each in self._contracts]
            places = [(each, output) for each, output in places if output or each.source == name]
            if not places:
                raise LookupError(f"no contract in {self._folder} has a source or an output {name!r}")
            # A topic between two contracts is the first one's to write.
            contract, output = min(places, key=lambda place: place[1] is None)
            read_committed(self._app)
            self._codecs[name] = ContractCodec(contract, output, self._service.ready_registry, keyring)
            self._service.outputs += [name] if output else []
        elif self._codecs[name].keyring is not keyring:
            raise ValueError(
                f"Faust decodes each record once, so all agents of {name} must share one keyring"
            )
        return ContractTopic(self._app, topics=[name], schema=self._codecs[name])

    def add_gateway(
        self,
        *,
        host: str = "127.0.0.1",
        port: int = 8081,
        allowed_hosts: tuple[str, ...] = (),
        worker_id: str | None = None,
    ) -> None:
        """Run the contracts as a service of the app, as `gateway run` does, with its endpoints on `port`."""
        with _as_value_errors():
            keys = configured_keys()
            folder = WatchedFolder(self._folder, has_secret=keys is not None)
            require_secret(folder.contracts.values(), keys)
            role = Serving(host=host, port=port, access=http_access(host, allowed_hosts), workers=1)
        settings = Settings(
            cluster=self._cluster,
            registry=self._service.registry,
            keys=keys,
            worker_id=worker_id or f"{socket.gethostname()}-{port}",
        )
        self._service.make_gateway = lambda: GatewayApp(folder, settings, role)


class _ContractsService(Service):
    def __init__(
        self, app: faust.App, cluster: Cluster, registry: EmbeddedRegistry | ExternalRegistry
    ) -> None:
        super().__init__()
        self._app, self._cluster, self.registry = app, cluster, registry
        self._starting = threading.Lock()
        self.make_gateway: Callable[[], GatewayApp] | None = None
        self.outputs: list[str] = []

    async def on_start(self) -> None:
        # A command such as `faust send` starts the app too, and is no worker.
        if self._app.client_only or self._app.producer_only:
            return
        if self.make_gateway:
            self._start_registry()
            await self.add_runtime_dependency(self.make_gateway())
        for name in self.outputs:
            await self._wait_for_topic(name)

    async def _wait_for_topic(self, name: str) -> None:
        """Faust would ignore a missing topic, or have Kafka create it with the wrong partitions."""
        reported = False
        while not self.should_stop:
            try:
                if await asyncio.to_thread(self._cluster.topic, name):
                    return
                cause = "the gateway has not created it"
            except KafkaException as exception:
                cause = describe_error(exception)
            if not reported:
                log.warning("waiting_for_topic", topic=name, cause=cause)
            reported = True
            await self.sleep(_LOOK_EVERY_S)

    async def on_shutdown(self) -> None:
        await asyncio.to_thread(self.registry.close)

    def _start_registry(self) -> None:
        with self._starting:
            self.registry.start()

    def ready_registry(self) -> Registry:
        """This blocks, so it is called off the event loop."""
        self._start_registry()
        if isinstance(self.registry, EmbeddedRegistry):
            self.registry.wait_until_ready(_REPLAY_TIMEOUT_S)
        return self.registry


def _brokers_of(app: faust.App) -> str:
    return ",".join(
        f"{url.host_subcomponent or '127.0.0.1'}:{url.port or 9092}" for url in app.conf.broker_consumer
    )


@contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise ValueError(failure.message) from None
