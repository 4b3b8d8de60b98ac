"""Judges the records that a compacted output lacks: only a later record of the key excuses one."""

import hashlib
import os
from enum import IntEnum
from itertools import groupby
from operator import itemgetter

from gateway.migration.verify_flow import Flow, place

_SALT = os.urandom(16)
_MAX_DEFERRED = 100_000


class Fate(IntEnum):
    PRESENT = 0
    ABSENT = 1
    # An absent tombstone, old enough for the cleaner to have dropped it.
    CLEANED = 2
    # Written after the cut, or by a producer or another flow.
    LATER = 3


def digest(key: bytes | None) -> bytes:
    """Stands for a key on disk, where a protected one must not go."""
    return hashlib.blake2b(key or b"", digest_size=16, key=_SALT).digest()


def note(flow: Flow, key_digest: bytes, partition: int, offset: int, fate: Fate) -> None:
    group = key_digest if flow.keyed else b"%d/%b" % (partition, key_digest)
    flow.history.add(group, -offset, (partition, int(fate)))


def judge_absences(flow: Flow) -> None:
    report = flow.report
    for _, rows in groupby(flow.history.everything(), itemgetter(0)):
        # Rows come newest first. Between source partitions there is no order, so any can excuse another.
        covered: set[int] = set()
        tombstones: dict[int, int] = {}
        unexcused: list[tuple[int, int]] = []
        for _, rank, (partition, fate) in rows:
            if fate == Fate.PRESENT and partition in tombstones:
                where = place(flow.source, partition, tombstones.pop(partition))
                report.fail("missing", where, "this tombstone is not in the output, and an older record is")
            elif fate == Fate.CLEANED and not covered:
                tombstones[partition] = -rank
            elif fate in (Fate.ABSENT, Fate.CLEANED) and covered:
                report.skip("output-compacted")
            elif fate == Fate.ABSENT and flow.keyed and len(unexcused) < _MAX_DEFERRED:
                unexcused.append((partition, -rank))
            elif fate == Fate.ABSENT:
                _report_missing(flow, partition, -rank)
            if fate != Fate.ABSENT:
                covered.add(partition)
        report.skip("output-compacted", len(tombstones))
        for partition, offset in unexcused:
            if covered - {partition}:
                report.skip("output-compacted")
            else:
                _report_missing(flow, partition, offset)


def _report_missing(flow: Flow, partition: int, offset: int) -> None:
    where = place(flow.source, partition, offset)
    flow.report.fail("missing", where, "it is not in the output, and no later record of its key is")
