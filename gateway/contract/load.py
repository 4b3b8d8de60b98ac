"""Finds contracts in a folder and loads them, with every finding at once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import combinations, pairwise
from pathlib import Path

from gateway.contract.chains import Link, check_chains, shared_envelope
from gateway.contract.diagnostics import ContractError, Diagnostic
from gateway.contract.document import (
    ContractDocument,
    MappingDocument,
    ShortDocument,
    VersionDocument,
    read_document,
)
from gateway.contract.envelope import envelope_clashes, with_envelope
from gateway.contract.events import check_events, event_document, event_names, joined, version_spot
from gateway.contract.expressions import check_condition
from gateway.contract.migration import plan_migration
from gateway.contract.model import Contract, Migration, Output, Rule, Version
from gateway.contract.schema_files import load_schema
from gateway.contract.source import Read, SourceFile, Spot
from gateway.contract.tags import apply_tags, check_policies, tags_in_use
from gateway.contract.undeclared import check_opaque_fields, tagged_names, undeclared_policy
from gateway.schema.codecs import index_bytes, same_shape

FILE_NAMES = ("contract.yaml", "contract.yml")


@dataclass(frozen=True, slots=True, kw_only=True)
class Reading:
    """As much of a contract as could be read. Only one with no errors may run."""

    path: Path
    document: ContractDocument | ShortDocument | None = None
    contract: Contract | None = None
    diagnostics: tuple[Diagnostic, ...]

    @property
    def errors(self) -> list[Diagnostic]:
        return [each for each in self.diagnostics if each.severity == "error"]

    def by_event(self) -> "dict[str, Reading]":
        """Return the reading as each event type sees it. A contract's only one has the name ""."""
        if not (self.document and self.contract and self.contract.event_names):
            return {"": self}
        return {
            name: replace(self, document=event_document(self.document, name), contract=each)
            for name, each in zip(self.contract.event_names, self.contract.by_event, strict=True)
        }


def contract_files(folder: Path) -> list[Path]:
    """Return the contract in `folder` or, if it has none, those in the folders below it."""
    if folder.is_file():
        return [folder]
    if own := [folder / name for name in FILE_NAMES if (folder / name).is_file()]:
        return own
    # Kubernetes keeps a second copy of a mounted folder under a name that starts with dots.
    below = sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith("."))
    return [file for path in below for file in contract_files(path)]


def load_contracts(folder: Path) -> list[Contract]:
    return [each.contract for each in sound_readings(folder) if each.contract]


def sound_readings(folder: Path) -> list[Reading]:
    """Raises ContractError unless every contract is sound."""
    readings, diagnostics = read_contracts(folder)
    if any(each.severity == "error" for each in diagnostics):
        raise ContractError(diagnostics)
    return readings


def read_contracts(
    folder: Path, read: Read = Path.read_bytes, paths: Sequence[Path] | None = None
) -> tuple[list[Reading], list[Diagnostic]]:
    """Return the contracts of a folder, with the findings in each and between them."""
    readings = [read_contract(path, read) for path in paths or contract_files(folder)]
    if not readings:
        fix = "name a folder that has a contract.yaml, or a folder of such folders"
        return [], [Diagnostic(path=str(folder), code="no-contract", message="no contract found", fix=fix)]
    contracts = [each.contract for each in readings if each.contract]
    written = {output.topic for contract in contracts for output in contract.outputs}
    return [
        replace(
            each, contract=each.contract and replace(each.contract, chained=each.contract.source in written)
        )
        for each in readings
    ], [
        *(found for each in readings for found in each.diagnostics),
        *_clashes(contracts),
        *envelope_clashes(contracts),
    ]


def read_contract(path: Path, read: Read = Path.read_bytes) -> Reading:
    try:
        top = Spot(SourceFile(path, read))
        document = read_document(top)
    except ContractError as error:
        return Reading(path=path, diagnostics=error.diagnostics)
    contract = _contract(document, top) if document else None
    return Reading(path=path, document=document, contract=contract, diagnostics=tuple(top.file.diagnostics))


def _contract(document: ContractDocument | ShortDocument, top: Spot) -> Contract | None:
    _check_settings(document, top)
    names = event_names(document, top)
    events = {
        name: each for name in names or () if (each := _event(event_document(document, name), top, name))
    }
    if not names or len(events) < len(names):
        return None
    contract = with_envelope(joined(events, document), document)
    check_events(contract)
    _check_policies_are_used(contract)
    return replace(contract, warnings=tuple(sorted(set(top.file.diagnostics))))


def _event(document: ContractDocument | ShortDocument, top: Spot, event: str) -> Contract | None:
    versions = {}
    for number, stated in sorted(document.versions.items()):
        spot = version_spot(document, top, number)
        if version := _version(number, stated, spot / "events" / event if event else spot):
            versions[number] = replace(version, event=event)
    if len(versions) < len(document.versions):
        return None
    _add_migrations(versions, document.versions)
    _check_distinguishable(versions, document.versions)

    outputs, protects = [], False
    for number, version in versions.items():
        also = {
            topic: document.protect | extra.protect for topic, extra in document.versions[number].also.items()
        }
        for topic, policies in [(version.topic, document.protect), *also.items()]:
            output = Output(topic=topic, version=version, policies=policies)
            check_policies(output, version.spot / "tags")
            tags = tags_in_use(version.type, version.envelope_tags)
            protects |= any(policies.get(tag) != "keep" for tag in tags)
            outputs.append(output)
            if topic == document.source and policies is not document.protect:
                message, fix = f"the topic {topic!r} is already the source", "give it a topic of its own"
                (version.spot / "also" / topic).report("topic-clash", message, fix)
            elif topic == document.source and version.state != "retired":
                message = f"{topic} is the source, so it is only monitored: neither filtered nor protected"
                fix = "to enforce the contract, have producers write to a topic of its own"
                (version.spot / "topic").report("monitored-only", message, fix, severity="warning")
    # An event type with no tag of its own can hold what another's tags protect.
    guarded = protects or (bool(event) and any(policy != "keep" for policy in document.protect.values()))
    for number, version in versions.items() if guarded else ():
        check_opaque_fields(version, document.versions[number].not_personal)
    return Contract(
        name=document.name,
        owner=document.owner,
        description=document.description,
        source=document.source,
        dead_letters=document.dead_letters or f"{document.name}.dlq",
        compatibility=document.compatibility,
        default_version=document.default_version or min(versions),
        undeclared=undeclared_policy(document, outputs, top, protects=guarded),
        tagged_names=tagged_names(document.versions, outputs),
        policies=document.protect,
        objectives=document.objectives,
        halt_above=document.halt_above,
        versions=versions,
        topics=tuple(outputs),
        digest=_digest(document, versions),
        protects=protects,
        warnings=(),
        spot=top,
    )


def _digest(document: ContractDocument | ShortDocument, versions: Mapping[int, Version]) -> str:
    parts: list[object] = [document.default_version or min(versions), document.undeclared]
    for number, version in versions.items():
        stated = document.versions[number].model_dump_json(include={"when", "rules", "upgrade", "downgrade"})
        parts += [number, stated, version.schema.text.split()]
        if version.schema.format != "AVRO":
            parts += [
                index_bytes(version.schema),
                [text.split() for text in version.schema.references.values()],
            ]
    return sha256(repr(parts).encode()).hexdigest()


def _check_settings(document: ContractDocument | ShortDocument, top: Spot) -> None:
    if document.compatibility.startswith(("NONE", "BACKWARD")) and not document.compatibility_reason:
        (top / "compatibility").report(
            "compatibility-reason",
            f"{document.compatibility} lets the gateway write what today's consumers cannot read",
            "use FULL_TRANSITIVE, or say why this is safe in 'compatibility_reason'",
        )
    if document.default_version is not None and document.default_version not in document.versions:
        known = ", ".join(map(str, document.versions))
        message = f"there is no version {document.default_version}"
        (top / "default_version").report("unknown-version", message, f"use one of {known}")


def _check_policies_are_used(contract: Contract) -> None:
    every = [each for version in contract.versions.values() for each in version.by_event]
    used = {tag for version in every for tag in tags_in_use(version.type, version.envelope_tags)}
    used |= contract.key.tags if contract.key else set()
    for tag in contract.policies.keys() - used:
        message, fix = f"no field is tagged {tag!r}", "tag the fields under 'tags', or remove the policy"
        (contract.spot / "protect" / tag).report("unused-policy", message, fix, severity="warning")


def _version(number: int, stated: VersionDocument, spot: Spot) -> Version | None:
    loaded = load_schema(stated, spot)
    if loaded is None:
        return None
    schema, files = loaded
    type_, envelope_tags = apply_tags(schema.type, stated.tags, spot / "tags")
    rules = []
    for name, rule in stated.rules.items():
        place = spot / "rules" / name
        place = place / "check" if rule.model_fields_set != {"check"} else place
        if expression := check_condition(rule.check, place, message=type_):
            rules.append(
                Rule(name=name, expression=expression, doc=rule.doc, blocks=rule.on_failure == "dlq")
            )
    return Version(
        number=number,
        topic=stated.topic,
        state=stated.state,
        sunset=stated.sunset,
        start=stated.start,
        partition_by=stated.partition_by,
        framing=stated.framing,
        subjects=stated.subjects or "topic",
        schema=schema,
        files=files,
        type=type_,
        envelope_tags=envelope_tags,
        when=check_condition(stated.when, spot / "when", message=type_) if stated.when else None,
        rules=tuple(rules),
        upgrade=None,
        downgrade=None,
        spot=spot,
    )


def _add_migrations(versions: dict[int, Version], stated: Mapping[int, VersionDocument]) -> None:
    first = versions[min(versions)]
    for key in ("upgrade", "downgrade"):
        if getattr(stated[first.number], key) is not None:
            message = f"version {first.number} has no earlier version to migrate from or to"
            (first.spot / key).report("needless-migration", message, f"remove '{key}'", severity="warning")
    ups: list[Link] = []
    downs: list[Link] = []
    for old, new in pairwise(list(versions.values())):
        up, down = stated[new.number].upgrade or MappingDocument(), stated[new.number].downgrade
        versions[new.number] = replace(
            new,
            upgrade=_migration(up, new.spot / "upgrade", old, new, ups),
            downgrade=_migration(down, new.spot / "downgrade", new, old, downs) if down else None,
        )
    check_chains(ups)
    check_chains(downs[::-1])


def _migration(
    document: MappingDocument, spot: Spot, source: Version, target: Version, sound: list[Link]
) -> Migration:
    """A migration whose flows are known and allowed is added to `sound`."""
    _check_envelope_stays_tagged(source, target)
    reported, envelope = len(spot.file.diagnostics), shared_envelope(source, target)
    migration = plan_migration(document, spot, source=source.type, target=target.type, envelope=envelope)
    if all(each.code == "undeclared-drop" for each in spot.file.diagnostics[reported:]):
        sound.append(Link(source=source, target=target, document=document, spot=spot, migration=migration))
    return migration


def _check_envelope_stays_tagged(source: Version, target: Version) -> None:
    old, new = source.envelope_tags, target.envelope_tags
    lost = {f"$headers.{name}": tags for name, tags in old.headers.items() if name not in new.headers}
    for path, tags in (lost | ({"$key": old.key} if old.key and not new.key else {})).items():
        message = f"{path} is tagged in version {source.number}, and passes untagged to {target.number}"
        (target.spot / "tags").report("tag-lost", message, f"add '{path}: [{', '.join(sorted(tags))}]' here")


def _check_distinguishable(versions: Mapping[int, Version], stated: Mapping[int, VersionDocument]) -> None:
    for old, new in combinations(versions.values(), 2):
        # An event type that later versions leave as it was reads the same as any of them.
        if old.event and not any(each.upgrade for n, each in stated.items() if old.number < n <= new.number):
            continue
        if not (old.when or new.when) and same_shape(old.schema, new.schema):
            (new.spot / "schema").report(
                "indistinct-versions",
                f"versions {old.number} and {new.number} have the same schema, so a record could be either",
                "add a 'when:' expression, or rename the field whose meaning changes",
            )


def _clashes(contracts: list[Contract]) -> Iterator[Diagnostic]:
    names: dict[str, Contract] = {}
    writers: dict[str, Contract] = {}
    for contract in contracts:
        if (other := names.setdefault(contract.name, contract)) is not contract:
            message = f"{other.spot.file.path} is also named {contract.name!r}"
            yield (contract.spot / "name").diagnostic("duplicate-name", message, "rename one of them")
            continue
        written = [(output.topic, output.version.spot / "topic") for output in contract.outputs]
        adopted = [
            output.version.spot / "topic" for output in contract.topics if output.topic == contract.source
        ]
        written += [(contract.source, spot) for spot in adopted[1:]]
        for topic, spot in [*written, (contract.dead_letters, contract.spot / "dead_letters")]:
            if topic in writers or topic == contract.source:
                user = f"written by {writers[topic].name!r}" if topic in writers else "the source"
                message = f"the topic {topic!r} is already {user}"
                yield spot.diagnostic("topic-clash", message, "give each output and DLQ a topic of its own")
            writers[topic] = contract
    for contract in contracts:
        upstream = writers.get(contract.source)
        for _ in contracts:
            if upstream is None or upstream is contract:
                break
            upstream = writers.get(upstream.source)
        if upstream is contract and writers[contract.source] is not contract:
            message = "this contract's own records come back to its source"
            yield (contract.spot / "source").diagnostic("topic-loop", message, "break the chain of topics")
