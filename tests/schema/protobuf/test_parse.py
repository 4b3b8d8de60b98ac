import subprocess
import sys
from base64 import b64encode
from copy import deepcopy
from random import Random

import pytest

from gateway.schema.formats import parse_schema
from gateway.schema.model import SchemaError
from gateway.schema.protobuf import forms
from gateway.schema.protobuf.builtin import BUILTIN
from gateway.schema.protobuf.decode import decoder
from gateway.schema.protobuf.encode import encoder
from gateway.schema.protobuf.files import imports_of
from gateway.schema.protobuf.messages import (
    index_bytes,
    message_at,
    message_names,
    read_indexes,
    select_message,
)
from gateway.schema.protobuf.parse import parse_protobuf
from gateway.schema.types import NO_DEFAULT, describe
from gateway.schema.values import ValueFault
from tests.support.protobuf import EVERYTHING, LEGACY, PROTO2, PROTO3, message

MONEY = PROTO3 + "package common; message Money { int64 units = 1; Unit unit = 2; } enum Unit { EUR = 0; }"
PRICED = PROTO3 + 'package shop; import "a/money.proto"; message Order { common.Money price = 1; }'


def test_each_field_has_its_type_default_number_and_tags():
    schema = parse_schema("PROTOBUF", EVERYTHING)
    fields = schema.type.fields
    expected = {
        "one_sint32": ("int", 0),
        "one_uint32": ("long", 0),
        "one_fixed64": ("uint64", 0),
        "maybe_string": ("null | string", None),
        "many_float": ("array<float>", []),
        "by_id": ("map<enum shop.Color>", {}),
        "color": ("enum shop.Color", "NONE"),
        "points": ("null | int", None),
        "at": ("null | Timestamp", None),
        "words": ("array<string>", []),
        "total": ("null | Decimal", None),
        "price": ("null | decimal(4,2)", None),
        "any": ("null | record google.protobuf.Any", None),
    }

    assert {name: (describe(fields[name].type), fields[name].default) for name in expected} == expected
    assert fields["card"].number == 64
    assert schema.records["shop.Order.Note"].fields["from"].tags == {"PII", "FREE"}
    assert schema.records["shop.Order.Line"].fields["parent"].type.optional_of is schema.type
    assert parse_protobuf(LEGACY).type.fields["id"].default is NO_DEFAULT


@pytest.mark.parametrize(
    ("text", "references", "words", "position"),
    [
        (PROTO3 + "message M {\n\t/*é*/ Nope n = 1; }", {}, '"Nope" is not defined', (3, 8)),
        (PROTO3 + "message M { int32 a = 1 }", {}, 'Expected ";"', (2, 25)),
        (PROTO3 + ' import "other.proto";', {}, "neither a reference nor", (2, 2)),
        (PROTO3 + 'import "../x.proto";', {"../x.proto": MONEY}, "plain relative path", (2, 1)),
        (PROTO3 + 'import public /**/ "." "./x";', {".": MONEY}, "plain relative path", (2, 1)),
        (PROTO3 + r'import "\056\056/x";', {}, "plain relative path", (2, 1)),
        (PRICED, {"a/money.proto": "message {"}, "in the import 'a/money.proto', line 1", (1, 1)),
        (PRICED, {"a/money.proto": PRICED}, "cycle", (1, 1)),
        (PRICED, {"a/money.proto": MONEY, "a/money.proto (1)": PRICED}, "two different", (1, 1)),
        ('import "a"; import "a/b";', {"a": PROTO3, "a/b": PROTO3}, "clashes", (1, 1)),
        ('edition = "2023"; message M {}', {}, "editions are not supported", (1, 1)),
        ("bm90IGEgZGVzY3JpcHRvcg==", {}, "neither .proto text nor", (1, 1)),
        (" ", {}, "empty", (1, 1)),
        ("// \ud800", {}, "Unicode", (1, 1)),
        pytest.param("/" * 2_000_001, {}, "2,000,000", (1, 1), id="long"),
    ],
)
def test_a_bad_schema_is_refused_with_its_place(text, references, words, position):
    with pytest.raises(SchemaError, match=words) as raised:
        parse_protobuf(text, references)

    assert (raised.value.line, raised.value.column) == position


def test_an_import_never_reaches_a_file(tmp_path, monkeypatch):
    (tmp_path / "money.proto").write_text(MONEY)
    monkeypatch.chdir(tmp_path)

    for name in ("money.proto", tmp_path / "money.proto"):
        with pytest.raises(SchemaError, match="the import"):
            parse_protobuf(f'{PROTO3}import "{name}";')


def test_deep_nesting_is_refused():
    for text in ("message M {" * 50_000, "option (a) = " + "{a:" * 50_000):
        with pytest.raises(SchemaError):
            parse_protobuf(text)


def test_every_built_in_file_can_be_imported():
    text = PROTO3 + "".join(f'import "{name}";' for name in BUILTIN) + '// import "not.proto";'

    assert {file.name for file in parse_protobuf(text).files[:-1]} == BUILTIN
    assert imports_of(text + '\nimport "own.proto";') == ["own.proto"]


@pytest.mark.parametrize("text", [EVERYTHING, LEGACY], ids=["proto3", "proto2"])
def test_every_form_gives_the_same_schema(text):
    schema = parse_protobuf(text)
    normal = forms.normal_form(schema)

    assert parse_protobuf(forms.compact_form(schema)).file == schema.file
    for other in (forms.serialized_form(schema), normal, "\ufeff" + text.replace("\n", "\r\n")):
        assert forms.normal_form(parse_protobuf(other)) == normal
        assert message_names(parse_protobuf(other)) == message_names(schema)


def test_the_normal_form_ignores_only_spelling():
    def normal(body):
        return forms.normal_form(message(body))

    assert normal("int32 a = 1; M b = 2;") == normal('/* b */ .M b = 2 [json_name = "b"]; int32 a = 1;')
    assert normal("int32 a = 1;") != normal("optional int32 a = 1;")
    assert "} map" in " ".join(normal("message A {} map<bool, A> b = 2; map<bool, A> a = 1;").split())


def test_a_map_entry_that_is_spelled_out_is_a_map():
    spelled = message(
        "repeated .M.TagsEntry tags = 1;"
        "message TagsEntry { option map_entry = true; optional string key = 1; optional int32 value = 2; }"
    )

    assert forms.compact_form(spelled) == forms.compact_form(message("map<string, int32> tags = 1;"))


def test_a_damaged_descriptor_is_a_schema_or_a_schema_error():
    random, refused = Random(5), 0
    whole = parse_protobuf(LEGACY).file.SerializeToString()
    for _ in range(1500):
        damaged = bytearray(whole)
        damaged[random.randrange(len(whole))] = random.choice((random.randrange(20), random.randrange(256)))
        try:
            schema = parse_protobuf(b64encode(damaged).decode())
            forms.normal_form(schema), decoder(schema), encoder(schema)
        except SchemaError:
            refused += 1

    assert 0 < refused < 1500


def test_tags_are_never_ignored_for_want_of_their_import():
    text = (
        PROTO3
        + 'import "confluent/meta.proto"; message M { string a = 1 [(confluent.field_meta).tags="X"]; }'
    )
    file = deepcopy(parse_protobuf(text).file)
    file.ClearField("dependency")

    with pytest.raises(SchemaError, match="field_meta"):
        parse_protobuf(b64encode(file.SerializeToString()).decode())


@pytest.mark.parametrize("serialized", [False, True])
def test_a_marked_form_needs_no_references_and_reads_the_same_bytes(serialized):
    money = forms.serialized_form(parse_protobuf(MONEY)) if serialized else MONEY
    schema = parse_protobuf(PRICED, {"a/money.proto": money})
    value = {"price": {"units": 5, "unit": "EUR"}}

    marked = parse_protobuf(forms.marked_form(schema, {("common.Money", "units"): "redact"}))

    assert decoder(marked)(encoder(schema)(value), 0) == value
    fields = marked.type.fields["price"].type.optional_of.fields
    assert [member.protected_by for member in fields.values()] == ["redact", None]
    assert "import" not in forms.resolved_form(schema)


def test_a_mark_keeps_the_tags():
    marked = parse_protobuf(
        forms.marked_form(parse_protobuf(EVERYTHING), {("shop.Order.Note", "from"): "hash"})
    )
    member = marked.records["shop.Order.Note"].fields["from"]

    assert (member.protected_by, member.tags) == ("hash", {"PII", "FREE"})


def test_proto2_is_not_inlined_into_proto3():
    old = PROTO2 + "package common; message Money { optional int64 units = 1; }"

    with pytest.raises(SchemaError, match="cannot mix"):
        forms.resolved_form(parse_protobuf(PRICED, {"a/money.proto": old}))


@pytest.mark.parametrize(
    ("name", "indexes"),
    [("Order", "00"), ("Refund", "0202"), ("Order.Line", "040000"), ("Order.Note", "040004")],
)
def test_a_name_and_its_indexes_lead_to_each_other(name, indexes):
    schema = parse_protobuf(EVERYTHING)

    assert index_bytes(select_message(schema, name)).hex() == indexes
    path, end = read_indexes(bytes.fromhex(f"ff{indexes}ff"), 1)
    assert (message_at(schema, path), end) == (f"shop.{name}", 1 + len(indexes) // 2)


@pytest.mark.parametrize("indexes", ["0201", "0204", "01", "040002", "feffffff0f", "ff" * 12, "04", ""])
def test_indexes_that_name_no_message_are_a_fault(indexes):
    with pytest.raises(ValueFault):
        message_at(parse_protobuf(EVERYTHING), read_indexes(bytes.fromhex(indexes), 0)[0])


def test_an_unknown_message_name_gets_the_choices():
    with pytest.raises(SchemaError, match=r"no message 'Refnud'; it has shop\.Refund"):
        select_message(parse_protobuf(EVERYTHING), "Refnud")


def test_other_formats_do_not_load_the_library():
    program = "import sys, gateway.schema.formats; sys.exit('google.protobuf' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
