"""Changes the items of an Avro list, or a nullable value, with no need to build the rest of them.

The input has been checked by then. Its bytes are read once more, an item at a time, and each item is a
`Wire` of its own: so what is only copied from it is spliced, as at the top of a record.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gateway.codegen import Block, Module
from gateway.pipeline.symbols import Mark, Symbol, View, Wire
from gateway.schema.avro.binary import encode_long
from gateway.schema.avro.reader import ReaderEmitter
from gateway.schema.convert import same_encoding
from gateway.schema.cycles import Cycles
from gateway.schema.demand import Demand
from gateway.schema.types import NULL, Array, Record, Type, Union

# Past these, values are built and converted whole: CPython limits nesting, and paths to a type multiply.
_MAX_DEPTH = 7
_MAX_LOOPS = 100


def item_type(type_: Type) -> Type | None:
    """A nullable value counts as a list of at most one item."""
    if isinstance(type_, Array):
        return type_.items
    inner = type_.optional_of if isinstance(type_, Union) else None
    return inner if isinstance(inner, Record | Array) else None


class Items(Symbol):
    """Exists only as a loop, in whose `body` one `item` is at hand. Only the forms asked for are gathered."""

    def __init__(self, type_: Type, item: Symbol, before: Block, body: Block) -> None:
        super().__init__(body.module, type_)
        self.item = item
        self.body = body
        self._before = before
        self._demand = Demand()
        self._values, self._gather_values = "", body.fork()
        self._bytes = ""

    def holding(self, item: Symbol, type_: Type) -> Items:
        """Return the same loop with another item, which the body has computed."""
        return Items(type_, item, self._before, self.body)

    def code(self, demand: Demand) -> str:
        is_list = isinstance(self.type, Array)
        self._values = self._values or self._start("[]" if is_list else "None")
        self._demand.include(demand)
        part = self._demand.part("[]") if is_list else self._demand
        item = self.item.code(part) if part else "None"
        self._gather_values.clear()
        self._gather_values.line(f"{self._values}.append({item})" if is_list else f"{self._values} = {item}")
        return self._values

    def encode(self, parts_of: Callable[[Symbol], Sequence[str]]) -> str:
        """Return an expression for the Avro bytes, given the expressions for an item's."""
        if self._bytes:
            return self._bytes
        parts = parts_of(self.item) or ["b''"]
        if isinstance(self.type, Union):
            null = self.type.branches.index(NULL)
            self._bytes = self._start(repr(encode_long(null)))
            self.body.line(f"{self._bytes} = b''.join(({encode_long(1 - null)!r}, {', '.join(parts)}))")
        else:
            gathered = self._start("[]")
            self.body.line(f"{gathered} += {', '.join(parts)},")
            count = f"{self.module.constant(encode_long)}(len({gathered}) // {len(parts)})"
            self._bytes = rf"({count} + b''.join({gathered}) + b'\0' if {gathered} else b'\0')"
        return self._bytes

    def _start(self, initial: str) -> str:
        name = self.module.name()
        self._before.line(f"{name} = {initial}")
        return name


class Loops:
    """Serves one generated function."""

    def __init__(self, module: Module, cycles: Cycles) -> None:
        self._module = module
        self._cycles = cycles
        self._reader = ReaderEmitter(module, again=True)
        self._unread: list[tuple[Block, Wire]] = []

    def within(self, value: Symbol) -> Items | None:
        """Return the loop that the value already is. Its body ran earlier, so add nothing that can fail."""
        inner, viewed = value.unviewed, item_type(value.type)
        if isinstance(inner, Items) and viewed and same_encoding(inner.type, value.type):
            return inner.holding(View(inner.item, viewed), value.type)
        return None

    def over(self, block: Block, value: Symbol) -> Items | None:
        """Start a loop here, if the value is a list or nullable that is still as it is in the input."""
        wire, viewed = value.wire, item_type(value.type)
        if not (wire and wire.path and viewed and same_encoding(wire.type, value.type)):
            return None
        if block.depth > _MAX_DEPTH or len(self._unread) >= _MAX_LOOPS:
            return None
        before, loop, type_ = block.fork(), block.fork(), wire.type
        loop.line(f"p = {wire.start.code()}")
        if isinstance(type_, Array):
            with self._reader.blocks(loop, type_, ""), loop.nest("for _ in range(n):"):
                item, body = self._item(loop, type_.items, wire.path)
        else:
            assert isinstance(type_, Union) and type_.optional_of
            with loop.nest(f"if {self._reader.index(loop, 2, 'union')} != {type_.branches.index(NULL)}:"):
                item, body = self._item(loop, type_.optional_of, wire.path)
        return Items(value.type, View(item, viewed), before, body)

    def _item(self, loop: Block, type_: Type, path: str) -> tuple[Wire, Block]:
        start, end = Mark(self._module), Mark(self._module)
        item = Wire(self._module, type_, path, start, end, lazy=True, cycles=self._cycles)
        loop.line(f"{start.code()} = p")
        self._unread.append((loop.fork(), item))
        loop.line(f"{end.code()} = p")
        body = loop.fork()
        # The body may have loops of its own.
        loop.line(f"p = {end.code()}")
        return item, body

    def read_items(self) -> None:
        """Call this last: only then is it known what must be read."""
        for block, item in self._unread:
            item.read(block, self._reader)
