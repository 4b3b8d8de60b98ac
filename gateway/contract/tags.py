"""Puts a contract's `tags:` on its schema's fields, and checks that policies fit them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, TypeAlias

from gateway.contract.diagnostics import suggest
from gateway.contract.document import Policy
from gateway.contract.model import ENCRYPTING, EnvelopeTags, Output
from gateway.contract.places import MAP_KEY, Place
from gateway.contract.source import Spot
from gateway.schema.fit import kind_of
from gateway.schema.types import (
    BYTES,
    LONG,
    NO_DEFAULT,
    NULL,
    STRING,
    Array,
    Enum,
    Field,
    Fixed,
    Map,
    Record,
    Type,
    Union,
    describe,
    logical_name,
    reachable,
)
from gateway.schema.values import Branch, Duration, Timestamp

_Steps: TypeAlias = tuple[str, ...]
_TagRecord: TypeAlias = Callable[[Record, _Steps, frozenset[str]], Record | None]

REDACTED = "[redacted]"
# Where a change event has its row.
CHANGE_ROWS = ("before", "after")
_HEADER_PREFIX = "$headers."
_BLANKS: dict[str, Any] = {
    "null": None,
    "bool": False,
    "int": 0,
    "double": 0.0,
    "string": REDACTED,
    "dyn": REDACTED,
    "bytes": b"",
    "decimal": Decimal(0),
    "timestamp": Timestamp(0),
    "duration": Duration(0),
    "list": [],
    "map": {},
}


def split_path(path: str) -> tuple[str, ...]:
    """`items[].sku` is ("items", "[]", "sku")."""
    return tuple(re.findall(r"\[\]|[^.\[]+|\[", path))


def places_at(root: Place, path: str) -> list[Place]:
    starts = root.walk() if path.startswith("**.") else [root]
    found = [each for start in starts for each in start.follow(split_path(path.removeprefix("**.")))]
    # A JSON property's own name can have dots.
    return found or [each for each in root.walk() if path and each.path == path]


def apply_tags(root: Type, declared: Mapping[str, list[str]], spot: Spot) -> tuple[Type, EnvelopeTags]:
    """Return the type with the declared tags on it. `root` is left as it is."""
    key: frozenset[str] = frozenset()
    headers = {}
    root, tag_record = _copy(root, {}), _record_tagger()
    # Paths that start with ** go last, to reach the copies that exact paths make of shared types.
    for path, names in sorted(declared.items(), key=lambda entry: entry[0].startswith("**")):
        tags, steps = frozenset(names), split_path(path)
        if path == "$key":
            key = tags
        elif path.startswith(_HEADER_PREFIX):
            headers[path.removeprefix(_HEADER_PREFIX)] = tags
        elif set(steps) == {"[]"}:
            message = "only fields carry tags, and these items are in none"
            (spot / path).report("unmatched-tag-path", message, "make the list or map a field of a record")
        elif steps[:1] == ("**",) and _tag_everywhere(root, steps[1:], tags):
            continue
        elif steps and "**" not in steps and (tagged := _tagged(root, steps, tags, tag_record)):
            root = tagged
        else:
            known = [place.path for place in Place(root).walk()]
            deeper = [other for other in known if other.endswith("." + path)]
            fix = f"write '**.{path}' to tag {', '.join(dict.fromkeys(deeper))}" if deeper else ""
            fix = fix or suggest(path, known, "use a path such as customer.email, items[].note or **.email")
            (spot / path).report("unmatched-tag-path", f"the path {path!r} matches no field", fix)
    if _check_every_use_is_tagged(root, spot):
        _check_every_spelling_is_tagged(root, spot)
    return root, EnvelopeTags(key=key, headers=headers)


def _copy(type_: Type, copies: dict[Record, Record]) -> Type:
    match type_:
        case Array(items) | Map(items):
            return type(type_)(_copy(items, copies))
        case Union(branches):
            return Union(tuple(_copy(branch, copies) for branch in branches))
        case Record() if type_ not in copies:
            copy = copies[type_] = replace(type_, fields={})
            copy.fields.update({n: replace(f, type=_copy(f.type, copies)) for n, f in type_.fields.items()})
    return copies[type_] if isinstance(type_, Record) else type_


def _tag_everywhere(root: Type, steps: tuple[str, ...], tags: frozenset[str]) -> bool:
    matched = False
    for record in [type_ for type_ in reachable(root) if isinstance(type_, Record)]:
        tagged = _record_tagger()(record, steps, tags) if steps else None
        if isinstance(tagged, Record):
            record.fields, matched = tagged.fields, True
    return matched


def _tagged(type_: Type, steps: _Steps, tags: frozenset[str], tag_record: _TagRecord) -> Type | None:
    """Return a copy that is tagged at this path only, or None if the path matches nothing."""
    if isinstance(type_, Union):
        branches = [_tagged(branch, steps, tags, tag_record) for branch in type_.branches]
        merged = tuple(new or old for new, old in zip(branches, type_.branches, strict=True))
        return Union(merged) if any(branches) else None
    if isinstance(type_, Array | Map) and steps[0] == "[]":
        items = _tagged(type_.items, steps[1:], tags, tag_record) if steps[1:] else type_.items
        return items and type(type_)(items)
    return tag_record(type_, steps, tags) if isinstance(type_, Record) else None


def _record_tagger() -> _TagRecord:
    """Uses of a record that are tagged alike stay one type, so that CEL can put them in one list."""

    @cache
    def tag_record(record: Record, steps: _Steps, tags: frozenset[str]) -> Record | None:
        changed = {
            name: tagged
            for name, member in record.fields.items()
            if (rest := _steps_after(name, steps)) is not None
            and (tagged := _tagged_field(member, rest, tags, tag_record))
        }
        return replace(record, fields=record.fields | changed) if changed else None

    return tag_record


def _steps_after(name: str, steps: _Steps) -> _Steps | None:
    """Return what is left of a path that starts with this field. A name with dots spans several steps."""
    if fnmatchcase(name, steps[0]):
        return steps[1:]
    own = split_path(name)
    return steps[len(own) :] if len(own) > 1 and steps[: len(own)] == own else None


def _tagged_field(member: Field, steps: _Steps, tags: frozenset[str], tag_record: _TagRecord) -> Field | None:
    if not steps:
        return replace(member, tags=member.tags | tags)
    inner = _tagged(member.type, steps, tags, tag_record)
    if inner and set(steps) == {"[]"}:
        return replace(member, item_tags=member.item_tags | tags)
    return replace(member, type=inner) if inner else None


def _check_every_use_is_tagged(root: Type, spot: Spot) -> bool:
    tagged: dict[tuple[str, str], str] = {}
    untagged: dict[tuple[str, str], str] = {}
    for leaf in Place(root).leaves():
        if not leaf.path.endswith(MAP_KEY):
            (tagged if leaf.tags else untagged).setdefault(leaf.owner, leaf.path)
    for owner in tagged.keys() & untagged.keys():
        _report_partly_tagged(spot, owner, tagged[owner], untagged[owner])
    return tagged.keys().isdisjoint(untagged)


def _check_every_spelling_is_tagged(root: Type, spot: Spot) -> None:
    """JSON Schema needs no name for a type, and converters spell one out at each use."""
    records = {each.name: each for each in reachable(root) if isinstance(each, Record) and each.is_json}
    names = {name: frozenset(each.fields) for name, each in records.items()}
    uses: dict[tuple[object, ...], list[Place]] = {}
    for leaf in Place(root).leaves() if records else ():
        if (record := records.get(leaf.owner[0])) and not leaf.path.endswith(MAP_KEY):
            # One object or a list of them, and a row before or after a change, are the same thing.
            steps = tuple(
                "" if step in CHANGE_ROWS else step for step in split_path(leaf.path) if step != "[]"
            )
            for alike in filter(None, (steps, record.title)):
                uses.setdefault((alike, names[record.name], leaf.owner[1]), []).append(leaf)
    reported = set()
    for leaves in uses.values():
        # The branches of a choice share a path, and may well differ in their tags.
        tagged = dict.fromkeys(leaf.path for leaf in leaves if leaf.tags)
        missed = next((leaf for leaf in leaves if tagged and leaf.path not in tagged), None)
        if missed and missed.path not in reported:
            reported.add(missed.path)
            owner = records[missed.owner[0]].title or "the object", missed.owner[1]
            _report_partly_tagged(spot, owner, next(iter(tagged)), missed.path)


def _report_partly_tagged(spot: Spot, owner: tuple[str, str], tagged: str, untagged: str) -> None:
    spot.report(
        "partly-tagged-type",
        f"{tagged} is tagged, but {untagged}, the same field of {owner[0]}, is not",
        f"tag '**.{owner[1]}', or give {untagged} a tag of its own with the policy 'keep'",
    )


def tags_in_use(root: Type, envelope: EnvelopeTags) -> dict[str, str]:
    """Return each tag with a path that carries it."""
    used = {tag: place.path for place in Place(root).walk() for tag in place.tags}
    used |= dict.fromkeys(envelope.key, "$key")
    return used | {tag: _HEADER_PREFIX + name for name, tags in envelope.headers.items() for tag in tags}


def blank(type_: Type, within: frozenset[Record] = frozenset()) -> Any:
    """Return what `redact` writes for a type, or NO_DEFAULT where any value would mislead."""
    match type_:
        case Union(branches):
            ordered = sorted(enumerate(branches), key=lambda entry: entry[1] != NULL)
            blanks = [
                (i, value) for i, branch in ordered if (value := blank(branch, within)) is not NO_DEFAULT
            ]
            return None if type_.optional_of else Branch(*blanks[0]) if blanks else NO_DEFAULT
        case Record(fields=fields) if type_ not in within:
            values = {name: blank(member.type, within | {type_}) for name, member in fields.items()}
            return NO_DEFAULT if any(value is NO_DEFAULT for value in values.values()) else values
        case Record():
            return NO_DEFAULT
        case Enum(default=default):
            return default or NO_DEFAULT
    if logical_name(type_) == "uuid":
        return "00000000-0000-0000-0000-000000000000"
    if isinstance(type_, Fixed) and kind_of(type_) == "bytes":
        return bytes(type_.size)
    return _BLANKS[kind_of(type_)]


def fits(policy: Policy, type_: Type) -> bool:
    if policy == "hash":
        return type_ in (STRING, BYTES, LONG) or logical_name(type_) == "uuid"
    if policy in ENCRYPTING:
        return type_ in (STRING, BYTES)
    if policy == "mask":
        return type_ == STRING
    return policy == "keep" or blank(type_) is not NO_DEFAULT


def _is_written(spot: Spot) -> bool:
    key, _ = spot.nodes()
    return key is not None and key.value == spot.keys[-1]


def check_policies(output: Output, spot: Spot) -> None:
    version = output.version
    used = tags_in_use(version.type, version.envelope_tags)
    for tag in output.policies.keys() - used.keys():
        # A misspelt tag under `also` would leave that output with the contract's own, perhaps weaker, policy.
        stated = version.spot / "also" / output.topic / "protect" / tag
        if _is_written(stated) and not _is_written(Spot(spot.file) / "protect" / tag):
            stated.report("unknown-name", f"no field is tagged {tag!r}", suggest(tag, used, "remove it"))
    missing = {tag: path for tag, path in used.items() if tag not in output.policies}
    for tag, path in missing.items():
        fix = suggest(tag, output.policies, f"add '{tag}: hash', or another policy, under 'protect'")
        spot.report("tag-without-policy", f"the tag {tag!r} on {path} has no policy", fix)
    if missing:
        return
    if (policy := output.policy(version.envelope_tags.key)) not in ("keep", "hash", "encrypt-deterministic"):
        harm = "one key different values" if policy == "encrypt" else "different keys the same value"
        fix = "protect the key with 'hash' or 'encrypt-deterministic'"
        (spot / "$key").report("policy-misfit", f"'{policy}' would give {harm}", fix)
    _check_fit(Place(version.type), output, spot, frozenset())
    if version.schema.format == "PROTOBUF":
        _check_protobuf_fit(output, spot)


def _check_protobuf_fit(output: Output, spot: Spot) -> None:
    for place in Place(output.version.type).walk():
        for member in place.type.fields.values() if isinstance(place.type, Record) else ():
            assert isinstance(place.type, Record)
            field = place.field(place.type, member)
            if member.key_kind != "string" and (policy := output.policy(field.tags)) not in (
                "keep",
                "redact",
            ):
                message = f"'{policy}' does not fit the keys of {field.path}, which are {member.key_kind}"
                spot.report(
                    "policy-misfit", message, f"tag only the values, as '{field.path}[]', or redact it"
                )
            if member.bounds == range(2**32) and output.policy(field.tags | field.item_tags) == "hash":
                message = f"'hash' does not fit {field.path}, which has only 32 bits"
                spot.report("policy-misfit", message, "make it an int64, or redact it")


def _check_fit(place: Place, output: Output, spot: Spot, within: frozenset[object]) -> None:
    policy = output.policy(place.tags)
    if policy == "redact" or not isinstance(place.type, Record | Array | Map | Union):
        if place.type != NULL and not fits(policy, place.type):
            spot.report(
                "policy-misfit",
                f"'{policy}' does not fit {place.path}, which is {describe(place.type)}",
                "'mask' takes strings; 'encrypt' also bytes; 'hash' also longs and UUIDs; "
                "'redact' takes anything but an enum with no default",
            )
    elif (place.type, place.tags) not in within:
        entered = within | {(place.type, place.tags)} if isinstance(place.type, Record) else within
        for below in place.inner():
            _check_fit(below, output, spot, entered)
