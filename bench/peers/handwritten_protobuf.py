"""The reference job in Protobuf by hand, on the library's own message classes."""

from typing import Any

from google.protobuf.message import DecodeError

from bench.peers.loop import BadRecord, Convert, frame_of, read_job, run
from bench.peers.messages import FIRST_MESSAGE, order_class
from bench.peers.protection import Protection
from bench.peers.rules import CURRENCIES, EMAIL


def converter(job: dict[str, Any]) -> Convert:
    registered = job["input"], *job["outputs"].values()
    source_frame, v1_frame, v2_frame = (frame_of(each) + FIRST_MESSAGE for each in registered)
    v1, v2 = (order_class(each["schema"]) for each in job["outputs"].values())
    states = {
        each.number: each.name.lower() for each in v1.DESCRIPTOR.fields_by_name["status"].enum_type.values
    }
    protection = Protection(job["secret"])

    def convert(value: bytes) -> tuple[bytes, bytes]:
        if value[:6] != source_frame:
            raise BadRecord("unknown-schema")
        try:
            order = v1.FromString(value[6:])
        except DecodeError:
            raise BadRecord("undecodable") from None
        order.DiscardUnknownFields()
        cents, currency, email, items = order.total_cents, order.currency, order.email, order.items[:]
        if cents <= 0 or currency not in CURRENCIES or not items or not EMAIL.fullmatch(email):
            raise BadRecord("rules")
        if (state := states.get(order.status)) is None:
            raise BadRecord("unknown-symbol")
        upgraded = v2(id=order.order_id, state=state)
        add = upgraded.items.add
        for item in items:
            if (quantity := item.quantity) <= 0:
                raise BadRecord("has-items")
            add(sku=item.sku, quantity=quantity, price_cents=item.price_cents)
        customer, total, at, created = (
            upgraded.customer,
            upgraded.total,
            upgraded.created_at,
            order.created_at,
        )
        customer.id = order.customer_id
        customer.name = order.customer_name = protection.mask(order.customer_name)
        customer.email = order.email = protection.hash(email)
        total.cents, total.currency = cents, currency
        at.seconds, at.nanos = created.seconds, created.nanos
        if order.HasField("coupon"):
            upgraded.coupon = order.coupon
        return v1_frame + order.SerializeToString(), v2_frame + upgraded.SerializeToString()

    return convert


if __name__ == "__main__":
    run(job := read_job(), converter(job))
