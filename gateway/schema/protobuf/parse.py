"""Reads a Protobuf schema, and gives each message its type."""

from collections.abc import Mapping
from decimal import Decimal
from functools import cache
from types import MappingProxyType
from typing import Any

from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from gateway.schema import types
from gateway.schema.model import SchemaError
from gateway.schema.protobuf import well_known
from gateway.schema.protobuf.builtin import META
from gateway.schema.protobuf.files import load_files, messages_of
from gateway.schema.protobuf.model import (
    INTEGER_RANGES,
    KINDS,
    ProtobufSchema,
    confluent_meta,
    element_of,
    is_map,
    unknown_numbers,
    with_extensions,
)
from gateway.schema.types import Array, Enum, Field, Logical, Map, Record, Scalar, Type, Union

# No integer of the type model holds 2**64 - 1, and every other format can carry a decimal that does.
UNSIGNED_64 = Scalar("bytes", Logical("decimal", 20, 0, known_as="uint64"))

_SCALARS: dict[str, tuple[Scalar, Any]] = {
    **dict.fromkeys(("int32", "sint32", "sfixed32"), (types.INT, 0)),
    **dict.fromkeys(("int64", "sint64", "sfixed64", "uint32", "fixed32"), (types.LONG, 0)),
    **dict.fromkeys(("uint64", "fixed64"), (UNSIGNED_64, Decimal(0))),
    "float": (types.FLOAT, 0.0),
    "double": (types.DOUBLE, 0.0),
    "bool": (types.BOOLEAN, False),
    "string": (types.STRING, ""),
    "bytes": (types.BYTES, b""),
}
_WELL_KNOWN: dict[str, Type] = {
    well_known.STRUCT: Map(types.ANY),
    well_known.LIST: Array(types.ANY),
    well_known.TIMESTAMP: Scalar("long", Logical(types.WIDE_TIMESTAMP)),
    well_known.DURATION: Scalar("long", Logical(types.WIDE_DURATION)),
}
_META_NUMBER = 1088


def parse_protobuf(text: str, references: Mapping[str, str] = MappingProxyType({})) -> ProtobufSchema:
    """`text` and each reference are .proto text, or a FileDescriptorProto in base64."""
    files, pool = load_files(text, references), DescriptorPool()
    try:
        for file in files:
            pool.AddSerializedFile(file.SerializeToString())
        own = [name for name, message in messages_of(files[-1]) if not message.options.map_entry]
        records = _Typer(pool, has_meta=any(file.name == META for file in files)).records(own)
    except (TypeError, KeyError, UnicodeError, DecodeError, RecursionError) as error:
        reason = str(error).removeprefix("Couldn't build proto file into descriptor pool: ")
        raise SchemaError(f"the descriptor is not valid: {reason[:500]}") from None
    return ProtobufSchema(
        format="PROTOBUF",
        text=text,
        type=records[own[0]] if own else types.NULL,
        references=dict(references),
        files=tuple(files),
        pool=pool,
        records=records,
    )


class _Typer:
    def __init__(self, pool: Any, *, has_meta: bool) -> None:
        self._pool = pool
        self._has_meta = has_meta
        self._meta = cache(self._read_meta)
        self._records: dict[str, Record] = {}
        self._enums: dict[str, Enum] = {}
        self._unfilled: list[Record] = []

    def records(self, names: list[str]) -> dict[str, Record]:
        for name in names:
            self._record(name)
        while self._unfilled:
            record = self._unfilled.pop()
            for field in self._pool.FindMessageTypeByName(record.name).fields:
                record.fields[field.name] = self._field(field)
        return self._records

    def _record(self, name: str) -> Record:
        if name not in self._records:
            self._records[name] = Record(name)
            self._unfilled.append(self._records[name])
        return self._records[name]

    def _field(self, field: Any) -> Field:
        tags, params = self._meta(field, "field_meta")
        # A named type's tags hold wherever it is used, and a root message's have no field to go on.
        owner, element = field.containing_type, element_of(field)
        for declared, option in (
            (owner.file, "file_meta"),
            (owner, "message_meta"),
            (element.message_type, "message_meta"),
            (element.enum_type, "enum_meta"),
        ):
            tags |= self._meta(declared, option)[0] if declared else set()
        default: Any
        if is_map(field):
            entry = field.message_type.fields_by_number
            if sorted(entry) != [1, 2] or not field.is_repeated or not _is_plain_entry(entry[1], entry[2]):
                raise SchemaError(f"{field.full_name} is not a valid map")
            type_: Type = Map(self._element(entry[2], params))
            default = {}
        elif field.is_repeated:
            type_, default = Array(self._element(field, params)), []
        elif field.is_required:
            type_, default = self._element(field, params), types.NO_DEFAULT
        elif field.has_presence:
            type_, default = Union((types.NULL, self._element(field, params))), None
        else:
            type_ = self._element(field, params)
            default = type_.symbols[0] if isinstance(type_, Enum) else _SCALARS[KINDS[field.type]][1]
        mark = params.get(types.PROTECTED_MARK)
        member = Field(field.name, type_, default, tags=tags, protected_by=mark, number=field.number)
        member.oneof = field.containing_oneof and field.containing_oneof.name
        member.bounds = _unsigned_range(element_of(field))
        if is_map(field):
            member.key_kind = KINDS[field.message_type.fields_by_number[1].type]
        return member

    def _read_meta(self, declared: Any, name: str) -> tuple[frozenset[str], dict[str, str]]:
        if not declared.has_options:
            return frozenset(), {}
        options = with_extensions(declared.GetOptions(), self._pool)
        if self._has_meta:
            meta = confluent_meta(options, self._pool, name)
            return frozenset(meta.tags), dict(meta.params)
        # Ignoring tags would leak what they protect.
        named = any(option.full_name == f"confluent.{name}" for option, _ in options.ListFields())
        if named or _META_NUMBER in unknown_numbers(declared.GetOptions()):
            holder = getattr(declared, "full_name", "the file")
            raise SchemaError(f"{holder} has Confluent's {name}; import it from {META!r}")
        return frozenset(), {}

    def _element(self, field: Any, params: Mapping[str, str]) -> Type:
        if enum := field.enum_type:
            if enum.full_name not in self._enums:
                self._enums[enum.full_name] = Enum(enum.full_name, tuple(each.name for each in enum.values))
            return self._enums[enum.full_name]
        if not field.message_type:
            return _SCALARS[KINDS[field.type]][0]
        meaning = well_known.meaning_of(field.message_type)
        if meaning == well_known.WRAPPER:
            return self._element(field.message_type.fields[0], {})
        if meaning == well_known.DECIMAL:
            return well_known.decimal_type(params.get("precision", ""), params.get("scale", ""))
        return _WELL_KNOWN[meaning] if meaning else self._record(field.message_type.full_name)


def _unsigned_range(field: Any) -> range | None:
    if field.message_type and well_known.meaning_of(field.message_type) == well_known.WRAPPER:
        field = field.message_type.fields[0]
    valid = INTEGER_RANGES.get(KINDS[field.type])
    return valid if valid and valid.start == 0 else None


def _is_plain_entry(key: Any, value: Any) -> bool:
    unfit = KINDS[key.type] in ("float", "double", "bytes", "enum", "message", "group")
    return not (unfit or key.is_repeated or value.is_repeated or is_map(value))
