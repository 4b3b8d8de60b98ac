"""What a schema does not describe, tags cannot reach. A contract that protects values must account for it."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import reduce

from gateway.contract.document import ContractDocument, ShortDocument, Undeclared, VersionDocument
from gateway.contract.model import Output, Version
from gateway.contract.places import Place
from gateway.contract.source import Spot
from gateway.contract.tags import places_at, split_path
from gateway.schema.types import JSON, Record, join_path

_PACKED_MESSAGE = ("google.protobuf.Any", "value")


def undeclared_policy(
    document: ContractDocument | ShortDocument, outputs: Sequence[Output], top: Spot, *, protects: bool
) -> Undeclared:
    """Unless the contract says otherwise, JSON follows its schema: an open object keeps what it is sent."""
    open_ = [
        (output, place)
        for output in outputs
        for place in Place(output.version.type).walk()
        if isinstance(place.type, Record) and place.type.open
    ]
    stated, spot = document.undeclared, top / "undeclared"
    if stated == "keep" and all(output.version.schema.format != "JSON" for output in outputs):
        message = "an Avro or Protobuf record has no room for fields that its schema does not declare"
        spot.report("invalid-value", message, "use 'drop' or 'reject'")
    if stated is None and open_ and protects:
        output, place = open_[0]
        (output.version.spot / "schema").report(
            "undeclared-unstated",
            f"{place.path or 'the message'} takes undeclared properties, and no tag can protect those",
            "add 'undeclared: drop', 'reject' or 'keep' to the contract, or close the object",
        )
    for output, place in open_ if stated == "keep" else ():
        if _hides(output, _tags_on_all_of(place, output.version, document.versions[output.version.number])):
            name = place.path or "the message"
            message = f"{name} is tagged, and its undeclared properties would be kept in the clear"
            spot.report("undeclared-tagged", message, "use 'drop' or 'reject', or close that object")
    return stated or ("keep" if open_ else "drop")


def _tags_on_all_of(place: Place, version: Version, stated: VersionDocument) -> frozenset[str]:
    """A path that ends in `*`, and a tag at the top of a schema, reach the declared properties one by one."""
    tags = set(place.tags)
    for path, names in stated.tags.items():
        *parents, last = split_path(path) or [""]
        if last == "*" and fnmatchcase(place.path, _as_pattern(reduce(join_path, parents, ""))):
            tags.update(names)
    if not place.path:
        from gateway.schema.jsonschema import graph, parse

        tags |= graph.tags_on(graph.closure([parse.as_json_schema(version.schema).root], graph.IN_PLACE))
    return frozenset(tags)


def _as_pattern(path: str) -> str:
    return path.replace("[", "[[]").replace("**.", "*")


def tagged_names(stated: Mapping[int, VersionDocument], outputs: Sequence[Output]) -> frozenset[str]:
    """Return the names of the fields that some output protects, and the patterns that tags' paths end in."""
    names = set()
    for output in outputs:
        for place in Place(output.version.type).walk():
            for member in place.type.fields.values() if isinstance(place.type, Record) else ():
                if _hides(output, place.tags | member.tags | member.item_tags):
                    names.add(_as_pattern(member.name))
        for path, tags in stated[output.version.number].tags.items():
            *parents, last = split_path(path) or [""]
            is_pattern = parents == ["**"] or ("*" in last and last != "*")
            if is_pattern and _hides(output, frozenset(tags)):
                names.add(last)
    return frozenset(names)


def check_opaque_fields(version: Version, not_personal: Sequence[str]) -> None:
    root = Place(version.type)
    cleared = {
        leaf.path for path in not_personal for place in places_at(root, path) for leaf in place.leaves()
    }
    opaque = {
        leaf.path.removesuffix(".value" * (leaf.type != JSON)).removesuffix("[]")
        for leaf in root.leaves()
        if (leaf.type == JSON or leaf.owner == _PACKED_MESSAGE) and not (leaf.tags or leaf.path in cleared)
    }
    for path in opaque:
        (version.spot / "schema").report(
            "untagged-opaque-field",
            f"{path or 'the message'} can hold anything, and tags cannot see inside it",
            f"tag '{path}' as a whole, give it a type, or list it under 'not_personal'",
        )


def _hides(output: Output, tags: frozenset[str]) -> bool:
    return any(output.policies.get(tag) != "keep" for tag in tags)
