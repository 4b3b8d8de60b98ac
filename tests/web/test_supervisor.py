"""The supervisor, over stand-ins for workers that misbehave."""

import asyncio
import sys

import pytest

from gateway.stream import supervisor
from gateway.stream.reload import WatchedFolder
from gateway.web.fleet import Fleet
from tests.support.rig import ORDERS

HALF_A_REPORT = "import os; os.write(int(os.environ['GATEWAY_SUPERVISED_AS'].split(':')[0]), b'{')"


@pytest.mark.parametrize("script", ["import time; time.sleep(60)", HALF_A_REPORT], ids=["hung", "cut-short"])
async def test_it_starts_another_and_is_not_ready(monkeypatch, script):
    monkeypatch.setattr(sys, "orig_argv", ["python", "-c", script])
    monkeypatch.setattr(supervisor, "_HUNG_S", 0.5)
    fleet = Fleet(["only"])

    async with (
        supervisor.Supervisor(WatchedFolder(ORDERS, has_secret=True), fleet, None),
        asyncio.timeout(20),
    ):
        while not fleet.members[0].restarts:
            await asyncio.sleep(0.05)

    assert fleet.why_unready() == "starting worker only"
    assert fleet.members[0].pid is None
