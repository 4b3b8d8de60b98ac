"""Every page's contracts, commands and links, with no broker."""

import json
import re
import shlex

import click
import pytest
from pydantic import ValidationError
from ruamel.yaml import YAML

from gateway.cli import main
from gateway.contract.document import ContractDocument, ShortDocument
from gateway.contract.load import read_contract
from tests.support.docs import FENCED, ROOT, blocks
from tests.support.offline import record

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# The files that the pages' contracts name and do not show. Others are those of contracts/orders.
SCHEMAS = {
    "click.avsc": record("Click", page="string"),
    "click.json": {"type": "object", "properties": {"page": {"type": "string"}}, "required": ["page"]},
    "order.avsc": record("Order", order_id="string"),
    "placed.avsc": record("Placed", cents="long"),
    "cancelled.avsc": record("Cancelled", reason="string"),
    "adoption.md/v1.avsc": record("Order", order_id="string"),
    "adoption.md/v2.avsc": record("Order", id="string"),
}


def contract_faults(text, page_name, folder):
    """A snippet with a name is whole and must load, unless `# ...` says that it is cut."""
    if text.count("\nkey:"):
        # Other spellings of one key stand together.
        return [fault for line in text.splitlines() for fault in contract_faults(line, page_name, folder)]
    data = YAML(typ="safe", pure=True).load(text)
    if isinstance(data, list):
        assert all({"uses", "run"} & set(step) for step in data), "a list must be a workflow's steps"
        return []
    if "name" in data and "# ..." not in text:

        def read(path):
            if path.name == "contract.yaml":
                return text.encode()
            schema = SCHEMAS.get(f"{page_name}/{path.name}") or SCHEMAS.get(path.name)
            return (
                json.dumps(schema).encode()
                if schema
                else (ROOT / "contracts/orders" / path.name).read_bytes()
            )

        findings = read_contract(folder / "contract.yaml", read).diagnostics
        return [str(each) for each in findings if each.severity == "error"]
    try:
        (ContractDocument if "versions" in data else ShortDocument).model_validate(data)
    except ValidationError as failure:
        return [f"{each['loc']}: {each['msg']}" for each in failure.errors() if each["type"] != "missing"]
    return []


def command_lines(text):
    """Yield what follows `gateway` in code blocks and spans, and whether it is to be typed as it stands."""
    start = r"(?:^|\$ |run: |\| |&& )(?:\.venv/bin/)?gateway ([^\n|&;#]*)"
    for language, block in blocks(text):
        if language in ("sh", "console", "yaml"):
            for line in re.findall(start, block.replace("\\\n", " "), re.M):
                yield re.sub(r"\s\d?>.*", "", re.sub(r"\$\{\{.*?}}", "x", line)), "..." not in line
    for line in re.findall(r"`gateway ([^`]*)`", FENCED.sub("", text)):
        if not line.startswith("..."):
            yield re.sub(r"[][]", "", line), False


def command_faults(line, whole):
    command, words = main, [word for word in shlex.split(line) if word != "..."]
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        if (command := command.commands.get(name := words.pop(0))) is None:
            return [f"{line}: no command {name}"]
    # Parsing alone looks at no file.
    context = click.Context(command, help_option_names=["-h", "--help"])
    try:
        values, extra, _ = command.make_parser(context).parse_args(words)
    except click.BadOptionUsage as error:
        # Prose can name a flag without its value.
        return [f"{line}: {error.message}"] * whole
    except click.UsageError as error:
        return [f"{line}: {error.message}"]
    faults = [f"{line}: {word} is one too many" for word in extra]
    for parameter in command.params:
        value = values.get(parameter.name)
        if not isinstance(value, str):
            if (
                whole
                and parameter.required
                and isinstance(parameter, click.Argument)
                and "help" not in values
            ):
                faults.append(f"{line}: {parameter.name} is missing")
        elif isinstance(parameter.type, click.Choice) and value not in parameter.type.choices:
            faults.append(f"{line}: {value} is no {parameter.name}")
    return faults


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(text, page):
    for link in re.findall(r"]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", FENCED.sub("", text))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@each_page
def test_contract_snippets_are_sound(page, tmp_path):
    snippets = [text for language, text in blocks(page.read_text()) if language == "yaml"]
    assert [fault for text in snippets for fault in contract_faults(text, page.name, tmp_path)] == []


@each_page
def test_commands_exist_and_take_their_flags(page):
    assert [fault for each in command_lines(page.read_text()) for fault in command_faults(*each)] == []


@each_page
def test_links_lead_somewhere(page):
    assert list(broken_links(page.read_text(), page)) == []


@pytest.mark.parametrize(
    "snippet",
    [
        "rulez: {a: message.x}",
        "versions: {1: {state: gone}}",
        "name: c\nsource: a\ntopic: b\nschema: click.avsc\nrules: {a: message.pag != ''}",
    ],
)
def test_a_wrong_snippet_is_found(snippet, tmp_path):
    assert contract_faults(snippet, "", tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "`gateway migrate finish`",
        "`gateway check --versus main`",
        "```sh\ncat x | gateway export pdf\n```",
        "```console\n$ gateway try contracts\n```",
        "```yaml\n- run: gateway check a b\n```",
    ],
)
def test_a_wrong_command_is_found(text):
    assert [fault for each in command_lines(text) for fault in command_faults(*each)]


def test_a_broken_link_is_found():
    text = "[a](rules.md#nulls) [b](rules.md#nils) [`c`](gone.md)"
    assert list(broken_links(text, ROOT / "docs/check.md")) == ["rules.md#nils", "gone.md"]
