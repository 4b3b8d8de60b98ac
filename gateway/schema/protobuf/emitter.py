"""What the generators of the decoder and the encoder share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import reduce
from typing import Any, NoReturn

from gateway.codegen import Block, Module, failure_site
from gateway.schema.model import Schema
from gateway.schema.protobuf.model import as_protobuf, root_of
from gateway.schema.protobuf.shadow import shadow_class
from gateway.schema.types import Array, Map, Record, Type, join_path, without_null
from gateway.schema.values import ValueFault

MAX_PATH_STEPS = 8


def located(fault: ValueFault) -> ValueFault:
    """Return the fault with the path of the generated lines that it passed through."""
    steps = [*failure_site(fault)[0], fault.field]
    return ValueFault(fault.rule, fault.message, reduce(join_path, steps[:MAX_PATH_STEPS], ""))


def element_type(field: Any, type_: Type) -> Type:
    return type_.items if field.is_repeated and isinstance(type_, Array | Map) else without_null(type_)


def _fail(rule: str, message: str) -> NoReturn:
    raise ValueFault(rule, message)


class Emitter(ABC):
    """Generates one function for each message that the chosen one can hold."""

    def __init__(self, schema: Schema, *, exact: bool = False) -> None:
        schema = as_protobuf(schema)
        self.root = root_of(schema)
        self.shadow = shadow_class(self.root, exact=exact)
        self.module = Module()
        self.constant = self.module.constant
        self._records = schema.records
        self._names: dict[str, str] = {}
        self._pending: list[Any] = []

    @abstractmethod
    def define(self, name: str, message: Any, record: Record) -> None: ...

    def function_for(self, message: Any) -> str:
        if message.full_name not in self._names:
            self._names[message.full_name] = self.module.name("message")
            self._pending.append(message)
        return self._names[message.full_name]

    def build(self, name: str) -> Callable[..., Any]:
        while self._pending:
            message = self._pending.pop()
            self.define(self._names[message.full_name], message, self._records[message.full_name])
        return self.module.build(name)

    def failure(self, rule: str, message: str) -> str:
        """Return an expression that raises the fault."""
        return f"{self.constant(_fail)}(*{self.constant((rule, message))})"

    @staticmethod
    def note_field(body: Block, field: Any) -> None:
        body.note = field.name + "[]" * field.is_repeated
