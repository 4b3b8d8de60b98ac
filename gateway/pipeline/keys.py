"""The keys that derive from the operator's secret, one for each purpose."""

import hashlib
from collections.abc import Callable

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

MIN_SECRET_CHARACTERS = 32


class Keys:
    def __init__(self, secret: str) -> None:
        if len(secret) < MIN_SECRET_CHARACTERS:
            raise ValueError(f"the secret must have {MIN_SECRET_CHARACTERS} characters or more")
        self._secret = secret.encode(errors="surrogateescape")
        # Tells secrets apart in headers and stored state without giving anything away.
        self.id = self.derive("id")[:4].hex()
        self.hmac = _hmac_sha256(self.derive("hash"))

    def derive(self, purpose: str, length: int = 32) -> bytes:
        return HKDF(SHA256(), length, salt=None, info=f"gateway/v1/{purpose}".encode()).derive(self._secret)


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
