"""An Avro or JSON schema for an ODCS object. It has the types; limits become rules."""

import re
from collections.abc import Callable
from typing import Any

from gateway.exchange.fields import stated
from gateway.exchange.odcs_document import Property

_PHYSICAL = {
    **dict.fromkeys(("string", "text", "varchar", "char", "uuid", "bytes", "binary", "enum"), "string"),
    **dict.fromkeys(("int", "integer", "long", "bigint", "smallint"), "integer"),
    **dict.fromkeys(("float", "double", "decimal", "numeric", "number"), "number"),
    **dict.fromkeys(("bool", "boolean"), "boolean"),
    **{name: name for name in ("date", "timestamp", "time", "array")},
}
_AVRO_TIMES = {
    "date": "int",
    "time-millis": "int",
    "time-micros": "long",
    **{
        f"{local}timestamp-{unit}": "long"
        for local in ("", "local-")
        for unit in ("millis", "micros", "nanos")
    },
}
_JSON_FORMATS = {"date": ("date", "yyyy-MM-dd"), "timestamp": ("date-time", "yyyy-MM-dd'T'HH:mm:ssXXX")}


def logical_type(stated_as: Property) -> str | None:
    nested = "object" if stated_as.properties else "array" if stated_as.items else None
    word = re.split(r"[^a-z]", stated_as.physical_type.lower())[0]
    return stated_as.logical_type or nested or _PHYSICAL.get(word)


def is_required(member: Property, parent: Property) -> bool:
    listed = parent.logical_type_options.get("required")
    return member.required or (isinstance(listed, list) and member.name in listed)


def json_time_format(stated_as: Property) -> str | None:
    """JSON Schema's formats are RFC 3339's. A time in any other is only text."""
    name, usual = _JSON_FORMATS.get(logical_type(stated_as) or "", (None, None))
    options = stated_as.logical_type_options
    return name if options.get("format", usual) == usual and options.get("timezone") is not False else None


def json_schema(stated_as: Property, *, required: bool = True) -> dict[str, Any]:
    kind = logical_type(stated_as)
    name = "string" if kind in ("date", "timestamp", "time") else kind
    members = [(each, is_required(each, stated_as)) for each in stated_as.properties]
    return stated(
        description=stated_as.description,
        type=name if required or not name else [name, "null"],
        format=json_time_format(stated_as),
        properties={each.stored_name: json_schema(each, required=needed) for each, needed in members},
        required=[each.stored_name for each, needed in members if needed],
        items=stated_as.items and json_schema(stated_as.items),
    )


class AvroSchema:
    def __init__(self, assume: Callable[[str, str], None]) -> None:
        """`assume` is told each path whose type the file leaves open, and what was taken."""
        self._assume = assume
        self._records: set[str] = set()

    def of(self, stated_as: Property, path: str = "") -> Any:
        kind, physical = logical_type(stated_as), stated_as.physical_type.lower()
        options = stated_as.logical_type_options
        if kind == "object" and stated_as.properties:
            return self._record(stated_as, path)
        if kind == "array" and stated_as.items:
            return {"type": "array", "items": self.of(stated_as.items, f"{path}[]")}
        if kind in ("date", "time", "timestamp"):
            if kind != "date" and physical not in _AVRO_TIMES:
                physical = (
                    f"{'local-' * (kind == 'timestamp' and options.get('timezone') is False)}{kind}-millis"
                )
                self._assume(path, physical)
            physical = "date" if kind == "date" else physical
            return {"type": _AVRO_TIMES[physical], "logicalType": physical}
        if kind == "integer":
            # A long reads an int too, so only an explicit 32 bits narrows it.
            return "int" if options.get("format", "i32") == "i32" and physical == "int" else "long"
        if kind == "number":
            if digits := re.fullmatch(r"(?:decimal|numeric)\( *(\d{1,3}) *, *(\d{1,3}) *\)", physical):
                return {
                    "type": "bytes",
                    "logicalType": "decimal",
                    "precision": int(digits[1]),
                    "scale": int(digits[2]),
                }
            return "float" if physical == "float" else "double"
        if kind in ("string", "boolean"):
            return "bytes" if physical in ("bytes", "binary") else kind
        self._assume(
            path, {"array": "an array of strings", "object": "a map of strings"}.get(kind or "", "a string")
        )
        containers = {
            "array": {"type": "array", "items": "string"},
            "object": {"type": "map", "values": "string"},
        }
        return containers.get(kind or "", "string")

    def _record(self, stated_as: Property, path: str) -> dict[str, Any]:
        declared = re.fullmatch(r"record ([\w.]+)", stated_as.physical_type, re.ASCII)
        name = (
            declared[1]
            if declared
            else re.sub(r"\W|^(?=\d)", "_", path.replace("[]", "") or stated_as.name, flags=re.ASCII)
        )
        while name in self._records:
            name += "_"
        self._records.add(name)
        fields = []
        for member in stated_as.properties:
            type_ = self.of(member, f"{path}.{member.stored_name}".removeprefix("."))
            optional = {} if is_required(member, stated_as) else {"type": ["null", type_], "default": None}
            fields.append(
                {"name": member.stored_name, "type": type_, **stated(doc=member.description), **optional}
            )
        return {"type": "record", "name": name, **stated(doc=stated_as.description), "fields": fields}
