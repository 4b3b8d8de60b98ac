"""Authenticated JSON requests to another registry."""

import base64
import json
import ssl
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, fields, replace
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, unquote, urlsplit

from pydantic import TypeAdapter

from gateway.registry.documents import MEDIA_TYPE, Document
from gateway.registry.interface import RegistryUnavailable

MAX_RESPONSE_BYTES = 64 * 2**20
VARIABLE_PREFIX = "GATEWAY_REGISTRY_"

T = TypeVar("T")


@dataclass(frozen=True, slots=True, kw_only=True)
class Credentials:
    """Each field has a variable: `token_file` is GATEWAY_REGISTRY_TOKEN_FILE."""

    username: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    token_file: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    key_password: str | None = field(default=None, repr=False)

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> "Credentials":
        names = [member.name for member in fields(cls)]
        return cls(**{name: environment.get(VARIABLE_PREFIX + name.upper()) or None for name in names})


class Rejection(RegistryUnavailable):
    """An error in Confluent's own shape. It is an outage unless the caller knows what its code means."""

    def __init__(self, summary: str, *, status: int, code: int, message: str, name: str = "") -> None:
        super().__init__(summary)
        self.status = status
        self.code = code
        self.message = message
        self.name = name


class _ErrorBody(Document):
    error_code: int
    message: str = ""
    # Apicurio's own API tells its errors apart by this.
    name: str = ""


def subject_path(prefix: str, subject: str) -> str:
    return f"/{prefix}/{quote(subject, safe='')}"


class Transport:
    """Follows no redirect, which could carry the credentials to another host."""

    def __init__(self, url: str, credentials: Credentials, *, timeout_s: float) -> None:
        # No message quotes the URL: it may hold a password.
        try:
            parts = urlsplit(url)
            port = parts.port
        except ValueError:
            raise ValueError("the registry's URL has an invalid host or port") from None
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("a registry's URL starts with http:// or https://, and names a host")
        if parts.query or parts.fragment or "@" in parts.path or any(map(str.isspace, url)):
            raise ValueError("a registry's URL has no space, query or fragment; percent-encode a password")
        if parts.username:
            password = unquote(parts.password or "") or credentials.password
            credentials = replace(credentials, username=unquote(parts.username), password=password)
        _check_credentials(credentials, tls=parts.scheme == "https")
        self._credentials = credentials
        self._tls = _tls_context(credentials) if parts.scheme == "https" else None
        self._host, self._port = parts.hostname, port or (443 if self._tls else 80)
        self._base_path = quote(parts.path.rstrip("/"), safe="/%")
        self._timeout_s = timeout_s
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{self._base_path}"

    def request(self, method: str, path: str, expected: type[T], body: Any = None) -> T:
        """With `str` expected, return the body as it is."""
        authorization = self._authorization()
        status, payload = self._exchange(method, path, body, authorization)
        summary = f"{self.url} answered {method} {path} with HTTP {status}"
        try:
            if status == 200:
                adapter = TypeAdapter(expected)
                return adapter.validate_python(payload) if expected is str else adapter.validate_json(payload)
            error = _ErrorBody.model_validate_json(payload)
        except ValueError:
            raise RegistryUnavailable(f"{summary} and a body that is not a schema registry's") from None
        message = error.message
        for secret in filter(None, (authorization.partition(" ")[2], self._credentials.password)):
            message = message.replace(secret, "***")
        summary += f" (error code {error.error_code})"
        if status == 401:
            summary += f"; check {VARIABLE_PREFIX}TOKEN, _TOKEN_FILE, or _USERNAME and _PASSWORD"
        raise Rejection(summary, status=status, code=error.error_code, message=message, name=error.name)

    def _exchange(self, method: str, path: str, body: Any, authorization: str) -> tuple[int, bytes]:
        headers = {"Accept": f"{MEDIA_TYPE}, application/json, */*;q=0.1", "Content-Type": MEDIA_TYPE}
        if authorization:
            headers["Authorization"] = authorization
        connection = (
            HTTPSConnection(self._host, self._port, timeout=self._timeout_s, context=self._tls)
            if self._tls
            else HTTPConnection(self._host, self._port, timeout=self._timeout_s)
        )
        try:
            with closing(connection):
                connection.request(method, self._base_path + path, body and json.dumps(body), headers)
                response = connection.getresponse()
                return response.status, response.read(MAX_RESPONSE_BYTES)
        except (OSError, HTTPException, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise RegistryUnavailable(f"cannot reach {self.url}: {cause}") from None

    def _authorization(self) -> str:
        credentials = self._credentials
        if credentials.username:
            pair = f"{credentials.username}:{credentials.password or ''}"
            return f"Basic {base64.b64encode(pair.encode()).decode()}"
        try:
            token = _bearer_token(credentials)
        except ValueError as error:
            raise RegistryUnavailable(str(error)) from None
        return f"Bearer {token}" if token else ""


def _bearer_token(credentials: Credentials) -> str:
    """The file is read for each request, so a token can be rotated under a running process."""
    token = credentials.token or ""
    if credentials.token_file:
        try:
            token = Path(credentials.token_file).read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise ValueError(f"cannot read {VARIABLE_PREFIX}TOKEN_FILE: {error.strerror}") from None
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise ValueError("the registry's token must be one line of ASCII")
    return token


def _check_credentials(credentials: Credentials, *, tls: bool) -> None:
    if sum(map(bool, (credentials.username, credentials.token, credentials.token_file))) > 1:
        raise ValueError(f"set only one of {VARIABLE_PREFIX}USERNAME, _TOKEN and _TOKEN_FILE")
    if credentials.password and not credentials.username:
        raise ValueError(f"{VARIABLE_PREFIX}PASSWORD needs {VARIABLE_PREFIX}USERNAME")
    if credentials.key_file and not credentials.cert_file:
        raise ValueError(f"{VARIABLE_PREFIX}KEY_FILE needs {VARIABLE_PREFIX}CERT_FILE")
    if (credentials.ca_file or credentials.cert_file) and not tls:
        raise ValueError(f"{VARIABLE_PREFIX}CA_FILE and _CERT_FILE need an https:// URL")
    _bearer_token(credentials)


def _tls_context(credentials: Credentials) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=credentials.ca_file)
        if credentials.cert_file:
            # With no password at all, OpenSSL would prompt for one.
            context.load_cert_chain(
                credentials.cert_file, credentials.key_file, credentials.key_password or ""
            )
    except OSError as error:
        raise ValueError(
            f"cannot load {VARIABLE_PREFIX}CA_FILE, _CERT_FILE or _KEY_FILE: {error.strerror}"
        ) from None
    return context
