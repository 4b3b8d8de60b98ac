"""Confluent's Schema Registry REST API, over the embedded registry."""

import asyncio
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

from aiohttp import web
from aiohttp.typedefs import Handler
from multidict import MultiDict

from gateway.registry import administration, queries, registration
from gateway.registry.documents import MEDIA_TYPE, ConfigRequest, ModeRequest, SchemaRequest, read_document
from gateway.registry.embedded import EmbeddedRegistry
from gateway.registry.errors import ErrorCode, RegistryError
from gateway.registry.interface import RegistryUnavailable
from gateway.registry.queries import Parameters
from gateway.registry.state import State, Version
from gateway.schema.formats import FORMATS
from gateway.web.bodies import BadBody, read_body, stated_type

# A browser sends none of these to another origin without a preflight, and no route answers one.
_REQUEST_TYPES = (
    MEDIA_TYPE,
    "application/vnd.schemaregistry+json",
    "application/json",
    "application/octet-stream",
)

_MAX_KEPT_BYTES = 32 * 2**20

_SUBJECT = "{subject:[^/]+}"
_VERSION = f"/subjects/{_SUBJECT}/versions/{{version}}"

Query: TypeAlias = Callable[[State, Parameters], Any]


@dataclass(frozen=True, slots=True)
class _Call:
    registry: EmbeddedRegistry
    parameters: Parameters
    body: bytes
    accepts_unknown_properties: bool


class _Answers:
    """Encoded answers by URL. Each holds only while the log's head is the one that it was made at."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[str, bytes]] = {}
        self._bytes = 0

    def get(self, head: str | None, url: str) -> bytes | None:
        kept = self._kept.get(url)
        return kept[1] if kept and kept[0] == head else None

    def keep(self, head: str | None, url: str, body: bytes) -> None:
        if head is None:
            return
        self._bytes += len(url) + len(body)
        if self._bytes > _MAX_KEPT_BYTES:
            self._kept, self._bytes = {}, len(url) + len(body)
        self._kept[url] = head, body


def _as_sent(call: _Call, request: SchemaRequest, version: Version) -> Any:
    """A client that sends descriptors caches this answer for its deserializer, which cannot read text."""
    query = MultiDict(call.parameters.query)
    if request.is_descriptor:
        query.setdefault("format", "serialized")
    return queries.describe_version(call.registry.state, version, Parameters(call.parameters.path, query))


def _register(call: _Call) -> Any:
    request, parameters = read_document(SchemaRequest, call.body), call.parameters
    version = call.registry.register(parameters.subject, request, normalize=parameters.flag("normalize"))
    if call.accepts_unknown_properties:
        return _as_sent(call, request, version)
    return {"id": version.id}


def _look_up(call: _Call) -> Any:
    request, parameters = read_document(SchemaRequest, call.body), call.parameters
    version = call.registry.read(
        lambda state: registration.look_up(state, parameters.subject, request, deleted=parameters.deleted)
    )
    return _as_sent(call, request, version)


def _check(call: _Call) -> Any:
    request, parameters = read_document(SchemaRequest, call.body), call.parameters
    number = parameters.version if "version" in parameters.path else None
    messages = call.registry.read(
        lambda state: registration.check(state, parameters.subject, request, number=number)
    )
    return {"is_compatible": not messages, **({"messages": messages} if parameters.flag("verbose") else {})}


def _delete_subject(call: _Call) -> Any:
    subject, permanent = call.parameters.subject, call.parameters.flag("permanent")
    return call.registry.write(
        lambda state: administration.delete_subject(state, subject, permanent=permanent)
    )


def _delete_version(call: _Call) -> Any:
    subject, number, permanent = (
        call.parameters.subject,
        call.parameters.version,
        call.parameters.flag("permanent"),
    )
    return call.registry.write(
        lambda state: administration.delete_version(state, subject, number, permanent=permanent)
    )


def _set_config(call: _Call) -> Any:
    update = read_document(ConfigRequest, call.body)
    call.registry.write(lambda state: administration.set_config(state, call.parameters.subject, update))
    return update.as_json()


def _delete_config(call: _Call) -> Any:
    previous = call.registry.write(lambda state: administration.delete_config(state, call.parameters.subject))
    return queries.describe_config(previous)


def _set_mode(call: _Call) -> Any:
    mode = read_document(ModeRequest, call.body).mode
    subject, force = call.parameters.subject, call.parameters.flag("force")
    return {
        "mode": call.registry.write(lambda state: administration.set_mode(state, subject, mode, force=force))
    }


def _delete_mode(call: _Call) -> Any:
    subject = call.parameters.subject
    return {"mode": call.registry.write(lambda state: administration.delete_mode(state, subject))}


# Look-ups of one thing, cheap enough for the event loop.
_LOOK_UPS: dict[str, Query] = {
    "/schemas/ids/{id}": queries.schema,
    "/schemas/ids/{id}/schema": queries.schema_text,
    "/schemas/guids/{guid}": queries.schema,
    "/schemas/guids/{guid}/ids": queries.schema_ids,
    "/schemas/types": lambda _state, _parameters: list(FORMATS),
    _VERSION: queries.version,
    f"{_VERSION}/schema": queries.version_text,
    "/config": queries.config,
    f"/config/{_SUBJECT}": queries.config,
    "/mode": queries.mode,
    f"/mode/{_SUBJECT}": queries.mode,
    "/contexts": lambda _state, parameters: parameters.page(["."]),
    # Serializers ask which subject a topic is associated with. With none, they use the topic's name.
    "/associations/{rest:.+}": lambda _state, _parameters: [],
}
_LISTINGS: dict[str, Query] = {
    "/schemas": queries.schemas,
    "/schemas/ids/{id}/subjects": queries.schema_subjects,
    "/schemas/ids/{id}/versions": queries.schema_versions,
    "/subjects": queries.subjects,
    f"/subjects/{_SUBJECT}/versions": queries.versions,
    f"/subjects/{_SUBJECT}/metadata": queries.latest_with_metadata,
    f"{_VERSION}/referencedby": queries.referenced_by,
}
_CHECKS: dict[str, Callable[[_Call], Any]] = {
    f"/subjects/{_SUBJECT}": _look_up,
    f"/compatibility/subjects/{_SUBJECT}/versions": _check,
    f"/compatibility{_VERSION}": _check,
}
_WRITES: dict[tuple[str, str], Callable[[_Call], Any]] = {
    ("POST", f"/subjects/{_SUBJECT}/versions"): _register,
    ("DELETE", f"/subjects/{_SUBJECT}"): _delete_subject,
    ("DELETE", _VERSION): _delete_version,
    ("PUT", "/config"): _set_config,
    ("PUT", f"/config/{_SUBJECT}"): _set_config,
    ("DELETE", "/config"): _delete_config,
    ("DELETE", f"/config/{_SUBJECT}"): _delete_config,
    ("PUT", "/mode"): _set_mode,
    ("PUT", f"/mode/{_SUBJECT}"): _set_mode,
    ("DELETE", "/mode"): _delete_mode,
    ("DELETE", f"/mode/{_SUBJECT}"): _delete_mode,
}


def add_routes(app: web.Application, registry: EmbeddedRegistry) -> None:
    """Add the API at the root of `app`. The path `/` itself is left to the caller."""
    # Separate pools, so that writes waiting for Kafka delay neither reads nor the rest of the process.
    readers = ThreadPoolExecutor(16, thread_name_prefix="registry-read")
    writers = ThreadPoolExecutor(16, thread_name_prefix="registry-write")

    async def stop_pools(_app: web.Application) -> None:
        for pool in (readers, writers):
            pool.shutdown(wait=False, cancel_futures=True)

    app.on_cleanup.append(stop_pools)
    answers = _Answers()
    for path, query in {**_LOOK_UPS, **_LISTINGS}.items():
        app.router.add_get(path, _query_handler(registry, query, readers, answers, cheap=path in _LOOK_UPS))
    for path, action in _CHECKS.items():
        app.router.add_post(path, _call_handler(registry, action, readers))
    for (method, path), action in _WRITES.items():
        app.router.add_route(method, path, _call_handler(registry, action, writers))


def _query_handler(
    registry: EmbeddedRegistry, query: Query, pool: ThreadPoolExecutor, answers: _Answers, *, cheap: bool
) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        head = registry.state.head if cheap and registry.ready else None
        if body := answers.get(head, request.raw_path):
            return _response(body)
        parameters = Parameters(request.match_info, request.query)
        if cheap and parameters.query.get("format") not in ("resolved", "serialized"):
            with suppress(RegistryError, RegistryUnavailable):
                body = _encode(query(registry.state, parameters))
                answers.keep(head, request.raw_path, body)
                return _response(body)
        return await _answer(pool, lambda: registry.read(lambda state: query(state, parameters)))

    return handle


def _call_handler(
    registry: EmbeddedRegistry, action: Callable[[_Call], Any], pool: ThreadPoolExecutor
) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        try:
            body = b"" if request.method == "DELETE" else await _read_body(request)
        except RegistryError as error:
            return _error_response(error.code, str(error))
        lenient = request.headers.get("Confluent-Accept-Unknown-Properties", "").lower() == "true"
        call = _Call(registry, Parameters(request.match_info, request.query), body, lenient)
        return await _answer(pool, lambda: action(call))

    return handle


async def _read_body(request: web.Request) -> bytes:
    if stated_type(request) not in _REQUEST_TYPES:
        raise RegistryError(ErrorCode.UNSUPPORTED_MEDIA_TYPE, f"Send the header Content-Type: {MEDIA_TYPE}")
    try:
        return await read_body(request)
    except BadBody as refusal:
        code = ErrorCode.SCHEMA_TOO_LARGE if refusal.status == 413 else ErrorCode.BAD_REQUEST
        raise RegistryError(code, str(refusal)) from None


async def _answer(pool: ThreadPoolExecutor, work: Callable[[], Any]) -> web.Response:
    try:
        return _response(await asyncio.get_running_loop().run_in_executor(pool, lambda: _encode(work())))
    except RegistryError as error:
        return _error_response(error.code, str(error))
    except (RegistryUnavailable, OSError) as outage:  # The second is the Protobuf compiler's.
        return _error_response(ErrorCode.UNAVAILABLE, f"The registry is unavailable: {outage}")


def _encode(answer: Any) -> bytes:
    return answer if isinstance(answer, bytes) else json.dumps(answer).encode()


def _response(body: bytes, status: int = 200) -> web.Response:
    return web.Response(body=body, status=status, content_type=MEDIA_TYPE)


def _error_response(code: ErrorCode, message: str) -> web.Response:
    return _response(_encode({"error_code": code.value, "message": message}), code.http_status)
