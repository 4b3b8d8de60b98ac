"""Drafts a contract of one version, which validates and has a dead-letter topic."""

from gateway.check.personal import looks_personal
from gateway.contract.framings import Framing
from gateway.contract.places import Place
from gateway.scaffold.draft import Draft, imports_of, listed, message_line, safe_policy, scalar, schema_name
from gateway.schema.model import Schema
from gateway.schema.types import STRING, Record, reachable


def draft_contract(name: str, schema: Schema, *, source: str, topic: str, framing: Framing) -> Draft:
    file = schema_name(1, schema)
    lines = [
        f"name: {scalar(name)}",
        "",
        f"# Producers write the source. Valid records go to the topic, and the rest to {name}.dlq.",
        f"source: {scalar(source)}",
        f"topic: {scalar(topic)}",
        f"schema: {file}",
        *message_line(schema),
    ]
    if framing != "confluent":
        note = "# Records name no schema, so no registry is asked." * (framing == "none")
        lines += ["", *filter(None, [note]), f"source_framing: {framing}", f"framing: {framing}"]
    is_open = any(isinstance(each, Record) and each.open for each in reachable(schema.type))
    tags = sorted({tag for place in Place(schema.type).walk() for tag in place.tags})
    if tags:
        lines += ["", "# The schema has these tags. To pass values as they are, use 'keep'.", "protect:"]
        lines += [f"  {scalar(tag)}: {safe_policy(schema.type, tag)}" for tag in tags]
        if is_open:
            lines += ["# No tag can protect a property that the schema does not declare.", "undeclared: drop"]
    if personal := list(looks_personal(schema.type)):
        lines += ["", "# These fields look personal. Either protect them:", "# tags:"]
        lines += [f"#   {scalar(path)}: [PII]" for path in personal]
        lines += [] if tags else ["# protect:", "#   PII: redact", *["# undeclared: drop"] * is_open]
        lines += ["# or say that they are not:", f"# not_personal: {listed(personal)}"]
    fields = schema.type.fields.values() if isinstance(schema.type, Record) else ()
    text = next(
        (
            each.name
            for each in fields
            if each.type == STRING and each.name.isascii() and each.name.isidentifier()
        ),
        None,
    )
    rule = f"has-{text}: message.{text} != ''" if text else "has-key: key != null"
    lines += ["", "# Rules are CEL. A record that breaks one is a dead letter.", "rules:", f"  # {rule}"]
    return Draft(
        contract_text="\n".join(lines) + "\n",
        schema_name=file,
        schema_text=schema.text,
        imports=imports_of(schema),
    )
