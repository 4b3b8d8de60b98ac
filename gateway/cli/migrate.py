"""`gateway migrate`."""

import click

from gateway.cli.cutover import cutover
from gateway.cli.handover import promote, resume, retire
from gateway.cli.overview import plan, status
from gateway.cli.rehearse import rehearse
from gateway.cli.verify import verify


@click.group(commands=[plan, rehearse, status, verify, cutover, promote, retire, resume])
def migrate() -> None:
    """Plan, watch and finish a migration between versions."""
