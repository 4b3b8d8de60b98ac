"""Turns samples, or made-up records, into checked records for a contract's source."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from random import Random
from typing import Any, NamedTuple

from gateway.api.checking import Judge
from gateway.check.examples import example_input
from gateway.check.sample_keys import SampleKeys
from gateway.contract.document import ExampleDocument
from gateway.contract.model import Contract, Version
from gateway.contract.places import Place
from gateway.pipeline.compiler import compile_reader
from gateway.pipeline.offline import Verdict
from gateway.pipeline.outcome import Headers
from gateway.samples import check_samples
from gateway.schema.model import Schema
from gateway.schema.natural import NaturalFitters, natural_speller, plain_speller
from gateway.schema.types import Record
from gateway.schema.values import ValueFault
from gateway.traffic.generating import Records


class Prepared(NamedTuple):
    verdict: Verdict
    # Under a key schema, its payload with no frame.
    key: bytes | None


def unknown_key_paths(contract: Contract, paths: Sequence[str]) -> list[str]:
    versions = (each for version in contract.versions.values() for each in version.by_event)
    known = {place.path for each in versions for place in Place(each.type).walk()}
    return [path for path in paths if path not in known or "[]" in path]


class Preparer(Judge):
    """Takes each record's key from its value before the checks, because they look at the key too."""

    def __init__(
        self, contract: Contract, key_paths: Sequence[str], headers: Headers, timestamp: int
    ) -> None:
        super().__init__(contract)
        self._paths = [path.split(".") for path in key_paths]
        self._headers, self._timestamp = headers, timestamp
        self._key: bytes | None = None
        self._keys = SampleKeys(contract.key, NaturalFitters()) if contract.key else None
        self._key_maker = cache(self._compile_key)

    def samples(self, file: io.BufferedReader, version: int | None) -> Iterator[Prepared]:
        for verdict in check_samples(file, self, version=version, timestamp=self._timestamp):
            yield Prepared(verdict, self._key)

    def generated(
        self, examples: Mapping[str, ExampleDocument], version: int | None, seed: int
    ) -> Iterator[Prepared]:
        """Never ends. Raises CannotGenerate."""
        contract, random = self.contract, Random(seed)
        number = version or (contract.adopted.number if contract.adopted else contract.default_version)
        sound = [
            verdict.sent
            for name, each in examples.items()
            if each.version in (None, number)
            and each.event in (None, *contract.event_names)
            and not (
                verdict := self.check_value(
                    example_input(contract, name, each), version=each.version, event=each.event
                )
            ).violations
            and verdict.sent
        ]

        def records(event: Contract, of: Version) -> Records:
            return Records(
                event,
                of,
                random,
                judge=self,
                check=lambda payload: self.check_bytes(payload, of.schema, version=version),
                examples=[compile_reader(writer)(data, 0) for writer, data in sound if writer is of.schema],
            )

        makers = [records(event, event.versions[number]) for event in contract.by_event]
        while True:
            yield Prepared(random.choice(makers).next(), self._key)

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
        self._key, refusal = None, None
        try:
            if self._paths or self.contract.key:
                self._key = self._key_maker(writer)(payload)
        except ValueFault as fault:
            refusal = self.refuse(fault)
            refusal = replace(refusal, violations=(replace(refusal.violations[0], stage="encode"),))
        key, headers = self._key, self._headers
        if self._keys and key is not None:
            key, about_key = self._keys.frame(key)
            headers = [*headers, *about_key]
        verdict = super().check_bytes(
            payload, writer, version=version, key=key, headers=headers, timestamp=self._timestamp
        )
        if refusal is None:
            return verdict
        # With no key it cannot be sent as it was asked for. Its own faults say more than that,
        # but no rule runs on a record whose key the key schema refuses.
        own = [each for each in verdict.violations if not self._keys or each.stage in ("identify", "decode")]
        return replace(verdict, sent=None) if own else refusal

    def _compile_key(self, writer: Schema) -> Callable[[bytes], bytes]:
        read, key, keys = compile_reader(writer), self.contract.key, self._keys
        if key is None or keys is None:
            as_plain = plain_speller(writer.type)
            return lambda payload: _key_text(self._at_path(as_plain(read(payload, 0))))
        as_natural, type_ = natural_speller(writer.type), key.schema.type

        def make(payload: bytes) -> bytes:
            value = as_natural(read(payload, 0))
            if self._paths:
                value = self._at_path(value)
            if isinstance(type_, Record) and isinstance(value, dict):
                value = {name: value[name] for name in type_.fields if name in value}
            return keys.payload(value)

        return make

    def _at_path(self, record: Any) -> Any:
        for path in self._paths:
            value = record
            for step in path:
                value = value.get(step) if isinstance(value, dict) else None
            if value is not None:
                return value
        raise ValueFault("missing-key", "the record has no value there for --key", ".".join(self._paths[0]))


def _key_text(value: Any) -> bytes:
    if type(value) not in (str, int):
        raise ValueFault("wrong-type", "--key must name text or a whole number", "$key")
    return str(value).encode()
