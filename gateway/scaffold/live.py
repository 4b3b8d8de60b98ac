"""Finds the schema that a topic's producers use."""

from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from gateway.cluster import Cluster, Topic
from gateway.contract.schema_files import self_contained
from gateway.pipeline.frames import read_writer
from gateway.pipeline.framing import read_frame
from gateway.registry.interface import Registry
from gateway.scaffold.draft import CannotDraft, laid_out
from gateway.scaffold.infer import MAX_SAMPLE_BYTES
from gateway.schema.formats import parse_schema
from gateway.schema.jsonschema.text import load
from gateway.schema.model import Schema, SchemaError
from gateway.schema.values import ValueFault
from gateway.stream.reader import Reader, headers_of

_RECORDS = 2000
_MAX_LOOKUPS = 10


@dataclass(slots=True)
class Newest:
    """What a topic's newest records are."""

    topic: str
    total: int = 0
    # How many records name each schema, and one such record for each.
    identifiers: Counter[int | UUID] = field(default_factory=Counter)
    examples: dict[int | UUID, Any] = field(default_factory=dict)
    # Those that are JSON objects with no framing.
    plain: list[dict[str, Any]] = field(default_factory=list)

    @property
    def is_plain_json(self) -> bool:
        return len(self.plain) > self.identifiers.total()

    def share(self, count: int) -> str:
        return f"{count:,} of the newest {self.total:,} records of {self.topic}"

    def add(self, record: Any) -> None:
        self.total += 1
        try:
            identifier = read_frame(record.value(), headers_of(record))[0]
        except ValueFault:
            with suppress(ValueFault):
                self.plain += [value] if isinstance(value := load(record.value()), dict) else []
        else:
            self.identifiers[identifier] += 1
            self.examples[identifier] = record


def read_newest(cluster: Cluster, topic: Topic) -> Newest:
    partitions = range(topic.partitions)
    first = cluster.first_offsets(topic.name, partitions)
    ends = cluster.end_offsets(topic.name, partitions, stable=True)
    depth = max(_RECORDS // topic.partitions, 10)
    ranges = {p: (max(first[p], end - depth), end) for p, end in ends.items() if first[p] < end}
    newest, size = Newest(topic.name), 0
    with closing(Reader(cluster, topic.name)) as reader:
        for record in (each for run in reader.scan(ranges) for each in run.records):
            if (value := record.value()) is not None:
                newest.add(record)
                if (size := size + len(value)) > MAX_SAMPLE_BYTES:
                    break
    if not (newest.plain or newest.identifiers):
        lack = (
            "no record that is a JSON object or has Confluent's schema ID" if newest.total else "no records"
        )
        raise CannotDraft(f"{topic.name} has {lack}: give --schema or --samples instead")
    return newest


def schema_in_use(newest: Newest, registry: Registry) -> tuple[Schema, str]:
    """Return the schema of most of the records, and a sentence on how many have it."""
    for identifier, count in newest.identifiers.most_common(_MAX_LOOKUPS):
        if (found := registry.schema(identifier)) is None:
            continue
        try:
            schema = parse_schema(found.format, found.text, found.references)
            schema = _usable(schema, newest.examples[identifier])
        except (SchemaError, ValueFault) as error:
            raise CannotDraft(f"schema {identifier} cannot be used: {error.message}") from None
        return schema, f"{newest.share(count)} have schema {identifier}."
    raise CannotDraft(f"the registry knows no schema of {newest.topic}: is it the one that producers use?")


def _usable(schema: Schema, record: Any) -> Schema:
    """Only a record says which of a .proto file's messages is meant."""
    if schema.format == "PROTOBUF":
        return read_writer("confluent", record.value(), headers_of(record), lambda _: schema)[0]
    return laid_out(self_contained(schema))
