"""Sends the orders contract's samples to its source for ever, so that there is something to look at.

Usage: shop.py CONTRACT_FOLDER BOOTSTRAP REGISTRY_URL, with GATEWAY_HTTP_TOKEN set.
"""

import io
import itertools
import json
import os
import sys
import time
import urllib.request
import uuid
from pathlib import Path

import fastavro

from gateway.cluster import Cluster
from gateway.pipeline.framing import prefix

SOURCE = "orders.raw"
PAUSE_S = 0.02
INVALID_ONE_IN = 50


def register(registry_url: str, schema: str) -> int:
    request = urllib.request.Request(
        f"{registry_url}/subjects/{SOURCE}-value/versions",
        json.dumps({"schema": schema}).encode(),
        {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ['GATEWAY_HTTP_TOKEN']}"},
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as reply:
        return int(json.load(reply)["id"])


def main(folder: str, bootstrap: str, registry_url: str) -> None:
    text = Path(folder, "v1.avsc").read_text()
    schema, frame = fastavro.parse_schema(json.loads(text)), prefix(register(registry_url, text))
    samples = [json.loads(line) for line in Path(folder, "samples.jsonl").read_text().splitlines()]
    # The first three keep the rules, and the next two break them.
    valid, invalid = itertools.cycle(samples[:3]), itertools.cycle(samples[3:5])
    cluster = Cluster(bootstrap)
    cluster.ensure_topic(SOURCE, partitions=3)
    producer = cluster.producer()
    for number in itertools.count(1):
        order_id, body = str(uuid.uuid4()), io.BytesIO()
        sample = next(valid if number % INVALID_ONE_IN else invalid)
        fastavro.schemaless_writer(body, schema, sample | {"order_id": order_id})
        producer.produce(SOURCE, frame + body.getvalue(), order_id)
        producer.poll(0)
        time.sleep(PAUSE_S)


if __name__ == "__main__":
    main(*sys.argv[1:])
