"""Makes a Faust app read only committed records, which by itself it does only in its exactly-once mode."""

from typing import Any

import faust
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message


class _CommittedThread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: driver.Transport) -> Any:
        consumer = super()._create_worker_consumer(transport)
        # Faust has no setting for this. The consumer reads the attribute when it starts.
        if not hasattr(consumer, "_isolation_level"):
            raise RuntimeError("this release of aiokafka cannot be made to read only committed records")
        consumer._isolation_level = "read_committed"
        return consumer


class _CommittedConsumer(driver.Consumer):
    """Transactions leave gaps between offsets. Faust commits past a gap only if it has noted it exactly."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        deliver = self.callback

        async def note_first_gap(message: Message) -> None:
            # Faust takes "read up to offset 0" for "nothing read".
            if self._read_offset[message.tp] == 0:
                await self._add_gap(message.tp, 1, message.offset)
            await deliver(message)

        self.callback = note_first_gap

    async def _add_gap(self, tp: TP, offset_from: int, offset_to: int) -> None:
        """`offset_to` is the next record. Counted twice, it would hold each commit to one transaction."""
        await super()._add_gap(tp, offset_from, offset_to - 1)

    def _new_consumer_thread(self) -> driver.AIOKafkaConsumerThread:
        return _CommittedThread(self, loop=self.loop, beacon=self.beacon)


def read_committed(app: faust.App) -> None:
    """Otherwise its agents would see the gateway's aborted transactions, and so some records twice."""
    transport: Any = app.transport
    if transport.Consumer is _CommittedConsumer:
        return
    if transport.Consumer is not driver.Consumer:
        raise ValueError("contract topics need Faust's default Kafka driver, with a kafka:// broker URL")
    if app._consumer is not None:
        raise ValueError("declare contract topics before the app starts, or it would read aborted records")
    transport.Consumer = _CommittedConsumer
