"""Event types, keys and framings on a real broker, with confluent-kafka's serializers as the clients."""

import base64
import json
import shutil

from confluent_kafka.schema_registry import header_schema_id_serializer, topic_record_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from ruamel.yaml import YAML

from tests.migration.readers import commit, committed, step
from tests.pipeline.test_events import CANCELLED, FILES, SHOP, edited, saved
from tests.registry.support import call
from tests.support.offline import proto, record
from tests.support.rig import ORDERS, header, rules_of


def shown(rig):
    done = rig.command("dlq", "show", rig.folder, "--format", "json")
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_event_types_keep_their_order_and_keys_through_a_redrive_and_a_cutover(rig):
    rig.contract = edited("examples", None, SHOP) | {"name": rig.name, "source": rig.raw, "key": "key.avsc"}
    versions = rig.contract["versions"]
    versions[1]["topic"], versions[2]["topic"] = rig.v1, rig.v2
    # confluent-kafka refuses a value of under six bytes, even if its schema is named in a header.
    placed, note = record("Placed", cents="int", note="string"), {"note": "by phone"}
    files = {"placed.avsc": placed, "placed2.avsc": record("Placed", total="int", note="string")}
    saved(rig.folder, rig.contract, files)
    rig.create_source(partitions=1)
    rig.start()
    settings = {"subject.name.strategy": topic_record_subject_name_strategy}
    key = AvroSerializer(rig.registry, json.dumps(FILES["key.avsc"]), conf=settings)(
        {"id": "o-1"}, SerializationContext(rig.raw, MessageField.KEY)
    )
    in_header = settings | {"schema.id.serializer": header_schema_id_serializer}
    for schema, value, conf in [
        (placed, {"cents": 5} | note, settings),
        (CANCELLED, {"by": "CANARY"}, in_header),
        (placed, {"cents": 6} | note, in_header),
        (CANCELLED, {"by": ""}, in_header),
    ]:
        context = SerializationContext(rig.raw, MessageField.VALUE, [])
        data = AvroSerializer(rig.registry, json.dumps(schema), conf=conf)(value, context)
        rig.send(data, key=key, headers=context.headers)

    def read(topic, count):
        records, deserialize = rig.wait_for_records(topic, count), AvroDeserializer(rig.registry)
        assert {each.key() for each in records} == {key}
        contexts = [SerializationContext(topic, MessageField.VALUE, each.headers()) for each in records]
        return [deserialize(each.value(), context) for each, context in zip(records, contexts, strict=True)]

    hidden = {"by": "[redacted]"}
    assert read(rig.v1, 3) == [{"cents": 5} | note, hidden, {"cents": 6} | note]
    assert read(rig.v2, 3) == [{"total": 5} | note, hidden, {"total": 6} | note]
    subjects = {f"{topic}-{name}" for topic in (rig.v1, rig.v2) for name in ("Placed", "Cancelled", "Key")}
    assert subjects <= set(rig.registry.get_subjects())
    assert list(map(rules_of, rig.wait_for_records(rig.dlq, 1))) == [["signed"]]
    assert [each["value"] for each in shown(rig)] == [hidden]
    described = rig.get(f"/contracts/{rig.name}")["versions"][0]["fields"]
    assert [each["path"] for each in described if each["tags"]] == ["cancelled/by"]

    del versions[1]["events"]["cancelled"]["rules"]
    rig.restart()
    assert rig.command("dlq", "redrive", rig.folder, "--rule", "signed").returncode == 0
    assert read(rig.v2, 4)[-1] == hidden
    step(rig, "verify", "--deep")

    commit(rig, rig.name, rig.v1, {0: rig.read(rig.v1)[1].offset()})
    step(rig, "cutover", "--group", rig.name)
    first, second, *_ = rig.read(rig.v2)
    assert first.offset() < committed(rig, rig.name, rig.v2)[0] <= second.offset()


def test_plain_json_becomes_avro_and_an_empty_message_is_no_tombstone(rig):
    shutil.copytree(ORDERS.with_name("page-views"), rig.folder, dirs_exist_ok=True)
    (rig.folder / "load.proto").write_text(proto("message Load { int64 load_ms = 1; }"))
    rig.contract = YAML(typ="safe").load(rig.folder / "contract.yaml")
    rig.contract |= {"name": rig.name, "source": rig.raw, "examples": {}}
    versions = rig.contract["versions"]
    versions[1]["topic"], versions[2]["topic"] = rig.raw, rig.v1
    upgrade = {"load_ms": 0, "$drops": ["url", "ip_address", "viewed_at", "load_ms"]}
    versions[3] = {"topic": rig.v2, "schema": "load.proto", "framing": "none", "upgrade": upgrade}
    rig.create_source(partitions=1)
    rig.start()
    good, _, bad = (rig.folder / "samples.jsonl").read_bytes().splitlines()

    rig.send(
        good, bad, good.replace(b"shop.", b"other."), None, headers={"apicurio.value.globalId": bytes(8)}
    )

    view, tombstone = rig.wait_for_records(rig.v1, 2)
    assert (rig.decode(view)["load_ms"], tombstone.value()) == (182, None)
    assert header(view, "apicurio.value.globalId") is None
    assert [each.value() for each in rig.wait_for_records(rig.v2, 2)] == [b"", None]
    assert list(map(rules_of, rig.wait_for_records(rig.dlq, 2))) == [["format"], ["own-site"]]
    assert [each for each in rig.registry.get_subjects() if each.startswith(rig.name)] == [f"{rig.v1}-value"]
    assert shown(rig)[1]["value"]["url"] == "https://other.example/cart"
    step(rig, "verify", "--deep")
    assert "https://other.example/cart" in str(step(rig, "rehearse", "--examples", 1, code=1))
    assert [each["version"] for each in step(rig, "status")["contracts"][0]["producers"]] == [1]
    for value, valid in ((good, True), (bad, False)):
        body = {"value_base64": base64.b64encode(value).decode()}
        assert call(rig.url, "POST", f"/contracts/{rig.name}/validate", body)[1]["valid"] == valid
