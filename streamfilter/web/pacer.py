"""HoldParams the dashboard's work to a share of the event loop, however many browsers there are."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar
from weakref import WeakKeyDictionary

from streamfilter.model.hmm import Hmm

SHARE_WHEN_BUSY, SHARE_WHEN_CALM = 0.02, 0.4
BUSY_ABOVE = 0.4  # of the loop's time, spent on anything else
BURST_SECONDS = 0.02
_SENDING_SECONDS = 3e-4  # what an answer costs after its turn
T = TypeVar("T")


class Pacer:
    """A token bucket of processor time. Turns are first come, first served."""

    def __init__(self) -> None:
        self._share, self._credit, self._spent = SHARE_WHEN_CALM, BURST_SECONDS, 0.0
        self._refilled = time.monotonic()
        self._weighed = (self._refilled, time.thread_time())
        self._queue = asyncio.Lock()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._queue:
            while self._refill() < 0:
                await asyncio.sleep(min(-self._credit / self._share, 0.25))
            await asyncio.sleep(0)
            began = time.thread_time()
            try:
                yield
            finally:
                cost = time.thread_time() - began + _SENDING_SECONDS
                self._credit -= cost
                self._spent += cost

    def weigh_load(self) -> None:
        """Choose the share from what else the loop has done since the last call."""
        (then, used), self._weighed = self._weighed, (time.monotonic(), time.thread_time())
        others = self._weighed[1] - used - self._spent
        busy = others > BUSY_ABOVE * (self._weighed[0] - then)
        self._share, self._spent = SHARE_WHEN_BUSY if busy else SHARE_WHEN_CALM, 0.0

    def _refill(self) -> float:
        now = time.monotonic()
        self._credit = min(self._credit + (now - self._refilled) * self._share, BURST_SECONDS)
        self._refilled = now
        return self._credit


def once_in_a_thread(work: Callable[[Hmm], T]) -> Callable[[Hmm], Awaitable[T]]:
    """Wrap work on a model that may take seconds, which the filter cannot spare."""
    tasks: WeakKeyDictionary[Hmm, asyncio.Task[T]] = WeakKeyDictionary()

    def result(model: Hmm) -> Awaitable[T]:
        if model not in tasks:
            tasks[model] = asyncio.create_task(asyncio.to_thread(work, model))
        return asyncio.shield(tasks[model])

    return result
