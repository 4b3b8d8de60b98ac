import decimal
from decimal import Decimal

import pytest

from gateway import cel
from gateway.codegen import Module
from gateway.schema.values import Timestamp
from tests.cel.shop import SAMPLE, VARIABLES, evaluate

VALUES = [
    ("message.weight > 1 && message.cents < 1250.5 && message.cents == 1250u", True),
    ("message.status in ['NEW'] && !(message.cents in [1, 2])", True),
    ("message.discount == null && message.id != null", True),
    ("[has(message.discount), has(message.customer), has(message.id)]", [False, True, True]),
    ("[has(message.labels.k), has(message.labels.x)]", [True, False]),
    ("message.?customer.?referrer.?email.orValue('none')", "none"),
    ("message.?customer.id.optMap(n, n + 1)", cel.OptionalValue(True, 8)),
    ("message.?discount.or(optional.of(4)).value()", 4),
    ("[?message.?discount, ?message.items[?1].quantity, ?message.items[?2].quantity]", [0]),
    ("message.discount > 0 || message.paid", True),
    ("message.items.exists(i, i.note.size() > 0)", True),
    ("message.items.all(i, 4 / (i.quantity - 2) > 0)", False),
    ("cel.bind(n, message.discount + 1, message.discount == null || n > 0)", True),
    ("message.items.filter(i, i.quantity > 0).map(i, i.sku)", ["pen"]),
    ("message.items.transformMapEntry(n, i, {i.sku: n})", {"pen": 0, "ink": 1}),
    ("message.stock.transformMap(k, i, i.sku)", {"a": "ink"}),
    ("[message.payment.fee + 1, has(message.payment.iban)]", [4, False]),
    ("[message.extra == true, message.extra == 1.0, message.extra in [true]]", [False, True, False]),
    ("{true: 'a', 1: 'b'}[message.extra]", "b"),
    ("[-message.cents / 1000, -message.cents % 1000]", [-1, -250]),
    ("'ß1a'.upperAscii() + message.id.upperAscii()", "ß1AO-1"),
    ("message.price * 3 + 0.03", Decimal("60.00")),
    ("message.price == 19.99 && message.price > 19 && message.price < 19.990000000000000000001", True),
    ("decimal(0.1) + decimal('0.2') == 0.3", True),
    ("decimal(message.rate, 2, 'half_up')", Decimal("2.68")),
    ("float(decimal(message.rate)) == message.rate", True),
    ("float(decimal('1.00000005960464477539062500001'))", 1.0000001192092896),
    ("decimal(message.cents, 2) / 100", Decimal("12.50")),
    ("decimal(2).divide(3, 4, 'down')", Decimal("0.6666")),
    ("string(decimal('-0.001', 2, 'half_up')) + ' ' + string(decimal('1e3'))", "0.00 1000"),
    ("[int(-message.price), double(message.price)]", [-19, 19.99]),
    ("'%.1f %.1e'.format([decimal('0.25'), message.price])", "0.2 2.0e+01"),
    ("message.placed.toEpochMillis()", 1_700_000_000_123),
    ("fromEpochMicros(-1).toEpochMillis()", -1),
    ("string(message.placed + message.slot)", "2023-11-14T23:13:20.123Z"),
    ("message.placed.getHours('Asia/Seoul')", 7),
    ("timestamp < message.placed && string(duration('-1.5s')) == '-1.5s'", True),
    ("base64.decode(base64.encode(message.blob)) == base64.decode('/w')", True),
    ("message.id == '{0}\"); raise SystemExit #'", False),
]


@pytest.mark.parametrize(("source", "expected"), VALUES)
def test_values(source, expected):
    hostile = decimal.Context(prec=1, rounding=decimal.ROUND_UP, traps=list(decimal.getcontext().traps))
    with decimal.localcontext(hostile):
        value = evaluate(source)

    assert repr(value) == repr(expected)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("half_up", [3, -3, 2]),
        ("half_even", [2, -2, 2]),
        ("half_down", [2, -2, 2]),
        ("up", [3, -3, 3]),
        ("down", [2, -2, 2]),
        ("floor", [2, -3, 2]),
        ("ceiling", [3, -2, 3]),
    ],
)
def test_rounding_modes(mode, expected):
    assert evaluate(f"[2.5, -2.5, 2.1].map(x, decimal(x, 0, '{mode}'))") == expected
    assert evaluate(f"[25, -25, 21].map(x, decimal(x).divide(10, 0, '{mode}'))") == expected


@pytest.mark.parametrize(
    ("source", "changes", "message"),
    [
        ("message.discount + 1", {}, "null"),
        ("message.gift && message.paid", {}, "null"),
        ("message.customer.referrer.id", {}, "null"),
        ("message.cents + 1", {"cents": 2**63 - 1}, "overflow"),
        ("message.cents / -1", {"cents": -(2**63)}, "overflow"),
        ("message.items.all(i, 1 / i.quantity >= 0)", {}, "division by zero"),
        ("message.labels[message.id]", {}, "no such key"),
        ("message.items[-1]", {}, "out of range"),
        ("message.payment.iban", {}, "no such field"),
        ("message.price / 3", {}, "not exact"),
        ("decimal(message.price, 1)", {}, "without rounding"),
        ("message.price + 1", {"price": Decimal("1e999999999")}, "1000 digits"),
        ("decimal(message.weight)", {"weight": float("nan")}, "finite"),
        ("float(message.weight)", {"weight": 1e300}, "too large"),
        ("string(message.placed)", {"placed": Timestamp(2**90)}, "years 1 to 9999"),
        ("string(message.blob)", {}, "UTF-8"),
        ("message.id.replace('', message.id)", {"id": "x" * 10**5}, "longer than"),
        ("'a'.matches(message.id)", {"id": "("}, "not valid"),
        ("timestamp.getHours(message.id)", {"id": "../zones"}, "time zone"),
    ],
)
def test_evaluation_errors(source, changes, message):
    with pytest.raises(cel.EvaluationError, match=message) as caught:
        evaluate(source, **changes)

    assert caught.value.rule == "evaluation-error"
    assert caught.value.__context__ is None


def test_a_timestamp_outside_the_calendar_still_compares():
    assert evaluate("message.placed > timestamp('9999-12-31T23:59:59Z')", placed=Timestamp(2**90)) is True


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("isEmail", ["a.b+c@example.com"], ["a", "a@", "a..b@c.d", "A <a@b.c>", "a@b@c", "a@b.c\n"]),
        ("isHostname", ["a", "a-b.example.com."], ["", "-a", "a..b", "a_b", "1.2.3.4", "a" * 64]),
        ("isIpv4", ["127.0.0.1"], ["1.2.3", "256.1.1.1", "::1"]),
        ("isIpv6", ["::1", "2001:db8::"], ["127.0.0.1", ":::"]),
        (
            "isUri",
            ["https://example.com", "urn:a:b", "http://u@[::1]:80/a?b#c"],
            ["/a", "a://b c", "a://b:c"],
        ),
        ("isUriRef", ["/a?b", "", "../a", "a:b"], ["%zz", "1:b", "a b", "//[x]"]),
        ("isUuid", ["123e4567-E89B-12d3-a456-426614174000"], ["123e4567e89b12d3a456426614174000"]),
    ],
)
def test_string_formats(name, good, bad):
    assert [text for text in good + bad if evaluate(f"message.id.{name}()", id=text)] == good


def test_resolve_gets_the_longest_chain_that_cannot_be_null():
    paths = []
    expression = cel.check("message.first.quantity + message.customer.id", VARIABLES)

    cel.emit(expression, Module().function("f"), lambda path: paths.append(path) or "x")

    assert paths == [("message", "first", "quantity"), ("message", "customer")]


def test_common_rules_need_no_error_handling():
    source = "size(message.items) > 0 && message.items.all(i, i.quantity > 0) && message.id in ['a', 'b']"
    module = Module()

    cel.emit(cel.check(source, VARIABLES), module.function("f"), lambda path: path[-1])

    assert "for " in module.source()
    assert "try" not in module.source()


@pytest.mark.parametrize(
    ("wrap", "core"),
    [
        ("[message.cents].all(x, {} && 1 / x >= 0)", "message.paid"),
        ("[message.cents].exists(x, 1 / x > 5 || {})", "message.paid"),
        ("message.gift == null ? ({}) : false", "message.items.all(i, true)"),
        ("!message.paid ? false : {}", "message.items.all(i, true)"),
        ("cel.bind(x, {}, x)", "message.cents + 1 > 0"),
        ("{}.?referrer", "message.customer"),
        ("{} + 1", "message.cents"),
        ("[{}]", "message.cents"),
        ("{{'a': {}}}", "message.cents"),
        ("dyn({})", "message.cents"),
        ("({})", "message.cents"),
    ],
)
def test_the_deepest_expression_accepted_runs_inside_nested_blocks(wrap, core):
    source, deepest = core, None
    with pytest.raises(cel.CelError, match="cel-too-deep"):
        for _ in range(100):
            deepest = cel.check(source, VARIABLES)
            source = wrap.format(source)
    module = Module()
    block = module.function("f", "message")
    for _ in range(7):
        block.line("for _ in [0]:")
        block.depth += 1

    block.line(f"return {cel.emit(deepest, block, lambda path: f'message[{path[1]!r}]')}")

    assert module.build("f")(SAMPLE)
