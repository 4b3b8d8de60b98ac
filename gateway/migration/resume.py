"""Ends a hold that needs the operator's choice."""

import time
from dataclasses import dataclass

from gateway.cluster import Cluster
from gateway.contract.model import Contract
from gateway.migration.readiness import stored_ledgers
from gateway.migration.refusal import Refused, spot_of
from gateway.stream.ledger import Choice, Hold, Ledger, Resume
from gateway.stream.state import StateTopic

# After these, the cursor says nothing of what the output holds.
_CURSOR_LOST = {"no-cursor", "source-recreated", "output-recreated"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Resumption:
    """What the choice does to one held partition."""

    source: str
    partition: int
    code: str
    since_ms: int
    effect: str


def hold_fix(output: str, hold: Hold) -> str:
    if hold.choices:
        return f"gateway migrate resume --output {output} --from {'|'.join(hold.choices)}"
    return "remove the cause; the gateway then goes on by itself"


def plan_resume(
    cluster: Cluster, contract: Contract, output: str, choice: Choice
) -> tuple[list[Resumption], list[Hold]]:
    """Return the holds that the choice ends, and those that it does not. Raises Refused if it ends none."""
    ended, others = [], []
    for source, ledgers in stored_ledgers(cluster, contract).items():
        for partition, ledger in sorted(ledgers.items()):
            hold = ledger.setup.holds.get(output)
            if hold and choice in hold.choices:
                first = cluster.first_offsets(source, [partition])[partition]
                end = cluster.end_offsets(source, [partition], stable=True)[partition]
                effect = _effect(ledger, output, choice, first, end)
                ended.append(
                    Resumption(
                        source=source,
                        partition=partition,
                        code=hold.code,
                        since_ms=hold.since_ms,
                        effect=effect,
                    )
                )
            elif hold:
                others.append(hold)
    if others and not ended:
        message = f"--from {choice} does not end the hold on {output}: {others[0].message}"
        raise Refused(
            spot_of(contract, output).diagnostic("wrong-choice", message, hold_fix(output, others[0]))
        )
    return ended, others


def _effect(ledger: Ledger, output: str, choice: Choice, first: int, end: int) -> str:
    hold, cursor = ledger.setup.holds[output], ledger.cursors.get(output, 0)
    if choice == "cursor":
        return f"goes on at offset {cursor}, skipping and repeating nothing, although {hold.message}"
    if _CURSOR_LOST & set(hold.code.split(",")):
        if choice == "latest":
            return f"skips {_span(first, end)}"
        return f"writes {_span(first, end)}, and repeats any of them that it has"
    start = first if choice == "earliest" else end
    return f"skips {_span(cursor, start)}" if start >= cursor else f"repeats {_span(start, cursor)}"


def _span(start: int, end: int) -> str:
    return f"{end - start:,} offsets, {start} to {end - 1}" if start < end else "nothing"


def resume(
    cluster: Cluster, contract: Contract, output: str, choice: Choice, ended: list[Resumption], wait_s: float
) -> bool:
    """Record the choice, and return whether the partitions' owners acted on it in time."""
    state = StateTopic(cluster, contract.name)
    for source in {each.source for each in ended}:
        holds = {each.partition: each.since_ms for each in ended if each.source == source}
        state.submit(Resume(source=source, output=output, choice=choice, holds=holds))
    deadline = time.monotonic() + wait_s
    while True:
        ledgers = state.ledgers()
        now = [(each, ledgers[each.source][each.partition].setup.holds.get(output)) for each in ended]
        if not any(hold and hold.since_ms == each.since_ms for each, hold in now):
            return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.2)
