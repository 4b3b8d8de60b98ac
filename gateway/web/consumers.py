"""Who reads a contract's topics. Asking Kafka is slow, so every viewer shares one recent answer."""

import asyncio
from concurrent.futures import Executor

from confluent_kafka import KafkaException

from gateway.cluster import Cluster, describe_error
from gateway.contract.model import Contract
from gateway.migration.status_groups import GroupStatus, group_statuses
from gateway.web.model import Model
from gateway.web.snapshot import now_ms

FRESH_MS = 10_000


class Consumers(Model):
    time_ms: int
    groups: list[GroupStatus]
    problem: str | None = None
    """Why Kafka could not be asked. No groups then does not mean no readers."""


class ConsumerCache:
    def __init__(self, cluster: Cluster, pool: Executor) -> None:
        self._cluster = cluster
        self._pool = pool
        self._answers: dict[str, asyncio.Future[Consumers]] = {}

    async def of(self, contract: Contract) -> Consumers:
        answer = self._answers.get(contract.name)
        if answer is None or (
            answer.done() and (answer.exception() or now_ms() - answer.result().time_ms > FRESH_MS)
        ):
            answer = asyncio.get_running_loop().run_in_executor(self._pool, self._ask, contract)
            self._answers[contract.name] = answer
        return await asyncio.shield(answer)

    def _ask(self, contract: Contract) -> Consumers:
        try:
            return Consumers(groups=group_statuses(self._cluster, contract), time_ms=now_ms())
        except KafkaException as exception:
            return Consumers(groups=[], problem=describe_error(exception), time_ms=now_ms())
