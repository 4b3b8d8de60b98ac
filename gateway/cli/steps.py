"""How the steps of a migration report what they did, or why they did not."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import click

from gateway.cli.common import ExitCode, Failure


def report(output_format: str, data: Mapping[str, Any], lines: Iterable[str]) -> None:
    click.echo(json.dumps(data) if output_format == "json" else "\n".join(lines))


@contextmanager
def refusable(action: str, output_format: str) -> Iterator[dict[str, Any]]:
    """Yields a mapping for whatever a refusal's JSON should carry beside its blockers."""
    from gateway.migration.refusal import Refused, UnknownName

    details: dict[str, Any] = {}
    try:
        yield details
    except UnknownName as error:
        raise Failure(str(error), ExitCode.MISUSE) from None
    except Refused as refused:
        data = {**details, "changed": False, "blockers": [asdict(each) for each in refused.blockers]}
        report(output_format, data, [str(refused), f"Refused to {action}. Nothing was changed."])
        raise click.exceptions.Exit(ExitCode.REFUSED) from None


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [list(heading), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
