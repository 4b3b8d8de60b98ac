"""`gateway try`."""

import io
import json
import secrets
import sys
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli.common import ExitCode, Failure, format_option, option

if TYPE_CHECKING:
    from gateway.pipeline.offline import Verdict


@click.command("try")
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, path_type=Path))
@click.argument("file", type=click.File("rb"))
@option("--version", type=int, help="The records' version. By default, each record's own shape tells.")
@format_option()
def try_samples(folder: Path, file: io.BufferedReader, version: int | None, output_format: str) -> None:
    """Run a JSON Lines or Avro container FILE through one contract, with no broker."""
    from gateway.cli.loading import configured_keys, one_contract_in
    from gateway.pipeline.keys import Keys
    from gateway.pipeline.offline import OfflineContract
    from gateway.samples import UnreadableSamples, check_samples

    contract = one_contract_in(folder)
    if version is not None and version not in contract.versions:
        known = ", ".join(map(str, contract.versions))
        raise Failure(f"{contract.name} has no version {version}, only {known}", ExitCode.MISUSE)
    offline = OfflineContract(contract, configured_keys() or Keys(secrets.token_hex(32)))
    show = _show_json if output_format == "json" else _show_text
    totals: Counter[str] = Counter()
    number = 0
    try:
        verdicts = check_samples(file, offline, version=version, timestamp=time.time_ns() // 10**6)
        for number, verdict in enumerate(verdicts, 1):
            show(number, verdict, contract.dead_letters)
            totals.update([*verdict.values, *[contract.dead_letters] * bool(verdict.violations)])
    except UnreadableSamples as error:
        raise Failure(f"{file.name}: {error}", ExitCode.COULD_NOT_CHECK) from None
    if not number:
        raise Failure(f"{file.name} holds no records", ExitCode.COULD_NOT_CHECK)
    if output_format == "text":
        print(f"\n{number:,} records" + "".join(f", {count:,} to {topic}" for topic, count in totals.items()))
    sys.exit(ExitCode.REFUSED if totals[contract.dead_letters] else ExitCode.DONE)


def _show_json(number: int, verdict: "Verdict", dead_letters: str) -> None:
    warnings = {"warnings": [each.summary() for each in verdict.warnings]} if verdict.warnings else {}
    for topic, value in verdict.values.items():
        print(json.dumps({"record": number, "topic": topic, "value": value, **warnings}))
    if verdict.violations:
        violations = [each.summary() for each in verdict.violations]
        print(json.dumps({"record": number, "topic": dead_letters, "violations": violations}))


def _show_text(number: int, verdict: "Verdict", dead_letters: str) -> None:
    for topic, value in verdict.values.items():
        print(f"record {number} -> {topic}: {json.dumps(value, ensure_ascii=False)}")
    for violation in verdict.violations:
        print(f"record {number} -> {dead_letters}: {violation.describe()}")
    for violation in verdict.warnings:
        print(f"record {number} warning: {violation.describe()}")
