"""What a draft is made of."""

import errno
import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from pathlib import Path

from gateway.contract.imports import gather_imports
from gateway.contract.places import Place
from gateway.contract.schema_files import contract_extensions, contract_format, self_contained, with_message
from gateway.contract.source import read_text
from gateway.contract.tags import fits
from gateway.schema.formats import parse_schema, support_for
from gateway.schema.model import Schema, SchemaError
from gateway.schema.types import Type

_PLAIN = re.compile(r"(?!(?i:null|true|false)$)(?:[^\W\d_]|\$|\.\./)[\w./\[\]-]*")


class CannotDraft(Exception):
    """Nothing was written. The text says why, and what to do."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Draft:
    contract_text: str
    schema_name: str
    schema_text: str
    # The .proto files that the schema imports, by their paths from the contract's folder.
    imports: Mapping[str, str]

    def save(self, contract_file: Path) -> None:
        """Raises FileExistsError rather than replace another schema."""
        texts = {self.schema_name: self.schema_text, **self.imports}
        files = {contract_file.parent / name: text for name, text in texts.items()}
        new = {path: text for path, text in files.items() if not (path.is_file() and read_text(path) == text)}
        if taken := next((path for path in new if path.exists()), None):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), taken)
        for path, text in new.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        contract_file.write_bytes(self.contract_text.encode())


def schema_in(path: Path, references: dict[str, str] | None = None, *, message: str | None = None) -> Schema:
    format_ = contract_format(path.name)
    if format_ is None:
        raise CannotDraft(f"{path} is not a schema that contracts take: name a {contract_extensions()} file")
    text, stated = read_text(path), references or {}
    imports = gather_imports(format_, path.as_posix(), text, stated, _text_if_any)
    try:
        schema = parse_schema(format_, text, stated | {name: each for name, (_, each) in imports.items()})
        # A `$ref` may lead out of the folder, where a draft writes nothing.
        schema = laid_out(self_contained(schema)) if imports and format_ == "JSON" else schema
    except SchemaError as error:
        raise CannotDraft(f"{path}:{error.line}:{error.column}: {error.message}") from None
    try:
        return with_message(schema, message)
    except SchemaError as error:
        raise CannotDraft(f"{path}: {error.message}: choose with --message") from None


def _text_if_any(name: str) -> str | None:
    return read_text(Path(name)) if Path(name).is_file() else None


def laid_out(schema: Schema) -> Schema:
    """A registry keeps JSON on one line. Other texts are laid out already."""
    if schema.format == "PROTOBUF":
        return schema
    text = json.dumps(json.loads(schema.text), indent=2) + "\n"
    exact = partial(json.loads, parse_float=Decimal)
    # A bound with more digits than a double holds must not be rounded for the sake of looks.
    return replace(schema, text=text) if exact(text) == exact(schema.text) else schema


def imports_of(schema: Schema) -> dict[str, str]:
    """Return the files to save beside a schema: those that it uses, of all that it was given."""
    if schema.format != "PROTOBUF":
        return {}
    found = gather_imports("PROTOBUF", "", schema.text, {}, schema.references.get)
    return {name: text for name, (_, text) in found.items()}


def message_line(schema: Schema) -> list[str]:
    name = getattr(schema.type, "name", "")
    return [f"message: {scalar(name)}"] if schema.format == "PROTOBUF" else []


def schema_name(number: int, schema: Schema) -> str:
    return f"v{number}{support_for(schema.format).extension}"


def scalar(text: str) -> str:
    """Spell any text so that YAML reads it back as that text."""
    return text if _PLAIN.fullmatch(text) else json.dumps(text, ensure_ascii=not text.isprintable())


def listed(texts: Iterable[str]) -> str:
    # Brackets end a plain word inside a list.
    return f"[{', '.join(json.dumps(text) if '[' in text else scalar(text) for text in texts)}]"


def safe_policy(root: Type, tag: str) -> str:
    """Return a policy that shows none of a tag's values, and keeps them joinable if their types allow."""
    types = [leaf.type for leaf in Place(root).leaves() if tag in leaf.tags]
    return "hash" if all(fits("hash", each) for each in types) else "redact"
