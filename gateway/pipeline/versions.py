"""Which version a writer's schema stands for."""

from collections.abc import Mapping, Sequence

from gateway.contract.model import Contract, Version
from gateway.schema.codecs import can_read, is_meant_for, same_shape, with_message_of
from gateway.schema.model import Schema
from gateway.schema.types import Record, reachable


def version_of(contract: Contract, writer: Schema, revisions: Mapping[int, Sequence[Schema]]) -> Version:
    """Return the version of a record that has no version header, and for which no `when:` holds."""
    default = contract.versions[contract.default_version]
    versions = sorted(contract.versions.values(), key=lambda v: (v.when is not None, v is not default))
    known = [(v, v.schema) for v in versions]
    known += [(v, with_message_of(v.schema, old)) for v in versions for old in revisions.get(v.number, ())]
    for version, schema in known:
        if same_shape(writer, schema):
            return version
    # A producer's own compatible edit of a newer version would otherwise be a dead letter.
    readers = [version for version in versions if can_read(reader=version.schema, writer=writer)]
    if writer.format == "AVRO" or not readers:
        same_format = (each for each in (default, *versions) if each.schema.format == writer.format)
        return readers[0] if len(readers) == 1 else next(same_format, default)
    # Most Protobuf and JSON schemas can read each other, by ignoring what differs. So the nearest wins.
    written = _fields(writer)
    return min(
        readers,
        key=lambda v: (
            v.when is not None,
            not is_meant_for(reader=v.schema, writer=writer),
            len(_fields(v.schema) ^ written),
        ),
    )


def _fields(schema: Schema) -> set[tuple[str, int | None]]:
    records = (each for each in reachable(schema.type) if isinstance(each, Record))
    return {(member.name, member.number) for record in records for member in record.fields.values()}
