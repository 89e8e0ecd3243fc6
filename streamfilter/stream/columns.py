"""The sequencer for a plain table: readings alone, in order, a whole column at a time.

Nothing is decided here. A compiled loop calls the same rules as `StepAssigner.place` does.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfilter.common.arrays import Array, Indices, Mask
from streamfilter.kernels.jit import rule_kernel
from streamfilter.model import holds
from streamfilter.model.clocks import Timing, advance
from streamfilter.model.holds import Holding, split_gap, take_reports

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
    holding: Holding | None,
    starts: Indices,
    stamps: Array,
    steps: Indices,
    held: Array,
) -> Placements:
    """`held` is (rows, held sensors): what they report, and afterwards what counts."""
    count, sensors = held.shape
    lasts = np.array(holding.lasts if holding else (), np.float64)
    then = np.array([NOTHING if v is None else v for v in holding.then] if holding else [], float)
    coded = Holding(timing, holding.every if holding else 1.0, lasts, then, NOTHING)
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
    holding: Holding,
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
            for _ in range(split_gap(holding, cursor, records, ts, True, segments[used:])):
                owners[used] = row
                used += 1
        units[row] = advance(holding.timing, cursor, ts, steps[row])
        landed[0, row], landed[1, row] = cursor.entries, cursor.step
        take_reports(holding, cursor, records, ts, held[row])
    return used
