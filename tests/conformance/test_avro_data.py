"""Avro files and schemas from public projects pass through a one-version contract intact."""

import io
import json
import os
from pathlib import Path
from random import Random

import fastavro
import pytest
from click.testing import CliRunner

from gateway.cli.try_samples import try_samples
from gateway.pipeline.compiler import compile_reader
from gateway.pipeline.framing import prefix
from gateway.schema.avro.parse import load_json
from gateway.schema.avro.writer import compile_writer
from gateway.schema.generate import generate
from gateway.schema.plain import to_plain
from tests.support.generate import oracle_read, stored_form
from tests.support.offline import load, map_of, pipeline, record

DATA = Path(os.environ["CONFORMANCE_DATA"])
HEADER = record(
    magic={"type": "fixed", "name": "M", "size": 4},
    meta=map_of("bytes"),
    sync={"type": "fixed", "name": "S", "size": 16},
)


def files(pattern):
    found = sorted(
        path for folder in ("avro-data", "real-schemas") for path in (DATA / folder).rglob(pattern)
    )
    assert found
    return pytest.mark.parametrize("path", found, ids=lambda path: str(path.relative_to(DATA)))


def tried(folder, samples):
    result = CliRunner().invoke(
        try_samples, [str(folder), str(samples), "--format", "json"], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output[:500]
    return [json.loads(line)["value"] for line in result.stdout.splitlines()]


def assert_intact(contract, schema, payloads):
    spliced, general = (pipeline(contract, schema, splice=splice) for splice in (True, False))
    oracle = stored_form(schema)
    for payload in payloads:
        assert spliced.process(prefix(0) + payload, None, None, 0) == ((), prefix(99) + payload)
        found, rewritten = general.process(prefix(0) + payload, None, None, 0)
        assert (found, oracle_read(rewritten[5:], oracle)) == ((), oracle_read(payload, oracle))


def read_container(path):
    """Return the schema and each record's bytes, as fastavro finds them."""
    with path.open("rb") as file:
        header = fastavro.schemaless_reader(file, HEADER)
        body = file.read()
    schema = json.loads(header["meta"]["avro.schema"])
    # fastavro fails on metadata that is not text, which syncInMeta.avro has.
    header["meta"] = {
        name: value
        for name, value in header["meta"].items()
        if name.startswith("avro.") and name != "avro.sync"
    }
    clean = io.BytesIO()
    fastavro.schemaless_writer(clean, HEADER, header)
    oracle, payloads = stored_form(schema), []
    for block in fastavro.block_reader(io.BytesIO(clean.getvalue() + body)):
        data = block.bytes_.getvalue()
        for _ in range(block.num_records):
            start = block.bytes_.tell()
            fastavro.schemaless_reader(block.bytes_, oracle)
            payloads.append(data[start : block.bytes_.tell()])
    return schema, payloads


@files("*.avro")
def test_a_container(path, tmp_path):
    schema, payloads = read_container(path)
    contract = load(tmp_path, schema)
    type_ = contract.versions[1].type
    read = compile_reader(contract.versions[1].schema)

    assert payloads
    assert_intact(contract, schema, payloads)
    assert tried(tmp_path, path) == [to_plain(read(payload, 0), type_) for payload in payloads]


@files("*.avsc")
def test_a_schema_with_generated_records(path, tmp_path):
    schema = load_json(path.read_text())
    contract = load(tmp_path, schema)
    type_, random = contract.versions[1].type, Random(0)
    values = [generate(type_, random) for _ in range(10)]
    plain = [to_plain(value, type_) for value in values]
    (tmp_path / "samples.jsonl").write_text("\n".join(map(json.dumps, plain)))

    assert_intact(contract, schema, map(compile_writer(type_), values))
    assert tried(tmp_path, tmp_path / "samples.jsonl") == plain


def test_a_message_that_java_wrote(tmp_path):
    folder = DATA / "avro-data" / "messageV1"
    schema = json.loads((folder / "test_schema.avsc").read_text())
    contract = load(tmp_path, schema)
    # After the single-object marker and fingerprint.
    payload = (folder / "test_message.bin").read_bytes()[10:]

    assert_intact(contract, schema, [payload])
    value = compile_reader(contract.versions[1].schema)(payload, 0)
    assert (value["id"], value["name"], value["tags"]) == (42, "Bill", ["dog_lover", "cat_hater"])
