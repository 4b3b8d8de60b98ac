"""Protobuf against public compatibility cases and real schemas."""

import os
from pathlib import Path

import pytest

from gateway.schema.protobuf import forms
from gateway.schema.protobuf.decode import decoder
from gateway.schema.protobuf.encode import encoder
from gateway.schema.protobuf.messages import message_names, select_message
from gateway.schema.protobuf.parse import parse_protobuf
from tests.conformance.protobuf_cases import results

DATA = Path(os.environ["CONFORMANCE_DATA"])
FILES = sorted((DATA / "real-schemas").rglob("*.proto"))
MANUAL = Path(__file__).parents[2] / "docs" / "protobuf.md"


def test_every_karapace_case_agrees_or_is_explained_in_the_manual():
    verdicts = {name: passed for source, name, passed in results(DATA) if source == "karapace"}
    differing = [name for name, passed in verdicts.items() if not passed]

    assert (len(verdicts), differing) == (21, ["karapace/compatibility_package/1"])
    assert all(name in MANUAL.read_text() for name in differing)


@pytest.mark.parametrize("path", FILES, ids=[f"{path.stem}-{index}" for index, path in enumerate(FILES)])
def test_a_real_schema_survives_every_form(path):
    root = next((folder.parent for folder in path.parents if folder.name == "opentelemetry"), path.parent)
    references = {each.relative_to(root).as_posix(): each.read_text() for each in root.rglob("*.proto")}
    schema = parse_protobuf(path.read_text(), references)

    assert parse_protobuf(forms.compact_form(schema), references).file == schema.file
    for text in (forms.serialized_form(schema), forms.normal_form(schema)):
        assert forms.normal_form(parse_protobuf(text, references)) == forms.normal_form(schema)
    resolved = parse_protobuf(forms.resolved_form(schema))
    for name in message_names(schema):
        value = decoder(select_message(schema, name))(b"", 0)
        assert encoder(select_message(resolved, name))(value) == b""
