"""Runs a contract over real records, and counts what would happen. It writes and registers nothing."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from gateway.cluster import Cluster, Topic
from gateway.contract.model import Contract
from gateway.migration.rehearse_examples import Redactor
from gateway.migration.rehearse_report import Cause, RehearsalReport, Tally
from gateway.migration.rehearse_round_trip import RoundTrips
from gateway.migration.verify_values import transform
from gateway.pipeline import framing
from gateway.pipeline.dead_letter import Envelope
from gateway.pipeline.keys import Keys
from gateway.pipeline.outcome import Violation
from gateway.pipeline.pipeline import MAX_COMPILED_SCHEMAS
from gateway.registry.interface import Registry
from gateway.schema.identifiers import SchemaId
from gateway.schema.model import Schema
from gateway.stream.batch import Batch, Transformer
from gateway.stream.reader import Run, headers_of
from gateway.stream.schemas import ContractSchemas
from gateway.stream.topics import output_config


class _PastSchemas(ContractSchemas):
    """The records were written before the rehearsal began, so "no such schema" is asked only once."""

    def __init__(self, contract: Contract, registry: Registry, keys: Keys) -> None:
        super().__init__(contract, registry, keys)
        self._find_once = lru_cache(MAX_COMPILED_SCHEMAS)(super().find)

    def find(self, identifier: SchemaId) -> Schema | None:
        return self._find_once(identifier)


class Rehearsal:
    """Covers every output that is not retired. Its calls raise RegistryUnavailable on an outage."""

    def __init__(
        self,
        contract: Contract,
        cluster: Cluster,
        source: Topic,
        registry: Registry,
        keys: Keys,
        *,
        examples: int,
    ) -> None:
        outputs = [output for output in contract.outputs if output.version.state != "retired"]
        # A topic that does not exist yet would be made in the image of the source.
        topics = {
            name: cluster.topic(name) or replace(source, name=name, config=output_config(source))
            for name in (contract.dead_letters, *(output.topic for output in outputs))
        }
        self._schemas = _PastSchemas(contract, registry, keys)
        self._transformer = Transformer(self._schemas.pipeline(outputs), topics, keys)
        self._round_trips = RoundTrips(contract, self._schemas)
        self._redactor = Redactor(contract)
        self._examples = examples
        self.report = RehearsalReport(
            contract=contract.name,
            source=source.name,
            written={output.topic: 0 for output in outputs},
            one_way=self._round_trips.one_way,
        )

    def take(self, run: Run) -> None:
        report = self.report
        for record in run.records:
            # One at a time, so that a record counts once for a cause that it meets in several outputs.
            batch = Batch(run.partition)
            transform(self._transformer, [record], batch)
            report.records += 1
            for topic, writes in batch.writes.items():
                report.written[topic] += len(writes)
            if batch.violations:
                self._count(record, batch.violations)
            if (value := record.value()) is None:
                report.tombstones += 1
                continue
            for versions, lost in self._round_trips.losses(
                value, record.key(), headers_of(record), record.timestamp()[1]
            ):
                report.trips[versions] += 1
                report.lost[versions].update(lost)

    def _count(self, record: Any, violations: Iterable[Violation]) -> None:
        report, counted = self.report, set()
        blocking = [each for each in violations if each.blocks]
        report.failed += bool(blocking)
        report.missed.update({topic for each in blocking for topic in each.outputs})
        decoded = not any(each.stage in ("identify", "decode") for each in blocking)
        for violation in violations:
            is_drift = (violation.stage, violation.rule) == ("decode", "undeclared-field")
            tallies = report.failures if violation.blocks else report.drift if is_drift else report.warnings
            cause = Cause(violation.stage, violation.rule, violation.field)
            tally = tallies.setdefault(cause, Tally(violation.message))
            tally.outputs.update(violation.outputs)
            if (cause, violation.blocks) not in counted:
                counted.add((cause, violation.blocks))
                tally.records += 1
                if len(tally.examples) < self._examples:
                    where = framing.lineage(report.source, record.partition(), record.offset()).decode()
                    tally.examples.append({"record": where} | (self._shown(record) if decoded else {}))

    def _shown(self, record: Any) -> dict[str, Any]:
        original = Envelope(key=record.key(), value=record.value(), headers=headers_of(record))
        return self._redactor.example(self._transformer.pipeline, original, record.timestamp()[1])
