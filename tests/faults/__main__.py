"""`make faults`."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import click

from gateway.local.toolchain import SetupError
from gateway.logs import configure_logging
from tests.faults import suite
from tests.faults.faults import FAULTS


@click.command(context_settings={"show_default": True})
@click.option("--faults", type=click.IntRange(1), default=100, help="How many faults.")
@click.option("--records", type=click.IntRange(0), default=5_000_000, help="The least number of records.")
@click.option("--rate", type=click.IntRange(100), default=8000, help="Records a second.")
@click.option("--only", type=click.Choice(list(FAULTS)), multiple=True, help="Repeat it for each kind.")
@click.option("--seed", default=1, help="Decides the records, and the faults' order, victims and lengths.")
def main(faults, records, rate, only, seed):
    """Do faults to two workers on three Kafka brokers under load, and judge what they wrote."""
    configure_logging("critical", "text")
    plan = suite.Plan(
        kinds=only or tuple(FAULTS), faults=faults, records=records, rate=rate, brokers=3, seed=seed
    )
    logs, progress = Path(tempfile.mkdtemp(prefix="gateway-faults-")), partial(click.echo, err=True)
    progress(f"Logs are in {logs}, and stay there if the run fails")
    try:
        judge, times = suite.run(plan, logs, progress)
    except (AssertionError, SetupError) as error:
        raise click.ClickException(str(error)) from error
    click.echo(suite.report(judge, times))
    if judge.findings:
        raise SystemExit(1)
    shutil.rmtree(logs)


if __name__ == "__main__":
    main()
