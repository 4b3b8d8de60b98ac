"""Runs the cases of `cel.jsonl`, which come from the CEL specification's test suite."""

import base64
import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

from gateway import cel
from gateway.schema.values import Duration, Timestamp

_DECLARED = {
    "STRING": cel.STRING,
    "BOOL": cel.BOOL,
    "BYTES": cel.BYTES,
    "INT64": cel.INT,
    "UINT64": cel.UINT,
    "DOUBLE": cel.DOUBLE,
    "google.protobuf.Duration": cel.DURATION,
    "google.protobuf.Timestamp": cel.TIMESTAMP,
}


@dataclass(frozen=True)
class Failure:
    id: str
    expression: str
    outcome: str
    wrong_value: bool  # False if the expression was refused.


@dataclass(frozen=True)
class Result:
    total: int
    failures: tuple[Failure, ...]

    @property
    def passed(self):
        return self.total - len(self.failures)


def run(folder, *, typed=True):
    """Run every case in `folder`. With `typed=False`, all of them run without type checking."""
    with (Path(folder) / "cel.jsonl").open(encoding="utf-8") as lines:
        cases = [json.loads(line) for line in lines if line.strip()]
    return Result(len(cases), tuple(filter(None, (run_case(case, typed=typed) for case in cases))))


def run_case(case, *, typed=True):
    variables = dict.fromkeys(case["bindings"], cel.DYN)
    variables |= {d["name"]: _type(d["ident"]["type"]) for d in case.get("type_env", ()) if "ident" in d}
    try:
        expression = cel.check(
            case["expr"],
            variables,
            typed=typed and not case.get("disable_check"),
            container=case.get("container", ""),
        )
        value = cel.compile_expression(expression)({n: _value(v) for n, v in case["bindings"].items()})
    except (cel.CelError, cel.EvaluationError) as error:
        return None if "error" in case else Failure(case["id"], case["expr"], str(error), wrong_value=False)
    if "value" in case and _canonical(value) == _canonical(_value(case["value"])):
        return None
    return Failure(case["id"], case["expr"], repr(value), wrong_value=True)


def _type(declared):
    [(form, detail)] = declared.items()
    match form:
        case "list_type":
            return cel.list_of(_type(detail["elem_type"]))
        case "map_type":
            return cel.map_of(_type(detail["key_type"]), _type(detail["value_type"]))
        case "null":
            return cel.NULL
        case "primitive" | "message_type":
            return _DECLARED.get(detail, cel.DYN)
    return cel.DYN


def _timestamp(text):
    whole, _, fraction = text.removesuffix("Z").partition(".")
    since_epoch = datetime.fromisoformat(f"{whole}Z") - datetime(1970, 1, 1, tzinfo=UTC)
    return Timestamp(since_epoch // timedelta(seconds=1) * 10**9 + int(fraction.ljust(9, "0")))


def _key(typed):
    key = _value(typed)
    return cel.BoolKey(key) if isinstance(key, bool) else key


_READERS = {
    "null": lambda _: None,
    "bool": bool,
    "string": str,
    "int": int,
    "uint": cel.UInt,
    "double": float,
    "bytes": base64.b64decode,
    "type": cel.TypeValue,
    "timestamp": _timestamp,
    "duration": lambda text: Duration(int(Decimal(text.removesuffix("s")).scaleb(9))),
    "list": lambda items: [_value(item) for item in items],
    "map": lambda entries: {_key(key): _value(value) for key, value in entries},
}


def _value(typed):
    [(kind, encoded)] = typed.items()
    return _READERS[kind](encoded)


def _canonical(value):
    """Tell 1 from 1u, 1.0 and true, and 0.0 from -0.0, and make NaN equal to itself."""
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    if isinstance(value, dict):
        return {_canonical(key): _canonical(member) for key, member in value.items()}
    return type(value), repr(value)
