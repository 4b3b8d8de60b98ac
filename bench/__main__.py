"""`python -m bench`."""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TextIO, TypeAlias

import click
import structlog

from bench import check, features, latency, migration, registry, report, restart, scale, throughput
from bench.contenders import CONTENDERS, Contender
from bench.orders import ORDERS, WORKLOADS
from bench.stage import BenchError
from gateway.local.toolchain import SetupError

Summary: TypeAlias = dict[str, Any]

_progress = partial(click.echo, err=True)


@dataclass(frozen=True, slots=True, kw_only=True)
class _Options:
    schema_format: str
    contenders: list[Contender]
    records: int
    warm_up: int
    rounds: int
    seconds: int
    rates: tuple[int, ...]
    cases: tuple[str, ...]
    only: str
    real_schemas: Path | None
    seed: int

    @property
    def load(self) -> dict[str, Any]:
        return {"records": self.records, "seed": self.seed, "progress": _progress}


def _throughput(o: _Options) -> Summary:
    results = throughput.run(
        WORKLOADS[o.schema_format], o.contenders, warm_up=o.warm_up, rounds=o.rounds, **o.load
    )
    return report.summarize(f"{ORDERS.name} in {o.schema_format}", o.seed, results)


def _latency(o: _Options) -> Summary:
    plan = latency.Plan(rates=o.rates, seconds=o.seconds, warm_up=o.warm_up, backlog=o.records)
    return latency.run(ORDERS, o.contenders, plan, o.seed, _progress)


# What measures each scenario, and what prints its summary.
_SCENARIOS: dict[str, tuple[Callable[[_Options], Summary], Callable[[Summary], str]]] = {
    "throughput": (_throughput, report.as_text),
    "migration": (lambda o: migration.run(ORDERS, warm_up=o.warm_up, **o.load), migration.as_text),
    "latency": (_latency, latency.as_text),
    "restart": (lambda o: restart.run(ORDERS, o.seed, _progress), restart.as_text),
    "scale": (lambda o: scale.run(ORDERS, o.cases, seconds=o.seconds, **o.load), scale.as_text),
    "check": (lambda _: check.run(_progress), check.as_text),
    "registry": (lambda o: registry.run(o.seconds, o.seed, _progress), registry.as_text),
    "features": (lambda o: features.run(o.real_schemas, o.only, o.seed, _progress), features.as_text),
}


@click.command(context_settings={"show_default": True})
@click.option("--scenario", type=click.Choice(list(_SCENARIOS)), default="throughput")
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
    "--rounds", type=click.IntRange(1), default=1, help="For throughput, report the medians of so many."
)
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
@click.option("--only", default="", help="For features, run only the cases with this text in their name.")
@click.option(
    "--real-schemas",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="For features, a folder with ztf-alert/*.avro, fink-lsst/*.avro and debezium/envelope.avsc.",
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
    rounds: int,
    names: tuple[str, ...],
    cases: tuple[str, ...],
    only: str,
    real_schemas: Path | None,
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
    options = _Options(
        schema_format=schema_format,
        contenders=[CONTENDERS[name] for name in chosen],
        records=records,
        warm_up=warm_up or records // 2,
        rounds=rounds,
        seconds=seconds,
        rates=rates,
        cases=cases,
        only=only,
        real_schemas=real_schemas,
        seed=seed,
    )
    measure, as_text = _SCENARIOS[scenario]
    try:
        summary = measure(options)
    except (BenchError, SetupError) as error:
        raise click.ClickException(str(error)) from error
    document = json.dumps(summary, indent=2)
    click.echo(document if output_format == "json" else as_text(summary))
    if save:
        click.echo(document, file=save)


if __name__ == "__main__":
    main()
