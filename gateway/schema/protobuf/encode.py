"""From values to Protobuf bytes. Generated Python checks the values, and the library writes them."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from gateway.codegen import Block
from gateway.schema.avro.binary import MAX_NESTING
from gateway.schema.fit import Fitters
from gateway.schema.logical import Convert
from gateway.schema.model import Schema
from gateway.schema.protobuf import well_known
from gateway.schema.protobuf.emitter import Emitter, element_type, located
from gateway.schema.protobuf.model import INTEGER_RANGES, KINDS, element_of, is_map
from gateway.schema.protobuf.parse import UNSIGNED_64
from gateway.schema.protobuf.shadow import attribute, real_oneofs
from gateway.schema.protobuf.structs import too_deep, write_list, write_struct
from gateway.schema.types import NO_DEFAULT, Record, Scalar, Type, describe
from gateway.schema.values import Duration, Timestamp, ValueFault

# A value of this class always fits. Any other goes through the general fitter.
_CLASSES = {"string": "str", "bytes": "bytes", "bool": "bool", "double": "float"}
_TIME_CLASSES = {well_known.TIMESTAMP: Timestamp, well_known.DURATION: Duration}
_JSON_WRITERS = {well_known.STRUCT: write_struct, well_known.LIST: write_list}
_is_integer = re.compile(r"0|-?[1-9][0-9]{0,19}").fullmatch


def encoder(schema: Schema) -> Callable[[Any], bytes]:
    """Return a function from a value to the chosen message's bytes, with no framing or message indexes.

    It raises ValueFault for a value that does not fit exactly. A field that is left out takes its default.
    """
    emitter = _Encoding(schema)
    fields_of, shadow = emitter.build(emitter.function_for(emitter.root)), emitter.shadow

    def encode(value: Any) -> bytes:
        try:
            encoded: bytes = shadow(**fields_of(value, 0)).SerializeToString()
        except ValueFault as fault:
            raise located(fault) from None
        except UnicodeError:
            raise ValueFault("bad-utf8", "the text is not valid Unicode") from None
        return encoded

    return encode


def _completer(record: Record) -> Convert:
    defaults = {name: member.default for name, member in record.fields.items()}

    def complete(value: Any) -> Any:
        if type(value) is not dict:
            raise ValueFault("wrong-type", f"expected {describe(record)}")
        # The stray name may be a map's key, which is data.
        if not value.keys() <= defaults.keys():
            raise ValueFault("undeclared-field", "the schema has no such field")
        completed = defaults | value
        for name, member in completed.items():
            if member is NO_DEFAULT:
                raise ValueFault("missing-field", "the field is required", name)
        return completed

    return complete


def _integer_fitter(kind: str) -> Convert:
    valid, fit = INTEGER_RANGES[kind], Fitters().fitter(Scalar("long"), "")

    def fit_integer(value: Any) -> int:
        # The general fitter stops at 63 bits.
        whole = type(value) is Decimal and value.is_finite() and value.adjusted() < 20 and value == int(value)
        number: int = int(value) if whole or type(value) is int else fit(value)
        if number not in valid:
            raise ValueFault("out-of-range", f"outside the range of {kind}")
        return number

    return fit_integer


def _key_reader(kind: str) -> Convert:
    valid = INTEGER_RANGES.get(kind, range(0))

    def read_key(text: Any) -> int:
        if kind == "bool" and text in ("true", "false"):
            return int(text == "true")
        # One spelling for each number, or two keys could become one.
        if type(text) is str and _is_integer(text) and int(text) in valid:
            return int(text)
        raise ValueFault("bad-map-key", f"a key is not the text of a value of type {kind}")

    return read_key


class _Encoding(Emitter):
    def define(self, name: str, message: Any, record: Record) -> None:
        body, complete = self.module.function(name, "value", "depth"), self.constant(_completer(record))
        values = {field.name: self.module.name() for field in message.fields}
        loads = "; ".join(f"{values[key]} = value[{self.constant(key)}]" for key in record.fields) or "pass"
        body.line(f"if type(value) is not dict or len(value) != {len(values)}: value = {complete}(value)")
        body.line(f"try: {loads}")
        # With the right count of names, a missing one means a stray one.
        body.line(f"except KeyError: {self.failure('undeclared-field', 'the schema has no such field')}")
        for oneof in real_oneofs(message):
            clash = self.failure("oneof-conflict", f"more than one field of the oneof {oneof.name} is set")
            listed = ", ".join(f"{values[field.name]} is None" for field in oneof.fields)
            body.line(f"if ({listed}).count(False) > 1: {clash}")
        body.line("fields = {}")
        for field in message.fields:
            self.note_field(body, field)
            value, type_ = values[field.name], element_type(field, record.fields[field.name].type)
            target = f"fields[{attribute(field)!r}]"
            if field.is_repeated:
                self._collection(body, field, type_, value, target)
            elif field.has_presence and not field.is_required:
                with body.nest(f"if {value} is not None:"):
                    body.line(f"{target} = {self._value(body, field, type_, value, 1)}")
            else:
                body.line(f"{target} = {self._value(body, field, type_, value, 1)}")
        body.line("return fields")

    def _collection(self, body: Block, field: Any, type_: Type, value: str, target: str) -> None:
        kind, word = ("dict", "map") if is_map(field) else ("list", "list")
        body.line(f"if type({value}) is not {kind}: {self.failure('wrong-type', f'expected a {word}')}")
        with body.nest(f"if {value}:"):
            body.line(f"{target} = items = []")
            if not is_map(field):
                with body.nest(f"for item in {value}:"):
                    body.line(f"items.append({self._value(body, field, type_, 'item', 1)})")
                return
            self._check_depth(body, 1)
            with body.nest(f"for key, item in {value}.items():"):
                key_kind = KINDS[field.message_type.fields_by_number[1].type]
                key = f"{self.constant(_key_reader(key_kind))}(key)"
                if key_kind == "string":
                    key = f"key if type(key) is str else {self.failure('bad-map-key', 'a key is not text')}"
                item = self._value(body, element_of(field), type_, "item", 2)
                body.line(f"items.append({{'f1': {key}, 'f2': {item}}})")

    def _check_depth(self, body: Block, levels: int) -> None:
        body.line(f"if depth > {MAX_NESTING - levels}: raise {self.constant(too_deep)}()")

    def _value(self, body: Block, field: Any, type_: Type, value: str, levels: int) -> str:
        """`levels` is how many messages deep the value lies, counting from the one being written."""
        kind, message = KINDS[field.type], field.message_type
        if message:
            self._check_depth(body, levels)
            meaning = well_known.meaning_of(message)
            if meaning in _JSON_WRITERS:
                return f"{self.constant(_JSON_WRITERS[meaning])}({value}, depth + {levels})"
            if not meaning:
                return f"{self.function_for(message)}({value}, depth + {levels})"
            if meaning == well_known.WRAPPER:
                return f"{{'f1': {self._value(body, message.fields[0], type_, value, levels)}}}"
        if kind in INTEGER_RANGES:
            valid, fitted = INTEGER_RANGES[kind], f"{self.constant(_integer_fitter(kind))}({value})"
            plain = f"type({value}) is int and {valid.start} <= {value} < {valid.stop}"
            return fitted if type_ == UNSIGNED_64 else f"({value} if {plain} else {fitted})"
        fitted = f"{self.constant(Fitters().fitter(type_, ''))}({value})"
        if message and meaning and isinstance(type_, Scalar):
            if meaning in _TIME_CLASSES:
                fitted = f"{value} if type({value}) is {self.constant(_TIME_CLASSES[meaning])} else {fitted}"
            return f"{self.constant(well_known.writer(meaning, type_))}({fitted})"
        if kind == "enum":
            numbers = self.constant({each.name: each.number for each in field.enum_type.values})
            return f"{numbers}[{value} if type({value}) is str and {value} in {numbers} else {fitted}]"
        if kind in _CLASSES:
            fitted = f"({value} if type({value}) is {_CLASSES[kind]} else {fitted})"
        return f"int({fitted})" if kind == "bool" else fitted
