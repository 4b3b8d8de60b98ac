"""`python -m bench`."""

import json
import logging
from typing import TextIO

import click
import structlog

from bench import report, throughput
from bench.contenders import CONTENDERS
from bench.orders import ORDERS
from bench.stage import BenchError
from gateway.local.toolchain import SetupError


@click.command(context_settings={"show_default": True})
@click.option("--records", type=click.IntRange(1), default=1_000_000, help="Records to measure.")
@click.option("--warm-up", type=click.IntRange(1), help="Records before those.  [default: half as many]")
@click.option(
    "--contender",
    "-c",
    "names",
    type=click.Choice(list(CONTENDERS)),
    multiple=True,
    help="Run only these; repeat it for each. The first is the baseline of the ratios.",
)
@click.option("--streams", is_flag=True, help="Add the Kafka Streams peers, which are built with Maven.")
@click.option("--seed", default=1, help="Decides the input.")
@click.option("--format", "output_format", type=click.Choice(["text", "json"]), default="text")
@click.option("--save", type=click.File("w", lazy=True), help="Also write the JSON to this file.")
def main(
    records: int,
    warm_up: int | None,
    names: tuple[str, ...],
    streams: bool,
    seed: int,
    output_format: str,
    save: TextIO | None,
) -> None:
    """Run the reference job on the gateway and its peers, check their outputs, and compare their cost."""
    structlog.configure(
        wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR),
        logger_factory=structlog.PrintLoggerFactory(click.get_text_stream("stderr")),
    )
    chosen = list(names) or [name for name, each in CONTENDERS.items() if not each.needs_java]
    chosen += [
        name for name, each in CONTENDERS.items() if streams and each.needs_java and name not in chosen
    ]
    try:
        results = throughput.run(
            ORDERS,
            [CONTENDERS[name] for name in chosen],
            records=records,
            warm_up=warm_up or records // 2,
            seed=seed,
            progress=lambda message: click.echo(message, err=True),
        )
    except (BenchError, SetupError) as error:
        raise click.ClickException(str(error)) from error
    summary = report.summarize(ORDERS.name, seed, results)
    document = json.dumps(summary, indent=2)
    click.echo(document if output_format == "json" else report.as_text(summary))
    if save:
        click.echo(document, file=save)


if __name__ == "__main__":
    main()
