"""`gateway migrate cutover`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gateway.cli.common import bootstrap_option, contracts_argument, format_option, option
from gateway.cli.steps import refusable, report, table

if TYPE_CHECKING:
    from gateway.migration.cutover import Move

_MAX_LISTED = 50


@click.command()
@contracts_argument()
@option("--group", help="The consumer group to move. It must be stopped.")
@option(
    "--offsets", help="In place of --group: a reader's own next offsets, as 0:12,1:40 or Spark's or Flink's."
)
@option("--to", "target", metavar="VERSION|TOPIC", help="By default, the newest live version.")
@option("--from", "origin", metavar="VERSION|TOPIC", help="By default, where the group has its offsets.")
@option("--dry-run", is_flag=True, help="Show the move, and change nothing.")
@option("--print-offsets", is_flag=True, help="Print the offsets for Spark and Flink, and change nothing.")
@option("--accept-dead-letters", is_flag=True, help="Move although listed records are skipped or seen twice.")
@option("--accept-protection", is_flag=True, help="Move although the topics are protected differently.")
@bootstrap_option()
@format_option()
def cutover(
    folder: Path,
    group: str | None,
    offsets: str | None,
    target: str | None,
    origin: str | None,
    dry_run: bool,
    print_offsets: bool,
    accept_dead_letters: bool,
    accept_protection: bool,
    bootstrap: str,
    output_format: str,
) -> None:
    """Move a stopped consumer group to another topic, at exactly its next source record."""
    from gateway.cli.connecting import connected
    from gateway.cli.loading import one_contract_in
    from gateway.migration.cutover import apply_move, plan_move, reading_to_move, topic_named
    from gateway.migration.refusal import Refused, spot_of

    if bool(group) == bool(offsets):
        raise click.UsageError("give either --group or --offsets")
    origin, positions = _stated(offsets, origin) if offsets else (origin, {})
    contract = one_contract_in(folder)
    with refusable("cut over", output_format) as data, connected(bootstrap) as cluster:
        new, old = topic_named(contract, target), topic_named(contract, origin) if origin else None
        if old == new:
            raise click.UsageError(f"--from and --to are both {new}")
        reading = reading_to_move(cluster, contract, group, old=old, new=new) if group else None
        if reading:
            old, positions = reading.topic, dict(reading.offsets)
        elif group or old is None:
            done = {"group": group, "to": new, "changed": False}
            report(output_format, done, [f"Group {group!r} is on {new} already. Nothing was changed."])
            return
        move = plan_move(cluster, contract, positions, old=old, new=new, accept_protection=accept_protection)
        data |= {"group": group, **_as_data(move)}
        if (anomalies := move.translation.anomalies) and not accept_dead_letters:
            message = "\n".join(["dead letters or redrives make this move inexact", *_anomalies(move)])
            fix = "redrive and let the reader pass them, or pass --accept-dead-letters"
            code = "records-" + "-and-".join(sorted({each.effect for each in anomalies}))
            raise Refused(spot_of(contract, new).diagnostic(code, message, fix))
        lines, changed = list(_describe(move)), False
        if print_offsets or reading is None:
            lines += [f"Spark startingOffsets: {data['spark']}"]
            lines += [f"Flink scan.startup.specific-offsets: {data['flink']}"]
        elif dry_run:
            lines += [f"Would move group {group!r} from {old} to {new}. Nothing was changed."]
        else:
            apply_move(cluster, contract, reading, move)
            changed = True
            lines += [f"Moved group {group!r} from {old} to {new}."]
            lines += [f"Next: start its consumers on {new}, with isolation.level=read_committed."]
        report(output_format, data | {"changed": changed}, lines)


def _stated(offsets: str, origin: str | None) -> tuple[str, dict[int, int]]:
    from gateway.migration.cutover_offsets import parse_offsets

    try:
        topic, positions = parse_offsets(offsets)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--offsets") from None
    if topic and origin and topic != origin:
        raise click.UsageError("--offsets names its topic, so leave out --from")
    if not (named := topic or origin):
        raise click.UsageError("say with --from which topic the offsets are on")
    return named, positions


def _as_data(move: Move) -> dict[str, Any]:
    from gateway.migration.cutover_offsets import for_flink, for_spark

    offsets = move.translation.offsets
    return {
        "from": move.old_topic,
        "to": move.new_topic,
        **asdict(move.translation),
        "spark": for_spark(move.new_topic, offsets),
        "flink": for_flink(offsets),
    }


def _describe(move: Move) -> Iterator[str]:
    old, new = move.translation.old_offsets, move.translation.offsets
    rows = [(p, old.get(p, "-"), new.get(p, "-")) for p in sorted({*old, *new})]
    yield from table(("partition", move.old_topic, move.new_topic), rows)
    if repeats := move.translation.repeats:
        yield f"The topics order records differently: {repeats:,} records will repeat, so that none is lost."
    if move.translation.anomalies:
        yield "Accepted:"
        yield from _anomalies(move)
    elif not repeats:
        yield "No record is skipped or repeated."


def _anomalies(move: Move) -> Iterator[str]:
    anomalies = move.translation.anomalies
    for each in anomalies[:_MAX_LISTED]:
        yield f"  {each.effect}: {each.record}: {each.reason}"
    if len(anomalies) > _MAX_LISTED:
        yield f"  and {len(anomalies) - _MAX_LISTED:,} more, which --format json lists"
