"""Words what the registry's compatibility code finds, for the author of a change."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from gateway.check.locate import SchemaSites
from gateway.contract.diagnostics import Diagnostic
from gateway.contract.load import Reading
from gateway.contract.model import Version
from gateway.schema.compatibility import Direction, Finding, Level, compare, revisions_to_compare
from gateway.schema.model import Schema

_CODES = {
    "incompatible": "incompatible-schema",
    "changed-meaning": "changed-meaning",
    "cannot-tell": "cannot-tell",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Revision:
    schema: Schema
    # Follows "the schema", as in "at main".
    label: str
    # False if no topic ever held it, as far as the baseline shows.
    published: bool = True


def check_revisions(
    reading: Reading, version: Version, history: Sequence[Revision], levels: Iterable[Level]
) -> Iterator[Diagnostic]:
    """`history` is oldest first. A break is reported once, for the newest revision that shows it."""
    assert reading.contract is not None
    contract, sites = reading.contract, SchemaSites(reading, version)
    published = [each for each in history if each.published]
    way_out = (
        f"or leave this schema as it was, and make the change in version {max(contract.versions) + 1} with a "
        f"topic of its own: gateway init {contract.name} --next-version NEW_SCHEMA"
    )
    seen: set[tuple[str, str]] = set()
    for level in levels:
        # NONE allows what fails to read. What reads as a wrong value is still worth a word.
        asked: Level = "FULL" if level == "NONE" else level
        for revision in revisions_to_compare(published or history, asked):
            found = _breaks(version.schema, revision.schema, asked)
            # Who could deploy first depends on both directions, whatever the mode looks at.
            one_way = found and not asked.startswith("FULL")
            both_ways = _breaks(version.schema, revision.schema, "FULL") if one_way else found
            for (verdict, field), group in found.items():
                if (verdict, field) in seen or (level == "NONE" and verdict != "changed-meaning"):
                    continue
                seen.add((verdict, field))
                directions = {each.direction for each in both_ways[verdict, field]}
                yield sites.diagnostic(
                    field,
                    _CODES[verdict],
                    f"{contract.name} v{version.number}: {field or 'the schema'}: {group[0].reason}. "
                    f"{_consequence(group, revision.label, version.topic)} ({level}). "
                    f"{_deploy_order(verdict, directions)}",
                    f"{_remedy(group[0])}; {way_out}",
                    severity="error" if published and level != "NONE" else "warning",
                )


def _breaks(new: Schema, old: Schema, level: Level) -> dict[tuple[str, str], list[Finding]]:
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in compare(new=new, old=old, level=level, revision=0):
        groups.setdefault((finding.verdict, finding.field), []).append(finding)
    return groups


def _consequence(group: list[Finding], label: str, topic: str) -> str:
    verb = {"incompatible": "cannot read", "changed-meaning": "would misread", "cannot-tell": "may not read"}
    breaks = {
        "backward": f"the new schema {verb[group[0].verdict]} what {topic} holds from the schema {label}",
        "forward": f"consumers with the schema {label} {verb[group[0].verdict]} new records of {topic}",
    }
    text = ", and ".join(breaks[each] for each in dict.fromkeys(finding.direction for finding in group))
    return text[0].upper() + text[1:]


def _deploy_order(verdict: str, directions: set[Direction]) -> str:
    if verdict == "cannot-tell":
        return "What cannot be decided is refused"
    if directions == {"forward"}:
        return "Every consumer would have to deploy first, before the gateway"
    if directions == {"backward"}:
        return (
            "The gateway would have to deploy first, and consumers only once no older record is left to read"
        )
    return "No order of deployment is safe"


def _remedy(finding: Finding) -> str:
    if "default" in finding.reason and finding.direction == "backward":
        return "give it a default"
    if "default" in finding.reason and "enum" not in finding.reason:
        return "keep the field, since consumers have no default for it"
    return "undo this edit"
