"""Tags under keywords that validation never enters. None may be passed over in silence."""

from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any

from gateway.schema.jsonschema.graph import ASSERTIONS, TAGS, Node, closure
from gateway.schema.jsonschema.linking import pointer_tokens
from gateway.schema.model import SchemaError

_CONTENT = "contentSchema"
_HOLD_NO_SCHEMA = ("default", "example", "examples")


def content_tags(node: Node) -> list[str]:
    """Return the tags in the schema of a text's encoded content. They cover all of that text."""
    return sorted(_tags_in(node.get(_CONTENT), node.source.document))


def unread_tags(root: Node) -> Iterator[SchemaError]:
    """A keyword that some `$ref` leads into, such as OpenAPI's `components`, only holds definitions."""
    nodes = closure([root])
    entered = {(node.source, node.steps[: at + 1]) for node in nodes for at in range(len(node.steps))}
    for node in nodes:
        for keyword in sorted(node.keywords.keys() - ASSERTIONS - {_CONTENT, *_HOLD_NO_SCHEMA}):
            if (node.source, (*node.steps, keyword)) not in entered and _tags_in(node[keyword], None):
                message = (
                    f"JSON Schema has no keyword {keyword!r}, so the tags under it would protect nothing"
                )
                yield node.error(message, keyword)


def _tags_in(part: Any, document: Any) -> set[str]:
    """Pointers into `document` are followed."""
    tags, followed, pending = set[str](), set[str](), [part]
    while pending:
        if isinstance(each := pending.pop(), list):
            pending += each
        elif isinstance(each, dict):
            pending += each.values()
            if isinstance(each.get(TAGS), list):
                tags.update(map(str, each[TAGS]))
            if (pointer := str(each.get("$ref"))).startswith("#") and pointer not in followed:
                followed.add(pointer)
                with suppress(LookupError, TypeError):
                    pending.append(reduce(getitem, pointer_tokens(pointer), document))
    return tags
