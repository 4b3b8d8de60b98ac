"""The OpenAPI document of the gateway's own endpoints. Its schemas come from the models that answer."""

from importlib.metadata import version
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from gateway.web.consumers import Consumers
from gateway.web.description import Description
from gateway.web.model import GatewayStatus
from gateway.web.validation import ValidationRequest, Verdict

_SCHEMAS = "#/components/schemas/"
_ERROR = {
    "type": "object",
    "properties": {"error_code": {"type": "integer"}, "message": {"type": "string"}},
    "required": ["error_code", "message"],
}
_NAME = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}


def _json(schema: str) -> dict[str, Any]:
    return {"application/json": {"schema": {"$ref": _SCHEMAS + schema}}}


def _operation(name: str, summary: str, reply: type[BaseModel], **more: Any) -> dict[str, Any]:
    responses = {
        "200": {"description": summary, "content": _json(reply.__name__)},
        "default": {"description": "Why the request was refused", "content": _json("Error")},
    }
    return {"operationId": name, "summary": summary, "responses": responses, **more}


def _open(name: str, summary: str, responses: dict[str, str]) -> dict[str, Any]:
    described = {status: {"description": text} for status, text in responses.items()}
    return {"get": {"operationId": name, "summary": summary, "security": [], "responses": described}}


def openapi_document() -> dict[str, Any]:
    replies: list[type[BaseModel]] = [GatewayStatus, Description, Consumers, Verdict]
    _, definitions = models_json_schema(
        [(ValidationRequest, "validation"), *((model, "serialization") for model in replies)],
        ref_template=_SCHEMAS + "{model}",
    )
    validate = _operation(
        "validate",
        "The verdict on a record",
        Verdict,
        parameters=[
            _NAME,
            {"name": "version", "in": "query", "schema": {"type": "integer"}},
        ],
        requestBody={
            "required": True,
            "content": {**_json(ValidationRequest.__name__), "application/octet-stream": {}},
        },
    )
    return {
        "openapi": "3.1.0",
        "info": {"title": "Kafka contract gateway", "version": version("kafka-contract-gateway")},
        "security": [{"bearer": []}, {"basic": []}, {}],
        "paths": {
            "/healthz": _open("health", "Whether it runs", {"200": "It runs"}),
            "/readyz": _open("readiness", "Whether it has started", {"200": "It has", "503": "Not yet"}),
            "/metrics": _open("metrics", "Metrics", {"200": "In Prometheus' text format"}),
            "/status": {"get": _operation("status", "Each contract's state and counts", GatewayStatus)},
            "/contracts/{name}": {
                "get": _operation("describe", "Fields, tags and mappings", Description, parameters=[_NAME])
            },
            "/contracts/{name}/consumers": {
                "get": _operation("consumers", "The groups on its topics", Consumers, parameters=[_NAME])
            },
            "/contracts/{name}/validate": {"post": validate},
        },
        "components": {
            "schemas": {**definitions["$defs"], "Error": _ERROR},
            "securitySchemes": {scheme: {"type": "http", "scheme": scheme} for scheme in ("bearer", "basic")},
        },
    }
