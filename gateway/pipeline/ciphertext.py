"""The format of encrypted values, and the keys that open them. docs/stored-formats.md describes both."""

import json
import os
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, AnyStr, Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, AESSIV
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from gateway.schema.values import Branch

PREFIX = b"gwenc1:"
_TEXT_PREFIX = PREFIX.decode()

_RANDOM, _DETERMINISTIC = 1, 2
_KEY_BYTES, _ID_BYTES, _SALT_BYTES, _NONCE_BYTES = 32, 8, 12, 12
# Random nonces are safe for 2^32 values under one key, which a busy topic reaches within a day.
# So each run of this many values has a key of its own, named by a salt.
_VALUES_PER_SALT = 2**24
_KEY_FILE_FORMAT = 1
_BASE64 = re.compile(rb"[A-Za-z0-9_-]+={0,2}")


class Undecryptable(ValueError):
    """Says why a value cannot be decrypted, and never quotes it."""


class MissingKey(Undecryptable):
    """The value needs the key of another tag, or of another secret."""


def derive(material: bytes, purpose: str, length: int = _KEY_BYTES, salt: bytes | None = None) -> bytes:
    return HKDF(SHA256(), length, salt=salt, info=f"gateway/v1/{purpose}".encode()).derive(material)


@dataclass(frozen=True, slots=True)
class TagKey:
    """Opens the values of one tag that were encrypted under one secret."""

    tag: str
    key: bytes = field(repr=False)

    @property
    def id(self) -> bytes:
        return derive(self.key, "tag-id", _ID_BYTES)


def _gcm(material: bytes, salt: bytes) -> AESGCM:
    return AESGCM(derive(material, "aes-gcm", salt=salt))


def _siv(material: bytes) -> AESSIV:
    return AESSIV(derive(material, "aes-siv", 2 * _KEY_BYTES))


def encryptor(keys: Sequence[TagKey], *, deterministic: bool) -> Callable[[bytes], bytes]:
    """Return a function, for one thread, whose results open only with all of `keys`."""
    mode = _DETERMINISTIC if deterministic else _RANDOM
    header = bytes([mode, len(keys)]) + b"".join(each.id for each in keys)
    material, bound = b"".join(each.key for each in keys), PREFIX + header
    if deterministic:
        siv = _siv(material)
        # OpenSSL's SIV does not take empty input in every release, so one byte goes before the value.
        return lambda clear: PREFIX + urlsafe_b64encode(header + siv.encrypt(b"\0" + clear, [bound]))

    def new_run() -> tuple[bytes, AESGCM, int]:
        salt = os.urandom(_SALT_BYTES)
        return header + salt, _gcm(material, salt), _VALUES_PER_SALT

    start, gcm, left = new_run()

    def encrypt(clear: bytes) -> bytes:
        nonlocal start, gcm, left
        if not left:
            start, gcm, left = new_run()
        left -= 1
        nonce = os.urandom(_NONCE_BYTES)
        return PREFIX + urlsafe_b64encode(start + nonce + gcm.encrypt(nonce, clear, bound))

    return encrypt


def _replacing_ciphertext(value: Any, opened: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {_replacing_ciphertext(k, opened): _replacing_ciphertext(v, opened) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_replacing_ciphertext(each, opened) for each in value)
    if isinstance(value, Branch):
        return Branch(value.index, _replacing_ciphertext(value.value, opened))
    if isinstance(value, str | bytes) and value[: len(PREFIX)] in (_TEXT_PREFIX, PREFIX):
        with suppress(Undecryptable):
            return opened(value)
    return value


class Keyring:
    """The keys that a consumer is entitled to."""

    def __init__(self, keys: Iterable[TagKey]) -> None:
        self._keys = {each.id: each for each in keys}
        self._gcm, self._siv = lru_cache(1024)(_gcm), lru_cache(1024)(_siv)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what `gateway keys export` wrote. Raises ValueError."""
        try:
            document = json.loads(text)
            keys = [TagKey(entry["tag"], bytes.fromhex(entry["key"])) for entry in document["keys"]]
            if document["format"] == _KEY_FILE_FORMAT and all(len(each.key) == _KEY_BYTES for each in keys):
                return cls(keys)
        except (ValueError, KeyError, TypeError, RecursionError):
            pass
        raise ValueError("it is not a key file that `gateway keys export` of this release writes")

    def to_json(self) -> str:
        keys = [{"tag": each.tag, "id": id_.hex(), "key": each.key.hex()} for id_, each in self._keys.items()]
        return json.dumps({"format": _KEY_FILE_FORMAT, "keys": keys}, indent=2)

    def decrypt(self, value: AnyStr) -> AnyStr:
        """Text gives text, and bytes give bytes. Raises Undecryptable."""
        if isinstance(value, bytes):
            return self._open(value)
        try:
            return self._open(value.encode()).decode()
        except UnicodeError:
            raise Undecryptable("the value is not text: decrypt it as bytes") from None

    def reveal(self, value: Any) -> Any:
        """Return a record with all that these keys open decrypted, at any depth, and the rest as it is."""
        return _replacing_ciphertext(value, self.decrypt)

    def comparable(self, value: Any) -> Any:
        """Return a record that equals another if they hold the same, encrypted alike, under any secret."""

        def meaning(ciphertext: str | bytes) -> object:
            content = ciphertext.encode() if isinstance(ciphertext, str) else ciphertext
            mode, keys, _, _ = self._parse(content)
            return mode, tuple(each.tag for each in keys), self._open(content)

        return _replacing_ciphertext(value, meaning)

    def opens(self, value: bytes) -> bool:
        try:
            self._open(value)
        except Undecryptable:
            return False
        return True

    def _parse(self, value: bytes) -> tuple[int, list[TagKey], bytes, bytes]:
        """Return the mode, the keys, the associated data and the body."""
        text = value[len(PREFIX) :]
        if not value.startswith(PREFIX) or not _BASE64.fullmatch(text) or len(text) % 4:
            raise Undecryptable("the value is not ciphertext in a format that this release knows")
        content = urlsafe_b64decode(text)
        end = 2 + _ID_BYTES * int.from_bytes(content[1:2])
        if content[0] not in (_RANDOM, _DETERMINISTIC) or not 2 < end < len(content):
            raise Undecryptable("the ciphertext is damaged")
        ids = [content[at : at + _ID_BYTES] for at in range(2, end, _ID_BYTES)]
        if missing := [each.hex() for each in ids if each not in self._keys]:
            raise MissingKey(f"the value needs the key with ID {missing[0]}")
        return content[0], [self._keys[each] for each in ids], PREFIX + content[:end], content[end:]

    def _open(self, value: bytes) -> bytes:
        mode, keys, bound, body = self._parse(value)
        material = b"".join(each.key for each in keys)
        try:
            if mode == _DETERMINISTIC:
                return self._siv(material).decrypt(body, [bound])[1:]
            salt, body = body[:_SALT_BYTES], body[_SALT_BYTES:]
            return self._gcm(material, salt).decrypt(body[:_NONCE_BYTES], body[_NONCE_BYTES:], bound)
        except (InvalidTag, ValueError):
            raise Undecryptable("the ciphertext is damaged") from None
