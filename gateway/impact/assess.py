"""From two revisions of a folder of contracts to the contracts and consumers that are hit."""

from collections.abc import Iterator, Mapping, Sequence

from gateway.contract.document import ConsumerDocument
from gateway.contract.lineage import Paths
from gateway.contract.load import Reading
from gateway.contract.model import Contract, Output
from gateway.contract.schema_files import schema_paths
from gateway.contract.source import read_text
from gateway.impact.chains import can_read, passed_on
from gateway.impact.changes import topic_changes
from gateway.impact.model import Change, ConsumerImpact, ContractImpact, Impact, Status, TopicImpact
from gateway.impact.order import deploy_order

# A consumer that uses the field cannot go on as it is.
_BREAKING = ("removed", "protection", "stopped")


def assess(earlier: Sequence[Reading], current: Sequence[Reading], against: str) -> Impact:
    """Every reading must have a contract."""
    olds, news = ({r.contract.name: r for r in each if r.contract} for each in (earlier, current))
    was, now = _outputs(olds), _outputs(news)
    changes: dict[str, list[Change]] = {}
    contracts: list[ContractImpact] = []
    consumers: list[ConsumerImpact] = []
    for name, writer in _upstream_first(olds, news):
        old, new = olds.get(name), news.get(name)
        before, after = old.contract if old else None, new.contract if new else None
        contract = after or before
        assert contract is not None
        own = topic_changes(before, after) if old is not new else {}
        own = {topic: _taken_over(topic, each, was, now) for topic, each in own.items()}
        arriving = changes.get(contract.source, []) if writer else []
        for topic, passed in passed_on(after, arriving).items() if after else ():
            own.setdefault(topic, []).extend(passed)
        read_before = reads_now = True
        past, source = was.get(contract.source), now.get(contract.source)
        # What it could not read before, by this measure, is no doing of this change.
        if arriving and past and before and after and can_read(before, past[1], ()):
            written = source[1] if source else None
            read_before = before.source != after.source or can_read(before, written, arriving)
            reads_now = can_read(after, written, arriving)
        own = {topic: each for topic, each in own.items() if each}
        if old is new and not own and reads_now:
            continue
        changes |= {topic: each for topic, each in own.items() if topic != contract.source}
        contracts.append(
            ContractImpact(
                name=name,
                owner=contract.owner,
                source=contract.source,
                status=_status(old, new),
                references=_changed_references(old, new) if old and new and old is not new else (),
                upstream=writer if arriving else None,
                read_before=read_before,
                reads_now=reads_now,
                topics=tuple(TopicImpact(topic=topic, changes=tuple(each)) for topic, each in own.items()),
            )
        )
        consumers += _consumers(name, old, new, own)
    return Impact(
        against=against,
        contracts=tuple(contracts),
        consumers=tuple(consumers),
        undeclared_groups=None,
        order=deploy_order(contracts, consumers),
    )


def _status(old: Reading | None, new: Reading | None) -> Status:
    if old and new:
        return "downstream" if old is new else "changed"
    return "added" if new else "removed"


def _outputs(readings: Mapping[str, Reading]) -> dict[str, tuple[Contract, Output]]:
    contracts = [each.contract for each in readings.values() if each.contract]
    return {o.topic: (contract, o) for contract in contracts for o in contract.written_outputs}


def _taken_over(
    topic: str,
    changes: list[Change],
    was: Mapping[str, tuple[Contract, Output]],
    now: Mapping[str, tuple[Contract, Output]],
) -> list[Change]:
    """A topic that passes to another contract neither stops nor starts."""
    if topic not in was or topic not in now or was[topic][0].name == now[topic][0].name:
        return changes
    moved = Change(kind="setting", detail=f"contract: {was[topic][0].name} → {now[topic][0].name}")
    return [moved, *topic_changes(was[topic][0], now[topic][0]).get(topic, [])]


def _upstream_first(
    olds: Mapping[str, Reading], news: Mapping[str, Reading]
) -> Iterator[tuple[str, str | None]]:
    """Yield each contract's name, with that of the one that writes its source."""
    contracts = {name: each.contract for name, each in sorted({**olds, **news}.items()) if each.contract}
    writers = {
        output.topic: name
        for readings in (olds, news)
        for name, each in readings.items()
        for output in (each.contract.outputs if each.contract else ())
    }
    upstream = {name: writers.get(contract.source) for name, contract in contracts.items()}
    upstream = {name: writer if writer != name else None for name, writer in upstream.items()}
    done: set[str] = set()
    for start in contracts:
        # Old and new chains together can loop, so this is no topological sort.
        chain: list[str] = []
        name: str | None = start
        while name is not None and name not in done:
            done.add(name)
            chain.append(name)
            name = upstream[name]
        yield from ((each, upstream[each]) for each in reversed(chain))


def _changed_references(old: Reading, new: Reading) -> tuple[str, ...]:
    def shared(reading: Reading) -> dict[str, tuple[str, str]]:
        assert reading.contract
        read = reading.contract.spot.file.read
        return {
            name: (str(path), read_text(path, read))
            for version in reading.contract.versions.values()
            for each in version.by_event
            for name, path in zip(each.files[1:], schema_paths(each, reading.path)[1:], strict=True)
        }

    before = shared(old)
    return tuple(
        path for name, (path, text) in shared(new).items() if before.get(name, ("", text))[1] != text
    )


def _consumers(
    name: str, old: Reading | None, new: Reading | None, changes: Mapping[str, list[Change]]
) -> Iterator[ConsumerImpact]:
    """What a consumer was declared to use still counts: editing the declaration does not deploy it."""
    declared: dict[tuple[str, str], list[ConsumerDocument]] = {}
    for reading in (old, new):
        for consumer in reading.document.consumers if reading and reading.document else ():
            declared.setdefault((consumer.group, consumer.topic), []).append(consumer)
    for (group, topic), stated in declared.items():
        used = Paths(path for each in stated for path in ([""] if each.fields is None else each.fields))
        felt = tuple(each for each in changes.get(topic, ()) if _felt(each, used))
        if felt:
            breaks = any(each.breaks_old_readers or each.kind in _BREAKING for each in felt)
            yield ConsumerImpact(
                team=stated[-1].team,
                group=group,
                contract=name,
                topic=topic,
                effect="breaks" if breaks else "affected",
                changes=felt,
            )


def _felt(change: Change, used: Paths) -> bool:
    # A record is decoded whole, so one that cannot be read is lost to a consumer of any field.
    if change.breaks_old_readers or change.field.startswith("$") or not change.field:
        return True
    touched = used.overlapping(change.field)
    # A new field is news only to a consumer that waits for it.
    return change.field in touched if change.kind == "added" else bool(touched)
