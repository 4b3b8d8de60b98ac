import pytest

from gateway import cel
from tests.cel.shop import VARIABLES


def problems_of(source):
    with pytest.raises(cel.CelError) as caught:
        cel.check(source, VARIABLES)
    return caught.value.problems


@pytest.mark.parametrize(
    ("source", "offset", "code", "fix"),
    [
        ("", 0, "cel-syntax", "a value"),
        ("message.cents = 1", 14, "cel-syntax", "=="),
        ("message.paid and true", 13, "cel-syntax", "&&"),
        ("message.id == 'a", 14, "cel-syntax", "end it"),
        (r"message.id.matches('\d')", 20, "cel-syntax", "raw string"),
        ("9223372036854775808", 0, "cel-syntax", "decimal"),
        pytest.param("1" + " " * 20_000, 0, "cel-too-long", "split", id="long"),
        pytest.param("(" * 5000, 64, "cel-too-deep", "split", id="deep"),
        ("message.cnts > 0", 8, "unknown-field", "'cents'"),
        ("has(message.custmer)", 12, "unknown-field", "'customer'"),
        ("message.payment.ibn == ''", 16, "unknown-field", "'iban'"),
        ("message.itms.all(i, i.quantity > 0)", 8, "unknown-field", "'items'"),
        ("cents > 0", 0, "unknown-variable", "message.cents"),
        ("message.status == 'new'", 15, "unknown-symbol", "'NEW'"),
        ("message.status in ['NEW', 'SHIPED']", 15, "unknown-symbol", "'SHIPPED'"),
        ("message.cents == '1'", 14, "type-mismatch", "convert"),
        ("message.cents * 1.5", 14, "type-mismatch", "double(x)"),
        ("message.?discount > 0", 18, "type-mismatch", "orValue"),
        ("message.id && true", 8, "type-mismatch", "compare"),
        ("message.items.sku", 14, "type-mismatch", ".all("),
        ("message.paid ? 1 : 'a'", 13, "type-mismatch", "dyn("),
        ("len(message.id)", 0, "unknown-function", "size"),
        ("message.items.exist(i, i.quantity > 0)", 14, "unknown-function", "'exists'"),
        ("message.items.all(true)", 14, "invalid-macro", "a.all(x, "),
        ("message.placed < now", 17, "no-clock", "timestamp"),
        ("message.placed < now()", 17, "no-clock", "timestamp"),
        ("message.id.matches('(?=a)')", 11, "invalid-regex", "RE2"),
        ("message.placed < timestamp('2024-02-30T00:00:00Z')", 17, "invalid-literal", "2024-02-30"),
        ("decimal(1.5, 0, 'halfup')", 0, "invalid-literal", "'half_up'"),
        ("timestamp.getHours('Seoul')", 10, "invalid-literal", "Seoul"),
    ],
)
def test_a_mistake_is_reported_once_with_its_fix(source, offset, code, fix):
    [problem] = problems_of(source)

    assert (problem.offset, problem.code) == (offset, code)
    assert fix in problem.fix


def test_every_problem_is_reported_at_once():
    problems = problems_of("message.cnts + 1 > 0 && message.items.all(i, i.qty > 0) && message.id > 1")

    assert [problem.code for problem in problems] == ["unknown-field", "unknown-field", "type-mismatch"]


@pytest.mark.parametrize(
    ("source", "type_", "path"),
    [
        ("message", "record Order", ("message",)),
        ("message.customer.email", "nullable string", ("message", "customer", "email")),
        ("message.labels.k", "string", None),
        ("message.?discount", "optional<int>", None),
        ("message.paid ? message.id : null", "nullable string", None),
        ("message.paid ? [] : message.items", "list<record Item>", None),
        ("message.payment.fee", "int", None),
        ("[1, 'a', 2]", "list<dyn>", None),
    ],
)
def test_type_and_path(source, type_, path):
    expression = cel.check(source, VARIABLES)

    assert (str(expression.type), expression.path) == (type_, path)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("size(message.items) > 0 && message.items.all(i, i.quantity > 0)", "items? items.[].quantity"),
        ("message.items.filter(i, i.quantity > 0).map(i, i.sku)", "items? items.[].quantity items.[].sku"),
        ("size(message.items.filter(i, i.quantity > 0))", "items? items.[].quantity"),
        ("message.items.filter(i, i.quantity > 0)", "items? items.[]"),
        ("message.items[0].sku", "items? items.[].sku"),
        ("message.stock['a'].sku", "stock? stock.[].sku"),
        ("'a' in message.stock", "stock"),
        ("message.stock.all(k, k != '')", "stock"),
        ("has(message.customer.email)", "customer.email?"),
        ("message.?customer.?email.orValue('')", "customer? customer.email"),
        ("(message.paid ? message.first : message.items[0]).sku", "paid first.sku items? items.[].sku"),
        ("cel.bind(c, message.customer, c.id + c.referrer.id)", "customer.id customer.referrer.id"),
        ("[message.first].map(i, {'a': i})[0].a.sku", "first.sku"),
        ("message.payment.fee", "payment"),
        ("dyn(message.first).sku", "first"),
    ],
)
def test_reads(source, expected):
    reads = cel.check(source, VARIABLES).reads
    spelt = {".".join(read.path[1:]) + ("" if read.whole else "?") for read in reads}

    assert spelt == set(expected.split())


def test_a_condition_is_always_a_bool():
    with pytest.raises(cel.CelError, match="must be bool"):
        cel.check("message.id", VARIABLES, condition=True)
    holds = cel.compile_expression(cel.check("message.extra", VARIABLES, condition=True))

    assert holds({"message": {"extra": False}}) is False
    with pytest.raises(cel.EvaluationError, match="must be bool"):
        holds({"message": {"extra": "false"}})
