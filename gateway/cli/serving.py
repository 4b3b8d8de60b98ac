"""What the commands that listen share."""

from collections.abc import Sequence

from gateway.cli.common import ExitCode, Failure
from gateway.cli.loading import secret_setting
from gateway.web.access import Access


def http_access(host: str, allowed_hosts: Sequence[str]) -> Access:
    """Tokens come one to a line, so that a new one can be in use beside the old."""
    _, text = secret_setting("GATEWAY_HTTP_TOKEN")
    tokens = [token for line in (text or "").splitlines() if (token := line.strip())]
    fix = "set GATEWAY_HTTP_TOKEN or GATEWAY_HTTP_TOKEN_FILE; `openssl rand -hex 32` makes a token"
    if text is not None and not tokens:
        raise Failure(f"the HTTP token is set, but blank.\n  fix: {fix}", ExitCode.MISUSE)
    try:
        return Access(host, tokens, [name for stated in allowed_hosts for name in stated.split(",")])
    except ValueError as error:
        raise Failure(f"{error}.\n  fix: {fix}", ExitCode.MISUSE) from None
