"""The reference job by hand, with fastavro: one decode, one hash, two encodes."""

from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader, schemaless_writer

from bench.peers.loop import BadRecord, frame_of, read_job, run
from bench.peers.protection import Protection
from bench.peers.rules import check, upgrade


def load(registered: dict[str, Any]) -> tuple[bytes, Any]:
    """Return a schema's frame, and the schema with timestamps left as numbers, which is quicker."""
    fields = [
        field | {"type": "long"} if field["name"] == "created_at" else field
        for field in registered["schema"]["fields"]
    ]
    return frame_of(registered), parse_schema(registered["schema"] | {"fields": fields})


def main() -> None:
    job = read_job()
    source_frame, source_schema = load(job["input"])
    (v1_frame, v1), (v2_frame, v2) = map(load, job["outputs"].values())
    protection = Protection(job["secret"])

    def convert(value: bytes) -> tuple[bytes, bytes]:
        reader = BytesIO(value)
        if reader.read(5) != source_frame:
            raise BadRecord("unknown-schema")
        try:
            order: Any = schemaless_reader(reader, source_schema, None)
        except (EOFError, ValueError, IndexError):
            raise BadRecord("undecodable") from None
        if reader.read(1):
            raise BadRecord("trailing-bytes")
        check(order)
        order["customer_name"] = protection.mask(order["customer_name"])
        order["email"] = protection.hash(order["email"])
        upgraded = upgrade(order)
        upgraded["coupon"] = order["coupon"]
        first, second = BytesIO(), BytesIO()
        schemaless_writer(first, v1, order)
        schemaless_writer(second, v2, upgraded)
        return v1_frame + first.getvalue(), v2_frame + second.getvalue()

    run(job, convert)


if __name__ == "__main__":
    main()
