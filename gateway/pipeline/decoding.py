"""Reads Protobuf and JSON input. Their bytes say which field is which, so the version's schema reads them."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any, TypeAlias

from gateway.contract.model import Contract, Version
from gateway.pipeline.outcome import Violation
from gateway.schema.demand import Demand
from gateway.schema.model import Schema

# From bytes, and the payload's position, to their value. It raises ValueFault.
Decode: TypeAlias = Callable[[bytes, int], Any]
Parser: TypeAlias = Callable[[Demand], Callable[[bytes, int], tuple[Any, Any]]]

MAX_DRIFT_FIELDS = 20
_FATES = {"drop": ", so it is dropped", "keep": "; only open JSON objects keep it", "reject": ""}


def drift(paths: Iterable[str], policy: str, topics: tuple[str, ...]) -> tuple[Violation, ...]:
    blocks = policy == "reject"
    return tuple(
        Violation(
            stage="decode",
            rule="undeclared-field",
            field=path,
            message="the contract does not declare this field" + _FATES[policy],
            outputs=topics if blocks else (),
            blocks=blocks,
        )
        for path in sorted(paths)[:MAX_DRIFT_FIELDS]
    )


def tolerant_decoder(schema: Schema) -> Decode:
    """Unknown Protobuf fields are left out, and undeclared JSON properties are kept."""
    if schema.format == "JSON":
        from gateway.schema.jsonschema import codec

        return codec.decoder(schema)
    from gateway.schema.protobuf import decode

    return decode.decoder(schema, on_unknown=len)


def partial_decoder(schema: Schema, demand: Demand) -> Decode:
    """Give at least the demanded parts, even of JSON that is not valid elsewhere."""
    if schema.format == "JSON":
        from gateway.schema.jsonschema.peek import peeker

        return peeker(schema, demand) or tolerant_decoder(schema)
    from gateway.schema.protobuf import decode

    return decode.decoder(schema, demand=demand, on_unknown=len)


class Decoding:
    """One route's decoder. After each record, `noted` has the paths of its undeclared fields."""

    def __init__(self, contract: Contract, version: Version, writer: Schema, topics: tuple[str, ...]) -> None:
        self.noted: set[str] = set()
        schema, policy = version.schema, contract.undeclared
        name: Callable[[str], str]
        # Where the format has one, what makes a decoder that also gives the parsed message.
        self.parser: Parser | None = None
        if schema.format == "JSON":
            from gateway.schema.jsonschema import codec

            self.decode = codec.decoder(
                schema, undeclared=policy, on_undeclared=self.noted.add, never_kept=contract.tagged_names
            )
            name = _some_property
        else:
            from gateway.schema.protobuf import decode, model, resolution, shadow

            self.decode = decode.decoder(schema, on_unknown=self.noted.update)
            if shadow.can_be_exact(model.root_of(schema)):
                self.parser = partial(decode.parser, schema, on_unknown=self.noted.update)
            name = partial(resolution.written_path, reader=schema, writer=writer)
            policy = "drop" if policy == "keep" else policy
        self._drift = lru_cache(64)(lambda paths: drift(map(name, paths), policy, topics))

    def take_drift(self) -> tuple[Violation, ...]:
        paths = frozenset(self.noted)
        self.noted.clear()
        return self._drift(paths)


def _some_property(path: str) -> str:
    """A property's name may be data, as a map's key is."""
    return f"{path}.*" if path else "*"
