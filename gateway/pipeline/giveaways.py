"""Finds protected values in a key or header that has no tag, and so would give them away."""

import json
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any, TypeAlias

from gateway.codegen import Block, Module
from gateway.contract.model import EnvelopeTags, Output
from gateway.pipeline.frames import possible_payloads, varint
from gateway.pipeline.framing import forwarded_headers
from gateway.pipeline.outcome import Headers
from gateway.schema.avro.binary import encode_bytes, encode_long
from gateway.schema.values import Branch, ValueFault

# A value's text, the value if it is a number of 64 bits, and its path.
_Leaf: TypeAlias = tuple[bytes, int | None, str]

_BACKSLASH = ord("\\")
# Short values, such as a country code, equal some header, or a part of some key, by chance too often.
_MIN_BYTES = 6
_MANY, _START, _LONG = 1000, 12, 4096
_BEFORE_JSON = b"\xef\xbb\xbf \t\r\n"
_JSON = json.JSONDecoder(parse_int=str, parse_float=lambda text: [text, float(text)])


def refusal_code(module: Module, hidden: str, output: Output) -> str:
    tags = module.constant(output.version.envelope_tags)
    return f"{module.constant(refuse_exposure)}({hidden}, key, headers, {tags})"


def emit_check(block: Block, hidden: str, output: Output) -> None:
    """`hidden` names a list of clear values with their paths."""
    any_seen = f"visible and (seen := {block.module.constant(suspects)}({hidden}, visible))"
    block.line(f"if {any_seen}: {refusal_code(block.module, 'seen', output)}")


def visible_text(key: bytes | None, headers: Headers | None) -> str:
    """Everything that `refuse_exposure` looks at, for a quick first test. `in` is slow on bytes."""
    parts = [key or b""]
    # A backslash in a JSON key can spell a value with other bytes than its own.
    if key and _BACKSLASH in key:
        parts += [leaf for body in possible_payloads(key) for leaf in _json_leaves(body)]
    for _, value in headers or ():
        if value:
            parts.append(value)
    return b"".join(parts).decode("utf-8", "replace")


def suspects(hidden: list[tuple[Any, str]], visible: str) -> list[tuple[Any, str]]:
    """Leave out the texts that are nowhere in `visible`."""
    if min(len(hidden), len(visible)) > _MANY:
        # A search for each would take time by the product of the two. One pass finds how any of them starts.
        starts = {value[:_START] for value, _ in hidden if type(value) is str}
        found = starts.intersection(
            visible[at : at + size] for size in set(map(len, starts)) for at in range(len(visible))
        )
        return [each for each in hidden if type(each[0]) is not str or each[0][:_START] in found]
    return [each for each in hidden if type(each[0]) is not str or each[0] in visible]


def refuse_exposure(
    hidden: list[tuple[Any, str]], key: bytes | None, headers: Headers | None, tags: EnvelopeTags
) -> None:
    """Raise ValueFault if an untagged key or header holds a value that is hidden in the payload."""
    leaves: list[_Leaf] = []
    for value, path in hidden:
        _add_leaves(value, path, leaves)
    if key and not tags.key and (held := _first_in_key(leaves, key)) is not None:
        raise ValueFault("exposed-in-key", "the key holds this protected value: tag $key", held)
    if not headers:
        return
    in_headers = {
        content
        for name, content in forwarded_headers(headers)
        if content and len(content) >= _MIN_BYTES and name not in tags.headers
    }
    for text, _, path in leaves:
        if text in in_headers:
            message = "a header holds this protected value: tag $headers.NAME"
            raise ValueFault("exposed-in-header", message, path)


def _add_leaves(value: Any, path: str, leaves: list[_Leaf]) -> None:
    """Add each part of the value that could serve as a key."""
    kind = type(value)
    if kind is str or kind is bytes:
        if value:
            leaves.append((value.encode(errors="surrogatepass") if kind is str else value, None, path))
    elif kind is int or kind is Decimal or kind is float:
        # Protobuf's unsigned numbers are decimals.
        is_whole = kind is not float and -(2**63) <= value < 2**64 and value == int(value)
        leaves.append((str(value).encode(), int(value) if is_whole else None, path))
    elif kind is Branch:
        _add_leaves(value.value, path, leaves)
    elif kind is dict or kind is list:
        for each in value.values() if kind is dict else value:
            _add_leaves(each, path, leaves)


def _first_in_key(leaves: Sequence[_Leaf], key: bytes) -> str | None:
    """Return the path of a value that the key holds, in any of the usual key serializers' spellings."""
    bodies = possible_payloads(key)
    framed, texts, is_large = bodies[1:], [key], len(key) * len(leaves) > _MANY**2
    if framed:
        # A bare JSON number. One digit could be Avro's, and after a short ID the rest is only its end.
        texts += [body for body in framed[: 2 if key.startswith(bytes(5)) else 1] if len(body) > 1]
    if is_large or _BACKSLASH in key or any(leaf[0] in key for leaf in leaves):
        texts += [text for body in bodies for text in _json_leaves(body)]
    spelled = set(texts)
    numbers = (int.from_bytes(key), int.from_bytes(key, signed=True)) if len(key) in (4, 8) else ()
    # With no frame, only text's length tells an encoding from the start of a plain key.
    text_bodies = bodies if key[0] < 0x20 else framed
    parts: dict[bytes, str] = {}
    for text, number, path in leaves:
        if text in spelled or number in numbers:
            return path
        whole = text_bodies if number is None else framed
        for tag, encoded in _encodings(text, number):
            # Protobuf has the first field's tag before the value, and perhaps a message index.
            if whole and (tag + encoded in whole or (tag and b"\0" + tag + encoded in whole)):
                return path
            # A small number of a fixed size is mostly zeros.
            if _MIN_BYTES <= len(encoded.rstrip(b"\0") if tag == b"\t" else encoded) <= len(key):
                parts.setdefault(encoded, path)
    for part in _search(parts, key) if is_large else parts:
        if part in key:
            return parts[part]
    return None


def _encodings(text: bytes, number: int | None) -> list[tuple[bytes, bytes]]:
    """Return Avro's bytes for a value, and Protobuf's with the tag that they have as a first field."""
    if number is None:
        return [(b"", encode_bytes(text)), (b"\n", varint(len(text)) + text)]
    fixed = (number % 2**64).to_bytes(8, "little")
    found = [(b"", encode_long(number)), (b"\x08", varint(number % 2**64)), (b"\t", fixed)]
    return [*found, (b"\r", fixed[:4])] if -(2**31) <= number < 2**32 else found


def _search(parts: Collection[bytes], key: bytes) -> list[bytes]:
    """Return the parts that are worth a search of their own: one that a single pass finds, and long ones."""
    # How an encoding starts all but gives its size, so each position has few to try.
    sizes: dict[bytes, set[int]] = {}
    for part in parts:
        if len(part) <= _LONG:
            sizes.setdefault(part[:_MIN_BYTES], set()).add(len(part))
    for at in range(len(key)) if sizes else ():
        for size in sizes.get(key[at : at + _MIN_BYTES], ()):
            if (part := key[at : at + size]) in parts:
                return [part]
    return [part for part in parts if len(part) > _LONG]


def _json_leaves(body: bytes) -> list[bytes]:
    body, leaves = body.lstrip(_BEFORE_JSON), list[_Leaf]()
    try:
        if body[:1] in (b'"', b"{", b"["):
            _add_leaves(_JSON.decode(body.decode(errors="surrogatepass")), "", leaves)
    except (ValueError, RecursionError):
        return []
    return [text for text, _, _ in leaves]
