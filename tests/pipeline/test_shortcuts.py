"""JSON's and Protobuf's shortcuts give what the general form gives, and are taken for usual records."""

import json
import tracemalloc
from calendar import monthrange
from itertools import count, product
from random import Random

import pytest

from gateway.contract.load import read_contracts
from gateway.pipeline import compiler
from gateway.pipeline.framing import full_prefix, prefix
from gateway.schema.codecs import compile_encoder
from gateway.schema.generate import generate
from gateway.schema.jsonschema.text import load as parse_json
from tests.support.generate import SEEDS, damaged
from tests.support.offline import Json, Proto, faults, load, obj, pipeline, proto, record, write_contract

TIMESTAMP = "google/protobuf/timestamp.proto"


class Both:
    """Runs each record through both forms, and counts those that the shortcut took."""

    def __init__(self, monkeypatch, contract, writer):
        make, self.contract, self.taken, self.is_made = compiler._shortcut, contract, 0, False

        def counting(schema, writer, otherwise, module):
            def leave(*record):
                self.taken -= 1
                return otherwise(*record)

            return make(schema, writer, leave, module)

        def compile_(route_compiler, compile_=compiler._Compiler.compile):
            route = compile_(route_compiler)
            self.is_made |= bool(route_compiler._builder.shortcut)
            return route

        monkeypatch.setattr(compiler, "_shortcut", counting)
        monkeypatch.setattr(compiler._Compiler, "compile", compile_)
        self._forms = [pipeline(contract, writer, splice=splice).process for splice in (True, False)]
        self._prefix = full_prefix(0, contract.versions[1].schema)

    def process(self, payload, key=None):
        quick, general = (self._read(form(self._prefix + payload, key, None, 0)) for form in self._forms)
        assert quick == general, payload
        self.taken += self.is_made
        return quick

    def _read(self, outcome):
        is_json = [output.version.schema.format == "JSON" for output in self.contract.outputs]
        values = (
            data and parse_json(data[5:]) if j else data for data, j in zip(outcome[1:], is_json, strict=True)
        )
        return outcome[0], *values


# Each with values that are usual, and others.
LEAVES = [
    ({"type": "string"}, ['"a"', '""', '"Zoë 🙂"', '"b: 1, }"'], ['"a\\nb"', '"\\u00e9"']),
    ({"type": "string"}, ['"canary"', '"x]"', '"\x7f"'], ['"\\ud800"', '"\t"', f'"{"x" * 501}"']),
    (
        {"type": "integer"},
        ["0", "7", "-12", "1000", "9" * 18],
        ["-0", "01", "1.0", "1e2", "9" * 19, "9" * 30],
    ),
    ({"type": "number"}, ["0", "1.50", "-0.25", "12"], ["1e-7", "1e9999", "-0", ".5", "1.", "NaN"]),
    ({"type": "boolean"}, ["true", "false"], ["1", "True"]),
    ({"enum": ["A", "AB", "a.b", 'q"']}, ['"A"', '"AB"', '"a.b"'], ['"axb"', '"q\\""', '"q""']),
    (
        {"type": "string", "format": "date"},
        ['"2027-01-31"', '"2028-02-29"'],
        ['"2027-02-29"', '"0000-01-01"'],
    ),
    (
        {"type": "string", "format": "date-time"},
        ['"2027-01-04T09:30:00Z"', '"1999-12-31T23:59:59.123456789-08:00"'],
        ['"2027-01-04T24:00:00Z"', '"2016-12-31T23:59:60Z"', '"2027-01-04t09:30:00.1234567891z"'],
    ),
]
NAMES = ["a", "b", "zed", "größe", "a.b*", 'q"', "{0}", "p", "text"]


class JsonModel:
    """A random schema. It spells values itself, so that any part of the text can be wrong."""

    def __init__(self, random, depth=2, kind=None):
        self.random, self.nullable = random, kind is None and random.random() < 0.25
        self.kind = kind or random.choice(["leaf"] * 4 + ["object", "array", "objects"] * bool(depth))
        self.leaf = random.choice(LEAVES)
        if self.kind == "object":
            names = random.sample(NAMES if depth < 2 else NAMES[:3] + NAMES[-2:], random.randint(1, 4))
            self.members = {name: JsonModel(random, depth - 1 if depth else 0) for name in names}
            self.optional = {name for name in names if random.random() < 0.35 or name == 'q"'}
            self.closed, self.order = random.random() < 0.5, random.sample(names, len(names))
        elif self.kind != "leaf":
            self.items = JsonModel(random, depth - 1, "object" if self.kind == "objects" else None)

    def schema(self, *, loosened=False):
        if self.kind == "object":
            members = {name: each.schema(loosened=loosened) for name, each in self.members.items()}
            more = {name for name in members if loosened and self.random.random() < 0.3}
            stated = obj(closed=self.closed, optional=self.optional | more, **members)
        elif self.kind == "leaf":
            stated = dict(self.leaf[0])
        else:
            stated = {"type": "array", "items": self.items.schema(loosened=loosened)}
        if "type" in stated and (self.nullable or (loosened and self.random.random() < 0.2)):
            stated["type"] = [stated["type"], "null"]
        return stated

    def text(self, space, oddness):
        random = self.random
        if random.random() < (0.2 if self.nullable and "enum" not in self.leaf[0] else oddness):
            return "null"
        if self.kind == "leaf":
            return random.choice(self.leaf[2 if random.random() < oddness else 1])
        if self.kind != "object":
            items = [self.items.text(space, oddness) for _ in range(random.choice([0, 1, 2, 2, 8, 9]))]
            return f"[{f',{space}'.join(items + [''] * (random.random() < oddness))}]"
        names = [n for n in self.order if random.random() > (0.4 if n in self.optional else oddness)]
        names += [random.choice([*self.members, "stray"])] * (random.random() < oddness)
        values = [self.members[name].text(space, oddness) if name != "stray" else "1" for name in names]
        keys = [json.dumps(name, ensure_ascii=False) for name in names]
        members = [f"{key}:{space}{value}" for key, value in zip(keys, values, strict=True)]
        return f"{{{f',{space}'.join(members + [''] * (random.random() < oddness))}}}"


def json_versions(model):
    random, rules, tags = model.random, {}, {}
    for name, member in model.members.items():
        inner = member.items if member.kind == "objects" else member
        below = [each for each in getattr(inner, "members", ()) if each in ("a", "b", "zed")]
        if member.kind == "objects" and below:
            rules[name] = (
                f"message.{name}.all(i, {' && '.join(f'string(dyn(i.{n})) != {n!r}' for n in below)})"
            )
        elif random.random() < 0.3:
            rules[name] = f"string(dyn(message.{name}{f'.{below[0]}' if below else ''})) > '1'"
        if member.kind == "leaf" and member.leaf[0] == {"type": "string"} and random.random() < 0.6:
            tags[name] = random.choice("HMR")
    first = {
        "rules": {name: {"check": text, "on_failure": "warn"} for name, text in rules.items()},
        "tags": tags,
    }
    moved = random.choice(list(model.members))
    second, third = (Json(model.schema(loosened=True), type="object", title=title) for title in "BC")
    second["properties"]["inner"] = obj(moved=second["properties"][moved], n="integer", said="string")
    second["required"].append("inner")
    upgrade = {"inner.moved": f"message.{moved}", "inner.n": "-5", "inner.said": r"'a\"\n'"}
    copied = {"inner.moved": tags[moved]} if moved in tags else {}
    return [
        (Json(model.schema()), first),
        (second, {"upgrade": upgrade, "tags": tags | copied}),
        (third, {"upgrade": {"$drops": ["inner"]}, "tags": tags}),
    ]


def loadable(folder, versions_of):
    """Random mappings are often refused."""
    for _ in range(100):
        model, versions = versions_of()
        (reading,), _ = read_contracts(write_contract(folder, *versions))
        if not reading.errors:
            return model, reading.contract, versions[0][0]
    raise AssertionError(reading.errors)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_json_has_the_outcome_of_the_general_form(tmp_path, monkeypatch, seed):
    random = Random(seed)

    def versions():
        model = JsonModel(random, kind="object")
        return model, json_versions(model)[: random.randint(1, 3)]

    model, contract, writer = loadable(tmp_path, versions)
    both, space = Both(monkeypatch, contract, writer), random.choice(["", " "])

    for _ in range(40):
        both.process(model.text(space, 0).encode(), b"canary" if random.random() < 0.2 else None)
    for _ in range(60):
        both.process(model.text(space, 0.04).encode())
        both.process(damaged(model.text(space, 0).encode(), random))
    assert both.is_made


ORDER = obj(
    id="string",
    mail="string",
    note=["string", "null"],
    lines={"type": "array", "items": obj(sku="string", n="integer")},
    optional=["note"],
)
SENT = {"id": "1", "mail": "zoë@example.com", "note": None, "lines": [{"sku": "A", "n": 2}] * 3}


@pytest.fixture
def orders(tmp_path, monkeypatch):
    rules = {"some": "message.lines.all(l, l.n > 0)"}
    new = Json(ORDER, title="New", required=["id", "mail"])
    contract = load(
        tmp_path, (ORDER, {"rules": rules, "tags": {"mail": "M"}}), (new, {"tags": {"mail": "M"}})
    )
    return Both(monkeypatch, contract, ORDER)


def test_each_producers_layout_is_learned(orders):
    shuffled = {name: SENT[name] for name in ("lines", "id", "note", "mail")}
    texts = [
        json.dumps(SENT, ensure_ascii=False),
        json.dumps(SENT, ensure_ascii=False, sort_keys=True, separators=(",", ":")) + "\n",
        json.dumps(shuffled, ensure_ascii=False, separators=(",", ":")),
    ]
    for text in texts * 5:
        orders.process(text.encode())
    orders.taken = 0

    outcomes = [orders.process(text.encode()) for text in texts]

    assert orders.taken == 3
    assert outcomes == [((), *[SENT | {"mail": "z***"}] * 2)] * 3


@pytest.mark.parametrize("size", [1, 8, 9, 300])
def test_a_rule_sees_the_last_item_of_a_list_of_any_length(orders, size):
    lines = [{"sku": "A", "n": 1}] * (size - 1) + [{"sku": "A", "n": 0}]

    found, *_ = orders.process(json.dumps(SENT | {"mail": "a", "lines": lines}).encode())

    assert (faults(found), orders.taken) == ([("some", "lines[].n")], 1)


def test_a_property_of_several_types_can_be_left_out(tmp_path, monkeypatch):
    old = obj(id="string", either=["string", "integer"], optional=["either"])
    new = record(id="string", either=["null", "string", "long"])
    both = Both(monkeypatch, load(tmp_path, (old, {"topic": "raw"}), new), old)

    assert both.process(b'{"id":"a"}') == ((), prefix(99) + b"\x02a\0")


def test_a_match_takes_little_memory_however_many_choices_a_list_holds(tmp_path, monkeypatch):
    numbers = {f"n{number}": "integer" for number in range(100)}
    schema = obj(**numbers, items={"type": "array", "items": obj(**numbers, optional=numbers)})
    both, sent = Both(monkeypatch, load(tmp_path, schema), schema), dict.fromkeys(numbers, 1)
    both.process(json.dumps(sent | {"items": []}).encode())

    tracemalloc.start()
    both.process(json.dumps(sent | {"items": [{}] * 1000}).encode())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert both.taken == 2 and peak < 20e6


def test_exactly_the_days_of_the_calendar_are_taken(tmp_path, monkeypatch):
    schema = obj(day={"type": "string", "format": "date"})
    both = Both(monkeypatch, load(tmp_path, schema), schema)
    both.process(b'{"day":"2027-01-01"}')

    for year, month, day in product((1900, 1996, 2027, 2028, 2040, 2100), range(14), range(33)):
        both.taken = 0
        both.process(b'{"day":"%d-%02d-%02d"}' % (year, month, day))
        assert both.taken == (1 <= month <= 12 and 1 <= day <= monthrange(year, month)[1])


SCALARS = [
    *("string", "string", "bytes", "bool", "double", "Kind", "google.protobuf.Timestamp"),
    *(sign + size for sign in ("int", "uint", "sint", "fixed", "sfixed") for size in ("32", "64")),
]


def protobuf_versions(random):
    serials, is_old = count(), random.random() < 0.3

    def fields(size, kinds):
        chosen = []
        for kind in random.choices(kinds, k=size):
            can_repeat = is_old or kind in ("string", "bytes", "Inner", "Line")
            label = random.choice(["optional", "optional" if is_old else "", *["repeated"] * can_repeat])
            chosen.append((f"{label} {kind}", f"f{next(serials)}"))
        return chosen

    def message(name, members, numbers):
        listed = (f"{kind} {field} = {n};" for (kind, field), n in zip(members, numbers, strict=False))
        return f"message {name} {{ {' '.join(listed)} }}"

    def text(members, more=""):
        body = f"{message('M', members, random.sample([*range(1, 12), 16, 17, 3000], 14))} {more} {shared}"
        stated = proto(body, TIMESTAMP)
        return Proto(stated.replace("proto3", "proto2")) if is_old else stated

    # Their tags are often those that follow them in the outer message.
    shared = message("Inner", fields(2, SCALARS), random.sample(range(1, 5), 2))
    shared += message("Line", line := fields(2, [*SCALARS, "Inner"]), random.sample(range(1, 5), 2))
    shared += " enum Kind { A = 0; B = 1; C = 200; D = -1; }"
    plain = "optional" if is_old else ""
    members = [*fields(4, [*SCALARS, *["Line"] * 8]), (f"{plain} string", "mail")]
    rules = {name: f"string(dyn(message.{name})) > '1'" for _, name in members if random.random() < 0.4}
    for kind, name in members:
        if kind == "repeated Line":
            rules[name] = f"message.{name}.all(i, string(dyn(i.{line[0][1]})) > '1')"
    tag = random.choice("HMR")
    first = {"rules": {name: {"check": rule, "on_failure": "warn"} for name, rule in rules.items()}}
    added = [(f"{plain} Who", "who"), (f"{plain} sint64", "size"), (f"{plain} Kind", "kind")]
    who = message("Who", [(f"{plain} string", "mail"), members[0]], [2, 1])
    upgrade = {"who.mail": "message.mail", f"who.{members[0][1]}": f"message.{members[0][1]}"}
    upgrade["kind"] = random.choice(["'A'", "'D'"])
    upgrade["size"] = random.choice(["0", "-70000"])
    first |= {"message": "M", "tags": {"mail": tag}}
    second = {"message": "M", "upgrade": upgrade, "tags": {"mail": tag, "who.mail": tag}}
    return None, [(text(members), first), (text(members + added, who), second)]


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_any_protobuf_has_the_outcome_of_the_general_form(tmp_path, monkeypatch, seed):
    random = Random(seed)
    _, contract, writer = loadable(tmp_path, lambda: protobuf_versions(random))
    both, schema = Both(monkeypatch, contract, writer), contract.versions[1].schema
    encode = compile_encoder(schema)
    payloads = [encode(generate(schema.type, random)) for _ in range(40)]

    for payload in (short := [each for each in payloads if len(each) < 300]):
        both.process(payload)
    assert both.taken == len(short) > 0
    for payload in filter(None, payloads * 3):
        changed = bytearray(payload)
        changed[random.randrange(len(changed))] = random.choice((0, 1, 2, 8, 0x7F, 0x80, 0xFF))
        for odd in (bytes(changed), damaged(payload, random), payload + random.choice(payloads)):
            both.process(odd)


@pytest.mark.parametrize(
    ("payload", "is_taken"),
    [
        (b"\x08\x05\x12\x06canary", True),
        (b"\x08" + b"\xff" * 9 + b"\x01", True),
        (b"\x12\x06canary\x12\x01a", False),
        (b"\x12\x01a\x08\x05", False),
        (b"\x08\x05\x1a\x06canary", False),
        (b"\x08\x85\x00", False),
        (b"\x08\x80\x80\x80\x80\x08", False),
        (b"\x12\x07canary", False),
    ],
)
def test_only_a_message_in_its_one_form_is_copied(tmp_path, monkeypatch, payload, is_taken):
    schema = proto("message M { int32 n = 1; string text = 2; }")
    both = Both(monkeypatch, load(tmp_path, schema), schema)

    _, written = both.process(payload)

    assert both.taken == is_taken
    assert (written == prefix(99) + b"\0" + payload) == is_taken


def test_messages_can_be_nested_deeper_than_python_s_loops(tmp_path, monkeypatch):
    chain = " ".join(f"message M{level} {{ repeated M{level + 1} inner = 1; }}" for level in range(25))
    schema = proto(f"{chain} message M25 {{ int32 n = 1; }}")

    outcome = Both(monkeypatch, load(tmp_path, (schema, {"message": "M0"})), schema).process(b"\x0a\0")

    assert outcome == ((), prefix(99) + b"\0\x0a\0")
