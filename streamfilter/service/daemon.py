"""The daemon's loop. For each batch: commit, filter, publish, await the broker, acknowledge."""

import asyncio
import logging
import secrets
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice

import msgspec

from streamfilter.common.errors import ConfigError, Failure
from streamfilter.service.discovery import PAGE, rediscover
from streamfilter.service.host import Host, Setup, load_setup
from streamfilter.service.intake import BATCH_MESSAGES, Intake
from streamfilter.service.listening import Listening, steady_time
from streamfilter.service.mqtt.address import Address
from streamfilter.service.mqtt.connection import BrokerError, Connection, connect
from streamfilter.service.mqtt.inbox import Publication
from streamfilter.service.processor import Processor
from streamfilter.service.recorder import Recorder
from streamfilter.service.reports import Report
from streamfilter.service.stats import Contained, Stats
from streamfilter.service.store.base import Changes, Store
from streamfilter.stream.inputs import Input, Key, Kind

log = logging.getLogger(__name__)

TICK_SECONDS = 0.1
RETRY_SECONDS = 0.1, 5.0  # the first and the longest
STOP_SECONDS = 5.0
# Over MQTT 3.1.1 a broker does not state its size limit: it hangs up on what is too large.
LARGE_MESSAGE_BYTES, TRIES_FOR_A_LARGE_MESSAGE = 1 << 14, 6


class Daemon(Host):
    def __init__(self, setup: Setup, store: Store, stats: Stats) -> None:
        super().__init__(setup, stats)
        self._store = store
        # 23 letters and digits are all that every broker must accept.
        self.client_id = (store.metadata("client_id") or b"streamfilter%s" % _token()).decode()
        store.commit(Changes(metadata={"client_id": self.client_id.encode()}))
        self._intake = Intake(f"{setup.spec.prefix}/marker/{self.client_id}", stats)
        self.processor = Processor(store, self._intake.receipts, stats)
        self._commands: list[Input] = []
        self._wakes: list[Input] = []  # due, and waiting for word that the broker is there
        self._outbox: deque[Publication] = deque()
        self._rediscovery: Iterator[list[Publication]] = iter(())
        self._stuck: tuple[Publication | None, int] = (None, 0)
        self._reload_wanted = False
        if report := self.processor.recover(setup.spec, setup.models):
            self._enqueue(report)
        self._listening = Listening(self.processor, self._intake.backlog.topic)
        self._intake.marker_receivers.append(self._listening.receive)
        if not self._outbox:
            self._settle()
        stats.gauges |= {
            "streams": ("Streams", lambda: self.processor.cache.counts.total()),
            "streams_in_memory": ("Streams in memory", lambda: len(self.processor.cache.resident)),
            "inbox": ("Messages awaiting a batch", lambda: len(self._intake.inbox.messages)),
        }

    def stop(self) -> None:
        super().stop()
        self._intake.inbox.changed.set()

    def reload(self) -> None:
        self._reload_wanted = True
        self._intake.inbox.changed.set()

    async def streams(self) -> AsyncIterator[Key]:
        for key in self.processor.streams():
            yield key

    async def snapshot(self, model: str, stream: str) -> bytes | None:
        return self.processor.snapshot(model, stream)

    async def command(self, model: str, stream: str, payload: bytes) -> None:
        # It would wait for the broker, and a reset must not strike long after it was asked for.
        if not self.stats.online:
            raise Failure(f"the daemon is not connected to its broker ({self.stats.problem})")
        self._commands.append(Input(Kind.COMMAND, model, stream, payload))
        self._intake.inbox.changed.set()

    async def run(self, address: Address, persistent: bool = True) -> None:
        """Serve until `stop`. `persistent` says that the broker should remember our session."""
        attempt = partial(self._connection, address, persistent)
        work = asyncio.create_task(self._keep_trying(attempt, *RETRY_SECONDS))
        stop = asyncio.create_task(self._stopping.wait())
        try:
            await asyncio.wait([work, stop], return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait([work], timeout=STOP_SECONDS if self.stats.online else 0)
        finally:
            stop.cancel()
            work.cancel()
            with suppress(asyncio.CancelledError):
                await work
        if not self._outbox:
            self._settle()
            self.processor.save_all()

    async def _connection(self, address: Address, persistent: bool) -> str | None:
        """Serve on one connection. Return the problem that ended it, if any."""
        status = f"{self.setup.spec.prefix}/status"
        try:
            async with connect(address, self._intake.inbox, self.client_id, status) as link:
                await self._begin(link, persistent)
                await link.send(deque([(status, b"online", True)]))
                self.stats.online, self.stats.problem = True, ""
                log.info("online at %s (MQTT %s)", address, link.version)
                await self._serve(link)
                if self._stopping.is_set():
                    await link.send(deque([(status, b"offline", True)]))
        except BrokerError as error:
            self._give_up_on_a_message_that_ends_every_connection()
            return f"{address}: {error}"
        return None

    async def _begin(self, link: Connection, persistent: bool) -> None:
        self.stats.connections += 1
        link.on_refusal = self.stats.refused
        if not link.session_present:
            # Packet ids start again with the session, so the old ones would match by accident.
            self._intake.receipts.clear()
            self._store.commit(Changes(metadata=self.processor.journal.position_metadata()))
            if persistent and self._store.metadata("has_session"):
                await self._report_lost_session(link)
        else:
            self._intake.backlog.begin(time.monotonic())
        await self._subscribe(link)
        if persistent:
            self._store.commit(Changes(metadata={"has_session": b"yes"}))
        self._stuck = (self._outbox[0], self._stuck[1]) if self._outbox else (None, 0)
        await link.send(self._outbox)
        self._settle()

    async def _serve(self, link: Connection) -> None:
        intake, inbox = self._intake, self._intake.inbox
        while not self._stopping.is_set():
            if self._reload_wanted:
                await self._reload(link)
            began = time.monotonic()
            await inbox.wait(TICK_SECONDS)
            waited = time.monotonic() - began
            link.check()
            if intake.backlog.draining:
                await link.send(
                    deque(intake.backlog.markers(time.monotonic(), bool(inbox.messages)))
                )
            await self._one_batch(link)
            if not intake.backlog.draining and (markers := self._listening.markers(waited)):
                await link.send(deque(markers))
            if discovery := self.setup.outputs.discovery:
                if intake.rediscovery_wanted:
                    intake.rediscovery_wanted = False
                    self._rediscovery = rediscover(discovery, self.processor)
                await link.send(deque(chain.from_iterable(islice(self._rediscovery, PAGE))))
            if inbox.overflowed and not inbox.messages:
                log.warning(
                    "the broker sent more than fits; reconnecting so that it sends it again"
                )
                return
        # Nothing will send QoS 0 messages again.
        inbox.overflowed = True
        for _ in range(len(inbox.messages)):
            if inbox.messages:
                await self._one_batch(link)

    async def _one_batch(self, link: Connection) -> None:
        processor, listening, now = self.processor, self._listening, self._listening.now()
        if not self._intake.backlog.draining:
            self._wakes += processor.wakes(now, BATCH_MESSAGES - len(self._wakes))
        if self._wakes and not self._intake.inbox.messages:
            await listening.check(link)
            now = listening.now()
        began = time.perf_counter()
        inputs, receipt, packet_ids = self._intake.cut(self.setup.router, processor.cache.sizes)
        inputs += self._commands
        self._commands.clear()
        if not self._intake.backlog.draining:
            inputs += self._wakes
            self._wakes.clear()
        if not inputs and not packet_ids:
            processor.confirm(now, idle=True)
            return
        batch = processor.commit(inputs, receipt, now)
        on_disk = asyncio.get_running_loop().run_in_executor(None, self._store.sync)
        report = processor.process(batch)
        self._enqueue(report)
        for observe in self.observers:
            with Contained(self.stats, "show a batch"):
                observe(report)
        self.stats.busy_seconds += time.perf_counter() - began
        await link.send(self._outbox)
        listening.answered = steady_time()
        await on_disk
        link.acknowledge(packet_ids)
        processor.confirm(now)

    def _enqueue(self, report: Report) -> None:
        publications: list[Publication] = []
        with Contained(self.stats, "write a batch's messages"):
            publications = self.setup.outputs.publications(report)
        self._outbox += publications
        if report.forgotten:
            ours = f"{self.setup.spec.prefix}/in/"
            emptied = (topic for topic, payload, _ in publications if not payload)
            self._intake.cleared.update(topic for topic in emptied if topic.startswith(ours))

    def _settle(self) -> None:
        """With nothing left unconfirmed, finish the last batch and move to the current config."""
        self.processor.confirm(time.time(), idle=True)
        self.processor.adopt(self.setup.spec, self.setup.models)

    async def _subscribe(self, link: Connection) -> None:
        filters = [*self.setup.router.filters, self._intake.backlog.topic]
        before = msgspec.json.decode(self._store.metadata("filters") or b"[]")
        await link.listen(filters, flagged=self.setup.router.commands)
        self._intake.rediscovery_wanted = True
        if dropped := [each for each in before if each not in filters]:
            await link.unsubscribe(dropped)
        self._store.commit(Changes(metadata={"filters": msgspec.json.encode(filters)}))

    async def _reload(self, link: Connection) -> None:
        self._reload_wanted = False
        old = self.setup
        try:
            new = await asyncio.to_thread(load_setup, old.path, self.stats)
            for key in ("broker", "prefix", "mqtt"):
                if getattr(new.spec, key) != getattr(old.spec, key):
                    raise ConfigError(f"{old.path}: {key}: changing it needs a restart.")
            if new.spec.record:
                Recorder(new.spec.record)
        except (ConfigError, Failure) as error:
            log.error("not reloaded; the old config stays in force. %s", error)
            return
        self.setup = new
        self._settle()
        await self._subscribe(link)
        log.info("reloaded %s", new.path)

    async def _report_lost_session(self, link: Connection) -> None:
        self.stats.sessions_lost += 1
        detail = (
            "the broker has lost our session, and with it any readings sent while we were away. "
            "Turn on its persistence"
        )
        log.error("SESSION LOST: %s", detail)
        payload = msgspec.json.encode({"error": "session_lost", "detail": detail})
        await link.send(deque([(f"{self.setup.spec.prefix}/error", payload, False)]))

    def _give_up_on_a_message_that_ends_every_connection(self) -> None:
        tried, tries = self._stuck
        if tried is None:
            return
        tries = tries + 1 if self._outbox and self._outbox[0] is tried else 0
        if tries >= TRIES_FOR_A_LARGE_MESSAGE and len(tried[1]) > LARGE_MESSAGE_BYTES:
            self.stats.refused(
                self._outbox.popleft(), f"it hangs up on these {len(tried[1]):,} bytes"
            )
            tries = 0
        self._stuck = (None, tries)


def _token() -> bytes:
    return secrets.token_hex(6)[:11].encode()
