"""One source and one output of it: what the ledgers claim, and the output's records in source order."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

from gateway.contract.model import Contract, Output
from gateway.migration.verify_cut import Cut
from gateway.migration.verify_report import OutputReport
from gateway.migration.verify_spill import Spill
from gateway.pipeline.dead_letter import DeadLetter
from gateway.pipeline.framing import ORIGIN_HEADER, SOURCE_HEADER, last_header, lineage, parse_lineage
from gateway.stream.batch import Write
from gateway.stream.cursors import UNBOUNDED
from gateway.stream.ledger import OutputSetup
from gateway.stream.reader import Run, headers_of

# An output record: its source position, its origin if it was redriven, its own partition and offset, and
# its content if that is to be compared. A plain tuple, because one is made for every record.
Copy: TypeAlias = tuple[int, int | None, int, int, Write | None]


class Claim(NamedTuple):
    """What one source partition's ledger says of the output."""

    setup: OutputSetup
    cursor: int
    redriven: set[int]
    superseded: set[int]

    def covers(self, offset: int) -> bool:
        in_range = self.setup.start <= offset < self.cursor
        return in_range and not any(start <= offset < end for start, end in self.setup.skipped)

    def fingerprint_at(self, offset: int) -> str | None:
        return next((each for start, each in reversed(self.setup.revisions) if start <= offset), None)


def place(topic: str, partition: int, offset: int) -> str:
    return lineage(topic, partition, offset).decode()


class Flow:
    def __init__(
        self, cut: Cut, contract: Contract, output: Output, report: OutputReport, spill: Spill, *, deep: bool
    ) -> None:
        """`contract` has this flow's source as its own."""
        self.source, self.topic, self.output, self.report = contract.source, output.topic, output, report
        self.log = cut.logs[output.topic]
        self.keyed = output.version.partition_by == "key"
        self.deep = deep
        # A record that came from this output is not written back to it.
        self.echo = f"{self.topic}/".encode() if contract.monitors_source else None
        self.letters, self.history, self.awaited = spill.shelf(), spill.shelf(), spill.shelf()
        setups = [each.setup.outputs.get(self.topic) for each in cut.ledgers.get(self.source, {}).values()]
        # The contract alone does not say: a retired output is written for as long as a group needs it.
        self.switched_off = output.version.state in ("retired", "shadow") and all(
            each.stopped for each in setups if each
        )
        self.claims = self._claims(cut)
        self._mixed = spill.shelf()
        self._cut = cut
        # For each output partition and source partition, the first position that is still there.
        self._earliest: dict[tuple[int, int], int] = {}

    def _claims(self, cut: Cut) -> dict[int, Claim]:
        claims, source, report = {}, cut.logs[self.source], self.report
        ledgers = cut.ledgers.get(self.source, {})
        for partition in sorted({*ledgers, *source.end}):
            setup = ledgers[partition].setup.outputs.get(self.topic) if partition in ledgers else None
            if setup is None and self.switched_off:
                report.not_owed += source.stable.get(partition, 0) - source.first.get(partition, 0)
            elif setup is None:
                report.skip("not-started")
            elif setup.source_id != source.topic.id or partition not in source.end:
                report.skip("source-gone")
            elif setup.topic_id != self.log.topic.id:
                report.fail(
                    "recreated", f"{self.source}/{partition}", "the output was deleted and made again"
                )
            else:
                claims[partition] = Claim(setup, ledgers[partition].cursors[self.topic], set(), set())
        for entry in cut.redrives:
            if entry.source == self.source and (claim := claims.get(entry.partition)):
                claim.redriven.update(entry.delivered.get(self.topic, ()))
                claim.superseded.update(entry.superseded.get(self.topic, ()))
        return claims

    def add_letter(self, letter: DeadLetter, where: str, written_ms: int, *, before_cut: bool) -> None:
        claim = self.claims.get(letter.partition)
        if claim and written_ms < claim.setup.restarted_ms:
            return
        if claim and claim.covers(letter.offset):
            self.letters.add(letter.partition, letter.offset, (where, letter if self.deep else None))
        elif claim and (before_cut or letter.offset < claim.cursor):
            self.report.fail("planted", where, "it is a dead letter of a record that the output never got to")

    def sort_mixed(self, runs: Iterable[Run]) -> None:
        """Take in the whole of an output whose partitions mix those of the source."""
        latest: dict[tuple[int, int], int] = {}
        for run in runs:
            for partition, copy in self._derived(run):
                position, slot = copy[0], (run.partition, partition)
                if position < latest.get(slot, 0):
                    where = place(self.topic, run.partition, copy[3])
                    self.report.fail("reordered", where, "it comes after a later record of its source")
                latest[slot] = position
                self._mixed.add(partition, position, copy)

    def sorted_copies(self, partition: int) -> Iterator[Copy]:
        return (copy for _, copy in self._mixed.group(partition))

    def copies(self, runs: Iterable[Run]) -> Iterator[Copy]:
        return (copy for run in runs for _, copy in self._derived(run))

    def restart_offset(self, partition: int, runs: Iterable[Run]) -> int:
        """Return where an output that was started over has its first new record, and count the older ones.

        A wrong answer cannot hide damage: a record that it leaves out is then missing.
        """
        claim, begins, latest, older, seen = self.claims[partition], 0, -1, 0, 0
        for record in (each for run in runs for each in run.records):
            headers = headers_of(record)
            source = parse_lineage(last_header(headers, SOURCE_HEADER))
            position = source[2] if source and source[:2] == (self.source, partition) else -1
            seen += 1
            if last_header(headers, ORIGIN_HEADER) or (position < 0 and self._cut.promotions):
                continue
            if not claim.covers(position):
                begins, latest, older = record.offset() + 1, -1, seen
                continue
            if position <= latest:
                begins, older = record.offset(), seen - 1
            latest = position
        self.report.skip("before-restart", older)
        return begins

    def expired_below(self, partition: int) -> int:
        """Return the source offset below which the start of the output's log may have cut records off."""
        holders = self.log.first if self.keyed else [partition]
        cut_off = (each for each in holders if self.log.first.get(each))
        return max((self._earliest.get((each, partition), UNBOUNDED) for each in cut_off), default=0)

    def _derived(self, run: Run) -> list[tuple[int, Copy]]:
        """Return the records that the ledgers account for, each with its source partition."""
        found: list[tuple[int, Copy]] = []
        holder, deep = run.partition, self.deep
        # Most records are plain ones of the same partition, and need no more than this.
        claim = self.claims.get(holder)
        low, high = (claim.setup.start, claim.cursor) if claim and not claim.setup.skipped else (0, 0)
        prefix = lineage(self.source, holder, 0)[:-1]
        cut_at, plain = len(prefix), not (claim and claim.redriven)
        for record in run.records:
            headers = headers_of(record)
            name, value = headers[-1] if headers else ("", None)
            content = (record.key(), record.timestamp()[1], headers, record.value()) if deep else None
            if (
                plain
                and name == SOURCE_HEADER
                and value
                and value[:cut_at] == prefix
                and (digits := value[cut_at : cut_at + 20]).isdigit()
                and low <= (position := int(digits)) < high
                and (len(headers) == 1 or ORIGIN_HEADER not in dict(headers))
            ):
                found.append((holder, (position, None, holder, record.offset(), content)))
            elif traced := self._trace(record, holder):
                found.append((traced[0], (traced[1], traced[2], holder, record.offset(), content)))
        if self.log.first[holder]:
            for partition, copy in found:
                self._earliest.setdefault((holder, partition), copy[0])
        return found

    def _trace(self, record: Any, holder: int) -> tuple[int, int, int | None] | None:
        """Return the record's source partition, position and origin, or None if it is not this flow's."""
        headers, offset = headers_of(record), record.offset()
        source = parse_lineage(last_header(headers, SOURCE_HEADER))
        before_cut = offset < self.log.stable[holder]
        if source is None or source[0] != self.source:
            if self._may_be_foreign(source and source[0], holder, offset):
                return None
            fault = f"it has no {SOURCE_HEADER} header that names {self.source}"
        elif not self.keyed and source[1] != holder:
            fault = "it names another source partition than its own"
        elif (claim := self.claims.get(source[1])) is None:
            ledger = self._cut.ledgers.get(self.source, {}).get(source[1])
            if not before_cut or (ledger and self.topic in ledger.setup.outputs):
                return None
            fault = "it names a source partition for which the output has no cursor"
        elif stated := last_header(headers, ORIGIN_HEADER):
            origin = parse_lineage(stated)
            if origin and origin[:2] == source[:2] and origin[2] in claim.redriven and origin[2] < source[2]:
                return source[1], source[2], origin[2]
            if not before_cut:
                return None
            fault = "it claims to be redriven, and no redrive delivered it"
        elif claim.covers(source[2]):
            return source[1], source[2], None
        elif source[2] >= claim.cursor and not before_cut:
            return None
        else:
            fault = "it names a source offset that the gateway did not write to this output"
        self.report.fail("planted", place(self.topic, holder, offset), fault)
        return None

    def _may_be_foreign(self, named: str | None, holder: int, offset: int) -> bool:
        """Whether the record is another flow's, or a producer's on a topic that producers write."""
        if any(self.topic in each.setup.outputs for each in self._cut.ledgers.get(named or "", {}).values()):
            return True
        return any(
            self.topic == each.old_source
            or (self.topic == each.new_source and offset >= each.starts.get(holder, 0))
            for each in self._cut.promotions
        )
