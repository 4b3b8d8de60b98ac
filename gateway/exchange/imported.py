"""A contract that was made from another tool's, with what could not be carried over."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from gateway.contract.expressions import UNFINISHED
from gateway.contract.load import FILE_NAMES
from gateway.exchange.markdown import one_line
from gateway.scaffold.draft import CannotDraft, listed, scalar
from gateway.schema.formats import support_for
from gateway.schema.model import Format

_MAX_NAME = 80


@dataclass(frozen=True, slots=True)
class Note:
    """Something that was left out, or that means something else here."""

    where: str
    text: str

    def __str__(self) -> str:
        return one_line(f"{self.where}: {self.text}")


@dataclass(frozen=True, slots=True)
class ImportedRule:
    # UNFINISHED makes `check` fail, so that no record passes a condition that nobody has written.
    check: str = UNFINISHED
    doc: str = ""
    blocks: bool = True


@dataclass(slots=True, kw_only=True)
class ImportedVersion:
    format: Format
    # None where the user must supply the schema.
    text: str | None
    # `message`, `framing` and the like.
    settings: dict[str, str] = field(default_factory=dict)
    references: Mapping[str, str] = field(default_factory=dict)
    tags: dict[str, list[str]] = field(default_factory=dict)
    rules: dict[str, ImportedRule] = field(default_factory=dict)
    # The unindented lines of `upgrade` and `downgrade`.
    mappings: dict[str, list[str]] = field(default_factory=dict)

    def add_rule(self, name: str, rule: ImportedRule) -> None:
        self.rules[_unused(slug(name.replace("[]", "")), self.rules)] = rule


@dataclass(slots=True, kw_only=True)
class Imported:
    name: str
    source: str
    topic: str
    # `owner`, `compatibility` and the like.
    settings: dict[str, str] = field(default_factory=dict)
    freshness_seconds: float | None = None
    policies: dict[str, str] = field(default_factory=dict)
    versions: list[ImportedVersion] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    def note(self, where: str, text: str) -> None:
        self.notes.append(Note(where, text))

    def close_if_protected(self) -> None:
        """No tag can protect a JSON property that the schema does not declare."""
        if any(each.format == "JSON" for each in self.versions) and set(self.policies.values()) - {"keep"}:
            self.settings["undeclared"] = "drop"
            self.note(
                "undeclared", "properties that the schema does not name are dropped, as they may be personal"
            )

    def files(self) -> dict[str, str]:
        """Return each file's text by its path in the folder. Every such path is made of slugs."""
        files: dict[str, str] = {}
        lines = [f"name: {scalar(self.name)}", f"source: {scalar(self.source)}"]
        lines += [f"{key}: {scalar(text)}" for key, text in self.settings.items() if text]
        if self.freshness_seconds:
            lines.append(f"objectives: {{freshness_seconds: {float(self.freshness_seconds)}}}")
        lines += _section("protect", [f"{scalar(tag)}: {policy}" for tag, policy in self.policies.items()])
        lines += ["", "versions:"]
        for number, version in enumerate(self.versions, 1):
            topic = self.topic if number == 1 else f"{self.topic.removesuffix('.valid')}.v{number}"
            body = [f"topic: {scalar(topic)}", *_version_lines(number, version, files)]
            lines += [f"  {line}" for line in _section(str(number), body)]
        if self.notes:
            lines += ["", "# Left out of the import, or different here:"]
            lines += [f"# - {note}" for note in dict.fromkeys(self.notes)]
        return {**files, FILE_NAMES[0]: "\n".join(lines) + "\n"}


def named(source: str, *, name: str | None, source_stated: str | None, topic: str | None) -> Imported:
    """Producers go on writing the topic that they write, unless another source is stated."""
    name, source = name or slug(source), source_stated or source
    if not re.fullmatch(r"[a-zA-Z0-9._-]{1,249}", source):
        raise CannotDraft(f"{source!r} cannot be a topic's name: give the topic with --source")
    return Imported(name=name, source=source, topic=topic or (f"{name}.valid" if name == source else name))


def slug(text: str) -> str:
    """Return a name that is safe for a file, a topic or a rule."""
    return re.sub(r"[^a-zA-Z0-9._-]+", "-", text)[:_MAX_NAME].strip(".-") or "unnamed"


def save(contracts: list[Imported], folder: Path) -> None:
    """Nothing is replaced, and nothing is written unless every contract has room."""
    for contract in contracts:
        own = folder / contract.name
        if own.is_symlink() or (own.exists() and (not own.is_dir() or any(own.iterdir()))):
            raise CannotDraft(f"{own} exists: import under another --name or --dir")
    for contract in contracts:
        for name, text in contract.files().items():
            file = folder / contract.name / name
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("xb") as opened:
                opened.write(text.encode(errors="backslashreplace"))


def _unused(name: str, taken: Mapping[str, object], suffix: str = "") -> str:
    candidates = (f"{name}{f'-{number}' * (number > 1)}{suffix}" for number in count(1))
    return next(each for each in candidates if each not in taken)


def _section(key: str, lines: list[str]) -> list[str]:
    return [f"{key}:", *(f"  {line}" for line in lines)] if lines else []


def _version_lines(number: int, version: ImportedVersion, files: dict[str, str]) -> Iterator[str]:
    extension = support_for(version.format).extension
    if version.text is not None:
        files[f"v{number}{extension}"] = version.text
    yield f"schema: v{number}{extension}"
    yield from (f"{key}: {scalar(text)}" for key, text in version.settings.items())
    references = []
    for name, text in version.references.items():
        same = (file for file, known in files.items() if known == text and file.startswith("types/"))
        # Some file systems do not tell capitals apart.
        stem = slug(name.rpartition("/")[2].removesuffix(extension)).lower()
        files[file := next(same, None) or _unused(f"types/{stem}", files, extension)] = text
        references.append(f"{scalar(name)}: {scalar(file)}")
    yield from _section("references", references)
    # A field that is named $key is not the record's key.
    tags = {"**." * path.startswith("$") + path: names for path, names in version.tags.items()}
    yield from _section("tags", [f"{scalar(path)}: {listed(names)}" for path, names in tags.items()])
    yield from _section("rules", [line for entry in version.rules.items() for line in _rule_lines(*entry)])
    for key, lines in version.mappings.items():
        yield from _section(key, lines) or [f"{key}:  # every field is copied by name"]


def _rule_lines(name: str, rule: ImportedRule) -> list[str]:
    if rule.blocks and not rule.doc:
        return [f"{scalar(name)}: {scalar(rule.check)}"]
    lines = [f"check: {scalar(rule.check)}", *[f"doc: {scalar(rule.doc)}"] * bool(rule.doc)]
    return _section(scalar(name), lines + ["on_failure: warn"] * (not rule.blocks))
