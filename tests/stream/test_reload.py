"""A running gateway follows its folder."""

import json
import shutil

import pytest

from gateway.local.process import free_port
from gateway.stream.reload import WatchedFolder
from tests.support.load import load, wait_until_writing
from tests.support.offline import record, tagged, write_contract
from tests.support.rig import order, wait_for

SCHEMA = record(a="long")


def with_rule(check):
    return SCHEMA, {"rules": {"r": check}}


def settled(watched):
    watched.refresh()
    watched.refresh()
    return watched.contracts


def rule_of(watched):
    return settled(watched)["c"].versions[1].rules[0].expression.source


def swap(link, target):
    """As git-sync and the kubelet do it."""
    (fresh := link.with_name("..fresh")).symlink_to(target)
    fresh.replace(link)


def test_it_follows_a_git_sync_link(tmp_path):
    for name, check in (("one", "message.a > 1"), ("two", "message.a > 2")):
        write_contract(tmp_path / name / "contracts" / "c", with_rule(check))
    swap(tmp_path / "current", "one")
    watched = WatchedFolder(tmp_path / "current" / "contracts", has_secret=False)

    swap(tmp_path / "current", "two")
    shutil.rmtree(tmp_path / "one")

    assert rule_of(watched) == "message.a > 2"


def test_it_follows_a_config_map(tmp_path):
    for name, check in (("..one", "message.a > 1"), ("..two", "message.a > 2")):
        write_contract(tmp_path / name, with_rule(check))
    swap(tmp_path / "..data", "..one")
    for name in ("contract.yaml", "v1.avsc"):
        (tmp_path / name).symlink_to(f"..data/{name}")
    watched = WatchedFolder(tmp_path, has_secret=False)

    swap(tmp_path / "..data", "..two")

    assert rule_of(watched) == "message.a > 2"


def test_a_new_worker_refuses_what_the_running_ones_refused(tmp_path):
    running = WatchedFolder(write_contract(tmp_path, with_rule("message.a > 1")), has_secret=False)
    write_contract(tmp_path, record(a="string"))
    settled(running)

    new = WatchedFolder(tmp_path, has_secret=False, start_from=running.adopted)

    assert rule_of(new) == "message.a > 1"
    assert new.problem == running.problem is not None
    write_contract(tmp_path, with_rule("message.a > 2"))
    assert rule_of(new) == "message.a > 2"


def test_a_file_that_is_still_being_written_is_left_alone(tmp_path):
    watched = WatchedFolder(write_contract(tmp_path, with_rule("message.a > 1")), has_secret=False)
    running = watched.contracts["c"]

    for check in ("message.a > 2", "message.a > 23"):
        write_contract(tmp_path, with_rule(check))
        watched.refresh()
        assert watched.contracts["c"] is running


@pytest.mark.parametrize(
    ("version", "code"),
    [
        (with_rule("message.b > 1"), "unknown-field"),
        ((record(a="int"), {"framing": "none"}), "framing-changed"),
        (record(a="string"), "incompatible"),
        (record(a=tagged("long")), "missing-secret"),
        ((SCHEMA, {"schema": "later.avsc"}), "missing-schema"),
    ],
)
def test_a_contract_that_fails_never_replaces_the_running_one(tmp_path, version, code):
    watched = WatchedFolder(write_contract(tmp_path, with_rule("message.a > 1")), has_secret=False)

    write_contract(tmp_path, version)
    assert rule_of(watched) == "message.a > 1"
    assert code in watched.problem

    write_contract(tmp_path, with_rule("message.a > 2"))
    assert rule_of(watched) == "message.a > 2"
    assert watched.problem is None


def test_a_folder_that_vanishes_stops_nothing(tmp_path):
    watched = WatchedFolder(write_contract(tmp_path / "c", with_rule("message.a > 1")), has_secret=False)

    shutil.rmtree(tmp_path / "c")

    assert rule_of(watched) == "message.a > 1"
    assert "No such file" in watched.problem


def test_only_what_changed_is_replaced(tmp_path):
    def write(name, schema):
        write_contract(tmp_path / name, (schema, {"topic": name}), name=name, source=f"{name}.raw")

    for name in "abc":
        write(name, SCHEMA)
    watched = WatchedFolder(tmp_path, has_secret=False)
    before = watched.contracts

    (tmp_path / "b" / "v1.avsc").write_text(json.dumps(record(a="long", b=("long", {"default": 0}))))
    shutil.rmtree(tmp_path / "c")
    write("d", SCHEMA)

    assert {name: each is before.get(name) for name, each in settled(watched).items()} == {
        "a": True,
        "b": False,
        "d": False,
    }


def test_replicas_on_different_commits_lose_and_repeat_nothing(rig, tmp_path):
    second = rig.versions.pop(2)
    rig.versions[2] = second | {"state": "shadow"}
    rig.create_source(4)
    rig.start()
    own, rig.folder = rig.folder, shutil.copytree(rig.folder, tmp_path / "late")
    late_port = free_port()
    late = rig.start(port=late_port)
    rig.folder = own

    with load(rig, 1000):
        wait_for(lambda: len(rig.status()["partitions"]) == len(rig.status(late_port)["partitions"]) == 2)
        rig.versions[2] = second
        rig.save()
        wait_for(lambda: rig.status()["written"].get(rig.v2), what=rig.log)
        wait_until_writing(rig, late_port)
        assert rig.v2 not in rig.status(late_port)["written"]

        (own / "contract.yaml").write_text("name: [")
        wait_for(lambda: rig.get("/status")["reload_problem"])
        wait_until_writing(rig)
        assert late.stop() == 0

    rig.assert_exactly_once()


def test_contracts_come_and_go_and_a_held_one_holds_no_other(rig):
    rig.create_source()
    rig.save()
    own, rig.folder = rig.folder, rig.folder.parent
    rig.start(save=False)
    rig.folder = own

    def problems():
        return {each["name"]: each["problem"] for each in rig.get("/status")["contracts"]}

    held = f"{rig.name}-held"
    write_contract(own.parent / "held", SCHEMA, name=held, source=f"{rig.name}.absent")
    wait_for(lambda: "does not exist" in (problems().get(held) or ""), what=rig.log)
    rig.send(order(1))
    rig.wait_for_records(rig.v2, 1)
    assert rig.get("/readyz")["ready"]

    shutil.rmtree(own.parent / "held")
    wait_for(lambda: problems() == {rig.name: None})
