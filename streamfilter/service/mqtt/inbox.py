"""Messages that have arrived and await a batch, in bounded memory."""

import asyncio
from collections import deque

from msgspec import Struct

MOST_BYTES = 32 << 20
_OVERHEAD = 300

Publication = tuple[str, bytes, bool]  # topic, payload, retain


class Delivery(Struct, gc=False):
    """A message from the broker."""

    topic: str
    payload: bytes
    packet_id: int  # 0 at QoS 0
    dup: bool
    retained: bool


class Inbox:
    """The socket is always read, because confirmations come in behind the messages.

    A broker that keeps to our Receive Maximum rarely fills this. If it does fill, QoS 1 messages
    are left unacknowledged until the next connection, and QoS 0 messages are dropped.
    """

    def __init__(self) -> None:
        self.messages: deque[Delivery] = deque()
        self.changed = asyncio.Event()
        self.overflowed = False  # the broker must send again all that came after these
        self.dropped = 0
        self._bytes = 0

    def put(self, delivery: Delivery) -> None:
        if delivery.packet_id and (self.overflowed or self._bytes > MOST_BYTES):
            self.overflowed = True
        elif self._bytes > MOST_BYTES // 2 and not delivery.packet_id:
            self.dropped += 1
        else:
            self._bytes += len(delivery.payload) + len(delivery.topic) + _OVERHEAD
            self.messages.append(delivery)
            self.changed.set()

    def pop(self) -> Delivery:
        delivery = self.messages.popleft()
        self._bytes -= len(delivery.payload) + len(delivery.topic) + _OVERHEAD
        return delivery

    def disconnected(self) -> None:
        """Let go of what the broker will send again. Packet ids belong to their connection."""
        self.overflowed = False
        for delivery in [self.pop() for _ in range(len(self.messages))]:
            if not delivery.packet_id:
                self.put(delivery)

    async def wait(self, seconds: float) -> None:
        """Return when there is a message or other news, or after `seconds`."""
        if not self.messages and not self.changed.is_set():
            timer = asyncio.get_running_loop().call_later(seconds, self.changed.set)
            await self.changed.wait()
            timer.cancel()
        self.changed.clear()
