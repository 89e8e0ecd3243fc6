"""Step assignment: where a reading lands, and what counts as evidence there and on the way.

The rules are in model/clocks.py and model/holds.py. `StepAssigner` applies them to one reading,
and `place_columns`, compiled, to a whole table of readings that are in order.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfilter.common.arrays import Array, Indices, Mask
from streamfilter.kernels.jit import rule_kernel
from streamfilter.model import holds
from streamfilter.model.clocks import Cursor, Move, Reading, Timing, advance
from streamfilter.model.hmm import Hmm
from streamfilter.model.holds import HoldParams, Segment, split_gap, take_reports

# The clock's move, the held values that count on the way, and a value for each channel.
Placement = tuple[Move | None, Sequence[Segment], list[Any]]

_UNUSED: dict[str, Any] = {}


class StepAssigner:
    def __init__(self, model: Hmm) -> None:
        self._clock, self._holds = model.clock, model.holds
        self._recalling = [(i, each) for i, each in enumerate(model.channels) if each.depth]
        self._no_values = [None] * len(model.channels)
        # Whether a held value counts once for a whole step, on the reading that opens it.
        self.holds_by_step = bool(model.holds and model.spec.period)

    def place(self, cursor: Cursor, reading: Reading) -> Placement:
        """Advance a cursor by one reading."""
        holds = self._holds
        gap = holds.gap(cursor, reading.ts, to_reading=True) if holds else ()
        move = self._clock.place(cursor, reading)
        values = reading.values
        if self._recalling:
            values = values.copy()
            for index, channel in self._recalling:
                values[index] = channel.recall(cursor.memory, values[index])
        if holds:
            held = holds.take(cursor, reading, values)
            counts = move or not self.holds_by_step
            values = holds.placed(held if counts else [None] * len(held), values)
        return move, gap, values

    def revised(self, cursor: Cursor, placement: Placement) -> Placement:
        """Give a placement on the newest entry the held values that the entry now counts."""
        move, gap, values = placement
        assert self._holds
        return move, gap, self._holds.placed(self._holds.on_step(cursor), values)

    def aged(self, cursor: Cursor, ts: float) -> Placement:
        """Return the way from the newest entry to the time `ts`, changing nothing."""
        if not cursor.entries:
            return None, (), self._no_values
        gap = self._holds.gap(cursor, ts, to_reading=False) if self._holds else ()
        return self._clock.elapsed(cursor, ts), gap, self._no_values

    def share_empty(self, cursor: Cursor) -> None:
        """Share, among all cursors, the parts that this model never writes to."""
        if not self._recalling:
            cursor.memory = _UNUSED
        if not self._holds:
            cursor.held = _UNUSED


NOTHING = -np.inf  # a held sensor's lack of a value. No value is infinite, and NaN means down
_ROWS_AT_ONCE = 1 << 14  # it bounds the room for segments
_CURSOR = np.dtype([("entries", "i8"), ("step", "i8"), ("ts", "f8"), ("origin", "f8")])


class Placements(NamedTuple):
    units: Array  # each row's move, or NO_MOVE
    entries: Indices
    steps: Indices
    segments: Array  # as `split_gap` writes them
    owners: Indices  # the row that each segment leads to


def place_columns(
    timing: Timing,
    params: HoldParams | None,
    starts: Indices,
    stamps: Array,
    steps: Indices,
    held: Array,
) -> Placements:
    """`held` is (rows, held sensors): what they report, and afterwards what counts."""
    count, sensors = held.shape
    lasts = np.array(params.lasts if params else (), np.float64)
    then = np.array([NOTHING if v is None else v for v in params.then] if params else [], float)
    coded = HoldParams(timing, params.every if params else 1.0, lasts, then, NOTHING)
    firsts = np.zeros(count + 1, np.bool_)
    firsts[starts] = True
    cursor, records = np.zeros(1, _CURSOR), np.zeros((sensors, 3))
    units, landed = np.empty(count), np.empty((2, count), np.int64)
    room = min(count, _ROWS_AT_ONCE) * (holds.SPARE_SEGMENTS + sensors) if sensors else 0
    segments, owners = np.empty((room, holds.VALUES + sensors)), np.empty(room, np.int64)
    found = [(segments[:0], owners[:0])]
    for low in range(0, count, _ROWS_AT_ONCE):
        used = _place(
            coded, cursor, records, low, min(low + _ROWS_AT_ONCE, count),
            firsts, stamps, steps, held, units, landed, segments, owners,
        )  # fmt: skip
        found.append((segments[:used].copy(), owners[:used].copy()))
    return Placements(units, *landed, *map(np.concatenate, zip(*found)))


@rule_kernel
def _place(
    params: HoldParams,
    cursors: NDArray[Any],
    records: Array,
    low: int,
    high: int,
    firsts: Mask,
    stamps: Array,
    steps: Indices,
    held: Array,
    units: Array,
    landed: Indices,
    segments: Array,
    owners: Indices,
) -> int:
    cursor, used = cursors[0], 0
    for row in range(low, high):
        ts = stamps[row]
        if firsts[row]:
            cursor.entries, cursor.step, cursor.ts, cursor.origin = 0, 0, -np.inf, ts
            for sensor in range(len(records)):
                holds.set_silent(records[sensor], NOTHING, ts)
        if len(records):
            for _ in range(split_gap(params, cursor, records, ts, True, segments[used:])):
                owners[used] = row
                used += 1
        units[row] = advance(params.timing, cursor, ts, steps[row])
        landed[0, row], landed[1, row] = cursor.entries, cursor.step
        take_reports(params, cursor, records, ts, held[row])
    return used
