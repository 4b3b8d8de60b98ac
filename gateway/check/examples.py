"""Runs a contract's `examples:`."""

import json
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from typing import Any

from ruamel.yaml import MappingNode, Node, SequenceNode

from gateway.check.sample_keys import SampleKeys
from gateway.contract.diagnostics import Diagnostic, suggest
from gateway.contract.document import ExampleDocument
from gateway.contract.model import Contract
from gateway.contract.source import Spot
from gateway.pipeline.keys import Keys
from gateway.pipeline.offline import OfflineContract, Verdict
from gateway.pipeline.outcome import Headers, Violation
from gateway.schema.fit import Fitters, kind_of
from gateway.schema.plain import to_plain
from gateway.schema.types import ANY, Array, Record, Type, join_path, without_null
from gateway.schema.values import ValueFault

# The others depend on the secret, which a check does not have.
_PREDICTABLE_POLICIES = ("keep", "mask", "redact")
_SHOWN_CHARACTERS = 200
_EITHER = "correct the contract, or the example"


def check_examples(contract: Contract, examples: Mapping[str, ExampleDocument]) -> Iterator[Diagnostic]:
    if not examples:
        return
    topics = tuple(
        replace(
            each, policies={t: p if p in _PREDICTABLE_POLICIES else "keep" for t, p in each.policies.items()}
        )
        for each in contract.topics
    )
    offline = OfflineContract(replace(contract, topics=topics), Keys(secrets.token_hex(32)))
    keys = SampleKeys(contract.key, Fitters(from_json=True, nameable=None)) if contract.key else None
    for name, example in examples.items():
        spot = contract.spot / "examples" / name
        if example.version is not None and example.version not in contract.versions:
            fix = f"use one of {', '.join(map(str, contract.versions))}"
            yield (spot / "version").diagnostic(
                "unknown-version", f"there is no version {example.version}", fix
            )
            continue
        if example.event is not None and example.event not in contract.event_names:
            fix = suggest(example.event, contract.event_names, "name one under 'events'")
            yield (spot / "event").diagnostic(
                "unknown-name", f"there is no event type {example.event!r}", fix
            )
            continue
        found = list(_failures(offline, keys, name, example))
        # A failure that is due only to the key's schema or frame must not keep a gateway from starting.
        is_lenient = found and keys and not any(_failures(offline, None, name, example))
        yield from (replace(each, severity="warning") if is_lenient else each for each in found)


def _failures(
    offline: OfflineContract, keys: SampleKeys | None, name: str, example: ExampleDocument
) -> Iterator[Diagnostic]:
    contract = offline.contract
    spot = contract.spot / "examples" / name
    verdict = _tombstone(contract) if example.input is None else _run(offline, keys, name, example)
    yield from _compare_rules(spot, "violations", example.violations, verdict.violations)
    if example.warnings is not None:
        yield from _compare_rules(spot, "warnings", example.warnings, verdict.warnings)
    yield from _compare_outputs(contract, spot, example, verdict)


def _run(offline: OfflineContract, keys: SampleKeys | None, name: str, example: ExampleDocument) -> Verdict:
    key = None if example.key is None else example.key.encode()
    about_key: Headers = ()
    if keys and example.key is not None:
        try:
            key, about_key = keys.frame(keys.payload_of_text(example.key))
        except ValueFault as fault:
            return offline.refuse(fault)
    return offline.check_value(
        example_input(offline.contract, name, example),
        version=example.version,
        event=example.event,
        key=key,
        headers=[*((header, text.encode()) for header, text in example.headers.items()), *about_key],
        timestamp=round(example.timestamp.timestamp() * 1000) if example.timestamp else 0,
    )


def _tombstone(contract: Contract) -> Verdict:
    """It has no value for a schema or a rule to refuse."""
    topics = (output.topic for output in contract.outputs if output.version.state != "retired")
    return Verdict(values=dict.fromkeys(topics), violations=(), warnings=())


def example_input(contract: Contract, name: str, example: ExampleDocument) -> Any:
    return _as_json(example.input, (contract.spot / "examples" / name / "input").nodes()[1], {})


def _as_json(value: Any, node: Node | None, done: dict[int, Any]) -> Any:
    """Take back YAML's readings that lose something: fractions keep every digit, and times stay text."""
    if id(node) in done:
        return done[id(node)]
    if isinstance(node, MappingNode) and isinstance(value, dict):
        members = done[id(node)] = {}
        nodes = {str(key.value): inner for key, inner in node.value}
        # Keys come in the same order, though YAML may have read `1` or `true` as something else than text.
        pairs = zip(nodes.items(), value.values(), strict=False)
        members.update({key: _as_json(value.get(key, each), inner, done) for (key, inner), each in pairs})
        return members
    if isinstance(node, SequenceNode) and isinstance(value, list):
        done[id(node)] = items = list[Any]()
        items += [_as_json(each, inner, done) for each, inner in zip(value, node.value, strict=True)]
        return items
    if node is None or value is None or isinstance(value, str | int):
        return value
    try:
        return Decimal(node.value) if isinstance(value, float) else str(node.value)
    except InvalidOperation:
        return value


def _compare_rules(
    spot: Spot, key: str, expected: list[str], found: tuple[Violation, ...]
) -> Iterator[Diagnostic]:
    name = spot.keys[-1]
    for violation in found:
        if violation.rule not in expected:
            at = f" at {violation.field}" if violation.field else ""
            message = f"{name!r} breaks {violation.rule}{at}: {violation.message}"
            fix = f"{_EITHER}, or list {violation.rule} under its '{key}'"
            yield spot.diagnostic("example-failed", message, fix)
    for rule in set(expected) - {each.rule for each in found}:
        fix = suggest(rule, (each.rule for each in found), _EITHER)
        yield (spot / key).diagnostic("example-failed", f"{name!r} does not break {rule}", fix)


def _compare_outputs(
    contract: Contract, spot: Spot, example: ExampleDocument, verdict: Verdict
) -> Iterator[Diagnostic]:
    name, outputs = spot.keys[-1], {output.topic: output for output in contract.topics}
    for topic, stated in example.outputs.items():
        place = spot / "outputs" / topic
        if topic not in outputs:
            fix = suggest(topic, outputs, f"use one of {', '.join(outputs)}")
            yield place.diagnostic("unknown-output", f"the contract has no output {topic!r}", fix)
        elif example.input is None and topic in verdict.values:
            if stated is not None:
                yield place.diagnostic("example-failed", f"{name!r} is a tombstone in {topic}", _EITHER)
        elif topic in verdict.values:
            expected = _as_json(stated, place.nodes()[1], {})
            version = outputs[topic].version
            type_ = version.events.get(verdict.event, version).type
            for at, problem in _differences(expected, verdict.values[topic], type_, place):
                yield at.diagnostic("example-failed", f"{name!r} in {topic}: {problem}", _EITHER)
        elif any(topic in each.outputs for each in verdict.violations if each.rule in example.violations):
            yield place.diagnostic("example-failed", f"{name!r} does not reach {topic}", _EITHER)


def _differences(
    expected: Any, actual: Any, type_: Type, spot: Spot, path: str = ""
) -> Iterator[tuple[Spot, str]]:
    """A record is compared only in the fields that the example states."""
    shape, subject = without_null(type_), path or "the value"
    if isinstance(shape, Record) and isinstance(expected, dict) and actual is not None:
        for name, value in expected.items():
            if name in shape.fields:
                member, below = shape.fields[name], join_path(path, name)
                yield from _differences(value, actual.get(name), member.type, spot / name, below)
            elif name not in actual:
                yield spot / name, f"there is no field {join_path(path, name)}"
            else:
                yield from _differences(value, actual[name], ANY, spot / name, join_path(path, name))
    elif isinstance(shape, Array) and isinstance(expected, list) and actual is not None:
        if len(expected) != len(actual):
            yield spot, f"{subject} has {len(actual)} items, not {len(expected)}"
            return
        for index, (wanted, item) in enumerate(zip(expected, actual, strict=True)):
            yield from _differences(wanted, item, shape.items, spot / index, f"{path}[{index}]")
    else:
        fit = Fitters(from_json=True, nameable=None).fitter(type_, "")
        try:
            wanted = to_plain(fit(expected), type_)
        except (ValueFault, RecursionError):
            yield spot, f"{subject} is {_shown(actual)}, and its type cannot hold what is expected"
        else:
            if wanted != actual and not _same_decimal(wanted, actual, type_):
                yield spot, f"{subject} is {_shown(actual)}, not {_shown(wanted)}"


def _same_decimal(wanted: Any, actual: Any, type_: Type) -> bool:
    """12.5 is written to a field of scale 2 as 12.50."""
    is_decimal = kind_of(without_null(type_)) == "decimal" and None not in (wanted, actual)
    return is_decimal and Decimal(wanted) == Decimal(actual)


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "..."
