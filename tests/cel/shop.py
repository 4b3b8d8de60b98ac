"""One record type with a field of every kind, and ways to run expressions on it."""

from decimal import Decimal

from gateway import cel
from gateway.schema import types as t
from gateway.schema.values import Duration, Timestamp


def record(name, /, **fields):
    return t.Record(name, {field: t.Field(field, type_) for field, type_ in fields.items()})


def optional(type_):
    return t.Union((t.NULL, type_))


ITEM = record("Item", sku=t.STRING, quantity=t.INT, note=optional(t.STRING))
CUSTOMER = record("Customer", id=t.LONG, email=optional(t.STRING))
CUSTOMER.fields["referrer"] = t.Field("referrer", optional(CUSTOMER))
CARD = record("Card", number=t.STRING, fee=t.INT)
TRANSFER = record("Transfer", iban=t.STRING, fee=t.INT)
ORDER = record(
    "Order",
    id=t.STRING,
    cents=t.LONG,
    weight=t.DOUBLE,
    rate=t.FLOAT,
    price=t.Scalar("bytes", t.Logical("decimal", 10, 2)),
    paid=t.BOOLEAN,
    gift=optional(t.BOOLEAN),
    discount=optional(t.LONG),
    status=t.Enum("Status", ("NEW", "SHIPPED")),
    blob=t.BYTES,
    placed=t.Scalar("long", t.Logical("timestamp-millis")),
    slot=t.Scalar("int", t.Logical("time-millis")),
    first=ITEM,
    items=t.Array(ITEM),
    returns=optional(t.Array(ITEM)),
    stock=t.Map(ITEM),
    labels=t.Map(t.STRING),
    customer=optional(CUSTOMER),
    payment=t.Union((t.NULL, CARD, TRANSFER)),
    extra=t.Union((t.NULL, t.BOOLEAN, t.LONG, t.DOUBLE, t.STRING, t.Array(t.LONG), t.Map(t.STRING))),
)
VARIABLES = {"message": cel.cel_type(ORDER), "timestamp": cel.TIMESTAMP}

PEN = {"sku": "pen", "quantity": 2, "note": None}
INK = {"sku": "ink", "quantity": 0, "note": "blue"}
SAMPLE = {
    "id": "o-1",
    "cents": 1250,
    "weight": 1.5,
    "rate": 2.674999952316284,
    "price": Decimal("19.99"),
    "paid": True,
    "gift": None,
    "discount": None,
    "status": "NEW",
    "blob": b"\xff",
    "placed": Timestamp(1_700_000_000_123 * 10**6),
    "slot": Duration(3600 * 10**9),
    "first": PEN,
    "items": [PEN, INK],
    "returns": None,
    "stock": {"a": INK},
    "labels": {"k": "v"},
    "customer": {"id": 7, "email": None, "referrer": None},
    "payment": {"number": "4111", "fee": 3},
    "extra": 1,
}


def evaluate(source, **changes):
    function = cel.compile_expression(cel.check(source, VARIABLES))
    return function({"message": SAMPLE | changes, "timestamp": Timestamp(0)})
