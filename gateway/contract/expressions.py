"""Checks a contract's CEL against its schemas."""

import json
import re

from gateway import cel
from gateway.contract.source import Spot
from gateway.schema.types import Type

# What `gateway init --next-version` writes where it cannot infer a mapping.
UNFINISHED = "TODO"

_LOOKS_LIKE_CEL = re.compile(r"\b(message|item|key|headers|timestamp)\b|[('\"<>=*+?&|]")
_ENVELOPE = {
    "key": cel.nullable(cel.STRING),
    "headers": cel.map_of(cel.STRING, cel.STRING),
    "timestamp": cel.TIMESTAMP,
}


def check_expression(
    source: str, spot: Spot, *, message: Type, item: Type | None = None
) -> cel.Expression | None:
    """Return the checked expression, or report why not."""
    if source == UNFINISHED:
        fix = "write the expression that gives this field"
        spot.report("unfinished-mapping", f"{spot.keys[-1]} is still to be mapped", fix, offset=0)
        return None
    variables = {"message": cel.cel_type(message), **_ENVELOPE}
    if item is not None:
        variables["item"] = cel.cel_type(item)
    try:
        return cel.check(source, variables)
    except cel.CelError as error:
        if getattr(spot.nodes()[1], "style", None) in ("'", '"') and not _LOOKS_LIKE_CEL.search(source):
            fix = f"for text, quote it twice: {spot.keys[-1]}: {json.dumps(repr(source), ensure_ascii=False)}"
            lost = "YAML takes these quotes for its own, so CEL does not see text"
            spot.report("unquoted-expression", lost, fix, offset=0)
            return None
        for problem in error.problems:
            spot.report(problem.code, problem.message, problem.fix, offset=problem.offset)
        return None


def check_condition(source: str, spot: Spot, *, message: Type) -> cel.Expression | None:
    expression = check_expression(source, spot, message=message)
    if expression and expression.type.kind not in ("bool", "dyn"):
        problem = f"a condition must be true or false, but this is {expression.type}"
        spot.report("type-mismatch", problem, "compare it with something", offset=0)
        return None
    return expression
