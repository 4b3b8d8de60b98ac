"""Runs Python values through a contract, with no broker or registry."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from gateway.contract.model import Contract, Output, Version
from gateway.pipeline.keys import Keys
from gateway.pipeline.offline import OfflineContract, Verdict, as_running
from gateway.pipeline.outcome import Headers
from gateway.schema.codecs import compile_encoder
from gateway.schema.natural import NaturalFitters, natural_speller
from gateway.schema.values import ValueFault

_MAX_FAULTS = 100


class Judge(OfflineContract):
    """Says what the running contract would do with a record. It gives no values: its keys are made up."""

    def __init__(self, contract: Contract) -> None:
        super().__init__(as_running(contract), Keys(secrets.token_hex(32)))

    def _spelled(self, output: Output, data: bytes, start: int) -> Any:
        return None


class NaturalJudge(Judge):
    def __init__(self, contract: Contract) -> None:
        super().__init__(contract)
        self._fitters = NaturalFitters()

    def check_record(
        self,
        record: Any,
        *,
        version: int | None,
        event: str | None,
        key: bytes | None,
        headers: Headers,
        timestamp: int,
    ) -> Verdict:
        """Like `check_value`, with every way in which the record misses its schema."""
        verdict = self.check_value(
            record, version=version, event=event, key=key, headers=headers, timestamp=timestamp
        )
        if verdict.sent or verdict.violations[0].rule == "too-deep":
            return verdict
        meant = next(self._candidates(record, version, event))
        faults = {each.args: each for each in self._fitters.faults(record, meant.type)}
        found = [self.refuse(each).violations[0] for each in list(faults.values())[:_MAX_FAULTS]]
        return replace(verdict, violations=tuple(found) or verdict.violations)

    def _encoder(self, version: Version) -> Callable[[Any], bytes]:
        if version not in self._encoders:
            fit, write = self._fitters.fitter(version.type, ""), compile_encoder(version.schema)

            def encode(record: Any) -> bytes:
                try:
                    return write(fit(record))
                except UnicodeEncodeError:
                    raise ValueFault("bad-utf8", "a string has a lone surrogate") from None

            self._encoders[version] = encode
        return self._encoders[version]


class Converter(NaturalJudge):
    """Has one output: a version, in any state, with nothing protected."""

    def __init__(self, contract: Contract, version: Version) -> None:
        output = Output(
            topic=f"version {version.number}",
            version=replace(version, state="live"),
            policies=dict.fromkeys(
                [*contract.policies, *(t for o in contract.topics for t in o.policies)], "keep"
            ),
        )
        super().__init__(replace(contract, topics=(output,)))
        self._speller = cache(natural_speller)

    def _spelled(self, output: Output, data: bytes, start: int) -> Any:
        return self._speller(output.version.type)(self._readers[output](data, start))
