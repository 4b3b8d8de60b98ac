"""Small contracts on disk, and pipelines for them, with no broker."""

import json

from ruamel.yaml import YAML

from gateway.contract.load import load_contracts
from gateway.pipeline.compiler import output_reader
from gateway.pipeline.framing import full_prefix, prefix
from gateway.pipeline.keys import Keys
from gateway.pipeline.offline import OfflineContract
from gateway.pipeline.pipeline import Pipeline
from gateway.schema.avro.parse import parse_avro
from gateway.schema.avro.writer import compile_writer

KEYS = Keys("0123456789abcdef" * 2)
POLICIES = {"H": "hash", "M": "mask", "R": "redact", "K": "keep"}


def record(name="R", /, **fields):
    """A field is given by its type, or by its type and a dict of further attributes."""
    pairs = {key: value if isinstance(value, tuple) else (value, {}) for key, value in fields.items()}
    listed = [{"name": key, "type": type_, **more} for key, (type_, more) in pairs.items()]
    return {"type": "record", "name": name, "fields": listed}


def array(items):
    return {"type": "array", "items": items}


def map_of(values):
    return {"type": "map", "values": values}


def enum(*symbols, name="E", **more):
    return {"type": "enum", "name": name, "symbols": list(symbols), **more}


def logical(base, name, **more):
    return {"type": base, "logicalType": name, **more}


def decimal(precision, scale):
    return logical("bytes", "decimal", precision=precision, scale=scale)


def tagged(type_, tag="H"):
    return type_, {"confluent:tags": [tag]}


def parse(schema):
    return parse_avro(json.dumps(schema))


def encode(schema, value, schema_id=0):
    return prefix(schema_id) + compile_writer(parse(schema).type)(value)


def write_contract(folder, *versions, **top):
    """Each version is a schema, or a schema and its further keys. Version N writes the topic vN."""
    folder.mkdir(parents=True, exist_ok=True)
    document = {"name": "c", "source": "raw", "protect": POLICIES, "versions": {}, **top}
    for number, version in enumerate(versions, 1):
        schema, more = version if isinstance(version, tuple) else (version, {})
        (folder / f"v{number}.avsc").write_text(json.dumps(schema))
        document["versions"][number] = {"topic": f"v{number}", "schema": f"v{number}.avsc", **more}
    YAML().dump(document, folder / "contract.yaml")
    return folder


def load(folder, *versions, **top):
    return load_contracts(write_contract(folder, *versions, **top))[0]


def offline(folder, *versions, **top):
    return OfflineContract(load(folder, *versions, **top), KEYS)


def pipeline(contract, *writers, **options):
    """A writer's schema ID is its position."""
    schemas = dict(enumerate(map(parse, writers)))
    ids = {output.topic: 99 for output in contract.outputs}
    return Pipeline(contract, contract.outputs, schema_ids=ids, find_schema=schemas.get, keys=KEYS, **options)


def decoded(outputs, outcome):
    return [
        data and output_reader(output)(data, len(full_prefix(0, output.version.schema)))
        for output, data in zip(outputs, outcome[1:], strict=True)
    ]


def faults(violations):
    return [(each.rule, each.field) for each in violations]
