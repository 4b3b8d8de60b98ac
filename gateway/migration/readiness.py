"""Whether an output is live and has all that its source had a moment ago."""

import time
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from gateway.cluster import Cluster, Topic
from gateway.contract.diagnostics import Diagnostic
from gateway.contract.model import Contract
from gateway.migration.refusal import spot_of
from gateway.pipeline.framing import SOURCE_HEADER, last_header, parse_lineage
from gateway.stream.ledger import Ledger, Promotion
from gateway.stream.reader import Reader, headers_of
from gateway.stream.state import StateTopic
from gateway.stream.status import output_state
from gateway.stream.survey import former_source_of

# Under load a live output is always a little behind, so it gets this long to reach a noted end.
CATCH_UP_WAIT_S = 3.0

Ledgers = Mapping[str, Mapping[int, Ledger]]


def stored_ledgers(cluster: Cluster, contract: Contract) -> Ledgers:
    state = StateTopic(cluster, contract.name)
    return state.ledgers() if state.exists() else {}


def promotions(cluster: Cluster, contract: Contract) -> list[Promotion]:
    state = StateTopic(cluster, contract.name)
    return [each for each in state.requests() if isinstance(each, Promotion)] if state.exists() else []


def lineage_of(record: Any, name: str = SOURCE_HEADER) -> tuple[str, int, int] | None:
    header = last_header(headers_of(record), name)
    return parse_lineage(header) if header else None


def derived_from(record: Any, topic: str) -> bool:
    lineage = lineage_of(record)
    return lineage is not None and lineage[0] == topic


def not_caught_up(cluster: Cluster, contract: Contract, source: str, output: str) -> list[Diagnostic]:
    """Return the reason, if there is one, why `output` cannot be relied on for the records of `source`."""
    origin, topic = cluster.topic(source), cluster.topic(output)
    problem: str | None = f"{output if origin else source} does not exist"
    if origin and topic:
        ends = cluster.end_offsets(source, range(origin.partitions), stable=True)
        deadline = time.monotonic() + CATCH_UP_WAIT_S
        while True:
            ledgers = stored_ledgers(cluster, contract).get(source, {})
            problem = _not_live(ledgers, origin, topic) or _lag(cluster, ledgers, source, output, ends)
            if problem is None or time.monotonic() > deadline:
                break
            time.sleep(0.1)
    fix = "run the gateway, and wait until `gateway migrate status` shows it live with no lag"
    return [spot_of(contract, output).diagnostic("not-caught-up", problem, fix)] if problem else []


def _not_live(ledgers: Mapping[int, Ledger], source: Topic, topic: Topic) -> str | None:
    for partition in range(source.partitions):
        ledger = ledgers.get(partition, Ledger())
        setup = ledger.setup.outputs.get(topic.name)
        if hold := ledger.setup.holds.get(topic.name):
            return f"{topic.name} is held: {hold.message}"
        if setup is None:
            return f"the gateway has not begun to write {topic.name} from {source.name}/{partition}"
        if (setup.source_id, setup.topic_id) != (source.id, topic.id):
            return f"{source.name} or {topic.name} was deleted and made again"
        if (state := output_state(ledger, topic.name)) != "live":
            return f"{topic.name} is {state} on partition {partition}"
    return None


def _lag(
    cluster: Cluster, ledgers: Mapping[int, Ledger], source: str, output: str, ends: Mapping[int, int]
) -> str | None:
    ranges = {p: (ledgers[p].cursors[output], end) for p, end in ends.items()}
    behind = {p: (cursor, end) for p, (cursor, end) in ranges.items() if cursor < end}
    if not behind:
        return None
    if all(first <= behind[p][0] for p, first in cluster.first_offsets(source, behind).items()):
        # Markers, and records that came from the output itself, are nothing to wait for.
        with closing(Reader(cluster, source)) as reader:
            if all(derived_from(record, output) for run in reader.scan(behind) for record in run.records):
                return None
    return f"{output} is {sum(end - cursor for cursor, end in behind.values()):,} offsets behind {source}"


def former_source(cluster: Cluster, contract: Contract) -> str | None:
    recorded = promotions(cluster, contract)
    return former_source_of(contract, stored_ledgers(cluster, contract), recorded) if recorded else None
