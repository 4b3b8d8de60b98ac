"""Joins a contract to a registry: publishes its outputs' schemas and finds its writers'."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

from gateway.contract.framings import LAYOUTS
from gateway.contract.model import Contract, Output, Version
from gateway.contract.schema_files import self_contained
from gateway.pipeline.keys import Keys
from gateway.pipeline.output_schema import output_schema, policies_by_path
from gateway.pipeline.pipeline import MAX_COMPILED_SCHEMAS, Pipeline
from gateway.registry.interface import RegisteredSchema, Registry, RegistryUnavailable
from gateway.schema.formats import parse_schema
from gateway.schema.identifiers import IdKind, SchemaId
from gateway.schema.model import Format, Schema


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


class Postponed(Exception):
    """A schema must be looked up, and nothing may wait for the registry now."""


class ContractSchemas:
    """Its calls raise RegistryUnavailable on an outage."""

    def __init__(
        self,
        contract: Contract,
        registry: Registry,
        keys: Keys | None,
        may_wait: Callable[[], bool] = lambda: True,
    ) -> None:
        self._may_wait = may_wait
        self._contract = contract
        self._registry = registry
        self._keys = keys
        self._ids: dict[str, SchemaId] = {}
        self._published: set[str] = set()
        self._revisions: Mapping[int, Sequence[Schema]] | None = None

    def publish(self, output: Output) -> None:
        """Raises RegistryRefusal if the registry will not take a schema."""
        if output.topic in self._published:
            return
        ids = {
            each.name: self._publish(each.subject, each.version.schema.format, output_schema(each), kind)
            for each in output.by_event
            if (kind := LAYOUTS[each.version.framing].kind)
        }
        if (key := self._contract.published_key(output)) and (kind := LAYOUTS[key.framing].kind):
            # Keys keep their producers' IDs. Tools that go by a topic's subjects need this one even so.
            subject = output.subject_for(key.schema, "key")
            self._publish(subject, key.schema.format, self_contained(key.schema).text, kind)
        self._ids = self._ids | ids
        self._published.add(output.topic)

    def _publish(self, subject: str, format: Format, text: str, kind: IdKind) -> SchemaId:
        contract = self._contract
        return self._registry.publish(
            subject,
            format=format,
            text=text,
            compatibility=contract.compatibility,
            owner=contract.name,
            kind=kind,
        )

    def find(self, identifier: SchemaId) -> Schema | None:
        if not self._may_wait():
            raise Postponed
        registered = self._registry.schema(identifier)
        return _parsed(registered) if registered else None

    def _history(self, version: Version) -> list[Schema]:
        contract = self._contract
        # Producers register what they like under the source's subject.
        if version.topic == contract.source or "none" in (contract.source_framing, version.framing):
            return []
        outputs = Output(topic=version.topic, version=version, policies={}).by_event
        return [_parsed(found) for each in outputs for found in self._registry.revisions(each.subject)]

    def pipeline(self, outputs: Sequence[Output]) -> Pipeline:
        """The values of an output that is not published can be compared, and not written."""
        contract = self._contract
        if self._revisions is None:
            self._revisions = {number: self._history(each) for number, each in contract.versions.items()}
        return Pipeline(
            contract,
            outputs,
            schema_ids=self._ids,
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
