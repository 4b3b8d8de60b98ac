"""Turns a syntax tree into a typed one: resolves names, expands macros and collects problems."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Final, TypeAlias

from gateway.cel import access, calls, guards, optionals
from gateway.cel.errors import Problem, Refusal, suggest
from gateway.cel.library import OVERLOADS
from gateway.cel.parser import Node
from gateway.cel.runtime.values import KINDS, TYPE_VALUES
from gateway.cel.terms import Bind, Binding, Choice, Constant, Local, Logic, Loop, LoopKind, Term, Variable
from gateway.cel.types import BOOL, DYN, INT, NULL, TYPE, CelType, join, list_of, map_of, parameter

Scope: TypeAlias = Mapping[str, Term]

_TYPE_NAMES: Final = {value.name: value for value in TYPE_VALUES.values()}
_NAMESPACES: Final = frozenset({"cel", "math", "optional", "strings", "base64"})
# (method, number of arguments) -> (kind of loop, number of variables)
_LOOPS: Final[dict[tuple[str, int], tuple[LoopKind, int]]] = {
    ("all", 2): ("all", 1),
    ("all", 3): ("all", 2),
    ("exists", 2): ("exists", 1),
    ("exists", 3): ("exists", 2),
    ("exists_one", 2): ("exists_one", 1),
    ("exists_one", 3): ("exists_one", 2),
    ("existsOne", 2): ("exists_one", 1),
    ("existsOne", 3): ("exists_one", 2),
    ("filter", 2): ("list", 1),
    ("map", 2): ("list", 1),
    ("map", 3): ("list", 1),
    ("transformList", 3): ("list", 2),
    ("transformList", 4): ("list", 2),
    ("transformMap", 3): ("map", 2),
    ("transformMap", 4): ("map", 2),
    ("transformMapEntry", 3): ("entries", 2),
    ("transformMapEntry", 4): ("entries", 2),
}


def _bad_macro(name: str) -> Refusal:
    if name == "has":
        form = "has(a.b); for a map key, 'b' in a"
    elif name == "bind":
        form = "cel.bind(name, value, result)"
    else:
        form = f"a.{name}({'k, v' if name.startswith('transform') else 'x'}, expression)"
    return Refusal("invalid-macro", f"{name} has the wrong arguments", f"write {form}")


def _declared_names(macro: Node, *nodes: Node) -> list[str]:
    names = [node.name for node in nodes if node.kind == "name" and not node.name.startswith(".")]
    if len(set(names)) != len(nodes):
        raise _bad_macro(macro.name)
    return names


def _dotted(node: Node) -> str | None:
    if node.kind == "name":
        return node.name
    if node.kind == "select" and not node.optional and (parent := _dotted(node.children[0])):
        return f"{parent}.{node.name}"
    return None


def _iterable(term: Term) -> Term:
    if term.type.kind not in ("list", "map", "dyn"):
        raise guards.mismatch(f"a macro needs a list or a map, not {term.type}", "call it on a list or a map")
    return guards.not_null(term)


class Checker:
    """Unless `typed`, every term is dyn, and a problem is an error only if evaluation reaches it."""

    def __init__(self, variables: Mapping[str, CelType], *, typed: bool, container: str) -> None:
        self.problems: list[Problem] = []
        self._variables = variables
        self._typed = typed
        parts = container.split(".") if container else []
        self._prefixes = ["".join(f"{part}." for part in parts[:n]) for n in range(len(parts), -1, -1)]

    def visit(self, node: Node, scope: Scope, narrow: Callable[[Term], Term] | None = None) -> Term:
        try:
            term = self._build(node, scope)
            if not self._typed:
                term = replace(term, type=DYN)
            return narrow(term) if narrow else term
        except Refusal as refusal:
            return self._report(node, refusal)

    def _build(self, node: Node, scope: Scope) -> Term:
        children = node.children
        match node.kind:
            case "literal":
                type_ = NULL if node.value is None else CelType(KINDS[type(node.value)])
                return Constant(type_, node.value, node.name)
            case "name":
                return self._look_up(node, scope) or self._unknown_name(node.name, scope)
            case "select":
                if qualified := self._look_up(node, scope):
                    return qualified
                return access.select(self.visit(children[0], scope), node.name, optional=node.optional)
            case "index":
                operand, key = self._visit_all(children, scope)
                return access.index(operand, key, optional=node.optional)
            case "logic":
                operands = [self.visit(child, scope, guards.condition) for child in children]
                return Logic(BOOL, node.name == "||", tuple(operands))
            case "choice":
                return self._choice(node, scope)
            case "list":
                return access.make_list([(self.visit(e.children[0], scope), e.optional) for e in children])
            case "map":
                pairs = [(self._visit_all(entry.children, scope), entry.optional) for entry in children]
                return access.make_map([(key, value, optional) for (key, value), optional in pairs])
            case "method":
                return self._method(node, scope)
        if node.name == "has":
            return self._has(node, scope)
        return calls.call(node.name, self._visit_all(children, scope))

    def _visit_all(self, nodes: tuple[Node, ...], scope: Scope) -> list[Term]:
        return [self.visit(node, scope) for node in nodes]

    def _look_up(self, node: Node, scope: Scope) -> Term | None:
        name = _dotted(node)
        if name is None:
            return None
        if name.partition(".")[0] in scope:
            return scope.get(name)
        for candidate in [name[1:]] if name[0] == "." else [prefix + name for prefix in self._prefixes]:
            if candidate in self._variables:
                return Variable(self._variables[candidate], (candidate,))
            if candidate in _TYPE_NAMES:
                return Constant(TYPE, _TYPE_NAMES[candidate])
        return None

    def _unknown_name(self, name: str, scope: Scope) -> Term:
        if name == "now":
            raise calls.no_clock()
        visible = {**self._variables, **{known: term.type for known, term in scope.items()}}
        owners = [known for known, type_ in visible.items() if type_.record and name in type_.record.fields]
        if owners:
            fix = f"did you mean '{owners[-1]}.{name}'?"
        elif name.lower() in ("true", "false", "null", "none"):
            fix = "write true, false or null"
        else:
            fix = suggest(name, visible, "variables")
        raise Refusal("unknown-variable", f"there is no variable {name!r}", fix)

    def _choice(self, node: Node, scope: Scope) -> Term:
        condition = self.visit(node.children[0], scope, guards.condition)
        then, otherwise = self._visit_all(node.children[1:], scope)
        type_ = join(then.type, otherwise.type)
        if type_ is None:
            message = f"one branch is {then.type} and the other is {otherwise.type}"
            raise guards.mismatch(message, "give both one type, or wrap one in dyn(...) to allow either")
        return Choice(type_, condition, then, otherwise)

    def _has(self, node: Node, scope: Scope) -> Term:
        match node.children:
            case (Node(kind="select", optional=False) as field,):
                operand = self.visit(field.children[0], scope)
                try:
                    return access.has(operand, field.name)
                except Refusal as refusal:
                    return self._report(field, refusal)
        raise _bad_macro("has")

    def _report(self, node: Node, refusal: Refusal) -> Term:
        if self._typed:
            self.problems.append(Problem(node.offset, refusal.code, refusal.message, refusal.fix))
        # A dyn fits anywhere, so one problem causes no others.
        return guards.failed(f"the expression is not valid: {refusal.code}")

    def _method(self, node: Node, scope: Scope) -> Term:
        receiver, arguments = node.children[0], node.children[1:]
        if receiver.kind == "name" and receiver.name in _NAMESPACES:
            name = f"{receiver.name}.{node.name}"
            if name == "cel.bind":
                return self._bind(node, scope)
            if name in OVERLOADS or self._look_up(receiver, scope) is None:
                return calls.call(name, self._visit_all(arguments, scope))
        if loop := _LOOPS.get((node.name, len(arguments))):
            return self._loop(node, scope, *loop)
        if node.name in ("optMap", "optFlatMap") and len(arguments) == 2:
            return self._map_optional(node, scope)
        if f".{node.name}" in calls.MACRO_NAMES:
            raise _bad_macro(node.name)
        if not calls.is_known(f".{node.name}"):
            # It may be a misspelt macro, whose variables would be reported as unknown too.
            self.visit(receiver, scope)
            return calls.call(f".{node.name}", ())
        return calls.call(f".{node.name}", self._visit_all(node.children, scope))

    def _bind(self, node: Node, scope: Scope) -> Term:
        if len(node.children) != 4:
            raise _bad_macro("bind")
        [name] = _declared_names(node, node.children[1])
        value, binding = self.visit(node.children[2], scope), Binding()
        body = self.visit(node.children[3], {**scope, name: Local(value.type, binding)})
        return Bind(body.type, binding, value, body, lazy=True)

    def _map_optional(self, node: Node, scope: Scope) -> Term:
        [name] = _declared_names(node, node.children[1])
        opened = optionals.open_optional(self.visit(node.children[0], scope, optionals.as_optional))
        wrap = optionals.present if node.name == "optMap" else optionals.as_optional
        return opened.flat_map(self.visit(node.children[2], {**scope, name: opened.content}, wrap))

    def _loop(self, node: Node, scope: Scope, kind: LoopKind, count: int) -> Term:
        names = _declared_names(node, *node.children[1 : 1 + count])
        over = self.visit(node.children[0], scope, _iterable)
        first = INT if count == 2 and over.type.kind == "list" else parameter(over.type, 0)
        variables = [Local(type_, Binding()) for type_ in (first, parameter(over.type))[:count]]
        bindings = tuple(variable.binding for variable in variables)
        inner = {**scope, **dict(zip(names, variables, strict=True))}
        *filters, last = node.children[1 + count :]
        if kind in ("all", "exists", "exists_one"):
            return Loop(BOOL, kind, over, bindings, None, self.visit(last, inner, guards.condition))
        if node.name == "filter":
            type_ = replace(list_of(first), schema=over.type.schema if over.type.kind == "list" else None)
            return Loop(type_, kind, over, bindings, self.visit(last, inner, guards.condition), variables[0])
        condition = self.visit(filters[0], inner, guards.condition) if filters else None
        body = self.visit(last, inner, access.as_map if kind == "entries" else None)
        types = {"list": list_of(body.type), "map": map_of(first, body.type), "entries": body.type}
        return Loop(types[kind], kind, over, bindings, condition, body)
