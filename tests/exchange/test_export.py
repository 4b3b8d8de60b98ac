"""`gateway export`. tests/conformance/test_odcs.py holds the ODCS form against its published schema."""

import json
import shutil
import subprocess

import attrs
import jsonschema_rs
import pytest
from openlineage.client import event_v2, facet_v2
from openlineage.client.serde import Serde
from ruamel.yaml import YAML

from gateway.local.toolchain import cached
from tests.check.support import ORDERS, gateway
from tests.exchange.support import AWKWARD, write_all

ASYNCAPI_SPECS = "6.11.1"


@pytest.fixture(scope="module")
def contracts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contracts")
    write_all(folder)
    return folder


def exported(standard, folder):
    done = gateway("export", standard, folder, "--bootstrap", "kafka:9092")
    assert done.exit_code == 0, done.stderr
    if standard == "openlineage":
        return [json.loads(line) for line in done.stdout.splitlines()]
    return done.stdout if standard == "markdown" else list(YAML(typ="safe").load_all(done.stdout))


@pytest.fixture(scope="module")
def asyncapi_schema():
    def install(folder):
        flags = ("--ignore-scripts", "--no-audit", "--no-fund", "--prefix", folder)
        subprocess.run(["npm", "install", *flags, f"@asyncapi/specs@{ASYNCAPI_SPECS}"], check=True)

    assert shutil.which("npm"), "this test needs npm"
    package = cached(f"asyncapi-specs-{ASYNCAPI_SPECS}", install) / "node_modules" / "@asyncapi" / "specs"
    return jsonschema_rs.validator_for(
        json.loads((package / "schemas" / "3.0.0-without-$id.json").read_bytes())
    )


def references(node):
    if isinstance(node, dict) and isinstance(node.get("$ref"), str):
        yield node["$ref"]
    for inner in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from references(inner)


def test_asyncapi_fits_its_published_schema_and_every_reference_resolves(contracts, asyncapi_schema):
    documents = [*exported("asyncapi", contracts), *exported("asyncapi", ORDERS)]

    assert len(documents) == 5
    for document in documents:
        asyncapi_schema.validate(document)
        assert not asyncapi_schema.is_valid(document | {"channels": {"c": {"adress": "misspelt"}}})
        for reference in references(document):
            node = document
            for step in reference.split("/")[1:]:
                node = node[step]
    assert list(documents[1]["channels"]["output.events"]["messages"]) == [
        "output.events.placed",
        "output.events.paid",
    ]


def test_openlineages_own_client_has_a_place_for_everything_in_an_event(contracts):
    """Its classes are generated from the specification, and refuse an unknown or missing key."""
    columns, schema = facet_v2.column_lineage_dataset, facet_v2.schema_dataset

    def inputs(listed):
        return [
            columns.InputField(
                **each | {"transformations": [columns.Transformation(**t) for t in each["transformations"]]}
            )
            for each in listed
        ]

    builders = {
        "jobType": facet_v2.job_type_job.JobTypeJobFacet,
        "documentation": facet_v2.documentation_job.DocumentationJobFacet,
        "ownership": lambda owners: facet_v2.ownership_job.OwnershipJobFacet(
            [facet_v2.ownership_job.Owner(**o) for o in owners]
        ),
        "schema": lambda fields: schema.SchemaDatasetFacet(
            [schema.SchemaDatasetFacetFields(**f, fields=None) for f in fields]
        ),
        "tags": lambda tags: facet_v2.tags_dataset.TagsDatasetFacet(
            [facet_v2.tags_dataset.TagsDatasetFacetFields(**t) for t in tags]
        ),
        "columnLineage": lambda fields, dataset: columns.ColumnLineageDatasetFacet(
            {name: columns.Fields(inputs(each["inputFields"])) for name, each in fields.items()},
            inputs(dataset),
        ),
    }

    def rebuilt(kind, part):
        facets = {
            name: builders[name](**{k: v for k, v in facet.items() if k[0] != "_"})
            for name, facet in part["facets"].items()
        }
        for name, facet in facets.items():
            assert Serde.to_dict(facet)["_schemaURL"] == part["facets"][name]["_schemaURL"]
        return kind(**part | {"facets": facets})

    for event in exported("openlineage", contracts):
        theirs = event_v2.JobEvent(
            eventTime=event["eventTime"],
            producer=event["producer"],
            job=rebuilt(event_v2.Job, event["job"]),
            inputs=[rebuilt(event_v2.InputDataset, each) for each in event["inputs"]],
            outputs=[rebuilt(event_v2.OutputDataset, each) for each in event["outputs"]],
        )
        assert (theirs.schemaURL, set(attrs.asdict(theirs))) == (event["schemaURL"], set(event))


def test_column_lineage_goes_through_mappings_and_protection():
    (event,) = exported("openlineage", ORDERS)
    lineage = event["outputs"][1]["facets"]["columnLineage"]

    def inputs(field):
        return {each["field"]: each["transformations"] for each in lineage["fields"][field]["inputFields"]}

    copied = [{"type": "DIRECT", "subtype": "IDENTITY", "masking": False}]
    hashed = [{"type": "DIRECT", "subtype": "TRANSFORMATION", "description": "hash", "masking": True}]
    assert inputs("id") == {"order_id": copied, "id": copied}
    assert inputs("customer.email") == {"email": hashed, "customer.email": hashed}
    assert inputs("state")["status"][0]["description"] == "message.status.lowerAscii()"
    filters = {each["field"] for each in lineage["dataset"]}
    assert filters == {"total_cents", "currency", "items[].quantity", "email", "total.cents"}


def test_odcs_claims_no_rule_for_values_that_are_hidden(contracts):
    avro, _, _, proto = exported("odcs", contracts)

    assert (avro["team"]["name"], avro["schema"][0]["quality"][0]["type"]) == (AWKWARD, "text")
    assert proto["schema"][0]["quality"][0]["implementation"] == "message.id != ''"
    assert '- "no"\n' in gateway("export", "odcs", contracts).stdout


def test_an_odcs_export_imports_again(contracts, tmp_path):
    gateway("export", "odcs", ORDERS, "--out", tmp_path)

    done = gateway("import", "odcs", tmp_path / "orders.odcs.yaml", "--dir", tmp_path / "again")

    assert done.exit_code == 0, done.stdout
    assert "message.total_cents > 0" in (tmp_path / "again" / "orders" / "contract.yaml").read_text()


def test_in_the_catalogue_a_users_text_is_only_text(contracts):
    page = exported("markdown", contracts / "avro")
    diagram = page.split("```")[1]

    assert "| `contact` | `string` | `H` | hash | `message.email.lowerAscii()` |" in page
    assert page.splitlines()[2] == r'no \| \<b\>@&#8203;team\</b\> "x" \`y\` \[a\](http\://example.com) \# z'
    assert 'n2 --> n5["no #124; #60;b#62;#64;team' in diagram
    assert "| `a \\| b` |" in exported("markdown", contracts / "json")


def test_out_writes_a_file_for_each_contract(contracts, tmp_path):
    assert gateway("export", "markdown", contracts, "--out", tmp_path).exit_code == 0
    assert sorted(each.stem for each in tmp_path.iterdir()) == ["avro", "events", "json", "proto"]
    assert gateway("export", "openlineage", contracts).exit_code == 2
