"""One whole migration under load, with the gateway killed during the backfill and at the join."""

import subprocess
import sys
from collections import Counter

from tests.migration.readers import member, refusal, step, take
from tests.support.load import load, wait_until_writing
from tests.support.rig import order, wait_for


def backfill_state(rig):
    return rig.status()["outputs"].get(rig.v2, {})


def test_the_consumer_that_moves_sees_each_order_exactly_once(rig):
    second = rig.versions.pop(2)
    second["rules"]["known-currency"] = "message.total.currency != 'GBP'"
    rig.create_source(3)
    rig.start()
    rig.send(*(order(number, order_id=f"early-{number}") for number in range(6000)))
    rig.send(*(order(number, order_id=f"pounds-{number}", currency="GBP") for number in range(20)))
    # Version 2 orders would be dead letters until the contract knows them.
    rig.versions[2] = second | {"state": "shadow"}
    rig.restart()
    seen = Counter()

    with load(rig, 300):
        with member(rig, rig.name, rig.v1) as consumer:
            seen.update(record.key() for record in take(consumer, 6100))

        rig.versions[2] = second
        rig.restart("--backfill-rate", "2000")
        wait_for(lambda: rig.status()["written"].get(rig.v2))
        assert backfill_state(rig)["state"] == "behind"
        rig.gateway.kill()
        rig.start("--backfill-rate", "4000")
        wait_for(lambda: backfill_state(rig).get("state") == "live", what=rig.log)
        rig.gateway.kill()
        rig.start()
        wait_until_writing(rig)

        assert rig.name in str(refusal(rig, "retire", "--version", 1))
        step(rig, "cutover", "--group", rig.name)
        for version in rig.versions.values():
            del version["rules"]["known-currency"]
        rig.restart()
        assert rig.command("dlq", "redrive", rig.folder, "--rule", "known-currency").returncode == 0
        step(rig, "verify", "--deep")
        step(rig, "retire", "--version", 1)
        rig.restart(save=False)
        wait_for(lambda: rig.status()["written"].get(rig.v2))

    sent = rig.read(rig.raw)
    good = [
        record.key() for record in sent if not record.key().startswith(b"key-") or int(record.key()[4:]) % 50
    ]
    rig.wait_for_records(rig.v2, len(good))
    with member(rig, rig.name, rig.v2) as consumer:
        seen.update(record.key() for record in take(consumer, len(good) - seen.total()))
        assert consumer.poll(1) is None
    assert seen == Counter(good)
    assert len(rig.read(rig.v1)) < len(good)
    assert rig.status()["outputs"][rig.v1]["state"] == "stopped"


def test_the_demo_tells_the_story_and_its_totals_add_up():
    result = subprocess.run(
        [sys.executable, "-m", "gateway", "demo"], capture_output=True, text=True, timeout=300
    )

    assert result.returncode == 0, result.stdout + result.stderr
    assert "1,188 delivered + 12 open dead letters = 1,200 sent" in result.stdout
    assert "Refused to retire" in result.stdout
