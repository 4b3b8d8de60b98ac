"""`gateway registry`: run the schema registry alone, and look after it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from gateway.cli.common import (
    Decorator,
    ExitCode,
    Failure,
    allow_host_option,
    bootstrap_option,
    format_option,
    listen_option,
    log_options,
    option,
)

if TYPE_CHECKING:
    from gateway.registry.embedded import EmbeddedRegistry

REPLAY_TIMEOUT_S = 30.0
SOURCE_TIMEOUT_S = 30.0


def _topic_option() -> Decorator:
    return option("--registry-topic", "topic", default="_gateway_schemas", help="The registry's log.")


@contextmanager
def _started(bootstrap: str, topic: str) -> Iterator[EmbeddedRegistry]:
    from gateway.cli.connecting import open_cluster
    from gateway.registry.embedded import EmbeddedRegistry

    with closing(EmbeddedRegistry(open_cluster(bootstrap), topic)) as embedded:
        embedded.start()
        yield embedded


@contextmanager
def _replayed(bootstrap: str, topic: str) -> Iterator[EmbeddedRegistry]:
    from gateway.logs import configure_logging
    from gateway.registry.errors import RegistryError
    from gateway.registry.interface import RegistryUnavailable

    configure_logging("critical", "text")
    try:
        with _started(bootstrap, topic) as embedded:
            embedded.wait_until_ready(REPLAY_TIMEOUT_S)
            yield embedded
    except RegistryError as refusal:
        raise Failure(str(refusal)) from None
    except RegistryUnavailable as outage:
        raise Failure(str(outage), ExitCode.COULD_NOT_CHECK) from None


@click.group()
def registry() -> None:
    """Run the schema registry alone, or fill it from another."""


@registry.command()
@bootstrap_option()
@listen_option()
@allow_host_option()
@_topic_option()
@log_options()
def serve(
    bootstrap: str,
    listen: tuple[str, int],
    allowed_hosts: tuple[str, ...],
    topic: str,
    log_level: str,
    log_format: str,
) -> None:
    """Serve Confluent's Schema Registry API, /healthz and /readyz until SIGTERM."""
    import structlog
    from aiohttp import web

    from gateway.cli.serving import http_access
    from gateway.logs import configure_logging
    from gateway.registry.server import build_app

    configure_logging(log_level, log_format)
    host, port = listen
    access = http_access(host, allowed_hosts)
    with _started(bootstrap, topic) as embedded:
        try:
            web.run_app(
                build_app(embedded, access),
                host=host,
                port=port,
                access_log=None,
                shutdown_timeout=5,
                print=lambda _banner: structlog.get_logger().info("registry_listening", host=host, port=port),
            )
        except OSError as error:
            raise Failure(f"cannot listen on {host}:{port}: {error.strerror}") from None


@registry.command("import")
@click.argument("url")
@bootstrap_option()
@_topic_option()
@format_option()
def import_(url: str, bootstrap: str, topic: str, output_format: str) -> None:
    """Copy the registry at URL into the embedded one, keeping IDs and versions.

    Credentials come from the GATEWAY_REGISTRY_* variables. Running it again adds only what is new.
    """
    from gateway.registry.importing import import_registry
    from gateway.registry.transport import Credentials, Transport

    try:
        source = Transport(url, Credentials.from_environment(os.environ), timeout_s=SOURCE_TIMEOUT_S)
    except ValueError as error:
        raise Failure(str(error), ExitCode.MISUSE) from None
    with _replayed(bootstrap, topic) as embedded:
        report = import_registry(source, embedded)
    if output_format == "json":
        click.echo(json.dumps(asdict(report)))
    else:
        for problem in report.problems:
            click.echo(f"Not copied: {problem}")
        click.echo(
            f"Subjects: {report.subjects}. Versions copied: {report.copied}. "
            f"Already present: {report.already_present}. Problems: {len(report.problems)}."
        )
    if report.problems:
        raise SystemExit(ExitCode.REFUSED)


@registry.command()
@click.argument("subject")
@bootstrap_option()
@_topic_option()
def release(subject: str, bootstrap: str, topic: str) -> None:
    """Free SUBJECT from a contract that was renamed or removed. Its schemas stay."""
    from gateway.registry import administration

    with _replayed(bootstrap, topic) as embedded:
        owner = embedded.write(lambda state: administration.release(state, subject))
    click.echo(f"The contract {owner} no longer owns {subject}.")
