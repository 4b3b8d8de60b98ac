"""JSON Schema against Karapace's and Apicurio's compatibility cases, and against real schemas."""

import json
import os
from decimal import Decimal
from pathlib import Path

import pytest

from gateway.schema.compatibility import check_compatibility
from gateway.schema.formats import parse_schema
from gateway.schema.jsonschema.codec import decoder, encoder
from gateway.schema.jsonschema.protected import protected_form
from gateway.schema.types import Record, reachable
from tests.conformance.jsonschema_cases import results

DATA = Path(os.environ["CONFORMANCE_DATA"])
REAL = DATA / "real-schemas"
MANIFEST = [json.loads(line) for line in (REAL / "manifest.jsonl").read_text().splitlines()]
PATHS = [entry["path"] for entry in MANIFEST if entry["format"] == "jsonschema"]
MANUAL = (Path(__file__).parents[2] / "docs" / "json.md").read_text()


def exact(content):
    return json.loads(content, parse_float=Decimal)


def samples(path):
    if path == "odcs/odcs-json-schema-v3.1.0.json":
        from ruamel.yaml import YAML

        files = [REAL / entry["path"] for entry in MANIFEST if entry["format"] == "odcs"]
        yaml = YAML(typ="safe")
        yaml.constructor.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
        return [yaml.load(file) for file in files]
    return json.loads((REAL / path).read_text()).get("examples", [])


def test_the_manual_names_each_karapace_case_where_we_differ():
    cases = [(name, passed) for source, name, passed in results(DATA) if source == "karapace"]

    assert len(cases) == 239
    assert {name for name, passed in cases if not passed} == {
        name for name, _ in cases if f"`{name}`" in MANUAL
    }


def test_the_manual_gives_the_score_on_apicurios_cases():
    passed = [passed for source, _, passed in results(DATA) if source == "apicurio"]

    assert f"{sum(passed)} of Apicurio's {len(passed)}" in MANUAL


@pytest.mark.parametrize("path", PATHS)
def test_a_real_schema_loads_and_its_samples_come_back_equal(path):
    schema = parse_schema("JSON", (REAL / path).read_text())
    decode, encode = decoder(schema), encoder(schema, validate=True)
    records = [each for each in reachable(schema.type) if isinstance(each, Record)]
    marks = {(record.name, list(record.fields)[-1]): "hash" for record in records if record.fields}
    relaxed = decoder(parse_schema("JSON", protected_form(schema, marks)))

    assert isinstance(schema.type, Record)
    assert check_compatibility(schema, [parse_schema("JSON", schema.text)], "FULL") == []
    for sample in samples(path):
        content = json.dumps(sample).encode()
        assert exact(encode(decode(content, 0))) == exact(content)
        relaxed(content, 0)


def test_there_are_samples():
    assert sum(len(samples(path)) for path in PATHS) >= 20
