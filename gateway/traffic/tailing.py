"""Follows one of a contract's topics, and shows its records with nothing that the contract protects."""

import time
from collections.abc import Generator, Mapping
from contextlib import closing
from functools import cached_property
from typing import Any

from confluent_kafka import TopicPartition

from gateway.api.wire import TopicDecoder, reading
from gateway.cluster import Cluster, Topic
from gateway.contract.model import Contract, Output
from gateway.migration.protected_view import ProtectedView, envelope_text
from gateway.pipeline.dead_letter import Envelope
from gateway.pipeline.framing import SOURCE_HEADER, last_header
from gateway.pipeline.keys import Keys
from gateway.pipeline.outcome import Violation
from gateway.registry.interface import Registry
from gateway.schema.natural import plain_speller
from gateway.schema.types import Type
from gateway.schema.values import ValueFault
from gateway.stream.groups import readings, set_offsets
from gateway.stream.reader import OffsetGone, Reader, Run, clip
from gateway.stream.schemas import ContractSchemas

_LOOK_EVERY_S = 5.0


class RecordView:
    """For the source, or else one `output`. With `reveal`, `keys` decrypt what they can."""

    def __init__(
        self,
        contract: Contract,
        output: Output | None,
        registry: Registry,
        keys: Keys | None,
        *,
        reveal: bool,
    ) -> None:
        self._contract, self._output, self._registry, self._keys = contract, output, registry, keys
        self._hides = contract.protects and not reveal
        tags = {tag for each in contract.topics for tag in each.policies}
        self._keyring = keys.keyring(tags) if keys and reveal else None
        find = ContractSchemas(contract, registry, keys).find
        self._decoder = TopicDecoder(contract, output, find, self._speller, resolve=False)

    def _speller(self, type_: Type) -> Any:
        spell, keyring = plain_speller(type_), self._keyring
        return (lambda value: spell(keyring.reveal(value))) if keyring else spell

    @cached_property
    def _protected(self) -> ProtectedView:
        contract = reading(self._contract, self._output) if self._output else self._contract
        return ProtectedView(contract, self._registry, self._keys)

    def forget_unknown_schemas(self) -> None:
        """Call after each fetch."""
        self._decoder.pipeline.forget_unknown_schemas()
        if self._hides:
            self._protected.forget_unknown_schemas()

    def show(self, record: Envelope, timestamp: int) -> dict[str, Any]:
        key, value, headers = record.key, record.value, record.headers
        # An output holds producers' own records too, if it was once the source.
        if self._hides and not (self._output and last_header(headers, SOURCE_HEADER)):
            shown = self._protected.show(record, timestamp)
            if not isinstance(shown, Violation):
                return shown
            return _withheld(shown.rule, shown.field, shown.message)
        envelope = (
            envelope_text(*self._keyring.reveal((key, headers)))
            if self._keyring
            else envelope_text(key, headers)
        )
        if value is None:
            return envelope | {"value": None}
        try:
            version, decoded = self._decoder.decode(value, key, headers, timestamp)
        except ValueFault as fault:
            return _withheld(fault.rule, fault.field, fault.message)
        return envelope | {"version": version and version.number, "value": decoded}


def _withheld(rule: str, field: str, message: str) -> dict[str, Any]:
    return {"withheld": {"rule": rule, "field": field, "message": message}}


class Bookmark:
    """Keeps a reader's place as the offsets of a group with no members. Raises GroupRunning."""

    def __init__(self, cluster: Cluster, topic: Topic, group: str) -> None:
        self._cluster, self._topic, self._group = cluster, topic.name, group
        self.start = cluster.first_offsets(topic.name, range(topic.partitions))
        for stored in readings(cluster, [topic.name], [group], stable=True):
            self.start |= stored.offsets
        # A running group is so refused before any record is shown, and a cutover finds every partition.
        self.commit(self.start)

    def commit(self, offsets: Mapping[int, int]) -> None:
        places = [TopicPartition(self._topic, partition, at) for partition, at in offsets.items()]
        set_offsets(self._cluster, self._group, places)


def follow(
    cluster: Cluster, topic: Topic, *, from_beginning: bool, until_end: bool, bookmark: Bookmark | None
) -> Generator[Run | str, None, None]:
    """Yield committed records, and notes for the user. It joins no group, and commits nothing."""
    name, partitions = topic.name, range(topic.partitions)
    ends = cluster.end_offsets(name, partitions, stable=True)
    if bookmark:
        offsets, place = dict(bookmark.start), "the group's offsets"
    elif from_beginning:
        offsets, place = cluster.first_offsets(name, partitions), "its beginning"
    else:
        offsets, place = dict(ends), "its end"
    yield f"Reading {name} from {place}."
    look_at = time.monotonic() + _LOOK_EVERY_S
    with closing(Reader(cluster, name)) as reader:
        while wanted := {p: at for p, at in offsets.items() if not until_end or at < ends[p]}:
            reader.aim(wanted)
            try:
                runs = reader.read(0.2)
            except OffsetGone:
                firsts = cluster.first_offsets(name, offsets)
                if all(firsts[partition] <= at for partition, at in offsets.items()):
                    raise
                yield f"Retention deleted records of {name} before they were read."
                offsets = {partition: max(at, firsts[partition]) for partition, at in offsets.items()}
                continue
            for run in runs:
                offsets[run.partition] = run.end
                yield clip(run, ends[run.partition]) if until_end else run
            if time.monotonic() > look_at:
                # This also ends the command, with the cause, if Kafka has gone.
                now = cluster.topic(name)
                if now is None or now.id != topic.id:
                    raise TopicGone(f"{name} was deleted")
                offsets = offsets if until_end else dict.fromkeys(range(now.partitions), 0) | offsets
                look_at = time.monotonic() + _LOOK_EVERY_S


class TopicGone(Exception):
    """Offsets in a topic that is made again mean other records."""
