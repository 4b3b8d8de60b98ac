"""Holds that a single broker cannot be made to show, or that need none."""

import pytest

from gateway.cluster import Topic
from gateway.contract.load import load_contracts
from gateway.pipeline.exposure import Exposure
from gateway.stream.admission import Facts, OutputFacts, SourceFacts, admit
from gateway.stream.ledger import Ledger
from tests.support.offline import load, obj, proto, record, tagged, write_contract


def facts(contract, source_end=100):
    def topic(name):
        return Topic(name=name, id=name, partitions=1, replication=1, config={})

    ends = {0: source_end}
    exposure = Exposure(contract, contract.outputs[0])
    output = OutputFacts(topic=topic("out"), fingerprint="", key_id=(), exposure=exposure, starts={0: 100})
    source = SourceFacts(topic=topic("raw"), first={0: 0}, end=ends, stable_end=ends)
    return Facts(now_ms=1, source=source, outputs={"out": output})


def test_a_source_that_lost_its_tail_holds_the_output(tmp_path):
    contract = load(tmp_path, record(id="int"))
    running = admit(0, Ledger(), facts(contract), Ledger())

    after_an_unclean_election = admit(0, running, facts(contract, 90), running)

    assert running.setup.holds == {}
    assert after_an_unclean_election.setup.holds["out"].code == "source-truncated"
    assert after_an_unclean_election.cursors == {"out": 100}


def hold_after(contracts):
    """Run each revision in turn, with a restart between them."""
    ledger = Ledger()
    for contract in contracts:
        assert not ledger.setup.holds
        ledger = Ledger.model_validate_json(admit(0, ledger, facts(contract), ledger).model_dump_json())
    return ledger.setup.holds["out"].code if ledger.setup.holds else None


def tagging(schema, *paths, undeclared="drop"):
    return (schema, {"tags": dict.fromkeys(paths, "H")}), undeclared


def message(outer, inner):
    return proto(f"message M {{ {outer}; }} message Who {{ {inner}; }}")


WITH_MAIL = tagging(obj(closed=False, id="string", mail="string"), "mail", undeclared="keep")
WITHOUT_MAIL = obj(closed=False, id="string")
NESTED = tagging(message("repeated Who who = 1", "string mail = 1; string note = 2"), "who[].mail")
RENAMED = message("repeated Who people = 1", "string contact = 1; string note = 2")
SWAPPED = message("repeated Who who = 1", "string note = 1; string mail = 2")
AVRO = tagging(record(id="int", mail=tagged("string")))


@pytest.mark.parametrize(
    ("revisions", "is_held"),
    [
        ([WITH_MAIL, tagging(WITHOUT_MAIL, undeclared="keep")], True),
        ([WITH_MAIL, tagging(WITHOUT_MAIL)], False),
        ([WITH_MAIL, tagging(WITHOUT_MAIL), tagging(WITHOUT_MAIL, undeclared="keep")], True),
        ([WITH_MAIL, tagging(obj(id="string", mail=obj(address="string")))], True),
        ([NESTED, tagging(RENAMED)], True),
        ([NESTED, tagging(RENAMED, "people[].contact")], False),
        ([NESTED, tagging(RENAMED, "people[].contact"), tagging(RENAMED)], True),
        (
            [NESTED, tagging(SWAPPED, "**.mail")],
            True,
        ),
        ([NESTED, tagging(message("repeated Who who = 1", "string note = 2"))], False),
        ([NESTED, tagging(message("repeated Who who = 1", "string note = 2")), tagging(RENAMED)], True),
        ([AVRO, tagging(record(id="int", contact=("string", {"aliases": ["mail"]})))], True),
        ([AVRO, tagging(record(id="int"))], False),
        ([AVRO, tagging(record(id="int")), AVRO], False),
    ],
)
def test_a_protected_field_is_followed_out_of_its_name_and_its_schema(tmp_path, revisions, is_held):
    contracts = (load(tmp_path, version, undeclared=undeclared) for version, undeclared in revisions)

    assert hold_after(contracts) == ("weaker-protection" if is_held else None)


@pytest.mark.parametrize(("tags", "hold"), [("{}", "weaker-protection"), ("{people: H}", None)])
def test_an_event_types_field_is_followed_too(tmp_path, tags, hold):
    def revision(schema, tags):
        (write_contract(tmp_path, schema) / "contract.yaml").write_text(
            "{name: c, source: raw, topic: out, protect: {H: hash},"
            f" events: {{sent: {{schema: v1.proto, tags: {tags}}}}}}}"
        )
        return load_contracts(tmp_path)[0]

    assert hold_after([revision(NESTED[0][0], "{who: H}"), revision(RENAMED, tags)]) == hold
