"""`gateway import`."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gateway.cli.common import ExitCode, Failure, format_option, option, plain_name

if TYPE_CHECKING:
    from gateway.exchange.imported import Imported


@click.group("import")
def import_contract() -> None:
    """Make a contract from a Confluent subject or an ODCS file."""


def _naming_options(command: Callable[..., Any]) -> Callable[..., Any]:
    folder = click.Path(file_okay=False, path_type=Path)
    for add in (
        format_option(),
        option("--topic", callback=plain_name, help="The first version's topic. By default, NAME.valid."),
        option("--source", callback=plain_name, help="The topic that producers write, if it is another."),
        option("--name", callback=plain_name, help="The contract's name. By default, the topic's."),
        option("--dir", "folder", type=folder, default="contracts", help="The folder of contracts."),
    ):
        command = add(command)
    return command


@import_contract.command()
@click.argument("subject")
@option(
    "--registry", required=True, metavar="URL", help="The registry that has the subject. It is only read."
)
@_naming_options
def confluent(
    subject: str,
    registry: str,
    folder: Path,
    name: str | None,
    source: str | None,
    topic: str | None,
    output_format: str,
) -> None:
    """Import SUBJECT with its versions, references, tags and rules."""
    from gateway.exchange.confluent import import_subject
    from gateway.exchange.confluent_subject import read_subject
    from gateway.exchange.imported import named
    from gateway.registry.remote import RemoteRegistry
    from gateway.registry.transport import Credentials

    if not registry.lower().startswith(("http://", "https://")):
        raise click.UsageError("--registry takes a URL that starts with http:// or https://")
    # A subject in a context is written :.context:name.
    plain = subject.rpartition(":")[2] if subject.startswith(":.") else subject
    if not (plain.endswith("-value") or source):
        raise click.UsageError(f"{subject} is not a topic's TOPIC-value: name the topic with --source")
    try:
        remote = RemoteRegistry(registry, credentials=Credentials.from_environment(os.environ))
    except ValueError as error:
        raise Failure(str(error), ExitCode.MISUSE) from None
    with _failures():
        written = plain.removesuffix("-value") if plain.endswith("-value") else str(source)
        contract = named(written, name=name, source_stated=source, topic=topic)
        _finish([import_subject(read_subject(remote, subject), contract)], folder, output_format)


@import_contract.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@_naming_options
def odcs(
    file: Path, folder: Path, name: str | None, source: str | None, topic: str | None, output_format: str
) -> None:
    """Import an Open Data Contract Standard v3 FILE: a contract for each object in it."""
    from gateway.exchange.imported import named
    from gateway.exchange.odcs_document import read_odcs
    from gateway.exchange.odcs_import import import_odcs

    with _failures():
        document = read_odcs(file)
        if len(document.objects) > 1 and (name or source or topic):
            raise click.UsageError(
                f"{file} has several objects, so --name, --source and --topic do not apply"
            )
        start = partial(named, name=name, source_stated=source, topic=topic)
        _finish(import_odcs(document, start), folder, output_format)


@contextmanager
def _failures() -> Iterator[None]:
    from gateway.contract.diagnostics import ContractError
    from gateway.registry.interface import RegistryUnavailable
    from gateway.scaffold.draft import CannotDraft

    try:
        yield
    except (CannotDraft, ContractError) as error:
        raise Failure(str(error)) from None
    except RegistryUnavailable as error:
        raise Failure(str(error), ExitCode.COULD_NOT_CHECK) from None
    except OSError as error:
        raise Failure(f"{error.filename}: {error.strerror}", ExitCode.COULD_NOT_CHECK) from None


def _finish(contracts: list["Imported"], folder: Path, output_format: str) -> None:
    from gateway.check.render import render
    from gateway.check.run import check_folder
    from gateway.exchange.imported import save

    save(contracts, folder)
    done = [
        (folder / each.name, dict.fromkeys(each.notes), check_folder(folder / each.name))
        for each in contracts
    ]
    if output_format == "json":
        described = [
            {
                "folder": str(own),
                "notes": list(map(asdict, notes)),
                "findings": list(map(asdict, report.findings)),
            }
            for own, notes, report in done
        ]
        click.echo(json.dumps({"contracts": described}))
    for own, notes, report in done if output_format == "text" else ():
        click.echo(f"Wrote {own}." + " Left out, or different here:" * bool(notes))
        click.echo("".join(f"  - {note}\n" for note in notes) + render(report, "text"))
        if report.errors:
            click.echo(f"Next: do what the errors say, then: gateway check {own}")
    if any(report.errors for _, _, report in done):
        sys.exit(ExitCode.REFUSED)
