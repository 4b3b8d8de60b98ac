"""Loads and checks what surrounds a payload: framings, subjects and the key's schema."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from hashlib import sha256

from gateway.contract.diagnostics import Diagnostic
from gateway.contract.document import ContractDocument, ShortDocument
from gateway.contract.events import event_document
from gateway.contract.framings import LAYOUTS, Framing, read_alike
from gateway.contract.model import Contract, KeySchema, Output
from gateway.contract.places import Place
from gateway.contract.schema_files import load_schema
from gateway.contract.source import Spot
from gateway.contract.tags import CHANGE_ROWS, places_at
from gateway.schema.codecs import index_bytes
from gateway.schema.identifiers import record_name
from gateway.schema.model import Schema


def with_envelope(contract: Contract, document: ContractDocument | ShortDocument) -> Contract:
    """Add the source's framing and the key's schema, and report what does not fit together."""
    top = contract.spot
    contract = replace(contract, raw_framing=document.source_framing or "confluent")
    if document.source_framing and contract.monitors_source:
        message = f"{contract.source} is a version's topic, so that version's 'framing' applies"
        (top / "source_framing").report("invalid-value", message, "state it there, as 'framing'")
    if document.key and (loaded := load_schema(document.key, top / "key")):
        framing = document.key.framing or contract.source_framing
        contract = replace(contract, key=KeySchema(schema=loaded[0], files=loaded[1], framing=framing))
        _check_key(contract)
        for event in contract.by_event:
            _check_key_fields(event, event_document(document, event.event))
    for output in contract.outputs:
        for each in output.by_event:
            _check_output(each)
    _check_one_registry(contract)
    key = contract.key
    parts = [contract.source_framing, key and (key.framing, key.schema.text.split(), index_bytes(key.schema))]
    if parts == ["confluent", None]:
        return contract
    return replace(contract, digest=sha256(repr([contract.digest, parts]).encode()).hexdigest())


def _check_key(contract: Contract) -> None:
    key, spot = contract.key, contract.spot / "key"
    assert key is not None
    tags = key.tags
    for output in contract.outputs:
        version = output.version
        if hidden := sorted(t for t in tags - version.envelope_tags.key if output.policies.get(t) != "keep"):
            (version.spot / "tags").report(
                "tag-lost",
                f"a field of the key is tagged {', '.join(hidden)}, and a key is protected only as a whole",
                f"add '$key: [{', '.join(hidden)}]' here",
            )
        if key.framing != "none" and version.subjects != "topic" and not record_name(key.schema):
            _report_nameless(spot)


def _check_key_fields(contract: Contract, document: ContractDocument | ShortDocument) -> None:
    """A tombstone has no payload, so at run time nothing shows that its key holds a protected value."""
    assert contract.key is not None
    key = Place(contract.key.schema.type)
    paths = {leaf.path for leaf in key.leaves() if leaf.path and not leaf.tags}
    for output in contract.outputs:
        version, stated = output.version, document.versions[output.version.number]
        if version.state == "retired" or version.envelope_tags.key or "$key" in stated.not_personal:
            continue
        found = [
            (leaf.path.removeprefix(row), leaf.tags)
            for leaf in Place(version.type).leaves()
            for row in ("", *(f"{name}." for name in CHANGE_ROWS))
        ]
        for path, tags in stated.tags.items():
            places = places_at(key, path) if path.startswith("**.") else ()
            found += [(leaf.path, frozenset(tags)) for place in places for leaf in place.leaves()]
        for path, held in found:
            if path in paths and any(output.policies.get(tag, "keep") != "keep" for tag in held):
                (version.spot / "tags").report(
                    "tag-lost",
                    f"the key has the protected field {path} too, and a tombstone would give it away",
                    f"add '$key: [{', '.join(sorted(held))}]' to the tags, or list $key under 'not_personal'",
                )
                break


def _check_output(output: Output) -> None:
    version, layout = output.version, LAYOUTS[output.version.framing]
    if layout.kind and version.subjects != "topic" and not record_name(version.schema):
        _report_nameless(version.spot / "schema")
    if layout.family == "apicurio" and _is_nested_message(version.schema):
        message = "Apicurio's readers find only a top-level message, and this one is nested"
        (version.spot / "message").report("invalid-value", message, "move it to the top of its file")


def _is_nested_message(schema: Schema) -> bool:
    # The indexes start with their count, in zigzag.
    return index_bytes(schema)[:1] > b"\2"


def _report_nameless(spot: Spot) -> None:
    message = "its subject is named after the record, and this schema has no name"
    spot.report("nameless-record", message, "use a record, or give a JSON schema a 'title'")


def _check_one_registry(contract: Contract) -> None:
    used: list[Framing] = [contract.source_framing, *(each.version.framing for each in contract.outputs)]
    used += [contract.key.framing] if contract.key else []
    families = {LAYOUTS[each].family for each in used} - {"none"}
    if "glue" in families and len(families) > 1:
        (contract.spot / "source_framing").report(
            "two-registries",
            f"the framings {', '.join(dict.fromkeys(used))} need two registries, and the gateway has one",
            "state 'source_framing', and each version's 'framing', as glue, glue-zlib or none",
        )


def envelope_clashes(contracts: Sequence[Contract]) -> Iterator[Diagnostic]:
    writers = {output.topic: output for contract in contracts for output in contract.outputs}
    subjects: dict[str, Output] = {}
    key_owners: dict[str, Contract] = {}
    for contract in contracts:
        upstream = writers.get(contract.source)
        if upstream and not read_alike(upstream.version.framing, contract.source_framing):
            written, read = upstream.version.framing, contract.source_framing
            message = f"{contract.source} is written as {written}, and would be read as {read}"
            yield (contract.spot / "source").diagnostic("framing-clash", message, "state the same framing")
        for output in (each for event in contract.by_event for each in event.outputs):
            if output.version.subjects == "topic" or output.version.framing == "none":
                continue
            if (other := subjects.setdefault(output.subject, output)) is not output:
                yield (output.version.spot / "subjects").diagnostic(
                    "subject-clash",
                    f"the subject {output.subject} already holds a schema of {other.topic}",
                    "rename the record, or use 'subjects: topic-record'",
                )
        key = contract.key
        if key and key.framing != "none" and any(o.version.subjects == "record" for o in contract.outputs):
            subject = record_name(key.schema)
            if (owner := key_owners.setdefault(subject, contract)) is not contract:
                message = f"the subject {subject} already holds the key schema of {owner.name}"
                yield (contract.spot / "key").diagnostic(
                    "subject-clash", message, "use 'subjects: topic-record'"
                )
