"""The client for other registries, against our own server behind a front that can fail."""

import asyncio
import base64
import ssl
import traceback
from types import SimpleNamespace
from uuid import UUID

import pytest
from aiohttp import web
from structlog.testing import capture_logs

from gateway.registry.connect import open_registry
from gateway.registry.embedded import EmbeddedRegistry
from gateway.registry.interface import RegistryRefusal, RegistryUnavailable
from gateway.registry.remote import RemoteRegistry
from gateway.registry.transport import Credentials
from tests.registry.support import optional, record, serving_registry
from tests.support.certificates import write_certificate

ORDER = record(qty="int")
NOTED = record(qty="int", note=optional("string"))


@pytest.fixture
def front(registry):
    """Set `failure` to a function from a request to a response, or to None to let it through."""
    control = SimpleNamespace(failure=lambda _request: None, delay_s=0, requests=[])

    @web.middleware
    async def intercept(request, handler):
        control.requests.append(request)
        await asyncio.sleep(control.delay_s)
        response = control.failure(request)
        return await handler(request) if response is None else response

    with serving_registry(registry, intercept) as control.url:
        yield control


@pytest.fixture
def connect(front, tmp_path):
    return lambda **settings: RemoteRegistry(front.url, cache_folder=tmp_path / "cache", **settings)


def publish(remote, subject, text):
    return remote.publish(subject, format="AVRO", text=text, compatibility="FULL", owner="orders")


def error(status, code, message=""):
    return web.json_response({"error_code": code, "message": message}, status=status)


def test_it_answers_as_the_embedded_registry_does(connect, registry, http, unique):
    remote, money, line = connect(), f"{unique}-money", f"{unique}-line"
    http("POST", f"/subjects/{money}/versions", {"schema": record("Money", units="long")})
    to_money = {"name": "Money", "subject": money, "version": 1}
    http(
        "POST",
        f"/subjects/{line}/versions",
        {"schema": record("Line", price="Money"), "references": [to_money]},
    )
    links = [{"name": "Line", "subject": line, "version": 1}, to_money]
    http("POST", f"/subjects/{unique}/versions", {"schema": record(a="Line", b="Money"), "references": links})
    stored = http("GET", f"/subjects/{unique}/versions/1")[1]

    for identifier in (stored["id"], UUID(stored["guid"]), 999_999, -1, UUID(int=1)):
        assert remote.schema(identifier) == registry.schema(identifier)
    assert list(remote.schema(stored["id"]).references) == ["Money", "Line"]
    assert remote.revisions(unique) == [registry.schema(stored["id"])]
    assert remote.revisions("nobody") == []


def test_publishing_sets_the_level_and_leaves_rules_behind(connect, http, unique):
    rules = {"domainRules": [{"name": "r", "type": "CEL", "expr": "true"}]}
    http("POST", f"/subjects/{unique}/versions", {"schema": ORDER, "ruleSet": rules})
    remote = connect()

    schema_id = publish(remote, unique, ORDER)

    assert "ruleSet" not in http("GET", f"/schemas/ids/{schema_id}")[1]
    assert publish(remote, unique, ORDER) == schema_id
    with pytest.raises(RegistryRefusal, match="long cannot be read as int"):
        publish(remote, unique, record(qty="long"))


def test_rules_that_the_registry_forces_on_an_output_are_refused(connect, http, unique):
    rules = {"domainRules": [{"name": "r", "type": "CEL", "expr": "message.email.isEmail()"}]}
    http("PUT", f"/config/{unique}", {"overrideRuleSet": rules})

    for _ in range(2):
        with pytest.raises(RegistryRefusal, match="adds rules"):
            publish(connect(), unique, ORDER)


def test_a_guid_is_published_for_a_header(connect, registry, unique):
    settings = {
        "format": "AVRO",
        "text": ORDER,
        "compatibility": "FULL",
        "owner": "o",
        "kind": "Confluent GUID",
    }

    guid = connect().publish(unique, **settings)

    assert isinstance(guid, UUID)
    assert registry.publish(unique, **settings) == guid


def test_a_schema_that_others_registered_needs_no_right_to_write(connect, front, http, unique):
    schema_id = http("POST", f"/subjects/{unique}/versions", {"schema": ORDER})[1]["id"]
    front.failure = lambda request: error(403, 40301) if request.method == "PUT" else None

    assert publish(connect(), unique, ORDER) == schema_id


@pytest.mark.parametrize(
    "failure",
    [
        *(pytest.param(lambda _, s=s: error(s, s * 100 + 1), id=str(s)) for s in (401, 403, 429, 500, 503)),
        pytest.param(lambda _: error(404, 404), id="unknown-route"),
        pytest.param(lambda _: error(500, 40403), id="not-found-code-in-a-500"),
        pytest.param(lambda _: web.Response(status=404, text="<h1>Not Found</h1>"), id="proxy-404"),
        pytest.param(lambda _: web.Response(text="<h1>Sign in</h1>"), id="login-page"),
        pytest.param(lambda _: web.json_response({}), id="empty-answer"),
        pytest.param(lambda _: web.Response(status=302, headers={"Location": "/moved"}), id="redirect"),
    ],
)
def test_an_outage_is_never_taken_for_an_answer(connect, front, http, unique, failure):
    schema_id = http("POST", f"/subjects/{unique}/versions", {"schema": ORDER})[1]["id"]
    remote, healthy, front.failure = connect(), front.failure, failure

    for action in (
        lambda: remote.schema(schema_id),
        lambda: remote.revisions(unique),
        lambda: publish(remote, unique, NOTED),
    ):
        with pytest.raises(RegistryUnavailable):
            action()

    assert len(front.requests) == 3
    front.failure = healthy
    assert remote.schema(schema_id).text == ORDER


def test_a_restart_gets_through_an_outage_from_the_disk(connect, front, unique):
    before = connect()
    schema_id = publish(before, unique, ORDER)
    history = before.revisions(unique)
    front.delay_s, front.requests = 1, []

    after = connect(timeout_s=0.2)

    assert (publish(after, unique, ORDER), after.revisions(unique)) == (schema_id, history)
    assert after.schema(schema_id) == history[0]
    assert len(front.requests) == 1
    with pytest.raises(RegistryUnavailable, match="Timeout"):
        publish(after, unique, NOTED)


def test_the_disk_never_overrules_the_registry(connect, front, tmp_path, unique):
    schema_id = publish(connect(), unique, ORDER)
    assert connect().schema(schema_id)

    front.failure = lambda _: error(404, 40403)
    assert connect().schema(schema_id) is None

    front.failure = lambda _: error(503, 50301)
    for path in tmp_path.rglob("*.json"):
        path.write_text("{")
    for action in (lambda: connect().schema(schema_id), lambda: publish(connect(), unique, ORDER)):
        with pytest.raises(RegistryUnavailable):
            action()


def test_a_cache_that_cannot_be_written_is_only_a_warning(connect, tmp_path, unique):
    (tmp_path / "cache").write_text("a file where the folder should be")

    assert connect().schema(publish(connect(), unique, ORDER)).text == ORDER


@pytest.mark.parametrize(
    ("userinfo", "variables", "header"),
    [
        ("", {"USERNAME": "me", "PASSWORD": "CANARY"}, f"Basic {base64.b64encode(b'me:CANARY').decode()}"),
        ("me:CANARY%40@", {}, f"Basic {base64.b64encode(b'me:CANARY@').decode()}"),
        ("", {"TOKEN": "CANARY"}, "Bearer CANARY"),
    ],
)
def test_credentials_are_sent_and_never_shown(
    front, cluster, monkeypatch, tmp_path, unique, userinfo, variables, header
):
    monkeypatch.setenv("GATEWAY_CACHE", str(tmp_path))
    for name, value in variables.items():
        monkeypatch.setenv(f"GATEWAY_REGISTRY_{name}", value)
    remote = open_registry(front.url.replace("//", f"//{userinfo}"), cluster)
    publish(remote, unique, ORDER)
    shown = []

    for status in (401, 422):
        front.failure = lambda request, s=status: error(s, s, request.headers["Authorization"])
        with capture_logs() as logs, pytest.raises((RegistryUnavailable, RegistryRefusal)) as raised:
            publish(remote, unique, ORDER)
            publish(remote, unique, NOTED)
        shown += [*map(str, logs), *traceback.format_exception(raised.value)]

    assert {request.headers["Authorization"] for request in front.requests} == {header}
    shown += [path.read_text() for path in tmp_path.rglob("*.json")]
    assert [text for text in shown if "CANARY" in text or header.split()[1] in text] == []


def test_a_token_file_is_read_again_for_each_request(connect, front, tmp_path):
    token_file = tmp_path / "token"
    token_file.write_text("first\n")
    remote = connect(credentials=Credentials(token_file=str(token_file)))

    remote.schema(1)
    token_file.write_text("second\r\n", encoding="utf-8-sig")
    remote.schema(1)

    assert [request.headers["Authorization"] for request in front.requests] == [
        "Bearer first",
        "Bearer second",
    ]


def test_mutual_tls_checks_both_sides(registry, tmp_path):
    server, client = write_certificate(tmp_path, "server"), write_certificate(tmp_path, "client")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client)
    context.load_cert_chain(server)
    context.verify_mode = ssl.CERT_REQUIRED

    with serving_registry(registry, ssl_context=context) as url:

        def revisions(**files):
            return RemoteRegistry(url, credentials=Credentials(**files), cache_folder=tmp_path).revisions(
                "nobody"
            )

        for incomplete in ({"ca_file": server}, {"cert_file": client}):
            with pytest.raises(RegistryUnavailable):
                revisions(**incomplete)
        assert revisions(ca_file=server, cert_file=client) == []


@pytest.mark.parametrize(
    ("location", "variables", "message"),
    [
        ("embeded", {}, "must be `embedded`, or a URL"),
        ("http://", {}, "names a host"),
        ("http://me:CANARY/x@127.0.0.1", {}, "invalid host or port"),
        ("http://127.0.0.1/?key=CANARY", {}, "no space, query or fragment"),
        ("http://127.0.0.1", {"TOKEN": "CANARY\nX: y"}, "one line of ASCII"),
        ("http://127.0.0.1", {"TOKEN": "CANARY", "USERNAME": "me"}, "only one of"),
        ("http://127.0.0.1", {"PASSWORD": "CANARY"}, "needs GATEWAY_REGISTRY_USERNAME"),
        ("http://127.0.0.1", {"TOKEN_FILE": "missing"}, "cannot read"),
        ("http://127.0.0.1", {"CERT_FILE": "client.pem"}, "need an https:// URL"),
        ("https://127.0.0.1", {"CERT_FILE": "missing"}, "cannot load"),
    ],
)
def test_a_bad_location_is_refused_without_quoting_it(cluster, monkeypatch, location, variables, message):
    assert isinstance(open_registry("embedded", cluster), EmbeddedRegistry)
    for name, value in variables.items():
        monkeypatch.setenv(f"GATEWAY_REGISTRY_{name}", value)

    with pytest.raises(ValueError, match=message) as raised:
        open_registry(location, cluster)

    assert "CANARY" not in "".join(traceback.format_exception(raised.value))
