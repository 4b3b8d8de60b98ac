"""A baseline in a schema registry: every version under each output's subject. It is only read."""

from collections.abc import Iterator, Sequence

from gateway.check.baseline import BaselineUnavailable
from gateway.check.compatibility import Revision, check_revisions
from gateway.check.protection import check_policies, check_undeclared
from gateway.contract.diagnostics import Diagnostic
from gateway.contract.load import Reading
from gateway.contract.model import Output
from gateway.contract.places import MAP_KEY, VALUES_ONLY, Place
from gateway.pipeline.outputs import published_schema
from gateway.registry.interface import Registry, RegistryUnavailable
from gateway.schema.codecs import with_message_of
from gateway.schema.formats import normal_form, parse_schema
from gateway.schema.model import Schema, SchemaError


class RegistryBaseline:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def compare(self, readings: Sequence[Reading]) -> Iterator[Diagnostic]:
        for reading in (event for each in readings for event in each.by_event().values()):
            for output in reading.contract.outputs if reading.contract else ():
                if output.version.framing == "none":
                    continue
                try:
                    yield from self._compare(reading, output)
                except RegistryUnavailable as error:
                    fix = "check the URL, and the GATEWAY_REGISTRY_* credentials"
                    yield BaselineUnavailable(str(error), fix).finding(reading.path)
                    return
                except SchemaError as error:
                    message = f"a schema of {output.subject} cannot be read: {error.message}"
                    fix = "delete that version from the registry, or use another topic"
                    yield (output.version.spot / "topic").diagnostic("cannot-tell", message, fix)

    def _compare(self, reading: Reading, output: Output) -> Iterator[Diagnostic]:
        assert reading.contract and reading.document
        new = output.version.schema
        history = [
            Revision(
                schema=with_message_of(new, parse_schema(each.format, each.text, each.references)),
                label=f"with ID {each.id}",
            )
            for each in self._registry.revisions(output.subject)
        ]
        if not history:
            return
        latest = history[-1].schema
        # A chained contract passes on the marks of values that reach it protected.
        arriving = _marks(output.version.schema)
        if not any(each.code == "tag-without-policy" for each in reading.errors):
            marks = {path: mark for path, mark in _marks(latest).items() if arriving.get(path) != mark}
            accepted = bool(reading.document.protection_reason)
            yield from check_policies(
                marks, latest.type, output, reading.contract.spot, accepted=accepted, untagged_too=True
            )
            yield from check_undeclared(marks, output.version, reading.contract, accepted=accepted)
            # As in the registry, imported types are written in, and protected properties lack their limits.
            new = published_schema(output)
            if new.format == latest.format and normal_form(new) == normal_form(latest):
                return
        yield from check_revisions(reading, output.version, new, history, [reading.contract.compatibility])


def _marks(schema: Schema) -> dict[str, str]:
    return {
        leaf.path: leaf.protected_by
        for leaf in Place(schema.type).leaves()
        if leaf.protected_by and not (leaf.path.endswith(MAP_KEY) and leaf.protected_by.endswith(VALUES_ONLY))
    }
