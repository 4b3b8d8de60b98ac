"""Random well-typed expressions, run on records full of extreme values."""

import random
from collections import defaultdict
from decimal import Decimal
from itertools import product

import pytest

from gateway import cel
from gateway.cel.library import OVERLOADS
from gateway.cel.runtime.containers import plain_key
from gateway.cel.runtime.values import KINDS
from gateway.schema import types as t
from gateway.schema.values import Duration, Timestamp
from tests.cel.shop import ORDER, VARIABLES

SECRET = "s3cr3t"
EXTREMES = {
    "null": [None],
    "bool": [True, False],
    "int": [0, 1, 2, -1, 64, 2**63 - 1, -(2**63)],
    "double": [0.0, -0.0, 1.0, -2.5, 1e308, 5e-324, 2.0**63, float("inf"), float("-inf"), float("nan")],
    "string": [
        *("", "a", SECRET, f"({SECRET}", "\ud800", "\0", "٣", "12", "1e99999999999999999999", "9" * 4400),
        *("%s %d", "%.999f", "%e", "%x", "up", "UTC", "Asia/Seoul", "Asia", "-23:59", "1h", "YQ=="),
        *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:60Z"),
    ],
    "bytes": [b"", b"a", b"\xff" + SECRET.encode()],
    "decimal": [Decimal(text) for text in ("0", "-1.50", "3", "1e999999999", "-1e-999999999", "0e-99999")],
    "timestamp": [Timestamp(n) for n in (0, -1, 2**100, -(2**100), -62_135_596_800 * 10**9)],
    "duration": [Duration(n) for n in (0, -1, 2**63 - 1, -(2**63), 2**90)],
}
LEAVES = [
    *(f"message.{name}" for name in ORDER.fields),
    *("0", "1", "-1", "2u", "0u", "1.5", "'a'", "''", "'up'", "b'a'", "true", "false", "null", "[]", "{}"),
    *("optional.none()", "uint(message.cents)", "message.items.map(i, i.sku)", "dyn(message.price)"),
]
FIELDS = ["sku", "quantity", "note", "id", "email", "referrer", "fee", "iban", "a"]
FORMS = [
    *("A.F", "A.F", "A.?F", "has(A.F)", "A[B]", "A[0]", "A[?0]", "A[?B]", "A['a']", "dyn(A)", "A == null"),
    *("A == B", "A != B", "A in B", "A in [B, C]", "A && B", "A || B || C", "A ? B : C", "A ? B : null"),
    *("[A]", "[A, B]", "[?A]", "{A: B}", "{'a': A}", "{?'a': A}", "optional.of(A)", "size(A)", "A + B"),
    *("A.orValue(B)", "A.or(B)", "A.value()", "A.hasValue()", "A.optMap(x, X)", "A.optFlatMap(x, X)"),
    *("A.all(x, X)", "A.exists(k, x, X)", "A.exists_one(x, X)", "A.filter(x, X)", "A.map(x, X)"),
    *("A.map(x, X, x)", "A.transformList(k, x, X)", "A.transformMap(k, x, X)", "cel.bind(x, A, X)"),
    *("A.transformMapEntry(k, x, {B: X})", "math.least(A, B)", "B.format([A])"),
]
BODIES = ["x", "x.F", "x.?F", "has(x.F)", "x.F == B", "x == B", "x.quantity > 0", "x.note > ''", "[x]", "B"]


def random_value(rng, type_):
    match type_:
        case t.Record():
            return {name: random_value(rng, field.type) for name, field in type_.fields.items()}
        case t.Array(items):
            return [random_value(rng, items) for _ in range(rng.randrange(3))]
        case t.Map(items):
            return {key: random_value(rng, items) for key in rng.sample(["a", SECRET], rng.randrange(3))}
        case t.Union(branches):
            return random_value(rng, rng.choice(branches))
        case t.Enum():
            return rng.choice(type_.symbols)
    return rng.choice(EXTREMES[cel.cel_type(type_).kind])


def random_call(rng, pool):
    name = rng.choice(list(OVERLOADS))
    kinds = rng.choice(OVERLOADS[name]).kinds
    arguments = [rng.choice(pool[kind if pool[kind] and rng.random() < 0.85 else "dyn"]) for kind in kinds]
    if name[0] == ".":
        return f"{arguments[0]}{name}({', '.join(arguments[1:])})"
    if name[0].isalpha():
        return f"{name}({', '.join(arguments)})"
    return f" {name} ".join(arguments) if len(arguments) == 2 else name + arguments[0]


def random_form(rng, pool):
    kinds = [kind for kind in pool if pool[kind]] + ["list", "record", "bool"] * 2
    operands = pool[rng.choice(kinds)]
    form = rng.choice(FORMS).replace("X", rng.choice(BODIES)).replace(".F", f".{rng.choice(FIELDS)}")
    form = form.replace("?F", f"?{rng.choice(FIELDS)}")
    fill = {"A": rng.choice(pool[rng.choice(kinds)]), "B": rng.choice(operands), "C": rng.choice(operands)}
    return "".join(fill.get(character, character) for character in form)


def random_expressions(rng, count):
    pool = defaultdict(list)
    for leaf in LEAVES:
        pool[cel.check(leaf, VARIABLES).type.kind].append(f"({leaf})")
    while count:
        source = random_call(rng, pool) if rng.random() < 0.12 else random_form(rng, pool)
        try:
            expression = cel.check(source, VARIABLES)
        except cel.CelError:
            continue
        if len(source) < 120 and expression.reads:
            pool[expression.type.kind].append(f"({source})")
        count -= 1
        yield expression


def project(value, type_, reads):
    """Keep what `reads` promises is enough, and spoil the rest."""
    if value is None or any(whole and not path for path, whole in reads):
        return value
    if not reads:
        return None
    below = defaultdict(list)
    for path, whole in reads:
        if path:
            below[path[0]].append((path[1:], whole))
    match t.without_null(type_):
        case t.Record(fields=fields):
            return {name: project(value[name], fields[name].type, rest) for name, rest in below.items()}
        case t.Array(items):
            return [project(item, items, below["[]"]) for item in value]
        case t.Map(items) if below:
            return {key: project(item, items, below["[]"]) for key, item in value.items()}
    return object()


def conforms(value, type_):
    if type_.kind == "dyn":
        return not type_.vacant
    if value is None:
        return type_.nullable
    if KINDS[type(value)] != ("map" if type_.kind == "record" else type_.kind):
        return False
    match type_.kind:
        case "list":
            return all(conforms(item, *type_.params) for item in value)
        case "map":
            key, item = type_.params
            return all(conforms(plain_key(k), key) and conforms(v, item) for k, v in value.items())
        case "optional":
            return not value.present or conforms(value.value, *type_.params)
    return True


def outcome(function, message):
    try:
        return function({"message": message})
    except cel.EvaluationError as error:
        assert SECRET not in error.message
        assert error.__context__ is None
        return error


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(3))
def test_only_evaluation_errors_escape_and_types_and_reads_are_sound(seed):
    rng = random.Random(seed)
    messages = [random_value(rng, ORDER) for _ in range(200)]
    values = 0
    for expression in random_expressions(rng, 1200):
        function = cel.compile_expression(expression)
        reads = [(read.path[1:], read.whole) for read in expression.reads]
        for message in rng.sample(messages, 12):
            result = outcome(function, message)
            assert repr(outcome(function, project(message, ORDER, reads))) == repr(result), expression.source
            if not isinstance(result, cel.EvaluationError):
                values += 1
                assert conforms(result, expression.type), expression.source

    assert values > 4000


@pytest.mark.parametrize("seed", range(2))
def test_specialised_code_agrees_with_unchecked_code(seed):
    rng = random.Random(seed)
    messages = [random_value(rng, ORDER) for _ in range(200)]
    for expression in random_expressions(rng, 800):
        # Without types a record is a map, whose null members are present, and a float is a double.
        if any(mark in expression.source for mark in ("has(", ".?", "[?", "optional", "rate", "1.5")):
            continue
        typed = cel.compile_expression(expression)
        untyped = cel.compile_expression(cel.check(expression.source, VARIABLES, typed=False))
        for message in rng.sample(messages, 8):
            expected = outcome(typed, message)
            if not isinstance(expected, cel.EvaluationError):
                assert repr(outcome(untyped, message)) == repr(expected), expression.source


def test_any_text_is_an_expression_or_a_clear_refusal():
    rng = random.Random(0)
    pieces = [*"()[]{}.,:?!-+<'\"`\\ \n", "message", "items", "all", "x", "1", "u", "r", "b", "\ud800"]
    pieces += ["has", "cel.bind", "in", "&&", "0x", "e9", "optional.", "math.", "or", "value"]
    accepted = 0
    for _ in range(20_000):
        try:
            cel.compile_expression(cel.check("".join(rng.choices(pieces, k=rng.randrange(8))), VARIABLES))
            accepted += 1
        except cel.CelError as error:
            assert all(problem.message and problem.fix for problem in error.problems)

    assert accepted > 100


def test_every_overload_keeps_its_promises_on_extreme_arguments():
    rng = random.Random(0)
    samples = EXTREMES | {"uint": [cel.UInt(0), cel.UInt(3), cel.UInt(2**64 - 1)], "map": [{}, {"a": 1}]}
    samples["int"] = [*samples["int"], 10**400]  # JSON puts no bound on an integer.
    samples["any"] = [value for values in samples.values() for value in values]
    samples["list"] = [[], [1, Decimal(2), 1.5], *([value] for value in samples["any"])]
    for name, overloads in OVERLOADS.items():
        for overload in overloads:
            function = overload.operation.as_function(len(overload.kinds))
            cases = list(product(*(samples[kind] for kind in overload.kinds)))
            for arguments in rng.sample(cases, min(len(cases), 2500)):
                try:
                    result = function(*arguments)
                except cel.EvaluationError as error:
                    assert overload.operation.fails, (name, overload.kinds)
                    assert SECRET not in error.message
                    assert error.__context__ is None
                else:
                    assert callable(overload.result) or conforms(result, overload.result), name
