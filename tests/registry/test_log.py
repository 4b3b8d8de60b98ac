"""The registry's storage: replay, replicas, outages and topics that cannot be trusted."""

import json
import time
from dataclasses import replace
from uuid import UUID

import pytest
from confluent_kafka import TopicPartition

from gateway.cluster import Cluster
from gateway.local.broker import Broker
from gateway.registry import registration
from gateway.registry.documents import SchemaRequest
from gateway.registry.interface import RegistryUnavailable
from gateway.registry.state import Entry, State, encode_entry
from tests.registry.support import call, eventually, record, replica, serving_registry

FOREVER = {"retention.ms": "-1"}


def request(name):
    return SchemaRequest(schema=record(name))


def entry(state, name):
    decision = registration.register(state, name, request(name), normalize=False, id_base=500)
    return Entry(token=name, after=state.head, changes=decision.changes)


def produce(cluster, topic, values):
    cluster.ensure_topic(topic, partitions=1, config=FOREVER)
    producer = cluster.producer({"enable.idempotence": False})
    for value in values:
        producer.produce(topic, value)
    assert producer.flush(30) == 0


def test_replay_discards_losers_duplicates_and_strays(cluster, unique):
    state = State()
    winner, loser = entry(state, "A"), entry(state, "B")
    state.apply(winner)
    entries = map(encode_entry, (winner, loser, winner, entry(state, "C")))
    produce(cluster, unique, [None, b"hello", b"[1]", b'{"registry_format": 1}', *entries])

    with replica(cluster, unique) as registry:
        assert registry.state.subjects() == ["A", "C"]
        assert [registry.schema(n).text for n in (500, 501)] == [record("A"), record("C")]
        assert registry.schema(502) is None
        assert registry.schema(UUID(int=1)) is None


def test_a_replica_reads_to_the_end_before_it_says_not_found(cluster, unique, monkeypatch):
    with replica(cluster, unique) as writer, replica(cluster, unique) as reader:
        apply = reader.state.apply
        monkeypatch.setattr(reader.state, "apply", lambda entry: time.sleep(0.2) or apply(entry))

        assert reader.schema(writer.register("A", request("A")).id).text == record("A")


def test_each_log_has_its_own_ids_and_keeps_them_forever(cluster, unique):
    with replica(cluster, unique) as one, replica(cluster, f"{unique}-2") as other:
        assert one.register("A", request("A")).id != other.register("A", request("A")).id
    config = cluster.topic(unique).config
    assert (config["cleanup.policy"], config["retention.ms"], config["retention.bytes"]) == (
        "delete",
        "-1",
        "-1",
    )


@pytest.mark.parametrize(
    ("partitions", "config", "reason"),
    [
        (2, FOREVER, "must have one partition"),
        (1, {}, "set retention.ms=-1"),
        (1, {**FOREVER, "retention.bytes": "1000000"}, "set retention.bytes=-1"),
        (1, {**FOREVER, "cleanup.policy": "compact"}, "set cleanup.policy=delete"),
    ],
)
def test_a_topic_that_can_lose_data_is_refused(cluster, unique, partitions, config, reason):
    cluster.ensure_topic(unique, partitions=partitions, config=config)

    with replica(cluster, unique, wait=False) as registry, serving_registry(registry) as url:
        eventually(lambda: reason in registry.problem)
        assert not registry.ready
        assert call(url, "GET", "/subjects")[0] == 503
        with pytest.raises(RegistryUnavailable, match=reason):
            registry.schema(1)


def test_a_log_without_its_start_is_refused(cluster, unique):
    produce(cluster, unique, [encode_entry(entry(State(), "A"))])
    (deletion,) = cluster.admin.delete_records([TopicPartition(unique, 0, 1)]).values()
    deletion.result()

    with replica(cluster, unique, wait=False) as registry:
        eventually(lambda: "lost its first entries" in registry.problem)
        assert not registry.ready


def test_an_entry_from_a_newer_gateway_stops_everything_but_known_reads(cluster, unique):
    with replica(cluster, unique) as registry:
        known = registry.register("A", request("A")).id
        produce(cluster, unique, [encode_entry(replace(entry(registry.state, "B"), registry_format=2))])

        with pytest.raises(RegistryUnavailable, match="newer gateway"):
            registry.schema(known + 1)
        assert registry.schema(known).text == record("A")


def test_a_deleted_log_is_not_quietly_started_again(cluster, unique, monkeypatch):
    monkeypatch.setattr("gateway.registry.log.CHECK_INTERVAL_S", 0.1)
    with replica(cluster, unique) as registry:
        registry.register("A", request("A"))
        cluster.admin.delete_topics([unique])[unique].result()

        eventually(lambda: "was deleted" in (registry.problem or ""))
        with pytest.raises(RegistryUnavailable):
            registry.register("B", request("B"))
        assert cluster.topic(unique) is None


def test_a_log_has_lost_entries_only_if_its_end_stays_low(cluster, unique, monkeypatch):
    monkeypatch.setattr("gateway.registry.log.CHECK_INTERVAL_S", 0.1)
    monkeypatch.setattr("gateway.registry.log._SETTLE_S", 1.0)
    low_answers, real = [], cluster.end_offsets

    def end_offsets(*arguments, **options):
        return low_answers.pop() if low_answers else real(*arguments, **options)

    monkeypatch.setattr(cluster, "end_offsets", end_offsets)
    with replica(cluster, unique) as registry:
        registry.register("A", request("A"))

        low_answers += [{0: 0}] * 2
        eventually(lambda: not low_answers)
        registry.register("B", request("B"))

        low_answers += [{0: 0}] * 1000
        eventually(lambda: "has lost entries" in (registry.problem or ""))


def test_ten_thousand_subjects_are_replayed(cluster, unique):
    state, values = State(), []
    for number in range(10_000):
        state.apply(added := entry(state, f"S{number}"))
        values.append(encode_entry(added))
    produce(cluster, unique, values)

    with replica(cluster, unique) as registry:
        assert len(registry.state.subjects()) == 10_000


def test_reads_go_on_through_a_kafka_outage(monkeypatch):
    with Broker() as broker, replica(Cluster(broker.bootstrap), "schemas") as registry:
        known = registry.register("A", request("A")).id
        broker.kill()
        with monkeypatch.context() as patch, serving_registry(registry) as url:
            patch.setattr("gateway.cluster.REQUEST_TIMEOUT_S", 0.3)
            assert registry.ready
            assert call(url, "GET", f"/schemas/ids/{known}/schema") == (200, json.loads(record("A")))
            assert call(url, "POST", "/subjects/A/versions", {"schema": record("A")}) == (200, {"id": known})
            assert call(url, "POST", "/subjects/B/versions", {"schema": record("B")})[0] == 503
            assert call(url, "GET", f"/schemas/ids/{known + 1}")[0] == 503
            assert [schema.id for schema in registry.revisions("A")] == [known]
            with pytest.raises(RegistryUnavailable):
                registry.schema(known + 1)

        with (
            replica(Cluster(broker.bootstrap), "schemas", wait=False) as late,
            serving_registry(registry) as url,
        ):
            assert not late.ready
            broker.start()
            eventually(lambda: call(url, "POST", "/subjects/B/versions", {"schema": record("B")})[0] == 200)
            late.wait_until_ready(30)
            assert late.schema(known + 1).text == record("B")
