"""Finds a field in the schema files of a version, whatever their format."""

import re
from functools import cached_property
from pathlib import Path

from gateway.contract.diagnostics import Diagnostic, Severity
from gateway.contract.load import Reading
from gateway.contract.model import Version
from gateway.contract.places import Place
from gateway.contract.schema_files import schema_paths
from gateway.contract.source import read_text
from gateway.contract.tags import split_path


class SchemaSites:
    def __init__(self, reading: Reading, version: Version) -> None:
        self._paths = schema_paths(version, reading.path)
        self._read = version.spot.file.read
        self._root = Place(version.type)
        self._is_protobuf = version.schema.format == "PROTOBUF"

    @cached_property
    def _texts(self) -> dict[Path, str]:
        return {path: read_text(path, self._read) for path in self._paths}

    def diagnostic(
        self, field: str, code: str, message: str, fix: str, *, severity: Severity = "error"
    ) -> Diagnostic:
        steps = split_path(field)
        # The path of a difference between Protobuf schemas starts with its message's name.
        named = self._is_protobuf and steps and not self._root.follow(steps[:1])
        path, index = self._site(steps[1:] if named else steps)
        text = self._texts[path]
        return Diagnostic(
            path=str(path),
            line=text.count("\n", 0, index) + 1,
            column=index - text.rfind("\n", 0, index),
            code=code,
            message=message,
            fix=fix,
            severity=severity,
        )

    def _site(self, steps: tuple[str, ...]) -> tuple[Path, int]:
        """A field that is gone is placed at the record that had it."""
        for length in range(len(steps), -1, -1):
            for place in self._root.follow(steps[:length])[:1]:
                holders = [each.owner[0] for each in _fields_of(place)[:1]]
                record, name = (holders[0], "") if holders and length < len(steps) else place.owner
                if record and (site := self._declaration(record.rpartition(".")[2], name)):
                    return site
        return self._paths[0], 0

    def _declaration(self, record: str, name: str) -> tuple[Path, int] | None:
        declares = re.compile(rf'(?:"name"\s*:\s*"(?:[\w.]+\.)?|\bmessage\s+)({re.escape(record)})\b')
        for path, text in self._texts.items():
            if found := declares.search(text):
                index = _field_after(text, found.end(), name) if name else None
                return path, found.start(1) if index is None else index
        index = _field_after(self._texts[self._paths[0]], 0, name) if name else None
        return None if index is None else (self._paths[0], index)


def _fields_of(place: Place) -> list[Place]:
    below = [each for inner in place.inner() for each in (inner, *inner.inner())]
    return [each for each in below if each.path != place.path and each.owner != place.owner]


def _field_after(text: str, start: int, name: str) -> int | None:
    """Prefer the record's own field to one of the same name in a record inside it."""
    word = re.escape(name)
    for pattern in (rf'"name"\s*:\s*"({word})"', rf'"({word})"\s*:', rf"\b({word})\s*="):
        if places := [found.start(1) for found in re.compile(pattern).finditer(text, start)]:
            own = (at for at in places if text.count("{", start, at) - text.count("}", start, at) <= 1)
            return next(own, places[0])
    return None
