"""The protected values that a mapping does not pass on. A key or header must not give those away either."""

from collections.abc import Mapping
from dataclasses import replace

from gateway.codegen import Block
from gateway.contract.document import Policy
from gateway.contract.model import Build, Compute, ForEach, IfPresent, Jsonata, Output, Step, Version
from gateway.contract.places import Place
from gateway.pipeline.giveaways import emit_check
from gateway.pipeline.protection import Protection, policy_at
from gateway.pipeline.symbols import Symbol
from gateway.schema.demand import WHOLE
from gateway.schema.logical import Convert
from gateway.schema.types import Record, Type


class LeftBehind(Protection):
    """Only collects: what the output's policies would hide in `old`, and `new` has no sure copy of."""

    def __init__(self, output: Output, old: Version, new: Version, applied: Mapping[str, str]) -> None:
        migration = new.upgrade if new.number > old.number else old.downgrade
        assert migration is not None
        self._written = output
        selects = _selects(migration.step)
        copied = {
            path
            for leaf in Place(new.type).leaves()
            if not selects or output.policy(leaf.tags) == "keep"
            for path in migration.copies.get(leaf.path, ())
        }
        done = {
            leaf.path: policy_at(output, leaf) for leaf in Place(old.type).leaves() if leaf.path in copied
        }
        super().__init__(replace(output, version=old), None, {**applied, **done})

    def transform(self, policy: Policy, type_: Type, tags: frozenset[str]) -> Convert:
        return lambda value: value

    def emit(self, block: Block, value: Symbol, place: Place) -> None:
        if not self.changes(place):
            return
        if isinstance(place.type, Record):
            for name, inner in zip(place.type.fields, place.inner(), strict=True):
                self.emit(block, value.field(name), inner)
            return
        hidden, collect = block.assign("[]"), block.module.constant(self.protector(place))
        block.line(f"if visible: {collect}({value.code(WHOLE)}, {hidden})")
        emit_check(block, hidden, self._written)


def _selects(step: Step) -> bool:
    """Whether a field that the step copies may be copied for only some items or records."""
    match step:
        case Build(fields=fields):
            return any(map(_selects, fields.values()))
        case ForEach(collection, inner):
            return isinstance(collection, Compute) or _selects(inner)
        case IfPresent(step=inner):
            return _selects(inner)
    return isinstance(step, Jsonata)
