"""A partition that this worker owns: it routes one arrival log, and filters one keyed log."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from operator import attrgetter

from streamfilter.config.schema import ConfigSpec
from streamfilter.service.cluster import rekey
from streamfilter.service.cluster.link import START, Link, LogReader, arrival
from streamfilter.service.cluster.outlet import Outlet
from streamfilter.service.cluster.rekey import Marks, Rekeyer, Watermark
from streamfilter.service.cluster.topology import Topology
from streamfilter.service.discovery import PAGE, rediscover
from streamfilter.service.host import Setup
from streamfilter.service.intake import BATCH_MESSAGES
from streamfilter.service.listening import OUTAGE_SECONDS
from streamfilter.service.mqtt.inbox import Publication
from streamfilter.service.processor import Processor
from streamfilter.service.reports import Report
from streamfilter.service.stats import Stats
from streamfilter.service.store.base import Changes
from streamfilter.service.store.postgres import Database, Fenced, PostgresStore
from streamfilter.stream.inputs import Input

TICK_SECONDS = 0.2
POLL_SECONDS = 0.01
# A new owner routes again, to no effect, what was routed in this long.
SAVE_SECONDS = 1.0
_ROUTED = "routed"


@dataclass(frozen=True)
class Shared:
    """What a worker's partitions share."""

    name: str
    config: str
    setup: Setup
    stats: Stats
    topology: Topology
    link: Link
    outlet: Outlet
    database: Database
    watermark: Watermark
    observers: list[Callable[[Report], None]]


class Partition:
    """The processor blocks on PostgreSQL, so it works in the database's thread."""

    def __init__(self, number: int, shared: Shared, after: int | None) -> None:
        """Claim the partition and load its state. This blocks.

        With `after`, we are only minding it, if nobody has claimed it since that epoch.
        """
        self._minding, self._next_arrival = after is not None, 0.0
        self._shared, self._marks, self._leaving = shared, Marks(), False
        self._current = False  # whether timers follow the wall clock
        self._spec = _with_share_of_memory(shared.setup.spec)
        self._store = PostgresStore(shared.database, number, shared.name, shared.config, after)
        self.epoch = self._store.epoch
        self.processor = Processor(self._store, self._marks, shared.stats)
        self._unconfirmed = self.processor.recover(self._spec, shared.setup.models)
        self._resuming = bool(self.processor.journal.alive)
        self._rediscovery: Iterator[list[Publication]] | None = None
        self._rekeyer = Rekeyer(number, shared.setup, shared.stats, shared.link.frame_max)
        stored = self._store.metadata(_ROUTED)
        routed = rekey.decode_place(stored) if stored else START
        # A lease's subscription has the partition's number, and these two follow in turn.
        count, logs, lost = (
            self._spec.cluster.partitions,
            shared.topology,
            shared.outlet.report_loss,
        )
        self.arrivals = LogReader(
            shared.link, count + number, logs.arrival_logs[number], routed, lost
        )
        self.keyed = LogReader(
            shared.link, 2 * count + number, logs.keyed_logs[number], self._marks.keyed, lost
        )

    @property
    def routed_until(self) -> float:
        return max(self.arrivals.horizon, self._next_arrival)

    def rediscover(self) -> None:
        """Begin telling Home Assistant of every stream again."""
        if discovery := self._shared.setup.outputs.discovery:
            self._rediscovery = rediscover(discovery, self.processor)

    def leave(self) -> None:
        """Have `serve` finish its batches, save and return."""
        self._leaving = True
        self.arrivals.changed.set()
        self.keyed.changed.set()

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as stages:
            stages.create_task(self._run(self._route, self.arrivals))
            stages.create_task(self._run(self._filter, self.keyed))

    async def _run(self, stage: Callable[[], Awaitable[None]], reader: LogReader) -> None:
        await reader.open()
        try:
            await stage()
        except Fenced:
            if not self._minding:
                raise
            self.leave()
        await reader.close()

    async def _route(self) -> None:
        reader, saved, saved_at = self.arrivals, self.arrivals.done, time.monotonic()
        while not self._leaving:
            await reader.wait(SAVE_SECONDS)
            if reader.entries:
                await self._route_some(reader)
            # Only a write tells a minder that the owner has come.
            worth_saving = saved != reader.done or self._minding
            if worth_saving and time.monotonic() - saved_at > SAVE_SECONDS:
                saved, saved_at = reader.done, time.monotonic()
                await self._save_routed()
        await self._save_routed()

    async def _route_some(self, reader: LogReader) -> None:
        watermark, self._next_arrival = self._shared.watermark, arrival(reader.entries[0][0])
        limit = watermark.limit(self._next_arrival, time.time())
        if self._next_arrival > limit:
            watermark.wanted.set()
            await asyncio.sleep(POLL_SECONDS)
            return
        batches, place = self._rekeyer.cut(reader, limit)
        await (self._shared.link.append(batches) if batches else asyncio.sleep(0))
        reader.done = place

    async def _save_routed(self) -> None:
        changes = Changes(metadata={_ROUTED: rekey.encode(self.arrivals.done)})
        await self._shared.database.run(self._store.commit, changes)

    async def _filter(self) -> None:
        reader, shared, processor = self.keyed, self._shared, self.processor
        run = shared.database.run
        if self._unconfirmed:
            await self._publish(self._unconfirmed)
        await run(self._settle)
        self.rediscover()
        while not self._leaving:
            await reader.wait(TICK_SECONDS)
            busy = bool(reader.entries)
            inputs, receipt = rekey.unpack(reader, self._marks, processor.cache.sizes, shared.stats)
            inputs.sort(key=attrgetter("arrived"))  # stable, so each topic keeps its order
            if report := await run(self._process, inputs, receipt, busy, self._clock()):
                await self._publish(report)
                await run(processor.confirm, time.time())
            reader.done = self._marks.keyed
            if self._rediscovery:
                await self._rediscover_some(self._rediscovery)
        await run(processor.save_all)

    def _clock(self) -> float:
        """Timers wait for the input: a stream is not silent if its readings are in a backlog."""
        now, horizon = time.time(), self.keyed.horizon
        self._current = now - horizon < (
            rekey.CURRENT_SECONDS if self._current else rekey.NEWS_SECONDS
        )
        return max(now, horizon) if self._current else horizon

    def _process(
        self, inputs: list[Input], receipt: bytes, busy: bool, clock: float
    ) -> Report | None:
        processor, now, began = self.processor, time.time(), time.perf_counter()
        if self._resuming and (inputs or clock > processor.journal.alive):
            self._resume(min([clock, *(each.arrived for each in inputs)]))
        for wake in processor.wakes(clock, BATCH_MESSAGES):
            wake.arrived = clock
            inputs.append(wake)
        if not inputs and not busy:
            processor.confirm(now, idle=True)
            return None
        report = processor.process(processor.commit(inputs, receipt, now))
        self._shared.stats.busy_seconds += time.perf_counter() - began
        return report

    def _resume(self, first_news: float) -> None:
        """The log outlasts a worker. But a gap at its start may be the broker's own outage."""
        self._resuming, gap = False, first_news - self.processor.journal.alive
        if gap >= OUTAGE_SECONDS:
            self.processor.note_outage(gap, first_news)

    async def _publish(self, report: Report) -> None:
        for observe in self._shared.observers:
            observe(report)
        await self._shared.outlet.send(self._shared.setup.outputs.publications(report))

    async def _rediscover_some(self, streams: Iterator[list[Publication]]) -> None:
        page = chain.from_iterable(islice(streams, PAGE))
        if publications := await self._shared.database.run(lambda: list(page)):
            await self._shared.outlet.send(publications)
            self.keyed.changed.set()
        elif streams is self._rediscovery:
            self._rediscovery = None

    def _settle(self) -> None:
        self.processor.confirm(time.time(), idle=True)
        self.processor.adopt(self._spec, self._shared.setup.models)


def _with_share_of_memory(spec: ConfigSpec) -> ConfigSpec:
    """The last worker standing holds every partition, and must still keep within the limit."""
    memory = spec.limits.memory // spec.cluster.partitions
    return spec.model_copy(update={"limits": spec.limits.model_copy(update={"memory": memory})})
