"""A contract as an OpenLineage job event, with column-level lineage."""

from datetime import datetime
from typing import Any, TypeAlias

from gateway.contract.lineage import Derivation, Lineage
from gateway.contract.model import Contract, Output
from gateway.contract.places import Place
from gateway.exchange.fields import protection, stated, tagged_envelope
from gateway.schema.types import describe

# For each source field, its transformations in order: type, subtype, description and whether it masks.
_Inputs: TypeAlias = dict[str, dict[tuple[str, str, str, bool], None]]

_SPEC = "https://openlineage.io/spec"
_PRODUCER = "urn:kafka-contract-gateway"
_FACET_VERSIONS = {
    "ColumnLineageDatasetFacet": "1-2-0",
    "DocumentationJobFacet": "1-1-0",
    "JobTypeJobFacet": "2-0-4",
    "OwnershipJobFacet": "1-0-1",
    "SchemaDatasetFacet": "1-2-0",
    "TagsDatasetFacet": "1-0-0",
}


def to_openlineage(contract: Contract, bootstrap: str, now: datetime) -> dict[str, Any]:
    namespace = f"kafka://{bootstrap.split(',')[0].strip()}"
    accepted = [leaf for output in contract.topics for each in output.by_event for leaf in _leaves(each)]
    outputs = []
    for output in contract.written_outputs:
        columns = _Columns({"namespace": namespace, "name": contract.source})
        for event in contract.by_event:
            columns.add(event, next(each for each in event.outputs if each.topic == output.topic))
        leaves = [leaf for each in output.by_event for leaf in _leaves(each)]
        facets = {**_dataset_facets(leaves), "columnLineage": columns.facet()}
        outputs.append({"namespace": namespace, "name": output.topic, "facets": facets})
    job_type = _facet("JobTypeJobFacet", processingType="STREAMING", integration="GATEWAY", jobType="JOB")
    return {
        "eventTime": now.isoformat(),
        "producer": _PRODUCER,
        "schemaURL": f"{_SPEC}/2-0-2/OpenLineage.json#/$defs/JobEvent",
        "job": {
            "namespace": "kafka-contract-gateway",
            "name": contract.name,
            "facets": stated(
                jobType=job_type,
                documentation=contract.description
                and _facet("DocumentationJobFacet", description=contract.description),
                ownership=contract.owner and _facet("OwnershipJobFacet", owners=[{"name": contract.owner}]),
            ),
        },
        "inputs": [{"namespace": namespace, "name": contract.source, "facets": _dataset_facets(accepted)}],
        "outputs": [*outputs, {"namespace": namespace, "name": contract.dead_letters, "facets": {}}],
    }


def _facet(name: str, **content: Any) -> dict[str, Any]:
    url = f"{_SPEC}/facets/{_FACET_VERSIONS[name]}/{name}.json#/$defs/{name}"
    return {"_producer": _PRODUCER, "_schemaURL": url, **content}


def _column(path: str) -> str:
    return path or "value"


def _dataset_facets(leaves: list[Place]) -> dict[str, Any]:
    types: dict[str, dict[str, None]] = {}
    for leaf in leaves:
        types.setdefault(_column(leaf.path), {})[describe(leaf.type)] = None
    tagged = dict.fromkeys((_column(leaf.path), tag) for leaf in leaves for tag in sorted(leaf.tags))
    tags = [{"key": tag, "value": "true", "field": path} for path, tag in tagged]
    fields = [{"name": path, "type": " | ".join(each)} for path, each in types.items()]
    return stated(
        schema=_facet("SchemaDatasetFacet", fields=fields),
        tags=tags and _facet("TagsDatasetFacet", tags=tags),
    )


def _leaves(output: Output) -> list[Place]:
    return [*Place(output.version.type).leaves(), *tagged_envelope(output)]


class _Columns:
    """One output's fields in terms of the source's, in every version that can reach it."""

    def __init__(self, source: dict[str, str]) -> None:
        self._source = source
        self._fields: dict[str, _Inputs] = {}
        self._filters: _Inputs = {}

    def add(self, contract: Contract, output: Output) -> None:
        lineage, leaves = Lineage(contract), _leaves(output)
        for route in lineage.routes_to(output.version).values():
            derivations = lineage.along(route)
            for leaf in leaves:
                policy = protection(contract, output, leaf)
                # A key or header is not migrated.
                derivation = derivations.get(leaf.path) or Derivation(frozenset({leaf.path}))
                steps = [*derivation.expressions, *filter(None, [policy])]
                subtype = "TRANSFORMATION" if steps else "IDENTITY"
                for source in sorted(derivation.sources):
                    ways = self._fields.setdefault(leaf.path, {}).setdefault(source, {})
                    ways["DIRECT", subtype, ", then ".join(steps), policy is not None] = None
            # A rule decides which records arrive, by the fields that it reads.
            for source, rule in lineage.ruled(route):
                self._filters.setdefault(source, {})["INDIRECT", "FILTER", rule, False] = None

    def facet(self) -> dict[str, Any]:
        fields = {_column(path): {"inputFields": self._inputs(each)} for path, each in self._fields.items()}
        return _facet("ColumnLineageDatasetFacet", fields=fields, dataset=self._inputs(self._filters))

    def _inputs(self, inputs: _Inputs) -> list[dict[str, Any]]:
        return [
            {
                **self._source,
                "field": _column(path),
                "transformations": [
                    stated(type=type_, subtype=subtype, description=description, masking=masking)
                    for type_, subtype, description, masking in ways
                ],
            }
            for path, ways in inputs.items()
        ]
