"""AWS Glue Schema Registry, through boto3. A subject is one of its schemas."""

import re
from pathlib import Path
from typing import Any
from uuid import UUID

import structlog

from gateway.registry.external import ExternalRegistry
from gateway.registry.interface import RegisteredSchema, RegistryRefusal, RegistryUnavailable
from gateway.schema.identifiers import IdKind, NativeId, SchemaId
from gateway.schema.model import Format

_NAME = re.compile(r"[a-zA-Z0-9_$#.-]{1,255}")
_REFUSALS = ("InvalidInputException", "ValidationException", "ResourceNumberLimitExceededException")

log = structlog.get_logger()


class _Failure(RegistryUnavailable):
    """An outage, unless the caller knows what its code means."""

    def __init__(self, summary: str, *, code: str, message: str) -> None:
        super().__init__(summary)
        self.code = code
        self.message = message


class GlueRegistry(ExternalRegistry):
    """The region, credentials and endpoint are found as by any program that uses boto3."""

    kinds = ("Glue version ID",)

    def __init__(self, name: str, *, cache_folder: Path | None = None, timeout_s: float = 10.0) -> None:
        if not _NAME.fullmatch(name):
            raise ValueError("give Glue's registry by its name, as in glue://default-registry")
        try:
            import boto3
            from botocore.config import Config
            from botocore.exceptions import BotoCoreError
        except ImportError:
            raise ValueError("AWS Glue needs boto3: install the gateway with its `glue` extra") from None
        # The caller retries, and meanwhile answers from its cache.
        config = Config(connect_timeout=timeout_s, read_timeout=timeout_s, retries={"total_max_attempts": 1})
        try:
            self._client = boto3.Session().client("glue", config=config)
        except BotoCoreError as error:
            raise ValueError(f"AWS Glue's settings, such as AWS_DEFAULT_REGION: {error}") from None
        self._name = name
        super().__init__(f"{self._client.meta.endpoint_url} {name}", cache_folder)

    def _call(self, operation: str, **arguments: Any) -> dict[str, Any]:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            return dict(getattr(self._client, operation)(**arguments))
        except ClientError as error:
            code, message = (error.response["Error"].get(key) or "" for key in ("Code", "Message"))
            raise _Failure(f"AWS Glue answered {operation} with {code}", code=code, message=message) from None
        except BotoCoreError as error:
            raise RegistryUnavailable(f"cannot reach AWS Glue: {type(error).__name__}") from None

    def _find(self, operation: str, **arguments: Any) -> dict[str, Any] | None:
        try:
            found = self._call(operation, **arguments)
        except _Failure as failure:
            if failure.code == "EntityNotFoundException":
                return None
            raise
        # boto3 reads any 200, a proxy's page among them, as an answer with no fields.
        if "SchemaArn" not in found:
            raise RegistryUnavailable(f"the answer to {operation} is not AWS Glue's")
        return found

    def _schema_id(self, subject: str) -> dict[str, str]:
        return {"RegistryName": self._name, "SchemaName": subject}

    def _fetch(self, identifier: SchemaId) -> RegisteredSchema | None:
        assert isinstance(identifier, NativeId)
        found = self._find("get_schema_version", SchemaVersionId=str(identifier.value))
        return _registered(found) if found else None

    def _history(self, subject: str) -> list[RegisteredSchema]:
        schema_id = self._schema_id(subject)
        schema = self._find("get_schema", SchemaId=schema_id)
        versions = [
            self._find("get_schema_version", SchemaId=schema_id, SchemaVersionNumber={"VersionNumber": n})
            for n in range(1, schema["LatestSchemaVersion"] + 1 if schema else 0)
        ]
        return [_registered(each) for each in versions if each and each["Status"] == "AVAILABLE"]

    def _publish(self, subject: str, format: Format, text: str, level: str, kind: IdKind) -> SchemaId:
        try:
            version = self._register(subject, format, text, level.replace("_TRANSITIVE", "_ALL"))
        except _Failure as failure:
            if failure.code in (*_REFUSALS, "EntityNotFoundException"):
                raise RegistryRefusal(f"{failure}: {failure.message}") from None
            raise
        # Glue takes any version, and checks it afterwards.
        status = version.get("Status") or version.get("SchemaVersionStatus")
        if status == "FAILURE":
            raise RegistryRefusal(f"AWS Glue found that the new version of {subject} is not {level}")
        if status != "AVAILABLE":
            raise RegistryUnavailable(f"AWS Glue has the new version of {subject} as {status}")
        return _version_id(version)

    def _register(self, subject: str, format: Format, text: str, level: str) -> dict[str, Any]:
        schema_id = self._schema_id(subject)
        schema = self._find("get_schema", SchemaId=schema_id)
        if schema is None:
            return self._call(
                "create_schema",
                RegistryId={"RegistryName": self._name},
                SchemaName=subject,
                DataFormat=format,
                Compatibility=level,
                SchemaDefinition=text,
            )
        if schema["DataFormat"] != format:
            raise RegistryRefusal(f"{subject} is {schema['DataFormat']} in AWS Glue, and cannot be {format}")
        known = self._find("get_schema_by_definition", SchemaId=schema_id, SchemaDefinition=text)
        if schema["Compatibility"] != level:
            try:
                self._call("update_schema", SchemaId=schema_id, Compatibility=level)
            except RegistryUnavailable as error:
                # Where others register the schemas, the gateway may have only the right to read them.
                if not known:
                    raise
                log.warning("registry_level_not_set", subject=subject, compatibility=level, reason=str(error))
        return known or self._call("register_schema_version", SchemaId=schema_id, SchemaDefinition=text)


def _version_id(version: dict[str, Any]) -> NativeId:
    return NativeId("Glue version ID", UUID(version["SchemaVersionId"]))


def _registered(version: dict[str, Any]) -> RegisteredSchema:
    return RegisteredSchema(
        id=_version_id(version), format=version["DataFormat"], text=version["SchemaDefinition"]
    )
