"""A contract as an OpenLineage job event, with column-level lineage."""

from datetime import datetime
from typing import Any

from gateway.contract.lineage import Lineage
from gateway.contract.model import Contract, Output
from gateway.contract.places import Place
from gateway.exchange.fields import protection, stated, tagged_envelope
from gateway.schema.types import describe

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
    namespace, lineage = f"kafka://{bootstrap.split(',')[0].strip()}", Lineage(contract)
    accepted = [leaf for version in contract.versions.values() for leaf in Place(version.type).leaves()]
    accepted += [place for output in contract.topics for place in tagged_envelope(output)]
    outputs = []
    for output in contract.written_outputs:
        leaves = [*Place(output.version.type).leaves(), *tagged_envelope(output)]
        columns = _Columns(contract, namespace, lineage, output).facet(leaves)
        facets = {**_dataset_facets(leaves), "columnLineage": columns}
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


class _Columns:
    """One output's fields in terms of the source's, in every version that can reach it."""

    def __init__(self, contract: Contract, namespace: str, lineage: Lineage, output: Output) -> None:
        self._contract, self._namespace, self._lineage, self._output = contract, namespace, lineage, output
        self._routes = list(lineage.routes_to(output.version).values())

    def facet(self, leaves: list[Place]) -> dict[str, Any]:
        derivations = [self._lineage.along(route) for route in self._routes]
        found: dict[str, dict[str, list[dict[str, Any]]]] = {}
        for leaf in leaves:
            policy = protection(self._contract, self._output, leaf)
            ways = [
                (s, d[leaf.path].expressions)
                for d in derivations
                if leaf.path in d
                for s in sorted(d[leaf.path].sources)
            ]
            for source, expressions in [(leaf.path, ())] if leaf.path.startswith("$") else ways:
                steps = [*expressions, *filter(None, [policy])]
                transformation = stated(
                    type="DIRECT",
                    subtype="TRANSFORMATION" if steps else "IDENTITY",
                    description=", then ".join(steps),
                    masking=policy is not None,
                )
                known = found.setdefault(leaf.path, {}).setdefault(source, [])
                known += [transformation] * (transformation not in known)
        fields = {_column(path): {"inputFields": self._inputs(each)} for path, each in found.items()}
        return _facet("ColumnLineageDatasetFacet", fields=fields, dataset=self._inputs(self._filters()))

    def _filters(self) -> dict[str, list[dict[str, Any]]]:
        """A rule decides which records arrive, by the fields that it reads."""
        rules: dict[str, dict[str, None]] = {}
        for route in self._routes:
            for source, name in self._lineage.ruled(route):
                rules.setdefault(source, {})[name] = None
        return {
            source: [
                {"type": "INDIRECT", "subtype": "FILTER", "description": name, "masking": False}
                for name in names
            ]
            for source, names in rules.items()
        }

    def _inputs(self, sources: dict[str, list[dict[str, Any]]]) -> list[dict[str, Any]]:
        dataset = {"namespace": self._namespace, "name": self._contract.source}
        return [
            {**dataset, "field": _column(path), "transformations": each} for path, each in sources.items()
        ]
