"""The least that aiohttp can do for a look-up by ID: one route, and a ready answer of the same size."""

import sys

from aiohttp import web

if __name__ == "__main__":
    host, port, text = sys.argv[1:]
    body = text.encode()

    async def answer(_request: web.Request) -> web.Response:
        return web.Response(body=body, content_type="application/json")

    app = web.Application()
    app.router.add_get("/schemas/ids/{id}", answer)
    web.run_app(app, host=host, port=int(port), access_log=None)
