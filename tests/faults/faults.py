"""Each function does one fault, and returns as it ends. What it returns, if anything, tidies up later."""

import signal
import time

from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import AclBinding, AclBindingFilter

from tests.faults.judge import LOWERED_LIMIT, OUTPUTS, SOURCE, STATE, V1, V2
from tests.faults.traffic import PARTITIONS, encode
from tests.faults.world import PATIENCE_S, SECRET, patiently, start_together
from tests.support.rig import configure, wait_for

_GROUP = "gateway.orders"
_SESSION_TIMEOUT_S = 6


def _until(world, what, condition):
    """Wait for a worker's status to show that the fault has bitten."""
    wait_for(
        lambda: any(status and condition(status) for status in world.statuses().values()),
        PATIENCE_S,
        lambda: f"no worker {what}: {world.statuses()}",
    )


def _done(futures):
    return [future.result() for future in futures.values()]


def kill(world, rng):
    victims = rng.sample(world.workers, rng.choice((1, 1, len(world.workers))))
    for worker in victims:
        worker.child.kill()
    for worker in victims:
        worker.start()


def freeze(world, rng):
    process = rng.choice(world.workers).child.process
    process.send_signal(signal.SIGSTOP)
    # On both sides of the transaction timeout, which is 10 s.
    time.sleep(_SESSION_TIMEOUT_S + rng.uniform(1, 6))
    process.send_signal(signal.SIGCONT)


def join_and_leave(world, rng):
    world.add_worker()
    world.await_shared_work()
    world.workers.pop(rng.randrange(len(world.workers))).stop()


def broker_restart(world, rng):
    """One broker stops cleanly, or all of them crash."""
    brokers = list(world.brokers.values())
    if rng.random() < 0.5:
        rng.choice(brokers).stop()
    else:
        for broker in brokers:
            broker.kill()
    start_together(brokers)


def leader_loss(world, rng):
    topic = rng.choice((SOURCE, *OUTPUTS, STATE, "__consumer_offsets", "__transaction_state"))

    def leaders():
        topics = patiently(lambda: world.cluster.admin.list_topics(timeout=5)).topics
        return [partition.leader for _, partition in sorted(topics[topic].partitions.items())]

    lost = rng.choice(leaders())
    world.brokers[lost].kill()
    wait_for(lambda: not {lost, -1} & set(leaders()), PATIENCE_S, lambda: "Kafka chose no new leader")
    # The broker stays down, so the gateway must resume without it.
    return world.brokers[lost].start


def registry_outage(world, rng):
    unseen = world.new_schema_id()
    world.registry.child.kill()
    world.traffic.schema_id = unseen
    _until(world, "waits for the registry", lambda status: status["stalls"])
    time.sleep(rng.uniform(0, 1))
    world.start_registry()


def oversized_record(world, rng):
    usual = patiently(lambda: world.cluster.topic(V2)).max_record_bytes
    patiently(lambda: configure(world.cluster, V2, max_message_bytes=LOWERED_LIMIT))

    def refused():
        statuses = world.statuses().values()
        return sum(
            row["count"] for each in statuses for row in each["violations"] if row["rule"] == "too-large"
        )

    before = refused()

    def send_until_refused():
        world.traffic.send(1, payload=encode(1, coupon=rng.randbytes(2 * LOWERED_LIMIT).hex()))
        time.sleep(0.5)
        return refused() > before

    wait_for(send_until_refused, PATIENCE_S, lambda: f"no record was too large: {world.statuses()}")
    patiently(lambda: configure(world.cluster, V2, max_message_bytes=usual))


def denied_output(world, rng):
    """Meanwhile the other output must go on."""
    denied, other = rng.sample((V1, V2), 2)
    admin, subject = world.cluster.admin, ("topic", denied, "literal", "User:*", "*")
    rules = [AclBinding(*subject, "all", "allow"), AclBinding(*subject, "write", "deny")]
    for rule in rules:
        patiently(lambda rule=rule: _done(admin.create_acls([rule])))
    _until(world, "holds the output", lambda status: status["outputs"].get(denied, {}).get("state") == "held")
    world.watch_recovery({other: world.ends(other)})
    patiently(lambda: _done(admin.delete_acls([AclBindingFilter(*subject, "write", "deny")])))


def aborted_upstream(world, rng):
    """Transactions commit and abort among the other records. The last is abandoned, and times out."""
    settings = {"transactional.id": f"upstream-{next(world.serials)}", "transaction.timeout.ms": 3000}
    producer = world.traffic.producer(settings)
    producer.init_transactions(PATIENCE_S)
    endings = [producer.abort_transaction, producer.commit_transaction, producer.abort_transaction]
    for end in (*rng.sample(endings, len(endings)), lambda _: time.sleep(3)):
        producer.begin_transaction()
        world.traffic.send(rng.randint(PARTITIONS, 500), producer=producer)
        producer.flush(PATIENCE_S)
        end(PATIENCE_S)


def group_offsets(world, rng):
    """They vanish, as when they expire, or are reset to either end. Kafka lets only an empty group do so."""
    for worker in world.workers:
        worker.stop()
    admin = world.cluster.new_admin()
    offsets = rng.choice((None, dict.fromkeys(range(PARTITIONS), 0), world.ends(SOURCE)))

    def reset():
        places = [TopicPartition(SOURCE, partition, offset) for partition, offset in offsets.items()]
        [answer] = _done(admin.alter_consumer_group_offsets([ConsumerGroupTopicPartitions(_GROUP, places)]))
        return not any(each.error for each in answer.topic_partitions)

    if offsets:
        wait_for(lambda: patiently(reset), PATIENCE_S, lambda: "the offsets could not be reset")
    else:
        patiently(lambda: _done(admin.delete_consumer_groups([_GROUP])))
    for worker in world.workers:
        worker.start()


def changed_secret(world, rng):
    worker = rng.choice(world.workers)
    worker.stop()
    worker.start(SECRET + ", mistyped")
    _until(world, "holds for the secret", lambda status: "secret-changed" in str(status["outputs"]))
    worker.stop()
    worker.start()


def reload(world, rng):
    """Each worker gets a commit of its own, so that they differ as in a rollout."""
    for worker in rng.sample(world.workers, len(world.workers)):
        before = worker.log.read_text().count("contract_started")
        world.publish(worker.name)
        wait_for(
            lambda log=worker.log, before=before: log.read_text().count("contract_started") > before,
            PATIENCE_S,
            lambda: "a worker did not reload",
        )


FAULTS = {
    fault.__name__.replace("_", "-"): fault
    for fault in (
        kill,
        freeze,
        join_and_leave,
        broker_restart,
        leader_loss,
        registry_outage,
        oversized_record,
        denied_output,
        aborted_upstream,
        group_offsets,
        changed_secret,
        reload,
    )
}
