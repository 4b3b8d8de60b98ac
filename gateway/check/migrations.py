"""Runs each upgrade and downgrade on generated records."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from random import Random

from gateway.check.examples import example_input
from gateway.contract.diagnostics import Diagnostic
from gateway.contract.document import ExampleDocument
from gateway.contract.model import Contract, Version
from gateway.migration.round_trip import WHOLE_RECORD, RoundTrip, Trip
from gateway.pipeline.compiler import compile_reader
from gateway.schema.codecs import compile_encoder
from gateway.schema.fit import Fitters
from gateway.schema.generate import generate
from gateway.schema.values import ValueFault

# Enough that a list is all but sure to come with no item, with one and with two.
RECORDS = 32
# No rule can excuse these: the mapping gives a value of the wrong shape.
_SHAPE_FAULTS = ("wrong-type", "missing-field", "undeclared-field")


def check_migrations(contract: Contract, examples: Mapping[str, ExampleDocument]) -> Iterator[Diagnostic]:
    inputs = [example_input(contract, name, each) for name, each in examples.items() if each.version is None]
    for old, new in pairwise(contract.versions.values()):
        if new.state != "retired":
            own = [
                example_input(contract, n, each) for n, each in examples.items() if each.version == old.number
            ]
            trip = _round_trip(contract, old, new)
            trips = [trip.run(payload, b"key", (), 0) for payload in _payloads(old, inputs + own)]
            yield from _failures(old, new, trips)
            yield from _losses(old, new, trips)


def _round_trip(contract: Contract, old: Version, new: Version) -> RoundTrip:
    """Few generated records pass real rules, so those of the old version only warn, and no others run."""
    old = replace(old, rules=tuple(replace(rule, blocks=False) for rule in old.rules))
    versions = {old.number: old, new.number: replace(new, rules=())}
    topics = [
        replace(each, version=versions[each.version.number])
        for each in contract.topics
        if each.version.number in versions
    ]
    lenient = replace(contract, versions=versions, topics=tuple(topics), default_version=old.number)
    return RoundTrip(lenient, *versions.values())


def _payloads(version: Version, inputs: list[object]) -> Iterator[bytes]:
    write, random = compile_encoder(version.schema), Random(0)
    read = compile_reader(version.schema)

    def payload(make: Callable[[], object]) -> Iterator[bytes]:
        # A type may have no finite value, a schema more limits than its type, and an example another version.
        with suppress(ValueError, ValueFault, RecursionError):
            read(data := write(make()), 0)
            yield data

    for _ in range(RECORDS):
        yield from payload(partial(generate, version.type, random))
    for value in inputs:
        yield from payload(partial(Fitters(from_json=True).fitter(version.type, ""), value))


def _failures(old: Version, new: Version, trips: list[Trip]) -> Iterator[Diagnostic]:
    blocking = {rule.name for rule in old.rules if rule.blocks}
    for trip in trips:
        accepted = not any(each.stage == "rules" and each.rule in blocking for each in trip.violations)
        for fault in trip.violations:
            if fault.blocks and (accepted or fault.rule in _SHAPE_FAULTS):
                step = "upgrade" if trip.lost is None else "downgrade"
                origin = f"of v{old.number}" if step == "upgrade" else "that was just upgraded"
                yield (new.spot / step / fault.field).diagnostic(
                    "migration-can-fail",
                    f"the {step} refuses a record {origin}: {fault.field or 'the value'}: {fault.message}",
                    f"handle the case in the mapping, or add a rule to version {old.number} that forbids it",
                    severity="warning",
                )


def _losses(old: Version, new: Version, trips: list[Trip]) -> Iterator[Diagnostic]:
    spot = new.spot / "downgrade"
    made = [trip.lost for trip in trips if trip.lost is not None and trip.lost != [WHOLE_RECORD]]
    if new.downgrade and not made:
        message = (
            f"no generated record got from v{old.number} to v{new.number} and back, so losses are unknown"
        )
        fix = f"add a record of version {old.number} under 'examples'"
        yield spot.diagnostic("round-trip-untested", message, fix, severity="warning")
    for field in sorted({field for lost in made for field in lost}):
        message = f"{field} does not always come back from an upgrade to v{new.number} and its downgrade"
        fix = (
            f"keep all of it in version {new.number}, or accept that {old.topic} differs once producers move"
        )
        yield (spot / field).diagnostic("round-trip-loss", message, fix, severity="warning")
