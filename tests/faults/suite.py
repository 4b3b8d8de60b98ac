"""Runs a seeded sequence of faults, and has the result judged."""

import gc
import random
import time
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from statistics import median

from gateway.local.process import Scratch
from tests.faults.faults import FAULTS
from tests.faults.judge import KINDS, OUTPUTS, SOURCE, Judge
from tests.faults.world import SECRET, World


@dataclass(frozen=True, kw_only=True)
class Plan:
    kinds: tuple[str, ...]
    faults: int
    records: int
    rate: int
    brokers: int
    seed: int

    def sequence(self):
        """Every kind comes once in each round, in an order that the seed decides."""
        rng, names = random.Random(self.seed), []
        while len(names) < self.faults:
            names += rng.sample(self.kinds, len(self.kinds))
        return names[: self.faults]


def run(plan, logs, progress):
    """Return the judge, and each kind's recovery times. A gateway that does not recover raises an error."""
    times = defaultdict(list)
    with Scratch() as folder, ExitStack() as resources:
        world = World(resources, folder, logs, brokers=plan.brokers, rate=plan.rate, seed=plan.seed)
        for number, name in enumerate(plan.sequence(), 1):
            rng, began = random.Random(f"{plan.seed}/{number}"), time.monotonic()
            time.sleep(rng.uniform(0, 0.5))
            tidy_up = FAULTS[name](world, rng)
            resumed_s, caught_up_s = world.watch_recovery()
            times[name].append((resumed_s, caught_up_s))
            if tidy_up:
                tidy_up()
            world.await_replicas()
            world.await_shared_work()
            for worker in world.workers:
                worker.keep_pages()
            progress(
                f"{number:3} {name:17} resumed in {resumed_s:4.1f} s, caught up in {caught_up_s:4.1f} s "
                f"({time.monotonic() - began:.0f} s in all, {world.traffic.sent:,} records so far)"
            )
        before = {topic: world.ends(topic) for topic in OUTPUTS}
        world.traffic.finish(plan.records)
        world.watch_recovery(before)
        for worker in world.workers:
            worker.stop()
        progress("Judging")
        judge = Judge(SECRET, lambda schema_id: world.schemas.get_schema(schema_id).schema_str)
        # The judge holds a partition in memory, and makes no cycles.
        gc.disable()
        resources.callback(gc.enable)
        judge.check_cluster(world.bootstrap)
        for path in logs.iterdir():
            judge.search_file(path)
        assert judge.counts[SOURCE] > world.traffic.sent, "the source lacks records that were sent to it"
    return judge, times


def report(judge, times):
    lines = [
        "| Fault | Times | Resumed, median | Resumed, worst | Caught up, worst |",
        "|---|---|---|---|---|",
    ]
    for name in filter(times.get, FAULTS):
        resumed, caught_up = zip(*times[name], strict=True)
        figures = (f"{each:.1f} s" for each in (median(resumed), max(resumed), max(caught_up)))
        lines.append(f"| `{name}` | {len(resumed)} | {' | '.join(figures)} |")
    counts = ", ".join(f"{topic} {count:,}" for topic, count in judge.counts.items())
    findings = ", ".join(f"{judge.findings[kind]:,} {kind}" for kind in KINDS)
    return "\n".join([*lines, "", f"Records: {counts}", f"Findings: {findings}", *judge.examples])
