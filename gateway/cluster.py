"""A Kafka cluster: how to reach it, and its topics."""

import shlex
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import structlog
from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (
    AclOperation,
    AdminClient,
    ConfigResource,
    OffsetSpec,
    ResourceType,
    TopicDescription,
)
from confluent_kafka.cimpl import NewPartitions, NewTopic

REQUEST_TIMEOUT_S = 10.0
_REPEAT_LOG_S = 30.0
_LOOK_AGAIN_S = 0.5
# A new client can wait half of this before it makes its second connection.
_QUICK_RECONNECT_MS = 20
# While no broker answers, a consumer tries twice in this time, and never backs off.
_CONSUMER_RECONNECT_MS = 100

log = structlog.get_logger()
T = TypeVar("T")


@dataclass(frozen=True, slots=True, kw_only=True)
class Topic:
    name: str
    # A topic that is deleted and made again has a new ID.
    id: str
    partitions: int
    replication: int
    config: Mapping[str, str]
    # Why a write would fail now, if the metadata shows it.
    unwritable: str = ""

    @property
    def compacted(self) -> bool:
        return "compact" in self.config.get("cleanup.policy", "")

    @property
    def max_record_bytes(self) -> int:
        return int(self.config["max.message.bytes"])


def error_of(exception: KafkaException) -> KafkaError:
    error: KafkaError = exception.args[0]
    return error


def describe_error(exception: KafkaException) -> str:
    error = error_of(exception)
    return f"{error.name()}: {error.str()}"


def _why_unwritable(topic: TopicDescription, least_in_sync: int) -> str:
    if topic.authorized_operations and AclOperation.WRITE not in topic.authorized_operations:
        return "the gateway may not write to it"
    for partition in topic.partitions:
        if partition.leader is None or partition.leader.id < 0:
            return f"partition {partition.id} has no leader"
        if len(partition.isr) < min(least_in_sync, len(partition.replicas)):
            return f"partition {partition.id} has too few replicas in sync"
    return ""


_logged_at: dict[int, float] = {}


def _note_client_error(refusals: deque[tuple[float, KafkaError]], error: KafkaError) -> None:
    """Every client reports every failed connection, so each kind of error is logged only now and then."""
    now = time.monotonic()
    if error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL):
        refusals.append((now, error))
    if now - _logged_at.get(error.code(), -_REPEAT_LOG_S) >= _REPEAT_LOG_S:
        _logged_at[error.code()] = now
        log.warning("kafka_client_error", error=error.name(), detail=error.str())


class Cluster:
    """Makes clients with the shared settings. Its calls raise KafkaException on an outage."""

    def __init__(self, bootstrap: str, properties: Mapping[str, str] | None = None) -> None:
        self.bootstrap = bootstrap
        self._properties = dict(properties or {})
        # The last failed login or TLS handshake, with its time.
        self._refusals: deque[tuple[float, KafkaError]] = deque(maxlen=1)

    def _config(self, settings: Mapping[str, Any], reconnect_ms: int = _QUICK_RECONNECT_MS) -> dict[str, Any]:
        return {
            "client.id": "gateway",
            "reconnect.backoff.ms": reconnect_ms,
            "reconnect.backoff.max.ms": 2000,
            # librdkafka would print its own lines on stderr; errors come through the callback.
            "log_level": 0,
            "error_cb": partial(_note_client_error, self._refusals),
            **self._properties,
            "bootstrap.servers": self.bootstrap,
            "allow.auto.create.topics": False,
            **settings,
        }

    def consumer(self, settings: Mapping[str, Any] | None = None, *, brief: bool = False) -> Consumer:
        """Return a `read_committed` consumer that never commits or moves by itself.

        A `brief` one starts sooner, and must not be kept through an outage.
        """
        defaults = {
            "group.id": "gateway.reader",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "auto.offset.reset": "error",
            "isolation.level": "read_committed",
            # A seek waits for the fetch in flight, and a full queue for the backoff.
            "fetch.wait.max.ms": 100,
            "fetch.queue.backoff.ms": 10,
        }
        reconnect_ms = _QUICK_RECONNECT_MS if brief else _CONSUMER_RECONNECT_MS
        return Consumer(self._config({**defaults, **(settings or {})}, reconnect_ms))

    def producer(self, settings: Mapping[str, Any] | None = None) -> Producer:
        return Producer(self._config({"enable.idempotence": True, **(settings or {})}))

    @cached_property
    def admin(self) -> AdminClient:
        return self.new_admin()

    def new_admin(self) -> AdminClient:
        """For requests about groups: a coordinator that librdkafka remembers can crash it, once gone."""
        return AdminClient(self._config({}))

    def topic(self, name: str) -> Topic | None:
        def ask() -> tuple[Any, Any]:
            described = self.admin.describe_topics(
                TopicCollection([name]), include_authorized_operations=True, request_timeout=REQUEST_TIMEOUT_S
            )
            resource = ConfigResource(ResourceType.TOPIC, name)
            configs = self.admin.describe_configs([resource], request_timeout=REQUEST_TIMEOUT_S)
            return self.result(described[name]), self.result(configs[resource])

        try:
            description, entries = self._despite_moves(name, ask)
        except KafkaException as exception:
            if error_of(exception).code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return None
            if error_of(exception).code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                needs = f"it takes Describe and DescribeConfigs on the topic {name}"
                raise KafkaException(KafkaError(KafkaError.TOPIC_AUTHORIZATION_FAILED, needs)) from None
            raise
        config = {key: entry.value for key, entry in entries.items() if entry.value is not None}
        return Topic(
            name=name,
            id=str(description.topic_id),
            partitions=len(description.partitions),
            replication=len(description.partitions[0].replicas),
            config=config,
            unwritable=_why_unwritable(description, int(config.get("min.insync.replicas", 1))),
        )

    def still_exist(self, topics: Iterable[Topic]) -> bool:
        """Whether none of these was deleted, or deleted and made again."""
        ids = {topic.name: topic.id for topic in topics}

        def ask() -> bool:
            described = self.admin.describe_topics(
                TopicCollection(list(ids)), request_timeout=REQUEST_TIMEOUT_S
            )
            return all(str(self.result(future).topic_id) == ids[name] for name, future in described.items())

        try:
            return self._despite_moves(next(iter(ids)), ask)
        except KafkaException as exception:
            if error_of(exception).code() in _GONE:
                return False
            raise

    def add_partitions(self, name: str, total: int) -> None:
        request = NewPartitions(name, total)
        try:
            self.result(self.admin.create_partitions([request], request_timeout=REQUEST_TIMEOUT_S)[name])
            log.info("partitions_added", topic=name, partitions=total)
        except KafkaException as exception:
            # Another worker added them first.
            if error_of(exception).code() != KafkaError.INVALID_PARTITIONS:
                options = ["--alter", "--topic", name, "--partitions", str(total)]
                raise self._with_command(exception, options) from None

    def _with_command(self, exception: KafkaException, options: list[str]) -> KafkaException:
        """Where the gateway may not change topics, say how someone else can."""
        error = error_of(exception)
        if error.code() not in _FORBIDDEN:
            return exception
        command = shlex.join(["kafka-topics.sh", "--bootstrap-server", self.bootstrap, *options])
        return KafkaException(KafkaError(error.code(), f"{error.str()} Have this run: {command}"))

    def ensure_topic(
        self, name: str, *, partitions: int, replication: int = -1, config: Mapping[str, str] | None = None
    ) -> Topic:
        """Create the topic unless it exists, and return it as it is. Replication -1 is the broker's."""
        if topic := self.topic(name):
            return topic
        request = NewTopic(name, partitions, replication, config=dict(config or {}))
        try:
            self.result(self.admin.create_topics([request], request_timeout=REQUEST_TIMEOUT_S)[name])
            log.info("topic_created", topic=name, partitions=partitions)
        except KafkaException as exception:
            if error_of(exception).code() != KafkaError.TOPIC_ALREADY_EXISTS:
                options = ["--create", "--topic", name, "--partitions", str(partitions)]
                options += ["--replication-factor", str(replication)] * (replication > 0)
                options += [each for pair in (config or {}).items() for each in ("--config", "=".join(pair))]
                raise self._with_command(exception, options) from None
        # Brokers learn of a new topic a moment after the controller.
        deadline = time.monotonic() + REQUEST_TIMEOUT_S
        while time.monotonic() < deadline:
            if topic := self.topic(name):
                return topic
            time.sleep(0.02)
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT, f"topic {name} did not appear"))

    def first_offsets(self, topic: str, partitions: Iterable[int]) -> dict[int, int]:
        return self._offsets(topic, partitions, OffsetSpec.earliest(), IsolationLevel.READ_UNCOMMITTED)

    def end_offsets(self, topic: str, partitions: Iterable[int], *, stable: bool = False) -> dict[int, int]:
        """Return each log's end or, if `stable`, where its first open transaction starts."""
        isolation = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
        return self._offsets(topic, partitions, OffsetSpec.latest(), isolation)

    def offsets_at(self, topic: str, partitions: Iterable[int], timestamp_ms: int) -> dict[int, int]:
        """Return the first offset at or after a time, or the stable end where there is none."""
        spec = OffsetSpec.for_timestamp(timestamp_ms)
        ends = self.end_offsets(topic, partitions, stable=True)
        found = self._offsets(topic, ends, spec, IsolationLevel.READ_COMMITTED)
        return {partition: ends[partition] if offset < 0 else offset for partition, offset in found.items()}

    def _offsets(
        self, topic: str, partitions: Iterable[int], spec: OffsetSpec, isolation: IsolationLevel
    ) -> dict[int, int]:
        request = {TopicPartition(topic, partition): spec for partition in partitions}

        def ask() -> dict[int, int]:
            futures = self.admin.list_offsets(
                request, isolation_level=isolation, request_timeout=REQUEST_TIMEOUT_S
            )
            found = {key.partition: self.result(future).offset for key, future in futures.items()}
            # Only a search by time may find nothing. Otherwise that is no answer, and never a position.
            if spec in (OffsetSpec.earliest(), OffsetSpec.latest()) and min(found.values()) < 0:
                raise KafkaException(KafkaError(KafkaError.OFFSET_NOT_AVAILABLE, f"{topic} gave no offset"))
            return found

        return self._despite_moves(topic, ask) if request else {}

    def _despite_moves(self, topic: str, ask: Callable[[], T]) -> T:
        """Ask again for a while if the broker that was asked no longer leads, or has left the cluster."""
        deadline = time.monotonic() + REQUEST_TIMEOUT_S
        while True:
            try:
                return ask()
            except KafkaException as exception:
                if error_of(exception).code() not in _MOVED or time.monotonic() > deadline:
                    raise
            time.sleep(0.05)
            # librdkafka's admin client keeps an old leader and epoch until it is made to look again.
            self.admin.list_topics(topic, timeout=REQUEST_TIMEOUT_S)

    def result(self, future: "Future[T]") -> T:
        """Wait for an admin request, and drain the client's queue of error callbacks."""
        while not wait([future], _LOOK_AGAIN_S).done:
            # librdkafka sends it to the broker last named as controller, for minutes after that one has
            # died. Any topic's metadata names another.
            with suppress(KafkaException):
                self.admin.list_topics("__consumer_offsets", timeout=_LOOK_AGAIN_S)
        try:
            return future.result()
        except KafkaException as exception:
            self.admin.poll(0)
            # A request only times out when no connection is accepted, which would hide the cause.
            for at, refusal in list(self._refusals) if error_of(exception).code() in _NO_ANSWER else ():
                if time.monotonic() - at < REQUEST_TIMEOUT_S:
                    raise KafkaException(refusal) from None
            raise
        finally:
            self.admin.poll(0)


_GONE = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.TOPIC_AUTHORIZATION_FAILED)
_NO_ANSWER = (KafkaError._TIMED_OUT, KafkaError._TRANSPORT)
_FORBIDDEN = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.POLICY_VIOLATION,
)
_MOVED = (
    KafkaError._DESTROY_BROKER,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.OFFSET_NOT_AVAILABLE,
)
