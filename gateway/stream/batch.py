"""Turns source records into what a transaction writes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from operator import itemgetter
from typing import Any, TypeAlias

import cramjam

from gateway.cluster import Topic
from gateway.pipeline.dead_letter import DeadLetterWriter, Envelope, reasons_for
from gateway.pipeline.framing import PREFIX_BYTES, SOURCE_HEADER, forwarded_headers, last_header, lineage
from gateway.pipeline.keys import Keys
from gateway.pipeline.outcome import Headers, Outcome, Violation, rejection
from gateway.pipeline.pipeline import Pipeline
from gateway.pipeline.protection import Protection
from gateway.pipeline.reframing import reframer
from gateway.schema.avro.binary import MAX_ITEMS

# A record's key, timestamp, outgoing headers and outcome, and the record itself if its headers can be read.
Row: TypeAlias = tuple[bytes | None, int, Headers, Outcome, Any]
# What to write: key, timestamp, headers and value.
Write: TypeAlias = tuple[bytes | None, int, Headers, bytes | None]

# An outcome's value for a tombstone, which None cannot be: that is a miss.
_TOMBSTONE = b""
_MAX_HEADER_NAMES = 1000
# Covers the lineage header and a record's own framing.
_RECORD_OVERHEAD_BYTES = 512


@dataclass(slots=True)
class Batch:
    """The writes for one source partition. Sending empties `writes` and `letters`, and leaves the counts."""

    partition: int
    writes: dict[str, list[Write]] = field(default_factory=dict)
    letters: list[Envelope] = field(default_factory=list)
    written: Counter[str] = field(default_factory=Counter)
    invalid: int = 0
    violations: Counter[Violation] = field(default_factory=Counter)
    # How many of the letters each output missed.
    missed: Counter[str] = field(default_factory=Counter)
    size: int = 0

    @property
    def has_writes(self) -> bool:
        return bool(self.letters) or any(self.writes.values())

    def add(self, topic: str, writes: Sequence[Write]) -> None:
        self.writes.setdefault(topic, []).extend(writes)
        self.written[topic] += len(writes)


class Stalled(Exception):
    """The record at `offset` met an outage or a bug, which is the `__cause__`. The earlier ones are done."""

    def __init__(self, offset: int) -> None:
        self.offset = offset


class Transformer:
    """Serves one set of outputs. A record here is a Kafka message, or anything with its accessors."""

    def __init__(
        self, pipeline: Pipeline, topics: Mapping[str, Topic], keys: Keys | None, *, reframe: bool = True
    ) -> None:
        """Without `reframe`, values stay as the pipeline gives them: to be compared, and not sent."""
        contract = pipeline.contract
        self.pipeline = pipeline
        self._source = contract.source
        self._topics = topics
        self._letters = DeadLetterWriter(contract.name, keys if contract.protects else None)
        self._envelopes = [Protection(output, keys).envelope() for output in pipeline.outputs]
        self._reframers = [reframer(pipeline, output) if reframe else None for output in pipeline.outputs]
        self._tombstone = ((), *[_TOMBSTONE] * len(pipeline.outputs))
        # While producers move between two topics, each is derived from the other.
        self._came_from = {f"{topic}/".encode(): index for index, topic in enumerate(pipeline.topics, 1)}
        # The names of headers that are only passed on, each with the bytes that it takes.
        self._ordinary_headers: dict[str, int] = {}

    def transform(self, records: Sequence[Any], batch: Batch) -> None:
        """Add the records' writes to the batch. Raises Stalled."""
        self.pipeline.forget_unknown_schemas()
        rows: list[Row] = []
        add, ordinary, route_for = rows.append, self._ordinary_headers, self.pipeline.by_prefix.get
        process, template = self._process, lineage(self._source, batch.partition, 0)[:-1] + b"%d"
        envelope_bytes = 0
        try:
            for record in records:
                value, key, timestamp = record.value(), record.key(), record.timestamp()[1]
                source = SOURCE_HEADER, template % record.offset()
                if key:
                    envelope_bytes += len(key)
                try:
                    headers = record.headers() or ()
                    for name, content in headers:
                        envelope_bytes += ordinary[name] + len(content or b"")
                except (UnicodeDecodeError, SystemError):
                    outcome, headers, record = self._bad_header(value), (), None
                except KeyError:
                    outcome = self._without_return(process(value, key, headers, timestamp), headers)
                    headers = self._forwarded(headers)
                    envelope_bytes += Envelope(key=None, value=None, headers=headers).size
                else:
                    # With these headers `process` would only find this route, at the price of a call.
                    route = value and len(value) <= MAX_ITEMS and route_for(value[:PREFIX_BYTES])
                    try:
                        outcome = (
                            route(value, PREFIX_BYTES, key, headers, timestamp)
                            if route
                            else process(value, key, headers, timestamp)
                        )
                    except RecursionError:
                        outcome = process(value, key, headers, timestamp)
                add((key, timestamp, [*headers, source], outcome, record))
        except Exception as error:
            raise Stalled(records[len(rows)].offset()) from error
        finally:
            self._distribute(rows, envelope_bytes, batch)

    def _process(self, value: bytes | None, key: bytes | None, headers: Headers, timestamp: int) -> Outcome:
        return self._tombstone if value is None else self.pipeline.process(value, key, headers, timestamp)

    def _forwarded(self, headers: Headers) -> Headers:
        forwarded = forwarded_headers(headers)
        if len(self._ordinary_headers) < _MAX_HEADER_NAMES:
            self._ordinary_headers.update({name: len(name.encode()) + 10 for name, _ in forwarded})
        return forwarded

    def _bad_header(self, value: bytes | None) -> Outcome:
        """The client cannot give such headers. A delete must arrive even so, and goes without them."""
        if value is None:
            return self._tombstone
        return rejection("identify", "bad-header", "a header's name is not UTF-8", "", self.pipeline.topics)

    def _without_return(self, outcome: Outcome, headers: Headers) -> Outcome:
        """A record never goes back to the topic that it was derived from."""
        origin = last_header(headers, SOURCE_HEADER)
        index = origin and self._came_from.get(origin[: origin.find(b"/") + 1])
        if not index or not self.pipeline.contract.monitors_source:
            return outcome
        topic = self.pipeline.topics[index - 1]
        found = tuple(each for violation in outcome[0] if (each := violation.without(topic)))
        return (found, *outcome[1:index], None, *outcome[index + 1 :])

    def _distribute(self, rows: list[Row], envelope_bytes: int, batch: Batch) -> None:
        refused: dict[int, tuple[Violation, ...]] = {}
        for index, name in enumerate(self.pipeline.topics, 1):
            writes: list[Write] = [
                (key, timestamp, headers, value or None)
                for key, timestamp, headers, outcome, _ in rows
                if (value := outcome[index]) is not None
            ]
            # More than any one of the records takes, and quick to find.
            size = envelope_bytes + sum(map(len, filter(None, map(itemgetter(3), writes))))
            if protect := self._envelopes[index - 1]:
                writes = [
                    (key, ts, headers, value)
                    for k, ts, h, value in writes
                    for key, headers in [protect(k, h)]
                ]
                size = sum(map(_size, writes))
            if reframe := self._reframers[index - 1]:
                writes = [
                    (k, ts, *reframe(h, value)) if value else (k, ts, h, None) for k, ts, h, value in writes
                ]
                size = sum(map(_size, writes))
            topic, size = self._topics[name], size + _RECORD_OVERHEAD_BYTES
            batch.size += size
            if size > topic.max_record_bytes or (topic.compacted and None in map(itemgetter(0), writes)):
                sent = [position for position, row in enumerate(rows) if row[3][index] is not None]
                verdicts = [_refusal(write, topic) for write in writes]
                for position, violation in zip(sent, verdicts, strict=True):
                    if violation:
                        refused[position] = (*refused.get(position, ()), violation)
                writes = [write for write, violation in zip(writes, verdicts, strict=True) if not violation]
            batch.add(name, writes)
        violations = [row[3][0] for row in rows]
        for position, found in refused.items():
            violations[position] += found
        if any(violations):
            self._report(rows, violations, batch)

    def _report(self, rows: list[Row], violations: list[tuple[Violation, ...]], batch: Batch) -> None:
        # A broken producer breaks each record in the same way.
        causes = {}
        for found, count in Counter(filter(None, violations)).items():
            for violation in found:
                batch.violations[violation] += count
            if blocking := tuple(violation for violation in found if violation.blocks):
                for topic in {topic for violation in blocking for topic in violation.outputs}:
                    batch.missed[topic] += count
                reasons = reasons_for(blocking)
                causes[found] = reasons, Envelope(None, None, reasons).size + _RECORD_OVERHEAD_BYTES
                batch.invalid += count
        max_bytes = self._topics[self.pipeline.contract.dead_letters].max_record_bytes
        for (key, timestamp, outgoing, _, record), found in compress(
            zip(rows, violations, strict=True), violations
        ):
            if cause := causes.get(found):
                reasons, added_bytes = cause
                original = None if record is None else Envelope(key, record.value(), record.headers() or ())
                source = outgoing[-1][1] or b""
                batch.letters.append(self._letters.write(original, source, timestamp, reasons, max_bytes))
                batch.size += added_bytes + (original.size if original else 0)


def _size(write: Write) -> int:
    key, _, headers, value = write
    return Envelope(key=key, value=value, headers=headers).size


def _refusal(write: Write, topic: Topic) -> Violation | None:
    """Return why the broker would refuse this one record. Sending it would hold the output for ever."""
    key, value, size = write[0], write[3], _size(write)
    if size > topic.max_record_bytes and value:
        # The broker's limit is on compressed bytes. The margin covers a difference between two LZ4s.
        size += len(cramjam.lz4.compress(value, level=0)) * 11 // 10 - len(value)
    if size > topic.max_record_bytes:
        rule, message = (
            "too-large",
            f"the record is over the topic's limit of {topic.max_record_bytes:,} bytes",
        )
    elif key is None and topic.compacted:
        rule, message = "missing-key", "a compacted topic takes no record without a key"
    else:
        return None
    return Violation(stage="encode", rule=rule, field="", message=message, outputs=(topic.name,))
