"""Guards field numbers. Old records outlive a field, so a number that is used again misreads them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from gateway.schema.model import Schema
from gateway.schema.protobuf.builtin import BUILTIN
from gateway.schema.protobuf.compatibility import declarations, describe_field, is_reserved
from gateway.schema.protobuf.model import as_protobuf


@dataclass(frozen=True, slots=True, kw_only=True)
class NumberProblem:
    code: Literal["field-number-reused", "field-number-not-reserved"]
    message: str
    fix: str


def number_problems(new: Schema, history: Sequence[Schema]) -> Iterator[NumberProblem]:
    """Report what `new` does with the numbers that `history`, oldest first, has used or reserved."""
    new = as_protobuf(new)
    earlier = [(old.pool, declarations(old)) for old in map(as_protobuf, history)]
    for name, declared in declarations(new).items():
        if name not in new.records or new.pool.FindMessageTypeByName(name).file.name in BUILTIN:
            continue
        fields = new.pool.FindMessageTypeByName(name).fields_by_number
        revisions = [
            (pool.FindMessageTypeByName(name), known[name]) for pool, known in earlier if name in known
        ]
        last_holders = {field.number: field for message, _ in revisions for field in message.fields}
        for number, field in fields.items():
            holder = last_holders.get(number)
            was_removed = holder and number not in revisions[-1][0].fields_by_number
            if (was_removed and not _same(holder, field)) or (
                revisions and is_reserved(revisions[-1][1], number)
            ):
                past = f"belonged to {holder.name}" if holder else "was reserved"
                yield NumberProblem(
                    code="field-number-reused",
                    message=f"{field.full_name} takes number {number}, which {past}",
                    fix=f"give it a new number, and write `reserved {number};`",
                )
        for number, holder in last_holders.items():
            if number not in fields and not is_reserved(declared, number):
                yield NumberProblem(
                    code="field-number-not-reserved",
                    message=f"{holder.full_name} is removed, and its number {number} could be used again",
                    fix=f"add `reserved {number};` to message {declared.name}",
                )
        for span in revisions[-1][1].reserved_range if revisions else ():
            ends = {span.start, span.end - 1} - {*fields, *last_holders}
            if not all(is_reserved(declared, number) for number in ends):
                stated = span.start if span.end - span.start == 1 else f"{span.start} to {span.end - 1}"
                yield NumberProblem(
                    code="field-number-not-reserved",
                    message=f"{name} no longer reserves {stated}",
                    fix=f"put `reserved {stated};` back in message {declared.name}",
                )


def _same(old: Any, new: Any) -> bool:
    """A field that comes back as it was reads old records rightly."""
    return (old.name, old.is_repeated, describe_field(old)) == (
        new.name,
        new.is_repeated,
        describe_field(new),
    )
