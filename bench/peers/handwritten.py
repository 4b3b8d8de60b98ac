"""The reference job by hand, with fastavro: one decode, one hash, two encodes."""

import re
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader, schemaless_writer

from bench.peers.loop import BadRecord, read_job, run
from bench.peers.protection import Protection

CURRENCIES = frozenset({"EUR", "USD", "KRW"})
EMAIL = re.compile("[^@]+@[^@]+")


def load(registered: dict[str, Any]) -> tuple[bytes, Any]:
    """Return a schema's frame, and the schema with timestamps left as numbers, which is quicker."""
    fields = [
        field | {"type": "long"} if field["name"] == "created_at" else field
        for field in registered["schema"]["fields"]
    ]
    return b"\0" + registered["id"].to_bytes(4), parse_schema(registered["schema"] | {"fields": fields})


def check(order: dict[str, Any]) -> None:
    if order["total_cents"] <= 0:
        raise BadRecord("positive-total")
    if order["currency"] not in CURRENCIES:
        raise BadRecord("known-currency")
    if not order["items"]:
        raise BadRecord("has-items")
    for item in order["items"]:
        if item["quantity"] <= 0:
            raise BadRecord("has-items")
    if not EMAIL.fullmatch(order["email"]):
        raise BadRecord("email-shape")


def main() -> None:
    job = read_job()
    source_frame, source_schema = load(job["input"])
    (v1_frame, v1), (v2_frame, v2) = map(load, job["outputs"].values())
    protection = Protection(job["secret"])

    def convert(value: bytes) -> tuple[bytes, bytes]:
        reader = BytesIO(value)
        if reader.read(5) != source_frame:
            raise BadRecord("unknown-schema")
        try:
            order: Any = schemaless_reader(reader, source_schema, None)
        except (EOFError, ValueError, IndexError):
            raise BadRecord("undecodable") from None
        if reader.read(1):
            raise BadRecord("trailing-bytes")
        check(order)
        name = order["customer_name"] = protection.mask(order["customer_name"])
        email = order["email"] = protection.hash(order["email"])
        upgraded = {
            "id": order["order_id"],
            "customer": {"id": order["customer_id"], "name": name, "email": email},
            "state": order["status"].lower(),
            "total": {"cents": order["total_cents"], "currency": order["currency"]},
            "items": order["items"],
            "coupon": order["coupon"],
            "created_at": order["created_at"],
        }
        first, second = BytesIO(), BytesIO()
        schemaless_writer(first, v1, order)
        schemaless_writer(second, v2, upgraded)
        return v1_frame + first.getvalue(), v2_frame + second.getvalue()

    run(job, convert)


if __name__ == "__main__":
    main()
