"""Finds the files that a schema imports, or names in a `$ref`, near the schema. Nothing is fetched."""

import posixpath
from collections.abc import Callable, Iterable, Mapping
from pathlib import PurePosixPath
from typing import TypeAlias

from gateway.schema.model import Format, SchemaError

# From a file's path to its text, or None if there is no such file.
Find: TypeAlias = Callable[[str], str | None]

MAX_IMPORTS = 500


def gather_imports(
    format_: Format, file: str, text: str, stated: Mapping[str, str], find: Find
) -> dict[str, tuple[str, str]]:
    """Return the path and text of each file that is needed beyond the `stated` texts, by reference name.

    One that is not found is left for the parser to report, with the line that asks for it.
    """
    found: dict[str, tuple[str, str]] = {}
    texts, folder = dict(stated), PurePosixPath(file).parent
    # Protobuf's imports start at a root, which may be any folder on the way to the schema.
    roots = [folder, *folder.parents] if format_ == "PROTOBUF" else [folder]
    while len(found) < MAX_IMPORTS:
        before = len(found)
        for name in [name for name in _wanted(format_, text, texts) if name not in texts]:
            paths = (posixpath.normpath(root / name) for root in roots)
            if hit := next(((path, each) for path in paths if (each := find(path)) is not None), None):
                found[name], texts[name] = hit, hit[1]
        if len(found) == before:
            break
    return found


def _wanted(format_: Format, text: str, references: Mapping[str, str]) -> Iterable[str]:
    try:
        if format_ == "PROTOBUF":
            from gateway.schema.protobuf.files import imports_of

            return [name for each in (text, *references.values()) for name in imports_of(each)]
        if format_ == "JSON":
            from gateway.schema.jsonschema.parse import missing_file

            return filter(None, [missing_file(text, references)])
    except SchemaError:
        pass
    return ()
