"""Writes a Protobuf output straight from the parsed input, so that what is only copied is never built.

The library encodes the result from its parsed form. No byte of the input is passed on unread.
"""

from collections.abc import Mapping
from typing import Any

from gateway.codegen import Block
from gateway.pipeline.symbols import Patched, Symbol
from gateway.schema.demand import WHOLE
from gateway.schema.model import Schema
from gateway.schema.protobuf.encode import encoder
from gateway.schema.protobuf.model import KINDS, root_of
from gateway.schema.protobuf.shadow import attribute, can_be_exact, real_oneofs, shadow_class
from gateway.schema.protobuf.well_known import meaning_of
from gateway.schema.types import accepts_null

# Every value of these fields' types fits them, with no check.
_PLAIN = frozenset(
    {
        "string",
        "bytes",
        "bool",
        "double",
        "float",
        "int32",
        "sint32",
        "sfixed32",
        "int64",
        "sint64",
        "sfixed64",
    }
)


def write_message(
    block: Block, value: Symbol, target: Schema, source: Schema | None, *, alone: bool
) -> str | None:
    """Return an expression for the value's bytes, or None if only the general encoder can write them.

    `source` is the schema of the variable `parsed`, if there is one.
    If `alone`, no other output has that schema.
    """
    root, message, constant = root_of(target), block.module.name("out"), block.module.constant
    base, changed = (value.base, value.changed) if isinstance(value, Patched) else (value, {})
    copied: dict[str, Any] = {}
    if source is target and base.origin == ():
        if not changed:
            return "parsed.SerializeToString()"
        # Outputs with other schemas take only messages from it.
        touched = (root.fields_by_name[name] for name in changed)
        if alone and not any(field.message_type or _in_oneof(field) for field in touched):
            message = "parsed"
        else:
            block.line(f"{message} = type(parsed)(); {message}.CopyFrom(parsed)")
        fields, is_empty = changed, False
    elif value.has_own_fields and can_be_exact(root):
        fields, is_empty = {field.name: value.field(field.name) for field in root.fields}, True
        copied = _copied_messages(fields, root, root_of(source)) if source else {}
        block.line(f"{message} = {constant(shadow_class(root, exact=True, as_bytes=copied))}()")
    else:
        return None
    others = []
    for name, symbol in fields.items():
        field = root.fields_by_name[name]
        if name in copied:
            _copy(block, f"{message}.{attribute(field)}", copied[name])
            continue
        is_direct = _is_direct(field, symbol)
        if not is_empty and (accepts_null(symbol.type) or not is_direct):
            block.line(f"{message}.ClearField({attribute(field)!r})")
        if is_direct:
            _set(block, message, field, symbol)
        else:
            others.append(f"{constant(name)}: {symbol.code(WHOLE)}")
    if others:
        block.line(f"{message}.MergeFromString({constant(encoder(target))}({{{', '.join(others)}}}))")
    return f"{message}.SerializeToString()"


def is_plain(field: Any) -> bool:
    return KINDS[field.type] in _PLAIN


def _in_oneof(field: Any) -> bool:
    """Only the general encoder checks that no two members are set."""
    return bool(field.containing_oneof and len(field.containing_oneof.fields) > 1)


def _is_direct(field: Any, value: Symbol) -> bool:
    if field.is_repeated or _in_oneof(field):
        return False
    if not field.message_type:
        return is_plain(field)
    record = value.if_never_null
    return (
        record.has_own_fields
        and not meaning_of(field.message_type)
        # One level only, so that the limit on nesting needs no check.
        and all(
            not each.message_type and _is_direct(each, record.field(each.name))
            for each in field.message_type.fields
        )
    )


def _set(block: Block, message: str, field: Any, value: Symbol) -> None:
    place = f"{message}.{attribute(field)}"
    if field.message_type:
        inner, record = block.assign(place), value.if_never_null
        # Setting any field makes the message present, even to that field's zero.
        if all(each.has_presence for each in field.message_type.fields):
            block.line(f"{inner}.SetInParent()")
        for each in field.message_type.fields:
            _set(block, inner, each, record.field(each.name))
    elif accepts_null(value.type):
        code = block.assign(value.code(WHOLE))
        block.line(f"if {code} is not None: {place} = {code}")
    else:
        block.line(f"{place} = {value.code(WHOLE)}")


def _copy(block: Block, place: str, origin: Any) -> None:
    stored = attribute(origin)
    if origin.is_repeated:
        block.line(f"{place}.extend([each.SerializeToString() for each in parsed.{stored}[:]])")
    else:
        block.line(f"if parsed.HasField({stored!r}): {place} = parsed.{stored}.SerializeToString()")


def _copied_messages(fields: Mapping[str, Symbol], target: Any, source: Any) -> dict[str, Any]:
    """Return the input's field for each of the target's that holds its messages, laid out alike."""
    copied = {}
    for name, symbol in fields.items():
        field, path = target.fields_by_name[name], symbol.origin or ()
        if len(path) == 1 and KINDS[field.type] == "message" and not _in_oneof(field):
            origin = source.fields_by_name[path[0]]
            if stored_alike(origin, field):
                copied[name] = origin
    return copied


def stored_alike(source: Any, target: Any) -> bool:
    """Whether one field's bytes, under the other's tag, stand for the same value."""
    pending, seen = [(source, target)], set()
    while pending:
        old, new = pending.pop()
        if _storage(old) != _storage(new):
            return False
        if (
            old.message_type
            and (pair := (old.message_type.full_name, new.message_type.full_name)) not in seen
        ):
            seen.add(pair)
            pending += zip(old.message_type.fields, new.message_type.fields, strict=True)
    return True


def _storage(field: Any) -> tuple[object, ...]:
    message = field.message_type
    return (
        (field.type, field.is_repeated, field.is_packed, field.has_presence),
        field.enum_type and [(each.name, each.number) for each in field.enum_type.values],
        message and meaning_of(message),
        message and [(each.name, each.number) for each in message.fields],
        message and [[each.number for each in oneof.fields] for oneof in real_oneofs(message)],
    )
