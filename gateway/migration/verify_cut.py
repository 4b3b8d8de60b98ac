"""A consistent view of a contract's topics, taken while the gateway may be writing them."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass

from gateway.cluster import Cluster, Topic
from gateway.contract.model import Contract
from gateway.stream.ledger import Ledger, Promotion, Redriven
from gateway.stream.reader import Reader, Run
from gateway.stream.state import StateTopic


@dataclass(frozen=True, slots=True, kw_only=True)
class Log:
    topic: Topic
    # Retention moves these, so a reader refreshes one before it starts there.
    first: dict[int, int]
    # The ledgers account for every record below this. A later one may be from a later transaction.
    stable: Mapping[int, int]
    # Every record that the ledgers account for is below this.
    end: Mapping[int, int]

    def may_have_expired(self, timestamp: int, now_ms: int) -> bool:
        """Whether retention, as it is set now, can have removed a record of this age."""
        config = self.topic.config
        kept_ms = int(config.get("retention.ms", -1))
        by_age = kept_ms >= 0 and now_ms - timestamp >= kept_ms
        return "delete" in config["cleanup.policy"] and (
            by_age or int(config.get("retention.bytes", -1)) >= 0
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Cut:
    ledgers: Mapping[str, Mapping[int, Ledger]]
    redrives: list[Redriven]
    promotions: list[Promotion]
    # Those of the contract's topics that exist.
    logs: Mapping[str, Log]


def take_cut(cluster: Cluster, contract: Contract) -> Cut | None:
    """Return None if the gateway has never run this contract. The order of the reads is what matters."""
    state = StateTopic(cluster, contract.name)
    if not state.exists():
        return None
    names = {contract.source, contract.dead_letters, *(output.topic for output in contract.topics)}
    topics = [topic for name in sorted(names) if (topic := cluster.topic(name))]
    stable = [cluster.end_offsets(each.name, range(each.partitions), stable=True) for each in topics]
    ledgers, redrives = state.ledgers(), state.redrives()
    logs = {
        topic.name: Log(
            topic=topic,
            stable=before,
            end=cluster.end_offsets(topic.name, before),
            first=cluster.first_offsets(topic.name, before),
        )
        for topic, before in zip(topics, stable, strict=True)
    }
    promotions = [each for each in state.requests() if isinstance(each, Promotion)]
    return Cut(ledgers=ledgers, redrives=redrives, promotions=promotions, logs=logs)


def scan(cluster: Cluster, topic: str, ranges: Mapping[int, tuple[int, int]]) -> Iterator[Run]:
    with closing(Reader(cluster, topic)) as reader:
        yield from reader.scan(ranges)


def scan_log(cluster: Cluster, log: Log) -> Iterator[Run]:
    return scan(cluster, log.topic.name, {p: (log.first[p], end) for p, end in log.end.items()})
