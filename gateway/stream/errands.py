"""Carries out redrive requests beside the live loop, which never waits for them."""

import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import structlog
from confluent_kafka import KafkaException

from gateway.cluster import Topic, describe_error
from gateway.logs import describe_exception
from gateway.stream.ledger import Ledger, Redrive
from gateway.stream.redrive import Job

_RETRY_S = 2.0

log = structlog.get_logger()


@dataclass(slots=True)
class _Running:
    job: Job
    tenure: int
    fetched: Future[None]


class Errands:
    """One job at a time, so that each sees all that the earlier ones settled."""

    def __init__(self, make_job: Callable[[Redrive, int], Job]) -> None:
        self._make_job = make_job
        self._pool = ThreadPoolExecutor(1, "redrive")
        self._running: _Running | None = None
        self._finished: set[tuple[str, int]] = set()
        self._rest_until = 0.0

    @property
    def busy(self) -> bool:
        return self._running is not None

    def ready(
        self,
        wanted: Iterable[tuple[Redrive, int]],
        ledgers: Mapping[int, Ledger],
        tenures: Mapping[int, int],
        topics: Mapping[str, Topic],
    ) -> Job | None:
        """Return a job that has dead letters in hand. Answer with `go_on` or `drop`."""
        running = self._running
        if running is None and time.monotonic() >= self._rest_until:
            for request, partition in wanted:
                if partition in ledgers and (request.id, partition) not in self._finished:
                    job = self._make_job(request, partition)
                    fetched = self._pool.submit(job.fetch, ledgers[partition], topics)
                    self._running = _Running(job, tenures[partition], fetched)
                    break
        if running is None or not running.fetched.done():
            return None
        if running.job.partition not in ledgers or tenures[running.job.partition] != running.tenure:
            self.drop()
        elif error := running.fetched.exception():
            self.drop(error)
        return running.job if self._running else None

    def go_on(self, ledger: Ledger, topics: Mapping[str, Topic], *, finished: bool) -> None:
        assert self._running is not None
        job = self._running.job
        if finished:
            self._finished.add((job.request.id, job.partition))
            self.drop()
        else:
            self._running.fetched = self._pool.submit(job.fetch, ledger, topics)

    def drop(self, error: BaseException | None = None) -> None:
        """End the job. If it is not finished, it starts again later, and skips what is settled."""
        if error:
            details = (
                {"cause": describe_error(error)}
                if isinstance(error, KafkaException)
                else describe_exception(error)
            )
            log.warning("redrive_interrupted", **details)
            self._rest_until = time.monotonic() + _RETRY_S
        if self._running:
            self._pool.submit(self._running.job.close)
            self._running = None

    def close(self) -> None:
        self.drop()
        self._pool.shutdown()
