"""`check` and `init` on JSON Schema and Protobuf."""

import json
import uuid

import pytest

from gateway.registry.remote import RemoteRegistry
from gateway.stream.schemas import ContractSchemas
from tests.check.support import ROOT, codes, findings, gateway
from tests.registry.support import replica, serving_registry
from tests.support.offline import KEYS, Json, load, obj, proto, write_contract

HASHED = {"tags": {"email": "H"}}
EMAIL = {"type": "string", "pattern": "@"}


def changed(folder, old, new):
    return write_contract(folder / "new", new), "--against", write_contract(folder / "old", old)


def message(fields):
    return proto(f"message M {{ {fields} }}")


def conditional(limit):
    then = {"if": {"properties": {"kind": {"const": "a"}}}, "then": {"properties": {"n": {"maximum": limit}}}}
    return Json(obj(kind="string", n="integer") | then)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        pytest.param(
            obj(a="string", closed=False),
            obj(a="string", b="string", optional="b", closed=False),
            [],
            id="optional-in-open",
        ),
        pytest.param(obj(a="string"), obj(a="string", b="string", optional="b"), [], id="optional-in-closed"),
        pytest.param(obj(a="string"), obj(a="string", b="string"), ["incompatible-schema"], id="required"),
        pytest.param(conditional(9), conditional(5), ["cannot-tell"], id="if-then"),
        pytest.param(
            obj(email=EMAIL),
            (obj(email=EMAIL), HASHED),
            ["incompatible-schema"],
            id="a-hash-breaks-the-pattern",
        ),
        pytest.param(
            message("int32 a = 1;"), message("int32 renamed = 1; string b = 2;"), [], id="rename-and-add"
        ),
        pytest.param(
            message("int32 a = 1; int32 b = 2;"),
            message("int32 a = 1;"),
            ["field-number-not-reserved"],
            id="removed",
        ),
        pytest.param(
            message("int32 a = 1; int32 b = 2;"), message("int32 a = 1; reserved 2;"), [], id="reserved"
        ),
        pytest.param(message("reserved 2;"), message("string c = 2;"), ["field-number-reused"], id="reused"),
        pytest.param(
            (message("string email = 1;"), HASHED),
            message("string contact = 1;"),
            ["tag-removed"],
            id="renamed-out-of-its-tag",
        ),
        pytest.param(
            (message("} message N {"), {"message": "M"}),
            (message("} message N {"), {"message": "N"}),
            ["incompatible-schema"],
            id="another-message",
        ),
        pytest.param(message("string a = 1;"), obj(a="string"), ["incompatible-schema"], id="another-format"),
    ],
)
def test_a_change(tmp_path, old, new, expected):
    assert sorted(set(codes(*changed(tmp_path, old, new)))) == expected


WITH_EMAIL = obj(id="string", email="string", optional=["email"], closed=False)
WITHOUT = obj(id="string", closed=False)


@pytest.mark.parametrize(
    ("new", "undeclared", "expected"),
    [
        (WITHOUT, {}, ["tag-removed"]),
        ({"type": "object"}, {"undeclared": "drop"}, ["incompatible-schema", "tag-removed"]),
        (WITHOUT, {"undeclared": "drop"}, []),
        (obj(id="string"), {}, []),
    ],
)
def test_a_tagged_property_that_is_no_longer_declared_must_not_pass(tmp_path, new, undeclared, expected):
    old = write_contract(
        tmp_path / "old", (obj(to=WITH_EMAIL), {"tags": {"to.email": "H"}}), undeclared="drop"
    )

    assert codes(write_contract(tmp_path / "new", obj(to=new), **undeclared), "--against", old) == expected


def test_a_change_in_an_imported_file_is_found_there(tmp_path):
    schema = proto("message M { Money total = 1; }", "money.proto")
    arguments = changed(tmp_path, schema, schema)
    (tmp_path / "old" / "money.proto").write_text(proto("message Money { int64 units = 1; }"))
    (tmp_path / "new" / "money.proto").write_text(proto("message Money {\n string units = 1; }"))

    (found,) = findings(*arguments)

    assert (found["code"], found["line"]) == ("incompatible-schema", 3)
    assert found["path"].endswith("new/money.proto")


def test_generated_records_respect_protobufs_limits(tmp_path):
    fields = "oneof x { int32 a = 1; string b = 2; } uint32 c = 3; fixed64 d = 4; map<bool, uint32> e = 5;"
    second = message(fields + "string more = 6;"), {"downgrade": {"$drops": "more"}}

    assert codes(write_contract(tmp_path, message(fields), second), severity="warning") == []


def test_the_example_contracts_pass():
    assert codes(ROOT / "contracts") == []


def test_init_copies_imports_and_asks_for_the_message(tmp_path):
    start = "init", "pay", "--schema", ROOT / "contracts/payments/payment.proto", "--dir", tmp_path

    assert "--message" in gateway(*start).output
    assert gateway(*start, "--message", "Payment").exit_code == 0
    assert codes(tmp_path) == []
    assert (tmp_path / "pay/common/money.proto").is_file()


def test_init_drafts_a_json_contract_and_then_a_protobuf_version(tmp_path):
    (tmp_path / "email.json").write_text('{"type": "string", "confluent:tags": ["PII"]}')
    first = obj(**{"user-id": "integer"}, email={"$ref": "email.json"}, closed=False)
    (tmp_path / "first.json").write_text(json.dumps(first))
    (tmp_path / "second.proto").write_text(message("int64 user_id = 1; string email = 2;"))
    (tmp_path / "sample").write_text('{"user-id": 7, "email": "a@example.com"}')
    folder = tmp_path / "contracts"

    for flag, file in (("--schema", "first.json"), ("--next-version", "second.proto")):
        assert gateway("init", "users", flag, tmp_path / file, "--dir", folder).exit_code == 0
    tried = gateway("try", folder, tmp_path / "sample", "--format", "json").stdout

    assert codes(folder) == []
    assert json.loads(tried.splitlines()[1])["value"]["user_id"] == 7
    assert "@example.com" not in tried


def test_a_compatible_edit_of_a_published_output_passes_check_and_each_registry(cluster, tmp_path):
    def protobuf(more):
        return proto(f"message M {{ common.Who who = 1; {more} }}", "who.proto"), {"tags": {"who.email": "H"}}

    def json_schema(*more):
        return obj(email=EMAIL, **dict.fromkeys(more, "string"), optional=more, closed=False), HASHED

    (tmp_path / "who.proto").write_text(proto("message Who { string email = 1; }").replace("shop", "common"))
    with replica(cluster, f"schemas-{uuid.uuid4().hex}") as embedded, serving_registry(embedded) as url:
        for name, registry, revisions in [
            ("protobuf", embedded, [protobuf(""), protobuf("int32 n = 2;")]),
            ("json", embedded, [json_schema(), json_schema("note")]),
            ("remote", RemoteRegistry(url), [json_schema(), json_schema("note")]),
        ]:
            for schema, more in revisions:
                contract = load(tmp_path, (schema, more | {"topic": name}), undeclared="drop")
                assert codes(tmp_path, "--against", url) == []
                ContractSchemas(contract, registry, KEYS).publish(contract.outputs[0])
            assert len(embedded.revisions(f"{name}-value")) == 2
        untagged = write_contract(
            tmp_path, (obj(note="string", optional=["note"], closed=False), {"topic": "json"})
        )
        assert "tag-removed" in codes(untagged, "--against", url)
