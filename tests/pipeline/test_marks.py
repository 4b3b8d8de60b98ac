"""A mark excuses from protection only the values that it is true of."""

import pytest

from gateway.contract.load import load_contracts
from gateway.pipeline.offline import OfflineContract
from gateway.pipeline.outputs import published_schema
from gateway.schema.jsonschema.text import dump
from tests.pipeline.test_protection import HASHED, MAIL
from tests.support.offline import KEYS, Json, array, obj, proto, record, tagged, write_contract

EITHER = Json(
    oneOf=[
        obj(kind={"const": "mail"}, v={"type": "string", "confluent:tags": ["H"]}),
        obj(kind={"const": "note"}, v="string"),
    ]
)
NESTED = Json(
    oneOf=[obj(kind={"const": kind}, d=each) for kind, each in zip("ab", EITHER["oneOf"], strict=True)]
)
TEXTS = {"type": "array", "items": {"type": "string"}}
ONE_OR_MANY = obj(x={"oneOf": [obj(z="string", more=TEXTS), TEXTS]})
AVRO_ONE_OR_MANY = record(x=[record("Inner", z="string"), array("string")])
TWO = proto("message M { string a = 1; string b = 2; }"), {"a": "H"}


@pytest.mark.parametrize(
    ("first", "second", "sent", "expected"),
    [
        ((EITHER, {}), (EITHER, {"v": "H"}), {"kind": "note", "v": MAIL}, {"kind": "note", "v": HASHED}),
        ((EITHER, {}), (EITHER, {}), {"kind": "mail", "v": MAIL}, {"kind": "mail", "v": HASHED}),
        (
            (NESTED, {}),
            (NESTED, {"d.v": "H"}),
            {"kind": "b", "d": {"kind": "note", "v": MAIL}},
            {"kind": "b", "d": {"kind": "note", "v": HASHED}},
        ),
        (
            (ONE_OR_MANY, {"x[]": "H"}),
            (ONE_OR_MANY, {"x": "H"}),
            {"x": {"z": MAIL, "more": [MAIL]}},
            {"x": {"z": HASHED, "more": [HASHED]}},
        ),
        ((ONE_OR_MANY, {"x[]": "H"}), (ONE_OR_MANY, {"x": "H"}), {"x": [MAIL]}, {"x": [HASHED]}),
        (
            (AVRO_ONE_OR_MANY, {"x[]": "H"}),
            (AVRO_ONE_OR_MANY, {"x": "H"}),
            {"x": {"z": MAIL}},
            {"x": {"z": HASHED}},
        ),
        (TWO, (proto("message M { reserved 1; string a = 2; }"), {"a": "H"}), {"b": MAIL}, {"a": HASHED}),
        (TWO, (proto("message M { string c = 1; }"), {"c": "H"}), {"a": MAIL}, {"c": HASHED}),
        (
            (record(a=tagged("string")), {}),
            (record(c=("string", {"aliases": ["a"]})), {"c": "H"}),
            {"a": MAIL},
            {"c": HASHED},
        ),
    ],
)
def test_a_chain_hashes_each_value_once(tmp_path, first, second, sent, expected):
    write_contract(tmp_path / "a", (first[0], {"tags": first[1]}), name="a")
    write_contract(tmp_path / "b", (second[0], {"tags": second[1], "topic": "end"}), name="b", source="v1")
    upstream, downstream = load_contracts(tmp_path)
    running = OfflineContract(upstream, KEYS)
    _, payload = running.check_value(running.check_value(sent).values["v1"]).sent

    verdict = OfflineContract(downstream, KEYS).check_bytes(payload, published_schema(upstream.outputs[0]))

    assert verdict.values == {"end": expected}


@pytest.mark.parametrize(("tags", "kind"), [({}, "mail"), ({"x.v": "H"}, "note")])
def test_a_mark_on_one_branch_follows_only_that_branch_through_a_mapping(tmp_path, tags, kind):
    old, new = obj(x=EITHER), (obj(x=EITHER, n="integer", optional=["n"]), {"topic": "end", "tags": tags})
    write_contract(tmp_path / "a", old, name="a")
    write_contract(tmp_path / "b", (old, {"topic": "middle"}), new, name="b", source="v1")
    upstream, downstream = load_contracts(tmp_path)
    payload = dump(OfflineContract(upstream, KEYS).check_value({"x": {"kind": kind, "v": MAIL}}).values["v1"])

    verdict = OfflineContract(downstream, KEYS).check_bytes(payload, published_schema(upstream.outputs[0]))

    assert verdict.values["end"]["x"]["v"] == HASHED
