"""Which event type and version a record is taken for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gateway.cel import Expression
from gateway.contract.events import names_of
from gateway.contract.model import Contract, Version
from gateway.contract.places import Place
from gateway.contract.renames import field_numbers
from gateway.schema.codecs import can_read, is_meant_for, same_shape, with_message_of
from gateway.schema.identifiers import record_name
from gateway.schema.model import Schema
from gateway.schema.types import Record, reachable


@dataclass(frozen=True, slots=True)
class Choice:
    # The contract as the event type sees it.
    contract: Contract
    version: Version
    # For an unframed record, which names none, the version's own schema.
    writer: Schema
    when: Expression | None


def choices_for(
    contract: Contract, writer: Schema | None, stated: int | None, revisions: Mapping[int, Sequence[Schema]]
) -> list[Choice]:
    """Return what a record may be, in the order to try. A last choice with no `when` takes the rest."""
    events = list(contract.by_event)
    if writer and contract.event_names:
        events = [each for each in events if record_name(writer) in names_of(each)] or events
    is_told = len(events) == 1 and (
        writer is None or not contract.event_names or record_name(writer) in names_of(events[0])
    )

    def choice(event: Contract, version: Version, when: Expression | None = None) -> Choice:
        return Choice(event, version, writer or version.schema, when)

    if is_told and stated:
        return [choice(events[0], events[0].versions[stated])]
    choices = [
        choice(event, version, version.when)
        for event in events
        for version in event.versions.values()
        if version.when
        and stated in (None, version.number)
        and (writer is None or can_read(reader=version.schema, writer=writer))
    ]
    if not is_told:
        return choices
    event = events[0]
    # Readers of a version's topic take unframed records for that version, whatever the default is.
    unframed = event.adopted or event.versions[event.default_version]
    return [*choices, choice(event, version_of(event, writer, revisions) if writer else unframed)]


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
    nearest = min(
        readers,
        key=lambda v: (
            v.when is not None,
            not is_meant_for(reader=v.schema, writer=writer),
            len(_fields(v.schema) ^ written),
        ),
    )
    # Even if that version cannot read the record: a dead letter is better than a protected value let out.
    return next((each for each in versions if _would_lose_tags(writer, each, nearest)), nearest)


def _would_lose_tags(writer: Schema, meant: Version, taken: Version) -> bool:
    """Whether the writer has a Protobuf field that `meant` tags, and `taken` reads as an untagged other."""
    if writer.format != "PROTOBUF" or record_name(meant.schema) != record_name(writer):
        return False
    written, own, read = (field_numbers(each.type) for each in (writer, meant, taken))
    tagged = {
        numbers
        for leaf in Place(meant.type).leaves()
        if leaf.tags and (numbers := own.get(leaf.path)) and numbers == written.get(leaf.path)
    }
    return any(
        not leaf.tags and (numbers := read.get(leaf.path)) in tagged and numbers != written.get(leaf.path)
        for leaf in Place(taken.type).leaves()
    )


def _fields(schema: Schema) -> set[tuple[str, int | None]]:
    records = (each for each in reachable(schema.type) if isinstance(each, Record))
    return {(member.name, member.number) for record in records for member in record.fields.values()}
