"""Walks one source partition, one output's records and its dead letters side by side."""

from collections.abc import Iterator, Sequence
from typing import Any

from gateway.migration.verify_compaction import Fate, digest, note
from gateway.migration.verify_cut import Log
from gateway.migration.verify_flow import Copy, Flow, place
from gateway.migration.verify_values import Expected, Recomputer
from gateway.pipeline.dead_letter import UnreadableDeadLetter
from gateway.pipeline.framing import SOURCE_HEADER, last_header
from gateway.stream.batch import Write
from gateway.stream.cursors import UNBOUNDED
from gateway.stream.reader import headers_of

_NO_COPY: Copy = (UNBOUNDED, None, 0, 0, None)
_NO_LETTER = (UNBOUNDED, ("", None))
# So many absent records are remembered, in case they turn up late. Others count as missing at once.
_MAX_ABSENT = 10_000


class Matcher:
    def __init__(
        self,
        flow: Flow,
        partition: int,
        copies: Iterator[Copy],
        *,
        source: Log,
        source_first: int,
        dead_letters: Log | None,
        recomputer: Recomputer | None,
        now_ms: int,
    ) -> None:
        self._flow, self._report, self._claim = flow, flow.report, flow.claims[partition]
        self.topic = flow.topic
        self._partition = partition
        self._source, self._source_first = source, source_first
        self._dead_letters = dead_letters
        self._recomputer = recomputer
        self._now_ms = now_ms
        self._compacted = flow.log.topic.compacted
        self._copies, self._copy = copies, next(copies, _NO_COPY)
        self._letters = flow.letters.group(partition)
        self._letter = next(self._letters, _NO_LETTER)
        self._first_letter = self._letter[0]
        # The last source offset that the output was seen to have, and the last that the source was.
        self._last_copied = self._last_read = -1
        self._absent: set[int] = set()
        self._arrived: set[int] = set()

    def feed(self, records: Sequence[Any], expected: Expected) -> None:
        flow, claim, copies = self._flow, self._claim, self._copies
        start, cursor, skips = claim.setup.start, claim.cursor, bool(claim.setup.skipped)
        for record in records:
            offset = record.offset()
            if not start <= offset < cursor or (skips and not claim.covers(offset)):
                continue
            if flow.echo and (last_header(headers_of(record), SOURCE_HEADER) or b"").startswith(flow.echo):
                self._pass_echo(offset)
                continue
            copy = self._copy
            if copy[0] != offset or copy[1] is not None or self._letter[0] < offset:
                self._catch_up(offset)
                copy = self._copy
            self._last_read = offset
            if copy[0] == offset:
                self._copy, self._last_copied = next(copies, _NO_COPY), offset
                self._report.delivered += 1
                if self._letter[0] == offset:
                    self._letter = next(self._letters, _NO_LETTER)
                    self._report.fail("duplicated", self._place(offset), "it is in the output and in the DLQ")
                elif copy[4]:
                    self._compare(expected.get(offset), copy, record)
                if self._compacted:
                    note(flow, digest(record.key()), self._partition, offset, Fate.PRESENT)
            elif self._letter[0] == offset:
                self._take_letter(record, expected.get(offset))
            elif offset in claim.redriven or offset in claim.superseded:
                # A redrive has dealt with it, so its dead letter is no longer needed.
                self._report.dead_letters += 1
                self._settle(record, expected.get(offset))
            else:
                self._lack(offset, digest(record.key()), record.timestamp()[1], record.value() is None)

    def finish(self) -> None:
        self._catch_up(UNBOUNDED - 1)
        for offset, (_, key, timestamp, is_tombstone) in self._flow.awaited.group(self._partition):
            if offset not in self._arrived:
                self._lack(offset, key, timestamp, is_tombstone, redriven=True)
            elif self._compacted:
                note(self._flow, key, self._partition, offset, Fate.PRESENT)
        for offset in sorted(self._absent):
            self._report_missing(offset)

    def _place(self, offset: int) -> str:
        return place(self._flow.source, self._partition, offset)

    def _pass_echo(self, offset: int) -> None:
        self._catch_up(offset)
        if self._copy[0] == offset:
            self._report.fail("duplicated", self._place(offset), "it was copied back to where it came from")
            self._copy = next(self._copies, _NO_COPY)

    def _catch_up(self, offset: int) -> None:
        """Deal with the output records and dead letters that come before this source offset's."""
        while (copy := self._copy)[0] < offset or (copy[0] == offset and copy[1] is not None):
            self._copy = next(self._copies, _NO_COPY)
            if copy[1] is None:
                self._take_unmatched(copy)
            else:
                self._take_redriven(copy, copy[1])
        previous = -1
        while self._letter[0] < offset:
            at, (where, _) = self._letter
            self._letter = next(self._letters, _NO_LETTER)
            if at in (previous, self._last_read):
                self._report.fail("duplicated", where, f"it is another dead letter of {self._place(at)}")
            else:
                self._lack_source(at, where)
            previous = at

    def _take_unmatched(self, copy: Copy) -> None:
        position, where = copy[0], place(self.topic, copy[2], copy[3])
        if position in self._absent:
            self._absent.remove(position)
            self._report.fail("reordered", where, f"it is {self._place(position)}, after later records")
        elif position <= max(self._last_copied, self._last_read):
            self._report.fail("duplicated", where, f"it names {self._place(position)}, which had its turn")
        else:
            self._last_copied = position
            self._lack_source(position, where)

    def _lack_source(self, offset: int, where: str) -> None:
        if offset < self._source_first:
            return
        if self._source.topic.compacted:
            self._report.skip("source-compacted")
        else:
            self._report.fail("planted", where, f"{self._place(offset)} is no committed source record")

    def _take_redriven(self, copy: Copy, origin: int) -> None:
        where = place(self.topic, copy[2], copy[3])
        if origin in self._arrived:
            self._report.fail("duplicated", where, f"{self._place(origin)} was already redriven")
            return
        self._arrived.add(origin)
        self._report.redriven += 1
        if copy[0] < self._last_copied:
            self._report.fail("reordered", where, "it comes after a later record of its source")
        if copy[4] and (awaited := self._flow.awaited.get(self._partition, origin)):
            self._compare(awaited[0], copy, None)

    def _take_letter(self, record: Any, expected: Write | None) -> None:
        offset, (where, letter) = self._letter
        self._letter = next(self._letters, _NO_LETTER)
        self._report.dead_letters += 1
        settled = self._settle(record, expected)
        if self._recomputer and letter:
            try:
                if not self._recomputer.holds_original(letter, record):
                    self._report.fail(
                        "altered", where, f"it does not hold {self._place(offset)} as it was sent"
                    )
            except UnreadableDeadLetter:
                self._report.skip("letter-unreadable")
            if expected and not settled:
                self._report.skip("letter-passes-now")

    def _settle(self, record: Any, expected: Write | None) -> bool:
        """Return whether a redrive has dealt with the record."""
        offset = record.offset()
        if offset in self._claim.redriven:
            key = digest(record.key())
            self._flow.awaited.add(
                self._partition, offset, (expected, key, record.timestamp()[1], record.value() is None)
            )
            return True
        self._report.superseded += offset in self._claim.superseded
        return offset in self._claim.superseded

    def _lack(
        self, offset: int, key: bytes, timestamp: int, is_tombstone: bool, *, redriven: bool = False
    ) -> None:
        flow, letters, partition = self._flow, self._dead_letters, self._partition
        if offset < flow.expired_below(partition) and flow.log.may_have_expired(timestamp, self._now_ms):
            self._report.skip("output-expired")
        elif (
            letters
            and not redriven
            and offset < self._first_letter
            and letters.first[partition % letters.topic.partitions]
            and letters.may_have_expired(timestamp, self._now_ms)
        ):
            self._report.skip("dead-letters-expired")
        elif self._compacted:
            old = self._now_ms - timestamp >= int(flow.log.topic.config["delete.retention.ms"])
            note(flow, key, partition, offset, Fate.CLEANED if is_tombstone and old else Fate.ABSENT)
        elif redriven:
            self._report.fail("missing", self._place(offset), "a redrive delivered it, and it is not there")
        elif len(self._absent) < _MAX_ABSENT:
            self._absent.add(offset)
        else:
            self._report_missing(offset)

    def _report_missing(self, offset: int) -> None:
        self._report.fail("missing", self._place(offset), "it is in neither the output nor the DLQ")

    def _compare(self, expected: Write | None, copy: Copy, record: Any) -> None:
        position, origin, partition, offset, content = copy
        assert self._recomputer and content
        comparer = self._recomputer.comparers[self.topic]
        parts = comparer.differences(expected, content) if expected else None
        if parts == []:
            self._report.values_matched += 1
            return
        # A redrive at the very offset of a change can have run on either side of it.
        positions = [position] if origin is None else [position - 1, position]
        comparable = all(self._claim.fingerprint_at(each) == comparer.fingerprint for each in positions)
        if parts is None and record is not None and self._recomputer.lacks_schema(record):
            self._report.skip("unknown-schema")
        # No contract changes a timestamp.
        elif comparable or "timestamp" in (parts or ()):
            source = self._place(position if origin is None else origin)
            detail = (
                f"it differs from {source} in {', '.join(parts)}"
                if parts
                else f"the contract refuses {source}"
            )
            self._report.fail("altered", place(self.topic, partition, offset), detail)
        else:
            self._report.skip("not-comparable")
