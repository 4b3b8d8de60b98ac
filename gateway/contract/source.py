"""A contract's YAML file: its data, and the position of each part for diagnostics."""

from __future__ import annotations

import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from ruamel.yaml import YAML, MappingNode, Node, SequenceNode
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.scanner import ScannerError

from gateway.contract.diagnostics import ContractError, Diagnostic, Severity
from gateway.contract.yaml_traps import Trap, has_tag, suspect_expressions, trap_around

# Gives a file's content, from the disk or from another revision. Raises OSError.
Read: TypeAlias = Callable[[Path], bytes]

# Each one costs another reading of the file.
_MAX_TRAPS = 50
_SURROGATE_ESCAPE = re.compile(r"\\(?:u|U0000)d[89a-f]", re.IGNORECASE)
_QUOTE_FIX = (
    "if this is an expression with ': ', or a leading '!', '[', '{' or quote, "
    "write '>-' after the key and the expression on the next line, indented"
)


def read_text(path: Path, read: Read = Path.read_bytes) -> str:
    cause = None
    try:
        return io.TextIOWrapper(io.BytesIO(read(path)), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        message, fix = "the file is not UTF-8", "save it as UTF-8"
    except ValueError:
        message, fix = "no file can have this name", "check its name"
    except OSError as error:
        message, fix = f"cannot read the file: {error.strerror}", "check its name and permissions"
        cause = error
    finding = Diagnostic(path=str(path), code="unreadable-file", message=message, fix=fix)
    raise ContractError([finding]) from cause


class SourceFile:
    """Collects the diagnostics of one contract."""

    def __init__(self, path: Path, read: Read = Path.read_bytes) -> None:
        self.path = path
        self.read = read
        self.text = read_text(path, read)
        self.diagnostics: list[Diagnostic] = []
        self._root: Node | None = None

    def load(self) -> Any:
        try:
            while trap := self._compose():
                self._report_trap(trap.line, trap.column, trap.message, trap.fix)
                self.text = trap.repaired
            if self._root and _SURROGATE_ESCAPE.search(self.text):
                _join_surrogates(self._root, set())
            return self._root and _yaml().constructor.construct_document(self._root)
        except (YAMLError, ValueError, TypeError, RecursionError) as error:
            raise ContractError([*self.diagnostics, self._syntax_error(error)]) from None

    def _compose(self) -> Trap | None:
        """Read the text into nodes, or return the first expression in it that YAML trips over."""
        looking = len(self.diagnostics) < _MAX_TRAPS
        try:
            self._root = _yaml().compose(self.text)
        except MarkedYAMLError as error:
            marks = [mark for mark in (error.problem_mark, error.context_mark) if mark and looking]
            if trap := next(filter(None, (trap_around(self.text, mark.line) for mark in marks)), None):
                return trap
            raise
        for node in suspect_expressions(self._root, self.text) if looking else ():
            mark = node.start_mark
            if trap := trap_around(self.text, mark.line):
                return trap
            if has_tag(node, self.text):
                self._report_trap(mark.line, mark.column, "YAML reads a leading '!' as a tag", _QUOTE_FIX)
        return None

    def _report_trap(self, line: int, column: int, message: str, fix: str) -> None:
        path, code = str(self.path), "unquoted-expression"
        self.diagnostics.append(
            Diagnostic(path=path, line=line + 1, column=column + 1, code=code, message=message, fix=fix)
        )

    def _syntax_error(self, error: Exception) -> Diagnostic:
        marked = error if isinstance(error, MarkedYAMLError) else None
        mark = marked.problem_mark if marked else None
        message = str(marked.problem if marked else error)
        duplicate = isinstance(error, DuplicateKeyError)
        fix = f"indent with spaces; {_QUOTE_FIX}"
        if (at := self.text.find("\N{NO-BREAK SPACE}")) >= 0:
            line = self.text.count("\n", 0, at) + 1
            fix = f"replace the no-break space in line {line} with a plain one; {fix}"
        return Diagnostic(
            path=str(self.path),
            line=mark.line + 1 if mark else 1,
            column=mark.column + 1 if mark else 1,
            code="duplicate-key" if duplicate else "yaml-syntax",
            message=message.partition(" with value")[0] if duplicate else message,
            fix="keep one of the two" if duplicate else fix,
        )

    @property
    def root(self) -> Node | None:
        if self._root is None:
            self._root = _yaml().compose(self.text)
        return self._root

    @property
    def failed(self) -> bool:
        return any(diagnostic.severity == "error" for diagnostic in self.diagnostics)


def _join_surrogates(node: Node, seen: set[int]) -> None:
    """JSON, which is also YAML, escapes an emoji as two halves."""
    if isinstance(node.value, str):
        try:
            node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            raise ScannerError(
                problem="an escape is half of a character", problem_mark=node.start_mark
            ) from None
    elif id(node) not in seen:
        seen.add(id(node))
        for entry in node.value:
            for inner in entry if isinstance(entry, tuple) else [entry]:
                _join_surrogates(inner, seen)


def _yaml() -> YAML:
    return YAML(typ="safe", pure=True)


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
            # Merged keys stand before a mapping's own, which win.
            key, node = entries[-1]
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
