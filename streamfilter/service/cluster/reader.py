"""Reading one log from a given place: in order, once, in bounded memory, and noting any loss."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

from rstream import schema
from rstream.constants import OffsetType

from streamfilter.service.cluster.link import ANSWER_SECONDS, Link
from streamfilter.service.mqtt.connection import BrokerError

# The broker's latest clock reading so far (ms), and an offset. Offsets alone would not do: they
# are used again if RabbitMQ loses the end of a log, or the whole of it.
Place = tuple[int, int]
START: Place = (0, -1)

# Credit counts chunks, and a chunk may be one small message or megabytes of them.
_AHEAD_BYTES, _MOST_CREDIT = 1 << 19, 1000
_MOST_BYTES = 16 << 20


def arrival(place: Place) -> float:
    return place[0] / 1000


class LogReader:
    def __init__(
        self,
        link: Link,
        subscription: int,
        log: str,
        place: Place,
        report_loss: Callable[[str, int], Awaitable[None]],
    ) -> None:
        """`report_loss` is given a description, and the count if it is known."""
        self.entries: deque[tuple[Place, bytes]] = deque()
        self.done = self._received = place  # the caller moves `done` along
        self.changed = asyncio.Event()
        self._link, self._subscription, self._log = link, subscription, log
        self._report_loss = report_loss
        self._bytes = self._credit = 0
        self._chunk_bytes = float(_AHEAD_BYTES)
        self._deaf = self._rewritten = False
        self._gap: range | None = None
        self._surveys: deque[tuple[int, float]] = deque()
        self._horizon, self._end = 0.0, -1

    @property
    def backlog(self) -> int:
        """How many entries wait, as far as we have heard."""
        return max(self._end, self._received[1], self.done[1]) - self.done[1]

    @property
    def horizon(self) -> float:
        """The time given to the latest `survey` whose entries are all done."""
        while self._surveys and self._surveys[0][0] <= self.done[1]:
            self._horizon = self._surveys.popleft()[1]
        return self._horizon

    async def survey(self, time: float) -> None:
        """Note where the log ends. It holds all that arrived before `time`."""
        self._end = (await self._link.extent(self._log)).last
        self._surveys.append((self._end, time))

    async def open(self) -> None:
        """Start one chunk early, to see whether the log is still the one that we read."""
        last = (await self._link.extent(self._log)).last
        start = min(self._received[1], last)
        if start < 0:
            await self._subscribe(OffsetType.FIRST, None, self._deliver)
            return
        chunks: asyncio.Queue[schema.Deliver] = asyncio.Queue()
        await self._subscribe(OffsetType.OFFSET, start, chunks.put_nowait)
        try:
            chunk = await asyncio.wait_for(chunks.get(), ANSWER_SECONDS)
        except TimeoutError:
            raise BrokerError(f"{self._log} sends nothing") from None
        if self._repeats_an_offset(chunk):
            self._rewritten = True
            await self.close()
            await self._subscribe(OffsetType.TIMESTAMP, self._received[0], self._deliver)
        else:
            self._link.readers[self._subscription] = self._deliver
            self._deliver(chunk)

    async def close(self) -> None:
        await self._link.ask(self._link.unsubscribe(self._subscription))
        del self._link.readers[self._subscription]

    def pop(self) -> tuple[Place, bytes]:
        entry = self.entries.popleft()
        self._bytes -= len(entry[1])
        return entry

    async def wait(self, seconds: float) -> None:
        """Ask for more if there is room. Return once there are entries, or after `seconds`."""
        self._link.check()
        window = max(2, min(int(_AHEAD_BYTES / self._chunk_bytes), _MOST_CREDIT))
        if self._deaf and not self.entries:
            await self.close()
            await self.open()
        elif self._bytes < _AHEAD_BYTES and (more := window - self._credit) >= window // 2:
            self._credit += more
            await self._link.credit(self._subscription, more)
        if not self.entries:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self.changed.wait()
        self.changed.clear()
        await self._report_losses()

    async def _subscribe(
        self, kind: OffsetType, at: int | None, deliver: Callable[[schema.Deliver], None]
    ) -> None:
        self._link.readers[self._subscription], self._credit, self._deaf = deliver, 1, False
        start = schema.OffsetSpec.from_params(kind, at)
        await self._link.ask(self._link.subscribe(self._log, self._subscription, start, 1))

    def _repeats_an_offset(self, chunk: schema.Deliver) -> bool:
        stamp, offset = self._received
        return chunk.chunk_first_offset <= offset and chunk.timestamp > stamp

    def _deliver(self, chunk: schema.Deliver) -> None:
        self._credit -= 1
        self._chunk_bytes = max(chunk.data_length, 0.8 * self._chunk_bytes)
        self.changed.set()
        # Credit was given for smaller chunks than these. They will be asked for again.
        self._deaf = self._deaf or self._bytes > _MOST_BYTES
        if self._deaf:
            return
        received, first = self._received, chunk.chunk_first_offset
        self._rewritten = self._rewritten or self._repeats_an_offset(chunk)
        if first > received[1] + 1:
            self._gap = self._gap or range(received[1] + 1, first)
        stamp = max(received[0], chunk.timestamp)
        for offset, data in enumerate(chunk.get_messages(), first):
            if (place := (stamp, offset)) > received:
                self.entries.append((place, data))
                self._bytes += len(data)
                self._received = place

    async def _report_losses(self) -> None:
        if self._rewritten:
            self._rewritten = False
            await self._report_loss(f"RabbitMQ has lost some or all of {self._log}", 0)
        if gap := self._gap:
            self._gap = None
            # RabbitMQ's own records take up offsets too, and leave small gaps that are no loss.
            first = (await self._link.extent(self._log)).first
            if (lost := min(first, gap.stop) - gap.start) > 0:
                await self._report_loss(
                    f"retention dropped up to {lost:,} unread entries of {self._log}", lost
                )
