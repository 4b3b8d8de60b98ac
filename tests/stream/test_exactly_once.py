import random
import signal
import time

from gateway.local.process import free_port
from tests.support.load import load, wait_until_writing
from tests.support.rig import wait_for


def test_three_kills_lose_and_repeat_nothing(rig):
    rig.create_source(6)
    rig.start()
    pauses = random.Random(1)

    with load(rig):
        for _ in range(3):
            wait_until_writing(rig)
            time.sleep(pauses.uniform(0.1, 0.6))
            rig.gateway.kill()
            rig.start()
        wait_until_writing(rig)

    rig.assert_exactly_once()
    assert len(rig.read(rig.raw)) > 5000
    sample = rig.read(rig.v2)[-100:]
    assert [rig.decode(r)["id"] for r in sample] == [f"order-{int(r.key()[4:]) % 300}" for r in sample]


def test_workers_that_join_freeze_and_leave_lose_and_repeat_nothing(rig):
    rig.create_source(4)
    rig.start()
    port = free_port()

    with load(rig):
        second = rig.start(port=port)
        wait_until_writing(rig, port)
        second.process.send_signal(signal.SIGSTOP)
        wait_for(lambda: len(rig.status()["partitions"]) == 4, what=rig.log)
        wait_until_writing(rig)
        second.process.send_signal(signal.SIGCONT)
        wait_for(lambda: len(rig.status()["partitions"]) == 2, what=rig.log)
        wait_until_writing(rig, port)
        assert second.stop() == 0
        wait_for(lambda: len(rig.status()["partitions"]) == 4, what=rig.log)

    rig.assert_exactly_once()
