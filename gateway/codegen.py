"""Builds Python functions from generated source.

Schemas and rules come from outside, so their names and values never enter the source:
`Module.constant` binds each one to a generated name.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from types import FrameType
from typing import Any

_FILENAME = "<compiled contract>"


class Module:
    """A set of generated functions and the constants that they share."""

    def __init__(self) -> None:
        self._namespace: dict[str, Any] = {}
        self._constants: dict[int, str] = {}
        self._serial = count()
        self._functions: list[Block] = []

    def name(self, hint: str = "v") -> str:
        """Return an unused identifier. `hint` must be our own text."""
        return f"{hint}_{next(self._serial)}"

    def constant(self, value: object) -> str:
        """Return the name under which generated code finds `value`."""
        if id(value) not in self._constants:
            name = self._constants[id(value)] = self.name("k")
            self._namespace[name] = value
        return self._constants[id(value)]

    def function(self, name: str, *parameters: str) -> Block:
        """Start a top-level function and return its body."""
        definition = Block(self, 0)
        definition.line(f"def {name}({', '.join(parameters)}):")
        definition.depth = 1
        self._functions.append(definition)
        return definition.fork()

    def source(self) -> str:
        return "\n".join(text for block in self._functions for text, _ in block.lines())

    def build(self, name: str) -> Callable[..., Any]:
        """Compile every function and return the one called `name`."""
        self._namespace["__notes__"] = [note for block in self._functions for _, note in block.lines()]
        self._namespace["__noted__"] = {}
        exec(compile(self.source(), _FILENAME, "exec"), self._namespace)
        function: Callable[..., Any] = self._namespace[name]
        return function


class Block:
    """A run of statements. CPython refuses more than 20 nested loops and `try`s, so mind `depth`."""

    def __init__(self, module: Module, depth: int) -> None:
        self.module = module
        self.depth = depth
        self.note = ""
        self._items: list[tuple[str, str] | Block] = []

    def line(self, text: str) -> None:
        self._items.append(("    " * self.depth + text, self.note))

    def assign(self, expression: str, hint: str = "v") -> str:
        """Evaluate `expression` here, once, and return a name for its value."""
        if expression.isidentifier():
            return expression
        name = self.module.name(hint)
        self.line(f"{name} = {expression}")
        return name

    @contextmanager
    def nest(self, header: str) -> Iterator[None]:
        """Write `header`, such as `if x:`, and indent what the `with` body writes."""
        self.line(header)
        self.depth += 1
        before = len(self._items)
        yield
        if all(isinstance(item, Block) for item in self._items[before:]):
            self.line("pass")
        self.depth -= 1

    def fork(self) -> Block:
        """Reserve this place for statements that are written later."""
        child = Block(self.module, self.depth)
        self._items.append(child)
        return child

    def clear(self) -> None:
        self._items.clear()

    def lines(self) -> Iterator[tuple[str, str]]:
        for item in self._items:
            if isinstance(item, Block):
                yield from item.lines()
            else:
                yield item


def failure_site(error: BaseException) -> tuple[list[str], FrameType | None]:
    """Return the notes of the generated lines that `error` passed through, and the innermost frame.

    Tracking the current field while reading would slow every good record; the traceback has it free.
    """
    notes, frame = [], None
    traceback = error.__traceback__
    while traceback:
        if traceback.tb_frame.f_code.co_filename == _FILENAME:
            frame = traceback.tb_frame
            # Finding a line takes time by the length of its function.
            noted, site = frame.f_globals["__noted__"], (frame.f_code.co_qualname, traceback.tb_lasti)
            if site not in noted:
                noted[site] = frame.f_globals["__notes__"][traceback.tb_lineno - 1]
            notes.append(noted[site])
        traceback = traceback.tb_next
    return notes, frame
