"""The topics that a contract needs, made in the image of its source."""

from gateway.cluster import Cluster, Topic
from gateway.pipeline.dead_letter import OVERHEAD_BYTES

_INHERITED = (
    "cleanup.policy",
    "retention.ms",
    "retention.bytes",
    "delete.retention.ms",
    "min.compaction.lag.ms",
    "min.insync.replicas",
)
_NO_LIMIT = str(2**63 - 1)
_MAX_RECORD_BYTES = 2**31 - 1


def output_config(source: Topic) -> dict[str, str]:
    return {name: source.config[name] for name in _INHERITED if name in source.config} | {
        "max.message.bytes": str(min(source.max_record_bytes + OVERHEAD_BYTES, _MAX_RECORD_BYTES)),
        # Records keep their source's timestamps, however old or odd.
        "message.timestamp.type": "CreateTime",
        "message.timestamp.before.max.ms": _NO_LIMIT,
        "message.timestamp.after.max.ms": _NO_LIMIT,
    }


def dead_letter_config(source: Topic) -> dict[str, str]:
    return output_config(source) | {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}


def ensure_like(cluster: Cluster, name: str, source: Topic, config: dict[str, str]) -> Topic:
    # Brokers before 3.6 refuse settings that they do not know.
    known = {setting: value for setting, value in config.items() if setting in source.config}
    return cluster.ensure_topic(
        name, partitions=source.partitions, replication=source.replication, config=known
    )
