"""The routes of `gateway run`, beside health and the registry."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from gateway.cluster import Cluster
from gateway.contract.model import Contract
from gateway.registry.interface import Registry, RegistryUnavailable
from gateway.web.access import METRICS_PATH, error_reply
from gateway.web.bodies import BadBody, read_body, stated_type
from gateway.web.consumers import ConsumerCache
from gateway.web.dashboard import add_dashboard
from gateway.web.description import describe_contract
from gateway.web.metrics import exposition
from gateway.web.model import GatewayStatus
from gateway.web.openapi import openapi_document
from gateway.web.validation import BadRequest, Candidate, Validator, read_candidate

# Others wait with their bodies unread, which bounds memory.
_MAX_BODIES = 32
_JSON, _BYTES = "application/json", "application/octet-stream"


class Api:
    def __init__(
        self,
        *,
        status: Callable[[], GatewayStatus],
        contracts: Callable[[], Mapping[str, Contract]],
        cluster: Cluster,
        registry: Registry,
    ) -> None:
        self._status = status
        self._contracts = contracts
        self._registry = registry
        # A pipeline serves one thread. Wire bytes can wait for the registry, so they have their own.
        self._pools = {name: ThreadPoolExecutor(1, f"http-{name}") for name in ("json", "wire", "kafka")}
        self._consumers = ConsumerCache(cluster, self._pools["kafka"])
        self._validators: dict[str, Validator] = {}
        self._bodies = asyncio.Semaphore(_MAX_BODIES)
        self._openapi = cache(openapi_document)

    def add_routes(self, app: web.Application) -> None:
        app.add_routes(
            [
                web.get("/status", self._get_status),
                web.get(METRICS_PATH, self._get_metrics),
                web.get("/openapi.json", self._get_openapi),
                web.get("/contracts/{name}", self._with_contract(self._describe)),
                web.get("/contracts/{name}/consumers", self._with_contract(self._get_consumers)),
                web.post("/contracts/{name}/validate", self._with_contract(self._validate)),
            ]
        )
        add_dashboard(app)
        app.on_cleanup.append(self._stop_pools)

    async def _stop_pools(self, _app: web.Application) -> None:
        # Waited for here, where the time to stop has a limit, and not at the interpreter's exit.
        for pool in self._pools.values():
            await asyncio.to_thread(pool.shutdown, cancel_futures=True)

    def _with_contract(self, handle: Callable[[web.Request, Contract], Awaitable[web.Response]]) -> Handler:
        async def find(request: web.Request) -> web.Response:
            if contract := self._contracts().get(request.match_info["name"]):
                return await handle(request, contract)
            return error_reply(404, "There is no such contract. /status lists them.")

        return find

    async def _get_status(self, _request: web.Request) -> web.Response:
        return _reply(self._status())

    async def _get_metrics(self, _request: web.Request) -> web.Response:
        body = await asyncio.to_thread(exposition, self._status())
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def _get_openapi(self, _request: web.Request) -> web.Response:
        return web.json_response(self._openapi())

    async def _describe(self, _request: web.Request, contract: Contract) -> web.Response:
        return _reply(await asyncio.to_thread(describe_contract, contract))

    async def _get_consumers(self, _request: web.Request, contract: Contract) -> web.Response:
        return _reply(await self._consumers.of(contract))

    async def _validate(self, request: web.Request, contract: Contract) -> web.Response:
        kind = stated_type(request)
        if kind not in (_JSON, _BYTES):
            return error_reply(415, f"Send the header Content-Type: {_JSON}, or {_BYTES} for wire bytes.")
        try:
            async with self._bodies:
                body = await read_body(request)
                return _reply(await self._judge(contract, body, kind, request.query.get("version")))
        except BadBody as refusal:
            return error_reply(refusal.status, str(refusal))
        except BadRequest as refusal:
            return error_reply(400, str(refusal))
        except RegistryUnavailable as outage:
            return error_reply(503, f"The registry is unavailable: {outage}")

    async def _judge(self, contract: Contract, body: bytes, kind: str, version: str | None) -> BaseModel:
        run, validator = asyncio.get_running_loop().run_in_executor, self._validator(contract)
        record = Candidate(value=body) if kind == _BYTES else read_candidate(body)
        if version is not None and record.version is None:
            record = replace(record, version=next((n for n in contract.versions if str(n) == version), 0))
        pool = self._pools["wire" if isinstance(record.value, bytes) else "json"]
        return await run(pool, validator.judge, record)

    def _validator(self, contract: Contract) -> Validator:
        """A reload gives a new contract object. A request in hand finishes with the old one."""
        validator = self._validators.get(contract.name)
        if validator is None or validator.contract is not contract:
            current = self._contracts()
            self._validators = {name: each for name, each in self._validators.items() if name in current}
            validator = self._validators[contract.name] = Validator(contract, self._registry)
        return validator


def _reply(model: BaseModel) -> web.Response:
    return web.Response(text=model.model_dump_json(), content_type=_JSON)
