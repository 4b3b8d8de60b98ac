"""Compare what a contender committed with the right result. All that pass agree with each other."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, TopicPartition

from bench.formats import Codec
from bench.stage import STALL_TIMEOUT_S, BenchError, Stage
from bench.workload import SOURCE_HEADER, Dataset, Record, digest
from gateway.cluster import Cluster
from gateway.schema.codecs import same_shape
from gateway.schema.formats import parse_schema


def verify(stage: Stage, dataset: Dataset) -> int:
    """Raise BenchError at the first difference. Return the number of dead letters."""
    workload = stage.workload
    sent = {(partition, offset) for partition, offset in dataset.bad if offset < stage.sent[partition]}
    bad = set() if stage.contender.only_copies else sent
    for topic, schema in workload.output_schemas.items():
        if stage.contender.only_copies:
            _verify_output(stage, dataset, topic, workload.source, workload.source_schema, bad)
        else:
            _verify_output(stage, dataset, topic, topic, schema, bad)
    # After a backfill, a record has one dead letter for each output. A peer's is for all of them.
    everywhere = ",".join(workload.output_schemas).encode()
    letters = [
        (_source_of(message), dict(message.headers() or ()).get("gateway.dlq.outputs", everywhere))
        for message in _committed(stage.cluster, workload.dead_letters)
    ]
    wanted = sorted(_origin(stage, partition, index) for partition, index in bad)
    for topic in workload.output_schemas:
        found = sorted(source for source, missed in letters if topic in missed.decode().split(","))
        if found != wanted:
            raise BenchError(
                f"{workload.dead_letters} has {len(found)} dead letters for {len(wanted)} bad records; "
                f"these differ: {sorted(set(found) ^ set(wanted))[:5]}"
            )
    return len(letters)


def _verify_output(
    stage: Stage,
    dataset: Dataset,
    topic: str,
    like: str,
    schema: Codec,
    bad: set[tuple[int, int]],
) -> None:
    """Check that `topic` has each good record once, in order, as the dataset has it for topic `like`."""

    @cache
    def require_schema(frame: bytes) -> None:
        written = stage.registry.get_schema(int.from_bytes(frame[1:])).schema_str or ""
        if frame[0] != 0 or not same_shape(
            *(parse_schema(schema.format, each) for each in (written, schema.text))
        ):
            raise BenchError(f"{topic} is written with another schema")

    def good_offsets(partition: int) -> Iterator[int]:
        return (offset for offset in range(stage.sent[partition]) if (partition, offset) not in bad)

    pending = [good_offsets(partition) for partition in range(len(stage.sent))]
    for message in _committed(stage.cluster, topic):
        partition, value = message.partition(), message.value()
        offset = next(pending[partition], None)
        origin = "nothing" if offset is None else _origin(stage, partition, offset)
        if offset is None or _source_of(message) != origin:
            raise BenchError(f"{topic} has {_source_of(message)} where {origin} is due")
        require_schema(value[:5])
        headers = [header for header in message.headers() if not header[0].startswith("gateway.")]
        record = Record(partition, message.key(), message.timestamp()[1], headers, value[5:])
        expected = dataset.digests[like, partition][offset]
        # Equal bytes are equal values. A format can write a value in several ways, so others are decoded.
        if (
            digest(record, record.payload) != expected
            and digest(record, schema.rewrite(record.payload)) != expected
        ):
            raise BenchError(f"{topic} has a wrong value, key, timestamp or header for {origin}")
    for partition, offsets in enumerate(pending):
        if (offset := next(offsets, None)) is not None:
            raise BenchError(f"{topic} lacks {_origin(stage, partition, offset)}")


def _origin(stage: Stage, partition: int, index: int) -> str:
    return f"{stage.workload.source}/{partition}/{stage.offset_of(partition, index)}"


def _source_of(message: Any) -> str:
    return str(dict(message.headers() or ()).get(SOURCE_HEADER, b"a record with no source").decode())


def _committed(cluster: Cluster, name: str) -> Iterator[Any]:
    if (topic := cluster.topic(name)) is None:
        raise BenchError(f"{name} does not exist")
    # A commit reaches the partitions one by one, so read to the true end, not to the stable one.
    ends = {p: end for p, end in cluster.end_offsets(name, range(topic.partitions)).items() if end}
    consumer = cluster.consumer({"enable.partition.eof": True})
    try:
        consumer.assign([TopicPartition(name, partition, OFFSET_BEGINNING) for partition in ends])
        while ends:
            message: Any = consumer.poll(STALL_TIMEOUT_S)
            if message is None:
                raise BenchError(f"{name} has a transaction that stays open")
            if not (error := message.error()):
                yield message
            elif error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            elif message.offset() >= ends.get(message.partition(), 0):
                ends.pop(message.partition(), None)
    finally:
        consumer.close()
