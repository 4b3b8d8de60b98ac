"""Compares what two schemas ask of a value itself: bounds, lengths, patterns and formats."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import TypeAlias

from gateway.schema.formats import Verdict
from gateway.schema.jsonschema.graph import LIMITS, NUMBERS, Kinds, Node, stated_in
from gateway.schema.jsonschema.shapes import connect_decimal

# The verdict, the field's path and the reason.
Difference: TypeAlias = tuple[Verdict, str, str]


def limit_differences(reader: Node, writer: Sequence[Node], kinds: Kinds) -> Iterator[Difference]:
    broken = [
        keyword
        for kind, keywords in LIMITS.items()
        if kinds & (NUMBERS if kind == "number" else {kind})
        for keyword in keywords
        if keyword in reader and not _is_within(keyword, reader, writer)
    ]
    if kinds & NUMBERS and "multipleOf" in reader:
        steps = stated_in(writer, "multipleOf") + ([] if "fraction" in kinds else [1])
        if all(Fraction(step) % Fraction(reader["multipleOf"]) for step in steps):
            broken.append("multipleOf")
    if "array" in kinds and reader.get("uniqueItems") and not any(stated_in(writer, "uniqueItems")):
        broken.append("uniqueItems")
    if "string" in kinds and "pattern" in reader and reader["pattern"] not in stated_in(writer, "pattern"):
        broken.append("pattern")
    for keyword in broken:
        yield "incompatible", "", f"the reader's {keyword} of {reader[keyword]} is new or stricter"
    if "string" in kinds:
        # Other registries take these for annotations.
        if "format" in reader and reader["format"] not in stated_in(writer, "format"):
            yield (
                "changed-meaning",
                "",
                f"the reader asserts the format {reader['format']}, and the writer does not",
            )
        if (decimal := connect_decimal(reader)) and decimal not in map(connect_decimal, writer):
            yield "changed-meaning", "", "the base64 decimal has another scale or precision"


def _is_within(keyword: str, reader: Node, writer: Sequence[Node]) -> bool:
    limit, is_lower = reader[keyword], "min" in keyword.lower()
    if keyword not in LIMITS["number"]:
        inclusive, exclusive = stated_in(writer, keyword) + ([0] if is_lower else []), []
    else:
        side = "Minimum" if is_lower else "Maximum"
        inclusive, exclusive = stated_in(writer, side.lower()), stated_in(writer, f"exclusive{side}")
    if limit in exclusive or (limit in inclusive and not keyword.startswith("exclusive")):
        return True
    return any(bound > limit if is_lower else bound < limit for bound in inclusive + exclusive)
