import json

from gateway.schema.formats import parse_schema

LATEST = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
TEXT, WHOLE, NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}
MOMENT = {"type": "string", "format": "date-time"}
PII = {"confluent:tags": ["PII"]}
CLOSED = {"additionalProperties": False}


def parse(schema, references=None):
    texts = {name: json.dumps(each) for name, each in (references or {}).items()}
    return parse_schema("JSON", json.dumps(schema), texts)


def obj(*required, **properties):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def array(items):
    return {"type": "array", "items": items}


def map_of(values):
    return {"type": "object", "additionalProperties": values}


def event(kind, **properties):
    return obj("kind", kind={"const": kind}, **properties)


def connect_decimal(**parameters):
    return TEXT | {"title": "org.apache.kafka.connect.data.Decimal", "connect.parameters": parameters}


LEAVES = [None, True, 0, 2, 7, 1.5, "", "x", "long"]


def random_document(random, depth=2):
    shape = random.randrange(5) if depth else 0
    if shape < 2:
        return random.choice(LEAVES)
    if shape == 2:
        return [random_document(random, depth - 1) for _ in range(random.randrange(3))]
    return {name: random_document(random, depth - 1) for name in random.sample("abc", random.randrange(3))}


def random_schema(random, depth=2, choices=("oneOf", "anyOf", "allOf")):
    """A small draft 7 schema, over few names and values so that random documents often fit."""

    def inner():
        return random_schema(random, depth - 1, choices)

    def member():
        return {"$ref": "#"} if random.random() < 0.1 else inner()

    kinds = ["null", "boolean", "integer", "number", "string", "array", "object"]
    options = [
        lambda: {"type": random.sample(kinds, random.randint(1, 4))},
        lambda: {"enum": random.sample(LEAVES, 3)},
        lambda: {
            random.choice(["minimum", "exclusiveMaximum", "maxLength", "minItems"]): random.randrange(3)
        },
        lambda: {"required": [random.choice("ab")]},
    ]
    if depth:
        options += [
            *[lambda: obj(**{name: member() for name in random.sample("abc", 2)})] * 3,
            lambda: {"properties": {"a": member()}},
            lambda: {"additionalProperties": random.choice([False, member()])},
            lambda: {"patternProperties": {random.choice(["^a", "[ab]"]): member()}},
            lambda: {"items": member()},
            lambda: {"items": [member()], "additionalItems": random.choice([False, member()])},
            *[lambda: {random.choice(choices): [inner(), inner()]}] * 3,
            lambda: {"not": inner()},
            lambda: {"if": inner(), "then": inner()},
        ]
    return {
        key: value
        for option in random.sample(options, random.randint(0, 2))
        for key, value in option().items()
    }
