"""Late data: a timed stream keeps the readings of its buffer, so that its past can be redone.

Each is kept with the cursor as it stood before it. A late reading winds the cursor back to the
start of an entry and the readings from there are placed again, so everything that depends on
order is simply recomputed.
"""

import math
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

import msgspec

from streamfilter.common.errors import Rejected
from streamfilter.model.clocks import Cursor, Reading
from streamfilter.model.hmm import Hmm
from streamfilter.stream.sink import Sink
from streamfilter.stream.state import StreamState
from streamfilter.stream.steps import Placement, StepAssigner

# Readings kept for each stream. It bounds memory when very many land on few steps.
HISTORY_READINGS = 4096
# Sensors on different paths overtake each other by this much without being backfill.
SKEW_SECONDS = 2.0

_encode = msgspec.msgpack.Encoder().encode
_decode: Callable[[bytes], tuple[Cursor, Reading]] = msgspec.msgpack.Decoder(
    tuple[Cursor, Reading]
).decode


class ReorderBuffer:
    """Each way of adding a reading tells the sink of the updates that it calls for."""

    def __init__(self, model: Hmm, steps: StepAssigner, sink: Sink) -> None:
        self._steps, self._holds = steps, model.holds
        self._update, self._revise = sink.update, sink.revise
        self._position, self._buffer = model.clock.position, model.buffer
        # Whether the order of the readings on one step makes no difference.
        ordered = model.holds or model.transition.controls or any(c.depth for c in model.channels)
        self._commutes = not ordered
        within = model.spec.clock.same_within
        self.same_within = -math.inf if within == "off" or not model.clock.timed else within
        self._limit = max(HISTORY_READINGS, 4 * model.buffer)

    def append(self, state: StreamState, reading: Reading) -> None:
        """Add a reading after the others."""
        cursor, holds, counted = state.cursor, self._holds, None
        if self._steps.holds_by_step and self._position(cursor, reading.ts) == cursor.step:
            counted = holds and holds.on_step(cursor)
        placement = self._keep(state, reading)
        history, sizes = state.history, state.history_sizes
        if not (counted and holds and history and sizes) or holds.on_step(cursor) == counted:
            self._update(state, placement, reading.row)
        elif self._revise(state, self._steps.revised(cursor, placement), reading.row):
            pass
        elif holds.covers_all:
            # The entry has no other evidence, so the readings in between need not be gone through.
            before, opener = _decode(history[-sizes[-1]])
            placement = self._steps.revised(cursor, self._steps.place(before, opener))
            self._update(state, placement, opener.row)
        else:
            self._redo(state, self._unwind(state, reading.ts))

    def is_current(self, state: StreamState, ts: float) -> bool:
        """Say whether a stamp is near enough to the stream's newest to tell of the present."""
        cursor, position = state.cursor, self._position
        return cursor.ts - ts <= SKEW_SECONDS or position(cursor, ts) == position(cursor, cursor.ts)

    def has_duplicate(self, state: StreamState, reading: Reading, ts: float) -> bool:
        """Say whether a kept reading has this one's values, and a stamp of its own at `ts`."""
        cursor, within, records = state.cursor, self.same_within, state.history
        if not (records and state.history_sizes and ts <= cursor.ts + within):
            return False
        position, earliest = self._position, ts - within
        if earliest >= cursor.ts or position(cursor, earliest) == position(cursor, cursor.ts):
            records = records[-state.history_sizes[-1] :]
        values = _encode(reading.values)  # as bytes, NaN equals NaN and searching is quick
        for record in reversed(records):
            if values not in record:
                continue
            kept = _decode(record)[1]
            alike = _encode(kept.values) == values and _encode(kept.control) == _encode(
                reading.control
            )
            if alike and kept.stamped and abs(kept.ts - ts) <= within:
                later = records[records.index(record) + 1 :]
                return not self._switches_back(reading, later, ts + within)
        return False

    def count_at(self, state: StreamState, reading: Reading, ts: float) -> int:
        """Return how many kept readings of this one's sensors have the stamp `ts`."""
        absent = [value is None for value in reading.values]
        stamped = (
            kept for kept in self._since(state, math.nextafter(ts, -math.inf)) if kept.ts == ts
        )
        return sum([value is None for value in kept.values] == absent for kept in stamped)

    def _switches_back(self, reading: Reading, records: list[bytes], until: float) -> bool:
        """Within one coarse stamp, a held sensor can change and then change back."""
        places = self._holds.places if self._holds else ()
        held = [place for place in places if reading.values[place] is not None]
        later = (_decode(record)[1] for record in records if held)
        return any(
            kept.ts <= until and kept.values[place] not in (None, reading.values[place])
            for kept in later
            for place in held
        )

    def news(self, state: StreamState, values: list[Any], ts: float) -> list[Any]:
        """Return some values stamped `ts`, less those whose sensors have reported since."""
        for kept in self._since(state, ts):
            values = [new if old is None else None for new, old in zip(values, kept.values)]
            if values.count(None) == len(values):
                break
        return values

    def _since(self, state: StreamState, ts: float) -> Iterator[Reading]:
        position = self._position(state.cursor, ts)
        for record in reversed(state.history or ()):
            if (kept := _decode(record)[1]).ts > ts:
                yield kept
            elif self._position(state.cursor, kept.ts) < position:
                return

    def refusal(self, state: StreamState, ts: float) -> Rejected | None:
        """Return why a late reading with this stamp cannot be put in its place, if it cannot."""
        cursor = state.cursor
        oldest = _decode(state.history[0])[1].ts if state.history else cursor.ts
        if self._position(cursor, ts) >= self._position(cursor, oldest):
            return None
        detail = f"ts {ts:.3f} is older than the buffer, which starts at {oldest:.3f}"
        return Rejected("too_late", detail)

    def insert(self, state: StreamState, late: Reading) -> int:
        """Put a reading that has no `refusal` in its place. Return how many were placed."""
        position, cursor = self._position, state.cursor
        if self._commutes and position(cursor, late.ts) == position(cursor, cursor.ts):
            readings = [late]
        else:
            readings = sorted([*self._unwind(state, late.ts), late], key=lambda each: each.ts)
        self._redo(state, readings)
        return len(readings)

    def is_lone(self, state: StreamState, ts: float) -> bool:
        """Say whether the newest entry alone lies after `ts`, and has earlier ones behind it."""
        entries = kept_readings(state)
        return len(entries) > 1 and entries[-2][-1].ts <= ts < entries[-1][0].ts

    def withdraw(self, state: StreamState, reading: Reading) -> None:
        """Add a reading in place of the newest entry, which `is_lone`."""
        earlier = [each for each in self._unwind(state, reading.ts) if each.ts <= reading.ts]
        self._redo(state, [*earlier, reading])

    def supersede(self, state: StreamState, reading: Reading) -> None:
        """Take back the newest reading, and add this one with its gaps filled from that."""
        readings = self._unwind(state, state.cursor.ts)
        if readings:
            pairs = zip(reading.values, readings.pop().values)
            reading.values = [old if new is None else new for new, old in pairs]
        self._redo(state, [*readings, reading])

    def _keep(self, state: StreamState, reading: Reading) -> Placement:
        record = _encode((state.cursor, reading))
        placement = self._steps.place(state.cursor, reading)
        history, sizes = state.history, state.history_sizes
        if history is None or sizes is None:
            history, sizes = state.history, state.history_sizes = [], []
        if placement[0]:
            sizes.append(1)
        elif sizes:
            sizes[-1] += 1
        else:
            return placement
        history.append(record)
        while len(sizes) > self._buffer or len(history) > self._limit:
            del history[: sizes.pop(0)]
        return placement

    def _unwind(self, state: StreamState, ts: float) -> list[Reading]:
        """Go back to before the last entry that is not after `ts`. Return the readings undone."""
        history, sizes = state.history or [], state.history_sizes or []
        position = self._position(state.cursor, ts)
        readings: list[Reading] = []
        while sizes:
            start = len(history) - sizes.pop()
            records = [_decode(record) for record in history[start:]]
            del history[start:]
            readings[:0] = [reading for _, reading in records]
            state.cursor = records[0][0]
            if self._position(state.cursor, readings[0].ts) <= position:
                break
        return readings

    def _redo(self, state: StreamState, readings: list[Reading]) -> None:
        cursor = state.cursor
        if not self._steps.holds_by_step:
            for reading in readings:
                self._update(state, self._keep(state, reading), reading.row)
            return
        for _, step in groupby(readings, lambda each: self._position(cursor, each.ts)):
            placed = [(self._keep(state, reading), reading.row) for reading in step]
            for placement, row in placed:
                revises = placement[0] and len(placed) > 1
                self._update(
                    state, self._steps.revised(cursor, placement) if revises else placement, row
                )


def kept_readings(state: StreamState) -> list[list[Reading]]:
    """Return the readings of each of the newest entries, oldest first."""
    records = iter(state.history or ())
    return [[_decode(next(records))[1] for _ in range(n)] for n in state.history_sizes or ()]
