"""CPU time to read, validate and write one JSON record: our codec beside json and jsonschema-rs by hand."""

import json
import time
import timeit

import jsonschema_rs

from gateway.schema.formats import parse_schema
from gateway.schema.jsonschema.codec import decoder, encoder

TEXT, NUMBER = {"type": "string"}, {"type": "number", "minimum": 0}
ITEM = {"sku": TEXT, "qty": {"type": "integer"}, "price": NUMBER}
ORDER = {
    "id": TEXT,
    "email": TEXT,
    "total": NUMBER,
    "at": TEXT | {"format": "date-time"},
    "status": {"enum": ["NEW", "PAID"]},
    "items": {"type": "array", "items": {"type": "object", "properties": ITEM, "required": list(ITEM)}},
}
SCHEMA = {"type": "object", "properties": ORDER | {"note": TEXT}, "required": list(ORDER)}
RECORD = (
    b'{"id":"order-12345","email":"a@example.com","total":12.50,"at":"2026-01-02T03:04:05.123Z",'
    b'"status":"NEW","items":[{"sku":"A","qty":2,"price":4.35},{"sku":"B","qty":1,"price":3.80}]}'
)
CALLS = 2000


def main() -> None:
    schema = parse_schema("JSON", json.dumps(SCHEMA))
    decode, encode = decoder(schema), encoder(schema)
    validate = jsonschema_rs.validator_for(SCHEMA, validate_formats=True).validate

    def read_by_hand() -> object:
        document = json.loads(RECORD)
        validate(document)
        return document

    jobs = {
        "codec, read": lambda: decode(RECORD, 0),
        "codec, read and write": lambda: encode(decode(RECORD, 0)),
        "by hand, read": read_by_hand,
        "by hand, read and write": lambda: json.dumps(read_by_hand()).encode(),
    }
    for name, job in jobs.items():
        seconds = min(timeit.repeat(job, number=CALLS, repeat=20, timer=time.process_time))
        print(f"{name:<24}{seconds / CALLS * 1e6:5.1f} µs")


if __name__ == "__main__":
    main()
