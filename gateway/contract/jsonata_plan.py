"""Checks a `$jsonata` migration against its source and target, and follows tags through it."""

from dataclasses import replace

from gateway.contract.diagnostics import suggest
from gateway.contract.flows import Flows
from gateway.contract.model import Jsonata
from gateway.contract.places import MAP_KEY, Place
from gateway.contract.source import Spot
from gateway.jsonata.program import check
from gateway.jsonata.shapes import BRANCH, SOME_LIST, Shape, either, names_branches
from gateway.jsonata.syntax import JsonataError
from gateway.jsonata.trace import trace
from gateway.jsonata.values import AS_TEXT, PLAIN, TIMES, Mapper, Owner
from gateway.schema.convert import Converters, Mismatch, branches_of
from gateway.schema.fit import has_no_unit, kind_of
from gateway.schema.types import (
    JSON,
    NO_DEFAULT,
    Array,
    Map,
    Record,
    Union,
    describe,
    logical_name,
    reachable,
    without_null,
)


def plan_jsonata(source: str, spot: Spot, flows: Flows, target: Place) -> Jsonata | None:
    """Return the step, or report why not."""

    def report(error: JsonataError) -> None:
        spot.report(error.code, error.message, error.fix, offset=error.offset)

    try:
        program = check(source)
    except JsonataError as error:
        report(error)
        return None
    traced, message = trace(program.tree, flows.message), flows.message
    # What only the target tags could be copied beside itself, unless all of the target is tagged.
    partly_tagged = len({bool(leaf.tags) for leaf in target.leaves()}) > 1
    if traced.obstacle and (partly_tagged or flows.has_tags([message])):
        report(traced.obstacle)
        return None
    for problem in traced.problems:
        report(problem)
    inspected = [leaf for place in traced.inspected for leaf in place.leaves()]
    inspected = [leaf for leaf in inspected if not leaf.path.endswith(MAP_KEY)]
    for path in {leaf.path for leaf in inspected if kind_of(leaf.type) == "bytes"}:
        problem_text = f"JSONata can move the bytes of {path}, but this expression may look at them"
        spot.report("type-mismatch", problem_text, "only copy the field, by its path, or map with CEL")
    owners = frozenset(leaf.owner for leaf in inspected)
    delivery = _Delivery(flows, spot, owners)
    delivery.deliver(traced.result, target, frozenset())
    literals = {node.value for node in program.tree.walk() if node.kind == "literal"}
    fields = {name for each in reachable(message.type) if isinstance(each, Record) for name in each.fields}
    mapper = Mapper(
        program=program,
        source=message.type,
        target=target.type,
        inspected=owners,
        written=frozenset(delivery.written),
        nameable=frozenset(literals | fields),
    )
    return Jsonata(mapper, tuple(delivery.feeds), source)


class _Delivery:
    """Walks the target beside the shape of the expression's result."""

    def __init__(self, flows: Flows, spot: Spot, inspected: frozenset[Owner]) -> None:
        self._flows, self._spot, self._inspected = flows, spot, inspected
        self.written: set[Owner] = set()
        self.feeds: set[tuple[str, str]] = set()

    def deliver(self, shape: Shape, target: Place, within: frozenset[object]) -> None:
        if not (shape.places or shape.fields):
            self._computed(shape, target)
        elif without_null(target.type) == JSON:
            # Untyped JSON takes whole objects, with all that is in them.
            whole = shape.all_influences().union(shape.sources())
            self._flows.mix(whole, target, self._spot)
            self.feeds.update((place.path, target.path) for place in whole)
            self._flows.overwrite(target)
        elif isinstance(target.type, Union | Array):
            self._check_union(shape, target)
            for inner in target.inner():
                self.deliver(self._for_branch(shape, inner, target), inner, within)
        elif isinstance(target.type, Record):
            sources = frozenset((place.type, place.tags, place.item_tags) for place in shape.places)
            visit = (sources, tuple(shape.fields.values()), target.type, target.tags)
            if visit in within:
                self._flows.use(shape.places)
                self._computed(replace(shape, places=frozenset()), target)
            else:
                self._record(shape, target, target.type, within | {visit})
        elif isinstance(target.type, Map):
            maps = [atom for atom in shape.atoms() if isinstance(atom.type, Map)]
            untyped = [atom for atom in shape.atoms() if atom.type == JSON]
            keys = Shape(frozenset([*(each.keys() for each in maps), *untyped]), computed=bool(shape.names()))
            self._leaf(keys.influenced(shape.influences), target.keys())
            if isinstance(without_null(target.type.items), Array):
                self._check_entries(shape, target)
            # Any name selects a map's values.
            values = either(shape.select(name) for name in [*shape.names(), ""])
            values = replace(values, influences=values.influences - (keys.places - shape.influences))
            self.deliver(values, target.items(target.type), within)
        else:
            self._leaf(shape, target)

    def _for_branch(self, shape: Shape, branch: Place, union: Place) -> Shape:
        """A record that is moved whole keeps its branch, so it does not flow into the others."""
        if not isinstance(branch.type, Record) or not names_branches(union.type):
            return shape
        name = branch.type.name.rpartition(".")[2]
        others = {each.name for each in branches_of(union.type) if isinstance(each, Record)}
        others = {each for each in others if each.rpartition(".")[2] != name and not branch.type.aliases}
        kept = [a for a in shape.atoms() if not (isinstance(a.type, Record) and a.type.name in others)]
        # Only one of the branches is meant, so no field is known to be stray or missing.
        return replace(shape, places=shape.places if shape.fields else frozenset(kept), opaque=True)

    def _check_entries(self, shape: Shape, target: Place) -> None:
        """A record would miss the key of an empty list, but a map has no keys that it must have."""
        for name, value in shape.fields.items():
            copied = value.places and not any("[]" in place.path for place in value.places)
            if not (copied or value.constant is SOME_LIST or isinstance(value.constant, tuple)):
                message = f"{target.path} would lose the entry {name!r} when its list is empty"
                self._spot.report("type-mismatch", message, "put the entry's expression in [ ]")

    def _check_union(self, shape: Shape, target: Place) -> None:
        """JSONata turns a list of one into its item, which here would pass for another branch."""
        branches = [each for each in branches_of(target.type) if kind_of(each) != "null"]
        if len(branches) > 1 and any(isinstance(each, Array) for each in branches):
            copied = all(place.type == target.type for place in shape.places) and not shape.computed
            if not copied or any("[]" in each.path and "[]" not in target.path for each in shape.places):
                message = f"{target.path} is {describe(target.type)}: a list of one would change its branch"
                self._spot.report("type-mismatch", message, "only copy the field, or map with CEL")

    def _record(self, shape: Shape, target: Place, record: Record, within: frozenset[object]) -> None:
        names, atoms = shape.names(), shape.atoms()
        certain = not shape.has_any_keys
        given = set(shape.fields) if shape.fields or len(atoms) != 1 else names
        for name in sorted(given - record.fields.keys() - {BRANCH}) if certain else ():
            message = f"{target.path or describe(record)} has no field {name!r}"
            self._spot.report("unknown-field", message, suggest(name, record.fields, "leave it out"))
        for name, member in record.fields.items():
            place = target.field(record, member)
            if name in names or not certain:
                self.written.add(place.owner)
                self._check_token(selected := shape.select(name), place)
                self.deliver(selected, place, within)
            elif member.default is NO_DEFAULT and names:
                message = f"{place.path} is required, and the expression never gives it"
                self._spot.report("unmapped-field", message, f'add "{name}": ... to the object')

    def _check_token(self, shape: Shape, target: Place) -> None:
        """A value that travels as a token is converted as a mapping's copy is."""
        if len(shape.places) != 1 or shape.fields or shape.computed or shape.opaque:
            return
        (source,) = shape.places
        is_token = kind_of(without_null(source.type)) not in (*PLAIN, "int", "list", "map", "dyn")
        # A bare number is no token, but would be refused in each record.
        is_token |= kind_of(without_null(source.type)) == "int" and has_no_unit(without_null(target.type))
        if is_token and source.owner not in self._inspected and kind_of(without_null(target.type)) != "list":
            try:
                Converters(narrowing=True).converter(source.type, target.type, target.path)
            except Mismatch as mismatch:
                fix = "convert it explicitly, as with $string(x) or $round(x, 2)"
                self._spot.report("type-mismatch", f"{mismatch.field}: {mismatch.message}", fix)

    def _leaf(self, shape: Shape, target: Place) -> None:
        self._computed(shape, target)
        for atom in shape.atoms():
            if not isinstance(atom.type, Record | Map) and kind_of(target.type) != "null":
                self._flows.move(atom, target, self._spot, verbatim=True)
                self.feeds.add((atom.path, target.path))
                if atom.owner in self._inspected and (has_no_unit(target.type) or not shape.computed):
                    self._check_unit(atom, target)

    def _computed(self, shape: Shape, target: Place) -> None:
        self._flows.mix(shape.influences, target, self._spot)
        self._flows.derive(() if shape.places else shape.influences, target)
        self.feeds.update((place.path, target.path) for place in shape.influences)
        if shape.computed or shape.opaque or shape.influences:
            self._flows.overwrite(target)
        if not shape.places:
            self._check_union(replace(shape, computed=shape.computed or shape.opaque), target)
        if shape.opaque:
            self.written.update(place.owner for place in target.walk())
            times = [leaf for leaf in target.leaves() if kind_of(leaf.type) in TIMES]
            for source in (leaf for place in shape.influences if times for leaf in place.leaves()):
                if all(logical_name(source.type) != logical_name(each.type) for each in times):
                    self._check_unit(source, times[0])

    def _check_unit(self, source: Place, target: Place) -> None:
        """A time that the expression looks at is a bare number, which the target would read in its unit."""
        old, new = logical_name(source.type), logical_name(target.type)
        if old in AS_TEXT or kind_of(source.type) not in TIMES or kind_of(target.type) not in TIMES:
            return
        if has_no_unit(target.type):
            message = f"the expression sees {source.path} as a number, which names no unit for {target.path}"
            fix = 'give text, as $fromMillis(t) or $string(seconds) & "s" do, or map with CEL'
            self._spot.report("type-mismatch", message, fix)
        elif old != new:
            old, new = describe(source.type), describe(target.type)
            message = f"{source.path} counts as a {old}, and {target.path} would read that number as a {new}"
            self._spot.report("type-mismatch", message, "multiply or divide it into the new unit")
