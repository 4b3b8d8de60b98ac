"""`gateway import confluent`, from the embedded registry, against confluent-kafka's own rule executors."""

import json
import socket
import uuid
from copy import deepcopy
from random import Random

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.schema_registry.rule_registry import RuleRegistry
from confluent_kafka.schema_registry.rules.cel.cel_executor import CelExecutor
from confluent_kafka.schema_registry.rules.cel.cel_field_executor import CelFieldExecutor
from confluent_kafka.schema_registry.rules.jsonata.jsonata_executor import JsonataExecutor
from confluent_kafka.serialization import MessageField, SerializationContext, SerializationError

from gateway.contract.load import load_contracts
from gateway.pipeline.offline import OfflineContract
from gateway.schema.protobuf.parse import parse_protobuf
from tests.check.support import gateway
from tests.registry.support import call, replica, serving_registry
from tests.support.offline import KEYS, array, enum, map_of, record, tagged
from tests.support.protobuf import library_class

LATEST = {"auto.register.schemas": False, "use.latest.version": True}
TEXTS = ["", "ab", "abc", "abcd", "a@example.com", "zoë", "it's; ok"]


@pytest.fixture(scope="module")
def url(cluster):
    with replica(cluster, f"schemas-{uuid.uuid4().hex}") as running, serving_registry(running) as address:
        yield address


class Subject:
    def __init__(self, url, topic, folder):
        self.url, self.topic, self.folder = url, topic, folder / topic
        self.context = SerializationContext(topic, MessageField.VALUE)
        self.client = SchemaRegistryClient({"url": url})
        self.executors = RuleRegistry()
        for executor in (CelExecutor(), CelFieldExecutor(), JsonataExecutor()):
            self.executors.register_executor(executor)
        self.configure(compatibility="NONE")

    def configure(self, **config):
        assert call(self.url, "PUT", f"/config/{self.topic}-value", config)[0] == 200

    def register(self, schema, *rules, migrations=(), subject=None, **more):
        text = schema if isinstance(schema, str) else json.dumps(schema)
        body = {"schema": text, "ruleSet": {"domainRules": rules, "migrationRules": migrations}, **more}
        status, answer = call(
            self.url, "POST", f"/subjects/{subject or self.topic + '-value'}/versions", body
        )
        assert status == 200, answer

    def imported(self, *errors):
        """Return the notes as one text. `errors` are the codes that `check` is left with."""
        flags = ("--registry", self.url, "--dir", self.folder.parent, "--format", "json")
        done = gateway("import", "confluent", f"{self.topic}-value", *flags)
        (result,) = json.loads(done.stdout)["contracts"]
        left = [each for each in result["findings"] if each["severity"] == "error"]
        assert (sorted(each["code"] for each in left), done.exit_code) == (sorted(errors), bool(errors)), left
        return "\n".join(f"{each['where']}: {each['text']}" for each in result["notes"])

    @property
    def contract(self):
        return load_contracts(self.folder)[0]

    def assert_same_verdicts(self, serialize, records):
        offline, seen = OfflineContract(self.contract, KEYS), set()
        for value in records:
            try:
                theirs = bool(serialize(deepcopy(value)))
            except SerializationError:
                theirs = False
            assert (not offline.check_value(value).violations) == theirs, value
            seen.add(theirs)
        assert seen == {True, False}


@pytest.fixture
def subject(url, unique, tmp_path):
    made = Subject(url, unique, tmp_path)
    with made.client:
        yield made


def rule(expr, type_="CEL", name="r", **more):
    return {"name": name, "kind": "CONDITION", "mode": "WRITE", "type": type_, "expr": expr, **more}


def field_rule(expr, *tags, **more):
    return rule(expr, "CEL_FIELD", tags=tags, **more)


def jsonata(expr, mode, name=None):
    return {"name": name or mode, "kind": "TRANSFORM", "mode": mode, "type": "JSONATA", "expr": expr}


ORDER = record(
    "shop.Order",
    id=tagged("string", "ID"),
    cents="long",
    paid="boolean",
    state=tagged(enum("NEW", "DONE"), "ID"),
    note=tagged(["null", "string"], "NOTE"),
    labels=tagged(array("string"), "LABEL"),
    buyer=["null", record("Buyer", email="string", age="int")],
    lines=array(record("Line", sku=tagged("string", "SKU"), quantity="int")),
    fees=map_of(record("Fee", amount="long")),
)


def orders(count):
    random = Random(7)
    text, number = lambda: random.choice(TEXTS), lambda: random.choice([-1, 0, 1, 7, 20, 500, 501])
    for _ in range(count):
        yield {
            "id": text(),
            "cents": number(),
            "paid": random.random() < 0.5,
            "state": random.choice(["NEW", "DONE"]),
            "note": random.choice([None, text(), text()]),
            "labels": [text() for _ in range(random.randrange(3))],
            "buyer": random.choice([None, {"email": text(), "age": number()}]),
            "lines": [{"sku": text(), "quantity": number()} for _ in range(random.randrange(3))],
            "fees": {name: {"amount": number()} for name in "ab"[: random.randrange(3)]},
        }


@pytest.mark.parametrize(
    "rules",
    [
        pytest.param([rule("message.cents > 0 && size(message.id) > 2 // why")], id="plain"),
        pytest.param([rule("message.paid ; message.cents > 0")], id="guard"),
        pytest.param([rule("10 / message.cents > 1 ; true")], id="guard-in-error"),
        pytest.param([rule("message.buyer.age > 5")], id="through-null"),
        pytest.param([rule("message.state == 'NEW' || message.lines.all(l, l.quantity > 0)")], id="macro"),
        pytest.param([rule("false", onFailure="NONE"), rule("message.paid", name="s")], id="only-warns"),
        pytest.param([rule("false", disabled=True), rule("message.paid", name="s")], id="disabled"),
        pytest.param([field_rule("size(value) > 2", "ID")], id="tag-skips-enum"),
        pytest.param([field_rule("size(value) > 2", "NOTE")], id="null-fails"),
        pytest.param([field_rule("value == null || size(value) > 2", "NOTE")], id="null-allowed"),
        pytest.param([field_rule("value != null || message.cents > 7", "NOTE")], id="null-and-neighbour"),
        pytest.param([field_rule("value != ''", "LABEL", "SKU")], id="in-lists"),
        pytest.param([field_rule("message.quantity > 1 ; value != ''", "SKU")], id="containing-record"),
        pytest.param([field_rule("value.isEmail()", "EMAIL")], id="metadata-tag"),
        pytest.param([field_rule("typeName == 'LONG' ; value >= 0")], id="by-type"),
        pytest.param([field_rule("typeName != 'STRING' || value != ''")], id="by-type-no-guard"),
        pytest.param([field_rule("fullName == 'shop.Buyer.age' && value > 1 ; value < 100")], id="by-name"),
        pytest.param(
            [field_rule("'ID' in tags ; ['ab', 'abc'].exists(name, name == value)")], id="shadowing"
        ),
    ],
)
def test_avro_verdicts_are_confluents(subject, rules):
    subject.register(ORDER, *rules, metadata={"tags": {"**.email": ["EMAIL"]}})
    subject.imported()
    serializer = AvroSerializer(subject.client, conf=LATEST, rule_registry=subject.executors)

    # See the next test for why.
    always = {"paid": True} if rules[0].get("tags") else {}

    subject.assert_same_verdicts(
        lambda value: serializer(value, subject.context), (each | always for each in orders(40))
    )


def test_we_do_not_take_an_untagged_false_for_a_verdict_as_confluent_does(subject):
    subject.register(record(id=tagged("string", "ID"), paid="boolean"), field_rule("value != ''", "ID"))
    subject.imported()
    serializer = AvroSerializer(subject.client, conf=LATEST, rule_registry=subject.executors)

    with pytest.raises(SerializationError):
        serializer({"id": "a", "paid": False}, subject.context)
    assert not OfflineContract(subject.contract, KEYS).check_value({"id": "a", "paid": False}).violations


FLAT_RULES = [rule("message.age != 7"), field_rule("size(value) > 1", "PII", name="s")]


def people():
    random = Random(7)
    for _ in range(25):
        yield {"age": random.choice([1, 7, 9])} | random.choice([{}, {"name": random.choice(TEXTS)}])


def test_json_verdicts_are_confluents(subject):
    properties = {"name": {"type": "string"}, "age": {"type": "integer"}}
    schema = {"title": "Person", "type": "object", "properties": properties, "required": ["age"]}
    subject.register(schema, *FLAT_RULES, schemaType="JSON", metadata={"tags": {"$.name": ["PII"]}})
    subject.imported()
    serializer = JSONSerializer(
        json.dumps(schema), subject.client, conf=LATEST, rule_registry=subject.executors
    )

    subject.assert_same_verdicts(lambda value: serializer(value, subject.context), people())


def test_protobuf_verdicts_are_confluents(subject):
    text = 'syntax = "proto3"; package shop; message Person { optional string name = 1; int32 age = 2; }'
    subject.register(text, *FLAT_RULES, schemaType="PROTOBUF", metadata={"tags": {"shop.*.name": ["PII"]}})
    subject.imported()
    person = library_class(parse_protobuf(text, {}))
    serializer = ProtobufSerializer(person, subject.client, conf=LATEST, rule_registry=subject.executors)

    subject.assert_same_verdicts(lambda value: serializer(person(**value), subject.context), people())


def test_an_unset_message_has_defaults_only_for_confluent(subject):
    text = 'syntax = "proto3"; message Order { Money total = 1; } message Money { int32 cents = 1; }'
    subject.register(text, rule("message.total.cents == 0"), schemaType="PROTOBUF")
    order = library_class(parse_protobuf(text, {}))

    assert "has no default" in subject.imported()
    serializer = ProtobufSerializer(order, subject.client, conf=LATEST, rule_registry=subject.executors)
    assert serializer(order(), subject.context)
    assert OfflineContract(subject.contract, KEYS).check_value({}).violations


def test_a_protobuf_import_is_saved_under_types_and_keeps_its_tags(subject):
    money = 'syntax = "proto3"; package common; message Money { int64 cents = 1; string iban = 2; }'
    order = 'syntax = "proto3"; import "common/money.proto"; message Order { common.Money total = 1; }'
    subject.register(money, schemaType="PROTOBUF", subject=f"{subject.topic}-money")
    references = [{"name": "common/money.proto", "subject": f"{subject.topic}-money", "version": 1}]
    tags = {"tags": {"common.Money.iban": ["PII"]}}
    subject.register(
        order, field_rule("value != ''", "PII"), schemaType="PROTOBUF", references=references, metadata=tags
    )

    subject.imported()

    assert subject.contract.versions[1].files == ("v1.proto", "types/money.proto")
    offline = OfflineContract(subject.contract, KEYS)
    verdicts = [offline.check_value({"total": {"cents": 1, "iban": iban}}).violations for iban in ("x", "")]
    assert list(map(len, verdicts)) == [0, 1]


def test_migrations_give_what_confluents_consumers_get(subject):
    old, new = record(size="int", name="string", legacy="string"), record(height="int", name="string")
    migrations = [
        jsonata("$sift($, function($v, $k) {$k != 'legacy'})", "UPGRADE", "first"),
        jsonata("{'height': size * 2, 'name': $uppercase(name)}", "UPGRADE"),
        jsonata("{'size': height, 'name': name, 'legacy': '-'}", "DOWNGRADE"),
    ]
    subject.configure(compatibilityGroup="major")
    subject.register(old, metadata={"properties": {"major": "1"}})
    subject.register(new, migrations=migrations, metadata={"properties": {"major": "2", "owner": "shop"}})
    subject.imported()
    offline, random = OfflineContract(subject.contract, KEYS), Random(7)

    def in_version(serde, major, **conf):
        conf["use.latest.with.metadata"] = {"major": major}
        return serde(subject.client, conf=conf, rule_registry=subject.executors)

    for source, target, topic in [("1", "2", "v2"), ("2", "1", "valid")]:
        write = in_version(AvroSerializer, source, **{"auto.register.schemas": False})
        read = in_version(AvroDeserializer, target)
        for _ in range(15):
            number = random.randrange(-99, 99)
            value = {"size": number, "legacy": "x"} if source == "1" else {"height": number}
            value["name"] = random.choice(TEXTS)
            theirs = read(write(value, subject.context), subject.context)
            assert offline.check_value(value).values[f"{subject.topic}.{topic}"] == theirs
    assert subject.contract.owner == "shop"


def test_compatible_revisions_are_one_version_and_a_break_is_the_next(subject):
    subject.register(record(a="int"), rule("message.a > 0", name="gone"))
    subject.register(record(a="long", b=("string", {"default": ""})))
    subject.register(record(a="string"))

    notes = subject.imported("unfinished-mapping")

    assert sorted(each.name for each in subject.folder.iterdir()) == ["contract.yaml", "v1.avsc", "v2.avsc"]
    assert "subject version 1, rule gone: version 2 changed or removed it" in notes
    assert "subject version 3: it has no migration rule" in notes


def test_tags_get_the_policy_of_their_rule(subject):
    encrypt = {"kind": "TRANSFORM", "mode": "WRITEREAD", "type": "ENCRYPT"}
    subject.register(
        record(
            a=tagged("string", "A"), b=tagged("string", "B"), c=tagged("string", "C"), d=tagged("int", "D")
        ),
        {**encrypt, "name": "a", "tags": ["A"]},
        {**encrypt, "name": "b", "tags": ["B"], "params": {"encrypt.dek.algorithm": "AES256_SIV"}},
        field_rule("'XXX'", "C", kind="TRANSFORM"),
        metadata={"properties": {"token": "CANARY"}, "sensitive": ["token"], "tags": {"**.nothing": ["E"]}},
    )

    notes = subject.imported("unfinished-mapping")
    file = subject.folder / "contract.yaml"
    file.write_text(file.read_text().replace("r: TODO", ""))

    assert subject.contract.policies == {
        "A": "encrypt",
        "B": "encrypt-deterministic",
        "C": "redact",
        "D": "keep",
    }
    assert all(each in notes for each in ("rule a:", "rule b:", "rule r:", "tag D", "token", "**.nothing"))
    assert "CANARY" not in (subject.folder / "contract.yaml").read_text()


@pytest.mark.parametrize(
    ("lost", "code"),
    [
        pytest.param(rule("{'a': 1}", kind="TRANSFORM"), "unfinished-mapping", id="transform"),
        pytest.param(rule("x", "CUSTOM"), "unfinished-mapping", id="other-executor"),
        pytest.param(rule(None, "ENCRYPT_PAYLOAD", kind="TRANSFORM"), "unfinished-mapping", id="payload"),
        pytest.param(rule("true ; false) || (true"), "unfinished-mapping", id="closes-a-bracket"),
        pytest.param(field_rule("value != 0", "U"), "unfinished-mapping", id="union"),
        pytest.param(field_rule("value > 0", "N"), "unfinished-mapping", id="recursion"),
        pytest.param(rule("timestamp(message.a) < now"), "no-clock", id="now"),
    ],
)
def test_a_rule_that_is_not_carried_over_fails_the_check(subject, lost, code):
    node = record("Node", n=tagged("int", "N"), next=["null", "Node"])
    subject.register(record(a="int", either=tagged(["int", "string"], "U"), node=node), lost)

    notes = subject.imported(code)

    assert "rule r:" in notes or code == "no-clock"


def test_names_and_texts_stay_text_and_files_stay_inside(subject, tmp_path):
    nasty = "x\nsource: other\u2028# '\"\\ \x85"
    for number, name in enumerate(["A", "B"]):
        subject.register(record(name, v="int"), subject=f"{subject.topic}-{number}")
    references = [
        {"name": name, "subject": f"{subject.topic}-{number}", "version": 1}
        for number, name in enumerate(["../../../escape.avsc", f"/{nasty}/escape.avsc"])
    ]
    subject.register(
        record(a="A", b="B", c=tagged("string", nasty)),
        field_rule("value in tags", nasty, doc=nasty),
        references=references,
        metadata={"properties": {"owner": nasty, nasty: ""}},
    )

    subject.imported()

    contract = subject.contract
    assert (contract.source, contract.owner, contract.versions[1].rules[0].doc) == (
        subject.topic,
        nasty,
        nasty,
    )
    value = {"a": {"v": 1}, "b": {"v": 2}, "c": nasty}
    assert not OfflineContract(contract, KEYS).check_value(value).violations
    files = sorted(str(each.relative_to(subject.folder)) for each in tmp_path.rglob("*") if each.is_file())
    assert files == ["contract.yaml", "types/escape-2.avsc", "types/escape.avsc", "v1.avsc"]


def test_refusals_write_nothing(subject, tmp_path):
    def run(name, url=subject.url):
        return gateway("import", "confluent", name, "--registry", url, "--dir", tmp_path)

    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        assert run("a-value", f"http://127.0.0.1:{unanswered.getsockname()[1]}").exit_code == 3
    assert "no subject" in run("absent-value").stderr
    assert run("shop.Order").exit_code == 2
    assert list(tmp_path.iterdir()) == []
    subject.register(record(a="int"))
    assert [run(f"{subject.topic}-value").exit_code for _ in range(2)] == [0, 1]
