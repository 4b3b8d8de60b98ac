"""The ways in which a record can name its schema, and in which a schema's subject is named."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from gateway.schema.identifiers import IdKind

Framing: TypeAlias = Literal[
    "confluent",
    "confluent-header",
    "apicurio-content-32",
    "apicurio-content-64",
    "apicurio-content-header",
    "apicurio-global-32",
    "apicurio-global-64",
    "apicurio-global-header",
    "glue",
    "glue-zlib",
    "none",
]
Subjects: TypeAlias = Literal["topic", "record", "topic-record"]


@dataclass(frozen=True, slots=True)
class Layout:
    family: Literal["confluent", "apicurio", "glue", "none"]
    kind: IdKind | None
    # How many bytes of the record's prefix hold the ID. With none, a header holds it, or nothing does.
    id_bytes: int


LAYOUTS: Mapping[Framing, Layout] = {
    "confluent": Layout("confluent", "Confluent ID", 4),
    "confluent-header": Layout("confluent", "Confluent GUID", 0),
    "apicurio-content-32": Layout("apicurio", "Apicurio content ID", 4),
    "apicurio-content-64": Layout("apicurio", "Apicurio content ID", 8),
    "apicurio-content-header": Layout("apicurio", "Apicurio content ID", 0),
    "apicurio-global-32": Layout("apicurio", "Apicurio global ID", 4),
    "apicurio-global-64": Layout("apicurio", "Apicurio global ID", 8),
    "apicurio-global-header": Layout("apicurio", "Apicurio global ID", 0),
    "glue": Layout("glue", "Glue version ID", 16),
    "glue-zlib": Layout("glue", "Glue version ID", 16),
    "none": Layout("none", None, 0),
}


def read_alike(one: Framing, other: Framing) -> bool:
    """Whether a topic that is written in one can be read as the other."""
    a, b = LAYOUTS[one], LAYOUTS[other]
    return a == b or (a.family == b.family and (a.family == "confluent" or a.id_bytes == b.id_bytes == 0))
