"""Runs the JSON Schema compatibility cases of Karapace and Apicurio."""

import json
from collections.abc import Iterator
from pathlib import Path

from gateway.schema.compatibility import check_compatibility
from gateway.schema.formats import parse_schema
from gateway.schema.model import SchemaError


def results(data: Path) -> Iterator[tuple[str, str, bool]]:
    """Yield each case's source, its name, and whether our registry's verdict is upstream's."""
    for line in (data / "jsonschema-compat.jsonl").read_text().splitlines():
        case = json.loads(line)
        try:
            old, new = (parse_schema("JSON", json.dumps(case[side])) for side in ("old", "new"))
        except SchemaError:
            yield case["source"], case["id"], False
            continue
        verdicts = {finding.verdict for finding in check_compatibility(new, [old], "BACKWARD")}
        yield case["source"], case["id"], (verdicts <= {"changed-meaning"}) == case["compatible"]
