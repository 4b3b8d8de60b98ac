"""One schema file: its JSON, its draft, and where each part stands in its text."""

import json
import re
from dataclasses import dataclass
from typing import Any, TypeAlias

from gateway.schema.avro.parse import MAX_SCHEMA_CHARACTERS
from gateway.schema.jsonschema.text import BadJson, load
from gateway.schema.model import SchemaError

Steps: TypeAlias = tuple[str | int, ...]

LATEST = 2020
# Confluent's choice for a schema that names no draft.
DEFAULT_DRAFT = 7
DRAFT_URIS = {
    4: "http://json-schema.org/draft-04/schema#",
    6: "http://json-schema.org/draft-06/schema#",
    7: "http://json-schema.org/draft-07/schema#",
    2019: "https://json-schema.org/draft/2019-09/schema",
    2020: "https://json-schema.org/draft/2020-12/schema",
}
_FILLER = re.compile(r"[\s,:\ufeff]*")
_MAX_MESSAGE_CHARACTERS = 200


@dataclass(frozen=True, eq=False, slots=True)
class Source:
    # The name of the reference. It is empty for the schema itself.
    name: str
    text: str
    document: Any
    draft: int

    def error(self, message: str, steps: Steps = ()) -> SchemaError:
        at = _offset(self.text, steps)
        return _error(self.name, message, self.text.count("\n", 0, at) + 1, at - self.text.rfind("\n", 0, at))

    def check(self, subschema: Any, steps: Steps) -> None:
        """Raise SchemaError unless the draft's meta-schema accepts this part of the file."""
        import jsonschema_rs

        if isinstance(subschema, bool):
            return
        if not isinstance(subschema, dict):
            raise self.error("a JSON Schema is an object, true or false", steps)
        stated = subschema | {"$schema": DRAFT_URIS[self.draft]}
        try:
            jsonschema_rs.meta.validate(stated)
        except jsonschema_rs.ValidationError as error:
            steps = (*steps, *error.instance_path)
            message = f"/{'/'.join(map(str, steps))} is not valid in draft {self.draft}: {error.message}"
            raise self.error(message[:_MAX_MESSAGE_CHARACTERS], steps) from None
        except ValueError as error:
            raise self.error(str(error)[:_MAX_MESSAGE_CHARACTERS], steps) from None


def read_source(name: str, text: str, default_draft: int = DEFAULT_DRAFT) -> Source:
    if len(text) > MAX_SCHEMA_CHARACTERS:
        raise _error(name, f"the schema has over {MAX_SCHEMA_CHARACTERS:,} characters")
    try:
        document = load(text.encode(errors="surrogatepass"))
    except BadJson as fault:
        raise _error(name, fault.message, fault.line, fault.column) from None
    stated = document.get("$schema") if isinstance(document, dict) else None
    drafts = [draft for draft, uri in DRAFT_URIS.items() if _loosely(uri) == _loosely(str(stated))]
    source = Source(name, text, document, drafts[0] if drafts else default_draft)
    if not drafts and stated is not None and _loosely(str(stated)) != "json-schema.org/schema":
        message = f"$schema names no draft from 4 to 2020-12; write {DRAFT_URIS[LATEST]!r}"
        raise source.error(message, ("$schema",))
    source.check(document, ())
    return source


def _loosely(uri: str) -> str:
    return uri.partition("://")[2].removesuffix("#")


def _error(name: str, message: str, line: int = 1, column: int = 1) -> SchemaError:
    if name:
        return SchemaError(f"in the reference {name!r}, line {line}: {message}")
    return SchemaError(message, line=line, column=column)


def _offset(text: str, steps: Steps) -> int:
    """Return where the value at `steps` starts, or else the nearest value around it."""
    skip = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode

    def next_token(at: int) -> int:
        filler = _FILLER.match(text, at)
        return filler.end() if filler else at

    start = next_token(0)
    for step in steps:
        if text[start] not in "{[":
            break
        at, index = next_token(start + 1), 0
        while text[at] not in "}]":
            key = index
            if text[start] == "{":
                key, at = skip(text, at)
                at = next_token(at)
            if str(key) == str(step):
                break
            at, index = next_token(skip(text, at)[1]), index + 1
        else:
            break
        start = at
    return start
