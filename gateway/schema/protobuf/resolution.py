"""Reads a writer's bytes as another schema's message. Fields match by number, whatever their names."""

from collections.abc import Iterator
from typing import Any

from gateway.schema.convert import Mismatch
from gateway.schema.model import Schema
from gateway.schema.protobuf import well_known
from gateway.schema.protobuf.compatibility import declarations, describe_field, is_reserved, widens
from gateway.schema.protobuf.model import KINDS, as_protobuf, element_of, is_map, root_of
from gateway.schema.types import join_path
from gateway.schema.values import ValueFault


class OtherMessage(Mismatch):
    def __init__(self, written: str, read: str) -> None:
        ValueFault.__init__(self, "wrong-message", f"the record is a {written}, and not a {read}")


def require_readable(*, reader: Schema, writer: Schema) -> None:
    """Raise Mismatch if the reader could take some of the writer's bytes for another value."""
    roots = root_of(reader), root_of(writer)
    if roots[0].full_name != roots[1].full_name:
        raise OtherMessage(roots[1].full_name, roots[0].full_name)
    declared = declarations(as_protobuf(reader)), declarations(as_protobuf(writer))
    pending, seen = [(*roots, "")], set()
    while pending:
        read, written, path = pending.pop()
        if (read.full_name, written.full_name) in seen:
            continue
        seen.add((read.full_name, written.full_name))
        _check_numbers(read, written, declared[0][read.full_name], declared[1][written.full_name], path)
        for field in read.fields:
            if source := written.fields_by_number.get(field.number):
                pending += _check_field(field, source, join_path(path, field.name))


def written_path(path: str, *, reader: Schema, writer: Schema) -> str:
    """Return an unknown field's path, such as `customer.#7`, with the writer's name for that number."""
    parent, _, number = path.rpartition("#")
    read, written = root_of(reader), root_of(writer)
    for name in filter(None, parent.replace("[]", "").split(".")):
        field = read.fields_by_name.get(name)
        source = field and written.fields_by_number.get(field.number)
        if not (source and element_of(source).message_type and element_of(field).message_type):
            return path
        read, written = element_of(field).message_type, element_of(source).message_type
    source = written.fields_by_number.get(int(number))
    return parent + source.name if source else path


def _check_numbers(read: Any, written: Any, read_text: Any, written_text: Any, path: str) -> None:
    for source in written.fields:
        namesake = read.fields_by_name.get(source.name)
        if namesake and namesake.number != source.number:
            retired = is_reserved(read_text, source.number) or is_reserved(written_text, namesake.number)
            if source.number in read.fields_by_number or not retired:
                message = f"it is written as number {source.number} and read as {namesake.number}"
                raise Mismatch(message, join_path(path, source.name))
    for oneof in read.oneofs:
        sources = filter(None, (written.fields_by_number.get(field.number) for field in oneof.fields))
        if len({(source.containing_oneof or source).name for source in sources}) > 1:
            raise Mismatch("the writer can set several of this oneof's fields", join_path(path, oneof.name))


def _check_field(field: Any, source: Any, path: str) -> Iterator[tuple[Any, Any, str]]:
    """Yield the pair of messages that the field leads to, if it does."""
    if source.is_repeated and not field.is_repeated:
        raise Mismatch("the writer has a list, and the reader keeps one value at most", path)
    path += "[]" * field.is_repeated
    pairs = [(field, source)]
    if is_map(field) and is_map(source):
        entries = field.message_type.fields_by_number, source.message_type.fields_by_number
        pairs = [(entries[0][number], entries[1][number]) for number in (1, 2)]
    for read, written in pairs:
        if not _same_meaning(read, written):
            raise Mismatch(f"{describe_field(source)} does not fit {describe_field(field)}", path)
        if read.message_type:
            yield read.message_type, written.message_type, path


def _same_meaning(read: Any, written: Any) -> bool:
    if read.enum_type and written.enum_type:
        numbers = {value.name: value.number for value in read.enum_type.values}
        return all(numbers.get(each.name, each.number) == each.number for each in written.enum_type.values)
    if read.message_type and read.type == written.type:
        # An output's schema nests the types that it imports, so only their short names are sure to agree.
        ours, theirs = read.message_type, written.message_type
        return (ours.name, well_known.meaning_of(ours)) == (theirs.name, well_known.meaning_of(theirs))
    return widens(KINDS[read.type], KINDS[written.type])
