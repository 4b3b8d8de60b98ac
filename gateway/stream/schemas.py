"""Joins a contract to a registry: publishes its outputs' schemas and finds its writers'."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from uuid import UUID

from gateway.contract.model import Contract, Output
from gateway.pipeline.keys import Keys
from gateway.pipeline.output_schema import output_schema, policies_by_path
from gateway.pipeline.pipeline import MAX_COMPILED_SCHEMAS, Pipeline
from gateway.registry.interface import RegisteredSchema, Registry, RegistryUnavailable
from gateway.schema.formats import parse_schema
from gateway.schema.model import Format, Schema


def subject_of(topic: str) -> str:
    return f"{topic}-value"


def key_id(output: Output, keys: Keys | None) -> tuple[str, ...]:
    """Return the ID of the secret that the output's values depend on, if they do, then those it may replace.

    Hashes and deterministic ciphertext must equal earlier ones, so for them it may replace none.
    """
    policies = {stated.partition(" ")[0] for stated in policies_by_path(output).values()}
    if keys and policies & {"hash", "encrypt-deterministic"}:
        return (keys.id,)
    return tuple(each.id for each in keys.with_previous) if keys and "encrypt" in policies else ()


def fingerprint(contract: Contract, output: Output, keys: Keys | None) -> str:
    """Changes with anything that could change what a source record becomes in this output."""
    secret_id = next(iter(key_id(output, keys)), None)
    parts = (contract.digest, sorted(policies_by_path(output).items()), secret_id)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


class ContractSchemas:
    """Its calls raise RegistryUnavailable on an outage."""

    def __init__(self, contract: Contract, registry: Registry, keys: Keys | None) -> None:
        self._contract = contract
        self._registry = registry
        self._keys = keys
        self._ids: dict[str, int] = {}
        self._revisions: Mapping[int, Sequence[Schema]] | None = None

    def publish(self, output: Output) -> None:
        """Raises RegistryRefusal if the registry will not take the schema."""
        if output.topic not in self._ids:
            self._ids[output.topic] = self._registry.publish(
                subject_of(output.topic),
                format=output.version.schema.format,
                text=output_schema(output),
                compatibility=self._contract.compatibility,
                owner=self._contract.name,
            )

    def find(self, identifier: int | UUID) -> Schema | None:
        registered = self._registry.schema(identifier)
        return _parsed(registered) if registered else None

    def pipeline(self, outputs: Sequence[Output]) -> Pipeline:
        """An output that is not published gets the schema ID 0: its values can be compared, not written."""
        if self._revisions is None:
            self._revisions = {
                version.number: [
                    _parsed(each) for each in self._registry.revisions(subject_of(version.topic))
                ]
                for version in self._contract.versions.values()
                # Producers register what they like under the source's subject.
                if version.topic != self._contract.source
            }
        return Pipeline(
            self._contract,
            outputs,
            schema_ids={output.topic: self._ids.get(output.topic, 0) for output in outputs},
            find_schema=self.find,
            keys=self._keys,
            revisions=self._revisions,
        )


def _parsed(registered: RegisteredSchema) -> Schema:
    try:
        return _parse_cached(registered.format, registered.text, tuple(registered.references.items()))
    except OSError as outage:  # The Protobuf compiler's.
        raise RegistryUnavailable(f"a schema could not be compiled: {outage}") from None


@lru_cache(MAX_COMPILED_SCHEMAS)
def _parse_cached(format_: Format, text: str, references: tuple[tuple[str, str], ...]) -> Schema:
    return parse_schema(format_, text, dict(references))
