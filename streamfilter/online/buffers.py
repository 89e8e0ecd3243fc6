"""The rolling buffers of all of a model's streams, as rows of one array."""

import heapq
from collections.abc import Collection

import numpy as np

from streamfilter.kernels.online import Ring
from streamfilter.model.hmm import Hmm
from streamfilter.stream.state import StreamState


class Buffers:
    """`array` is laid out as in kernels/online.py. It moves as it grows: keep no views of it."""

    def __init__(self, model: Hmm) -> None:
        self._size = model.transition.size
        self.array = np.zeros((0, model.slots, model.entry_width))
        self._free: list[int] = []  # a heap: low rows are used first, so that high ones can go

    def claim(self) -> int:
        if not self._free:
            rows = len(self.array)
            self._resize(rows + 1 + rows // 256)
            self._free.extend(range(rows, len(self.array)))
        return heapq.heappop(self._free)

    def release(self, row: int) -> None:
        heapq.heappush(self._free, row)

    def shrink(self, streams: Collection[StreamState]) -> None:
        """Give memory back if most rows are free. `streams` hold the rest, with no updates due."""
        if len(self._free) <= max(len(streams), 1):
            return
        for state in streams:
            if state.row >= len(streams):
                row = heapq.heappop(self._free)
                self.array[row], state.row = self.array[state.row], row
        self._free.clear()
        self._resize(len(streams))

    def ring(self, state: StreamState) -> Ring:
        return Ring(self.array[state.row], self._size, state.cursor.entries)

    def _resize(self, rows: int) -> None:
        # In place, so that it never needs the memory of two arrays.
        self.array.resize((rows, *self.array.shape[1:]), refcheck=False)
