"""When each of a model's streams needs waking."""

import heapq
import math
from collections.abc import Mapping

from streamfilter.stream.state import StreamState


class Timers:
    """A heap that is told only when a timer moves earlier, so a busy stream costs it nothing."""

    def __init__(self, streams: Mapping[str, StreamState]) -> None:
        """`streams` are those in memory, whose `due` may have moved later since it was set."""
        self._streams = streams
        self._armed: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []

    def bring_forward(self, name: str, due: float) -> None:
        if due < self._armed.get(name, math.inf):
            self.set(name, due)

    def set(self, name: str, due: float | None) -> None:
        if due is None:
            self._armed.pop(name, None)
        elif due != self._armed.get(name):
            self._armed[name] = due
            heapq.heappush(self._heap, (due, name))
            if len(self._heap) > 2 * len(self._armed) + 64:
                self._heap = sorted((at, each) for each, at in self._armed.items())

    def take(self, now: float, most: int) -> list[str]:
        """Disarm and return the streams that are due, earliest first."""
        names: list[str] = []
        while self._heap and self._heap[0][0] <= now and len(names) < most:
            at, name = heapq.heappop(self._heap)
            if self._armed.get(name) != at:
                continue
            del self._armed[name]
            due = self._streams[name].due if name in self._streams else at
            if due is not None and due <= now:
                names.append(name)
            else:
                self.set(name, due)
        return names
