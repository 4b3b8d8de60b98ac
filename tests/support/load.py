"""A steady stream of orders."""

import threading
from contextlib import contextmanager
from itertools import count, islice

from tests.support.rig import order, order_v2, wait_for


def mixed_order(number):
    if number % 50 == 0:
        return order(number, total_cents=0)
    return order_v2(number) if number % 3 == 0 else order(number)


@contextmanager
def load(rig, per_second=2000):
    """Send orders without a pause. They are encoded first, since the registry dies with the gateway."""
    encoded = [rig.encode(mixed_order(number)) for number in range(300)]
    source = rig.contract["source"]
    done = threading.Event()

    def send():
        numbers = count()
        while not done.wait(0.01):
            for number in islice(numbers, per_second // 100):
                rig.producer.produce(source, encoded[number % 300], f"key-{number}")
            rig.producer.poll(0)

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        rig.send()


def wait_until_writing(rig, port=None, timeout_s=40):
    before = rig.status(port)["written"].get(rig.v1, 0)
    wait_for(lambda: rig.status(port)["written"].get(rig.v1, 0) > before, timeout_s, rig.log)
