"""Several event types on one topic."""

import copy

import pytest
from ruamel.yaml import YAML

from gateway.check.changes import FolderBaseline
from gateway.check.run import check_folder
from gateway.migration.rehearse_round_trip import RoundTrips
from gateway.migration.verify_values import Recomputer
from gateway.stream.schemas import ContractSchemas
from tests.support.envelope import Message, Shelf, Worker
from tests.support.offline import KEYS, encode, obj, proto, record, tagged, text_of

PLACED, PLACED_2 = record("Placed", cents="int"), record("Placed", total="int")
CANCELLED = record("Cancelled", by=tagged("string", "PII"))
FILES = {
    "placed.avsc": PLACED,
    "placed2.avsc": PLACED_2,
    "cancelled.avsc": CANCELLED,
    "key.avsc": record("Key", id="string"),
    "a.json": obj(type="string", n="integer"),
    "shop.proto": proto(
        "message Placed { int32 n = 1; } message Cancelled { int32 n = 1; } message Other {}"
    ),
}
SHOP = {
    "name": "shop",
    "source": "raw",
    "protect": {"PII": "redact"},
    "versions": {
        1: {
            "topic": "v1",
            "events": {
                "placed": {"schema": "placed.avsc", "rules": {"positive": "message.cents > 0"}},
                "cancelled": {"schema": "cancelled.avsc", "rules": {"signed": "message.by != ''"}},
            },
        },
        2: {
            "topic": "v2",
            "framing": "confluent-header",
            "events": {
                "cancelled": {"schema": "cancelled.avsc"},
                "placed": {
                    "schema": "placed2.avsc",
                    "upgrade": {"total": "message.cents"},
                    "downgrade": {"cents": "message.total"},
                },
            },
        },
    },
    "examples": {
        "a cancellation": {"input": {"by": "Ann"}, "outputs": {"v2": {"by": "[redacted]"}}},
        "nothing to pay": {"input": {"cents": 0}, "event": "placed", "violations": ["positive"]},
    },
}


def saved(folder, document, files=()):
    folder.mkdir(exist_ok=True)
    for name, schema in (FILES | dict(files)).items():
        (folder / name).write_text(text_of(schema))
    YAML().dump(document, folder / "contract.yaml")
    return folder


def checked(folder, document):
    report = check_folder(saved(folder, document))
    assert not report.errors
    return report.contracts[0]


def edited(path, value, document=SHOP):
    """Return a copy with this entry set or, given None, removed."""
    inner = document = copy.deepcopy(document)
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("/"))
    for step in steps:
        inner = inner[step]
    inner.pop(last) if value is None else inner.update({last: value})
    return document


def test_each_event_type_has_its_own_rules_schema_and_migration_and_all_keep_their_order(tmp_path):
    contract, shelf = (
        checked(tmp_path, SHOP),
        Shelf(PLACED, CANCELLED, PLACED_2, record("Other", cents="int")),
    )
    running = Worker(contract, shelf)
    values = [
        encode(PLACED, {"cents": 5}, 1),
        encode(CANCELLED, {"by": "CANARY"}, 2),
        encode(PLACED, {"cents": 0}, 1),
        encode(CANCELLED, {"by": ""}, 2),
        None,
        encode(PLACED_2, {"total": 7}, 3),
        encode(PLACED, {"cents": 5}, 4),
    ]
    messages = [Message(value, b"k", offset=offset) for offset, value in enumerate(values)]

    batch = running.batch(*messages)

    assert [each.rule for each in batch.violations] == ["positive", "signed", "unknown-event"]
    ids, redacted = shelf.subjects, b"\x14[redacted]"
    assert [(value and value[4], value and value[5:]) for *_, value in batch.writes["v1"]] == [
        (ids["v1-Placed"], b"\x0a"),
        (ids["v1-Cancelled"], redacted),
        (None, None),
        (ids["v1-Placed"], b"\x0e"),
    ]
    assert [(value and headers[0][1][-1], value) for _, _, headers, value in batch.writes["v2"]] == [
        (ids["v2-Placed"], b"\x0a"),
        (ids["v2-Cancelled"], redacted),
        (None, None),
        (ids["v2-Placed"], b"\x0e"),
    ]

    recomputer = Recomputer(contract, contract.outputs, running.topics, shelf, KEYS)
    for topic, expected in recomputer.expected(0, messages).items():
        compare, writes = recomputer.comparers[topic].differences, batch.writes[topic]
        assert [compare(*pair) for pair in zip(expected.values(), writes, strict=True)] == [[]] * 4
        assert compare(expected[0], writes[1]) == ["schema"]
    trips = RoundTrips(contract, ContractSchemas(contract, shelf, KEYS))
    assert [list(trips.losses(value, None, [], 0)) for value in values[:2]] == [[((1, 2), [])], []]


def test_the_messages_of_one_proto_file_are_event_types(tmp_path):
    events = {
        name: {"schema": "shop.proto", "message": name.title(), "rules": {name: "message.n > 0"}}
        for name in ("placed", "cancelled")
    }
    contract = checked(tmp_path, {"name": "s", "source": "raw", "topic": "out", "events": events})
    running, start = Worker(contract, Shelf(FILES["shop.proto"])), b"\0\0\0\0\1"

    assert [running.refused(start + index)[0][0] for index in (b"\0", b"\2\2", b"\2\4")] == [
        *events,
        "unknown-event",
    ]
    assert running.sent(start + b"\2\2\x08\1")[2] == b"\0\0\0\0\3\2\2\x08\1"


def test_unframed_event_types_go_by_when(tmp_path):
    events = {
        name: {"schema": "a.json", "when": f"message.type == '{name}'", "rules": {name: f"message.n {test}"}}
        for name, test in (("up", "> 0"), ("down", "< 0"))
    }
    document = {"name": "s", "source": "raw", "source_framing": "none", "topic": "out", "framing": "none"}
    running = Worker(checked(tmp_path, document | {"events": events}), Shelf())

    assert running.sent(b'{"type":"down","n":-1}')[2] == b'{"type":"down","n":-1}'
    assert [running.refused(b'{"type":"%s","n":0}' % name)[0][0] for name in (b"up", b"down", b"x")] == [
        *events,
        "unknown-event",
    ]


@pytest.mark.parametrize(
    ("path", "value", "code"),
    [
        ("versions/2/events/cancelled", None, "missing-event"),
        ("versions/1/rules", {"r": "true"}, "unknown-key"),
        ("versions/1/schema", "placed.avsc", "unknown-key"),
        ("versions/1/tags", {"by": ["PII"]}, "unknown-key"),
        ("versions/1/events/placed/tags", {"$key": ["PII"]}, "unknown-key"),
        ("versions/1/subjects", "topic", "invalid-value"),
        ("versions/1/also", {"copy": {"protect": {"PIII": "hash"}}}, "unknown-name"),
        ("source_framing", "none", "indistinct-events"),
        ("protect", None, "tag-without-policy"),
        ("examples/nothing to pay/event", "plced", "unknown-name"),
        ("examples/a cancellation/outputs/v2/by", "Ann", "example-failed"),
    ],
)
def test_mistakes_are_refused(tmp_path, path, value, code):
    assert {each.code for each in check_folder(saved(tmp_path, edited(path, value))).errors} == {code}


ONE = {"name": "shop", "source": "raw", "topic": "v1", "schema": "placed.avsc", "key": "key.avsc"}
NOTE = (["null", "string"], {"default": None})
TWO = edited("examples", None, edited("versions/2", None))


@pytest.mark.parametrize(
    ("old", "new", "files", "codes"),
    [
        (ONE, ONE | {"framing": "confluent-header"}, {}, ["framing-changed"]),
        (ONE | {"state": "shadow"}, ONE | {"framing": "confluent-header"}, {}, []),
        (ONE, ONE | {"subjects": "record"}, {}, ["subjects-changed"]),
        (ONE, ONE, {"key.avsc": record("Key", id="long")}, ["key-changed"]),
        (ONE, ONE | {"key": {"schema": "key.avsc", "framing": "none"}}, {}, ["key-changed"]),
        (ONE, ONE, {"placed.avsc": record("Placed", cents="int", note=NOTE)}, []),
        (
            *[ONE | {"framing": "none"}] * 2,
            {"placed.avsc": record("Placed", cents="int", note=NOTE)},
            ["unframed-schema-changed"],
        ),
        (edited("key", None, ONE) | {"subjects": "topic-record"}, TWO, {}, []),
        (TWO, edited("versions/1/events/cancelled", None, TWO), {}, ["event-removed"]),
        (
            TWO,
            TWO,
            {"cancelled.avsc": record("Cancelled", by=tagged("string", "PII"), n="int")},
            ["incompatible-schema"],
        ),
        (TWO, TWO, {"cancelled.avsc": record("Cancelled", by="string")}, ["tag-removed"]),
        (TWO, edited("protect/PII", "keep", TWO), {}, ["weaker-protection"]),
    ],
)
def test_changes_to_the_envelope_are_checked(tmp_path, old, new, files, codes):
    before, after = saved(tmp_path / "old", old), saved(tmp_path / "new", new, files)

    report = check_folder(after, FolderBaseline(before, checked=after))

    assert sorted({each.code for each in report.errors}) == codes


def findings(folder, document, files=None):
    return sorted({each.code for each in check_folder(saved(folder, document, files or {})).findings})


def test_the_last_event_type_is_checked_as_the_first_is(tmp_path):
    def with_cancelled(**keys):
        return edited(
            "versions/2/events/cancelled", {"schema": "next.avsc", **keys}, edited("examples", None)
        )

    files = {"next.avsc": record("Cancelled", email="string")}
    moved = {"upgrade": {"email": "message.by"}}
    lossy = {"tags": {"email": "PII"}, "downgrade": {"by": "message.email.substring(0, 0)"}}

    assert findings(tmp_path, with_cancelled(**moved), files) == ["tag-lost", "untagged-personal-data"]
    assert findings(tmp_path, with_cancelled(**moved, **lossy), files) == ["round-trip-loss"]


@pytest.mark.parametrize(
    ("field", "keys", "expected"),
    [
        ("string", {}, ["untagged-personal-data"]),
        ("string", {"not_personal": ["$key"]}, []),
        ("string", {"tags": {"$key": "PII"}, "protect": {"PII": "hash"}}, []),
        (tagged("string", "PII"), {"protect": {"PII": "keep"}}, []),
    ],
)
def test_a_key_whose_field_looks_personal_is_pointed_out(tmp_path, field, keys, expected):
    assert findings(tmp_path, ONE | keys, {"key.avsc": record("Key", email=field)}) == expected
