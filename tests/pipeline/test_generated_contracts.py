"""Properties that hold for any schema, contract and record."""

import re
from random import Random

import pytest

from gateway.contract.places import Place
from gateway.pipeline.compiler import compile_reader
from gateway.pipeline.framing import prefix
from gateway.schema.avro.writer import compile_writer
from gateway.schema.generate import generate
from gateway.schema.plain import to_plain
from gateway.schema.types import NULL
from gateway.schema.values import Branch
from tests.support.generate import SEEDS, Schemas, damaged, edited, oracle_read, stored_form
from tests.support.offline import array, decoded, load, parse, pipeline, record, tagged

pytestmark = pytest.mark.parametrize("seed", SEEDS)


def test_reader_and_writer_agree_with_fastavro(seed):
    random = Random(seed)
    schema = Schemas(random).record()
    parsed, oracle = parse(schema), stored_form(schema)
    type_ = parsed.type
    stored = parse({k: v for k, v in oracle.items() if not k.startswith("__")})
    read, write, read_stored = compile_reader(parsed), compile_writer(type_), compile_reader(stored)
    for _ in range(8):
        value = generate(type_, random)
        data = write(value)
        assert repr(read(data, 0)) == repr(value)
        assert oracle_read(data, oracle) == repr(sorted_bare(read_stored(data, 0)))


def sorted_bare(value):
    if isinstance(value, Branch):
        return sorted_bare(value.value)
    if isinstance(value, dict):
        return {key: sorted_bare(value[key]) for key in sorted(value)}
    return [sorted_bare(item) for item in value] if isinstance(value, list) else value


def test_resolution_agrees_with_fastavro(seed, tmp_path):
    random = Random(seed)
    writer = Schemas(random).record()
    reader = edited(writer, random)
    contract, type_ = load(tmp_path, reader), parse(writer).type
    write, old, new = compile_writer(type_), stored_form(writer), stored_form(reader)
    pipelines = [pipeline(contract, writer, splice=splice) for splice in (True, False)]
    for _ in range(6):
        data = write(generate(type_, random))
        (found, output), general = (each.process(prefix(0) + data, None, None, 0) for each in pipelines)
        assert (found, output) == general
        assert not any(violation.blocks for violation in found)
        assert oracle_read(output[5:], new) == oracle_read(data, old, new)


def with_canaries(value, secret=False):
    if isinstance(value, Branch):
        return Branch(value.index, with_canaries(value.value, secret))
    if isinstance(value, dict):
        return {
            with_canaries(key, secret): with_canaries(item, secret or key.startswith("secret_"))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [with_canaries(item, secret) for item in value]
    return f"CANARY{value}" if secret and isinstance(value, str) else value


def three_versions(random):
    body = Schemas(random, tags=True).record(3)
    line = record("Line", secret_note=tagged("string"), n="int")
    first = record(n="long", body=body, secret_mail=tagged("string", "M"), lines=array(line))
    body = edited(body, random)
    who = ["null", record("Who", secret_mail=tagged("string"))]
    rows = array(record("Row", secret_text=tagged("string", "M"), n="long"))
    second = record(who=who, payload=body, n="long", lines=rows)
    third = record(payload=body, secret_all=tagged(array("string")), secret_mail=tagged("string"), n="int")
    rules = {"n": "message.n != 64", "lines": "message.lines.all(l, l.n != 0 && l.secret_note != '')"}
    rules["parses"] = {"check": "int(message.secret_mail) > 0", "on_failure": "warn"}
    for index, place in enumerate(Place(parse(first).type).inner()):
        for inner in place.inner() if place.path == "body" else ():
            if re.fullmatch(r"body\.[a-z_0-9]+", inner.path) and inner.type != NULL and random.random() < 0.3:
                rules[f"r{index}{inner.path}"] = {"check": f"has(message.{inner.path})", "on_failure": "warn"}
    to_second = {"payload": "message.body", "who.secret_mail": "message.secret_mail"}
    to_second["lines[].secret_text"] = "item.secret_note + '!'"
    to_third = {"secret_all": "message.lines.map(l, l.secret_text)", "secret_mail": "message.who.secret_mail"}
    dropped = {leaf.path for leaf in Place(parse(first).type).leaves() if leaf.path.startswith("body")}
    to_second["$drops"] = ["body"] if dropped else []
    return (
        (first, {"rules": rules, "also": {"extra": {"protect": {"M": "redact"}}}}),
        (second, {"upgrade": to_second}),
        (third, {"upgrade": to_third | {"$drops": ["lines"]}}),
    )


def test_any_bytes_give_one_outcome_in_both_forms_and_no_canary(seed, tmp_path):
    random = Random(seed)
    versions = three_versions(random)
    contract, writer = load(tmp_path, *versions), versions[0][0]
    spliced, general = (pipeline(contract, writer, splice=splice) for splice in (True, False))
    type_ = contract.versions[1].type
    write = compile_writer(type_)
    for attempt in range(4):
        value = with_canaries(generate(type_, random))
        if attempt == 0:
            value |= {"n": 1, "lines": [{"secret_note": "CANARY", "n": 1}]}
        data = prefix(0) + write(value)
        outcome = spliced.process(data, b"k", None, 0)
        assert outcome == general.process(data, b"k", None, 0)
        assert attempt or None not in outcome
        assert b"CANARY" in data and "CANARY" not in repr(outcome)
        for _ in range(12):
            broken = damaged(data, random)
            one, other = (each.process(broken, None, None, 0) for each in (spliced, general))
            assert one[0] == other[0] and "CANARY" not in repr(one[0])
            missed = {topic for violation in one[0] for topic in violation.outputs}
            assert missed == {
                topic for topic, out in zip(spliced.topics, one[1:], strict=True) if out is None
            }
            if one != other:
                assert plain(contract, one) == plain(contract, other)


def plain(contract, outcome):
    values = zip(contract.outputs, decoded(contract.outputs, outcome), strict=True)
    return [value and to_plain(value, output.version.type) for output, value in values]
