"""Random Avro schemas, compatible edits of them, and damaged bytes."""

import io
import os
from itertools import count

import fastavro

from tests.support.offline import array, decimal, enum, logical, map_of, record, tagged

# PROPERTY_SEEDS=5000 searches further than the usual quick run.
SEEDS = range(int(os.environ.get("PROPERTY_SEEDS", "60")))
PRIMITIVES = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"]
LOGICALS = [
    logical("int", "date"),
    logical("int", "time-millis"),
    logical("long", "time-micros"),
    *(logical("long", f"{z}timestamp-{u}") for z in ("", "local-") for u in ("millis", "micros", "nanos")),
    logical("string", "uuid"),
    logical("bytes", "big-decimal"),
    decimal(4, 2),
    decimal(40, 0),
]
FIXED = [
    {"size": 1},
    {"size": 3},
    {"size": 16, "logicalType": "uuid"},
    {"size": 12, "logicalType": "duration"},
    {"size": 5, "logicalType": "decimal", "precision": 11, "scale": 3},
]
ODD_NAMES = ["p", "data", "class", "None", "__import__", "_", "k_1", "type", "größe", "message", "value"]
PROMOTED = {"int": "long", "float": "double", "string": "bytes"}


class Schemas:
    """With `tags`, some fields are tagged, and are named secret_N."""

    def __init__(self, random, *, tags=False):
        self.random, self.tags, self.serial = random, tags, count()
        self.finished, self.open = [], []

    def record(self, depth=4):
        name, random = f"ns.R{next(self.serial)}", self.random
        self.open.append(name)
        fields = {}
        for field in random.sample(ODD_NAMES, random.randint(len(self.open) == 1, 5)):
            fields[field] = self.type(depth - 1)
            if self.tags and random.random() < 0.4:
                shapes = [
                    "string",
                    ["null", "string"],
                    array("string"),
                    map_of("string"),
                    ["null", "string", array("string")],
                ]
                fields[f"secret_{next(self.serial)}"] = tagged(random.choice(shapes), random.choice("HMR"))
        self.finished.append(self.open.pop())
        return record(name, **fields)

    def type(self, depth):
        random = self.random
        match random.randrange(12 if depth > 0 else 5):
            case 0 | 1:
                return random.choice(PRIMITIVES)
            case 2:
                return random.choice(LOGICALS)
            case 3:
                symbols = [f"S{i}" for i in range(random.choice((1, 3, 70)))]
                return enum(*symbols, name=f"ns.E{next(self.serial)}")
            case 4:
                return {"type": "fixed", "name": f"ns.F{next(self.serial)}", **random.choice(FIXED)}
            case 5:
                return random.choice((array, map_of))(self.type(depth - 1))
            case 6:
                return self.record(depth)
            case 7:
                inner = self.type(depth - 1)
                return (
                    inner
                    if isinstance(inner, list) or inner == "null"
                    else ["null", inner][:: random.choice((1, -1))]
                )
            case 8:
                wide = [
                    record(f"ns.W{next(self.serial)}", x="int") for _ in range(random.choice((0, 2, 2, 70)))
                ]
                return [*random.sample(PRIMITIVES, random.randint(1, 4)), *wide, self.record(depth)]
            case 9:
                own = random.choice(self.open)
                return random.choice((["null", own], array(own), map_of(own)))
            case 10 if self.finished:
                return random.choice(self.finished)
        inner = self.type(0)
        for _ in range(random.choice((1, 2, 14))):
            inner = random.choice((array, map_of))(inner)
        return inner


def rewrite(node, change):
    """Apply `change` to every type in a schema, inner ones first."""
    if isinstance(node, list):
        node = [rewrite(branch, change) for branch in node]
    elif isinstance(node, dict):
        node = node | {key: rewrite(node[key], change) for key in ("items", "values") if key in node}
        if "fields" in node:
            node["fields"] = [field | {"type": rewrite(field["type"], change)} for field in node["fields"]]
    return change(node)


def edited(schema, random):
    """Return a schema that reads whatever `schema` writes."""

    def edit_field(field):
        type_, choice = field["type"], random.randrange(5)
        if "confluent:tags" in field:
            return [field]
        if choice == 0:
            return [field | {"name": field["name"] + "_new", "aliases": [field["name"]]}]
        if choice == 1 and type_ in PRIMITIVES:
            return random.choice(([], [field | {"type": PROMOTED.get(type_, type_)}]))
        if choice == 2 and type_ != "null":
            return [field | {"type": [type_, "null"] if not isinstance(type_, list) else type_}]
        if choice == 3 and isinstance(type_, list) and "null" in type_:
            return [field | {"type": ["null", *(branch for branch in type_ if branch != "null")]}]
        return [field]

    def edit(node):
        if isinstance(node, dict) and "symbols" in node and random.random() < 0.5:
            return node | {"symbols": ["ADDED", *node["symbols"]]}
        if isinstance(node, dict) and "fields" in node and random.random() < 0.7:
            fields = [new for field in node["fields"] for new in edit_field(field)]
            added = {"name": f"added_{random.getrandbits(40)}", "type": array("long"), "default": [7]}
            fields.insert(random.randint(0, len(fields)), added)
            return node | {"fields": fields}
        return node

    return rewrite(schema, edit)


def stored_form(schema):
    """Without logical types, which fastavro rounds to what `datetime` holds."""
    ignored = ("logicalType", "precision", "scale")
    return fastavro.parse_schema(
        rewrite(
            schema, lambda n: {k: v for k, v in n.items() if k not in ignored} if isinstance(n, dict) else n
        )
    )


def oracle_read(data, writer, reader=None):
    """Return fastavro's reading as text, so that NaN equals NaN and -0.0 differs from 0.0."""
    stream = io.BytesIO(data)
    value = fastavro.schemaless_reader(stream, writer, reader)
    assert stream.tell() == len(data)
    return repr(_sorted(value))


def _sorted(value):
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return [_sorted(item) for item in value] if isinstance(value, list) else value


def damaged(data, random):
    at = random.randrange(len(data) + 1)
    noise = random.choice(
        (random.randbytes(1), b"\xff" * 11, b"\xfe\xff\xff\xff\x0f", b"\x01", b"\x02" * 300)
    )
    return random.choice(
        (
            data[:at],
            data[:at] + noise + data[at:],
            data[:at] + noise + data[at + 1 :],
            data[:5] + random.randbytes(random.randrange(40)),
        )
    )
