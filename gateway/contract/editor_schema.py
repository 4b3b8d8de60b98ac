"""The JSON Schema of `contract.yaml`, for editors. `make schema` saves it."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core.core_schema import BeforeValidatorFunctionSchema

from gateway.contract.document import ContractDocument, OrEmpty, ShortDocument


class _ForYaml(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def function_before_schema(self, schema: BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        inner = super().function_before_schema(schema)
        may_be_left_empty = schema["function"]["function"] is OrEmpty.func
        return self.get_union_of_schemas([inner, {"type": "null"}]) if may_be_left_empty else inner


def editor_schema() -> str:
    roots, definitions = models_json_schema(
        [(ContractDocument, "validation"), (ShortDocument, "validation")], schema_generator=_ForYaml
    )
    long_form, short_form = roots.values()
    schema = {
        "$schema": _ForYaml.schema_dialect,
        "title": "A contract of the Kafka contract gateway",
        "if": {"required": ["versions"]},
        "then": long_form,
        "else": short_form,
        **definitions,
    }
    return json.dumps(schema, indent=2)


if __name__ == "__main__":
    print(editor_schema())
