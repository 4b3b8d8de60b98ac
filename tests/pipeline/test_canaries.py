"""In any contract that loads, no tagged value gets out in the clear, and no other value changes."""

from itertools import count
from random import Random

import pytest

from gateway.contract.load import read_contracts
from gateway.migration.protected_view import ProtectedView
from gateway.migration.rehearse_examples import Redactor
from gateway.pipeline.dead_letter import DeadLetterWriter, Envelope, reasons_for
from gateway.pipeline.reframing import framer
from gateway.registry.interface import RegisteredSchema
from gateway.schema.codecs import compile_encoder
from gateway.schema.fit import Fitters
from gateway.schema.jsonschema.text import dump
from gateway.schema.plain import to_plain
from gateway.stream.schemas import ContractSchemas
from gateway.web.validation import Candidate, Validator
from tests.support.contracts import PARTS, RandomContract
from tests.support.generate import SEEDS, damaged
from tests.support.offline import KEYS, decoded, faults, load, map_of, offline, parse, proto, record, tagged


class Writers:
    """A registry of producers' schemas, whose IDs are their positions."""

    def __init__(self):
        self.schemas = []

    def schema(self, identifier):
        number = getattr(identifier, "value", identifier)
        schema = self.schemas[getattr(number, "int", number)]
        return RegisteredSchema(id=identifier, format=schema.format, text=schema.text)

    def revisions(self, _subject):
        return []

    def send(self, schema, value, framing):
        self.schemas.append(schema)
        fit = Fitters(from_json=True).fitter(schema.type, "")
        payload = dump(value) if schema.format == "JSON" else compile_encoder(schema)(fit(value))
        return framer(framing, schema, len(self.schemas) - 1, "value")(payload)


def sample(shape, random, *, extra):
    """Every value in it is different."""
    numbers = count(random.randrange(10**8, 9 * 10**8))

    def text():
        return f"canary{next(numbers)}"

    def item():
        return {"a": text(), "b": text(), **more}

    more = {"extra": "undeclared-value"} if extra else {}
    size = range(random.choice([0, 1, 1, 2]))
    makers = {
        "text": text,
        "maybe": lambda: random.choice([None, text()]),
        "long": lambda: next(numbers),
        "list": lambda: [text() for _ in size],
        "map": lambda: {text(): text() for _ in size},
        "object": item,
        "objects": lambda: [item() for _ in size],
    }
    return {member.name: makers[member.kind]() for member in shape.members} | more


def parts(value, kind):
    """Return the values in each of a field's parts. What is null or redacted has none."""
    if value is None:
        return [[] for _ in PARTS[kind]]
    if kind == "map":
        return [list(value), list(value.values())]
    if kind in ("object", "objects"):
        return [[each[name] for each in ([value] if kind == "object" else value)] for name in "ab"]
    return [value if kind == "list" else [value]]


def assert_hidden(values, shown):
    assert not [each for each in values if str(each) in repr(shown)]


def tagged_values(route, sent, is_sought):
    """Return the values that have such a tag in some version on the way."""
    return {
        value
        for version in route
        for member, origin in version
        for tag, values in zip(member.tags, parts(sent.get(origin), member.kind), strict=True)
        if tag and is_sought(tag)
        for value in values
    }


def check_output(route, sent, written, policies):
    """Return the values that the output may not show, after checking those that it must."""
    kept = set()
    for member, origin in route[-1]:
        was, now = parts(sent.get(origin), member.kind), parts(written.get(member.name), member.kind)
        for tag, before, after in zip(member.tags, was, now, strict=True):
            if origin and policies.get(tag, "keep") == "keep":
                assert (sorted(after) == sorted(before)) if member.kind == "map" else (after == before)
                kept.update(before if tag else ())
    return tagged_values(route, sent, bool) - kept


def spelled(pipeline, outcome):
    for output, data in zip(pipeline.outputs, outcome[1:], strict=True):
        event = data and pipeline.written(output, data)[0]
        yield output.topic, data, data and to_plain(decoded([event], [(), data])[0], event.version.type)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_tagged_values_stay_hidden_and_others_arrive_equal(tmp_path, seed):
    random = Random(seed)
    # Many are refused, since they lose tags on purpose.
    for _ in range(50):
        model = RandomContract(random)
        (reading,), _ = read_contracts(model.write(tmp_path))
        assert {each.code for each in reading.errors} <= {"tag-lost", "undeclared-tagged"}
        if not reading.errors:
            break
    assert not reading.errors
    contract, writers = reading.contract, Writers()
    pipeline = ContractSchemas(contract, writers, KEYS).pipeline(contract.outputs)
    view, redactor = ProtectedView(contract, writers, random.choice([KEYS, None])), Redactor(contract)
    validator, letters = (
        Validator(contract, writers),
        DeadLetterWriter("c", KEYS if contract.protects else None),
    )

    is_kept = {tag for tag, policy in model.protect.items() if policy == "keep"}.__contains__

    for event, shapes in model.events.items():
        for number, shape in enumerate(shapes, 1):
            extra = random.random() < 0.4
            sent, writer = sample(shape, random, extra=extra), parse(shape.schema(extra=extra))
            # An unframed Avro record can only be in the version's own schema.
            if extra and shape.format == "AVRO" and model.source_framing == "none":
                continue
            data, headers = writers.send(writer, sent, model.source_framing)
            headers = [*headers, ("gateway.version", b"%d" % number)]
            outcome = pipeline.process(data, b"k", headers, 0)
            excused = {
                topic for each in outcome[0] if extra and "undeclared" in each.rule for topic in each.outputs
            }
            secrets, released = set(), set()
            for topic, encoded, written in spelled(pipeline, outcome):
                end, policies = model.outputs[topic]
                route = model.route(event, number, end)
                if encoded is None:
                    assert route is None or topic in excused, outcome[0]
                    continue
                hidden = check_output(route, sent, written, policies)
                assert_hidden(hidden, (encoded, written))
                assert_hidden(["undeclared-value"] * (model.undeclared != "keep"), encoded)
                if policies is model.protect and end >= number:
                    secrets |= hidden
                released |= tagged_values(route, sent, is_kept)
            # A view may show what a `keep` lets out of any version.
            secrets -= released
            for value in (data, *(damaged(data, random) for _ in range(4))):
                original = Envelope(key=b"k", value=value, headers=headers)
                try:
                    found = pipeline.process(value, b"k", headers, 0)[0]
                except IndexError:  # The damage changed the schema's ID.
                    continue
                letter = letters.write(original, b"raw/0/0", 0, reasons_for(found), 10**6)
                assert_hidden(secrets, letter)
                assert_hidden(["canary"], (found, validator.judge(Candidate(value=value, headers=headers))))
            assert_hidden(
                ["canary"], validator.judge(Candidate(value=sent | {"stray": "canary"}, version=number))
            )
            shown = view.show(Envelope(key=b"k", value=data, headers=headers), 0)
            example = redactor.example(pipeline, Envelope(key=b"k", value=data, headers=headers), 0)
            assert_hidden([*secrets, "undeclared-value"], (shown, example))


@pytest.mark.parametrize(
    ("type_", "value"),
    [
        (map_of("int"), {"canary": 1}),
        (["null", record("Inner", by_day=map_of(map_of("int")))], {"by_day": {"monday": {"canary": 1}}}),
    ],
)
def test_a_record_key_cannot_give_away_a_redacted_maps_key(tmp_path, type_, value):
    contract = offline(tmp_path, record(visits=tagged(type_, "R")))

    def found(key):
        return faults(contract.check_value({"visits": value}, key=key).violations)

    assert (found(b"canary"), found(b"by_day")) == ([("exposed-in-key", "visits")], [])


def test_an_example_hides_a_protobuf_field_whatever_its_producer_calls_it(tmp_path):
    old = proto("message M { string mail = 1; int32 qty = 2; }"), {"tags": {"mail": "H"}}
    new = proto("message N { string mail = 3; int32 qty = 2; string note = 4; }"), {"tags": {"mail": "H"}}
    contract, writers = load(tmp_path, old, new), Writers()
    writer = parse(proto("message M { string note = 1; int32 qty = 2; }"))
    data, _ = writers.send(writer, {"note": "canary", "qty": 3}, "confluent")
    pipeline = ContractSchemas(contract, writers, KEYS).pipeline(contract.outputs)

    example = Redactor(contract).example(pipeline, Envelope(key=None, value=data, headers=[]), 0)

    assert example == {"value": {"mail": "<protected>", "qty": 3}}


def test_a_view_hides_the_keys_of_a_map_that_only_the_next_version_tags_whole(tmp_path):
    old = record(visits=map_of("string")), {"topic": "raw", "tags": {"visits[]": "H"}}
    contract, writers = load(tmp_path, old, record(visits=tagged(map_of("bytes")))), Writers()
    data, _ = writers.send(parse(old[0]), {"visits": {"canary": "canary"}}, "confluent")

    shown = ProtectedView(contract, writers, KEYS).show(Envelope(key=None, value=data, headers=[]), 0)

    assert len(shown["value"]["visits"]) == 1
    assert_hidden(["canary"], shown)
