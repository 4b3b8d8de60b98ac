"""The JSON documents of Confluent's API."""

from codecs import BOM_UTF8
from typing import Annotated, Any, Literal, Self, TypeAlias, TypeVar
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator
from pydantic.alias_generators import to_camel

from gateway.registry.errors import ErrorCode, RegistryError
from gateway.schema.compatibility import CompatibilityPolicy, Level
from gateway.schema.model import Format

MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
MAX_INT32 = 2**31 - 1
MAX_REFERENCES = 1000

Mode: TypeAlias = Literal["READWRITE", "READONLY", "IMPORT"]
Number: TypeAlias = Annotated[int, Field(ge=-1, le=MAX_INT32)]

_MIGRATION_MODES = ("UPGRADE", "DOWNGRADE", "UPDOWN")
_ERROR_CODES = {
    "compatibility": ErrorCode.INVALID_COMPATIBILITY,
    "mode": ErrorCode.INVALID_MODE,
    "version": ErrorCode.INVALID_VERSION,
    **dict.fromkeys(["ruleSet", "defaultRuleSet", "overrideRuleSet"], ErrorCode.INVALID_RULE_SET),
}


class Document(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, stated: Any) -> Any:
        """Clients spell "none" as a missing key, null, [] or {}, and all must give one identity."""
        if not isinstance(stated, dict):
            return stated
        return {
            key: value
            for key, value in stated.items()
            # An empty rule set is how a version says that it does not inherit one.
            if value not in (None, [], {}) or (value == {} and key in ("metadata", "ruleSet"))
        }

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


D = TypeVar("D", bound=Document)


def read_document(kind: type[D], body: bytes) -> D:
    try:
        return kind.model_validate_json(body.removeprefix(BOM_UTF8))
    except ValidationError as invalid:
        error = invalid.errors(include_input=False)[0]
        path = [str(step) for step in error["loc"]] or ["the body"]
        usual = ErrorCode.INVALID_SCHEMA if kind is SchemaRequest else ErrorCode.BAD_REQUEST
        code = ErrorCode.BAD_REQUEST if error["type"] == "json_invalid" else _ERROR_CODES.get(path[0], usual)
        raise RegistryError(code, f"{'.'.join(path)}: {error['msg']}") from None


class Reference(Document):
    name: str
    subject: str
    version: Number


class Metadata(Document):
    tags: dict[str, list[str]] | None = None
    properties: dict[str, str] | None = None
    sensitive: list[str] | None = None

    def overlaid(self, top: "Metadata") -> "Metadata":
        return Metadata(
            tags={**(self.tags or {}), **(top.tags or {})},
            properties={**(self.properties or {}), **(top.properties or {})},
            sensitive=sorted({*(self.sensitive or ()), *(top.sensitive or ())}),
        )


class Rule(Document):
    name: str = Field(pattern=r"^[\p{L}_][\p{L}\d_-]*$")
    doc: str | None = None
    kind: Literal["TRANSFORM", "CONDITION"] = "TRANSFORM"
    mode: Literal["WRITE", "READ", "WRITEREAD", "UPGRADE", "DOWNGRADE", "UPDOWN"] = "WRITEREAD"
    type: str
    tags: list[str] | None = None
    params: dict[str, str] | None = None
    expr: str | None = None
    on_success: str | None = None
    on_failure: str | None = None
    disabled: bool = False


class RuleSet(Document):
    migration_rules: list[Rule] | None = None
    domain_rules: list[Rule] | None = None
    encoding_rules: list[Rule] | None = None
    enable_at: str | None = None

    @property
    def rules(self) -> list[Rule]:
        return [*(self.migration_rules or ()), *(self.domain_rules or ()), *(self.encoding_rules or ())]

    @model_validator(mode="after")
    def _check_rules(self) -> Self:
        rules, migrations = self.rules, len(self.migration_rules or ())
        if len({rule.name for rule in rules}) < len(rules):
            raise ValueError("two rules have the same name")
        for index, rule in enumerate(rules):
            if (rule.mode in _MIGRATION_MODES) != (index < migrations):
                raise ValueError(f"the rule {rule.name!r} cannot have the mode {rule.mode} in this list")
        return self

    def overlaid(self, top: "RuleSet") -> "RuleSet":
        replaced = {rule.name for rule in top.rules}

        def merged(own: list[Rule] | None, added: list[Rule] | None) -> list[Rule]:
            return [*(rule for rule in own or () if rule.name not in replaced), *(added or ())]

        return RuleSet(
            migration_rules=merged(self.migration_rules, top.migration_rules),
            domain_rules=merged(self.domain_rules, top.domain_rules),
            encoding_rules=merged(self.encoding_rules, top.encoding_rules),
            enable_at=top.enable_at or self.enable_at,
        )


class SchemaRequest(Document):
    text: str = Field(default="", alias="schema")
    format: Format = Field(default="AVRO", alias="schemaType")
    references: tuple[Reference, ...] = Field(default=(), max_length=MAX_REFERENCES)
    metadata: Metadata | None = None
    rule_set: RuleSet | None = None
    # Java clients send -1 and 0 for "none".
    id: Number = -1
    version: Number = 0
    guid: UUID | None = None
    schema_tags_to_add: Any = None
    schema_tags_to_remove: Any = None

    @property
    def is_descriptor(self) -> bool:
        """A descriptor in base64 has no spaces."""
        return self.format == "PROTOBUF" and " " not in self.text

    @field_validator("text")
    @classmethod
    def _drop_byte_order_mark(cls, text: str) -> str:
        """Tools send a schema's file as an editor saved it."""
        return text.removeprefix("\ufeff")

    @field_validator("schema_tags_to_add", "schema_tags_to_remove")
    @classmethod
    def _refuse_tag_edits(cls, _edits: Any) -> None:
        raise ValueError("tag edits are not supported; write the tags in the schema or its metadata")


class Config(Document):
    compatibility: Level | None = None
    compatibility_group: str | None = None
    compatibility_policy: CompatibilityPolicy | None = None
    normalize: bool | None = None
    default_metadata: Metadata | None = None
    override_metadata: Metadata | None = None
    default_rule_set: RuleSet | None = None
    override_rule_set: RuleSet | None = None

    def overlaid(self, top: "Config") -> "Config":
        return self.model_copy(update={name: value for name, value in top if value is not None})


class ConfigRequest(Config):
    """A config from outside. A setting that would have no effect here is refused, not ignored."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _accept_spellings(cls, stated: Any) -> Any:
        if not isinstance(stated, dict):
            return stated
        settings = {key: value for key, value in stated.items() if value is not False or key == "normalize"}
        level = settings.pop("compatibilityLevel", None)
        level = settings.get("compatibility") or level
        return {**settings, "compatibility": level.upper() if isinstance(level, str) else level}


class ModeRequest(Document):
    mode: Mode
