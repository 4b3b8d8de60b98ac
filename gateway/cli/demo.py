"""`gateway demo`."""

import signal
import sys

import click

from gateway.cli.common import ExitCode, Failure, option


@click.command()
@option("--keep", is_flag=True, help="Leave Kafka and the gateway running afterwards, until Ctrl-C.")
def demo(keep: bool) -> None:
    """Run a whole breaking migration on a local Kafka, narrated."""
    from gateway.local.demo import run_demo
    from gateway.local.stage import DemoFailed
    from gateway.local.toolchain import SetupError
    from gateway.logs import configure_logging

    configure_logging("critical", "text")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(ExitCode.DONE))
    try:
        run_demo(keep=keep)
    except (SetupError, DemoFailed) as error:
        raise Failure(str(error), ExitCode.COULD_NOT_CHECK) from None
