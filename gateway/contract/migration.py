"""Turns an `upgrade` or `downgrade` into checked steps that build the target record."""

from __future__ import annotations

from dataclasses import dataclass, field

from gateway.cel import CelType, Expression
from gateway.contract.diagnostics import suggest
from gateway.contract.document import MappingDocument
from gateway.contract.expressions import check_expression
from gateway.contract.flows import Flows
from gateway.contract.jsonata_plan import plan_jsonata
from gateway.contract.model import (
    Build,
    Compute,
    Copy,
    Default,
    EnvelopeTags,
    ForEach,
    IfPresent,
    Migration,
    Step,
)
from gateway.contract.places import Place
from gateway.contract.source import Spot
from gateway.contract.tags import split_path
from gateway.schema.convert import Converters, Mismatch, branches_of
from gateway.schema.fit import takes
from gateway.schema.matching import matching_field
from gateway.schema.types import (
    NO_DEFAULT,
    NULL,
    Array,
    Field,
    Map,
    Record,
    Type,
    Union,
    accepts_null,
    describe,
    has_branch_tags,
    without_null,
)

_FAILED = Default(None)
_CONVERSION_FIX = "convert it explicitly, as with string(x), int(x) or decimal(x, 2, 'half_up')"


@dataclass(slots=True)
class _Entry:
    """What the mapping says about one target field and the fields below it."""

    spot: Spot
    source: str | None = None
    below: dict[str, _Entry] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class _Origin:
    """A part of the source, and the path by which steps reach it."""

    copy: Copy
    place: Place


def plan_migration(
    document: MappingDocument, spot: Spot, *, source: Type, target: Type, envelope: EnvelopeTags
) -> Migration:
    flows = Flows(Place(source), envelope)
    reported = len(spot.file.diagnostics)
    step = follow_mapping(document, spot, flows, target)
    # A broken expression reads nothing, and would make its fields look dropped too.
    if len(spot.file.diagnostics) == reported:
        flows.check_drops(document.drops, spot)
    return Migration(step=step, copies=flows.copies, carried=flows.carried)


def follow_mapping(document: MappingDocument, spot: Spot, flows: Flows, target: Type) -> Step:
    """Return the mapping's step, and tell `flows` where its data goes."""
    root = _Entry(spot)
    for path, expression in (document.model_extra or {}).items():
        entry = root
        for step in split_path(path):
            entry = entry.below.setdefault(step, _Entry(spot / path))
        entry.source, entry.spot = expression, spot / path
    if document.jsonata is None:
        return _Planner(flows).plan(root, Place(target), _Origin(Copy(("message",)), flows.message), None)
    for entry in root.below.values():
        message = "$jsonata builds the whole record, so no field can be mapped beside it"
        entry.spot.report("invalid-target", message, "move this into the JSONata, or map only with CEL")
    return plan_jsonata(document.jsonata, spot / "$jsonata", flows, Place(target)) or _FAILED


class _Planner:
    def __init__(self, flows: Flows) -> None:
        self._flows = flows
        self._converters = Converters(narrowing=True)

    def plan(self, entry: _Entry, target: Place, origin: _Origin | None, item: Place | None) -> Step:
        """`origin` is the target's namesake in the source, and `item` the element that is being mapped."""
        if entry.source is not None:
            item_type = item.type if item else None
            expression = check_expression(
                entry.source, entry.spot, message=self._flows.message.type, item=item_type
            )
            if expression is None:
                return _FAILED
            origin = self._origin(expression, item)
            if origin is None:
                return self._computed(entry, expression, target, item)
        shape = without_null(target.type)
        if not entry.below and origin and (origin.copy.path != ("message",) or not isinstance(shape, Record)):
            return self._copy(origin, target, entry.spot)
        if isinstance(shape, Record):
            step: Step = self._build(entry, target, shape, origin, item)
        elif isinstance(shape, Array | Map) and set(entry.below) == {"[]"} and origin:
            step = self._for_each(entry, target, origin.copy, origin.place, None)
        else:
            return self._misdirected(entry, target)
        optional = origin and accepts_null(origin.place.type) and accepts_null(target.type)
        return IfPresent(origin.copy, step) if origin and optional else step

    def _origin(self, expression: Expression, item: Place | None) -> _Origin | None:
        """Return the part of the source that the expression only names, if that is all it does."""
        path = expression.path
        root = path and {"message": self._flows.message, "item": item}.get(path[0])
        return _Origin(Copy(path), root.follow(path[1:])[0]) if path and root else None

    def _misdirected(self, entry: _Entry, target: Place) -> Step:
        name = target.path or "the message"
        if not isinstance(without_null(target.type), Array | Map):
            message = f"{name} is {describe(target.type)}, whose parts cannot be mapped one by one"
            fix = f"map {name} as a whole"
        elif set(entry.below) == {"[]"}:
            message = f"the source has no list for {name}[] to go through"
            fix = f"name one, as in '{name}: message.lines'"
        else:
            message, fix = f"{name} is {describe(target.type)}", f"map its elements as '{name}[].field'"
        entry.spot.report("invalid-target", message, fix)
        return _FAILED

    def _build(
        self, entry: _Entry, target: Place, record: Record, origin: _Origin | None, item: Place | None
    ) -> Build:
        for name in entry.below.keys() - record.fields.keys():
            message = f"{describe(record)} has no field {name!r}"
            entry.below[name].spot.report("unknown-field", message, suggest(name, record.fields, "remove it"))
        source = without_null(origin.place.type) if origin else None
        steps: dict[str, Step] = {}
        for name, member in record.fields.items():
            place, namesake = target.field(record, member), None
            if origin and isinstance(source, Record) and (found := matching_field(source, member)):
                namesake = _Origin(Copy((*origin.copy.path, found.name)), origin.place.field(source, found))
            if name in entry.below or namesake:
                steps[name] = self.plan(entry.below.get(name, _Entry(entry.spot)), place, namesake, item)
                continue
            steps[name] = Default(member.default)
            if member.default is NO_DEFAULT:
                message = f"{place.path} is required, and has no mapping, namesake or default"
                entry.spot.report("unmapped-field", message, f"add '{place.path}: <expression>'")
        keeps = origin and isinstance(source, Record) and source.open and record.is_json
        return Build(
            record, steps, origin.copy if origin and keeps else None, self._nulls(record, steps, item)
        )

    def _nulls(
        self, record: Record, steps: dict[str, Step], item: Place | None
    ) -> tuple[tuple[str, Copy, Field], ...]:
        found = []
        for name, step in steps.items():
            copy = step.source if isinstance(step, IfPresent) else step
            if record.fields[name].none_means == "either" and isinstance(copy, Copy) and copy.path[1:]:
                root = self._flows.message if copy.path[0] == "message" else item
                holders = root.follow(copy.path[1:-1]) if root else []
                if holders and isinstance(holder := without_null(holders[0].type), Record):
                    found.append((name, Copy(copy.path[:-1]), holder.fields[copy.path[-1]]))
        return tuple(found)

    def _for_each(
        self, entry: _Entry, target: Place, collection: Copy | Compute, source: Place, item: Place | None
    ) -> Step:
        """`item` is where the elements come from, if an expression gathers them."""
        old, new = without_null(source.type), without_null(target.type)
        if not (isinstance(old, Array | Map) and isinstance(new, Array | Map) and type(old) is type(new)):
            message = f"{target.path} is {describe(new)}, but its source is {describe(old)}"
            entry.spot.report("type-mismatch", message, "go through a list for a list, and a map for a map")
            return _FAILED
        if isinstance(old, Map):
            self._flows.copy(source.keys(), target.keys(), entry.spot)
        item = item.as_type(old.items) if item else source.items(old)
        return ForEach(
            collection, self.plan(entry.below["[]"], target.items(new), _Origin(Copy(("item",)), item), item)
        )

    def _copy(self, origin: _Origin, target: Place, spot: Spot) -> Step:
        if self._convertible(origin.place.type, target, spot):
            self._flows.copy(origin.place, target, spot)
        return origin.copy

    def _convertible(self, source: Type, target: Place, spot: Spot) -> bool:
        try:
            self._converters.converter(source, target.type, target.path)
        except Mismatch as mismatch:
            fix = f"add '{mismatch.field}: <expression>', and {_CONVERSION_FIX}"
            spot.report("type-mismatch", f"{mismatch.field}: {mismatch.message}", fix)
            return False
        return True

    def _computed(self, entry: _Entry, expression: Expression, target: Place, item: Place | None) -> Step:
        known = _records_type(expression.type)
        step = Compute(expression, known)
        if known is None and entry.below:
            message = f"{target.path} is mapped both as a whole and in parts"
            entry.spot.report("invalid-target", message, "keep one of the two")
        elif known is None:
            if not _assignable(expression.type, target.type):
                message = (
                    f"{target.path} is {describe(target.type)}, but the expression gives {expression.type}"
                )
                entry.spot.report("type-mismatch", message, _CONVERSION_FIX, offset=0)
            self._flows.compute(expression, item, target, entry.spot)
        elif has_branch_tags(known):
            message = "an expression would lose the union branches inside these records"
            entry.spot.report("type-mismatch", message, f"copy them by a plain path, or as '{target.path}[]'")
        elif set(entry.below) == {"[]"}:
            sources = self._flows.records_read(expression, item, known, target, entry.spot)
            # The step is the same for each source of elements, but the tags are not.
            steps = [self._for_each(entry, target, step, Place(known), each) for each in sources]
            return steps[0] if steps else self._for_each(entry, target, step, Place(known), None)
        elif entry.below:
            return self._misdirected(entry, target.as_type(known))
        elif self._convertible(known, target, entry.spot):
            lists = [target.items(each) for each in branches_of(target.type) if isinstance(each, Array)]
            destination = lists[0] if lists and isinstance(without_null(known), Array) else target
            for source in self._flows.records_read(expression, item, known, target, entry.spot):
                self._flows.copy(source, destination, entry.spot, verbatim=False)
        return step


def _records_type(result: CelType) -> Type | None:
    """CEL cannot make a record, so a record or a list of them has a type from the source's schema."""
    known: Type | None = None
    if result.kind == "record" and result.schema:
        known = without_null(result.schema)
    elif result.kind == "list" and result.params[0].kind == "record":
        items = _records_type(result.params[0])
        known = items and Array(items)
    return Union((NULL, known)) if known and result.nullable else known


def _assignable(result: CelType, target: Type) -> bool:
    """Whether some of the expression's values fit. Each record's value is checked when it is computed."""
    if result.kind == "dyn":
        return True
    if result.kind == "optional":
        return _assignable(result.params[0], target)
    for branch in branches_of(target):
        if isinstance(branch, Array | Map):
            if takes(branch, result.kind) and _assignable(result.params[-1], branch.items):
                return True
        elif takes(branch, {"uint": "int", "record": "map"}.get(result.kind, result.kind)):
            return True
    return False
