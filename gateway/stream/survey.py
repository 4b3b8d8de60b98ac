"""Gathers the facts that admission needs, and creates what is missing.

Any of these calls can wait on an outage, so a survey runs beside the loop and never in it.
"""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import structlog
from confluent_kafka import KafkaException

from gateway.cluster import Cluster, Topic, describe_error
from gateway.contract.model import Contract, Output
from gateway.pipeline.exposure import Exposure
from gateway.pipeline.keys import Keys
from gateway.registry.interface import RegistryRefusal, RegistryUnavailable
from gateway.stream.admission import Facts, OutputFacts, SourceFacts
from gateway.stream.groups import dependent_groups
from gateway.stream.ledger import Hold, Ledger, Promotion, Redrive, Request, Resume
from gateway.stream.schemas import ContractSchemas, fingerprint, key_id
from gateway.stream.state import StateTopic
from gateway.stream.topics import dead_letter_config, ensure_like, output_config

_CHECK_STOPPED_EVERY_S = 10.0

log = structlog.get_logger()


class ContractHeld(Exception):
    """Nothing of the contract can run until this is put right."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Survey:
    facts: Facts
    # The ledgers that were asked for and those that were given, as they were before the facts.
    ledgers: Mapping[int, Ledger]
    # The state topic, the DLQ and each output that exists.
    topics: Mapping[str, Topic]
    requests: list[Request]
    # Each redrive request with a partition that it is not finished for.
    redrives: list[tuple[Redrive, int]]
    # Outputs that the contract switched off, with the groups that they are still written for.
    kept_for: Mapping[str, list[str]]


class Surveyor:
    def __init__(
        self, contract: Contract, cluster: Cluster, schemas: ContractSchemas, keys: Keys | None
    ) -> None:
        self._contract = contract
        self._cluster = cluster
        self._schemas = schemas
        self.state = StateTopic(cluster, contract.name)
        self._traits = {
            output.topic: (
                fingerprint(contract, output, keys),
                key_id(output, keys),
                Exposure(contract, output),
            )
            for output in contract.outputs
        }
        self._checked_source = False
        self.former_source: str | None = None
        self._stopped_checked_at = -_CHECK_STOPPED_EVERY_S

    def survey(self, known: Mapping[int, Ledger], wanted: Collection[int]) -> Survey:
        """`known` holds the ledgers of the partitions in hand, and `wanted` those to load."""
        contract, cluster = self._contract, self._cluster
        source = cluster.topic(contract.source)
        if source is None:
            raise ContractHeld(f"the source topic {contract.source} does not exist")
        state = self.state.ensure(source.replication)
        requests = self.state.requests()
        ledgers = dict(known)
        if wanted or not self._checked_source:
            stored = self.state.ledgers()
            self._check_source(stored.keys(), requests)
            ledgers |= {p: stored.get(source.name, {}).get(p, Ledger()) for p in wanted}
        dead_letters = ensure_like(cluster, contract.dead_letters, source, dead_letter_config(source))
        if dead_letters.compacted:
            raise ContractHeld(f"{dead_letters.name} is compacted, and would lose dead letters")

        partitions = [partition for partition in ledgers if partition < source.partitions]
        source_facts = SourceFacts(
            topic=source,
            first=cluster.first_offsets(source.name, partitions),
            stable_end=cluster.end_offsets(source.name, partitions, stable=True),
            end=cluster.end_offsets(source.name, partitions),
        )
        kept_for = self._kept_for(ledgers)
        written = [
            each for each in contract.outputs if each in contract.written_outputs or each.topic in kept_for
        ]
        outputs = {output.topic: self._output(output, source_facts, ledgers, requests) for output in written}
        topics = {name: each.topic for name, each in outputs.items() if isinstance(each, OutputFacts)}
        facts = Facts(
            now_ms=time.time_ns() // 10**6,
            source=source_facts,
            outputs=outputs,
            stopped=frozenset(output.topic for output in contract.outputs if output not in written),
            resumes=[each for each in requests if isinstance(each, Resume) and each.source == source.name],
        )
        return Survey(
            facts=facts,
            ledgers={partition: ledgers[partition] for partition in partitions},
            topics=topics | {state.name: state, dead_letters.name: dead_letters},
            requests=requests,
            redrives=self._unfinished(requests),
            kept_for=kept_for,
        )

    def _unfinished(self, requests: list[Request]) -> list[tuple[Redrive, int]]:
        asked = [
            each for each in requests if isinstance(each, Redrive) and each.source == self._contract.source
        ]
        done = {
            (e.request, e.partition) for e in (self.state.redrives() if asked else ()) if e.left is not None
        }
        return [(request, p) for request in asked for p in request.ends if (request.id, p) not in done]

    def _check_source(self, stored: Collection[str], requests: list[Request]) -> None:
        if problem := changed_source(self._contract, stored, requests):
            raise ContractHeld(problem)
        self._checked_source = True
        self.former_source = former_source_of(self._contract, stored, requests)

    def _kept_for(self, ledgers: Mapping[int, Ledger]) -> dict[str, list[str]]:
        """A hasty commit must not starve a consumer, so an output is written while a group needs it."""
        kept, now = {}, time.monotonic()
        due = now - self._stopped_checked_at >= _CHECK_STOPPED_EVERY_S
        for output in self._contract.outputs:
            setups = [each for ledger in ledgers.values() if (each := ledger.setup.outputs.get(output.topic))]
            stopped = all(each.stopped for each in setups)
            if output in self._contract.written_outputs or not setups or (stopped and not due):
                continue
            self._stopped_checked_at = now if due else self._stopped_checked_at
            try:
                readings = dependent_groups(self._cluster, self._contract, output.topic)
                # A group that was between two runs comes back with offsets. A new reader has none.
                groups = [each.group for each in readings if each.offsets or not stopped]
            except KafkaException as exception:
                groups = [] if stopped else [f"(groups cannot be listed: {describe_error(exception)})"]
            if groups:
                kept[output.topic] = groups
        return kept

    def _output(
        self, output: Output, source: SourceFacts, ledgers: Mapping[int, Ledger], requests: list[Request]
    ) -> OutputFacts | Hold:
        try:
            topic = ensure_like(self._cluster, output.topic, source.topic, output_config(source.topic))
            if output.version.partition_by == "source" and topic.partitions != source.topic.partitions:
                return self._mismatched(topic, source.topic)
            if topic.unwritable:
                return Hold(code="unwritable", message=topic.unwritable)
            self._schemas.publish(output)
            new = [p for p in source.first if output.topic not in ledgers[p].setup.outputs]
            starts = self._starts(output, topic, source, new, requests) if new else {}
        except KafkaException as exception:
            return Hold(code="unwritable", message=describe_error(exception))
        except RegistryUnavailable as error:
            return Hold(code="registry-unavailable", message=str(error))
        except RegistryRefusal as error:
            return Hold(code="schema-refused", message=str(error))
        digest, secret_id, exposure = self._traits[output.topic]
        return OutputFacts(
            topic=topic, fingerprint=digest, key_id=secret_id, exposure=exposure, starts=starts
        )

    def _partitions_when_written(self, topic: Topic) -> list[int]:
        """Return how many partitions the source had, by each ledger that knows this output."""
        ledgers = self.state.ledgers().get(self._contract.source, {}).values()
        setups = [ledger.setup.outputs.get(topic.name) for ledger in ledgers]
        return [setup.source_partitions for setup in setups if setup and setup.topic_id == topic.id]

    def _mismatched(self, topic: Topic, source: Topic) -> Hold:
        if topic.partitions < source.partitions and topic.partitions in self._partitions_when_written(topic):
            self._cluster.add_partitions(topic.name, source.partitions)
            return Hold(code="adding-partitions", message=f"{source.name} gained partitions, and it follows")
        return Hold(
            code="partition-count",
            message=f"it has {topic.partitions} partitions and {source.name} has {source.partitions}: "
            "make them equal, or set 'partition_by: key' on the version",
        )

    def _starts(
        self, output: Output, topic: Topic, source: SourceFacts, new: list[int], requests: list[Request]
    ) -> dict[int, int]:
        for request in requests:
            if isinstance(request, Promotion) and (request.old_source, request.new_source) == (
                topic.name,
                source.topic.name,
            ):
                return {p: max(request.starts.get(p, 0), source.first[p]) for p in new}
        keyed = output.version.partition_by == "key"
        partitions = range(topic.partitions) if keyed else new
        ends = self._cluster.end_offsets(topic.name, partitions)
        # Read after the ends: a cursor is committed before its output's first record.
        counts = self._partitions_when_written(topic)
        if keyed:
            fresh = new if counts or not any(ends.values()) else []
        else:
            fresh = [partition for partition in new if not ends[partition]]
        start = output.version.start
        if isinstance(start, datetime):
            chosen = self._cluster.offsets_at(source.topic.name, fresh, int(start.timestamp() * 1000))
        else:
            chosen = dict(source.first if start == "earliest" else source.stable_end)
        # `start` is about the past. A partition that was added since is needed whole.
        return {p: source.first[p] if counts and p >= min(counts) else chosen[p] for p in fresh}


def changed_source(contract: Contract, stored: Collection[str], requests: list[Request]) -> str | None:
    """Return why the contract's `source` cannot be what it is, given the sources that have ledgers."""
    allowed = {contract.source}
    for promotion in [each for each in requests if isinstance(each, Promotion)]:
        allowed |= {promotion.old_source, promotion.new_source}
    others = sorted(set(stored) - allowed)
    promoted = {each.new_source for each in requests if isinstance(each, Promotion)}
    if not others and (not stored or contract.source in {*stored, *promoted}):
        return None
    return (
        f"the source was {', '.join(others or sorted(stored))} and is now {contract.source}: "
        "restore it, use `gateway migrate promote`, or give the new source a contract of its own"
    )


def former_source_of(contract: Contract, stored: Collection[str], requests: Sequence[Request]) -> str | None:
    """Return the other topic that producers may write: the one before a promotion, or before its revert."""
    for promotion in reversed([each for each in requests if isinstance(each, Promotion)]):
        if promotion.new_source == contract.source:
            return promotion.old_source
        if promotion.old_source == contract.source and promotion.new_source in stored:
            return promotion.new_source
    return None
