"""The files that a schema may import with no reference."""

from functools import cache
from importlib import import_module

from google.protobuf.descriptor_pb2 import FileDescriptorProto

from gateway.schema.protobuf.protoc import compile_texts

DESCRIPTOR = "google/protobuf/descriptor.proto"
META = "confluent/meta.proto"
_DECIMAL = "confluent/type/decimal.proto"

_GOOGLE_FOLDERS = {
    "protobuf": "any api descriptor duration empty field_mask source_context struct timestamp type wrappers",
    "type": "calendar_period color date datetime dayofweek decimal expr fraction interval latlng "
    "localized_text money month phone_number postal_address quaternion timeofday",
}
_GOOGLE = [
    f"google/{folder}/{name}.proto" for folder, all_ in _GOOGLE_FOLDERS.items() for name in all_.split()
]
_CONFLUENT = {
    META: f"""
        package confluent;
        import "{DESCRIPTOR}";
        message Meta {{
          string doc = 1; map<string, string> params = 2; repeated string tags = 3; repeated Rule rules = 4;
        }}
        message Rule {{ string name = 1; string doc = 2; string expr = 3; string sql = 4; }}
        extend google.protobuf.FileOptions {{ Meta file_meta = 1088; }}
        extend google.protobuf.MessageOptions {{ Meta message_meta = 1088; }}
        extend google.protobuf.FieldOptions {{ Meta field_meta = 1088; }}
        extend google.protobuf.EnumOptions {{ Meta enum_meta = 1088; }}
        extend google.protobuf.EnumValueOptions {{ Meta enum_value_meta = 1088; }}
    """,
    _DECIMAL: "package confluent.type; "
    "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    "confluent/types/decimal.proto": f'import public "{_DECIMAL}";',
    "confluent/type/variant.proto": "package confluent.type; "
    "message Variant { bytes metadata = 1; bytes value = 2; }",
}
BUILTIN = frozenset((*_GOOGLE, *_CONFLUENT))


@cache
def builtin_file(name: str) -> FileDescriptorProto:
    """The result is shared: do not change it."""
    if name in _CONFLUENT:
        texts = {each: f'syntax = "proto3"; {text}' for each, text in _CONFLUENT.items()}
        return compile_texts(name, texts, {DESCRIPTOR: builtin_file(DESCRIPTOR)})[name]
    module = import_module(name.removesuffix(".proto").replace("/", ".") + "_pb2")
    return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
