import asyncio
import json
import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

from aiohttp import web

from gateway.registry.api import add_routes
from gateway.registry.embedded import EmbeddedRegistry


def record(name="Order", /, **fields):
    """A record schema's text. A field is its type, or a dict of attributes under `field=`."""
    entries = [
        {"name": key, **(value["field"] if isinstance(value, dict) and "field" in value else {"type": value})}
        for key, value in fields.items()
    ]
    return json.dumps({"type": "record", "name": name, "fields": entries}, separators=(",", ":"))


def optional(type_):
    return {"field": {"type": ["null", type_], "default": None}}


def call(url, method, path, body=None, headers=None):
    """Return the status and the JSON of one request."""
    if headers is None:
        headers = {"Content-Type": "application/json"}
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=30)) as connection:
        payload = body if isinstance(body, bytes | None) else json.dumps(body)
        connection.request(method, path, payload, headers)
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def eventually(condition, timeout_s=30):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


@contextmanager
def replica(cluster, topic, *, wait=True):
    with closing(EmbeddedRegistry(cluster, topic)) as registry:
        registry.start()
        if wait:
            registry.wait_until_ready(30)
        yield registry


@contextmanager
def serving(app, ssl_context=None):
    loop, runner = asyncio.new_event_loop(), web.AppRunner(app, shutdown_timeout=0.1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0, ssl_context=ssl_context).start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield f"{'https' if ssl_context else 'http'}://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def serving_registry(registry, *middlewares, ssl_context=None):
    app = web.Application(middlewares=middlewares)
    add_routes(app, registry)
    return serving(app, ssl_context)
