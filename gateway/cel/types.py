"""CEL's static types, and how schema types map onto them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Final

from gateway.schema import types as model

NUMBERS: Final = ("int", "uint", "double", "decimal")


@dataclass(frozen=True, slots=True)
class CelType:
    kind: str
    params: tuple[CelType, ...] = ()
    nullable: bool = False
    schema: model.Type | None = field(default=None, compare=False)
    record: model.Record | None = None
    # The item type of `[]`: a dyn that no value has, so it gives way to any other type.
    vacant: bool = False

    @property
    def may_be_null(self) -> bool:
        return self.nullable or self.kind == "dyn"

    def __str__(self) -> str:
        if self.kind == "dyn" and self.schema is not None:
            return model.describe(self.schema)
        name = f"record {self.record.name}" if self.record else self.kind
        if self.params:
            name += f"<{', '.join(map(str, self.params))}>"
        return f"nullable {name}" if self.nullable and self.kind not in ("null", "dyn") else name


NULL: Final = CelType("null", nullable=True)
BOOL: Final = CelType("bool")
INT: Final = CelType("int")
UINT: Final = CelType("uint")
DOUBLE: Final = CelType("double")
STRING: Final = CelType("string")
BYTES: Final = CelType("bytes")
DECIMAL: Final = CelType("decimal")
TIMESTAMP: Final = CelType("timestamp")
DURATION: Final = CelType("duration")
TYPE: Final = CelType("type")
DYN: Final = CelType("dyn")
VACANT: Final = CelType("dyn", vacant=True)

_SCALARS: Final = {
    "null": NULL,
    "boolean": BOOL,
    "int": INT,
    "long": INT,
    "float": DOUBLE,
    "double": DOUBLE,
    "bytes": BYTES,
    "string": STRING,
}
_LOGICALS: Final = {
    "uuid": STRING,
    "json": DYN,
    **dict.fromkeys(model.DECIMALS, DECIMAL),
    **dict.fromkeys(model.TIMESTAMP_UNITS, TIMESTAMP),
    **dict.fromkeys(model.DURATION_UNITS, DURATION),
}


def list_of(item: CelType) -> CelType:
    return CelType("list", (item,))


def map_of(key: CelType, value: CelType) -> CelType:
    return CelType("map", (key, value))


def optional_of(inner: CelType) -> CelType:
    return CelType("optional", (inner,))


def nullable(type_: CelType) -> CelType:
    return NULL if type_.vacant else replace(type_, nullable=True)


def non_null(type_: CelType) -> CelType:
    if type_.kind == "null":
        return VACANT
    return replace(type_, nullable=False, schema=type_.schema and model.without_null(type_.schema))


def parameter(type_: CelType, index: int = -1) -> CelType:
    """Return the item, key, value or inner type. Those of a dyn are dyn."""
    return type_.params[index] if type_.params else DYN


def cel_type(schema_type: model.Type) -> CelType:
    match schema_type:
        case model.Scalar(kind):
            found = _LOGICALS.get(model.logical_name(schema_type), _SCALARS[kind])
        case model.Fixed():
            found = _LOGICALS.get(model.logical_name(schema_type), BYTES)
        case model.Enum():
            found = STRING
        case model.Array(items):
            found = list_of(cel_type(items))
        case model.Map(items):
            found = map_of(STRING, cel_type(items))
        case model.Record():
            found = CelType("record", record=schema_type)
        case model.Union(optional_of=inner) if inner is not None:
            found = nullable(cel_type(inner))
        case _:
            found = replace(DYN, nullable=model.accepts_null(schema_type))
    return replace(found, schema=schema_type)


def join(left: CelType, right: CelType) -> CelType | None:
    """Return the narrowest type that holds the values of both, or None if they are unrelated."""
    if left.vacant or right.vacant:
        return right if left.vacant else left
    if "null" in (left.kind, right.kind):
        return nullable(right if left.kind == "null" else left)
    if left.kind != right.kind or left.record is not right.record:
        return DYN if "dyn" in (left.kind, right.kind) else None
    params = [join(*pair) for pair in zip(left.params, right.params, strict=True)]
    if None in params:
        return None
    return CelType(
        left.kind,
        tuple(filter(None, params)),
        left.nullable or right.nullable,
        left.schema if left.schema == right.schema else left.record,
        left.record,
    )


def common_type(*types: CelType) -> CelType:
    """Like `join`, for places where CEL lets unrelated types mix."""
    common = VACANT
    for type_ in types:
        common = join(common, type_) or DYN
    return common


def comparable(left: CelType, right: CelType) -> bool:
    """Say whether `==` between these types makes sense."""
    kinds = {left.kind, right.kind}
    if kinds & {"dyn", "null"} or kinds <= set(NUMBERS):
        return True
    return len(kinds) == 1 and all(map(comparable, left.params, right.params))
