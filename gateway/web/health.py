"""Health and readiness."""

from collections.abc import Callable

from aiohttp import web


def add_health_routes(app: web.Application, why_unready: Callable[[], str | None]) -> None:
    async def health(_request: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def readiness(_request: web.Request) -> web.Response:
        problem = why_unready()
        return web.json_response(
            {"ready": problem is None, "problem": problem}, status=503 if problem else 200
        )

    async def root(_request: web.Request) -> web.Response:
        # Registry clients ask for this to test their connection.
        return web.json_response({})

    app.add_routes([web.get("/", root), web.get("/healthz", health), web.get("/readyz", readiness)])
