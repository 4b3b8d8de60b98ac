"""Generates code that checks Avro bytes and builds the values that are wanted from them.

Generated code reads `data` from position `p`. Slices do not fail past the end, so a cut-off value
shows as an IndexError on a later byte, or at the caller's final check of `p`.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cache, reduce
from struct import error as StructError

from gateway.codegen import Block, Module, failure_site
from gateway.schema.avro import binary
from gateway.schema.cycles import Cycles
from gateway.schema.demand import WHOLE, Demand
from gateway.schema.logical import from_wire, needs_check, safe_decimal_bytes
from gateway.schema.types import (
    Array,
    Enum,
    Fixed,
    Map,
    Record,
    Scalar,
    Type,
    Union,
    join_path,
    without_null,
)
from gateway.schema.values import Branch, ValueFault

RAN_OUT = (IndexError, StructError)
READ_ERRORS = (*RAN_OUT, UnicodeDecodeError, ValueFault)

# Past these, a type gets a function of its own: CPython limits nesting, and copies multiply.
_MAX_INLINE_DEPTH = 9
_MAX_INLINE_COPIES = 2
_MAX_BRANCH_CHAIN = 8
# Fields of type null take no bytes. For more, it is quicker to copy a dict that has them.
_MAX_LISTED_NULLS = 16
_WIDTHS = {"null": 0, "float": 4, "double": 8}


def explain(error: Exception, size: int) -> ValueFault:
    """Turn one of READ_ERRORS into the record's fault, with the field that was being read."""
    notes, frame = failure_site(error)
    if isinstance(error, RAN_OUT) or (frame and _position(frame.f_locals) > size):
        fault = binary.truncated()
    elif isinstance(error, UnicodeDecodeError):
        fault = ValueFault("bad-utf8", "the text is not valid UTF-8")
    else:
        fault = error if isinstance(error, ValueFault) else binary.truncated()
    # Reading `f_locals` made the frame hold its exception: a cycle, which would keep the whole batch alive.
    error.__traceback__ = error.__context__ = None
    return ValueFault(fault.rule, fault.message, reduce(join_path, notes[:8], ""))


def _position(variables: Mapping[str, int]) -> int:
    return max(variables.get("p", 0), variables.get("q", 0))


def compile_skipper(type_: Type) -> Callable[[bytes, int], int]:
    """Return a function that checks the value at a position, and returns where it ends.

    Unlike a route, it finds a cut in the very field that was cut, and counts the items of every list.
    """
    module = Module()
    body = module.function("skip", "data", "p", "depth", "counted")
    ReaderEmitter(module, careful=True).read(body, type_, None, "")
    body.line("return p")
    generated = module.build("skip")

    def skip(data: bytes, position: int) -> int:
        try:
            return int(generated(data, position, 0, [0]))
        except READ_ERRORS as error:
            raise explain(error, len(data)) from None

    return skip


class ReaderEmitter:
    def __init__(self, module: Module, *, careful: bool = False, again: bool = False) -> None:
        """With `again`, the bytes have passed a first reading, so what is not wanted is only stepped over."""
        self._careful = careful
        self._again = again
        self._module = module
        self._constant = module.constant
        self._functions: dict[tuple[Type, Demand | None], str] = {}
        self._copies: Counter[Record] = Counter()
        self._recursive = Cycles().holds_itself
        self._least_bytes = cache(self._measure)
        self._counts_items = False

    @contextmanager
    def record(self, block: Block) -> Iterator[None]:
        """Wrap the reading of one whole record, which must use every byte."""
        setup = block.fork()
        yield
        setup.line("depth = 0")
        setup.line("counted = [0]" if self._counts_items else "counted = None")
        block.note = ""
        with block.nest("if p != len(data):"):
            self._fail(block, "trailing-bytes", "bytes are left over after the record")

    def read(self, block: Block, type_: Type, demand: Demand | None, path: str) -> str:
        """Check one value, and return an expression for it that stays valid; `None` if not demanded."""
        block.note = path
        if isinstance(type_, Scalar | Fixed):
            return self._leaf(block, type_, wanted=demand is not None)
        if isinstance(type_, Enum):
            index = self.index(block, len(type_.symbols), "enum")
            return block.assign(f"{self._constant(type_.symbols)}[{index}]") if demand else "None"
        if not demand and not self._least_bytes(type_):
            return "None"
        if isinstance(type_, Record):
            self._copies[type_] += 1
            if self._copies[type_] > _MAX_INLINE_COPIES or self._recursive(type_):
                return self._call(block, type_, demand)
        if block.depth > _MAX_INLINE_DEPTH:
            return self._call(block, type_, demand)
        return self._compound(block, type_, demand, path)

    def _call(self, block: Block, type_: Record | Array | Map | Union, demand: Demand | None) -> str:
        key = (type_, WHOLE if demand and demand.whole else demand)
        if key not in self._functions:
            name = self._functions[key] = self._module.name("read")
            body = self._module.function(name, "data", "p", "depth", "counted")
            if isinstance(type_, Record) and self._recursive(type_):
                body.line("depth += 1")
                with body.nest(f"if depth > {binary.MAX_NESTING}:"):
                    body.line(f"raise {self._constant(binary.too_deep)}()")
            value = self._compound(body, type_, demand, "")
            body.line(f"return {value}, p" if demand else "return p")
        result = self._module.name() if demand else "None"
        call = f"{self._functions[key]}(data, p, depth, counted)"
        block.line(f"{result}, p = {call}" if demand else f"p = {call}")
        return result

    def _compound(
        self, block: Block, type_: Record | Array | Map | Union, demand: Demand | None, path: str
    ) -> str:
        if isinstance(type_, Union):
            return self._union(block, type_, demand, path)
        if not isinstance(type_, Record):
            return self._collection(block, type_, demand, path)
        values = {}
        for name, member in type_.fields.items():
            part = demand.part(name) if demand else None
            value = self.read(block, member.type, part, join_path(path, name))
            if part:
                values[name] = value
        if not demand:
            return "None"
        nulls = ""
        if list(values.values()).count("None") > _MAX_LISTED_NULLS:
            nulls = f"{self._constant(dict.fromkeys(values))} | "
            values = {name: value for name, value in values.items() if value != "None"}
        return block.assign(
            nulls + "{" + ", ".join(f"{self._constant(n)}: {v}" for n, v in values.items()) + "}"
        )

    def _union(self, block: Block, union: Union, demand: Demand | None, path: str) -> str:
        result = self._module.name() if demand else "None"
        tagged = union.optional_of is None

        def read_branch(index: int) -> None:
            value = self.read(block, union.branches[index], WHOLE if demand and tagged else demand, path)
            if demand:
                value = f"{self._constant(Branch)}({index}, {value})" if tagged else value
                block.line(f"{result} = {value}")

        def choose(low: int, high: int) -> None:
            if high - low > _MAX_BRANCH_CHAIN:
                middle = (low + high) // 2
                with block.nest(f"if n < {middle}:"):
                    choose(low, middle)
                with block.nest("else:"):
                    choose(middle, high)
                return
            for index in range(low, high):
                test = "else:" if low < index == high - 1 else f"{'el' * (index > low)}if n == {index}:"
                with block.nest(test):
                    read_branch(index)

        self.index(block, len(union.branches), "union")
        choose(0, len(union.branches))
        return result

    def _collection(self, block: Block, type_: Array | Map, demand: Demand | None, path: str) -> str:
        is_map = isinstance(type_, Map)
        result = block.assign("{}" if is_map else "[]") if demand else "None"
        item_demand = demand.part("[]") if demand else None
        width = _WIDTHS.get(type_.items.kind) if isinstance(type_.items, Scalar) else None
        with self.blocks(block, type_, path):
            if width and not (demand or is_map or self._careful):
                block.line(f"p += n * {width}")
                return result
            with block.nest("for _ in range(n):"):
                key = self._sized(block, text=True, wanted=demand is not None) if is_map else ""
                item = self.read(block, type_.items, item_demand, join_path(path, "[]"))
                if demand:
                    block.line(f"{result}[{key}] = {item}" if is_map else f"{result}.append({item})")
        return result

    @contextmanager
    def blocks(self, block: Block, type_: Array | Map, path: str) -> Iterator[None]:
        """Run the `with` body's statements for each block of items. They must read its `n` items."""
        item_bytes = self._least_bytes(type_.items) + isinstance(type_, Map)
        end = self._module.name("end")
        with block.nest("while True:"):
            block.line(f"n = {self._constant(binary.ONE_BYTE_COUNT)}[data[p]]")
            with block.nest("if n > 0:"):
                block.line(f"p += 1; {end} = 0")
            with block.nest("elif not n:"):
                block.line("p += 1; break")
            with block.nest("else:"):
                block.line(f"n, p, {end} = {self._constant(binary.read_block)}(data, p, {item_bytes})")
                block.line("if not n: break")
            if not (item_bytes or self._again) or self._careful:
                self._counts_items = True
                item_type = without_null(type_.items)
                values = max(len(item_type.fields), 1) if isinstance(item_type, Record) else 1
                block.line(f"{self._constant(binary.count_items)}(counted, n * {values})")
            yield
            block.note = path
            # Readers that skip by the stated size would see other bytes than the ones checked here.
            with block.nest(f"if {end} and {end} != p:"):
                self._fail(block, "bad-length", "a block's stated size is not that of its items")

    def index(self, block: Block, choices: int, what: str) -> str:
        block.line(f"n = {self._constant(binary.ONE_BYTE_COUNT)}[data[p]]")
        with block.nest(f"if 0 <= n < {choices}:"):
            block.line("p += 1")
        with block.nest("else:"):
            block.line(f"n, p = {self._constant(binary.read_index)}(data, p, {choices}, {what!r})")
        return "n"

    def _leaf(self, block: Block, type_: Scalar | Fixed, *, wanted: bool) -> str:
        checked = wanted or (needs_check(type_) and not self._again)
        stored = self._stored(block, type_, wanted=checked)
        meaning = from_wire(type_) if checked else None
        call = f"{self._constant(meaning)}({stored})" if meaning else stored
        safe = 0 if wanted or self._careful else safe_decimal_bytes(type_)
        with block.nest(f"if not 0 < len({stored}) <= {safe}:") if safe and meaning else nullcontext():
            if self._careful or (meaning and (isinstance(type_, Fixed) or type_.kind == "bytes")):
                block.line("if p > len(data): raise IndexError")
            return block.assign(call)

    def _stored(self, block: Block, type_: Scalar | Fixed, *, wanted: bool) -> str:
        if isinstance(type_, Fixed):
            return self._fixed_width(block, type_.size, f"data[p : p + {type_.size}]" if wanted else "None")
        if type_.kind == "null":
            return "None"
        if type_.kind in ("float", "double"):
            unpack = self._constant(_UNPACK[type_.kind])
            return self._fixed_width(
                block, _WIDTHS[type_.kind], f"{unpack}(data, p)[0]" if wanted else "None"
            )
        if type_.kind == "boolean":
            with block.nest("if data[p] > 1:"):
                self._fail(block, "bad-boolean", "a boolean is neither 0 nor 1")
            return self._fixed_width(block, 1, "data[p] == 1" if wanted else "None")
        if type_.kind in ("int", "long"):
            return self._number(block, type_.kind, wanted=wanted)
        return self._sized(block, text=type_.kind == "string", wanted=wanted)

    def _fixed_width(self, block: Block, width: int, expression: str) -> str:
        value = block.assign(expression)
        block.line(f"p += {width}")
        return value

    def _number(self, block: Block, kind: str, *, wanted: bool) -> str:
        read = self._constant(binary.read_int if kind == "int" else binary.read_long)
        if not wanted:
            with block.nest("if data[p] > 127:"):
                block.line("q = p; p += 1")
                block.line("while data[p] > 127: p += 1")
                # Only a number of the greatest length can be out of range.
                block.line(f"if p - q > {3 if kind == 'int' else 8}: {read}(data, q)")
            block.line("p += 1")
            return "None"
        value = block.assign(f"{self._constant(binary.ONE_BYTE_NUMBER)}[data[p]]")
        block.line(f"if {value} is not None: p += 1")
        # Up to three bytes, a number that is not negative needs no call.
        low = f"{self._constant(binary.LOW_BITS)}[data[p]]"
        block.line(f"elif ({value} := {low}) is None: {value}, p = {read}(data, p)")
        block.line(f"elif (n := data[p + 1]) < 128: {value} += n * 64; p += 2")
        block.line(f"elif data[p + 2] < 128: {value} += (n - 128) * 64 + data[p + 2] * 8192; p += 3")
        block.line(f"else: {value}, p = {read}(data, p)")
        return value

    def _sized(self, block: Block, *, text: bool, wanted: bool) -> str:
        block.line(f"q = p + {self._constant(binary.ONE_BYTE_EXTENT)}[data[p]]")
        block.line(f"if q == p: p, q = {self._constant(binary.read_extent)}(data, p)")
        content = "data[p + 1 : q].decode()" if text else "data[p + 1 : q]"
        value = block.assign(content) if wanted else "None"
        if text and not (wanted or self._again):
            block.line(content)
        block.line("p = q")
        return value

    def _fail(self, block: Block, rule: str, message: str) -> None:
        block.line(f"raise {self._constant(ValueFault)}({rule!r}, {message!r})")

    def _measure(self, type_: Type) -> int:
        if isinstance(type_, Record):
            # A record that can hold itself does so through a union, array or map: a byte at least.
            members = type_.fields.values()
            return 1 if self._recursive(type_) else sum(self._least_bytes(m.type) for m in members)
        if isinstance(type_, Fixed):
            return type_.size
        return _WIDTHS.get(type_.kind, 1) if isinstance(type_, Scalar) else 1


_UNPACK = {"float": binary.FLOAT.unpack_from, "double": binary.DOUBLE.unpack_from}
