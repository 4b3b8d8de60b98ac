"""What a draft is made of."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gateway.contract.places import Place
from gateway.contract.schema_files import contract_extensions, contract_format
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

    def save(self, contract_file: Path) -> None:
        """Raises FileExistsError rather than replace another schema."""
        contract_file.parent.mkdir(parents=True, exist_ok=True)
        schema_file = contract_file.parent / self.schema_name
        if not (schema_file.is_file() and read_text(schema_file) == self.schema_text):
            with schema_file.open("xb") as file:
                file.write(self.schema_text.encode())
        contract_file.write_bytes(self.contract_text.encode())


def schema_in(path: Path, references: dict[str, str] | None = None) -> Schema:
    format_ = contract_format(path.name)
    if format_ is None:
        raise CannotDraft(f"{path} is not a schema that contracts take: name a {contract_extensions()} file")
    try:
        return parse_schema(format_, read_text(path), references)
    except SchemaError as error:
        raise CannotDraft(f"{path}:{error.line}:{error.column}: {error.message}") from None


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
