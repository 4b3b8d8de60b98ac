"""`gateway produce`."""

from __future__ import annotations

import io
import json
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli.common import ExitCode, Failure, bootstrap_option, format_option, option, registry_option

if TYPE_CHECKING:
    from gateway.cluster import Topic
    from gateway.contract.model import Contract
    from gateway.pipeline.outcome import Headers
    from gateway.traffic.preparing import Prepared
    from gateway.traffic.sending import Outgoing, Sender, Spool

_SHOWN_REFUSALS = 20
# For a record's frame, and the header of its batch.
_OVERHEAD_BYTES = 256


def _headers(_context: click.Context, _parameter: click.Parameter, stated: tuple[str, ...]) -> Headers:
    pairs = [each.partition("=") for each in stated]
    if not all(name and sign and name.isprintable() for name, sign, _ in pairs):
        raise click.BadParameter("write NAME=VALUE")
    return [(name, value.encode(errors="surrogateescape")) for name, _, value in pairs]


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, path_type=Path))
@click.argument("file", metavar="[FILE|-]", type=click.File("rb"), required=False)
@bootstrap_option()
@registry_option()
@option("--generate", "count", type=click.IntRange(min=1), metavar="N", help="Make up N sound records.")
@option("--seed", type=int, default=0, help="The same seed makes up the same records.")
@option("--version", type=int, help="The records' version, which goes in their gateway.version header.")
@option(
    "--key",
    "key_paths",
    multiple=True,
    metavar="PATH",
    help="The field that is each record's key. Of several, the first that a record has.",
)
@option("--header", "headers", multiple=True, metavar="NAME=VALUE", callback=_headers, help="Repeatable.")
@option("--rate", type=click.FloatRange(min=0, min_open=True), help="The most records a second.")
@option("--allow-invalid", is_flag=True, help="Send FILE's records even if they would become dead letters.")
@option("--tombstones", is_flag=True, help="Send each record's key with no value, which deletes that key.")
@option(
    "--create-source",
    "partitions",
    type=click.IntRange(1, 1000),
    metavar="PARTITIONS",
    help="Create the source with this many partitions, unless it exists.",
)
@format_option()
def produce(
    folder: Path,
    file: io.BufferedReader | None,
    bootstrap: str,
    registry: str,
    count: int | None,
    seed: int,
    version: int | None,
    key_paths: tuple[str, ...],
    headers: Headers,
    rate: float | None,
    allow_invalid: bool,
    tombstones: bool,
    partitions: int | None,
    output_format: str,
) -> None:
    """Send a JSON Lines or Avro container FILE, or generated records, to one contract's source."""
    from gateway.cli.connecting import connected, started_registry
    from gateway.cli.loading import one_contract_in
    from gateway.contract.load import read_contract
    from gateway.pipeline.framing import VERSION_HEADER
    from gateway.registry.interface import RegistryRefusal
    from gateway.samples import UnreadableSamples
    from gateway.traffic.preparing import Preparer
    from gateway.traffic.sending import Sender, Spool

    if (file is None) == (count is None):
        raise click.UsageError("after DIR, give a FILE, or - for standard input, or --generate N")
    contract = one_contract_in(folder)
    _require_known(contract, version, key_paths)
    if tombstones and not (key_paths or contract.key):
        raise Failure("a tombstone needs a key: give --key PATH", ExitCode.MISUSE)
    preparer = Preparer(contract, key_paths, headers, time.time_ns() // 10**6)
    stated = [] if version is None else [(VERSION_HEADER, b"%d" % version)]
    with connected(bootstrap) as cluster, closing(Spool()) as spool:
        if partitions:
            cluster.ensure_topic(contract.source, partitions=partitions)
        source = _writable(cluster.topic(contract.source), contract, key_paths)
        room = source.max_record_bytes - _OVERHEAD_BYTES - sum(len(n) + len(v or b"") + 8 for n, v in headers)
        records: Iterable[Outgoing] = spool
        invalid = 0
        if file is None:
            document = read_contract(contract.spot.file.path).document
            made = preparer.generated(document.examples if document else {}, version, seed)
            records = _generated(islice(made, count), contract, spool)
        else:
            try:
                samples = preparer.samples(file, version)
                invalid = _check_all(samples, spool, contract, room, allow_invalid or tombstones)
            except UnreadableSamples as error:
                raise Failure(f"{file.name}: {error}. Nothing was sent.", ExitCode.COULD_NOT_CHECK) from None
        with started_registry(registry, cluster) as schemas:
            try:
                sender = Sender(cluster, contract, source, schemas, [*headers, *stated])
                for writer in () if tombstones else spool.writers:
                    sender.frame_for(writer)
                try:
                    sender.send(records, rate, tombstones=tombstones)
                finally:
                    noun = "tombstone" if tombstones else "record"
                    _report(sender, source.name, noun, 0 if tombstones else invalid, output_format)
            except RegistryRefusal as refusal:
                raise Failure(f"the registry will not take the records' schema: {refusal}") from None
    if sender.failures:
        causes = "".join(f"\n  {number:,}: {cause}" for cause, number in sender.failures.items())
        raise Failure(
            f"sending stopped, because Kafka did not confirm these:{causes}", ExitCode.COULD_NOT_CHECK
        )


def _require_known(contract: Contract, version: int | None, key_paths: tuple[str, ...]) -> None:
    from gateway.api.contract import require_known
    from gateway.traffic.preparing import unknown_key_paths

    try:
        require_known(contract, version)
    except LookupError as error:
        raise Failure(str(error), ExitCode.MISUSE) from None
    if unknown := unknown_key_paths(contract, key_paths):
        message = f"--key: no version of {contract.name} has a field {unknown[0]!r} outside a list or map"
        raise Failure(message, ExitCode.MISUSE)


def _writable(source: Topic | None, contract: Contract, key_paths: tuple[str, ...]) -> Topic:
    if source is None:
        fix = "create it first, or pass --create-source PARTITIONS"
        message = f"the source topic {contract.source} does not exist\n  fix: {fix}"
        raise Failure(message, ExitCode.COULD_NOT_CHECK)
    if source.compacted and not (key_paths or contract.key):
        raise Failure(
            f"{source.name} is compacted, so its records need keys: give --key PATH", ExitCode.MISUSE
        )
    return source


def _check_all(
    prepared: Iterable[Prepared], spool: Spool, contract: Contract, room: int, allow_invalid: bool
) -> int:
    """Spool the records and return how many are invalid, or refuse them all."""
    from gateway.api.wire import misleads_readers
    from gateway.traffic.sending import Outgoing

    number = invalid = refused = unsendable = 0
    for number, (verdict, key) in enumerate(prepared, 1):
        causes = [each.describe() for each in verdict.violations]
        invalid += bool(causes)
        can_go = verdict.sent is not None
        if verdict.sent and len(verdict.sent[1]) + len(key or b"") > room:
            causes, can_go = [*causes, f"it is too large for {contract.source} (max.message.bytes)"], False
        if verdict.sent and (cause := misleads_readers(contract, verdict.sent[0])):
            causes.append(cause)
        if causes and not (allow_invalid and can_go):
            refused, unsendable = refused + 1, unsendable + (not can_go)
            for cause in causes if refused <= _SHOWN_REFUSALS else ():
                click.echo(f"record {number}: {cause}", err=True)
        elif verdict.sent and not refused:
            spool.add(Outgoing(*verdict.sent, key))
    if not number:
        raise Failure("there are no records to send", ExitCode.COULD_NOT_CHECK)
    if refused:
        fix = "correct them" if unsendable else "correct them, or send them anyway with --allow-invalid"
        fix += f". {unsendable:,} cannot be sent even with --allow-invalid" * bool(unsendable)
        raise Failure(f"{refused:,} of {number:,} records are refused. Nothing was sent.\n  fix: {fix}")
    return invalid


def _generated(prepared: Iterator[Prepared], contract: Contract, spool: Spool) -> Iterator[Outgoing]:
    """The first records are made at once, so that a contract that defeats the search sends nothing."""
    from gateway.api.wire import misleads_readers
    from gateway.traffic.generating import CannotGenerate
    from gateway.traffic.sending import Outgoing

    def outgoing() -> Iterator[Outgoing]:
        try:
            yield from (Outgoing(*verdict.sent, key) for verdict, key in prepared if verdict.sent)
        except CannotGenerate as obstacles:
            raise Failure(
                f"found no record that satisfies {contract.name}. The nearest breaks:\n{obstacles}\n"
                "  fix: correct any --key or --header that this names. "
                "If a rule or a pattern is in the way, add a sound record under 'examples', or give a FILE"
            ) from None

    records = outgoing()
    for record in islice(records, 20 * len(contract.by_event)):
        if cause := misleads_readers(contract, record.writer):
            raise Failure(cause)
        spool.add(record)
    return chain(spool, records)


def _report(sender: Sender, topic: str, noun: str, invalid: int, output_format: str) -> None:
    failed = sender.sent - sender.delivered
    if output_format == "json":
        click.echo(
            json.dumps({"topic": topic, "delivered": sender.delivered, "failed": failed, "invalid": invalid})
        )
    else:
        note = f", {invalid:,} of them invalid" * bool(invalid and not failed)
        click.echo(f"Delivered {sender.delivered:,} {noun}{'s' * (sender.delivered != 1)} to {topic}{note}.")
