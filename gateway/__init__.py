"""A data-contract gateway for Kafka. docs/python.md describes these names, and `gateway.faust`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gateway.api.contract import DataContract, InvalidRecord, Validation, load_contract
    from gateway.contract.diagnostics import ContractError
    from gateway.pipeline.ciphertext import Keyring, MissingKey, Undecryptable
    from gateway.pipeline.outcome import Violation
    from gateway.schema.natural import Variant

__all__ = [
    "ContractError",
    "DataContract",
    "InvalidRecord",
    "Keyring",
    "MissingKey",
    "Undecryptable",
    "Validation",
    "Variant",
    "Violation",
    "load_contract",
]

_HOMES = ("pipeline.ciphertext", "contract.diagnostics", "pipeline.outcome", "schema.natural", "api.contract")

# Hidden from type checkers, which would otherwise accept any name.
if not TYPE_CHECKING:

    def __getattr__(name):
        """Import at first use, so that the command line starts quickly."""
        for home in _HOMES if name in __all__ else ():
            if found := getattr(import_module(f"gateway.{home}"), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module 'gateway' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
