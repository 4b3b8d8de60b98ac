"""Words what the registry's compatibility code finds, for the author of a change."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from gateway.check.locate import SchemaSites
from gateway.contract.diagnostics import Diagnostic
from gateway.contract.load import Reading
from gateway.contract.model import Version
from gateway.pipeline.outputs import published_schema
from gateway.schema.compatibility import (
    CONTRACT_POLICY,
    Direction,
    Finding,
    Level,
    compare,
    revisions_to_compare,
)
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
    reading: Reading, version: Version, new: Schema, history: Sequence[Revision], levels: Iterable[Level]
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
    if new.format == "PROTOBUF":
        yield from _protobuf_findings(new, version, published, sites)
    for level in levels:
        # NONE allows what fails to read. What reads as a wrong value is still worth a word.
        asked: Level = "FULL" if level == "NONE" else level
        for revision in revisions_to_compare(published or history, asked):
            found = _breaks(new, revision.schema, asked)
            # Who could deploy first depends on both directions, whatever the mode looks at.
            one_way = found and not asked.startswith("FULL")
            both_ways = _breaks(new, revision.schema, "FULL") if one_way else found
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


def comparable_schema(reading: Reading, version: Version) -> Schema:
    """Protection lifts a JSON property's limits, which is a change that its consumers see."""
    assert reading.contract is not None
    if version.schema.format != "JSON" or reading.errors or version.topic == reading.contract.source:
        return version.schema
    return published_schema(next(each for each in reading.contract.topics if each.version is version))


def _protobuf_findings(
    new: Schema, version: Version, history: Sequence[Revision], sites: SchemaSites
) -> Iterator[Diagnostic]:
    from gateway.schema.protobuf.messages import chosen_message
    from gateway.schema.protobuf.numbers import number_problems

    earlier = [each.schema for each in history if each.schema.format == "PROTOBUF"]
    for problem in number_problems(new, earlier):
        yield sites.diagnostic("", problem.code, problem.message, problem.fix)
    if earlier and (old := chosen_message(earlier[-1])) != chosen_message(new):
        message = f"{version.topic} holds {old} records, and would now get {chosen_message(new)}"
        fix = "put it back, and give the other message a version of its own"
        yield (version.spot / "message").diagnostic("incompatible-schema", message, fix)


def _breaks(new: Schema, old: Schema, level: Level) -> dict[tuple[str, str], list[Finding]]:
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in compare(new=new, old=old, level=level, revision=0, policy=CONTRACT_POLICY):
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
