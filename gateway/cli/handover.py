"""`gateway migrate promote`, `retire` and `resume`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli.common import bootstrap_option, contracts_argument, format_option, option
from gateway.cli.steps import refusable, report

if TYPE_CHECKING:
    from gateway.stream.ledger import Choice

_dry_run_option = option("--dry-run", is_flag=True, help="Make every check, and change nothing.")


@click.command()
@contracts_argument()
@option("--version", "number", type=int, required=True, help="The version that producers will write.")
@_dry_run_option
@bootstrap_option()
@format_option()
def promote(folder: Path, number: int, dry_run: bool, bootstrap: str, output_format: str) -> None:
    """Make a version's topic the source of an adopted contract, and derive the old one from it."""
    from gateway.cli.connecting import connected
    from gateway.cli.loading import one_contract_in
    from gateway.migration import promote as step
    from gateway.migration.refusal import version_numbered

    contract = one_contract_in(folder)
    with refusable(f"promote {contract.name} v{number}", output_format), connected(bootstrap) as cluster:
        version = version_numbered(contract, number)
        old, new = contract.source, version.topic
        if old == new:
            report(output_format, {"changed": False}, [f"{new} is the source already. Nothing was changed."])
            return
        promotion = step.promote(cluster, contract, version, dry_run=dry_run)
    lines = [
        f"Recorded the handover, and set 'source: {new}' in {contract.spot.file.path}.",
        f"Next: commit and deploy it, then move the producers to {new}, at any pace. Each topic gets what is "
        f"written to the other, until `gateway migrate retire` ends {old}.",
    ]
    data = {"changed": not dry_run, "old_source": old, "new_source": new, "starts": promotion.starts}
    report(output_format, data, [f"{new} can be promoted. Nothing was changed."] if dry_run else lines)


@click.command()
@contracts_argument()
@option("--version", "number", type=int, required=True, help="The version to stop writing.")
@_dry_run_option
@bootstrap_option()
@format_option()
def retire(folder: Path, number: int, dry_run: bool, bootstrap: str, output_format: str) -> None:
    """Mark a version as retired in the contract, once no consumer group needs it."""
    from gateway.cli.connecting import connected
    from gateway.cli.loading import configured_keys, one_contract_in
    from gateway.migration import retire as step
    from gateway.migration.readiness import former_source
    from gateway.migration.refusal import version_numbered

    contract, keys = one_contract_in(folder), configured_keys()
    with refusable(f"retire {contract.name} v{number}", output_format), connected(bootstrap) as cluster:
        version = version_numbered(contract, number)
        needed = version.state != "retired"
        if needed:
            step.retire(cluster, contract, version, keys, dry_run=dry_run)
        was_source = former_source(cluster, contract) == version.topic
        stranded = step.open_letters_from(cluster, contract, version.topic) if was_source else 0
    if needed and not dry_run:
        notes = [
            f"Set 'state: retired' on version {number} in {contract.spot.file.path}. Commit and deploy it."
        ]
    else:
        notes = [
            f"Version {number} {'can be retired' if needed else 'is retired already'}. Nothing was changed."
        ]
    if was_source:
        notes += [
            f"Once it is deployed, what a producer still writes to {version.topic} no longer reaches "
            f"{contract.source}: `gateway migrate status` shows when one last did."
        ]
    if stranded:
        notes += [
            f"Open dead letters from {version.topic}: {stranded:,}. Run `gateway dlq redrive` before you "
            "deploy: afterwards they cannot be redriven."
        ]
    notes += [f"The gateway never deletes {version.topic}.", step.what_remains(contract, version)]
    report(output_format, {"changed": needed and not dry_run, "version": number, "notes": notes}, notes)


@click.command()
@contracts_argument()
@option("--output", required=True, metavar="TOPIC", help="The held output.")
@option(
    "--from",
    "choice",
    required=True,
    type=click.Choice(["earliest", "latest", "cursor"]),
    help="The source's first record, its end, or where the output stopped.",
)
@option(
    "--wait", type=click.FloatRange(0, 3600), default=15, metavar="SECONDS", help="For the gateway to act."
)
@_dry_run_option
@bootstrap_option()
@format_option()
def resume(
    folder: Path, output: str, choice: Choice, wait: float, dry_run: bool, bootstrap: str, output_format: str
) -> None:
    """End a hold that needs a choice, and say what that skips or repeats."""
    from gateway.cli.connecting import connected
    from gateway.cli.loading import one_contract_in
    from gateway.migration import resume as step
    from gateway.migration.cutover import topic_named

    contract = one_contract_in(folder)
    with refusable(f"resume {output}", output_format), connected(bootstrap) as cluster:
        topic = topic_named(contract, output)
        ended, others = step.plan_resume(cluster, contract, topic, choice)
        changed = bool(ended) and not dry_run
        resumed = changed and step.resume(cluster, contract, topic, choice, ended, wait)
    lines = [f"  {each.source}/{each.partition}: {topic} {each.effect}" for each in ended]
    lines += dict.fromkeys(f"  still held: {x.message}\n    fix: {step.hold_fix(topic, x)}" for x in others)
    if not changed:
        lines += ["Nothing was changed." if ended else f"{topic} is not held. Nothing was changed."]
    else:
        lines += [
            f"Resumed {topic}." if resumed else "Recorded the choice. The gateway applies it when it runs."
        ]
    data = {"changed": changed, "resumed": resumed, "partitions": list(map(asdict, ended))}
    report(output_format, data | {"still_held": len(others)}, lines)
