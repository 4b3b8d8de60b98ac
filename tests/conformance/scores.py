"""Scores the public test sets. A case that is refused, or not supported, has failed."""

import json
from functools import partial

from gateway.schema.compatibility import check_compatibility
from gateway.schema.formats import parse_schema
from gateway.schema.model import SchemaError
from tests.conformance import cel_cases, jsonschema_cases, protobuf_cases


def scores(data):
    """Return the passed and total cases of each set that the folder has."""
    found = {}
    for name, score in SETS.items():
        if (data / f"{name}.jsonl").is_file():
            found |= score(data, name)
    return found


def _avro(data, name):
    with (data / f"{name}.jsonl").open(encoding="utf-8-sig") as lines:
        verdicts = [_avro_agrees(json.loads(line)) for line in lines if line.strip()]
    return {name: (sum(verdicts), len(verdicts))}


def _avro_agrees(case):
    try:
        reader, writer = (parse_schema("AVRO", json.dumps(case[side])) for side in ("reader", "writer"))
    except SchemaError:
        return False
    # The cases ask what a registry answers, and a registry passes a change of meaning.
    verdicts = {each.verdict for each in check_compatibility(reader, [writer], "BACKWARD")} - {
        "changed-meaning"
    }
    return verdicts == (set() if case["compatible"] else {"incompatible"})


def _by_source(cases, data, name):
    """Karapace follows Confluent's rules, so its cases are the set. Other sources get a line of their own."""
    verdicts = {name: []}
    for source, _, passed in cases.results(data):
        verdicts.setdefault(name if source == "karapace" else f"{name}-{source}", []).append(passed)
    return {line: (sum(each), len(each)) for line, each in verdicts.items()}


def _cel(data, name):
    result = cel_cases.run(data)
    return {name: (result.passed, result.total)}


SETS = {
    "avro-compat": _avro,
    "jsonschema-compat": partial(_by_source, jsonschema_cases),
    "protobuf-compat": partial(_by_source, protobuf_cases),
    "cel": _cel,
}
