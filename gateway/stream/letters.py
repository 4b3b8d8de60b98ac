"""Reads a contract's dead letters."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gateway.cluster import Cluster
from gateway.pipeline.dead_letter import DeadLetter, Envelope, UnreadableDeadLetter, read_dead_letter
from gateway.pipeline.keys import Keys
from gateway.stream.ledger import Selection
from gateway.stream.reader import Reader, envelope_of


@dataclass(frozen=True, slots=True)
class Filed:
    """A record of the DLQ. `letter` is None if it is not in a format that this release knows."""

    partition: int
    offset: int
    written_ms: int
    letter: DeadLetter | None


def read_letters(cluster: Cluster, reader: Reader, ends: Mapping[int, int]) -> Iterator[Filed]:
    first = cluster.first_offsets(reader.topic, ends)
    for run in reader.scan({partition: (first[partition], end) for partition, end in ends.items()}):
        for record in run.records:
            try:
                letter = read_dead_letter(envelope_of(record))
            except UnreadableDeadLetter:
                letter = None
            yield Filed(run.partition, record.offset(), record.timestamp()[1], letter)


def selected_outputs(letter: DeadLetter, written_ms: int, selection: Selection) -> tuple[str, ...] | None:
    """Return the missed outputs that the selection asks about, or None if it leaves this letter out."""
    outputs = tuple(topic for topic in letter.outputs if not selection.outputs or topic in selection.outputs)
    chosen = (
        (outputs or not selection.outputs)
        and (not selection.rules or any(each.rule in selection.rules for each in letter.violations))
        and (not selection.records or (letter.partition, letter.offset) in selection.records)
        and (selection.since_ms is None or written_ms >= selection.since_ms)
        and (selection.until_ms is None or written_ms < selection.until_ms)
    )
    return outputs if chosen else None


def original_of(letter: DeadLetter, keys: Keys | None, cluster: Cluster, source: Reader) -> Envelope:
    """Return the record as it was sent, from the source if the letter only points at it."""
    if letter.payload != "pointer":
        return letter.original([keys] if keys else [])
    partition, offset = letter.partition, letter.offset
    first, end = (
        cluster.first_offsets(source.topic, [partition]),
        cluster.end_offsets(source.topic, [partition]),
    )
    if letter.topic == source.topic and first[partition] <= offset < end[partition]:
        for run in source.scan({partition: (offset, offset + 1)}):
            for record in run.records:
                try:
                    # Not `envelope_of`, which would go on without headers that it cannot read.
                    return Envelope(key=record.key(), value=record.value(), headers=record.headers() or ())
                except (UnicodeDecodeError, SystemError):
                    raise UnreadableDeadLetter("a header's name is not UTF-8") from None
    raise UnreadableDeadLetter("it points at a source record that is gone")
