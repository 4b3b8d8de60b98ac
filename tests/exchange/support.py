"""Contracts in each schema format, to export."""

import json

from tests.support.offline import array, enum, map_of, record, tagged, write_contract

AWKWARD = 'no | <b>@team</b> "x" `y` [a](http://example.com)\n# z'
PROTO = """syntax = "proto3";
package shop;
import "google/protobuf/timestamp.proto";
message Order { string id = 1; string email = 2; repeated Line lines = 3; google.protobuf.Timestamp at = 4; }
message Line { string sku = 1; map<string, int32> counts = 2; }
"""
JSON_SCHEMA = {
    "$id": "https://example.com/order.json",
    "type": "object",
    "properties": {
        "email": {"type": "string"},
        "total": {"$ref": "#/definitions/money"},
        "a | b": {"type": "string"},
    },
    "definitions": {"money": {"type": "object", "properties": {"cents": {"type": "integer"}}}},
}


def _one(folder, name, files, body):
    (folder / name).mkdir(parents=True)
    head = f"name: {name}\nsource: {name}.raw\ntopic: {name}\nprotect: {{PII: hash}}\n"
    for file, text in {"contract.yaml": head + body, **files}.items():
        (folder / name / file).write_text(text)


def write_all(folder):
    """Return the contracts' names."""
    old = record(
        id="string",
        email=tagged("string", "H"),
        state=enum("no", "on"),
        lines=array(record("Line", sku="string")),
        notes=tagged(map_of("string"), "M"),
        either=["null", "int", record("Other", v="int")],
    )
    new = record(id="string", contact=tagged("string", "H"), tree=(["null", "R"], {"default": None}))
    write_contract(
        folder / "avro",
        (old, {"state": "deprecated", "sunset": "2030-01-31", "rules": {"has-mail": "message.email != ''"}}),
        (
            new,
            {
                "upgrade": {
                    "contact": "message.email.lowerAscii()",
                    "$drops": ["state", "lines", "notes", "either"],
                }
            },
        ),
        name="avro",
        owner=AWKWARD,
        description=AWKWARD,
        objectives={"freshness_seconds": 60},
        consumers=[{"team": AWKWARD, "group": "g", "topic": "v1", "fields": ["id"]}],
    )
    tags = "tags: {email: [PII], $key: [PII]}\n"
    _one(folder, "proto", {"o.proto": PROTO}, f"schema: o.proto\n{tags}rules: {{has-id: message.id != ''}}")
    _one(folder, "json", {"o.json": json.dumps(JSON_SCHEMA)}, f"schema: o.json\nundeclared: drop\n{tags}")
    schemas = {
        "a.avsc": json.dumps(record("A", email=tagged("string", "PII"))),
        "b.avsc": json.dumps(record("B", n="int")),
    }
    _one(folder, "events", schemas, "events: {placed: {schema: a.avsc}, paid: {schema: b.avsc}}")
    return ["avro", "events", "json", "proto"]
