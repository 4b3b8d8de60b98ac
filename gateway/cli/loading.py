"""Loads what commands work on, and turns failures into messages and exit codes."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from gateway.cli.common import ExitCode, Failure
from gateway.contract.diagnostics import ContractError
from gateway.contract.load import load_contracts
from gateway.contract.model import Contract
from gateway.pipeline.keys import MIN_SECRET_CHARACTERS, Keys


@contextmanager
def reported_findings(folder: Path) -> Iterator[None]:
    try:
        yield
    except ContractError as error:
        click.echo(str(error), err=True)
        raise Failure(f"the contracts in {folder} have errors") from None


def contracts_in(folder: Path) -> list[Contract]:
    with reported_findings(folder):
        return load_contracts(folder)


def one_contract_in(folder: Path) -> Contract:
    contracts = contracts_in(folder)
    if len(contracts) > 1:
        example = contracts[0].spot.file.path.parent
        raise Failure(
            f"{folder} has {len(contracts)} contracts: name one, such as {example}", ExitCode.MISUSE
        )
    return contracts[0]


def configured_keys() -> Keys | None:
    """Secrets have no flag, because command lines are visible to other users."""
    variable, text = secret_setting("GATEWAY_SECRET")
    previous = _previous_keys()
    if text is None and previous:
        raise Failure("previous secrets are set, but GATEWAY_SECRET is not", ExitCode.MISUSE)
    return None if text is None else _keys(variable, text, previous)


def _previous_keys() -> list[Keys]:
    variable, text = secret_setting("GATEWAY_PREVIOUS_SECRETS")
    secrets = [line for line in (text or "").split("\n") if line.strip()]
    if len(secrets) == 1 and not variable.endswith("_FILE"):
        # A comma can also be part of a secret, so it only separates what could be whole secrets.
        parts = secrets[0].split(",")
        secrets = parts if all(len(part.strip()) >= MIN_SECRET_CHARACTERS for part in parts) else secrets
    return [_keys(variable, secret) for secret in secrets]


def secret_setting(variable: str) -> tuple[str, str | None]:
    """Return which of a variable and its _FILE form is set, and the text that it gives."""
    text, file = os.environ.get(variable), os.environ.get(f"{variable}_FILE")
    if text and file:
        raise Failure(f"set {variable} or {variable}_FILE, not both", ExitCode.MISUSE)
    if not file:
        return variable, text or None
    try:
        return f"{variable}_FILE", Path(file).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Failure(f"{variable}_FILE must hold UTF-8 text", ExitCode.MISUSE) from None
    except OSError as error:
        raise Failure(f"{variable}_FILE: {error}", ExitCode.MISUSE) from None


def _keys(variable: str, secret: str, previous: Sequence[Keys] = ()) -> Keys:
    try:
        # A final newline comes and goes with the way a secret is stored, and must not change the keys.
        return Keys(secret.strip(), previous)
    except ValueError as error:
        raise Failure(f"{variable}: {error}", ExitCode.MISUSE) from None


def required_keys(contracts: list[Contract]) -> Keys | None:
    return require_secret(contracts, configured_keys())


def require_secret(contracts: Iterable[Contract], keys: Keys | None) -> Keys | None:
    protecting = [contract.name for contract in contracts if contract.protects]
    if keys is None and protecting:
        raise Failure(
            f"{', '.join(protecting)} protects tagged values, so it needs a secret.\n"
            "  fix: set GATEWAY_SECRET or GATEWAY_SECRET_FILE; `openssl rand -hex 32` makes one"
        )
    return keys
