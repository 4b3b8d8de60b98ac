import json
import random
from concurrent.futures import ThreadPoolExecutor

from tests.support.rig import SECRET, header, order, source_of, wait_for


def dlq(rig, *arguments, **environment):
    result = rig.command("dlq", *arguments[:1], rig.folder, "--format", "json", *arguments[1:], **environment)
    assert "Traceback" not in result.stderr, result.stderr
    return result.returncode, [json.loads(line) for line in result.stdout.splitlines()]


def allow_any_currency(rig):
    del rig.versions[1]["rules"]["known-currency"]


def test_list_and_show_protect_tagged_values_unless_revealed(rig):
    rig.create_source(1)
    rig.start()
    canary = order(1, email="CANARY@example.com", customer_name="CANARY Name", currency="XXX")
    rig.send(canary, canary | {"total_cents": 0}, rig.encode(canary)[:-3], order(2))
    rig.wait_for_records(rig.dlq, 3)

    _, (listed,) = dlq(rig, "list")
    _, shown = dlq(rig, "show")
    _, revealed = dlq(rig, "show", "--reveal")
    _, (sealed,) = dlq(rig, "show", "--record", "0/1", GATEWAY_SECRET="")
    _, (other_secret,) = dlq(rig, "show", "--rule", "truncated", "--reveal", GATEWAY_SECRET=SECRET + "!")
    text = rig.command("dlq", "list", rig.folder).stdout

    assert listed["open"] == 3
    assert {cause["rule"]: cause["count"] for cause in listed["causes"]} == {
        "known-currency": 2,
        "positive-total": 1,
        "truncated": 1,
    }
    assert "2  rules: known-currency (currency)" in text
    assert (shown[0]["key"], shown[0]["value"]["currency"], shown[0]["value"]["customer_name"]) == (
        "order-1",
        "XXX",
        "C***",
    )
    assert "withheld" in shown[2]
    assert "no secret" in sealed["withheld"]
    assert "another secret" in other_secret["withheld"]
    assert "CANARY" not in f"{listed} {shown} {sealed} {other_secret} {text}"
    assert revealed[0]["value"]["email"] == "CANARY@example.com"
    assert "bytes" in revealed[2]
    assert rig.command("dlq", "show", rig.folder, "--reveal", GATEWAY_SECRET="").returncode == 1


def test_a_redrive_goes_only_to_the_outputs_missed_and_only_once(rig):
    rig.versions[2]["rules"]["small"] = "message.total.cents < 1000"
    rig.create_source(1)
    rig.start()
    rig.send(
        order(0, currency="GBP"), order(1, total_cents=5000), order(2, total_cents=0), order(3), timestamp=7
    )
    rig.wait_for_records(rig.dlq, 3)
    allow_any_currency(rig)
    del rig.versions[2]["rules"]["small"]
    rig.restart()

    _, (planned,) = dlq(rig, "redrive", "--dry-run")
    assert (planned["delivered"], len(rig.read(rig.v2))) == ({rig.v1: 1, rig.v2: 2}, 1)
    for *selection, count in [
        ("--output", rig.v1, 2),
        ("--since", "2100-01-01T00:00:00Z", 0),
        ("--until", "2000-01-01T00:00:00Z", 0),
        ("--since", "2000-01-01T00:00:00Z", "--until", "2100-01-01T00:00:00Z", 3),
    ]:
        assert dlq(rig, "list", *selection)[1][0]["open"] == count
    code, (filtered,) = dlq(rig, "redrive", "--rule", "small")
    assert (code, filtered["delivered"]) == (0, {rig.v2: 1})
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: dlq(rig, "redrive"), range(3)))
    rig.send(order(4))

    assert [code for code, _ in results] == [1, 1, 1]
    assert sorted(len(tally["delivered"]) for _, (tally,) in results) == [0, 0, 2]
    old, new = rig.wait_for_records(rig.v1, 4), rig.wait_for_records(rig.v2, 4)
    assert [rig.decode(record)["order_id"][-1] for record in old] == list("1304")
    assert [rig.decode(record)["id"][-1] for record in new] == list("3104")
    assert [source_of(record)[1] for record in new] == [3, 4, 4, 4]
    assert [header(record, "gateway.origin") for record in new] == [
        None,
        f"{rig.raw}/0/1",
        f"{rig.raw}/0/0",
        None,
    ]
    assert (new[2].key(), new[2].timestamp()[1]) == (b"order-0", 7)
    _, (listed,) = dlq(rig, "list")
    assert (listed["open"], listed["settled"], len(rig.read(rig.dlq))) == (1, 2, 3)


def test_a_redrive_that_is_killed_delivers_each_record_once(rig):
    rig.create_source(2)
    rig.start()
    bad = rig.encode(order(0, currency="GBP"))
    for number in range(30_000):
        rig.producer.produce(rig.raw, bad, f"key-{number}")
    rig.send()
    wait_for(lambda: rig.status()["written"].get(rig.dlq) == 30_000)
    allow_any_currency(rig)
    rig.stop()
    rig.save()

    assert dlq(rig, "redrive", "--wait", "0")[0] == 3
    rig.start()
    wait_for(lambda: rig.status()["written"].get(rig.v1))
    rig.gateway.kill()
    assert len(rig.read(rig.v1)) < 30_000
    rig.start()

    for topic in (rig.v1, rig.v2):
        assert len({record.key() for record in rig.wait_for_records(topic, 30_000)}) == 30_000


def test_a_redrive_never_overwrites_a_newer_value_or_revives_a_deleted_key(rig):
    rig.create_source(1, cleanup_policy="compact")
    rig.start()
    rig.send(*(order(number, currency="GBP") for number in (1, 2, 3)), order(1))
    rig.send(None, key="order-2")
    rig.wait_for_records(rig.v1, 2)
    allow_any_currency(rig)
    rig.restart()

    code, (tally,) = dlq(rig, "redrive")

    assert (code, tally["superseded"]) == (0, {rig.v1: 2, rig.v2: 2})
    latest = {record.key(): record.value() and rig.decode(record)["currency"] for record in rig.read(rig.v1)}
    assert latest == {b"order-1": "EUR", b"order-2": None, b"order-3": "GBP"}


def test_a_pointer_is_redriven_from_the_source(rig):
    rig.create_source(1)
    rig.cluster.ensure_topic(rig.dlq, partitions=1, config={"max.message.bytes": "3000"})
    rig.start()
    coupon = random.Random(1).randbytes(5000).hex()
    rig.send(order(1, currency="GBP", coupon=coupon))
    assert header(rig.wait_for_records(rig.dlq, 1)[0], "gateway.dlq.payload") == "pointer"
    allow_any_currency(rig)
    rig.restart()

    assert dlq(rig, "redrive")[0] == 0

    assert rig.decode(rig.wait_for_records(rig.v2, 1)[0])["coupon"] == coupon


def test_show_hides_what_only_the_next_version_tags(rig):
    rig.contract["source"] = rig.v1
    del rig.versions[1]["tags"], rig.versions[2]["downgrade"]
    rig.versions[2]["rules"]["picky"] = "message.customer.id != 1"
    rig.versions[2]["upgrade"]["total.cents"] = "message.total_cents / message.customer_id"
    rig.create_source(1)
    rig.start()
    rig.send(order(1, customer_name="CANARY"), order(0, customer_name="CANARY"))
    rig.wait_for_records(rig.dlq, 2)

    _, (upgraded, stuck) = dlq(rig, "show")

    assert upgraded["value"]["customer"]["name"] == "C***"
    assert (stuck["value"]["customer_name"], stuck["value"]["customer_id"]) == ("<protected>", 0)
    assert "CANARY" not in f"{upgraded} {stuck}"


def test_a_redrive_before_the_first_run_has_nothing_to_do(rig):
    rig.save()

    code, (tally,) = dlq(rig, "redrive")

    assert (code, tally["delivered"]) == (0, {})
