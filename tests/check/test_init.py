import json
import re
import shutil

import pytest
from ruamel.yaml import YAML

from gateway.contract.load import load_contracts
from gateway.scaffold.mappings import MappingDraft
from tests.check.support import ORDERS, codes, gateway
from tests.support.offline import array, faults, map_of, obj, parse, pipeline, record, tagged, write_contract
from tests.support.rig import order, wait_for


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(path, content):
    path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return path


@pytest.mark.parametrize("name", ["orders", "123", "null", "1e3", "a.b-c"])
def test_a_schema_gives_a_contract_that_passes_and_protects_its_tags(tmp_path, name):
    assert gateway("init", name, "--schema", ORDERS / "v1.avsc").exit_code == 0

    [contract] = load_contracts(tmp_path / "contracts")
    assert (contract.name, contract.source, contract.policies) == (name, f"{name}.raw", {"PII": "hash"})
    assert codes("contracts") == []
    assert "already has a contract" in gateway("init", name, "--schema", ORDERS / "v2.avsc").stderr


RECORDS = [
    {"id": 1, "n": 1, "big": 2**64 + 1, "at": {"x": "CANARY"}, "none": None, "by": {"CANARY@x": 1}, "l": []},
    {"id": 2, "n": 1.5, "big": 0.5, "at": None, "by": {}, "l": [{"at": {"y": True}}, "text"], "é t": [[1]]},
]
LINES = "".join(json.dumps(each) + "\n" for each in RECORDS)


@pytest.mark.parametrize(
    "text", [LINES, "\ufeff" + LINES.replace("\n", "\r\n\r\n"), json.dumps(RECORDS, indent=2)]
)
def test_samples_give_a_contract_that_takes_them_unchanged(tmp_path, text):
    assert gateway("init", "c", "--samples", saved(tmp_path / "in.json", text)).exit_code == 0

    subject = pipeline(load_contracts(tmp_path / "contracts")[0])
    for sent in (*RECORDS, RECORDS[0] | {"new": 1}):
        written = subject.process(json.dumps(sent).encode(), None, None, 0)[1]
        assert json.loads(written[subject.written(subject.outputs[0], written)[1] :]) == sent
    found, _ = subject.process(json.dumps(RECORDS[0] | {"id": "1"}).encode(), None, None, 0)
    assert faults(found) == [("wrong-type", "id")]
    assert all("CANARY" not in path.read_text() for path in (tmp_path / "contracts/c").iterdir())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no record"),
        ('{"a": 1}\n{"a": CANARY}', "in.json:2: the text is not valid JSON"),
        ('[\n{"a": 1},\n{"CANARY": 1, "CANARY": 2}]', "in.json:3: an object has the same key twice"),
        ("[1]", "record 1 is not a JSON object"),
        ('{"a":' * 150 + "1" + "}" * 150, "deep"),
    ],
)
def test_unusable_samples_are_refused_with_the_cause(tmp_path, text, cause):
    done = gateway("init", "c", "--samples", saved(tmp_path / "in.json", text))

    assert (done.exit_code, cause in done.stderr, "CANARY" in done.stderr) == (1, True, False)
    assert not (tmp_path / "contracts").exists()


@pytest.mark.parametrize(
    "arguments", [["c"], ["../c", "--schema", ORDERS / "v1.avsc"], ["c", "--from-topic", "t"]]
)
def test_misuse_writes_nothing(tmp_path, arguments):
    assert gateway("init", *arguments).exit_code == 2
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("saving", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize("short", [True, False])
def test_the_next_version_is_drafted_and_marks_what_it_cannot_infer(tmp_path, short, saving):
    gateway("init", "orders", "--schema", ORDERS / "v1.avsc")
    file = tmp_path / "contracts/orders/contract.yaml"
    before = file.read_text() if short else (ORDERS / "contract.yaml").read_text().partition("\n  2:")[0]
    saved(file, saving(before))

    assert gateway("init", "orders", "--next-version", ORDERS / "v2.avsc").exit_code == 0

    after = file.read_text(encoding="utf-8-sig")
    assert file.read_bytes() == saving(after).encode()
    assert {line.strip() for line in before.splitlines()} <= {line.strip() for line in after.splitlines()}
    assert "      id: message.order_id  # a guess, from the names\n" in after
    assert codes("contracts") == ["unfinished-mapping"] * 2

    after = after.replace("state: TODO", "state: message.status.lowerAscii()")
    file.write_text(after.replace("status: TODO", "status: message.state.upperAscii()"))
    assert codes("contracts") == []
    assert "round-trip-loss" not in codes("contracts", severity="warning")


@pytest.mark.parametrize(
    ("old", "new", "lines", "errors"),
    [
        (
            record(a="int"),
            record(a="long", b=("int", {"default": 0})),
            ["# $drops: [b]"],
            ["undeclared-drop"],
        ),
        (
            record(line_items=array(record("L", sku_code=tagged("string"), n="int"))),
            record(items=array(record("L", code="string", n="int"))),
            ["items: message.line_items", "items[].code: item.sku_code", "items[].code: [H]"],
            [],
        ),
        (
            record(to=["null", record("T", user_mail=tagged("string"))], m=tagged(map_of("string"))),
            record(to=["null", record("T", mail="string")], m=map_of("string")),
            ["to.mail: message.to.user_mail", "m: [H]"],
            [],
        ),
        (
            record(price="double"),
            record(price="string"),
            ["price: TODO  # convert message.price from double to string"],
            ["unfinished-mapping"] * 2,
        ),
        (
            record(order_id="int", user_id="int"),
            record(id="int"),
            ["id: TODO", "# $drops: [order_id, user_id]"],
            ["unfinished-mapping"] * 3,
        ),
        (
            record(next=["null", "R"], n="int"),
            record(next=["null", "R"], n=tagged("long", "NEW")),
            ["NEW: hash"],
            ["tag-lost"],
        ),
    ],
)
def test_mappings_and_tags_follow_the_fields(tmp_path, old, new, lines, errors):
    write_contract(tmp_path / "contracts/c", old)

    assert gateway("init", "c", "--next-version", saved(tmp_path / "new.avsc", new)).exit_code == 0

    text = (tmp_path / "contracts/c/contract.yaml").read_text()
    assert [line for line in lines if f" {line}" not in text] == []
    assert set(codes("contracts")) == set(errors)


def test_a_draft_for_plain_json_can_be_protected_as_it_says_and_stays_plain(tmp_path):
    samples = saved(tmp_path / "in.jsonl", {"id": 1, "email": "CANARY"})
    gateway("init", "c", "--samples", samples)
    file = tmp_path / "contracts/c/contract.yaml"
    file.write_text(re.sub(r"(?m)^# (?=tags|protect|undeclared|  )", "", file.read_text()))

    new = saved(tmp_path / "new.json", obj(id="number", email="string"))
    gateway("init", "c", "--next-version", new)

    [contract] = load_contracts(tmp_path / "contracts")
    assert {contract.source_framing, *(each.framing for each in contract.versions.values())} == {"none"}
    assert gateway("try", "contracts", samples).stdout.count("[redacted]") == 2


def test_a_layout_that_cannot_be_extended_is_left_alone(tmp_path):
    saved(tmp_path / "a.avsc", record(a="int"))
    text = "name: c\nsource: raw\nversions: {1: {topic: out, schema: a.avsc}}\n"
    file = saved(tmp_path / "contract.yaml", text)

    done = gateway("init", "c", "--dir", ".", "--next-version", saved(tmp_path / "b.avsc", record(a="long")))

    assert (done.exit_code, "cannot be extended" in done.stderr, file.read_text()) == (1, True, text)


def test_a_live_topic_gives_a_contract_for_its_records(rig, tmp_path):
    rig.create_source()
    rig.start()
    empty = rig.command("init", "live", "--from-topic", rig.raw)
    rig.send(*map(order, range(5)), b"not framed", None)

    done = rig.command("init", "live", "--from-topic", rig.raw)

    assert (empty.returncode, "has no records" in empty.stderr) == (1, True)
    assert "5 of the newest 6 records" in done.stdout, done.stderr
    assert load_contracts(tmp_path / "contracts")[0].source == rig.raw
    assert gateway("try", "contracts", saved(tmp_path / "in.jsonl", order(1, created_at=0))).exit_code == 0


def test_a_topic_of_plain_json_gives_a_contract_that_runs_as_it_is(rig, tmp_path):
    rig.create_source()
    good = [b'{"id":%d,"price":1.50}' % number for number in range(5)]
    rig.send(*good, b"not JSON", partition=0)

    flags = ("--from-topic", rig.raw, "--topic", rig.v1, "--dir", tmp_path / "drafts")
    done = rig.command("init", rig.name, *flags, GATEWAY_REGISTRY="")
    assert "5 of the newest 6 records" in done.stdout, done.stderr

    draft = tmp_path / "drafts" / rig.name
    shutil.copy(draft / "v1.json", rig.folder)
    rig.contract = YAML(typ="safe").load(draft / "contract.yaml")
    rig.start()
    rig.send(b'{"id":"6","price":1}', partition=0)

    wait_for(lambda: len(rig.read(rig.dlq)) == 2)
    assert [each.value() for each in rig.read(rig.v1)] == good


def test_a_draft_that_drops_a_field_names_those_that_take_defaults():
    old, new = (parse(each).type for each in (record(cents="long"), record(fare=("long", {"default": 0}))))

    assert "# These have no source, and take their defaults: [fare]" in MappingDraft(old, new).lines()
