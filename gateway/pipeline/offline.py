"""Runs records through a contract with no broker or registry."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from gateway.contract.model import Contract, Version
from gateway.pipeline import framing
from gateway.pipeline.compiler import output_reader
from gateway.pipeline.keys import Keys
from gateway.pipeline.outcome import Headers, Outcome, Violation, rejection
from gateway.pipeline.pipeline import Pipeline
from gateway.schema.avro.binary import too_deep
from gateway.schema.codecs import compile_encoder
from gateway.schema.fit import Fitters
from gateway.schema.model import Schema
from gateway.schema.plain import to_plain
from gateway.schema.values import ValueFault


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    # For each output that the record reaches, its value as JSON spells it.
    values: dict[str, Any]
    violations: tuple[Violation, ...]
    warnings: tuple[Violation, ...]


class OfflineContract:
    """Covers every output that is not retired, shadow ones included."""

    def __init__(self, contract: Contract, keys: Keys | None) -> None:
        self.contract = contract
        outputs = [output for output in contract.outputs if output.version.state != "retired"]
        self._schemas: list[Schema] = []
        self._pipeline = Pipeline(
            contract,
            outputs,
            schema_ids={output.topic: 0 for output in outputs},
            find_schema=lambda identifier: self._schemas[int(identifier)],
            keys=keys,
        )
        self._readers = [output_reader(output) for output in outputs]
        self._starts = [len(framing.full_prefix(0, output.version.schema)) for output in outputs]
        self._encoders: dict[int, Callable[[Any], bytes]] = {}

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
        framed = framing.full_prefix(self._schemas.index(writer), writer) + payload
        return self._verdict(self._pipeline.process(framed, key, [*headers, *stated], timestamp))

    def check_value(
        self,
        value: Any,
        *,
        version: int | None = None,
        key: bytes | None = None,
        headers: Headers = (),
        timestamp: int = 0,
    ) -> Verdict:
        """Take a JSON value as a producer would send it: in `version`, or else in one that it fits."""
        faults = []
        for candidate in self._candidates(value, version):
            try:
                payload = self._encoder(candidate)(value)
            except (ValueFault, RecursionError) as fault:
                faults.append(fault if isinstance(fault, ValueFault) else too_deep())
                continue
            return self.check_bytes(
                payload, candidate.schema, version=version, key=key, headers=headers, timestamp=timestamp
            )
        return self.refuse(faults[0])

    def refuse(self, fault: ValueFault) -> Verdict:
        return self._verdict(
            rejection("decode", fault.rule, fault.message, fault.field, self._pipeline.topics)
        )

    def _candidates(self, value: Any, version: int | None) -> Iterator[Version]:
        """Yield the version with the most of the value's fields first: its faults are the ones to report."""
        versions = self.contract.versions
        if version is not None:
            yield versions[version]
            return
        names = value.keys() if isinstance(value, dict) else set()
        yield from sorted(
            versions.values(),
            key=lambda v: (
                len(names - getattr(v.type, "fields", {}).keys()),
                v.number != self.contract.default_version,
            ),
        )

    def _encoder(self, version: Version) -> Callable[[Any], bytes]:
        if version.number not in self._encoders:
            fit = Fitters(from_json=True, nameable=None).fitter(version.type, "")
            write = compile_encoder(version.schema)
            self._encoders[version.number] = lambda value: write(fit(value))
        return self._encoders[version.number]

    def _verdict(self, outcome: Outcome) -> Verdict:
        found, *encoded = outcome
        values = {
            output.topic: to_plain(read(data, start), output.version.type)
            for output, read, start, data in zip(
                self._pipeline.outputs, self._readers, self._starts, encoded, strict=True
            )
            if data is not None
        }
        return Verdict(
            values=values,
            violations=tuple(each for each in found if each.blocks),
            warnings=tuple(each for each in found if not each.blocks),
        )
