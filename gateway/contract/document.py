"""The shape of `contract.yaml`."""

import json
from datetime import date
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from gateway.contract.diagnostics import suggest
from gateway.contract.source import Spot


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _upper(value: Any) -> Any:
    return value.upper().replace("-", "_") if isinstance(value, str) else value


def _as_cel(value: Any) -> Any:
    """YAML reads the CEL literals `0`, `true`, `null` and `[]` as its own."""
    return json.dumps(value) if value in (None, [], {}) or isinstance(value, int | float) else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _or_empty(value: Any) -> Any:
    """A key whose entries are all commented out is null."""
    return {} if value is None else value


def _long_rule(value: Any) -> Any:
    return value if isinstance(value, dict) else {"check": value}


Policy: TypeAlias = Literal["keep", "mask", "hash", "redact"]
State: TypeAlias = Literal["shadow", "live", "deprecated", "retired"]
Compatibility: TypeAlias = Literal[
    "NONE", "BACKWARD", "BACKWARD_TRANSITIVE", "FORWARD", "FORWARD_TRANSITIVE", "FULL", "FULL_TRANSITIVE"
]
Undeclared: TypeAlias = Literal["drop", "reject", "keep"]
Start: TypeAlias = Literal["earliest", "latest"] | AwareDatetime
PartitionBy: TypeAlias = Literal["source", "key"]

Lower, OrEmpty = BeforeValidator(_lower), BeforeValidator(_or_empty)
TopicName: TypeAlias = Annotated[str, Field(pattern=r"^[a-zA-Z0-9._-]{1,249}$")]
Text: TypeAlias = Annotated[str, BeforeValidator(lambda text: "" if text is None else text)]
Cel: TypeAlias = Annotated[str, BeforeValidator(_as_cel)]
Names: TypeAlias = Annotated[list[str], BeforeValidator(_as_list)]
Policies: TypeAlias = Annotated[dict[str, Annotated[Policy, Lower]], OrEmpty]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class RuleDocument(_Strict):
    check: Cel
    doc: Text = ""
    on_failure: Annotated[Literal["dlq", "warn"], Lower] = "dlq"


class MappingDocument(_Strict):
    """Its other keys are the target fields."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Cel] = Field(init=False)

    drops: Names = Field(default=[], alias="$drops")


class AlsoDocument(_Strict):
    protect: Policies = {}


class VersionDocument(_Strict):
    topic: TopicName
    schema_file: str = Field(alias="schema")
    state: Annotated[State, Lower] = "live"
    sunset: date | None = None
    start: Start = "earliest"
    partition_by: Annotated[PartitionBy, Lower] = "source"
    when: Cel | None = None
    tags: Annotated[dict[str, Names], OrEmpty] = {}
    rules: Annotated[dict[str, Annotated[RuleDocument, BeforeValidator(_long_rule)]], OrEmpty] = {}
    upgrade: Annotated[MappingDocument | None, OrEmpty] = None
    downgrade: Annotated[MappingDocument | None, OrEmpty] = None
    also: Annotated[dict[TopicName, Annotated[AlsoDocument, OrEmpty]], OrEmpty] = {}


class _Header(_Strict):
    name: Annotated[str, Field(pattern=r"^[a-zA-Z0-9._-]{1,200}$")]
    owner: Text = ""
    description: Text = ""
    source: TopicName
    dead_letters: TopicName | None = None
    compatibility: Annotated[Compatibility, BeforeValidator(_upper)] = "FULL_TRANSITIVE"
    compatibility_reason: str = ""
    default_version: int | None = None
    undeclared: Annotated[Undeclared, Lower] | None = None
    protect: Policies = {}


class ContractDocument(_Header):
    versions: Annotated[dict[Annotated[int, Field(ge=1)], VersionDocument], Field(min_length=1)]


class ShortDocument(_Header, VersionDocument):
    """A contract of one version, whose keys stand at the top."""

    @property
    def versions(self) -> dict[int, VersionDocument]:
        return {1: self}


_KEYS = {
    field.alias or name
    for model in (ContractDocument, VersionDocument, RuleDocument)
    for name, field in model.model_fields.items()
}


def read_document(top: Spot) -> ContractDocument | ShortDocument | None:
    """Return the file's content, or report why not."""
    data = top.file.load()
    if not isinstance(data, dict):
        top.report("not-a-contract", "the file holds no keys", "start with name, source, topic and schema")
        return None
    try:
        return (ContractDocument if "versions" in data else ShortDocument).model_validate(data)
    except ValidationError as failure:
        for error in failure.errors(include_input=False):
            keys = tuple(key for key in error["loc"] if key != "[key]")
            spot, name = Spot(top.file, keys), str(keys[-1])
            if error["type"] == "extra_forbidden":
                fix = "move it to the level where it belongs" if name in _KEYS else "remove it"
                fix = fix if name in _KEYS else suggest(name, _KEYS, fix)
                spot.report("unknown-key", f"unknown key {name!r} here", fix)
            elif error["type"] == "missing":
                spot.report("missing-key", f"{name!r} is required", f"add '{name}:'")
            elif "start" in keys:
                fix = "use earliest, latest, or a time with its zone, such as 2027-01-31T00:00:00Z"
                Spot(top.file, keys[: keys.index("start") + 1]).report("invalid-value", "invalid start", fix)
            else:
                where = ".".join(map(str, keys))
                spot.report("invalid-value", f"{where}: {error['msg']}", "correct the value")
        return None
