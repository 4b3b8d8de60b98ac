"""`check --against` a folder, git and a registry."""

import json
import shutil
import uuid

import pytest

from gateway.contract.load import load_contracts
from gateway.local.process import free_port
from gateway.pipeline.output_schema import output_schema
from gateway.schema.compatibility import LEVELS
from gateway.stream.schemas import ContractSchemas
from tests.check.support import codes, commit, findings, gateway, git
from tests.registry.support import replica, serving_registry
from tests.support.offline import decimal, logical, map_of, parse, record, tagged, write_contract

A = record(a="int")
AB = record(a="int", b="int")
OPTIONAL_INT = record(a="int", b=("int", {"default": 0}))
OPTIONAL_TEXT = record(a="int", b=("string", {"default": ""}))


def mode(level):
    return {"compatibility": level, "compatibility_reason": "one consumer"}


@pytest.fixture
def change(tmp_path):
    """Each side is a list of versions, with the contract's other keys last if it has any."""

    def between(before, after):
        for name, side in (("old", before), ("new", after)):
            has_keys = isinstance(side[-1], dict) and "fields" not in side[-1]
            write_contract(tmp_path / name, *side[: len(side) - has_keys], **(side[-1] if has_keys else {}))
        return tmp_path / "new", "--against", tmp_path / "old"

    return between


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(("old", "new", "breaks"), [(A, AB, "BACKWARD"), (AB, A, "FORWARD")])
def test_each_mode_refuses_its_own_direction(change, level, old, new, breaks):
    refused = level.startswith((breaks, "FULL"))

    assert codes(*change([old, mode(level)], [new, mode(level)])) == ["incompatible-schema"] * refused


@pytest.mark.parametrize(
    ("old", "new", "order"),
    [
        (AB, A, "Every consumer would have to deploy first"),
        (A, AB, "The gateway would have to deploy first"),
        (AB, record(a="int", b="string"), "No order of deployment is safe"),
    ],
)
def test_a_break_names_the_field_the_order_and_the_way_out(change, old, new, order):
    [found] = findings(*change([old], [new]))

    assert "c v1: b: " in found["message"] and order in found["message"]
    assert "version 2 with a topic of its own" in found["fix"]


NEWER = (OPTIONAL_INT, {"downgrade": {"$drops": ["b"]}})
ADOPTED = {"source": "v1", "protect": {}}
SECRET = record(a=tagged("string"))
RETIRED = (A, {"state": "retired"})


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        pytest.param([A], [OPTIONAL_INT], [], id="compatible-edit"),
        pytest.param([A], [A, NEWER], [], id="new-version"),
        pytest.param([record(a=decimal(9, 2))], [record(a=decimal(9, 4))], ["changed-meaning"], id="scale"),
        pytest.param(
            [record(a=logical("long", "timestamp-millis"))],
            [record(a=logical("long", "timestamp-micros"))],
            ["changed-meaning"],
            id="unit",
        ),
        pytest.param([A, NEWER], [A], ["version-removed"], id="live-version-deleted"),
        pytest.param([A, (OPTIONAL_INT, {"state": "retired"})], [A], [], id="retired-version-deleted"),
        pytest.param([A], [A, {"name": "d"}], ["contract-removed"], id="renamed"),
        pytest.param([RETIRED], [A, {"name": "d"}], [], id="retired-contract-deleted"),
        pytest.param([RETIRED], [AB, {"name": "d"}], ["incompatible-schema"], id="topic-taken-over"),
        pytest.param([A], [(A, {"topic": "other"})], ["topic-changed"], id="topic"),
        pytest.param([(A, {"state": "shadow"})], [(AB, {"topic": "other"})], [], id="shadow-is-a-draft"),
        pytest.param([A], [(AB, {"state": "shadow"})], ["incompatible-schema"], id="shadow-after-live"),
        pytest.param([A], [A, {"source": "other"}], ["source-changed"], id="source"),
        pytest.param([A, NEWER, ADOPTED], [A, NEWER, ADOPTED | {"source": "v2"}], [], id="promotion"),
        pytest.param([A, NEWER], [A, NEWER, {"source": "v2"}], ["source-changed"], id="not-adopted"),
        pytest.param([A], [A, mode("NONE")], [], id="mode-alone"),
        pytest.param([A], [AB, mode("NONE")], ["incompatible-schema", "weaker-compatibility"], id="mode-too"),
        pytest.param([A], [OPTIONAL_INT, mode("FULL")], ["weaker-compatibility"], id="not-transitive"),
        pytest.param([A, mode("FORWARD")], [OPTIONAL_INT, mode("FULL")], [], id="stronger-mode"),
        pytest.param([SECRET], [SECRET, {"protect": {"H": "mask"}}], ["weaker-protection"], id="policy"),
        pytest.param([SECRET], [SECRET, {"protect": {"H": "redact"}}], [], id="stronger-policy"),
        pytest.param(
            [SECRET, {"protect": {"H": "encrypt"}}],
            [SECRET, {"protect": {"H": "encrypt"}, "owner": "x"}],
            [],
            id="same-key",
        ),
        pytest.param(
            [SECRET, {"protect": {"H": "encrypt"}}],
            [record(a=tagged("string", "K")), {"protect": {"K": "encrypt"}}],
            ["weaker-protection"],
            id="other-key-holders",
        ),
        pytest.param([SECRET], [record(a=tagged("string", "K"))], ["weaker-protection"], id="other-tag"),
        pytest.param([SECRET], [record(a="string")], ["tag-removed"], id="tag"),
        pytest.param(
            [SECRET, mode("NONE")],
            [record(b=("string", {"aliases": ["a"]})), mode("NONE")],
            ["tag-removed"],
            id="tag-lost-in-a-rename",
        ),
        pytest.param([(A, {"tags": {"$headers.x": "H"}})], [A], ["tag-removed"], id="header-tag"),
        pytest.param(
            [record(a=tagged(map_of("string")))],
            [(record(a=map_of("string")), {"tags": {"a[]": "H"}})],
            ["tag-removed"],
            id="map-keys",
        ),
        pytest.param(
            [(SECRET, {"also": {"x": {}}})],
            [(SECRET, {"also": {"x": {"protect": {"H": "keep"}}}})],
            ["weaker-protection"],
            id="also",
        ),
        pytest.param([SECRET], [record(a="string"), {"protection_reason": "public"}], [], id="reason"),
        pytest.param(
            [SECRET, {"protection_reason": "public"}],
            [record(a="string"), {"protection_reason": "public"}],
            ["tag-removed"],
            id="stale-reason",
        ),
        pytest.param(
            [A],
            [(AB, {"rules": {"r": "message.c > 0"}, "colour": 1})],
            ["incompatible-schema", "unknown-field", "unknown-key"],
            id="everything-at-once",
        ),
        pytest.param([(A, {"rules": {"r": "message.c > 0"}})], [A], [], id="mending-the-baseline"),
        pytest.param([record(a="nothing")], [A], ["no-baseline"], id="unreadable-baseline"),
        pytest.param([A], [record(a="nothing")], ["invalid-schema"], id="broken-is-not-deleted"),
    ],
)
def test_a_change_is_judged(change, before, after, expected):
    assert codes(*change(before, after)) == expected


def test_what_cannot_be_decided_is_refused(change, monkeypatch):
    monkeypatch.setattr("gateway.schema.avro.compatibility.MAX_COMPARISONS", 1)

    assert codes(*change([A], [OPTIONAL_INT])) == ["cannot-tell"]


def shop(folder, units):
    (folder / "types").mkdir(parents=True, exist_ok=True)
    money = record("Money", currency="string", units=units)
    (folder / "types/money.avsc").write_text(json.dumps(money, indent=2))
    (folder / "types/price.avsc").write_text(json.dumps(record("Price", net="Money")))
    shared = ["../types/price.avsc", "../types/money.avsc"]
    for name in ("orders", "refunds"):
        version = record(units="int", total="Price"), {"topic": name, "references": shared}
        write_contract(folder / name, version, name=name)


def test_a_shared_type_is_checked_in_each_contract_that_uses_it(tmp_path):
    shop(tmp_path, "long")
    commit(tmp_path)
    shop(tmp_path, "string")

    found = findings(tmp_path, "--against", "main")

    assert [each["message"].split(": ")[:2] for each in found] == [
        ["orders v1", "total.net.units"],
        ["refunds v1", "total.net.units"],
    ]
    assert {(each["path"], each["line"], each["column"]) for each in found} == {
        (str(tmp_path / "types/money.avsc"), 10, 16)
    }
    assert codes(tmp_path / "orders", "--against", "main") == ["incompatible-schema"]


def test_an_output_with_shared_types_publishes_a_whole_schema(tmp_path):
    shop(tmp_path, tagged("long"))

    published = parse(json.loads(output_schema(load_contracts(tmp_path)[0].outputs[0])))

    assert published.type.fields["total"].type.fields["net"].type.fields["units"].protected_by == "hash"


@pytest.mark.parametrize("level", LEVELS)
def test_transitive_modes_see_the_whole_history_through_a_move(tmp_path, level):
    write_contract(tmp_path / "first/c", OPTIONAL_INT, **mode(level))
    commit(tmp_path)
    write_contract(tmp_path / "first/c", A, **mode(level))
    commit(tmp_path)
    shutil.move(tmp_path / "first", tmp_path / "second")
    commit(tmp_path)
    shutil.move(tmp_path / "second", tmp_path / "third")
    write_contract(tmp_path / "third/c", OPTIONAL_TEXT, **mode(level))

    assert codes(tmp_path / "third", "--against", "HEAD") == ["incompatible-schema"] * ("TRANSITIVE" in level)


def test_drafts_that_never_ran_are_not_history(tmp_path):
    write_contract(tmp_path, (OPTIONAL_INT, {"state": "shadow"}))
    commit(tmp_path)
    write_contract(tmp_path, A)
    commit(tmp_path)
    git(tmp_path, "switch", "--create", "draft")
    for schema in (OPTIONAL_INT, record(a="int", c=("int", {"default": 0}))):
        write_contract(tmp_path, schema)
        commit(tmp_path)
    git(tmp_path, "switch", "main")
    git(tmp_path, "merge", "--no-ff", "--message=merge", "draft")
    write_contract(tmp_path, OPTIONAL_TEXT)

    assert codes(tmp_path, "--against", "main") == []


def test_a_version_that_was_switched_off_keeps_its_history(tmp_path):
    for state in ("live", "shadow"):
        write_contract(tmp_path, (A, {"state": state}), compatibility="FULL")
        commit(tmp_path)
    write_contract(tmp_path, AB, compatibility="FULL")

    assert codes(tmp_path, "--against", "main") == ["incompatible-schema"]


def test_a_deleted_contract_is_missed_in_git_and_a_new_one_is_welcome(tmp_path):
    write_contract(tmp_path / "a", A, name="a")
    commit(tmp_path)
    shutil.rmtree(tmp_path / "a")
    write_contract(tmp_path / "b", (AB, {"topic": "b"}), name="b")

    assert codes(tmp_path, "--against", "main") == ["contract-removed"]
    assert codes(tmp_path / "b", "--against", "main") == []


def test_a_baseline_that_cannot_be_seen_never_passes(tmp_path):
    for schema in (OPTIONAL_INT, A):
        commit(write_contract(tmp_path / "whole", schema))
    git(tmp_path, "clone", "--depth=1", (tmp_path / "whole").as_uri(), "shallow")
    folder = write_contract(tmp_path / "shallow", OPTIONAL_TEXT)
    (tmp_path / "empty").mkdir()

    for against in ("HEAD", "no-such-ref", "--all", tmp_path / "empty", f"http://127.0.0.1:{free_port()}"):
        done = gateway("check", folder, f"--against={against}")
        assert (done.exit_code, "no-baseline" in done.stdout) == (3, True), against
    assert gateway("check", folder, "--against=").exit_code == 2


def test_a_registry_shows_the_key_schemas_too(cluster, tmp_path):
    def found(key, version=A, severity="error", **top):
        (tmp_path / "key.avsc").write_text(json.dumps(key))
        folder = write_contract(tmp_path, version, key="key.avsc", **top)
        return codes(folder, "--against", url, severity=severity)

    with replica(cluster, f"schemas-{uuid.uuid4().hex}") as registry, serving_registry(registry) as url:
        assert found(A) == []
        for key in (OPTIONAL_INT, A):
            registry.publish("v1-key", format="AVRO", text=json.dumps(key), compatibility="FULL", owner="c")

        assert found(A) == found(A, severity="warning") == []
        assert set(found(record(a="string"))) == {"key-changed"}
        assert set(found(AB, (A, {"framing": "none"}))) == {"key-changed"}
        assert set(found(OPTIONAL_TEXT)) == {"key-changed"}
        assert found(OPTIONAL_TEXT, compatibility="FULL") == []
        assert found(OPTIONAL_INT, severity="warning") == ["key-id-changes"]
        # A protected key is text, and is not published.
        assert found(AB, (A, {"tags": {"$key": ["H"]}})) == []
        assert found(AB, (A, {"tags": {"$key": ["UNKNOWN"]}})) == ["tag-without-policy"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("key.proto", 'syntax = "proto3"; message K { string id = 1; }'),
        ("key.json", '{"type": "object", "properties": {"id": {"type": "string"}}}'),
    ],
)
def test_the_key_schema_that_a_gateway_published_is_no_change(cluster, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    (contract,) = load_contracts(write_contract(tmp_path, A, key=name))

    with replica(cluster, f"schemas-{uuid.uuid4().hex}") as registry, serving_registry(registry) as url:
        ContractSchemas(contract, registry, None).publish(contract.outputs[0])
        assert (
            codes(tmp_path, "--against", url) == codes(tmp_path, "--against", url, severity="warning") == []
        )

        (tmp_path / name).write_text(text.replace("string id", "int32 id").replace('"string"', '"integer"'))
        assert set(codes(tmp_path, "--against", url)) == {"key-changed"}


def test_a_registry_shows_every_version_and_what_was_protected(cluster, tmp_path):
    def schema(tag="H", **more):
        return record(mail=tagged("string", tag), **more)

    with replica(cluster, f"schemas-{uuid.uuid4().hex}") as registry, serving_registry(registry) as url:
        assert codes(write_contract(tmp_path, schema()), "--against", url) == []
        for revision in (schema(b=("int", {"default": 0})), schema()):
            text = output_schema(load_contracts(write_contract(tmp_path, revision))[0].outputs[0])
            registry.publish("v1-value", format="AVRO", text=text, compatibility="FULL", owner="c")
        assert codes(tmp_path, "--against", url) == []

        retyped = schema(b=("string", {"default": ""}))
        assert codes(write_contract(tmp_path, retyped), "--against", url) == ["incompatible-schema"]
        assert codes(write_contract(tmp_path, retyped, compatibility="FULL"), "--against", url) == []
        assert codes(write_contract(tmp_path, schema("K")), "--against", url) == ["weaker-protection"]
