"""From a schema's graph to the type model. Every valid value fits the type; the validator does the rest."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from gateway.schema.avro.parse import MAX_SCHEMA_DEPTH
from gateway.schema.convert import branches_of
from gateway.schema.fit import Fitters
from gateway.schema.jsonschema.graph import (
    ALL_KINDS,
    IN_PLACE,
    LIMITS,
    OF_ITEMS,
    OF_OTHER_PROPERTIES,
    Node,
    closure,
    common_kinds,
    conjuncts,
    declarations,
    declared_names,
    is_sealed,
    required_names,
    tags_on,
    unique_name,
)
from gateway.schema.logical import MAX_DECIMAL_DIGITS
from gateway.schema.model import SchemaError
from gateway.schema.types import (
    ANY,
    BOOLEAN,
    DATE,
    DATE_TIME,
    LONG,
    NULL,
    PROTECTED_MARK,
    STRING,
    Array,
    Enum,
    Field,
    Logical,
    Map,
    Record,
    Scalar,
    Type,
    Union,
    accepts_null,
    reachable,
)
from gateway.schema.values import Branch, ValueFault

NUMBER = Scalar("bytes", Logical("big-decimal", known_as="number"))
_FORMATS = {"date-time": DATE_TIME, "date": DATE, "uuid": Scalar("string", Logical("uuid"))}
_CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_ANNOTATIONS = {"title", "description", "default", "examples", "$comment", "confluent:tags", PROTECTED_MARK}
MAX_SUBSCHEMA_VISITS = 300_000


@dataclass(frozen=True, slots=True)
class Choice:
    """How to tell a union's records apart: by one property's text, or else by which branch is valid."""

    branches: Sequence[Node]
    property: str | None = None
    positions: Mapping[str, int] | None = None


@dataclass(frozen=True, slots=True)
class _Shape:
    type: Type
    # Tags that have no field of their own to stand on, and so go to the field around them.
    tags: frozenset[str] = frozenset()
    item_tags: frozenset[str] = frozenset()


class Shapes:
    """Each method takes the subschemas that are `sure` to hold of a value, and those that `may` hold."""

    def __init__(self, obstacles: list[SchemaError]) -> None:
        self.choices: dict[tuple[Record, ...], Choice] = {}
        self._obstacles = obstacles
        self._records: dict[tuple[frozenset[Node], frozenset[Node]], Record] = {}
        self._unfilled: list[tuple[Record, list[Node], list[Node]]] = []
        self._open: set[frozenset[Node]] = set()
        self._names: set[str] = set()
        self._visits = 0

    def type_of(self, root: Node) -> Type:
        shape = self._shape([root], [], "message")
        while self._unfilled:
            self._fill(*self._unfilled.pop())
        if tags := shape.tags | shape.item_tags:
            if not all(isinstance(each, Record) or each == NULL for each in branches_of(shape.type)):
                self._obstacles.append(root.error("a tag here covers no property; put it on one"))
            for record in branches_of(shape.type):
                for member in record.fields.values() if isinstance(record, Record) else ():
                    member.tags |= tags
        return shape.type

    def _shape(self, sure: Sequence[Node], may: Sequence[Node], name: str) -> _Shape:
        may = [node for node in may if node not in sure]
        kinds, every = common_kinds(sure), closure([*sure, *may], IN_PLACE)
        self._visits += len(every) + 1
        if self._visits > MAX_SUBSCHEMA_VISITS:
            raise SchemaError("the schema's combinations are too many to give it a type")
        if kinds == ALL_KINDS and declared_names(conjuncts(sure)):
            kinds = frozenset({"object"})
        key = frozenset(every)
        # Only a record can hold itself, so a list or map that does is untyped from there on.
        if kinds == ALL_KINDS or key in self._open:
            return _Shape(ANY, tags_on(closure(every)))
        if len(self._open) > MAX_SCHEMA_DEPTH:
            raise SchemaError(f"lists and maps are nested over {MAX_SCHEMA_DEPTH} deep")
        self._open.add(key)
        shapes = [_Shape(type_) for kind, type_ in (("null", NULL), ("boolean", BOOLEAN)) if kind in kinds]
        if kinds & {"integer", "fraction"}:
            shapes.append(_Shape(NUMBER if "fraction" in kinds or _past_long(every) else LONG))
        if "string" in kinds:
            shapes.append(_Shape(_string(_holding(sure, "string"), name)))
        if "array" in kinds:
            shapes.append(self._array(_holding(sure, "array"), every, name))
        if "object" in kinds:
            shapes += self._objects(_holding(sure, "object"), may, name)
        self._open.remove(key)
        types = tuple(shape.type for shape in shapes) or (NULL,)
        return _Shape(
            types[0] if len(types) == 1 else Union(types),
            tags_on(every).union(*(shape.tags for shape in shapes)),
            frozenset[str]().union(*(shape.item_tags for shape in shapes)),
        )

    def _array(self, sure: list[Node], every: list[Node], name: str) -> _Shape:
        uniform = [node["items"] for node in sure if "items" in node and "prefixItems" not in node]
        item = self._shape(uniform, _children(every, OF_ITEMS), name)
        return _Shape(Array(item.type), item_tags=item.tags | item.item_tags)

    def _objects(self, sure: list[Node], may: Sequence[Node], name: str) -> list[_Shape]:
        found = _choice(sure)
        if found is None:
            return [self._object(sure, closure([*sure, *may], IN_PLACE), name)]
        stated, choice = found
        # In each record, the other branches have no say.
        around = [child for child in _children(sure, IN_PLACE) if child not in sure and child not in stated]
        others = closure([*around, *may], IN_PLACE)
        records = []
        for position, branch in enumerate(choice.branches):
            own = _holding([branch], "object")
            label = next((text for text, at in (choice.positions or {}).items() if at == position), None)
            every = list(dict.fromkeys([*sure, *closure(own, IN_PLACE), *others]))
            records.append(self._record([*sure, *own], every, label or _title(own) or name))
        self.choices[tuple(records)] = choice
        return [_Shape(record) for record in records]

    def _object(self, sure: list[Node], every: list[Node], name: str) -> _Shape:
        if declared_names(every) or _is_closed(sure):
            return _Shape(self._record(sure, every, _title(sure) or name))
        uniform = []
        for node in sure:
            possible = [each for each in node.children(OF_OTHER_PROPERTIES[:2]) if each.kinds]
            if "additionalProperties" in node and len(possible) == 1:
                uniform += possible
        item = self._shape(uniform, _children(every, OF_OTHER_PROPERTIES), name)
        key_tags = tags_on(closure(_children(every, ("propertyNames",))))
        return _Shape(Map(item.type), key_tags, item.tags | item.item_tags)

    def _record(self, sure: list[Node], every: list[Node], name: str) -> Record:
        key = frozenset(filter(_describes_object, sure)), frozenset(filter(_describes_object, every))
        if key not in self._records:
            self._records[key] = Record(
                unique_name(name, self._names), open=not _is_closed(sure), is_json=True, title=_title(sure)
            )
            self._unfilled.append((self._records[key], sure, every))
        return self._records[key]

    def _fill(self, record: Record, sure: list[Node], every: list[Node]) -> None:
        for other in _children(every, (*OF_OTHER_PROPERTIES, "propertyNames")):
            if tags_on(closure([other])):
                message = "tags cannot stand on unnamed properties beside named ones; move these to a map"
                self._obstacles.append(other.error(message))
        required = required_names(sure)
        for name in dict.fromkeys([*declared_names(every), *required_names(every)]):
            stated = declarations(sure, name)
            shape = self._shape(stated, declarations(every, name), name)
            member = Field(name, shape.type, tags=shape.tags, item_tags=shape.item_tags)
            marks = [node[PROTECTED_MARK] for node in conjuncts(stated) if PROTECTED_MARK in node]
            member.protected_by = str(marks[0]) if marks else None
            if name in required:
                _take_default(member, conjuncts(stated))
            else:
                member.none_means = "either" if "null" in common_kinds(stated) else "absent"
                member.default = None
                if not accepts_null(shape.type):
                    member.type = Union((NULL, *branches_of(shape.type)))
                if isinstance(member.type, Union) and member.type.optional_of is None:
                    member.default = Branch(0, None)
            record.fields[name] = member


def says_only_types(root: Node) -> bool:
    """Whether every value of the schema's type is valid. It errs toward no."""
    pending, seen = [root], {root}
    while pending:
        node = pending.pop()
        stated, others = node.keywords.keys() - _ANNOTATIONS, node.get("additionalProperties")
        closes = "properties" in node and others is not None and others.boolean is not None
        if stated != {"$ref"} and not (
            stated <= {"type", "properties", "required", "additionalProperties", "items", "enum", "format"}
            and ("type" in node or stated <= {"enum"})
            and (closes or others is None or not stated & {"properties", "required"})
            and set(node.get("required", ())) <= set(node.get("properties", ()))
            and node.get("format", "date") in ("date", "date-time")
            and node.boolean is not False
            and ("enum" not in node or (stated <= {"enum", "type"} and _lists_strings(node)))
        ):
            return False
        inner = {each for each in node.subschemas().values() if not (closes and each is others)} - seen
        seen |= inner
        pending += inner
    return True


def _lists_strings(node: Node) -> bool:
    return node.get("type", "string") == "string" and {type(each) for each in node["enum"]} == {str}


def _children(nodes: Iterable[Node], keywords: Sequence[str]) -> list[Node]:
    return [child for node in nodes for child in node.children(keywords)]


def _describes_object(node: Node) -> bool:
    return any(keyword in node for keyword in ("properties", "required", *OF_OTHER_PROPERTIES))


def _is_closed(sure: Sequence[Node]) -> bool:
    return is_sealed(sure) or any(
        "additionalProperties" in node
        and not any(each.kinds for each in node.children(OF_OTHER_PROPERTIES[:2]))
        for node in sure
    )


def _holding(roots: Iterable[Node], kind: str) -> list[Node]:
    """Return all that holds of a value of this kind, with each branch that alone can take it."""
    found = conjuncts(roots)
    for node in found:
        for branches in node.choices:
            if len(fitting := [branch for branch in branches if kind in branch.kinds]) == 1:
                found += [each for each in conjuncts(fitting) if each not in found]
    return found


def _title(sure: Sequence[Node]) -> str | None:
    titles = [node["title"] for node in sure if node.get("title")]
    targets = [node["$ref"].steps[-1] for node in sure if "$ref" in node and node["$ref"].steps]
    return next(map(str, titles + targets), None)


def _past_long(nodes: Iterable[Node]) -> bool:
    """Whether the schema speaks of an integer that 64 bits cannot hold."""
    stated = (each for node in nodes for each in (*map(node.get, LIMITS["number"]), *(node.values or ())))
    return any(isinstance(each, int | Decimal) and not -(2**63) <= each < 2**63 for each in stated)


def _symbols(sure: Iterable[Node], known: dict[Node, list[str] | None]) -> list[str] | None:
    """Return the only strings that can be valid, if they are listed. `known` keeps each branch's answer."""
    lists = []
    for node in sure:
        if node.values is not None:
            lists.append([value for value in node.values if isinstance(value, str)])
        for branches in node.choices:
            for branch in branches:
                if branch not in known:
                    known[branch] = _symbols(conjuncts([branch]), known) if "string" in branch.kinds else []
            inner = [known[branch] for branch in branches]
            if None not in inner:
                lists.append([symbol for each in inner for symbol in each or ()])
    if not lists:
        return None
    common = set(lists[0]).intersection(*lists)
    return [symbol for symbol in dict.fromkeys(lists[0]) if symbol in common]


def _string(sure: Sequence[Node], name: str) -> Type:
    if symbols := _symbols(sure, {}):
        return Enum(_title(sure) or name, tuple(symbols))
    for node in sure:
        if decimal := connect_decimal(node):
            return decimal
    return next((_FORMATS[node["format"]] for node in sure if node.get("format") in _FORMATS), STRING)


def connect_decimal(node: Node) -> Scalar | None:
    """Return the type of Kafka Connect's base64 decimal, if the node names it and gives its scale."""
    parameters = node.get("connect.parameters")
    if _CONNECT_DECIMAL not in (node.get("title"), node.get("connect.name")) or not isinstance(
        parameters, dict
    ):
        return None
    stated = parameters.get("connect.decimal.precision", MAX_DECIMAL_DIGITS), parameters.get("scale")
    with suppress(ValueError):
        precision, scale = (int(str(each)) for each in stated)
        if 0 < precision <= MAX_DECIMAL_DIGITS and 0 <= scale <= MAX_DECIMAL_DIGITS:
            return Scalar("bytes", Logical("decimal", precision, scale))
    return None


def _choice(sure: Sequence[Node]) -> tuple[list[Node], Choice] | None:
    """Find a oneOf or anyOf of objects that can be told apart. Others are merged into one record."""
    for node in sure:
        for stated in node.choices:
            branches = [branch for branch in stated if "object" in branch.kinds]
            parts = [_holding([branch], "object") for branch in branches]
            if len(branches) < 2 or not all(map(declared_names, parts)):
                continue
            for name in declared_names(parts[0]):
                if positions := _positions(name, [[*sure, *each] for each in parts]):
                    return stated, Choice(branches, name, positions)
            if stated is node.get("oneOf") and not declared_names(sure):
                return stated, Choice(branches)
    return None


def _positions(name: str, branches: Sequence[list[Node]]) -> dict[str, int] | None:
    positions: dict[str, int] = {}
    for position, parts in enumerate(branches):
        stated = conjuncts(declarations(parts, name))
        symbols = _symbols(stated, {}) if common_kinds(stated) == {"string"} else None
        if not symbols or name not in required_names(parts) or positions.keys() & symbols:
            return None
        positions |= dict.fromkeys(symbols, position)
    return positions


def _take_default(member: Field, stated: Sequence[Node]) -> None:
    """A default fills a required field in a migration. It is never put into a record that is read."""
    defaults = [node["default"] for node in stated if "default" in node]
    if defaults and not any(isinstance(each, Record) for each in reachable(member.type)):
        with suppress(ValueFault):
            member.default = Fitters(from_json=True).fitter(member.type, "")(defaults[0])
