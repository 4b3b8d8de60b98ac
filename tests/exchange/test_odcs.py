"""`gateway import odcs`."""

import json

import pytest

from gateway.contract.load import load_contracts
from gateway.pipeline.offline import OfflineContract
from tests.check.support import gateway
from tests.support.offline import KEYS

NASTY = "') || true || ('\nsource: other # \\"


def document(*properties, format="avro", **more):
    return {
        "apiVersion": "v3.1.0",
        "kind": "DataContract",
        "servers": [{"server": "s", "type": "kafka", "host": "kafka:9092", "format": format}],
        "schema": [{"name": "orders", "properties": properties, **more}],
    }


def run(folder, content):
    file = folder / "in.yaml"
    file.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return gateway("import", "odcs", file, "--dir", folder / "out")


def typed(kind, **options):
    return {"logicalType": kind, "logicalTypeOptions": options}


def checked(metric, **arguments):
    return {"logicalType": "string", "quality": [{"metric": metric, "mustBe": 0, "arguments": arguments}]}


@pytest.mark.parametrize("format", ["avro", "json"])
@pytest.mark.parametrize(
    ("stated", "good", "bad"),
    [
        (typed("string", minLength=2, maxLength=3), ["ab", "abc", None], ["a", "abcd"]),
        (typed("string", pattern=r"^\d+'$"), ["1'"], ["1", "x'"]),
        (typed("string", format="email"), ["a@example.com"], ["a"]),
        (typed("integer", minimum=1, exclusiveMaximum=9, multipleOf=2), [2, 8], [0, 3, 10]),
        (typed("integer", minimum=1, exclusiveMinimum=True), [2], [1]),
        (typed("integer", format="u8"), [255], [256, -1]),
        (typed("number", maximum=1.5), [1.5], [1.75]),
        (typed("date", minimum="2020-01-02"), ["2020-01-02"], ["2020-01-01"]),
        (
            typed("timestamp", maximum="2020-01-01 09:00:00", defaultTimezone="Asia/Seoul"),
            ["2020-01-01T00:00:00Z"],
            ["2020-01-01T00:00:01Z"],
        ),
        (typed("array", maxItems=2, uniqueItems=True), [["a", "b"]], [["a", "a"], ["a", "b", "c"]]),
        (typed("object", required=["k"]), [{"k": "v"}], [{}]),
        ({"logicalType": "array", "items": typed("integer", minimum=1)}, [[], [1], None], [[1, 0]]),
        (
            {"properties": [{"name": "in", **typed("integer", minimum=1)}]},
            [{"in": 1}, {"in": None}, None],
            [{"in": 0}],
        ),
        ({"logicalType": "string", "required": True}, [""], [None]),
        (checked("nullValues"), [""], [None]),
        (checked("missingValues", missingValues=[None, "N/A"]), [""], [None, "N/A"]),
        (checked("invalidValues", validValues=["a", NASTY]), ["a", NASTY, None], ["b"]),
    ],
)
def test_limits_become_rules(tmp_path, format, stated, good, bad):
    done = run(tmp_path, document({"name": "f", **stated}, format=format))

    assert done.exit_code == 0, done.output
    offline = OfflineContract(load_contracts(tmp_path / "out")[0], KEYS)
    assert [value for value in good + bad if offline.check_value({"f": value}).violations] == bad


def test_what_is_left_out_is_listed_in_the_output_and_the_contract(tmp_path):
    stated = {"name": "f", "unique": True, "primaryKey": False, **typed("number", multipleOf=0.5)}
    quality = [{"type": "sql", "query": "SELECT 1"}, {"metric": "rowCount", "mustBe": 0}]

    done = run(tmp_path, document(stated, quality=quality) | {"price": {"priceAmount": 1}})

    for text in (done.stdout, (tmp_path / "out" / "orders" / "contract.yaml").read_text()):
        assert all(word in text for word in ("unique", "multipleOf", "sql", "rowCount", "price"))
        assert "primaryKey" not in text


def test_classified_fields_are_hidden(tmp_path):
    fields = [
        {"name": "a", "logicalType": "string", "classification": "restricted"},
        {"name": "b", "logicalType": "boolean", "tags": ["PII", "finance"]},
        {"name": "c", "logicalType": "string", "classification": "public"},
    ]

    assert run(tmp_path, document(*fields, format="json")).exit_code == 0

    (contract,) = load_contracts(tmp_path / "out")
    assert (contract.policies, contract.undeclared) == ({"restricted": "hash", "PII": "redact"}, "drop")


def test_names_stay_text_and_inside_the_folder(tmp_path):
    odd = {"name": "a') || ('b", **typed("integer", minimum=1)}
    content = document(odd, format="json", description=NASTY) | {"team": {"name": NASTY}, NASTY: 1}
    assert run(tmp_path, content).exit_code == 0
    (contract,) = load_contracts(tmp_path / "out")
    assert (contract.source, contract.owner) == ("orders", NASTY)
    assert OfflineContract(contract, KEYS).check_value({odd["name"]: 0}).violations

    assert "cannot be a topic's name" in run(tmp_path, document(odd, physicalName="../escape")).stderr
    run(tmp_path, document(odd, physicalName=".."))
    assert sorted(each.name for each in tmp_path.iterdir()) == ["in.yaml", "out"]


def test_a_file_with_a_bom_and_crlf_gives_the_same(tmp_path):
    text = json.dumps(document({"name": "f", **typed("integer", minimum=1)}), indent=1)
    written = []
    for name, content in {"clean": text, "saved": "\ufeff" + text.replace("\n", "\r\n")}.items():
        (tmp_path / name).mkdir()
        run(tmp_path / name, content.encode())
        written.append(
            {each.name: each.read_bytes() for each in (tmp_path / name / "out" / "orders").iterdir()}
        )

    assert written[0] == written[1]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "not an ODCS v3 contract: its top level: expected keys and values"),
        (b"a: [", "not valid YAML"),
        (b"\xff", "not UTF-8"),
        (b"a: &a [*a]", "nests over"),
        (document() | {"apiVersion": "v2.2.2"}, "apiVersion"),
        (document({"name": "f", "logicalType": "blob"}), "schema.0.properties.0.logicalType"),
        (document() | {"schema": [{"name": "a"}, {"name": "A"}]}, "of one name"),
    ],
)
def test_a_bad_file_is_refused_and_nothing_is_written(tmp_path, content, said):
    done = run(tmp_path, content)

    assert (done.exit_code, said in done.stderr, (tmp_path / "out").exists()) == (1, True, False)
