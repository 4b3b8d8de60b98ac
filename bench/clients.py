"""CPU time of `produce`, `tail` and the Python API: `python -m bench.clients [RECORDS]`."""

import json
import os
import resource
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import gateway
from gateway.cluster import Cluster
from gateway.local.broker import Broker

ORDERS = Path(__file__).parents[1] / "contracts" / "orders"


def report(name: str, seconds: float, count: int) -> None:
    print(f"{name:32} {seconds:6.2f} s {seconds / count * 1e6:6.1f} µs a record", flush=True)


def command_seconds(*arguments: object, environment: dict[str, str]) -> float:
    """Counts all of the process's threads, and its start."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "gateway", *map(str, arguments)]
    subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(count: int) -> None:
    line = (ORDERS / "samples.jsonl").read_text().splitlines()[0]
    order = json.loads(line) | {"created_at": datetime(2027, 1, 1, tzinfo=UTC)}
    contract = gateway.load_contract(ORDERS)
    calls = {"validate": lambda: contract.validate(order), "convert": lambda: contract.convert(order, to=2)}
    for name, call in calls.items():
        started = time.process_time()
        for _ in range(count):
            assert call()
        report(name, time.process_time() - started, count)

    with Broker() as broker, TemporaryDirectory() as folder:
        Cluster(broker.bootstrap).ensure_topic("orders.raw", partitions=6)
        (file := Path(folder) / "orders.jsonl").write_text(f"{line}\n" * count)
        environment = os.environ | {
            "GATEWAY_BOOTSTRAP": broker.bootstrap,
            "GATEWAY_REGISTRY": "embedded",
            "GATEWAY_SECRET": "a secret for a benchmark, and for nothing else",
        }
        for name, (command, *flags) in {
            "produce FILE": ["produce", file, "--key", "order_id"],
            "tail": ["tail", "--until-end", "--format", "json"],
            "tail --reveal": ["tail", "--until-end", "--format", "json", "--reveal"],
            "produce --generate": ["produce", "--generate", count, "--key", "order_id"],
        }.items():
            report(name, command_seconds(command, ORDERS, *flags, environment=environment), count)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
