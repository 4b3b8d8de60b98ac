"""`gateway tail`."""

from __future__ import annotations

import io
import json
import os
import re
import sys
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gateway.cli.common import (
    ExitCode,
    Failure,
    bootstrap_option,
    contracts_argument,
    format_option,
    option,
    registry_option,
)

if TYPE_CHECKING:
    from gateway.contract.model import Contract, Output
    from gateway.stream.reader import Run
    from gateway.traffic.tailing import Bookmark, RecordView

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_as_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


@click.command()
@contracts_argument()
@bootstrap_option()
@registry_option()
@option("--topic", help="The source or an output. By default, the source.")
@option("--from-beginning", is_flag=True, help="Start at the oldest record, and not at the next one.")
@option("--until-end", is_flag=True, help="Read from the beginning, and stop where the topic ends now.")
@option("--limit", type=click.IntRange(min=1), help="Stop after this many records.")
@option("--commit-as", "group", metavar="GROUP", help="Go on from this group's offsets, and commit them.")
@option("--reveal", is_flag=True, help="Show tagged values in the clear. It takes the secret.")
@format_option()
def tail(
    folder: Path,
    bootstrap: str,
    registry: str,
    topic: str | None,
    from_beginning: bool,
    until_end: bool,
    limit: int | None,
    group: str | None,
    reveal: bool,
    output_format: str,
) -> None:
    """Print a topic's committed records as they come, decoded, with tagged values protected."""
    if group and from_beginning:
        raise click.UsageError("--commit-as starts at the group's offsets, so leave out --from-beginning")
    with suppress(KeyboardInterrupt):
        from gateway.cli.connecting import connected, existing_registry
        from gateway.cli.loading import configured_keys, required_keys
        from gateway.stream.groups import GroupRunning
        from gateway.traffic.tailing import Bookmark, RecordView, TopicGone, follow

        contract, output = _place(folder, topic)
        keys = required_keys([contract]) if reveal else configured_keys()
        name = topic or contract.source
        with connected(bootstrap) as cluster, existing_registry(registry, cluster) as schemas:
            if (described := cluster.topic(name)) is None:
                raise Failure(f"the topic {name} does not exist", ExitCode.COULD_NOT_CHECK)
            view = RecordView(contract, output, schemas, keys, reveal=reveal)
            try:
                bookmark = Bookmark(cluster, described, group) if group else None
                runs = follow(
                    cluster,
                    described,
                    from_beginning=from_beginning or until_end,
                    until_end=until_end,
                    bookmark=bookmark,
                )
                with closing(runs):
                    _print(runs, view, name, limit, bookmark, as_json=output_format == "json")
            except GroupRunning:
                raise Failure(f"group {group!r} has members\n  fix: stop them, or name another") from None
            except TopicGone as gone:
                raise Failure(str(gone), ExitCode.COULD_NOT_CHECK) from None
            except BrokenPipeError:
                # Python would flush into the closed pipe again as it exits, and complain.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _place(folder: Path, topic: str | None) -> tuple[Contract, Output | None]:
    """In a chain, a topic is one contract's output and the next one's source, whose view hides more."""
    from gateway.api.wire import output_named
    from gateway.cli.loading import contracts_in, one_contract_in

    if topic is None:
        return one_contract_in(folder), None
    contracts = contracts_in(folder)
    for contract in sorted(
        contracts, key=lambda each: (each.source != topic or not each.protects, each.source == topic)
    ):
        if topic == contract.dead_letters:
            raise Failure(f"{topic} holds dead letters: read them with `gateway dlq show`", ExitCode.MISUSE)
        if topic == contract.source or output_named(contract, topic):
            return contract, output_named(contract, topic)
    known = ", ".join(name for each in contracts for name in (each.source, *(o.topic for o in each.outputs)))
    raise Failure(f"no contract in {folder} has the topic {topic}, only {known}", ExitCode.MISUSE)


def _print(
    runs: Iterable[Run | str],
    view: RecordView,
    topic: str,
    limit: int | None,
    bookmark: Bookmark | None,
    *,
    as_json: bool,
) -> None:
    from gateway.stream.reader import envelope_of

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    for run in runs:
        if isinstance(run, str):
            click.echo(run, err=True)
            continue
        view.forget_unknown_schemas()
        lines = []
        for record in run.records[:limit]:
            timestamp = record.timestamp()[1]
            shown = {
                "topic": topic,
                "partition": run.partition,
                "offset": record.offset(),
                "timestamp": timestamp,
            }
            shown |= view.show(envelope_of(record), timestamp)
            lines.append(printable(_as_json(shown) if as_json else _line(shown)) + "\n")
        sys.stdout.write("".join(lines))
        sys.stdout.flush()
        if bookmark and lines:
            bookmark.commit({run.partition: shown["offset"] + 1})
        if limit is not None and not (limit := limit - len(lines)):
            return


def _line(shown: dict[str, Any]) -> str:
    try:
        when = (_EPOCH + timedelta(milliseconds=shown["timestamp"])).isoformat(timespec="milliseconds")[
            :-6
        ] + "Z"
    except OverflowError:
        when = str(shown["timestamp"])
    start = f"{shown['partition']}/{shown['offset']} {when}"
    if cause := shown.get("withheld"):
        field = f" ({cause['field']})" if cause["field"] else ""
        return f"{start} withheld: {cause['rule']}{field}: {cause['message']}"
    version = f" v{shown['version']}" if shown.get("version") else ""
    headers = "".join(f" {_as_json(name)}={_as_json(value)}" for name, value in shown.get("headers", ()))
    value = _as_json(shown["value"]) if "version" in shown else "tombstone"
    return f"{start}{version} key={_as_json(shown['key'])}{headers} {value}"


def printable(line: str) -> str:
    """JSON escapes ESC, but not the 8-bit controls or the marks that reverse text."""
    if line.isprintable():
        return line
    return re.sub(
        "[^ -~]", lambda found: found[0] if found[0].isprintable() else json.dumps(found[0])[1:-1], line
    )
