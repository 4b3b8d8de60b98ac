"""The schema that an output's consumers get: its version's, with the protected fields marked."""

import json
from typing import Any

from gateway.contract.model import Output
from gateway.contract.places import VALUES_ONLY, Place
from gateway.pipeline.protection import policy_at
from gateway.schema.avro.parse import full_name, load_json
from gateway.schema.convert import branches_of
from gateway.schema.types import BYTES, NULL, PROTECTED_MARK, Array, Record


def policies_by_path(output: Output) -> dict[str, str]:
    """Return the policy of each leaf, of the key, and of each tagged header.

    An encrypting policy is followed by the tags whose keys open the value, as in `encrypt HEALTH PII`.
    """
    if output.version.events:
        return {
            path if path.startswith("$") else f"{each.version.event}/{path}": policy
            for each in output.by_event
            for path, policy in policies_by_path(each).items()
        }
    tags = output.version.envelope_tags
    envelope = {"$key": tags.key} | {f"$headers.{name}": each for name, each in tags.headers.items()}
    places = [*Place(output.version.type).leaves(), *(Place(BYTES, *entry) for entry in envelope.items())]
    policies: dict[str, str] = {}
    for place in places:
        stated = " ".join([policy_at(output, place), *output.key_tags(place.tags)])
        # A union's branches can share a path. One that is kept must not hide another that needs the secret.
        policies[place.path] = policies.get(place.path, stated) if stated == "keep" else stated
    return policies


def output_schema(output: Output) -> str:
    policies: dict[tuple[str, str], set[str]] = {}
    by_item = set()
    for place in Place(output.version.type).walk():
        if isinstance(place.type, Record):
            for below in place.inner():
                policies.setdefault(below.owner, set()).add(_mark_of(below, output))
                if output.policy(below.tags) != output.policy(below.tags | below.item_tags):
                    by_item.add(below.owner)
    # A mark stands on a named type's field, so it is only true if all uses of the type agree.
    marks = {
        owner: next(iter(each)) for owner, each in policies.items() if len(each) == 1 and each != {"keep"}
    }
    schema = output.version.schema
    if schema.format == "PROTOBUF":
        from gateway.schema.protobuf.forms import marked_form

        return marked_form(schema, marks)
    if schema.format == "JSON":
        from gateway.schema.jsonschema.protected import protected_form

        changed = [owner for owner, each in policies.items() if each != {"keep"}]
        return protected_form(schema, marks, changed, by_item)
    document = load_json(schema.text)
    _mark(document, "", marks)
    return json.dumps(document, separators=(",", ":"))


def _mark_of(field: Place, output: Output) -> str:
    policy = output.policy(field.tags | field.item_tags)
    has_more = any(branch != NULL and not isinstance(branch, Array) for branch in branches_of(field.type))
    return policy + VALUES_ONLY if has_more and policy != output.policy(field.tags) else policy


def _mark(node: Any, namespace: str, marks: dict[tuple[str, str], str]) -> None:
    if isinstance(node, list):
        for branch in node:
            _mark(branch, namespace, marks)
    elif isinstance(node, dict) and node["type"] in ("record", "error"):
        name = full_name(node, namespace)
        for member in node["fields"]:
            if (name, member["name"]) in marks:
                member[PROTECTED_MARK] = marks[name, member["name"]]
            _mark(member["type"], name.rpartition(".")[0], marks)
    elif isinstance(node, dict):
        inner = {"array": "items", "map": "values"}.get(str(node["type"]), "type")
        _mark(node[inner], namespace, marks)
