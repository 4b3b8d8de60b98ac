"""A contract's YAML file: its data, and the position of each part for diagnostics."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, SequenceNode
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from gateway.contract.diagnostics import ContractError, Diagnostic, Severity

_QUOTE_FIX = (
    "if this is an expression with ': ', or a leading '!', '[', '{' or quote, "
    "write '>-' after the key and the expression on the next line, indented"
)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        message, fix = "the file is not UTF-8", "save it as UTF-8"
    except OSError as error:
        message, fix = f"cannot read the file: {error.strerror}", "check its name and permissions"
    raise ContractError([Diagnostic(path=str(path), code="unreadable-file", message=message, fix=fix)])


class SourceFile:
    """Collects the diagnostics of one contract."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.text = read_text(path)
        self.diagnostics: list[Diagnostic] = []

    def load(self) -> Any:
        try:
            return YAML(typ="safe", pure=True).load(self.text)
        except (YAMLError, ValueError, TypeError, RecursionError) as error:
            raise ContractError([self._syntax_error(error)]) from None

    def _syntax_error(self, error: Exception) -> Diagnostic:
        marked = error if isinstance(error, MarkedYAMLError) else None
        mark = marked.problem_mark if marked else None
        message = str(marked.problem if marked else error)
        duplicate = isinstance(error, DuplicateKeyError)
        return Diagnostic(
            path=str(self.path),
            line=mark.line + 1 if mark else 1,
            column=mark.column + 1 if mark else 1,
            code="duplicate-key" if duplicate else "yaml-syntax",
            message=message.partition(" with value")[0] if duplicate else message,
            fix="keep one of the two" if duplicate else f"indent with spaces; {_QUOTE_FIX}",
        )

    @cached_property
    def root(self) -> Node | None:
        node: Node | None = YAML(typ="safe", pure=True).compose(self.text)
        return node

    @property
    def failed(self) -> bool:
        return any(diagnostic.severity == "error" for diagnostic in self.diagnostics)


@dataclass(frozen=True, slots=True)
class Spot:
    """A place in the file, by its keys. `spot / "rules"` goes one level down."""

    file: SourceFile
    keys: tuple[object, ...] = ()

    def __truediv__(self, key: object) -> Spot:
        return Spot(self.file, (*self.keys, key))

    def report(
        self, code: str, message: str, fix: str, *, offset: int | None = None, severity: Severity = "error"
    ) -> None:
        """Record a finding at this key or, with `offset`, that far into its value."""
        self.file.diagnostics.append(self.diagnostic(code, message, fix, offset=offset, severity=severity))

    def diagnostic(
        self, code: str, message: str, fix: str, *, offset: int | None = None, severity: Severity = "error"
    ) -> Diagnostic:
        line, column = self._position(offset)
        path = str(self.file.path)
        return Diagnostic(
            path=path, line=line, column=column, code=code, message=message, fix=fix, severity=severity
        )

    def nodes(self) -> tuple[Node | None, Node | None]:
        """Return the key and value nodes here, or those of the nearest parent that the file has."""
        key, node = None, self.file.root
        for step in self.keys:
            entries = []
            if isinstance(node, MappingNode):
                entries = [(k, v) for k, v in node.value if k.value == str(step)]
            elif isinstance(node, SequenceNode) and isinstance(step, int):
                entries = [(item, item) for item in node.value[step : step + 1]]
            if not entries:
                return key, key
            key, node = entries[0]
        return key, node

    def _position(self, offset: int | None) -> tuple[int, int]:
        key, node = self.nodes()
        if key is None or node is None:
            return 1, 1
        index = key.start_mark.index
        if offset is not None and isinstance(node.value, str):
            index = self._index_within(node, offset)
        return self.file.text.count("\n", 0, index) + 1, index - self.file.text.rfind("\n", 0, index)

    def _index_within(self, node: Node, offset: int) -> int:
        """Follow a scalar's characters through its quotes, folds and indentation in the file."""
        text, index = self.file.text, node.start_mark.index
        if text[index : index + 1] in (">", "|"):
            index = text.find("\n", index)
        found = index
        for character in "".join(node.value[: offset + 1].split()):
            if (at := text.find(character, index, node.end_mark.index)) >= 0:
                found, index = at, at + 1
        return int(found)
