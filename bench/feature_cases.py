"""Contracts that each use one feature, with their records and the same work by hand on fastavro."""

import json
import os
from base64 import urlsafe_b64encode
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from itertools import count, product
from pathlib import Path
from random import Random
from typing import Any, TypeAlias

import fastavro
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, AESSIV
from ruamel.yaml import YAML

from bench.formats import CODECS, CONTRACT, schema_file
from bench.orders import WORKLOADS
from bench.peers.loop import BadRecord
from bench.peers.protection import Protection
from bench.peers.rules import check, upgrade
from bench.stage import BenchError
from bench.workload import SECRET
from gateway.contract.tags import REDACTED
from gateway.pipeline.ciphertext import PREFIX, derive
from gateway.pipeline.keys import Keys
from gateway.schema.formats import support_for
from gateway.schema.model import Format

Value: TypeAlias = dict[str, Any]
# Checks a decoded record, and gives its value for each output in turn. It may change the record.
ByHand: TypeAlias = Callable[[Value], Sequence[Value]]

SIZES = {"100 B": 100, "1 KB": 1000, "10 KB": 10_000, "100 KB": 100_000}
_PROTECTION = Protection(SECRET)
_hash = _PROTECTION.hash


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    name: str
    # Without its name and source. Each version has its schema's text, and its format if not Avro.
    contract: dict[str, Any]
    # Each payload is all that follows the schema's ID.
    payloads: Callable[[Random], Iterator[bytes]]
    by_hand: ByHand | None = None
    # The producers' schema, if it is not the first version's.
    writer: str = ""
    # False where ciphertext is random, so that it is compared by its meaning.
    repeatable: bool = True
    all_bad: bool = False
    formats: dict[int, Format] = field(default_factory=dict)


def plain_schema(text: str) -> Any:
    """Logical types stay as numbers and bytes, which spares fastavro work that the gateway does."""

    def plain(node: dict[str, Any]) -> dict[str, Any]:
        return {name: part for name, part in node.items() if name != "logicalType"}

    return fastavro.parse_schema(json.loads(text, object_hook=plain))


def encode(schema: Any, value: Value) -> bytes:
    buffer = BytesIO()
    fastavro.schemaless_writer(buffer, schema, value)
    return buffer.getvalue()


def _encoded(text: str, make: Callable[[Random], Value]) -> Callable[[Random], Iterator[bytes]]:
    return lambda rng: map(partial(encode, plain_schema(text)), (make(rng) for _ in count()))


def _record(name: str, /, **fields: Any) -> Value:
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def _list(items: Any) -> Value:
    return {"type": "array", "items": items}


def _event(body: Any, **more: Any) -> str:
    return json.dumps(_record("Event", id="long", email="string", body=body, **more))


def _words(rng: Random, length: int) -> str:
    return rng.randbytes(length // 2).hex()


def _line(rng: Random) -> Value:
    return {"sku": _words(rng, 10), "quantity": rng.randint(1, 9), "cents": rng.randint(1, 99_999)}


def _sparse(rng: Random, width: int) -> Value:
    return {f"f{n}": rng.randrange(1000) if rng.random() < 0.1 else None for n in range(width)}


def _nullable(width: int) -> Value:
    return _list(_record("Row", **{f"f{n}": ["null", "long"] for n in range(width)}))


def _payment(rng: Random) -> Value:
    return {"amount": rng.randrange(2**24, 2**31).to_bytes(4), "at": 1_798_000_000_000 + rng.randrange(10**9)}


_LINE = _record("Line", sku="string", quantity="int", cents="long")
_PAYMENT = _record(
    "Payment",
    amount={"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2},
    at={"type": "long", "logicalType": "timestamp-millis"},
)


def _times(item: Callable[[Random], Any], item_bytes: int) -> Callable[[Random, int], list[Any]]:
    return lambda rng, size: [item(rng) for _ in range(max(size // item_bytes, 1))]


# The type of a record's body, and what makes one of about so many bytes.
_SHAPES: dict[str, tuple[Any, Callable[[Random, int], Any]]] = {
    "long string": ("string", _words),
    "small records": (_list(_LINE), _times(_line, 15)),
    "map": (
        {"type": "map", "values": "string"},
        lambda rng, size: {_words(rng, 8): _words(rng, 10) for _ in range(size // 20)},
    ),
    "doubles": (_list("double"), _times(Random.random, 8)),
    "50 nullable fields": (_nullable(50), _times(partial(_sparse, width=50), 60)),
    "decimals and timestamps": (_list(_PAYMENT), _times(_payment, 11)),
}


def _version(topic: str, schema: str, *tagged: str, **more: Any) -> dict[str, Any]:
    return {"topic": topic, "schema": schema, "tags": {path: ["PII"] for path in tagged}, **more}


def _checked(event: Value, hide: Callable[[str], str] = _hash) -> list[Value]:
    if event["id"] <= 0:
        raise BadRecord("has-id")
    event["email"] = hide(event["email"])
    return [event]


def _event_case(
    name: str,
    shape: tuple[Any, Callable[[Random, int], Any]] = _SHAPES["small records"],
    size: int = 100,
    *,
    by_hand: ByHand = _checked,
    policy: str = "hash",
    rules: dict[str, str] | None = None,
    tagged: Sequence[str] = (),
    later: Sequence[dict[str, Any]] = (),
    written: Any = None,
) -> Case:
    """One rule and one protected field, and whatever else is given."""
    body_type, make_body = shape

    def make(rng: Random) -> Value:
        return {"id": rng.randint(1, 10**9), "email": f"{_words(rng, 8)}@example.com"} | {
            "body": make_body(rng, size - 26)
        }

    rules = {"has-id": "message.id > 0", **(rules or {})}
    first = _version("v1", _event(body_type), "email", *tagged, rules=rules)
    return Case(
        name=name,
        contract={"protect": {"PII": policy}, "versions": dict(enumerate([first, *later], 1))},
        payloads=_encoded(_event(written or body_type), make),
        by_hand=by_hand,
        writer=_event(written) if written else "",
        repeatable=policy != "encrypt",
    )


def _shapes() -> Iterator[Case]:
    for (name, shape), (label, size) in product(_SHAPES.items(), SIZES.items()):
        yield _event_case(f"{name}, {label}", shape, size)
    wide = _nullable(2000), _times(partial(_sparse, width=2000), 2400)
    yield _event_case("2,000 nullable fields, 100 KB", wide, SIZES["100 KB"])


def _work_on_items() -> Iterator[Case]:
    """Here the list cannot be copied as it is."""

    def ruled(event: Value) -> list[Value]:
        for line in event["body"]:
            if line["quantity"] <= 0:
                raise BadRecord("each")
        return _checked(event)

    def hashed(event: Value) -> list[Value]:
        for line in event["body"]:
            line["sku"] = _hash(line["sku"])
        return _checked(event)

    def mapped(event: Value) -> list[Value]:
        lines = [{"product": x["sku"], "quantity": x["quantity"], "cents": x["cents"]} for x in event["body"]]
        return [*_checked(event), event | {"body": lines}]

    def with_default(event: Value) -> list[Value]:
        for item in event["body"]:
            item["note"] = ""
        return _checked(event)

    renamed = _event(_list(_record("Line", product="string", quantity="int", cents="long")))
    second = _version("v2", renamed, "email", upgrade={"body[].product": "item.sku"})
    each = {"each": "message.body.all(line, line.quantity > 0)"}
    for label in ("100 B", "1 KB", "100 KB"):
        case = partial(_event_case, size=SIZES[label])
        yield case(f"rule on each item, {label}", by_hand=ruled, rules=each)
        yield case(f"hash in each item, {label}", by_hand=hashed, tagged=["body[].sku"])
        yield case(f"mapping of each item, {label}", by_hand=mapped, later=[second])
        for name in ("small records", "50 nullable fields", "decimals and timestamps"):
            old, make = _SHAPES[name]
            added = [*old["items"]["fields"], {"name": "note", "type": "string", "default": ""}]
            shape = _list(old["items"] | {"fields": added}), make
            yield case(f"older writer of {name}, {label}", shape, by_hand=with_default, written=old)


def _rules() -> Iterator[Case]:
    kinds: list[tuple[str, Callable[[Value, int], bool]]] = [
        ("message.id != -{}", lambda event, n: event["id"] != -n),
        ("size(message.email) < 100 + {}", lambda event, n: len(event["email"]) < 100 + n),
        ("!message.email.startsWith('x{}')", lambda event, n: not event["email"].startswith("x")),
        ("size(message.body) != 1000 + {}", lambda event, n: len(event["body"]) != 1000 + n),
    ]

    def ruled(tests: list[tuple[Callable[[Value, int], bool], int]], event: Value) -> list[Value]:
        for holds, number in tests:
            if not holds(event, number):
                raise BadRecord("rule")
        return _checked(event)

    for total in (1, 5, 50):
        chosen = {number: kinds[number % len(kinds)] for number in range(1, total)}
        yield _event_case(
            f"rules: {total}",
            rules={f"rule-{number}": text.format(number) for number, (text, _) in chosen.items()},
            by_hand=partial(ruled, [(holds, number) for number, (_, holds) in chosen.items()]),
        )


def _protections() -> Iterator[Case]:
    key = Keys(SECRET).for_tag("PII")
    salt, random_header, fixed_header = os.urandom(12), b"\1\1" + key.id, b"\2\1" + key.id
    gcm = AESGCM(derive(key.key, "aes-gcm", salt=salt))
    siv = AESSIV(derive(key.key, "aes-siv", 64))

    def encrypt(text: str) -> str:
        nonce = os.urandom(12)
        sealed = gcm.encrypt(nonce, text.encode(), PREFIX + random_header)
        return (PREFIX + urlsafe_b64encode(random_header + salt + nonce + sealed)).decode()

    def encrypt_alike(text: str) -> str:
        sealed = siv.encrypt(b"\0" + text.encode(), [PREFIX + fixed_header])
        return (PREFIX + urlsafe_b64encode(fixed_header + sealed)).decode()

    policies: dict[str, Callable[[str], str]] = {
        "keep": str,
        "mask": _PROTECTION.mask,
        "redact": lambda _text: REDACTED,
        "hash": _hash,
        "encrypt": encrypt,
        "encrypt-deterministic": encrypt_alike,
    }
    for policy, hide in policies.items():
        yield _event_case(f"protect: {policy}", policy=policy, by_hand=partial(_checked, hide=hide))


def _migrations() -> Iterator[Case]:
    def schema(**fields: Any) -> str:
        return json.dumps(_record("Event", **fields, body=_list(_LINE)))

    def renamed(event: Value) -> list[Value]:
        _checked(event)
        return [event, {"id": event["id"], "contact": event["email"], "body": event["body"]}]

    def chained(event: Value) -> list[Value]:
        first, second = renamed(event)
        return [first, second, {"ref": str(event["id"]), "contact": event["email"], "body": event["body"]}]

    second = partial(_version, "v2", schema(id="long", contact="string"), "contact")
    third = _version(
        "v3", schema(ref="string", contact="string"), "contact", upgrade={"ref": "string(message.id)"}
    )
    for label in ("100 B", "1 KB", "100 KB"):
        case = partial(_event_case, size=SIZES[label])
        in_jsonata = second(upgrade={"$jsonata": "{'id': id, 'contact': email, 'body': body}"})
        yield case(f"JSONata, {label}", by_hand=renamed, later=[in_jsonata])
        in_cel = second(upgrade={"contact": "message.email"})
        yield case(f"three versions, {label}", by_hand=chained, later=[in_cel, third])


def _bad_records() -> Iterator[Case]:
    good = _event_case("")
    schema = good.contract["versions"][1]["schema"]
    unprotected = {"versions": {1: _version("v1", schema, rules={"has-id": "message.id > 0"})}}
    faults: dict[str, Callable[[Random], Iterator[bytes]]] = {
        "a rule": _encoded(schema, lambda rng: {"id": 0, "email": _words(rng, 60), "body": [_line(rng)]}),
        "cut short": lambda rng: (payload[:-3] for payload in good.payloads(rng)),
    }
    for (fault, payloads), (how, contract) in product(
        faults.items(), {"sealed": good.contract, "in the clear": unprotected}.items()
    ):
        name = f"all bad: {fault}, {how}"
        yield Case(name=name, contract=contract, payloads=payloads, by_hand=_checked, all_bad=True)


def _orders() -> Iterator[Case]:
    def by_hand(order: Value) -> list[Value]:
        check(order)
        order["customer_name"] = _PROTECTION.mask(order["customer_name"])
        order["email"] = _hash(order["email"])
        return [order, upgrade(order) | {"coupon": order["coupon"]}]

    def payloads(format_: Format, rng: Random) -> Iterator[bytes]:
        return (record.payload for record, _ in WORKLOADS[format_.lower()].generate(rng.getrandbits(32), 0))

    for source, target in product(CODECS, repeat=2):
        versions = (document := YAML(typ="safe").load(CONTRACT / "contract.yaml"))["versions"]
        formats = {1: source, 2: target}
        for number, format_ in formats.items():
            versions[number]["schema"] = schema_file(format_, number).read_text()
        versions[1]["tags"]["email"] = ["PII"]
        yield Case(
            name=f"orders, {source.lower()} to {target.lower()}",
            contract={"protect": document["protect"], "versions": versions},
            payloads=partial(payloads, source),
            by_hand=by_hand if source == target == "AVRO" else None,
            formats=formats,
        )


def _first(folder: Path, pattern: str) -> Path:
    if found := min(folder.glob(pattern), default=None):
        return found
    raise BenchError(f"{folder} has no {pattern}")


def _real(folder: Path) -> Iterator[Case]:
    """Alerts as telescopes sent them, with and without their images, and made-up changes to a table."""

    def without_images(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: without_images(part) for name, part in value.items()}
        return b"" if isinstance(value, bytes) else value

    def alert_case(name: str, schema: str, alerts: list[Value], identifier: str) -> Case:
        def by_hand(alert: Value) -> list[Value]:
            if alert[identifier] <= 0:
                raise BadRecord("has-id")
            return [alert]

        version = _version("v1", schema, rules={"has-id": f"message.{identifier} > 0"})
        payloads = _encoded(schema, lambda rng: rng.choice(alerts))
        return Case(name=name, contract={"versions": {1: version}}, payloads=payloads, by_hand=by_hand)

    for name, pattern, identifier in (
        ("ZTF", "ztf-alert/*", "candid"),
        ("LSST", "fink-lsst/*", "diaSourceId"),
    ):
        with _first(folder, f"{pattern}.avro").open("rb") as file:
            blocks: Any = fastavro.block_reader(file)
            schema = blocks.metadata["avro.schema"]
            parsed = plain_schema(schema)
            alerts: list[Any] = [
                fastavro.schemaless_reader(block.bytes_, parsed, None)
                for block in blocks
                for _ in range(block.num_records)
            ]
        yield alert_case(f"{name} alerts", schema, alerts, identifier)
        yield alert_case(f"{name} alerts, no images", schema, list(map(without_images, alerts)), identifier)

    def change(rng: Random) -> Value:
        row = {name: _words(rng, 12) for name in ("first_name", "last_name", "email")} | {"id": 1001}
        texts = "version", "connector", "name", "db", "table", "file"
        source: Value = {name: _words(rng, 8) for name in texts}
        source |= {name: rng.randrange(2**31) for name in ("ts_ms", "server_id", "pos", "row")}
        return {"before": row, "after": row | {"email": _words(rng, 20)}, "source": source, "op": "u"}

    def protected(envelope: Value) -> list[Value]:
        if envelope["op"] not in ("c", "u", "d", "r"):
            raise BadRecord("known-op")
        for row in filter(None, (envelope["before"], envelope["after"])):
            row["email"] = _hash(row["email"])
        return [envelope]

    schema = _first(folder, "debezium/envelope.avsc").read_text()
    version = _version("v1", schema, "**.email", rules={"known-op": "message.op in ['c', 'u', 'd', 'r']"})
    contract = {"protect": {"PII": "hash"}, "versions": {1: version}}
    yield Case(name="Debezium", contract=contract, payloads=_encoded(schema, change), by_hand=protected)


def cases(real_schemas: Path | None) -> Iterator[Case]:
    for family in (_orders, _shapes, _work_on_items, _rules, _protections, _migrations, _bad_records):
        yield from family()
    if real_schemas:
        yield from _real(real_schemas)


def write_contract(case: Case, folder: Path) -> None:
    versions = {}
    for number, version in case.contract["versions"].items():
        name = f"v{number}{support_for(case.formats.get(number, 'AVRO')).extension}"
        (folder / name).write_text(version["schema"])
        versions[number] = version | {"schema": name}
    document = {"name": "case", "source": "case.raw", **case.contract, "versions": versions}
    YAML().dump(document, folder / "contract.yaml")
