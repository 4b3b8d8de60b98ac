"""Generates code that encodes values as Avro. The values must already fit their types."""

from collections.abc import Callable
from typing import Any

from gateway.codegen import Block, Module
from gateway.schema.avro import binary
from gateway.schema.logical import to_wire
from gateway.schema.types import BYTES, NULL, Array, Enum, Fixed, Map, Record, Scalar, Type, Union

_ENCODERS: dict[str, Callable[[Any], bytes]] = {
    "int": binary.encode_long,
    "long": binary.encode_long,
    "float": binary.FLOAT.pack,
    "double": binary.DOUBLE.pack,
    "bytes": binary.encode_bytes,
}


def is_bare_bytes(root: Type) -> bool:
    """Confluent's serializers write a schema of plain `bytes` with no length."""
    return root == BYTES


def compile_writer(root: Type) -> Callable[[Any], bytes]:
    if is_bare_bytes(root):
        return bytes
    module = Module()
    module.function("write", "value").line(f"return {WriterEmitter(module).encode(root, 'value')}")
    return module.build("write")


class WriterEmitter:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._constant = module.constant
        self._functions: dict[Type, str] = {}

    def encode(self, type_: Type, value: str) -> str:
        """Return an expression for the bytes of `value`, which it evaluates at most once."""
        if isinstance(type_, Scalar | Fixed):
            return self._leaf(type_, value)
        if isinstance(type_, Enum):
            indexes = {symbol: binary.encode_long(index) for index, symbol in enumerate(type_.symbols)}
            return f"{self._constant(indexes)}[{value}]"
        if type_ not in self._functions:
            name = self._functions[type_] = self._module.name("write")
            self._compound(self._module.function(name, "value"), type_)
        return f"{self._functions[type_]}({value})"

    def _leaf(self, type_: Scalar | Fixed, value: str) -> str:
        if store := to_wire(type_):
            value = f"{self._constant(store)}({value})"
        if isinstance(type_, Fixed):
            return value
        if type_.kind == "null":
            return "b''"
        if type_.kind == "boolean":
            return rf"(b'\1' if {value} else b'\0')"
        if type_.kind == "string":
            return f"{self._constant(binary.encode_bytes)}({value}.encode())"
        return f"{self._constant(_ENCODERS[type_.kind])}({value})"

    def _compound(self, body: Block, type_: Record | Array | Map | Union) -> None:
        if isinstance(type_, Record):
            parts = [
                self.encode(f.type, f"value[{self._constant(name)}]") for name, f in type_.fields.items()
            ]
            body.line(f"return b''.join([{', '.join(parts)}])")
        elif isinstance(type_, Union):
            self._union(body, type_)
        else:
            item = self.encode(type_.items, "item")
            items = f"{item} for item in value"
            if isinstance(type_, Map):
                items = f"{self._leaf(Scalar('string'), 'key')} + {item} for key, item in value.items()"
            count = f"{self._constant(binary.encode_long)}(len(value))"
            body.line(rf"return {count} + b''.join([{items}]) + b'\0' if value else b'\0'")

    def _union(self, body: Block, union: Union) -> None:
        for index, branch in enumerate(union.branches):
            if union.optional_of is None:
                test, value = f"value.index == {index}", "value.value"
            else:
                test, value = "value is None" if branch == NULL else "value is not None", "value"
            body.line(f"if {test}: return {binary.encode_long(index)!r} + {self.encode(branch, value)}")
        body.line("raise AssertionError")
