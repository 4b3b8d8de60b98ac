"""Runs each upgrade and downgrade on generated records."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from random import Random

from gateway.check.examples import example_input
from gateway.contract.diagnostics import Diagnostic
from gateway.contract.document import ExampleDocument
from gateway.contract.model import Contract, Version
from gateway.contract.source import Spot
from gateway.migration.round_trip import WHOLE_RECORD, RoundTrip, Trip
from gateway.schema.fit import Fitters
from gateway.schema.values import ValueFault
from gateway.traffic.generating import SchemaRecords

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
            payloads, obstacle = _payloads(contract, old, inputs + own)
            if not payloads:
                message = f"no generated record fits v{old.number}, so its upgrade is untested: {obstacle}"
                yield _untested(old, old.spot / "schema", message)
                continue
            trip = _round_trip(contract, old, new)
            trips = [trip.run(payload, b"key", (), 0) for payload in payloads]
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


def _payloads(contract: Contract, version: Version, inputs: list[object]) -> tuple[list[bytes], str]:
    """Return records of the version, and why the last one that could not be generated was not."""
    records, fit = (
        SchemaRecords(contract, version, Random(0)),
        Fitters(from_json=True).fitter(version.type, ""),
    )
    payloads, obstacle = [], ""
    for _ in range(RECORDS):
        try:
            payloads.append(records.payload())
        except ValueFault as fault:
            obstacle = f"{fault.field or 'the value'}: {fault.message}"
        except (ValueError, RecursionError):
            obstacle = "it has no value that is shallow enough"
    for value in inputs:
        # An example may be of another version.
        with suppress(ValueError, ValueFault, RecursionError):
            payloads.append(records.encoded(fit(value)))
    return payloads, obstacle


def _untested(old: Version, spot: Spot, message: str) -> Diagnostic:
    fix = f"add a record of version {old.number} under 'examples'"
    return spot.diagnostic("round-trip-untested", message, fix, severity="warning")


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
        yield _untested(old, spot, message)
    for field in sorted({field for lost in made for field in lost}):
        message = f"{field} does not always come back from an upgrade to v{new.number} and its downgrade"
        fix = (
            f"keep all of it in version {new.number}, or accept that {old.topic} differs once producers move"
        )
        yield (spot / field).diagnostic("round-trip-loss", message, fix, severity="warning")
