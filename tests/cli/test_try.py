import io
import json
from pathlib import Path

import fastavro
import pytest
from click.testing import CliRunner

from gateway.cli.try_samples import try_samples
from tests.support.offline import decimal, logical, map_of, obj, record, write_contract

ORDERS = Path(__file__).parents[2] / "contracts" / "orders"
INSTANT = logical("long", "timestamp-millis")


def run(*arguments):
    return CliRunner().invoke(try_samples, [*map(str, arguments)], catch_exceptions=False)


def run_on(tmp_path, schema, content):
    (tmp_path / "samples").write_bytes(content)
    result = run(write_contract(tmp_path / "c", schema), tmp_path / "samples", "--format", "json")
    return result, [json.loads(line) for line in result.stdout.splitlines()]


def container(schema, values, codec="null"):
    file = io.BytesIO()
    fastavro.writer(file, schema, values, codec=codec)
    return file.getvalue()


def test_the_reference_samples():
    result = run(ORDERS, ORDERS / "samples.jsonl", "--format", "json")
    lines = [json.loads(line) for line in result.stdout.splitlines()]

    assert result.exit_code == 1
    assert [(line["record"], line["topic"]) for line in lines] == [
        *((number, topic) for number in (1, 2, 3) for topic in ("orders", "orders.v2")),
        *((number, "orders.dlq") for number in (4, 5, 6)),
    ]
    assert list(lines[1]) == ["record", "topic", "value"] and lines[1]["value"]["customer"]["name"] == "N***"
    assert list(lines[6]["violations"][0]) == ["stage", "rule", "field", "message"]
    assert [each["rule"] for each in lines[7]["violations"]] == ["known-currency", "email-shape"]
    assert "example.com" not in result.output
    assert "6 records, 3 to orders," in run(ORDERS, ORDERS / "samples.jsonl").output


@pytest.mark.parametrize(
    ("type_", "text", "value"),
    [
        ("long", "9007199254740993", 9007199254740993),
        (decimal(4, 2), "12.5", "12.50"),
        (decimal(4, 2), '"12.5"', "12.50"),
        ("bytes", '"BOI="', "BOI="),
        ("double", '"-Infinity"', "-Infinity"),
        ("double", "NaN", "NaN"),
        ("double", "Infinity", "Infinity"),
        (["float", "double"], "0.1", 0.1),
        (["null", "string"], '{"string": "x"}', "x"),
        (INSTANT, '"1970-01-01T09:00:01+09:00"', 1000),
        (logical("int", "date"), '"1970-01-03"', 2),
    ],
)
def test_how_json_spells_a_value(tmp_path, type_, text, value):
    result, lines = run_on(tmp_path, record(a=type_), f'\ufeff{{"a": {text}}}\r\n\r\n'.encode())

    assert (result.exit_code, lines) == (0, [{"record": 1, "topic": "v1", "value": {"a": value}}])


@pytest.mark.parametrize(
    ("type_", "text", "rule"),
    [
        ("int", "1998.9999", "inexact"),
        ("boolean", '"false"', "wrong-type"),
        ("int", '1, "cuopon": 1', "undeclared-field"),
        ("int", '1, "a": 1', "bad-json"),
        ("int", "NaN", "out-of-range"),
        ("double", "1e99999999999999999999", "bad-json"),
        ("string", '"CANARY\\ud800"', "bad-json"),
        (decimal(4, 2), "NaN", "out-of-range"),
        (decimal(4, 2), "1e999999999", "excess-precision"),
        (INSTANT, '"2026-03-01T09:00:00"', "time-zone"),
        ([record("A", n="int"), record("B", n="int")], '{"n": 1}', "ambiguous-union"),
        ([record("A", n="int"), map_of("int")], '{"CANARY": "CANARY"}', "wrong-type"),
    ],
)
def test_a_value_is_refused_rather_than_changed(tmp_path, type_, text, rule):
    result, (line,) = run_on(tmp_path, record(a=type_), f'{{"a": {text}}}'.encode())

    assert (result.exit_code, [each["rule"] for each in line["violations"]]) == (1, [rule])
    assert "CANARY" not in result.output


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_a_container_in_any_codec(tmp_path, codec):
    _, lines = run_on(tmp_path, record(a="long"), container(record(a="int"), [{"a": 1}, {"a": 2}], codec))

    assert [line["value"] for line in lines] == [{"a": 1}, {"a": 2}]


def test_a_container_of_plain_bytes(tmp_path):
    assert run_on(tmp_path, "bytes", container("bytes", [b"abc"]))[1][0]["value"] == "YWJj"


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        pytest.param(b"\n", "no records", id="empty"),
        pytest.param(b"[\n  1\n]\n", "on one line", id="indented"),
        pytest.param("{}".encode("utf-16"), "UTF-8", id="utf-16"),
        pytest.param(container("int", [1, 2])[:-9], "damaged", id="cut"),
        pytest.param(
            container("int", [1, 2]).replace(b"\4\4\2\4", b"\2\4\2\4"), "left over", id="miscounted"
        ),
    ],
)
def test_a_file_that_cannot_be_checked(tmp_path, content, problem):
    result, _ = run_on(tmp_path, "int", content)

    assert result.exit_code == 3 and problem in result.stderr


def test_a_deep_value_that_fits_two_branches_at_every_level_is_refused(tmp_path):
    schema = record("A", a=["null", "A", record("B", a=["null", "A", "B"])])
    _, (line,) = run_on(tmp_path, schema, b'{"a":' * 60 + b"null" + b"}" * 60)

    assert line["violations"][0]["rule"] == "ambiguous-union"


def test_an_unknown_version_is_misuse():
    assert run(ORDERS, ORDERS / "samples.jsonl", "--version", 3).exit_code == 2


def test_a_json_number_is_a_decimal_and_keeps_every_digit_as_text(tmp_path):
    _, (line,) = run_on(tmp_path, obj(a="number", b="integer"), b'{"a": 0.10000000000000000010, "b": 2}')

    assert line["value"] == {"a": "0.10000000000000000010", "b": 2}
