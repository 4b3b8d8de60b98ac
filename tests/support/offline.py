"""Small contracts on disk, and pipelines for them, with no broker."""

import json

from ruamel.yaml import YAML

from gateway.contract.load import load_contracts, read_contracts
from gateway.pipeline.compiler import output_reader
from gateway.pipeline.framing import full_prefix, prefix
from gateway.pipeline.keys import Keys
from gateway.pipeline.offline import OfflineContract
from gateway.pipeline.pipeline import Pipeline
from gateway.schema.avro.writer import compile_writer
from gateway.schema.formats import format_of_extension, parse_schema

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


class Proto(str):
    """The text of a .proto file."""


class Json(dict):
    """A JSON Schema. Any other value is an Avro schema."""


EXTENSIONS = {Proto: ".proto", Json: ".json"}


def proto(body, *imports):
    lines = "".join(f'import "{each}"; ' for each in imports)
    return Proto(f'syntax = "proto3"; package shop; {lines}\n{body}')


def obj(*, closed=True, optional=(), **properties):
    """A property is given by its schema, or by the name of its type."""
    stated = {
        name: {"type": each} if isinstance(each, str | list) else each for name, each in properties.items()
    }
    required = [name for name in stated if name not in optional]
    return Json(
        type="object",
        properties=stated,
        required=required,
        **{"additionalProperties": False} if closed else {},
    )


def text_of(schema):
    return schema if isinstance(schema, Proto) else json.dumps(schema)


def parse(schema):
    return parse_schema(format_of_extension(EXTENSIONS.get(type(schema), ".avsc")), text_of(schema))


def encode(schema, value, schema_id=0):
    return prefix(schema_id) + compile_writer(parse(schema).type)(value)


def write_contract(folder, *versions, **top):
    """Each version is a schema, or a schema and its further keys. Version N writes the topic vN."""
    folder.mkdir(parents=True, exist_ok=True)
    document = {"name": "c", "source": "raw", "protect": POLICIES, "versions": {}, **top}
    for number, version in enumerate(versions, 1):
        schema, more = version if isinstance(version, tuple) else (version, {})
        name = f"v{number}{EXTENSIONS.get(type(schema), '.avsc')}"
        (folder / name).write_text(text_of(schema))
        document["versions"][number] = {"topic": f"v{number}", "schema": name, **more}
    YAML().dump(document, folder / "contract.yaml")
    return folder


def load(folder, *versions, **top):
    return load_contracts(write_contract(folder, *versions, **top))[0]


def errors(folder, *versions, **top):
    """Return the codes of a contract's errors."""
    _, found = read_contracts(write_contract(folder, *versions, **top))
    return sorted(each.code for each in found if each.severity == "error")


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
