"""The one MQTT connection through which all of a worker's partitions publish."""

import asyncio
import logging
from collections import deque
from collections.abc import Iterable

import msgspec

from streamfilter.service.mqtt.connection import Connection
from streamfilter.service.mqtt.inbox import Publication
from streamfilter.service.stats import Stats

log = logging.getLogger(__name__)


class Outlet:
    def __init__(self, connection: Connection, prefix: str, stats: Stats) -> None:
        self.check = connection.check
        self._connection, self._prefix, self._stats = connection, prefix, stats
        self._turn = asyncio.Lock()
        self._waiting: deque[Publication] = deque()
        connection.on_refusal = self._refused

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

    def _refused(self, message: Publication, cause: str) -> None:
        self._stats.dropped["refused_by_broker"] += 1
        log.error("the broker refused a message on %s: %s", message[0], cause)
