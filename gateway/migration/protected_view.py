"""Shows a source record as its outputs would have shown it, had it passed the rules."""

import secrets
from dataclasses import replace
from functools import cache
from typing import Any

from gateway.contract.document import Policy
from gateway.contract.model import Contract, Output
from gateway.migration.rehearse_examples import PROTECTED, Redactor
from gateway.pipeline.compiler import output_reader
from gateway.pipeline.dead_letter import Envelope
from gateway.pipeline.framing import forwarded_headers
from gateway.pipeline.keys import Keys
from gateway.pipeline.outcome import Headers, Violation
from gateway.pipeline.protection import Protection
from gateway.registry.interface import Registry
from gateway.schema.natural import plain_speller
from gateway.stream.schemas import ContractSchemas


class ProtectedView:
    """Without `keys`, what would be hashed or encrypted is redacted: a hash under another secret misleads."""

    def __init__(self, contract: Contract, registry: Registry, keys: Keys | None) -> None:
        policies: dict[str, Policy] = {
            tag: policy if keys or policy in ("keep", "mask") else "redact"
            for tag, policy in contract.policies.items()
        }
        keys = keys or Keys(secrets.token_hex(32))
        versions = {number: version.without_rules() for number, version in contract.versions.items()}
        outputs = [Output(topic=v.topic, version=v, policies=policies) for v in versions.values()]
        self._redactor = Redactor(contract)
        # An adopted version is never protected, so often only its successor has tags.
        self._undertagged = {each for each in versions.values() if self._redactor.hides_more_than(each)}
        self._preferred = cache(
            lambda own: sorted(
                outputs, key=lambda o: (o.version in self._undertagged, o.version.number != own)
            )
        )
        schemas = ContractSchemas(
            replace(contract, versions=versions, undeclared="drop", key=None), registry, keys
        )
        # It has no outputs, and tells what a record is.
        self.pipeline = schemas.pipeline(())
        self._pipelines = {output: schemas.pipeline([output]) for output in outputs}
        self._envelope_for = cache(lambda output: Protection(output, keys).envelope())
        self._reader, self._speller = cache(output_reader), cache(plain_speller)

    def forget_unknown_schemas(self) -> None:
        for pipeline in (self.pipeline, *self._pipelines.values()):
            pipeline.forget_unknown_schemas()

    def show(self, record: Envelope, timestamp: int) -> dict[str, Any] | Violation:
        """Return the record, in its own version if that hides enough, or else why it cannot be shown."""
        key, value, headers = record.key, record.value, record.headers
        if value is None:
            return self._envelope(self._preferred(None)[0], key, headers) | {"value": None}
        own = self.pipeline.identify(value, key, headers, timestamp)
        causes: list[Violation] = []
        for output in self._preferred(own and own.number):
            pipeline = self._pipelines[output]
            found, protected = pipeline.process(value, key, headers, timestamp)
            if protected is None:
                causes += [each for each in found if each.blocks]
                continue
            written, start = pipeline.written(output, protected)
            version, type_ = output.version, written.version.type
            decoded = self._reader(written)(protected, start)
            if version in self._undertagged:
                shown = self._redactor.redact(decoded, type_, self._redactor.tagged_envelope(key, headers))
            else:
                shown = self._speller(type_)(decoded)
            return self._envelope(output, key, headers) | {"version": version.number, "value": shown}
        return causes[0]

    def _envelope(self, output: Output, key: bytes | None, headers: Headers) -> dict[str, Any]:
        if output.version in self._undertagged:
            return {"key": None if key is None else PROTECTED}
        protect, headers = self._envelope_for(output), forwarded_headers(headers)
        return envelope_text(*protect(key, headers)) if protect else envelope_text(key, headers)


def envelope_text(key: bytes | None, headers: Headers) -> dict[str, Any]:
    return {"key": _text(key), "headers": [[name, _text(value)] for name, value in headers]}


def _text(content: bytes | None) -> str | None:
    return None if content is None else content.decode(errors="backslashreplace")
