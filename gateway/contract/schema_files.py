"""Reads a version's schema file, with the shared files that it refers to."""

import os
from itertools import islice
from pathlib import Path

from gateway.contract.diagnostics import ContractError, Diagnostic
from gateway.contract.document import VersionDocument
from gateway.contract.places import MAX_PLACES, Place
from gateway.contract.source import Spot, read_text
from gateway.schema.formats import parse_schema, support_for
from gateway.schema.model import Format, Schema, SchemaError

# The formats that a contract can name. The registry takes more.
CONTRACT_FORMATS: tuple[Format, ...] = ("AVRO",)


def contract_format(file_name: str) -> Format | None:
    suffix = Path(file_name).suffix.lower()
    return next((each for each in CONTRACT_FORMATS if support_for(each).extension == suffix), None)


def contract_extensions() -> str:
    return " or ".join(support_for(each).extension for each in CONTRACT_FORMATS)


def schema_paths(stated: VersionDocument, contract_file: Path) -> list[Path]:
    """Return the version's own schema file, and then the shared ones."""
    return [_beside(contract_file, name) for name in (stated.schema_file, *stated.references.values())]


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


def load_schema(stated: VersionDocument, version: Spot) -> Schema | None:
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
    try:
        schema = self_contained(parse_schema(format_, text, references))
    except SchemaError as error:
        _report(error, name, spot)
        return None
    if next(islice(Place(schema.type).walk(), MAX_PLACES, None), None):
        message = f"{name} has over {MAX_PLACES:,} field paths"
        spot.report("schema-too-large", message, "split the record, or nest shared types less often")
        return None
    for warning in schema.warnings:
        spot.report("schema-flaw", warning, f"correct {name}", severity="warning")
    return schema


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


def shared_texts(stated: VersionDocument, version: Spot) -> dict[str, str] | None:
    """Return the shared files by name, each after those that it needs, however they were listed."""
    format_ = contract_format(stated.schema_file)
    shared = {name: _read(file, version / "references") for name, file in stated.references.items()}
    texts = {name: text for name, text in shared.items() if text is not None}
    if format_ is None or len(texts) < len(shared):
        return None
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
    shared = ", or list the file that defines it under 'references'" * ("unknown type" in error.message)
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
