"""Decisions about a submitted schema: finding it, checking it and adding it. Pure."""

import hashlib
import json
from dataclasses import replace
from functools import lru_cache, reduce
from typing import TypeVar

from gateway.registry.administration import Decision, require_unowned, require_valid_subject
from gateway.registry.documents import MAX_INT32, Config, Metadata, RuleSet, SchemaRequest
from gateway.registry.errors import ErrorCode, RegistryError
from gateway.registry.identity import allocate, free_guid
from gateway.registry.state import Change, Content, State, StoredSchema, Version
from gateway.schema.compatibility import CONTRACT_POLICY, Level, compare, revisions_to_compare
from gateway.schema.formats import normal_form, parse_schema, support_for
from gateway.schema.model import Format, Schema, SchemaError

MAX_MESSAGES = 20
MAX_REFERENCED_CHARACTERS = 4_000_000

Extra = TypeVar("Extra", Metadata, RuleSet)


def look_up(state: State, subject: str, request: SchemaRequest, *, deleted: bool = False) -> Version:
    versions = state.existing_versions(subject, deleted=deleted)
    if found := _find(state, versions, request, _prepare(state, subject, request)):
        return found
    raise RegistryError(ErrorCode.NO_SCHEMA, "Schema not found")


def check(state: State, subject: str, request: SchemaRequest, *, number: int | None) -> list[str]:
    """Say why the schema may not follow one version or, with no number, the subject's history."""
    content, config = _prepare(state, subject, request), state.config(subject)
    if number is None:
        return _incompatibilities(state, state.versions(subject), content, config)
    # Tools ask about `latest` before they register a subject's first version.
    if number < 0 and not state.versions(subject):
        return []
    level_only = Config(compatibility=config.compatibility, compatibility_policy=config.compatibility_policy)
    return _incompatibilities(state, [state.version(subject, number)], content, level_only)


def register(
    state: State, subject: str, request: SchemaRequest, *, normalize: bool, id_base: int
) -> Decision[Version]:
    if state.mode(subject) == "IMPORT" and request.id >= 0:
        return import_version(state, subject, request)
    content = _prepare(state, subject, request, normalize=normalize)
    known = _find(state, state.versions(subject), request, content)
    if known and request.id in (-1, known.id) and request.version in (-1, 0, known.number):
        return Decision(known)
    require_unowned(state, subject)
    if request.id >= 0:
        raise RegistryError(ErrorCode.NOT_PERMITTED, "An ID can be chosen only in IMPORT mode.")
    decision = _append(state, subject, content, state.config(subject), id_base)
    if request.version not in (-1, 0, decision.result.number):
        raise RegistryError(ErrorCode.INVALID_SCHEMA, f"The next version is {decision.result.number}.")
    return decision


def publish(
    state: State, subject: str, request: SchemaRequest, *, level: Level, owner: str, id_base: int
) -> Decision[Version]:
    """Register a contract's output. It inherits no rules: they would be run on protected values."""
    settings = state.settings(subject)
    config = Config(
        compatibility=level, compatibility_policy=CONTRACT_POLICY if request.format == "JSON" else None
    )
    if settings.owner not in (None, owner):
        raise RegistryError(
            ErrorCode.NOT_PERMITTED,
            f"Subject '{subject}' belongs to the contract '{settings.owner}'. "
            "If that contract is gone, free the subject with `gateway registry release`.",
        )
    content = _content(state, request)
    known = _exact(state, state.versions(subject), content)
    decision = Decision(known) if known else _append(state, subject, content, config, id_base)
    claimed = replace(settings, config=config, owner=owner)
    if (settings.owner, settings.config and settings.config.as_json()) == (owner, config.as_json()):
        return decision
    return Decision(decision.result, (claimed, *decision.changes))


def import_version(
    state: State, subject: str, request: SchemaRequest, *, deleted: bool = False
) -> Decision[Version]:
    """Add a version under the ID, number and text that it has elsewhere, with no compatibility check."""
    require_valid_subject(subject)
    content = _content(state, request, deleted_references=True)
    # A descriptor is stored as .proto text, which is what most clients read.
    if not request.is_descriptor:
        content = replace(content, text=request.text)
    schema = state.schemas.get(request.id)
    if schema and schema.content.identity != content.identity:
        raise RegistryError(ErrorCode.ID_MISMATCH, f"The ID {request.id} already stands for another schema.")
    for version in state.versions(subject, deleted=True):
        if version.id == request.id and request.version in (-1, 0, version.number):
            return Decision(version)
        if version.number == request.version:
            raise RegistryError(
                ErrorCode.NOT_PERMITTED, f"Version {version.number} of '{subject}' already has another ID."
            )
    require_unowned(state, subject)
    schema = schema or StoredSchema(
        id=request.id, guid=free_guid(state, content, request.guid), content=content, imported=True
    )
    number = request.version if request.version > 0 else _next_number(state, subject)
    return _add(state, schema, Version(subject=subject, number=number, id=schema.id, deleted=deleted))


def parsed(state: State, content: Content) -> Schema:
    texts = state.referenced_texts(content.references, content.reference_ids)
    if sum(map(len, texts.values())) > MAX_REFERENCED_CHARACTERS:
        raise SchemaError(f"its references have over {MAX_REFERENCED_CHARACTERS:,} characters")
    return _parse(content.format, content.text, tuple(texts.items()))


@lru_cache(maxsize=64)
def _parse(format: Format, text: str, references: tuple[tuple[str, str], ...]) -> Schema:
    return parse_schema(format, text, dict(references))


def _content(
    state: State, request: SchemaRequest, *, normalize: bool = False, deleted_references: bool = False
) -> Content:
    targets = []
    for reference in request.references:
        try:
            targets.append(state.version(reference.subject, reference.version, deleted=deleted_references))
        except RegistryError as error:
            message = f"Invalid reference '{reference.name}': {error}"
            raise RegistryError(ErrorCode.INVALID_SCHEMA, message) from None
    draft = Content(
        format=request.format,
        text=request.text,
        references=tuple(
            reference.model_copy(update={"version": target.number})
            for reference, target in zip(request.references, targets, strict=True)
        ),
        reference_ids=tuple(target.id for target in targets),
        shape="",
        metadata=_layered(request.metadata),
        rule_set=_layered(request.rule_set),
    )
    try:
        schema = parsed(state, draft)
        compact, normal = support_for(schema.format).compact_form(schema), normal_form(schema)
    except SchemaError as error:
        raise RegistryError(ErrorCode.INVALID_SCHEMA, f"Invalid schema: {error.message}") from None
    links = sorted(
        (reference.name, target.subject, target.number, target.id)
        for reference, target in zip(request.references, targets, strict=True)
    )
    shape = hashlib.sha256(json.dumps([request.format, normal, links]).encode()).hexdigest()
    return replace(draft, text=normal if normalize else compact, shape=shape)


def _prepare(state: State, subject: str, request: SchemaRequest, *, normalize: bool = False) -> Content:
    """Fill in what the request leaves out, from the latest version and the config."""
    config, versions = state.config(subject), state.versions(subject)
    metadata, rule_set = request.metadata, request.rule_set
    if versions:
        latest = state.content(versions[-1])
        metadata, rule_set = metadata or latest.metadata, rule_set or latest.rule_set
        if not request.text:
            request = SchemaRequest(
                schema=latest.text, schemaType=latest.format, references=latest.references
            )
    return replace(
        _content(state, request, normalize=normalize or bool(config.normalize)),
        metadata=_layered(config.default_metadata, metadata, config.override_metadata),
        rule_set=_layered(config.default_rule_set, rule_set, config.override_rule_set),
    )


def _layered(*layers: Extra | None) -> Extra | None:
    present = [layer for layer in layers if layer and layer.as_json()]
    return reduce(lambda below, top: below.overlaid(top), present) if present else None


def _exact(state: State, versions: list[Version], content: Content) -> Version | None:
    identity = content.identity
    alike = (version for version in reversed(versions) if state.content(version).shape == content.shape)
    return next((version for version in alike if state.content(version).identity == identity), None)


def _find(state: State, versions: list[Version], request: SchemaRequest, content: Content) -> Version | None:
    """Match on the schema, and on as much of the metadata and rules as the request states."""
    if exact := _exact(state, versions, content):
        return exact
    for version in reversed(versions):
        stored = state.content(version)
        if (
            request.text
            and stored.shape == content.shape
            and (request.metadata is None or stored.metadata == content.metadata)
            and (request.rule_set is None or stored.rule_set == content.rule_set)
        ):
            return version
    return None


def _incompatibilities(state: State, history: list[Version], content: Content, config: Config) -> list[str]:
    def group(of: Content) -> str | None:
        properties = (of.metadata.properties if of.metadata else None) or {}
        return properties.get(config.compatibility_group) if config.compatibility_group else None

    level, new = config.compatibility or "BACKWARD", parsed(state, content)
    peers = [version for version in history if group(state.content(version)) == group(content)]
    messages: list[str] = []
    for version in revisions_to_compare(peers, level):
        try:
            old = parsed(state, state.content(version))
        except SchemaError as error:
            # Another release, with other formats or limits, may have stored it.
            return [f"cannot tell, because version {version.number} cannot be read: {error.message}"]
        policy = config.compatibility_policy or "STRICT"
        findings = compare(new=new, old=old, level=level, revision=version.number, policy=policy)
        # Other registries allow a change of meaning, and their clients expect that.
        messages += [str(finding) for finding in findings if finding.verdict != "changed-meaning"]
        if len(messages) >= MAX_MESSAGES:
            break
    return messages[:MAX_MESSAGES]


def _append(state: State, subject: str, content: Content, config: Config, id_base: int) -> Decision[Version]:
    require_valid_subject(subject)
    if (mode := state.mode(subject)) != "READWRITE":
        raise RegistryError(ErrorCode.NOT_PERMITTED, f"Subject '{subject}' is in {mode} mode.")
    if messages := _incompatibilities(state, state.versions(subject), content, config):
        raise RegistryError(
            ErrorCode.INCOMPATIBLE,
            f"Schema being registered is incompatible with an earlier schema for subject '{subject}' "
            f"under {config.compatibility}: {'; '.join(messages)}",
        )
    schema = allocate(state, content, id_base=id_base)
    return _add(state, schema, Version(subject=subject, number=_next_number(state, subject), id=schema.id))


def _next_number(state: State, subject: str) -> int:
    last = max((version.number for version in state.versions(subject, deleted=True)), default=0)
    if last == MAX_INT32:
        raise RegistryError(ErrorCode.INVALID_VERSION, f"Subject '{subject}' has no version number left.")
    return last + 1


def _add(state: State, schema: StoredSchema, version: Version) -> Decision[Version]:
    changes: tuple[Change, ...] = (version,) if schema.id in state.schemas else (schema, version)
    return Decision(version, changes)
