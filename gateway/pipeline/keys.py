"""The keys that derive from the operator's secret, one for each purpose."""

import hashlib
from collections.abc import Callable, Iterable, Sequence

from gateway.pipeline.ciphertext import Keyring, TagKey, derive

MIN_SECRET_CHARACTERS = 32


class Keys:
    """Only `secret` protects anything. The `previous` ones open what was protected before a rotation."""

    def __init__(self, secret: str, previous: Sequence["Keys"] = ()) -> None:
        if len(secret) < MIN_SECRET_CHARACTERS:
            raise ValueError(f"the secret must have {MIN_SECRET_CHARACTERS} characters or more")
        self._secret = secret.encode(errors="surrogateescape")
        # Tells secrets apart in headers and stored state without giving anything away.
        self.id = self.derive("id")[:4].hex()
        self.hmac = _hmac_sha256(self.derive("hash"))
        self.with_previous: tuple[Keys, ...] = (self, *previous)

    def derive(self, purpose: str, length: int = 32) -> bytes:
        return derive(self._secret, purpose, length)

    def for_tag(self, tag: str) -> TagKey:
        return TagKey(tag, self.derive(f"tag/{tag}"))

    def keyring(self, tags: Iterable[str]) -> Keyring:
        return Keyring(each.for_tag(tag) for tag in sorted(tags) for each in self.with_previous)


def _hmac_sha256(key: bytes) -> Callable[[bytes], bytes]:
    """RFC 2104 with the key's two blocks hashed once. `hmac` redoes them, at twice the cost."""
    inner_start, outer_start = (
        hashlib.sha256(bytes(byte ^ pad for byte in key.ljust(64, b"\0"))).copy for pad in (0x36, 0x5C)
    )

    def digest(message: bytes) -> bytes:
        inner, outer = inner_start(), outer_start()
        inner.update(message)
        outer.update(inner.digest())
        return outer.digest()

    return digest
