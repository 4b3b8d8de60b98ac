"""`gateway init`."""

from pathlib import Path
from typing import TYPE_CHECKING, get_args

import click

from gateway.cli.common import ExitCode, Failure, option, plain_name
from gateway.contract.framings import Framing

if TYPE_CHECKING:
    from gateway.contract.load import Reading
    from gateway.schema.model import Schema

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_INFERRED = "The schema is inferred, so read it: a record that it does not describe is a dead letter."


@click.command()
@click.argument("name", callback=plain_name)
@option("--schema", type=_FILE, help="Start from this schema file.")
@option("--samples", type=_FILE, help="Start from these JSON records.")
@option(
    "--from-topic",
    metavar="TOPIC",
    callback=plain_name,
    help="Start from this topic, and make it the source.",
)
@option("--next-version", type=_FILE, metavar="NEW_SCHEMA", help="Add a version with this schema to NAME.")
@option("--message", help="The records' message, where a .proto file has several.")
@option(
    "--framing",
    type=click.Choice(get_args(Framing)),
    metavar="FRAMING",
    help="How records name their schema. By default confluent, or none for --samples.",
)
@option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default="contracts",
    help="The folder of contracts.",
)
@option("--source", callback=plain_name, help="The topic that producers write. By default, NAME.raw.")
@option(
    "--topic", callback=plain_name, help="The topic to write. By default NAME, or NAME.vN for a next version."
)
@option("--bootstrap", metavar="HOST:PORT", help="Kafka's bootstrap servers, for --from-topic.")
@option("--registry", metavar="URL", help="The registry that producers use, if any, for --from-topic.")
def init(
    name: str,
    schema: Path | None,
    samples: Path | None,
    from_topic: str | None,
    next_version: Path | None,
    message: str | None,
    framing: Framing | None,
    folder: Path,
    source: str | None,
    topic: str | None,
    bootstrap: str | None,
    registry: str | None,
) -> None:
    """Draft the contract NAME, or its next version."""
    from gateway.check.render import render
    from gateway.check.run import check_folder
    from gateway.contract.diagnostics import ContractError
    from gateway.contract.load import FILE_NAMES
    from gateway.scaffold.draft import CannotDraft, schema_in
    from gateway.scaffold.infer import infer_schema, read_samples
    from gateway.scaffold.new_contract import draft_contract
    from gateway.scaffold.next_version import draft_next_version

    if sum(each is not None for each in (schema, samples, from_topic, next_version)) != 1:
        raise click.UsageError("give one of --schema, --samples, --from-topic and --next-version")
    if (source or framing) and (from_topic or next_version):
        raise click.UsageError("--source and --framing go only with --schema or --samples")
    try:
        if next_version:
            reading = _existing(folder, name)
            file, draft = (
                reading.path,
                draft_next_version(reading, next_version, topic=topic, message=message),
            )
        else:
            file, source = folder / name / FILE_NAMES[0], source or from_topic or f"{name}.raw"
            if any((file.parent / each).exists() for each in FILE_NAMES):
                raise Failure(f"{file.parent} already has a contract: to add to it, use --next-version")
            if from_topic:
                found, framing = _schema_of_topic(name, from_topic, bootstrap, registry)
            elif samples:
                found, framing = infer_schema(name, read_samples(samples), str(samples)), framing or "none"
                click.echo(_INFERRED)
            else:
                assert schema is not None
                found = schema_in(schema, message=message)
            topic = topic or (f"{name}.valid" if name == source else name)
            draft = draft_contract(name, found, source=source, topic=topic, framing=framing or "confluent")
        draft.save(file)
    except (CannotDraft, ContractError) as error:
        raise Failure(str(error)) from None
    except OSError as error:
        raise Failure(f"{error.filename}: {error.strerror}") from None
    click.echo(f"Wrote {file} and {file.parent / draft.schema_name}.")
    report = check_folder(file.parent)
    click.echo(render(report, "text"))
    used = "embedded" if framing == "none" else "URL"
    run = f"gateway run {file.parent} --bootstrap {bootstrap or 'HOST:PORT'} --registry {used}"
    click.echo(
        f"Next: finish the draft, then: gateway check {file.parent}" if report.errors else f"Next: {run}"
    )


def _existing(folder: Path, name: str) -> "Reading":
    from gateway.contract.diagnostics import ContractError
    from gateway.contract.load import read_contracts

    readings, _ = read_contracts(folder)
    for reading in readings:
        if (reading.document.name if reading.document else reading.path.parent.name) == name:
            if reading.errors:
                raise Failure(f"correct the contract first:\n{ContractError(reading.errors)}")
            return reading
    raise Failure(f"{folder} has no contract named {name}: give its folder with --dir", ExitCode.MISUSE)


def _schema_of_topic(
    contract: str, name: str, bootstrap: str | None, registry: str | None
) -> tuple["Schema", Framing]:
    from gateway.cli.connecting import connected, existing_registry
    from gateway.scaffold.infer import infer_schema
    from gateway.scaffold.live import read_newest, schema_in_use

    if not bootstrap:
        raise click.UsageError("--from-topic needs --bootstrap")
    with connected(bootstrap) as cluster:
        if (topic := cluster.topic(name)) is None:
            raise Failure(f"the topic {name} does not exist")
        newest = read_newest(cluster, topic)
        if newest.is_plain_json:
            schema = infer_schema(contract, newest.plain, name)
            click.echo(f"{newest.share(len(newest.plain))} are plain JSON objects.\n{_INFERRED}")
            return schema, "none"
        if not registry:
            raise click.UsageError(f"the records of {name} name their schemas: give --registry")
        with existing_registry(registry, cluster) as schemas:
            schema, share = schema_in_use(newest, schemas)
    click.echo(share)
    return schema, "confluent"
