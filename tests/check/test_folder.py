"""`check` with no baseline."""

import json
import re
import shutil

import pytest

from gateway.check.run import check_folder
from tests.check.support import ORDERS, ROOT, codes, findings, gateway
from tests.support.offline import (
    EXTENSIONS,
    Json,
    array,
    decimal,
    logical,
    map_of,
    obj,
    proto,
    record,
    tagged,
    text_of,
    write_contract,
)


@pytest.fixture
def orders(tmp_path):
    return shutil.copytree(ORDERS, tmp_path / "orders")


def edit(folder, old, new):
    text = (folder / "contract.yaml").read_text()
    assert old in text
    (folder / "contract.yaml").write_text(text.replace(old, new))


def test_the_example_contract_is_clean_and_ready_to_run():
    report = check_folder(ROOT / "contracts")

    assert (report.findings, [each.name for each in report.contracts]) == (
        (),
        sorted(path.name for path in (ROOT / "contracts").iterdir()),
    )


def test_each_format_gives_the_place_the_code_and_the_fix(orders, monkeypatch):
    edit(orders, "message.total_cents > 0", "message.total_cent > 0")
    monkeypatch.chdir(orders.parent)
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)

    text, github = (gateway("check", "orders", "--format", each) for each in ("text", "github"))

    assert (text.exit_code, github.exit_code) == (1, 1)
    assert text.stdout.startswith("orders/contract.yaml:22:31: error: unknown-field: ")
    assert "\n  fix: did you mean 'total_cents'?\n" in text.stdout
    assert github.stdout.startswith("::error file=orders/contract.yaml,line=22,col=31,title=unknown-field::")
    assert "%0Afix: did you mean" in github.stdout
    assert check_folder(orders).contracts == ()


def test_every_finding_code_is_documented():
    sources = [
        path for each in ("check", "contract", "jsonata") for path in (ROOT / "gateway" / each).glob("*.py")
    ]
    reported = re.compile(
        r'(?:report\(|JsonataError\(|diagnostic\((?:\w+, )?|code=)\s*"([a-z]+(?:-[a-z]+)*)"'
    )
    used = {code for path in sources for code in reported.findall(path.read_text())}

    assert len(used) > 30
    assert {code for code in used if f"`{code}`" not in (ROOT / "docs/check.md").read_text()} == set()


LINE = record("L", sku="string")


@pytest.mark.parametrize(
    ("old", "new", "keys", "expected"),
    [
        (record(a="int"), record(a="long"), {"downgrade": {}}, []),
        (record(a="int", b="int"), record(a="int"), {"upgrade": {"$drops": "b"}}, []),
        (
            record(a="int", b="int"),
            record(a="int"),
            {"upgrade": {"$drops": "b"}, "downgrade": {"b": 0}},
            [("round-trip-loss", "b does not")],
        ),
        (
            record(a=array(LINE)),
            record(b=array(LINE)),
            {"upgrade": {"b": "message.a"}, "downgrade": {"a": "message.b.filter(l, size(message.b) != 2)"}},
            [("round-trip-loss", "a does not")],
        ),
        (
            record(a=array("int")),
            record(b="int"),
            {"upgrade": {"b": "message.a[0]"}},
            [("migration-can-fail", "the upgrade refuses")],
        ),
        (
            (record(a=array("int")), {"rules": {"has-one": "size(message.a) > 0"}}),
            record(b="int"),
            {"upgrade": {"b": "message.a[0]"}},
            [],
        ),
        (
            (record(a="string"), {"rules": {"a-time": "message.a.startsWith('20')"}}),
            record(a=logical("long", "timestamp-millis")),
            {"upgrade": {"a": "timestamp(message.a)"}, "downgrade": {"a": "string(message.a)"}},
            [("round-trip-untested", "no generated")],
        ),
    ],
)
def test_migrations_run_on_generated_records(tmp_path, old, new, keys, expected):
    found = findings(write_contract(tmp_path, old, (new, keys)), severity="warning")

    assert codes(tmp_path) == []
    assert [each["code"] for each in found] == [code for code, _ in expected]
    assert all(each["message"].startswith(start) for each, (_, start) in zip(found, expected, strict=True))


@pytest.mark.parametrize(
    ("skus", "sound"), [("a.sku", False), ("$map(a, function($l) {$l.sku})", False), ("[a.sku]", True)]
)
def test_jsonata_that_reshapes_a_short_list_is_found(tmp_path, skus, sound):
    upgrade = {"$jsonata": f'{{"skus": {skus}}}'}
    write_contract(tmp_path, record(a=array(LINE)), (record(skus=array("string")), {"upgrade": upgrade}))

    assert (codes(tmp_path) + codes(tmp_path, severity="warning") == []) is sound


def test_an_example_makes_the_round_trip_that_generated_records_cannot(tmp_path):
    keys = {"upgrade": {"a": "timestamp(message.a)"}, "downgrade": {"a": "string(message.a)"}}
    examples = {"seoul": {"input": {"a": "2027-01-01T09:00:00+09:00"}, "version": 1}}
    write_contract(
        tmp_path, record(a="string"), (record(a=logical("long", "timestamp-millis")), keys), examples=examples
    )

    assert "round-trip-loss" in codes(tmp_path, severity="warning")


def test_names_that_suggest_personal_data_are_pointed_out(tmp_path):
    schema = record(
        email="string",
        buyer=record("B", phoneNumber=["null", "string"], name="string"),
        lines=array(record("L", ip_address="string", name="string")),
        ssn=tagged("string"),
        support_email="string",
        office=record("O", street="string"),
        email_verified="boolean",
        phone_model="string",
        ship="string",
    )
    write_contract(tmp_path, (schema, {"not_personal": ["support_email", "**.office", "mail"]}))

    named = [each["message"].split()[2] for each in findings(tmp_path, severity="warning")]

    assert named == ["email", "buyer.phoneNumber", "buyer.name", "lines[].ip_address"]
    assert codes(tmp_path) == ["unmatched-tag-path"]


def documented_examples():
    return re.search(r"```yaml\n(examples:.*?)```", (ROOT / "docs/contracts.md").read_text(), re.DOTALL)[1]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("", "", []),
        ("state: paid", "state: PAID", ["""'a paid order' in orders.v2: state is "paid", not "PAID\""""]),
        ("state: paid", "stat: paid", ["'a paid order' in orders.v2: there is no field stat"]),
        ("      orders.v2:", "      orders.v3:", ["the contract has no output 'orders.v3'"]),
        ("total_cents: 0", "total_cents: 1", ["'a free order' does not break positive-total"]),
        (
            "violations: [positive-total]",
            "",
            ["'a free order' breaks positive-total at total_cents: expected message.total_cents > 0"],
        ),
    ],
)
def test_examples_are_run(orders, old, new, expected):
    with (orders / "contract.yaml").open("a") as file:
        file.write(documented_examples())
    edit(orders, old, new)

    assert [each["message"] for each in findings(orders)] == expected


@pytest.mark.parametrize(
    ("price", "errors"), [("12345678901234567.10", []), ("12345678901234567.11", ["example-failed"])]
)
def test_an_example_keeps_every_digit_and_takes_an_envelope(tmp_path, price, errors):
    schema = record(price=decimal(22, 3), day=logical("int", "date"), counts=map_of("int"), text="string")
    (tmp_path / "a.avsc").write_text(json.dumps(schema))
    (tmp_path / "contract.yaml").write_text(
        f"""
name: c
source: raw
topic: out
schema: a.avsc
rules:
  envelope: key == 'k' && headers['n'] == '1' && timestamp.getFullYear() == 2027
  noted: {{check: message.text != '', on_failure: warn}}
examples:
  one:
    input: {{price: 12345678901234567.1, day: 2027-01-31, counts: {{1: 2, b: 3}}, text: ''}}
    key: k
    headers: {{n: 1}}
    timestamp: 2027-01-31T00:00:00Z
    warnings: noted
    outputs:
      out: {{price: {price}, day: 20849, counts: {{b: 3, '1': 2}}}}
"""
    )

    assert codes(tmp_path) == errors


SKU_KEY = obj(id={"type": "string", "pattern": "^o-"})


@pytest.mark.parametrize(
    ("schema", "framing", "key", "rule", "violations"),
    [
        ("string", "confluent", "o-1", "true", []),
        ("string", "confluent", "7", "true", []),
        ("long", "glue", "7", "true", []),
        ("long", "confluent", "o-1", "true", ["wrong-type"]),
        (record("K", id="string"), "confluent", "o-1", "true", []),
        (record("K", id="string", n="int"), "apicurio-global-header", '{"id": "o-1", "n": 1}', "true", []),
        (record("K", id="string", n="int"), "confluent", '{"id": "o-1"}', "true", ["missing-field"]),
        (record("K", id="string"), "confluent", '{"di": "o-1"}', "true", ["undeclared-field"]),
        (proto("message K { int32 id = 1; }"), "confluent-header", "7", "true", []),
        (SKU_KEY, "none", '{"id": "o-1"}', """key == '{"id": "o-1"}'""", []),
        (SKU_KEY, "none", '{"id": "x"}', "true", ["pattern"]),
        # A running gateway's rules see the key's frame too.
        ("string", "confluent", "o-1", "key == 'o-1'", ["rule"]),
        ("string", "confluent", "o-1", "key.endsWith('o-1')", []),
        ("long", "confluent", None, "true", []),
    ],
)
def test_an_example_s_key_is_held_to_the_key_schema(tmp_path, schema, framing, key, rule, violations):
    name = f"key{EXTENSIONS.get(type(schema), '.avsc')}"
    (tmp_path / name).write_text(text_of(schema))
    examples = {
        "sent": {"input": {"a": 1}, "key": key, "violations": violations},
        "deleted": {"input": None, "key": key},
    }
    version = record(a="int"), {"rules": {"rule": rule}, "framing": framing}
    top = {"key": {"schema": name, "framing": framing}, "source_framing": framing}

    assert findings(write_contract(tmp_path, version, examples=examples, **top)) == []
    assert "example-failed" not in codes(tmp_path, severity="warning")

    # With the key as plain text it passes, so it must not keep a deployed contract from starting.
    examples["sent"]["violations"] = []
    assert findings(write_contract(tmp_path, version, examples=examples, **top)) == []
    assert ("example-failed" in codes(tmp_path, severity="warning")) == bool(violations)


def patterned(pattern, **more):
    return {"type": "string", "pattern": pattern, **more}


@pytest.mark.parametrize(
    ("limited", "expected"),
    [
        (patterned("^ORD-[0-9]{6}$"), "round-trip-loss"),
        ({"type": "string", "format": "email"}, "round-trip-loss"),
        ({"type": "integer", "minimum": 5000, "maximum": 5001}, "round-trip-loss"),
        ({"type": "array", "minItems": 3, "items": obj(sku=patterned("^S[0-9]$"))}, "round-trip-loss"),
        (obj(**{f"f{n}": patterned(f"^{n}-[a-f]+$") for n in range(60)}), "round-trip-loss"),
        (patterned(r"^\p{Lu}{9}$", examples=["ABCDEFGHI"]), "round-trip-loss"),
        (patterned(r"^\p{Lu}{9}$", default="ABCDEFGHI"), "round-trip-loss"),
        (patterned(r"^\p{Lu}{9}$"), "round-trip-untested"),
    ],
)
def test_migrations_get_records_within_a_json_schema_s_limits(tmp_path, limited, expected):
    old = obj(id=limited, n="integer")
    halved = {"upgrade": {"n": "message.n / 2"}, "downgrade": {"n": "message.n * 2"}}

    write_contract(tmp_path, old, (Json(old, title="New"), halved))

    assert [each for each in codes(tmp_path, severity="warning") if "round-trip" in each] == [expected]


def test_an_upgrade_that_no_record_tried_is_named(tmp_path):
    write_contract(tmp_path, obj(id=patterned(r"^\p{Lu}{9}$")), Json(obj(id="string"), title="New"))

    (found,) = findings(tmp_path, severity="warning")

    assert (found["code"], "id: " in found["message"]) == ("round-trip-untested", True)
