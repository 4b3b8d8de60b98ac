"""What the commands share: exit codes and options."""

from collections.abc import Callable
from enum import IntEnum
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])
Decorator: TypeAlias = Callable[[Command], Command]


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


def option(flag: str, *names: str, **settings: Any) -> Decorator[Command]:
    """Declare a flag together with its GATEWAY_* variable."""
    variable = "GATEWAY_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, show_envvar=True, show_default=True, **settings)


def contracts_argument() -> Decorator[Command]:
    return click.argument(
        "folder", metavar="[DIR]", default="contracts", type=click.Path(exists=True, path_type=Path)
    )


def format_option(*extra: str) -> Decorator[Command]:
    return option("--format", "output_format", type=click.Choice(["text", "json", *extra]), default="text")


def bootstrap_option() -> Decorator[Command]:
    return option("--bootstrap", required=True, metavar="HOST:PORT", help="Kafka's bootstrap servers.")
