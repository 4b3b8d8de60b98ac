"""The reference job in JSON by hand, with the gateway's libraries. Only the input is validated."""

from typing import Any

import jsonschema_rs
from jiter import from_json, to_json

from bench.peers.loop import BadRecord, Convert, frame_of, read_job, run
from bench.peers.protection import Protection
from bench.peers.rules import check, upgrade


def converter(job: dict[str, Any]) -> Convert:
    source_frame, (v1_frame, v2_frame) = frame_of(job["input"]), map(frame_of, job["outputs"].values())
    is_valid = jsonschema_rs.validator_for(job["input"]["schema"], validate_formats=True).is_valid
    protection = Protection(job["secret"])

    def convert(value: bytes) -> tuple[bytes, bytes]:
        if value[:5] != source_frame:
            raise BadRecord("unknown-schema")
        try:
            order = from_json(value[5:], catch_duplicate_keys=True, float_mode="decimal", cache_mode="keys")
        except ValueError:
            raise BadRecord("undecodable") from None
        if not is_valid(order):
            raise BadRecord("invalid")
        check(order)
        order["customer_name"] = protection.mask(order["customer_name"])
        order["email"] = protection.hash(order["email"])
        upgraded = upgrade(order)
        if "coupon" in order:
            upgraded["coupon"] = order["coupon"]
        return v1_frame + to_json(order), v2_frame + to_json(upgraded)

    return convert


if __name__ == "__main__":
    run(job := read_job(), converter(job))
