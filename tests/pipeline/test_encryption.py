import json
from base64 import b64encode, urlsafe_b64decode

import pytest
from click.testing import CliRunner
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, AESSIV
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from gateway.cli import main
from gateway.contract.diagnostics import ContractError
from gateway.contract.load import load_contracts
from gateway.contract.weakening import is_weaker
from gateway.pipeline import ciphertext
from gateway.pipeline.ciphertext import MissingKey, Undecryptable, encryptor
from gateway.pipeline.keys import Keys
from gateway.pipeline.offline import OfflineContract
from gateway.pipeline.output_schema import output_schema, policies_by_path
from gateway.pipeline.protection import Protection
from gateway.schema.avro.writer import compile_writer
from gateway.stream.schemas import key_id
from tests.support.offline import (
    KEYS,
    array,
    decoded,
    encode,
    faults,
    load,
    logical,
    map_of,
    offline,
    parse,
    pipeline,
    record,
    tagged,
    write_contract,
)

MAIL, SECRET = "ann@example.com", "0123456789abcdef" * 2
PROTECT = {"PII": "encrypt", "ID": "encrypt-deterministic", "HEALTH": "encrypt", "M": "mask", "H": "hash"}
# Stored data depends on these, so every release must open them. docs/stored-formats.md quotes them.
RANDOM = "gwenc1:AQGjgpf-NW3cRVACeBcViGajO5qN3xZo70EEZ594-4PNHlU39e71ljyXYGjxA9kMfZfEIEmbN-1Gfn2Iu_-e27U="
DETERMINISTIC = "gwenc1:AgGjgpf-NW3cRZZNZ-dU4xTy9ji0Sy5DE2J5DHEyXYnIeHTs5aCwliFv"


def test_the_format_is_as_documented():
    def hkdf(material, info, length=32, salt=None):
        return HKDF(SHA256(), length, salt, b"gateway/v1/" + info).derive(material)

    key = hkdf(SECRET.encode(), b"tag/PII")
    gcm, siv = urlsafe_b64decode(RANDOM[7:]), urlsafe_b64decode(DETERMINISTIC[7:])
    by_gcm = AESGCM(hkdf(key, b"aes-gcm", salt=gcm[10:22])).decrypt(
        gcm[22:34], gcm[34:], b"gwenc1:" + gcm[:10]
    )
    by_siv = AESSIV(hkdf(key, b"aes-siv", 64)).decrypt(siv[10:], [b"gwenc1:" + siv[:10]])

    assert (gcm[:10], siv[:10]) == (b"\1\1" + hkdf(key, b"tag-id", 8), b"\2\1" + hkdf(key, b"tag-id", 8))
    assert (by_gcm, by_siv) == (MAIL.encode(), b"\0" + MAIL.encode())
    assert KEYS.keyring(["PII"]).reveal([RANDOM, DETERMINISTIC]) == [MAIL, MAIL]
    assert encryptor([KEYS.for_tag("PII")], deterministic=True)(MAIL.encode()) == DETERMINISTIC.encode()


@pytest.mark.parametrize("tag", ["PII", "ID"])
@pytest.mark.parametrize(
    ("type_", "value"),
    [
        ("string", "zoë CANARY"),
        ("string", ""),
        ("string", "gwenc1:CANARY"),
        ("bytes", b"\xffCANARY"),
        (["null", "string"], "CANARY"),
        (map_of(array(record("I", s="string"))), {"CANARY": [{"s": "CANARY"}]}),
    ],
)
def test_only_the_tags_key_opens_a_value(tmp_path, tag, type_, value):
    schema = record(a=tagged(type_, tag))
    contract = load(tmp_path, schema, protect=PROTECT)
    process, data = pipeline(contract, schema).process, encode(schema, {"a": value})
    first, second = process(data, None, None, 0), process(data, None, None, 0)
    (written,) = decoded(contract.outputs, first)

    assert b"CANARY" not in first[1] and written != {"a": value}
    assert (first == second) is (tag == "ID")
    assert KEYS.keyring([tag]).reveal(written) == {"a": value}
    assert KEYS.keyring(PROTECT.keys() - {tag}).reveal(written) == written


def test_a_value_with_several_tags_needs_the_key_of_each_that_the_output_hides(tmp_path):
    version = record(a="string"), {"tags": {"a": ["PII", "M"]}, "also": {"b": {"protect": {"M": "keep"}}}}
    values = offline(tmp_path, version, protect=PROTECT).check_value({"a": MAIL}).values

    assert KEYS.keyring(["PII", "M"]).decrypt(values["v1"]["a"]) == MAIL
    assert KEYS.keyring(["PII"]).decrypt(values["b"]["a"]) == MAIL
    with pytest.raises(MissingKey):
        KEYS.keyring(["PII"]).decrypt(values["v1"]["a"])


@pytest.mark.parametrize("text", [RANDOM, DETERMINISTIC])
def test_damaged_ciphertext_is_refused(text):
    cut = [text[:end] for end in range(len(text))]
    changed = [text[:at] + ("A" if text[at] != "A" else "B") + text[at + 1 :] for at in range(len(text) - 3)]
    for damaged in [*cut, *changed, "gwenc1:é"]:
        with pytest.raises(Undecryptable):
            KEYS.keyring(["PII"]).decrypt(damaged)


def test_verification_compares_what_ciphertext_holds_and_who_can_open_it():
    def meaning(tag, clear):
        encrypted = encryptor([KEYS.for_tag(tag)], deterministic=False)(clear.encode()).decode()
        return KEYS.keyring(PROTECT).comparable(encrypted)

    expected, *others = KEYS.keyring(PROTECT).comparable([RANDOM, DETERMINISTIC, MAIL])

    assert meaning("PII", MAIL) == expected
    assert expected not in [meaning("PII", "other"), meaning("HEALTH", MAIL), *others]


def test_a_long_run_moves_on_to_new_keys(monkeypatch):
    monkeypatch.setattr(ciphertext, "_VALUES_PER_SALT", 2)
    values = list(map(encryptor([KEYS.for_tag("PII")], deterministic=False), [b"x"] * 6))

    assert len({urlsafe_b64decode(each[7:])[10:22] for each in values}) == 3
    assert KEYS.keyring(["PII"]).reveal(values) == [b"x"] * 6


@pytest.mark.parametrize(
    ("type_", "tags"),
    [("long", {"a": "PII"}), (logical("string", "uuid"), {"a": "ID"}), ("string", {"$key": "PII"})],
)
def test_a_policy_that_cannot_fit_is_refused(tmp_path, type_, tags):
    with pytest.raises(ContractError, match="policy-misfit"):
        load(tmp_path, (record(a=type_), {"tags": tags}), protect=PROTECT)


def test_keys_and_headers_are_encrypted_once_and_a_key_joins_its_field(tmp_path):
    tags = {"a": "ID", "$key": "ID", "$headers.from": "PII"}
    contract = offline(tmp_path, (record(a="string"), {"tags": tags}), protect=PROTECT)
    protect = Protection(contract.contract.outputs[0], KEYS).envelope()
    key, headers = protect(MAIL.encode(), [("from", b"\xff"), ("from", None)])

    assert key.decode() == contract.check_value({"a": MAIL}).values["v1"]["a"]
    assert headers[0][1] != b"\xff"
    assert KEYS.keyring(["PII"]).reveal(headers) == [("from", b"\xff"), ("from", None)]
    assert protect(key, headers) == (key, headers)


def test_an_untagged_key_must_not_give_an_encrypted_value_away(tmp_path):
    contract = offline(tmp_path, record(a=tagged("string", "PII")), protect=PROTECT)

    assert faults(contract.check_value({"a": MAIL}, key=MAIL.encode()).violations) == [
        ("exposed-in-key", "a")
    ]


@pytest.mark.parametrize(("tag", "keys"), [("PII", KEYS), ("ID", KEYS), ("PII", Keys("x" * 32))])
def test_a_chained_contract_does_not_encrypt_twice(tmp_path, tag, keys):
    schema = record(a="string")
    write_contract(tmp_path / "a", (schema, {"tags": {"a": "PII"}}), name="a", protect=PROTECT)
    renamed = record(b=tagged("string", tag)), {"upgrade": {"$jsonata": '{"b": a}'}}
    second_versions = (schema, {"tags": {"a": tag}, "topic": "end"}), renamed
    write_contract(tmp_path / "b", *second_versions, name="b", source="v1", protect=PROTECT)
    first, second = load_contracts(tmp_path)
    writer = parse(json.loads(output_schema(first.outputs[0])))
    verdict = OfflineContract(second, keys).check_bytes(compile_writer(writer.type)({"a": RANDOM}), writer)

    assert verdict.values == {"end": {"a": RANDOM}, "v2": {"b": RANDOM}}


@pytest.mark.parametrize(
    ("type_", "tag", "secrets"),
    [
        ("string", "M", 0),
        (map_of("string"), "M", 1),
        ("string", "H", 1),
        ("string", "ID", 1),
        ("string", "PII", 2),
    ],
)
def test_only_random_encryption_rotates_without_a_hold(tmp_path, type_, tag, secrets):
    output, rotated = (
        load(tmp_path, record(a=tagged(type_, tag)), protect=PROTECT).outputs[0],
        Keys("x" * 32, [KEYS]),
    )

    assert key_id(output, rotated) == (rotated.id, KEYS.id)[:secrets]


def test_stored_protection_names_the_keys(tmp_path):
    contract = load(tmp_path, (record(a="string"), {"tags": {"a": ["PII", "HEALTH"]}}), protect=PROTECT)

    assert policies_by_path(contract.outputs[0]) == {"a": "encrypt HEALTH PII", "$key": "keep"}


@pytest.mark.parametrize(
    ("old", "new", "weaker"),
    [
        ("encrypt A", "encrypt-deterministic A", True),
        ("encrypt A", "hash", True),
        ("encrypt A", "mask", True),
        ("encrypt A", "encrypt B", True),
        ("encrypt A B", "encrypt A", True),
        ("hash", "encrypt A", True),
        ("mask", "encrypt A", True),
        ("redact", "encrypt A", True),
        ("from-a-later-release", "hash", True),
        ("encrypt A", "encrypt A B", False),
        ("encrypt-deterministic A", "encrypt A", False),
        ("encrypt-deterministic A", "hash", False),
        ("encrypt A", "redact", False),
        ("mask", "hash", False),
    ],
)
def test_protection_is_weaker_if_anyone_learns_more(old, new, weaker):
    assert is_weaker(old=old, new=new) is weaker


def keys_command(*arguments, text=None, **environment):
    return CliRunner().invoke(main, ["keys", *map(str, arguments)], input=text, env=environment)


@pytest.mark.parametrize(
    "previous", ["{}", "y" * 32 + ",{}", "a secret, with a comma, and long enough\r\n{}\r\n", "file"]
)
def test_a_consumer_decrypts_across_a_rotation(tmp_path, previous):
    write_contract(tmp_path, record(a=tagged("string", "PII")), protect=PROTECT)
    (tmp_path / "old").write_bytes(f"\ufeff{SECRET}\r\n\r\n".encode())
    setting = {"_FILE": str(tmp_path / "old")} if previous == "file" else {"": previous.format(SECRET)}
    environment = {f"GATEWAY_PREVIOUS_SECRETS{suffix}": text for suffix, text in setting.items()}
    exported = keys_command("export", tmp_path, "--tag", "PII", GATEWAY_SECRET="x" * 32, **environment)
    (tmp_path / "keys.json").write_text(exported.stdout)
    new = encryptor([Keys("x" * 32).for_tag("PII")], deterministic=False)('"é"'.encode()).decode()
    line = f'{{"n": 1.10, "a": "{new}", "b": "{b64encode(RANDOM.encode()).decode()}"}}'

    result = keys_command("decrypt", "--key-file", tmp_path / "keys.json", text=f"\ufeff{RANDOM}\r\n{line}\n")

    assert SECRET not in exported.stdout
    opened = f'{{"n": 1.10, "a": "\\"é\\"", "b": "{b64encode(MAIL.encode()).decode()}"}}'
    assert (result.exit_code, result.stdout.splitlines()) == (0, [MAIL, opened])


def test_the_commands_say_what_is_wrong(tmp_path):
    write_contract(tmp_path, record(a=tagged("string", "PII")), protect=PROTECT)
    (tmp_path / "keys.json").write_text(KEYS.keyring(["HEALTH"]).to_json())
    export = ("export", tmp_path, "--tag")

    for result, code, words in [
        (keys_command(*export, "PIJ", GATEWAY_SECRET=SECRET), 2, "'PII'"),
        (keys_command(*export, "PII", GATEWAY_SECRET=""), 2, "set GATEWAY_SECRET"),
        (
            keys_command(*export, "PII", GATEWAY_SECRET=SECRET, GATEWAY_PREVIOUS_SECRETS="CANARY"),
            2,
            "32 char",
        ),
        (keys_command("decrypt", "--key-file", tmp_path / "v1.avsc"), 2, "not a key file"),
        (keys_command("decrypt", "--key-file", tmp_path / "keys.json", text=RANDOM), 1, "needs the key"),
    ]:
        assert (result.exit_code, words in result.stderr, "CANARY" in result.output) == (code, True, False)
