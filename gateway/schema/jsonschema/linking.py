"""Follows each `$ref` through the files that were given. Nothing is ever fetched."""

import posixpath
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any
from urllib.parse import unquote, urljoin

from gateway.schema.avro.parse import MAX_SCHEMA_DEPTH
from gateway.schema.jsonschema.graph import DEFINITIONS, IN_PLACE, TAGS, Node, map_subschemas
from gateway.schema.jsonschema.source import Source, Steps
from gateway.schema.model import SchemaError

# Relative names are resolved against this. It is deep, so that names which start with `../` stay distinct.
_FOLDER = "file:///" + "_/" * 32
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_IDENTIFIERS = ("$id", "$schema", "$anchor", "$dynamicAnchor", "$recursiveAnchor")


class MissingReference(SchemaError):
    """`name` is the file that a `$ref` asks for, from the folder of the schema itself."""

    def __init__(self, name: str, cause: SchemaError) -> None:
        super().__init__(cause.message, line=cause.line, column=cause.column)
        self.name = name


def link(root: Source, references: Sequence[Source]) -> Node:
    return _Linker().link(root, references)


def pointer_tokens(pointer: str) -> list[str]:
    return [token.replace("~1", "/").replace("~0", "~") for token in pointer.split("/")[1:]]


def _join(base: str, reference: str) -> str:
    try:
        return urljoin(base, reference) if reference else base
    except ValueError:
        return reference


class _Linker:
    def __init__(self) -> None:
        self._nodes: dict[tuple[Source, Steps], Node] = {}
        self._bases: dict[Node, str] = {}
        self._resources: dict[str, Node] = {}
        # Versions of one file often share an $id, and each must find its own definitions.
        self._own_resources: dict[tuple[Source, str], Node] = {}
        self._anchors: dict[tuple[Node, str], Node] = {}
        self._dynamic: dict[str, list[Node]] = {}
        self._referring: list[Node] = []
        self._checked: set[tuple[Source, Steps]] = set()

    def link(self, root: Source, references: Sequence[Source]) -> Node:
        sources = (root, *references)
        tops = [self._node(each, (), each.document, _join(_FOLDER, each.name)) for each in sources]
        for top in tops[1:]:
            self._resources[_join(_FOLDER, top.source.name)] = top
            self._resources.setdefault(_join(self._bases[tops[0]], top.source.name), top)
        # The list grows when a pointer leads under a keyword that JSON Schema does not know.
        for node in self._referring:
            stated = [keyword for keyword in _REFERENCES if keyword in node]
            if len(stated) > 1:
                raise node.error(f"{' beside '.join(stated)} is not supported; put them in an allOf")
            target = self._target(node, stated[0])
            del node.keywords[stated[0]]
            node.keywords["$ref"] = target
        try:
            TopologicalSorter({n: n.children((*IN_PLACE, "not")) for n in self._nodes.values()}).prepare()
        except CycleError as cycle:
            looping: Node = cycle.args[1][0]
            raise looping.error("the schema refers to itself with no property or item between") from None
        return tops[0]

    def _node(self, source: Source, steps: Steps, stated: Any, base: str) -> Node:
        if known := self._nodes.get((source, steps)):
            return known
        if len(steps) > MAX_SCHEMA_DEPTH:
            raise source.error(f"the schema is nested over {MAX_SCHEMA_DEPTH} deep", steps)
        node = self._nodes[source, steps] = Node({}, source, steps)
        if isinstance(stated, bool):
            node.boolean, node.keywords = stated, {} if stated else {"enum": []}
            self._identify(node, {}, base)
            return node
        base = self._identify(node, stated, base)
        tags = stated.get(TAGS, [])
        if not (isinstance(tags, list) and all(isinstance(tag, str) for tag in tags)):
            raise node.error(f'{TAGS} is a list of names, such as ["PII"]', TAGS)
        keywords = map_subschemas(stated, lambda more, each: self._node(source, steps + more, each, base))
        spent = (*DEFINITIONS, *_IDENTIFIERS, *(["id"] if source.draft == 4 else []))
        node.keywords = {keyword: value for keyword, value in keywords.items() if keyword not in spent}
        if any(keyword in node for keyword in _REFERENCES):
            self._referring.append(node)
        return node

    def _identify(self, node: Node, stated: dict[str, Any], base: str) -> str:
        """Note the names that a subschema gives itself, and return the base of its references."""
        source = node.source
        ignored = source.draft <= 7 and "$ref" in stated and node.steps
        identifier = "" if ignored else str(stated.get("id" if source.draft == 4 else "$id", ""))
        address, _, fragment = identifier.partition("#")
        base = self._bases[node] = _join(base, address)
        if address or not node.steps:
            self._resources.setdefault(base, node)
        resource = self._own_resources.setdefault((source, base), node)
        for anchor in (fragment, stated.get("$anchor"), stated.get("$dynamicAnchor")):
            if anchor:
                self._anchors[resource, str(anchor)] = node
        if "$dynamicAnchor" in stated or stated.get("$recursiveAnchor") is True:
            self._dynamic.setdefault(str(stated.get("$dynamicAnchor", "")), []).append(node)
        return base

    def _target(self, node: Node, keyword: str) -> Node:
        reference = node[keyword]
        if not isinstance(reference, str):
            raise node.error(f"{keyword} must be a string", keyword)
        address, _, fragment = reference.partition("#")
        resource, fragment = self._resource(node, address, keyword), unquote(fragment)
        if keyword != "$ref" and len(self._dynamic.get(fragment, ())) > 1:
            raise node.error(f"a {keyword} with several possible targets is not supported; use $ref", keyword)
        if fragment and not fragment.startswith("/"):
            target = self._anchors.get((resource, fragment))
        else:
            target = self._pointed_at(resource, fragment)
        if target is None:
            raise node.error(f"{keyword} {reference!r} leads to nothing", keyword)
        return target

    def _resource(self, node: Node, address: str, keyword: str) -> Node:
        source, uri = node.source, _join(self._bases[node], address)
        if own := self._own_resources.get((source, uri)):
            return own
        # By $id, by the file's place, and as a registry names a reference: just as the $ref spells it.
        for candidate in (uri, _join(_join(_FOLDER, source.name), address), _join(_FOLDER, address)):
            if candidate in self._resources:
                return self._resources[candidate]
        name = posixpath.normpath(posixpath.join(posixpath.dirname(source.name), address))
        cause = node.error(f"{address!r} is not among the schema's references, and is never fetched", keyword)
        raise MissingReference(address if ":" in address else name, cause)

    def _pointed_at(self, resource: Node, pointer: str) -> Node | None:
        source, value = resource.source, resource.source.document
        steps: Steps = ()
        for token in (*resource.steps, *pointer_tokens(pointer)):
            try:
                step = int(token) if isinstance(value, list) else token
                value, steps = value[step], (*steps, step)
            except (LookupError, TypeError, ValueError):
                return None
        # The meta-schema of one draft does not look under another's keyword for definitions.
        if (source, steps) not in self._checked:
            self._checked.add((source, steps))
            source.check(value, steps)
        return self._node(source, steps, value, self._bases[resource])
