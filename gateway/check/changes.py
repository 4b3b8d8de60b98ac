"""Compares contracts with an earlier copy of their files."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gateway.check.baseline import BaselineUnavailable
from gateway.check.compatibility import Revision, check_revisions, comparable_schema
from gateway.check.envelope import envelope_changes, event_pairs, event_removed
from gateway.check.protection import check_policies, check_tags
from gateway.contract.diagnostics import ContractError, Diagnostic
from gateway.contract.load import Reading, contract_files, read_contract
from gateway.contract.model import Contract, Version
from gateway.contract.schema_files import all_schema_paths
from gateway.contract.source import Read, read_text
from gateway.pipeline.output_schema import policies_by_path
from gateway.schema.codecs import index_bytes
from gateway.schema.compatibility import Level
from gateway.schema.formats import normal_form
from gateway.schema.model import Schema

_WRITTEN = ("live", "deprecated")
_RETIRE = "retire it with `gateway migrate retire`, deploy that, and delete it in a later change"


class FolderBaseline:
    """Another copy of the contracts. It shows one earlier revision of each schema."""

    def __init__(self, folder: Path, *, checked: Path) -> None:
        self.label = f"in {folder}"
        self._folder = folder
        self._checked = checked

    def compare(self, readings: Sequence[Reading]) -> Iterator[Diagnostic]:
        try:
            earlier = self.earlier(readings)
        except BaselineUnavailable as error:
            yield error.finding(self._checked)
            return
        olds = {each.document.name: each for each in earlier if each.document}
        # A contract that a topic was moved from still binds the one that writes it now.
        writers = {
            o.topic: (each, o.version)
            for each in earlier
            if each.contract and not each.contract.event_names
            for o in each.contract.topics
        }
        news = {each.document.name: each for each in readings if each.document}
        for old in earlier:
            new = news.get(old.document.name) if old.document else None
            if new is not None and (new is old or new.contract is None):
                continue
            if old.contract is None or not comparable(old):
                yield unreadable(old, self.label).finding(new.path if new else old.path)
            elif new:
                for before, after in event_pairs(old, new):
                    yield from _contract_changes(before, after) if after else [event_removed(before, new)]
            # A file that does not load may be this contract's.
            elif len(news) == len(readings):
                yield from _removal(old.contract)
        for name, new in news.items():
            if new.contract and new is not olds.get(name):
                past = olds.get(name)
                pasts = {
                    id(now.contract): was for was, now in (event_pairs(past, new) if past else ()) if now
                }
                try:
                    for event in new.by_event().values():
                        moved = {} if new.contract.event_names else writers
                        yield from self._schema_changes(pasts.get(id(event.contract)), event, moved)
                except BaselineUnavailable as error:
                    yield error.finding(new.path)

    def earlier(self, readings: Sequence[Reading]) -> list[Reading]:
        """Return the baseline's contracts. An unchanged one is the very one in `readings`."""
        paths = contract_files(self._folder)
        if not paths:
            raise BaselineUnavailable(f"{self._folder} holds no contract", "name the folder of the old ones")
        earlier = reread(paths, Path.read_bytes, readings)
        if len(paths) > 1 and self._checked in (readings[0].path, readings[0].path.parent):
            # One contract is checked, so the others are not gone.
            names = {each.document.name for each in readings if each.document}
            return [each for each in earlier if each.document and each.document.name in names]
        return earlier

    def _history(self, old: Reading, version: Version, *, whole: bool) -> list[Revision]:
        """Return a version's revisions, oldest first. Unless `whole`, the last published one is enough."""
        schema = comparable_schema(old, version)
        return [Revision(schema=schema, label=self.label, published=version.state != "shadow")]

    def _schema_changes(
        self, old: Reading | None, new: Reading, writers: dict[str, tuple[Reading, Version]]
    ) -> Iterator[Diagnostic]:
        assert new.contract is not None
        before, mode = old.contract if old else None, new.contract.compatibility
        weakened = before.compatibility if before and _weaker(mode, than=before.compatibility) else None
        levels, edited = [weakened, mode] if weakened else [mode], []
        for number, version in new.contract.versions.items():
            topics = [output.topic for output in new.contract.topics if output.version is version]
            pasts = {
                writers[t][1]: writers[t][0] for t in topics if t in writers and t != new.contract.source
            }
            if old and before and number in before.versions:
                pasts[before.versions[number]] = old
            schema = comparable_schema(new, version)
            for past, reading in pasts.items():
                if _identity(comparable_schema(reading, past)) != _identity(schema):
                    edited.append(number)
                    whole = any(level.endswith("_TRANSITIVE") for level in levels)
                    yield from check_revisions(
                        new, version, schema, self._history(reading, past, whole=whole), levels
                    )
        if weakened:
            also = f", in the same change as the schema of version {edited[0]}" if edited else ""
            yield (new.contract.spot / "compatibility").diagnostic(
                "weaker-compatibility",
                f"compatibility goes from {weakened} to {mode}{also}",
                "change the mode on its own, once consumers agree; a new version needs no such change",
                severity="error" if edited else "warning",
            )


def reread(paths: Iterable[Path], read: Read, current: Sequence[Reading]) -> list[Reading]:
    """Read an earlier copy of contracts. One whose files are all unchanged is the current one itself."""
    by_text = {each.contract.spot.file.text: each for each in current if each.contract}

    def unchanged(path: Path) -> Reading | None:
        try:
            same = by_text.get(read_text(path, read))
            if same and same.contract:
                olds, news = (all_schema_paths(same.contract, each) for each in (path, same.path))
                if any(read_text(old, read) != read_text(new) for old, new in zip(olds, news, strict=True)):
                    return None
        except ContractError:
            return None
        return same

    return [unchanged(path) or read_contract(path, read) for path in paths]


def comparable(old: Reading) -> bool:
    return old.contract is not None and all(each.code != "tag-without-policy" for each in old.errors)


def unreadable(old: Reading, label: str) -> BaselineUnavailable:
    first = min(old.errors)
    return BaselineUnavailable(
        f"the contract {label} does not load: {first.path}:{first.line}: {first.message}",
        "compare with the last revision that was deployed",
    )


def _identity(schema: Schema) -> tuple[object, ...]:
    """An imported file can change alone, and so can the choice of message."""
    imported = {name: text.split() for name, text in schema.references.items()}
    return schema.format, normal_form(schema), imported, index_bytes(schema)


def _weaker(new: Level, *, than: Level) -> bool:
    def promises(level: Level) -> set[str]:
        return set(level.replace("FULL", "BACKWARD_FORWARD").split("_")) - {"NONE"}

    return not promises(new) >= promises(than)


def _removal(old: Contract) -> Iterator[Diagnostic]:
    if topics := [output.topic for output in old.outputs if output.version.state != "retired"]:
        message = f"the contract {old.name} is gone or renamed, and {', '.join(topics)} is not retired"
        yield (old.spot / "name").diagnostic("contract-removed", message, f"put it back; {_RETIRE}")


def _contract_changes(before: Reading, after: Reading) -> Iterator[Diagnostic]:
    old, new = before.contract, after.contract
    assert old and new and before.document and after.document
    yield from envelope_changes(old, new)
    reason = after.document.protection_reason
    accepted = bool(reason) and reason != before.document.protection_reason
    if old.source != new.source and not _is_promotion(old, new):
        yield (new.spot / "source").diagnostic(
            "source-changed",
            f"the source goes from {old.source} to {new.source}, and cursors are offsets of {old.source}",
            "put it back, and use `gateway migrate promote`, or another contract for another source",
        )
    if old.dead_letters != new.dead_letters:
        message = f"dead letters in {old.dead_letters} can no longer be listed or redriven"
        fix = "redrive them before this is deployed"
        yield (new.spot / "dead_letters").diagnostic("dead-letters-moved", message, fix, severity="warning")
    for number, version in old.versions.items():
        now = new.versions.get(number)
        if now is None and version.state != "retired":
            message = f"version {number} is gone, and was {version.state}, not retired"
            yield (new.spot / "versions").diagnostic("version-removed", message, f"put it back; {_RETIRE}")
        elif now:
            yield from check_tags(version, now, new, accepted=accepted)
            if now.topic != version.topic and version.state != "shadow":
                message = (
                    f"version {number} goes from {version.topic} to {now.topic}, away from its consumers"
                )
                fix = f"put it back; add {now.topic} under 'also', or as a new version's topic"
                yield (now.spot / "topic").diagnostic("topic-changed", message, fix)
    outputs = {output.topic: output for output in new.topics}
    protectable = not any(each.code == "tag-without-policy" for each in after.errors)
    for output in old.outputs:
        if output.topic in outputs and protectable:
            yield from check_policies(
                policies_by_path(output),
                output.version.type,
                outputs[output.topic],
                new.spot,
                accepted=accepted,
            )
        elif output.topic not in (*outputs, output.version.topic) and output.version.state in _WRITTEN:
            message, fix = f"{output.topic} is no longer written", "make sure that nothing reads it"
            spot = new.spot / "versions" / output.version.number
            yield spot.diagnostic("output-removed", message, fix, severity="warning")


def _is_promotion(old: Contract, new: Contract) -> bool:
    # It brings in Kafka's client, which no other check needs.
    from gateway.migration.promote import contract_blockers

    promoted = [version for version in old.versions.values() if version.topic == new.source]
    return any(not any(contract_blockers(old, version)) for version in promoted)
