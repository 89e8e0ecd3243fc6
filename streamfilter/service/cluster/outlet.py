"""A worker's MQTT connections: one that all its partitions publish on, and one for the status."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

import msgspec

from streamfilter.service.host import Setup
from streamfilter.service.mqtt.address import Address
from streamfilter.service.mqtt.connection import Connection, connect
from streamfilter.service.mqtt.inbox import Publication
from streamfilter.service.stats import Stats

log = logging.getLogger(__name__)


class Outlet:
    def __init__(self, connection: Connection, prefix: str, stats: Stats) -> None:
        self.check = connection.check
        self._connection, self._prefix, self._stats = connection, prefix, stats
        self._turn = asyncio.Lock()
        self._waiting: deque[Publication] = deque()
        connection.on_refusal = stats.refused

    async def send(self, publications: Iterable[Publication]) -> None:
        """Return once the broker has confirmed them. Callers that wait together send together."""
        ours = self._waiting
        ours += publications
        async with self._turn:
            if ours is self._waiting:
                self._waiting = deque()
            await self._connection.send(ours)

    async def report_loss(self, detail: str, count: int) -> None:
        self._stats.dropped["retention" if count else "log_lost"] += count or 1
        log.error("INPUT LOST: %s", detail)
        payload = msgspec.json.encode({"error": "input_lost", "detail": detail})
        await self.send([(f"{self._prefix}/error", payload, False)])


# Keeping `<prefix>/status` at `online` for as long as any worker is.
# Every worker's last will sets it to `offline`, and those that remain at once set it back. That
# takes a connection of its own, as each has one will.


class SharedStatus:
    def __init__(self, connection: Connection, status: str, birth: str | None) -> None:
        self._connection, self._status, self._birth = connection, status, birth

    async def keep_online(self, on_birth: Callable[[], None]) -> None:
        """Run until cancelled. `on_birth` is called whenever Home Assistant starts."""
        connection, inbox = self._connection, self._connection.inbox
        await self._say(b"online")
        while True:
            await inbox.wait(60)
            connection.check()
            deliveries = [inbox.pop() for _ in range(len(inbox.messages))]
            connection.acknowledge(each.packet_id for each in deliveries if each.packet_id)
            heard = {(each.topic, each.payload) for each in deliveries if not each.retained}
            if (self._status, b"offline") in heard:
                await self._say(b"online")
            if (self._birth, b"online") in heard:
                on_birth()

    async def go_offline(self) -> None:
        await self._say(b"offline")

    async def _say(self, word: bytes) -> None:
        await self._connection.send(deque([(self._status, word, True)]))


@asynccontextmanager
async def status_connection(address: Address, setup: Setup) -> AsyncIterator[SharedStatus]:
    status, birth = f"{setup.spec.prefix}/status", setup.router.birth_topic
    async with connect(address, will=status) as connection:
        await connection.listen([status, birth] if birth else [status])
        yield SharedStatus(connection, status, birth)
