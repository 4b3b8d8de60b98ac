"""Finds values that a redrive could overwrite, and that the dead letter's own partition does not show.

Under `partition_by: key` a key can come from any source partition. After a promotion, producers write
the output themselves. Kafka gives such records no order, so their timestamps decide.
"""

from collections.abc import Collection
from contextlib import closing

from gateway.cluster import Cluster
from gateway.contract.model import Contract, Output
from gateway.pipeline.framing import SOURCE_HEADER, last_header
from gateway.stream.reader import Reader, headers_of


class Rivals:
    """For one compacted output and one source partition."""

    def __init__(
        self, cluster: Cluster, contract: Contract, output: Output, partition: int, keys: Collection[object]
    ) -> None:
        self._cluster, self._keys = cluster, keys
        self._source, self._derived = contract.source, f"{contract.source}/".encode()
        # For each topic and partition that can hold one, how far it is read.
        self._read: dict[str, dict[int, int]] = {}
        if output.version.partition_by == "key" and (source := cluster.topic(contract.source)):
            self._read[source.name] = {other: 0 for other in range(source.partitions) if other != partition}
        elif contract.monitors_source:
            self._read[output.topic] = {partition: 0}
        self.latest_ms: dict[object, int] = {}

    def read_on(self) -> None:
        for topic, read in self._read.items():
            first = self._cluster.first_offsets(topic, read)
            ends = self._cluster.end_offsets(topic, read, stable=True)
            if ranges := {p: (max(read[p], first[p]), ends[p]) for p in read if read[p] < ends[p]}:
                with closing(Reader(self._cluster, topic)) as reader:
                    for run in reader.scan(ranges):
                        for record in (each for each in run.records if each.key() in self._keys):
                            lineage = last_header(headers_of(record), SOURCE_HEADER) or b""
                            if topic == self._source or not lineage.startswith(self._derived):
                                key, written_ms = record.key(), record.timestamp()[1]
                                self.latest_ms[key] = max(self.latest_ms.get(key, written_ms), written_ms)
            read.update(ends)
