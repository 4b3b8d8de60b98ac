"""`gateway broker`."""

import signal
from pathlib import Path

import click

from gateway.cli.common import ExitCode, Failure, option


@click.command()
@option("--port", type=click.IntRange(0, 65535), default=9092, help="Port on 127.0.0.1; 0 takes a free one.")
@option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Keep topics in this folder. Without it, every start is empty.",
)
def broker(port: int, data: Path | None) -> None:
    """Run a real single-node Apache Kafka in the foreground."""
    from gateway.local.broker import Broker
    from gateway.local.toolchain import SetupError, last_lines

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Broker(port, data, progress=lambda message: click.echo(message, err=True)) as kafka:
            click.echo(f"Kafka is ready on {kafka.bootstrap}. Ctrl-C stops it.")
            code = kafka.wait()
            raise SetupError(f"Kafka ended with exit code {code}:\n{last_lines(kafka.log)}")
    except KeyboardInterrupt:
        click.echo("Kafka stopped.", err=True)
    except SetupError as error:
        raise Failure(str(error), ExitCode.REFUSED) from error
