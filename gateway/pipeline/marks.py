"""Which tagged values arrive protected already, by the marks in their writer's schema."""

from collections.abc import Iterator, Mapping

from gateway.contract.model import Migration, Version
from gateway.contract.places import MAP_KEY, Place
from gateway.contract.tags import split_path
from gateway.schema.convert import branches_of
from gateway.schema.matching import matching_field
from gateway.schema.model import Schema
from gateway.schema.types import Field, Record


def applied_policies(version: Version, writer: Schema, *, chained: bool) -> dict[str, str]:
    """Any producer can mark its schema, so a mark counts only where git agrees with it."""
    marks: dict[str, set[str | None]] = {}
    for leaf in Place(version.type).leaves():
        if leaf.tags:
            mark = _mark(leaf, version, writer) if leaf.protected_by or chained else None
            # The branches of a union share a path, and one must not be excused by another's mark.
            marks.setdefault(leaf.path, set()).add(mark)
    return _agreed(marks)


def carried_policies(
    applied: Mapping[str, str], migration: Migration, old: Version, new: Version
) -> dict[str, str]:
    """Return what is still known to be protected after a migration."""
    if not applied:
        return {}
    leaves = list(Place(old.type).leaves())
    in_part = {leaf.path for leaf in leaves if not leaf.tags}
    tagged = {(leaf.path, leaf.owner[0]) for leaf in leaves if leaf.tags}
    marks: dict[str, set[str | None]] = {}
    for leaf in Place(new.type).leaves():
        for path in migration.copies.get(leaf.path, ()) if leaf.tags else ():
            # Where only some branches were tagged, the mark speaks for only those.
            is_covered = path not in in_part or (path, leaf.owner[0]) in tagged
            marks.setdefault(leaf.path, set()).add(applied.get(path) if is_covered else None)
    return _agreed(marks)


def _agreed(marks: Mapping[str, set[str | None]]) -> dict[str, str]:
    return {path: mark for path, each in marks.items() if len(each) == 1 and (mark := each.pop())}


def _mark(leaf: Place, version: Version, writer: Schema) -> str | None:
    read, written = [Place(version.type)], [Place(writer.type)]
    for step in split_path(leaf.path.removesuffix(MAP_KEY)):
        if step == "[]":
            written = [below for place in written for below in place.follow([step])]
        else:
            members = [record.fields[step] for _, record in _records(read) if step in record.fields]
            written = [
                place.field(record, source)
                for place, record in _records(written)
                for source in dict.fromkeys(_source(record, member) for member in members)
                if source
            ]
        read = [below for place in read for below in place.follow([step])]
    if writer.format == "JSON":
        # The records of a choice are named after the constant that tells them apart.
        written = [place for place in written if place.owner == leaf.owner] or written
    marks = {place.protected_by for place in written}
    if len(marks) != 1 or leaf.protected_by not in (mark := marks.pop(), None):
        return None
    return "hash" if mark == "mask" and leaf.path.endswith(MAP_KEY) else mark


def _records(places: list[Place]) -> Iterator[tuple[Place, Record]]:
    return ((place, each) for place in places for each in branches_of(place.type) if isinstance(each, Record))


def _source(written: Record, member: Field) -> Field | None:
    if member.number is None:
        return matching_field(written, member)
    return next((each for each in written.fields.values() if each.number == member.number), None)
