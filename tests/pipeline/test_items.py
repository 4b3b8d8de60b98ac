"""Lists and nullable records are changed item by item, with the outcome of the general form."""

from io import BytesIO
from random import Random

import fastavro
import pytest

from gateway.pipeline.compiler import compile_reader
from gateway.pipeline.framing import prefix
from gateway.schema.avro.writer import compile_writer
from gateway.schema.generate import generate
from tests.support.offline import array, load, parse, pipeline, record, tagged


def order(*, note=False, count="long", number="n"):
    part = record("Part", serial=tagged("string"), size="int")
    line = record(
        "Line", sku=tagged("string"), parts=array([part, "null"]), grid=array(array(count)), **{number: count}
    )
    if note:
        part["fields"].append({"name": "note", "type": "string", "default": "none"})
        line["fields"].insert(1, {"name": "gift", "type": ["null", "Part"], "default": None})
        line["fields"].sort(key=lambda field: field["name"] == "gift")
    return record(id="long", lines=array(line), best=["null", "Line"], codes=tagged(array("string")))


RULES = {"rules": {"sized": "size(message.lines) < 2 || message.lines.exists(l, size(l.parts) > 0)"}}
RENAMED = {"lines[].m": "item.n", "best.m": "message.best.n"}
CONTRACTS = {
    "protected": (order(), [(order(), RULES)]),
    "older writer": (order(count="int"), [(order(note=True), RULES)]),
    "narrowed": (order(), [(order(), {}), (order(count="int", note=True), RULES | {"upgrade": {}})]),
    "mapped": (order(count="int"), [(order(), {}), (order(number="m"), RULES | {"upgrade": RENAMED})]),
}


@pytest.mark.parametrize(("writer", "versions"), CONTRACTS.values(), ids=CONTRACTS)
def test_both_forms_agree(writer, versions, tmp_path):
    contract, type_, random = load(tmp_path, *versions), parse(writer).type, Random(1)
    spliced, general = (pipeline(contract, writer, splice=splice) for splice in (True, False))
    write, rules = compile_writer(type_), set()
    for _ in range(300):
        data, key = prefix(0) + write(generate(type_, random)), random.choice((b"k", b"a@example.com"))
        outcome = spliced.process(data, key, None, 0)
        assert outcome == general.process(data, key, None, 0)
        rules |= {violation.rule for violation in outcome[0]} or {None}

    assert rules >= {None, "sized", "exposed-in-key"}


@pytest.mark.parametrize("count", [3, 3000])
@pytest.mark.parametrize(("held", "rules"), [("other", []), ("code-number-2-of-many", ["exposed-in-header"])])
def test_a_header_is_searched_for_any_number_of_protected_items(count, held, rules, tmp_path):
    schema = record(codes=tagged(array("string")))
    data = compile_writer(parse(schema).type)({"codes": [f"code-number-{n}-of-many" for n in range(count)]})
    headers = [("padding", b"x" * count), ("code", held.encode())]

    found, _ = pipeline(load(tmp_path, schema), schema).process(prefix(0) + data, b"k", headers, 0)

    assert [violation.rule for violation in found] == rules


def test_many_null_fields_keep_their_places():
    schema = record(items=array(record("Item", **{f"f{n}": "int" if n == 9 else "null" for n in range(40)})))

    (item,) = compile_reader(parse(schema))(b"\2\4\0", 0)["items"]

    assert list(item.items()) == [(f"f{n}", 2 if n == 9 else None) for n in range(40)]


def test_numbers_of_every_length_are_read_and_written():
    schema = parse(array("long"))
    edges = [sign * 2**bits + step for sign in (1, -1) for bits in range(63) for step in (-1, 0, 1)]
    written = BytesIO()
    fastavro.schemaless_writer(written, array("long"), numbers := [*edges, -(2**63), 2**63 - 1])

    assert compile_writer(schema.type)(numbers) == written.getvalue()
    assert compile_reader(schema)(written.getvalue(), 0) == numbers
