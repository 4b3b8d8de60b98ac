"""How partitions pass between workers."""

import socket
import time
from collections import defaultdict
from contextlib import ExitStack, closing

import pytest
from confluent_kafka import KafkaException

from gateway.cluster import Cluster
from gateway.stream.membership import Membership, group_of
from tests.support.rig import order, wait_for


def test_a_partition_is_served_until_the_generation_that_gives_it_to_another(cluster, unique):
    cluster.ensure_topic(unique, partitions=4)
    shares = defaultdict(dict)

    def poll(*members):
        for number, member in enumerate(members):
            if (proof := member.poll()) and member.owned:
                # The generation follows the format's own 7-byte mark.
                shares[int.from_bytes(proof[7:11], "little")][number] = set(member.owned)
        return [len(member.owned) for member in members]

    with ExitStack() as stack:
        first = stack.enter_context(closing(Membership(cluster, unique, unique)))
        wait_for(lambda: poll(first) == [4] and shares)
        second = stack.enter_context(closing(Membership(cluster, unique, unique)))
        wait_for(lambda: poll(first, second) == [2, 2] and len(shares[max(shares)]) == 2, 10, shares.__repr__)

    # Alone, then while two partitions are being taken back, and then sharing.
    assert [len(share[0]) for _, share in sorted(shares.items())] == [4, 4, 2]
    for share in shares.values():
        assert sorted(partition for each in share.values() for partition in each) == [0, 1, 2, 3]


def test_a_join_that_gets_no_answer_is_given_up(monkeypatch):
    monkeypatch.setattr("gateway.stream.membership._JOIN_TIMEOUT_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        cluster = Cluster(f"127.0.0.1:{silent.getsockname()[1]}")
        with (
            closing(Membership(cluster, "c", "raw")) as member,
            pytest.raises(KafkaException, match="no assign"),
        ):
            wait_for(member.poll, 5)


def test_a_member_that_is_alive_and_stuck_does_not_keep_the_partitions_from_the_others(
    cluster, unique, monkeypatch
):
    monkeypatch.setattr("gateway.stream.membership._REBALANCE_TIMEOUT_S", 6)
    cluster.ensure_topic(unique, partitions=4)
    with closing(Membership(cluster, unique, unique)) as stuck:
        wait_for(lambda: stuck.poll() and stuck.owned)
        # From here on it sends heartbeats, and never gives up the partitions that this one is to get.
        with closing(Membership(cluster, unique, unique)) as other:
            wait_for(lambda: other.poll() and len(other.owned) == 4, 25)

            wait_for(
                lambda: [each.poll() for each in (stuck, other)] and len(stuck.owned) == len(other.owned) == 2
            )

            assert sorted(stuck.owned | other.owned) == [0, 1, 2, 3]


def test_a_member_with_no_partition_stands_by(cluster, unique, monkeypatch):
    cluster.ensure_topic(unique, partitions=1)
    with ExitStack() as stack:
        members = [stack.enter_context(closing(Membership(cluster, unique, unique))) for _ in range(2)]
        wait_for(lambda: [each.poll() for each in members] and not any(m._joining_since for m in members))
        monkeypatch.setattr("gateway.stream.membership._JOIN_TIMEOUT_S", 0)
        time.sleep(0.1)

        assert all(wait_for(each.poll) for each in members)
        assert sorted(len(each.owned) for each in members) == [0, 1]


def test_a_reload_keeps_the_worker_in_its_group(rig):
    def members():
        group = group_of(rig.name)
        described = rig.cluster.admin.describe_consumer_groups([group])[group].result()
        return [member.member_id for member in described.members]

    rig.create_source(2)
    rig.start()
    before = wait_for(members)

    rig.versions[1]["rules"]["small"] = "message.total_cents < 105"
    rig.save()
    wait_for(lambda: rig.log().count("contract_started") == 2, what=rig.log)
    rig.send(order(1), order(9))

    rig.wait_for_records(rig.dlq, 1)
    assert members() == before
