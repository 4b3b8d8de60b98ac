"""`gateway impact`, and the consumers that a contract declares."""

import json
import shutil
import socket
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition

from gateway.impact.render import MARKER
from gateway.stream.membership import group_of
from tests.check.support import codes, commit, gateway
from tests.exchange.support import AWKWARD, write_all
from tests.support.offline import array, record, tagged, write_contract

NOTE = ("string", {"default": ""})
BASE = {"id": "string", "note": NOTE, "email": tagged("string", "M")}
CONSUMERS = [
    {"team": "billing", "group": "by-id", "topic": "v1", "fields": ["id"]},
    {"team": "support", "group": "by-note", "topic": "v1", "fields": ["note", "email"]},
    {"team": "lake", "group": "all", "topic": "v1"},
]


def impact(folder, *flags):
    done = gateway("impact", folder / "new", "--against", folder / "old", "--format", "json", *flags)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def changes(report):
    topics = [topic for contract in report["contracts"] for topic in contract["topics"]]
    return [(topic["topic"], each["kind"], each["field"]) for topic in topics for each in topic["changes"]]


def effects(report):
    return {each["group"]: each["effect"] for each in report["consumers"]}


def order(report):
    return [(step["action"], *step["who"]) for step in report["order"]]


ALL_AFFECTED = dict.fromkeys(["by-id", "by-note", "all"], "affected")
ALL_BREAK = dict.fromkeys(ALL_AFFECTED, "breaks")
GATEWAY = ("gateway", "c")


@pytest.mark.parametrize(
    ("version", "change", "hit", "steps"),
    [
        pytest.param(
            record(**BASE, more=NOTE),
            ("added", "more"),
            {},
            [GATEWAY, ("producers", "raw"), ("readers", "v1")],
            id="optional-field-added",
        ),
        pytest.param(
            record(**BASE, more="int"),
            ("added", "more"),
            {},
            [("producers", "raw"), GATEWAY, ("readers", "v1")],
            id="required-field-added",
        ),
        pytest.param(
            record(id="string", email=BASE["email"]),
            ("removed", "note"),
            {"by-note": "breaks", "all": "breaks"},
            [("consumer", "by-note"), ("consumer", "all"), GATEWAY],
            id="compatible-removal",
        ),
        pytest.param(
            record(**BASE | {"id": ["null", "string"]}),
            ("type", "id"),
            ALL_BREAK,
            [*(("consumer", each) for each in ALL_BREAK), ("readers", "v1"), GATEWAY],
            id="widened",
        ),
        pytest.param(
            record(**BASE | {"id": "int"}), ("type", "id"), ALL_BREAK, [("redesign", "v1")], id="no-order"
        ),
        pytest.param(
            record(**BASE | {"email": tagged("string", "H")}),
            ("protection", "email"),
            {"by-note": "breaks", "all": "breaks"},
            [("consumer", "by-note"), ("consumer", "all"), GATEWAY],
            id="protection",
        ),
        pytest.param(
            (record(**BASE), {"rules": {"r": "message.id != ''"}}),
            ("rule", ""),
            ALL_AFFECTED,
            [GATEWAY],
            id="rule",
        ),
        pytest.param(
            (record(**BASE), {"state": "deprecated"}),
            ("deprecated", ""),
            ALL_AFFECTED,
            [GATEWAY],
            id="deprecated",
        ),
        pytest.param(
            (record(**BASE), {"state": "retired"}),
            ("stopped", ""),
            ALL_BREAK,
            [*(("consumer", each) for each in ALL_BREAK), GATEWAY],
            id="retired",
        ),
    ],
)
def test_a_change_reaches_those_who_use_it(tmp_path, version, change, hit, steps):
    write_contract(tmp_path / "old", record(**BASE), consumers=CONSUMERS)
    # Dropping a declaration in the same change hides nothing.
    write_contract(tmp_path / "new", version)

    report = impact(tmp_path)

    assert (changes(report), effects(report), order(report)) == ([("v1", *change)], hit, steps)


def test_a_mapping_is_followed_into_lists_and_across_versions(tmp_path):
    def write(folder, sku):
        first = record(lines=array(record("L", sku="string", alt="string")))
        second = record(rows=array(record("L", code="string", alt="string")))
        third = record(rows=array(record("L", code="string", alt="string")), more=NOTE)
        upgrade = {"rows": "message.lines.filter(l, true)", "rows[].code": sku}
        write_contract(tmp_path / folder, first, (second, {"upgrade": upgrade}), third)

    write("old", "item.sku")
    write("new", "item.sku.upperAscii()")

    assert changes(impact(tmp_path)) == [("v2", "mapping", "rows[].code"), ("v3", "mapping", "rows[].code")]


def write_chain(folder, money, *, reads="long", **downstream):
    """`b` uses a shared type, and `a` reads `b`'s topic."""
    folder.mkdir(exist_ok=True)
    (folder / "money.avsc").write_text(json.dumps(record("Money", **money)))
    shared = {"references": ["../money.avsc"], "topic": "mid"}
    write_contract(folder / "b", (record(id="string", total="Money"), shared), name="b")
    write_contract(folder / "other", (record(id="string"), {"topic": "other"}), name="other")
    flat = {"topic": "flat", "upgrade": {"label": "message.total.unit", "$drops": ["total.cents"]}}
    consumers = [
        {"team": "t", "group": field, "topic": "flat", "fields": [field]} for field in ("id", "label")
    ]
    first = record(id="string", total=record("Money", cents=reads, unit=NOTE))
    versions = (first, (record(id="string", label="string"), flat))
    write_contract(folder / "a", *versions, name="a", source="mid", consumers=consumers, **downstream)


def test_a_shared_type_reaches_down_a_chain_in_git(tmp_path):
    write_chain(tmp_path, {"cents": "long", "unit": NOTE})
    commit(tmp_path)
    assert gateway("impact", tmp_path, "--against", "HEAD").stdout == "No contract changes.\n"
    write_chain(tmp_path, {"cents": "long"})

    report = json.loads(gateway("impact", tmp_path, "--against", "HEAD", "--format", "json").stdout)

    assert [(c["name"], c["status"], c["references"], c["upstream"]) for c in report["contracts"]] == [
        ("b", "changed", [str(tmp_path / "money.avsc")], None),
        ("a", "downstream", [], "b"),
    ]
    assert changes(report) == [
        ("mid", "removed", "total.unit"),
        ("v1", "upstream", "total.unit"),
        ("flat", "upstream", "label"),
    ]
    assert effects(report) == {"label": "affected"}


@pytest.mark.parametrize(
    ("reads", "steps"),
    [("int", [("redesign", "a")]), ("long", [("gateway", "a"), ("gateway", "b")])],
)
def test_a_contract_that_cannot_read_its_source_goes_first(tmp_path, reads, steps):
    write_chain(tmp_path / "old", {"cents": "int"}, reads="int")
    write_chain(tmp_path / "new", {"cents": "long"}, reads=reads)

    report = impact(tmp_path)

    assert report["breaking"]
    assert [step for step in order(report) if step[0] != "readers"] == steps


def test_a_new_field_stops_a_chained_contract_that_rejects_it(tmp_path):
    write_chain(tmp_path / "old", {"cents": "long"}, undeclared="reject")
    write_chain(tmp_path / "new", {"cents": "long", "more": NOTE}, undeclared="reject")

    assert order(impact(tmp_path)) == [("redesign", "a")]


def test_protobuf_json_and_event_types(tmp_path):
    write_all(tmp_path / "old")
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    for name, before, after in [
        ("proto/o.proto", "string sku = 1;", "string code = 1;"),
        ("json/o.json", '"integer"', '"integer", "maximum": 5'),
        ("events/b.avsc", '"int"', '"long"'),
    ]:
        file = tmp_path / "new" / name
        file.write_text(file.read_text().replace(before, after))

    report = impact(tmp_path)

    assert changes(report) == [
        ("events", "type", "n"),
        ("json", "schema", "total.cents"),
        ("proto", "renamed", "lines[].sku"),
    ]
    assert report["contracts"][0]["topics"][0]["changes"][0]["event"] == "paid"


def test_the_comment_fits_github_and_keeps_text_as_text(tmp_path):
    consumers = [{"team": AWKWARD, "group": "g", "topic": "v1"}]
    write_contract(
        tmp_path / "old", record(id="int", **{f"field_{n}": NOTE for n in range(3000)}), consumers=consumers
    )
    write_contract(tmp_path / "new", record(id="long"))

    comment = gateway(
        "impact", tmp_path / "new", "--against", tmp_path / "old", "--format", "markdown"
    ).stdout

    assert comment.startswith(MARKER) and len(comment) < 65_536
    assert "more: `--format text` lists all" in comment
    assert "| `v1` | `id` | type | `int → long` | old readers |" in comment
    assert '| `` no \\| <b>@team</b> "x" `y` [a](http://example.com) # z `` |' in comment


def test_a_baseline_that_cannot_be_read_is_not_no_impact(tmp_path):
    write_contract(tmp_path / "old", "not a schema")
    write_contract(tmp_path / "new", record(**BASE))

    def exit_code(folder, against):
        return gateway("impact", tmp_path / folder, "--against", against).exit_code

    assert exit_code("new", tmp_path / "old") == exit_code("new", "no-such-ref") == 3
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        assert exit_code("new", f"http://127.0.0.1:{unanswered.getsockname()[1]}") == 2
    assert exit_code("old", tmp_path / "new") == 1


@pytest.mark.parametrize(
    ("consumer", "found"),
    [
        ({"topic": "v1", "fields": ["id", "lines", "lines[].sku"]}, []),
        ({"topic": "v1", "fields": ["lines.sku"]}, ["unknown-field"]),
        ({"topic": "raw"}, ["unknown-output"]),
        ({}, ["missing-key"]),
    ],
)
def test_check_verifies_what_consumers_declare(tmp_path, consumer, found):
    schema = record(id="string", lines=array(record("L", sku="string")))
    write_contract(tmp_path, schema, consumers=[{"team": "t", "group": "g", **consumer}])

    assert codes(tmp_path) == found


def test_groups_that_nobody_declared_are_found_in_kafka(tmp_path, broker, cluster, unique):
    declared = [{"team": "t", "group": f"{unique}-declared", "topic": unique}]
    write_contract(tmp_path / "old", (record(**BASE), {"topic": unique}), name=unique, consumers=declared)
    write_contract(tmp_path / "new", (record(id="string"), {"topic": unique}), name=unique)
    cluster.ensure_topic(unique, partitions=1)
    for group in (f"{unique}-declared", f"{unique}-stranger", group_of(unique)):
        with closing(cluster.consumer({"group.id": group})) as consumer:
            consumer.commit(offsets=[TopicPartition(unique, 0, 0)], asynchronous=False)

    assert impact(tmp_path)["undeclared_groups"] is None
    found = impact(tmp_path, "--bootstrap", broker.bootstrap)["undeclared_groups"]
    assert found == [{"group": f"{unique}-stranger", "topic": unique, "running": False}]


def test_readers_of_a_topic_that_stops_are_told_to_leave_it(tmp_path):
    write_contract(tmp_path / "old", record(**BASE), consumers=CONSUMERS)
    write_contract(tmp_path / "new", (record(**BASE), {"state": "retired"}), consumers=CONSUMERS)

    assert "must leave v1, as by gateway migrate cutover" in impact(tmp_path)["order"][0]["why"]
