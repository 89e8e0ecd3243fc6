"""The rolling buffers of a model's streams, as rows of one array, and their snapshots as bytes."""

import heapq
import math
from collections.abc import Collection

import msgspec
import numpy as np
from msgspec import Struct

from streamfilter.kernels.online import Ring
from streamfilter.model.clocks import Cursor, PeriodClock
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


_FLOATS = np.dtype("<f8")


class Snapshot(Struct, array_like=True, gc=False):
    state: StreamState
    fingerprint: str
    states_fingerprint: str
    slots: int
    width: int
    ring: bytes  # the slots in use, as little-endian floats


_encode = msgspec.msgpack.Encoder().encode
decode_snapshot = msgspec.msgpack.Decoder(Snapshot).decode


def save_stream(model: Hmm, ring: Ring, state: StreamState) -> bytes:
    used = ring.slots[: ring.newest + 1].astype(_FLOATS, copy=False).tobytes()
    slots, width = ring.slots.shape
    return _encode(Snapshot(state, model.fingerprint, model.states_fingerprint, slots, width, used))


def restore_stream(model: Hmm, ring: Ring, snapshot: Snapshot) -> None:
    """Fill a stream's ring. The model has the same states as the snapshot."""
    state, cursor = snapshot.state, snapshot.state.cursor
    used = np.frombuffer(snapshot.ring, _FLOATS).reshape(-1, snapshot.width)
    same_shape = (snapshot.slots, snapshot.width) == ring.slots.shape
    if same_shape and snapshot.fingerprint == model.fingerprint:
        ring.slots[: len(used)] = used
        return
    # The buffer's moves and readings were the old model's: only the newest belief carries over.
    newest = Ring(used, ring.size, cursor.entries % snapshot.slots).entry()
    state.history = state.history_sizes = None
    state.cursor = _carried_over(model, cursor)
    ring._replace(newest=state.cursor.entries).fill(newest.beliefs, newest[:3])


def _carried_over(model: Hmm, cursor: Cursor) -> Cursor:
    origin, clock = cursor.origin, model.clock
    running = math.isfinite(cursor.ts)
    if (
        running
        and isinstance(clock, PeriodClock)
        and clock.position(cursor, cursor.ts) != cursor.step
    ):
        origin = cursor.ts - (cursor.step - 1) * clock.period
    return msgspec.structs.replace(cursor, entries=min(cursor.entries, 1), origin=origin)
