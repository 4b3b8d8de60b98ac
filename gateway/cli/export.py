"""`gateway export`."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli.common import ExitCode, Failure, contracts_argument, option

if TYPE_CHECKING:
    from gateway.contract.load import Reading
    from gateway.contract.model import Contract

_SUFFIXES = {
    "odcs": ".odcs.yaml",
    "asyncapi": ".asyncapi.yaml",
    "openlineage": ".openlineage.json",
    "markdown": ".md",
}


@click.command()
@click.argument("standard", type=click.Choice(list(_SUFFIXES)))
@contracts_argument()
@option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="Write a file for each contract here."
)
@option(
    "--bootstrap",
    metavar="HOST:PORT",
    help="The cluster's address, to name in the export. It is not contacted.",
)
def export(standard: str, folder: Path, out: Path | None, bootstrap: str | None) -> None:
    """Describe the contracts in DIR for a catalogue or another tool."""
    from gateway.cli.loading import reported_findings
    from gateway.contract.load import sound_readings

    if standard == "openlineage" and not bootstrap:
        raise click.UsageError("OpenLineage knows a topic by its cluster's address: give --bootstrap")
    try:
        with reported_findings(folder):
            readings = sound_readings(folder)
        contracts = [each.contract for each in readings if each.contract]
        for reading, contract in zip(readings, contracts, strict=True):
            # A name in a schema can be a lone surrogate, which has no UTF-8 form.
            content = _document(standard, reading, contracts, bootstrap).encode(errors="backslashreplace")
            if out:
                out.mkdir(parents=True, exist_ok=True)
                (file := out / (contract.name + _SUFFIXES[standard])).write_bytes(content)
                click.echo(f"Wrote {file}.")
            else:
                click.echo(content, nl=False)
    except OSError as error:
        raise Failure(f"{error.filename}: {error.strerror}", ExitCode.COULD_NOT_CHECK) from None


def _document(standard: str, reading: "Reading", contracts: list["Contract"], bootstrap: str | None) -> str:
    from gateway.exchange.asyncapi import to_asyncapi
    from gateway.exchange.catalogue import to_catalogue
    from gateway.exchange.fields import as_yaml
    from gateway.exchange.odcs_export import to_odcs
    from gateway.exchange.openlineage import to_openlineage

    assert reading.contract and reading.document
    if standard == "markdown":
        return to_catalogue(reading.contract, reading.document.consumers, contracts)
    if standard == "openlineage":
        assert bootstrap
        return json.dumps(to_openlineage(reading.contract, bootstrap, datetime.now(UTC))) + "\n"
    return as_yaml((to_odcs if standard == "odcs" else to_asyncapi)(reading.contract, bootstrap))
