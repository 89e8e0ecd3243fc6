"""What a daemon and a cluster's worker share: the config in force, and what the web layer asks."""

import asyncio
import logging
import random
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from streamfilter.config.load import read_config
from streamfilter.config.schema import ConfigSpec
from streamfilter.model.hmm import Hmm
from streamfilter.online.engine import compile_kernels
from streamfilter.service.outputs import Outputs
from streamfilter.service.reports import Report
from streamfilter.service.routing import Router
from streamfilter.service.stats import Stats
from streamfilter.stream.inputs import Key

log = logging.getLogger(__name__)
HEALTHY_SECONDS = 5.0  # a connection that lasted this long was no failed attempt


@dataclass(frozen=True)
class Setup:
    path: Path
    spec: ConfigSpec
    models: dict[str, Hmm]
    router: Router
    outputs: Outputs


def load_setup(path: Path, stats: Stats) -> Setup:
    """Read a config and compile its kernels, or raise ConfigError."""
    file = read_config(path)
    models = file.build()
    with file.locating():
        router, outputs = Router(file.spec, models), Outputs(file.spec, models, stats)
    for model in models.values():
        compile_kernels(model)
    return Setup(path, file.spec, models, router, outputs)


class Host(ABC):
    def __init__(self, setup: Setup, stats: Stats) -> None:
        self.setup, self.stats = setup, stats
        self.observers: list[Callable[[Report], None]] = []  # told of each committed batch
        self.answerer: Callable[[bytes], Awaitable[bytes]] | None = None  # for any host's questions
        self._stopping = asyncio.Event()

    def stop(self) -> None:
        self._stopping.set()

    @property
    def generation(self) -> int:
        """A number that changes whenever streams move to or from this host."""
        return 0

    @abstractmethod
    def streams(self) -> AsyncIterator[Key]:
        """Yield every stream that this host holds, in memory or not."""

    @abstractmethod
    async def snapshot(self, model: str, stream: str) -> bytes | None:
        """Return a stream as it stands, if this host holds it."""

    @abstractmethod
    async def command(self, model: str, stream: str, payload: bytes) -> None:
        """Take a command as if it had come on the `cmd` topic, or raise Failure."""

    async def ask_all(self, question: bytes) -> list[bytes | None]:
        """Return every host's answer, this one's included. None stands for one that is silent."""
        return [await self.answerer(question) if self.answerer else None]

    async def _keep_trying(
        self, attempt: Callable[[], Awaitable[str | None]], first: float, longest: float
    ) -> None:
        """Repeat an attempt until `stop`, backing off while it ends in a problem."""
        delay = first
        while not self._stopping.is_set():
            began = time.monotonic()
            if problem := await attempt():
                self.stats.online, self.stats.problem = False, problem
                log.error("%s; trying again", problem)
                delay = first if time.monotonic() - began > HEALTHY_SECONDS else delay
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._stopping.wait(), delay * random.uniform(0.5, 1))
                delay = min(2 * delay, longest)
