"""The Kafka topic that stores the registry, and the thread that follows it."""

import secrets
import threading
import time
from contextlib import closing
from functools import cached_property

import structlog
from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition

from gateway.cluster import REQUEST_TIMEOUT_S, Cluster, Topic, error_of
from gateway.logs import describe_exception
from gateway.registry.errors import ErrorCode, RegistryError
from gateway.registry.interface import RegistryUnavailable
from gateway.registry.state import Change, Entry, NewerEntry, State, decode_entry, encode_entry

MAX_ENTRY_BYTES = 4 * 2**20
RETRY_PAUSE_S = 1.0
_SETTLE_S = 3.0
CHECK_INTERVAL_S = 10.0
_KEEP_FOREVER = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_LOST_ENTRIES = "has lost entries that this replica has read; restore it and restart"

log = structlog.get_logger()


class _UnsafeLog(Exception):
    """The topic cannot be trusted to hold every entry."""


class SchemaLog:
    def __init__(self, cluster: Cluster, topic: str) -> None:
        self.state = State()
        self.replayed = False
        # Why the log is not being followed, when it is not.
        self.problem: str | None = f"still reading {topic}"
        self._cluster = cluster
        self._topic = topic
        self._topic_id: str | None = None
        self._position = 0
        # It stays set: other replicas may refill the lost offsets with different entries.
        self._diverged = False
        self._advanced = threading.Condition()
        self._own_tokens: dict[str, bool] = {}
        self._probing = threading.Lock()
        self._known_end, self._known_end_at = 0, float("-inf")
        self._probe_failed_at = float("-inf")
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="schema-log", daemon=True)

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._report("the registry is closed")
        if self._thread.ident is not None:
            # In an outage the thread may be inside a long request. It holds nothing that needs saving.
            self._thread.join(timeout=2)

    def wait_until_replayed(self, timeout_s: float) -> bool:
        with self._advanced:
            self._advanced.wait_for(lambda: self.replayed or self._closing.is_set(), timeout_s)
        return self.replayed

    def catch_up(self) -> None:
        """Return once the state holds everything that was written before this call."""
        self._require_following()
        self._wait_for(self._end_offset())

    def append(self, changes: tuple[Change, ...], *, after: str) -> bool:
        """Write the changes, decided at the head `after`, and return whether they took effect."""
        entry = Entry(token=secrets.token_hex(12), after=after, changes=changes)
        self._own_tokens[entry.token] = False
        try:
            self._wait_for(self._produce(encode_entry(entry)) + 1)
            return self._own_tokens[entry.token]
        finally:
            del self._own_tokens[entry.token]

    def _require_following(self) -> None:
        if problem := self.problem:
            raise RegistryUnavailable(problem)

    def _end_offset(self) -> int:
        """Callers that arrive together share one request, and share its failure."""
        asked_at = time.monotonic()
        with self._probing:
            if self._probe_failed_at >= asked_at:
                raise RegistryUnavailable(f"Kafka did not say where {self._topic} ends")
            if self._known_end_at <= asked_at:
                started_at, position = time.monotonic(), self._position
                try:
                    end = self._cluster.end_offsets(self._topic, [0], stable=True)[0]
                except KafkaException as exception:
                    self._probe_failed_at = time.monotonic()
                    raise RegistryUnavailable(self._describe(error_of(exception))) from None
                if end < position:
                    raise RegistryUnavailable(f"{self._topic} {_LOST_ENTRIES}")
                self._known_end, self._known_end_at = end, started_at
            return self._known_end

    def _wait_for(self, position: int) -> None:
        with self._advanced:
            self._advanced.wait_for(lambda: self._position >= position or self.problem, REQUEST_TIMEOUT_S)
            if self._position < position:
                raise RegistryUnavailable(self.problem or f"timed out reading {self._topic}")

    @cached_property
    def _producer(self) -> Producer:
        return self._cluster.producer(
            {
                # A duplicate loses to its original, so the wait for a producer ID would buy nothing.
                "enable.idempotence": False,
                "acks": "all",
                "linger.ms": 0,
                "message.max.bytes": MAX_ENTRY_BYTES,
                "message.timeout.ms": int(REQUEST_TIMEOUT_S * 1000),
            }
        )

    def _produce(self, value: bytes) -> int:
        reports: list[Message] = []
        try:
            self._producer.produce(
                self._topic, value, partition=0, on_delivery=lambda _, message: reports.append(message)
            )
            while not reports:
                self._require_following()
                self._producer.poll(0.1)
            error = reports[0].error()
        except KafkaException as exception:
            error = error_of(exception)
        if error is None:
            return reports[0].offset() or 0
        if error.code() == KafkaError.MSG_SIZE_TOO_LARGE:
            raise RegistryError(ErrorCode.SCHEMA_TOO_LARGE, f"The schema is too large for {self._topic}.")
        raise RegistryUnavailable(self._describe(error))

    def _describe(self, error: KafkaError) -> str:
        return f"Kafka cannot serve {self._topic}: {error.str()}"

    def _report(self, problem: str | None) -> None:
        with self._advanced:
            self.problem = "the registry is closed" if self._closing.is_set() else problem
            self.replayed |= self.problem is None
            self._advanced.notify_all()

    def _run(self) -> None:
        while not self._closing.is_set():
            details: dict[str, object] = {}
            try:
                self._check(self._find_topic())
                self._follow()
                return
            except KafkaException as exception:
                problem = self._describe(error_of(exception))
            except _UnsafeLog as unsafe:
                problem = f"{self._topic} {unsafe}"
            except Exception as bug:
                problem, details = f"{self._topic} could not be replayed", describe_exception(bug)
            if problem != self.problem and not self._closing.is_set():
                log.error("registry_unavailable", reason=problem, **details)
            self._report(problem)
            self._closing.wait(RETRY_PAUSE_S)

    def _find_topic(self) -> Topic | None:
        topic = self._cluster.topic(self._topic)
        if topic or self._topic_id:
            return topic
        described = self._cluster.admin.describe_cluster(request_timeout=REQUEST_TIMEOUT_S)
        replication = min(3, len(self._cluster.result(described).nodes))
        config = {
            **_KEEP_FOREVER,
            "max.message.bytes": str(MAX_ENTRY_BYTES),
            "min.insync.replicas": str(max(1, replication - 1)),
            "unclean.leader.election.enable": "false",
        }
        return self._cluster.ensure_topic(self._topic, partitions=1, replication=replication, config=config)

    def _check(self, topic: Topic | None) -> None:
        if topic is None or self._topic_id not in (None, topic.id):
            raise _UnsafeLog("was deleted while this replica ran; restore it and restart")
        if topic.partitions != 1:
            raise _UnsafeLog(f"must have one partition, and has {topic.partitions}")
        if wrong := [f"{key}={value}" for key, value in _KEEP_FOREVER.items() if topic.config[key] != value]:
            raise _UnsafeLog(f"is configured to lose schemas; set {', '.join(wrong)}")
        self._diverged = self._diverged or self._stays_short()
        if self._diverged:
            raise _UnsafeLog(_LOST_ENTRIES)
        if self._cluster.first_offsets(self._topic, [0])[0] > self._position:
            raise _UnsafeLog("has lost its first entries; restore it from a copy")
        self._topic_id = topic.id

    def _stays_short(self) -> bool:
        """While a partition changes leader, Kafka can give too low an end for a moment."""
        deadline = time.monotonic() + _SETTLE_S
        while self._cluster.end_offsets(self._topic, [0], stable=True)[0] < self._position:
            if time.monotonic() > deadline:
                return True
            time.sleep(0.1)
        return False

    def _follow(self) -> None:
        settings = {
            # The broker answers a waiting fetch as soon as there is an entry, so a long wait adds no delay.
            "fetch.wait.max.ms": 1000,
            # The end-of-log event steps over transaction markers, which a restored copy may have.
            "enable.partition.eof": True,
        }
        end, checked_at = self._cluster.end_offsets(self._topic, [0], stable=True)[0], time.monotonic()
        with closing(self._cluster.consumer(settings)) as consumer:
            consumer.assign([TopicPartition(self._topic, 0, self._position)])
            while not self._closing.is_set():
                if self.problem and self._position >= end:
                    log.info("registry_ready", topic=self._topic, schemas=len(self.state.schemas))
                    self._report(None)
                if (message := consumer.poll(0.2)) is not None:
                    self._take(message)
                elif time.monotonic() - checked_at > CHECK_INTERVAL_S:
                    # The consumer says nothing when its topic is deleted or reconfigured.
                    self._check(self._find_topic())
                    checked_at = time.monotonic()

    def _take(self, message: Message) -> None:
        error, offset = message.error(), message.offset() or 0
        if error is None:
            self._apply(message.value() or b"", offset)
        elif error.code() != KafkaError._PARTITION_EOF:
            raise KafkaException(error)
        with self._advanced:
            self._position = max(self._position, offset if error else offset + 1)
            self._advanced.notify_all()

    def _apply(self, value: bytes, offset: int) -> None:
        try:
            entry = decode_entry(value)
        except NewerEntry:
            raise _UnsafeLog(f"has an entry from a newer gateway at offset {offset}; upgrade") from None
        if entry is None:
            log.warning("registry_record_skipped", topic=self._topic, offset=offset)
        elif self.state.apply(entry) and entry.token in self._own_tokens:
            self._own_tokens[entry.token] = True
