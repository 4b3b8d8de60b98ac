"""Refuses changes to framings, subjects, keys and event types that consumers would not survive."""

from collections.abc import Iterator, Sequence

from gateway.contract.diagnostics import Diagnostic
from gateway.contract.events import names_of
from gateway.contract.framings import read_alike
from gateway.contract.load import Reading
from gateway.contract.model import Contract
from gateway.contract.source import Spot
from gateway.schema.compatibility import compare
from gateway.schema.convert import same_encoding
from gateway.schema.model import Schema

_OTHER_CONTRACT = "put it back: keys that change belong in another contract"
_NEW_VERSION = "put it back, and make the change in a new version, with a topic of its own"


def event_pairs(old: Reading, new: Reading) -> list[tuple[Reading, Reading | None]]:
    """Return each old event type with what it is now: the one of its name, or else of its record's name."""
    befores, afters = old.by_event(), new.by_event()

    def successor(name: str, before: Reading) -> Reading | None:
        names = names_of(before.contract) if before.contract else set()
        alike = (each for each in afters.values() if each.contract and names & names_of(each.contract))
        return afters.get(name) or next(alike, None)

    return [(before, successor(name, before)) for name, before in befores.items()]


def event_removed(old: Reading, new: Reading) -> Diagnostic:
    assert old.contract and new.contract
    message = (
        f"records of {', '.join(sorted(names_of(old.contract))) or 'an event type'} would be dead letters"
    )
    return new.contract.spot.diagnostic("event-removed", message, "put the event type back")


def envelope_changes(old: Contract, new: Contract) -> Iterator[Diagnostic]:
    """Both have one event type."""
    if old.source == new.source and not read_alike(old.source_framing, new.source_framing):
        yield (new.spot / "source_framing").diagnostic(
            "framing-changed",
            f"what {new.source} holds as {old.source_framing} would be read as {new.source_framing}",
            "make sure that no record of the old framing is left to read, backfill or redrive",
            severity="warning",
        )
    for number, now in new.versions.items():
        was = old.versions.get(number)
        if was is None:
            continue
        has_consumers = was.state != "shadow" and was.topic != old.source
        changes = {"framing": (was.framing, now.framing), "subjects": (was.subjects, now.subjects)}
        for key, (before, after) in changes.items():
            # Every reader of Glue's records inflates those that say so.
            if has_consumers and before != after and {before, after} != {"glue", "glue-zlib"}:
                yield (now.spot / key).diagnostic(
                    f"{key}-changed",
                    f"the {key} of {now.topic} would go from {before} to {after}, under its consumers",
                    _NEW_VERSION,
                )
        is_bare = new.source_framing == "none" or (has_consumers and now.framing == "none")
        if is_bare and _moves_avro_bytes(was.schema, now.schema):
            message = "an unframed Avro record does not name its schema, so no field or type can change"
            yield (now.spot / "schema").diagnostic("unframed-schema-changed", message, _NEW_VERSION)
    yield from _key_changes(old, new)


def _moves_avro_bytes(old: Schema, new: Schema) -> bool:
    pairs = ((old.type, new.type), (new.type, old.type))
    return old.format == new.format == "AVRO" and not all(same_encoding(*each, names=True) for each in pairs)


def _key_changes(old: Contract, new: Contract) -> Iterator[Diagnostic]:
    was, now, spot = old.key, new.key, new.spot / "key"
    if was is None:
        return
    if now is None:
        message = "keys are no longer checked, so consumers may get ones that they cannot read"
        yield spot.diagnostic("key-changed", message, "put 'key' back", severity="warning")
    elif not read_alike(was.framing, now.framing):
        yield spot.diagnostic(
            "key-changed", f"the key's framing goes from {was.framing} to {now.framing}", _OTHER_CONTRACT
        )
    elif now.framing == "none" and _moves_avro_bytes(was.schema, now.schema):
        yield spot.diagnostic(
            "key-changed", "an unframed Avro key cannot change a field or type", _OTHER_CONTRACT
        )
    else:
        has_new_id = was.schema.text.split() != now.schema.text.split() and now.framing != "none"
        yield from key_schema_changes(spot, now.schema, [was.schema], has_new_id=has_new_id)


def key_schema_changes(
    spot: Spot, new: Schema, earlier: Sequence[Schema], *, has_new_id: bool
) -> Iterator[Diagnostic]:
    for old in earlier:
        for found in compare(new=new, old=old, level="FULL", revision=0):
            yield spot.diagnostic(
                "key-changed", f"{found.field or 'the key'}: {found.reason}", _OTHER_CONTRACT
            )
    if has_new_id:
        yield spot.diagnostic(
            "key-id-changes",
            "a key holds its schema's ID, so producers that take this edit send each key as another key",
            "keep producers on the old key schema if order or compaction by key matters",
            severity="warning",
        )
