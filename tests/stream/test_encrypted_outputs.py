import json

from gateway.pipeline.ciphertext import Keyring
from tests.support.rig import SECRET, order


def test_encrypted_outputs_survive_a_rotation_and_verify(rig):
    rig.contract["protect"] = {"PII": "encrypt", "NAME": "encrypt"}
    for version in rig.versions.values():
        version["tags"]["$headers.from"] = ["PII"]
    rig.create_source(1)
    rig.start()
    rig.send(order(1), order(2, total_cents=-1), headers=[("from", b"CANARY")])
    rig.wait_for_records(rig.v2, 1)
    rig.wait_for_records(rig.dlq, 1)

    rig.environment["GATEWAY_SECRET"] = SECRET + "!"
    rig.restart()
    assert "GATEWAY_PREVIOUS_SECRETS" in rig.wait_for_hold(rig.v2, "secret-changed")["message"]
    rig.environment["GATEWAY_PREVIOUS_SECRETS"] = SECRET
    rig.restart()
    rig.send(order(3))
    records = rig.wait_for_records(rig.v2, 2)
    rig.wait_for_records(rig.v1, 2)

    keyring = Keyring.from_json(rig.command("keys", "export", rig.folder, "--tag", "PII").stdout)
    customers = [keyring.reveal(rig.decode(record))["customer"] for record in records]
    assert [each["email"] for each in customers] == ["customer1@example.com", "customer3@example.com"]
    assert all(each["name"].startswith("gwenc1:") for each in customers)
    assert keyring.decrypt(dict(records[0].headers())["from"]) == b"CANARY"

    shown = rig.command("dlq", "show", rig.folder).stdout
    assert "gwenc1:" in shown and "customer2@" not in shown and "CANARY" not in shown
    assert "customer2@" in rig.command("dlq", "show", rig.folder, "--reveal").stdout

    verified = rig.command("migrate", "verify", rig.folder, "--deep", "--format", "json")
    assert verified.returncode == 0, verified.stdout + verified.stderr
    assert [each["values_matched"] for each in json.loads(verified.stdout)["outputs"]] == [2, 2]
