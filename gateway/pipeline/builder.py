"""Writes the statements that read, convert, evaluate and encode values."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from gateway import cel
from gateway.codegen import Block, Module
from gateway.contract.model import Build, Compute, Copy, Default, ForEach, IfPresent, Jsonata, Step
from gateway.pipeline.decoding import Decode, Parser
from gateway.pipeline.framing import original_headers
from gateway.pipeline.items import Items, Loops, item_type
from gateway.pipeline.outcome import Headers
from gateway.pipeline.shortcut.pieces import Shortcut
from gateway.pipeline.symbols import (
    Composite,
    Constant,
    Decoded,
    Local,
    Mark,
    Part,
    Symbol,
    View,
    Wire,
    concatenation,
    joined,
)
from gateway.schema.avro.reader import ReaderEmitter
from gateway.schema.avro.writer import WriterEmitter, compile_writer, is_bare_bytes
from gateway.schema.convert import Converters, Mismatch, carrier, same_encoding
from gateway.schema.cycles import Cycles
from gateway.schema.demand import WHOLE, Demand
from gateway.schema.fit import Fitters, keep_undeclared, kind_of
from gateway.schema.types import (
    BOOLEAN,
    BYTES,
    DOUBLE,
    LONG,
    STRING,
    Array,
    Field,
    Map,
    Record,
    Type,
    accepts_null,
    has_branch_tags,
    join_path,
    without_null,
)
from gateway.schema.values import NULLS, UNDECLARED, Timestamp, ValueFault, bare, is_null

Scope: TypeAlias = Mapping[str, Symbol]

# Every value of the matching CEL type fits these, with no check.
_HOLDS_ANY = (BOOLEAN, BYTES, DOUBLE, LONG, STRING)


def _key_text(key: bytes | None) -> str | None:
    try:
        return None if key is None else key.decode()
    except UnicodeDecodeError:
        raise ValueFault("evaluation-error", "the key is not UTF-8 text") from None


def _header_texts(headers: Headers | None) -> dict[str, str]:
    """Binary headers, such as trace IDs, are left out rather than fail rules about other headers."""
    texts = {}
    for name, value in dict(original_headers(headers)).items():
        try:
            if value is not None:
                texts[name] = value.decode()
        except UnicodeDecodeError:
            continue
    return texts


def _object_at(value: Any, path: tuple[str, ...]) -> dict[str, Any]:
    for name in path:
        value = value and value[name]
    return value or {}


def _holder(copy: Copy, scope: Scope) -> Symbol | None:
    """Return the object at a path, if it exists only as its fields, and so holds nothing undeclared."""
    value = scope[copy.path[0]]
    for name in copy.path[1:]:
        if not value.has_own_fields:
            return None
        value = value.field(name)
    return value if value.has_own_fields else None


def _kept_nulls(copies: Iterable[tuple[str, Symbol | None, Field]]) -> set[str] | None:
    """Return the `nulls` of a record with fields copied from these, unless only a value can tell."""
    kept = set()
    for name, holder, origin in copies:
        if holder is None or (origin.none_means == "null" and accepts_null(origin.type)):
            return None
        if origin.name in holder.nulls:
            kept.add(name)
    return kept


def _converted_item(source: Type, target: Type, converters: Converters) -> Type | None:
    """Return the type of the target's items, if converting the source's is all there is to do."""
    old, new = item_type(source), item_type(target)
    if not (old and new and type(source) is type(target) and type(old) is type(new)):
        return None
    try:
        converters.converter(old, new, "")
    except Mismatch:
        # A null still converts.
        return None
    return new if all(index is not None for _, index in converters.routes(source, target)) else None


def demand_of(expression: cel.Expression) -> Demand:
    """Its parts are the variables, such as `message`."""
    demand = Demand()
    for read in expression.reads:
        demand.add(read.path, whole=read.whole)
    return demand


class Builder:
    """Serves one generated function, whose parameters are those of a Route."""

    def __init__(
        self,
        writer: Type,
        *,
        splice: bool,
        decode: Decode | None = None,
        parser: Parser | None = None,
        shortcut: Callable[[Module], Shortcut] | None = None,
    ) -> None:
        """The input is Avro, unless there is a function to `decode` it, a `parser` or a `shortcut`."""
        self._decode = decode
        self.parser = parser
        self.module = Module()
        self.constant = self.module.constant
        self.body = self.module.function("route", "data", "start", "key", "headers", "timestamp")
        self._start, self._end = Mark(self.module, "start"), Mark(self.module, "")
        self._bare_input = is_bare_bytes(writer)
        self._cycles = Cycles()
        self._wire = Wire(self.module, writer, "", self._start, self._end, lazy=splice, cycles=self._cycles)
        self.input: Symbol = Local(self.module, writer, "data[start:]") if self._bare_input else self._wire
        self.shortcut = shortcut(self.module) if shortcut else None
        if self.shortcut:
            self.input = self.shortcut.input
        elif decode:
            self.input = Decoded(self.module, writer)
        self.loops = Loops(self.module, self._cycles)
        self._writer = WriterEmitter(self.module)
        self._migration = Converters(narrowing=True)

    def read_input(self, block: Block) -> None:
        """Call this last: only then is it known what must be read."""
        self.loops.read_items()
        if self.shortcut:
            self.shortcut.read(block)
        elif self.parser and isinstance(self.input, Decoded):
            block.line(f"parsed, message = {self.constant(self.parser(self.input.demand))}(data, start)")
        elif self._decode:
            block.line(f"message = {self.constant(self._decode)}(data, start)")
        elif not self._bare_input:
            block.line("p = start")
            reader = ReaderEmitter(self.module)
            with reader.record(block):
                self._wire.read(block, reader)

    def convert(self, block: Block, value: Symbol, target: Type, path: str, converters: Converters) -> Symbol:
        source = value.type
        if same_encoding(source, target, names=not converters.narrowing):
            return View(value, target)
        if (
            isinstance(source, Record)
            and isinstance(target, Record)
            and not (path and self._cycles.holds_itself(target))
        ):
            pairs = list(converters.fields(source, target, path))
            fields = {
                member.name: self.convert(
                    block, value.field(origin.name), member.type, join_path(path, member.name), converters
                )
                if origin
                else Constant(self.module, member.type, member.default)
                for origin, member in pairs
            }
            copies = [(origin, member) for origin, member in pairs if origin]
            holder = value if value.has_own_fields else None
            nulls = _kept_nulls((m.name, holder, origin) for origin, m in copies if m.none_means == "either")
            built = Composite(self.module, target, fields, nulls or ())
            if (nulls is None or holder is None) and (carry := carrier(source, target, copies)):
                call = f"{self.constant(carry)}({value.code(WHOLE)}, {built.code(WHOLE)})"
                return Local(self.module, target, block.assign(call))
            return built
        convert = converters.converter(source, target, path)
        if convert is None:
            return View(value, target)
        item_path = join_path(path, "[]") if isinstance(source, Array) else path
        if (new := _converted_item(source, target, converters)) and (items := self.loops.over(block, value)):
            return items.holding(self.convert(items.body, items.item, new, item_path, converters), target)
        return Local(self.module, target, block.assign(f"{self.constant(convert)}({value.code(WHOLE)})"))

    def evaluate(self, block: Block, expression: cel.Expression, scope: Scope) -> str:
        demands = demand_of(expression)
        envelope = {
            "key": f"{self.constant(_key_text)}(key)",
            "headers": f"{self.constant(_header_texts)}(headers)",
            "timestamp": f"{self.constant(Timestamp)}(timestamp * 1000000)",
        }

        def resolve(path: tuple[str, ...]) -> str:
            if path[0] in envelope:
                return envelope[path[0]]
            value, demand = scope[path[0]], demands.part(path[0]) or Demand()
            for name in path[1:]:
                value, demand = value.field(name), demand.part(name) or Demand()
            code = value.code(demand)
            return f"{self.constant(bare)}({code})" if has_branch_tags(value.type) else code

        return cel.emit(expression, block, resolve)

    def migrate(self, block: Block, step: Step, target: Type, path: str, scope: Scope) -> Symbol:
        match step:
            case Default(value):
                return Constant(self.module, target, value)
            case Compute(expression, None):
                return self._fitted(block, expression, target, path, scope)
            case Copy() | Compute():
                return self.convert(
                    block, self._source(block, step, path, scope), target, path, self._migration
                )
            case Build(record, steps):
                fields = {
                    name: self.migrate(block, inner, record.fields[name].type, join_path(path, name), scope)
                    for name, inner in steps.items()
                }
                return View(self._carried(block, step, fields, scope), target)
            case Jsonata(mapper):
                call = f"{self.constant(mapper.compile())}({scope['message'].code(WHOLE)})"
                return Local(self.module, target, block.assign(call))
            case ForEach():
                return self._for_each(block, step, target, path, scope)
            case IfPresent(source, inner):
                result = self.module.name()
                block.line(f"{result} = None")
                with block.nest(f"if {self._source(block, source, path, scope).code(Demand())} is not None:"):
                    block.line(f"{result} = {self.migrate(block, inner, target, path, scope).code(WHOLE)}")
                return Local(self.module, target, result)

    def _carried(self, block: Block, step: Build, fields: Mapping[str, Symbol], scope: Scope) -> Symbol:
        """Give a JSON object the explicit nulls and undeclared properties of what it was built from."""
        known = _kept_nulls((name, _holder(copy, scope), origin) for name, copy, origin in step.nulls_from)
        built = Composite(self.module, step.record, fields, known or ())
        if known is not None and (not step.undeclared_from or _holder(step.undeclared_from, scope)):
            return built
        constant, result = self.constant, block.assign(built.code(WHOLE))
        nulls, undeclared = constant(NULLS), constant(UNDECLARED)

        def object_at(copy: Copy) -> str:
            return f"{constant(_object_at)}({scope[copy.path[0]].code(WHOLE)}, {constant(copy.path[1:])})"

        for name, holder, origin in step.nulls_from:
            test = f"{constant(is_null)}({result}[{constant(name)}])"
            if origin.none_means == "either":
                test += f" and {constant(origin.name)} in {object_at(holder)}.get({nulls}, ())"
            if origin.none_means != "absent":
                block.line(f"if {test}: {result}.setdefault({nulls}, []).append({constant(name)})")
        if step.undeclared_from:
            kept = block.assign(f"{object_at(step.undeclared_from)}.get({undeclared})")
            checked = f"{constant(keep_undeclared)}({kept}, {constant(step.record)})"
            block.line(f"if {kept}: {result}[{undeclared}] = {checked}")
        return Local(self.module, step.record, result)

    def _source(self, block: Block, step: Copy | Compute, path: str, scope: Scope) -> Symbol:
        if isinstance(step, Compute):
            assert step.known_type is not None
            return Local(
                self.module, step.known_type, block.assign(self.evaluate(block, step.expression, scope))
            )
        value = scope[step.path[0]]
        for name in step.path[1:]:
            value = self._present(block, value, path).field(name)
        return value

    def _present(self, block: Block, value: Symbol, path: str) -> Symbol:
        inner = without_null(value.type)
        if inner is value.type:
            return value
        with block.nest(f"if {value.code(Demand())} is None:"):
            arguments = self.constant(("null-source", "the value that this field comes from is null", path))
            block.line(f"raise {self.constant(ValueFault)}(*{arguments})")
        return View(value, inner)

    def _for_each(self, block: Block, step: ForEach, target: Type, path: str, scope: Scope) -> Symbol:
        collection = self._present(block, self._source(block, step.collection, path, scope), path)
        old, new = collection.type, without_null(target)
        assert isinstance(old, Array | Map) and isinstance(new, Array | Map)
        if items := self.loops.over(block, collection):
            inner = {**scope, "item": items.item}
            changed = self.migrate(items.body, step.item, new.items, join_path(path, "[]"), inner)
            return View(items.holding(changed, new), target)
        is_map = isinstance(old, Map)
        result, key, item = block.assign("{}" if is_map else "[]"), self.module.name(), self.module.name()
        code = collection.code(WHOLE)
        with block.nest(f"for {key}, {item} in {code}.items():" if is_map else f"for {item} in {code}:"):
            inner = {**scope, "item": Local(self.module, old.items, item)}
            mapped = self.migrate(block, step.item, new.items, join_path(path, "[]"), inner).code(WHOLE)
            block.line(f"{result}[{key}] = {mapped}" if is_map else f"{result}.append({mapped})")
        return Local(self.module, target, result)

    def _fitted(
        self, block: Block, expression: cel.Expression, target: Type, path: str, scope: Scope
    ) -> Symbol:
        block.note = path
        code, result = self.evaluate(block, expression, scope), expression.type
        if result.kind == "optional":
            code = block.assign(code)
            code = f"({code}.value if {code}.present else None)"
        plain = without_null(target)
        if not (
            plain in _HOLDS_ANY
            and result.kind == kind_of(plain)
            and (plain is not target or not result.nullable)
        ):
            code = f"{self.constant(Fitters(nameable=expression.source).fitter(target, path))}({code})"
        code, block.note = block.assign(code), ""
        return Local(self.module, target, code)

    def encode(self, value: Symbol, prefix: bytes) -> str:
        """Return an expression for the framed bytes, joining neighbouring splices into one."""
        if is_bare_bytes(value.type):
            return f"{self.constant(prefix)} + {value.code(WHOLE)}"
        return concatenation(self._joined(value, prefix))

    def _joined(self, value: Symbol, prefix: bytes = b"") -> list[str]:
        return joined(self.module, [prefix, *self._parts(value)])

    def encode_value(self, type_: Type, code: str) -> str:
        return self._writer.encode(type_, code)

    def _parts(self, value: Symbol) -> Iterator[Part]:
        made = value.unviewed
        if value.encoded:
            yield value.encoded
        elif isinstance(made, Constant) and not is_bare_bytes(value.type):
            yield compile_writer(value.type)(made.value)
        elif isinstance(made, Items) and same_encoding(made.type, value.type):
            yield made.encode(self._joined)
        elif value.wire and same_encoding(value.wire.type, value.type):
            yield value.wire.start, value.wire.end
        elif value.has_own_fields and isinstance(value.type, Record):
            for name in value.type.fields:
                yield from self._parts(value.field(name))
        else:
            yield self.encode_value(value.type, value.code(WHOLE))
