"""The embedded registry as a service of its own."""

from aiohttp import web

from gateway.registry.api import add_routes
from gateway.registry.embedded import EmbeddedRegistry
from gateway.web.access import Access
from gateway.web.health import add_health_routes


def why_unready(registry: EmbeddedRegistry) -> str | None:
    return None if registry.ready else registry.problem or "the registry is reading its log"


def build_app(registry: EmbeddedRegistry, access: Access) -> web.Application:
    app = web.Application()
    access.guard(app)
    add_health_routes(app, lambda: why_unready(registry))
    add_routes(app, registry)
    return app
