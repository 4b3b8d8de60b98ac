"""Refuses a change that lets out more of a tagged value than before."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

from gateway.contract.diagnostics import Diagnostic, Severity
from gateway.contract.model import Contract, Output, Version
from gateway.contract.places import Place
from gateway.contract.renames import Renames, field_numbers
from gateway.contract.source import Spot
from gateway.contract.weakening import is_weaker
from gateway.pipeline.output_schema import policies_by_path
from gateway.schema.types import Type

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
    renames = Renames(new)
    for path in set(paths):
        if renames.passes_undeclared(path, contract):
            message = (
                f"{path} was protected in version {new.number}, and would now pass undeclared, in the clear"
            )
            fix = f"declare and tag it, or have 'undeclared: drop' take it out of its object; {_ACCEPT}"
            yield (new.spot / "schema").diagnostic("tag-removed", message, fix, severity=_severity(accepted))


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


def _followed(old: Mapping[str, T], new: Version, old_type: Type) -> Iterator[tuple[str, str, T]]:
    """Yield each old path that still carries data, its path now, and its entry."""
    renames, numbers = Renames(new), field_numbers(old_type)
    for before, entry in old.items():
        if (after := renames.follow(before, numbers.get(before, ()))) is not None:
            yield before, after, entry
