"""Decides, for one partition, where each output starts and which are held. Pure: it never guesses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gateway.cluster import Topic
from gateway.contract.weakening import is_weaker
from gateway.pipeline.exposure import Exposure
from gateway.stream.ledger import RETRIED_CODES, Choice, Hold, Ledger, OutputSetup, Progress, Resume

_MAX_REVISIONS = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class SourceFacts:
    topic: Topic
    first: Mapping[int, int]
    end: Mapping[int, int]
    stable_end: Mapping[int, int]


@dataclass(frozen=True, slots=True, kw_only=True)
class OutputFacts:
    topic: Topic
    fingerprint: str
    # The ID of the secret that it depends on, if any, and then of those that this may replace unasked.
    key_id: tuple[str, ...]
    exposure: Exposure
    # Where a partition with no cursor starts. It is absent if the output already has records for it.
    starts: Mapping[int, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Facts:
    now_ms: int
    source: SourceFacts
    # For each output that should be written: what it is like, or why it cannot be written now.
    outputs: Mapping[str, OutputFacts | Hold]
    # Outputs that the contract switched off, and that no consumer group needs.
    stopped: frozenset[str] = frozenset()
    resumes: Sequence[Resume] = ()
    # Outputs that failed a transaction, and are being tried again.
    on_trial: frozenset[str] = frozenset()


def admit(partition: int, ledger: Ledger, facts: Facts, surveyed: Ledger) -> Ledger:
    """Return the ledger as the facts make it. `surveyed` is the ledger from before they were gathered."""
    cursors, setups, holds = dict(ledger.cursors), dict(ledger.setup.outputs), dict(ledger.setup.holds)
    current_ms = dict(ledger.progress.current_ms) if ledger.progress else {}
    for topic in facts.stopped:
        holds.pop(topic, None)
        if topic in setups:
            setups[topic] = setups[topic].model_copy(update={"stopped": True})
    for topic, output in facts.outputs.items():
        earlier = holds.pop(topic, None)
        if isinstance(output, Hold):
            # A passing fault must not replace a hold that the operator may already have answered.
            holds[topic] = earlier if earlier and earlier.choices else _dated(output, earlier, facts)
            continue
        case = _Case(partition, facts, output, setups.get(topic), cursors.get(topic, 0))
        hold = case.hold(surveyed.cursors.get(topic, 0), current_ms.get(topic, facts.now_ms))
        hold = hold and _dated(hold, earlier, facts)
        choice = _choice(partition, topic, hold, facts) if hold else None
        if hold and not choice:
            holds[topic] = hold
            continue
        if hold or topic not in setups:
            current_ms[topic] = facts.now_ms
        cursors[topic], setups[topic] = case.settle(choice)
        if topic in facts.on_trial and earlier and earlier.code in RETRIED_CODES:
            holds[topic] = earlier
    position = ledger.progress.position if ledger.progress else min(cursors.values(), default=0)
    if not facts.outputs:
        # With nothing to write, the position only says how far the source was watched.
        position = min(max(position, facts.source.first[partition]), facts.source.end[partition])
    progress = ledger.progress or Progress(position=position)
    return Ledger(
        progress=progress.model_copy(
            update={"position": position, "cursors": cursors, "current_ms": current_ms}
        ),
        setup=ledger.setup.model_copy(update={"outputs": setups, "holds": holds}),
    )


def _dated(hold: Hold, earlier: Hold | None, facts: Facts) -> Hold:
    since_ms = earlier.since_ms if earlier and earlier.code == hold.code else facts.now_ms
    return hold.model_copy(update={"since_ms": since_ms})


def _choice(partition: int, topic: str, hold: Hold, facts: Facts) -> Choice | None:
    for resume in reversed(facts.resumes):
        if (
            resume.output == topic
            and resume.holds.get(partition) == hold.since_ms
            and resume.choice in hold.choices
        ):
            return resume.choice
    return None


@dataclass(frozen=True, slots=True)
class _Case:
    """One output of one partition."""

    partition: int
    facts: Facts
    output: OutputFacts
    setup: OutputSetup | None
    cursor: int

    def hold(self, surveyed_cursor: int, current_ms: int) -> Hold | None:
        """Every cause is named at once, since one choice ends them all."""
        causes = self._position_causes(surveyed_cursor)
        choices: tuple[Choice, ...] = ("earliest", "latest") if causes else ("cursor",)
        causes |= self._content_causes(current_ms) if self.setup else {}
        return (
            Hold(code=",".join(causes), message="; ".join(causes.values()), choices=choices)
            if causes
            else None
        )

    def _position_causes(self, surveyed_cursor: int) -> dict[str, str]:
        source, setup = self.facts.source, self.setup
        first = source.first[self.partition]
        if setup is None:
            known = self.partition in self.output.starts
            return {} if known else {"no-cursor": "it has records, but no cursor says how far they go"}
        if setup.source_id != source.topic.id:
            return {"source-recreated": f"{source.topic.name} was deleted and made again"}
        if setup.topic_id != self.output.topic.id:
            return {"output-recreated": "it was deleted and made again"}
        if self.cursor < first:
            gap = f"{first - self.cursor:,} offsets, {self.cursor} to {first - 1}"
            return {"retention-gap": f"retention removed {gap}, before it got them"}
        if surveyed_cursor > source.end[self.partition]:
            return {"source-truncated": f"its cursor is past the end of {source.topic.name}"}
        return {}

    def _content_causes(self, current_ms: int) -> dict[str, str]:
        source, setup, output, causes = self.facts.source, self.setup, self.output, {}
        assert setup is not None
        changed = [
            (path, old, new)
            for path, old in setup.protection.items()
            for new in dict.fromkeys(output.exposure.now(path, setup.field_numbers.get(path, ())))
            if new != old
        ]
        if setup.key_id and output.key_id and setup.key_id not in output.key_id:
            causes["secret-changed"] = _secret_change(output)
        elif rekeyed := [path for path, *both in changed if all(map(_is_deterministic, both))]:
            causes["secret-changed"] = f"the tags of {rekeyed[0]} changed, and with them its ciphertext"
        weaker = [f"{path} from {old} to {new}" for path, old, new in changed if is_weaker(old=old, new=new)]
        if weaker:
            causes["weaker-protection"] = "protection is weaker: " + ", ".join(weaker[:10])
        kept_ms = int(source.topic.config.get("delete.retention.ms", 0))
        unread = setup.start < self.cursor < source.stable_end[self.partition]
        if source.topic.compacted and unread and self.facts.now_ms - current_ms > kept_ms:
            causes["missed-tombstones"] = "it was behind for longer than the source keeps tombstones"
        return causes

    def settle(self, choice: Choice | None) -> tuple[int, OutputSetup]:
        """Return the cursor and setup with which the output is written."""
        source, output, setup = self.facts.source, self.output, self.setup
        chosen = {"earliest": source.first, "latest": source.stable_end}.get(choice or "")
        cursor = chosen[self.partition] if chosen else self.cursor if setup else output.starts[self.partition]
        same_topics = setup and (setup.source_id, setup.topic_id) == (source.topic.id, output.topic.id)
        if setup is None or not same_topics or cursor < self.cursor:
            setup = OutputSetup(
                topic_id=output.topic.id,
                source_id=source.topic.id,
                source_partitions=source.topic.partitions,
                start=cursor,
                restarted_ms=self.facts.now_ms if choice else 0,
            )
        elif cursor > self.cursor:
            setup = setup.model_copy(update={"skipped": (*setup.skipped, (self.cursor, cursor))})
        if self.setup is None or self.setup.stopped or choice in ("earliest", "latest"):
            setup = setup.model_copy(update={"backfill_end": source.stable_end[self.partition]})
        revisions = setup.revisions
        if not revisions or revisions[-1][1] != output.fingerprint:
            revisions = (*revisions, (cursor, output.fingerprint))[-_MAX_REVISIONS:]
        changes = {
            "source_partitions": source.topic.partitions,
            "key_id": output.key_id[0] if output.key_id else setup.key_id,
            **self._protection(),
            "revisions": revisions,
            "stopped": False,
        }
        return cursor, setup.model_copy(update=changes)

    def _protection(self) -> dict[str, object]:
        exposure = self.output.exposure
        old, old_numbers = (self.setup.protection, self.setup.field_numbers) if self.setup else ({}, {})
        gone = {path: old[path] for path in old if not exposure.now(path, old_numbers.get(path, ()))}
        current = {path: policy for path, policy in exposure.policies.items() if policy != "keep"}
        numbers = {path: old_numbers[path] for path in gone if path in old_numbers}
        numbers |= {path: exposure.numbers[path] for path in current if path in exposure.numbers}
        return {"protection": gone | current, "field_numbers": numbers}


def _secret_change(output: OutputFacts) -> str:
    if any(each == "hash" or _is_deterministic(each) for each in output.exposure.policies.values()):
        return "the secret changed, so new hashes or deterministic ciphertext would not match those it holds"
    return "the secret changed, and GATEWAY_PREVIOUS_SECRETS lacks the one that it was encrypted with"


def _is_deterministic(stated: str) -> bool:
    return stated.startswith("encrypt-deterministic")
