"""Contracts as people write and save them."""

import json
import shutil

import jsonschema_rs
import pytest
from ruamel.yaml import YAML

from gateway.contract.editor_schema import editor_schema
from tests.check.support import ORDERS, ROOT, codes, findings, gateway
from tests.support.offline import record

HEAD = "name: c\nsource: raw\ntopic: out\nschema: a.avsc\n"


def with_rules(folder, text):
    (folder / "a.avsc").write_text(json.dumps(record(n="int", s="string", ok="boolean")))
    (folder / "contract.yaml").write_text(f"{HEAD}rules:\n{text}\n")
    return folder


TRAPS = [
    "message.ok ? message.n > 0 : true",
    "!message.ok",
    "! message.ok",
    "!!message.ok",
    "!(message.n > 0) && message.ok",
    "!has(message.s) || message.ok",
    "'a' in [message.s]",
    '"a" == message.s',
    "[1, 2].exists(n, n == message.n)",
    "{'a': 1}[message.s] == 1",
    "message.s != 'no #1'",
    "message.s != 'a: b'",
]


@pytest.mark.parametrize("comment", ["", "  # why"])
@pytest.mark.parametrize("expression", TRAPS)
def test_cel_that_yaml_trips_over_is_shown_a_fix_that_works(tmp_path, expression, comment):
    [found] = findings(with_rules(tmp_path, f"  a: {expression}{comment}\n  b: message.ok  # fine"))

    assert (found["code"], found["line"], found["column"]) == ("unquoted-expression", 6, 6)
    assert found["fix"].endswith(f"a: >-\n      {expression}")
    assert codes(with_rules(tmp_path, found["fix"].partition("\n")[2])) == []


def test_one_trap_hides_no_other_finding(tmp_path):
    rules = (
        "  a: message.ok\n    ? true : false\n  b: !message.ok\n  c: {check: ! message.ok}\n  d: message.x"
    )

    found = [(each["code"], each["line"]) for each in findings(with_rules(tmp_path, rules))]

    assert found == [*(("unquoted-expression", line) for line in (6, 8, 9)), ("unknown-field", 10)]


def test_text_in_a_mapping_needs_quotes_inside_quotes(tmp_path):
    folder = shutil.copytree(ORDERS, tmp_path / "orders")
    file = folder / "contract.yaml"
    file.write_text(file.read_text().replace("message.status.lowerAscii()", "'new'"))

    assert [each["fix"] for each in findings(folder)] == ["for text, quote it twice: state: \"'new'\""]


def anchored(text):
    text = text.replace("customer_name: [NAME]", "customer_name: &name [NAME]")
    text = text.replace("customer.name: [NAME]", "customer.name: *name").replace("  1:\n", "  1: &first\n")
    return text.replace("    topic: orders.v2\n    state: live\n", "    <<: *first\n    topic: orders.v2\n")


@pytest.mark.parametrize(
    ("files", "saving"),
    [
        pytest.param("*", lambda text: text.replace("\n", "\r\n"), id="crlf"),
        pytest.param("*", lambda text: "\ufeff" + text, id="byte-order-mark"),
        pytest.param("*", lambda text: "\n" + text.replace("\n", " \n\n"), id="blank-lines"),
        pytest.param("*", str.rstrip, id="no-final-newline"),
        pytest.param("*.yaml", lambda text: json.dumps(YAML().load(text) | {"owner": "🙂"}), id="json"),
        pytest.param("*.yaml", anchored, id="anchors"),
        pytest.param("*.yaml", lambda text: f"---\n{text}...\n", id="document-markers"),
        pytest.param("*.yaml", lambda text: text.replace("checkout", "결제 🙂  # Ζωή"), id="non-latin"),
        pytest.param(
            "*.yaml", lambda text: text.replace("FULL_TRANSITIVE", "full_transitive"), id="lower-case"
        ),
        pytest.param("*.yaml", lambda text: text.replace("  1:", "  '1':"), id="quoted-number"),
    ],
)
@pytest.mark.parametrize("name", ["contract.yaml", "contract.yml"])
def test_it_gives_what_the_clean_files_give(tmp_path, monkeypatch, name, files, saving):
    monkeypatch.setenv("GATEWAY_SECRET", "s" * 32)
    folder = shutil.copytree(ORDERS, tmp_path / "orders")
    for path in folder.glob(files):
        assert saving(path.read_text()) != path.read_text()
        path.write_bytes(saving(path.read_text()).encode())
    (folder / "contract.yaml").rename(folder / name)

    assert (
        gateway("check", folder, "--against", ORDERS).stdout == "Checked 1 contract: 0 errors, 0 warnings.\n"
    )
    clean, saved = (gateway("try", each, each / "samples.jsonl").stdout for each in (ORDERS, folder))
    assert saved == clean != ""


def test_the_editors_schema_is_current():
    assert (ROOT / "deploy/contract.schema.json").read_text() == editor_schema() + "\n", "run `make schema`"


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        *((path.read_text(), True) for path in (ROOT / "contracts").glob("*/contract.yaml")),
        (
            HEAD
            + "rules:\ntags: {a: PII}\nreferences: [b.avsc]\nupgrade: {a: 0, b: [], $drops: c}\nalso: {x: }",
            True,
        ),
        (HEAD + "rules: {a: {check: x, on_failure: warn}}\nexamples: {a: {input: {}, violations: a}}", True),
        (HEAD + "rule: {}", False),
        (HEAD + "state: asleep", False),
        (HEAD + "versions: {1: {topic: a, schema: b}}", False),
    ],
)
def test_the_editors_schema_agrees_with_the_loader(text, valid):
    document = json.loads(json.dumps(YAML(typ="safe").load(text), default=str))

    assert jsonschema_rs.is_valid(json.loads(editor_schema()), document) is valid
