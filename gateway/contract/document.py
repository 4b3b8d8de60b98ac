"""The shape of `contract.yaml`."""

import json
from datetime import date
from difflib import get_close_matches
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from gateway.contract.framings import Framing, Subjects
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


def _by_name(value: Any) -> Any:
    """A shared file that is given no name is known by its path."""
    listed = _as_list(_or_empty(value))
    return {str(path): path for path in listed} if isinstance(listed, list) else listed


def _long_rule(value: Any) -> Any:
    return value if isinstance(value, dict) else {"check": value}


# From the policy that shows most to the one that shows least.
Policy: TypeAlias = Literal["keep", "mask", "encrypt-deterministic", "encrypt", "hash", "redact"]
State: TypeAlias = Literal["shadow", "live", "deprecated", "retired"]
Compatibility: TypeAlias = Literal[
    "NONE", "BACKWARD", "BACKWARD_TRANSITIVE", "FORWARD", "FORWARD_TRANSITIVE", "FULL", "FULL_TRANSITIVE"
]
Undeclared: TypeAlias = Literal["drop", "reject", "keep"]
Start: TypeAlias = Literal["earliest", "latest"] | AwareDatetime
PartitionBy: TypeAlias = Literal["source", "key"]

_CelInYaml: TypeAlias = str | float | bool | Annotated[list[Any] | dict[str, Any], Field(max_length=0)] | None

Lower, OrEmpty = BeforeValidator(_lower), BeforeValidator(_or_empty)
TopicName: TypeAlias = Annotated[str, Field(pattern=r"^[a-zA-Z0-9._-]{1,249}$")]
Text: TypeAlias = Annotated[str, BeforeValidator(lambda text: "" if text is None else text)]
Cel: TypeAlias = Annotated[str, BeforeValidator(_as_cel, json_schema_input_type=_CelInYaml)]
Names: TypeAlias = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=list[str] | str)]
_References: TypeAlias = Annotated[
    dict[str, str], BeforeValidator(_by_name, json_schema_input_type=list[str] | dict[str, str] | str | None)
]
Policies: TypeAlias = Annotated[dict[str, Annotated[Policy, Lower]], OrEmpty]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, defer_build=True)


class RuleDocument(_Strict):
    check: Cel
    doc: Text = ""
    on_failure: Annotated[Literal["dlq", "warn"], Lower] = "dlq"


_Rule: TypeAlias = Annotated[
    RuleDocument, BeforeValidator(_long_rule, json_schema_input_type=RuleDocument | str | bool)
]


class MappingDocument(_Strict):
    """Its other keys are the target fields."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Cel] = Field(init=False)

    drops: Names = Field(default=[], alias="$drops")
    jsonata: str | None = Field(default=None, alias="$jsonata")


class AlsoDocument(_Strict):
    protect: Policies = {}


class SchemaDocument(_Strict):
    schema_file: str = Field(alias="schema")
    message: str | None = None
    references: _References = {}


class KeyDocument(SchemaDocument):
    framing: Annotated[Framing, Lower] | None = None


_Key: TypeAlias = Annotated[
    KeyDocument,
    BeforeValidator(
        lambda key: {"schema": key} if isinstance(key, str) else key, json_schema_input_type=KeyDocument | str
    ),
]


class EventDocument(SchemaDocument):
    when: Cel | None = None
    tags: Annotated[dict[str, Names], OrEmpty] = {}
    not_personal: Names = []
    rules: Annotated[dict[str, _Rule], OrEmpty] = {}
    upgrade: Annotated[MappingDocument | None, OrEmpty] = None
    downgrade: Annotated[MappingDocument | None, OrEmpty] = None


class VersionDocument(EventDocument):
    """It has a schema, or event types that each have one."""

    topic: TopicName
    schema_file: str = Field(default="", alias="schema")
    events: dict[Annotated[str, Field(pattern=r"^[a-zA-Z0-9_-]{1,100}$")], EventDocument] = {}
    framing: Annotated[Framing, Lower] = "confluent"
    subjects: Annotated[Subjects, Lower] | None = None
    state: Annotated[State, Lower] = "live"
    sunset: date | None = None
    start: Start = "earliest"
    partition_by: Annotated[PartitionBy, Lower] = "source"
    also: Annotated[dict[TopicName, Annotated[AlsoDocument, OrEmpty]], OrEmpty] = {}


class Objectives(_Strict):
    """Exported as metrics, for alert rules to compare against."""

    invalid_share: Annotated[float, Field(ge=0, lt=1, strict=True)] | None = None
    freshness_seconds: Annotated[float, Field(gt=0, strict=True, allow_inf_nan=False)] | None = None


class ExampleDocument(_Strict):
    input: Any
    version: int | None = None
    event: str | None = None
    key: str | None = None
    headers: Annotated[dict[str, Cel], OrEmpty] = {}
    timestamp: AwareDatetime | None = None
    outputs: Annotated[dict[str, Any], OrEmpty] = {}
    violations: Names = []
    warnings: Names | None = None


class ConsumerDocument(_Strict):
    team: Annotated[str, Field(min_length=1)]
    group: Annotated[str, Field(min_length=1)]
    topic: TopicName
    # Unstated, it may use any field.
    fields: Names | None = None


class _Header(_Strict):
    name: Annotated[str, Field(pattern=r"^[a-zA-Z0-9._-]{1,200}$")]
    owner: Text = ""
    description: Text = ""
    source: TopicName
    source_framing: Annotated[Framing, Lower] | None = None
    key: _Key | None = None
    dead_letters: TopicName | None = None
    compatibility: Annotated[Compatibility, BeforeValidator(_upper)] = "FULL_TRANSITIVE"
    compatibility_reason: str = ""
    default_version: int | None = None
    undeclared: Annotated[Undeclared, Lower] | None = None
    protect: Policies = {}
    protection_reason: Text = ""
    halt_above: Annotated[float, Field(ge=0, lt=1, strict=True)] | None = None
    objectives: Annotated[Objectives, OrEmpty] = Field(default_factory=Objectives)
    examples: Annotated[dict[str, ExampleDocument], OrEmpty] = {}
    consumers: Annotated[list[ConsumerDocument], BeforeValidator(lambda listed: listed or [])] = []


class ContractDocument(_Header):
    versions: Annotated[dict[Annotated[int, Field(ge=1)], VersionDocument], Field(min_length=1)]


class ShortDocument(_Header, VersionDocument):
    """A contract of one version, whose keys stand at the top."""

    @property
    def versions(self) -> dict[int, VersionDocument]:
        return {1: self}


_KEYS = {
    field.alias or name
    for model in (
        ContractDocument,
        VersionDocument,
        RuleDocument,
        ExampleDocument,
        ConsumerDocument,
        Objectives,
    )
    for name, field in model.model_fields.items()
}
# Without one of these, checking on would only give findings that follow from the first.
_NEEDED_TO_GO_ON = frozenset(
    {
        "versions",
        "events",
        "schema",
        "message",
        "references",
        "tags",
        "protect",
        "when",
        "upgrade",
        "downgrade",
        "compatibility_reason",
    }
)


def read_document(top: Spot) -> ContractDocument | ShortDocument | None:
    """Return the file's content, without any key that is reported as faulty, or None."""
    data = top.file.load()
    if not isinstance(data, dict):
        top.report("not-a-contract", "the file holds no keys", "start with name, source, topic and schema")
        return None
    model = ContractDocument if "versions" in data else ShortDocument
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        errors = failure.errors(include_input=False)
    for error in errors:
        keys = tuple(key for key in error["loc"] if key != "[key]")
        meant = _report(Spot(top.file, keys), error["type"], error["msg"])
        if meant in _KEYS - _NEEDED_TO_GO_ON or (meant is None and error["type"] == "extra_forbidden"):
            _remove(data, keys)
    try:
        return model.model_validate(data)
    except ValidationError:
        return None


def _report(spot: Spot, kind: str, problem: str) -> str | None:
    """Return the known key that the faulty one is, or is close to."""
    keys, name = spot.keys, str(spot.keys[-1])
    if kind == "extra_forbidden":
        meant = next(iter(get_close_matches(name, _KEYS, n=1)), None)
        fix = f"did you mean {meant!r}?" if meant else "remove it"
        fix = "move it to the level where it belongs" if meant == name else fix
        spot.report("unknown-key", f"unknown key {name!r} here", fix)
        return meant
    if kind == "missing":
        spot.report("missing-key", f"{name!r} is required", f"add '{name}:'")
    elif "start" in keys:
        fix = "use earliest, latest, or a time with its zone, such as 2027-01-31T00:00:00Z"
        Spot(spot.file, keys[: keys.index("start") + 1]).report("invalid-value", "invalid start", fix)
    else:
        spot.report("invalid-value", f"{'.'.join(map(str, keys))}: {problem}", "correct the value")
    return None if _NEEDED_TO_GO_ON.intersection(keys[-2:]) else name


def _remove(data: Any, keys: tuple[object, ...]) -> None:
    for key in keys[:-1]:
        data = data.get(key) if isinstance(data, dict) else None
    if isinstance(data, dict):
        data.pop(keys[-1], None)
