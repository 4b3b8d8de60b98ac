"""The keys that derive from the operator's secret, one for each purpose."""

from collections.abc import Iterable, Sequence

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC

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
        # Copying a keyed state takes a third of the time of keying one.
        self._keyed_hmac = HMAC(self.derive("hash"), SHA256())
        self.with_previous: tuple[Keys, ...] = (self, *previous)

    def __reduce__(self) -> tuple[object, ...]:
        return Keys, (self._secret.decode(errors="surrogateescape"), self.with_previous[1:])

    def derive(self, purpose: str, length: int = 32) -> bytes:
        return derive(self._secret, purpose, length)

    def hmac(self, message: bytes) -> bytes:
        state = self._keyed_hmac.copy()
        state.update(message)
        return state.finalize()

    def hmac_of_text(self, text: str) -> str:
        """`hmac` of the UTF-8 in hex, with one call less: each protected record needs it."""
        state = self._keyed_hmac.copy()
        state.update(text.encode())
        return state.finalize().hex()

    def for_tag(self, tag: str) -> TagKey:
        return TagKey(tag, self.derive(f"tag/{tag}"))

    def keyring(self, tags: Iterable[str]) -> Keyring:
        return Keyring(each.for_tag(tag) for tag in sorted(tags) for each in self.with_previous)
