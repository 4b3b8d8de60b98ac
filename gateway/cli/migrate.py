"""`gateway migrate`."""

import click

from gateway.cli.cutover import cutover


@click.group(commands=[cutover])
def migrate() -> None:
    """Plan, watch and finish a migration between versions."""
