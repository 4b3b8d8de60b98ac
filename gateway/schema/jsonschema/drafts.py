"""Restates a graph of any drafts in 2020-12, so that the rest of the package knows only one."""

from collections.abc import Callable
from typing import Any

from gateway.schema.jsonschema.graph import ASSERTIONS, TAGS, Node, closure, map_subschemas, rewrite, tags_on
from gateway.schema.jsonschema.stray_tags import content_tags, unread_tags
from gateway.schema.model import SchemaError

# The first draft that has each keyword, and the last.
_SINCE = {
    **dict.fromkeys(["const", "contains", "propertyNames"], 6),
    **dict.fromkeys(["if", "then", "else"], 7),
    **dict.fromkeys(["dependentRequired", "dependentSchemas", "minContains", "maxContains"], 2019),
    **dict.fromkeys(["unevaluatedItems", "unevaluatedProperties"], 2019),
    "prefixItems": 2020,
}
_UNTIL = {"additionalItems": 2019}


def to_latest(root: Node, warnings: list[str], obstacles: list[SchemaError]) -> Node:
    obstacles += unread_tags(root)

    def restate(node: Node, _: None, copy: Callable[[Node, None], Node]) -> dict[str, Any]:
        ignored = _ignored(node)
        if ignored:
            where = f"{node.source.name}#/{'/'.join(map(str, node.steps))}"
            beside = " beside $ref" if "$ref" in node else ""
            said = f"draft {node.source.draft} ignores {', '.join(ignored)}{beside}"
            warnings.append(f"{said}, at {where}")
            if tags_on(closure(node.children(ignored))):
                obstacles.append(node.error(f"{said}, and so the tags there; name a later draft in $schema"))
        keywords = _respelled(_effective(node))
        if inside := content_tags(node):
            keywords[TAGS] = [*node.get(TAGS, ()), *inside]
        return map_subschemas(keywords, lambda _steps, child: copy(child, None))

    return rewrite(root, None, restate)


def without_ignored(root: Node) -> Node:
    """Return the graph in its own draft, less the keywords that the draft gives no meaning."""
    return rewrite(
        root, None, lambda node, _, copy: map_subschemas(_effective(node), lambda _, child: copy(child, None))
    )


def _effective(node: Node) -> dict[str, Any]:
    ignored = _ignored(node)
    return {keyword: value for keyword, value in node.keywords.items() if keyword not in ignored}


def _ignored(node: Node) -> list[str]:
    draft = node.source.draft
    if draft <= 7 and "$ref" in node:
        return [keyword for keyword in node.keywords if keyword in ASSERTIONS and keyword != "$ref"]
    return [each for each in node.keywords if not _SINCE.get(each, draft) <= draft <= _UNTIL.get(each, draft)]


def _respelled(keywords: dict[str, Any]) -> dict[str, Any]:
    additional = keywords.pop("additionalItems", None)
    if isinstance(keywords.get("items"), list):
        if prefix := keywords.pop("items"):
            keywords["prefixItems"] = prefix
        if additional:
            keywords["items"] = additional
    for name, needs in keywords.pop("dependencies", {}).items():
        keyword = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
        keywords[keyword] = {**keywords.get(keyword, {}), name: needs}
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(keywords.get(exclusive), bool) and keywords.pop(exclusive) and bound in keywords:
            keywords[exclusive] = keywords.pop(bound)
    return keywords
