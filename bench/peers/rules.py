"""The reference contract's rules and upgrade, by hand, for an order that is a dict."""

import re
from typing import Any

from bench.peers.loop import BadRecord

CURRENCIES = frozenset({"EUR", "USD", "KRW"})
EMAIL = re.compile("[^@]+@[^@]+")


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


def upgrade(order: dict[str, Any]) -> dict[str, Any]:
    """The coupon is left to the caller: JSON leaves it out where Avro has a null."""
    return {
        "id": order["order_id"],
        "customer": {"id": order["customer_id"], "name": order["customer_name"], "email": order["email"]},
        "state": order["status"].lower(),
        "total": {"cents": order["total_cents"], "currency": order["currency"]},
        "items": order["items"],
        "created_at": order["created_at"],
    }
