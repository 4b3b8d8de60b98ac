"""The compatibility cases of Apache Avro, Karapace and Apicurio."""

import json
import os
from pathlib import Path

import pytest

from gateway.schema.avro.canonical import normal_form
from gateway.schema.avro.parse import parse_avro
from gateway.schema.compatibility import check_compatibility

LINES = (Path(os.environ["CONFORMANCE_DATA"]) / "avro-compat.jsonl").read_text().splitlines()
CASES = [json.loads(line) for line in LINES]


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_the_verdict_is_upstreams(case):
    written = [parse_avro(json.dumps(case[side])) for side in ("reader", "writer")]
    normalized = [parse_avro(normal_form(schema)) for schema in written]

    for reader, writer in (written, normalized):
        for findings in (
            check_compatibility(reader, [writer], "BACKWARD"),
            check_compatibility(writer, [reader], "FORWARD"),
        ):
            verdicts = {finding.verdict for finding in findings} - {"changed-meaning"}
            assert verdicts == (set() if case["compatible"] else {"incompatible"})
