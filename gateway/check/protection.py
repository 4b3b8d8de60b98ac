"""Refuses a change that lets out more of a tagged value than before."""

from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import TypeVar

from gateway.contract.diagnostics import Diagnostic, Severity
from gateway.contract.model import Contract, Output, Version
from gateway.contract.places import MAP_KEY, Place
from gateway.contract.source import Spot
from gateway.contract.tags import split_path
from gateway.contract.weakening import is_weaker
from gateway.pipeline.output_schema import policies_by_path
from gateway.schema.convert import branches_of
from gateway.schema.types import JSON, Map, Record, Type, join_path

T = TypeVar("T")

_ACCEPT = "if this is meant, say why in a new 'protection_reason'"


def check_tags(old: Version, new: Version, contract: Contract, *, accepted: bool) -> Iterator[Diagnostic]:
    now = _tags_by_path(new)
    for before, after, tags in _followed(_tags_by_path(old), new, old.type):
        if not now.get(after) and tags:
            names = ", ".join(sorted(tags))
            message = f"{before} was tagged {names} in version {new.number}, and now has no tag"
            fix = f"add '{after}: [{names}]' to the version's tags; {_ACCEPT}"
            yield (new.spot / "tags").diagnostic("tag-removed", message, fix, severity=_severity(accepted))
    tagged = [path for path, tags in _tags_by_path(old).items() if tags]
    yield from check_undeclared(tagged, new, contract, accepted=accepted)


def check_undeclared(
    paths: Iterable[str], new: Version, contract: Contract, *, accepted: bool
) -> Iterator[Diagnostic]:
    """Taking a protected property out of a JSON schema does not stop producers from sending it."""
    declared = {place.path for place in Place(new.type).walk()}
    for path in set(paths) - declared if new.schema.format == "JSON" else ():
        if not path.startswith("$") and _passes_undeclared(path.replace(MAP_KEY, ""), new, contract):
            message = (
                f"{path} was protected in version {new.number}, and would now pass undeclared, in the clear"
            )
            fix = f"declare and tag it, or have 'undeclared: drop' take it out of its object; {_ACCEPT}"
            yield (new.spot / "schema").diagnostic("tag-removed", message, fix, severity=_severity(accepted))


def _passes_undeclared(path: str, version: Version, contract: Contract) -> bool:
    places, steps = [Place(version.type)], list(split_path(path))
    while steps and (below := [each for place in places for each in place.follow(steps[:1])]):
        places, steps = below, steps[1:]
    guarded = any(fnmatchcase(step, pattern) for step in steps for pattern in contract.tagged_names)
    keeps = contract.undeclared == "keep" and not guarded
    return bool(steps) and any(
        (keeps and each.open)
        if isinstance(each, Record)
        else (each == JSON or isinstance(each, Map)) and not (place.tags or place.item_tags)
        for place in places
        for each in branches_of(place.type)
    )


def check_policies(
    old: Mapping[str, str],
    old_type: Type,
    new: Output,
    top: Spot,
    *,
    accepted: bool,
    untagged_too: bool = False,
) -> Iterator[Diagnostic]:
    """`old` is the policy of each path. Unless `untagged_too`, a lost tag is left to `check_tags`."""
    now, tags = policies_by_path(new), _tags_by_path(new.version)
    for _, path, policy in _followed(old, new.version, old_type):
        current = now.get(path, "keep")
        if is_weaker(old=policy, new=current) and (tags.get(path) or untagged_too):
            own = new.topic == new.version.topic
            spot = top / "protect" if own else new.version.spot / "also" / new.topic / "protect"
            yield (spot / min(tags.get(path) or [""])).diagnostic(
                "weaker-protection",
                f"{path} in {new.topic} goes from '{policy}' to '{current}'",
                f"put the earlier policy and tags back; {_ACCEPT}",
                severity=_severity(accepted),
            )


def _severity(accepted: bool) -> Severity:
    return "warning" if accepted else "error"


def _tags_by_path(version: Version) -> dict[str, frozenset[str]]:
    envelope = version.envelope_tags
    tags = {"$key": envelope.key} | {f"$headers.{name}": each for name, each in envelope.headers.items()}
    for leaf in Place(version.type).leaves():
        tags[leaf.path] = tags.get(leaf.path, frozenset()) | leaf.tags
    return tags


def _field_numbers(root: Type) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yield each Protobuf field's path with the numbers that lead to it, which a new name does not change."""
    numbers: dict[str, tuple[int, ...]] = {"": ()}
    for place in Place(root).walk():
        above = numbers.get(place.path.removesuffix("[]"))
        for member in place.type.fields.values() if isinstance(place.type, Record) else ():
            if above is not None and member.number is not None:
                path = join_path(place.path, member.name)
                numbers[path] = (*above, member.number)
                yield path, numbers[path]


def _followed(old: Mapping[str, T], new: Version, old_type: Type) -> Iterator[tuple[str, str, T]]:
    """Yield each old path that still carries data, its path now, and its entry. An alias renames a field."""
    places = list(Place(new.type).walk())
    present = {place.path for place in places}
    renamed = {
        join_path(place.path, alias): join_path(place.path, member.name)
        for place in places
        if isinstance(place.type, Record)
        for member in place.type.fields.values()
        for alias in member.aliases
        if alias not in place.type.fields
    }
    old_paths = {numbers: path for path, numbers in _field_numbers(old_type)}
    renumbered = {
        old_paths[numbers]: path for path, numbers in _field_numbers(new.type) if numbers in old_paths
    }
    for before, entry in old.items():
        after = reached = ""
        for step in split_path(before.replace(MAP_KEY, "")):
            reached = join_path(reached, step)
            after = renumbered.get(reached) or renamed.get(join_path(after, step), join_path(after, step))
        after += MAP_KEY * before.endswith(MAP_KEY)
        # A key or a header is still forwarded when nothing names it.
        if before.startswith("$"):
            yield before, before, entry
        elif after in present:
            yield before, after, entry
