"""A worker. After any failure it drops all that it holds and joins again, as after a crash."""

import itertools
import logging
import math
import random
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from streamfilter.common.errors import ConfigError, Failure
from streamfilter.service.cluster.link import linked
from streamfilter.service.cluster.membership import Membership
from streamfilter.service.cluster.nodes import Node, Peers, opened
from streamfilter.service.cluster.outlet import Outlet, status_connection
from streamfilter.service.cluster.partition import Partition, Shared
from streamfilter.service.cluster.rekey import Watermark, partition_of
from streamfilter.service.cluster.session import Session
from streamfilter.service.cluster.topology import Topology, check_topics
from streamfilter.service.host import Host, Setup
from streamfilter.service.mqtt.connection import BrokerError, connect
from streamfilter.service.stats import Stats
from streamfilter.service.store.postgres import Unavailable, connected
from streamfilter.stream.inputs import Key

log = logging.getLogger(__name__)
RETRY_SECONDS = 0.2, 2.0  # the first and the longest


class Worker(Host):
    def __init__(
        self, name: str, setup: Setup, stats: Stats, nodes: list[Node], database: dict[str, Any]
    ) -> None:
        check_topics(setup)
        if setup.spec.record:
            raise ConfigError(f"{setup.path}: record: workers cannot record. Leave it out.")
        super().__init__(setup, stats)
        self.name = name
        self.session: Session | None = None
        self._nodes, self._database = random.sample(nodes, len(nodes)), database
        self._status = f"{setup.spec.prefix}/status/{name}"
        # These log each failure again as a traceback, and at some levels the credentials.
        for library in ("rstream", "aiormq", "aio_pika"):
            logging.getLogger(library).setLevel(logging.CRITICAL)
        self._add_gauges()

    def reload(self) -> None:
        log.warning("not reloaded: start workers on the new config, then stop these")

    async def run(self) -> None:
        """Serve until `stop`, trying each node in turn."""
        nodes = itertools.cycle(self._nodes)

        async def attempt() -> str | None:
            try:
                await self._serve(node := next(nodes))
            except (BrokerError, Unavailable) as error:
                return f"{node.mqtt}: {error}" if isinstance(error, BrokerError) else str(error)
            return None

        await self._keep_trying(attempt, *RETRY_SECONDS)

    @property
    def generation(self) -> int:
        return self.session.changed_at if self.session else 0

    async def streams(self) -> AsyncIterator[Key]:
        if not (session := self.session):
            return
        for partition in list(session.partitions.values()):
            try:
                keys: list[Key] = await session.shared.database.run(
                    list, partition.processor.streams()
                )
            except Unavailable:
                continue  # we have lost it, so `generation` is about to change
            for key in keys:
                yield key

    async def snapshot(self, model: str, stream: str) -> bytes | None:
        number = partition_of(model, stream, self.setup.spec.cluster.partitions)
        session = self.session
        if not session or not (partition := session.partitions.get(number)):
            return None
        return await session.shared.database.run(partition.processor.snapshot, model, stream)

    async def command(self, model: str, stream: str, payload: bytes) -> None:
        if not (session := self.session):
            raise Failure(f"the command was not sent: {self.stats.problem}")
        try:
            topic = f"{self.setup.spec.prefix}/cmd/{model}/{stream}"
            await session.shared.outlet.send([(topic, payload, False)])
        except BrokerError as error:
            raise Failure(f"the command may not have been sent: {error}") from None

    async def ask_all(self, question: bytes) -> list[bytes | None]:
        return await self.session.peers.ask_all(question) if self.session else [None]

    async def _serve(self, node: Node) -> None:
        async with self._connected(node) as session:
            await session.join()
            await session.shared.outlet.send([(self._status, b"online", True)])
            self.session, self.stats.online, self.stats.problem = session, True, ""
            self.stats.connections += 1
            log.info("%s is online at %s", self.name, node.mqtt)
            try:
                await session.serve(self._stopping)
            finally:
                self.session, self.stats.online = None, False
            await session.shared.outlet.send([(self._status, b"offline", True)])

    @asynccontextmanager
    async def _connected(self, node: Node) -> AsyncIterator[Session]:
        spec, filters = self.setup.spec, self.setup.router.filters
        cluster, topology = spec.cluster, Topology(spec.cluster)
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            link = await enter(linked(node, self.name, math.ceil(cluster.heartbeat)))
            topology.check_logs(await link.ask(link.partitions(topology.arrivals)))
            # Membership has its own connection, so that a long batch does not make us look dead.
            membership = Membership(await enter(connected(self._database, cluster.name)), spec)
            run = membership.database.run
            topology.check_count(await run(membership.create), "PostgreSQL")
            channel = await enter(opened(node))
            await topology.declare(channel, filters, before=await run(membership.hold_config))
            await run(membership.note_filters, filters)
            database = await enter(connected(self._database, cluster.name))
            mqtt = await enter(connect(node.mqtt, will=self._status))
            outlet = Outlet(mqtt, spec.prefix, self.stats)
            shared = Shared(
                self.name, membership.config, self.setup, self.stats,
                topology, link, outlet, database,
                Watermark(self.setup.models), self.observers,
            )  # fmt: skip
            shared_status = await enter(status_connection(node.mqtt, self.setup))
            peers = Peers(channel, cluster, self._answer)
            await peers.listen()
            yield Session(shared, membership, shared_status, peers)

    async def _answer(self, question: bytes) -> tuple[list[int], bytes | None]:
        partitions = list(self.session.partitions) if self.session else []
        return partitions, await self.answerer(question) if self.answerer else None

    def _add_gauges(self) -> None:
        def owned() -> list[Partition]:
            return list(self.session.partitions.values()) if self.session else []

        def total(of: Callable[[Partition], float]) -> Callable[[], float]:
            return lambda: sum(map(of, owned()))

        def lag() -> float:
            now = time.time()
            return max(
                (now - each.keyed.horizon for each in owned() if each.keyed.horizon), default=0
            )

        self.stats.gauges |= {
            "partitions": ("Partitions owned", total(lambda _: 1)),
            "streams": ("Streams", total(lambda p: p.processor.cache.counts.total())),
            "streams_in_memory": (
                "Streams in memory",
                total(lambda p: len(p.processor.cache.resident)),
            ),
            "backlog_messages": ("Messages awaiting routing", total(lambda p: p.arrivals.backlog)),
            "backlog_parcels": ("Batches awaiting filtering", total(lambda p: p.keyed.backlog)),
            "backlog_seconds": ("All input older than this is known to be filtered", lag),
        }
