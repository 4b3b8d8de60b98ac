"""From Protobuf bytes to values. The library parses, and generated Python moves the values out."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from google.protobuf.message import DecodeError

from gateway.codegen import Block
from gateway.schema.demand import WHOLE, Demand
from gateway.schema.model import Schema
from gateway.schema.protobuf import well_known
from gateway.schema.protobuf.emitter import Emitter, element_type, located
from gateway.schema.protobuf.model import INTEGER_RANGES, KINDS, element_of, is_map, symbols_by_number
from gateway.schema.protobuf.parse import UNSIGNED_64
from gateway.schema.protobuf.shadow import attribute, is_widened, reachable_messages
from gateway.schema.protobuf.structs import too_deep
from gateway.schema.protobuf.unknown import unknown_paths
from gateway.schema.types import WIDE_TIMESTAMP, Record, Type, logical_name
from gateway.schema.values import ValueFault

_NOTHING = Demand()


def refuse_unknown(paths: list[str]) -> None:
    raise ValueFault("undeclared-field", "the schema has no field with this number", paths[0])


def decoder(
    schema: Schema, *, demand: Demand = WHOLE, on_unknown: Callable[[list[str]], object] = refuse_unknown
) -> Callable[[bytes, int], Any]:
    """Return a function from bytes, and the payload's position, to the chosen message's value.

    It raises only ValueFault. A value never holds unknown fields: `on_unknown` gets their paths, such as
    `customer.#7`, and by default refuses the record. Every byte is checked whatever the `demand`, but the
    top-level fields outside it may be left out.
    """
    emitter = _Decoding(schema)
    read = emitter.build(emitter.define_root(demand))
    parse, root = emitter.shadow.FromString, emitter.root

    def decode(data: bytes, start: int) -> Any:
        payload = data[start:]
        try:
            message = parse(payload)
        except DecodeError as error:
            raise _explain(str(error)) from None
        message.DiscardUnknownFields()
        # Most records come back byte for byte, which proves in C that nothing was discarded.
        known = message.SerializeToString()
        unknown = None
        if known != payload and (whole := parse(payload)).ByteSize() != len(known):
            unknown = unknown_paths(whole, root)
        try:
            value = read(message)
        except ValueFault as fault:
            raise located(fault) from None
        if unknown:
            on_unknown(unknown)
        return value

    return decode


def parser(
    schema: Schema, demand: Demand, on_unknown: Callable[[list[str]], object]
) -> Callable[[bytes, int], tuple[Any, Any]]:
    """Like `decoder`, for a schema that `can_be_exact`. The function gives the parsed message as well.

    A record that comes back byte for byte has no unknown field and no number that was cut, so only its
    demanded parts, enums and well-known messages are looked at. Any other goes through `decoder`.
    """
    emitter = _Picking(schema)
    pick, parse = emitter.build(emitter.reader(emitter.root, demand)), emitter.shadow.FromString
    decode = decoder(schema, on_unknown=on_unknown)

    def read(data: bytes, start: int) -> tuple[Any, Any]:
        payload = data[start:]
        try:
            message = parse(payload)
            message.DiscardUnknownFields()
            if message.SerializeToString() == payload:
                return message, pick(message)
        except (DecodeError, ValueFault):
            message = None
        value = decode(data, start)
        return parse(payload) if message is None else message, value

    return read


def _explain(reason: str) -> ValueFault:
    if "UTF-8" in reason:
        return ValueFault("bad-utf8", "the text is not valid UTF-8")
    if "depth" in reason.lower():
        return too_deep()
    return ValueFault("malformed", "the data is cut short, or is not Protobuf")


class _Decoding(Emitter):
    def define_root(self, demand: Demand) -> str:
        if demand.whole:
            return self.function_for(self.root)
        name = self.module.name("root")
        self.define(name, self.root, self._records[self.root.full_name], demand)
        return name

    def reader(self, message: Any, demand: Demand) -> str:
        return self.function_for(message)

    def needs_check(self, field: Any) -> bool:
        return bool(field.message_type or field.is_required or is_widened(field))

    def define(self, name: str, message: Any, record: Record, demand: Demand = WHOLE) -> None:
        body, members = self.module.function(name, "m"), []
        for field in message.fields:
            member, stored = record.fields[field.name], f"m.{attribute(field)}"
            part = demand.part(member.name)
            if part is None and not self.needs_check(field):
                continue
            self.note_field(body, field)
            type_ = element_type(field, member.type)
            if field.is_repeated:
                value = self._collection(body, field, type_, stored, (part and part.part("[]")) or _NOTHING)
            else:
                value = self._value(field, type_, stored, part or _NOTHING)
                if field.is_required:
                    missing = self.failure("missing-field", "the field is required")
                    body.line(f"if not m.HasField({attribute(field)!r}): {missing}")
                elif field.has_presence:
                    value = f"{value} if m.HasField({attribute(field)!r}) else None"
            members.append(f"{self.constant(member.name)}: {body.assign(value)}")
        body.line(f"return {{{', '.join(members)}}}")

    def _collection(self, body: Block, field: Any, type_: Type, stored: str, demand: Demand) -> str:
        """Loops, since a comprehension has a frame of its own, which would repeat the field in a path."""
        if is_map(field):
            result, key = body.assign("{}"), self._key(field.message_type.fields_by_number[1])
            step = f"{result}[{key}] = {self._value(element_of(field), type_, 'e.f2', demand)}"
        elif (item := self._value(field, type_, "e", demand)) == "e":
            return f"{stored}[:]"
        else:
            result = body.assign("[]")
            step = f"{result}.append({item})"
        # A slice is a list, made in one call. Iterating the container itself is slower.
        body.line(f"for e in {stored}[:]: {step}")
        return result

    def _key(self, field: Any) -> str:
        kind = KINDS[field.type]
        if kind == "bool":
            return self._lookup({0: "false", 1: "true"}, "e.f1", "out-of-range", "a bool is neither 0 nor 1")
        return "e.f1" if kind == "string" else f"str({self._number(field, 'e.f1')})"

    def _value(self, field: Any, type_: Type, stored: str, demand: Demand) -> str:
        if message := field.message_type:
            meaning = well_known.meaning_of(message)
            if meaning == well_known.WRAPPER:
                return self._value(message.fields[0], type_, f"{stored}.f1", demand)
            if meaning:
                return f"{self.constant(well_known.reader(meaning, type_))}({stored})"
            return f"{self.reader(message, demand)}({stored})"
        if enum := field.enum_type:
            symbols = symbols_by_number(field)
            return self._lookup(symbols, stored, "unknown-symbol", f"not a number of enum {enum.full_name}")
        if KINDS[field.type] == "bool":
            return self._lookup(symbols_by_number(field), stored, "out-of-range", "a bool is neither 0 nor 1")
        return f"{self.constant(Decimal)}({stored})" if type_ == UNSIGNED_64 else self._number(field, stored)

    def _number(self, field: Any, stored: str) -> str:
        if not is_widened(field):
            return stored
        kind = KINDS[field.type]
        valid, failure = INTEGER_RANGES[kind], self.failure("out-of-range", f"too large for {kind}")
        return f"(n if {valid.start} <= (n := {stored}) < {valid.stop} else {failure})"

    def _lookup(self, table: dict[int, Any], stored: str, rule: str, message: str) -> str:
        name = self.constant(table)
        return f"({name}[n] if (n := {stored}) in {name} else {self.failure(rule, message)})"


class _Picking(_Decoding):
    """Reads an exact shadow, whose numbers need no check, and builds only what is demanded at any depth."""

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema, exact=True)
        self._readers: dict[tuple[str, Demand], str] = {}

    def reader(self, message: Any, demand: Demand) -> str:
        if demand.whole:
            return self.function_for(message)
        if (use := (message.full_name, demand)) not in self._readers:
            name = self._readers[use] = self.module.name("pick")
            self.define(name, message, self._records[message.full_name], demand)
        return self._readers[use]

    def needs_check(self, field: Any) -> bool:
        inner = reachable_messages(field.message_type) if field.message_type else ()
        return bool(field.enum_type) or any(
            well_known.meaning_of(each) not in (None, well_known.WRAPPER)
            or any(member.enum_type for member in each.fields)
            for each in inner
        )

    def _value(self, field: Any, type_: Type, stored: str, demand: Demand) -> str:
        if demand is _NOTHING and logical_name(type_) == WIDE_TIMESTAMP:
            return f"{self.constant(well_known.timestamp_nanos)}({stored})"
        return super()._value(field, type_, stored, demand)

    def _number(self, field: Any, stored: str) -> str:
        return stored
