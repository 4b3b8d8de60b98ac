"""What a reader of each topic would see change, between two revisions of one contract."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gateway.contract.framings import read_alike
from gateway.contract.lineage import Derivation, Lineage, path_and_above
from gateway.contract.model import Contract, Output, Version
from gateway.contract.places import Place
from gateway.impact.model import Change
from gateway.pipeline.output_schema import policies_by_path
from gateway.schema.compatibility import CONTRACT_POLICY, compare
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
    for topic in before.keys() & after:
        assert old and new
        changes[topic] = [*_settings(old, new, before[topic], after[topic]), *_by_event(old, new, topic)]
    return {topic: changes[topic] for topic in sorted(changes) if changes[topic]}


def _settings(old: Contract, new: Contract, before: Output, after: Output) -> Iterator[Change]:
    was, now = before.version, after.version
    if now.state == "deprecated" and (was.state == "live" or was.sunset != now.sunset):
        sunset = f", and is meant to end on {now.sunset}" if now.sunset else ""
        yield Change(kind="deprecated", detail=f"is deprecated{sunset}")
    if was.framing != now.framing:
        detail = f"framing: {was.framing} → {now.framing}"
        yield Change(
            kind="setting", detail=detail, breaks_old_readers=not read_alike(now.framing, was.framing)
        )
    if (old.key and normal_form(old.key.schema)) != (new.key and normal_form(new.key.schema)):
        yield Change(kind="schema", field="$key", detail="its schema is new, gone or another")
    for name, earlier, later in [
        ("source", old.source, new.source),
        ("undeclared", old.undeclared, new.undeclared),
        ("default_version", old.default_version, new.default_version),
        ("partition_by", was.partition_by, now.partition_by),
        ("subjects", was.subjects, now.subjects),
    ]:
        if earlier != later:
            yield Change(kind="setting", detail=f"{name}: {earlier} → {later}")


def _by_event(old: Contract, new: Contract, topic: str) -> Iterator[Change]:
    before, after = ({each.event: each for each in contract.by_event} for contract in (old, new))
    for event in dict.fromkeys([*after, *before]):
        if event in before and event in after:
            found = _Comparison(before[event], after[event]).changes(topic)
            yield from (replace(each, event=event) for each in found)
        elif event in after:
            yield Change(kind="schema", event=event, detail="is a new event type")
        else:
            yield Change(kind="removed", event=event, detail="this event type is no longer written")


class _Comparison:
    def __init__(self, old: Contract, new: Contract) -> None:
        self._old, self._new = old, new
        self._old_lineage, self._new_lineage = Lineage(old), Lineage(new)

    def changes(self, topic: str) -> Iterator[Change]:
        old, new = _by_topic(self._old)[topic], _by_topic(self._new)[topic]
        yield from _schema_changes(old.version, new.version)
        if new.topic == self._new.source:
            return  # A monitored topic is neither filtered nor protected.
        was, now = policies_by_path(old), policies_by_path(new)
        for path in dict.fromkeys([*now, *was]):
            before, after = was.get(path, "keep"), now.get(path, "keep")
            if before != after and (path.startswith("$") or (path in was and path in now)):
                yield Change(kind="protection", field=path, detail=f"{before} → {after}")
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
    for finding in compare(new=new.schema, old=old.schema, level="FULL", revision=0, policy=CONTRACT_POLICY):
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
    if describe(one.type) != describe(other.type):
        return False  # One .proto file can hold both.
    if (one.format, one.text, one.references) == (other.format, other.text, other.references):
        return True
    return one.format == other.format and normal_form(one) == normal_form(other)


def _field_changes(old: Type, new: Type) -> Iterator[Change]:
    before, after = _fields(old), _fields(new)
    # Protobuf knows a field by its number.
    arrived = {each.number: path for path, each in after.items() if each.number and path not in before}
    renamed = {
        path: arrived[f.number] for path, f in before.items() if f.number in arrived and path not in after
    }
    for path in dict.fromkeys([*after, *before]):
        if path in before and path in after:
            if before[path].type != after[path].type:
                yield Change(kind="type", field=path, detail=f"{before[path].type} → {after[path].type}")
            elif before[path].default != after[path].default:
                yield Change(kind="default", field=path, detail="its default is new, gone or another")
        elif path in renamed:
            yield Change(kind="renamed", field=path, detail=f"is now {renamed[path]}, with the same number")
        elif path not in renamed.values():
            here, there = (after, before) if path in after else (before, after)
            # The fields of a record that comes or goes are not listed one by one.
            if all(each in there or each not in here for each in path_and_above(path)[:-1]):
                yield Change(kind="added" if path in after else "removed", field=path, detail=here[path].type)


class _Field(NamedTuple):
    type: str
    default: str = ""
    # Its record's path, and its Protobuf number.
    number: tuple[str, int] | None = None


def _fields(root: Type) -> dict[str, _Field]:
    fields = {} if isinstance(root, Record) else {"": _Field(_signature(root))}
    for place in Place(root).walk():
        if isinstance(record := place.type, Record):
            for member in record.fields.values():
                path, type_ = place.field(record, member).path, _signature(member.type)
                # The records of a union can share a path.
                if path in fields and fields[path].type != type_:
                    type_ = f"{fields[path].type} | {type_}"
                default = "" if member.default is NO_DEFAULT else repr(member.default)
                fields[path] = _Field(type_, default, (place.path, member.number) if member.number else None)
    return fields


def _signature(type_: Type) -> str:
    match type_:
        case Enum(symbols=symbols):
            return f"enum({', '.join(symbols)})"
        case Array(items) | Map(items):
            return f"{type(type_).__name__.lower()}<{_signature(items)}>"
        case Union(branches):
            return " | ".join(map(_signature, branches))
    return describe(type_)
