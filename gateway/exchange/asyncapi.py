"""A contract as an AsyncAPI 3 document, in which the gateway is the application."""

import json
from typing import Any

from gateway.contract.model import Contract, Version
from gateway.exchange.fields import contract_version, stated
from gateway.pipeline.output_schema import output_schema
from gateway.schema.formats import support_for
from gateway.stream.membership import group_of

_CONTENT_TYPES = {"AVRO": "application/avro", "PROTOBUF": "application/protobuf", "JSON": "application/json"}
_DRAFTS = ("draft-04", "draft-06", "2019-09", "2020-12")
# Their values are data, in which a "$ref" is no reference.
_DATA_KEYWORDS = ("const", "default", "enum", "examples")
_BY_NAME = ("properties", "patternProperties", "definitions", "$defs", "dependentSchemas")


def to_asyncapi(contract: Contract, bootstrap: str | None) -> dict[str, Any]:
    messages: dict[str, Any] = {}

    def message(key: str, version: Version, schema_text: str) -> dict[str, Any]:
        key += f".{version.event}" * bool(version.event)
        messages[key] = stated(
            name=f"{version.event or contract.name}.v{version.number}",
            title=getattr(version.type, "name", "") if version.schema.format == "PROTOBUF" else "",
            contentType=_CONTENT_TYPES[version.schema.format],
            payload=_payload(version, schema_text, f"#/components/messages/{key}/payload/schema"),
            **{"x-rules": {rule.name: rule.expression.source for rule in version.rules}},
        )
        return {key: {"$ref": f"#/components/messages/{key}"}}

    accepted: dict[str, Any] = {}
    for version in (each for whole in contract.versions.values() for each in whole.by_event):
        text = support_for(version.schema.format).resolved_form(version.schema)
        accepted |= message(f"source.v{version.number}", version, text)
    channels = {"source": _channel(contract.source, "What producers write.", accepted)}
    group = {"kafka": {"groupId": {"type": "string", "enum": [group_of(contract.name)]}}}
    operations = {"receive": {**_operation("receive", "source"), "bindings": group}}
    for output in contract.written_outputs:
        version, key = output.version, f"output.{output.topic}"
        about = f"Valid records, in version {version.number}."
        if version.state == "deprecated":
            about += f" Deprecated{f', and meant to end on {version.sunset}' if version.sunset else ''}."
        sent: dict[str, Any] = {}
        for event in output.by_event:
            sent |= message(key, event.version, output_schema(event))
        channels[key] = _channel(output.topic, about, sent)
        operations[f"send.{output.topic}"] = _operation("send", key)
    form = "sealed" if contract.protects else "as they came"
    messages["deadLetter"] = {"name": "deadLetter", "contentType": "application/octet-stream"}
    channels["deadLetters"] = _channel(
        contract.dead_letters,
        f"Records that missed an output, {form}. Headers give the violations.",
        {"deadLetter": {"$ref": "#/components/messages/deadLetter"}},
    )
    operations["sendDeadLetters"] = _operation("send", "deadLetters")
    hosts = [each.strip() for each in bootstrap.split(",")] if bootstrap else []
    return stated(
        asyncapi="3.0.0",
        info=stated(
            title=contract.name,
            version=contract_version(contract),
            description=contract.description,
            contact=stated(name=contract.owner),
        ),
        servers={f"kafka{n}": {"host": host, "protocol": "kafka"} for n, host in enumerate(hosts, 1)},
        channels=channels,
        operations=operations,
        components={"messages": messages},
    )


def _channel(topic: str, description: str, messages: dict[str, Any]) -> dict[str, Any]:
    return {"address": topic, "description": description, "messages": messages}


def _operation(action: str, channel: str) -> dict[str, Any]:
    return {"action": action, "channel": {"$ref": f"#/channels/{channel}"}}


def _payload(version: Version, text: str, pointer: str) -> dict[str, Any]:
    if version.schema.format == "PROTOBUF":
        syntax = 3 if 'syntax = "proto3";' in text else 2
        return {"schemaFormat": f"application/vnd.google.protobuf;version={syntax}", "schema": text}
    schema = json.loads(text)
    if version.schema.format == "AVRO":
        return {"schemaFormat": "application/vnd.apache.avro;version=1.9.0", "schema": _short_names(schema)}
    dialect = schema.get("$schema", "") if isinstance(schema, dict) else ""
    draft = next((each for each in _DRAFTS if each in dialect), "draft-07")
    return {"schemaFormat": f"application/schema+json;version={draft}", "schema": _moved(schema, pointer)}


def _short_names(node: Any) -> Any:
    """AsyncAPI's schema for Avro takes no dot in a type's own name or aliases."""
    if isinstance(node, list):
        return [_short_names(each) for each in node]
    if not isinstance(node, dict):
        return node
    short = node | {
        key: _short_names(node[key]) for key in ("type", "fields", "items", "values") if key in node
    }
    namespace, dot, name = str(node.get("name", "")).rpartition(".")
    short |= {"name": name, "namespace": namespace} if dot else {}
    return short | stated(aliases=[each.rpartition(".")[2] for each in node.get("aliases") or ()])


def _moved(node: Any, pointer: str) -> Any:
    """AsyncAPI reads every `$ref` from the top of its own document, whatever `$id` says."""
    if isinstance(node, list):
        return [_moved(each, pointer) for each in node]
    if not isinstance(node, dict):
        return node
    moved: dict[str, Any] = {}
    for key, value in node.items():
        if key == "$ref" and isinstance(value, str) and (value == "#" or value.startswith("#/")):
            moved[key] = pointer + value[1:]
        elif key in _BY_NAME and isinstance(value, dict):
            moved[key] = {name: _moved(each, pointer) for name, each in value.items()}
        elif key != "$id":
            moved[key] = value if key in _DATA_KEYWORDS else _moved(value, pointer)
    return moved
