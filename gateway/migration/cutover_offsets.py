"""Offsets in the notations of Spark and Flink, whose readers keep their own."""

import json
import re
from collections.abc import Mapping

_NUMBER = r"\s*(\d{1,18})\s*"
_PAIR = re.compile(rf"\s*partition:{_NUMBER},\s*offset:{_NUMBER}|{_NUMBER}:{_NUMBER}", re.ASCII)
_NOTATIONS = (
    """write 0:12,1:40, or partition:0,offset:12;partition:1,offset:40, or {"TOPIC":{"0":12,"1":40}}"""
)


def parse_offsets(text: str) -> tuple[str | None, dict[int, int]]:
    """Return the topic, if the notation names one, and the offsets. Raises ValueError."""
    topic = None
    if text.lstrip().startswith("{"):
        try:
            [(topic, stated)] = json.loads(text).items()
            pairs = [f"{partition}:{offset}" for partition, offset in stated.items()]
        except (ValueError, AttributeError, RecursionError):
            raise ValueError(f"give the offsets of one topic: {_NOTATIONS}") from None
    else:
        pairs = text.split(";" if "partition" in text else ",")
    offsets: dict[int, int] = {}
    for pair in pairs:
        if not (match := _PAIR.fullmatch(pair)):
            raise ValueError(f"partitions and offsets are whole numbers from 0: {_NOTATIONS}")
        partition, offset = map(int, filter(None, match.groups()))
        if offsets.setdefault(partition, offset) != offset:
            raise ValueError(f"partition {partition} has two offsets")
    return topic, offsets


def for_spark(topic: str, offsets: Mapping[int, int]) -> str:
    return json.dumps({topic: dict(sorted(offsets.items()))}, separators=(",", ":"))


def for_flink(offsets: Mapping[int, int]) -> str:
    return ";".join(f"partition:{partition},offset:{offset}" for partition, offset in sorted(offsets.items()))
