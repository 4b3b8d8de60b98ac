"""Runs records through a contract with no broker or registry."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

from gateway.contract.model import Contract, Output, Version
from gateway.pipeline import framing
from gateway.pipeline.compiler import output_reader
from gateway.pipeline.keys import Keys
from gateway.pipeline.outcome import Headers, Outcome, Violation, rejection
from gateway.pipeline.pipeline import Pipeline
from gateway.schema.avro.binary import too_deep
from gateway.schema.codecs import compile_encoder
from gateway.schema.fit import Fitters
from gateway.schema.model import Schema
from gateway.schema.natural import plain_speller
from gateway.schema.values import ValueFault


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    # For each output that the record reaches, its value as JSON spells it.
    values: dict[str, Any]
    violations: tuple[Violation, ...]
    warnings: tuple[Violation, ...]
    # The event type of those values, in a contract that has several.
    event: str = ""
    # The writer's schema and the payload, unless the value could not be encoded.
    sent: tuple[Schema, bytes] | None = None


def as_running(contract: Contract) -> Contract:
    """Leave out the outputs that are not written: a record that fails only for those is no dead letter."""
    unwritten = set(contract.outputs) - set(contract.written_outputs)
    return replace(contract, topics=tuple(each for each in contract.topics if each not in unwritten))


class OfflineContract:
    """Covers every output that is not retired, shadow ones included."""

    def __init__(self, contract: Contract, keys: Keys | None) -> None:
        self.contract = contract
        outputs = [output for output in contract.outputs if output.version.state != "retired"]
        self._schemas: list[Schema] = []
        self._unframed = contract.source_framing == "none"
        self._pipeline = Pipeline(
            contract,
            outputs,
            schema_ids={},
            find_schema=lambda identifier: self._schemas[cast(int, identifier)],
            keys=keys,
            made_up_as="none" if self._unframed else "confluent",
        )
        self._readers = {each: output_reader(each) for output in outputs for each in output.by_event}
        self._spellers = {each: plain_speller(each.version.type) for each in self._readers}
        self._encoders: dict[Version, Callable[[Any], bytes]] = {}

    def check_bytes(
        self,
        payload: bytes,
        writer: Schema,
        *,
        version: int | None = None,
        key: bytes | None = None,
        headers: Headers = (),
        timestamp: int = 0,
    ) -> Verdict:
        if writer not in self._schemas:
            self._schemas.append(writer)
        stated = [] if version is None else [(framing.VERSION_HEADER, b"%d" % version)]
        prefix = b"" if self._unframed else framing.full_prefix(self._schemas.index(writer), writer)
        outcome = self._pipeline.process(prefix + payload, key, [*headers, *stated], timestamp)
        return self._verdict(outcome, (writer, payload))

    def check_value(
        self,
        value: Any,
        *,
        version: int | None = None,
        event: str | None = None,
        key: bytes | None = None,
        headers: Headers = (),
        timestamp: int = 0,
    ) -> Verdict:
        """Take a JSON value as a producer would send it: in `version`, or else in one that it fits."""
        refusal = None
        for candidate in self._candidates(value, version, event):
            try:
                payload = self._encoder(candidate)(value)
            except (ValueFault, RecursionError) as fault:
                refusal = refusal or self.refuse(fault if isinstance(fault, ValueFault) else too_deep())
                continue
            verdict = self.check_bytes(
                payload, candidate.schema, version=version, key=key, headers=headers, timestamp=timestamp
            )
            # Any value can be sent as JSON, so only the pipeline finds that it does not fit.
            if candidate.schema.format != "JSON" or all(
                each.stage != "decode" for each in verdict.violations
            ):
                return verdict
            refusal = refusal or verdict
        assert refusal is not None
        return refusal

    def refuse(self, fault: ValueFault) -> Verdict:
        return self._verdict(
            rejection("decode", fault.rule, fault.message, fault.field, self._pipeline.topics)
        )

    def _candidates(self, value: Any, version: int | None, event: str | None) -> Iterator[Version]:
        """Yield the version with the most of the value's fields first: its faults are the ones to report."""
        contract = self.contract
        default = contract.adopted.number if self._unframed and contract.adopted else contract.default_version
        versions = [
            each
            for number in ([version] if version is not None else contract.versions)
            for each in contract.versions[number].by_event
            # Nothing but a header or a `when:` makes an unframed record of another version than the default.
            if event in (None, each.event)
            and (not self._unframed or each.when or number == (version or default))
        ]
        names = value.keys() if isinstance(value, dict) else set()
        yield from sorted(
            versions,
            key=lambda v: (len(names - getattr(v.type, "fields", {}).keys()), v.number != default),
        )

    def _encoder(self, version: Version) -> Callable[[Any], bytes]:
        if version.schema.format == "JSON":
            from gateway.schema.jsonschema.text import dump

            return dump
        if version not in self._encoders:
            fit = Fitters(from_json=True, nameable=None).fitter(version.type, "")
            write = compile_encoder(version.schema)
            self._encoders[version] = lambda value: write(fit(value))
        return self._encoders[version]

    def _spelled(self, output: Output, data: bytes, start: int) -> Any:
        return self._spellers[output](self._readers[output](data, start))

    def _verdict(self, outcome: Outcome, sent: tuple[Schema, bytes] | None = None) -> Verdict:
        found, *encoded = outcome
        values, event = {}, ""
        for output, data in zip(self._pipeline.outputs, encoded, strict=True):
            if data is not None:
                written, start = self._pipeline.written(output, data)
                values[output.topic] = self._spelled(written, data, start)
                event = written.version.event
        return Verdict(
            values=values,
            event=event,
            sent=sent,
            violations=tuple(each for each in found if each.blocks),
            warnings=tuple(each for each in found if not each.blocks),
        )
