"""The story of one breaking migration, on a real Kafka. Every figure is read back from it."""

import json
import signal
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

import click

from gateway.local.broker import Broker
from gateway.local.process import Scratch
from gateway.local.stage import DemoFailed, Stage, heading, say
from gateway.pipeline.dead_letter import read_dead_letter
from gateway.stream.reader import envelope_of

RAW, OLD, NEW, DLQ = "orders.raw", "orders", "orders.v2", "orders.dlq"
GROUP = "billing"
PARTITIONS = 3


def run_demo(*, keep: bool) -> None:
    with ExitStack() as resources:
        broker = resources.enter_context(Broker(progress=click.echo))
        stage = Stage(broker.bootstrap, resources.enter_context(Scratch()), resources)
        story = _Story(stage)
        for chapter in (
            story.validate,
            story.expand,
            story.cut_over,
            story.redrive,
            story.retire,
            story.count,
        ):
            chapter()
        if keep:
            heading("Kafka and the gateway are still running. Ctrl-C ends them. In another shell:")
            say("\n".join(f"export {name}={value}" for name, value in stage.settings.items()))
            say(f"gateway migrate status {stage.folder}\ncurl http://{stage.listen}/status")
            try:
                signal.pause()
            except KeyboardInterrupt:
                return


def _orders(numbers: range, version: int) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """One in each hundred has no total, and in version 1 another has an unknown currency."""
    for number in numbers:
        key, name, email = f"order-{number}", f"Customer {number}", f"customer{number}@example.com"
        cents = 0 if number % 100 == 50 else 1000 + number
        currency = "GBP" if number % 100 == 75 and version == 1 else "EUR"
        old = {
            "order_id": key,
            "customer_id": number,
            "customer_name": name,
            "email": email,
            "status": "PAID",
            "total_cents": cents,
            "currency": currency,
        }
        new = {
            "id": key,
            "customer": {"id": number, "name": name, "email": email},
            "state": "paid",
            "total": {"cents": cents, "currency": currency},
        }
        common = {"items": [{"sku": "A-1", "quantity": 1, "price_cents": cents}], "created_at": 1798000000000}
        yield f"v{version}.avsc", key, (old if version == 1 else new) | common


class _Story:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._file = stage.folder / "contract.yaml"
        self._both_versions = self._file.read_text()
        self._billed: Counter[bytes] = Counter()

    def validate(self) -> None:
        stage = self._stage
        heading("1. Version 1 is live. The gateway validates orders.raw, and protects what is tagged.")
        stage.cluster.ensure_topic(RAW, partitions=PARTITIONS)
        self._file.write_text(self._both_versions.partition("\n  2:")[0])
        stage.deploy()
        stage.send(RAW, _orders(range(1, 1001), 1))
        self._settle(OLD)
        self._show(RAW, "order-1", "as its producer sent it")
        self._show(OLD, "order-1", "the name is masked and the email hashed")
        letter = read_dead_letter(envelope_of(stage.read(DLQ)[0]))
        say(f"{DLQ}, for {RAW}/{letter.partition}/{letter.offset}: the original is {letter.payload}")
        say(f"  {json.dumps([violation.summary() for violation in letter.violations])}")
        self._bill(OLD, each_partition=200)

    def expand(self) -> None:
        heading("2. Expand. A commit adds the breaking version 2, and orders.v2 is backfilled.")
        self._file.write_text(self._both_versions)
        self._stage.deploy()
        say("Some producers move to version 2. Their orders are downgraded for the old topic.")
        self._stage.send(RAW, _orders(range(1001, 1201), 2))
        self._settle(OLD, NEW)
        self._show(NEW, "order-1", "upgraded from version 1")
        self._show(OLD, "order-1001", "downgraded from version 2")
        self._run("migrate", "verify", "--deep")

    def cut_over(self) -> None:
        heading("3. Version 1 cannot go while a consumer needs it. Cut that consumer over.")
        self._run("migrate", "retire", "--version", "1", expect=1)
        self._run("migrate", "cutover", "--group", GROUP)

    def redrive(self) -> None:
        heading("4. GBP was a good currency after all. A commit mends the rule; redrive what it refused.")
        self._run("dlq", "list", "--output", NEW)
        self._file.write_text(self._file.read_text().replace("'KRW']", "'KRW', 'GBP']"))
        self._stage.deploy()
        self._run("dlq", "redrive", "--rule", "known-currency")
        self._bill(NEW)

    def retire(self) -> None:
        heading("5. Contract. Nobody reads the old topic now.")
        self._run("migrate", "retire", "--version", "1")

    def count(self) -> None:
        heading("Totals, read back from Kafka")
        records = {topic: self._stage.read(topic) for topic in (RAW, OLD, NEW, DLQ)}
        for topic, found in records.items():
            say(f"{topic:<11}{len(found):>6,} records")
        listing = self._stage.command("dlq", "list", "--output", NEW, "--format", "json")[1]
        delivered, still_open, sent = len(records[NEW]), json.loads(listing)["open"], len(records[RAW])
        say(f"For {NEW}: {delivered:,} delivered + {still_open:,} open dead letters = {sent:,} sent")
        if self._billed != Counter(record.key() for record in records[NEW]) or max(self._billed.values()) > 1:
            raise DemoFailed(f"{GROUP} did not see each order exactly once")
        if delivered + still_open != sent:
            raise DemoFailed("the totals do not add up")
        say(f"{GROUP} saw each of those {len(self._billed):,} orders exactly once, across both topics.")

    def _settle(self, *topics: str) -> None:
        stage, sent = self._stage, len(self._stage.read(RAW))

        def done() -> bool:
            letters = [read_dead_letter(envelope_of(record)) for record in stage.read(DLQ)]
            return all(
                len(stage.read(t)) + sum(t in each.outputs for each in letters) == sent for t in topics
            )

        stage.wait_for(" and ".join(topics), done)

    def _show(self, topic: str, key: str, remark: str) -> None:
        record = next(each for each in self._stage.read(topic) if each.key() == key.encode())
        say(f"{topic}, {key}: {remark}\n  {json.dumps(self._stage.decode(record))}")

    def _run(self, *arguments: str, expect: int = 0) -> None:
        say(f"$ gateway {' '.join([*arguments[:2], 'contracts/orders', *arguments[2:]])}")
        code, printed = self._stage.command(*arguments)
        say("\n".join(f"  {line}" for line in printed.splitlines()))
        if code != expect:
            raise DemoFailed(f"that command ended with code {code}, not {expect}")

    def _bill(self, topic: str, *, each_partition: int | None = None) -> None:
        """Read from the group's offsets, to the end or only so far, and commit exactly what was read."""
        taken: Counter[int | None] = Counter()
        settings = {"group.id": GROUP, "auto.offset.reset": "earliest", "enable.partition.eof": True}
        with closing(self._stage.cluster.consumer(settings)) as consumer:
            consumer.subscribe([topic])
            ended = set()

            def at_end() -> bool:
                for record in consumer.consume(2000, 0.05):
                    if record.error():
                        ended.add(record.partition())
                    elif taken[record.partition()] != each_partition:
                        taken[record.partition()] += 1
                        self._billed[record.key() or b""] += 1
                        consumer.store_offsets(record)
                return len(ended) == PARTITIONS

            self._stage.wait_for(f"{GROUP} to read {topic}", at_end)
            consumer.commit(asynchronous=False)
        say(f"The consumer group {GROUP} reads {taken.total():,} orders from {topic}, and stops.")
