"""What the gateway stores about a contract. docs/stored-formats.md describes the format."""

from typing import Final, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict

FORMAT_VERSION: Final = 1

Choice: TypeAlias = Literal["earliest", "latest", "cursor"]
# The holds of an output that failed a transaction. It is tried again while it has one.
RETRIED_CODES = ("halted", "unwritable")


class Stored(BaseModel):
    """Keeps fields that it does not know, so that an older replica does not erase a newer one's."""

    model_config = ConfigDict(extra="allow", frozen=True)


class Entry(Stored):
    format: Literal[1] = FORMAT_VERSION


class Hold(Stored):
    """Why an output is not being written."""

    code: str
    message: str
    # What the operator can choose to end it. With none, it ends when its cause does.
    choices: tuple[Choice, ...] = ()
    since_ms: int = 0


class Progress(Entry):
    """Written with every transaction."""

    position: int
    cursors: dict[str, int] = {}
    # For each output, a time before which it has seen all of the source.
    current_ms: dict[str, int] = {}


class OutputSetup(Stored):
    topic_id: str
    source_id: str
    source_partitions: int
    # The first source offset, and the later ranges that the operator chose to go without.
    start: int
    skipped: tuple[tuple[int, int], ...] = ()
    # Where the source ended when the output was added, started over or switched back on.
    backfill_end: int = 0
    # When the operator last started it over. Dead letters from before then are about other records.
    restarted_ms: int = 0
    key_id: str | None = None
    # By path. One that has left the schema stays, since producers may still send it.
    protection: dict[str, str] = {}
    # For those paths in Protobuf, the field numbers that lead to them.
    field_numbers: dict[str, tuple[int, ...]] = {}
    # The source offset from which each revision of the contract applied, and its fingerprint.
    revisions: tuple[tuple[int, str], ...] = ()
    # Whether the contract switched it off and no consumer group still needed it.
    stopped: bool = False


class Setup(Entry):
    """Written when it changes."""

    outputs: dict[str, OutputSetup] = {}
    holds: dict[str, Hold] = {}


class Ledger(Stored):
    """One source partition's state. Only that partition's owner writes it."""

    progress: Progress | None = None
    setup: Setup = Setup()

    @property
    def cursors(self) -> dict[str, int]:
        return self.progress.cursors if self.progress else {}


class Resume(Entry):
    """The operator's choice for a held output. It names the holds, so it cannot end a later one."""

    kind: Literal["resume"] = "resume"
    source: str
    output: str
    choice: Choice
    # Each partition's hold, by its `since_ms`.
    holds: dict[int, int]


class Promotion(Entry):
    """Producers are moving from `old_source` to the topic that was derived from it."""

    kind: Literal["promotion"] = "promotion"
    old_source: str
    new_source: str
    # For each partition of the new source, an offset below which every record was derived.
    starts: dict[int, int]


class Selection(Stored):
    """Which dead letters are meant. An empty filter lets all through."""

    outputs: tuple[str, ...] = ()
    rules: tuple[str, ...] = ()
    # Source records, as partition and offset.
    records: frozenset[tuple[int, int]] = frozenset()
    # Bounds on the time at which the dead letter was written.
    since_ms: int | None = None
    until_ms: int | None = None


class Redrive(Entry):
    """Asks for dead letters to be processed again."""

    kind: Literal["redrive"] = "redrive"
    id: str
    source: str
    # For each source partition, the DLQ partitions that hold its letters, and where each then ended.
    ends: dict[int, dict[int, int]]
    selection: Selection = Selection()


class Redriven(Entry):
    """What one transaction of a redrive did for one partition. Lists hold source offsets, by output."""

    request: str
    source: str
    partition: int
    delivered: dict[str, list[int]] = {}
    # Each output's cursor, which those records carry as their lineage. A cutover places them by it.
    cursors: dict[str, int] = {}
    # Not written, because the compacted output has a later record for the key. These are settled too.
    superseded: dict[str, list[int]] = {}
    # Totals for the whole request, by cause, of the dead letters that stay. Set on its last entry.
    left: dict[str, int] | None = None
    # Outputs that were started over here. What earlier entries say of them is about other records.
    restarted: tuple[str, ...] = ()


Request: TypeAlias = Resume | Promotion | Redrive
