"""Real JSON and Protobuf schemas as contracts, and their histories as contracts of several versions."""

import json
from random import Random

import pytest
from ruamel.yaml import YAML

from gateway.contract.load import load_contracts
from gateway.pipeline.offline import OfflineContract
from gateway.pipeline.outputs import published_schema
from gateway.schema.codecs import compile_encoder
from gateway.schema.generate import generate
from gateway.schema.jsonschema.text import dump, load
from gateway.schema.plain import to_plain
from gateway.schema.types import JSON
from tests.conformance.test_jsonschema import MANIFEST, PATHS, REAL, samples
from tests.support.offline import KEYS

PROTOS = [entry["path"] for entry in MANIFEST if entry["format"] == "protobuf"]
MESSAGES = {"logs.proto": "LogsData", "common.proto": "KeyValue", "cloudevents.proto": "CloudEvent"}
_LOGS = "otel-logs/{}/opentelemetry/proto/logs/v1/logs.proto"


def checker(folder, *versions, **top):
    listed = {
        n: {"topic": f"v{n}", **each, "schema": str(REAL / each["schema"])}
        for n, each in enumerate(versions, 1)
    }
    YAML().dump({"name": "real", "source": "raw", "versions": listed, **top}, folder / "contract.yaml")
    return OfflineContract(load_contracts(folder)[0], KEYS)


def as_text(value):
    """A verdict spells a decimal as a string, even one with no fraction."""
    return json.loads(json.dumps(to_plain(value, JSON)), parse_int=str)


def exact(sample):
    return load(json.dumps(sample).encode())


@pytest.mark.parametrize("path", PATHS)
def test_a_json_schemas_samples_pass_unchanged(path, tmp_path):
    contract = checker(tmp_path, {"schema": path})

    assert published_schema(contract.contract.outputs[0]).type.fields
    for sample in map(exact, samples(path)):
        verdict = contract.check_value(sample)
        assert verdict.violations == ()
        assert as_text(verdict.values["v1"]) == as_text(sample)


@pytest.mark.parametrize("path", PROTOS)
def test_a_proto_files_generated_records_pass_unchanged(path, tmp_path):
    contract = checker(tmp_path, {"schema": path, "message": MESSAGES.get(path.rpartition("/")[2])})
    schema = contract.contract.versions[1].schema

    for seed in range(20):
        value = generate(schema.type, Random(seed))
        verdict = contract.check_bytes(compile_encoder(schema)(value), schema)
        assert (verdict.violations, verdict.values) == ((), {"v1": to_plain(value, schema.type)})


# What each of Wikimedia's releases needs, beyond copying by name and stating its own `$schema`.
UPGRADES = {name: {"dt": "message.meta.dt"} for name in ("/error/2.0.0", "/mediawiki/revision/create/2.0.0")}


@pytest.mark.parametrize("family", ["error", "page-change", "recentchange", "revision-create"])
def test_a_wikimedia_history_is_chosen_by_its_schema_field(family, tmp_path):
    paths = sorted(path for path in PATHS if path.startswith(f"wikimedia-{family}/"))
    names = [json.loads((REAL / path).read_text())["$id"] for path in paths]
    versions = [
        {"schema": path, "when": f"message.`$schema` == '{name}'"}
        for path, name in zip(paths, names, strict=True)
    ]
    for version, name in zip(versions[1:], names[1:], strict=True):
        version["upgrade"] = {"$schema": f"'{name}'", "$drops": "$schema", **UPGRADES.get(name, {})}
    # Early samples have a property that their schema lacks, and later schemas are closed.
    contract = checker(tmp_path, *versions, undeclared="drop")
    # Every record names the first schema, so only `when:` can tell its version.
    writer = contract.contract.versions[1].schema

    for number, path in enumerate(paths, 1):
        assert samples(path)
        for sample in map(exact, samples(path)):
            verdict = contract.check_bytes(dump(sample), writer)
            assert [each for each in verdict.violations if each.rule != "no-downgrade"] == []
            assert verdict.values[f"v{number}"]["meta"]["stream"] == sample["meta"]["stream"]
            assert [each["$schema"] for each in verdict.values.values()] == names[number - 1 :]


def test_the_opentelemetry_history_upgrades_a_log_record(tmp_path):
    contract = checker(
        tmp_path,
        {"schema": _LOGS.format("v0.16.0"), "message": "LogsData"},
        {
            "schema": _LOGS.format("v1.0.0"),
            "message": "LogsData",
            "upgrade": {"$drops": ["resource_logs[].instrumentation_library_logs"]},
        },
        {"schema": _LOGS.format("v1.10.0"), "message": "LogsData"},
    )
    body = {"kvlist_value": {"values": [{"key": "user", "value": {"int_value": 2**53 + 1}}]}}
    record = {"time_unix_nano": 2**64 - 1, "severity_number": "SEVERITY_NUMBER_WARN", "body": body}
    logs = {"resource_logs": [{"scope_logs": [{"log_records": [record]}]}]}

    for number, version in contract.contract.versions.items():
        verdict = contract.check_value(logs, version=number)
        newest = verdict.values["v3"]["resource_logs"][0]["scope_logs"][0]["log_records"][0]
        assert list(verdict.values) == [f"v{each}" for each in range(number, 4)]
        assert newest["time_unix_nano"] == str(2**64 - 1)
        assert newest["body"]["kvlist_value"]["values"][0]["value"]["int_value"] == 2**53 + 1
        # With no header, the writer's schema tells the version.
        assert list(contract.check_bytes(b"", version.schema).values) == list(verdict.values)
