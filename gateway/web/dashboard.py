"""Serves the dashboard's files. Its addresses are relative, so it works behind a proxy's prefix too."""

from importlib.resources import files

from aiohttp import web
from aiohttp.typedefs import Handler

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def add_dashboard(app: web.Application) -> None:
    async def to_page(_request: web.Request) -> web.Response:
        return web.Response(status=302, headers={"Location": "dashboard/"})

    @web.middleware
    async def lead_browsers(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Not text/html: Java's registry client asks for that too when it tests its connection.
        is_visit = request.path == "/" and "application/xhtml+xml" in request.headers.get("Accept", "")
        return await (to_page if is_visit else handler)(request)

    app.middlewares.append(lead_browsers)
    app.router.add_get("/dashboard", to_page)
    for file in files(__package__).joinpath("static").iterdir():
        if content_type := _TYPES.get(file.name.rpartition(".")[2]):
            path = f"/dashboard/{file.name}".removesuffix("index.html")
            app.router.add_get(path, _constant(file.read_bytes(), content_type))


def _constant(body: bytes, content_type: str) -> Handler:
    async def handle(_request: web.Request) -> web.Response:
        return web.Response(body=body, content_type=content_type, charset="utf-8")

    return handle
