"""What the decoder asks about an object, beyond whether it is valid."""

import fnmatch
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from gateway.schema.jsonschema.graph import Node
from gateway.schema.jsonschema.validation import Validator
from gateway.schema.types import Record
from gateway.schema.values import ValueFault


def chooser(records: Sequence[Record], branches: Sequence[Node]) -> Callable[[dict[str, Any]], int]:
    """A protected value may be valid under no branch. Its properties' names then tell which it is of."""
    tests = [Validator(branch).is_valid for branch in branches]

    def misfit(record: Record, value: dict[str, Any]) -> tuple[bool, int]:
        lacks = any(each.none_means == "null" and name not in value for name, each in record.fields.items())
        return lacks, len(value.keys() - record.fields.keys())

    def choose(value: dict[str, Any]) -> int:
        for position, is_valid in enumerate(tests):
            if is_valid(value):
                return position
        return min(range(len(records)), key=lambda position: misfit(records[position], value))

    return choose


def name_guard(patterns: Collection[str]) -> Callable[[Any], None]:
    """Return what raises ValueFault if any key inside a JSON value matches one of the patterns."""
    matches = re.compile("|".join(map(fnmatch.translate, patterns)), re.IGNORECASE).match

    def refuse_names(value: Any) -> None:
        pending = [value] if patterns else []
        while pending:
            if type(each := pending.pop()) is list:
                pending += each
            elif type(each) is dict:
                if any(map(matches, each)):
                    message = "an undeclared property has the name of a protected field; declare and tag it"
                    raise ValueFault("undeclared-protected", message)
                pending += each.values()

    return refuse_names
