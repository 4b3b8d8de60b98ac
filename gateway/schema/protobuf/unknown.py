"""Finds the fields of a parsed message that its schema does not declare."""

from typing import Any

from gateway.schema.protobuf.emitter import MAX_PATH_STEPS
from gateway.schema.protobuf.model import unknown_numbers
from gateway.schema.types import join_path
from gateway.schema.values import ValueFault

MAX_PATHS = 20


def unknown_paths(shadow: Any, root: Any) -> list[str]:
    """Return paths such as `items[].#7`. A declared number among them had the wrong wire type."""
    paths: set[str] = set()
    pending = [(shadow, root, "", 0)]
    while pending:
        parsed, message, path, depth = pending.pop()
        declared, is_entry = message.fields_by_number, message.GetOptions().map_entry
        for number in unknown_numbers(parsed):
            if number in declared:
                where = path if is_entry else join_path(path, declared[number].name)
                raise ValueFault("wrong-wire-type", "the field is not encoded as its type must be", where)
            if len(paths) < MAX_PATHS:
                paths.add(join_path(path, f"#{number}"))
        for stored, value in parsed.ListFields():
            if inner := (field := declared[stored.number]).message_type:
                step = "" if is_entry or depth >= MAX_PATH_STEPS else field.name + "[]" * field.is_repeated
                below = join_path(path, step), depth + bool(step)
                pending += [(each, inner, *below) for each in (value if field.is_repeated else [value])]
    return sorted(paths)
