"""Random contracts in any mix of formats, with a model of where each field's data goes."""

from dataclasses import dataclass, field, replace
from random import Random

from ruamel.yaml import YAML

from tests.support.offline import EXTENSIONS, Json, array, map_of, obj, proto, record, text_of

FORMATS = ("AVRO", "JSON", "PROTOBUF")
FRAMINGS = ("confluent", "confluent-header", "apicurio-content-64", "apicurio-global-header", "none")
HIDING = ("hash", "mask", "redact", "encrypt", "encrypt-deterministic")
TAGS = ("A", "B")
# The parts of each kind of field that can be tagged apart, as the ends of their paths.
PARTS = {
    "text": [""],
    "maybe": [""],
    "long": [""],
    "list": [""],
    "map": ["{key}", "[]"],
    "object": [".a", ".b"],
    "objects": ["[].a", "[].b"],
}
# Ways to write the field `@` that do not change it.
CEL = {
    "text": ["@ + ''", "cel.bind(x, @, x)", "@.trim()", "[@][0]", "dyn(@)"],
    "long": ["@ + 0"],
    "list": ["@.map(e, e)", "@ + []"],
    "map": ["@.transformMap(k, v, v)"],
    "object": ["{'a': @.a, 'b': @.b}", "[@][0]"],
    "objects": ["@.filter(e, true)", "@.map(e, {'a': e.a, 'b': e.b})"],
}
JSONATA = {
    "text": ['@ & ""', "($x := @; $x)", "$trim(@)"],
    "list": ["[$map(@, function($e) {$e})]", "[$reverse($reverse(@))]"],
    "map": ["$merge([@])"],
    "object": ['{"a": @.a, "b": @.b}', "$merge([@])"],
    "objects": ['[@.{"a": a, "b": b}]', "[$filter(@, function($e) {true})]"],
}


@dataclass
class Member:
    name: str
    kind: str
    # For each of the kind's parts, its tag or None.
    tags: list
    # The fields that it takes its value from, in the versions before and after. None is a constant.
    before: str | None = None
    after: str | None = None


@dataclass
class Shape:
    """One event type of one version."""

    format: str
    title: str
    members: list
    is_open: bool
    steps_down: bool = False
    keys: dict = field(default_factory=dict)

    def schema(self, *, extra=False):
        """With `extra`, as a producer has it who added a field to every record."""
        more = ["extra"] * extra
        if self.format == "PROTOBUF":
            spelled = {
                "text": "string",
                "maybe": "optional string",
                "long": "int64",
                "list": "repeated string",
            }
            spelled |= {"map": "map<string, string>", "object": "In{}", "objects": "repeated In{}"}
            fields = [
                f"{spelled[m.kind].format(m.name)} {m.name} = {n};" for n, m in enumerate(self.members, 1)
            ]
            added = "string extra = 99;" * extra
            inner = [f"message In{m.name} {{ string a = 1; string b = 2; {added} }}" for m in self.members]
            return proto(f"message {self.title} {{ {' '.join(fields)} {added} }} {' '.join(inner)}")
        texts = dict.fromkeys(["a", "b", *more], "string")
        if self.format == "JSON":
            item = obj(closed=not self.is_open, **texts)
            types = {"text": "string", "maybe": ["null", "string"], "long": "integer", "object": item}
            types["list"] = {"type": "array", "items": {"type": "string"}}
            types["objects"] = {"type": "array", "items": item}
            types["map"] = {"type": "object", "additionalProperties": {"type": "string"}}
            fields = {m.name: types[m.kind] for m in self.members} | dict.fromkeys(more, "string")
            return Json(obj(closed=not self.is_open, **fields), title=self.title)

        def avro(member):
            item = record(f"In{member.name}", **texts)
            types = {"text": "string", "maybe": ["null", "string"], "long": "long", "list": array("string")}
            return (types | {"map": map_of("string"), "object": item, "objects": array(item)})[member.kind]

        return record(self.title, **{m.name: avro(m) for m in self.members}, **dict.fromkeys(more, "string"))

    def tag_paths(self):
        paths = {}
        for member in self.members:
            if member.tags[0] and len(set(member.tags)) == 1:
                paths[member.name] = [member.tags[0]]
            else:
                paths |= {
                    member.name + p: [t] for p, t in zip(PARTS[member.kind], member.tags, strict=True) if t
                }
        return paths


class RandomContract:
    """Mappings only move values, in many spellings. Now and then one loses a tag, which must be refused."""

    def __init__(self, random: Random):
        self._random = random
        formats = random.choices(FORMATS, k=random.randint(1, 3))
        names = ["Placed", "Paid"] if random.random() < 0.2 else ["Order"]
        downs = [random.random() < 0.7 for _ in formats]
        self.events = {name: self._chain(name, formats, downs) for name in names}
        self.protect = {tag: random.choice([*HIDING, "keep"]) for tag in TAGS} | {"N": "hash"}
        self.undeclared = random.choice(["drop", "drop", "reject", *["keep"] * 3 * ("JSON" in formats)])
        framings = FRAMINGS if len(names) == 1 else FRAMINGS[:-1]
        self.source_framing = random.choice(framings)
        self.framings = random.choices(framings, k=len(formats))
        # The version and policies of each topic.
        self.outputs = {f"v{n}": (n, self.protect) for n in range(1, len(formats) + 1)}
        if random.random() < 0.5:
            other = {tag: random.choice([*HIDING, "keep", "keep"]) for tag in TAGS}
            self.outputs["also"] = random.randint(1, len(formats)), self.protect | other

    def _tags(self, kind, chance):
        random, choices = self._random, ["N"] if kind == "long" else TAGS
        tags = [random.choice(choices) if random.random() < chance else None for _ in PARTS[kind]]
        # A tag on a map's keys covers its values.
        return [tags[0]] * 2 if kind == "map" and tags[0] else tags

    def _chain(self, title, formats, downs):
        random = self._random
        kinds = random.choices(list(PARTS), k=random.randint(2, 5))
        chance = random.choice([0, 0.4, 0.4])
        members = [Member(f"f{n}", kind, self._tags(kind, chance)) for n, kind in enumerate(kinds)]
        shapes = [Shape(formats[0], title, members, random.random() < 0.6)]
        for number, format_ in enumerate(formats[1:], 2):
            old, members = shapes[-1], []
            for n, source in enumerate(old.members):
                copies = random.choice([1, 1, 1, 1, 2, 0 if source.kind == "text" and n else 1])
                tags = self._tags(source.kind, 0.5) if random.random() < 0.25 else source.tags
                names = [random.choice([source.name, f"g{number}x{n}"]), f"h{number}x{n}"][:copies]
                for name in names:
                    own = source.tags if random.random() < 0.2 else tags
                    members.append(replace(source, name=name, tags=own, before=source.name))
                source.after = random.choice(names) if names else None
            # It also tells this version's schema from the others.
            members.append(Member(f"new{number}", "text", self._tags("text", 0.3)))
            random.shuffle(members)
            members.sort(key=lambda each: each.before is None)
            new = Shape(format_, title, members, random.random() < 0.6)
            new.steps_down = downs[number - 1] and all(
                each.tags == next(m.tags for m in members if m.name == each.after) or random.random() < 0.1
                for each in old.members
                if each.after
            )
            new.keys["upgrade"] = self._mapping(old, {m.name: (m.kind, m.before) for m in members})
            if new.steps_down:
                new.keys["downgrade"] = self._mapping(new, {m.name: (m.kind, m.after) for m in old.members})
            shapes.append(new)
        return shapes

    def _mapping(self, source, targets):
        random, used = self._random, {origin for _, origin in targets.values()}
        mapping = {"$drops": [each.name for each in source.members if each.name not in used]}
        is_jsonata = random.random() < 0.35
        entries = {}
        for name, (kind, origin) in targets.items():
            if origin is None:
                entries[name] = "'fixed'"
            elif is_jsonata:
                plain = "[@]" if kind in ("list", "objects") else "@"
                entries[name] = random.choice([plain, *JSONATA.get(kind, ())]).replace("@", origin)
            elif name != origin or random.random() < 0.3:
                entries[name] = random.choice(["@", "@", *CEL.get(kind, ())]).replace(
                    "@", f"message.{origin}"
                )
        if is_jsonata:
            entries = {
                "$jsonata": "{" + ", ".join(f'"{name}": {text}' for name, text in entries.items()) + "}"
            }
        return mapping | entries

    def write(self, folder):
        versions = {}
        for number, framing in enumerate(self.framings, 1):
            events = {}
            for name, shapes in self.events.items():
                shape = shapes[number - 1]
                file = f"{name}{number}{EXTENSIONS.get(type(schema := shape.schema()), '.avsc')}"
                (folder / file).write_text(text_of(schema))
                events[name] = {"schema": file, "tags": shape.tag_paths(), **shape.keys}
                events[name] |= {"message": f"shop.{name}"} if shape.format == "PROTOBUF" else {}
            version = versions[number] = {"topic": f"v{number}", "framing": framing}
            version |= {"events": events} if len(events) > 1 else events["Order"]
            if self.outputs.get("also", [0])[0] == number:
                version["also"] = {"also": {"protect": dict(self.outputs["also"][1])}}
        top = {"name": "c", "source": "raw", "source_framing": self.source_framing, "protect": self.protect}
        YAML().dump(top | {"undeclared": self.undeclared, "versions": versions}, folder / "contract.yaml")
        return folder

    def route(self, event, start, end):
        """Return, for each version on the way, its fields and the names of those that they came from."""
        shapes = self.events[event]
        route = [[(m, m.name) for m in shapes[start - 1].members]]
        step = 1 if end > start else -1
        for number in range(start + step, end + step, step):
            if step < 0 and not shapes[number].steps_down:
                return None
            origins = {member.name: origin for member, origin in route[-1]}
            route.append(
                [(m, origins.get(m.before if step > 0 else m.after)) for m in shapes[number - 1].members]
            )
        return route
