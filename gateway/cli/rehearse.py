"""`gateway migrate rehearse`."""

import json
import math
import secrets
import sys
from pathlib import Path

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
from gateway.cli.progress import progress_bar

_DEFAULT_SAMPLE = 10_000


@click.command()
@contracts_argument()
@bootstrap_option()
@registry_option()
@option(
    "--sample",
    type=click.IntRange(min=1),
    help=f"Records to take, spread over the range. By default {_DEFAULT_SAMPLE:,}, or all of a stated range.",
)
@option("--from-offset", type=click.IntRange(min=0), help="The first offset, in each partition.")
@option("--to-offset", type=click.IntRange(min=0), help="The last offset, in each partition.")
@option("--since", metavar="TIME", callback=time_in_ms, help="Only records from this time on.")
@option("--until", metavar="TIME", callback=time_in_ms, help="Only records before this time.")
@option("--partition", "partitions", type=click.IntRange(min=0), multiple=True, help="Only this partition.")
@option(
    "--max-failure-percent",
    type=click.FloatRange(0, 100),
    default=0.0,
    help="Exit with 1 if a greater share of the records would be dead letters.",
)
@option("--fail-on-loss", is_flag=True, help="Also exit with 1 if a round trip loses a field.")
@option("--examples", type=click.IntRange(0, 100), default=2, help="Records to show for each failure.")
@format_option()
def rehearse(
    folder: Path,
    bootstrap: str,
    registry: str,
    sample: int | None,
    from_offset: int | None,
    to_offset: int | None,
    since: int | None,
    until: int | None,
    partitions: tuple[int, ...],
    max_failure_percent: float,
    fail_on_loss: bool,
    examples: int,
    output_format: str,
) -> None:
    """Run the contract in DIR over real source records, and write nothing."""
    from gateway.cli.connecting import connected, existing_registry
    from gateway.cli.loading import configured_keys, one_contract_in
    from gateway.migration.rehearse import Rehearsal
    from gateway.migration.rehearse_sample import Selection, select, without_copies
    from gateway.pipeline.keys import Keys

    if math.isnan(max_failure_percent):
        raise Failure("--max-failure-percent must be a number from 0 to 100", ExitCode.MISUSE)
    if from_offset is not None and to_offset is not None and from_offset > to_offset:
        raise Failure("--from-offset is after --to-offset", ExitCode.MISUSE)
    if since is not None and until is not None and since >= until:
        raise Failure("--since is not before --until", ExitCode.MISUSE)
    ranged = any(bound is not None for bound in (from_offset, to_offset, since, until))
    selection = Selection(
        sample=sample or (None if ranged else _DEFAULT_SAMPLE),
        partitions=partitions,
        from_offset=from_offset,
        to_offset=to_offset,
        since_ms=since,
        until_ms=until,
    )
    contract = one_contract_in(folder)
    keys = configured_keys() or Keys(secrets.token_hex(32))
    with connected(bootstrap) as cluster:
        source = cluster.topic(contract.source)
        if source is None:
            raise Failure(f"the source topic {contract.source} does not exist", ExitCode.COULD_NOT_CHECK)
        if max(partitions, default=0) >= source.partitions:
            raise Failure(f"{source.name} has only partitions 0 to {source.partitions - 1}", ExitCode.MISUSE)
        with (
            existing_registry(registry, cluster) as schemas,
            progress_bar(f"Rehearsing {contract.name}") as show,
        ):
            rehearsal = Rehearsal(contract, cluster, source, schemas, keys, examples=examples)
            selection = without_copies(selection, cluster, contract)
            for run in select(cluster, source, selection, show):
                rehearsal.take(run)
    report = rehearsal.report
    if not report.records:
        whose = " from producers" if selection.copied_from else ""
        message = f"{source.name} has no records in that range{whose}, so nothing was rehearsed"
        raise Failure(message, ExitCode.COULD_NOT_CHECK)
    refusals = report.refusals(max_failure_percent, fail_on_loss=fail_on_loss)
    click.echo(json.dumps(report.as_json(refusals)) if output_format == "json" else report.as_text(refusals))
    sys.exit(ExitCode.REFUSED if refusals else ExitCode.DONE)
