"""Who may use the HTTP endpoints: credentials off loopback, and never another site's page."""

import base64
import hashlib
import hmac
from collections.abc import Iterable
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler
from multidict import CIMultiDict

MIN_TOKEN_CHARACTERS = 16
HEALTH_PATHS = ("/healthz", "/readyz")
METRICS_PATH = "/metrics"
_PAGES = ("/", "/dashboard", "/dashboard/")

_REPLY_HEADERS = CIMultiDict(
    {
        "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'",
        "Cross-Origin-Resource-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
)


def error_reply(status: int, message: str) -> web.Response:
    """In the shape of the registry's errors, which its clients know how to show."""
    return web.json_response({"error_code": status, "message": message}, status=status)


def is_loopback(host: str) -> bool:
    """No name but `localhost` counts: what another resolves to can change."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Access:
    """Making one raises ValueError unless it is safe to listen on `host` with these tokens."""

    def __init__(self, host: str, tokens: Iterable[str] = (), allowed_hosts: Iterable[str] = ()) -> None:
        tokens = list(tokens)
        if not tokens and not is_loopback(host):
            raise ValueError(f"{host} is not a loopback address, so the API needs credentials")
        if any(len(token) < MIN_TOKEN_CHARACTERS for token in tokens):
            raise ValueError(f"an HTTP token must have {MIN_TOKEN_CHARACTERS} characters or more")
        # Digests are compared, so that the time taken does not even tell a token's length.
        self._digests = [hashlib.sha256(token.encode(errors="surrogateescape")).digest() for token in tokens]
        self._names = {"localhost", *filter(None, map(_name_in, allowed_hosts))}
        # Parsing a name costs more than answering a look-up does.
        self._knows = lru_cache(64)(self._is_known_name)

    def guard(self, app: web.Application) -> None:
        """Cover every route of `app`, those added later too."""

        @web.middleware
        async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
            refusal = self._refusal(request)
            try:
                reply = await handler(request) if refusal is None else refusal
            except web.HTTPException as raised:
                raised.headers.extend(_REPLY_HEADERS)
                raise
            reply.headers.extend(_REPLY_HEADERS)
            return reply

        app.middlewares.insert(0, admit)

    def _refusal(self, request: web.Request) -> web.Response | None:
        if _is_from_another_site(request):
            return error_reply(403, "Requests from other sites' pages are refused.")
        known = self._knows(request.headers.get("Host", "localhost"))
        if (self._has_credentials(request) if self._digests else known) or request.path in HEALTH_PATHS:
            return None
        if self._digests and request.path != METRICS_PATH:
            reply = error_reply(401, "Send the HTTP token: as a bearer token, or as the basic password.")
            reply.headers["WWW-Authenticate"] = 'Basic realm="gateway", charset="UTF-8"'
            return reply
        # Prometheus comes by any name, so with tokens in use only a browser is held to the known ones.
        if self._digests and (known or not _is_from_a_browser(request)):
            return None
        return error_reply(403, "The Host header names another server. If it is this one, use --allow-host.")

    def _has_credentials(self, request: web.Request) -> bool:
        scheme, _, stated = request.headers.get("Authorization", "").partition(" ")
        offered = stated.strip().encode(errors="surrogateescape")
        if scheme.lower() == "basic":
            try:
                offered = base64.b64decode(offered, validate=True).partition(b":")[2]
            except ValueError:
                return False
        elif scheme.lower() != "bearer":
            return False
        digest = hashlib.sha256(offered).digest()
        return sum(hmac.compare_digest(digest, each) for each in self._digests) > 0

    def _is_known_name(self, host: str) -> bool:
        """A page can point its own name at this address, but it cannot have an IP address as that name."""
        name = _name_in(host)
        try:
            ip_address(name)
        except ValueError:
            return name in self._names
        return True


def _name_in(authority: str) -> str:
    try:
        return (urlsplit(f"//{authority.strip()}").hostname or "").removesuffix(".")
    except ValueError:
        return ""


def _is_from_another_site(request: web.Request) -> bool:
    headers = request.headers
    if site := headers.get("Sec-Fetch-Site"):
        # A link may open the dashboard. The page that has the link sees nothing of it.
        link = (
            request.method == "GET" and request.path in _PAGES and headers.get("Sec-Fetch-Dest") == "document"
        )
        return site not in ("same-origin", "none") and not link
    # Browsers send that header only to HTTPS and loopback, but this one with every write.
    origin = headers.get("Origin")
    return origin is not None and origin.partition("://")[2].lower() != headers.get("Host", "?").lower()


def _is_from_a_browser(request: web.Request) -> bool:
    return "Accept-Language" in request.headers or request.headers.get("User-Agent", "").startswith(
        "Mozilla/"
    )
