"""A bad record must not leave a reference cycle: it would hold its batch, and pause the loop to be freed."""

import gc

import pytest

from tests.support.offline import array, encode, enum, load, pipeline, record, tagged

SCHEMA = record(who=tagged("string"), kind=enum("A"), counts=array("long"))
GOOD = encode(SCHEMA, {"who": "someone", "kind": "A", "counts": [1]})


@pytest.mark.parametrize(
    "value",
    [
        pytest.param(GOOD[:-2], id="truncated"),
        pytest.param(GOOD + b"\0", id="trailing"),
        pytest.param(GOOD.replace(b"some", b"\xffome"), id="bad-utf8"),
        pytest.param(GOOD.replace(b"one\0", b"one\x08"), id="bad-enum"),
        pytest.param(b"\7" + GOOD, id="bad-magic"),
        pytest.param(b"\0\0\0\0\7" + GOOD[5:], id="unknown-schema"),
        pytest.param(encode(SCHEMA, {"who": "someone", "kind": "A", "counts": []}), id="rule-error"),
    ],
)
def test_a_bad_record_leaves_nothing_for_the_collector(tmp_path, value):
    contract = load(tmp_path, (SCHEMA, {"rules": {"first": "message.counts[0] > 0"}}))
    process = pipeline(contract, SCHEMA).process
    process(value, None, None, 0)
    gc.collect()
    gc.disable()
    try:
        violations, output = process(value, None, None, 0)
        garbage = gc.collect()
    finally:
        gc.enable()

    assert violations and output is None
    assert garbage == 0
