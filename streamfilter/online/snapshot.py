"""A stream as bytes, and back again under the same model or a changed one."""

import math

import msgspec
import numpy as np
from msgspec import Struct

from streamfilter.kernels.online import Ring
from streamfilter.model.clocks import Cursor, PeriodClock
from streamfilter.model.hmm import Hmm
from streamfilter.stream.state import StreamState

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
