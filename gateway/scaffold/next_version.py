"""Drafts a contract's next version from its new schema."""

import re
from collections.abc import Iterator
from pathlib import Path

from gateway.contract.load import Reading
from gateway.contract.model import Version
from gateway.contract.places import MAP_KEY, Place
from gateway.contract.schema_files import shared_texts
from gateway.contract.source import read_text
from gateway.scaffold.draft import (
    CannotDraft,
    Draft,
    imports_of,
    listed,
    message_line,
    safe_policy,
    scalar,
    schema_in,
    schema_name,
)
from gateway.scaffold.layout import with_version
from gateway.scaffold.mappings import MappingDraft
from gateway.schema.model import Schema


def draft_next_version(
    reading: Reading, schema_file: Path, *, topic: str | None, message: str | None = None
) -> Draft:
    contract, document = reading.contract, reading.document
    assert contract and document
    if contract.event_names:
        raise CannotDraft(
            f"{contract.name} has several event types: add the version by hand, with each of them"
        )
    last = contract.versions[max(contract.versions)]
    number, stated = last.number + 1, document.versions[last.number]
    try:
        schema, references = schema_in(schema_file, message=message), {}
    except CannotDraft:
        # It may need the shared types of the version before.
        schema, references = (
            schema_in(schema_file, shared_texts(stated, last.spot), message=message),
            stated.references,
        )
    in_place = schema_file.parent.resolve() == reading.path.parent.resolve()
    file = schema_file.name if in_place else schema_name(number, schema)
    topic = topic or re.sub(r"\.v\d+$", "", last.topic) + f".v{number}"
    upgrade, downgrade = MappingDraft(last.type, schema.type), MappingDraft(schema.type, last.type)
    body = [
        f"topic: {scalar(topic)}",
        "state: shadow  # computed, and not written until this is 'live'",
        f"schema: {scalar(file)}",
        *message_line(schema),
        *_envelope_lines(last, schema),
        *_section("references", (f"{scalar(name)}: {scalar(path)}" for name, path in references.items())),
        *_section("tags", _carried_tags(last, upgrade)),
        *(_section("upgrade", upgrade.lines()) or ["upgrade:  # every field is copied by name"]),
        *(_section("downgrade", downgrade.lines()) or ["downgrade:  # every field is copied by name"]),
    ]
    tags = sorted(
        {tag for place in Place(schema.type).walk() for tag in place.tags} - contract.policies.keys()
    )
    policies = [f"{scalar(tag)}: {safe_policy(schema.type, tag)}" for tag in tags]
    text = with_version(reading.path.read_bytes().decode(), number, body, policies)
    imports = {name: each for name, each in imports_of(schema).items() if name not in references}
    # A file that is already in the folder is left as it is.
    schema_text = read_text(schema_file) if in_place else schema.text
    return Draft(contract_text=text, schema_name=file, schema_text=schema_text, imports=imports)


def _envelope_lines(last: Version, schema: Schema) -> Iterator[str]:
    """Consumers keep their deserializers. Only JSON stays unframed: its records explain themselves."""
    if last.framing != "confluent" and (last.framing != "none" or schema.format == "JSON"):
        yield f"framing: {last.framing}"
    if last.subjects == "topic-record":
        yield f"subjects: {last.subjects}"


def _section(key: str, lines: Iterator[str]) -> list[str]:
    indented = [f"  {line}" for line in lines]
    return [f"{key}:", *indented] if indented else []


def _carried_tags(last: Version, upgrade: MappingDraft) -> Iterator[str]:
    envelope = last.envelope_tags
    tags = {"$key": envelope.key} | {f"$headers.{name}": each for name, each in envelope.headers.items()}
    for source, target in upgrade.flows:
        there = {leaf.path: leaf.tags for leaf in target.leaves()}
        for leaf in source.leaves():
            # Inside a union the same path is meant. Where there is none, the whole target takes the tag.
            path = target.path + leaf.path.removeprefix(source.path)
            missing = leaf.tags - there.get(path, target.tags)
            path = path.removesuffix(MAP_KEY) if path in there else target.path
            tags[path] = tags.get(path, frozenset()) | missing
    return (f"{scalar(path)}: {listed(sorted(each))}" for path, each in tags.items() if each)
