"""`gateway migrate plan` and `status`, which only read."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli.common import (
    ExitCode,
    bootstrap_option,
    contracts_argument,
    format_option,
    option,
    registry_option,
)
from gateway.cli.steps import report, table

if TYPE_CHECKING:
    from gateway.cluster import Cluster
    from gateway.migration.plan import Plan
    from gateway.migration.status import ContractStatus
    from gateway.migration.status_groups import GroupStatus
    from gateway.registry.interface import Registry


def _registry_if_any(location: str | None, cluster: Cluster) -> AbstractContextManager[Registry | None]:
    from gateway.cli.connecting import has_registry, started_registry

    return (
        started_registry(location, cluster) if location and has_registry(location, cluster) else nullcontext()
    )


@click.command()
@contracts_argument()
@bootstrap_option()
@registry_option()
@format_option()
def plan(folder: Path, bootstrap: str, registry: str, output_format: str) -> None:
    """Show what running this folder would do to the cluster. Nothing is written."""
    from gateway.cli.connecting import connected
    from gateway.cli.loading import configured_keys, contracts_in
    from gateway.migration.plan import plan_folder

    contracts, keys = contracts_in(folder), configured_keys()
    with connected(bootstrap) as cluster, _registry_if_any(registry, cluster) as opened:
        plans = plan_folder(cluster, contracts, opened, keys)
    lines = ["\n".join(_plan_lines(each)) + "\n" for each in plans]
    report(output_format, {"contracts": list(map(asdict, plans))}, [*lines, "Nothing was changed."])
    if any(each.blockers for each in plans):
        raise click.exceptions.Exit(ExitCode.REFUSED)


def _plan_lines(plan: Plan) -> Iterator[str]:
    yield f"{plan.contract}, from {plan.source}"
    for topic, partitions in plan.new_topics.items():
        yield f"  create the topic {topic}, with {partitions} partitions"
    for subject, action in plan.subjects.items():
        yield f"  {action} the subject {subject}"
    for output in plan.outputs:
        backfill = f", {output.backfill:,} source offsets to catch up" if output.backfill else ""
        yield f"  {output.action} writing {output.topic}{backfill}"
    yield from _group_lines(plan.groups)
    yield from (f"Note: {warning}." for warning in plan.warnings)
    yield from map(str, plan.blockers)
    yield f"Next: {plan.next_step}"


@click.command()
@contracts_argument()
@bootstrap_option()
@option("--registry", metavar="embedded|URL", help="Needed only to tell which versions producers send.")
@format_option()
def status(folder: Path, bootstrap: str, registry: str | None, output_format: str) -> None:
    """Show each output's progress, what producers send, and which groups read what."""
    from gateway.cli.connecting import connected
    from gateway.cli.loading import contracts_in
    from gateway.migration.status import contract_status

    contracts, today = contracts_in(folder), datetime.now(UTC).date()
    with (
        connected(bootstrap) as cluster,
        _registry_if_any(registry, cluster) as opened,
    ):
        statuses = [contract_status(cluster, contract, opened, today) for contract in contracts]
    text = "\n\n".join("\n".join(_status_lines(each)) for each in statuses)
    report(output_format, {"contracts": list(map(asdict, statuses))}, [text])


def _status_lines(status: ContractStatus) -> Iterator[str]:
    yield f"{status.contract}, from {status.source}"
    rows = [
        (
            each.topic if each.source == status.source else f"{each.topic} (from {each.source})",
            f"{each.version}, {each.declared}",
            each.state,
            "-" if each.progress is None else f"{each.progress:.1%}",
            "-" if each.lag is None else f"{each.lag:,}",
            timedelta(seconds=each.seconds_left) if each.seconds_left else "-",
        )
        for each in status.outputs
    ]
    yield from table(("output", "version", "state", "progress", "lag", "time left"), rows)
    for output in status.outputs:
        for hold in output.holds:
            partitions = ", ".join(map(str, hold.partitions))
            yield f"{output.topic} is held on partition {partitions}: {hold.code}: {hold.message}"
            yield f"  fix: {hold.fix}"
    if status.producers:
        yield "Producers, in the latest records:"
        sent = [
            (x.topic, x.version or "unknown", f"{x.records:,}", _time(x.last_ms)) for x in status.producers
        ]
        yield from table(("topic", "version", "records", "last sent"), sent)
    else:
        yield "Producers: " + (
            "not known without a registry" if status.producers is None else "no recent records"
        )
    yield from _group_lines(status.groups)
    yield from (f"Warning: {warning}." for warning in status.warnings)


def _time(timestamp_ms: int) -> str:
    try:
        return f"{datetime.fromtimestamp(timestamp_ms / 1000, UTC):%Y-%m-%d %H:%M:%S}Z"
    except (ValueError, OverflowError, OSError):
        return f"{timestamp_ms} ms"


def _group_lines(groups: list[GroupStatus]) -> Iterator[str]:
    yield "Consumer groups:" if groups else "Consumer groups: none"
    rows = [
        (
            each.group,
            each.topic,
            f"moved to {each.moved_to}" if each.moved_to else "running" if each.running else "stopped",
            "-" if each.lag is None else f"{each.lag:,}",
        )
        for each in groups
    ]
    yield from table(("group", "topic", "state", "lag"), rows) if rows else ()
