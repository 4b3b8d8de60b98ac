"""`gateway impact`."""

from dataclasses import replace
from pathlib import Path

import click

from gateway.cli.common import ExitCode, Failure, bootstrap_option, contracts_argument, format_option, option


@click.command()
@contracts_argument()
@option("--against", required=True, metavar="GIT_REF|FOLDER", help="The contracts as they are deployed.")
@bootstrap_option(required=False)
@format_option("markdown")
def impact(folder: Path, against: str, bootstrap: str | None, output_format: str) -> None:
    """Show who a change to the contracts in DIR reaches, and the order in which to deploy it."""
    from gateway.check.against import BadBaselineName, open_baseline
    from gateway.check.baseline import BaselineUnavailable
    from gateway.check.changes import FolderBaseline, comparable, unreadable
    from gateway.cli.loading import reported_findings
    from gateway.contract.load import sound_readings
    from gateway.impact.assess import assess
    from gateway.impact.render import render

    if not against or "://" in against:
        raise Failure("--against takes a git ref or a folder: a registry holds no contracts", ExitCode.MISUSE)
    try:
        with reported_findings(folder):
            current = sound_readings(folder)
        with open_baseline(against, folder) as baseline:
            assert isinstance(baseline, FolderBaseline)
            earlier = baseline.earlier(current)
            for reading in earlier:
                if not comparable(reading):
                    raise unreadable(reading, baseline.label)
            found = assess(earlier, current, against)
    except BaselineUnavailable as error:
        raise Failure(f"{error.message}\n  fix: {error.fix}", ExitCode.COULD_NOT_CHECK) from None
    except BadBaselineName as error:
        raise Failure(f"--against: {error}", ExitCode.MISUSE) from None
    except OSError as error:
        raise Failure(f"{error.filename}: {error.strerror}", ExitCode.COULD_NOT_CHECK) from None
    if bootstrap:
        from gateway.cli.connecting import connected
        from gateway.impact.live import undeclared_groups

        with connected(bootstrap) as cluster:
            found = replace(found, undeclared_groups=undeclared_groups(cluster, found, [*earlier, *current]))
    click.echo(render(found, output_format))
