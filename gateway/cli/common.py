"""What the commands share: exit codes and options."""

import os
import re
from collections.abc import Callable
from datetime import datetime
from enum import IntEnum
from pathlib import Path
from typing import Any, TypeAlias

import click

Decorator: TypeAlias = Callable[[Callable[..., Any]], Callable[..., Any]]


class ExitCode(IntEnum):
    DONE = 0
    REFUSED = 1
    MISUSE = 2
    COULD_NOT_CHECK = 3


class Failure(click.ClickException):
    """Ends the command with a message on stderr."""

    def __init__(self, message: str, code: ExitCode = ExitCode.REFUSED) -> None:
        super().__init__(message)
        self.exit_code = code


def option(flag: str, *names: str, **settings: Any) -> Decorator:
    """Declare a flag together with its GATEWAY_* variable."""
    variable = "GATEWAY_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, show_envvar=True, show_default=True, **settings)


def plain_name(_context: click.Context, _parameter: click.Parameter, stated: str | None) -> str | None:
    if stated is not None and not re.fullmatch(r"(?!\.)[a-zA-Z0-9._-]{1,200}", stated):
        raise click.BadParameter("use up to 200 letters, digits, '.', '_' and '-', with no '.' first")
    return stated


def contracts_argument(*, must_exist: bool = True) -> Decorator:
    kind = click.Path(exists=must_exist, readable=must_exist, path_type=Path)
    return click.argument("folder", metavar="[DIR]", default="contracts", type=kind)


def format_option(*extra: str) -> Decorator:
    return option("--format", "output_format", type=click.Choice(["text", "json", *extra]), default="text")


def bootstrap_option(*, required: bool = True) -> Decorator:
    servers = option("--bootstrap", required=required, metavar="HOST:PORT", help="Kafka's bootstrap servers.")
    security = option(
        "--kafka-config",
        metavar="FILE",
        callback=_export,
        expose_value=False,
        help="A Kafka client properties file, for TLS and SASL.",
    )
    return lambda command: servers(security(command))


def _export(_context: click.Context, parameter: click.Parameter, stated: str | None) -> None:
    """It is read with the variables that override it, here and in worker processes."""
    if stated:
        os.environ[str(parameter.envvar)] = stated


def _address(_context: click.Context, _parameter: click.Parameter, stated: str) -> tuple[str, int]:
    host, _, port = stated.rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise click.BadParameter("write HOST:PORT, such as 127.0.0.1:8081")
    return host.strip("[]"), int(port)


def listen_option() -> Decorator:
    described = "Where to serve. Any address but loopback needs GATEWAY_HTTP_TOKEN."
    return option(
        "--listen", default="127.0.0.1:8081", metavar="HOST:PORT", callback=_address, help=described
    )


def allow_host_option() -> Decorator:
    described = "A name by which clients with no token reach it, beside localhost and IP addresses."
    return option("--allow-host", "allowed_hosts", multiple=True, metavar="NAME", help=described)


def registry_option() -> Decorator:
    # It has no default: IDs from the wrong registry would misread records.
    return option(
        "--registry", required=True, metavar="embedded|URL", help="The registry that producers use."
    )


def log_options() -> Decorator:
    level = option("--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info")
    form = option("--log-format", type=click.Choice(["json", "text"]), default="json")
    return lambda command: level(form(command))


def time_in_ms(_context: click.Context, _parameter: click.Parameter, stated: str | None) -> int | None:
    if stated is None:
        return None
    try:
        moment = datetime.fromisoformat(stated)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise click.BadParameter("write a time with its zone, such as 2027-01-31T09:00:00Z")
    # Kafka reads a negative time as a special request.
    return max(int(moment.timestamp() * 1000), 0)
