"""Retiring a version: the command's guard, the same guard in `run`, and the edit."""

import pytest

from gateway.contract.source import SourceFile, Spot
from gateway.migration.refusal import Refused
from gateway.migration.yaml_edit import edited
from tests.migration.readers import commit, member, refusal, run, step, take
from tests.support.rig import order, wait_for


def test_retire_waits_for_every_group_and_for_the_successor(rig, unique):
    rig.create_source(1)
    rig.start()
    rig.send(order(1), order(2), order(3))
    last = rig.wait_for_records(rig.v1, 3)[-1].offset()
    path = rig.folder / "contract.yaml"
    before = path.read_bytes()
    commit(rig, f"{unique}-drained", rig.v1, {0: last + 1})
    commit(rig, f"{unique}-late", rig.v1, {0: last})

    with member(rig, f"{unique}-running", rig.v1, "consumer") as consumer:
        take(consumer, 3)
        blockers = step(rig, "retire", "--version", 1, code=1)["blockers"]
    assert [each["message"] for each in blockers] == [
        f"group '{unique}-late' has unread records on {rig.v1}",
        f"group '{unique}-running' is running on {rig.v1}",
    ]
    step(rig, "cutover", "--group", f"{unique}-late")
    assert not step(rig, "retire", "--version", 1, "--dry-run")["changed"]
    assert path.read_bytes() == before

    assert f"still needed: it writes {rig.v2}" in run(rig, "retire", "--version", 1).stdout
    assert path.read_bytes() == before.replace(b"state: live", b"state: retired", 1)
    assert not step(rig, "retire", "--version", 1)["changed"]
    assert list(refusal(rig, "retire", "--version", 2)) == ["last-version"]

    rig.stop()
    rig.save()
    rig.send(order(4))
    assert "behind" in refusal(rig, "retire", "--version", 1)["not-caught-up"]


def test_retire_refuses_stale_keys(rig):
    rig.versions[2]["rules"]["picky"] = "message.customer.id != 2"
    rig.create_source(1, cleanup_policy="compact")
    rig.start()
    rig.send(order(1), order(2), key="k")
    rig.wait_for_records(rig.dlq, 1)

    assert f"{rig.raw}/0/1" in refusal(rig, "retire", "--version", 1)["stale-keys"]
    rig.send(order(3), key="k")
    assert step(rig, "retire", "--version", 1)["changed"]


def test_run_keeps_writing_a_retired_version_until_its_last_group_has_moved(rig, unique):
    rig.create_source(1)
    rig.start()
    rig.send(order(1))
    rig.wait_for_records(rig.v1, 1)
    commit(rig, unique, rig.v1, {0: 0})
    rig.versions[1]["state"] = "retired"
    rig.restart()
    rig.send(order(2))

    rig.wait_for_records(rig.v1, 2)
    assert rig.status()["kept_for"] == {rig.v1: [unique]}
    step(rig, "cutover", "--group", unique)
    wait_for(lambda: rig.status()["outputs"][rig.v1]["state"] == "stopped")
    rig.send(order(3))
    rig.wait_for_records(rig.v2, 3)
    assert len(rig.read(rig.v1)) == 2

    with member(rig, f"{unique}-late", rig.v1, "consumer") as consumer:
        take(consumer, 2)
        assert f"-late' is running on {rig.v1}, which is no longer written" in run(rig, "status").stdout
    rig.stop()
    rig.cluster.admin.delete_topics([rig.v2])[rig.v2].result()
    wait_for(lambda: f"{rig.v2} was deleted" in run(rig, "status").stdout)


def edit(tmp_path, text):
    path = tmp_path / "contract.yaml"
    path.write_bytes(text.encode())
    return edited(Spot(SourceFile(path)) / "versions" / 1, "state", "retired").decode()


@pytest.mark.parametrize(
    ("before", "old", "new"),
    [
        ("\ufeff# é 𝄞\r\nversions:\r\n  1:\r\n    state: live   # why\r\n  2: {state: x}", "live", "retired"),
        ("versions:\n  '1':\n    state: \"Live\"\n", "Live", "retired"),
        ("versions:\r\n  1:\r\n    topic: a  # note\r\n", "topic", "state: retired\r\n    topic"),
        ("versions: {1: {topic: a}}", "topic", "state: retired, topic"),
        ("versions:\n  2: &base {state: live}\n  1:\n    <<: *base\n", "<<", "state: retired\n    <<"),
    ],
)
def test_the_edit_keeps_every_other_byte(tmp_path, before, old, new):
    assert edit(tmp_path, before) == before.replace(old, new)


@pytest.mark.parametrize(
    "text", ["{2: {state: &s live}, 1: {state: *s}}", "{1: {state: &s live}, 2: {state: *s}}"]
)
def test_a_shared_value_is_not_edited(tmp_path, text):
    with pytest.raises(Refused, match="cannot-edit"):
        edit(tmp_path, f"versions: {text}")


def test_a_hasty_retire_does_not_starve_a_group_that_was_between_runs(rig, unique):
    rig.create_source(1)
    rig.start()
    rig.send(order(1))
    commit(rig, unique, rig.v1, {0: rig.wait_for_records(rig.v1, 1)[0].offset() + 1})
    rig.versions[1]["state"] = "retired"
    rig.restart()
    wait_for(lambda: rig.status()["outputs"].get(rig.v1, {}).get("state") == "stopped")
    rig.send(order(2))
    with member(rig, unique, rig.v1) as consumer:
        assert take(consumer, 1)[0].key() == b"order-2"
