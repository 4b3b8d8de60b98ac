"""Loads what commands work on, and turns failures into messages and exit codes."""

import os
from pathlib import Path

import click

from gateway.cli.common import ExitCode, Failure
from gateway.contract.diagnostics import ContractError
from gateway.contract.load import load_contracts
from gateway.contract.model import Contract
from gateway.pipeline.keys import Keys


def contracts_in(folder: Path) -> list[Contract]:
    try:
        return load_contracts(folder)
    except ContractError as error:
        click.echo(str(error), err=True)
        raise Failure(f"the contracts in {folder} have errors") from None


def one_contract_in(folder: Path) -> Contract:
    contracts = contracts_in(folder)
    if len(contracts) > 1:
        example = contracts[0].spot.file.path.parent
        raise Failure(
            f"{folder} has {len(contracts)} contracts: name one, such as {example}", ExitCode.MISUSE
        )
    return contracts[0]


def configured_keys() -> Keys | None:
    """The secret has no flag, because command lines are visible to other users."""
    secret, file = os.environ.get("GATEWAY_SECRET"), os.environ.get("GATEWAY_SECRET_FILE")
    if secret and file:
        raise Failure("set GATEWAY_SECRET or GATEWAY_SECRET_FILE, not both", ExitCode.MISUSE)
    try:
        text = Path(file).read_text(encoding="utf-8-sig") if file else secret or ""
        # A final newline comes and goes with the way a secret is stored, and must not change the keys.
        return Keys(text.strip()) if text or file else None
    except UnicodeDecodeError:
        raise Failure("GATEWAY_SECRET_FILE must hold UTF-8 text", ExitCode.MISUSE) from None
    except (OSError, ValueError) as error:
        raise Failure(f"GATEWAY_SECRET{'_FILE' if file else ''}: {error}", ExitCode.MISUSE) from None


def required_keys(contracts: list[Contract]) -> Keys | None:
    keys = configured_keys()
    protecting = [contract.name for contract in contracts if contract.protects]
    if keys is None and protecting:
        raise Failure(
            f"{', '.join(protecting)} protects tagged values, so it needs a secret.\n"
            "  fix: set GATEWAY_SECRET or GATEWAY_SECRET_FILE; `openssl rand -hex 32` makes one"
        )
    return keys
