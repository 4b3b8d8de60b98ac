"""Results as a table and as JSON."""

import os
import platform
from collections.abc import Sequence
from dataclasses import asdict
from statistics import median_low
from typing import Any

from bench.contenders import CONTENDERS
from bench.throughput import Throughput
from gateway.local.broker import KAFKA_VERSION

_COLUMNS = (
    ("records", "records", "{:,}"),
    ("records/s", "records_per_second", "{:,.0f}"),
    ("CPU µs/record", "cpu_us_per_record", "{:,.1f}"),
    ("peak RSS MB", "peak_rss_mb", "{:,.0f}"),
    ("time ratio", "time_ratio", "{:,.2f}x"),
    ("CPU ratio", "cpu_ratio", "{:,.2f}x"),
    ("RSS ratio", "rss_ratio", "{:,.2f}x"),
)
_SHORTEST_RELIABLE_S = 2
_FEWEST_TO_WARM_JAVA = 200_000


def heading(scenario: str, workload: str, seed: int) -> dict[str, Any]:
    return {
        "format_version": 1,
        "scenario": scenario,
        "workload": workload,
        "seed": seed,
        "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        "python": platform.python_version(),
        "kafka": KAFKA_VERSION,
    }


def summarize(workload: str, seed: int, rounds: Sequence[Sequence[Throughput]]) -> dict[str, Any]:
    """Each figure is the median over the rounds, and each ratio is taken within a round."""
    results = []
    for runs in zip(*([_with_ratios(each, round_[0]) for each in round_] for round_ in rounds), strict=True):
        figures = {key: [run[key] for run in runs] for key in runs[0]}
        medians = {key: None if None in each else median_low(each) for key, each in figures.items()}
        results.append(medians | {"time_ratios": figures["time_ratio"]})
    return heading("throughput", workload, seed) | {"baseline": rounds[0][0].contender, "results": results}


def _with_ratios(result: Throughput, base: Throughput) -> dict[str, Any]:
    return asdict(result) | {
        "time_ratio": base.records_per_second / result.records_per_second,
        # A tiny run can end within one tick of the CPU clock.
        "cpu_ratio": result.cpu_us_per_record / base.cpu_us_per_record if base.cpu_us_per_record else None,
        "rss_ratio": result.peak_rss_mb / base.peak_rss_mb,
    }


def table(summary: dict[str, Any], label: str, columns: Sequence[tuple[str, str, str]]) -> list[str]:
    """Each column is a title, the key of its figure, and that figure's format."""
    rows = [[label, *(title for title, _, _ in columns)]]
    for result in summary["results"]:
        cells = ("-" if result[key] is None else form.format(result[key]) for _, key, form in columns)
        rows.append([result[label], *cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "{workload}, exactly once, on Kafka {kafka}; Python {python}; {machine}".format_map(summary),
        "",
        *("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]) for name, *cells in rows),
        "",
    ]


def too_brief(summary: dict[str, Any], label: str) -> list[str]:
    brief = ", ".join(each[label] for each in summary["results"] if each["seconds"] < _SHORTEST_RELIABLE_S)
    return (
        [f"Too brief to trust (under {_SHORTEST_RELIABLE_S} s): {brief}. Raise --records."] if brief else []
    )


def as_text(summary: dict[str, Any]) -> str:
    results = summary["results"]
    lines = [
        *table(summary, "contender", _COLUMNS),
        f"A ratio is the contender's cost over that of {summary['baseline']}: above 1, it costs more.",
        "Every output record and the set of dead letters matched the expected result.",
        *too_brief(summary, "contender"),
    ]
    for result in results[1:]:
        if len(ratios := result["time_ratios"]) > 1:
            listed = ", ".join(f"{ratio:.2f}" for ratio in ratios)
            lines.append(f"Medians of {len(ratios)} rounds. Time ratios of {result['contender']}: {listed}.")
    java = [result for result in results if CONTENDERS[result["contender"]].needs_java]
    if any(result["warm_up_records"] < _FEWEST_TO_WARM_JAVA for result in java):
        lines.append(
            f"Unfair to Java, which may still be compiling. Raise --warm-up to {_FEWEST_TO_WARM_JAVA}."
        )
    return "\n".join(lines)
