"""A contract as an Open Data Contract Standard v3.1 document."""

from typing import Any

from gateway.contract.lineage import Paths, paths_read
from gateway.contract.model import Contract, Output, Rule
from gateway.contract.places import Place
from gateway.exchange.fields import contract_version, protection, stated, tagged_envelope
from gateway.schema.fit import kind_of
from gateway.schema.types import (
    Array,
    Enum,
    Map,
    Record,
    Type,
    Union,
    accepts_null,
    describe,
    logical_name,
    without_null,
)

# The `engine` of a custom quality check that is one of a contract's rules.
CEL_ENGINE = "cel"
_LOGICAL_TYPES = {
    "bool": "boolean",
    "int": "integer",
    "double": "number",
    "decimal": "number",
    "string": "string",
    "bytes": "string",
    "timestamp": "timestamp",
}


def to_odcs(contract: Contract, bootstrap: str | None) -> dict[str, Any]:
    outputs = contract.readable_outputs
    states = {version.state for version in contract.versions.values()}
    status = {"live": "active", "deprecated": "deprecated", "shadow": "draft", "retired": "retired"}
    formats = dict.fromkeys(
        v.schema.format.lower() for each in outputs for v in each.version.by_event if bootstrap
    )
    freshness = contract.objectives.freshness_seconds
    return stated(
        apiVersion="v3.1.0",
        kind="DataContract",
        id=contract.name,
        name=contract.name,
        version=contract_version(contract),
        status=next(word for state, word in status.items() if state in states),
        description=stated(purpose=contract.description),
        team=stated(name=contract.owner),
        servers=[
            {"server": f"kafka-{each}", "type": "kafka", "host": bootstrap, "format": each}
            for each in formats
        ],
        schema=[_topic(contract, each) for output in outputs for each in output.by_event],
        slaProperties=[
            *([{"property": "latency", "value": freshness, "unit": "s"}] if freshness else []),
            *(
                {"property": "endOfLife", "value": output.version.sunset.isoformat(), "element": output.topic}
                for output in outputs
                if output.version.sunset
            ),
        ],
        customProperties=_custom(
            sourceTopic=contract.source,
            deadLetterTopic=contract.dead_letters,
            compatibility=contract.compatibility,
            maxInvalidShare=contract.objectives.invalid_share,
        ),
    )


def _custom(**entries: Any) -> list[dict[str, Any]]:
    return [{"property": name, "value": value} for name, value in stated(**entries).items()]


def _topic(contract: Contract, output: Output) -> dict[str, Any]:
    version, root = output.version, Place(output.version.type)
    envelope = {each.path: protection(contract, output, each) or "keep" for each in tagged_envelope(output)}
    hidden = Paths(leaf.path for leaf in root.leaves() if protection(contract, output, leaf))
    whole = _property(contract, output, root, frozenset())
    return stated(
        name=output.name,
        physicalName=output.topic,
        physicalType="topic",
        logicalType="object",
        properties=whole.get("properties") if isinstance(root.type, Record) else [{"name": "value", **whole}],
        quality=[_quality(rule, hidden) for rule in version.rules],
        customProperties=_custom(
            contractVersion=version.number,
            state=version.state,
            schemaFormat=version.schema.format.lower(),
            framing=version.framing,
            onlyMonitored=output.topic == contract.source or None,
            envelopeProtection=envelope,
        ),
    )


def _quality(rule: Rule, hidden: Paths) -> dict[str, Any]:
    if any(map(hidden.overlapping, paths_read(rule.expression))):
        # Run on the topic's own records, it would fail for values that passed.
        said = f"{rule.doc} Checked before protection: {rule.expression.source}".strip()
        return {"name": rule.name, "type": "text", "description": said}
    return stated(
        name=rule.name,
        description=rule.doc,
        type="custom",
        engine=CEL_ENGINE,
        implementation=rule.expression.source,
        severity="error" if rule.blocks else "warning",
    )


def _property(contract: Contract, output: Output, place: Place, within: frozenset[Record]) -> dict[str, Any]:
    type_ = without_null(place.type)
    inner: dict[str, Any] = {}
    if isinstance(type_, Record) and type_ not in within:
        fields = [(name, place.field(type_, member)) for name, member in type_.fields.items()]
        inner["properties"] = [
            {"name": name, **_property(contract, output, each, within | {type_})} for name, each in fields
        ]
    elif isinstance(type_, Array):
        inner["items"] = _property(contract, output, place.items(type_), within)
    # The standard has no words for what is inside a map or a union, so its protection is listed by path.
    hidden = {
        leaf.path: policy
        for leaf in (place.leaves() if isinstance(type_, Map | Union) else ())
        if (policy := protection(contract, output, leaf))
    }
    policy = protection(contract, output, place)
    valid = {"metric": "invalidValues", "arguments": {"validValues": list(getattr(type_, "symbols", ()))}}
    return stated(
        logicalType=_logical_type(type_),
        physicalType=describe(type_),
        required=not accepts_null(place.type),
        classification=", ".join(sorted(place.tags)),
        tags=sorted(place.tags),
        quality=[{**valid, "mustBe": 0}] * isinstance(type_, Enum),
        customProperties=_custom(protection=policy, innerProtection=hidden),
        **inner,
    )


def _logical_type(type_: Type) -> str | None:
    if isinstance(type_, Record | Map | Array | Union):
        return None if isinstance(type_, Union) else "array" if isinstance(type_, Array) else "object"
    name = logical_name(type_)
    return (
        "date"
        if name == "date"
        else "time"
        if name.startswith("time-")
        else _LOGICAL_TYPES.get(kind_of(type_))
    )
