"""An Access is told which address it guards. The servers here only ever listen on loopback."""

import base64

import pytest
from click.testing import CliRunner

from gateway.cli import main
from gateway.cli.serving import http_access
from gateway.web.access import Access
from tests.support.rig import ORDERS
from tests.web.support import TOKEN, Site, orders

BEARER = {"Authorization": f"Bearer {TOKEN}"}
BROWSER = {"User-Agent": "Mozilla/5.0", "Accept-Language": "en"}
CLOSED = [
    "/",
    "/status",
    "/openapi.json",
    "/dashboard/",
    "/dashboard/main.js",
    "/contracts/orders",
    "/unknown",
]


def basic(text):
    return {"Authorization": f"Basic {base64.b64encode(text.encode()).decode()}"}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "gateway.example", "localhost.example", "0"])
def test_any_other_address_needs_a_token(host):
    with pytest.raises(ValueError, match="needs credentials"):
        Access(host)


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2", "::1", "localhost"])
async def test_loopback_needs_none(connect, host):
    client = await connect(Site(orders(), Access(host)))

    assert (await client.get("/status")).status == 200


@pytest.mark.parametrize("command", [["run", str(ORDERS), "--registry", "embedded"], ["registry", "serve"]])
@pytest.mark.parametrize(
    ("token", "cause"), [(None, "needs credentials"), ("CANARY", "16 characters"), (" \n", "blank")]
)
def test_a_command_refuses_before_it_connects_or_listens(monkeypatch, command, token, cause):
    monkeypatch.setattr("gateway.cli.connecting.open_cluster", lambda _: pytest.fail("it went on"))
    arguments = [*command, "--bootstrap", "127.0.0.1:1", "--listen", "0.0.0.0:8081"]
    monkeypatch.setattr("gateway.logs.configure_logging", lambda *_, **__: None)

    result = CliRunner().invoke(main, arguments, env={"GATEWAY_HTTP_TOKEN": token})

    assert result.exit_code == 2
    assert cause in result.output
    assert "GATEWAY_HTTP_TOKEN" in result.output
    assert "CANARY" not in result.output


@pytest.mark.parametrize("host", ["0.0.0.0", "127.0.0.1"])
async def test_with_a_token_only_health_and_metrics_are_open(connect, host):
    client = await connect(Site(orders(), Access(host, [TOKEN])))

    for path in ("/healthz", "/readyz", "/metrics"):
        assert (await client.get(path, headers={"Host": "gateway.monitoring.svc"})).status == 200
    for path in CLOSED:
        assert (await client.get(path)).status == 401, path
        assert (await client.get(path, headers=BEARER)).status == (404 if path == "/unknown" else 200)
    reply = await client.post("/contracts/orders/validate", json={"value": None})
    assert (reply.status, reply.headers["WWW-Authenticate"].split()[0]) == (401, "Basic")


async def test_credentials(connect):
    client = await connect(Site(orders(), Access("0.0.0.0", [TOKEN, "the-next:token-é-0123456789"])))
    accepted = [
        {"Authorization": f"bearer {TOKEN}"},
        basic(f"anyone:{TOKEN}"),
        basic(":the-next:token-é-0123456789"),
        BEARER | {"Host": "any.name"},
    ]
    stated = [
        "",
        "Bearer",
        f"Bearer {TOKEN[:-1]}",
        f"Bearer {TOKEN}x",
        "Bearer é",
        "Basic é",
        "Basic !",
        TOKEN,
    ]
    refused = [*({"Authorization": each} for each in stated), basic(TOKEN), basic(f"{TOKEN}:"), basic(":")]

    assert {(await client.get("/status", headers=each)).status for each in accepted} == {200}
    assert {(await client.get("/status", headers=each)).status for each in refused} == {401}
    assert (await client.get("/metrics", headers=BROWSER | {"Host": "rebound.example"})).status == 403


async def test_a_token_file_as_an_editor_saves_it(connect, tmp_path, monkeypatch):
    (tmp_path / "tokens").write_bytes(f"\ufeff{TOKEN}\r\n\r\n{TOKEN[::-1]}\r\n".encode())
    monkeypatch.setenv("GATEWAY_HTTP_TOKEN_FILE", str(tmp_path / "tokens"))
    client = await connect(Site(orders(), http_access("0.0.0.0", ())))

    for token, status in [(TOKEN, 200), (TOKEN[::-1], 200), ("", 401)]:
        assert (await client.get("/status", headers=basic(f"x:{token}"))).status == status


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/status", {"Host": "localhost:8081"}, 200),
        ("/status", {"Host": "[::1]:8081"}, 200),
        ("/status", {"Host": "Proxy.Example.:443"}, 200),
        ("/status", {"Host": "rebound.example:8081"}, 403),
        ("/metrics", {"Host": "rebound.example:8081"}, 403),
        ("/status", {"Host": "127.0.0.1.rebound.example"}, 403),
        ("/status", {"Host": "["}, 403),
        ("/status", {"Sec-Fetch-Site": "same-origin"}, 200),
        ("/status", {"Sec-Fetch-Site": "none"}, 200),
        ("/status", {"Sec-Fetch-Site": "cross-site"}, 403),
        ("/status", {"Sec-Fetch-Site": "same-site"}, 403),
        ("/status", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
        ("/dashboard/", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ("/dashboard/", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}, 403),
        ("/status", {"Host": "localhost:8081", "Origin": "http://localhost:8081"}, 200),
        ("/status", {"Host": "localhost:8081", "Origin": "http://localhost:3000"}, 403),
        ("/status", {"Origin": "null"}, 403),
        pytest.param("/status", {"Sec-Fetch-Mode": "cors", "Accept-Language": "*"}, 200, id="node-fetch"),
    ],
)
async def test_other_sites_are_kept_out(connect, path, headers, status):
    client = await connect(Site(orders(), Access("127.0.0.1", allowed_hosts=["proxy.example:8443"])))

    reply = await client.get(path, headers=headers)

    assert reply.status == status
    assert "frame-ancestors 'none'" in reply.headers["Content-Security-Policy"]
    assert "Access-Control-Allow-Origin" not in reply.headers


async def test_a_browsers_saved_password_does_not_serve_another_site(connect):
    client = await connect(Site(orders(), Access("0.0.0.0", [TOKEN])))
    headers = basic(f"me:{TOKEN}") | {"Origin": "http://other.example"}

    assert (
        await client.post("/contracts/orders/validate", json={"value": None}, headers=headers)
    ).status == 403


async def test_the_root_answers_registry_clients_and_leads_browsers_on(connect):
    client = await connect(Site(orders()))
    java = "text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2"

    assert await (await client.get("/", headers={"Accept": java})).json() == {}
    visit = await client.get("/", headers={"Accept": "text/html,application/xhtml+xml"})
    assert (visit.url.path, visit.content_type) == ("/dashboard/", "text/html")
