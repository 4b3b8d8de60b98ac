"""`gateway dlq`."""

import json
import sys
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from functools import wraps
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gateway.cli.common import (
    ExitCode,
    Failure,
    bootstrap_option,
    contracts_argument,
    format_option,
    option,
    registry_option,
    time_in_ms,
)

if TYPE_CHECKING:
    from gateway.contract.model import Contract
    from gateway.stream.ledger import Selection


@click.group()
def dlq() -> None:
    """List, show and redrive dead letters."""


def _records(
    _context: click.Context, _parameter: click.Parameter, stated: tuple[str, ...]
) -> list[tuple[int, int]]:
    places = [each.split("/")[-2:] for each in stated]
    if not all(len(place) == 2 and all(map(str.isdecimal, place)) for place in places):
        raise click.BadParameter("write the source record as PARTITION/OFFSET, such as 3/1207")
    return [(int(partition), int(offset)) for partition, offset in places]


def _selecting(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the contract, and the filters as one `selection`."""

    @contracts_argument()
    @bootstrap_option()
    @option("--rule", "rules", multiple=True, help="Only letters that broke this rule.")
    @option("--output", "outputs", multiple=True, metavar="TOPIC", help="Only for this missed output.")
    @option(
        "--record",
        "records",
        multiple=True,
        metavar="PARTITION/OFFSET",
        callback=_records,
        help="Only this source record.",
    )
    @option(
        "--since",
        "since_ms",
        metavar="TIME",
        callback=time_in_ms,
        help="Only letters written from this time.",
    )
    @option(
        "--until",
        "until_ms",
        metavar="TIME",
        callback=time_in_ms,
        help="Only letters written before this time.",
    )
    @format_option()
    @wraps(command)
    def with_selection(folder: Path, **options: Any) -> None:
        from gateway.cli.loading import one_contract_in
        from gateway.stream.ledger import Selection

        contract = one_contract_in(folder)
        selection = Selection(**{name: options.pop(name) for name in Selection.model_fields})
        if unknown := set(selection.outputs) - {output.topic for output in contract.topics}:
            raise Failure(f"{contract.name} has no output {', '.join(sorted(unknown))}", ExitCode.MISUSE)
        command(contract, selection, **options)

    return with_selection


@dlq.command("list")
@_selecting
def list_(contract: "Contract", selection: "Selection", bootstrap: str, output_format: str) -> None:
    """Count the open dead letters by cause."""
    from gateway.cli.connecting import connected
    from gateway.migration.dead_letters import Queue, summarize

    with connected(bootstrap) as cluster:
        queue = Queue(cluster, contract)
        summary = summarize(queue.find(selection))
        summary["unreadable"] = queue.unreadable
    if output_format == "json":
        click.echo(json.dumps(summary))
        return
    click.echo(
        f"{contract.dead_letters}: {summary['open']:,} open, {summary['settled']:,} settled by a redrive"
    )
    for cause in summary["causes"]:
        field = f" ({cause['field']})" if cause["field"] else ""
        last = datetime.fromtimestamp(cause["last_ms"] / 1000, UTC).isoformat(timespec="seconds")
        click.echo(f"\n{cause['count']:>9,}  {cause['stage']}: {cause['rule']}{field}: {cause['message']}")
        missed = ", ".join(cause["outputs"]) or "nothing"
        click.echo(f"{'':9}  missed {missed}; last at {last}; see --record {cause['example']}")
    if queue.unreadable:
        click.echo(f"\n{queue.unreadable:,} records there are not dead letters that this release can read.")


@dlq.command()
@_selecting
@registry_option()
@option("--limit", type=click.IntRange(min=1), default=10)
@option("--settled", is_flag=True, help="Include letters that a redrive has settled.")
@option("--reveal", is_flag=True, help="Show tagged values in the clear.")
def show(
    contract: "Contract",
    selection: "Selection",
    bootstrap: str,
    registry: str,
    limit: int,
    settled: bool,
    reveal: bool,
    output_format: str,
) -> None:
    """Print dead letters, with their tagged values protected."""
    from gateway.cli.connecting import connected, existing_registry
    from gateway.cli.loading import configured_keys, required_keys
    from gateway.migration.dead_letters import Queue, Viewer

    keys = required_keys([contract]) if reveal else configured_keys()
    with (
        connected(bootstrap) as cluster,
        existing_registry(registry, cluster) as schemas,
        closing(Viewer(cluster, contract, schemas, keys)) as viewer,
    ):
        shown = 0
        for found in islice(
            (each for each in Queue(cluster, contract).find(selection) if settled or not each.settled), limit
        ):
            click.echo(
                json.dumps(viewer.show(found, reveal=reveal), indent=None if output_format == "json" else 2)
            )
            shown += 1
    if not shown:
        click.echo("No dead letter matches.", err=True)


@dlq.command()
@_selecting
@option("--dry-run", is_flag=True, help="Say what DIR's contract would do with them, and write nothing.")
@option("--registry", metavar="embedded|URL", help="The registry that producers use. For --dry-run.")
@option(
    "--wait",
    "wait_s",
    type=click.FloatRange(min=0),
    default=60,
    help="Seconds to wait for a sign of progress.",
)
def redrive(
    contract: "Contract",
    selection: "Selection",
    bootstrap: str,
    registry: str | None,
    dry_run: bool,
    wait_s: float,
    output_format: str,
) -> None:
    """Have the running gateway process dead letters again, for the outputs that they missed."""
    from gateway.cli.connecting import connected, existing_registry
    from gateway.cli.loading import required_keys
    from gateway.migration.dead_letters import Queue, await_redrives, rehearse_redrives

    if dry_run and not registry:
        raise click.UsageError("--dry-run needs --registry")
    with connected(bootstrap) as cluster:
        queue = Queue(cluster, contract)
        requests = queue.requests(selection)
        if dry_run and registry:
            with existing_registry(registry, cluster) as schemas:
                tally = rehearse_redrives(cluster, contract, schemas, required_keys([contract]), requests)
        else:
            for request in requests:
                queue.state.submit(request)
            tally = await_redrives(queue.state, requests, wait_s)
    if output_format == "json":
        click.echo(
            json.dumps({"dry_run": dry_run, **{name: getattr(tally, name) for name in tally.__slots__}})
        )
    else:
        for topic, count in tally.delivered.items():
            click.echo(f"{'Would deliver' if dry_run else 'Delivered'} {count:,} to {topic}.")
        for topic, count in tally.superseded.items():
            click.echo(f"Not for {topic}: {count:,} whose key has a newer value or was deleted.")
        for cause, count in tally.left.items():
            click.echo(f"Left in the DLQ, counted for each output: {count:,}: {cause}.")
        if not (tally.delivered or tally.superseded or tally.left or tally.unfinished_partitions):
            click.echo("No open dead letter matches.")
    if tally.unfinished_partitions:
        retired = {each.topic for each in contract.versions.values() if each.state == "retired"}
        ended = sorted(retired & {each.source for each in requests} - {contract.source})
        when = f"runs with the version of {ended[0]} live: it is retired" if ended else "runs"
        raise Failure(
            f"no gateway has finished {tally.unfinished_partitions} of the partitions. "
            f"The request stands, and is carried out when one {when}.",
            ExitCode.COULD_NOT_CHECK,
        )
    sys.exit(ExitCode.REFUSED if tally.left else ExitCode.DONE)
