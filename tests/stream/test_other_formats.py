"""Exactly once, protection, cutover and redrive in JSON and in Protobuf, with confluent-kafka's serdes."""

import json
from collections import Counter

import pytest

from gateway.pipeline.keys import Keys
from tests.migration.readers import commit, member, step, take
from tests.support.load import load, wait_until_writing
from tests.support.rig import SECRET, order


@pytest.mark.parametrize("format_", ["JSON", "PROTOBUF"])
def test_a_whole_migration(rig, format_):
    rig.use_format(format_)
    rig.create_source()
    rig.start()
    rig.send(order(1, order_id="pounds", currency="GBP", email="CANARY@example.com", customer_name="CANARY"))
    seen = Counter()

    with load(rig, 500):
        wait_until_writing(rig)
        commit(rig, rig.name, rig.v1, {0: 0, 1: 0})
        with member(rig, rig.name, rig.v1) as consumer:
            seen.update(record.key() for record in take(consumer, 100))
        rig.gateway.kill()
        del rig.versions[1]["rules"]["known-currency"]
        rig.start()
        wait_until_writing(rig)
    rig.assert_exactly_once()

    step(rig, "cutover", "--group", rig.name)
    shown = rig.command("dlq", "show", rig.folder, "--rule", "known-currency", "--format", "json").stdout
    assert json.loads(shown)["value"]["customer_name"] == "C***"
    assert rig.command("dlq", "redrive", rig.folder, "--rule", "known-currency").returncode == 0
    step(rig, "verify", "--deep")
    rehearsal = json.dumps(step(rig, "rehearse", code=1))
    assert "positive-total" in rehearsal and "<protected>" in rehearsal and "@example.com" not in rehearsal

    sent = [record.key() for record in rig.read(rig.raw)]
    good = [key for key in sent if key == b"pounds" or int(key[4:]) % 50]
    with member(rig, rig.name, rig.v2) as consumer:
        seen.update(record.key() for record in take(consumer, len(good) - seen.total()))
    assert seen == Counter(good)

    written = {topic: rig.read(topic) for topic in (rig.v1, rig.v2, rig.dlq)}
    old, new = (next(rig.decode(r) for r in written[t] if r.key() == b"pounds") for t in (rig.v1, rig.v2))
    hashed = Keys(SECRET).hmac(b"CANARY@example.com").hex()
    assert (old["email"], new["customer"]["email"], new["total"]["currency"]) == (hashed, hashed, "GBP")
    for record in (each for records in written.values() for each in records):
        assert b"@example.com" not in record.value() and b"CANARY" not in record.value()

    drafts = rig.folder.parent / "drafts"
    drafted = rig.command("init", "draft", "--from-topic", rig.v2, "--dir", drafts)
    assert drafted.returncode == 0 and "Next: gateway run" in drafted.stdout, drafted.stdout + drafted.stderr
