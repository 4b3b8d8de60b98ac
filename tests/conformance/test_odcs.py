"""The published ODCS examples import, and exports fit the published schema."""

import json
import os
from pathlib import Path

import jsonschema_rs
import pytest
from ruamel.yaml import YAML

from tests.check.support import ORDERS, gateway
from tests.exchange.support import write_all

REAL = Path(os.environ["CONFORMANCE_DATA"]) / "real-schemas"
MANIFEST = [json.loads(line) for line in (REAL / "manifest.jsonl").read_text().splitlines()]
EXAMPLES = [entry["path"] for entry in MANIFEST if entry["format"] == "odcs"]
# These name a topic and none of its fields.
WITHOUT_PROPERTIES = ("odcs/kafka-schemaregistry.odcs.yaml", "odcs/kafka-server.odcs.yaml")
STANDARD = jsonschema_rs.validator_for(
    json.loads((REAL / "odcs" / "odcs-json-schema-v3.1.0.json").read_bytes())
)


def assert_exports_fit(folder, count):
    documents = list(
        YAML(typ="safe").load_all(gateway("export", "odcs", folder, "--bootstrap", "k:9092").stdout)
    )
    assert len(documents) == count
    for document in documents:
        STANDARD.validate(document)
        assert not STANDARD.is_valid(document | {"schema": [{"name": "a", "misspelt": 1}]})


@pytest.mark.parametrize("path", EXAMPLES)
def test_an_example_imports_and_exports_again(path, tmp_path):
    done = gateway("import", "odcs", REAL / path, "--dir", tmp_path, "--format", "json")

    contracts = json.loads(done.stdout)["contracts"]
    errors = [each["code"] for c in contracts for each in c["findings"] if each["severity"] == "error"]
    assert errors == ["missing-schema"] * (path in WITHOUT_PROPERTIES)
    if not errors:
        assert_exports_fit(tmp_path, len(contracts))


def test_the_examples_own_records_pass_its_contract(tmp_path):
    (records,) = [entry["path"] for entry in MANIFEST if entry["format"] == "json-records"]
    gateway("import", "odcs", REAL / "datacontract-cli-kafka" / "datacontract.yaml", "--dir", tmp_path)

    assert gateway("try", tmp_path, REAL / records).exit_code == 0


def test_exports_of_every_format_fit(tmp_path):
    assert_exports_fit(tmp_path, len(write_all(tmp_path)))
    assert_exports_fit(ORDERS, 1)
