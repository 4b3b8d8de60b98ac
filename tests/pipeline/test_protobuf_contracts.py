"""What Protobuf adds to a contract: message indexes, field numbers, unknown fields and imports."""

from random import Random
from uuid import UUID

import pytest

from gateway.pipeline.framing import SCHEMA_ID_HEADER, prefix
from gateway.pipeline.outputs import published_schema
from gateway.pipeline.pipeline import Pipeline
from gateway.schema.codecs import compile_encoder
from gateway.schema.generate import generate
from tests.support.offline import KEYS, decoded, errors, faults, load, offline, parse, pipeline, proto

ORDER = proto("message Order { int32 id = 1; string email = 2; } message Refund { int32 id = 1; }")
MASKED = ORDER, {"message": "Order", "tags": {"email": "M"}}
SEVEN, CANARY = b"\x08\x07", b"\x12\x06CANARY"
WRITTEN = b"\0" + SEVEN + b"\x12\x04C***"


def run(folder, data, *versions, writer=ORDER, **top):
    """Return the faults and each output's indexes and payload. `data` starts with its indexes."""
    found, *written = pipeline(load(folder, *versions, **top), writer).process(
        prefix(0) + data, None, None, 0
    )
    assert "CANARY" not in repr((found, written))
    return faults(found), *(each and each[5:] for each in written)


@pytest.mark.parametrize(
    ("data", "rule"),
    [
        pytest.param(b"\x02\x01" + SEVEN, "bad-message-index", id="negative-index"),
        pytest.param(b"\x02\x04" + SEVEN, "bad-message-index", id="index-past-the-end"),
        pytest.param(b"\x02\x02" + SEVEN, "wrong-message", id="another-message"),
        pytest.param(b"", "truncated", id="no-indexes"),
        pytest.param(b"\0" + CANARY[:-2], "malformed", id="cut-short"),
        pytest.param(b"\0\x12\x01\xff", "bad-utf8", id="bad-utf8"),
        pytest.param(b"\0\x08\x80\x80\x80\x80\x10", "out-of-range", id="int32-with-more-bits"),
    ],
)
def test_a_bad_record_is_a_dead_letter(tmp_path, data, rule):
    found, written = run(tmp_path, data, MASKED)

    assert ([each for each, _ in found], written) == ([rule], None)


@pytest.mark.parametrize("indexes", [b"\0", b"\x02\0"])
def test_an_overwritten_value_does_not_reach_the_output(tmp_path, indexes):
    assert run(tmp_path, indexes + CANARY + SEVEN + CANARY, MASKED) == ([], WRITTEN)


def test_the_output_names_its_own_message(tmp_path):
    contract = proto("message Refund { int32 id = 1; } message Order { int32 id = 1; }"), {"message": "Order"}

    assert run(tmp_path, b"\0" + SEVEN, contract) == ([], b"\x02\x02" + SEVEN)


def test_the_indexes_come_from_the_header_that_has_the_guid(tmp_path):
    contract, guid = load(tmp_path, MASKED), UUID(int=5)
    subject = Pipeline(
        contract, contract.outputs, schema_ids={"v1": 1}, find_schema={guid: parse(ORDER)}.get, keys=KEYS
    )

    def process(indexes):
        return subject.process(SEVEN + CANARY, None, [(SCHEMA_ID_HEADER, b"\1" + guid.bytes + indexes)], 0)

    assert process(b"\0") == ((), prefix(1) + WRITTEN)
    assert faults(process(b"\x02\x02")[0]) == [("wrong-message", "")]


def test_a_renamed_field_is_found_by_its_number_and_keeps_its_tag(tmp_path):
    writer = proto("message Order { int32 key = 1; string contact = 2; }")

    assert run(tmp_path, b"\0" + SEVEN + CANARY, MASKED, writer=writer) == ([], WRITTEN)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        pytest.param("sint32 v = 1;", "int32 v = 1;", id="zigzag"),
        pytest.param("int64 v = 1;", "uint64 v = 1;", id="sign"),
        pytest.param("int32 v = 2;", "int32 v = 1;", id="renumbered"),
        pytest.param("string v = 1; string w = 2;", "string v = 2; string w = 1;", id="swapped"),
        pytest.param("repeated string v = 1;", "string v = 1;", id="list"),
        pytest.param("int32 a = 1; int32 b = 2;", "oneof v { int32 a = 1; int32 b = 2; }", id="oneof"),
        pytest.param("enum E { A = 0; B = 1; } E v = 1;", "enum E { B = 0; A = 1; } E v = 1;", id="symbols"),
        pytest.param("message Charge {} Charge v = 1;", "message Refund {} Refund v = 1;", id="message"),
    ],
)
def test_a_writer_whose_bytes_would_be_misread_is_refused(tmp_path, written, read):
    found = run(tmp_path, b"\0", proto(f"message M {{ {read} }}"), writer=proto(f"message M {{ {written} }}"))

    assert found == ([("schema-mismatch", "v")], None)


@pytest.mark.parametrize(("undeclared", "written"), [("drop", b"\0\x0a\x02" + SEVEN), ("reject", None)])
def test_unknown_fields_are_drift_under_the_writers_names(tmp_path, undeclared, written):
    def schema(more):
        return proto(f"message M {{ message Who {{ int32 id = 1; {more} }} Who who = 1; }}")

    data = b"\0\x0a\x0a" + SEVEN + CANARY + b"\x48\x01"

    found = run(tmp_path, data, schema(""), writer=schema("string email = 2;"), undeclared=undeclared)

    assert found == ([("undeclared-field", "#9"), ("undeclared-field", "who.email")], written)


def test_drift_of_one_record_is_not_blamed_on_the_next(tmp_path):
    process = pipeline(load(tmp_path, MASKED), ORDER).process

    assert faults(process(prefix(0) + b"\0\x48\x01", None, None, 0)[0]) == [("undeclared-field", "#9")]
    assert process(prefix(0) + b"\0" + SEVEN, None, None, 0)[0] == ()


def test_a_producers_own_edit_of_the_newer_version_is_read_as_that_version(tmp_path):
    old, new = proto("message M { int32 euros = 1; }"), proto("message M { int32 cents = 2; }")
    mappings = {"upgrade": {"cents": "message.euros * 100"}, "downgrade": {"euros": "message.cents / 100"}}
    writer = proto("message M { int32 cents = 2; string more = 3; }")

    assert run(tmp_path, b"\0\x10\x64", old, (new, mappings), writer=writer) == (
        [],
        b"\0\x08\x01",
        b"\0\x10\x64",
    )


def test_when_tells_two_versions_of_one_message_apart(tmp_path):
    schema = proto("message M { int32 revision = 1; int32 amount = 2; }")
    second = {
        "when": "message.revision == 2",
        "upgrade": {"amount": "message.amount * 10", "revision": 2, "$drops": "revision"},
    }

    assert run(tmp_path, b"\0\x10\x01", schema, (schema, second), writer=schema)[2] == b"\0\x08\x02\x10\x0a"
    assert (
        run(tmp_path, b"\0\x08\x02\x10\x01", schema, (schema, second), writer=schema)[2]
        == b"\0\x08\x02\x10\x01"
    )


@pytest.mark.parametrize(
    ("target", "upgrade", "rule"),
    [
        ("oneof x { int32 a = 1; int32 b = 2; }", {"a": "message.v", "b": "message.v"}, "oneof-conflict"),
        ("uint32 a = 1;", {"a": "message.v"}, "out-of-range"),
    ],
)
def test_a_mapping_that_breaks_the_targets_limits_misses_only_that_output(tmp_path, target, upgrade, rule):
    second = proto(f"message M {{ {target} }}"), {"upgrade": upgrade}
    verdict = offline(tmp_path, proto("message M { int32 v = 3; }"), second).check_value({"v": -1})

    assert (list(verdict.values), [(each.stage, each.rule) for each in verdict.violations]) == (
        ["v1"],
        [("encode", rule)],
    )


@pytest.mark.parametrize(
    ("fields", "more", "expected"),
    [
        ("map<int32, string> v = 1;", {"tags": {"v": "H"}}, ["policy-misfit"]),
        ("map<int32, string> v = 1;", {"tags": {"v[]": "H"}}, []),
        ("map<int32, string> v = 1;", {"tags": {"v": "R"}}, []),
        ("uint32 v = 1;", {"tags": {"v": "H"}}, ["policy-misfit"]),
        ("google.protobuf.Any v = 1; string e = 2;", {"tags": {"e": "H"}}, ["untagged-opaque-field"]),
        ("google.protobuf.Struct v = 1; string e = 2;", {"tags": {"e": "H"}}, ["untagged-opaque-field"]),
        ("google.protobuf.Any v = 1; string e = 2;", {"tags": {"e": "H"}, "not_personal": "v"}, []),
        ("google.protobuf.Any v = 1; google.protobuf.Struct s = 2;", {"tags": {"v": "R", "s": "R"}}, []),
        ("} message Other {", {}, ["unknown-message"]),
        ("int32 v = 1;", {"message": "N"}, ["unknown-message"]),
    ],
)
def test_what_a_contract_refuses(tmp_path, fields, more, expected):
    schema = proto(f"message M {{ {fields} }}", "google/protobuf/any.proto", "google/protobuf/struct.proto")

    assert errors(tmp_path, (schema, more)) == expected


def test_imports_are_found_and_an_output_can_be_read_again(tmp_path):
    (tmp_path / "common").mkdir()
    (tmp_path / "common" / "who.proto").write_text(
        'syntax = "proto3"; package common; import "confluent/meta.proto"; '
        'message Who { string email = 2 [(confluent.field_meta).tags = "M"]; }'
    )
    checker = offline(tmp_path, proto("message M { common.Who who = 1; }", "common/who.proto"))
    published = published_schema(checker.contract.outputs[0])

    for writer in (checker.contract.versions[1].schema, published):
        assert checker.check_bytes(b"\x0a\x08" + CANARY, writer).values == {"v1": {"who": {"email": "C***"}}}
    assert published.type.fields["who"].type.optional_of.fields["email"].protected_by == "mask"


def _everything(numbers, more=""):
    fields = (
        "string email, repeated Line lines, Line first, Timestamp at, optional sint32 small, bool flag, "
        "float ratio, fixed64 big, Kind kind, repeated uint32 counts, optional string note, bytes blob"
    )
    listed = " ".join(f"{each} = {number};" for each, number in zip(fields.split(", "), numbers, strict=True))
    return proto(
        f"message M {{ {listed.replace('Timestamp', 'google.protobuf.Timestamp')} {more} "
        "oneof choice { Line other = 30; int32 plain = 31; } } enum Kind { A = 0; B = 1; } "
        "message Line { int32 count = 1; Kind kind = 2; google.protobuf.Duration wait = 3; Line next = 4; }",
        "google/protobuf/timestamp.proto",
        "google/protobuf/duration.proto",
    )


@pytest.mark.parametrize("tags", [{}, {"email": "H", "note": "M", "at": "R", "counts": "R", "plain": "R"}])
def test_the_optimised_form_agrees_with_the_general_one_on_good_and_damaged_records(tmp_path, tags):
    old = _everything(range(1, 13))
    new = _everything(range(24, 12, -1), "message Sum { int64 n = 1; optional bool b = 2; } Sum sum = 1;")
    rules = {"small": {"check": "message.lines.all(l, l.count < 1000)", "on_failure": "warn"}}
    upgrade = {"sum.n": "size(message.lines)", "sum.b": "message.flag"}
    contract = load(
        tmp_path, (old, {"rules": rules, "tags": tags}), (new, {"upgrade": upgrade, "tags": tags})
    )
    fast, general = (pipeline(contract, old, splice=splice).process for splice in (True, False))
    schema, random = contract.versions[1].schema, Random(1)
    encode, passed = compile_encoder(schema), 0

    for _ in range(1500):
        payload = bytearray(encode(generate(schema.type, random)))
        if random.random() < 0.6:
            payload[random.randrange(len(payload))] = random.choice((0, 1, 2, 8, 0x7F, 0xFF))
        outcome = general(data := prefix(0) + b"\0" + payload, None, None, 0)
        passed += outcome[2] is not None
        if (found := fast(data, None, None, 0)) != outcome:
            # Only the optimised form keeps a signalling NaN's bits.
            values = [repr(decoded(contract.outputs, each)) for each in (found, outcome)]
            assert (found[0], values[0]) == (outcome[0], values[1]) and "nan" in values[0]
    assert 300 < passed < 1400


@pytest.mark.parametrize(
    ("file", "root", "inner", "hidden"),
    [
        ("", "", 'option (confluent.message_meta).tags = "M";', {"who": {"name": "C***"}}),
        ("", 'option (confluent.message_meta).tags = "R";', "", {"who": None, "id": "[redacted]"}),
        ('option (confluent.file_meta).tags = "M";', "", "", {"who": {"name": "C***"}, "id": "***"}),
    ],
)
def test_a_tag_on_a_message_or_a_file_holds_for_its_fields(tmp_path, file, root, inner, hidden):
    body = f"{file} message M {{ {root} string id = 1; Who who = 2; }} "
    body += f"message Who {{ {inner} string name = 1; }}"
    sent = {"id": "1", "who": {"name": "CANARY"}}

    verdict = offline(tmp_path, proto(body, "confluent/meta.proto")).check_value(sent)

    assert verdict.values == {"v1": sent | hidden}


def test_a_tag_on_an_enum_holds_wherever_it_is_used(tmp_path):
    body = 'message M { optional E e = 1; enum E { option (confluent.enum_meta).tags = "R"; A = 0; B = 1; } }'

    verdict = offline(tmp_path, proto(body, "confluent/meta.proto")).check_value({"e": "B"})

    assert verdict.values == {"v1": {"e": None}}
