"""A baseline in a schema registry: every version under each output's subjects. It is only read."""

from collections.abc import Iterator, Sequence

from gateway.check.baseline import BaselineUnavailable
from gateway.check.compatibility import Revision, check_revisions
from gateway.check.envelope import key_schema_changes
from gateway.check.protection import check_policies, check_undeclared
from gateway.contract.diagnostics import Diagnostic
from gateway.contract.load import Reading
from gateway.contract.model import Output
from gateway.contract.places import VALUES_ONLY, Place
from gateway.contract.schema_files import self_contained
from gateway.contract.source import Spot
from gateway.pipeline.outputs import published_schema
from gateway.registry.interface import RegisteredSchema, Registry, RegistryUnavailable
from gateway.schema.codecs import with_message_of
from gateway.schema.compatibility import revisions_to_compare
from gateway.schema.formats import normal_form, parse_schema
from gateway.schema.model import Schema, SchemaError


class RegistryBaseline:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def compare(self, readings: Sequence[Reading]) -> Iterator[Diagnostic]:
        for reading in (event for each in readings for event in each.by_event().values()):
            for output in reading.contract.outputs if reading.contract else ():
                try:
                    if output.version.framing != "none":
                        yield from self._compare(reading, output)
                    yield from self._compare_key(reading, output)
                except RegistryUnavailable as error:
                    fix = "check the URL, and the GATEWAY_REGISTRY_* credentials"
                    yield BaselineUnavailable(str(error), fix).finding(reading.path)
                    return
                except SchemaError as error:
                    yield _unreadable(output.version.spot / "topic", output.subject, error)

    def _compare_key(self, reading: Reading, output: Output) -> Iterator[Diagnostic]:
        assert reading.contract
        contract = reading.contract
        key, spot = contract.published_key(output), contract.spot / "key"
        if key is None or any(each.code == "nameless-record" for each in reading.errors):
            return
        subject = output.subject_for(key.schema, "key")
        new = with_message_of(key.schema, self_contained(key.schema))
        try:
            history = [_parsed(each, new) for each in self._registry.revisions(subject)]
        except SchemaError as error:
            yield _unreadable(spot, subject, error)
            return
        if history and not _is_same(new, history[-1]):
            earlier = revisions_to_compare(history, contract.compatibility) or history[-1:]
            yield from key_schema_changes(spot, new, earlier, has_new_id=True)

    def _compare(self, reading: Reading, output: Output) -> Iterator[Diagnostic]:
        assert reading.contract and reading.document
        new = output.version.schema
        history = [
            Revision(schema=_parsed(each, new), label=f"with ID {each.id}")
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
            if _is_same(new, latest):
                return
        yield from check_revisions(reading, output.version, new, history, [reading.contract.compatibility])


def _parsed(registered: RegisteredSchema, ours: Schema) -> Schema:
    return with_message_of(ours, parse_schema(registered.format, registered.text, registered.references))


def _is_same(new: Schema, old: Schema) -> bool:
    return new.format == old.format and normal_form(new) == normal_form(old)


def _unreadable(spot: Spot, subject: str, error: SchemaError) -> Diagnostic:
    message = f"a schema of {subject} cannot be read: {error.message}"
    return spot.diagnostic(
        "cannot-tell", message, "delete that version from the registry, or use another topic"
    )


def _marks(schema: Schema) -> dict[str, str]:
    return {
        leaf.path: leaf.protected_by
        for leaf in Place(schema.type).leaves()
        if leaf.protected_by and not leaf.protected_by.endswith(VALUES_ONLY)
    }
