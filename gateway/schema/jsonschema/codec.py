"""JSON bytes to format-neutral values and back, through Python generated once for each schema."""

from abc import ABC, abstractmethod
from base64 import b64decode, b64encode
from collections.abc import Callable, Collection
from decimal import Decimal
from typing import Any, Literal, TypeAlias

from gateway.codegen import Block, Module, failure_site
from gateway.schema.avro.binary import MAX_NESTING, too_deep
from gateway.schema.cycles import Cycles
from gateway.schema.fit import keep_undeclared, kind_of
from gateway.schema.jsonschema.objects import chooser, name_guard
from gateway.schema.jsonschema.parse import JsonSchema, as_json_schema
from gateway.schema.jsonschema.shapes import NUMBER, says_only_types
from gateway.schema.jsonschema.text import dump, load, parse
from gateway.schema.jsonschema.validation import Validator, require_enforceable
from gateway.schema.logical import Convert, from_wire, to_wire
from gateway.schema.model import Schema
from gateway.schema.rfc3339 import read_date, read_valid_date_time, write_date, write_date_time
from gateway.schema.types import (
    DATE,
    DATE_TIME,
    JSON,
    LONG,
    Array,
    Field,
    Map,
    Record,
    Scalar,
    Type,
    Union,
    holders,
    join_path,
    logical_name,
    reachable,
    without_null,
)
from gateway.schema.values import NULLS, UNDECLARED, Branch, ValueFault

Undeclared: TypeAlias = Literal["drop", "reject", "keep"]

_IS_LONG = "type({0}) is int and {0}.bit_length() < 64"
# For more, it is quicker to merge the object into a dict of Nones than to look for each.
_FEW_OPTIONAL_FIELDS = 4
# What the parser gives for a value of each type. For the rest, it is text.
_CLASSES: dict[str, tuple[type, ...]] = {
    "null": (type(None),),
    "bool": (bool,),
    "int": (int, Decimal),
    "list": (list,),
    "map": (dict,),
}


def decoder(
    schema: Schema,
    *,
    undeclared: Undeclared = "keep",
    on_undeclared: Callable[[str], object] | None = None,
    never_kept: Collection[str] = (),
    output: Schema | None = None,
) -> Callable[[bytes, int], Any]:
    """Return a function from bytes, and the payload's position, to their value. It raises only ValueFault.

    `on_undeclared` gets the path of each object whose undeclared properties are dropped or kept.
    A kept one is a fault if its name, or any name inside it, matches a `never_kept` pattern.
    With `output`, records are held to that schema instead, which is the one that protected values fit.
    Raises SchemaError if the schema cannot be enforced.
    """
    require_enforceable(schema)
    parsed = as_json_schema(schema)
    validator = Validator(as_json_schema(output or schema).root)
    is_valid = validator.is_valid
    read = _Reading(parsed, undeclared, on_undeclared, never_kept).build(schema.type)

    def decode(data: bytes, start: int) -> Any:
        document = load(data[start:])
        if not is_valid(document):
            raise validator.fault(document)
        try:
            return read(document)
        except (ValueFault, RecursionError) as error:
            raise _located(error) from None

    return decode


def part_reader(schema: Schema, type_: Type) -> Callable[[str], Any]:
    """Return a reader of one of the schema's types, for text that is valid and has nothing undeclared."""
    read = _Reading(as_json_schema(schema), "reject", None, ()).build(type_)
    return lambda text: read(parse(text.encode()))


def part_writer(type_: Type) -> Callable[[Any], bytes]:
    write = _Writing().build(type_)
    return lambda value: dump(write(value))


def checker(schema: Schema) -> Callable[[Any], None] | None:
    """Return what raises ValueFault for a value of the schema's type that breaks it, if any value can."""
    # A list or map that holds itself is untyped from there on, though its schema is not.
    if says_only_types(as_json_schema(schema).root) and JSON not in reachable(schema.type):
        return None
    write, validator = _Writing().build(schema.type), Validator(as_json_schema(schema).root)

    def check(value: Any) -> None:
        try:
            document = write(value)
        except (ValueFault, RecursionError) as error:
            raise _located(error) from None
        if not validator.is_valid(document):
            raise validator.fault(document)

    return check


def encoder(
    schema: Schema, *, validate: bool = False, output: Schema | None = None
) -> Callable[[Any], bytes]:
    """Return a function from a value of the schema's type to its bytes. It raises only ValueFault.

    The type does not hold a value to the schema's patterns and limits: `validate` does. With `output`,
    it holds the value to that schema instead, which is the one that protected values fit.
    """
    write, validator = _Writing().build(schema.type), None
    if validate:
        require_enforceable(output or schema)
        validator = Validator(as_json_schema(output or schema).root)

    def encode(value: Any) -> bytes:
        try:
            document = write(value)
        except (ValueFault, RecursionError) as error:
            raise _located(error) from None
        # First, so that the validator never sees what is not JSON.
        content = dump(document)
        if validator and not validator.is_valid(document):
            raise validator.fault(document)
        return content

    return encode


def _located(error: ValueFault | RecursionError) -> ValueFault:
    if isinstance(error, RecursionError) or error.rule == "too-deep":
        return too_deep()
    path = ""
    for note in failure_site(error)[0]:
        path = join_path(path, note)
    return ValueFault(error.rule, error.message, path)


class _Emitter(ABC):
    """Writes a function for each record, union, list and map whose values need any change."""

    def __init__(self) -> None:
        self._module = Module()
        self._constant = self._module.constant
        self._names: dict[Type, str | None] = {}
        self._unwritten: list[tuple[Block, Record, str]] = []

    def build(self, root: Type) -> Convert:
        code = self._code(root, "v", "")
        if not (entry := self._names.get(root)):
            self._module.function(entry := "convert", "v", "depth=0").line(f"return {code}")
        while self._unwritten:
            self._record(*self._unwritten.pop(0))
        return self._module.build(entry)

    def _code(self, type_: Type, value: str, path: str) -> str:
        """Return an expression for the converted value. It is `value` itself if nothing changes."""
        if isinstance(type_, Union) and (inner := type_.optional_of):
            code = self._code(inner, value, path)
            return code if code == value else f"(None if {value} is None else {code})"
        if not isinstance(type_, Record | Union | Array | Map):
            return self._leaf(type_, value) if isinstance(type_, Scalar) else value
        if type_ not in self._names:
            self._names[type_] = self._function(type_, path)
        return f"{self._names[type_]}({value}, depth)" if self._names[type_] else value

    def _function(self, type_: Record | Union | Array | Map, path: str) -> str | None:
        item = self._code(type_.items, "x", join_path(path, "[]")) if isinstance(type_, Array | Map) else ""
        if item == "x":
            return None
        name = self._module.name("convert")
        body = self._module.function(name, "v", "depth=0")
        if isinstance(type_, Record):
            self._unwritten.append((body, type_, path))
        elif isinstance(type_, Union):
            self._union(body, type_, path)
        else:
            body.note, is_list = "[]", isinstance(type_, Array)
            body.line("out = []" if is_list else "out = {}")
            body.line(
                f"for x in v: out.append({item})" if is_list else f"for k, x in v.items(): out[k] = {item}"
            )
            body.line("return out")
        return name

    @abstractmethod
    def _leaf(self, type_: Scalar, value: str) -> str: ...

    @abstractmethod
    def _record(self, body: Block, record: Record, path: str) -> None: ...

    @abstractmethod
    def _union(self, body: Block, union: Union, path: str) -> None: ...


class _Reading(_Emitter):
    """The document is valid and ours, so each object becomes its record in place."""

    def __init__(
        self,
        schema: JsonSchema,
        undeclared: Undeclared,
        report: Callable[[str], object] | None,
        never_kept: Collection[str],
    ) -> None:
        super().__init__()
        self._choices = schema.choices
        self._undeclared = undeclared
        self._report = report
        self._refuse_names = name_guard(never_kept)
        self._cycles = Cycles()

    def _leaf(self, type_: Scalar, value: str) -> str:
        if type_ == LONG:
            return f"({value} if {_IS_LONG.format(value)} else {self._constant(_whole)}({value}))"
        if type_ == NUMBER:
            return f"({self._constant(Decimal)}({value}) if type({value}) is int else {value})"
        read = _base64_reader(type_) or {DATE_TIME: read_valid_date_time, DATE: read_date}.get(type_)
        return f"{self._constant(read)}({value})" if read else value

    def _record(self, body: Block, record: Record, path: str) -> None:
        # A schema with properties and no type lets any other kind of value through.
        body.line(f"if type(v) is not dict: raise {self._constant(_not_an_object)}()")
        if self._cycles.holds_itself(record):
            body.line("depth += 1")
            body.line(f"if depth > {MAX_NESTING}: raise {self._constant(too_deep)}()")
        members = record.fields.values()
        either = [self._constant(member.name) for member in members if member.none_means == "either"]
        if either:
            body.line("nulls = []")
        for key in either:
            body.line(f"if v.get({key}, 0) is None: nulls.append({key})")
        optional = [member.name for member in members if member.none_means != "null"]
        if len(optional) > _FEW_OPTIONAL_FIELDS:
            body.line(f"v = {self._constant(dict.fromkeys(optional))} | v")
        else:
            for key in map(self._constant, optional):
                body.line(f"if {key} not in v: v[{key}] = None")
        for member in members:
            self._field(body, member, join_path(path, member.name))
        body.note = ""
        if record.open:
            body.line(f"if len(v) > {len(record.fields)}: {self._constant(self._sorter(record, path))}(v)")
        if either:
            body.line(f"if nulls: v[{self._constant(NULLS)}] = nulls")
        body.line("return v")

    def _field(self, body: Block, member: Field, path: str) -> None:
        body.note, key, type_ = member.name, self._constant(member.name), without_null(member.type)
        if (code := self._code(type_, "x", path)) == "x":
            return
        conditions = [] if type_ is member.type else ["x is not None"]
        if type_ == LONG:
            conditions.append(f"not ({_IS_LONG.format('x')})")
        body.line(f"x = v[{key}]")
        body.line(f"if {' and '.join(conditions) or True}: v[{key}] = {code}")

    def _sorter(self, record: Record, path: str) -> Callable[[dict[str, Any]], None]:
        fields, policy, report = record.fields, self._undeclared, self._report
        refuse_names = self._refuse_names

        def sort_out(value: dict[str, Any]) -> None:
            if policy == "reject":
                raise ValueFault(
                    "undeclared-field", "the object has properties that the schema does not declare"
                )
            others = {name: value.pop(name) for name in list(value) if name not in fields}
            if policy == "keep":
                refuse_names(others)
                value[UNDECLARED] = others
            if report:
                report(path)

        return sort_out

    def _union(self, body: Block, union: Union, path: str) -> None:
        records = tuple(branch for branch in union.branches if isinstance(branch, Record))
        choice = self._choices.get(records)
        choose = chooser(records, choice.branches) if choice and not choice.positions else None
        body.line("kind = type(v)")
        if choose:
            body.line(f"position = {self._constant(choose)}(v) if kind is dict else None")
        for index, branch in enumerate(union.branches):
            classes = _CLASSES.get("int" if branch == NUMBER else kind_of(branch), (str,))
            test = f"kind in {self._constant(classes)}"
            if choice and isinstance(branch, Record):
                position = records.index(branch)
                if choice.positions:
                    stated = f"v[{self._constant(choice.property)}]"
                    test += f" and {self._constant(choice.positions)}[{stated}] == {position}"
                else:
                    test += f" and position == {position}"
            tagged = f"return {self._constant(Branch)}({index}, {self._code(branch, 'v', path)})"
            body.line(tagged if index == len(union.branches) - 1 else f"if {test}: {tagged}")


class _Writing(_Emitter):
    def build(self, root: Type) -> Convert:
        # A value of any other type is its own document.
        self._changing = holders(root, self._changes)
        return super().build(root)

    def _changes(self, type_: Type) -> bool:
        if isinstance(type_, Record):
            return type_.open or any(member.none_means != "null" for member in type_.fields.values())
        if isinstance(type_, Scalar):
            return self._leaf(type_, "x") != "x"
        return isinstance(type_, Union) and type_.optional_of is None

    def _code(self, type_: Type, value: str, path: str) -> str:
        return super()._code(type_, value, path) if type_ in self._changing else value

    def _leaf(self, type_: Scalar, value: str) -> str:
        write = _base64_writer(type_) or {DATE_TIME: write_date_time, DATE: write_date}.get(type_)
        return f"{self._constant(write)}({value})" if write else value

    def _record(self, body: Block, record: Record, path: str) -> None:
        if not record.open and all(member.none_means != "either" for member in record.fields.values()):
            self._copy_and_change(body, record, path)
            return
        body.line("out = {}")
        for member in record.fields.values():
            body.note, key = member.name, self._constant(member.name)
            code = self._code(member.type, "x", path)
            if member.none_means == "null":
                body.line(f"out[{key}] = {self._code(member.type, f'v[{key}]', path)}")
                continue
            body.line(f"x = v[{key}]")
            if code != "x":
                body.line(f"x = {code}")
            null = f" or {key} in v.get({self._constant(NULLS)}, ())" if member.none_means == "either" else ""
            body.line(f"if x is not None{null}: out[{key}] = x")
        body.note, others, keep = "", self._constant(UNDECLARED), self._constant(keep_undeclared)
        if record.open:
            body.line(f"if {others} in v: out |= {keep}(v[{others}], {self._constant(record)})")
        body.line("return out")

    def _copy_and_change(self, body: Block, record: Record, path: str) -> None:
        """For a record that holds nothing but its fields."""
        body.line("out = v.copy()")
        for member in record.fields.values():
            body.note, place = member.name, f"out[{self._constant(member.name)}]"
            if (code := self._code(member.type, place, path)) != place:
                body.line(f"{place} = {code}")
            if member.none_means == "absent":
                body.line(f"if {place} is None: del {place}")
        body.line("return out")

    def _union(self, body: Block, union: Union, path: str) -> None:
        body.line("x = v.value")
        for index, branch in enumerate(union.branches):
            if (code := self._code(branch, "x", path)) != "x":
                body.line(f"if v.index == {index}: return {code}")
        body.line("return x")


def _not_an_object() -> ValueFault:
    return ValueFault("wrong-type", "expected an object")


def _whole(number: int | Decimal) -> int:
    if not -(2**63) <= number < 2**63:
        raise ValueFault("out-of-range", "the integer needs over 64 bits; state such a bound in the schema")
    return int(number)


def _base64_reader(type_: Scalar) -> Convert | None:
    meaning = from_wire(type_) if logical_name(type_) == "decimal" else None

    def read(text: str) -> Any:
        assert meaning
        try:
            stored = b64decode(text, validate=True)
        except ValueError:
            raise ValueFault("bad-decimal", "the decimal is not base64") from None
        return meaning(stored)

    return read if meaning else None


def _base64_writer(type_: Scalar) -> Convert | None:
    store = to_wire(type_) if logical_name(type_) == "decimal" else None
    return (lambda value: b64encode(store(value)).decode()) if store else None
