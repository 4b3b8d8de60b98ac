"""The format of dead letters. docs/dead-letters.md describes it."""

import io
import json
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, TypeAlias, cast

import fastavro
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from gateway.pipeline.framing import SOURCE_HEADER, last_header, original_headers, parse_lineage
from gateway.pipeline.keys import Keys
from gateway.pipeline.outcome import Headers, Violation
from gateway.schema.avro.binary import encode_bytes, encode_long

FORMAT_VERSION = b"1"
# Room in a dead letter, beyond the original, for the gateway's headers and the seal.
OVERHEAD_BYTES = 64 * 1024

Payload: TypeAlias = Literal["original", "sealed", "pointer"]

_PREFIX = "gateway.dlq."
_PAYLOAD, _TIMESTAMP = _PREFIX + "payload", _PREFIX + "timestamp"
_MAX_VIOLATIONS_BYTES = 48 * 1024
_MAX_TEXT_CHARACTERS = 300
_NONCE_BYTES = 12
_PLAIN, _DEFLATED = b"\0", b"\1"
_OPTIONAL_BYTES = ["null", "bytes"]
_HEADER = {
    "type": "record",
    "name": "Header",
    "fields": [{"name": "name", "type": "string"}, {"name": "value", "type": _OPTIONAL_BYTES}],
}
_SEALED = fastavro.parse_schema(
    {
        "type": "record",
        "name": "Original",
        "fields": [
            {"name": "key", "type": _OPTIONAL_BYTES},
            {"name": "value", "type": _OPTIONAL_BYTES},
            {"name": "headers", "type": {"type": "array", "items": _HEADER}},
        ],
    }
)


# Neither frozen nor by keyword, which would slow each dead letter.
@dataclass(slots=True)
class Envelope:
    key: bytes | None
    value: bytes | None
    headers: Headers

    @property
    def size(self) -> int:
        # Each header also has two lengths, and the record its batch's header.
        size = len(self.key or b"") + len(self.value or b"") + 128 + 8 * len(self.headers)
        for name, value in self.headers:
            size += len(name.encode()) + len(value or b"")
        return size


class UnreadableDeadLetter(Exception):
    """Says why a dead letter, or the original inside it, cannot be read."""


class DeadLetterWriter:
    """With `keys`, the whole original is sealed: tags cannot be applied to a record that does not decode."""

    def __init__(self, contract: str, keys: Keys | None) -> None:
        self._origin = (_PREFIX + "format", FORMAT_VERSION), (_PREFIX + "contract", contract.encode())
        self._sealed: list[tuple[str, bytes | None]] = (
            [(_PAYLOAD, b"sealed"), (_PREFIX + "key_id", keys.id.encode())] if keys else []
        )
        self._cipher = _cipher(keys) if keys else None

    def write(
        self, original: Envelope | None, source: bytes, timestamp: int, reasons: Headers, max_bytes: int
    ) -> Envelope:
        """Falls back to a pointer at the source record when the original is unreadable or too large."""
        notes = [(SOURCE_HEADER, source), *self._origin, (_TIMESTAMP, b"%d" % timestamp), *reasons]
        if original and self._cipher is None:
            kept = original_headers(original.headers)
            letter = Envelope(original.key, original.value, [*kept, *notes, (_PAYLOAD, b"original")])
            content_bytes = original.size
        elif original and self._cipher:
            packed = _pack(original)
            # A record that only fitted its topic compressed must be compressed before it is sealed.
            content = _PLAIN + packed if len(packed) < max_bytes // 2 else _DEFLATED + zlib.compress(packed)
            nonce = os.urandom(_NONCE_BYTES)
            letter = Envelope(
                None, nonce + self._cipher.encrypt(nonce, content, source), notes + self._sealed
            )
            content_bytes = len(content)
        # Measuring each header of each letter would take as long as the rest.
        if original and (content_bytes + 2 * OVERHEAD_BYTES <= max_bytes or letter.size <= max_bytes):
            return letter
        # Not a null value: consumers would take that for a tombstone.
        return Envelope(None, b"", [*notes, (_PAYLOAD, b"pointer")])


@dataclass(frozen=True, slots=True, kw_only=True)
class DeadLetter:
    topic: str
    partition: int
    offset: int
    timestamp: int
    outputs: tuple[str, ...]
    violations: tuple[Violation, ...]
    payload: Payload
    stored: Envelope

    def original(self, keys: Sequence[Keys]) -> Envelope:
        """Return the record as its producer sent it. Raises UnreadableDeadLetter."""
        stored = self.stored
        if self.payload == "pointer":
            raise UnreadableDeadLetter("it only points at its source record")
        if self.payload == "original":
            return Envelope(key=stored.key, value=stored.value, headers=original_headers(stored.headers))
        key_id = (last_header(stored.headers, _PREFIX + "key_id") or b"").decode(errors="replace")
        matching = next((each for given in keys for each in given.with_previous if each.id == key_id), None)
        if matching is None:
            raise UnreadableDeadLetter(
                f"it is sealed with another secret (key ID {key_id}): add it to GATEWAY_PREVIOUS_SECRETS"
            )
        value, source = stored.value or b"", last_header(stored.headers, SOURCE_HEADER)
        try:
            content = _cipher(matching).decrypt(value[:_NONCE_BYTES], value[_NONCE_BYTES:], source)
        except (InvalidTag, ValueError):
            raise UnreadableDeadLetter("its seal is broken") from None
        return _unpack(content[1:] if content[:1] == _PLAIN else zlib.decompress(content[1:]))


def read_dead_letter(stored: Envelope) -> DeadLetter:
    notes = {
        name.removeprefix(_PREFIX): value or b"" for name, value in stored.headers if name.startswith(_PREFIX)
    }
    source = parse_lineage(last_header(stored.headers, SOURCE_HEADER))
    if notes.get("format") != FORMAT_VERSION or source is None:
        raise UnreadableDeadLetter("it is not in a dead-letter format that this release knows")
    try:
        return DeadLetter(
            topic=source[0],
            partition=source[1],
            offset=source[2],
            timestamp=int(notes["timestamp"]),
            outputs=tuple(filter(None, notes["outputs"].decode().split(","))),
            violations=_violations_in(notes["violations"]),
            payload=cast(Payload, notes["payload"].decode()),
            stored=stored,
        )
    except (KeyError, TypeError, ValueError):
        raise UnreadableDeadLetter("its headers are damaged") from None


@lru_cache(256)
def _violations_in(header: bytes) -> tuple[Violation, ...]:
    return tuple(Violation(**(entry | {"outputs": tuple(entry["outputs"])})) for entry in json.loads(header))


@lru_cache(16)
def _cipher(keys: Keys) -> AESGCM:
    return AESGCM(keys.derive("dead-letter"))


@lru_cache(256)
def reasons_for(violations: tuple[Violation, ...]) -> Headers:
    """Return the headers that say why a record is a dead letter."""
    missed = dict.fromkeys(topic for violation in violations for topic in violation.outputs)
    return (_PREFIX + "outputs", ",".join(missed).encode()), (_PREFIX + "violations", _describe(violations))


def _describe(violations: Sequence[Violation]) -> bytes:
    entries, size = [], 0
    for violation in violations:
        summary = {name: text[:_MAX_TEXT_CHARACTERS] for name, text in violation.summary().items()}
        entry = json.dumps({**summary, "outputs": violation.outputs}, separators=(",", ":"))
        size += len(entry) + 1
        if size > _MAX_VIOLATIONS_BYTES:
            break
        entries.append(entry)
    return f"[{','.join(entries)}]".encode()


def _pack(original: Envelope) -> bytes:
    """Writes `_SEALED` directly: fastavro would take most of a dead letter's time."""
    headers = original_headers(original.headers)
    parts = [_optional(original.key), _optional(original.value), encode_long(len(headers))]
    for name, value in headers:
        parts += encode_bytes(name.encode()), _optional(value)
    return b"".join(parts) + (b"\0" if headers else b"")


def _optional(content: bytes | None) -> bytes:
    return b"\0" if content is None else b"\2" + encode_bytes(content)


def _unpack(packed: bytes) -> Envelope:
    fields: Any = fastavro.schemaless_reader(io.BytesIO(packed), _SEALED, None)
    headers = [(each["name"], each["value"]) for each in fields["headers"]]
    return Envelope(key=fields["key"], value=fields["value"], headers=headers)
