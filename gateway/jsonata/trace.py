"""Follows the source's values through an expression, by running it on shapes in place of values."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from gateway.contract.diagnostics import suggest
from gateway.contract.places import Place
from gateway.jsonata.functions import BUILT_IN, SCALAR
from gateway.jsonata.shapes import BRANCH, SOME_LIST, UNKNOWN, Shape, either
from gateway.jsonata.syntax import JsonataError, Node
from gateway.schema.types import Map, Record

_MAX_STEPS = 200_000
_UNTRACEABLE = {
    "parent": "the parent operator %",
    "@": "a context binding with @",
    "#": "a position binding with #",
    ":=": "an assignment that is not a statement of a block",
    "placeholder": "a partial application",
}


@dataclass(frozen=True, slots=True, eq=False)
class _Function:
    """A built-in's `variable` node, or a `function` or `transform` node with what it closes over."""

    node: Node
    context: Shape
    scope: _Scope


_Value: TypeAlias = Shape | _Function
_Scope: TypeAlias = ChainMap[str, _Value]


@dataclass(slots=True)
class Trace:
    result: Shape = field(default_factory=Shape)
    # The places whose values the expression looks at. It only moves the others.
    inspected: set[Place] = field(default_factory=set)
    problems: list[JsonataError] = field(default_factory=list)
    # What could not be followed, so that anything is taken to flow anywhere.
    obstacle: JsonataError | None = None


def trace(tree: Node, message: Place) -> Trace:
    root = Shape(frozenset([message]))
    tracer = _Tracer(root)
    try:
        tracer.trace.result = tracer.shape(tree, root, ChainMap())
    except (JsonataError, RecursionError) as error:
        obstacle = error if isinstance(error, JsonataError) else _obstacle("so much nesting", tree)
        return Trace(Shape(influences=root.places, opaque=True), {message}, obstacle=obstacle)
    tracer.trace.problems = [problem for problem in tracer.misspelt.values() if problem]
    return tracer.trace


def _obstacle(what: str, node: Node) -> JsonataError:
    message = f"tags cannot be followed through {what}"
    return JsonataError("untraceable", message, "write this part another way, or map with CEL", node.start)


def _constant(value: object) -> Shape:
    return Shape(computed=True, constant=value)


class _Tracer:
    def __init__(self, root: Shape) -> None:
        self.trace = Trace()
        # None for a name that is found in any of the contexts in which it is evaluated.
        self.misspelt: dict[Node, JsonataError | None] = {}
        self._root = root
        self._steps = 0
        self._calling: set[Node] = set()

    def shape(self, node: Node, context: Shape, scope: _Scope) -> Shape:
        return _data(self._value(node, context, scope), node)

    def _inspect(self, shapes: Sequence[Shape], *, opaque: bool = False) -> Shape:
        """Return the shape of anything that is computed from these."""
        sources = frozenset(place for shape in shapes for place in shape.sources())
        self.trace.inspected |= sources
        influences = sources.union(*(shape.all_influences() for shape in shapes))
        return Shape(influences=influences, computed=not opaque, opaque=opaque)

    def _value(self, node: Node, context: Shape, scope: _Scope) -> _Value:
        self._steps += 1
        if self._steps > _MAX_STEPS or node.kind in _UNTRACEABLE:
            raise _obstacle(_UNTRACEABLE.get(node.kind, "so many calls"), node)
        match node.kind:
            case "literal":
                return _constant(node.value)
            case "name":
                return self._field(node, context)
            case "variable":
                known = scope.new_child({"": context, "$": self._root})
                if node.value not in known and node.value not in BUILT_IN:
                    raise _obstacle(f"${node.value}, which is not defined here", node)
                return known.get(node.value) or _Function(node, context, scope)
            case "function" | "transform":
                return _Function(node, context, scope)
            case "wildcard":
                return self._inspect([context], opaque=True)
            case "block":
                return self._block(node, context, scope.new_child())
            case "object":
                return self._object(node.parts, context, scope)
            case "call":
                return self._call(node, [], context, scope)
            case "~>":
                return self._call(node.parts[1], [self._value(node.parts[0], context, scope)], context, scope)
            case "." | "filter" | "sort" | "group":
                return self._step(node, context, scope)
        return self._operation(node, [self.shape(part, context, scope) for part in node.parts])

    def _field(self, node: Node, context: Shape) -> Shape:
        names = context.names()
        if node.value in names or node.value in (BRANCH, "undefined") or context.has_any_keys:
            self.misspelt[node] = None
        elif context.places:
            fix = suggest(node.value, names, "name a field of the source, or put text in quotes")
            problem = JsonataError("unknown-field", f"there is no field {node.value!r} here", fix, node.start)
            self.misspelt.setdefault(node, problem)
        return context.select(node.value)

    def _block(self, node: Node, context: Shape, scope: _Scope) -> _Value:
        result: _Value = Shape()
        for part in node.parts:
            if part.kind != ":=":
                result = self._value(part, context, scope)
            elif (name := part.parts[0].value) in scope or name in ("", "$"):
                raise _obstacle(f"a second value for ${name}", part)
            else:
                result = scope[name] = self._value(part.parts[1], context, scope)
                # A function from before this line could see either meaning of the name.
                if name in BUILT_IN and any(isinstance(each, _Function) for each in scope.values()):
                    raise _obstacle(f"a new meaning for ${name}", part)
        return result

    def _object(self, parts: Sequence[Node], context: Shape, scope: _Scope) -> Shape:
        shapes = [self.shape(part, context, scope) for part in parts]
        return either(
            Shape(fields={key.constant: value})
            if isinstance(key.constant, str)
            else self._inspect([key, value], opaque=True)
            for key, value in zip(shapes[::2], shapes[1::2], strict=True)
        )

    def _step(self, node: Node, context: Shape, scope: _Scope) -> Shape:
        first, *rest = node.parts
        if first.kind == "group":
            raise _obstacle("a path that goes on after a grouping", first)
        left = replace(self.shape(first, context, scope), constant=UNKNOWN)
        if node.kind in ("filter", "sort"):
            return left.influenced(self._inspect([self.shape(each, left, scope) for each in rest]).influences)
        result = self.shape(rest[0], left, scope) if node.kind == "." else self._object(rest, left, scope)
        return replace(result.influenced(left.influences), constant=UNKNOWN)

    def _operation(self, node: Node, operands: list[Shape]) -> Shape:
        constants = [operand.constant for operand in operands]
        match node.kind:
            case "array":
                is_names = all(isinstance(each, str) for each in constants)
                return replace(either(operands), constant=tuple(constants) if is_names else SOME_LIST)
            case "?":
                chosen = either(operands[1:]).influenced(self._inspect(operands[:1]).influences)
                return replace(chosen, constant=UNKNOWN)
            case "?:":
                return either([*operands, Shape(influences=self._inspect(operands[:1]).influences)])
            case "??":
                return either([*operands, Shape()])
            case "=" | "!=" if None in constants:
                return _presence(operands)
        result = _folded(node.kind, constants)
        return self._inspect(operands) if result is UNKNOWN else _constant(result)

    def _call(self, node: Node, piped: list[_Value], context: Shape, scope: _Scope) -> _Value:
        callee, *parts = node.parts if node.kind == "call" else (node,)
        arguments = [*piped, *(self._value(part, context, scope) for part in parts)]
        return self._apply(self._value(callee, context, scope), arguments, context, node)

    def _apply(self, function: _Value, arguments: Sequence[_Value], context: Shape, at: Node) -> Shape:
        if not isinstance(function, _Function):
            raise _obstacle("a call of a computed function", at)
        node = function.node
        if node.kind == "variable":
            return self._built_in(node.value, arguments, context, at)
        if node.kind == "transform":
            return self._transform(function, _data(arguments[0], at) if arguments else Shape())
        if node in self._calling or "<signature>" in node.value:
            raise _obstacle("a function that calls itself or has a signature", node)
        given = dict.fromkeys(node.value, Shape()) | dict(zip(node.value, arguments, strict=False))
        self._calling.add(node)
        result = self.shape(
            node.parts[0], either([function.context, context]), function.scope.new_child(given)
        )
        self._calling.remove(node)
        return result

    def _built_in(self, name: str, arguments: Sequence[_Value], context: Shape, at: Node) -> Shape:
        if not arguments or (len(arguments) == 1 and name in ("sift", "each", "lookup")):
            arguments = [context, *arguments]
        match name, arguments:
            case "exists" | "count", [Shape() as value]:
                return _presence([value])
            case "not", [Shape(constant=bool(truth))]:
                return _constant(not truth)
            case "merge" | "append" | "reverse", _:
                return replace(either(_data(each, at) for each in arguments), constant=UNKNOWN)
            case "lookup", [Shape() as value, Shape(constant=str(key))]:
                return value.select(key)
            case "map" | "filter", [Shape() as items, _Function() as function]:
                items = replace(items, constant=UNKNOWN)
                given = [items, _presence([items]), items] if function.node.kind == "function" else [items]
                result = replace(self._apply(function, given, context, at), constant=UNKNOWN)
                if name == "map":
                    return result.influenced(items.influences)
                return items.influenced(self._inspect([result]).influences)
            case "sift", [Shape(has_any_keys=False) as value, _Function() as function]:
                return self._sift(value, function, context, at)
        # A scalar context stands in for a first argument that is left out.
        scalars = frozenset(atom for atom in context.atoms() if not isinstance(atom.type, Record | Map))
        inputs = [each for each in arguments if isinstance(each, Shape)]
        inputs += [Shape(scalars, influences=context.influences)]
        anything = self._inspect(inputs, opaque=True)
        functions = [each for each in arguments if isinstance(each, _Function)]
        inputs += [self._apply(each, [anything] * 4, context, at) for each in functions]
        return self._inspect(inputs, opaque=name not in SCALAR)

    def _sift(self, value: Shape, keeps: _Function, context: Shape, at: Node) -> Shape:
        fields, influences, certain = {}, value.influences, True
        for name in value.names():
            member = value.select(name)
            verdict = self._apply(keeps, [member, _constant(name), value], context, at)
            if verdict.constant is not False:
                fields[name] = member.influenced(self._inspect([verdict]).influences)
                certain &= verdict.constant is True
        return Shape(fields=fields, influences=influences, opaque=not certain)

    def _transform(self, function: _Function, value: Shape) -> Shape:
        location, *changes = function.node.parts
        steps = [each for each in location.walk() if each.kind != "."]
        if not changes or not all(e.kind == "name" or (e.kind, e.value) == ("variable", "") for e in steps):
            raise _obstacle("a transform whose location is not a plain path", location)

        def changed(shape: Shape, path: list[Node]) -> Shape:
            if shape.has_any_keys:
                raise _obstacle("a transform of a map or a computed object", location)
            fields = {name: shape.select(name) for name in shape.names()}
            if path:
                fields[path[0].value] = changed(self._field(path[0], shape), path[1:])
                return _with_fields(shape, fields)
            updated = either([_with_fields(shape, fields), self.shape(changes[0], shape, function.scope)])
            for part in changes[1:]:
                names = self.shape(part, updated, function.scope).constant
                if not isinstance(names, str | tuple):
                    raise _obstacle("a computed list of fields to delete", part)
                deleted = {names} if isinstance(names, str) else set(names)
                updated = replace(
                    updated, fields={n: f for n, f in updated.fields.items() if n not in deleted}
                )
            return updated

        return changed(value, [each for each in steps if each.kind == "name"])


def _with_fields(shape: Shape, fields: dict[str, Shape]) -> Shape:
    scalars = frozenset(atom for atom in shape.atoms() if not isinstance(atom.type, Record))
    return Shape(scalars, fields, shape.influences, shape.computed)


def _data(value: _Value, at: Node) -> Shape:
    if isinstance(value, _Function):
        raise _obstacle("a function that is used as data", at)
    return value


def _presence(shapes: Sequence[Shape]) -> Shape:
    """As with CEL, a list's length and whether a value is null are not followed."""
    # An object that is sifted by its values is there only if one of them passes.
    choosing = (shape.all_influences() if shape.opaque else shape.influences for shape in shapes)
    return Shape(influences=frozenset().union(*choosing), computed=True)


def _folded(operator: str, constants: list[object]) -> object:
    """Evaluate the tests with which `$sift` picks fields by name."""
    match operator, constants:
        case "=" | "!=", [str(left), str(right)]:
            return (left == right) is (operator == "=")
        case "in", [str(name), tuple() as names]:
            return name in names
        case "and", [bool(left), bool(right)]:
            return left and right
        case "or", [bool(left), bool(right)]:
            return left or right
    return UNKNOWN
