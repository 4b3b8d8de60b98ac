"""The embedded registry as a service of its own."""

from aiohttp import web

from gateway.registry.api import add_routes
from gateway.registry.embedded import EmbeddedRegistry


def build_app(registry: EmbeddedRegistry) -> web.Application:
    async def root(_request: web.Request) -> web.Response:
        return web.json_response({})

    async def health(_request: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def readiness(_request: web.Request) -> web.Response:
        body = {"ready": registry.ready, "problem": registry.problem}
        return web.json_response(body, status=200 if registry.ready else 503)

    app = web.Application()
    app.add_routes([web.get("/", root), web.get("/healthz", health), web.get("/readyz", readiness)])
    add_routes(app, registry)
    return app
