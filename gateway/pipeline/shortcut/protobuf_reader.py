"""Reads a small message whose fields are in the order of their numbers, each in its shortest form.

Nothing else gets to the end of the bytes: no unknown field, and no field that comes twice.
"""

import struct
from collections.abc import Callable, Collection, Mapping
from decimal import Decimal
from typing import Any

from gateway.codegen import Block, Module
from gateway.pipeline.frames import varint
from gateway.pipeline.shortcut.pieces import Piece, Unusual
from gateway.pipeline.symbols import Mark
from gateway.schema.demand import WHOLE, Demand
from gateway.schema.protobuf import well_known
from gateway.schema.protobuf.model import INTEGER_RANGES, KINDS, is_map, symbols_by_number
from gateway.schema.protobuf.shadow import real_oneofs
from gateway.schema.types import Record, Type
from gateway.schema.values import Timestamp

# The library is quicker for more.
_MAX_FIELDS = 32
# CPython limits how deep loops nest.
_MAX_DEPTH = 8
_LAYOUTS = {"double": "d", "float": "f", "fixed64": "Q", "fixed32": "I", "sfixed64": "q", "sfixed32": "i"}
_FIXED = {kind: struct.Struct(f"<{layout}") for kind, layout in _LAYOUTS.items()}
_DELIMITED = ("string", "bytes", "message")
_STORED_RANGES = {**INTEGER_RANGES, "sint32": range(2**32), "sint64": range(2**64)}
_ANY_NUMBER = INTEGER_RANGES["int64"]
_MAX_VARINT_BYTES = 10


def tag_of(field: Any) -> bytes:
    kind = KINDS[field.type]
    wire_type = 2 if kind in _DELIMITED else {8: 1, 4: 5}[_FIXED[kind].size] if kind in _FIXED else 0
    return varint(field.number << 3 | wire_type)


def is_simple(root: Any) -> bool:
    """Whether the reader knows each kind of field in the message, and there are few."""
    pending, count = [(root, 0)], 0
    while pending:
        message, depth = pending.pop()
        count += len(message.fields)
        if count > _MAX_FIELDS or depth > _MAX_DEPTH or real_oneofs(message):
            return False
        if well_known.meaning_of(message) not in (None, well_known.TIMESTAMP):
            return False
        for field in message.fields:
            if field.is_required or field.is_packed or is_map(field) or KINDS[field.type] == "group":
                return False
            pending += [(field.message_type, depth + 1)] if field.message_type else []
    return True


class FieldPiece(Piece):
    """From `start` to `end` are the field's bytes with their tags, or none if it is not there."""

    def __init__(self, module: Module, type_: Type, field: Any, start: Mark, end: Mark) -> None:
        super().__init__(module, type_, (field.name,))
        self.descriptor, self.start, self.end = field, start, end
        self.bodies_name = ""

    def bodies(self) -> str:
        """Return a name for a list of no bytes, and then each item's without its tag."""
        self.bodies_name = self.bodies_name or self.module.name("bodies")
        return self.bodies_name


def in_order(message: Any) -> list[Any]:
    return sorted(message.fields, key=lambda field: field.number)


def _varint_reader(valid: range, *, zero: bool) -> Callable[[bytes, int], tuple[int, int]]:
    """The function gives the number at a position, and where it ends."""

    def read(wire: bytes, start: int) -> tuple[int, int]:
        number = 0
        for count, byte in enumerate(wire[start : start + _MAX_VARINT_BYTES]):
            number |= (byte & 0x7F) << 7 * count
            if byte < 0x80:
                number -= 2**64 if valid.start < 0 and 2**63 <= number < 2**64 else 0
                if number in valid and (byte or (zero and not count)):
                    return number, start + count + 1
                break
        raise Unusual

    return read


def _sure_ends(valid: range) -> tuple[int, ...]:
    """Return, by a varint's length less one, the bound on its last byte below which it must be valid."""
    return tuple(min(valid.stop >> 7 * count, 0x80) for count in range(_MAX_VARINT_BYTES))


class WireReader:
    """Generated code reads `wire`, which is the record with one zero byte added, at the position `p`."""

    def __init__(self, module: Module, records: Mapping[str, Record]) -> None:
        self._module = module
        self._constant = module.constant
        self._records = records
        self._unusual = f"raise {module.constant(Unusual)}"

    def read(self, block: Block, pieces: list[FieldPiece]) -> None:
        block.line(r"wire = data + b'\0'; p = start")
        for at, piece in enumerate(pieces):
            if at and piece.start.name:
                block.line(f"{piece.start.name} = p")
            after = {tag_of(each.descriptor)[0] for each in pieces[at + 1 :]}
            self._field(block, piece.descriptor, piece.name, piece.demand, after, bodies=piece.bodies_name)
        block.line(f"if p != len(data): {self._unusual}")

    def _field(
        self,
        block: Block,
        field: Any,
        result: str,
        demand: Demand | None,
        after: Collection[int],
        *,
        within: str = "",
        bodies: str = "",
    ) -> None:
        """`after` has the first bytes of the tags that can follow. `within` is an added condition."""
        tag = tag_of(field)
        test = within + " and ".join(
            f"wire[p{f' + {at}' * bool(at)}] == {byte}" for at, byte in enumerate(tag)
        )
        if not field.is_repeated:
            with block.nest(f"if {test}:"):
                self._value(block, field, result, demand, after)
            if demand:
                block.line(f"else: {result} = {self._constant(self._default(field))}")
            return
        item, wanted = self._module.name(), demand and demand.part("[]")
        for gathered, initial in ((demand and result, "[]"), (bodies, "[b'']")):
            if gathered:
                block.line(f"{gathered} = {initial}")
        with block.nest(f"while {test}:"):
            body = block.assign(f"p + {len(tag)}") if bodies else ""
            self._value(block, field, item, wanted, {*after, tag[0]})
            if demand:
                block.line(f"{result}.append({item if wanted else None})")
            if bodies:
                block.line(f"{bodies}.append(wire[{body}:p])")

    def _default(self, field: Any) -> object:
        if well_known.meaning_of(field.containing_type):
            return 0
        return self._records[field.containing_type.full_name].fields[field.name].default

    def _value(
        self, block: Block, field: Any, result: str, demand: Demand | None, after: Collection[int]
    ) -> None:
        """Read one value, whose tag is at `p`."""
        kind, skip = KINDS[field.type], len(tag_of(field))
        # Without presence, a field that has its default is never written.
        zero = field.has_presence or field.is_repeated
        if kind in _DELIMITED:
            block.line(f"n = wire[p + {skip}]; p += {skip + 1}")
            longer = f"{self._constant(_varint_reader(range(2**14), zero=False))}(wire, p - 1)"
            block.line(f"if {'n > 127' if zero else 'not 0 < n < 128'}: n, p = {longer}")
            if kind == "message":
                self._message(block, field.message_type, result, demand, after)
            else:
                block.line(f"{result} = wire[p:(p := p + n)]{'.decode()' * (kind == 'string')}")
            return
        if layout := _FIXED.get(kind):
            block.line(f"p += {skip}; n = wire[p:(p := p + {layout.size})]")
            if not zero:
                block.line(f"if n == {bytes(layout.size)!r}: {self._unusual}")
            number = f"{self._constant(layout.unpack)}(n)[0]"
        elif demand or kind in ("enum", "bool"):
            number = self._number(block, field, skip, zero=zero)
        else:
            self._skip_number(block, field, skip, zero=zero)
            return
        is_decimal = kind in ("uint64", "fixed64")
        block.line(
            f"{result} = {self._constant(Decimal)}({number})" if is_decimal else f"{result} = {number}"
        )

    @staticmethod
    def _range(field: Any) -> range:
        if well_known.meaning_of(field.containing_type):
            return well_known.TIMESTAMP_RANGES[field.number - 1]
        return _STORED_RANGES.get(KINDS[field.type], _ANY_NUMBER)

    def _number(self, block: Block, field: Any, skip: int, *, zero: bool) -> str:
        """Three bytes are within any field's range."""
        longer = self._constant(_varint_reader(self._range(field), zero=zero))
        block.line(f"n = wire[p + {skip}]; p += {skip + 1}")
        with block.nest("if n > 127:"):
            block.line("b = wire[p]; p += 1; n += (b - 1) << 7")
            with block.nest("if b > 127:"):
                block.line("b = wire[p]; p += 1; n += (b - 1) << 14")
                block.line(f"if b > 127: n, p = {longer}(wire, p - 3)")
            block.line(f"if not b: {self._unusual}")
        if not zero:
            block.line(f"elif not n: {self._unusual}")
        kind = KINDS[field.type]
        if kind in ("enum", "bool"):
            return f"{self._constant(symbols_by_number(field))}[n]"
        return "(n >> 1) ^ -(n & 1)" if kind.startswith("sint") else "n"

    def _skip_number(self, block: Block, field: Any, skip: int, *, zero: bool) -> None:
        valid = self._range(field)
        block.line(f"p = n = p + {skip}")
        block.line("while (b := wire[p]) > 127: p += 1")
        exact = self._constant(_varint_reader(valid, zero=zero))
        block.line(f"if not 0 < b < {self._constant(_sure_ends(valid))}[p - n]: {exact}(wire, n)")
        block.line("p += 1")

    def _message(
        self, block: Block, message: Any, result: str, demand: Demand | None, after: Collection[int]
    ) -> None:
        end, fields, values = block.assign("p + n", "end"), in_order(message), {}
        is_time = bool(well_known.meaning_of(message))
        for at, field in enumerate(fields):
            part = demand and (WHOLE if is_time else demand.part(field.name))
            name = self._module.name()
            if part:
                values[field.name] = name
            # Only a tag that the bytes beyond the end could start with needs a look at the position.
            within = f"p < {end} and " if tag_of(field)[0] in after else ""
            later = {*after, *(tag_of(each)[0] for each in fields[at + 1 :])}
            self._field(block, field, name, part, later, within=within)
        block.line(f"if p != {end}: {self._unusual}")
        if demand and is_time:
            block.line(f"{result} = {self._constant(Timestamp)}({' * 10**9 + '.join(values.values())})")
        elif demand:
            entries = (
                f"{self._constant(f.name)}: {values[f.name]}" for f in message.fields if f.name in values
            )
            block.line(f"{result} = {{{', '.join(entries)}}}")
