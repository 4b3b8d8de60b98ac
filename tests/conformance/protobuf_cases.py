"""Runs the Protobuf compatibility cases of Karapace and Apicurio."""

import json
from collections.abc import Iterator
from pathlib import Path

from gateway.schema.compatibility import check_compatibility
from gateway.schema.formats import parse_schema
from gateway.schema.model import SchemaError


def results(data: Path) -> Iterator[tuple[str, str, bool]]:
    """Yield each case's source and name, and whether the registry's verdict is upstream's."""
    for line in (data / "protobuf-compat.jsonl").read_text().splitlines():
        case = json.loads(line)
        yield case["source"], case["id"], _is_compatible(case) == case["compatible"]


def _is_compatible(case: dict) -> bool | None:
    try:
        old, new = (
            parse_schema("PROTOBUF", case[side], case[f"{side}_references"]) for side in ("old", "new")
        )
    except SchemaError:
        return None
    return all(each.verdict == "changed-meaning" for each in check_compatibility(new, [old], "BACKWARD"))
