"""`gateway check`."""

import sys
from contextlib import nullcontext
from pathlib import Path

import click

from gateway.cli.common import ExitCode, Failure, contracts_argument, format_option, option


@click.command()
@contracts_argument()
@option("--against", metavar="GIT_REF|FOLDER|URL", help="Also refuse changes that break what this holds.")
@format_option("github")
def check(folder: Path, against: str | None, output_format: str) -> None:
    """Check the contracts in DIR, with no broker and no secret."""
    from gateway.check.against import BadBaselineName, open_baseline
    from gateway.check.baseline import BaselineUnavailable
    from gateway.check.render import render
    from gateway.check.run import Report, check_folder

    if against == "":
        # An unset variable in a CI script must not turn the comparison off.
        raise Failure("--against is empty: name a git ref, a folder or a registry's URL", ExitCode.MISUSE)
    try:
        try:
            with open_baseline(against, folder) if against else nullcontext() as baseline:
                report = check_folder(folder, baseline)
        except BaselineUnavailable as error:
            alone = check_folder(folder)
            report = Report(
                checked=alone.checked, findings=(error.finding(folder), *alone.findings), contracts=()
            )
    except BadBaselineName as error:
        raise Failure(f"--against: {error}", ExitCode.MISUSE) from None
    except OSError as error:
        raise Failure(f"{error.filename}: {error.strerror}", ExitCode.COULD_NOT_CHECK) from None
    click.echo(render(report, output_format))
    if report.errors:
        sys.exit(ExitCode.COULD_NOT_CHECK if report.undecided else ExitCode.REFUSED)
