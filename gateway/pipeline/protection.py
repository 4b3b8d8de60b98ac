"""Applies an output's policies to tagged values."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias
from uuid import UUID

from gateway.contract.document import Policy
from gateway.contract.model import ENCRYPTING, Output
from gateway.contract.places import MAP_KEY, Place
from gateway.contract.tags import REDACTED, blank
from gateway.pipeline.ciphertext import PREFIX, encryptor
from gateway.pipeline.framing import names_key_schema
from gateway.pipeline.keys import Keys
from gateway.pipeline.outcome import Headers
from gateway.schema.logical import Convert
from gateway.schema.types import BYTES, LONG, NULL, Array, Map, Record, Type, Union, logical_name, reachable
from gateway.schema.values import Branch

# Takes a value, and a list to which it adds each clear value that it hides, with its path.
Protect: TypeAlias = Callable[[Any, list[tuple[Any, str]]], Any]
ProtectEnvelope: TypeAlias = Callable[[bytes | None, Headers], tuple[bytes | None, Headers]]


def mask(text: str) -> str:
    return text[0] + "***" if len(text) > 3 else "***"


def policy_at(output: Output, place: Place) -> Policy:
    policy = output.policy(place.tags)
    # Masked keys would collide, and entries would be lost.
    return "hash" if policy == "mask" and place.path.endswith(MAP_KEY) else policy


def _map_keys(value: Any, type_: Type) -> Iterator[str]:
    match type_:
        case Record(fields=fields):
            for name, member in fields.items():
                yield from _map_keys(value[name], member.type)
        case Array(items):
            for item in value:
                yield from _map_keys(item, items)
        case Map(items):
            yield from value
            yield from _map_keys(value.values(), Array(items))
        case Union(branches) if value is not None:
            inner = type_.optional_of
            yield from _map_keys(value, inner) if inner else _map_keys(value.value, branches[value.index])


def _use(place: Place) -> object:
    return place.owner, place.path.rpartition(".")[2], place.type


class Protection:
    """One output's policies. `applied` gives the leaves that arrive protected, with their policy."""

    def __init__(self, output: Output, keys: Keys | None, applied: Mapping[str, str] | None = None) -> None:
        self._output = output
        self._keys = keys
        self._applied: dict[object, str | None] = {}
        for leaf in Place(output.version.type).leaves() if applied else ():
            mark = self._applied[leaf.path] = (applied and applied.get(leaf.path)) or None
            if self._applied.setdefault(_use(leaf), mark) != mark:
                self._applied[_use(leaf)] = None
        self._open: dict[tuple[Type, frozenset[str]], Protect] = {}

    def policy(self, place: Place) -> Policy:
        policy = policy_at(self._output, place)
        # Below a record that holds itself, paths go on for ever, and the field stands for them all.
        applied = self._applied.get(place.path, self._applied.get(_use(place)))
        done = applied == policy or (applied in ENCRYPTING and policy in ENCRYPTING)
        return "keep" if place.type == NULL or done else policy

    def changes(self, place: Place) -> bool:
        return any(self.policy(leaf) != "keep" for leaf in place.leaves())

    def transform(self, policy: Policy, type_: Type, tags: frozenset[str]) -> Convert:
        """Return the function that hides one value."""
        if policy == "mask":
            return mask
        if policy == "redact":
            replacement = blank(type_)
            return lambda _value: replacement
        if self._keys is None:
            raise AssertionError("a contract that protects values was compiled without a secret")
        if policy in ENCRYPTING:
            encrypt = _encrypting_once(self._keys, self._output, tags)
            return encrypt if type_ == BYTES else lambda text: encrypt(text.encode()).decode()
        hmac = self._keys.hmac
        if type_ == BYTES:
            return hmac
        if type_ == LONG:
            return lambda number: int.from_bytes(hmac(b"%d" % number)[:8], "big") >> 1
        if logical_name(type_) == "uuid":
            return lambda text: str(UUID(bytes=hmac(str(UUID(text)).encode())[:16], version=4))
        return self._keys.hmac_of_text

    def protector(self, place: Place) -> Protect:
        type_, policy = place.type, self.policy(place)
        if not self.changes(place):
            return lambda value, _hidden: value
        if policy == "redact" or not isinstance(type_, Record | Array | Map | Union):
            transform, path = self.transform(policy, type_, place.tags), place.path.removesuffix(MAP_KEY)

            def protect_leaf(value: Any, hidden: list[tuple[Any, str]]) -> Any:
                hidden.append((value, path))
                return transform(value)

            def redact_maps(value: Any, hidden: list[tuple[Any, str]]) -> Any:
                # Only the type tells a map's keys, which are data, from a record's names.
                hidden.extend((key, path) for key in _map_keys(value, type_))
                return protect_leaf(value, hidden)

            return redact_maps if any(isinstance(each, Map) for each in reachable(type_)) else protect_leaf
        if isinstance(type_, Record):
            return self._open.get((type_, place.tags)) or self._record(place, type_)
        inner = [self.protector(below) for below in place.inner()]
        if isinstance(type_, Array):
            return lambda value, hidden: [inner[0](item, hidden) for item in value]
        if isinstance(type_, Map):
            return lambda value, hidden: {inner[0](k, hidden): inner[1](v, hidden) for k, v in value.items()}
        if type_.optional_of is None:
            return lambda value, hidden: Branch(value.index, inner[value.index](value.value, hidden))
        present = inner[type_.branches.index(type_.optional_of)]
        return lambda value, hidden: None if value is None else present(value, hidden)

    def _record(self, place: Place, record: Record) -> Protect:
        members: list[tuple[str, Protect]] = []

        def protect_record(value: Any, hidden: list[tuple[Any, str]]) -> Any:
            return value | {name: protect(value[name], hidden) for name, protect in members}

        self._open[record, place.tags] = protect_record
        below = zip(record.fields, place.inner(), strict=True)
        members += [(name, self.protector(inner)) for name, inner in below if self.changes(inner)]
        del self._open[record, place.tags]
        return protect_record

    def envelope(self) -> ProtectEnvelope | None:
        """Return the function that protects tagged keys and headers, if there are any."""
        tags = self._output.version.envelope_tags
        policy = self._output.policy
        by_header = {
            name: self._for_bytes(each) for name, each in tags.headers.items() if policy(each) != "keep"
        }
        keeps_key = policy(tags.key) == "keep"
        if keeps_key and not by_header:
            return None
        for_key = self._for_bytes(tags.key)

        def protect_envelope(key: bytes | None, headers: Headers) -> tuple[bytes | None, Headers]:
            protected = [
                (name, by_header[name](value) if value is not None and name in by_header else value)
                for name, value in headers
                # A protected key is text, which the schema of its clear bytes would mislabel.
                if keeps_key or not names_key_schema(name)
            ]
            return None if key is None else for_key(key), protected

        return protect_envelope

    def _for_bytes(self, tags: frozenset[str]) -> Callable[[bytes], bytes]:
        """Keys and headers are protected as text is, so that a hashed key still joins a hashed field."""
        policy = self._output.policy(tags)
        if policy == "keep":
            return bytes
        if policy == "mask":
            return lambda content: mask(content.decode(errors="replace")).encode()
        if policy == "redact":
            return lambda _content: REDACTED.encode()
        hide = self.transform(policy, BYTES, tags)
        return hide if policy in ENCRYPTING else lambda content: hide(content).hex().encode()


def _encrypting_once(keys: Keys, output: Output, tags: frozenset[str]) -> Callable[[bytes], bytes]:
    """Keys, headers and computed fields have no marks. But ciphertext proves itself, by its seal."""
    tag_keys = [keys.for_tag(tag) for tag in output.key_tags(tags)]
    encrypt = encryptor(tag_keys, deterministic=output.policy(tags) == "encrypt-deterministic")
    is_ours = keys.keyring(output.policies).opens
    return lambda content: content if content.startswith(PREFIX) and is_ours(content) else encrypt(content)
