"""Shows a record that fails, without any value that the contract could want protected.

A failing record's version is not certain, and one version may tag what another does not. So a field is
hidden wherever its name is tagged, or feeds a tagged field, in any version and whatever the policy.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from gateway.contract.model import Build, Compute, Contract, Copy, ForEach, IfPresent, Jsonata, Step, Version
from gateway.contract.places import MAP_KEY, Place
from gateway.contract.tags import split_path
from gateway.pipeline.compiler import compile_reader
from gateway.pipeline.dead_letter import Envelope
from gateway.pipeline.outcome import Headers
from gateway.pipeline.pipeline import Pipeline
from gateway.schema.codecs import can_read
from gateway.schema.model import SchemaError
from gateway.schema.plain import to_plain
from gateway.schema.types import Array, Map, Record, Type, Union, join_path, reachable
from gateway.schema.values import ValueFault

PROTECTED, UNDECLARED = "<protected>", "<undeclared>"
_MAX_ITEMS = 5
_MAX_CHARACTERS = 200
# Stands among the hidden names when the whole message is.
_EVERYTHING = ""


class Redactor:
    def __init__(self, contract: Contract) -> None:
        roots = [Place(each.type) for version in contract.versions.values() for each in version.by_event]
        self._declared = {place.path for root in roots for place in root.walk()}
        self._leaves = {place.path for root in roots for place in root.leaves()}
        self._hidden = {name for event in contract.by_event for name in hidden_names(event)}
        self._with_keys = {name for each in contract.by_event for name in hidden_names(each, items=False)}
        self._envelope_tags = [version.envelope_tags for version in contract.versions.values()]

    def tagged_envelope(self, key: bytes | None, headers: Headers) -> list[bytes]:
        """Return the key and the headers' values that any version tags."""
        tags = self._envelope_tags
        tagged = [content for name, content in headers if any(name in each.headers for each in tags)]
        tagged += [key] if any(each.key for each in tags) else []
        return [each for each in tagged if each]

    def hides_more_than(self, version: Version) -> bool:
        """Whether another version tags something that this one's own tags would leave in the clear."""
        own = version.envelope_tags
        return len(self._envelope_tags) > 1 and (
            _EVERYTHING in self._hidden
            or any(each.key - own.key or each.headers.keys() - own.headers for each in self._envelope_tags)
            or any(
                not member.tags and name in (self._with_keys if member.item_tags else self._hidden)
                for type_ in reachable(*(each.type for each in version.by_event))
                if isinstance(type_, Record)
                for name, member in type_.fields.items()
            )
        )

    def example(self, pipeline: Pipeline, record: Envelope, timestamp: int) -> dict[str, Any]:
        """Return what can be shown of a source record, which is nothing if it cannot be read."""
        if record.value is None:
            return {"value": None}
        try:
            choice, schema, payload, start = pipeline.sent(
                record.value, record.key, record.headers, timestamp
            )
            # Tags hold for Protobuf's numbers, whatever the producer calls them.
            if schema.format == "PROTOBUF":
                if choice is None or not can_read(reader=choice.version.schema, writer=schema):
                    return {}
                schema = choice.version.schema
            decoded = compile_reader(schema)(payload, start)
            return {
                "value": self.redact(decoded, schema.type, self.tagged_envelope(record.key, record.headers))
            }
        except (ValueFault, SchemaError, RecursionError):
            return {}

    def redact(self, value: Any, writer: Type, envelope: list[bytes]) -> Any:
        """`envelope` holds the tagged key and headers: a field that repeats one is hidden too."""
        return PROTECTED if _EVERYTHING in self._hidden else self._show(value, writer, "", envelope)

    def _show(self, value: Any, type_: Type, path: str, envelope: list[bytes]) -> Any:
        if path not in self._declared:
            return UNDECLARED
        items = join_path(path, "[]")
        match type_:
            case _ if value is None:
                return None
            case Record(fields=fields):
                return {
                    name: PROTECTED
                    if name in self._hidden or member.tags or member.item_tags
                    else self._show(value[name], member.type, join_path(path, name), envelope)
                    for name, member in fields.items()
                }
            case Array(inner):
                return [self._show(each, inner, items, envelope) for each in value[:_MAX_ITEMS]]
            case Map(inner):
                # A map's keys are data that no tag can single out.
                shown = enumerate(islice(value.values(), _MAX_ITEMS), 1)
                return {f"<key {number}>": self._show(each, inner, items, envelope) for number, each in shown}
            case Union(branches):
                if type_.optional_of:
                    return self._show(value, type_.optional_of, path, envelope)
                return self._show(value.value, branches[value.index], path, envelope)
        if path not in self._leaves:
            return UNDECLARED
        text = value if isinstance(value, bytes) else str(value).encode()
        if text and any(text in each for each in envelope):
            return PROTECTED
        plain = to_plain(value, type_)
        return plain[:_MAX_CHARACTERS] if isinstance(plain, str) else plain


def hidden_names(contract: Contract, *, items: bool = True) -> set[str]:
    """Without `items`, a tag on a map's values alone does not count."""
    versions = contract.versions.values()
    members = [
        member
        for type_ in reachable(*(version.type for version in versions))
        if isinstance(type_, Record)
        for member in type_.fields.values()
    ]
    tagged = [each for each in members if each.tags or (items and each.item_tags)]
    hidden = {name for each in tagged for name in (each.name, *each.aliases)}
    targets = [(v.upgrade, v.type) for v in versions]
    targets += [(new.downgrade, old.type) for old, new in zip(versions, list(versions)[1:], strict=False)]
    while True:
        found = {
            name
            for migration, type_ in targets
            if migration
            for name in _feeding(migration.step, type_, hidden, _EVERYTHING in hidden, _EVERYTHING)
        }
        if found <= hidden:
            return hidden
        hidden |= found


def _feeding(step: Step, target: Type, hidden: set[str], within: bool, collection: str) -> Iterator[str]:
    """Yield the names of the source fields that this step carries into a hidden field."""
    match step:
        case Build(record, fields):
            for name, inner in fields.items():
                yield from _feeding(
                    inner, record.fields[name].type, hidden, within or name in hidden, collection
                )
        case IfPresent(_, inner):
            yield from _feeding(inner, target, hidden, within, collection)
        case ForEach(source, inner):
            names = list(_read_names(source, collection))
            if isinstance(source, Compute) and (within or _holds_any(target, hidden)):
                yield from names
            for name in names:
                yield from _feeding(inner, target, hidden, within, name)
        case Jsonata(_, feeds):
            for source_path, path in feeds:
                reached = Place(target).follow(steps := split_path(path.removesuffix(MAP_KEY)))
                if within or not hidden.isdisjoint(steps) or any(_holds_any(p.type, hidden) for p in reached):
                    origin = Copy(("message", *split_path(source_path.removesuffix(MAP_KEY))))
                    yield from _read_names(origin, collection)
        # A copied record keeps its fields' names, so those stay hidden by themselves.
        case Copy() if within:
            yield from _read_names(step, collection)
        case Compute() if within or _holds_any(target, hidden):
            yield from _read_names(step, collection)


def _holds_any(type_: Type, hidden: set[str]) -> bool:
    return any(isinstance(each, Record) and not hidden.isdisjoint(each.fields) for each in reachable(type_))


def _read_names(step: Copy | Compute, collection: str) -> Iterator[str]:
    paths = [step.path] if isinstance(step, Copy) else [read.path for read in step.expression.reads]
    for root, *steps in paths:
        if root in ("message", "item"):
            names = [each for each in steps if each != "[]"]
            yield names[-1] if names else collection if root == "item" else _EVERYTHING
