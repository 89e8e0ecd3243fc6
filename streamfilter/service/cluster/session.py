"""A worker's membership of the cluster, from joining until it stops or anything fails."""

import asyncio
import logging
import time
from contextlib import suppress

from rstream.schema import ConsumerUpdateResponse

from streamfilter.service.cluster.membership import Membership
from streamfilter.service.cluster.nodes import Peers
from streamfilter.service.cluster.outlet import SharedStatus
from streamfilter.service.cluster.partition import POLL_SECONDS, Partition, Shared
from streamfilter.service.store.postgres import Fenced

log = logging.getLogger(__name__)
SURVEY_SECONDS = 1.0
# A partition that we gave up, and that nobody has claimed in this long, we take back.
ORPHAN_SECONDS = 2.0


class Session:
    def __init__(
        self, shared: Shared, membership: Membership, status: SharedStatus, peers: Peers
    ) -> None:
        self.shared, self.membership, self.peers, self._status = shared, membership, peers, status
        self.partitions: dict[int, Partition] = {}
        self.changed_at = time.monotonic_ns()  # when we last took or gave up a partition
        self._logged: list[int] = []
        self._tasks = asyncio.TaskGroup()
        self._work: dict[int, asyncio.Task[None]] = {}
        self._leases: dict[int, asyncio.Queue[ConsumerUpdateResponse]] = {}

    async def join(self) -> None:
        """Stand for every partition. RabbitMQ chooses which are ours."""
        link, topology, membership = self.shared.link, self.shared.topology, self.membership
        for number, name in enumerate(topology.keyed_logs):
            await link.ask(link.declare_publisher(name, None, number))
        await membership.database.run(membership.begin_turn)
        for number, name in enumerate(topology.keyed_logs):
            self._leases[number] = await link.lease(number, topology.keyed, name)
        await membership.database.run(membership.end_turn)

    async def serve(self, stopping: asyncio.Event) -> None:
        """Work until `stopping`, or raise the first failure."""
        try:
            async with self._tasks as tasks:
                chores = [*map(self._follow, self._leases), self._hurry()]
                chores.append(self._status.keep_online(self._rediscover))
                endless = [tasks.create_task(chore) for chore in chores]
                while not stopping.is_set():
                    await self._survey()
                    with suppress(TimeoutError):
                        await asyncio.wait_for(stopping.wait(), SURVEY_SECONDS)
                for task in endless:
                    task.cancel()
                for partition in self.partitions.values():
                    partition.leave()
        except ExceptionGroup as failures:
            raise _first(failures) from None
        await self._status.go_offline()

    def _rediscover(self) -> None:
        for partition in self.partitions.values():
            partition.rediscover()

    async def _follow(self, number: int) -> None:
        """Take a partition and give it up, as RabbitMQ says."""
        left_at: int | None = None  # our epoch, just after we have given it up
        while True:
            try:
                async with asyncio.timeout(left_at and ORPHAN_SECONDS):
                    news = await self._leases[number].get()
            except TimeoutError:
                # If RabbitMQ 4.2 chooses us again while we are stepping down, it never says so.
                with suppress(Fenced):
                    await self._take(number, after=left_at)
                left_at = None
                continue
            left_at = await self._give_up(number)
            if news.active:
                await self._take(number, after=None)
                left_at = None
            await self.shared.link.accept(news)

    async def _take(self, number: int, after: int | None) -> None:
        # The news may have waited out a pause, and a claim would then evict the true owner.
        await self._check_link()
        self.partitions[number] = await self.shared.database.run(
            Partition, number, self.shared, after
        )
        self._work[number] = self._tasks.create_task(self._own(number))
        self.changed_at = time.monotonic_ns()

    async def _own(self, number: int) -> None:
        await self.partitions[number].serve()
        del self.partitions[number], self._work[number]
        self.changed_at = time.monotonic_ns()

    async def _give_up(self, number: int) -> int | None:
        """Return our epoch, if we had the partition."""
        if not (partition := self.partitions.get(number)):
            return None
        partition.leave()
        await asyncio.wait([self._work[number]])
        return partition.epoch

    async def _check_link(self) -> None:
        await self.shared.link.extent(self.shared.topology.keyed_logs[0])

    async def _survey(self) -> None:
        """Learn up to what time each partition's log holds all of its input."""
        shared, membership, partitions = self.shared, self.membership, dict(self.partitions)
        shared.outlet.check()
        self.peers.check()
        if (numbers := sorted(partitions)) != self._logged:
            self._logged = numbers
            log.info("owns the partitions %s", numbers)
        if not partitions:
            await self._check_link()
        for partition in partitions.values():
            await partition.arrivals.survey(time.time())
        await membership.database.run(membership.hold_config)
        await self._move_frontier()
        routed_until = shared.watermark.time
        for partition in partitions.values():
            await partition.keyed.survey(routed_until)

    async def _hurry(self) -> None:
        wanted = self.shared.watermark.wanted
        while await wanted.wait():
            await self._move_frontier()
            await asyncio.sleep(POLL_SECONDS)
            wanted.clear()

    async def _move_frontier(self) -> None:
        ours = {number: each.routed_until for number, each in self.partitions.items()}
        self.shared.watermark.time = await self.membership.database.run(
            self.membership.routed_until, ours
        )


def _first(failure: Exception) -> Exception:
    return _first(failure.exceptions[0]) if isinstance(failure, ExceptionGroup) else failure
