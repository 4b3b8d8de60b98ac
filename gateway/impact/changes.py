"""What a reader of each topic would see change, between two revisions of one contract."""

from collections.abc import Iterator
from dataclasses import replace

from gateway.contract.lineage import Derivation, Lineage, path_and_above
from gateway.contract.model import Contract, Output, Version
from gateway.contract.places import Place
from gateway.impact.model import Change
from gateway.pipeline.output_schema import policies_by_path
from gateway.schema.compatibility import compare
from gateway.schema.formats import normal_form
from gateway.schema.types import NO_DEFAULT, Array, Enum, Map, Record, Type, Union, describe


def _by_topic(contract: Contract | None) -> dict[str, Output]:
    return {each.topic: each for each in contract.readable_outputs} if contract else {}


def topic_changes(old: Contract | None, new: Contract | None) -> dict[str, list[Change]]:
    before, after = _by_topic(old), _by_topic(new)
    changes = {topic: [Change(kind="started", detail="is now written")] for topic in after.keys() - before}
    for topic in before.keys() - after:
        if not (new and topic == new.source):
            changes[topic] = [Change(kind="stopped", detail="is no longer written")]
    if old and new:
        comparison = _Comparison(old, new)
        changes |= {t: list(comparison.changes(before[t], after[t])) for t in before.keys() & after}
    return {topic: changes[topic] for topic in sorted(changes) if changes[topic]}


class _Comparison:
    def __init__(self, old: Contract, new: Contract) -> None:
        self._old, self._new = old, new
        self._old_lineage, self._new_lineage = Lineage(old), Lineage(new)

    def changes(self, old: Output, new: Output) -> Iterator[Change]:
        yield from _schema_changes(old.version, new.version)
        if new.version.state == "deprecated" and (
            old.version.state == "live" or old.version.sunset != new.version.sunset
        ):
            sunset = f", and is meant to end on {new.version.sunset}" if new.version.sunset else ""
            yield Change(kind="deprecated", detail=f"is deprecated{sunset}")
        if new.topic == self._new.source:
            return  # A monitored topic is neither filtered nor protected.
        was, now = policies_by_path(old), policies_by_path(new)
        for path in dict.fromkeys([*now, *was]):
            before, after = was.get(path, "keep"), now.get(path, "keep")
            if before != after and (path.startswith("$") or (path in was and path in now)):
                yield Change(kind="protection", field=path, detail=f"{before} → {after}")
        for name, before_, after_ in [
            ("source", self._old.source, self._new.source),
            ("undeclared", self._old.undeclared, self._new.undeclared),
            ("default_version", self._old.default_version, self._new.default_version),
            ("partition_by", old.version.partition_by, new.version.partition_by),
        ]:
            if before_ != after_:
                yield Change(kind="setting", detail=f"{name}: {before_} → {after_}")
        yield from self._route_changes(old.version, new.version)

    def _route_changes(self, old: Version, new: Version) -> Iterator[Change]:
        """Records of every version that can reach the topic count, with the rules that they meet."""
        before, after = self._old_lineage.routes_to(old), self._new_lineage.routes_to(new)
        for number in sorted(before.keys() - after):
            yield Change(kind="setting", detail=f"records of version {number} no longer reach it")
        for number in sorted(before.keys() & after):
            yield from _rule_changes(before[number][0], after[number][0])
            if len(before[number]) > 1 or len(after[number]) > 1:
                was, now = self._old_lineage.along(before[number]), self._new_lineage.along(after[number])
                for path in (each for each in now if each in was and was[each] != now[each]):
                    detail = f"from version {number}: {_spelled(was[path])} → {_spelled(now[path])}"
                    yield Change(kind="mapping", field=path, detail=detail)


def _spelled(derivation: Derivation) -> str:
    return ", then ".join(derivation.expressions) or ", ".join(sorted(derivation.sources)) or "its default"


def _rule_changes(old: Version, new: Version) -> Iterator[Change]:
    def conditions(version: Version) -> dict[str, str]:
        stated = {f"rule {each.name}": each.expression for each in version.rules if each.blocks}
        stated |= {"when": version.when} if version.when else {}
        return {name: expression.source.strip() for name, expression in stated.items()}

    before, after = conditions(old), conditions(new)
    for name in dict.fromkeys([*after, *before]):
        if before.get(name) != after.get(name):
            detail = f"version {new.number}, {name}: {before.get(name, 'none')} → {after.get(name, 'none')}"
            yield Change(kind="rule", detail=detail)


def _schema_changes(old: Version, new: Version) -> list[Change]:
    if _same_schema(old, new):
        return []
    changes = {each.field: each for each in _field_changes(old.type, new.type)}
    for finding in compare(new=new.schema, old=old.schema, level="FULL", revision=0):
        above = (
            changes[each] for each in reversed(path_and_above(finding.field)) if each and each in changes
        )
        change = next(above, changes.get(finding.field))
        change = change or Change(kind="schema", field=finding.field, detail=finding.reason)
        changes[change.field] = replace(
            change,
            breaks_old_readers=change.breaks_old_readers or finding.direction == "forward",
            breaks_old_records=change.breaks_old_records or finding.direction == "backward",
        )
    return list(changes.values())


def _same_schema(old: Version, new: Version) -> bool:
    one, other = old.schema, new.schema
    if (one.format, one.text, one.references) == (other.format, other.text, other.references):
        return True
    return one.format == other.format and normal_form(one) == normal_form(other)


def _field_changes(old: Type, new: Type) -> Iterator[Change]:
    before, after = _fields(old), _fields(new)
    for path in dict.fromkeys([*after, *before]):
        if path in before and path in after:
            if before[path][0] != after[path][0]:
                yield Change(kind="type", field=path, detail=f"{before[path][0]} → {after[path][0]}")
            elif before[path] != after[path]:
                yield Change(kind="default", field=path, detail="its default is new, gone or another")
            continue
        here, there = (after, before) if path in after else (before, after)
        # The fields of a record that comes or goes are not listed one by one.
        if all(each in there or each not in here for each in path_and_above(path)[:-1]):
            yield Change(kind="added" if path in after else "removed", field=path, detail=here[path][0])


def _fields(root: Type) -> dict[str, tuple[str, str]]:
    """Return each field's type and default. The records of a union can share a path."""
    types: dict[str, dict[str, None]] = {}
    defaults: dict[str, str] = {}
    for place in Place(root).walk():
        if isinstance(record := place.type, Record):
            for member in record.fields.values():
                path = place.field(record, member).path
                types.setdefault(path, {})[_signature(member.type)] = None
                defaults[path] = "" if member.default is NO_DEFAULT else repr(member.default)
    fields = {path: (" | ".join(each), defaults[path]) for path, each in types.items()}
    return fields if isinstance(root, Record) else {"": (_signature(root), ""), **fields}


def _signature(type_: Type) -> str:
    match type_:
        case Enum(symbols=symbols):
            return f"enum({', '.join(symbols)})"
        case Array(items) | Map(items):
            return f"{type(type_).__name__.lower()}<{_signature(items)}>"
        case Union(branches):
            return " | ".join(map(_signature, branches))
    return describe(type_)
