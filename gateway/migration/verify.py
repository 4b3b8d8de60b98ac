"""Proves from the topics that each source record is in each output or the DLQ, exactly once."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TypeAlias

from gateway.cluster import Cluster
from gateway.contract.model import Contract
from gateway.migration.readiness import derived_from
from gateway.migration.stale import stale_keys_at
from gateway.migration.verify_compaction import Fate, digest, judge_absences, note
from gateway.migration.verify_cut import Cut, scan, scan_log, take_cut
from gateway.migration.verify_flow import Copy, Flow, place
from gateway.migration.verify_match import Matcher
from gateway.migration.verify_report import OutputReport, Report
from gateway.migration.verify_spill import Spill
from gateway.migration.verify_values import Recomputer
from gateway.pipeline.dead_letter import UnreadableDeadLetter, read_dead_letter
from gateway.pipeline.framing import SOURCE_HEADER, last_header
from gateway.pipeline.keys import Keys
from gateway.registry.interface import Registry
from gateway.stream.cursors import UNBOUNDED
from gateway.stream.reader import Reader, Run, envelope_of, headers_of
from gateway.stream.state import StateTopic

# Takes how many offsets are done, and how many there are.
OnProgress: TypeAlias = Callable[[int, int], None]


def verify(
    cluster: Cluster,
    contract: Contract,
    *,
    registry: Registry | None = None,
    keys: Keys | None = None,
    on_progress: OnProgress = lambda _done, _total: None,
) -> Report:
    """With a registry, values are compared too. Raises KafkaException or RegistryUnavailable on an outage."""
    report = Report(contract=contract.name, deep=registry is not None, dead_letters=contract.dead_letters)
    if cut := take_cut(cluster, contract):
        with closing(Spill()) as spill:
            _Verification(cluster, contract, cut, report, spill, registry, keys, on_progress).run()
    return report


class _Verification:
    def __init__(
        self,
        cluster: Cluster,
        contract: Contract,
        cut: Cut,
        report: Report,
        spill: Spill,
        registry: Registry | None,
        keys: Keys | None,
        on_progress: OnProgress,
    ) -> None:
        self._cluster, self._contract, self._cut, self._report = cluster, contract, cut, report
        self._registry, self._keys = registry, keys
        self._on_progress = on_progress
        self._dead_letters = cut.logs.get(contract.dead_letters)
        # After a promotion there are two sources, each with its own ledgers.
        sources = dict.fromkeys([contract.source, *cut.ledgers])
        self._flows = {source: list(self._flows_of(source, spill)) for source in sources}
        whole = [flow.log for flows in self._flows.values() for flow in flows if flow.keyed]
        whole += [self._dead_letters] if self._dead_letters else []
        self._done = 0
        self._total = sum(log.end[p] - log.first[p] for log in whole for p in log.end) + sum(
            max(end - start, 0) for source in sources for start, end in self._spans(source).values()
        )

    def _flows_of(self, source: str, spill: Spill) -> Iterator[Flow]:
        contract, cut = replace(self._contract, source=source), self._cut
        ledgers = cut.ledgers.get(source, {})
        outputs = {output.topic: output for output in contract.outputs}
        started = {topic for ledger in ledgers.values() for topic in ledger.setup.outputs}
        due = {each.topic for each in contract.written_outputs} if source == self._contract.source else set()
        for topic in sorted(started | due):
            report = OutputReport(source=source, topic=topic)
            self._report.outputs.append(report)
            if source not in cut.logs:
                report.skip("source-gone", len(ledgers) or 1)
            elif topic not in started:
                report.skip("not-started", cut.logs[source].topic.partitions)
            elif topic in outputs and topic in cut.logs:
                yield Flow(cut, contract, outputs[topic], report, spill, deep=self._report.deep)
            elif topic in due:
                report.fail("missing", topic, "the topic was deleted")
            else:
                report.skip("output-gone", len(ledgers))

    def _spans(self, source: str) -> dict[int, tuple[int, int]]:
        """Return, for each source partition, the offsets that any output accounts for."""
        spans: dict[int, tuple[int, int]] = {}
        for flow in self._flows[source]:
            log = self._cut.logs[source]
            for partition, claim in flow.claims.items():
                start, end = spans.get(partition, (UNBOUNDED, 0))
                spans[partition] = (
                    min(start, max(claim.setup.start, log.first[partition])),
                    max(end, min(claim.cursor, log.end[partition])),
                )
        return spans

    def run(self) -> None:
        self._sort_dead_letters()
        for source, flows in self._flows.items():
            if flows:
                self._check_source(source, flows)
        for flows in self._flows.values():
            for flow in flows:
                if flow.log.topic.compacted:
                    self._check_compacted(flow)

    def _counted(self, runs: Iterable[Run], starts: dict[int, int]) -> Iterator[Run]:
        for run in runs:
            yield run
            self._done += run.end - starts[run.partition]
            starts[run.partition] = run.end
            self._on_progress(self._done, self._total)

    def _sort_dead_letters(self) -> None:
        """A backfill writes old records' dead letters among new ones, so the DLQ is in no useful order."""
        log = self._dead_letters
        if log is None:
            return
        for run in self._counted(scan_log(self._cluster, log), dict(log.first)):
            for record in run.records:
                where = place(log.topic.name, run.partition, record.offset())
                try:
                    letter = read_dead_letter(envelope_of(record))
                except UnreadableDeadLetter as error:
                    self._report.strays.fail("planted", where, str(error))
                    continue
                for flow in self._flows.get(letter.topic, ()):
                    if flow.topic in letter.outputs:
                        before_cut = record.offset() < log.stable[run.partition]
                        flow.add_letter(letter, where, record.timestamp()[1], before_cut=before_cut)

    def _check_source(self, source: str, flows: list[Flow]) -> None:
        cluster, log, recomputer = self._cluster, self._cut.logs[source], None
        if self._registry:
            topics = {name: each.topic for name, each in self._cut.logs.items()}
            # Dead letters are made and dropped, so any size limit will do where the DLQ is gone.
            topics.setdefault(self._contract.dead_letters, log.topic)
            contract = replace(self._contract, source=source)
            recomputer = Recomputer(
                contract, [flow.output for flow in flows], topics, self._registry, self._keys
            )
        for flow in flows:
            if flow.keyed:
                flow.sort_mixed(self._counted(scan_log(cluster, flow.log), dict(flow.log.first)))
        with ExitStack() as stack:
            names = [source, *(flow.topic for flow in flows if not flow.keyed)]
            readers = {name: stack.enter_context(closing(Reader(cluster, name))) for name in names}
            for partition, (start, end) in sorted(self._spans(source).items()):
                # Retention goes on while earlier partitions are read.
                first = cluster.first_offsets(source, [partition])[partition]
                # Aimed before any is read, the readers wait for their first fetches together.
                readers[source].aim({partition: max(start, first)} if max(start, first) < end else {})
                copies = {f: self._copies(f, partition, readers) for f in flows if partition in f.claims}
                matchers = [
                    Matcher(
                        flow,
                        partition,
                        each,
                        source=log,
                        source_first=first,
                        dead_letters=self._dead_letters,
                        recomputer=recomputer,
                        now_ms=time.time_ns() // 10**6,
                    )
                    for flow, each in copies.items()
                ]
                runs = readers[source].scan({partition: (max(start, first), end)})
                for run in self._counted(runs, {partition: start}):
                    self._report.source_records += self._produced(run, flows)
                    expected = recomputer.expected(partition, run.records) if recomputer else {}
                    for matcher in matchers:
                        matcher.feed(run.records, expected.get(matcher.topic, {}))
                for matcher in matchers:
                    matcher.finish()
                for flow in flows:
                    self._note_limits(flow, partition, first)

    def _produced(self, run: Run, flows: list[Flow]) -> int:
        """After a promotion each source also has copies of the other's records, which count there."""
        if not self._cut.promotions:
            return len(run.records)
        return sum(not any(derived_from(record, flow.topic) for flow in flows) for record in run.records)

    def _copies(self, flow: Flow, partition: int, readers: dict[str, Reader]) -> Iterator[Copy]:
        if flow.keyed:
            return flow.sorted_copies(partition)
        if partition not in flow.log.end:
            return iter(())
        first = flow.log.first[partition] = self._cluster.first_offsets(flow.topic, [partition])[partition]
        if flow.claims[partition].setup.restarted_ms:
            runs = readers[flow.topic].scan({partition: (first, flow.log.stable[partition])})
            first = max(first, flow.restart_offset(partition, runs))
        readers[flow.topic].aim({partition: first})
        return flow.copies(readers[flow.topic].scan({partition: (first, flow.log.end[partition])}))

    def _note_limits(self, flow: Flow, partition: int, first: int) -> None:
        if (claim := flow.claims.get(partition)) is None:
            return
        report, setup = flow.report, claim.setup
        report.partitions += 1
        skipped_and_gone = sum(max(min(end, first) - start, 0) for start, end in setup.skipped)
        report.skip("source-expired", min(first, claim.cursor) - setup.start - skipped_and_gone)
        report.skip("skipped", sum(end - start for start, end in setup.skipped))
        if not any(
            each.new_source == flow.source and each.old_source == flow.topic for each in self._cut.promotions
        ):
            report.skip("before-start", setup.start - first)
        end = self._cut.logs[flow.source].stable[partition]
        if flow.switched_off:
            report.not_owed += max(end - claim.cursor, 0)
        elif claim.cursor < first or not self._only_echoes(flow, partition, claim.cursor, end):
            report.skip("not-reached", end - claim.cursor)

    def _only_echoes(self, flow: Flow, partition: int, start: int, end: int) -> bool:
        """Once the flow from a former source has ended, no cursor passes the copies that still go there."""
        if flow.source == self._contract.source or start >= end:
            return False
        runs = scan(self._cluster, flow.source, {partition: (start, end)})
        return all(derived_from(record, flow.topic) for run in runs for record in run.records)

    def _check_compacted(self, flow: Flow) -> None:
        cluster = self._cluster
        # What was written since the cut can have replaced a record before we came to it.
        ledgers = StateTopic(cluster, self._contract.name).ledgers()[flow.source]
        tails = {p: (claim.cursor, ledgers[p].cursors[flow.topic]) for p, claim in flow.claims.items()}
        for run in scan(cluster, flow.source, tails):
            for record in run.records:
                note(flow, digest(record.key()), run.partition, record.offset(), Fate.LATER)
        if self._cut.promotions:
            own = f"{flow.source}/".encode()
            ends = cluster.end_offsets(flow.topic, flow.log.end)
            firsts = cluster.first_offsets(flow.topic, ends)
            for run in scan(cluster, flow.topic, {p: (firsts[p], end) for p, end in ends.items()}):
                for record in run.records:
                    if not (last_header(headers_of(record), SOURCE_HEADER) or b"").startswith(own):
                        note(flow, digest(record.key()), run.partition, UNBOUNDED - 1, Fate.LATER)
        judge_absences(flow)
        if flow.switched_off:
            # Its keys all go stale, and neither a redrive nor a newer record would reach it.
            return
        found = stale_keys_at(self._cut, cluster, self._contract, flow.topic, self._keys)
        flow.report.stale = [each for each in found if each.source == flow.source]
