"""The verdict on one record, by the compiled path that the running contract takes.

A reply holds no value, and the keys are thrown away, so nobody can learn what a value hashes to.
"""

import base64
import secrets
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from gateway.contract.model import Contract
from gateway.pipeline.framing import SCHEMA_ID_HEADER, VERSION_HEADER
from gateway.pipeline.keys import Keys
from gateway.pipeline.offline import OfflineContract, as_running
from gateway.pipeline.outcome import Headers, Stage, Violation
from gateway.pipeline.pipeline import Pipeline
from gateway.registry.interface import Registry
from gateway.schema.jsonschema.text import BadJson, load
from gateway.stream.schemas import ContractSchemas
from gateway.web.model import Model
from gateway.web.snapshot import now_ms


class BadRequest(Exception):
    """Its text quotes nothing of the request."""


class ValidationRequest(BaseModel):
    """One of `value` and `value_base64` is required."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, hide_input_in_errors=True)

    value: Any = Field(default=None, description="As `gateway try` reads it. Null is a tombstone.")
    value_base64: str | None = Field(default=None, description="The bytes that a serializer gives.")
    version: int | None = Field(default=None, description="By default, the record's own shape tells.")
    key: str | None = None
    key_base64: str | None = None
    headers: dict[str, str | None] = {}
    headers_base64: dict[str, str] = {}
    timestamp: int | None = Field(
        default=None, ge=0, lt=2**63, description="In milliseconds. By default, now."
    )


class Finding(Model):
    stage: Stage
    rule: str
    field: str
    message: str
    outputs: tuple[str, ...]
    """The topics that the record would miss because of this."""


class Verdict(Model):
    valid: bool
    """False if the record would become a dead letter."""
    outputs: list[str]
    """The topics that it would reach."""
    violations: list[Finding]
    warnings: list[Finding]


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidate:
    """A record to judge. Its value is wire bytes, a JSON value, or None for a tombstone."""

    value: Any
    version: int | None = None
    key: bytes | None = None
    headers: Headers = ()
    timestamp: int | None = None


def read_candidate(body: bytes) -> Candidate:
    try:
        request = ValidationRequest.model_validate(load(body))
    except BadJson as fault:
        raise BadRequest(f"The body is refused at line {fault.line}: {fault.message}.") from None
    except ValidationError as failure:
        error = failure.errors(include_input=False)[0]
        # Any other name in the error's place is the caller's, and could be a value.
        if error["loc"] and (name := error["loc"][0]) in ValidationRequest.model_fields:
            raise BadRequest(f"{name}: {error['msg']}.") from None
        known = ", ".join(ValidationRequest.model_fields)
        raise BadRequest(f'Send {{"value": RECORD}}. The only keys beside it are of: {known}.') from None
    if ("value" in request.model_fields_set) == (request.value_base64 is not None):
        raise BadRequest("Give one of value and value_base64.")
    if request.key is not None and request.key_base64 is not None:
        raise BadRequest("Give key or key_base64, not both.")
    return Candidate(
        value=request.value if request.value_base64 is None else _decoded(request.value_base64, "value"),
        version=request.version,
        key=_encoded(request.key) if request.key_base64 is None else _decoded(request.key_base64, "key"),
        headers=[
            *((name, _encoded(text)) for name, text in request.headers.items()),
            *((name, _decoded(text, "headers")) for name, text in request.headers_base64.items()),
        ],
        timestamp=request.timestamp,
    )


def _encoded(text: str | None) -> bytes | None:
    return None if text is None else text.encode()


def _decoded(text: str, name: str) -> bytes:
    try:
        # `base64` breaks its output into lines.
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise BadRequest(f"{name}_base64 is not base64.") from None


class Validator:
    """Serves one revision of a contract. Give it JSON values from one thread, and wire bytes from one."""

    def __init__(self, contract: Contract, registry: Registry) -> None:
        self.contract = contract
        self._registry = registry
        self._keys = Keys(secrets.token_hex(32))
        self._running = as_running(contract)

    @cached_property
    def _offline(self) -> OfflineContract:
        return OfflineContract(self._running, self._keys)

    @cached_property
    def _pipeline(self) -> Pipeline:
        return ContractSchemas(self._running, self._registry, self._keys).pipeline(self._running.outputs)

    def judge(self, record: Candidate) -> Verdict:
        """Raises BadRequest, and for wire bytes RegistryUnavailable."""
        if record.version is not None and record.version not in self.contract.versions:
            raise BadRequest(f"The contract's versions are {', '.join(map(str, self.contract.versions))}.")
        timestamp = now_ms() if record.timestamp is None else record.timestamp
        if record.value is None:
            return _verdict([output.topic for output in self._running.outputs], ())
        if not isinstance(record.value, bytes):
            # The value is encoded here, so a header that names its writer's schema does not apply.
            headers = [each for each in record.headers if each[0] != SCHEMA_ID_HEADER]
            checked = self._offline.check_value(
                record.value,
                version=record.version,
                key=record.key,
                headers=headers,
                timestamp=timestamp,
            )
            return _verdict(list(checked.values), checked.violations + checked.warnings)
        stated = [] if record.version is None else [(VERSION_HEADER, b"%d" % record.version)]
        pipeline = self._pipeline
        pipeline.forget_unknown_schemas()
        found, *values = pipeline.process(record.value, record.key, [*record.headers, *stated], timestamp)
        reached = [topic for topic, value in zip(pipeline.topics, values, strict=True) if value is not None]
        return _verdict(reached, found)


def _verdict(outputs: list[str], found: tuple[Violation, ...]) -> Verdict:
    def findings(*, blocks: bool) -> list[Finding]:
        return [Finding.model_validate(each, from_attributes=True) for each in found if each.blocks == blocks]

    violations = findings(blocks=True)
    return Verdict(
        valid=not violations, outputs=outputs, violations=violations, warnings=findings(blocks=False)
    )
