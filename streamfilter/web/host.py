"""What the web layer needs from the process that it runs in: a daemon, or a cluster's worker."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Protocol

from streamfilter.common.errors import Failure
from streamfilter.service.daemon import Daemon
from streamfilter.service.reports import Report
from streamfilter.service.setup import Setup
from streamfilter.service.stats import Stats
from streamfilter.stream.inputs import Key

Answerer = Callable[[bytes], Awaitable[bytes]]


class Host(Protocol):
    @property
    def stats(self) -> Stats: ...

    @property
    def setup(self) -> Setup:
        """The config in force."""

    @property
    def generation(self) -> int:
        """A number that changes whenever streams move to or from this host."""

    def observe(self, observer: Callable[[Report], None]) -> None:
        """Have `observer` called, in the event loop, with each batch that this host commits."""

    def streams(self) -> AsyncIterator[Key]:
        """Yield every stream that this host holds, in memory or not."""

    async def snapshot(self, model: str, stream: str) -> bytes | None:
        """Return a stream as it stands, if this host holds it."""

    async def command(self, model: str, stream: str, payload: bytes) -> None:
        """Take a command as if it had come on the `cmd` topic, or raise Failure."""

    def answer_with(self, answerer: Answerer) -> None:
        """Have `answerer` awaited, in the event loop, for each question that any host asks."""

    async def ask_all(self, question: bytes) -> list[bytes | None]:
        """Return every host's answer, this one's included. None stands for one that is silent."""


class DaemonHost:
    generation = 0

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon

    @property
    def stats(self) -> Stats:
        return self._daemon.stats

    @property
    def setup(self) -> Setup:
        return self._daemon.setup

    def observe(self, observer: Callable[[Report], None]) -> None:
        self._daemon.observers.append(observer)

    async def streams(self) -> AsyncIterator[Key]:
        for key in self._daemon.processor.streams():
            yield key

    async def snapshot(self, model: str, stream: str) -> bytes | None:
        return self._daemon.processor.snapshot(model, stream)

    async def command(self, model: str, stream: str, payload: bytes) -> None:
        # It would wait for the broker, and a reset must not strike long after it was asked for.
        if not self.stats.online:
            raise Failure(f"the daemon is not connected to its broker ({self.stats.problem})")
        self._daemon.command(model, stream, payload)

    def answer_with(self, answerer: Answerer) -> None:
        self._answerer = answerer

    async def ask_all(self, question: bytes) -> list[bytes | None]:
        return [await self._answerer(question)]
