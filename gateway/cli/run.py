"""`gateway run`."""

from pathlib import Path

import click

from gateway.cli.common import (
    Failure,
    allow_host_option,
    bootstrap_option,
    contracts_argument,
    listen_option,
    log_options,
    option,
    registry_option,
)


@click.command()
@contracts_argument(must_exist=False)
@bootstrap_option()
@registry_option()
@listen_option()
@allow_host_option()
@option(
    "--workers",
    type=click.IntRange(1, 256),
    default=1,
    help="How many processes share the partitions, behind one set of endpoints.",
)
@option(
    "--worker-id", help="Unique among workers and stable across restarts. By default, host name and port."
)
@option(
    "--backfill-rate",
    type=click.FloatRange(min=1),
    help="The most records a second that a contract catches up.",
)
@log_options()
def run(
    folder: Path,
    bootstrap: str,
    registry: str,
    listen: tuple[str, int],
    allowed_hosts: tuple[str, ...],
    workers: int,
    worker_id: str | None,
    backfill_rate: float | None,
    log_level: str,
    log_format: str,
) -> None:
    """Run the contracts in DIR until SIGTERM, and follow changes to them."""
    import asyncio
    import gc
    import socket

    from gateway.cli.connecting import open_cluster, started_registry
    from gateway.cli.loading import configured_keys, reported_findings, require_secret
    from gateway.cli.serving import http_access
    from gateway.logs import configure_logging
    from gateway.stream.app import Serving, serve
    from gateway.stream.reload import WatchedFolder
    from gateway.stream.session import Settings
    from gateway.stream.supervisor import assignment

    host, port = listen
    if supervised := assignment():
        worker_id = supervised.worker_id
    else:
        # A worker is given its contracts, so it starts even while the folder is gone.
        click.Path(exists=True).convert(folder, None, None)
    configure_logging(log_level, log_format, worker=supervised.worker_id if supervised else None)
    role = supervised or Serving(
        host=host, port=port, access=http_access(host, allowed_hosts), workers=workers
    )
    keys = supervised.keys if supervised else configured_keys()
    with reported_findings(folder):
        kept = supervised.files if supervised else None
        watched = WatchedFolder(folder, has_secret=keys is not None, start_from=kept)
    require_secret(watched.contracts.values(), keys)
    # Batches make many short-lived tuples and no cycles, so frequent collections would only cost time.
    gc.freeze()
    gc.set_threshold(200_000)
    cluster = open_cluster(bootstrap)
    with started_registry(registry, cluster, wait=False) as schemas:
        settings = Settings(
            cluster=cluster,
            registry=schemas,
            keys=keys,
            worker_id=worker_id or f"{socket.gethostname()}-{port}",
            backfill_rate=backfill_rate,
        )
        try:
            asyncio.run(serve(watched, settings, role))
        except OSError as error:
            raise Failure(f"cannot listen on {host}:{port}: {error.strerror}") from None
