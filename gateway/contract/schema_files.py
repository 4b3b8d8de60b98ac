"""Reads a version's schema file, with the shared files that it refers to."""

import os
from functools import partial
from itertools import islice
from pathlib import Path

from gateway.contract.diagnostics import ContractError, Diagnostic
from gateway.contract.document import SchemaDocument
from gateway.contract.imports import gather_imports
from gateway.contract.model import Contract, Version
from gateway.contract.places import MAX_PLACES, Place
from gateway.contract.source import Spot, read_text
from gateway.schema.avro.parse import load_json
from gateway.schema.formats import parse_schema, support_for
from gateway.schema.model import Format, Schema, SchemaError

CONTRACT_FORMATS: tuple[Format, ...] = ("AVRO", "PROTOBUF", "JSON")


def contract_format(file_name: str) -> Format | None:
    suffix = Path(file_name).suffix.lower()
    return next((each for each in CONTRACT_FORMATS if support_for(each).extension == suffix), None)


def contract_extensions() -> str:
    return " or ".join(support_for(each).extension for each in CONTRACT_FORMATS)


def schema_paths(version: Version, contract_file: Path) -> list[Path]:
    """Return the version's own schema file, and then the shared ones."""
    return [_beside(contract_file, name) for name in version.files]


def all_schema_paths(contract: Contract, contract_file: Path) -> list[Path]:
    versions = [each for version in contract.versions.values() for each in version.by_event]
    names = [name for each in (*versions, contract.key) if each for name in each.files]
    return [_beside(contract_file, name) for name in names]


def _beside(contract_file: Path, name: str) -> Path:
    path = contract_file.parent / name
    tidy = Path(os.path.normpath(path))
    # Behind a symbolic link, '..' does not lead where it seems to.
    return tidy if tidy == path or "\0" in name or tidy.resolve() == path.resolve() else path


def self_contained(schema: Schema) -> Schema:
    """Return the schema with its shared types written into it, so that consumers need nothing else."""
    if not schema.references:
        return schema
    return parse_schema(schema.format, support_for(schema.format).resolved_form(schema))


def _usable(schema: Schema) -> Schema:
    """Raises SchemaError for what a registry would store, and a contract could not enforce or publish."""
    if schema.format == "AVRO":
        whole = self_contained(schema)
        if _has_fieldless_tag(load_json(whole.text)):
            raise SchemaError("a tag outside a record covers no field; put it on one, or tag $key for a key")
        return whole
    if schema.format == "JSON":
        from gateway.schema.jsonschema.validation import require_enforceable

        require_enforceable(schema)
    # The references stay, since writers know imported types by their own names.
    self_contained(schema)
    return schema


def _has_fieldless_tag(node: object) -> bool:
    if isinstance(node, list):
        return any(map(_has_fieldless_tag, node))
    if not isinstance(node, dict) or node.get("type") in ("record", "error"):
        return False
    inner = [node.get(key) for key in ("items", "values", "type")]
    return bool(node.get("confluent:tags")) or _has_fieldless_tag(inner)


def with_message(schema: Schema, name: str | None) -> Schema:
    """Choose a .proto file's message: the named one, or the only one that no other holds."""
    if schema.format != "PROTOBUF":
        if name is not None:
            raise SchemaError("only a .proto file has messages to choose from")
        return schema
    from gateway.schema.protobuf.messages import main_messages, select_message

    choices = [name] if name else main_messages(schema)
    if len(choices) != 1:
        raise SchemaError(f"the file has {'the messages ' + ', '.join(choices) if choices else 'no message'}")
    return select_message(schema, choices[0])


def load_schema(stated: SchemaDocument, version: Spot) -> tuple[Schema, tuple[str, ...]] | None:
    """Return the schema, and the files that it is made of."""
    name, spot = stated.schema_file, version / "schema"
    format_ = contract_format(name)
    if format_ is None:
        message = f"{name!r} is not in a schema format that contracts take"
        spot.report("unknown-format", message, f"name a file that ends in {contract_extensions()}")
        return None
    text = _read(name, spot)
    references = shared_texts(stated, version)
    if text is None or references is None:
        return None
    imports = gather_imports(format_, name, text, references, partial(_find, spot))
    try:
        parsed = _usable(parse_schema(format_, text, references | {k: v[1] for k, v in imports.items()}))
    except SchemaError as error:
        _report(error, name, spot)
        return None
    try:
        schema = with_message(parsed, stated.message)
    except SchemaError as error:
        fix = "name the records' message, as in 'message: Order'" if format_ == "PROTOBUF" else "remove it"
        (version / "message" if stated.message else spot).report("unknown-message", error.message, fix)
        return None
    if next(islice(Place(schema.type).walk(), MAX_PLACES, None), None):
        message = f"{name} has over {MAX_PLACES:,} field paths"
        spot.report("schema-too-large", message, "split the record, or nest shared types less often")
        return None
    for warning in schema.warnings:
        spot.report("schema-flaw", warning, f"correct {name}", severity="warning")
    return schema, (name, *stated.references.values(), *(path for path, _ in imports.values()))


def _find(spot: Spot, name: str) -> str | None:
    try:
        return read_text(_beside(spot.file.path, name), spot.file.read)
    except ContractError:
        return None


def _read(name: str, spot: Spot) -> str | None:
    try:
        return read_text(_beside(spot.file.path, name), spot.file.read)
    except ContractError as error:
        if isinstance(error.__cause__, FileNotFoundError):
            fix = "give its path from the contract's folder"
            spot.report("missing-schema", f"there is no file {name!r}", fix)
        else:
            spot.file.diagnostics += error.diagnostics
        return None


def shared_texts(stated: SchemaDocument, version: Spot) -> dict[str, str] | None:
    """Return the shared files by name, each after those that it needs, however they were listed."""
    format_ = contract_format(stated.schema_file)
    shared = {name: _read(file, version / "references") for name, file in stated.references.items()}
    texts = {name: text for name, text in shared.items() if text is not None}
    if format_ is None or len(texts) < len(shared):
        return None
    if format_ != "AVRO":
        return texts
    ordered: dict[str, str] = {}
    while len(ordered) < len(texts):
        errors, before = {}, len(ordered)
        for name in [name for name in texts if name not in ordered]:
            try:
                parse_schema(format_, texts[name], ordered)
            except SchemaError as error:
                errors[name] = error
            else:
                ordered[name] = texts[name]
        if len(ordered) == before:
            for name, each in errors.items():
                _report(each, stated.references[name], version)
            return None
    return ordered


def _report(error: SchemaError, name: str, spot: Spot) -> None:
    unfound = any(text in error.message for text in ("unknown type", "neither a reference", "never fetched"))
    shared = ", or list the file that defines it under 'references'" * unfound
    spot.file.diagnostics.append(
        Diagnostic(
            path=str(_beside(spot.file.path, name)),
            line=error.line,
            column=error.column,
            code="invalid-schema",
            message=error.message,
            fix=f"correct the schema{shared}",
        )
    )
