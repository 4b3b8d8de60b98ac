"""Finds the schema that a topic's producers use."""

from collections import Counter
from contextlib import closing, suppress
from typing import Any
from uuid import UUID

from gateway.cluster import Cluster, Topic
from gateway.contract.schema_files import self_contained
from gateway.pipeline.frames import read_writer
from gateway.pipeline.framing import read_frame
from gateway.registry.interface import Registry
from gateway.scaffold.draft import CannotDraft, laid_out
from gateway.schema.formats import parse_schema
from gateway.schema.model import Schema, SchemaError
from gateway.schema.values import ValueFault
from gateway.stream.reader import Reader, headers_of

_RECORDS = 2000
_MAX_LOOKUPS = 10


def schema_in_use(cluster: Cluster, topic: Topic, registry: Registry) -> tuple[Schema, str]:
    """Return the schema of most of the newest records, and a sentence on how many have it."""
    identifiers, examples, total = _newest_identifiers(cluster, topic)
    if not total:
        raise CannotDraft(f"{topic.name} has no records: give --schema or --samples instead")
    for identifier, count in identifiers.most_common(_MAX_LOOKUPS):
        if (found := registry.schema(identifier)) is None:
            continue
        try:
            schema = _usable(parse_schema(found.format, found.text, found.references), examples[identifier])
        except (SchemaError, ValueFault) as error:
            raise CannotDraft(f"schema {identifier} cannot be used: {error.message}") from None
        return schema, f"{count:,} of the newest {total:,} records of {topic.name} have schema {identifier}."
    if identifiers:
        raise CannotDraft(f"the registry knows no schema of {topic.name}: is it the one that producers use?")
    raise CannotDraft(f"the records of {topic.name} have no schema ID, so a contract would refuse them all")


def _usable(schema: Schema, record: Any) -> Schema:
    """Only a record says which of a .proto file's messages is meant."""
    if schema.format == "PROTOBUF":
        return read_writer("confluent", record.value(), headers_of(record), lambda _: schema)[0]
    return laid_out(self_contained(schema))


def _newest_identifiers(
    cluster: Cluster, topic: Topic
) -> tuple[Counter[int | UUID], dict[int | UUID, Any], int]:
    """Return how many records have each schema, one such record for each, and how many were read."""
    partitions = range(topic.partitions)
    first = cluster.first_offsets(topic.name, partitions)
    ends = cluster.end_offsets(topic.name, partitions, stable=True)
    depth = max(_RECORDS // topic.partitions, 10)
    ranges = {p: (max(first[p], end - depth), end) for p, end in ends.items() if first[p] < end}
    identifiers: Counter[int | UUID] = Counter()
    examples, total = {}, 0
    with closing(Reader(cluster, topic.name)) as reader:
        for record in (each for run in reader.scan(ranges) for each in run.records):
            if (value := record.value()) is not None:
                total += 1
                with suppress(ValueFault):
                    identifier = read_frame(value, headers_of(record))[0]
                    identifiers[identifier] += 1
                    examples[identifier] = record
    return identifiers, examples, total
