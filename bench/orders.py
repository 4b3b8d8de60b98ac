"""The reference job: version 1 orders, 1% of them bad, written as both versions."""

import random
import uuid
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from typing import Any

from bench.formats import CODECS, CONTRACT, Codec
from bench.peers.protection import Protection
from bench.workload import PARTITIONS, SECRET, Headers, Record, Workload

BAD_SHARE = 0.01

_FIRST_ORDER = datetime.fromtimestamp(1_798_000_000, UTC)
_GIVEN = ("Ana", "Bo", "Chidi", "Élodie", "Giovanni", "Min-jun", "Priyanka", "Zoë", "서연")
_FAMILY = ("", " Kim", " Müller", " Okafor", " Silva", " Smith", " van der Berg", " Wiśniewska")
_DOMAINS = ("example.com", "example.org", "mail.example.net")
# One for each rule. None stands for a record that is cut short.
_FAULTS: tuple[dict[str, Any] | None, ...] = (
    {"total_cents": 0},
    {"currency": "XXX"},
    {"items": []},
    {"items": [{"sku": "SKU-1", "quantity": 0, "price_cents": 100}]},
    {"email": "nobody.example.com"},
    None,
)


def _order(rng: random.Random, created_at: datetime) -> dict[str, Any]:
    customer = rng.randrange(10_000_000)
    items: list[dict[str, Any]] = [
        {
            "sku": f"SKU-{rng.randrange(1_000_000)}",
            "quantity": rng.randint(1, 5),
            "price_cents": rng.randint(50, 20_000),
        }
        for _ in range(rng.randint(1, 5))
    ]
    return {
        "order_id": str(uuid.UUID(int=rng.getrandbits(128))),
        "customer_id": customer,
        "customer_name": rng.choice(_GIVEN) + rng.choice(_FAMILY),
        "email": f"user{customer}@{rng.choice(_DOMAINS)}",
        "status": rng.choice(("NEW", "PAID", "SHIPPED", "CANCELLED")),
        "total_cents": sum(item["quantity"] * item["price_cents"] for item in items),
        "currency": rng.choice(("EUR", "USD", "KRW")),
        "items": items,
        "coupon": f"SAVE{rng.randrange(100)}" if rng.random() < 0.2 else None,
        "created_at": created_at,
    }


def _generate(
    v1: Codec, v2: Codec, seed: int, start_ms: int
) -> Iterator[tuple[Record, dict[str, bytes] | None]]:
    rng = random.Random(seed)
    protection = Protection(SECRET)
    for index in count():
        order = _order(rng, _FIRST_ORDER + timedelta(milliseconds=index))
        outputs = None
        if rng.random() < BAD_SHARE:
            fault = rng.choice(_FAULTS)
            payload = v1.encode(order | fault) if fault else v1.encode(order)[:-3]
        else:
            payload = v1.encode(order)
            name, email = protection.mask(order["customer_name"]), protection.hash(order["email"])
            upgraded = order | {
                "id": order["order_id"],
                "customer": {"id": order["customer_id"], "name": name, "email": email},
                "state": order["status"].lower(),
                "total": {"cents": order["total_cents"], "currency": order["currency"]},
            }
            outputs = {
                "orders": v1.encode(order | {"customer_name": name, "email": email}),
                "orders.v2": v2.encode(upgraded),
            }
        key = order["order_id"].encode()
        headers: Headers = [("trace-id", rng.randbytes(8).hex().encode())]
        yield Record(zlib.crc32(key) % PARTITIONS, key, start_ms + index, headers, payload), outputs


def _workload(codec: type[Codec]) -> Workload:
    v1, v2 = codec(1), codec(2)
    return Workload(
        name="orders",
        contract=CONTRACT,
        source="orders.raw",
        dead_letters="orders.dlq",
        source_schema=v1,
        output_schemas={"orders": v1, "orders.v2": v2},
        generate=partial(_generate, v1, v2),
    )


WORKLOADS = {format_.lower(): _workload(codec) for format_, codec in CODECS.items()}
ORDERS = WORKLOADS["avro"]
