"""How partitions pass between workers."""

from collections import defaultdict
from contextlib import ExitStack, closing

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
