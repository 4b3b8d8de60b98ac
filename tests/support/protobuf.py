"""Protobuf schemas for tests, and the library's own classes as the oracle."""

from google.protobuf.message_factory import GetMessageClass

from gateway.schema.protobuf.parse import parse_protobuf

PROTO3 = 'syntax = "proto3";\n'
PROTO2 = 'syntax = "proto2";\n'
SCALARS = [
    *("int32", "int64", "uint32", "uint64", "sint32", "sint64", "fixed32", "fixed64", "sfixed32", "sfixed64"),
    *("bool", "string", "bytes", "float", "double"),
]
_SCALAR_FIELDS = " ".join(
    f"{kind} one_{kind} = {n}; optional {kind} maybe_{kind} = {n + 20};"
    f"repeated {kind} many_{kind} = {n + 40};"
    for n, kind in enumerate(SCALARS, 1)
)
EVERYTHING = f"""{PROTO3}
package shop;
import "google/protobuf/any.proto"; import "google/protobuf/duration.proto";
import "google/protobuf/struct.proto"; import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto"; import "google/type/money.proto";
import "confluent/meta.proto"; import "confluent/type/decimal.proto";
option java_package = "com.example.shop";
message Order {{
  {_SCALAR_FIELDS}
  message Line {{ string sku = 1 [json_name = "SKU"]; Order parent = 2; }}
  map<string, Line> lines = 60;
  message Note {{ string from = 1 [(confluent.field_meta) = {{tags: ["PII", "FREE"], doc: "\\"é\\n"}}]; }}
  map<int64, Color> by_id = 61; map<bool, string> by_flag = 62; map<uint32, uint64> counts = 63;
  oneof payment {{ string card = 64; Note note = 65; int32 points = 66; }}
  Color color = 67; repeated Color colors = 68; repeated Line history = 69;
  google.protobuf.Timestamp at = 70; google.protobuf.Duration took = 71;
  google.protobuf.Int32Value wrapped = 72; repeated google.protobuf.StringValue words = 73;
  google.protobuf.Struct extra = 74; google.protobuf.Any any = 75; google.type.Money money = 76;
  confluent.type.Decimal total = 77;
  confluent.type.Decimal price = 78 [(confluent.field_meta) = {{
    params: [{{key: "precision", value: "4"}}, {{key: "scale", value: "2"}}]
  }}];
  repeated int32 loose = 79 [packed = false]; map<string, google.protobuf.Timestamp> times = 80;
  reserved 90 to 95, 1000 to max; reserved "old";
}}
enum Color {{ option allow_alias = true; NONE = 0; RED = 1; CRIMSON = 1; DARK = -2; reserved 7 to max; }}
message Refund {{}}
service Shop {{ rpc Place(stream Order) returns (Refund) {{ option deprecated = true; }} }}
"""
LEGACY = rf"""{PROTO2}
import "google/protobuf/descriptor.proto";
message Legacy {{
  required string id = 1 [default = "a\"\\\né", (weight) = -1.5, (labels) = "x", (labels) = "y"];
  optional bytes blob = 2 [default = "\000\377\""];
  optional double limit = 3 [default = -inf];
  optional Kind kind = 4 [default = B];
  repeated group Part = 5 {{ required int32 size = 1; }}
  repeated Kind kinds = 6 [packed = true];
  oneof choice {{ Legacy next = 7; group Other = 8 {{ optional bool flag = 1; }} }}
  map<string, string> names = 9;
  enum Kind {{ A = 1; B = 2; }}
  extensions 100 to 199;
}}
extend Legacy {{ optional string secret = 100; }}
extend google.protobuf.FieldOptions {{ optional float weight = 50000; repeated string labels = 50001; }}
"""


def message(body, *, syntax=PROTO3):
    return parse_protobuf(f"{syntax}message M {{ {body} }}")


def library_class(schema):
    return GetMessageClass(schema.pool.FindMessageTypeByName(schema.type.name))
