"""Keys with a schema."""

import json
import zlib
from uuid import UUID

import pytest

from gateway.pipeline.framing import prefix
from tests.support.envelope import Shelf, Worker
from tests.support.offline import EXTENSIONS, encode, errors, load, obj, proto, record, tagged, text_of

VALUE, KEY = record("Order", n="int"), record("Key", id="string")
ORDER = encode(VALUE, {"n": 1}, 1)


def keyed(folder, key=KEY, **settings):
    name = f"key{EXTENSIONS.get(type(key), '.avsc')}"
    (folder / name).write_text(text_of(key))
    return {"key": {"schema": name, **settings} if settings else name}


def test_the_schema_id_is_part_of_the_key_and_stays(tmp_path):
    shelf = Shelf(VALUE, KEY, KEY | {"doc": "a cosmetic edit"})
    running = Worker(load(tmp_path, VALUE, **keyed(tmp_path)), shelf)
    keys = [encode(KEY, {"id": "ord-1001"}, schema_id) for schema_id in (2, 3)]

    assert [running.sent(ORDER, key)[0] for key in keys] == keys
    assert json.loads(shelf.texts[shelf.subjects["v1-key"] - 1][1]) == KEY


@pytest.mark.parametrize(
    ("key", "fault"),
    [
        (None, ("missing-key", "$key")),
        (b"ord-1001", ("bad-magic-byte", "$key")),
        (prefix(9) + b"\2a", ("unknown-schema-id", "$key")),
        (prefix(2) + b"\6a", ("truncated", "$key")),
        (prefix(2) + b"\2ab", ("trailing-bytes", "$key")),
        (ORDER, ("schema-mismatch", "$key")),
    ],
)
def test_a_bad_key_is_a_dead_letter_but_its_tombstone_passes(tmp_path, key, fault):
    running = Worker(load(tmp_path, VALUE, **keyed(tmp_path)), Shelf(VALUE, KEY))

    assert running.refused(ORDER, key) == running.refused(ORDER, key) == [fault]
    assert running.sent(None, key) == (key, [], None)


@pytest.mark.parametrize(
    ("schema", "framing", "headers", "good", "bad"),
    [
        (obj(id="integer"), "none", [], b'{ "id": 1 }', b'{"id": "1"}'),
        (
            proto("message K { string id = 1; }"),
            "confluent",
            [],
            prefix(2) + b"\0\n\1a",
            prefix(2) + b"\0\n\2a",
        ),
        (KEY, "confluent", [("__key_schema_id", b"\1" + UUID(int=2).bytes)], b"\2a", b"\4a"),
        (KEY, "apicurio-global-header", [("apicurio.key.globalId", (2).to_bytes(8))], b"\2a", b"\4a"),
    ],
)
def test_keys_come_in_any_format_and_framing(tmp_path, schema, framing, headers, good, bad):
    contract = load(tmp_path, VALUE, **keyed(tmp_path, schema, framing=framing))
    running = Worker(contract, shelf := Shelf(VALUE, schema))

    assert running.sent(ORDER, good, headers)[:2] == (good, headers)
    assert running.refused(ORDER, bad, headers)[0][1].startswith("$key")
    assert ("v1-key" in shelf.subjects) == (framing != "none")


def test_a_protected_key_has_no_schema(tmp_path):
    contract = load(tmp_path, (VALUE, {"tags": {"$key": ["H"]}}), **keyed(tmp_path))
    running = Worker(contract, shelf := Shelf(VALUE, KEY))

    key, headers, _ = running.sent(ORDER, b"\x0cCANARY", [("__key_schema_id", b"\1" + UUID(int=2).bytes)])

    assert (len(key), headers, list(shelf.subjects)) == (64, [], ["v1-value"])


def test_a_tag_inside_the_key_needs_the_key_tagged(tmp_path):
    key = keyed(tmp_path, record("Key", id=tagged("string")))

    assert errors(tmp_path, VALUE, **key) == ["tag-lost"]
    assert errors(tmp_path, (VALUE, {"tags": {"$key": ["H"]}}), **key) == []


@pytest.mark.parametrize("secret", [b"bob", b"someone@example.com"])
@pytest.mark.parametrize(
    "spell",
    [
        pytest.param(lambda text: bytes([len(text) * 2]) + text, id="avro"),
        pytest.param(lambda text: b"\n" + bytes([len(text)]) + text, id="protobuf"),
        pytest.param(lambda text: b'{"id":"%s"}' % text, id="json"),
    ],
)
@pytest.mark.parametrize(
    "frame",
    [
        pytest.param(lambda key: key, id="header"),
        pytest.param(lambda key: b"\0" + bytes(8) + key, id="apicurio"),
        pytest.param(lambda key: b"\1" + bytes(16) + key, id="guid"),
        pytest.param(lambda key: b"\3\0" + bytes(16) + key, id="glue"),
        pytest.param(lambda key: b"\3\5" + bytes(16) + zlib.compress(key), id="zlib"),
    ],
)
def test_no_framing_hides_a_protected_value_in_the_key(tmp_path, frame, spell, secret):
    schema = record(email=tagged("string"))
    running = Worker(load(tmp_path, (schema, {"framing": "glue"}), source_framing="glue"), Shelf(schema))
    value = b"\3\0" + UUID(int=1).bytes + bytes([len(secret) * 2]) + secret

    assert running.refused(value, frame(spell(secret))) == [("exposed-in-key", "email")]
    assert running.sent(value, frame(spell(b"other")))


def test_a_numeric_key_is_not_taken_for_a_protected_number_that_ends_it(tmp_path):
    schema = record(age=tagged("int", "R"))
    running = Worker(load(tmp_path, schema), Shelf(schema))

    assert running.sent(encode(schema, {"age": 25}, 1), (7 * 256 + 25).to_bytes(8))
