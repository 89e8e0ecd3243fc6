"""One connection in RabbitMQ's stream protocol, on rstream's client.

rstream's Consumer grants credit as messages arrive rather than as they are dealt with, and its
Producer hides a lost connection. This uses the Client beneath both, and replaces its read loop,
which is why its version is pinned. Any node that has a replica of a log can serve it.
"""

import asyncio
import enum
import io
import itertools
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from rstream import encoding, schema
from rstream.client import Client
from rstream.constants import OffsetType, T
from rstream.exceptions import ServerError

from streamfilter.service.cluster.nodes import Node
from streamfilter.service.mqtt.connection import BrokerError

Answer = TypeVar("Answer")
ANSWER_SECONDS = 10
_LARGEST_FRAME = 16 << 20


class _StatsKey(enum.Enum):
    STREAM_STATS = 28  # rstream lacks this one


@dataclass
class _Stat(schema.Struct):
    name: str = field(metadata={"type": T.string})
    value: int = field(metadata={"type": T.int64})


@dataclass
class _AskStats(schema.Frame):
    key = _StatsKey.STREAM_STATS  # type: ignore[assignment]
    correlation_id: int = field(metadata={"type": T.uint32})
    stream: str = field(metadata={"type": T.string})


@dataclass
class _StatsResponse(schema.Frame, is_response=True):
    key = _StatsKey.STREAM_STATS  # type: ignore[assignment]
    correlation_id: int = field(metadata={"type": T.uint32})
    response_code: int = field(metadata={"type": T.uint16})
    stats: list[_Stat]


for _struct in (_Stat, _AskStats, _StatsResponse):
    _struct.prepare()  # type: ignore[no-untyped-call]
_STATS_HEAD = b"\x80\x1c\x00\x01"  # a response, its command and its version


class Extent(NamedTuple):
    """The offsets at which a log's oldest and newest chunks begin; -1 if it is empty."""

    first: int
    last: int


class Link(Client):
    def __init__(self, node: Node, name: str, heartbeat: int) -> None:
        super().__init__(
            node.mqtt.host,
            node.stream_port,
            ssl_context=node.mqtt.tls,
            frame_max=_LARGEST_FRAME,
            heartbeat=heartbeat,
            connection_name=name,
        )
        self.readers: dict[int, Callable[[schema.Deliver], None]] = {}  # by subscription
        self._leases: dict[int, asyncio.Queue[schema.ConsumerUpdateResponse]] = {}
        self._unconfirmed: dict[int, asyncio.Future[None]] = {}
        self._publishing_ids = itertools.count(1)
        self._problem: str | None = None

    def check(self) -> None:
        """Raise BrokerError if the connection, or a log that it uses, has been lost."""
        if self._problem:
            raise BrokerError(self._problem)

    async def ask(self, request: Awaitable[Answer]) -> Answer:
        """Await one of the client's methods, and raise only BrokerError."""
        try:
            return await request
        except (OSError, ServerError) as error:
            self._fail(_cause(error))
            raise BrokerError(self._problem) from None

    async def extent(self, log: str) -> Extent:
        answer = await self.ask(
            self.sync_request(_AskStats(self._corr_id_seq.next(), log), _StatsResponse)
        )
        stats = {each.name: each.value for each in answer.stats}
        return Extent(stats["first_chunk_id"], stats["committed_chunk_id"])

    async def lease(
        self, subscription: int, super_stream: str, log: str
    ) -> asyncio.Queue[schema.ConsumerUpdateResponse]:
        """Stand as the log's single active consumer. With no credit, we are sent only the news."""
        news = self._leases[subscription] = asyncio.Queue()
        group = {"single-active-consumer": "true", "name": "workers", "super-stream": super_stream}
        start = schema.OffsetSpec(OffsetType.NEXT)
        await self.ask(self.subscribe(log, subscription, start, 0, group))
        return news

    async def accept(self, news: schema.ConsumerUpdateResponse) -> None:
        """Answer a lease's news. The broker waits for this before it names a successor."""
        start = schema.OffsetSpecification(OffsetType.NEXT, None)  # type: ignore[arg-type]
        await self.consumer_update(news.correlation_id, start)

    async def append(self, entries: Mapping[int, bytes]) -> None:
        """Send one entry through each of these publishers, and wait until all are replicated."""
        self.check()
        assert self._conn and self._conn._writer
        frames, confirmations = [], []
        for publisher, data in entries.items():
            message = schema.Message(next(self._publishing_ids), None, data)
            frames.append(encoding.encode_publish(schema.Publish(publisher, [message])))
            confirmations.append(asyncio.get_running_loop().create_future())
            self._unconfirmed[message.publishing_id] = confirmations[-1]
        self._conn._writer.write(b"".join(frames))
        if (await asyncio.wait(confirmations, timeout=ANSWER_SECONDS))[1]:
            self._fail("a write was not confirmed")
        self.check()

    async def sync_request(
        self, frame: schema.Frame, resp_schema: Any, raise_exception: bool = True
    ) -> Any:
        self.check()
        return await super().sync_request(frame, resp_schema, raise_exception)

    async def _listener(self) -> None:
        assert self._conn and self._conn._reader
        read = self._conn._reader.readexactly
        try:
            while True:
                self._dispatch(_decode(await read(int.from_bytes(await read(4)))))
        except (OSError, EOFError, ValueError, KeyError) as error:
            self._fail(_cause(error))

    def _dispatch(self, frame: schema.Frame) -> None:
        match frame:
            case schema.Deliver():
                if reader := self.readers.get(frame.subscription_id):
                    reader(frame)
            case schema.PublishConfirm():
                for each in frame.publishing_ids:
                    if confirmation := self._unconfirmed.pop(each, None):
                        confirmation.set_result(None)
            case schema.ConsumerUpdateResponse():
                self._leases[frame.subscription_id].put_nowait(frame)
            case schema.MetadataUpdate():
                self._fail(f"{frame.metadata_info.stream} has moved or gone")
            case schema.PublishError():
                self._fail(_cause(ServerError.from_code(frame.errors[0].response_code)()))
            case schema.Close():
                self._fail(f"the broker said: {frame.reason}")
            case _:
                waiter = self._waiters.get((frame.key, frame.corr_id))
                if waiter and not waiter.done():
                    waiter.set_result(frame)

    def _fail(self, cause: str) -> None:
        self._problem = self._problem or f"stream protocol on port {self.port}: {cause}"
        self._is_not_closed = False
        while self._unconfirmed:
            self._unconfirmed.popitem()[1].set_result(None)
        for waiter in list(self._waiters.values()):
            if not waiter.done():
                waiter.set_exception(BrokerError(self._problem))
                waiter.exception()  # rstream abandons one when a login fails; asyncio would log it

    def _hang_up(self) -> None:
        self._fail("closed")
        for task in self._tasks.values():
            task.cancel()
        if self._conn and self._conn._writer:
            self._conn._writer.transport.abort()


@asynccontextmanager
async def linked(node: Node, name: str, heartbeat: int) -> AsyncIterator[Link]:
    """Connect, or raise BrokerError. Hanging up gives up every lease."""
    link = Link(node, name, heartbeat)
    try:
        await link.ask(link.start())
        try:
            await link.ask(link.authenticate(node.vhost, node.user, node.password))
        except BrokerError as error:
            # RabbitMQ hangs up on a wrong password without a word.
            raise BrokerError(f"{error} at login. Check the user, password and vhost") from None
        yield link
    finally:
        link._hang_up()
        await asyncio.sleep(0)  # the socket closes in the next turn of the loop


def _decode(data: bytes) -> Any:
    if data.startswith(_STATS_HEAD):
        return encoding._decode_struct(io.BytesIO(data[4:]), _StatsResponse)
    return encoding.decode_frame(data)


def _cause(error: Exception) -> str:
    if isinstance(error, EOFError):
        return "the socket was closed"
    return "no answer" if isinstance(error, TimeoutError) else str(error) or type(error).__name__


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
