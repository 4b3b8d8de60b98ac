"""An Open Data Contract Standard file as contracts: one for each object of its schema."""

import json
import re
from collections.abc import Callable

from gateway.contract.places import Place
from gateway.contract.tags import fits, split_path
from gateway.exchange.cel_text import Reach, Untranslatable
from gateway.exchange.imported import Imported, ImportedRule, ImportedVersion
from gateway.exchange.odcs_document import Odcs, Part, Property, Quality
from gateway.exchange.odcs_export import CEL_ENGINE
from gateway.exchange.odcs_rules import library_check, limit
from gateway.exchange.odcs_schema import AvroSchema, is_required, json_schema
from gateway.scaffold.draft import CannotDraft
from gateway.schema.formats import parse_schema, support_for
from gateway.schema.model import Format, SchemaError
from gateway.schema.types import Type

_FORMATS: dict[str, Format] = {"avro": "AVRO", "json": "JSON", "protobuf": "PROTOBUF"}
_OPEN_CLASSES = ("", "public", "internal", "none", "unclassified")
_PRIVATE_TAG = re.compile(
    r"(?<![a-z])(?:pii|phi|pci|gdpr|personal|sensitive|secret|confidential|restricted)(?![a-z])", re.I
)
_WARNING = ("warning", "warn", "info")
_SECONDS = {
    **dict.fromkeys(("ms", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("min", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
}


def import_odcs(document: Odcs, start: Callable[[str], Imported]) -> list[Imported]:
    """`start` gives an empty contract for a topic."""
    kafka = next((each for each in document.servers if each.type == "kafka"), None)
    contracts = []
    for stated in document.objects:
        contract = start((kafka.topic if kafka and len(document.objects) == 1 else "") or stated.stored_name)
        _settings(document, contract)
        format_ = _FORMATS.get(kafka.format.lower()) if kafka else None
        if format_ is None:
            contract.note(
                "servers", "no Kafka server has avro, json or protobuf as its format, so Avro is assumed"
            )
        _Object(contract, stated, format_ or "AVRO")
        contract.close_if_protected()
        contracts.append(contract)
    if len({each.name.lower() for each in contracts}) < len(contracts):
        raise CannotDraft(
            "two objects of the schema would be contracts of one name: give each a physicalName"
        )
    return contracts


def _note_unread(contract: Imported, where: str, part: Part) -> None:
    if keys := part.unread():
        contract.note(where, f"a contract has no place for {', '.join(keys)}")


def _settings(document: Odcs, contract: Imported) -> None:
    contract.settings |= {"owner": document.team.name, "description": document.description.purpose}
    for where, part in {
        "the file": document,
        "description": document.description,
        "team": document.team,
    }.items():
        _note_unread(contract, where, part)
    if document.servers:
        contract.note("servers", "a contract names no host: `gateway run` takes it as --bootstrap")
    left = []
    for promise in document.sla_properties:
        usable = type(promise.value) in (int, float) and 0 < promise.value < 1e9 and promise.unit in _SECONDS
        if promise.property == "latency" and usable and not contract.freshness_seconds:
            contract.freshness_seconds = promise.value * _SECONDS[promise.unit]
        else:
            left.append(promise.property)
    if left:
        contract.note("slaProperties", f"a contract has no objective for {', '.join(dict.fromkeys(left))}")


class _Object:
    def __init__(self, contract: Imported, stated: Property, format_: Format) -> None:
        self._contract, self._name, self._format = contract, stated.name, format_
        self._version = ImportedVersion(format=format_, text=None)
        contract.versions.append(self._version)
        if format_ == "JSON":
            contract.settings["source_framing"] = self._version.settings["framing"] = "none"
            self._note(
                "", "records are taken to be plain JSON: if they have a schema ID, remove both framings"
            )
        stated = stated.model_copy(update={"logical_type": "object"})
        type_ = self._schema(stated)
        self._property(stated, Reach(), nullable=False)
        for path, tags in self._version.tags.items():
            places = Place(type_).follow(split_path(path)) if type_ else []
            hashable = places and all(fits("hash", leaf.type) for place in places for leaf in place.leaves())
            for tag in tags:
                contract.policies[tag] = contract.policies.get(tag, "hash") if hashable else "redact"
        for tag, policy in contract.policies.items():
            contract.note(
                f"tag {tag}", f"the standard has no policies, so its values get {policy}: choose one"
            )

    def _note(self, path: str, text: str) -> None:
        self._contract.note(f"{self._name}.{path}".removesuffix("."), text)

    def _schema(self, stated: Property) -> Type | None:
        missing = f"save the producers' schema as v1{support_for(self._format).extension}"
        if not stated.properties or self._format == "PROTOBUF":
            self._note(
                "", f"the file gives no {'field numbers' if stated.properties else 'properties'}: {missing}"
            )
            return None
        if self._format == "JSON":
            schema = {
                "$schema": "http://json-schema.org/draft-07/schema#",
                "title": stated.name,
                **json_schema(stated),
            }
        else:
            schema = AvroSchema(
                lambda path, taken: self._note(path, f"its Avro type is not given: {taken} is assumed")
            ).of(stated)
            self._note(
                "", "Avro matches records by name and type: if producers have a schema, save it as v1.avsc"
            )
        text = json.dumps(schema, indent=2, ensure_ascii=False) + "\n"
        try:
            type_ = parse_schema(self._format, text).type
        except SchemaError as error:
            self._note("", f"its properties make no schema ({error.message}): {missing}")
            return None
        self._version.text = text
        return type_

    def _property(self, stated: Property, reach: Reach, *, nullable: bool) -> None:
        _note_unread(self._contract, f"{self._name}.{reach.path}".removesuffix("."), stated)
        self._tags(stated, reach.path)
        present = reach.unless_null() if nullable else reach
        for option in stated.logical_type_options:
            try:
                if condition := limit(stated, option, reach.value, in_json=self._format == "JSON"):
                    self._rule(reach, option, ImportedRule(present.rule(condition)))
            except Untranslatable as why:
                self._note(reach.path, f"{option} is not checked: {why}")
        for quality in stated.quality:
            self._quality(quality, reach, nullable=nullable)
        for member in stated.properties:
            if member.physical_name and member.name != member.physical_name:
                self._note(
                    f"{reach.path}.{member.physical_name}".removeprefix("."),
                    f"its logical name, {member.name}, is not kept",
                )
            try:
                inner = present.field(member.stored_name)
            except Untranslatable as why:
                self._note(reach.path, f"{why}: write its tags and rules, and remove the TODO")
                self._rule(reach, member.stored_name, ImportedRule())
            else:
                self._property(member, inner, nullable=not is_required(member, stated))
        if stated.items:
            self._property(stated.items, present.each(), nullable=False)

    def _rule(self, reach: Reach, what: str, rule: ImportedRule) -> None:
        self._version.add_rule(f"{reach.path}.{what}", rule)

    def _tags(self, stated: Property, path: str) -> None:
        classes = [each.strip() for each in stated.classification.split(",")]
        private = [each for each in classes if each.lower() not in _OPEN_CLASSES]
        private += [each for each in stated.tags if _PRIVATE_TAG.search(each)]
        if private:
            self._version.tags[path or "*"] = sorted(set(private))
        if labels := [each for each in stated.tags if each not in private]:
            self._note(path, f"the tags {', '.join(labels)} are taken for labels, and get no policy")

    def _quality(self, quality: Quality, reach: Reach, *, nullable: bool) -> None:
        name = quality.name or quality.metric or quality.type
        try:
            if quality.engine.lower() == CEL_ENGINE and isinstance(quality.implementation, str):
                condition: str | None = quality.implementation
            elif not quality.metric:
                raise Untranslatable(f"the gateway runs no {quality.engine or quality.type} check")
            else:
                condition = library_check(quality, reach.value, nullable=nullable)
                condition = condition and reach.rule(condition)
        except Untranslatable as why:
            self._note(reach.path, f"the quality check {name} is left out: {why}")
            return
        if condition:
            blocks = quality.severity.lower() not in _WARNING
            self._rule(reach, name, ImportedRule(condition, quality.description, blocks))
        _note_unread(
            self._contract, f"{self._name}.{reach.path}".removesuffix(".") + f", check {name}", quality
        )
