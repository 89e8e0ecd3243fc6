"""A worker as the dashboard and the API see it."""

from collections.abc import AsyncIterator, Awaitable, Callable

from streamfilter.common.errors import Failure
from streamfilter.service.cluster.batches import partition_of
from streamfilter.service.cluster.worker import Worker
from streamfilter.service.mqtt.connection import BrokerError
from streamfilter.service.reports import Report
from streamfilter.service.store.database import Unavailable
from streamfilter.stream.inputs import Key


class WorkerHost:
    def __init__(self, worker: Worker) -> None:
        self._worker, self.stats, self.setup = worker, worker.stats, worker.setup

    @property
    def generation(self) -> int:
        session = self._worker.session
        return session.changed_at if session else 0

    def observe(self, observer: Callable[[Report], None]) -> None:
        self._worker.observers.append(observer)

    async def streams(self) -> AsyncIterator[Key]:
        if not (session := self._worker.session):
            return
        for partition in list(session.partitions.values()):
            try:
                keys: list[Key] = await session.means.database.run(
                    list, partition.processor.streams()
                )
            except Unavailable:
                continue  # we have lost it, so `generation` is about to change
            for key in keys:
                yield key

    async def snapshot(self, model: str, stream: str) -> bytes | None:
        number = partition_of(model, stream, self.setup.spec.cluster.partitions)
        session = self._worker.session
        if not session or not (partition := session.partitions.get(number)):
            return None
        return await session.means.database.run(partition.processor.snapshot, model, stream)

    async def command(self, model: str, stream: str, payload: bytes) -> None:
        if not (session := self._worker.session):
            raise Failure(f"the command was not sent: {self.stats.problem}")
        try:
            topic = f"{self.setup.spec.prefix}/cmd/{model}/{stream}"
            await session.means.outlet.send([(topic, payload, False)])
        except BrokerError as error:
            raise Failure(f"the command may not have been sent: {error}") from None

    def answer_with(self, answerer: Callable[[bytes], Awaitable[bytes]]) -> None:
        self._worker.answerer = answerer

    async def ask_all(self, question: bytes) -> list[bytes | None]:
        session = self._worker.session
        return await session.peers.ask_all(question) if session else [None]
