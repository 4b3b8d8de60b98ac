"""Giving a schema its ID and its GUID. Pure."""

import hashlib
from collections.abc import Iterator
from uuid import UUID, uuid5

from gateway.registry.state import Content, State, StoredSchema

# Far above the IDs of other registries, so that a record framed for one of them is not misread here.
ID_BASES = range(1_000_000_000, 2_000_000_000)


def allocate(state: State, content: Content, *, id_base: int) -> StoredSchema:
    """Return the stored schema with this content, or a new one. Only the first starts at `id_base`."""
    if known := state.by_identity.get(content.identity):
        return known
    schema_id = state.last_allocated_id or id_base
    while schema_id in state.schemas:
        schema_id += 1
    return StoredSchema(id=schema_id, guid=free_guid(state, content), content=content)


def free_guid(state: State, content: Content, preferred: UUID | None = None) -> UUID:
    guid = preferred or UUID(bytes=hashlib.md5(b"".join(_hashed(content)), usedforsecurity=False).digest())
    # Confluent's digest has no separators and ignores what references stand for, so it can collide.
    while (holder := state.by_guid.get(guid)) and holder.content.identity != content.identity:
        guid = uuid5(guid, content.identity)
    return guid


def _hashed(content: Content) -> Iterator[bytes]:
    """Yield the parts of Confluent's digest, in its order."""
    yield content.text.encode()
    for reference in content.references:
        yield _joined(reference.name, reference.subject) + reference.version.to_bytes(4)
    if metadata := content.metadata:
        yield b"\x01"
        for path, tags in sorted((metadata.tags or {}).items()):
            yield _joined(path, *sorted(tags))
        yield _pairs(metadata.properties) + _joined(*sorted(metadata.sensitive or ()))
    if rule_set := content.rule_set:
        yield b"\x01"
        for rule in rule_set.rules:
            yield _joined(rule.name, rule.doc, rule.kind, rule.mode, rule.type, *sorted(rule.tags or ()))
            yield _pairs(rule.params) + _joined(rule.expr, rule.on_success, rule.on_failure)
            yield b"\x01" if rule.disabled else b""
        yield _joined(rule_set.enable_at)


def _joined(*texts: str | None) -> bytes:
    return "".join(filter(None, texts)).encode()


def _pairs(mapping: dict[str, str] | None) -> bytes:
    return _joined(*(key + value for key, value in sorted((mapping or {}).items())))
