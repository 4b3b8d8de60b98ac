"""An impact report as text, as JSON, or as a pull request's comment."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict
from itertools import accumulate

from gateway.check.render import counted
from gateway.exchange.markdown import code, codes, one_line, prose, table
from gateway.impact.model import Change, ConsumerImpact, ContractImpact, Impact, Step

# By this a CI job finds its earlier comment, to replace it.
MARKER = "<!-- gateway-impact -->"
# GitHub refuses a comment of over 65,536 characters, and there are five sections.
_SECTION_CHARACTERS = 12_000
_MAX_NAMES = 10
_MAX_DETAIL = 300
_ACTIONS = {
    "redesign": "Do not deploy",
    "consumer": "Deploy the consumer",
    "readers": "Readers of",
    "producers": "Producers of",
    "gateway": "Deploy the gateway with",
}
_NOT_ASKED = "Live groups were not looked at: that takes --bootstrap."


def render(impact: Impact, output_format: str) -> str:
    if output_format == "json":
        return json.dumps({"breaking": impact.breaking, **asdict(impact)})
    return "\n".join(_markdown(impact) if output_format == "markdown" else map(_printable, _text(impact)))


def _printable(line: str) -> str:
    return " " * (len(line) - len(line.lstrip(" "))) + one_line(line)


def _summary(impact: Impact) -> str:
    if not impact.contracts:
        return "No contract changes."
    broken = sum(each.effect == "breaks" for each in impact.consumers)
    consumers = counted(len(impact.consumers), "declared consumer") + f" ({broken:,} would break)" * bool(
        broken
    )
    verdict = "Breaking" if impact.breaking else "Nothing declared breaks"
    return f"{verdict}. The change reaches {counted(len(impact.contracts), 'contract')} and {consumers}."


def _cause(contract: ContractImpact, quote: Callable[[str], str]) -> str:
    causes: list[str] = [contract.status]
    causes += [f"through {quote(each)}" for each in contract.references]
    causes += [f"reads {quote(contract.source)} from {quote(contract.upstream)}"] if contract.upstream else []
    causes += ["cannot read it"] * (not contract.reads_now)
    return "; ".join(causes if contract.topics else [*causes, "no topic's records change"])


def _breakage(change: Change) -> str:
    broken = ["old readers"] * change.breaks_old_readers + ["old records"] * change.breaks_old_records
    return " and ".join(broken)


def _reasons(consumer: ConsumerImpact) -> list[str]:
    return _few(list(dict.fromkeys(f"{each.place or 'topic'} ({each.kind})" for each in consumer.changes)))


def _few(names: list[str]) -> list[str]:
    return names[:_MAX_NAMES] + [f"{len(names) - _MAX_NAMES:,} more"] * (len(names) > _MAX_NAMES)


def _text(impact: Impact) -> Iterator[str]:
    for contract in impact.contracts:
        yield f"{contract.name}: {_cause(contract, str)}"
        for topic in contract.topics:
            yield f"  {topic.topic}"
            for change in topic.changes:
                broken = f" (breaks {_breakage(change)})" if _breakage(change) else ""
                where = f"{change.place}: " if change.place else ""
                yield f"    {change.kind:<10} {where}{change.detail}{broken}"
    yield from ["", "Consumers"] * bool(impact.consumers)
    for each in impact.consumers:
        yield f"  {each.effect:<8} {each.group} of {each.team}, on {each.topic}: {', '.join(_reasons(each))}"
    yield from ["", "Groups that nobody declared"] * bool(impact.undeclared_groups)
    for group in impact.undeclared_groups or ():
        yield f"  {group.group}, on {group.topic}: {'running' if group.running else 'stopped'}"
    yield from ["", "Order"] * bool(impact.order)
    for number, step in enumerate(impact.order, 1):
        yield f"  {number}. {_ACTIONS[step.action]} {', '.join(step.who)}: {step.why}"
    yield from [""] * bool(impact.contracts)
    yield _summary(impact) + f" {_NOT_ASKED}" * (bool(impact.contracts) and impact.undeclared_groups is None)


def _step(number: int, step: Step) -> str:
    return f"{number}. {_ACTIONS[step.action]} {codes(_few(list(step.who)))}: {prose(step.why)}"


def _markdown(impact: Impact) -> Iterator[str]:
    yield from [MARKER, f"### Impact against {code(impact.against)}", "", f"**{_summary(impact)}**", ""]
    changes = [(topic.topic, c) for each in impact.contracts for topic in each.topics for c in topic.changes]
    # What breaks comes first, so that it is never what a long report leaves out.
    changes.sort(key=lambda entry: not _breakage(entry[1]))
    consumers = sorted(impact.consumers, key=lambda each: each.effect != "breaks")
    yield from _section("Order", [_step(*entry) for entry in enumerate(impact.order, 1)])
    yield from _section(
        "Consumers",
        table(
            ["Effect", "Team", "Group", "Topic", "Through"],
            ([c.effect, code(c.team), code(c.group), code(c.topic), codes(_reasons(c))] for c in consumers),
        ),
    )
    groups = impact.undeclared_groups or ()
    yield from _section(
        "Groups that nobody declared",
        table(
            ["Group", "Topic", "State"],
            ([code(g.group), code(g.topic), "running" if g.running else "stopped"] for g in groups),
        ),
    )
    yield from _section(
        "Changes",
        table(
            ["Topic", "Field", "Change", "Detail", "Breaks"],
            ([code(t), code(c.place), c.kind, code(_short(c.detail)), _breakage(c)] for t, c in changes),
        ),
    )
    yield from _section(
        "Contracts",
        table(
            ["Contract", "Owner", "Why"],
            ([code(c.name), code(c.owner), _cause(c, code)] for c in impact.contracts),
        ),
    )
    if impact.contracts and impact.undeclared_groups is None:
        yield _NOT_ASKED


def _short(detail: str) -> str:
    return detail if len(detail) <= _MAX_DETAIL else detail[:_MAX_DETAIL] + "…"


def _section(title: str, lines: list[str]) -> list[str]:
    lines = list(filter(None, lines))
    fitting = sum(size <= _SECTION_CHARACTERS for size in accumulate(len(line) + 1 for line in lines))
    more = [f"And {len(lines) - fitting:,} more: `--format text` lists all.", ""] * (fitting < len(lines))
    return [f"#### {title}", "", *lines[:fitting], "", *more] if lines else []
