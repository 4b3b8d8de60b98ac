"""A contract as a Markdown page, with a Mermaid diagram of its topics."""

from collections.abc import Iterator, Sequence

from gateway.contract.document import ConsumerDocument
from gateway.contract.lineage import Origins
from gateway.contract.model import Contract, Version
from gateway.contract.places import Place
from gateway.exchange.fields import protection, tagged_envelope
from gateway.exchange.markdown import code, codes, one_line, prose, table
from gateway.schema.types import accepts_null, describe


def to_catalogue(
    contract: Contract, consumers: Sequence[ConsumerDocument], others: Sequence[Contract]
) -> str:
    """`others` are the contracts loaded with it, which may write its source or read its topics."""
    facts = {
        "Owner": code(contract.owner),
        "Source": code(contract.source),
        "Dead letters": code(contract.dead_letters),
        "Compatibility": contract.compatibility,
    }
    lines = [
        f"# {prose(contract.name)}",
        "",
        *([prose(contract.description), ""] if contract.description else []),
    ]
    lines += [*(f"- {name}: {value}" for name, value in facts.items() if value), ""]
    lines += ["```mermaid", "flowchart LR", *_Diagram().of(contract, consumers, others), "```", ""]
    for number in sorted(contract.versions, reverse=True):
        lines += (line for event in contract.by_event for line in _version(event, event.versions[number]))
    rows = (
        [code(c.team), code(c.group), code(c.topic), codes(c.fields) if c.fields is not None else "Any"]
        for c in consumers
    )
    lines += ["## Consumers", "", *table(["Team", "Group", "Topic", "Fields"], rows)] * bool(consumers)
    return "\n".join(lines)


class _Diagram:
    def __init__(self) -> None:
        self._names: dict[tuple[str, str], str] = {}

    def of(
        self, contract: Contract, consumers: Sequence[ConsumerDocument], others: Sequence[Contract]
    ) -> Iterator[str]:
        gateway, source = ("{{}}", contract.name), ("[()]", contract.source)
        written = {output.topic for output in contract.outputs}
        for other in others:
            if any(output.topic == contract.source for output in other.outputs):
                yield self._arrow(("{{}}", other.name), "-->", source)
        yield self._arrow(source, "-->", gateway)
        for output in contract.outputs:
            version = output.version
            arrow = "-->" if output in contract.written_outputs else "-.->"
            yield self._arrow(
                gateway, f'{arrow}|"v{version.number}, {version.state}"|', ("[()]", output.topic)
            )
        yield self._arrow(gateway, '-->|"dead letters"|', ("[()]", contract.dead_letters))
        for other in others:
            if other.source in written:
                yield self._arrow(("[()]", other.source), "-->", ("{{}}", other.name))
        for consumer in consumers:
            yield self._arrow(("[()]", consumer.topic), "-->", ("[]", f"{consumer.team}: {consumer.group}"))

    def _arrow(self, start: tuple[str, str], arrow: str, end: tuple[str, str]) -> str:
        return f"  {self._node(*start)} {arrow} {self._node(*end)}"

    def _node(self, brackets: str, label: str) -> str:
        if (brackets, label) in self._names:
            return self._names[brackets, label]
        name = self._names[brackets, label] = f"n{len(self._names)}"
        # A label is HTML and Markdown to Mermaid, so all but plain characters are entities.
        text = "".join(
            each if each.isalnum() or each in " .-" else f"#{ord(each)};" for each in one_line(label)
        )
        half = len(brackets) // 2
        return f'{name}{brackets[:half]}"{text}"{brackets[half:]}'


def _version(contract: Contract, version: Version) -> list[str]:
    outputs = [output for output in contract.topics if output.version is version]
    about = f"{version.state.capitalize()}, in {version.schema.format.capitalize().replace('Json', 'JSON')}"
    about += f", on {codes(output.topic for output in outputs)}."
    about += f" Meant to end on {version.sunset}." if version.sunset else ""
    about += " That is the source, so it is neither filtered nor protected." * (
        version.topic == contract.source
    )
    root, origins = Place(version.type), Origins(version.upgrade) if version.upgrade else None
    nullable = {place.path for place in root.walk() if accepts_null(place.type)}

    def row(leaf: Place) -> list[str]:
        type_ = code(describe(leaf.type)) + " or null" * (leaf.path in nullable)
        hidden = [prose(protection(contract, output, leaf) or "keep" * bool(leaf.tags)) for output in outputs]
        cells = [code(leaf.path), type_, codes(sorted(leaf.tags)), *hidden]
        if origins is None:
            return cells
        origin = origins.of(leaf.path)
        came = code(origin.expression) if origin.expression else codes(origin.paths)
        came = {"default": "Its default", "jsonata": f"JSONata: {came or 'a constant'}"}.get(
            origin.kind, came
        )
        return [*cells, "" if leaf.path.startswith("$") else came]

    header = ["Field", "Type", "Tags", *(f"In {code(output.topic)}" for output in outputs)]
    rules = (
        [
            code(rule.name),
            code(rule.expression.source),
            "Dead letter" if rule.blocks else "Warning",
            prose(rule.doc),
        ]
        for rule in version.rules
    )
    return [
        *(f"## Version {version.number}{f': {prose(version.event)}' * bool(version.event)}", "", about, ""),
        *table(
            header + ["From the version before"] * bool(origins),
            map(row, [*root.leaves(), *tagged_envelope(outputs[0])]),
        ),
        *table(["Rule", "Check", "If broken", "Meaning"], rules),
    ]
