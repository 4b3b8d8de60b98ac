"""The parts of an Open Data Contract Standard v3 file that an import reads. The rest is kept as extras."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from gateway.contract.source import read_text
from gateway.scaffold.draft import CannotDraft

MAX_CHARACTERS = 2_000_000
MAX_VALUES = 500_000
MAX_DEPTH = 64

LogicalType: TypeAlias = Literal[
    "string", "date", "timestamp", "time", "number", "integer", "object", "array", "boolean"
]


class Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="allow", coerce_numbers_to_str=True)

    def unread(self) -> list[str]:
        """Return the keys that say something, and that an import has no use for."""
        extras = (self.model_extra or {}).items()
        return [key for key, value in extras if value not in (None, False, -1, "", [], {})]


class Quality(Part):
    name: str = ""
    description: str = ""
    type: str = "library"
    metric: str = ""
    arguments: dict[str, Any] = {}
    must_be: Any = None
    severity: str = "error"
    engine: str = ""
    implementation: Any = None
    unit: str = ""


class Property(Part):
    name: str = ""
    physical_name: str = ""
    description: str = ""
    logical_type: LogicalType | None = None
    physical_type: str = ""
    logical_type_options: dict[str, Any] = {}
    required: bool = False
    classification: str = ""
    tags: list[str] = []
    quality: list[Quality] = []
    properties: list[Property] = []
    items: Property | None = None

    @property
    def stored_name(self) -> str:
        return self.physical_name or self.name


class Server(Part):
    type: str = ""
    format: str = "json"
    topic: str = ""


class Promise(Part):
    property: str
    value: Any = None
    unit: str = ""


class Description(Part):
    purpose: str = ""


class Team(Part):
    name: str = ""


class Odcs(Part):
    api_version: str = Field(pattern=r"^v3\.")
    kind: Literal["DataContract"]
    description: Description = Description()
    # Before v3.1 it was a list of members.
    team: Annotated[
        Team, BeforeValidator(lambda team: {"members": team} if isinstance(team, list) else team)
    ] = Team()
    servers: list[Server] = []
    objects: list[Property] = Field(alias="schema", min_length=1)
    sla_properties: list[Promise] = []


class _Constructor(SafeConstructor):
    """Dates stay the text that the standard says they are."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read_odcs(path: Path) -> Odcs:
    """Raises CannotDraft or ContractError."""
    if path.stat().st_size > 4 * MAX_CHARACTERS or len(text := read_text(path)) > MAX_CHARACTERS:
        raise CannotDraft(f"{path} has over {MAX_CHARACTERS:,} characters")
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        return Odcs.model_validate(_bounded(yaml.load(text), path, [MAX_VALUES], 0))
    except ValidationError as invalid:
        error = invalid.errors(include_input=False)[0]
        where = ".".join(map(str, error["loc"])) or "its top level"
        # pydantic's own text would name our class.
        problem = "expected keys and values" if error["type"] == "model_type" else error["msg"]
        raise CannotDraft(f"{path} is not an ODCS v3 contract: {where}: {problem}") from None
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise CannotDraft(f"{path}:{line}: not valid YAML: {error.problem}") from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise CannotDraft(f"{path} is not valid YAML: {error}") from None


def _bounded(node: Any, path: Path, budget: list[int], depth: int) -> Any:
    """Return a copy with no null entries. Aliases can make a small file huge, or endless."""
    budget[0] -= 1
    if budget[0] < 0 or depth > MAX_DEPTH:
        raise CannotDraft(f"{path} has over {MAX_VALUES:,} values, or nests over {MAX_DEPTH} deep")
    if isinstance(node, dict):
        return {str(k): _bounded(v, path, budget, depth + 1) for k, v in node.items() if v is not None}
    if isinstance(node, str):
        # JSON, which is also YAML, escapes an emoji as two halves.
        return node.encode("utf-16", "surrogatepass").decode("utf-16")
    return [_bounded(each, path, budget, depth + 1) for each in node] if isinstance(node, list) else node
