"""`gateway keys`: gives a consumer the keys of some tags, and decrypts with them."""

from __future__ import annotations

import json
import re
from base64 import b64decode, b64encode
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from gateway.cli.common import ExitCode, Failure, contracts_argument, option

if TYPE_CHECKING:
    from gateway.pipeline.ciphertext import Keyring

# Ciphertext as a string, or in base64, which is how JSON spells a bytes field.
_CIPHERTEXT = re.compile(rb'(?<!\\)"(gwenc1:[\w=-]*|Z3dlbmMxO[\w+/=]*)"')


@click.group()
def keys() -> None:
    """Export the keys of encrypted tags, and decrypt with them."""


@keys.command()
@contracts_argument()
@option("--tag", "tags", multiple=True, required=True, help="A tag that the consumer may read. Repeatable.")
def export(folder: Path, tags: tuple[str, ...]) -> None:
    """Print a key file that opens these tags, under the current secret and the previous ones.

    It opens no other tag and no dead letter, and does not give the secret away.
    """
    from gateway.cli.loading import configured_keys, contracts_in
    from gateway.contract.diagnostics import suggest

    known = {
        tag for contract in contracts_in(folder) for output in contract.topics for tag in output.policies
    }
    if unknown := sorted(set(tags) - known):
        fix = suggest(unknown[0], known, "name a tag that is under 'protect'")
        raise Failure(f"no contract in {folder} has the tag {unknown[0]!r}\n  fix: {fix}", ExitCode.MISUSE)
    secrets = configured_keys()
    if secrets is None:
        raise Failure(
            "keys derive from the secret: set GATEWAY_SECRET or GATEWAY_SECRET_FILE", ExitCode.MISUSE
        )
    click.echo(secrets.keyring(tags).to_json())


@keys.command()
@click.argument("lines", metavar="[FILE]", type=click.File("rb"), default="-")
@option("--key-file", required=True, type=click.File("rb"), help="What `gateway keys export` printed.")
def decrypt(lines: BinaryIO, key_file: BinaryIO) -> None:
    """Decrypt FILE or standard input: one ciphertext, or one JSON value, on each line.

    A value that does not open is printed as it is, and the exit code is then 1.
    """
    from gateway.pipeline.ciphertext import Keyring

    try:
        decrypter = _Decrypter(Keyring.from_json(key_file.read()))
    except ValueError as error:
        raise Failure(f"{key_file.name}: {error}", ExitCode.MISUSE) from None
    for line in lines:
        click.echo(decrypter.line(line.removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n")))
    if decrypter.failures:
        raise Failure(f"values left encrypted: {decrypter.failures:,}. The first: {decrypter.first_failure}")


class _Decrypter:
    """Replaces ciphertext in place, so that the numbers and layout of JSON stay as they are."""

    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring
        self.failures = 0
        self.first_failure = ""

    def line(self, line: bytes) -> bytes:
        if not line.lstrip().startswith(b"gwenc"):
            return _CIPHERTEXT.sub(self._string, line)
        try:
            return self._keyring.decrypt(line.strip())
        except ValueError as error:
            return self._failed(line, error)

    def _string(self, found: re.Match[bytes]) -> bytes:
        try:
            if found[1].startswith(b"gwenc"):
                return json.dumps(self._keyring.decrypt(found[1].decode()), ensure_ascii=False).encode()
            return b'"%s"' % b64encode(self._keyring.decrypt(b64decode(found[1])))
        except ValueError as error:
            return self._failed(found[0], error)

    def _failed(self, unchanged: bytes, error: ValueError) -> bytes:
        self.failures += 1
        self.first_failure = self.first_failure or str(error)
        return unchanged
