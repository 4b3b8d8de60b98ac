"""The judge passes right outputs, and names each fault that is planted in them."""

import ast
import hmac
import json
from pathlib import Path

import pytest

from tests.faults import judge
from tests.faults.judge import DLQ, SOURCE, V1, V2, Judge, Record, derive
from tests.faults.traffic import SCHEMA, encode, serialize
from tests.support.rig import ORDERS, SECRET, order_v2

SCHEMAS = {1: SCHEMA, 2: json.loads((ORDERS / "v2.avsc").read_text())}


def right_topics():
    topics = {SOURCE: [], V1: [], V2: [], DLQ: []}
    for number in range(5):
        email = hmac.digest(derive(SECRET, "hash"), b"CANARY-%d@example.com" % number, "sha256").hex()
        upgraded = order_v2(number, customer={"id": number, "name": "C***", "email": email})
        sent = Record(number, b"%d" % number, b"\0\0\0\0\1" + encode(number), 7, [("trace-id", b"t")])
        stamped = sent._replace(headers=[*sent.headers, ("gateway.source", b"orders.raw/0/%d" % number)])
        topics[SOURCE].append(sent)
        topics[V1].append(
            stamped._replace(value=b"\0\0\0\0\1" + encode(number, customer_name="C***", email=email))
        )
        topics[V2].append(stamped._replace(value=b"\0\0\0\0\2" + serialize(SCHEMAS[2], upgraded)))
    return topics


def change(records, **changes):
    records[2] = records[2]._replace(**changes)


def dead_letter(topics):
    notes = [("gateway.dlq.outputs", V1.encode()), ("gateway.dlq.violations", b'[{"rule": "too-large"}]')]
    record = topics[V1].pop()
    topics[DLQ].append(record._replace(headers=record.headers + notes))


@pytest.mark.parametrize(
    ("plant", "findings"),
    [
        pytest.param(lambda t: None, {}, id="nothing"),
        pytest.param(lambda t: t[V2].pop(2), {"lost": 1}, id="loss"),
        pytest.param(lambda t: t[V1].pop(), {"lost": 1}, id="loss-at-the-end"),
        pytest.param(lambda t: t[V1].append(t[V1][1]), {"duplicated": 1}, id="duplicate"),
        pytest.param(lambda t: t[V2].append(t[V2].pop(1)), {"reordered": 1}, id="reorder"),
        pytest.param(lambda t: change(t[V1], value=t[SOURCE][2].value), {"leaked": 1, "wrong": 1}, id="leak"),
        pytest.param(lambda t: change(t[V2], value=t[V2][3].value), {"wrong": 1}, id="swapped-value"),
        pytest.param(lambda t: change(t[V2], value=None), {"wrong": 1}, id="false-tombstone"),
        pytest.param(lambda t: change(t[V1], timestamp=8), {"wrong": 1}, id="timestamp"),
        pytest.param(lambda t: t[SOURCE].pop(2), {"invented": 2}, id="aborted-record-forwarded"),
        pytest.param(dead_letter, {"wrong": 1}, id="good-record-dead-lettered"),
    ],
)
def test_planted_faults_are_found(plant, findings):
    topics, made = right_topics(), Judge(SECRET, lambda schema_id: json.dumps(SCHEMAS[schema_id]))
    plant(topics)

    made.check_partition(0, topics.get)
    for topic in (V1, V2, DLQ):
        made.search_records(topic, topics[topic])

    assert made.findings == findings


def test_leaks_in_headers_and_logs_are_found(tmp_path):
    made = Judge(SECRET, None)
    (tmp_path / "worker.log").write_text("cannot read CANARY-1@example.com")

    made.search_file(tmp_path / "worker.log")
    made.search_records(DLQ, [Record(0, None, b"", 7, [("cause", b"CANARY 1")])])

    assert made.findings == {"leaked": 2}


def test_it_shares_no_code_with_the_gateway():
    nodes = list(ast.walk(ast.parse(Path(judge.__file__).read_text())))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]

    assert not {name.partition(".")[0] for name in modules} & {"gateway", "tests", "bench"}
