"""Reads a few properties of a document without validating the rest.

A `when:` must still choose a version for an invalid record, or another version might accept it.
"""

from collections.abc import Callable
from typing import Any

from gateway.schema.demand import Demand
from gateway.schema.fit import Fitters
from gateway.schema.jsonschema.text import load
from gateway.schema.logical import Convert
from gateway.schema.model import Schema
from gateway.schema.types import Enum, Record, Scalar, Type, accepts_null, logical_name, without_null
from gateway.schema.values import ValueFault


def peeker(schema: Schema, demand: Demand) -> Callable[[bytes, int], Any] | None:
    """Return None if more is demanded than single values inside objects."""
    pick = _picker(schema.type, demand)
    return (lambda data, start: pick(load(data[start:]))) if pick else None


def _picker(type_: Type, demand: Demand) -> Convert | None:
    shape = without_null(type_)
    if isinstance(shape, Scalar | Enum) and logical_name(shape) != "decimal":
        return Fitters().fitter(type_, "")
    if not isinstance(shape, Record) or demand.whole:
        return None
    parts = {name: _picker(shape.fields[name].type, part) for name, part in demand.parts.items()}
    pickers = {name: pick for name, pick in parts.items() if pick}
    nullable = accepts_null(type_)

    def pick_record(value: Any) -> Any:
        if value is None and nullable:
            return None
        if type(value) is not dict:
            raise ValueFault("wrong-type", "expected an object")
        return {name: pick(value.get(name)) for name, pick in pickers.items()}

    return pick_record if len(pickers) == len(parts) else None
