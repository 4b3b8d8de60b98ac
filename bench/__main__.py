"""`python -m bench`."""

import json
import logging
from functools import partial
from typing import TextIO

import click
import structlog

from bench import check, latency, migration, registry, report, restart, scale, throughput
from bench.contenders import CONTENDERS
from bench.orders import ORDERS, WORKLOADS
from bench.stage import BenchError
from gateway.local.toolchain import SetupError


@click.command(context_settings={"show_default": True})
@click.option(
    "--scenario",
    type=click.Choice(["throughput", "migration", "latency", "restart", "scale", "check", "registry"]),
    default="throughput",
)
@click.option(
    "--workload",
    "schema_format",
    type=click.Choice(list(WORKLOADS)),
    default="avro",
    help="The format of the reference job's schemas, for throughput.",
)
@click.option(
    "--records", type=click.IntRange(100), default=1_000_000, help="Records to measure, or to backfill."
)
@click.option(
    "--seconds", type=click.IntRange(1), default=20, help="How long each latency or idle time is measured."
)
@click.option(
    "--rate",
    "rates",
    type=click.IntRange(1),
    multiple=True,
    default=(100, 10_000),
    help="Records a second, for latency.",
)
@click.option("--warm-up", type=click.IntRange(1), help="Records before those.  [default: half as many]")
@click.option(
    "--contender",
    "-c",
    "names",
    type=click.Choice(list(CONTENDERS)),
    multiple=True,
    help="Run only these; repeat it for each. The first is the baseline of the ratios.",
)
@click.option(
    "--case", "cases", type=click.Choice(list(scale.CASES)), multiple=True, help="Run only these, for scale."
)
@click.option("--streams", is_flag=True, help="Add the Kafka Streams peers, which are built with Maven.")
@click.option("--seed", default=1, help="Decides the input.")
@click.option("--format", "output_format", type=click.Choice(["text", "json"]), default="text")
@click.option("--save", type=click.File("w", lazy=True), help="Also write the JSON to this file.")
def main(
    scenario: str,
    schema_format: str,
    records: int,
    seconds: int,
    rates: tuple[int, ...],
    warm_up: int | None,
    names: tuple[str, ...],
    cases: tuple[str, ...],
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
    if scenario == "migration" and (streams or set(names) - {"gateway"}):
        raise click.UsageError("only the gateway runs migrations")
    usual = [name for name, each in CONTENDERS.items() if not each.needs_java]
    chosen = list(names) or (usual if scenario == "throughput" else ["gateway"])
    chosen += [
        name for name, each in CONTENDERS.items() if streams and each.needs_java and name not in chosen
    ]
    if schema_format != "avro" and (
        scenario != "throughput" or any(CONTENDERS[n].needs_java for n in chosen)
    ):
        raise click.UsageError(f"{schema_format} is measured for throughput only, and has no Java peers")
    contenders, warm_up = [CONTENDERS[name] for name in chosen], warm_up or records // 2
    progress = partial(click.echo, err=True)
    try:
        if scenario == "throughput":
            results = throughput.run(
                WORKLOADS[schema_format],
                contenders,
                records=records,
                warm_up=warm_up,
                seed=seed,
                progress=progress,
            )
            summary, as_text = (
                report.summarize(f"{ORDERS.name} in {schema_format}", seed, results),
                report.as_text,
            )
        elif scenario == "registry":
            summary, as_text = registry.run(seconds, seed, progress), registry.as_text
        elif scenario == "check":
            summary, as_text = check.run(progress), check.as_text
        elif scenario == "restart":
            summary, as_text = restart.run(ORDERS, seed, progress), restart.as_text
        elif scenario == "scale":
            summary = scale.run(ORDERS, cases, records=records, seconds=seconds, seed=seed, progress=progress)
            as_text = scale.as_text
        elif scenario == "migration":
            summary = migration.run(ORDERS, records=records, warm_up=warm_up, seed=seed, progress=progress)
            as_text = migration.as_text
        else:
            plan = latency.Plan(rates=rates, seconds=seconds, warm_up=warm_up, backlog=records)
            summary, as_text = latency.run(ORDERS, contenders, plan, seed, progress), latency.as_text
    except (BenchError, SetupError) as error:
        raise click.ClickException(str(error)) from error
    document = json.dumps(summary, indent=2)
    click.echo(document if output_format == "json" else as_text(summary))
    if save:
        click.echo(document, file=save)


if __name__ == "__main__":
    main()
