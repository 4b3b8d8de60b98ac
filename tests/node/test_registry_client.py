"""The npm package @kafkajs/confluent-schema-registry, unchanged, against the embedded registry."""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from gateway.local.toolchain import cached
from gateway.schema.protobuf.parse import parse_protobuf
from tests.support.protobuf import PROTO3, library_class

PROJECT = Path(__file__).parent
VALUE = {"id": "order-1", "price": {"units": 5}}


def install(folder):
    for name in ("package.json", "package-lock.json"):
        shutil.copy(PROJECT / name, folder)
    subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, check=True)


@pytest.fixture(scope="module")
def node(url):
    assert shutil.which("npm"), "this test needs Node.js and npm"
    digest = hashlib.sha256((PROJECT / "package-lock.json").read_bytes()).hexdigest()[:12]
    environment = {**os.environ, "NODE_PATH": str(cached(f"node-client-{digest}", install) / "node_modules")}

    def run(schemas, value, framed):
        request = json.dumps({"url": url, "schemas": schemas, "value": value, "framed": framed.hex()})
        command = ["node", PROJECT / "client.js"]
        return json.loads(
            subprocess.check_output(command, input=request.encode(), env=environment, timeout=60)
        )

    return run


def test_avro_records_pass_both_ways(node, client, unique):
    fields = [{"name": "id", "type": "string"}]
    text = json.dumps({"type": "record", "name": "Order", "namespace": "shop", "fields": fields})
    context, value = SerializationContext(unique, MessageField.VALUE, []), {"id": "order-1"}
    framed = AvroSerializer(client, text)(value, context)

    result = node([{"subject": f"{unique}-value", "type": "AVRO", "schema": text}], value, framed)

    assert result["own"] == result["foreign"] == value
    assert AvroDeserializer(client)(bytes.fromhex(result["encoded"]), context) == value


def test_protobuf_text_gets_the_id_of_pythons_descriptor(node, client, unique):
    name, money = f"{unique}.proto", PROTO3 + "package common; message Money { int32 units = 1; }"
    order = (
        f'{PROTO3}package shop; import "{name}"; message Order {{ string id = 1; common.Money price = 2; }}'
    )
    kind = library_class(parse_protobuf(order, {name: money}))
    framed = ProtobufSerializer(kind, client)(kind(**VALUE), SerializationContext(unique, MessageField.VALUE))
    references = [{"name": name, "subject": name, "version": 1}]
    schemas = [
        {"subject": name, "type": "PROTOBUF", "schema": money},
        {"subject": f"{unique}-value", "type": "PROTOBUF", "schema": order, "references": references},
    ]

    result = node(schemas, VALUE, framed)

    assert result["id"] == int.from_bytes(framed[1:5])
    assert result["own"] == result["foreign"] == VALUE
