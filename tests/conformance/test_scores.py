"""What `make conformance` prints must not fall. Lower a figure when the product gains a case."""

import os
from pathlib import Path

from tests.conformance.scores import scores

MOST_FAILURES = {
    "avro-compat": 0,
    "jsonschema-compat": 5,
    "jsonschema-compat-apicurio": 12,
    "protobuf-compat": 1,
    "protobuf-compat-apicurio": 10,
    "cel": 2,
}


def test_no_set_has_lost_a_case():
    found = scores(Path(os.environ["CONFORMANCE_DATA"]))

    assert found.keys() == MOST_FAILURES.keys()
    assert [name for name, (passed, total) in found.items() if total - passed > MOST_FAILURES[name]] == []
