"""How long `gateway check`, `impact` and `--help` take, from the process's start to its end."""

import os
import platform
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from bench.formats import CONTRACT
from bench.stage import BenchError

_MANY = 200
_RUNS = 3


def run(progress: Callable[[str], None]) -> dict[str, Any]:
    with TemporaryDirectory() as scratch:
        before, after = _copies(Path(scratch, "before")), _copies(Path(scratch, "after"))
        for schema in after.glob("*/v?.avsc"):
            added = '"fields": [{"name": "note", "type": "string", "default": ""},\n'
            schema.write_text(schema.read_text().replace('"fields": [\n', added, 1))
        commands: list[tuple[str, float, list[Any]]] = [
            ("--help", 0.3, ["--help"]),
            ("check, 1 contract", 1, ["check", CONTRACT]),
            (f"check, {_MANY} contracts", 10, ["check", after]),
            (f"check --against, {_MANY} contracts, all changed", 10, ["check", after, "--against", before]),
            (f"impact, {_MANY} contracts, all changed", 10, ["impact", after, "--against", before]),
            (f"impact, {_MANY} contracts, none changed", 10, ["impact", after, "--against", after]),
        ]
        results = []
        for name, target_s, arguments in commands:
            progress(f"Timing {name}")
            wall, cpu = zip(*(time_command(arguments) for _ in range(_RUNS)), strict=True)
            results.append(
                {
                    "command": name,
                    "seconds": median(wall),
                    "cpu_seconds": median(cpu),
                    "target_seconds": target_s,
                }
            )
    return {
        "format_version": 1,
        "scenario": "check",
        "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        "python": platform.python_version(),
        "results": results,
    }


def _copies(folder: Path) -> Path:
    """Each has names of its own, so that nothing worked out for one serves another."""
    for number in range(_MANY):
        copy = shutil.copytree(CONTRACT, folder / f"orders{number}")
        for file in copy.iterdir():
            text = file.read_text().replace("orders", f"orders{number}").replace("shop", f"shop{number}")
            file.write_text(text.replace("cents", f"cents{number}"))
    return folder


def time_command(arguments: list[Any]) -> tuple[float, float]:
    def cpu_s() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    started, used = time.perf_counter(), cpu_s()
    done = subprocess.run([sys.executable, "-m", "gateway", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise BenchError(f"gateway {arguments[0]} failed: {(done.stderr or done.stdout)[-2000:]}")
    return time.perf_counter() - started, cpu_s() - used


def as_text(summary: dict[str, Any]) -> str:
    row = "{command:<45} {seconds:>7.2f} {cpu_seconds:>7.2f} {target_seconds:>8}"
    return "\n".join(
        [
            f"The median of {_RUNS} runs; Python {summary['python']}; {summary['machine']}",
            "",
            f"{'command':<45} {'wall s':>7} {'CPU s':>7} {'target s':>8}",
            *map(row.format_map, summary["results"]),
        ]
    )
