"""The same `hash`, `mask` and sealing work as the gateway does."""

import hashlib
import os

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF


def derive_key(secret: str, purpose: str) -> bytes:
    return HKDF(SHA256(), 32, salt=None, info=f"gateway/v1/{purpose}".encode()).derive(secret.encode())


class Protection:
    def __init__(self, secret: str) -> None:
        # HMAC with both keyed states made once, which is quicker than the hmac module.
        block = derive_key(secret, "hash").ljust(64, b"\0")
        self._inner = hashlib.sha256(bytes(byte ^ 0x36 for byte in block))
        self._outer = hashlib.sha256(bytes(byte ^ 0x5C for byte in block))
        self._cipher = AESGCM(derive_key(secret, "seal"))

    def hash(self, text: str) -> str:
        inner, outer = self._inner.copy(), self._outer.copy()
        inner.update(text.encode())
        outer.update(inner.digest())
        return outer.hexdigest()

    @staticmethod
    def mask(text: str) -> str:
        return text[0] + "***" if len(text) >= 4 else "***"

    def seal(self, original: bytes) -> bytes:
        nonce = os.urandom(12)
        return nonce + self._cipher.encrypt(nonce, original, None)
